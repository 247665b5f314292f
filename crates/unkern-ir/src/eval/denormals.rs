//! Evaluates ops as a function's [`FloatMode`] has them.

use smallvec::SmallVec;

use super::Datum;
use super::float::flush;
use crate::{Bits, Denormals, FloatMode, Op, OpClass, Type};

impl Op {
    /// Whether the mode decides what the op makes of a denormal in this operand.
    pub fn reads_by_mode(self, operand: usize) -> bool {
        match self {
            Self::Fcmp { .. } => true,
            Self::DivFmas => false,
            Self::DivFixup => operand > 0,
            _ => self.writes_by_mode(),
        }
    }

    pub fn is_matrix_product(self) -> bool {
        matches!(
            self,
            Self::MatrixProduct { .. }
                | Self::SparseMatrixProduct { .. }
                | Self::ScaledMatrixProduct { .. }
        )
    }

    /// Whether the mode decides what becomes of a denormal result.
    pub fn writes_by_mode(self) -> bool {
        match self {
            Self::Fconvert { .. } | Self::Builtin { .. } => true,
            Self::Fneg | Self::Fabs | Self::Copysign => false,
            Self::Flush | Self::GradualFma | Self::DivFixup => false,
            _ => self.info().class == OpClass::Float,
        }
    }
}

impl FloatMode {
    /// Whether this is a float type whose denormals are flushed.
    pub fn flushes(self, ty: Type) -> bool {
        let denormals = if ty.element_bits() == 32 { self.single } else { self.other };
        denormals == Denormals::Flush && ty.element().is_float()
    }

    /// Whether the op may give anything else than where denormals are kept.
    #[inline]
    pub fn affects(self, op: Op, types: &[Type], results: &[Type]) -> bool {
        (self.single == Denormals::Flush || self.other == Denormals::Flush)
            && (op.writes_by_mode() || op.reads_by_mode(1))
            && types.iter().chain(results).any(|&ty| self.flushes(ty))
    }

    fn flushed(self, applies: bool, ty: Type, bits: Bits) -> Bits {
        if applies && self.flushes(ty) { flush(ty.element(), bits) } else { bits }
    }

    /// As [`scalar`](super::scalar).
    #[inline]
    pub fn scalar(self, op: Op, types: &[Type], results: &[Type], x: &[Bits]) -> Option<[Bits; 2]> {
        if !self.affects(op, types, results) {
            return super::scalar(op, types, results, x);
        }
        let read = |(at, (&ty, &bits))| self.flushed(op.reads_by_mode(at), ty, bits);
        let x: SmallVec<[Bits; 4]> = types.iter().zip(x).enumerate().map(read).collect();
        let [first, second] = super::scalar(op, types, results, &x)?;
        Some([self.flushed(op.writes_by_mode(), results[0], first), second])
    }

    /// As [`pure`](super::pure).
    pub fn pure(
        self,
        op: Op,
        types: &[Type],
        results: &[Type],
        args: &[&[Bits]],
    ) -> Option<[Datum; 2]> {
        if !self.affects(op, types, results) {
            return super::pure(op, types, results, args);
        }
        let each = |applies, ty, all: &[Bits]| -> Datum {
            all.iter().map(|&bits| self.flushed(applies, ty, bits)).collect()
        };
        let read = |at: usize| each(op.reads_by_mode(at), types[at], args[at]);
        let args: SmallVec<[Datum; 4]> = (0..types.len()).map(read).collect();
        let args: SmallVec<[&[Bits]; 4]> = args.iter().map(|arg| &arg[..]).collect();
        let [first, second] = super::pure(op, types, results, &args)?;
        Some([each(op.writes_by_mode(), results[0], &first), second])
    }
}
