//! The checks from which each op's generated type check is made.

use std::ops::RangeInclusive;

use crate::{Op, Type};

/// The types that a type variable of the spec may stand for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Class {
    Any,
    Int,
    Float,
    Number,
    Logical,
    Exact,
    Pointer,
    Vector,
    Stored,
}

impl Class {
    fn has(self, ty: Type) -> bool {
        match self {
            Self::Any => true,
            Self::Int => ty.is_int(),
            Self::Float => ty.is_float(),
            Self::Number => ty.is_int() || ty.is_float(),
            Self::Logical => ty.is_int() || ty.is_bool(),
            Self::Exact => ty.is_int() || ty.space().is_some(),
            Self::Pointer => ty.space().is_some(),
            Self::Vector => ty.is_vector(),
            Self::Stored => !ty.is_bool(),
        }
    }
}

pub(crate) struct Signature<'a> {
    pub op: Op,
    pub operands: &'a [Type],
    pub results: &'a [Type],
}

type Checked<T = ()> = Result<T, String>;

impl Signature<'_> {
    pub fn counts(
        &self,
        operands: RangeInclusive<usize>,
        results: RangeInclusive<usize>,
    ) -> Checked {
        let sides = [("operands", operands, self.operands), ("results", results, self.results)];
        for (side, expected, found) in sides {
            if !expected.contains(&found.len()) {
                let (name, expected) = (self.op.name(), expected.start());
                return Err(format!("`{name}` has {expected} {side}, not {}", found.len()));
            }
        }
        Ok(())
    }

    pub fn operand_in(&self, index: usize, class: Class) -> Checked<Type> {
        let ty = self.operands[index];
        if class.has(ty) { Ok(ty) } else { Err(self.wrong_operand(index, format!("{class:?}"))) }
    }

    pub fn result_in(&self, index: usize, class: Class) -> Checked<Type> {
        let ty = self.results[index];
        if class.has(ty) { Ok(ty) } else { Err(self.wrong_result(index, format!("{class:?}"))) }
    }

    pub fn operand_is(&self, index: usize, ty: Type) -> Checked {
        if self.operands[index] == ty {
            Ok(())
        } else {
            Err(self.wrong_operand(index, ty.to_string()))
        }
    }

    pub fn result_is(&self, index: usize, ty: Type) -> Checked {
        if self.results[index] == ty {
            Ok(())
        } else {
            Err(self.wrong_result(index, ty.to_string()))
        }
    }

    pub fn require(&self, holds: bool, condition: &str) -> Checked {
        let Self { op, operands, results } = self;
        if holds {
            return Ok(());
        }
        Err(format!("`{}` from {operands:?} to {results:?} breaks `{condition}`", op.name()))
    }

    fn wrong_operand(&self, index: usize, expected: String) -> String {
        let (info, found) = (self.op.info(), self.operands[index]);
        format!(
            "operand `{}` of `{}` must be {expected}, not {found}",
            info.operands[index], info.name
        )
    }

    fn wrong_result(&self, index: usize, expected: String) -> String {
        let (info, found) = (self.op.info(), self.results[index]);
        format!(
            "result `{}` of `{}` must be {expected}, not {found}",
            info.results[index], info.name
        )
    }
}
