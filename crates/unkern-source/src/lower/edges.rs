//! Turns the parallel copy on an edge into assignments.
//!
//! All its copies happen at once, so a variable is assigned only when no other copy still reads it.
//! Where each waits for another, one goes through a temporary that is copied back at the end.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use unkern_ir::{Def, Edge, Origin, Value};

use super::{Lowering, VariableInfo};
use crate::backend::Backend;
use crate::structure::Arm;
use crate::tree::{CType, Expr, Statement, Variable};

struct Copy {
    variable: Variable,
    value: Expr,
    arg: Value,
}

impl<B: Backend> Lowering<'_, B> {
    pub(super) fn arm(&mut self, edge: &Edge) -> Arm {
        let pairs = self.function.blocks[edge.target].params.iter().zip(&edge.args);
        let mut copies: Vec<Copy> =
            pairs.filter_map(|(&param, &arg)| self.copy(param, arg)).collect();
        // Counters go last, where a `for` can take them.
        copies.sort_by_key(|copy| self.counters.contains(self.slots[copy.variable].value));
        let (mut assignments, mut restores) = (Vec::with_capacity(copies.len()), Vec::new());
        for (index, is_still_read) in sequence(&copies) {
            let Copy { mut variable, ref value, arg } = copies[index];
            if is_still_read {
                let slot = VariableInfo {
                    may_be_unset: false,
                    is_temporary: true,
                    ..self.slots[variable]
                };
                let own = std::mem::replace(&mut variable, self.slots.push(slot));
                restores.push(Statement::assign(Expr::Variable(own), Expr::Variable(variable)));
            }
            let addresses = self.addresses(Origin::Unknown, &[arg]);
            assignments.push(Statement::Assign(Expr::Variable(variable), value.clone(), addresses));
        }
        assignments.extend(restores);
        Arm { copies: assignments, target: edge.target }
    }

    /// What gives a parameter its argument, unless it has that already.
    fn copy(&mut self, param: Value, arg: Value) -> Option<Copy> {
        let (own, def) = (self.expr(arg), self.function.def(arg));
        let (variable, ty) =
            self.variable(param, Some(own.1).filter(|_| !matches!(def, Def::Constant(_))));
        let value = match (def, ty) {
            (Def::Undefined, _) => {
                self.slots[variable].may_be_unset = true;
                return None;
            }
            (Def::Constant(_), CType::Scalar(to)) if !to.is_float() => self.convertible(arg, to),
            _ if own.0 == Expr::Variable(variable) => return None,
            _ => self.assignable(own, ty),
        };
        Some(Copy { variable, value, arg })
    }
}

/// An order for the copies, each with whether a later one reads its variable.
fn sequence(copies: &[Copy]) -> Vec<(usize, bool)> {
    if copies.len() < 2 {
        return vec![(0, false); copies.len()];
    }
    let writers: FxHashMap<Variable, usize> =
        copies.iter().zip(0..).map(|(it, index)| (it.variable, index)).collect();
    let visit_blocked = |reader: usize, visit: &mut dyn FnMut(usize)| {
        copies[reader].value.visit_variables(&mut |variable| {
            writers.get(&variable).into_iter().filter(|&&it| it != reader).for_each(|&it| visit(it))
        })
    };
    let mut reads = vec![0; copies.len()];
    (0..copies.len()).for_each(|reader| visit_blocked(reader, &mut |it| reads[it] += 1));
    // Those that nothing reads come first.
    let mut pending: BTreeSet<(bool, usize)> =
        (0..copies.len()).map(|it| (reads[it] > 0, it)).collect();
    let mut order = Vec::with_capacity(copies.len());
    while let Some((is_still_read, index)) = pending.pop_first() {
        order.push((index, is_still_read));
        visit_blocked(index, &mut |blocked| {
            reads[blocked] -= 1;
            if reads[blocked] == 0 && pending.remove(&(true, blocked)) {
                pending.insert((false, blocked));
            }
        });
    }
    order
}
