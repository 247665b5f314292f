//! The functions that a loader calls before and after `main`.

use unkern_container::hexagon::{Kind, Region};
use unkern_ir::lowering::hooks_in_section;
use unkern_ir::{Hook, Phase};

use crate::Image;

const DT_INIT: u32 = 12;
const DT_FINI: u32 = 13;

fn words(region: &Region) -> Vec<u32> {
    region.bytes.as_chunks().0.iter().map(|it| u32::from_le_bytes(*it)).collect()
}

impl Image<'_> {
    /// Their addresses, in the order of the calls. An executable's own start-up code calls its functions.
    pub(crate) fn hooks(&self) -> Vec<(Hook, u32)> {
        let regions = || self.binary.regions.iter().filter(|_| self.is_relocatable());
        let tags: Vec<u32> = regions().filter(|it| it.name == ".dynamic").flat_map(words).collect();
        let tagged = |tag: u32, phase: Phase| {
            let entries = tags.as_chunks().0.iter().take_while(|it: &&[u32; 2]| it[0] != 0);
            entries
                .filter(move |it| it[0] == tag)
                .map(move |it| (Hook { phase, priority: u16::MAX }, it[1]))
        };
        let (mut forward, mut backward) =
            (Vec::from_iter(tagged(DT_INIT, Phase::Constructor)), Vec::new());
        for region in regions() {
            let Some((hook, is_backward)) = hooks_in_section(&region.name) else { continue };
            let list = words(region);
            // A list with this mark ahead of it is walked by the file's own `_init` or `_fini`.
            if list.first() != Some(&u32::MAX) {
                let calls = list.into_iter().filter(|&it| it != 0).map(|it| (hook, it));
                (if is_backward { &mut backward } else { &mut forward }).extend(calls);
            }
        }
        forward.extend(backward.into_iter().rev().chain(tagged(DT_FINI, Phase::Destructor)));
        forward.sort_by_key(|(hook, _)| match hook.phase {
            Phase::Constructor => (hook.phase, hook.priority),
            Phase::Destructor => (hook.phase, !hook.priority),
        });
        forward
    }

    /// Why the loader may run more than that.
    pub(crate) fn unlisted_hooks(&self) -> Option<String> {
        let is_fragment = |it: &&Region| {
            self.binary.kind == Kind::Object && matches!(&*it.name, ".init" | ".fini")
        };
        let region = self.binary.regions.iter().find(is_fragment)?;
        Some(format!("the code in `{}` is not run at the start or the end", region.name))
    }

    /// A linker defines `__start_X` and `__stop_X` around the section `X`. Gives the gap for such a symbol.
    pub(crate) fn section_bound(&self) -> Option<String> {
        let name = self.binary.symbols.iter().map(|it| &it.name).find(|name| {
            let section = name.strip_prefix("__start_").or(name.strip_prefix("__stop_"));
            section.is_some_and(|section| self.binary.regions.iter().any(|it| it.name == section))
        })?;
        Some(format!("`{name}` is a bound of a section, which only a linker lays out"))
    }
}
