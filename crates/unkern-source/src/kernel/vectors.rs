//! Whole vectors, in the syntax that clang gives them in each of its languages.

use unkern_ir::{Op, Space, Type, Value};

use super::KernelBackend;
use crate::backend::VectorSyntax;
use crate::lower::{Lowering, Number, element, math_function};
use crate::tree::BinaryOp::*;
use crate::tree::{Callee, Expr, HALF, Member, Pointee, Scalar, UINT, UnaryOp, literal};

impl<B: KernelBackend> Lowering<'_, B> {
    /// An op on vectors, and the type of the result's elements.
    pub(super) fn vector_op(&mut self, op: Op, args: &[Value], result: Value) -> Option<Number> {
        let ty = self.function.ty(result);
        match op {
            Op::Vector => Some(self.built_vector(args, Scalar::of(ty, false))),
            Op::Extract { index } => {
                let (vector, own) = self.number(args[0]);
                Some((vector.member(element(index, self.function.ty(args[0]).lanes() as u32)), own))
            }
            Op::ExtractAt => {
                let ((vector, own), lanes) =
                    (self.number(args[0]), self.function.ty(args[0]).lanes() as i32);
                let range = self.ranges.at(
                    self.cfg,
                    self.block_of[self.function.inst_of(result)?],
                    args[1],
                );
                let index = match range.is_some_and(|it| it.0 >= 0 && it.1 < lanes) {
                    true => self.number(args[1]).0,
                    false => Expr::binary(
                        Remainder,
                        self.exactly(args[1], UINT),
                        literal::decimal(lanes),
                    ),
                };
                Some((Expr::Index([vector, index].into()), own))
            }
            Op::Bitcast if ty.element_bits() >= 32 => {
                let element = Scalar::of(ty, false);
                let lanes = self.lanes_for(element, ty.bits());
                Some((self.number(args[0]).0.bitcast(element, lanes), element))
            }
            Op::Select => {
                let element = Scalar::of(ty, false);
                let [yes, no] = [1, 2].map(|side| self.vector_of(args[side], element));
                Some((Expr::conditional(self.test(args[0]).holds, yes, no), element))
            }
            Op::Load { volatile: false } => self.vector_place(args[0], ty),
            _ => self.lanewise(op, args, ty),
        }
    }

    /// `wanted` is the type that the elements should have, where there is a choice.
    pub(super) fn built_vector(&mut self, args: &[Value], wanted: Scalar) -> Number {
        self.swizzle(args).unwrap_or_else(|| {
            let syntax = self.symbols.backend.vector_syntax(wanted, args.len() as u32);
            let part = |&arg: &Value| match syntax {
                VectorSyntax::Braces => self.in_braces(arg, wanted.into()),
                _ => self.passed(arg, wanted.into()),
            };
            let count = if args.iter().all(|&arg| arg == args[0]) { 1 } else { args.len() };
            let parts: Vec<Expr> = args[..count].iter().map(part).collect();
            (Expr::call(Callee::Vector(wanted, args.len() as u32), parts), wanted)
        })
    }

    /// A vector with elements of this type.
    pub fn vector_of(&mut self, value: Value, element: Scalar) -> Expr {
        let (expr, own) = match self.inlined(value) {
            Some((Op::Vector, args)) => self.built_vector(args, element),
            _ => self.number(value),
        };
        let lanes = self.function.ty(value).lanes() as u32;
        if own == element { expr } else { expr.bitcast(element, lanes) }
    }

    /// Arithmetic on each element. Integers are unsigned, as they may overflow.
    fn lanewise(&mut self, op: Op, args: &[Value], ty: Type) -> Option<Number> {
        let element = Some(Scalar::of(ty, false)).filter(|&it| it != HALF && it.bits() >= 8)?;
        let operator = match op {
            Op::Add | Op::Fadd => Plus,
            Op::Sub | Op::Fsub => Minus,
            Op::Mul | Op::Fmul => Times,
            Op::Fdiv => Divide,
            Op::And => BitAnd,
            Op::Or => BitOr,
            Op::Xor => BitXor,
            Op::Fneg => {
                return Some((self.vector_of(args[0], element).unary(UnaryOp::Negate), element));
            }
            Op::Fma | Op::Fabs | Op::Fmin | Op::Fmax | Op::Sqrt => {
                let operands = args.iter().map(|&arg| self.vector_of(arg, element)).collect();
                return Some((B::math(self, math_function(op)?, ty, operands)?, element));
            }
            _ => return None,
        };
        let mut sides = [0, 1].map(|side| self.vector_of(args[side], element));
        // Beside a vector, one float stands for all elements.
        let is_splat = |side: &&mut Expr| matches!(side.as_call(), Some((Callee::Vector(..), [_])));
        if let Some(side) = sides.iter_mut().rfind(is_splat).filter(|_| ty.is_float()) {
            *side = side.parts()[0].clone();
        }
        let may_fuse = matches!(op, Op::Fadd | Op::Fsub);
        Some((
            if may_fuse { self.unfused(op, sides) } else { Expr::Binary(operator, sides.into()) },
            element,
        ))
    }

    /// These elements as a part of the one vector that they all come from.
    fn swizzle(&mut self, elements: &[Value]) -> Option<Number> {
        let whole = *self.inlined(elements[0])?.1.first()?;
        let index = |&element: &Value| match self.inlined(element)? {
            (Op::Extract { index }, &[from]) if from == whole => Some(index as u8),
            _ => None,
        };
        let indices: smallvec::SmallVec<_> = elements.iter().map(index).collect::<Option<_>>()?;
        let lanes = self.function.ty(whole).lanes() as u32;
        let is_whole = indices.iter().copied().map(u32::from).eq(0..lanes);
        let is_struct = [lanes, elements.len() as u32].into_iter().any(|lanes| {
            let element = Scalar::of(self.function.ty(whole), false).computed();
            self.symbols.backend.vector_syntax(element, lanes) == VectorSyntax::Function
        });
        // Only 16 elements have names.
        let (vector, element) =
            (is_whole || lanes <= 16 && !is_struct).then(|| self.number(whole))?;
        Some((
            if is_whole { vector } else { vector.member(Member::Elements { indices, lanes }) },
            element,
        ))
    }

    /// Whether a pointer is the start of a private array, which is aligned for any vector in it.
    pub(super) fn is_tile(&self, pointer: Value) -> bool {
        matches!(self.function.producer(pointer), Some((Op::SegmentPart { .. }, _)))
            && self.function.ty(pointer).space() == Some(Space::Private)
    }

    /// What a pointer points to, if that is a vector of this type.
    pub fn vector_place(&mut self, address: Value, ty: Type) -> Option<Number> {
        let step = self.inlined(address).filter(|it| it.0 == Op::PtrIndex { stride: ty.bytes() });
        let array = step.map_or(address, |it| it.1[0]);
        if self.is_tile(array) {
            let ((first, from), element) = (self.pointer(array), Scalar::of(ty, false));
            let first = self
                .pointer_as((first, from), from.to(Pointee::Vector(element, ty.lanes() as u32)));
            let index = step.map_or(literal::decimal(0), |it| self.number(it.1[1]).0);
            return Some((Expr::binary(Plus, first, index).dereferenced(), element));
        }
        let (expr, pointer) = self.address(address);
        let Pointee::Vector(element, lanes) = pointer.pointee else { return None };
        let is_same =
            lanes as usize == ty.lanes() && Scalar::of(ty, element.is_signed()) == element;
        (is_same && element != HALF).then(|| (expr.dereferenced(), element))
    }
}
