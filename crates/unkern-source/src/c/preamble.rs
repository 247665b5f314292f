//! What a program's source needs of its compiler, and the headers and checks at its top.

use unkern_ir::{ArgumentList, Function, Keyword, Module, Op, Requirement, Space};

use super::C;
use crate::backend::Backend;
use crate::print::Printer;
use crate::tree::keywords;

keywords! {
    /// What a literal or a change of bits may need, wherever it stands.
    pub enum Basic {
        AsFloat = "as_float",
        AsUint = "as_uint",
        AsDouble = "as_double",
        AsUlong = "as_ulong",
        Infinity = "INFINITY",
        Nan = "NAN",
    }
}

/// What the code of a program has turned out to need.
#[derive(Default)]
pub struct Preamble {
    /// A bit for each [`Basic`].
    pub basics: u8,
    pub reads_variadic_arguments: bool,
    pub replaces_library: bool,
}

impl Preamble {
    pub fn write(&self, out: &mut Printer<C>, module: &Module) {
        out.push(if self.reads_variadic_arguments { "#include <stdarg.h>\n" } else { "" });
        out.push("#include <stdbool.h>\n#include <stddef.h>\n#include <stdint.h>\n\n");
        if self.replaces_library {
            out.push(
                "// No loop may become a call of the library, a part of which is defined here.\n\
                #ifndef __clang__\n#pragma GCC optimize(\"no-tree-loop-distribute-patterns\")\n#endif\n\n",
            );
        }
        let bytes = module.pointers.pointer(Space::Generic).bytes();
        writeln!(
            out,
            "_Static_assert(sizeof(void *) == {bytes} && sizeof(int) == 4, \"the data has this layout\");"
        );
        let mut ops = module
            .functions
            .iter()
            .filter(|it| it.is_variadic)
            .flat_map(|it| it.placed().map(|(_, inst)| it.insts[inst].op));
        if let Some(Op::StartArguments { layout, align }) =
            ops.find(|op| matches!(op, Op::StartArguments { .. }))
        {
            write!(
                out,
                "_Static_assert(sizeof(va_list) == {}",
                [bytes, 8 + 2 * bytes, 8 + 3 * bytes][layout as usize]
            );
            if layout == ArgumentList::Pointer && !module.has_plain_words {
                write!(out, " && _Alignof(double) == {}", align.min(8));
            }
            out.push(", \"the code reads arguments in this way\");\n");
        }
        for &basic in Basic::ALL.iter().filter(|&&it| self.basics >> it as u8 & 1 == 1) {
            write!(out, "\n{}", C::templates().named(basic.name()).expect("each has a template"));
        }
    }
}

/// Those that the front end has recorded, and those of the text.
pub fn requirements(module: &Module) -> Vec<Requirement> {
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
