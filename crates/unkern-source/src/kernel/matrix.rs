//! Matrix products, as clang's built-ins for them.

use std::fmt;

use unkern_ir::MatrixElement::{self, *};
use unkern_ir::{Keyword, MatrixLayout, Op, Type, Value};

use super::{KernelBackend, KernelIntrinsic};
use crate::lower::{Lowering, Number};
use crate::tree::{CType, DOUBLE, Expr, HALF, INT, LONG, Pointee, Scalar, UINT, literal};

/// All that the name of a built-in depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct MatrixFunction {
    layout: MatrixLayout,
    /// The types of the left factor, the right one and the total.
    elements: [MatrixElement; 3],
    depth: u32,
    is_sparse: bool,
    /// The size of each lane's part of the left factor.
    dwords: usize,
    wave_size: u32,
}

impl MatrixFunction {
    fn is_dense_mfma(self) -> bool {
        self.layout.is_mfma() && !self.is_sparse
    }

    /// Whether the total takes one half of each dword, and keeps the other.
    fn is_tied(self) -> bool {
        self.layout == MatrixLayout::WmmaReplicated && self.elements[2].bits() == 16
    }
}

impl fmt::Display for MatrixFunction {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { layout, elements: [left, right, total], depth, is_sparse, dwords, wave_size } =
            *self;
        let family = [["wmma", "swmmac"], ["mfma", "smfmac"]][usize::from(layout.is_mfma())]
            [usize::from(is_sparse)];
        write!(f, "{family}_{}_{1}x{1}x{depth}", total.name(), layout.size())?;
        match left {
            Fp8 | Bf8 => write!(f, "_{}_{}", left.name(), right.name()),
            I4 | U4 | I8 | U8 if !layout.is_mfma() => write!(f, "_iu{}", left.bits()),
            Bf16 if self.is_dense_mfma() && dwords == 2 => f.write_str("bf16_1k"),
            _ if !self.is_dense_mfma() || left == Xf32 || left == I8 && dwords == 2 => {
                write!(f, "_{}", left.name())
            }
            _ => f.write_str(left.name()),
        }?;
        match layout {
            _ if layout.is_mfma() => Ok(()),
            MatrixLayout::Wmma if !is_sparse => write!(f, "_w{wave_size}_gfx12"),
            _ if self.is_tied() && !is_sparse => write!(f, "_tied_w{wave_size}"),
            _ => write!(f, "_w{wave_size}"),
        }
    }
}

impl<B: KernelBackend> Lowering<'_, B> {
    /// How many such elements hold these bits. It declares their vector.
    fn lanes_for(&mut self, element: Scalar, bits: u32) -> u32 {
        self.declare_type(CType::Stored(Pointee::with_lanes(element, bits / element.bits())));
        bits / element.bits()
    }

    /// Some dwords as the built-ins take elements of this type.
    fn fragment(&mut self, value: Value, element: MatrixElement, has_longs: bool) -> Expr {
        let bits = self.function.ty(value).bits();
        let scalar = match element {
            F16 => HALF,
            Bf16 => Scalar::Signed(16),
            F32 | Xf32 => Scalar::Float(32),
            F64 => DOUBLE,
            _ if has_longs && bits == 64 => LONG,
            _ => INT,
        };
        let lanes = self.lanes_for(scalar, bits);
        if bits == 32 { self.exactly(value, UINT) } else { self.expr(value).0 }
            .bitcast(scalar, lanes)
    }

    pub(super) fn matrix_product(&mut self, op: Op, args: &[Value], ty: Type) -> Option<Number> {
        let (layout, elements, depth, control, clamp, high) = match op {
            Op::MatrixProduct { layout, left, right, total, depth, control, clamp, high } => {
                (layout, [left, right, total], depth, control, clamp, high)
            }
            Op::SparseMatrixProduct { layout, left, right, total, depth, clamp } => {
                (layout, [left, right, total], depth, 0, clamp, false)
            }
            _ => return None,
        };
        let (is_sparse, factor) =
            (matches!(op, Op::SparseMatrixProduct { .. }), self.function.ty(args[0]));
        let (dwords, wave_size, [left, right, total]) =
            (factor.lanes(), self.function.wave_size?, elements);
        let function = MatrixFunction { layout, elements, depth, is_sparse, dwords, wave_size };
        // Clang 19 takes the indices as a `short`, which is too few for 16 elements.
        (!is_sparse || factor.bits() as usize <= 8 * left.bits()).then_some(())?;
        self.context.crosses_lanes = true;
        let lanes = self.lanes_for(UINT, ty.bits());
        let [a, b, c] =
            [0, 1, 2].map(|it| self.fragment(args[it], elements[it], function.is_dense_mfma()));
        let is_signed = |element| literal::boolean(matches!(element, I4 | I8));
        let indices = is_sparse.then(|| self.exactly(args[3], UINT));
        let operands = if layout.is_mfma() {
            let [size, block, pattern] =
                [control & 7, control >> 3 & 15, control >> 7].map(literal::decimal);
            match indices {
                Some(indices) => vec![a, b, c, indices, size, block],
                None => vec![a, b, c, size, block, pattern],
            }
        } else if total == I32 {
            let matrices = [is_signed(left), a, is_signed(right), b, c];
            matrices.into_iter().chain(indices).chain([literal::boolean(clamp)]).collect()
        } else {
            let half = function.is_tied().then(|| literal::boolean(high));
            [a, b, c].into_iter().chain(indices).chain(half).collect()
        };
        Some((
            self.intrinsic(KernelIntrinsic::Matrix(function), operands).bitcast(UINT, lanes),
            UINT,
        ))
    }
}
