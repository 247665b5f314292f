//! Prints statements, each in the shortest form that means the same.

use super::Printer;
use super::expressions::describe;
use crate::backend::Backend;
use crate::tree::BinaryOp::*;
use crate::tree::{
    CType, Expr, INT, If, Label, Literal, Loop, Name, Statement, Switch, UINT, Variable,
};

/// A chain on several subjects nests a `switch` in each `default`, but not below this depth.
const MAX_SWITCH_DEPTH: usize = 40;

impl<'a, B: Backend> Printer<'a, B> {
    pub(super) fn variable(&self, variable: Variable) -> &'a (Name, CType) {
        self.symbols.variables[variable].as_ref().expect("each variable of the tree has a name")
    }

    fn line(&mut self, depth: usize, text: &str) {
        self.push(text);
        self.end_line(depth);
    }

    fn label(&mut self, label: Label) {
        let next = self.labels.len() + 1;
        let number = *self.labels.entry(label).or_insert(next);
        write!(self, "label{number}");
    }

    pub fn statements(&mut self, statements: &[Statement], depth: usize) {
        self.flush();
        for statement in statements {
            match statement {
                Statement::If(chain) => self.chain(chain, 0, depth),
                Statement::Loop(repeat) => self.repeat(repeat, depth),
                Statement::Label(label) => {
                    self.label(*label);
                    self.line(depth - 1, ":;");
                }
                Statement::Comment(text) => {
                    self.comment(text);
                    self.end_line(depth);
                }
                _ => {
                    self.simple(statement);
                    self.line(depth, ";");
                }
            }
        }
    }

    /// A statement that holds no others, without its semicolon.
    fn simple(&mut self, statement: &Statement) {
        self.addresses.extend(statement.addresses());
        match statement {
            Statement::Assign(place, value, _) => self.assignment(place, value),
            Statement::Evaluate(value, _) => self.expr(value, 0),
            Statement::Declare(variable, value, _) => {
                let (name, ty) = self.variable(*variable);
                self.type_before_name(*ty);
                self.push(name);
                value.iter().for_each(|value| self.assigned("", value));
            }
            Statement::Return(None, _) => self.push("return"),
            Statement::Return(Some(value), _) => {
                self.push("return ");
                self.expr(value, 0);
            }
            Statement::Break => self.push("break"),
            Statement::Continue => self.push("continue"),
            Statement::Goto(label) => {
                self.push("goto ");
                self.label(*label);
            }
            _ => unreachable!("it has lines of its own"),
        }
    }

    fn assignment(&mut self, place: &Expr, value: &Expr) {
        let update = match value {
            Expr::Binary(operator, pair) => match operator {
                Or | And | Equal | NotEqual | Less | LessEqual | Greater | GreaterEqual => None,
                _ if pair[0] == *place => Some((*operator, &pair[1])),
                Plus | Times | BitAnd | BitOr | BitXor if pair[1] == *place => {
                    Some((*operator, &pair[0]))
                }
                _ => None,
            },
            _ => None,
        };
        if let Some((operator @ (Plus | Minus), step)) = update
            && self.is_unit_step(place, step)
        {
            self.enclosed(place, matches!(place, Expr::Unary(..)), 4);
            return self.push(if operator == Plus { "++" } else { "--" });
        }
        self.expr(place, 4);
        match update {
            Some((operator, operand)) => self.assigned(describe(operator).0, operand),
            None => self.assigned("", value),
        }
    }

    /// Whether `++` and `--` do what adding this step does. A signed variable must not overflow.
    fn is_unit_step(&self, place: &Expr, step: &Expr) -> bool {
        let wraps = matches!(place, Expr::Variable(variable)
            if !matches!(self.variable(*variable).1, CType::Scalar(ty) if ty.is_signed()));
        matches!(*step, Expr::Literal(Literal::Integer { magnitude: 1, is_negative: false, ty, .. })
            if ty == INT || (ty == UINT && wraps))
    }

    fn assigned(&mut self, operator: &str, value: &Expr) {
        self.line.string.extend([" ", operator, "="]);
        self.space_or_break(2);
        self.expr(value, 0);
    }

    /// The arms of a chain from `first` on.
    fn chain(&mut self, chain: &If, first: usize, depth: usize) {
        if let Some(switch) = Switch::of(chain, first).filter(|_| depth < MAX_SWITCH_DEPTH) {
            return self.switch(&switch, chain, first, depth);
        }
        let is_bare = first + 1 == chain.arms.len()
            && is_short(&chain.arms[first].1)
            && (chain.otherwise.is_empty() || is_short(&chain.otherwise));
        for (index, (test, body)) in chain.arms.range(first..).enumerate() {
            self.push(if index == 0 { "if (" } else { "} else if (" });
            self.expr(&test.holds, 0);
            self.addresses.extend(&test.addresses.0);
            self.line(depth, if is_bare { ")" } else { ") {" });
            self.statements(body, depth + 1);
        }
        if !chain.otherwise.is_empty() {
            self.line(depth, if is_bare { "else" } else { "} else {" });
            self.statements(&chain.otherwise, depth + 1);
        }
        if !is_bare {
            self.line(depth, "}");
        }
    }

    fn switch(&mut self, switch: &Switch, chain: &If, first: usize, depth: usize) {
        let rest = first + switch.cases.len();
        self.addresses.extend(chain.arms.range(first..rest).flat_map(|arm| &arm.0.addresses.0));
        self.push("switch (");
        self.expr(switch.subject, 0);
        self.line(depth, ") {");
        for (numbers, (_, body)) in switch.cases.iter().zip(chain.arms.range(first..)) {
            for (index, number) in numbers.iter().enumerate() {
                if index > 0 {
                    self.end_line(depth);
                }
                write!(self, "case {number}:");
            }
            self.case_body(body, !body.last().is_some_and(Statement::jumps), depth);
        }
        if rest < chain.arms.len() {
            self.line(depth, "default:");
            self.chain(chain, rest, depth + 1);
        } else if !chain.otherwise.is_empty() {
            self.push("default:");
            self.case_body(&chain.otherwise, false, depth);
        }
        self.line(depth, "}");
    }

    fn case_body(&mut self, body: &[Statement], needs_break: bool, depth: usize) {
        let has_scope = body.iter().any(|it| matches!(it, Statement::Declare(..)));
        self.line(depth, if has_scope { " {" } else { "" });
        self.statements(body, depth + 1);
        if needs_break {
            self.line(depth + 1, "break;");
        }
        if has_scope {
            self.line(depth, "}");
        }
    }

    fn repeat(&mut self, repeat: &Loop, depth: usize) {
        if let Some(test) = &repeat.after {
            self.line(depth, "do {");
            self.statements(&repeat.body, depth + 1);
            self.push("} while (");
            self.expr(test, 1);
            self.addresses.extend(&repeat.addresses.0);
            return self.line(depth, ");");
        }
        match (&repeat.before, &repeat.step) {
            (Some(test), Some(step)) => {
                self.push("for (");
                repeat.start.iter().for_each(|start| self.simple(start));
                self.push(";");
                self.space_or_break(0);
                self.expr(test, 1);
                self.push(";");
                self.space_or_break(0);
                self.simple(step);
            }
            (Some(test), None) => {
                self.push("while (");
                self.expr(test, 1);
            }
            (None, _) => self.push("for (;;"),
        }
        let is_bare = is_short(&repeat.body);
        self.addresses.extend(&repeat.addresses.0);
        self.line(depth, if is_bare { ")" } else { ") {" });
        self.statements(&repeat.body, depth + 1);
        if !is_bare {
            self.line(depth, "}");
        }
    }
}

/// Whether a body can do without braces.
fn is_short(body: &[Statement]) -> bool {
    use Statement::{Assign, Break, Continue, Evaluate, Goto, Return};
    matches!(body, [Assign(..) | Evaluate(..) | Break | Continue | Return(..) | Goto(_)])
}
