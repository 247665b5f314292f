//! Atomics: by their HIP names, or as a compare-and-swap loop where HIP has none.

use unkern_ir::{AtomicOp, Keyword, Op, Requirement, Space, Value};

use super::Hip;
use super::intrinsics::{Intrinsic, Word};
use crate::lower::{Lowering, Number};
use crate::tree::{Pointee, Pointer, Scalar, literal};

impl Lowering<'_, Hip> {
    pub(super) fn atomic(&mut self, op: Op, args: &[Value]) -> Option<Number> {
        use AtomicOp::*;
        let (ty, from) = (self.function.ty(args[1]), self.address(args[0]));
        (ty.bits() >= 32 && !matches!(from.1.space, Space::Private | Space::Constant))
            .then_some(())?;
        let pointer_to = |word| Pointer::plain(from.1.space, Pointee::Scalar(word));
        let kernel = self.module.functions.iter().find_map(|it| it.kernel.as_ref());
        let reaches_host = from.1.space != Space::Local
            && kernel.is_some_and(|it| it.requires.contains(&Requirement::DeviceAtomics));
        let scoped = |word: Word| match reaches_host {
            true => Intrinsic::named(format!("{}_system", word.name())),
            false => word.into(),
        };
        // HIP has none of these for signed numbers of 64 bits.
        let is_int = ty.bits() == 32 && from.1.pointee == Pointee::Scalar(Scalar::Signed(32));
        let (mut word, mut count) = (Scalar::of(ty, is_int), 1);
        let is_unbounded = self.function.as_constant(args[1]) == Some(ty.mask());
        let function = match op {
            Op::Atomic { operation } => match operation {
                Add | Fadd => Word::AtomicAdd,
                Sub => Word::AtomicSub,
                Exchange => Word::AtomicExch,
                And => Word::AtomicAnd,
                Or => Word::AtomicOr,
                Xor => Word::AtomicXor,
                Increment | Decrement if is_unbounded => {
                    count = 0;
                    if operation == Increment { Word::AtomicAdd } else { Word::AtomicSub }
                }
                Umin | Umax | Smin | Smax
                    if ty.bits() == 32 || matches!(operation, Umin | Umax) =>
                {
                    word = Scalar::of(ty, matches!(operation, Smin | Smax));
                    if matches!(operation, Umin | Smin) { Word::AtomicMin } else { Word::AtomicMax }
                }
                _ => {
                    let own = Scalar::of(ty, matches!(operation, Smin | Smax));
                    let to = pointer_to(Scalar::Unsigned(ty.bits()));
                    let operands =
                        vec![self.pointer_as(from, to), self.passed(args[1], own.into())];
                    let new = self.update(operation, own)?;
                    let swap = self.symbols.print(|out| {
                        write!(out, "{}((", scoped(Word::AtomicCas));
                        out.ty(to);
                        out.push(")");
                    });
                    let call = self.update_loop(operation, to, own, [new, &swap.string], operands);
                    return Some((call, own));
                }
            },
            _ => {
                count = 2;
                Word::AtomicCas
            }
        };
        let to = pointer_to(word);
        let mut operands = vec![self.pointer_as(from, to)];
        operands.extend(args[1..=count].iter().map(|&arg| self.passed(arg, word.into())));
        operands.extend((count == 0).then(|| literal::decimal(1)));
        Some((self.intrinsic(scoped(function), operands), word))
    }

    /// What an op stores, given `old` and `value`.
    fn update(&mut self, operation: AtomicOp, ty: Scalar) -> Option<&'static str> {
        match (operation, self.common_update(operation, ty)) {
            (AtomicOp::Smin, _) => Some("old < value ? old : value"),
            (AtomicOp::Smax, _) => Some("old > value ? old : value"),
            (AtomicOp::SubClamp, _) => Some("old > value ? old - value : 0"),
            (AtomicOp::FaddHalves, _) => Some(
                "(uint32_t)half_bits(half_value(old >> 16) + half_value(value >> 16)) << 16 |\n                \
                 half_bits(half_value(old) + half_value(value))",
            ),
            (_, new) => new,
        }
    }
}
