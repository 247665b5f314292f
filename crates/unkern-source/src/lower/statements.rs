//! The statements of each block, in the order that `out_of_ssa` has given them.

use smallvec::SmallVec;
use unkern_ir::{Block, Effects, Exit, Inst, Op, Origin, Value};

use super::integers::without_cast;
use super::{Lowering, Typed};
use crate::backend::Backend;
use crate::structure::{CallResult, Node, Terminator};
use crate::tree::{
    Addresses, CType, Expr, Literal, Pointee, Scalar, Statement, Test, VOID, literal,
};

impl<B: Backend> Lowering<'_, B> {
    pub(super) fn node(&mut self, block: Block) -> Node {
        let (data, insts) = (&self.function.blocks[block], &self.variables.statements[block]);
        let mut statements = Vec::with_capacity(insts.len());
        insts.iter().for_each(|&inst| self.statement(inst, &mut statements));
        let terminator = match &data.exit {
            Exit::Jump(edge) => Terminator::Jump(self.arm(edge)),
            Exit::Branch(condition, [yes, no]) => {
                let addresses = self.addresses(data.exit_origin, &[*condition]);
                Terminator::Branch(
                    Test { addresses, ..self.test(*condition) },
                    [self.arm(yes), self.arm(no)],
                )
            }
            exit if let Some(mut value) = self.returned(exit.operands()) => {
                let is_returned = |last: &mut Statement| match last {
                    Statement::Assign(place @ Expr::Variable(_), ..) => *place == value,
                    _ => false,
                };
                let mut addresses = self.addresses(data.exit_origin, exit.operands());
                if let Some(Statement::Assign(_, computed, own)) = statements.pop_if(is_returned) {
                    (value, addresses) = (computed, addresses.with(&own));
                }
                statements.push(Statement::Return(Some(value), addresses));
                Terminator::Returned
            }
            Exit::Return(_) | Exit::Unreachable => Terminator::Return,
        };
        Node { statements, terminator }
    }

    /// What a `return` gives. A place that is never reached gives zeros.
    fn returned(&mut self, values: &[Value]) -> Option<Expr> {
        let (types, record) = Some(self.returns).filter(|it| !it.0.is_empty())?;
        let part = |(&value, &ty)| match record {
            Some(_) => self.in_braces(value, ty),
            None => self.passed(value, ty),
        };
        let mut parts: Vec<Expr> = values.iter().zip(types).map(part).collect();
        if !(B::RULES.is_cpp && record.is_some()) {
            parts.resize(parts.len().max(1), literal::decimal(0));
        }
        match record {
            Some(record) => Some(Expr::Compound(record, parts.into())),
            None => parts.pop(),
        }
    }

    fn statement(&mut self, inst: Inst, out: &mut Vec<Statement>) {
        let (data, start) = (&self.function.insts[inst], out.len());
        if B::statement(self, inst, out).is_none() {
            self.stub_statements(inst, out);
        }
        for statement in &mut out[start..] {
            if let Statement::Assign(.., addresses) | Statement::Evaluate(_, addresses) = statement
            {
                *addresses = self.addresses(data.origin, &data.args);
            }
        }
        if let Some(guard) = data.op.guard_index().map(|index| data.args[index])
            && self.function.as_constant(guard) != Some(1)
        {
            let body = out.split_off(start);
            out.push(Statement::when(self.test(guard), body));
        }
    }

    /// The statements for an instruction, as any language says it.
    pub fn common_statement(&mut self, inst: Inst, out: &mut Vec<Statement>) -> Option<()> {
        let (function, data) = (self.function, &self.function.insts[inst]);
        match data.op {
            Op::Mark => {}
            Op::Store { volatile } => {
                let ty = function.ty(data.args[1]);
                (B::has_type(function, ty) && !ty.is_vector()).then_some(())?;
                out.push(self.store(data.args[0], data.args[1], volatile));
            }
            Op::DivScale => {
                for (&result, value) in data.results.iter().zip(self.division_scale(&data.args)?) {
                    if self.is_used.contains(result) {
                        out.push(Statement::assign(
                            Expr::Variable(self.variable(result, None).0),
                            value,
                        ));
                    }
                }
            }
            _ => {
                let value = self.compute(inst)?;
                // These have short names, unlike the other moves between lanes.
                if matches!(data.op, Op::Dpp { .. } | Op::ShareLane { .. })
                    && self.is_used.contains(data.results[0])
                {
                    self.assign_call(data.results[0], value, true, out);
                    return Some(());
                }
                out.push(match self.is_used.contains(data.results[0]) {
                    true => self.assignment(data.results[0], value),
                    false if data.op.info().effects == Effects::Read => {
                        Statement::evaluate(value.0.cast(VOID))
                    }
                    false => Statement::evaluate(value.0),
                });
            }
        }
        Some(())
    }

    /// Gives the variable of `result` its value.
    pub fn assignment(&mut self, result: Value, value: Typed) -> Statement {
        let (variable, ty) = self.variable(result, Some(value.1));
        Statement::assign(Expr::Variable(variable), self.assignable(value, ty))
    }

    /// The same for a call, which may later move to where its result is used.
    pub fn assign_call(
        &mut self,
        result: Value,
        call: Typed,
        is_formula: bool,
        out: &mut Vec<Statement>,
    ) {
        let returned = call.1;
        out.push(self.assignment(result, call));
        let (variable, ty) = self.variable(result, None);
        let cast = (ty != returned).then_some(ty).inspect(|&ty| self.declare_type(ty));
        if cast.is_none() || !matches!(ty, CType::Vector(..)) {
            self.call_results.insert(variable, CallResult { cast, is_formula });
        }
    }

    /// The addresses of an op, and of those that are written inside its operands.
    pub(super) fn addresses(&self, origin: Origin, operands: &[Value]) -> Addresses {
        let mut found = SmallVec::<[u64; 32]>::new();
        let mut add = |origin| {
            if let Origin::Address(address) = origin {
                found.push(address);
            }
        };
        add(origin);
        for &operand in operands {
            self.variables.walk(self.function, operand, &mut |_, inlined| {
                inlined.into_iter().for_each(|inst| add(self.function.insts[inst].origin))
            });
        }
        Addresses(found.to_vec())
    }

    fn stub_statements(&mut self, inst: Inst, out: &mut Vec<Statement>) {
        let (data, what) = (&self.function.insts[inst], self.describe(inst));
        out.push(Statement::Comment(match data.origin {
            Origin::Address(address) => format!("UNSUPPORTED at {address:#x}: {what}."),
            _ => format!("UNSUPPORTED: {what}."),
        }));
        let used: Vec<Value> =
            data.results.iter().copied().filter(|&it| self.is_used.contains(it)).collect();
        if used.is_empty() {
            out.push(Statement::evaluate(self.stub_call(inst, None)));
        }
        for result in used {
            let variable = Expr::Variable(self.variable(result, None).0);
            out.push(Statement::assign(variable, self.stub_call(inst, Some(result))));
        }
    }

    /// An expression that can be assigned to a variable of this type.
    pub(super) fn assignable(&mut self, (expr, own): Typed, ty: CType) -> Expr {
        match (own, ty) {
            (CType::Pointer(from), CType::Pointer(to)) => {
                let is_void = from.pointee == Pointee::Void
                    && !matches!(expr, Expr::Literal(Literal::String(_)));
                let converts =
                    B::RULES.has_flat_pointers && (is_void || to.pointee == Pointee::Void);
                if converts && from.qualifies_as(to) {
                    expr
                } else {
                    self.pointer_as((expr, from), to)
                }
            }
            (CType::Scalar(own), CType::Scalar(to)) if !to.is_float() => {
                without_cast(expr, own, to)
            }
            (CType::Vector(own, _), CType::Vector(to, lanes)) if own != to => {
                expr.bitcast(to, lanes)
            }
            _ => expr,
        }
    }

    /// A value as an initialiser for a member of this type.
    pub fn in_braces(&mut self, value: Value, ty: CType) -> Expr {
        match ty {
            CType::Scalar(to @ (Scalar::Signed(_) | Scalar::Unsigned(_)))
                if B::RULES.is_cpp && self.function.as_constant(value).is_none() =>
            {
                self.exactly(value, to)
            }
            _ => self.passed(value, ty),
        }
    }

    /// A value as an argument for a parameter of this type.
    pub fn passed(&mut self, value: Value, ty: CType) -> Expr {
        match ty {
            CType::Scalar(to) if !to.is_float() => self.convertible(value, to),
            _ => {
                let own = self.expr(value);
                self.assignable(own, ty)
            }
        }
    }
}
