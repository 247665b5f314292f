//! Pointers, loads and stores.
//!
//! An access through the type that its pointer has is an element or a field. Any other is cast to a
//! type that may alias and may have any alignment.

use std::rc::Rc;

use unkern_ir::{Op, Space, Type, Value};

use super::{Lowering, Number};
use crate::backend::Backend;
use crate::tree::BinaryOp::{Minus, Plus, Times};
use crate::tree::{
    BYTES, CType, Callee, Expr, HALF, LONG, Literal, Member, Pointee, Pointer, Scalar, Statement,
    UnaryOp, literal,
};

/// An element of a vector with this many.
pub fn element(index: u32, lanes: u32) -> Member {
    Member::Elements { indices: [index as u8].into_iter().collect(), lanes }
}

/// Whether an op gives the start of an array that the kernel declares.
pub fn is_segment(op: Op) -> bool {
    matches!(op, Op::Segment | Op::SegmentPart { .. })
}

/// The scalar as which a value is loaded or stored. A half goes as its bits.
pub fn stored_type(ty: Type) -> Scalar {
    Scalar::of(if ty == Type::F16 { Type::I16 } else { ty }, false)
}

/// Whether a pointer's qualifiers allow an access.
pub fn is_direct(pointer: Pointer, is_volatile: bool, is_written: bool) -> bool {
    is_volatile <= pointer.is_volatile && !(is_written && pointer.is_const)
}

