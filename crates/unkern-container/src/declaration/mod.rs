//! Recovers how a C++ kernel was declared. HIP's metadata has neither names nor types, so they
//! come from DWARF where there is some, and else from the mangled name.

mod dwarf;
mod mangled;

use std::sync::Arc;

pub(crate) use dwarf::Subprograms;
pub use mangled::Demangled;

use crate::{Argument, CodeObject, Kernel, ValueKind};

/// A struct as debug information describes it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Record {
    pub size: u32,
    /// Its scalars. Those of an inner struct or a short array have joined names.
    pub members: Vec<Member>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Member {
    pub name: String,
    /// As in OpenCL C.
    pub type_name: &'static str,
    pub offset: u32,
}

/// A parameter of the source.
#[derive(Debug, Clone, Default)]
pub(crate) struct Parameter {
    name: Option<String>,
    /// The type, or what it points to.
    base: Base,
    is_pointer: bool,
    is_const: bool,
    is_volatile: bool,
    is_restrict: bool,
}

#[derive(Debug, Clone, Default)]
enum Base {
    #[default]
    Unknown,
    /// A type of OpenCL C, and its size.
    Builtin(String, u32),
    /// A struct, or without a layout perhaps an enum.
    Named(String, Option<Arc<Record>>),
}

impl Base {
    fn scalar(name: &str, size: u32) -> Self {
        Self::Builtin(name.to_owned(), size)
    }

    /// For a class such as `ns::complex<float>`.
    fn class(spelling: &str, record: Option<Arc<Record>>) -> Self {
        if let Some(builtin) = mangled::builtin(spelling) {
            return builtin;
        }
        let arguments = spelling.split_once('<').map_or("", |(_, arguments)| arguments);
        let is_short = arguments.len() <= 16;
        let words = arguments.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
        let words = words.filter(|word| is_short && !word.is_empty());
        let name = mangled::unqualified(spelling);
        Self::Named([name.as_str()].into_iter().chain(words).collect::<Vec<_>>().join("_"), record)
    }
}

impl CodeObject<'_> {
    /// A kernel's arguments, hidden ones included, with what else the file knows of their names and
    /// types. `None` if the kernel has no metadata.
    pub fn arguments(&self, kernel: &Kernel) -> Option<Vec<Argument>> {
        let mut arguments = kernel.metadata.as_ref()?.arguments.clone();
        let mut own: Vec<_> = arguments.iter_mut().filter(|it| it.hidden().is_none()).collect();
        if own.iter().any(|argument| argument.type_name.is_none()) {
            let count = own.len();
            let subprograms = self.subprograms.get_or_init(|| Subprograms::read(self));
            let parameters = subprograms
                .parameters(&kernel.name)
                .filter(|parameters| parameters.len() == count)
                .map(<[_]>::to_vec)
                .or_else(|| Some(Demangled::new(&kernel.name)?.parameters()))
                .filter(|parameters| parameters.len() == count);
            own.iter_mut().zip(parameters.unwrap_or_default()).for_each(|(a, p)| complete(a, p));
        }
        if self.version >= 3 && arguments.iter().all(|it| it.hidden().is_none()) {
            fill_holes(&mut arguments, kernel.metadata.as_ref()?.kernarg_segment_size);
        }
        Some(arguments)
    }
}

/// Hand-written metadata may leave arguments out. The bytes that no alignment explains become further ones.
fn fill_holes(arguments: &mut Vec<Argument>, size: u32) {
    let (mut all, mut end) = (Vec::new(), 0_u32);
    if !arguments.is_sorted_by_key(|it| it.offset) {
        return;
    }
    for argument in arguments.drain(..).map(Some).chain([None]) {
        // A type's size is a multiple of its alignment, and the segment's may be one of 16.
        let (next, unit) = argument.as_ref().map_or((size, 16), |it| (it.offset, it.size));
        let align = 1 << (next | unit).trailing_zeros().min(16);
        let has_hole = next.saturating_sub(end) >= align;
        while has_hole && end < next {
            // Source lays the pieces out by their own alignment.
            let size = match next - end {
                rest @ 16.. if end.is_multiple_of(8) => rest & !7,
                rest => 1 << (end | 8).trailing_zeros().min(rest.ilog2()),
            };
            all.push(undescribed(end, size));
            end += size;
        }
        end = end.max(argument.as_ref().map_or(0, |it| it.offset.saturating_add(it.size)));
        all.extend(argument);
    }
    *arguments = all;
}

fn undescribed(offset: u32, size: u32) -> Argument {
    Argument {
        access: None,
        name: Some(format!("bytes_at_{offset}")),
        type_name: None,
        offset,
        size,
        kind: ValueKind::ByValue,
        address_space: None,
        is_const: false,
        is_restrict: false,
        is_volatile: false,
        record: None,
    }
}

/// Takes from the source only what agrees with the metadata.
fn complete(argument: &mut Argument, parameter: Parameter) {
    argument.name = argument.name.take().or(parameter.name);
    if argument.type_name.is_some() {
        return;
    }
    let size = argument.size;
    let (type_name, record) = match (argument.kind, parameter.is_pointer, parameter.base) {
        (ValueKind::ByValue, false, Base::Builtin(name, own)) if own == size => (name, None),
        (ValueKind::ByValue, false, Base::Named(name, Some(record))) if record.size == size => {
            (name, Some(record))
        }
        // A mangled name does not tell a small struct from an enum.
        (ValueKind::ByValue, false, Base::Named(name, None)) if size > 4 => (name, None),
        (ValueKind::GlobalBuffer | ValueKind::DynamicSharedPointer, true, base) => {
            argument.is_const |= parameter.is_const;
            argument.is_volatile |= parameter.is_volatile;
            argument.is_restrict |= parameter.is_restrict;
            match base {
                Base::Builtin(name, _) => (name + "*", None),
                Base::Named(name, record) => (name + "*", record),
                Base::Unknown => return,
            }
        }
        _ => return,
    };
    (argument.type_name, argument.record) = (Some(type_name), record);
}
