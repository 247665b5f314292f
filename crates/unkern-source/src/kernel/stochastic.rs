//! Stochastic rounding, as clang's built-ins for it. Only the instruction itself is sure to round as
//! the input does.

use std::fmt;

use unkern_ir::eval::stochastic::Conversion;
use unkern_ir::{Keyword, MatrixElement, NarrowFloat, Value};

use super::{KernelBackend, KernelIntrinsic};
use crate::lower::{Lowering, Number, element};
use crate::tree::BinaryOp::BitAnd;
use crate::tree::{Expr, FLOAT, HALF, Helper, UINT, literal};

pub fn write_name(f: &mut fmt::Formatter, conversion: Conversion) -> fmt::Result {
    use NarrowFloat::*;
    let Conversion { from, to, count, scaled } = conversion;
    write!(f, "__builtin_amdgcn_cvt_{}sr_", if scaled { "scalef32_" } else { "" })?;
    match count {
        1 => {}
        2 => f.write_str("pk_")?,
        _ => write!(f, "pk{count}_")?,
    }
    let name = match to {
        Bf16 => "bf16",
        E5m10 => "f16",
        E4m3 | E4m3Fnuz | Ue5m3 => "fp8",
        E5m2 | E5m2Fnuz => "bf8",
        E2m3 => "fp6",
        E3m2 => "bf6",
        E2m1 => "fp4",
    };
    write!(f, "{name}_{}{}", from.name(), if to == Ue5m3 { "_e5m3" } else { "" })
}

impl<B: KernelBackend> Lowering<'_, B> {
    /// Dwords as a vector of so many halves or bfloats.
    fn pairs(&mut self, dwords: Expr, is_bfloat: bool, lanes: u32) -> Expr {
        if is_bfloat {
            return self.bfloats(dwords, lanes);
        }
        self.lanes_for(HALF, 16 * lanes);
        dwords.bitcast(HALF, lanes)
    }

    /// What the built-ins take for all the sources.
    fn numbers(&mut self, conversion: Conversion, sources: &[Value]) -> Expr {
        let is_single = conversion.from == MatrixElement::F32;
        let (scalar, lanes) = (if is_single { FLOAT } else { UINT }, sources.len() as u32);
        let whole = match *sources {
            [only] if is_single => self.passed(only, FLOAT.into()),
            [only] => self.exactly(only, UINT),
            _ => {
                self.lanes_for(scalar, 32 * lanes);
                self.built_vector(sources, scalar).0
            }
        };
        if is_single {
            return whole;
        }
        let pairs = self.pairs(whole, conversion.from == MatrixElement::Bf16, 2 * lanes);
        if conversion.count == 1 { pairs.member(element(0, 2)) } else { pairs }
    }

    pub(super) fn stochastic_codes(
        &mut self,
        conversion: Conversion,
        args: &[Value],
    ) -> Option<Number> {
        let Conversion { to, count, scaled, .. } = conversion;
        self.context.wave_size?;
        self.context.crosses_lanes = true;
        let (seed, sources) = (self.exactly(args[0], UINT), &args[2..]);
        // The zeros are a dword to merge the codes into, and their place in it.
        let zero = || literal::decimal(0);
        let operands = match (scaled, count, to.bits()) {
            (true, ..) => {
                let (numbers, scale) =
                    (self.numbers(conversion, sources), self.passed(args[1], FLOAT.into()));
                match count {
                    1 | 2 => vec![zero(), numbers, seed, scale, zero()],
                    _ => vec![numbers, seed, scale],
                }
            }
            (_, 1, 16) => {
                let old = self.pairs(zero(), to == NarrowFloat::Bf16, 2);
                vec![old, self.numbers(conversion, sources), seed, literal::boolean(false)]
            }
            (_, 1, _) => vec![self.numbers(conversion, sources), seed, zero(), zero()],
            _ => sources.iter().map(|&it| self.passed(it, FLOAT.into())).chain([seed]).collect(),
        };
        let codes = self.intrinsic(KernelIntrinsic::Stochastic(conversion), operands);
        let lanes = self.lanes_for(UINT, conversion.result().bits());
        let codes = match count * to.bits() {
            192 => self.helper(Helper::Padded, [codes]),
            // Clang 22 leaves junk in the other bytes of these, whatever the first operand.
            8 if count == 2 => Expr::binary(BitAnd, codes, literal::code(0xff, 16)),
            _ if lanes == 1 && to.bits() < 16 => codes.cast(UINT),
            _ => codes.bitcast(UINT, lanes),
        };
        Some((codes, UINT))
    }
}
