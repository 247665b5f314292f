//! Rewrites the tree toward what a person would have written.

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::Block;

use super::cases::Cases;
use super::{Addresses, Expr, Loop, Statement, size, take_all};

pub(crate) fn polish(body: &mut Vec<Statement>) {
    let mut targets = FxHashSet::default();
    collect_targets(body, &mut targets);
    tidy(body, &targets);
}

fn collect_targets(statements: &[Statement], targets: &mut FxHashSet<Block>) {
    for statement in statements {
        if let Statement::Goto(target) = statement {
            targets.insert(*target);
        }
        statement.bodies().for_each(|body| collect_targets(body, targets));
    }
}

fn tidy(statements: &mut Vec<Statement>, targets: &FxHashSet<Block>) {
    for mut statement in take_all(statements) {
        // Only a `switch` has its tests right inside each other, with no labels between.
        if let Some(count) = Cases::of(&statement).map(|it| it.tests.len()) {
            tidy_cases(&mut statement, count, targets);
            statements.push(statement);
            continue;
        }
        statement.bodies_mut().for_each(|body| tidy(body, targets));
        match statement {
            Statement::Label(block) if !targets.contains(&block) => {}
            Statement::If(test, yes, no) => branch(test, yes, no, statements),
            Statement::Loop(mut repeat) => {
                let afterward = take_only_exit(&mut repeat.body);
                statements.push(Statement::Loop(shape_loop(repeat)));
                statements.extend(afterward);
            }
            other => statements.push(other),
        }
    }
}

fn tidy_cases(chain: &mut Statement, count: usize, targets: &FxHashSet<Block>) {
    let Statement::If(_, case, rest) = chain else { return };
    tidy(case, targets);
    if count > 1 { tidy_cases(&mut rest[0], count - 1, targets) } else { tidy(rest, targets) }
}

fn branch(
    mut test: super::Test,
    mut yes: Vec<Statement>,
    mut no: Vec<Statement>,
    out: &mut Vec<Statement>,
) {
    if let Some(starts) =
        shared_starts(&test, &mut yes, &mut no).or_else(|| shared_starts(&test, &mut no, &mut yes))
    {
        out.extend(starts);
    }
    let jumps = |arm: &[Statement]| arm.last().is_some_and(Statement::jumps);
    let is_chain = |arm: &[Statement]| matches!(arm, [Statement::If(..)]);
    let swaps = match (jumps(&yes), jumps(&no)) {
        (true, true) => size(&no) < size(&yes),
        (false, false) => yes.is_empty() || (is_chain(&yes) && !no.is_empty() && !is_chain(&no)),
        (_, only_no_jumps) => only_no_jumps,
    };
    if swaps {
        (test, yes, no) = (test.opposite(), no, yes);
    }
    if let ([Statement::Assign(place, a, first)], [Statement::Assign(other, b, second)]) =
        (&yes[..], &no[..])
        && place == other
        && let Some(value) = as_one_value(&test, a, b)
    {
        let addresses = [&test.addresses.0[..], &first.0, &second.0].concat();
        return out.push(Statement::Assign(place.clone(), value, Addresses(addresses)));
    }
    if yes.is_empty() {
        return;
    }
    let rest = if jumps(&yes) { std::mem::take(&mut no) } else { Vec::new() };
    if no.is_empty() && matches!(&yes[..], [Statement::If(_, _, otherwise)] if otherwise.is_empty())
    {
        let Some(Statement::If(inner, body, _)) = yes.pop() else { unreachable!("matched above") };
        (test, yes) = (test.and(inner), body);
    }
    out.push(Statement::If(test, yes, no));
    out.extend(rest);
}

/// A choice between two truths, or between a truth or zero and what is loaded. Any other literal
/// could change its value on the way to the other side's type.
fn as_one_value(test: &super::Test, yes: &Expr, no: &Expr) -> Option<Expr> {
    fn loads(expr: &Expr) -> bool {
        matches!(expr, Expr::Index(_) | Expr::Prefix("*", _)) || expr.parts().iter().any(loads)
    }
    let (test, value, literal) = match (yes, no) {
        (_, Expr::Text(literal)) => (test.clone(), yes, literal),
        (Expr::Text(literal), _) => (test.clone().opposite(), no, literal),
        _ => return None,
    };
    let is_short = loads(value) && !matches!(value, Expr::Conditional(_));
    let truth = || super::Test::new(value.clone(), value.clone());
    match (value, &literal[..]) {
        (Expr::Text(text), "true" | "false") if text == literal => Some(value.clone()),
        (Expr::Text(text), "false") if text == "true" => Some(test.holds),
        (Expr::Text(text), "true") if text == "false" => Some(test.fails),
        (_, "false") if is_short => Some(test.and(truth()).holds),
        (_, "true") if is_short => Some(test.opposite().or(truth()).holds),
        (_, "0" | "0.0f" | "0.0") if is_short => {
            Some(Expr::Conditional(Box::new([test.holds, value.clone(), Expr::text(literal)])))
        }
        _ => None,
    }
}

