//! Matches the variables of a binary's module with those of its source, which lie elsewhere.

use std::ops::Range;

use unkern_interp::Memory;
use unkern_ir::{Global, Module, Space};

use crate::Failure;

/// A named part of one of a module's globals that a kernel may write.
#[derive(Clone, Debug)]
pub struct Variable {
    pub(crate) name: String,
    /// Its place among the [`writable`] globals.
    pub(crate) global: usize,
    pub(crate) range: Range<usize>,
}

/// Each with its index in the module.
pub(crate) fn writable(module: &Module) -> impl Iterator<Item = (usize, &Global)> {
    module
        .globals
        .iter()
        .enumerate()
        .filter(|(_, global)| matches!(global.space, Space::Global | Space::Generic))
}

/// The bytes of the writable globals, in a memory that starts with so many buffers.
pub(crate) fn contents(module: &Module, memory: &Memory, buffers: usize) -> Vec<Vec<u8>> {
    writable(module).map(|(index, _)| memory.objects()[buffers + index].bytes().to_vec()).collect()
}

/// Each writable global as a whole, under its own name.
pub(crate) fn in_module(module: &Module) -> Vec<Variable> {
    let whole = |(global, (_, it)): (usize, (_, &Global))| Variable {
        name: it.name.clone(),
        global,
        range: 0..it.size as usize,
    };
    writable(module).enumerate().map(whole).collect()
}

impl Variable {
    /// Some bytes of the writable global with this name and size. `None` if the module has no such bytes.
    pub fn within(
        module: &Module,
        global: (&str, u64),
        name: &str,
        bytes: Range<u64>,
    ) -> Option<Self> {
        let index = writable(module).position(|(_, it)| (&*it.name, it.size) == global)?;
        let range = bytes.start as usize..bytes.end as usize;
        (bytes.end <= global.1).then(|| Self { name: name.to_owned(), global: index, range })
    }
}

/// One side's variables, and its writable globals before and after a launch.
pub(crate) struct Side<'a> {
    pub variables: &'a [Variable],
    pub before: Vec<&'a [u8]>,
    pub after: Vec<&'a [u8]>,
}

impl Side<'_> {
    fn has_changed(&self, variable: &Variable) -> bool {
        let [before, after] =
            [&self.before, &self.after].map(|it| &it[variable.global][variable.range.clone()]);
        before != after
    }
}

/// Whether source calls a variable so. The decompiler puts a word ahead of a global's name.
fn is_called(variable: &Variable, name: &str) -> bool {
    let plain = |name: &str| name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
    name == variable.name
        || name.strip_prefix("module_").is_some_and(|rest| rest == plain(&variable.name))
}

/// The binary's globals as the source would have left them.
pub(crate) fn translate(source: &Side, binary: &Side) -> Result<Vec<Vec<u8>>, Failure> {
    let mut globals: Vec<Vec<u8>> = binary.before.iter().map(|bytes| bytes.to_vec()).collect();
    let (mut matched, mut stranger) = (Vec::new(), None);
    for theirs in source.variables {
        let is_match = |ours: &&Variable| {
            is_called(ours, &theirs.name) && ours.range.len() <= theirs.range.len()
        };
        let Some(ours) = binary.variables.iter().find(is_match) else {
            stranger = stranger.or(source.has_changed(theirs).then_some(&theirs.name));
            continue;
        };
        for (here, there) in ours.range.clone().zip(theirs.range.clone()) {
            // What neither side changes may be an address, which is another on each.
            let (before, after) =
                (source.before[theirs.global][there], source.after[theirs.global][there]);
            if before != after
                || binary.before[ours.global][here] != binary.after[ours.global][here]
            {
                globals[ours.global][here] = after;
            }
        }
        matched.push(ours);
    }
    let Some(name) = stranger else { return Ok(globals) };
    let is_unmatched_change = |global: usize, at: usize| {
        binary.before[global][at] != binary.after[global][at]
            && !matched.iter().any(|it| it.global == global && it.range.contains(&at))
    };
    let may_be_renamed =
        (0..globals.len()).any(|it| (0..globals[it].len()).any(|at| is_unmatched_change(it, at)));
    Err(match may_be_renamed {
        true => Failure::Inconclusive(format!(
            "the source changes `{name}`, and the binary has no variable of that name and size"
        )),
        false => Failure::Misbehaved(format!(
            "the source changes the variable `{name}`, and the binary does not"
        )),
    })
}
