//! `bfloat`, which is kept as an `i16` and computed on as a single. That has enough bits for a sum,
//! a product, a quotient or a root to be rounded twice without harm.

use unkern_ir::{Build, Emit, FloatCondition, NarrowFloat, Op, Rounding, Type, Value};

use super::{Lowerer, Scalars};
use crate::syntax::{Parsed, Typed};

impl<'a> Lowerer<'a, '_> {
    pub fn widened(&mut self, bfloat: Value) -> Value {
        let zero = self.code.constant(Type::I16, 0);
        let bits = self.code.join(zero, bfloat);
        self.code.bitcast(Type::F32, bits)
    }

    pub fn nearest_bfloat(&mut self, single: Value) -> Value {
        let code = self.code.narrow_code(NarrowFloat::Bf16, single);
        self.code.trunc(Type::I16, code)
    }

    /// A single from which a second rounding gives what one of the double would.
    fn rounded_to_odd(&mut self, double: Value) -> Value {
        let cut = self.code.fconvert_with(Type::F32, Rounding::Zero, double);
        let back = self.code.fconvert(Type::F64, cut);
        let is_inexact = self.code.fcmp(FloatCondition::One, back, double);
        let [bits, sticky] = [cut, is_inexact].map(|it| self.code.resized(it, Type::I32, false));
        let odd = self.code.or(bits, sticky);
        self.code.bitcast(Type::F32, odd)
    }

    /// An integer goes by way of a single, as in LLVM's back ends.
    pub fn cast_bfloats(
        &mut self,
        opcode: &str,
        scalars: &[Value],
        types: &[Type],
        to_bfloats: bool,
    ) -> Parsed<Scalars> {
        if !to_bfloats {
            let singles = Scalars::from_iter(scalars.iter().map(|&it| self.widened(it)));
            return self.cast_scalars(opcode, &singles, types);
        }
        let narrow = |&it: &Value| match self.code.type_of(it) {
            Type::F64 => self.rounded_to_odd(it),
            _ => it,
        };
        let sources = Scalars::from_iter(scalars.iter().map(narrow));
        let singles = self.cast_scalars(opcode, &sources, &vec![Type::F32; types.len()])?;
        Ok(singles.into_iter().map(|it| self.nearest_bfloat(it)).collect())
    }

    /// One of LLVM's own intrinsics, whose first operand has bfloats.
    pub fn on_bfloats(
        &mut self,
        name: &str,
        arguments: &[Typed],
        operands: &[Scalars],
        results: &[Type],
    ) -> Option<Scalars> {
        if let ("fabs" | "copysign", [sizes, signs @ ..]) = (name, operands) {
            let element = |(lane, &size): (usize, &Value)| {
                let size = self.code.by_constant(Op::And, size, 0x7fff);
                let Some(signs) = signs.first() else { return Some(size) };
                let sign = self.code.by_constant(Op::And, *signs.get(lane)?, 0x8000);
                Some(self.code.or(size, sign))
            };
            return sizes.iter().enumerate().map(element).collect();
        }
        // These would round less often than they should, or go by other ranges.
        let is_wider =
            matches!(name, "is.fpclass" | "frexp" | "vector.reduce.fadd" | "vector.reduce.fmul");
        (!is_wider && !name.starts_with("fpto")).then_some(())?;
        let widen = |(scalars, typed): (&Scalars, &Typed)| match typed.ty.has_bfloats() {
            true => scalars.iter().map(|&it| self.widened(it)).collect(),
            false => scalars.clone(),
        };
        let operands = Vec::from_iter(operands.iter().zip(arguments).map(widen));
        let types = results.iter().map(|&ty| if ty == Type::I16 { Type::F32 } else { ty });
        let made = self.on_numbers(name, &operands, &Vec::from_iter(types))?;
        let narrow =
            |it| if self.code.type_of(it) == Type::F32 { self.nearest_bfloat(it) } else { it };
        Some(made.into_iter().map(narrow).collect())
    }
}
