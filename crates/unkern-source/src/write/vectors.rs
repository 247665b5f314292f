//! Whole vectors, and halves in memory.

use unkern_ir::{Op, Rounding, Type, Value};

use super::Writer;
use super::ctype::{Pointee, Scalar};
use super::memory::dereferenced;
use crate::tree::{Addresses, Expr, Statement};

impl Writer<'_> {
    /// `element` is the type that the elements should have, where there is a choice.
    pub(super) fn vector_op(
        &mut self,
        op: Op,
        args: &[Value],
        ty: Type,
        element: Option<Scalar>,
    ) -> Option<(Expr, Scalar)> {
        match op {
            Op::Vector if let Some(whole) = self.taken_apart(args, ty) => Some(self.number(whole)),
            Op::Vector => {
                let element = element.unwrap_or(Scalar::of(ty, false));
                let part = |&arg: &Value| {
                    if element.is_float() {
                        self.expr(arg).0
                    } else {
                        self.convertible(arg, element)
                    }
                };
                let parts: Vec<Expr> = args.iter().map(part).collect();
                Some((Expr::Call(format!("({element}{})", ty.lanes()), parts), element))
            }
            Op::Load { volatile: false } => self.vector_place(args[0], ty),
            _ => None,
        }
    }

    /// The vector of floats whose elements these are, in order.
    fn taken_apart(&self, elements: &[Value], ty: Type) -> Option<Value> {
        let whole = *self.inlined(elements[0])?.1.first()?;
        let is_own = |(index, &element): (u32, &Value)| {
            self.inlined(element) == Some((Op::Extract { index }, &[whole]))
        };
        (ty.is_float() && self.function.ty(whole) == ty && (0..).zip(elements).all(is_own))
            .then_some(whole)
    }

    fn vector_place(&mut self, address: Value, ty: Type) -> Option<(Expr, Scalar)> {
        let (expr, pointer) = self.address(address);
        let Pointee::Vector(element, lanes) = pointer.pointee else { return None };
        let is_same = lanes as usize == ty.lanes()
            && Scalar::of(ty, element.is_signed()) == element
            && element != Scalar::Float(16);
        is_same.then(|| (dereferenced(expr), element))
    }

    /// A store that has a form of its own.
    pub(super) fn special_store(&mut self, address: Value, value: Value) -> Option<Statement> {
        let ty = self.function.ty(value);
        if ty.is_vector() {
            let (place, element) =
                self.vector_place(address, ty).filter(|_| !self.address(address).1.is_const)?;
            let (expr, own) = match self.inlined(value) {
                Some((op, args)) => self.vector_op(op, args, ty, Some(element))?,
                None => self.number(value),
            };
            return Some(Statement::Assign(
                place,
                if own == element {
                    expr
                } else {
                    Expr::call(&format!("as_{element}{}", ty.lanes()), [expr])
                },
                Addresses::NONE,
            ));
        }
        let (_, half) = self.inlined(value).filter(|(op, _)| *op == Op::Bitcast)?;
        let (_, wide) = self
            .inlined(half[0])
            .filter(|(op, _)| *op == Op::Fconvert { rounding: Rounding::Nearest })?;
        let [index, base] =
            self.half_place(address, ty).filter(|_| !self.address(address).1.is_const)?;
        Some(Statement::Evaluate(
            Expr::call("vstore_half", [self.expr(wide[0]).0, index, base]),
            Addresses::NONE,
        ))
    }

    /// `vload_half`, if a value is 16 bits that are loaded through a pointer to `half`.
    pub(super) fn half_load(&mut self, bits: Value) -> Option<Expr> {
        let (_, args) = self.inlined(bits).filter(|(op, _)| *op == Op::Load { volatile: false })?;
        Some(Expr::call("vload_half", self.half_place(args[0], self.function.ty(bits))?))
    }

    fn half_place(&mut self, address: Value, ty: Type) -> Option<[Expr; 2]> {
        let (expr, pointer) = self.address(address);
        (ty == Type::I16
            && pointer.pointee == Pointee::Scalar(Scalar::Float(16))
            && !pointer.is_volatile)
            .then(|| match expr {
                Expr::Binary("+", pair) => {
                    let [base, index] = *pair;
                    [index, base]
                }
                base => [Expr::text(0), base],
            })
    }
}
