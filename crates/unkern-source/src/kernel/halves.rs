//! Finds the floats that are loaded and stored through a pointer to halves.

use unkern_ir::{Op, Rounding, Type, Value};

use super::KernelBackend;
use crate::lower::Lowering;
use crate::tree::{Expr, HALF, Pointee};

impl<B: KernelBackend> Lowering<'_, B> {
    /// The pointer, if a value is 16 bits that are loaded through one to halves.
    pub fn loaded_half(&mut self, bits: Value) -> Option<Expr> {
        let (_, args) = self.inlined(bits).filter(|(op, _)| *op == Op::Load { volatile: false })?;
        self.half_pointer(args[0], self.function.ty(bits), false)
    }

    /// The pointer and the float, if a store is of the half nearest to that.
    pub fn stored_half(&mut self, address: Value, value: Value) -> Option<(Expr, Expr)> {
        let (_, half) = self.inlined(value).filter(|(op, _)| *op == Op::Bitcast)?;
        let (_, wide) = self
            .inlined(half[0])
            .filter(|(op, _)| *op == Op::Fconvert { rounding: Rounding::Nearest })?;
        Some((self.half_pointer(address, self.function.ty(value), true)?, self.expr(wide[0]).0))
    }

    fn half_pointer(&mut self, address: Value, ty: Type, is_written: bool) -> Option<Expr> {
        let (expr, pointer) = (ty == Type::I16).then(|| self.address(address))?;
        let fits = pointer.pointee == Pointee::Scalar(HALF)
            && !pointer.is_volatile
            && !(is_written && pointer.is_const);
        fits.then_some(expr)
    }
}
