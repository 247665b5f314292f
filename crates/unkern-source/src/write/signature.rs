//! The kernel's signature, and the structs that it names.

use std::collections::BTreeMap;

use unkern_ir::{Kernel, Layout, Parameter, Space, Type, Value};

use super::Writer;
use super::ctype::{CType, Pointee, Pointer, Scalar};
use super::names::Names;
use crate::tree::Expr;
use crate::tree::print::fill;

/// A struct with the fields that the kernel touches.
pub(super) struct Record {
    original: String,
    pub name: String,
    pub size: Option<u32>,
    fields: BTreeMap<u32, Scalar>,
    /// The names and types that the input gives, by offset and size.
    members: BTreeMap<(u32, u32), (String, Scalar)>,
}

/// The furthest field that is named in a struct of unknown size.
const MAX_OPEN_SIZE: u32 = 4096;

impl Record {
    /// The name and type of the field at an offset, if one of this size is or can be there.
    pub fn field(&mut self, offset: u32, wanted: Scalar) -> Option<(String, Scalar)> {
        let (size, end) = (self.size.unwrap_or(MAX_OPEN_SIZE), offset.checked_add(wanted.bytes())?);
        let overlapped = self
            .fields
            .range(..end)
            .next_back()
            .filter(|(start, ty)| **start + ty.bytes() > offset);
        let fits = match overlapped {
            Some((&start, ty)) => start == offset && ty.bytes() == wanted.bytes(),
            None => {
                end <= size
                    && offset.is_multiple_of(wanted.bytes())
                    && size.is_multiple_of(wanted.bytes())
            }
        };
        let ty = self.members.get(&(offset, wanted.bytes())).map_or(wanted, |member| member.1);
        fits.then(|| (self.field_name(offset, ty), *self.fields.entry(offset).or_insert(ty)))
    }

    fn field_name(&self, offset: u32, ty: Scalar) -> String {
        let member = self.members.get(&(offset, ty.bytes()));
        member.map_or_else(|| format!("field{offset}"), |(name, _)| name.clone())
    }

    fn add_members(&mut self, layout: &Layout) {
        let mut names = Names::default();
        for (offset, member) in &layout.members {
            let stem = member.name.trim_end_matches(|letter: char| letter.is_ascii_digit());
            let is_made_up = ["field", "bytes"].contains(&stem) && stem != member.name;
            // A struct cannot have a `half` unless the device has 16-bit arithmetic.
            let is_plain = |&(ty, _): &(Type, bool)| !ty.is_vector() && ty != Type::F16;
            if let Some((ty, is_signed)) = member.builtin_type().filter(is_plain)
                && !is_made_up
            {
                let entry = self.members.entry((*offset, ty.bytes()));
                entry.or_insert_with(|| (names.claim(&member.name), Scalar::of(ty, is_signed)));
            }
        }
    }

    pub fn declaration(&self) -> String {
        let (mut text, mut end) = ("typedef struct {\n".to_owned(), 0);
        let least = if self.fields.is_empty() { 1 } else { 0 };
        let fields = self.fields.iter().map(|(&offset, &ty)| (offset, Some(ty)));
        for (offset, ty) in fields.chain([(self.size.unwrap_or(least), None)]) {
            if offset > end {
                text += &format!("    uchar bytes{end}[{}];\n", offset - end);
            }
            if let Some(ty) = ty {
                text += &format!("    {ty} {};\n", self.field_name(offset, ty));
                end = offset + ty.bytes();
            }
        }
        format!("{text}}} {};\n", self.name)
    }
}

