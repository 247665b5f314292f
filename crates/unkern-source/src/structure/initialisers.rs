//! Splits a declaration from its initialiser where a `goto` enters its scope, as C++ demands.
//!
//! Only jumps forward matter. Where a jump back may enter a scope, all variables are declared at the top.

use rustc_hash::FxHashSet;

use crate::tree::{Addresses, Expr, Label, Part, Statement};

pub fn split_passed_initialisers(body: &mut Vec<Statement>) {
    split(body, &mut FxHashSet::default());
}

/// `aims` are the labels of all `goto`s so far.
fn split(statements: &mut Vec<Statement>, aims: &mut FxHashSet<Label>) {
    // Each label with the index of the statement that holds it, the last first.
    let mut ahead = Vec::new();
    for (index, statement) in statements.iter().enumerate().rev() {
        visit_labels(statement, &mut |label| ahead.push((index, label)));
    }
    for (index, mut statement) in std::mem::take(statements).into_iter().enumerate() {
        while ahead.pop_if(|it| it.0 < index).is_some() {}
        let (declaration, scope) = match &mut statement {
            Statement::Loop(repeat) => {
                (repeat.start.as_mut(), &ahead[ahead.partition_point(|it| it.0 > index)..])
            }
            other => (Some(other), &ahead[..]),
        };
        if let Some(declaration) = declaration
            && let Statement::Declare(variable, Some(value), addresses) = declaration
            && scope.iter().any(|it| aims.contains(&it.1))
        {
            statements.push(Statement::Declare(*variable, None, Addresses::NONE));
            *declaration =
                Statement::Assign(Expr::Variable(*variable), value.clone(), addresses.clone());
        }
        if let Statement::Goto(label) = statement {
            aims.insert(label);
        }
        statement.visit_bodies_mut(|body| split(body, aims));
        statements.push(statement);
    }
}

fn visit_labels(statement: &Statement, visit: &mut impl FnMut(Label)) {
    if let Statement::Label(label) = statement {
        visit(*label);
    }
    statement.visit_parts(|part| {
        if let Part::Body(body) = part {
            body.iter().for_each(|inner| visit_labels(inner, visit));
        }
    });
}
