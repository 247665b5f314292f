//! Binary decision diagrams: boolean functions in a form where equal functions are identical.
//!
//! The highest variable is tested first. Facts mostly grow by what is known of the newest booleans,
//! which then costs nothing for the older ones.

use unkern_ir::work;

/// A boolean function of numbered variables.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Formula(u32);

pub(crate) const FALSE: Formula = Formula(0);
pub(crate) const TRUE: Formula = Formula(1);
/// In place of a third operand, marks the cached answers of [`Diagrams::can_have`].
const EXCLUDES: [Formula; 2] = [Formula(u32::MAX - 1), Formula(u32::MAX)];

#[derive(Clone, Copy, PartialEq)]
struct Node {
    /// One more than the first variable, or zero for a constant.
    level: u32,
    /// What remains when that variable is false and true.
    sides: [Formula; 2],
}

pub(crate) struct Diagrams {
    nodes: Vec<Node>,
    /// An open-addressed table of all formulas that are not constant.
    unique: Vec<Formula>,
    /// Recent operands and their results. A later entry may push out an earlier one.
    cache: Vec<([Formula; 3], Formula)>,
    /// For each formula, the key of the last projection that met it, and what that made of it.
    projected: Vec<(u32, Formula)>,
    steps_left: usize,
}

#[inline]
fn hash([a, b, c]: [u32; 3]) -> usize {
    let mixed = (u64::from(a) << 32 | u64::from(b)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ u64::from(c)).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32) as usize
}

/// No formula is deeper than its level, so most need no thought for the stack.
#[inline]
fn descend<T>(level: u32, step: impl FnOnce() -> T) -> T {
    if level < 512 { step() } else { work::recurse(step) }
}

impl Diagrams {
    pub fn new(steps: usize) -> Self {
        let mut nodes = Vec::with_capacity(256);
        nodes.extend([FALSE, TRUE].map(|constant| Node { level: 0, sides: [constant; 2] }));
        Self {
            nodes,
            unique: vec![FALSE; 512],
            cache: vec![Default::default(); 256],
            projected: Vec::new(),
            steps_left: steps,
        }
    }

    /// Whether the work limit was hit. Answers given since then mean nothing.
    pub fn is_exhausted(&self) -> bool {
        self.steps_left == 0
    }

    /// The place where a node is in the table, or belongs.
    #[inline]
    fn place(&self, node: Node) -> usize {
        let mask = self.unique.len() - 1;
        let mut place = hash([node.level, node.sides[0].0, node.sides[1].0]) & mask;
        while self.unique[place] != FALSE && self.nodes[self.unique[place].0 as usize] != node {
            place = (place + 1) & mask;
        }
        place
    }

    fn node(&mut self, level: u32, sides: [Formula; 2]) -> Formula {
        if sides[0] == sides[1] {
            return sides[0];
        }
        let place = self.place(Node { level, sides });
        if self.unique[place] != FALSE {
            return self.unique[place];
        }
        let formula = Formula(self.nodes.len() as u32);
        self.unique[place] = formula;
        self.nodes.push(Node { level, sides });
        if 2 * self.nodes.len() > self.unique.len() {
            self.grow();
        }
        formula
    }

    #[cold]
    fn grow(&mut self) {
        self.unique = vec![FALSE; 4 * self.unique.len()];
        self.cache = vec![Default::default(); self.unique.len() / 4];
        for index in 2..self.nodes.len() {
            let place = self.place(self.nodes[index]);
            self.unique[place] = Formula(index as u32);
        }
    }

    pub fn variable(&mut self, variable: u32) -> Formula {
        self.node(variable + 1, [FALSE, TRUE])
    }

    #[inline]
    fn entry(&mut self, key: [Formula; 3]) -> &mut ([Formula; 3], Formula) {
        let mask = self.cache.len() - 1;
        &mut self.cache[hash([key[0].0, key[1].0, key[2].0]) & mask]
    }

    #[inline]
    fn level(&self, formula: Formula) -> u32 {
        self.nodes[formula.0 as usize].level
    }

    /// What remains of a formula when the variable at a level is false and true.
    #[inline]
    fn sides(&self, formula: Formula, level: u32) -> [Formula; 2] {
        let node = self.nodes[formula.0 as usize];
        if node.level == level { node.sides } else { [formula; 2] }
    }

    #[inline]
    pub fn choose(&mut self, condition: Formula, yes: Formula, no: Formula) -> Formula {
        let yes = if yes == condition { TRUE } else { yes };
        let no = if no == condition { FALSE } else { no };
        match (condition, yes, no) {
            (TRUE, ..) => yes,
            (FALSE, ..) => no,
            (_, TRUE, FALSE) => condition,
            _ if yes == no => yes,
            _ => self.combine(condition, yes, no),
        }
    }

