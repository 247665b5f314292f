//! Builds the tree from its outline, in the forms that a person would have written.
//!
//! Lists are finished from the innermost out, so no step recurses. Each carries its size, and the
//! shorter of two is moved into the longer, which keeps a long run of early returns linear.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use super::layout::{FlatStatement, Outline};
use crate::tree::{Addresses, Expr, INT, If, Label, Literal, Loop, Part, Statement, Test, UnaryOp};

/// An `if` around this many levels of statements is written with `goto`. With the most loops and
/// `switch`es around those, the braces nest less than the 256 deep that clang takes.
const MAX_DEPTH: usize = 160;

/// Finished statements, with what would otherwise have to be counted at each level.
#[derive(Default)]
struct Body {
    statements: VecDeque<Statement>,
    /// The number of statements, with those inside others.
    size: usize,
    /// How many levels of statements stand inside them.
    depth: usize,
    /// Whether control never gets past the last.
    jumps: bool,
}

impl Body {
    fn push(&mut self, statement: Statement) {
        (self.size, self.jumps) = (self.size + size(&statement), statement.jumps());
        self.statements.push_back(statement);
    }

    fn append(&mut self, mut later: Self) {
        self.jumps = if later.is_empty() { self.jumps } else { later.jumps };
        (self.size, self.depth) = (self.size + later.size, self.depth.max(later.depth));
        if self.statements.len() < later.statements.len() {
            std::mem::swap(&mut self.statements, &mut later.statements);
            later.statements.into_iter().rev().for_each(|it| self.statements.push_front(it));
        } else {
            self.statements.append(&mut later.statements);
        }
    }

    fn is_empty(&self) -> bool {
        self.statements.is_empty()
    }

    fn only(&mut self) -> Option<&mut Statement> {
        if self.statements.len() == 1 { self.statements.front_mut() } else { None }
    }

    fn only_if(&mut self) -> Option<&mut If> {
        if let Statement::If(chain) = self.only()? { Some(chain) } else { None }
    }
}

fn size(statement: &Statement) -> usize {
    let mut total = if let Statement::If(chain) = statement { chain.arms.len() } else { 1 };
    statement.visit_parts(|part| {
        if let Part::Body(body) = part {
            total += body.iter().map(size).sum::<usize>();
        }
    });
    total
}

pub fn simplify(Outline { mut lists, targets, label_count }: Outline) -> Vec<Statement> {
    let mut bodies: Vec<Body> = lists.iter().map(|_| Body::default()).collect();
    let mut builder = TreeBuilder { label_count };
    while let Some(pieces) = lists.pop() {
        let mut out = Body { statements: VecDeque::with_capacity(pieces.len()), ..Body::default() };
        let mut take = |list: usize| std::mem::take(&mut bodies[list]);
        for piece in pieces {
            match piece {
                FlatStatement::Plain(Statement::Label(label)) if !targets.contains(label) => {}
                FlatStatement::Plain(statement) => out.push(statement),
                FlatStatement::If(test, arms) => {
                    builder.branch(test, arms.map(&mut take), &mut out)
                }
                FlatStatement::Switch(tests, arms) => {
                    let (rest, cases) =
                        (take(arms[tests.len()]), tests.into_iter().zip(arms).rev());
                    out.append(
                        cases.fold(rest, |rest, (test, arm)| builder.nest(test, take(arm), rest)),
                    );
                }
                FlatStatement::Loop(body) => repeat(take(body), &mut out),
            }
        }
        bodies[lists.len()] = out;
    }
    bodies.swap_remove(0).statements.into()
}

struct TreeBuilder {
    label_count: u32,
}

impl TreeBuilder {
    fn branch(&mut self, mut test: Test, [mut yes, mut no]: [Body; 2], out: &mut Body) {
        hoist_shared_starts(&test, &mut yes, &mut no, out)
            .or_else(|| hoist_shared_starts(&test, &mut no, &mut yes, out));
        let swaps = match (yes.jumps, no.jumps) {
            (true, true) => no.size < yes.size,
            (false, false) => {
                yes.is_empty()
                    || (yes.only_if().is_some() && !no.is_empty() && no.only_if().is_none())
            }
            (_, only_no_jumps) => only_no_jumps,
        };
        if swaps {
            (test, yes, no) = (test.opposite(), no, yes);
        }
        if let Some(Statement::Assign(place, a, first)) = yes.only()
            && let Some(Statement::Assign(other, b, second)) = no.only()
            && place == other
            && let Some(value) = as_one_value(&test, a, b)
        {
            return out.push(Statement::Assign(
                place.clone(),
                value,
                test.addresses.with(first).with(second),
            ));
        }
        let rest = if yes.jumps { std::mem::take(&mut no) } else { Body::default() };
        if no.is_empty()
            && let Some(inner) = yes.only_if()
            && inner.only_arm().is_some_and(|arm| test.can_join(&arm.0.holds))
        {
            inner.arms[0].0 = test.and(inner.arms[0].0.clone());
            out.append(yes);
        } else if !yes.is_empty() {
            out.append(self.nest(test, yes, no));
        }
        out.append(rest);
    }

    /// `if (test) yes else no`.
    fn nest(&mut self, test: Test, yes: Body, mut no: Body) -> Body {
        let depth = (yes.depth + 1).max(no.depth + usize::from(no.only_if().is_none()));
        if depth > MAX_DEPTH {
            return self.with_gotos(test, yes, no);
        }
        let (size, jumps) = (1 + yes.size + no.size, yes.jumps && no.jumps);
        let arm = (test, yes.statements.into());
        match no.only_if() {
            Some(chain) => chain.arms.push_front(arm),
            None => {
                let chain = If { arms: [arm].into(), otherwise: no.statements.into() };
                no.statements = [Statement::If(chain)].into();
            }
        }
        Body { statements: no.statements, size, depth, jumps }
    }

