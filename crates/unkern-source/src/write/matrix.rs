//! Matrix products, as clang's built-ins for them.

use unkern_ir::{Keyword, MatrixElement, MatrixLayout, Op, Type, Value};

use super::Writer;
use super::ctype::{CType, UINT};
use crate::tree::Expr;

impl Writer<'_> {
    /// The name of a vector type, which is declared if OpenCL C has none so long.
    fn vector_name(&mut self, element: &str, lanes: usize) -> String {
        if element == "half" {
            self.pragma("EXTENSION cl_khr_fp16 : enable");
        }
        let name = if lanes == 1 { element.to_owned() } else { format!("{element}{lanes}") };
        if lanes > 16 {
            self.declare(&name, || {
                format!(
                    "typedef {element} {name} __attribute__((ext_vector_type({lanes})));\n\
                     #define as_{name}(x) __builtin_astype((x), {name})\n"
                )
            });
        }
        name
    }

    /// Some dwords as the built-ins take elements of this type.
    fn fragment(&mut self, value: Value, element: MatrixElement, has_longs: bool) -> Expr {
        let bits = self.function.ty(value).bits() as usize;
        let name = match element {
            MatrixElement::F16 => self.vector_name("half", bits / 16),
            MatrixElement::Bf16 => self.vector_name("short", bits / 16),
            MatrixElement::F32 | MatrixElement::Xf32 => self.vector_name("float", bits / 32),
            MatrixElement::F64 => self.vector_name("double", bits / 64),
            _ if has_longs && bits == 64 => "long".to_owned(),
            _ => self.vector_name("int", bits / 32),
        };
        let dwords = if bits == 32 { self.exactly(value, UINT) } else { self.expr(value).0 };
        Expr::call(&format!("as_{name}"), [dwords])
    }

    pub(super) fn matrix_product(
        &mut self,
        op: Op,
        args: &[Value],
        ty: Type,
    ) -> Option<(Expr, CType)> {
        use MatrixElement::*;
        let (layout, left, right, total, depth, control, clamp, high) = match op {
            Op::MatrixProduct { layout, left, right, total, depth, control, clamp, high } => {
                (layout, left, right, total, depth, control, clamp, high)
            }
            Op::SparseMatrixProduct { layout, left, right, total, depth, clamp } => {
                (layout, left, right, total, depth, 0, clamp, false)
            }
            _ => return None,
        };
        let (wave_size, size, is_mfma) =
            (self.function.wave_size?, layout.size(), layout.is_mfma());
        let is_sparse = matches!(op, Op::SparseMatrixProduct { .. });
        // Clang 19 takes the indices as a `short`, which is too few for 16 elements.
        (!is_sparse || self.function.ty(args[0]).bits() as usize <= 8 * left.bits())
            .then_some(())?;
        let is_dense_mfma = is_mfma && !is_sparse;
        self.crosses_lanes = true;
        let result = self.vector_name("uint", ty.lanes());
        let [a, b, c] = [(0, left), (1, right), (2, total)]
            .map(|(index, element)| self.fragment(args[index], element, is_dense_mfma));
        let dwords = self.function.ty(args[0]).lanes();
        let factors = match left {
            Fp8 | Bf8 => format!("_{}_{}", left.name(), right.name()),
            I4 | U4 | I8 | U8 if !is_mfma => format!("_iu{}", left.bits()),
            Bf16 if is_dense_mfma && dwords == 2 => "bf16_1k".to_owned(),
            _ if !is_dense_mfma || left == Xf32 || left == I8 && dwords == 2 => {
                format!("_{}", left.name())
            }
            _ => left.name().to_owned(),
        };
        let shape = format!("{}_{size}x{size}x{depth}{factors}", total.name());
        let is_signed = |element| Expr::text(matches!(element, I4 | I8));
        let is_tied = layout == MatrixLayout::WmmaReplicated && total.bits() == 16;
        let indices = is_sparse.then(|| self.exactly(args[3], UINT));
        let operands = if is_mfma {
            let [size, block, pattern] =
                [control & 7, control >> 3 & 15, control >> 7].map(Expr::text);
            match indices {
                Some(indices) => vec![a, b, c, indices, size, block],
                None => vec![a, b, c, size, block, pattern],
            }
        } else if total == I32 {
            let matrices = [is_signed(left), a, is_signed(right), b, c];
            matrices.into_iter().chain(indices).chain([Expr::text(clamp)]).collect()
        } else {
            [a, b, c].into_iter().chain(indices).chain(is_tied.then(|| Expr::text(high))).collect()
        };
        let name = match layout {
            _ if is_sparse && is_mfma => format!("smfmac_{shape}"),
            _ if is_sparse => format!("swmmac_{shape}_w{wave_size}"),
            MatrixLayout::Wmma => format!("wmma_{shape}_w{wave_size}_gfx12"),
            MatrixLayout::WmmaReplicated if is_tied => format!("wmma_{shape}_tied_w{wave_size}"),
            MatrixLayout::WmmaReplicated => format!("wmma_{shape}_w{wave_size}"),
            _ => format!("mfma_{shape}"),
        };
        let product = Expr::Call(format!("__builtin_amdgcn_{name}"), operands);
        let lanes = ty.lanes() as u32;
        let own = if lanes == 1 { CType::Scalar(UINT) } else { CType::Vector(UINT, lanes) };
        Some((Expr::call(&format!("as_{result}"), [product]), own))
    }
}
