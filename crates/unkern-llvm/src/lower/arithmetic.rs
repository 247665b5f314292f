//! The instructions that compute a value, as far as they need no memory, cast or call.

use smallvec::smallvec;
use unkern_ir::lowering::{Composite, by_lane};
use unkern_ir::{Build, Builtin, Emit, Op, Value, opencl};

use super::{Lowerer, Scalars};
use crate::syntax::types::Ty;
use crate::syntax::{Instruction, Parsed, Typed};

fn binary_op(opcode: &str) -> Option<Op> {
    use Op::*;
    [Add, Sub, Mul, Udiv, Sdiv, Urem, Srem, And, Or, Xor, Shl, Lshr, Ashr, Fadd, Fsub, Fmul, Fdiv]
        .into_iter()
        .find(|op| op.name() == opcode)
}

impl<'a> Lowerer<'a, '_> {
    /// Any instruction but a `phi` or a terminator, or a constant expression.
    pub fn compute(&mut self, it: &'a Instruction<'a>) -> Parsed<Scalars> {
        let predicate = it.flags.last().copied().unwrap_or("");
        match (it.opcode, &it.operands[..]) {
            ("call", _) => self.call(it),
            (
                "alloca" | "load" | "store" | "getelementptr" | "fence" | "cmpxchg" | "atomicrmw"
                | "va_arg",
                _,
            ) => self.access(it),
            (_, [value]) if let Some(to) = &it.ty => self.cast(it.opcode, value, to),
            ("fadd" | "fsub" | "fmul" | "fdiv" | "frem" | "fcmp", operands @ [a, _])
                if a.ty.has_bfloats() =>
            {
                self.each(operands, |this, x| {
                    let [a, b] = [x[0], x[1]].map(|it| this.widened(it));
                    let single = match binary_op(it.opcode) {
                        Some(op) => this.code.binary(op, a, b),
                        None if it.opcode == "frem" => this.code.library(Builtin::Fmod, &[a, b]),
                        None => return this.compare_floats(predicate, a, b),
                    };
                    Ok(this.nearest_bfloat(single))
                })
            }
            (_, operands @ [_, _]) if let Some(op) = binary_op(it.opcode) => {
                let may_fuse = matches!(op, Op::Fadd | Op::Fsub)
                    && it.flags.iter().any(|flag| ["contract", "fast"].contains(flag));
                self.each(operands, |this, x| {
                    if may_fuse {
                        this.check_contraction(x);
                    }
                    Ok(this.code.binary(op, x[0], x[1]))
                })
            }
            ("frem", operands @ [_, _]) => {
                self.each(operands, |this, x| Ok(this.code.library(Builtin::Fmod, x)))
            }
            ("fneg", operands @ [only]) if only.ty.has_bfloats() => {
                self.each(operands, |this, x| Ok(this.code.by_constant(Op::Xor, x[0], 0x8000)))
            }
            ("fneg", operands @ [_]) => self.each(operands, |this, x| Ok(this.code.fneg(x[0]))),
            ("icmp", operands @ [_, _]) => {
                self.each(operands, |this, x| this.compare(predicate, x[0], x[1]))
            }
            ("fcmp", operands @ [_, _]) => {
                self.each(operands, |this, x| this.compare_floats(predicate, x[0], x[1]))
            }
            ("select", [condition, yes, no]) => {
                let mut operands =
                    [self.scalars(condition)?, self.scalars(yes)?, self.scalars(no)?];
                if self.code.function().types(&operands[1])
                    != self.code.function().types(&operands[2])
                {
                    (operands[1], operands[2]) =
                        (self.exact_scalars(yes)?, self.exact_scalars(no)?);
                }
                let types = self.code.function().types(&operands[1]);
                let align = if operands[0].len() == 1 { 4 } else { 1 };
                let carriers = self.carriers(&yes.ty, &types, align);
                if let Some(carriers) = &carriers {
                    (operands[1], operands[2]) = (
                        self.regroup(&operands[1], carriers)?,
                        self.regroup(&operands[2], carriers)?,
                    );
                }
                let chosen =
                    self.each_of(&operands, |this, x| Ok(this.code.select(x[0], x[1], x[2])))?;
                if carriers.is_some() { self.regroup(&chosen, &types) } else { Ok(chosen) }
            }
            ("freeze", operands @ [_]) => self.each(operands, |this, x| {
                let ty = this.code.type_of(x[0]);
                Ok(if this.code.function().is_undefined(x[0]) {
                    this.code.constant(ty, 0)
                } else {
                    this.used(x[0])
                })
            }),
            (
                "extractvalue" | "insertvalue" | "extractelement" | "insertelement"
                | "shufflevector",
                _,
            ) => self.rearrange(it),
            (opcode, _) if binary_op(opcode).is_some() => Err(self.malformed(opcode)),
            (opcode, _) => {
                Err(self
                    .error(format_args!("`{opcode}` with these operands is not an instruction")))
            }
        }
    }

    /// Computes element by element. A scalar operand serves every element.
    pub fn each(
        &mut self,
        operands: &'a [Typed<'a>],
        element: impl FnMut(&mut Self, &[Value]) -> Parsed<Value>,
    ) -> Parsed<Scalars> {
        let operands =
            operands.iter().map(|it| self.scalars(it)).collect::<Parsed<Vec<Scalars>>>()?;
        self.each_of(&operands, element)
    }

    fn each_of(
        &mut self,
        operands: &[Scalars],
        mut element: impl FnMut(&mut Self, &[Value]) -> Parsed<Value>,
    ) -> Parsed<Scalars> {
        let lanes = by_lane(operands).ok_or_else(|| self.error("the operands differ in length"))?;
        lanes.iter().map(|lane| element(self, lane)).collect()
    }

    /// The same value, through an op. Power analysis takes such a step for a use, as it does any
    /// but a load, store, cast, call or `phi`.
    fn used(&mut self, value: Value) -> Value {
        if self.target.moves_words
            || self.code.function().is_undefined(value)
            || self.code.function().as_constant(value).is_some()
        {
            return value;
        }
        let always = self.code.boolean(true);
        self.code.select(always, value, value)
    }

    pub fn compare(&mut self, predicate: &str, a: Value, b: Value) -> Parsed<Value> {
        let holds = self.code.compare(predicate, a, b);
        holds.ok_or_else(|| {
            self.error(format_args!("`{predicate}` is not a comparison of integers"))
        })
    }

    fn compare_floats(&mut self, predicate: &str, a: Value, b: Value) -> Parsed<Value> {
        let holds = match predicate.parse() {
            Ok(truth) => Some(self.code.boolean(truth)),
            Err(_) => self.code.compare_floats(predicate, a, b),
        };
        holds.ok_or_else(|| self.error(format_args!("`{predicate}` is not a comparison of floats")))
    }

    /// Which of an aggregate's scalars some indices lead to.
    fn part(&self, ty: &Ty, indices: &[u32]) -> Parsed<std::ops::Range<usize>> {
        ty.scalars_at(indices).map_err(|cause| self.error(cause))
    }

    fn rearrange(&mut self, it: &'a Instruction<'a>) -> Parsed<Scalars> {
        let operands =
            it.operands.iter().map(|it| self.scalars(it)).collect::<Parsed<Vec<Scalars>>>()?;
        let chosen = match (it.opcode, &operands.iter().map(|it| &it[..]).collect::<Vec<_>>()[..]) {
            ("extractvalue", [whole]) => {
                Some(whole[self.part(&it.operands[0].ty, &it.indices)?].into())
            }
            ("insertvalue", [whole, new]) => {
                let (part, mut whole) =
                    (self.part(&it.operands[0].ty, &it.indices)?, Scalars::from(*whole));
                (part.len() == new.len()).then(|| whole[part].copy_from_slice(new)).map(|()| whole)
            }
            ("extractelement", &[vector, &[index]]) => {
                opencl::choose(&mut self.code, vector, index).map(|it| smallvec![it])
            }
            ("insertelement", &[vector, &[new], &[index]]) => {
                Some(self.code.with_element(vector, new, index))
            }
            ("shufflevector", &[first @ &[sample, ..], second, mask]) => {
                let (both, ty) = ([first, second].concat(), self.code.type_of(sample));
                let lane = |&index: &Value| match self.code.function().as_constant(index) {
                    Some(index) => both.get(index as usize).copied(),
                    None => Some(self.code.undefined(ty)),
                };
                mask.iter().map(lane).collect::<Option<Scalars>>()
            }
            _ => None,
        };
        let mut chosen = chosen.ok_or_else(|| self.malformed(it.opcode))?;
        // An insertion uses its new part. The rest was used when it was put in.
        let is_new =
            |value: &Value| !it.opcode.starts_with("insert") || operands[1].contains(value);
        chosen
            .iter_mut()
            .filter(|value| is_new(value))
            .for_each(|value| *value = self.used(*value));
        Ok(chosen)
    }
}