/// Takes out an arm that only gives variables the first values that the other arm gives them too.
fn shared_starts(
    test: &super::Test,
    short: &mut Vec<Statement>,
    long: &mut Vec<Statement>,
) -> Option<Vec<Statement>> {
    let place_in_long = |start: &Statement| {
        let Statement::Assign(Expr::Variable(variable), Expr::Text(_), _) = start else {
            return None;
        };
        let is_reached = |statement: &&Statement| matches!(statement, Statement::Assign(..));
        let first = long
            .iter()
            .take_while(is_reached)
            .position(|statement| mentions(std::slice::from_ref(statement), *variable))?;
        (long[first] == *start && !test.holds.reads(*variable)).then_some(first)
    };
    let mut places: Vec<usize> = short.iter().map(place_in_long).collect::<Option<_>>()?;
    places.sort_unstable();
    places.dedup();
    places.into_iter().rev().for_each(|place| _ = long.remove(place));
    Some(std::mem::take(short)).filter(|starts| !starts.is_empty())
}

fn continues(statements: &[Statement]) -> bool {
    statements.iter().any(|statement| match statement {
        Statement::If(_, yes, no) => continues(yes) || continues(no),
        other => *other == Statement::Continue,
    })
}

/// The condition under which a loop goes on, if the statement does nothing but leave it otherwise.
fn exit_test(statement: Option<&Statement>) -> Option<(Expr, Addresses)> {
    match statement? {
        Statement::If(test, yes, no) if *yes == [Statement::Break] && no.is_empty() => {
            Some((test.fails.clone(), test.addresses.clone()))
        }
        _ => None,
    }
}

pub(super) fn breaks(statements: &[Statement]) -> usize {
    let count = |statement: &Statement| match statement {
        Statement::If(_, yes, no) => breaks(yes) + breaks(no),
        other => usize::from(*other == Statement::Break),
    };
    statements.iter().map(count).sum()
}

/// Takes out the assignments before a loop's only `break`. They can as well follow the loop.
fn take_only_exit(body: &mut [Statement]) -> Vec<Statement> {
    let is_only = breaks(body) == 1;
    for statement in body.iter_mut().filter(|_| is_only) {
        if let Statement::If(_, yes, _) = statement
            && let [before @ .., Statement::Break] = &yes[..]
            && before.iter().all(|statement| matches!(statement, Statement::Assign(..)))
        {
            return yes.drain(..yes.len() - 1).collect();
        }
    }
    Vec::new()
}

fn shape_loop(mut repeat: Loop) -> Loop {
    if let Some(test) = exit_test(repeat.body.first()) {
        (repeat.before, repeat.addresses) = (Some(test.0), test.1);
        repeat.body.remove(0);
    } else if let Some(test) = exit_test(repeat.body.last()).filter(|_| !continues(&repeat.body)) {
        (repeat.after, repeat.addresses) = (Some(test.0), test.1);
        repeat.body.pop();
    }
    repeat
}

/// Moves a counter's first value and its step into the head of a loop that tests it. Runs after
/// variables are declared.
pub(crate) fn form_for_loops(statements: &mut Vec<Statement>) {
    let mut last_mentions = FxHashMap::default();
    let is_tested_first =
        |it: &Statement| matches!(it, Statement::Loop(Loop { before: Some(_), .. }));
    if let Some(first) = statements.iter().position(is_tested_first) {
        for (index, statement) in statements.iter().enumerate().skip(first) {
            visit_mentions(statement, &mut |variable| _ = last_mentions.insert(variable, index));
        }
    }
    for (index, mut statement) in take_all(statements).into_iter().enumerate() {
        statement.bodies_mut().for_each(form_for_loops);
        if let Statement::Loop(repeat) = &mut statement
            && let Some(Statement::Assign(Expr::Variable(counter), next, _)) = repeat.body.last()
            && repeat.before.as_ref().is_some_and(|test| test.reads(*counter))
            && next.reads(*counter)
            && !continues(&repeat.body)
            && !repeat.body.iter().any(|inner| {
                matches!(inner, Statement::Label(_))
                    || matches!(inner, Statement::Declare(local, _, _) if next.reads(*local))
            })
        {
            let counter = *counter;
            repeat.step = repeat.body.pop().map(Box::new);
            bring_start_last(statements, counter);
            let starts = match statements.last() {
                Some(Statement::Declare(declared, Some(_), _)) => {
                    *declared == counter && last_mentions[&counter] == index
                }
                Some(Statement::Assign(place, _, _)) => *place == Expr::Variable(counter),
                _ => false,
            };
            repeat.start = if starts { statements.pop().map(Box::new) } else { None };
        }
        statements.push(statement);
    }
}

/// Moves a counter's start past the declarations that follow it, which do not mention it.
fn bring_start_last(statements: &mut [Statement], counter: super::Variable) {
    let is_start = |statement: &Statement| matches!(statement, Statement::Declare(variable, Some(Expr::Text(_)), _) if *variable == counter);
    let is_passable = |statement: &&Statement| {
        matches!(statement, Statement::Declare(..) | Statement::Assign(..))
            && !is_start(statement)
            && !statement.expressions().any(|expr| expr.reads(counter))
    };
    let passed = statements.iter().rev().take_while(is_passable).count();
    if let Some(start) =
        statements.len().checked_sub(passed + 1).filter(|&start| is_start(&statements[start]))
    {
        statements[start..].rotate_left(1);
    }
}

fn visit_mentions(statement: &Statement, visit: &mut impl FnMut(super::Variable)) {
    statement.expressions().for_each(|expr| expr.visit_variables(visit));
    statement.bodies().flatten().for_each(|inner| visit_mentions(inner, visit));
}

fn mentions(statements: &[Statement], variable: super::Variable) -> bool {
    statements.iter().any(|statement| {
        statement.expressions().any(|expr| expr.reads(variable))
            || statement.bodies().any(|body| mentions(body, variable))
    })
}
