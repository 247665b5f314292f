//! Writes a call where its result is used, if that is the next statement and nothing else happens there.

use std::rc::Rc;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use crate::tree::{BinaryOp, CType, Callee, Expr, FLOAT, Helper, Statement, UnaryOp, Variable};

/// A call that is this deep keeps its variable, so that a chain of calls cannot nest without end.
const MAX_DEPTH: usize = 48;

/// The same for one that reads as well by itself.
const MAX_FORMULA_DEPTH: usize = 7;

pub struct CallResult {
    /// What gives the call its variable's type.
    pub cast: Option<CType>,
    /// Whether the callee touches no memory, so that it may pass loads and its like.
    pub is_formula: bool,
}

/// `results` are the variables that calls set.
pub fn inline_calls(body: &mut Vec<Statement>, mut results: FxHashMap<Variable, CallResult>) {
    if !results.is_empty() {
        let mut mentions: SecondaryMap<Variable, u32> = SecondaryMap::new();
        body.iter().for_each(|it| it.visit_variables(&mut |variable| mentions[variable] += 1));
        results.retain(|&variable, _| mentions[variable] == 2);
        inline(body, &mut results);
    }
}

fn inline(statements: &mut Vec<Statement>, results: &mut FxHashMap<Variable, CallResult>) {
    for mut statement in std::mem::replace(statements, Vec::with_capacity(statements.len())) {
        statement.visit_bodies_mut(|body| inline(body, results));
        while let Some(Statement::Assign(Expr::Variable(result), call, own)) = statements.last()
            && let Some(&CallResult { cast, is_formula }) = results.get(result)
            && call.depth() < if is_formula { MAX_FORMULA_DEPTH } else { MAX_DEPTH }
            && !matches!(&statement, Statement::Assign(place, ..) if !is_formula && !is_inert_place(place))
            && let Statement::Assign(_, value, addresses)
            | Statement::Evaluate(value, addresses)
            | Statement::Return(Some(value), addresses) = &mut statement
            && let Some(place) = first_evaluated(value, *result, is_formula)
        {
            let whole = cast.iter().copied().fold(call.clone(), Expr::cast);
            *place = match (place.as_call(), call.as_call()) {
                (Some((Callee::FloatBits(FLOAT), _)), Some((Callee::FloatBits(_), [float])))
                    if is_formula =>
                {
                    float.clone()
                }
                (Some((Callee::FloatBits(to), _)), _) => whole.float_bits(*to),
                _ => whole,
            };
            addresses.0.extend(&own.0);
            statements.pop();
            if !is_formula {
                // A formula that holds such a call is one no more.
                if let Statement::Assign(Expr::Variable(outer), ..) = statement {
                    results.entry(outer).and_modify(|it| it.is_formula = false);
                }
                break;
            }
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

/// The mention of a variable, with any cast of its bits, if that is evaluated once and before all that matters.
fn first_evaluated(expr: &mut Expr, variable: Variable, is_formula: bool) -> Option<&mut Expr> {
    let is_cast = matches!(expr.as_call(), Some((Callee::FloatBits(_), [it])) if *it == Expr::Variable(variable));
    if *expr == Expr::Variable(variable) || is_cast {
        return Some(expr);
    }
    let at = expr.parts().iter().position(|it| it.reads(variable))?;
    expr.parts()
        .iter()
        .enumerate()
        .all(|it| it.0 == at || is_formula || is_inert(it.1))
        .then_some(())?;
    let part = match expr {
        Expr::Binary(BinaryOp::And | BinaryOp::Or, _) => return None,
        Expr::Cast(_, inner) | Expr::Unary(_, inner) => Rc::make_mut(inner),
        Expr::Binary(_, pair) | Expr::Index(pair) => &mut Rc::make_mut(pair)[at],
        Expr::Call(call) => {
            Some(Rc::make_mut(call)).filter(|it| !may_be_macro(&it.0))?.1.get_mut(at)?
        }
        _ => return None,
    };
    first_evaluated(part, variable, is_formula)
}