impl<B: Backend> Lowering<'_, B> {
    pub fn pointer(&mut self, value: Value) -> (Expr, Pointer) {
        match self.expr(value) {
            (expr, CType::Pointer(pointer)) => (expr, pointer),
            (expr, _) => (expr, Pointer::plain(Space::Global, BYTES)),
        }
    }

    /// A pointer that is about to be followed.
    pub fn address(&mut self, value: Value) -> (Expr, Pointer) {
        let base = self.inlined(value).and_then(|(_, args)| self.inlined(*args.first()?));
        let steps_twice = base.is_some_and(|(op, _)| !is_segment(op));
        let before = std::mem::replace(&mut self.is_only_accessed, !steps_twice);
        let pointer = self.pointer(value);
        self.is_only_accessed = before;
        pointer
    }

    /// Casts a pointer, unless C converts it by itself.
    pub fn pointer_as(&mut self, (expr, from): (Expr, Pointer), to: Pointer) -> Expr {
        let converts = from.pointee == to.pointee && from.qualifies_as(to);
        if converts { expr } else { self.cast(expr.without_pointer_cast(), to) }
    }

    /// A pointer with exactly this type. One that steps in elements of the same size changes its base.
    pub fn recast(&mut self, (expr, from): (Expr, Pointer), to: Pointer) -> Expr {
        match expr {
            _ if from == to => expr,
            Expr::Binary(Plus, pair) if self.size_of(from.pointee) == self.size_of(to.pointee) => {
                let [base, index] = Rc::unwrap_or_clone(pair);
                Expr::binary(Plus, self.recast((base, from), to), index)
            }
            _ => self.cast(expr.without_pointer_cast(), to),
        }
    }

    /// A count of elements. A narrow pointer's count is signed, as the device's may be wider.
    fn count(&mut self, value: Value, base: Value) -> Expr {
        let ty = self.function.ty(value);
        let starts_array = self.function.producer(base).is_some_and(|(op, _)| is_segment(op))
            || self.function.block_of(base) == Some(self.function.entry())
                && (self.function.kernel.is_some() || B::RULES.has_flat_pointers);
        match self.function.as_constant(value) {
            Some(bits) => literal::stored(bits, Scalar::of(ty, true)),
            None if self.module.has_plain_words
                || ty.bits() >= 64
                || (starts_array && self.is_only_accessed) =>
            {
                self.number(value).0
            }
            None => self.read_as(value, true).0,
        }
    }

    fn step(&mut self, args: &[Value], stride: u32) -> (Expr, Pointer) {
        let base = self.pointer(args[0]);
        let stepped = self.indexed(base.1, stride);
        let (mut operator, mut count) = (Plus, self.count(args[1], args[0]));
        if self.size_of(stepped.pointee) != Some(stride) {
            count = Expr::binary(Times, count.cast(LONG), literal::decimal(stride));
        }
        if let Expr::Literal(Literal::Integer { is_negative: sign @ true, .. }) = &mut count
            && !self.is_only_accessed
        {
            (operator, *sign) = (Minus, false);
        }
        (Expr::binary(operator, self.pointer_as(base, stepped), count), stepped)
    }

    pub(super) fn pointer_op(
        &mut self,
        op: Op,
        args: &[Value],
        result: Value,
    ) -> Option<(Expr, Pointer)> {
        let (own, ty) = (self.pointer_or_bytes(result), self.function.ty(result));
        let address = match op {
            Op::PtrAdd => return Some(self.step(args, 1)),
            Op::PtrIndex { stride } => return Some(self.step(args, stride)),
            Op::ByValue { .. } => return Some(self.pointer(args[0])),
            Op::Member { .. } => return Some(self.objects.get(&result)?.address()),
            _ if self.is_fixed_local(result) => return self.local_object(result, own),
            Op::Select | Op::Masked => {
                let [yes, no] = [args[1], args[2]].map(|side| {
                    let side = self.pointer(side);
                    self.pointer_as(side, own)
                });
                return Some((Expr::conditional(self.test(args[0]).holds, yes, no), own));
            }
            Op::Load { volatile } => self.load(args[0], ty.int(), volatile).0,
            Op::IntToPtr if self.module.has_plain_words => self.number(args[0]).0,
            Op::IntToPtr => self.exactly(args[0], Scalar::of(ty, false)),
            _ => return None,
        };
        Some((B::pointer_from(self, address, own), own))
    }

    /// An address as a pointer and a constant number of bytes beyond it.
    pub(super) fn base_and_offset(&self, address: Value) -> (Value, u32) {
        let step = self.inlined(address).filter(|(op, _)| *op == Op::PtrAdd);
        let split = step.and_then(|(_, args)| {
            Some((args[0], u32::try_from(self.function.as_constant(args[1])?).ok()?))
        });
        split.unwrap_or((address, 0))
    }

    /// The memory at a pointer as a place of the size of `ty`, and the type that it has there.
    fn place(&mut self, address: Value, ty: Type, is_volatile: bool, is_written: bool) -> Number {
        let (wanted, may_alias) = (stored_type(ty), B::RULES.any_types_may_alias);
        // Where types may alias, a cast says more plainly what a change of bits would.
        let fits = |scalar: Scalar| {
            scalar.bytes() == wanted.bytes()
                && scalar != HALF
                && (!may_alias || scalar.is_float() == wanted.is_float())
        };
        let (whole, offset) = self.base_and_offset(address);
        let (expr, pointer) = self.address(whole);
        if is_written && pointer.space == Space::Constant {
            self.gap("it writes to constant memory");
        }
        match pointer.pointee {
            _ if !is_direct(pointer, is_volatile, is_written) => {}
            Pointee::Scalar(scalar) | Pointee::Loose(scalar) if offset == 0 && fits(scalar) => {
                return (expr.dereferenced(), scalar);
            }
            Pointee::Vector(scalar, lanes)
                if fits(scalar)
                    && offset.is_multiple_of(scalar.bytes())
                    && offset / scalar.bytes() < lanes =>
            {
                return (
                    expr.dereferenced().member(element(offset / scalar.bytes(), lanes)),
                    scalar,
                );
            }
            Pointee::Record(id)
                if let Some((name, scalar)) =
                    self.symbols.records[id].fields.get(&offset).cloned()
                    && scalar.bytes() == wanted.bytes() =>
            {
                let field = match expr.dereferenced() {
                    Expr::Unary(UnaryOp::Deref, inner) => {
                        Rc::unwrap_or_clone(inner).member(Member::Arrow(name))
                    }
                    record => record.member(Member::Field(name)),
                };
                return (field, scalar);
            }
            _ => {}
        }
        let (expr, from) = if whole == address { (expr, pointer) } else { self.address(address) };
        let pointee = match from.pointee {
            Pointee::Scalar(scalar) if fits(scalar) => from.pointee,
            _ if wanted.bytes() == 1 => BYTES,
            _ => self.loose(wanted),
        };
        let to = Pointer {
            pointee,
            is_const: from.is_const && !is_written,
            is_volatile: is_volatile || from.is_volatile,
            ..from
        };
        let expr = if to == from || may_alias {
            self.recast((expr, from), to)
        } else {
            self.cast(expr.without_pointer_cast(), to)
        };
        (expr.dereferenced(), if let Pointee::Scalar(scalar) = pointee { scalar } else { wanted })
    }

    pub(super) fn load(&mut self, address: Value, ty: Type, is_volatile: bool) -> Number {
        let (place, stored) = self.place(address, ty, is_volatile, false);
        let own = if stored.is_float() == ty.is_float() { stored } else { Scalar::of(ty, false) };
        (self.reinterpret(place, stored, own), own)
    }

    pub(super) fn store(&mut self, address: Value, value: Value, is_volatile: bool) -> Statement {
        let ty = self.function.ty(value);
        let (place, stored) = self.place(address, ty, is_volatile, true);
        let expr = match self.function.as_constant(value) {
            Some(bits) => literal::stored(bits, stored),
            None if !ty.is_float() && !stored.is_float() => self.convertible(value, stored),
            None => {
                let (own, (expr, natural)) = (Scalar::of(ty, false), self.number(value));
                let expr = if natural.bits() == own.bits() { expr } else { expr.cast(own) };
                match expr.as_call() {
                    // A plain copy need not go through an integer.
                    Some((Callee::FloatBits(to), [float])) if *to == own && !ty.is_float() => {
                        float.clone()
                    }
                    _ => self.reinterpret(expr, own, stored),
                }
            }
        };
        Statement::assign(place, expr)
    }
}