impl Writer<'_> {
    /// Names the parameters, and gives the text up to the body.
    pub(super) fn signature(&mut self, name: &str, kernel: &Kernel) -> String {
        let (function, params) = (self.function, self.function.params());
        let wanted = |(index, parameter): (usize, &Parameter)| match parameter.name.as_str() {
            "" => function.name_of(params[index]).map_or(format!("arg{index}"), str::to_owned),
            name => name.to_owned(),
        };
        let names: Vec<String> = kernel
            .parameters
            .iter()
            .enumerate()
            .map(|entry| self.names.claim(&wanted(entry)))
            .collect();
        let parameters = params.iter().zip(&kernel.parameters).zip(names);
        let parameters: Vec<String> = parameters
            .map(|((&value, parameter), name)| self.parameter(value, parameter, name))
            .collect();
        let head = match self.group_attribute(kernel) {
            Some(attribute) => format!("__kernel __attribute__(({attribute}))\nvoid {name}("),
            None => format!("__kernel void {name}("),
        };
        let column = head.len() - head.rfind('\n').map_or(0, |at| at + 1);
        fill(
            &head,
            &parameters,
            if parameters.is_empty() { "void)" } else { ")" },
            if column > 44 { 8 } else { column },
        )
    }

    fn parameter(&mut self, value: Value, parameter: &Parameter, name: String) -> String {
        let (ty, builtin) = (self.function.ty(value), parameter.builtin_type());
        let mut expr = Expr::text(&name);
        let (ctype, text) = match ty.space() {
            None => {
                let scalar = Scalar::of(ty, builtin.is_some_and(|(_, is_signed)| is_signed));
                let lanes = if ty.is_vector() { ty.lanes().to_string() } else { String::new() };
                if scalar == Scalar::Float(16) {
                    self.pragma("EXTENSION cl_khr_fp16 : enable");
                    expr = Expr::call(&format!("convert_float{lanes}"), [expr]);
                }
                let ctype = if ty.is_vector() {
                    CType::Vector(scalar, ty.lanes() as u32)
                } else {
                    CType::Scalar(scalar)
                };
                (ctype, format!("{}{lanes} {name}", scalar.stored_name()))
            }
            Some(Space::Private) => {
                let pointee =
                    self.record(&parameter.type_name, Some(parameter.size.max(1)), parameter);
                expr = expr.prefixed("&");
                (
                    CType::Pointer(Pointer::plain(Space::Private, pointee)),
                    format!("{} {name}", self.pointee_name(pointee)),
                )
            }
            Some(space) => {
                let pointee =
                    match (builtin, parameter.type_name.strip_suffix('*').map(str::trim_end)) {
                        (Some((ty, is_signed)), _) if ty.is_vector() => {
                            Pointee::Vector(Scalar::of(ty, is_signed), ty.lanes() as u32)
                        }
                        (Some((ty, is_signed)), _) => Pointee::Scalar(Scalar::of(ty, is_signed)),
                        (None, Some("void") | None) => Pointee::Void,
                        (None, Some(record)) => self.record(record, None, parameter),
                    };
                let space = if space == Space::Generic { Space::Global } else { space };
                let pointer = Pointer {
                    space,
                    pointee,
                    is_const: parameter.is_const,
                    is_volatile: parameter.is_volatile,
                };
                let restrict = if parameter.is_restrict { "restrict " } else { "" };
                (
                    CType::Pointer(pointer),
                    format!("{}{restrict}{name}", self.type_name(CType::Pointer(pointer))),
                )
            }
        };
        if let CType::Pointer(pointer) = ctype {
            self.pointers[value] = Some(pointer);
        }
        self.named[value] = Some((expr, ctype));
        text
    }

    fn record(&mut self, type_name: &str, size: Option<u32>, parameter: &Parameter) -> Pointee {
        let layout = parameter.layout.as_ref();
        let size = size.or(layout.map(|layout| layout.size.max(1)));
        let original = ["struct ", "union ", "enum "]
            .iter()
            .find_map(|tag| type_name.strip_prefix(tag))
            .unwrap_or(type_name);
        let agrees = |record: &Record| {
            record.original == original && record.size.zip(size).is_none_or(|(a, b)| a == b)
        };
        let index = self
            .records
            .iter()
            .position(|record| agrees(record) && !original.is_empty())
            .unwrap_or_else(|| {
                let name = self.names.claim(if original.is_empty() { "Record" } else { original });
                self.records.push(Record {
                    original: original.to_owned(),
                    name,
                    size,
                    fields: BTreeMap::new(),
                    members: BTreeMap::new(),
                });
                if let (Some(record), Some(layout)) = (self.records.last_mut(), layout) {
                    record.add_members(layout);
                }
                self.records.len() - 1
            });
        self.records[index].size = self.records[index].size.or(size);
        Pointee::Record(index)
    }

    pub(super) fn pointee_name(&mut self, pointee: Pointee) -> String {
        match pointee {
            Pointee::Scalar(scalar) => scalar.stored_name(),
            Pointee::Loose(scalar) => {
                let name = format!("loose_{scalar}");
                let ty = self.dialect.spell(&scalar.to_string()).into_owned();
                self.declare(&name, || {
                    format!("typedef {ty} __attribute__((aligned(1), may_alias)) {name};\n")
                });
                name
            }
            Pointee::Vector(element, lanes) => {
                if element == Scalar::Float(16) {
                    self.pragma("EXTENSION cl_khr_fp16 : enable");
                }
                format!("{}{lanes}", element.stored_name())
            }
            Pointee::Record(index) => self.records[index].name.clone(),
            Pointee::Address if self.function.is_aligned => "void *".to_owned(),
            Pointee::Address => {
                self.declare("loose_pointer", || {
                    "typedef void *loose_pointer __attribute__((aligned(1)));\n".to_owned()
                });
                "loose_pointer".to_owned()
            }
            Pointee::Void => "void".to_owned(),
        }
    }

    /// A name after its type, in the words of the dialect.
    pub(super) fn declarator(&mut self, ty: CType, name: &str) -> String {
        let ty = self.type_name(ty);
        let gap = if ty.ends_with('*') || name.is_empty() { "" } else { " " };
        format!("{}{gap}{name}", self.dialect.spell(&ty))
    }

    pub(super) fn type_name(&mut self, ty: CType) -> String {
        match ty {
            CType::Scalar(scalar) => scalar.to_string(),
            CType::Vector(element, lanes) => format!("{element}{lanes}"),
            CType::Pointer(pointer)
                if pointer.pointee == Pointee::Address && self.function.is_aligned =>
            {
                format!("void *{}*", pointer.qualifiers())
            }
            CType::Pointer(pointer) => {
                pointer.qualifiers() + &self.pointee_name(pointer.pointee) + " *"
            }
        }
    }
}