    fn with_gotos(&mut self, test: Test, yes: Body, no: Body) -> Body {
        let [otherwise, end] = [0, 1].map(|it| Label::from_u32(self.label_count + it));
        self.label_count += 2;
        let (mut out, needs_end) = (Body::default(), !no.is_empty() && !yes.jumps);
        out.push(Statement::when(test.opposite(), vec![Statement::Goto(otherwise)]));
        out.append(yes);
        needs_end.then(|| out.push(Statement::Goto(end)));
        out.push(Statement::Label(otherwise));
        out.append(no);
        needs_end.then(|| out.push(Statement::Label(end)));
        out
    }
}

/// A choice between two truths, or between a truth or zero and what is loaded. Any other literal
/// could change its value on the way to the other side's type.
fn as_one_value(test: &Test, yes: &Expr, no: &Expr) -> Option<Expr> {
    fn loads(expr: &Expr) -> bool {
        matches!(expr, Expr::Index(_) | Expr::Unary(UnaryOp::Deref, _))
            || expr.parts().iter().any(loads)
    }
    let (test, value, literal) = match (yes, no) {
        (_, Expr::Literal(literal)) => (test.clone(), yes, literal),
        (Expr::Literal(literal), _) => (test.clone().opposite(), no, literal),
        _ => return None,
    };
    let is_short = loads(value) && !matches!(value, Expr::Conditional(_)) && test.can_join(value);
    let truth = || Test::plain(value.clone());
    match (value, literal) {
        (Expr::Literal(Literal::Bool(a)), Literal::Bool(b)) if a == b => Some(value.clone()),
        (Expr::Literal(Literal::Bool(true)), Literal::Bool(_)) => Some(test.holds),
        (Expr::Literal(Literal::Bool(false)), Literal::Bool(_)) => Some(test.fails),
        _ if !is_short => None,
        (_, Literal::Bool(false)) => Some(test.and(truth()).holds),
        (_, Literal::Bool(true)) => Some(test.opposite().or(truth()).holds),
        (_, Literal::Integer { magnitude: 0, ty: INT, .. } | Literal::Float { bits: 0, .. }) => {
            Some(Expr::conditional(test.holds, value.clone(), Expr::Literal(literal.clone())))
        }
        _ => None,
    }
}

/// Moves ahead of a branch an arm that only gives variables the first values that the other arm
/// gives them too.
fn hoist_shared_starts(
    test: &Test,
    short: &mut Body,
    long: &mut Body,
    out: &mut Body,
) -> Option<()> {
    let start_of = |statement: &Statement| match statement {
        Statement::Assign(Expr::Variable(variable), value, _) if value.is_fixed() => {
            Some(*variable).filter(|&it| !test.holds.reads(it))
        }
        _ => None,
    };
    let starts = short.statements.iter().map(|it| Some((start_of(it)?, it)));
    let mut unmatched: FxHashMap<_, _> = starts.collect::<Option<_>>()?;
    (!short.is_empty() && unmatched.len() == short.statements.len()).then_some(())?;
    let (mut repeated, mut is_alike) = (FxHashSet::default(), true);
    let assignments = long.statements.iter().take_while(|it| matches!(it, Statement::Assign(..)));
    for (index, statement) in assignments.enumerate() {
        // The first mention of each variable must be the same assignment.
        statement.visit_variables(&mut |variable| {
            if let Some(start) = unmatched.remove(&variable) {
                is_alike &= start == statement;
                repeated.insert(index);
            }
        });
    }
    (is_alike && unmatched.is_empty()).then_some(())?;
    let mut indices = 0..;
    long.statements.retain(|_| indices.next().is_some_and(|it| !repeated.contains(&it)));
    long.size -= repeated.len();
    out.append(std::mem::take(short));
    Some(())
}

/// The condition under which a loop goes on, if the statement does nothing but leave it otherwise.
fn exit_test(statement: Option<&Statement>) -> Option<(Option<Expr>, Addresses)> {
    let Statement::If(chain) = statement? else { return None };
    let (test, _) = chain.only_arm().filter(|arm| arm.1 == [Statement::Break])?;
    Some((Some(test.fails.clone()), test.addresses.clone()))
}

/// Takes out the assignments before a loop's only `break`. They can as well follow the loop.
fn take_only_exit(body: &mut [Statement]) -> Vec<Statement> {
    let is_only = body.iter().map(|it| it.count_jumps(&Statement::Break)).sum::<usize>() == 1;
    for statement in body.iter_mut().filter(|_| is_only) {
        if let Statement::If(If { arms, .. }) = statement
            && let [before @ .., Statement::Break] = &arms[0].1[..]
            && before.iter().all(|statement| matches!(statement, Statement::Assign(..)))
        {
            let count = before.len();
            return arms[0].1.drain(..count).collect();
        }
    }
    Vec::new()
}

/// A loop, with its test at the top or at the bottom if it has one there.
fn repeat(body: Body, out: &mut Body) {
    let mut repeat = Loop { body: body.statements.into(), ..Loop::default() };
    let afterward = take_only_exit(&mut repeat.body);
    if let Some(test) = exit_test(repeat.body.first()) {
        (repeat.before, repeat.addresses) = test;
        repeat.body.remove(0);
    } else if let Some(test) = exit_test(repeat.body.last()).filter(|_| !repeat.continues()) {
        (repeat.after, repeat.addresses) = test;
        repeat.body.pop();
    }
    out.depth = out.depth.max(body.depth + 1);
    out.push(Statement::Loop(Box::new(repeat)));
    afterward.into_iter().for_each(|statement| out.push(statement));
}
