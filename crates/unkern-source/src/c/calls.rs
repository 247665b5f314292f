//! Calls, and variadic arguments.
//!
//! A call that fits its callee's prototype is made by name. Any other goes through a pointer of the
//! call's own type, so that it passes what the binary passes.

use std::rc::Rc;

use unkern_ir::{Inst, Op, Space, Value};

use super::C;
use super::intrinsics::{Intrinsic, Word};
use super::signature::{Signature, plain_type};
use crate::backend::Backend;
use crate::lower::{Lowering, Typed, part_name};
use crate::print::Printer;
use crate::tree::{
    BYTES, CType, Callee, Expr, FunctionType, Member, Object, Pointee, Pointer, Scalar, Statement,
    UnaryOp, VOID_POINTER,
};

impl Lowering<'_, C> {
    /// The identifier of the function whose address a number is, at any width.
    pub(super) fn function_name(&self, address: Value) -> Option<Expr> {
        let whole = self.function.operands_of(Op::Trunc, address).map_or(address, |it| it[0]);
        Some(Expr::Function(self.context.functions.get(self.callee(whole)?)?.0.clone()))
    }

    pub(super) fn call_statements(&mut self, inst: Inst, out: &mut Vec<Statement>) -> Option<()> {
        let (results, (call, returns)) = (&self.function.insts[inst].results, self.call(inst)?);
        match results[..] {
            _ if !results.iter().any(|&it| self.is_used.contains(it)) => {
                out.push(Statement::evaluate(call))
            }
            [result] => self.assign_call(result, (call, returns[0]), false, out),
            _ => {
                let CType::Stored(record) = self.returned_type(&returns) else { return None };
                let name = self.names.claim("returned");
                let whole = Expr::Object(self.add_local(Object::single(name, record)));
                out.push(Statement::assign(whole.clone(), call));
                for (index, (&result, own)) in results.iter().zip(returns).enumerate() {
                    if self.is_used.contains(result) {
                        out.push(self.assignment(
                            result,
                            (whole.clone().member(Member::Field(part_name(index))), own),
                        ));
                    }
                }
            }
        }
        Some(())
    }

    /// Whether a call passes and takes what a prototype says. `fixed` are its arguments before any `...`.
    fn fits(&self, callee: &Signature, inst: Inst, fixed: &[Value]) -> bool {
        let (function, data) = (self.function, &self.function.insts[inst]);
        let is_like = |(ty, &value): (&CType, &Value)| match (*ty, function.ty(value)) {
            (CType::Scalar(scalar), own) => {
                own.space().is_none() && Scalar::of(own, scalar.is_signed()) == scalar
            }
            (_, own) => {
                own.space().is_some()
                    && !matches!(function.producer(value), Some((Op::ByValue { .. }, _)))
            }
        };
        let agrees = |types: &[CType], values: &[Value]| {
            types.len() == values.len() && types.iter().zip(values).all(is_like)
        };
        // A function that is declared with `()` takes anything.
        let takes_any = callee.is_variadic && callee.parameters.is_empty();
        agrees(&callee.returns, &data.results)
            && (takes_any
                || (callee.is_variadic == (data.op != Op::Call)
                    && agrees(&callee.parameters, fixed)))
    }

    /// A call, and the types of its results.
    fn call(&mut self, inst: Inst) -> Option<(Expr, Vec<CType>)> {
        let (function, data) = (self.function, &self.function.insts[inst]);
        let (address, arguments) = (data.args[0], &data.args[1..]);
        data.args
            .iter()
            .chain(&data.results)
            .all(|&it| C::has_type(function, function.ty(it)))
            .then_some(())?;
        let fixed = if let Op::CallVariadic { fixed } = data.op {
            &arguments[..fixed as usize]
        } else {
            arguments
        };
        let callee = self.callee(address).and_then(|name| self.context.functions.get(name));
        if let Some((name, signature)) = callee.filter(|it| self.fits(&it.1, inst, fixed)) {
            let operands: Vec<Expr> = self
                .arguments(arguments, &signature.parameters)
                .into_iter()
                .map(|it| it.0)
                .collect();
            return Some((
                Expr::call(Callee::Function(name.clone()), operands),
                signature.returns.clone(),
            ));
        }
        let [declared, returns] = [fixed, &data.results]
            .map(|all| all.iter().map(|&it| plain_type(function.ty(it))).collect::<Vec<_>>());
        let (mut operands, mut parameters): (Vec<_>, Vec<_>) =
            self.arguments(arguments, &declared).into_iter().unzip();
        operands.insert(0, self.code_pointer(address));
        parameters.truncate(fixed.len());
        let ty = FunctionType {
            returns: self.returned_type(&returns),
            parameters,
            is_variadic: data.op != Op::Call,
        };
        Some((Expr::call(Callee::Indirect(Rc::new(ty)), operands), returns))
    }

    fn arguments(&mut self, values: &[Value], parameters: &[CType]) -> Vec<Typed> {
        let function = self.function;
        let argument = |(index, &arg): (usize, &Value)| match (
            function.producer(arg),
            parameters.get(index),
        ) {
            (Some((Op::ByValue { bytes, align }, _)), _) => self.struct_argument(arg, bytes, align),
            (_, Some(&ty)) => {
                let operand = self.passed(arg, ty);
                self.declare_type(ty);
                (operand, ty)
            }
            // No parameter converts it, so an integer must have the width that the callee reads.
            (_, None) => match (self.expr(arg), plain_type(function.ty(arg))) {
                ((_, CType::Scalar(own)), CType::Scalar(ty))
                    if !ty.is_float() && own.promoted().bits() != ty.bits() =>
                {
                    (self.exactly(arg, ty), ty.into())
                }
                (operand, _) => operand,
            },
        };
        values.iter().enumerate().map(argument).collect()
    }

    fn code_pointer(&mut self, mut address: Value) -> Expr {
        if let Some(name) = self.function_name(address) {
            return name.cast(VOID_POINTER);
        }
        while let Some((Op::Zext | Op::PtrToInt, args)) = self.inlined(address) {
            address = args[0];
        }
        match self.expr(address) {
            (expr, CType::Pointer(_)) => expr,
            (expr, _) => expr.cast(CType::Size),
        }
    }

    fn struct_argument(&mut self, pointer: Value, bytes: u32, align: u32) -> Typed {
        if bytes <= 16 && self.module.target == "x86_64" {
            self.gap("it passes a small struct in memory, where C may use registers");
        }
        let record =
            Pointee::Intrinsic(self.declared(Intrinsic::Bytes { bytes, align }, |out, id| {
                let array = Object::array("bytes", VOID_POINTER.to(BYTES), bytes.into());
                out.struct_typedef(
                    &[Object { align: Some(align), ..array }],
                    Printer::declarator,
                    |out| out.intrinsic(id),
                );
            }));
        (self.read_through(pointer, record), CType::Stored(record))
    }

    pub(super) fn start_arguments(&mut self, list: Value) -> Option<Expr> {
        let ty = Pointee::Intrinsic(self.intern(Word::VaList));
        let operands = [self.read_through(list, ty), self.expr(*self.function.params().last()?).0];
        Some(self.intrinsic(Word::VaStart, operands))
    }

    fn read_through(&mut self, pointer: Value, ty: Pointee) -> Expr {
        self.expr(pointer).0.cast(Pointer::plain(Space::Generic, ty)).unary(UnaryOp::Deref)
    }
}
