//! Matrix products, as clang's built-ins for them.

use std::fmt;

use unkern_ir::MatrixElement::{self, *};
use unkern_ir::{Keyword, MatrixLayout, Op, Type, Value};

use super::{KernelBackend, KernelIntrinsic};
use crate::backend::Token;
use crate::lower::{Lowering, Number};
use crate::tree::{
    CType, Callee, DOUBLE, Expr, HALF, Helper, INT, LONG, Pointee, Scalar, UINT, literal,
};

/// The formats of a scaled product's factors, by their numbers.
const SCALED: [MatrixElement; 5] = [E4m3, E5m2, E2m3, E3m2, E2m1];

/// All that the name of a built-in depends on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct MatrixFunction {
    layout: MatrixLayout,
    /// The types of the left factor, the right one and the total.
    elements: [MatrixElement; 3],
    depth: u32,
    is_sparse: bool,
    /// For factors of any narrow format: the dwords of each scale, if the built-in takes scales.
    scales: Option<usize>,
    /// The size of each lane's part of the left factor.
    dwords: usize,
    wave_size: u32,
}

impl MatrixFunction {
    fn is_dense_mfma(self) -> bool {
        self.layout.is_mfma() && !self.is_sparse
    }

    /// Whether it is one of those that gfx950 and gfx125x add, which take bfloats as such.
    fn is_recent(self) -> bool {
        match self.layout {
            MatrixLayout::Wmma => self.dwords > 4 || self.elements[0] == F32,
            layout => layout.is_mfma() && self.dwords > 2,
        }
    }

    /// Whether the total takes one half of each dword, and keeps the other.
    fn is_tied(self) -> bool {
        self.layout == MatrixLayout::WmmaReplicated && self.elements[2].bits() == 16
    }
}

impl fmt::Display for MatrixFunction {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self {
            layout,
            elements: [left, right, total],
            depth,
            is_sparse,
            dwords,
            wave_size,
            scales,
        } = *self;
        let family = [["wmma", "swmmac"], ["mfma", "smfmac"]][usize::from(layout.is_mfma())]
            [usize::from(is_sparse)];
        let scaling = scales.map_or("", |dwords| ["", "_scale", "_scale16"][dwords]);
        write!(f, "{family}{scaling}_{}_{1}x{1}x{depth}", total.name(), layout.size())?;
        let byte = |element| if matches!(element, Fp8 | E4m3) { "fp8" } else { "bf8" };
        match left {
            _ if scales.is_some() => f.write_str("_f8f6f4"),
            Fp8 | Bf8 | E4m3 | E5m2 => write!(f, "_{}_{}", byte(left), byte(right)),
            I4 | U4 | I8 | U8 if !layout.is_mfma() => write!(f, "_iu{}", left.bits()),
            Bf16 if self.is_dense_mfma() && dwords == 2 => f.write_str("bf16_1k"),
            _ if self.is_recent() => write!(f, "_{}", left.name()),
            _ if !self.is_dense_mfma() || left == Xf32 || left == I8 && dwords == 2 => {
                write!(f, "_{}", left.name())
            }
            _ => f.write_str(left.name()),
        }?;
        match layout {
            _ if layout.is_mfma() || self.is_recent() => Ok(()),
            MatrixLayout::Wmma if !is_sparse => write!(f, "_w{wave_size}_gfx12"),
            _ if self.is_tied() && !is_sparse => write!(f, "_tied_w{wave_size}"),
            _ => write!(f, "_w{wave_size}"),
        }
    }
}

/// A function for a sparse product whose indices no built-in takes whole.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct SparseAssembly {
    function: MatrixFunction,
    clamp: bool,
}

impl fmt::Display for SparseAssembly {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let ([left, right, total], depth) =
            (self.function.elements.map(|it| it.name()), self.function.depth);
        let clamped = if self.clamp { "_clamped" } else { "" };
        write!(f, "swmmac_{total}_16x16x{depth}_{left}_{right}{clamped}")
    }
}

impl SparseAssembly {
    fn instruction(self) -> String {
        let (name, [left, right, total]) = (self.function.to_string(), self.function.elements);
        let mut text = format!("v_{} %0, %1, %2, %3", name.trim_end_matches("_w32"));
        if total == I32 {
            let [left, right] = [left, right].map(|it| u8::from(matches!(it, I4 | I8)));
            text += &format!(" neg_lo:[{left},{right},0]");
        }
        text + if self.clamp { " clamp" } else { "" }
    }
}

