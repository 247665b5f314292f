//! Calls, variadic arguments, and locals whose size varies.

use unkern_ir::{Inst, Op, Value};

use super::signature::plain_type;
use crate::tree::{Addresses, Expr, Statement};
use crate::write::Writer;
use crate::write::ctype::{CType, Pointee, Scalar, ULONG};

impl Writer<'_> {
    /// The identifier of the function whose address a number is, at any width.
    pub(in crate::write) fn function_name(&self, address: Value) -> Option<Expr> {
        let whole = self
            .function
            .producer(address)
            .filter(|it| it.0 == Op::Trunc)
            .map_or(address, |it| it.1[0]);
        Some(Expr::text(&self.program?.functions.get(self.callee(whole)?)?.name))
    }

    /// The identifier of the function that is being written.
    pub(in crate::write) fn function_identifier(&self) -> Option<&str> {
        Some(&self.program?.functions[&*self.function.name].name)
    }

    /// A call, and the types of its results.
    pub(in crate::write) fn call_in_c(&mut self, inst: Inst) -> Option<(Expr, Vec<CType>)> {
        let (function, program) = (self.function, self.program?);
        let data = &function.insts[inst];
        let (address, arguments) = (data.args[0], &data.args[1..]);
        if data
            .args
            .iter()
            .chain(&data.results)
            .any(|&it| function.ty(it).is_vector() || !self.is_printable(function.ty(it)))
        {
            return None;
        }
        let fixed =
            if let Op::CallVariadic { fixed } = data.op { fixed as usize } else { arguments.len() };
        let is_variadic = data.op != Op::Call;
        let is_struct =
            |&arg: &Value| matches!(function.producer(arg), Some((Op::ByValue { .. }, _)));
        let agrees = |types: &[CType], values: &[Value]| {
            let is_like = |(ty, &value): (&CType, &Value)| match (*ty, function.ty(value)) {
                (CType::Scalar(scalar), own) => {
                    own.space().is_none() && Scalar::of(own, scalar.is_signed()) == scalar
                }
                (_, own) => own.space().is_some() && !is_struct(&value),
            };
            types.len() == values.len() && types.iter().zip(values).all(is_like)
        };
        let direct =
            self.callee(address).and_then(|name| program.functions.get(name)).filter(|callee| {
                // A function that is declared with `()` takes anything.
                let takes_any = callee.is_variadic && callee.parameters.is_empty();
                agrees(&callee.returns, &data.results)
                    && (takes_any
                        || (callee.is_variadic == is_variadic
                            && agrees(&callee.parameters, &arguments[..fixed])))
            });
        let plain = |values: &[Value]| {
            values.iter().map(|&it| plain_type(function.ty(it))).collect::<Vec<_>>()
        };
        let (parameters, returns) = match direct {
            Some(callee) => (callee.parameters.clone(), callee.returns.clone()),
            None => (plain(&arguments[..fixed]), plain(&data.results)),
        };
        let (mut operands, mut types) = (Vec::new(), Vec::new());
        for (index, &arg) in arguments.iter().enumerate() {
            let ty = parameters.get(index).copied().unwrap_or(plain_type(function.ty(arg)));
            let (operand, name) = match (function.producer(arg), ty) {
                (Some((Op::ByValue { bytes, align }, _)), _) => {
                    self.struct_argument(arg, bytes, align)
                }
                (_, CType::Pointer(_)) if index >= parameters.len() => {
                    (self.expr(arg).0, String::new())
                }
                (_, CType::Scalar(scalar)) if index >= parameters.len() && !scalar.is_float() => {
                    (self.extra_integer(arg, scalar), String::new())
                }
                _ => (self.passed(arg, ty), self.type_name(ty)),
            };
            operands.push(operand);
            types.extend((index < fixed).then_some(name));
        }
        if let Some(callee) = direct {
            return Some((Expr::call(&callee.name, operands), returns));
        }
        match (types.is_empty(), is_variadic) {
            (true, false) => types.push("void".to_owned()),
            (false, true) => types.push("...".to_owned()),
            _ => {}
        }
        let target = self.code_pointer(address).cast(format!(
            "{} (*)({})",
            self.returned_type(&returns),
            types.join(", ")
        ));
        Some((Expr::Apply([vec![target], operands].concat()), returns))
    }

    /// An integer that no parameter converts, so it must have the width that the callee reads.
    fn extra_integer(&mut self, value: Value, ty: Scalar) -> Expr {
        match self.number(value) {
            (expr, own) if own.promoted().bits() == ty.bits() => expr,
            _ => self.exactly(value, ty),
        }
    }

    fn code_pointer(&mut self, mut address: Value) -> Expr {
        if let Some(name) = self.function_name(address) {
            return name.cast("void *");
        }
        while let Some((Op::Zext | Op::PtrToInt, args)) = self.inlined(address) {
            address = args[0];
        }
        match self.expr(address) {
            (expr, CType::Pointer(_)) => expr,
            (expr, _) => expr.cast("size_t"),
        }
    }

    fn struct_argument(&mut self, pointer: Value, bytes: u32, align: u32) -> (Expr, String) {
        if bytes <= 16 && self.module.target == "x86_64" {
            self.gap("it passes a small struct in memory, where C may use registers");
        }
        let name = format!("Bytes_{bytes}_{align}");
        self.declare(&name, || {
            format!(
                "typedef struct {{\n    _Alignas({align}) uint8_t bytes[{}];\n}} {name};\n",
                bytes.max(1)
            )
        });
        (self.expr(pointer).0.cast(format!("{name} *")).prefixed("*"), name)
    }

    /// The statements for an op that only C has, if it is no mere expression.
    pub(in crate::write) fn statements_in_c(&mut self, inst: Inst) -> Option<Vec<Statement>> {
        let function = self.function;
        let data = &function.insts[inst];
        let evaluate = |expr| Some(vec![Statement::Evaluate(expr, Addresses::NONE)]);
        match data.op {
            Op::Call | Op::CallVariadic { .. } if data.results.len() != 1 => {
                let (call, returns) = self.call_in_c(inst)?;
                if !data.results.iter().any(|&result| self.is_used.contains(result)) {
                    return evaluate(call);
                }
                let (ty, name) = (self.returned_type(&returns), self.names.claim("returned"));
                self.own_arrays += &format!("    {ty} {name};\n");
                let mut statements =
                    vec![Statement::Assign(Expr::Memory(name.clone()), call, Addresses::NONE)];
                for (index, (&result, own)) in data.results.iter().zip(returns).enumerate() {
                    if self.is_used.contains(result) {
                        let (variable, ty) = self.variable(result, Some(own));
                        let part =
                            self.assignable((Expr::Memory(format!("{name}.part{index}")), own), ty);
                        statements.push(Statement::Assign(
                            Expr::Variable(variable),
                            part,
                            Addresses::NONE,
                        ));
                    }
                }
                Some(statements)
            }
            Op::StartArguments { .. } if function.is_variadic => {
                let (list, last) =
                    (self.expr(data.args[0]).0, self.expr(*function.params().last()?).0);
                evaluate(Expr::call("va_start", [list.cast("va_list *").prefixed("*"), last]))
            }
            Op::Fence => {
                evaluate(Expr::call("__atomic_thread_fence", [Expr::text("__ATOMIC_SEQ_CST")]))
            }
            Op::Release => Some(Vec::new()),
            Op::StackTop if !self.is_used.contains(data.results[0]) => Some(Vec::new()),
            _ => None,
        }
    }

    /// Memory that lasts until the function returns. A variable-length array ends before it is made
    /// again, so it keeps its room, and a loop around it cannot exhaust the stack.
    pub(in crate::write) fn varying_local(&mut self, result: Value, align: u32) -> Option<Expr> {
        let (function, inst) = (self.function, self.function.inst_of(result)?);
        if align > 16 {
            self.gap("an array of varying size needs more alignment than `alloca` gives");
        }
        let (size, block) =
            (self.convertible(function.insts[inst].args[0], ULONG), self.homes[inst]);
        let before =
            function.blocks[block].insts.iter().rev().skip_while(|&&it| it != inst).skip(1);
        let mut markers = before
            .map(|&it| function.insts[it].op)
            .filter(|op| matches!(op, Op::StackTop | Op::Release));
        if markers.next() != Some(Op::StackTop) || self.loops.depth(block) == 0 {
            return Some(Expr::call("__builtin_alloca", [size]));
        }
        let room = self.names.claim("room");
        self.own_arrays += &format!("    void *{room}[2] = {{NULL, NULL}};\n");
        Some(self.helper("ROOM_FOR", ULONG, [Expr::Text(room), size]))
    }

    /// Two pointers with types that C can compare.
    pub(in crate::write) fn compared_pointers(&mut self, values: [Value; 2]) -> [Expr; 2] {
        let [a, b] = values.map(|value| self.pointer(value));
        let is_plain =
            a.1.pointee == b.1.pointee || [&a, &b].iter().any(|it| it.1.pointee == Pointee::Void);
        [a.0, if is_plain { b.0 } else { b.0.cast("void *") }]
    }
}
