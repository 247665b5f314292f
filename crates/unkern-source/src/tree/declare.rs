//! Declares each variable at its first use, in the smallest scope that holds all its uses.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

use super::{Addresses, Expr, Statement, Variable, take_all};

/// A statement: the number of each list around it, from the outside in, with its index there.
type Path = Vec<(usize, usize)>;

/// `initial` gives the value of a variable that may be read before it is assigned. Such a one is
/// declared at the top, as all are if `at_top` is set. Gives the variables in order of first use.
pub(crate) fn declare(
    body: &mut Vec<Statement>,
    at_top: bool,
    initial: &dyn Fn(Variable) -> Option<Expr>,
) -> Vec<Variable> {
    let mut scopes = Scopes::default();
    scopes.visit(body, &mut Path::new());
    let mut declarations: FxHashMap<(usize, usize), Vec<Variable>> = FxHashMap::default();
    for &variable in &scopes.order {
        let path = &scopes.paths[variable];
        let place = if at_top {
            (0, 0)
        } else if initial(variable).is_some() {
            path[0]
        } else {
            path[path.len() - 1]
        };
        declarations.entry(place).or_default().push(variable);
    }
    insert(body, &mut 0, &mut declarations, initial);
    scopes.order
}

#[derive(Default)]
struct Scopes {
    lists: usize,
    /// For each variable, the first statement that holds a use, in the innermost list that holds all.
    paths: SecondaryMap<Variable, Path>,
    order: Vec<Variable>,
}

impl Scopes {
    fn visit(&mut self, statements: &[Statement], path: &mut Path) {
        let list = self.lists;
        self.lists += 1;
        for (index, statement) in statements.iter().enumerate() {
            path.push((list, index));
            statement.expressions().for_each(|expr| {
                expr.visit_variables(&mut |variable| self.mention(variable, path))
            });
            statement.bodies().for_each(|body| self.visit(body, path));
            path.pop();
        }
    }

    fn mention(&mut self, variable: Variable, path: &Path) {
        let known = &mut self.paths[variable];
        if known.is_empty() {
            self.order.push(variable);
            known.clone_from(path);
        }
        let shared = known.iter().zip(path).take_while(|(a, b)| a.0 == b.0).count();
        known.truncate(shared);
    }
}

fn insert(
    statements: &mut Vec<Statement>,
    lists: &mut usize,
    declarations: &mut FxHashMap<(usize, usize), Vec<Variable>>,
    initial: &dyn Fn(Variable) -> Option<Expr>,
) {
    let list = *lists;
    *lists += 1;
    for (index, mut statement) in take_all(statements).into_iter().enumerate() {
        statement.bodies_mut().for_each(|body| insert(body, lists, declarations, initial));
        for variable in declarations.remove(&(list, index)).unwrap_or_default() {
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
