//! Writes a call where its result is used, if that is the next statement and nothing else happens there.

use std::rc::Rc;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use crate::tree::{BinaryOp, CType, Callee, Expr, Helper, Statement, UnaryOp, Variable};

/// A call that is this deep keeps its variable, so that a chain of calls cannot nest without end.
const MAX_DEPTH: usize = 48;

/// `results` are the variables that calls set, each with the cast that gives a call its type.
pub fn inline_calls(body: &mut Vec<Statement>, mut results: FxHashMap<Variable, Option<CType>>) {
    if !results.is_empty() {
        let mut mentions: SecondaryMap<Variable, u32> = SecondaryMap::new();
        body.iter().for_each(|it| it.visit_variables(&mut |variable| mentions[variable] += 1));
        results.retain(|&variable, _| mentions[variable] == 2);
        inline(body, &results);
    }
}

fn inline(statements: &mut Vec<Statement>, results: &FxHashMap<Variable, Option<CType>>) {
    for mut statement in std::mem::replace(statements, Vec::with_capacity(statements.len())) {
        statement.visit_bodies_mut(|body| inline(body, results));
        if let Some(Statement::Assign(Expr::Variable(result), call, own)) = statements.last()
            && let Some(cast) = results.get(result).filter(|_| call.depth() < MAX_DEPTH)
            && !matches!(&statement, Statement::Assign(place, ..) if !is_inert_place(place))
            && let Statement::Assign(_, value, addresses)
            | Statement::Evaluate(value, addresses)
            | Statement::Return(Some(value), addresses) = &mut statement
            && let Some(place) = first_evaluated(value, *result)
        {
            *place = cast.iter().copied().fold(call.clone(), Expr::cast);
            addresses.0.extend(&own.0);
            statements.pop();
        }
        statements.push(statement);
    }
}

/// Whether no call can change an expression's value, and it does nothing.
fn is_inert(expr: &Expr) -> bool {
    match expr {
        Expr::Unary(UnaryOp::AddressOf, place) => is_inert_place(place),
        Expr::Object(_) => expr.is_fixed(),
        Expr::Index(_) | Expr::Member(_) | Expr::Unary(UnaryOp::Deref, _) | Expr::Call(_) => false,
        _ => expr.parts().iter().all(is_inert),
    }
}

fn is_inert_place(place: &Expr) -> bool {
    place.parts().iter().all(is_inert)
}

/// A macro may evaluate an operand twice, and any name in capitals may be one's.
fn may_be_macro(callee: &Callee) -> bool {
    match callee {
        Callee::Function(name) => !name.contains(char::is_lowercase),
        _ => *callee == Callee::Helper(Helper::RoomFor.into()),
    }
}

/// The mention of a variable, if that is evaluated once and before all that matters.
fn first_evaluated(expr: &mut Expr, variable: Variable) -> Option<&mut Expr> {
    if *expr == Expr::Variable(variable) {
        return Some(expr);
    }
    let at = expr.parts().iter().position(|it| it.reads(variable))?;
    expr.parts().iter().enumerate().all(|it| it.0 == at || is_inert(it.1)).then_some(())?;
    let part = match expr {
        Expr::Binary(BinaryOp::And | BinaryOp::Or, _) => return None,
        Expr::Cast(_, inner) | Expr::Unary(_, inner) => Rc::make_mut(inner),
        Expr::Binary(_, pair) | Expr::Index(pair) => &mut Rc::make_mut(pair)[at],
        Expr::Call(call) => {
            Some(Rc::make_mut(call)).filter(|it| !may_be_macro(&it.0))?.1.get_mut(at)?
        }
        _ => return None,
    };
    first_evaluated(part, variable)
}
