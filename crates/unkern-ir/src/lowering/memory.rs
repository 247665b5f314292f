//! Addresses, and accesses to values that are lists of scalars.

use crate::{Build, Checked, Emit, Op, Symbol, Type, Value, Values};

/// The text of the `opaque` op that stands for a cast to or from a generic pointer.
pub const SPACE_CAST: &str = "a cast between address spaces";

/// How a value is loaded or stored.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub pointer: Value,
    /// What the address is known to be a multiple of.
    pub align: u32,
    pub is_volatile: bool,
}

impl Checked<'_> {
    /// An index times a size, as an integer of this type.
    pub fn scaled(&mut self, index: Value, ty: Type, size: u64, is_signed: bool) -> Value {
        let index = self.resized(index, ty, is_signed);
        match self.function().as_constant(index) {
            Some(bits) => self.constant(ty, bits * u128::from(size)),
            None if size == 1 => index,
            None => self.by_constant(Op::Mul, index, size.into()),
        }
    }

    pub fn moved(&mut self, pointer: Value, bytes: u64) -> Value {
        let width = self.type_of(pointer).int();
        let offset = self.constant(width, bytes.into());
        if bytes == 0 { pointer } else { self.ptr_add(pointer, offset) }
    }

    /// A pointer as one of this type. A front end may keep a generic pointer in its own space until then.
    pub fn in_space(&mut self, pointer: Value, ty: Type) -> Value {
        match self.function().as_constant(pointer) {
            _ if self.type_of(pointer) == ty => pointer,
            Some(0) => self.constant(ty, 0),
            _ if self.function().is_undefined(pointer) => self.undefined(ty),
            _ => self.unknown(SPACE_CAST, &[pointer], &[ty])[0],
        }
    }

    /// A new local with the bytes that a pointer leads to.
    pub fn local_copy(&mut self, pointer: Value, name: Symbol, bytes: u64, align: u32) -> Value {
        let (ty, bytes) = (self.type_of(pointer), self.constant(Type::I64, bytes.into()));
        let own = self.allocate(ty, name, align, bytes);
        self.copy_memory(align, own, pointer, bytes);
        own
    }

    fn place(&mut self, access: Access, offset: u64, ty: Type) -> Value {
        let size = ty.bytes().next_power_of_two().into();
        self.function().is_aligned &= (offset | u64::from(access.align)).is_multiple_of(size);
        self.moved(access.pointer, offset)
    }

    /// Loads a scalar of each type from its offset.
    pub fn load_members(&mut self, access: Access, members: &[(u64, Type)]) -> Values {
        let load = |&(offset, ty): &(u64, Type)| {
            let (place, always) = (self.place(access, offset, ty), self.boolean(true));
            let stored = if ty.is_bool() { ty.int() } else { ty };
            let loaded = self.load_with(stored, access.is_volatile, place, always);
            if ty.is_bool() { self.with_type(loaded, ty) } else { loaded }
        };
        members.iter().map(load).collect()
    }

    pub fn store_members(&mut self, access: Access, members: &[(u64, Type)], values: &[Value]) {
        let always = self.boolean(true);
        self.store_members_if(always, access, members, values);
    }

    pub fn store_members_if(
        &mut self,
        when: Value,
        access: Access,
        members: &[(u64, Type)],
        values: &[Value],
    ) {
        for (&(offset, ty), &value) in members.iter().zip(values) {
            let value = if self.type_of(value).is_bool() { self.as_integer(value) } else { value };
            let place = self.place(access, offset, ty);
            self.store_with(access.is_volatile, place, value, when);
        }
    }
}
