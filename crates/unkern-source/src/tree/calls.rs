//! Writes a call where its result is used, if that is the next statement and nothing else happens there.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::{Expr, Statement, Variable, take_all};

/// `results` are the variables that calls set, each with the cast that gives a call its type.
pub(crate) fn inline_calls(
    body: &mut Vec<Statement>,
    results: &FxHashMap<Variable, Option<String>>,
) {
    let mut mentions = SecondaryMap::new();
    count(body, &mut mentions);
    inline(body, &|variable| results.get(&variable).filter(|_| mentions[variable] == 2));
}

fn count(statements: &[Statement], mentions: &mut SecondaryMap<Variable, u32>) {
    for statement in statements {
        statement.expressions().for_each(|it| it.visit_variables(&mut |it| mentions[it] += 1));
        statement.bodies().for_each(|body| count(body, mentions));
    }
}

fn inline<'a>(
    statements: &mut Vec<Statement>,
    cast_of: &impl Fn(Variable) -> Option<&'a Option<String>>,
) {
    for mut statement in take_all(statements) {
        statement.bodies_mut().for_each(|body| inline(body, cast_of));
        if let Some(Statement::Assign(Expr::Variable(result), call, own)) = statements.last()
            && let Some(cast) = cast_of(*result)
        {
            let call = cast.iter().fold(call.clone(), Expr::cast);
            let is_placed = match &mut statement {
                Statement::Assign(place, ..) if !is_inert_place(place) => false,
                Statement::Assign(_, value, addresses)
                | Statement::Evaluate(value, addresses)
                | Statement::Give(value, addresses) => {
                    place(value, *result, &call) && {
                        addresses.0.extend(&own.0);
                        true
                    }
                }
                _ => false,
            };
            statements.truncate(statements.len() - usize::from(is_placed));
        }
        statements.push(statement);
    }
}

/// Whether no call can change an expression's value, and it does nothing.
fn is_inert(expr: &Expr) -> bool {
    match expr {
        Expr::Prefix("&", place) => is_inert_place(place),
        Expr::Memory(_) | Expr::Index(_) | Expr::Member(..) | Expr::Prefix("*", _) => false,
        Expr::Call(..) | Expr::Apply(_) => false,
        _ => expr.parts().iter().all(is_inert),
    }
}

fn is_inert_place(place: &Expr) -> bool {
    place.parts().iter().all(is_inert)
}

/// Puts a call in the place of a variable, if that is evaluated once and before all that matters.
fn place(expr: &mut Expr, variable: Variable, call: &Expr) -> bool {
    let parts: &mut [Expr] = match expr {
        Expr::Variable(own) if *own == variable => {
            *expr = call.clone();
            return true;
        }
        Expr::Binary("&&" | "||", _) => return false,
        // A name in capitals is a macro's.
        Expr::Call(name, _) if !name.contains(char::is_lowercase) => return false,
        Expr::Cast(_, inner) | Expr::Prefix(_, inner) => std::slice::from_mut(inner),
        Expr::Binary(_, pair) | Expr::Index(pair) => &mut **pair,
        Expr::Call(_, parts) | Expr::Apply(parts) => parts,
        _ => return false,
    };
    let Some(at) = parts.iter().position(|it| it.reads(variable)) else { return false };
    parts.iter().enumerate().all(|it| it.0 == at || is_inert(it.1))
        && place(&mut parts[at], variable, call)
}
