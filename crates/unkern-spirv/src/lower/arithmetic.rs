//! Arithmetic, logic, comparisons and conversions.

use smallvec::smallvec;
use unkern_ir::lowering::by_lane;
use unkern_ir::{
    Build, Builtin, Checked, Emit, FloatCondition, Op, Space, Type, Value, Values, opencl,
};

use super::calls::rounding_suffix;
use super::{Lowered, Lowerer, MALFORMED};
use crate::{Instruction, decoration, op};

/// The predicates of `OpIEqual` and the opcodes after it, and of `OpFOrdEqual` and those after it.
const INTEGER_PREDICATES: [&str; 10] =
    ["eq", "ne", "ugt", "sgt", "uge", "sge", "ult", "slt", "ule", "sle"];
const FLOAT_PREDICATES: [&str; 12] =
    ["oeq", "ueq", "one", "une", "olt", "ult", "ogt", "ugt", "ole", "ule", "oge", "uge"];
/// OpenCL C's names for `OpIsNan` and the opcodes after it.
const RELATIONS: [&str; 8] = [
    "isnan",
    "isinf",
    "isfinite",
    "isnormal",
    "signbit",
    "islessgreater",
    "isordered",
    "isunordered",
];

impl Lowerer<'_, '_> {
    /// All operands of these opcodes are ids, but for a storage class.
    pub fn arithmetic(&mut self, it: &Instruction, types: &[Type]) -> Lowered<Option<Values>> {
        let count = if it.op == op::GenericCastToPtrExplicit { 1 } else { it.args.len() };
        let mut operands = self.operands(&it.args[..count])?;
        let &first =
            types.first().filter(|_| !operands.iter().any(Values::is_empty)).ok_or(MALFORMED)?;
        if it.op == op::Select
            && self.code.function().types(&operands[1]) != self.code.function().types(&operands[2])
        {
            (operands[1], operands[2]) =
                (self.exact_scalars(it.arg(1))?, self.exact_scalars(it.arg(2))?);
        }
        let lanes = by_lane(&operands).ok_or("the operands differ in length")?;
        let code = &mut self.code;
        Ok(match it.op {
            op::ConvertFToU..=op::FConvert | op::SatConvertSToU | op::SatConvertUToS => {
                self.convert(it, types)?
            }
            op::Bitcast
                if first.space().is_some() && code.type_of(operands[0][0]).space().is_some() =>
            {
                operands.pop()
            }
            op::Bitcast => Some(code.regroup(&operands[0], types).ok_or("the sizes differ")?),
            op::Any | op::All => {
                let join = if it.op == op::Any { Op::Or } else { Op::And };
                operands[0]
                    .iter()
                    .copied()
                    .reduce(|a, b| code.binary(join, a, b))
                    .map(|it| smallvec![it])
            }
            op::Dot if lanes.len() <= 4 => self.library("dot", false, &operands, types),
            op::Dot => {
                let products: Values = lanes.iter().map(|x| code.fmul(x[0], x[1])).collect();
                products.into_iter().reduce(|a, b| code.fadd(a, b)).map(|it| smallvec![it])
            }
            op::IAddCarry..=op::SMulExtended => {
                let (low, high): (Values, Values) =
                    lanes.iter().map(|x| extended(code, it.op, x[0], x[1])).unzip();
                Some(low.into_iter().chain(high).collect())
            }
            _ if lanes.len() != types.len() => return Err(MALFORMED.to_owned()),
            _ => lanes.iter().zip(types).map(|(x, &ty)| element(code, it.op, x, ty)).collect(),
        })
    }

    fn convert(&mut self, it: &Instruction, types: &[Type]) -> Lowered<Option<Values>> {
        let (is_signed, becomes_signed) = match it.op {
            op::ConvertFToU | op::ConvertUToF | op::UConvert => (false, false),
            op::SatConvertSToU => (true, false),
            op::SatConvertUToS => (false, true),
            _ => (true, true),
        };
        let saturates = is_signed != becomes_signed
            || self.module.decoration(it.id, decoration::SATURATED).is_some();
        let rounding =
            self.module.decoration(it.id, decoration::ROUNDING_MODE).and_then(<[u32]>::first);
        let name = format!(
            "convert_{}{}{}",
            opencl::type_name(types[0], becomes_signed),
            if saturates { "_sat" } else { "" },
            rounding.map_or("", |&mode| rounding_suffix(mode))
        );
        let operands = self.operands(&it.args)?;
        Ok(self.library(&name, is_signed, &operands, types))
    }
}

fn binary_op(opcode: u16) -> Option<Op> {
    Some(match opcode {
        op::IAdd => Op::Add,
        op::ISub => Op::Sub,
        op::IMul => Op::Mul,
        op::UDiv => Op::Udiv,
        op::SDiv => Op::Sdiv,
        op::UMod => Op::Urem,
        op::SRem => Op::Srem,
        op::FAdd => Op::Fadd,
        op::FSub => Op::Fsub,
        op::FMul | op::VectorTimesScalar => Op::Fmul,
        op::FDiv => Op::Fdiv,
        op::BitwiseAnd | op::LogicalAnd => Op::And,
        op::BitwiseOr | op::LogicalOr => Op::Or,
        op::BitwiseXor | op::LogicalNotEqual => Op::Xor,
        op::ShiftLeftLogical => Op::Shl,
        op::ShiftRightLogical => Op::Lshr,
        op::ShiftRightArithmetic => Op::Ashr,
        _ => return None,
    })
}

