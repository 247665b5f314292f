//! Transpositions across the lanes of a wave, each as a function of its own.

use unkern_ir::Value;
use unkern_ir::eval::wave::{deposited, piece_bits};

use super::{KernelBackend, KernelIntrinsic};
use crate::backend::Token;
use crate::lower::{Lowering, Number};
use crate::tree::{CType, Callee, Expr, Helper, UINT};

/// An expression that moves the low bits of a variable to those of a lane's number in `places`.
fn spread(variable: &str, places: u32) -> String {
    let mut masks = [0; 6];
    for bit in 0..(places % 64).count_ones() {
        masks[(deposited(1 << bit, places as usize).ilog2() - bit) as usize] |= 1 << bit;
    }
    let terms = (0..).zip(masks).filter(|it| it.1 != 0).map(|(shift, mask)| match shift {
        0 => format!("({variable} & {mask})"),
        _ => format!("({variable} & {mask}) << {shift}"),
    });
    Vec::from_iter(terms).join(" | ")
}

impl<B: KernelBackend> Lowering<'_, B> {
    pub(super) fn transposed(&mut self, bits: u32, rows: u32, row: Value) -> Number {
        let (name, size) = (KernelIntrinsic::Transpose(bits, rows), 1 << rows.count_ones());
        let (dwords, piece) = (size * bits / 32, piece_bits(bits as usize));
        let (ty, mask) = (CType::with_lanes(UINT, dwords as usize), (1 << piece) - 1);
        let (tile, index) = (spread("tile", !rows), spread("i", rows));
        self.context.crosses_lanes = true;
        self.helper(Helper::LaneIndex, []);
        let id = self.declared(name.clone().into(), |out, _| {
            writeln!(
                out,
                "// Transposes tiles of {size} by {size}, of which each lane holds a row."
            );
            out.token(Token::Static);
            out.push(" ");
            out.ty(ty);
            write!(out, " {name}(");
            out.ty(ty);
            out.push(" row)\n{\n    ");
            out.ty(ty);
            writeln!(
                out,
                " column = 0;
    unsigned tile = lane_index() / {size}, start = lane_index() % {size} * {bits};
    for (unsigned to = 0; to < 32 * {dwords}; to += {piece}) {{
        unsigned i = to / {bits}, at = start + to % {bits};
        unsigned from = {tile} | {index}, held = 0;
        for (unsigned dword = 0; dword < {dwords}; dword++) {{
            unsigned fetched = __builtin_amdgcn_ds_bpermute(4 * from, row[dword]);
            held = dword == at / 32 ? fetched : held;
        }}
        column[to / 32] |= (held >> at % 32 & {mask:#x}) << to % 32;
    }}
    return column;
}}"
            );
        });
        (Expr::call(Callee::Intrinsic(id), [self.vector_of(row, UINT)]), UINT)
    }
}
