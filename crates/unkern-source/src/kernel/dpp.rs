//! DPP moves, by the names that AMD's assembly gives their controls.
//!
//! The built-in takes only constants, so these are macros.

use unkern_ir::{Op, Type, Value, keywords};

use super::{KernelBackend, KernelIntrinsic};
use crate::backend::Token;
use crate::lower::{Lowering, Number};
use crate::tree::{Callee, Expr, FLOAT, INT, Scalar, UINT, literal};

keywords! {
    pub enum Move {
        Any = "dpp",
        QuadPerm = "quad_perm",
        RowShl = "row_shl",
        RowShr = "row_shr",
        RowRor = "row_ror",
        RowXor = "row_xor",
    }
}

impl Move {
    /// The move that a control is when lanes without a source get zero, and its numbers.
    fn of(control: u32) -> Option<(Self, Vec<u32>)> {
        let kind = match control >> 4 {
            ..0x10 => {
                return Some((Self::QuadPerm, (0..4).map(|it| control >> (2 * it) & 3).collect()));
            }
            0x10 => Self::RowShl,
            0x11 => Self::RowShr,
            0x12 => Self::RowRor,
            0x16 => Self::RowXor,
            _ => return None,
        };
        Some((kind, vec![control & 15]))
    }

    /// The macro's parameters after `x`, and the built-in's operands after it.
    fn operands(self) -> [&'static str; 2] {
        match self {
            Self::Any => {
                ["old, control, rows, banks, zero_fill", "control, rows, banks, zero_fill"]
            }
            Self::QuadPerm => ["a, b, c, d", "a | b << 2 | c << 4 | d << 6, 15, 15, true"],
            Self::RowShl => ["n", "0x100 + n, 15, 15, true"],
            Self::RowShr => ["n", "0x110 + n, 15, 15, true"],
            Self::RowRor => ["n", "0x120 + n, 15, 15, true"],
            Self::RowXor => ["n", "0x160 + n, 15, 15, true"],
        }
    }
}

impl<B: KernelBackend> Lowering<'_, B> {
    pub(super) fn dpp(&mut self, op: Op, args: &[Value], result: Value) -> Number {
        let Op::Dpp { control, rows, banks, zero_fill } = op else { unreachable!("it is one") };
        let function = self.function;
        let float = |value| function.operands_of(Op::Bitcast, value).map(|it| it[0]);
        let is_float = float(args[0]).is_some_and(|it| function.ty(it) == Type::F32)
            && self.inlined(args[0]).is_some()
            && !self.context.is_reversible.contains(result);
        let fills =
            (rows, banks) == (15, 15) && (zero_fill || function.as_constant(args[1]) == Some(0));
        let (kind, numbers) =
            Move::of(control).filter(|_| fills).unwrap_or((Move::Any, vec![control, rows, banks]));
        let mut operand =
            |value: Value| match (is_float, float(value).filter(|_| self.inlined(value).is_some()))
            {
                (true, Some(float)) => self.expr(float).0,
                (true, None) if let Some(bits) = function.as_constant(value) => {
                    literal::float(bits, Type::F32)
                }
                (true, None) => self.exactly(value, UINT).float_bits(FLOAT),
                (false, _) => self.exactly(value, INT),
            };
        let mut operands = Vec::from_iter(
            args[..1 + usize::from(kind == Move::Any)].iter().map(|&it| operand(it)),
        );
        operands.extend(numbers.into_iter().map(|it| literal::code(it.into(), 16)));
        operands.extend((kind == Move::Any).then(|| literal::boolean(zero_fill)));
        let name = KernelIntrinsic::Move(kind, if is_float { FLOAT } else { INT });
        let id = self.declared(name.clone().into(), |out, _| {
            let spell = |out: &mut crate::print::Printer<B>, to: Scalar, text: &str| {
                is_float.then(|| out.token(Token::FloatBits(to)));
                write!(out, "{}{text}", if is_float || text.starts_with('_') { "(" } else { "" });
            };
            let ([parameters, settings], end) = (kind.operands(), if is_float { ")" } else { "" });
            write!(out, "#define {name}(x, {parameters}) \\\n    ");
            spell(out, FLOAT, "__builtin_amdgcn_update_dpp(");
            if kind == Move::Any {
                spell(out, INT, &format!("old{end}, "));
            } else {
                out.push("0, ");
            }
            spell(out, INT, &format!("x{end}, {settings}))\n"));
        });
        let call = Expr::call(Callee::Intrinsic(id), operands);
        if is_float { (call.float_bits(UINT), UINT) } else { (call, INT) }
    }

    /// DPP takes only constants. The `switch` goes when the compiler knows the index.
    pub(super) fn shared_lane(&mut self, group: u32, args: &[Value]) -> Number {
        let ty = Scalar::of(self.function.ty(args[0]), true);
        let name = KernelIntrinsic::ShareLane(group, ty);
        let id = self.declared(name.clone().into(), |out, _| {
            let (unit, control) =
                if group == 4 { ("quad", "0x55 * n") } else { ("row", "0x150 + n") };
            writeln!(out, "// What lane `index` of each {unit} holds. All lanes give one index.");
            out.token(Token::Static);
            writeln!(out, " {ty} {name}({ty} x, int index)\n{{");
            writeln!(out, "    union {{ {ty} value; int bits; }} own = {{x}};");
            out.push(
                "#define LANE(n) case n: own.bits = __builtin_amdgcn_update_dpp(0, own.bits, ",
            );
            writeln!(
                out,
                "{control}, 15, 15, true); break;\n    switch (index & {}) {{",
                group - 1
            );
            for row in Vec::from_iter((0..group).map(|it| format!("LANE({it})"))).chunks(8) {
                writeln!(out, "        {}", row.join(" "));
            }
            out.push("    }\n#undef LANE\n    return own.value;\n}\n");
        });
        let operands = [self.passed(args[0], ty.into()), self.convertible(args[1], INT)];
        (Expr::call(Callee::Intrinsic(id), operands), ty)
    }
}
