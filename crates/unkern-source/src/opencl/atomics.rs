//! Atomics: by their OpenCL names, or as a compare-and-swap loop where OpenCL has none.

use unkern_ir::{AtomicOp, Op, Space, Value, keywords};

use super::OpenCl;
use super::intrinsics::{Intrinsic, Pragma};
use crate::lower::{Lowering, Number};
use crate::tree::{Pointee, Pointer, Scalar};

keywords! {
    pub enum AtomicFunction {
        Add = "add",
        Sub = "sub",
        Increment = "inc",
        Decrement = "dec",
        Exchange = "xchg",
        CompareSwap = "cmpxchg",
        Min = "min",
        Max = "max",
        And = "and",
        Or = "or",
        Xor = "xor",
    }
}

/// The function for an op, given its operand if that is a constant.
fn atomic_function(op: Op, operand: Option<i128>) -> Result<AtomicFunction, AtomicOp> {
    let Op::Atomic { operation } = op else { return Ok(AtomicFunction::CompareSwap) };
    Ok(match (operation, operand) {
        (AtomicOp::Add, Some(1)) | (AtomicOp::Increment, Some(-1)) => AtomicFunction::Increment,
        (AtomicOp::Sub, Some(1)) | (AtomicOp::Decrement, Some(-1)) => AtomicFunction::Decrement,
        (AtomicOp::Add, _) => AtomicFunction::Add,
        (AtomicOp::Sub, _) => AtomicFunction::Sub,
        (AtomicOp::Exchange, _) => AtomicFunction::Exchange,
        (AtomicOp::Smin | AtomicOp::Umin, _) => AtomicFunction::Min,
        (AtomicOp::Smax | AtomicOp::Umax, _) => AtomicFunction::Max,
        (AtomicOp::And, _) => AtomicFunction::And,
        (AtomicOp::Or, _) => AtomicFunction::Or,
        (AtomicOp::Xor, _) => AtomicFunction::Xor,
        _ => return Err(operation),
    })
}

impl Lowering<'_, OpenCl> {
    pub(super) fn atomic(&mut self, op: Op, args: &[Value]) -> Option<Number> {
        use AtomicOp::*;
        let (ty, from) = (self.function.ty(args[1]), self.address(args[0]));
        (ty.bits() >= 32 && matches!(from.1.space, Space::Global | Space::Local)).then_some(())?;
        let is_signed = match op {
            Op::Atomic { operation: Smin | Smax } => true,
            Op::Atomic { operation: Exchange | Add | Sub | And | Or | Xor } | Op::CompareSwap => {
                from.1.pointee == Pointee::Scalar(Scalar::Signed(ty.bits()))
            }
            _ => false,
        };
        let word = Scalar::integer(ty.bits(), is_signed);
        let to = Pointer { pointee: Pointee::Scalar(word), is_const: false, ..from.1 };
        let mut operands = vec![self.pointer_as(from, to)];
        match atomic_function(op, self.function.as_constant(args[1]).map(|bits| ty.signed(bits))) {
            Ok(function) => {
                let count = match function {
                    AtomicFunction::Increment | AtomicFunction::Decrement => 0,
                    AtomicFunction::CompareSwap => 2,
                    _ => 1,
                };
                operands.extend(args[1..=count].iter().map(|&arg| self.exactly(arg, word)));
                let function = self.enabled(function, word);
                Some((self.intrinsic(function, operands), word))
            }
            Err(operation) => {
                let own = Scalar::of(ty, false);
                operands.push(self.passed(args[1], own.into()));
                let new = match (operation, self.common_update(operation, own)) {
                    (SubClamp, _) => "sub_sat(old, value)",
                    (FaddHalves, _) => {
                        "upsample(half_bits(half_value(old >> 16) + half_value(value >> 16)),\n                \
                         half_bits(half_value(old) + half_value(value)))"
                    }
                    (_, new) => new?,
                };
                let swap = self.enabled(AtomicFunction::CompareSwap, word);
                Some((
                    self.update_loop(operation, to, own, [new, &format!("{swap}(")], operands),
                    own,
                ))
            }
        }
    }

    /// An atomic function, with the extension that it needs for 64 bits.
    fn enabled(&mut self, function: AtomicFunction, word: Scalar) -> Intrinsic {
        use AtomicFunction::*;
        if word.bits() > 32 {
            let is_extended = matches!(function, Min | Max | And | Or | Xor);
            self.pragma(if is_extended { Pragma::MoreLongAtomics } else { Pragma::LongAtomics });
        }
        Intrinsic::Atomic(function, word)
    }
}
