//! Atomics: by their OpenCL names, or as a compare-and-swap loop where OpenCL has none.

use unkern_ir::{AtomicOp, Keyword, Op, Space, Value};

use super::Writer;
use super::ctype::{CType, Pointee, Pointer, Scalar};
use crate::tree::Expr;

impl Writer<'_> {
    pub(super) fn atomic(&mut self, op: Op, args: &[Value]) -> Option<(Expr, Scalar)> {
        let (ty, from) = (self.function.ty(args[1]), self.address(args[0]));
        if ty.bits() < 32 || !matches!(from.1.space, Space::Global | Space::Local) {
            return None;
        }
        let operation = if let Op::Atomic { operation } = op { Some(operation) } else { None };
        let is_signed = match operation {
            Some(AtomicOp::Smin | AtomicOp::Smax) => true,
            Some(
                AtomicOp::Exchange
                | AtomicOp::Add
                | AtomicOp::Sub
                | AtomicOp::And
                | AtomicOp::Or
                | AtomicOp::Xor,
            )
            | None => from.1.pointee == Pointee::Scalar(Scalar::Signed(ty.bits())),
            _ => false,
        };
        let word = Scalar::integer(ty.bits(), is_signed);
        let to = Pointer { pointee: Pointee::Scalar(word), is_const: false, ..from.1 };
        let mut operands = vec![self.pointer_as(from, to)];
        let constant = self.function.as_constant(args[1]).map(|bits| ty.signed(bits));
        let (name, count) = match (operation, constant) {
            (None, _) => ("cmpxchg", 2),
            (Some(AtomicOp::Add), Some(1)) | (Some(AtomicOp::Increment), Some(-1)) => ("inc", 0),
            (Some(AtomicOp::Sub), Some(1)) | (Some(AtomicOp::Decrement), Some(-1)) => ("dec", 0),
            (Some(AtomicOp::Exchange), _) => ("xchg", 1),
            (Some(AtomicOp::Smin | AtomicOp::Umin), _) => ("min", 1),
            (Some(AtomicOp::Smax | AtomicOp::Umax), _) => ("max", 1),
            (
                Some(
                    plain @ (AtomicOp::Add
                    | AtomicOp::Sub
                    | AtomicOp::And
                    | AtomicOp::Or
                    | AtomicOp::Xor),
                ),
                _,
            ) => (plain.name(), 1),
            (Some(other), _) => {
                let own = Scalar::of(ty, false);
                operands.push(if ty.is_float() {
                    self.expr(args[1]).0
                } else {
                    self.convertible(args[1], own)
                });
                return Some((Expr::Call(self.update_loop(other, to, own)?, operands), own));
            }
        };
        operands.extend(args[1..=count].iter().map(|&arg| self.exactly(arg, word)));
        Some((Expr::Call(self.atomic_name(name, word), operands), word))
    }

    fn atomic_name(&mut self, name: &str, word: Scalar) -> String {
        if word.bits() == 32 {
            return format!("atomic_{name}");
        }
        let is_extended = matches!(name, "min" | "max" | "and" | "or" | "xor");
        self.pragma(&format!(
            "EXTENSION cl_khr_int64_{}_atomics : enable",
            if is_extended { "extended" } else { "base" }
        ));
        format!("atom_{name}")
    }

    fn update_loop(&mut self, operation: AtomicOp, pointer: Pointer, ty: Scalar) -> Option<String> {
        let new = match operation {
            AtomicOp::SubClamp => "sub_sat(old, value)",
            AtomicOp::Fmin => "fmin(old, value)",
            AtomicOp::Fmax => "fmax(old, value)",
            AtomicOp::FaddFlushed => {
                self.helper("flushed_T", ty, []);
                "flushed_float(flushed_float(old) + flushed_float(value))"
            }
            AtomicOp::FaddHalves => {
                self.helper("half_value", ty, []);
                self.helper("half_bits", ty, []);
                "upsample(half_bits(half_value(old >> 16) + half_value(value >> 16)),\n                \
                 half_bits(half_value(old) + half_value(value)))"
            }
            other => plain_update(other)?,
        };
        let word = Scalar::Unsigned(ty.bits());
        let (name, swap) = (
            format!("update_{}_{}_{ty}", pointer.space.name(), operation.name()),
            self.atomic_name("cmpxchg", word),
        );
        let place = self.type_name(CType::Pointer(Pointer { is_volatile: true, ..pointer }));
        self.declare(&name, || {
            format!(
                "static {ty} {name}({place}place, {ty} value)\n{{\n    for (;;) {{\n        {word} seen = *place;\n        \
                 {ty} old = as_{ty}(seen);\n        {ty} next = {new};\n        \
                 if ({swap}(place, seen, as_{word}(next)) == seen)\n            return old;\n    }}\n}}\n"
            )
        });
        Some(name)
    }
}

/// What an atomic op stores, if operators alone can say it.
pub(super) fn plain_update(operation: AtomicOp) -> Option<&'static str> {
    Some(match operation {
        AtomicOp::Increment => "old >= value ? 0 : old + 1",
        AtomicOp::Decrement => "old == 0 || old > value ? value : old - 1",
        AtomicOp::ReverseSub => "value - old",
        AtomicOp::SubIfFits => "old >= value ? old - value : old",
        AtomicOp::Fadd => "old + value",
        _ => return None,
    })
}