/// One element of a result, of the type `ty`.
fn element(code: &mut Checked, opcode: u16, operands: &[Value], ty: Type) -> Option<Value> {
    let place = |first: u16| usize::from(opcode - first);
    Some(match (opcode, operands) {
        (_, &[a, b]) if let Some(op) = binary_op(opcode) => code.binary(op, a, b),
        (op::IEqual..=op::SLessThanEqual, &[a, b]) => {
            code.compare(INTEGER_PREDICATES[place(op::IEqual)], a, b)?
        }
        (op::LogicalEqual | op::PtrEqual, &[a, b]) => code.compare("eq", a, b)?,
        (op::PtrNotEqual, &[a, b]) => code.compare("ne", a, b)?,
        (op::FOrdEqual..=op::FUnordGreaterThanEqual, &[a, b]) => {
            code.compare_floats(FLOAT_PREDICATES[place(op::FOrdEqual)], a, b)?
        }
        (op::IsNan..=op::Unordered, _) => {
            opencl::relation(code, RELATIONS[place(op::IsNan)], operands)?
        }
        (op::Select, &[condition, yes, no]) => code.select(condition, yes, no),
        (op::Not | op::LogicalNot, &[a]) => code.not(a),
        (op::FNegate, &[a]) => code.fneg(a),
        (op::SNegate, &[a]) => {
            let zero = code.constant(ty, 0);
            code.sub(zero, a)
        }
        (op::FRem, _) => code.library(Builtin::Fmod, operands),
        (op::SMod, &[a, b]) => {
            let (rest, zero) = (code.srem(a, b), code.constant(ty, 0));
            let signs = code.xor(rest, b);
            let (differ, is_left) = (code.slt(signs, zero), code.ne(rest, zero));
            let (needs_turn, turned) = (code.and(differ, is_left), code.add(rest, b));
            code.select(needs_turn, turned, rest)
        }
        (op::FMod, &[_, b]) => {
            let rest = code.library(Builtin::Fmod, operands);
            let (signed, turned) = (code.copysign(rest, b), code.fadd(rest, b));
            let agrees = code.fcmp(FloatCondition::Oeq, signed, rest);
            code.select(agrees, signed, turned)
        }
        (op::BitReverse, &[a]) => code.reverse_bits(a),
        (op::BitCount, &[a]) => {
            let count = code.popcount(a);
            code.resized(count, ty.int(), false)
        }
        (op::BitFieldInsert..=op::BitFieldUExtract, &[ref values @ .., offset, count]) => {
            bit_field(code, opcode, values, offset, count)
        }
        (op::ConvertPtrToU | op::ConvertUToPtr, &[a]) => {
            let address = code.resized(a, ty.int(), false);
            code.with_type(address, ty)
        }
        // A generic pointer keeps its own space until it is stored, passed or merged.
        (op::PtrCastToGeneric, &[pointer]) => pointer,
        (op::GenericCastToPtr, &[pointer]) => code.in_space(pointer, ty),
        (op::GenericCastToPtrExplicit, &[pointer]) => match code.type_of(pointer).space()? {
            Space::Generic => return None,
            own if Some(own) == ty.space() => pointer,
            _ => code.constant(ty, 0),
        },
        _ => return None,
    })
}

/// The low part of a result, and what does not fit in it.
fn extended(code: &mut Checked, opcode: u16, a: Value, b: Value) -> (Value, Value) {
    let ty = code.type_of(a);
    let (low, overflows) = match opcode {
        op::UMulExtended => return (code.mul(a, b), code.umul_high(a, b)),
        op::SMulExtended => return (code.mul(a, b), code.smul_high(a, b)),
        op::ISubBorrow => (code.sub(a, b), code.ult(a, b)),
        _ => {
            let sum = code.add(a, b);
            (sum, code.ult(sum, a))
        }
    };
    (low, code.zext(ty, overflows))
}

fn bit_field(
    code: &mut Checked,
    opcode: u16,
    values: &[Value],
    offset: Value,
    count: Value,
) -> Value {
    let (base, ty) = (values[0], code.type_of(values[0]));
    let [offset, count] = [offset, count].map(|it| code.resized(it, Type::I32, false));
    // The IR takes a shift's count modulo the width, so an empty field needs a case of its own.
    let (width, none) = (code.word(ty.bits()), code.word(0));
    let (spare, is_empty) = (code.sub(width, count), code.eq(count, none));
    let (changed, unchanged) = if let &[_, new] = values {
        let ones = code.constant(ty, ty.mask());
        let (field, new) = (code.lshr(ones, spare), code.shl(new, offset));
        let (field, differing) = (code.shl(field, offset), code.xor(base, new));
        let flipped = code.and(differing, field);
        (code.xor(base, flipped), base)
    } else {
        let above = code.sub(spare, offset);
        let (raised, shift) = (
            code.shl(base, above),
            if opcode == op::BitFieldSExtract { Op::Ashr } else { Op::Lshr },
        );
        (code.binary(shift, raised, spare), code.constant(ty, 0))
    };
    code.select(is_empty, unchanged, changed)
}