    fn combine(&mut self, condition: Formula, yes: Formula, no: Formula) -> Formula {
        let key = [condition, yes, no];
        let (cached, result) = *self.entry(key);
        if cached == key || self.is_exhausted() {
            return result;
        }
        self.steps_left -= 1;
        work::spend(4);
        let top = self.level(condition).max(self.level(yes)).max(self.level(no));
        let (a, b, c) = (self.sides(condition, top), self.sides(yes, top), self.sides(no, top));
        let sides = descend(top, || [0, 1].map(|side| self.choose(a[side], b[side], c[side])));
        let result = self.node(top, sides);
        *self.entry(key) = (key, result);
        result
    }

    /// Whether `formula` can have this truth while `fact` holds.
    pub fn can_have(&mut self, fact: Formula, formula: Formula, truth: bool) -> bool {
        match (fact, formula) {
            (FALSE, _) => return false,
            (_, FALSE | TRUE) => return (formula == TRUE) == truth,
            (TRUE, _) => return true,
            _ if fact == formula => return truth,
            _ if self.is_exhausted() => return true,
            _ => {}
        }
        let key = [fact, formula, EXCLUDES[usize::from(truth)]];
        let (cached, answer) = *self.entry(key);
        if cached == key {
            return answer == TRUE;
        }
        self.steps_left -= 1;
        work::spend(4);
        let top = self.level(fact).max(self.level(formula));
        let (a, b) = (self.sides(fact, top), self.sides(formula, top));
        let can = descend(top, || (0..2).any(|side| self.can_have(a[side], b[side], truth)));
        *self.entry(key) = (key, if can { TRUE } else { FALSE });
        can
    }

    pub fn not(&mut self, a: Formula) -> Formula {
        self.choose(a, FALSE, TRUE)
    }

    #[inline]
    pub fn and(&mut self, a: Formula, b: Formula) -> Formula {
        self.choose(a, b, FALSE)
    }

    #[inline]
    pub fn or(&mut self, a: Formula, b: Formula) -> Formula {
        self.choose(a, TRUE, b)
    }

    pub fn same(&mut self, a: Formula, b: Formula) -> Formula {
        let opposite = self.not(b);
        self.choose(a, b, opposite)
    }

    /// Gives each variable the number that `rename` says, which must keep their order. A variable
    /// that gets none may have either value. Calls with one `key` must rename alike, and share their work.
    pub fn project(
        &mut self,
        formula: Formula,
        key: u32,
        rename: &impl Fn(u32) -> Option<u32>,
    ) -> Formula {
        self.projected.resize(self.nodes.len(), (u32::MAX, FALSE));
        self.project_part(formula, key, rename)
    }

    fn project_part(
        &mut self,
        formula: Formula,
        key: u32,
        rename: &impl Fn(u32) -> Option<u32>,
    ) -> Formula {
        let (node, (number, known)) =
            (self.nodes[formula.0 as usize], self.projected[formula.0 as usize]);
        if node.level == 0 {
            return formula;
        } else if number == key {
            return known;
        }
        work::spend(1);
        let sides = descend(node.level, || node.sides.map(|it| self.project_part(it, key, rename)));
        let result = match rename(node.level - 1) {
            Some(same) if same + 1 == node.level && sides == node.sides => formula,
            Some(renamed) => self.node(renamed + 1, sides),
            None => self.or(sides[0], sides[1]),
        };
        self.projected[formula.0 as usize] = (key, result);
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Formulas of six variables, beside their truth tables.
    #[test]
    fn formulas_are_equal_exactly_when_their_truth_tables_are() {
        let mut diagrams = Diagrams::new(usize::MAX);
        let column = |variable: u32| {
            (0..64).filter(|row| row >> variable & 1 == 1).fold(0, |all, row| all | 1_u64 << row)
        };
        let mut known: Vec<(Formula, u64)> =
            (0..6).map(|variable| (diagrams.variable(variable), column(variable))).collect();
        known.extend([(FALSE, 0), (TRUE, u64::MAX)]);
        for iteration in 0..2000 {
            let [a, b, c] = [1, 2, 3].map(|salt| known[hash([iteration, salt, 7]) % known.len()]);
            assert_eq!(diagrams.can_have(a.0, b.0, true), a.1 & b.1 != 0);
            assert_eq!(diagrams.can_have(a.0, b.0, false), a.1 & !b.1 != 0);
            let (upper, lower) = (a.1 & column(2), a.1 & !column(2));
            let forgotten =
                diagrams.project(a.0, 0, &|variable| (variable != 2).then_some(variable));
            for made in [
                (diagrams.choose(a.0, b.0, c.0), a.1 & b.1 | !a.1 & c.1),
                (forgotten, a.1 | upper >> 4 | lower << 4),
            ] {
                assert!(known.iter().all(|other| (other.0 == made.0) == (other.1 == made.1)));
                known.extend((!known.contains(&made)).then_some(made));
            }
            let opposite = (diagrams.not(c.0), !c.1);
            known.extend((!known.contains(&opposite)).then_some(opposite));
        }
        assert!(diagrams.nodes.len() > 512, "the tables never grew");
    }
}
