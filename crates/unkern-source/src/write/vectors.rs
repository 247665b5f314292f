//! Whole vectors, and halves in memory.

use unkern_ir::{Op, Rounding, Type, Value};

use super::Writer;
use super::ctype::{Pointee, Scalar};
use super::memory::{component, dereferenced};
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
            Op::Vector if let Some(swizzled) = self.swizzle(args) => Some(swizzled),
            Op::Vector => {
                let element = element.unwrap_or(Scalar::of(ty, false));
                let part = |&arg: &Value| {
                    if element.is_float() {
                        self.expr(arg).0
                    } else {
                        self.convertible(arg, element)
                    }
                };
                let count = if args.iter().all(|&arg| arg == args[0]) { 1 } else { args.len() };
                let parts: Vec<Expr> = args[..count].iter().map(part).collect();
                Some((Expr::Call(format!("({element}{})", ty.lanes()), parts), element))
            }
            Op::Load { volatile: false } => self.vector_place(args[0], ty).or_else(|| {
                let (operands, element) = self.row_place(args[0], ty)?;
                Some((Expr::call(&format!("vload{}", ty.lanes()), operands), element))
            }),
            _ => self.lanewise(op, args, ty),
        }
    }

    /// A vector with elements of this type.
    fn vector_of(&mut self, value: Value, element: Scalar) -> Expr {
        let ty = self.function.ty(value);
        let built = self.inlined(value).filter(|(op, _)| *op == Op::Vector);
        let built = built.and_then(|(op, args)| self.vector_op(op, args, ty, Some(element)));
        let (expr, own) = built.unwrap_or_else(|| self.number(value));
        if own == element {
            expr
        } else {
            Expr::call(&format!("as_{element}{}", ty.lanes()), [expr])
        }
    }

    /// Arithmetic on each element. Integers are unsigned, as they may overflow.
    fn lanewise(&mut self, op: Op, args: &[Value], ty: Type) -> Option<(Expr, Scalar)> {
        let element =
            Some(Scalar::of(ty, false)).filter(|&it| it != Scalar::Float(16) && it.bits() >= 8)?;
        let operator = match op {
            Op::Add | Op::Fadd => "+",
            Op::Sub | Op::Fsub => "-",
            Op::Mul | Op::Fmul => "*",
            Op::Fdiv => "/",
            Op::And => "&",
            Op::Or => "|",
            Op::Xor => "^",
            Op::Fneg => return Some((self.vector_of(args[0], element).prefixed("-"), element)),
            Op::Fma | Op::Fabs | Op::Fmin | Op::Fmax | Op::Sqrt => {
                let operands: Vec<Expr> =
                    args.iter().map(|&arg| self.vector_of(arg, element)).collect();
                return Some((Expr::call(op.name(), operands), element));
            }
            _ => return None,
        };
        let mut sides = [0, 1].map(|side| self.vector_of(args[side], element));
        // Beside a vector, one float stands for all elements.
        let repeated = sides.iter().rposition(|side| matches!(side, Expr::Call(name, parts) if name.starts_with('(') && parts.len() == 1));
        if let Some(side) = repeated.filter(|_| ty.is_float()) {
            sides[side] = sides[side].parts()[0].clone();
        }
        if matches!(op, Op::Fadd | Op::Fsub) {
            self.forbid_fusing(&sides);
        }
        let [a, b] = sides;
        Some((Expr::binary(operator, a, b), element))
    }

    /// These elements as a part of the one vector that they all come from.
    fn swizzle(&mut self, elements: &[Value]) -> Option<(Expr, Scalar)> {
        let whole = *self.inlined(elements[0])?.1.first()?;
        let index = |&element: &Value| match self.inlined(element)? {
            (Op::Extract { index }, &[from]) if from == whole => Some(index),
            _ => None,
        };
        let indices: Vec<u32> = elements.iter().map(index).collect::<Option<_>>()?;
        let ((vector, element), lanes) =
            (self.number(whole), self.function.ty(whole).lanes() as u32);
        if indices.iter().copied().eq(0..lanes) {
            return Some((vector, element));
        }
        let letters = indices.iter().filter_map(|&index| component(index, lanes).pop());
        let member = if lanes <= 4 { "." } else { ".s" }.chars().chain(letters).collect();
        Some((Expr::Member(Box::new(vector), member), element))
    }

    /// The last two operands of `vloadn` and `vstoren`, if a pointer is to such elements.
    fn row_place(&mut self, address: Value, ty: Type) -> Option<([Expr; 2], Scalar)> {
        let (expr, pointer) = self.address(address);
        let Pointee::Scalar(element) = pointer.pointee else { return None };
        let fits = Scalar::of(ty, element.is_signed()) == element
            && element.bits() >= 32
            && !pointer.is_volatile;
        fits.then_some(([Expr::text(0), expr], element))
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
            (!self.address(address).1.is_const).then_some(())?;
            if let Some((place, element)) = self.vector_place(address, ty) {
                return Some(Statement::Assign(
                    place,
                    self.vector_of(value, element),
                    Addresses::NONE,
                ));
            }
            let ([index, base], element) = self.row_place(address, ty)?;
            let operands = [self.vector_of(value, element), index, base];
            return Some(Statement::Evaluate(
                Expr::call(&format!("vstore{}", ty.lanes()), operands),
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
