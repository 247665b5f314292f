//! An atomic op that a language lacks, as a loop around a compare-and-swap.

use unkern_ir::AtomicOp;

use super::{KernelBackend, KernelIntrinsic};
use crate::backend::Token;
use crate::lower::Lowering;
use crate::print::plain_update;
use crate::tree::{Callee, Expr, Helper, Pointer, Scalar};

impl<B: KernelBackend> Lowering<'_, B> {
    /// What an op stores, given `old` and `value`, if all languages say that alike. It declares the
    /// helpers that the op needs in any case.
    pub fn common_update(&mut self, operation: AtomicOp, ty: Scalar) -> Option<&'static str> {
        match operation {
            AtomicOp::Fmin => Some("fmin(old, value)"),
            AtomicOp::Fmax => Some("fmax(old, value)"),
            AtomicOp::FaddFlushed => {
                self.helper(Helper::Flushed.of(ty), []);
                Some("flushed_float(flushed_float(old) + flushed_float(value))")
            }
            AtomicOp::FaddHalves => {
                self.helper(Helper::HalfValue, []);
                self.helper(Helper::HalfBits, []);
                None
            }
            AtomicOp::FaddBfloats => {
                self.helper(Helper::FromBf16, []);
                self.helper(Helper::ToBf16, []);
                self.helper(Helper::AddBf16, []);
                Some("add_bf16(old >> 16, value >> 16) << 16 | add_bf16(old, value)")
            }
            other => plain_update(other),
        }
    }

    /// Calls a function that stores `new` through a pointer to unsigned words. `swap` is the call of the
    /// compare-and-swap, up to its first operand.
    pub fn update_loop(
        &mut self,
        operation: AtomicOp,
        pointer: Pointer,
        ty: Scalar,
        [new, swap]: [&str; 2],
        operands: Vec<Expr>,
    ) -> Expr {
        let word = Scalar::Unsigned(ty.bits());
        let function = KernelIntrinsic::UpdateLoop(pointer.space, operation, ty);
        let spelled = |token| self.symbols.print(|out| out.token(token)).string;
        let [as_own, as_word] = [ty, word].map(|to| {
            spelled(if ty.is_float() { Token::FloatBits(to) } else { Token::Bitcast(to, 1) })
        });
        let [ty, word] = [ty, word].map(|it| spelled(Token::Scalar(it)));
        let id = self.declared(function.clone().into(), |out, _| {
            out.token(Token::Static);
            write!(out, " {ty} {function}(");
            out.ty(Pointer { is_volatile: true, ..pointer });
            writeln!(
                out,
                "place, {ty} value)
{{
    for (;;) {{
        {word} seen = *place;
        {ty} old = {as_own}(seen);
        {ty} next = {new};
        if ({swap}place, seen, {as_word}(next)) == seen)
            return old;
    }}
}}"
            );
        });
        Expr::call(Callee::Intrinsic(id), operands)
    }
}
