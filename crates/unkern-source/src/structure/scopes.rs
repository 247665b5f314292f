//! Declares each variable at its first use, in the smallest scope that holds all its uses.

use cranelift_entity::SecondaryMap;

use crate::tree::{Addresses, Expr, Part, Statement, Variable};

/// A statement's list, by its number in preorder, and its index there.
type Position = (usize, usize);

/// `initial` gives the value of a variable that may be read before it is assigned. Such a one is
/// declared in the outermost list and before any label, so that no jump initialises it again. With
/// `at_top` all are at that list's start. Gives the variables in
/// order of first use.
pub fn declare_variables(
    body: &mut Vec<Statement>,
    at_top: bool,
    initial: &dyn Fn(Variable) -> Option<Expr>,
) -> Vec<Variable> {
    let mut scopes = Scopes::default();
    scopes.visit(body, (0, 0));
    let position = |variable: Variable| {
        let first = scopes.positions[variable].filter(|_| !at_top).unwrap_or((0, 0));
        let earliest = [first].into_iter().chain(scopes.first_label);
        let outermost = earliest.map(|it| scopes.around(it, |list| list == 0)).min();
        outermost.filter(|_| initial(variable).is_some()).unwrap_or(first)
    };
    let mut declarations: Vec<_> = scopes.order.iter().map(|&it| (position(it), it)).collect();
    declarations.sort_by_key(|it| it.0);
    insert(body, &mut 0, &mut &declarations[..], initial);
    scopes.order
}

#[derive(Default)]
struct Scopes {
    /// For each list, the statement that holds it, and whether the walk is inside it.
    lists: Vec<(Position, bool)>,
    /// For each variable, the first statement that holds a use, in the innermost list that holds all.
    positions: SecondaryMap<Variable, Option<Position>>,
    order: Vec<Variable>,
    first_label: Option<Position>,
}

impl Scopes {
    fn visit(&mut self, statements: &[Statement], parent: Position) {
        let list = self.lists.len();
        self.lists.push((parent, true));
        for (index, statement) in statements.iter().enumerate() {
            if matches!(statement, Statement::Label(..)) {
                self.first_label.get_or_insert((list, index));
            }
            statement.visit_parts(|part| match part {
                Part::Expr(expr) => expr.visit_variables(&mut |it| self.mention(it, (list, index))),
                Part::Body(body) => self.visit(body, (list, index)),
            });
        }
        self.lists[list].1 = false;
    }

    fn mention(&mut self, variable: Variable, here: Position) {
        let known = self.positions[variable];
        self.order.extend(known.is_none().then_some(variable));
        self.positions[variable] =
            Some(self.around(known.unwrap_or(here), |list| self.lists[list].1));
    }

    /// The statement that is or holds this one, in the innermost list that `fits`.
    fn around(&self, mut position: Position, fits: impl Fn(usize) -> bool) -> Position {
        while !fits(position.0) {
            position = self.lists[position.0].0;
        }
        position
    }
}

/// `declarations` are those of this list and the later ones, in order.
fn insert(
    statements: &mut Vec<Statement>,
    lists: &mut usize,
    declarations: &mut &[(Position, Variable)],
    initial: &dyn Fn(Variable) -> Option<Expr>,
) {
    let count = declarations.iter().take_while(|it| it.0.0 == *lists).count();
    let mut own = declarations.split_off(..count).unwrap_or_default().iter().peekable();
    *lists += 1;
    for statement in statements.iter_mut() {
        statement.visit_bodies_mut(|body| insert(body, lists, declarations, initial));
    }
    if count == 0 {
        return;
    }
    let all = std::mem::replace(statements, Vec::with_capacity(statements.len() + count / 2));
    for (index, mut statement) in all.into_iter().enumerate() {
        while let Some(&(_, variable)) = own.next_if(|it| it.0.1 == index) {
            match statement {
                Statement::Assign(Expr::Variable(assigned), value, addresses)
                    if assigned == variable && !value.reads(variable) =>
                {
                    statement = Statement::Declare(variable, Some(value), addresses);
                }
                _ => statements.push(Statement::Declare(
                    variable,
                    initial(variable),
                    Addresses::NONE,
                )),
            }
        }
        statements.push(statement);
    }
}
