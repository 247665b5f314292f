//! What a program's source needs of its compiler, and the headers and checks at its top.

use unkern_ir::{ArgumentList, Function, Keyword, Module, Op, Requirement, Space, keywords};

use super::C;
use crate::backend::Backend;
use crate::print::Printer;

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
    pub needs: Needs,
}

/// What the ops of some functions ask of the whole file.
#[derive(Clone, Copy, Default)]
pub struct Needs {
    has_floats: bool,
    has_members: bool,
    /// The first such op of a variadic function.
    start_arguments: Option<Op>,
    /// Whether anything refers to `main`, so that it needs a prototype.
    pub names_main: bool,
}

impl Needs {
    pub fn of(function: &Function) -> Self {
        let insts = || function.placed().map(|(_, inst)| &function.insts[inst]);
        let is_start = |op: &Op| function.is_variadic && matches!(op, Op::StartArguments { .. });
        Self {
            has_floats: insts().flat_map(|it| &it.results).any(|&it| function.ty(it).is_float()),
            has_members: function.has_op(Op::Member { offset: 0, bytes: 1 }),
            start_arguments: insts().map(|it| it.op).find(is_start),
            names_main: unkern_ir::part::symbols(function).any(|it| it == "main"),
        }
    }

    pub fn with(self, later: Self) -> Self {
        Self {
            has_floats: self.has_floats || later.has_floats,
            has_members: self.has_members || later.has_members,
            start_arguments: self.start_arguments.or(later.start_arguments),
            names_main: self.names_main || later.names_main,
        }
    }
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
        if let Some(Op::StartArguments { layout, align }) = self.needs.start_arguments {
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
pub fn requirements(module: &Module, needs: Needs) -> Vec<Requirement> {
    let mut all = module.requires.clone();
    all.extend([
        Requirement::DataLayout,
        Requirement::WrappingIntegers,
        Requirement::LooseAliasing,
    ]);
    all.extend(needs.has_floats.then_some(Requirement::StrictFloats));
    let has_groups = module.globals.iter().any(|it| !it.variable.group.is_empty());
    if has_groups || needs.has_members {
        all.insert(Requirement::Unoptimised);
    }
    all.into_iter().collect()
}
