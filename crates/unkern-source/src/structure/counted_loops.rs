//! Moves a counter's first value and its step into the head of a loop that tests it.
//!
//! The step of a `for` runs after each pass of the body, so no `continue` may have skipped it, and it
//! may read nothing that the body declares.

use rustc_hash::FxHashMap;

use crate::tree::{Expr, Loop, Statement, Variable};

/// Runs after variables are declared.
pub fn form_for_loops(statements: &mut Vec<Statement>) {
    let is_counted =
        |it: &Statement| matches!(it, Statement::Loop(repeat) if counter_of(repeat).is_some());
    let Some(first) = statements.iter().position(is_counted) else {
        return statements.iter_mut().for_each(|it| it.visit_bodies_mut(form_for_loops));
    };
    let mut last_mentions = FxHashMap::default();
    for (index, statement) in statements.iter().enumerate().skip(first) {
        statement.visit_variables(&mut |variable| _ = last_mentions.insert(variable, index));
    }
    let all = std::mem::replace(statements, Vec::with_capacity(statements.len()));
    for (index, mut statement) in all.into_iter().enumerate() {
        statement.visit_bodies_mut(form_for_loops);
        if let Statement::Loop(repeat) = &mut statement
            && let Some(counter) = counter_of(repeat)
        {
            repeat.step = repeat.body.pop();
            bring_start_last(statements, counter);
            repeat.start = statements.pop_if(|last| match last {
                Statement::Declare(declared, Some(_), _) => {
                    *declared == counter && last_mentions[&counter] == index
                }
                Statement::Assign(place, ..) => *place == Expr::Variable(counter),
                _ => false,
            });
        }
        statements.push(statement);
    }
}

/// The variable that a loop tests first and steps last.
fn counter_of(repeat: &Loop) -> Option<Variable> {
    let Statement::Assign(Expr::Variable(counter), next, _) = repeat.body.last()? else {
        return None;
    };
    let is_in_the_way = |inner: &Statement| match inner {
        Statement::Declare(local, ..) => next.reads(*local),
        _ => matches!(inner, Statement::Label(_)),
    };
    let fits = repeat.before.as_ref()?.reads(*counter)
        && next.reads(*counter)
        && !repeat.continues()
        && !repeat.body.iter().any(is_in_the_way);
    fits.then_some(*counter)
}

/// Moves a counter's start past the declarations that follow it, which do not mention it.
fn bring_start_last(statements: &mut [Statement], counter: Variable) {
    let is_start = |statement: &Statement| match statement {
        Statement::Declare(variable, Some(value), _) => *variable == counter && value.is_fixed(),
        _ => false,
    };
    let is_passable = |statement: &Statement| {
        let mut is_passable = matches!(statement, Statement::Declare(..) | Statement::Assign(..));
        if is_passable {
            statement.visit_variables(&mut |variable| is_passable &= variable != counter);
        }
        is_passable && !is_start(statement)
    };
    if let Some(start) = statements.iter().rposition(|it| !is_passable(it))
        && is_start(&statements[start])
    {
        statements[start..].rotate_left(1);
    }
}
