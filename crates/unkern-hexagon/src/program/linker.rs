//! Says in a module what the file tells its linker and its loader.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_container::SymbolKind;
use unkern_container::hexagon::Kind;
use unkern_ir::lowering::{add_alias, add_hooks};
use unkern_ir::{Linkage, Module};

use super::Whole;
use super::data::Data;
use super::find::Routine;
use crate::Image;

impl Routine<'_> {
    /// Whether a linker may put other code in its place. The weak functions of C++ are copies of one another.
    pub(super) fn may_be_replaced(&self, image: &Image) -> bool {
        image.binary.kind == Kind::Object
            && self.symbol.is_some_and(|it| it.is_weak && !it.name.starts_with("_Z"))
    }
}

/// What the symbols and sections of a file say beyond its code.
pub(super) struct Linker {
    has_handlers: bool,
    section_bound: Option<String>,
    weak: FxHashSet<String>,
    /// The global names of definitions that have several.
    aliases: Vec<Alias>,
}

struct Alias {
    name: String,
    /// The name that the definition has in the module.
    target: String,
    is_weak: bool,
    /// Whether a linker may part the two. Code is followed by its addresses, which do not tell them apart.
    is_open: bool,
}

const HANDLERS: &str = "the file's exception handlers are left out";

impl Linker {
    pub fn new(image: &Image, data: &Data) -> Self {
        let mut imports = image.imports.keys().filter_map(|&it| image.import(it));
        let has_handlers =
            image.binary.regions.iter().any(|it| it.name.starts_with(".gcc_except_table"))
                || imports.any(|it| it.contains("_personality_v0"));
        let symbols = || image.binary.symbols.iter().filter(|it| !it.name.is_empty());
        let definitions = || {
            let placed = symbols().filter_map(|it| Some((it, it.address?)));
            placed.filter(|it| it.0.kind != SymbolKind::Label && !image.is_imported(it.1))
        };
        let mut names: FxHashMap<u32, BTreeSet<&str>> = FxHashMap::default();
        definitions().for_each(|(symbol, address)| {
            _ = names.entry(address).or_default().insert(&symbol.name)
        });
        let shared = definitions().filter(|it| it.0.is_global && names[&it.1].len() > 1);
        let aliases = shared.filter_map(|(symbol, address)| {
            let (name, target, is_weak) =
                (symbol.name.clone(), data.name_at(address)?.to_owned(), symbol.is_weak);
            let is_open = is_weak && image.binary.kind == Kind::Object && !name.starts_with("_Z");
            Some(Alias { name, target, is_weak, is_open })
        });
        Self {
            has_handlers,
            section_bound: image.section_bound(),
            weak: symbols().filter(|it| it.is_weak).map(|it| it.name.clone()).collect(),
            aliases: aliases.collect(),
        }
    }

    fn alias_gaps(&self, used: &BTreeSet<String>) -> impl Iterator<Item = String> {
        let open = self.aliases.iter().filter(|it| it.is_open && used.contains(&it.target));
        open.map(|it| {
            format!(
                "a use of `{}` may mean another name for it, which is weak or is not",
                it.target
            )
        })
    }

    fn mark_weak(&self, module: &mut Module) {
        let is_weak =
            |name: &str, linkage| linkage != Linkage::Internal && self.weak.contains(name);
        for function in &mut module.functions {
            function.binding.is_weak = is_weak(&function.name, function.linkage);
        }
        for global in &mut module.globals {
            global.variable.binding.is_weak = is_weak(&global.name, global.variable.linkage);
        }
    }

    /// The same as [`Whole::link`], for a module with only some functions. Gives its gaps. Code that makes
    /// no calls needs no handlers.
    pub fn link_part(
        &self,
        module: &mut Module,
        used: &BTreeSet<String>,
        has_calls: bool,
    ) -> Vec<String> {
        self.mark_weak(module);
        let names_bound =
            used.iter().any(|it| it.starts_with("__start_") || it.starts_with("__stop_"));
        let handlers = (self.has_handlers && has_calls).then(|| HANDLERS.to_owned());
        let bound = self.section_bound.clone().filter(|_| names_bound);
        bound.into_iter().chain(handlers).chain(self.alias_gaps(used)).collect()
    }
}

impl Whole<'_> {
    /// `used` has the names of the definitions that code or data refer to.
    pub(super) fn link(&self, module: &mut Module, used: &BTreeSet<String>) {
        let (image, linker) = (self.scene.image, &self.linker);
        let mut gaps = Vec::from_iter(image.unlisted_hooks());
        gaps.extend(linker.section_bound.clone());
        gaps.extend(linker.has_handlers.then(|| HANDLERS.to_owned()));
        gaps.extend(linker.alias_gaps(used));
        let functions = module.functions.iter().map(|it| it.name.clone());
        let mut taken: FxHashSet<String> =
            functions.chain(module.globals.iter().map(|it| it.name.clone())).collect();
        for alias in linker.aliases.iter().filter(|it| taken.insert(it.name.clone())) {
            add_alias(module, &alias.name, &alias.target, alias.is_weak);
        }
        linker.mark_weak(module);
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
        let first = self.addresses.iter().zip(&self.is_folded).find(|it| !it.1);
        let first = first.map(|it| &self.data.symbols[it.0].0);
        for function in module.functions.iter_mut().filter(|it| Some(&it.name) == first) {
            gaps.iter().for_each(|gap| function.add_gap(gap));
        }
        add_hooks(module, hooks);
    }
}
