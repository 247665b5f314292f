//! What a program's source needs of its compiler, and of the code around it.

use unkern_ir::{Function, Keyword, Module, Op, Requirement, Space};

/// Those that the front end has recorded, and those of the text.
pub(super) fn requirements(module: &Module) -> Vec<Requirement> {
    let has_members = |it: &Function| it.has_op(Op::Member { offset: 0, bytes: 1 });
    let has_floats = |it: &Function| {
        it.placed().flat_map(|(_, inst)| &it.insts[inst].results).any(|&own| it.ty(own).is_float())
    };
    let mut all = module.requires.clone();
    all.extend([
        Requirement::DataLayout,
        Requirement::WrappingIntegers,
        Requirement::LooseAliasing,
    ]);
    all.extend(module.functions.iter().any(has_floats).then_some(Requirement::StrictFloats));
    let has_groups = module.globals.iter().any(|it| !it.variable.group.is_empty());
    if has_groups || module.functions.iter().any(has_members) {
        all.insert(Requirement::Unoptimised);
    }
    all.into_iter().collect()
}

pub fn explain(module: &Module, requirement: Requirement) -> String {
    let what = match requirement {
        Requirement::DataLayout => {
            let bits = module.pointers.pointer(Space::Generic).bits();
            return format!("a little-endian processor with {bits}-bit pointers");
        }
        Requirement::WrappingIntegers => "signed integers that wrap",
        Requirement::LooseAliasing => "pointers of any types that may alias",
        Requirement::StrictFloats => "floats that are rounded at each operation (not on x87)",
        Requirement::Unoptimised => {
            "indices that may lead from one member of a struct into another"
        }
        Requirement::OwnCallers => {
            "the functions that take its structs and vectors, and their callers, to be in this file"
        }
        Requirement::WordCalls => {
            "other files to pass and take values in the words that are declared here"
        }
        Requirement::PlainMemory => {
            "code that is not overwritten, and plain accesses that no device or thread sees"
        }
        Requirement::AnyNan => "NaNs whose bits do not matter once they leave their function",
        other => other.name(),
    };
    match requirement.flags().join(" ") {
        flags if flags.is_empty() => what.to_owned(),
        flags => format!("{what}, by {flags}"),
    }
}
