//! Small compositions of ops that several families of instructions share.

use unkern_ir::{Bits, Build, Emit, FloatCondition, PointerWidths, Space, Type, Value};

use super::lifter::Lifter;

pub const fn pointer(space: Space) -> Type {
    PointerWidths::GPU.pointer(space)
}

/// A type as a mnemonic spells it, such as `u32`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Format {
    pub ty: Type,
    pub signed: bool,
}

impl Format {
    pub const fn integer(bits: u32, signed: bool) -> Self {
        Self { ty: Type::integer(bits), signed }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (kind, digits) = text.split_at_checked(1)?;
        let bits = match digits {
            "16" => 16,
            "32" => 32,
            "64" => 64,
            _ => return None,
        };
        match kind {
            "f" => Some(Self { ty: Type::float(bits), signed: true }),
            "i" | "u" | "b" => Some(Self::integer(bits, kind == "i")),
            _ => None,
        }
    }

    /// Splits a name such as `add_f32` at its last type.
    pub fn split(name: &str) -> Option<(&str, Self)> {
        let (stem, format) = name.rsplit_once('_')?;
        Some((stem, Self::parse(format)?))
    }
}

impl Lifter<'_> {
    /// A constant of another value's type.
    pub fn like(&mut self, other: Value, number: i64) -> Value {
        let ty = self.type_of(other);
        self.constant(ty, number as Bits)
    }

    pub fn known(&self, value: Value) -> Option<u32> {
        self.function.as_constant(value).map(|bits| bits as u32)
    }

    pub fn equals(&mut self, value: Value, number: i64) -> Value {
        let number = self.like(value, number);
        self.eq(value, number)
    }

    pub fn differs(&mut self, value: Value, number: i64) -> Value {
        let number = self.like(value, number);
        self.ne(value, number)
    }

    pub fn plus(&mut self, value: Value, number: i64) -> Value {
        let addend = self.like(value, number);
        if number == 0 { value } else { self.add(value, addend) }
    }

    pub fn and_with(&mut self, value: Value, mask: i64) -> Value {
        let mask = self.like(value, mask);
        self.and(value, mask)
    }

    pub fn shl_by(&mut self, value: Value, count: u32) -> Value {
        let amount = self.word(count);
        if count == 0 { value } else { self.shl(value, amount) }
    }

    pub fn shr(&mut self, signed: bool, value: Value, count: Value) -> Value {
        if signed { self.ashr(value, count) } else { self.lshr(value, count) }
    }

    pub fn shr_by(&mut self, signed: bool, value: Value, count: u32) -> Value {
        let amount = self.word(count);
        if count == 0 { value } else { self.shr(signed, value, amount) }
    }

    /// An integer at another width.
    pub fn extend(&mut self, signed: bool, ty: Type, value: Value) -> Value {
        let is_wider = ty.bits() > self.type_of(value).bits();
        if signed && is_wider { self.sext(ty, value) } else { self.resize(ty, value) }
    }

    /// The same bits as another type of the same width.
    pub fn reinterpret(&mut self, ty: Type, value: Value) -> Value {
        if self.type_of(value) == ty { value } else { self.bitcast(ty, value) }
    }

    pub fn bits_of(&mut self, value: Value) -> Value {
        let ty = self.type_of(value).int();
        self.reinterpret(ty, value)
    }

    /// One of the equal pieces of an integer, counted from the low end.
    pub fn piece(&mut self, whole: Value, ty: Type, index: u32) -> Value {
        if index == 0 {
            return self.resize(ty, whole);
        } else if index == 1 && self.type_of(whole) == ty.double() {
            return self.high(whole);
        }
        let shifted = self.shr_by(false, whole, index * ty.bits());
        self.resize(ty, shifted)
    }

    /// A dword with one of its halves replaced.
    pub fn with_half(&mut self, dword: Value, half: Value, is_high: bool) -> Value {
        let other = self.piece(dword, Type::I16, u32::from(!is_high));
        if is_high { self.join(other, half) } else { self.join(half, other) }
    }

    /// `width` bits from bit `offset` up, extended to the value's own type.
    pub fn field_at(&mut self, signed: bool, value: Value, offset: u32, width: u32) -> Value {
        let ty = self.type_of(value);
        if width == 0 {
            self.like(value, 0)
        } else if offset + width >= ty.bits() {
            self.shr_by(signed, value, offset)
        } else if matches!(width, 8 | 16 | 32) && offset.is_multiple_of(width) {
            let piece = self.piece(value, Type::integer(width), offset / width);
            self.extend(signed, ty, piece)
        } else if signed {
            let raised = self.shl_by(value, ty.bits() - offset - width);
            self.shr_by(true, raised, ty.bits() - width)
        } else {
            let lowered = self.shr_by(false, value, offset);
            self.and_with(lowered, (u64::MAX >> (64 - width)) as i64)
        }
    }

    /// As `field_at`, for an `offset` that wraps and a `width` below that of the value.
    pub fn field(&mut self, signed: bool, value: Value, offset: Value, width: Value) -> Value {
        let ty = self.type_of(value);
        if let Some(width) = self.known(width) {
            let (value, offset) = match self.known(offset) {
                Some(offset) => (value, offset % ty.bits()),
                None => (self.shr(signed, value, offset), 0),
            };
            return self.field_at(signed, value, offset, width);
        }
        let lowered = self.shr(signed, value, offset);
        if !signed {
            let mask = self.low_ones(ty, width);
            return self.and(lowered, mask);
        }
        let bits = self.word(ty.bits());
        let unused = self.sub(bits, width);
        let raised = self.shl(lowered, unused);
        let extended = self.ashr(raised, unused);
        let (is_empty, zero) = (self.equals(width, 0), self.like(value, 0));
        self.select(is_empty, zero, extended)
    }

    /// `(1 << count) - 1`.
    pub fn low_ones(&mut self, ty: Type, count: Value) -> Value {
        let one = self.constant(ty, 1);
        let bit = self.shl(one, count);
        self.sub(bit, one)
    }

    /// The place of the first set bit from either end as a dword, or -1 if there is none.
    pub fn first_bit(&mut self, value: Value, from_top: bool) -> Value {
        let count = if from_top { self.clz(value) } else { self.ctz(value) };
        let count = self.resize(Type::I32, count);
        let (is_zero, none) = (self.equals(value, 0), self.word(u32::MAX));
        self.select(is_zero, none, count)
    }

    /// The place from the top of the first bit that differs from the sign, or -1.
    pub fn first_unlike_sign(&mut self, value: Value) -> Value {
        let top = self.type_of(value).bits() - 1;
        let sign = self.shr_by(true, value, top);
        let differing = self.xor(value, sign);
        self.first_bit(differing, true)
    }

    pub fn least(&mut self, format: Format, a: Value, b: Value) -> Value {
        match format.signed {
            _ if format.ty.is_float() => self.fmin(a, b),
            true => self.smin(a, b),
            false => self.umin(a, b),
        }
    }

    pub fn most(&mut self, format: Format, a: Value, b: Value) -> Value {
        match format.signed {
            _ if format.ty.is_float() => self.fmax(a, b),
            true => self.smax(a, b),
            false => self.umax(a, b),
        }
    }

    /// The nearest value of a narrower format. `signed` tells how to read the wide one.
    pub fn saturate(&mut self, signed: bool, mut value: Value, to: Format) -> Value {
        let wide = Format { ty: self.type_of(value), signed };
        let largest = (to.ty.mask() >> u32::from(to.signed)) as i64;
        if signed {
            let smallest = self.like(value, if to.signed { -largest - 1 } else { 0 });
            value = self.smax(value, smallest);
        }
        let largest = self.like(value, largest);
        let value = self.least(wide, value, largest);
        self.trunc(to.ty, value)
    }

    /// A comparison by its name in a mnemonic.
    pub fn compare(&mut self, relation: &str, format: Format, a: Value, b: Value) -> Option<Value> {
        use FloatCondition::*;
        let (relation, a, b) = match relation {
            "f" | "t" | "tru" => return Some(self.boolean(relation != "f")),
            "gt" => ("lt", b, a),
            "ge" => ("le", b, a),
            "nle" => ("nge", b, a),
            "nlt" => ("ngt", b, a),
            _ => (relation, a, b),
        };
        if !format.ty.is_float() {
            return Some(match (relation, format.signed) {
                ("eq", _) => self.eq(a, b),
                ("ne" | "lg", _) => self.ne(a, b),
                ("lt", true) => self.slt(a, b),
                ("le", true) => self.sle(a, b),
                ("lt", false) => self.ult(a, b),
                ("le", false) => self.ule(a, b),
                _ => return None,
            });
        }
        let condition = match relation {
            "eq" => Oeq,
            "lg" => One,
            "lt" => Olt,
            "le" => Ole,
            "o" => Ord,
            "u" => Uno,
            "nlg" => Ueq,
            "neq" => Une,
            "nge" => Ult,
            "ngt" => Ule,
            _ => return None,
        };
        Some(self.fcmp(condition, a, b))
    }

    pub fn pointer_at(&mut self, space: Space, address: Value, offset: i64) -> Value {
        let address = self.plus(address, offset);
        self.int_to_ptr(pointer(space), address)
    }
}