impl<B: KernelBackend> Lowering<'_, B> {
    fn sparse_product_in_assembly(&mut self, product: SparseAssembly, args: &[Value]) -> Number {
        let elements = [0, 1, 2, 3].map(|it| Scalar::of(self.function.ty(args[it]), false));
        let types = [0, 1, 2, 3].map(|it| {
            let lanes = self.lanes_for(elements[it], self.function.ty(args[it]).bits());
            CType::with_lanes(elements[it], lanes as usize)
        });
        let id = self.declared(KernelIntrinsic::SparseAssembly(product).into(), |out, _| {
            out.push("// The compiler cannot see this product, so it waits for those around it.\n");
            out.token(Token::Static);
            out.push(" ");
            out.ty(types[2]);
            write!(out, " {product}(");
            for (ty, name) in types.into_iter().zip(["a, ", "b, ", "c, ", "indices)"]) {
                out.ty(ty);
                write!(out, " {name}");
            }
            let (wait, instruction) = (r"v_nop\n".repeat(9), product.instruction());
            writeln!(
                out,
                r#"
{{
    __asm__("{wait}"
            "{instruction}\n"
            "{wait}"
            : "+&v"(c) : "v"(a), "v"(b), "v"(indices));
    return c;
}}"#
            );
        });
        let operands = [0, 1, 2, 3].map(|it| match self.function.ty(args[it]).is_vector() {
            true => self.vector_of(args[it], elements[it]),
            false => self.exactly(args[it], UINT),
        });
        (Expr::call(Callee::Intrinsic(id), operands), elements[2])
    }

    /// How many such elements hold these bits. It declares their vector.
    pub(super) fn lanes_for(&mut self, element: Scalar, bits: u32) -> u32 {
        self.declare_type(CType::Stored(Pointee::with_lanes(element, bits / element.bits())));
        bits / element.bits()
    }

    /// Some dwords as a vector of `__bf16`.
    pub(super) fn bfloats(&mut self, dwords: Expr, lanes: u32) -> Expr {
        let name = KernelIntrinsic::AsBfloats(lanes);
        let ty = format!("__bf16 __attribute__((ext_vector_type({lanes})))");
        let text = format!("#define {name}{}\n", B::bitcast_macro(&ty));
        let id = self.declared(name.into(), |out, _| out.push(&text));
        Expr::call(Callee::Intrinsic(id), [dwords])
    }

    /// Some dwords as the built-ins take elements of this type.
    fn fragment(&mut self, value: Value, element: MatrixElement, function: MatrixFunction) -> Expr {
        let bits = self.function.ty(value).bits();
        if element == Bf16 && function.is_recent() {
            let dwords = self.expr(value).0;
            return self.bfloats(dwords, bits / 16);
        }
        let scalar = match element {
            F16 => HALF,
            Bf16 => Scalar::Signed(16),
            F32 | Xf32 => Scalar::Float(32),
            F64 => DOUBLE,
            _ if function.is_dense_mfma() && bits == 64 => LONG,
            _ => INT,
        };
        let lanes = self.lanes_for(scalar, bits);
        let (expr, own) =
            if bits == 32 { (self.exactly(value, UINT), UINT) } else { self.number(value) };
        if own == scalar { expr } else { expr.bitcast(scalar, lanes) }
    }

    /// Scales mean something else in a scalar register or as a constant.
    fn scale(&mut self, scale: Value) -> Expr {
        let (expr, ty) = match self.function.ty(scale).is_vector() {
            true => (self.expr(scale).0.bitcast(LONG, 1), LONG),
            false => (self.exactly(scale, INT), INT),
        };
        self.helper(Helper::InVectorRegister.of(ty), [expr])
    }

    pub(super) fn matrix_product(&mut self, op: Op, args: &[Value], ty: Type) -> Option<Number> {
        let (layout, elements, depth, control, clamp, high) = match op {
            Op::MatrixProduct { layout, left, right, total, depth, control, clamp, high } => {
                (layout, [left, right, total], depth, control, clamp, high)
            }
            Op::SparseMatrixProduct { layout, left, right, total, depth, clamp } => {
                (layout, [left, right, total], depth, 0, clamp, false)
            }
            Op::ScaledMatrixProduct { layout, left, right, control } => {
                (layout, [left, right, F32], 2048 / layout.size() as u32, control, false, false)
            }
            _ => return None,
        };
        let (is_sparse, factor) =
            (matches!(op, Op::SparseMatrixProduct { .. }), self.function.ty(args[0]));
        let (dwords, wave_size, [left, right, total]) =
            (factor.lanes(), self.context.wave_size?, elements);
        let scales = matches!(op, Op::ScaledMatrixProduct { .. }).then(|| &args[3..5]);
        let is_one = |&it: &Value| self.function.as_constant(it) == Some(0x7f7f_7f7f);
        let is_unscaled = control == 0 && scales.is_some_and(|it| it.iter().all(is_one));
        let scales = scales.map(|it| match is_unscaled && !layout.is_mfma() {
            true => 0,
            false => self.function.ty(it[0]).lanes(),
        });
        let function =
            MatrixFunction { layout, elements, depth, is_sparse, scales, dwords, wave_size };
        self.context.crosses_lanes = true;
        // Clang's built-ins take a `short` of indices on gfx12, and an `int` on gfx125x.
        let most_held = if function.is_recent() { 16 } else { 8 };
        if is_sparse && !layout.is_mfma() && factor.bits() as usize > most_held * left.bits() {
            return Some(self.sparse_product_in_assembly(SparseAssembly { function, clamp }, args));
        }
        let [a, b, c] = [0, 1, 2].map(|it| self.fragment(args[it], elements[it], function));
        let is_signed = |element| literal::boolean(matches!(element, I4 | I8));
        let indices = is_sparse.then(|| self.exactly(args[3], UINT));
        let (no, zero) = (|| literal::boolean(false), || literal::decimal(0));
        let operands = if scales.is_some() {
            let format = |element| SCALED.iter().zip(0..).find(|it| *it.0 == element);
            let [left, right] = [format(left)?.1, format(right)?.1].map(literal::decimal);
            // An MFMA's built-in takes two zeros for no scaling.
            let [first, second] =
                [3, 4].map(|it| if is_unscaled { zero() } else { self.scale(args[it]) });
            let [half, kind, other_half, other_kind] =
                [control & 1, control >> 1 & 3, control >> 4 & 1, control >> 5]
                    .map(literal::decimal);
            match (layout.is_mfma(), is_unscaled) {
                (true, _) => vec![a, b, c, left, right, zero(), first, zero(), second],
                (false, true) => vec![left, a, right, b, zero(), c],
                (false, false) => vec![
                    left,
                    a,
                    right,
                    b,
                    zero(),
                    c,
                    half,
                    kind,
                    first,
                    other_half,
                    other_kind,
                    second,
                    no(),
                    no(),
                ],
            }
        } else if layout.is_mfma() {
            let [size, block, pattern] =
                [control & 7, control >> 3 & 15, control >> 7].map(literal::decimal);
            match indices {
                Some(indices) => vec![a, b, c, indices, size, block],
                None => vec![a, b, c, size, block, pattern],
            }
        } else if function.is_recent() {
            // The zeros are modifiers of signs, and hints that a factor is used again.
            let clamp = literal::boolean(clamp);
            match left {
                _ if let Some(indices) = indices => vec![no(), a, no(), b, c, indices, no(), no()],
                Fp8 | Bf8 => vec![a, b, zero(), c, no(), no()],
                I8 | U8 => vec![is_signed(left), a, is_signed(right), b, c, no(), no(), clamp],
                _ => vec![no(), a, no(), b, zero(), c, no(), no()],
            }
        } else if total == I32 {
            let matrices = [is_signed(left), a, is_signed(right), b, c];
            matrices.into_iter().chain(indices).chain([literal::boolean(clamp)]).collect()
        } else {
            let half = function.is_tied().then(|| literal::boolean(high));
            [a, b, c].into_iter().chain(indices).chain(half).collect()
        };
        let product = self.intrinsic(KernelIntrinsic::Matrix(function), operands);
        let own = Scalar::of(ty, total == I32);
        let lanes = self.lanes_for(own, ty.bits());
        let is_typed = total == I32 || total == F32 && ty.is_float();
        Some((if is_typed { product } else { product.bitcast(own, lanes) }, own))
    }
}
