//! The statements of each block, and the assignments on its edges.

use unkern_ir::{Block, Def, Edge, Exit, Inst, Keyword, Op, Origin, Space, Value};

use super::ctype::{CType, Pointee, Pointer, Scalar};
use super::names::comment;
use super::{Dialect, Local, Writer};
use crate::tree::structure::{Arm, Ending, Node};
use crate::tree::{Addresses, Expr, Statement, Test, Variable};

impl Writer<'_> {
    pub(super) fn node(&mut self, block: Block) -> Node {
        let mut statements = Vec::with_capacity(self.variables.statements[block].len());
        for &inst in &self.variables.statements[block] {
            self.statement(inst, &mut statements);
        }
        let ending = match &self.function.blocks[block].exit {
            Exit::Jump(edge) => Ending::Jump(self.arm(edge)),
            Exit::Branch(condition, [yes, no]) => {
                let addresses =
                    self.addresses(self.function.blocks[block].exit_origin, &[*condition]);
                Ending::Branch(
                    Test { addresses, ..self.test(*condition) },
                    [self.arm(yes), self.arm(no)],
                )
            }
            exit if let Some(mut value) = self.returned(exit) => {
                let is_returned = |last: &mut Statement| matches!(last, Statement::Assign(place @ Expr::Variable(_), ..) if *place == value);
                let origin = self.function.blocks[block].exit_origin;
                let mut addresses = self.addresses(origin, exit.operands());
                if let Some(Statement::Assign(_, computed, own)) = statements.pop_if(is_returned) {
                    value = computed;
                    addresses.0.extend(own.0);
                }
                statements.push(Statement::Give(value, addresses));
                Ending::Given
            }
            Exit::Return(_) | Exit::Unreachable => Ending::Return,
        };
        Node { statements, ending }
    }

    fn statement(&mut self, inst: Inst, out: &mut Vec<Statement>) {
        let data = &self.function.insts[inst];
        let args = &data.args[..];
        let guard = data
            .op
            .guard_index()
            .map(|index| args[index])
            .filter(|&guard| self.function.as_constant(guard) != Some(1));
        let mut own = Vec::new();
        let call = |name: &str, flags: &str| {
            Statement::Evaluate(Expr::call(name, [Expr::text(flags)]), Addresses::NONE)
        };
        let is_c = self.dialect == Dialect::C;
        match data.op {
            _ if is_c && let Some(statements) = self.statements_in_c(inst) => own = statements,
            Op::Barrier | Op::WaveBarrier { .. } if is_c => {
                self.unsupported_statement(inst, &mut own)
            }
            Op::Store { volatile } if is_c && self.function.ty(args[1]).space().is_some() => {
                let place = self.pointer_place(args[0], volatile, true);
                let value = self
                    .passed(args[1], CType::Pointer(Pointer::plain(Space::Generic, Pointee::Void)));
                own.push(Statement::Assign(place, value, Addresses::NONE));
            }
            Op::CopyMemory { .. } | Op::FillMemory { .. } | Op::GroupCopy { .. }
                if let Some(call) = self.on_block(data.op, args) =>
            {
                own.push(Statement::Evaluate(call, Addresses::NONE))
            }
            Op::Store { volatile: false }
                if let Some(store) = self.special_store(args[0], args[1]) =>
            {
                own.push(store)
            }
            Op::Store { volatile }
                if self.is_printable(self.function.ty(args[1]))
                    && !self.function.ty(args[1]).is_vector() =>
            {
                let (place, value) = self.store(args[0], args[1], volatile);
                own.push(Statement::Assign(place, value, Addresses::NONE));
            }
            Op::Barrier => own.push(call("barrier", self.fences())),
            // From gfx10 on, a barrier ends by invalidating a cache.
            Op::Fence
                if self.fences().contains("GLOBAL")
                    && out.last() == Some(&call("barrier", self.fences())) => {}
            Op::Fence => own.push(call("mem_fence", "CLK_GLOBAL_MEM_FENCE")),
            Op::WaveBarrier { certain: true } => {
                self.crosses_lanes = true;
                own.push(Statement::Evaluate(
                    self.helper("sync_wave", Scalar::Bool, []),
                    Addresses::NONE,
                ));
            }
            Op::WaveBarrier { certain: false } => own.push(Statement::Evaluate(
                self.helper("order_lanes", Scalar::Bool, []),
                Addresses::NONE,
            )),
            Op::Trap => {
                own.push(Statement::Evaluate(Expr::call("__builtin_trap", []), Addresses::NONE))
            }
            Op::Printf { id } if let Some(call) = self.printf(id, args) => {
                own.push(Statement::Evaluate(call, Addresses::NONE))
            }
            Op::Mark => {}
            Op::DivScale => {
                for (&result, value) in data
                    .results
                    .iter()
                    .zip(self.division_scale(args))
                    .filter(|(result, _)| self.is_used.contains(**result))
                    .collect::<Vec<_>>()
                {
                    own.push(Statement::Assign(
                        Expr::Variable(self.variable(result, None).0),
                        value,
                        Addresses::NONE,
                    ));
                }
            }
            _ => match data.results[..] {
                [result] if let Some(value) = self.compute(inst) => {
                    own.push(match self.is_used.contains(result) {
                        true => {
                            let (variable, ty) = self.variable(result, Some(value.1));
                            if is_c && matches!(data.op, Op::Call | Op::CallVariadic { .. }) {
                                let cast = (ty != value.1).then(|| self.type_name(ty));
                                self.call_results.insert(variable, cast);
                            }
                            Statement::Assign(
                                Expr::Variable(variable),
                                self.assignable(value, ty),
                                Addresses::NONE,
                            )
                        }
                        false if data.op.info().effects == unkern_ir::Effects::Read => {
                            Statement::Evaluate(value.0.cast("void"), Addresses::NONE)
                        }
                        false => Statement::Evaluate(value.0, Addresses::NONE),
                    })
                }
                _ => self.unsupported_statement(inst, &mut own),
            },
        }
        for statement in &mut own {
            if let Statement::Assign(.., addresses) | Statement::Evaluate(_, addresses) = statement
            {
                *addresses = self.addresses(data.origin, args);
            }
        }
        match guard {
            Some(guard) => out.push(Statement::If(self.test(guard), own, Vec::new())),
            None => out.extend(own),
        }
    }

    /// The addresses of an op, and of those that are written inside its operands.
    fn addresses(&self, origin: Origin, operands: &[Value]) -> Addresses {
        let mut found = Vec::with_capacity(8);
        self.add_addresses(origin, operands, &mut found);
        Addresses(found)
    }

    fn add_addresses(&self, origin: Origin, operands: &[Value], found: &mut Vec<u64>) {
        if let Origin::Address(address) = origin {
            found.push(address);
        }
        let parts = operands.iter().filter_map(|&operand| self.function.inst_of(operand));
        for part in parts.filter(|&part| self.variables.is_inlined(part)) {
            let data = &self.function.insts[part];
            self.add_addresses(data.origin, &data.args, found);
        }
    }

    /// The memory that a barrier may have to order: all that the kernel writes.
    fn fences(&mut self) -> &'static str {
        let function = self.function;
        self.fences.get_or_insert_with(|| {
            let writes = |space| {
                function.placed().map(|(_, inst)| &function.insts[inst]).any(|data| {
                    matches!(
                        data.op,
                        Op::Store { .. }
                            | Op::Atomic { .. }
                            | Op::CompareSwap
                            | Op::CopyMemory { .. }
                            | Op::FillMemory { .. }
                            | Op::GroupCopy { .. }
                    ) && function.ty(data.args[0]).space() == Some(space)
                })
            };
            match (writes(Space::Local), writes(Space::Global)) {
                (true, true) => "CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE",
                (false, true) => "CLK_GLOBAL_MEM_FENCE",
                (_, false) => "CLK_LOCAL_MEM_FENCE",
            }
        })
    }

    /// Calls a function that has no body, with the op's real operands.
    pub(super) fn unsupported(&mut self, inst: Inst, result: Option<Value>) -> Expr {
        let data = &self.function.insts[inst];
        let what = self.describe(inst);
        self.gap(&match data.op {
            Op::Unknown { .. } => format!("it uses {what}"),
            _ => format!("no source says what `{what}` does"),
        });
        let operands =
            data.args.iter().enumerate().filter(|(index, _)| Some(*index) != data.op.guard_index());
        let (operands, types): (Vec<Expr>, Vec<CType>) =
            operands.map(|(_, &arg)| self.expr(arg)).collect::<Vec<_>>().into_iter().unzip();
        let types: Vec<String> = types.into_iter().map(|ty| self.declarator(ty, "")).collect();
        let returned = result.map_or("void".to_owned(), |result| {
            self.declarator(self.variable_type(result, None), "")
        });
        let stem: String =
            what.chars().take_while(|c| c.is_ascii_alphanumeric() || *c == '_').take(40).collect();
        // In C, all functions' declarations share one scope.
        let owner = self.function_identifier().map_or(String::new(), |name| format!("in_{name}_"));
        let name = self.names.numbered(&format!("unsupported_{stem}_{owner}"), 1);
        let head = format!("{returned} {name}(");
        self.declare(&name, || {
            crate::tree::print::fill(
                &head,
                &types,
                if types.is_empty() { "void);\n" } else { ");\n" },
                8,
            )
        });
        Expr::Call(name, operands)
    }

    fn describe(&self, inst: Inst) -> String {
        match self.function.insts[inst].op {
            Op::Opaque { text } | Op::Unknown { what: text } => {
                self.function.symbol(text).to_owned()
            }
            Op::Atomic { operation } => format!("atomic {}", operation.name()),
            Op::Call | Op::CallVariadic { .. }
                if let Some(name) = self
                    .callee(self.function.insts[inst].args[0])
                    .filter(|_| self.module.is_typed) =>
            {
                format!("call {name}")
            }
            op => op.name().to_owned(),
        }
    }

    fn unsupported_statement(&mut self, inst: Inst, out: &mut Vec<Statement>) {
        let data = &self.function.insts[inst];
        let place = if let Origin::Address(address) = data.origin {
            format!(" at {address:#x}")
        } else {
            String::new()
        };
        out.push(Statement::Comment(format!(
            "UNSUPPORTED{place}: {}.",
            comment(&self.describe(inst))
        )));
        let used: Vec<Value> =
            data.results.iter().copied().filter(|&result| self.is_used.contains(result)).collect();
        if used.is_empty() {
            out.push(Statement::Evaluate(self.unsupported(inst, None), Addresses::NONE));
        }
        for result in used {
            out.push(Statement::Assign(
                Expr::Variable(self.variable(result, None).0),
                self.unsupported(inst, Some(result)),
                Addresses::NONE,
            ));
        }
    }

    /// An expression that can be assigned to a variable of this type.
    pub(super) fn assignable(&mut self, value: (Expr, CType), ty: CType) -> Expr {
        let converts = |expr: &Expr, from: Pointer, to: Pointer| {
            let is_literal = matches!(expr, Expr::Text(text) if text.starts_with('"'));
            let has_void =
                to.pointee == Pointee::Void || (from.pointee == Pointee::Void && !is_literal);
            has_void && from.is_const <= to.is_const && from.is_volatile <= to.is_volatile
        };
        match (value, ty) {
            ((expr, CType::Pointer(from)), CType::Pointer(to))
                if self.dialect == Dialect::C && converts(&expr, from, to) =>
            {
                expr
            }
            ((expr, CType::Pointer(from)), CType::Pointer(to)) => self.pointer_as((expr, from), to),
            ((expr, CType::Scalar(own)), CType::Scalar(to)) if !to.is_float() => {
                super::integers::without_cast(expr, own, to)
            }
            ((expr, CType::Vector(own, _)), CType::Vector(to, lanes)) if own != to => {
                Expr::call(&format!("as_{to}{lanes}"), [expr])
            }
            ((expr, _), _) => expr,
        }
    }

    fn arm(&mut self, edge: &Edge) -> Arm {
        let mut pending: Vec<(Variable, Expr, Value)> = Vec::new();
        for (&param, &arg) in self.function.blocks[edge.target].params.iter().zip(&edge.args) {
            let value = self.expr(arg);
            let is_constant = self.function.as_constant(arg).is_some();
            let (variable, ty) = self.variable(param, Some(value.1).filter(|_| !is_constant));
            match (self.function.def(arg), ty) {
                (Def::Undefined, _) => self.locals[variable].may_be_unset = true,
                (Def::Constant(_), CType::Scalar(to)) if !to.is_float() => {
                    pending.push((variable, self.convertible(arg, to), arg))
                }
                _ if value.0 == Expr::Variable(variable) => {}
                _ => pending.push((variable, self.assignable(value, ty), arg)),
            }
        }
        // Counters go last, where a `for` can take them.
        pending.sort_by_key(|(variable, ..)| self.is_counter(self.locals[*variable].value));
        let (mut copies, mut restores) = (Vec::new(), Vec::new());
        // All happen at once, so a variable is assigned only when no other copy still reads it.
        while !pending.is_empty() {
            let is_free = |&index: &usize| {
                pending
                    .iter()
                    .enumerate()
                    .all(|(other, copy)| other == index || !copy.1.reads(pending[index].0))
            };
            let free = (0..pending.len()).find(is_free);
            let (mut variable, value, arg) = pending.remove(free.unwrap_or(0));
            if free.is_none() {
                let spare = self.locals.push(Local {
                    may_be_unset: false,
                    is_spare: true,
                    ..self.locals[variable]
                });
                restores.push(Statement::Assign(
                    Expr::Variable(variable),
                    Expr::Variable(spare),
                    Addresses::NONE,
                ));
                variable = spare;
            }
            copies.push(Statement::Assign(
                Expr::Variable(variable),
                value,
                self.addresses(Origin::Unknown, &[arg]),
            ));
        }
        copies.extend(restores);
        Arm { copies, target: edge.target }
    }
}
