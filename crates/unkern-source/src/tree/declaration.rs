//! What is declared besides variables: parameters, structs, and objects in memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use unkern_ir::Space;

use super::{BYTES, CType, Expr, Name, Pointee, Pointer, Scalar, UnaryOp};

pub struct Parameter {
    /// Empty in a prototype that has no names.
    pub name: Name,
    pub ty: CType,
    pub is_restrict: bool,
}

impl Parameter {
    pub fn new(name: impl Into<Name>, ty: CType) -> Self {
        Self { name: name.into(), ty, is_restrict: false }
    }
}

/// A variable in memory, or a member of a struct.
#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    pub name: Name,
    /// The struct of which it is a member.
    pub parent: Option<Name>,
    /// The type of its address, which has that of its elements and their qualifiers.
    pub pointer: Pointer,
    /// `None` for a single element, which needs no array. Zero if it is not known.
    pub length: Option<u64>,
    /// An alignment that the type does not give.
    pub align: Option<u32>,
}

impl Object {
    pub fn single(name: impl Into<Name>, pointee: Pointee) -> Self {
        let pointer = Pointer::plain(Space::Generic, pointee);
        Self { name: name.into(), parent: None, pointer, length: None, align: None }
    }

    pub fn array(name: impl Into<Name>, pointer: Pointer, length: u64) -> Self {
        Self { pointer, length: Some(length.max(1)), ..Self::single(name, pointer.pointee) }
    }

    /// An object of `size` bytes, which is an array unless one element fills it.
    pub fn sized(name: Name, pointer: Pointer, element_bytes: u32, size: u64) -> Self {
        let array = Self::array(name, pointer, size.div_ceil(element_bytes.into()));
        Self { length: array.length.filter(|_| size != element_bytes.into()), ..array }
    }

    /// The member that fills a hole in a struct, if there is one.
    pub fn padding(stem: &str, start: u32, end: u32) -> Option<Self> {
        let pointer = Pointer::plain(Space::Generic, BYTES);
        (start < end).then(|| Self::array(format!("{stem}{start}"), pointer, (end - start).into()))
    }

    pub fn member_of(self, parent: &Name) -> Self {
        Self { parent: Some(parent.clone()), ..self }
    }

    pub fn address(self: &Arc<Self>) -> (Expr, Pointer) {
        let whole = Expr::Object(self.clone());
        (if self.length.is_some() { whole } else { whole.unary(UnaryOp::AddressOf) }, self.pointer)
    }
}

/// What a function declares ahead of its statements.
pub enum Local {
    Object(Arc<Object>),
    /// An array of null pointers.
    Nulls(Arc<Object>),
    /// An array that the launch provides.
    External(Arc<Object>),
    /// A name for a value, to which nothing assigns.
    Alias(Parameter, Expr),
    /// An object of a struct type that has no name, and its members.
    Struct(Arc<Object>, Vec<Object>),
}

/// The first contents of an object. Zeros follow.
pub enum Initializer<'a> {
    /// The characters of a string.
    Text(&'a [u8]),
    /// The bytes of scalars of this type. A table can be huge, so they become literals one by one.
    Numbers(&'a [u8], Scalar),
    Items(Vec<Expr>),
}

/// A struct with the fields that a kernel touches.
pub struct Record {
    pub name: Name,
    pub size: Option<u32>,
    /// An alignment that its fields do not give.
    pub align: Option<u32>,
    /// The number that it only names, if it is no struct.
    pub number: Option<Scalar>,
    pub may_alias: bool,
    /// By their offsets.
    pub fields: BTreeMap<u32, (Name, Scalar)>,
}

impl Record {
    pub fn new(name: Name, size: Option<u32>) -> Self {
        Self { name, size, align: None, number: None, may_alias: false, fields: BTreeMap::new() }
    }

    /// Its fields, and the holes around them.
    pub fn members(&self) -> Vec<Object> {
        let (mut members, mut end) = (Vec::new(), 0);
        for (&offset, (name, ty)) in &self.fields {
            members.extend(Object::padding("bytes", end, offset));
            members.push(Object::single(name.clone(), Pointee::Scalar(*ty)));
            end = offset + ty.bytes();
        }
        // A struct cannot be empty.
        members.extend(Object::padding("bytes", end, self.size.unwrap_or(1)));
        members.into_iter().map(|it| it.member_of(&self.name)).collect()
    }
}
