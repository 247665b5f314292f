//! Says in a module what the file tells its linker and its loader.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_container::SymbolKind;
use unkern_container::hexagon::Kind;
use unkern_ir::lowering::{add_alias, add_hooks};
use unkern_ir::{Linkage, Module};

use super::Whole;
use super::find::Routine;
use crate::Image;

impl Routine<'_> {
    /// Whether a linker may put other code in its place. The weak functions of C++ are copies of one another.
    pub(super) fn may_be_replaced(&self, image: &Image) -> bool {
        image.binary.kind == Kind::Object
            && self.symbol.is_some_and(|it| it.is_weak && !it.name.starts_with("_Z"))
    }
}

impl Whole<'_> {
    /// `used` has the names of the definitions that code or data refer to.
    pub(super) fn link(&self, module: &mut Module, used: &BTreeSet<String>) {
        let image = self.scene.image;
        let mut gaps = Vec::from_iter(image.unlisted_hooks());
        gaps.extend(image.section_bound());
        let has_handlers =
            image.binary.regions.iter().any(|it| it.name.starts_with(".gcc_except_table"))
                || image
                    .imports
                    .keys()
                    .filter_map(|&it| image.import(it))
                    .any(|it| it.contains("_personality_v0"));
        gaps.extend(has_handlers.then(|| "the file's exception handlers are left out".to_owned()));
        let symbols = || image.binary.symbols.iter().filter(|it| !it.name.is_empty());
        let definitions = || {
            let placed = symbols().filter_map(|it| Some((it, it.address?)));
            placed.filter(|it| it.0.kind != SymbolKind::Label && !image.is_imported(it.1))
        };
        let functions = module.functions.iter().map(|it| it.name.clone());
        let mut taken: FxHashSet<String> =
            functions.chain(module.globals.iter().map(|it| it.name.clone())).collect();
        let mut names: FxHashMap<u32, BTreeSet<&str>> = FxHashMap::default();
        definitions().for_each(|(symbol, address)| {
            _ = names.entry(address).or_default().insert(&symbol.name)
        });
        for (symbol, address) in definitions().filter(|it| it.0.is_global && names[&it.1].len() > 1)
        {
            let Some(own) = self.data.name_at(address) else { continue };
            if taken.insert(symbol.name.clone()) {
                add_alias(module, &symbol.name, own, symbol.is_weak);
            }
            // Code is followed by its addresses, which do not tell one name from another.
            let is_open = symbol.is_weak
                && image.binary.kind == Kind::Object
                && !symbol.name.starts_with("_Z");
            if is_open && used.contains(own) {
                gaps.push(format!(
                    "a use of `{own}` may mean another name for it, which is weak or is not"
                ));
            }
        }
        let weak: FxHashSet<&str> = symbols().filter(|it| it.is_weak).map(|it| &*it.name).collect();
        let is_weak = |name: &str, linkage| linkage != Linkage::Internal && weak.contains(name);
        for function in &mut module.functions {
            function.binding.is_weak = is_weak(&function.name, function.linkage);
        }
        for global in &mut module.globals {
            global.variable.binding.is_weak = is_weak(&global.name, global.variable.linkage);
        }
        let mut hooks = Vec::new();
        for (hook, address) in image.hooks() {
            match self.data.symbols.get(&address) {
                Some((name, _)) => hooks.push((hook, name.clone())),
                None => gaps.push(format!(
                    "the loader calls {}, where no function starts",
                    image.describe(address)
                )),
            }
        }
        let first = self.routines.first().map(|it| &self.data.symbols[&it.address].0);
        for function in module.functions.iter_mut().filter(|it| Some(&it.name) == first) {
            gaps.iter().for_each(|gap| function.add_gap(gap));
        }
        add_hooks(module, hooks);
    }
}
