//! Binary decision diagrams: boolean functions in a form where equal functions are identical.

use rustc_hash::FxHashMap;

/// A boolean function of numbered variables.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Formula(u32);

pub(crate) const FALSE: Formula = Formula(0);
pub(crate) const TRUE: Formula = Formula(1);

const NO_VARIABLE: u32 = u32::MAX;
const MAX_STEPS: usize = 1 << 21;

pub(crate) struct Diagrams {
    /// Each formula's first variable, and what remains when that is false and true.
    nodes: Vec<(u32, Formula, Formula)>,
    unique: FxHashMap<(u32, Formula, Formula), Formula>,
    choices: FxHashMap<[Formula; 3], Formula>,
}

impl Diagrams {
    pub fn new() -> Self {
        let nodes = vec![(NO_VARIABLE, FALSE, FALSE), (NO_VARIABLE, TRUE, TRUE)];
        Self { nodes, unique: FxHashMap::default(), choices: FxHashMap::default() }
    }

    /// Whether the work limit was hit. Formulas made since then mean nothing.
    pub fn is_exhausted(&self) -> bool {
        self.choices.len() >= MAX_STEPS
    }

    fn node(&mut self, variable: u32, low: Formula, high: Formula) -> Formula {
        if low == high {
            return low;
        }
        *self.unique.entry((variable, low, high)).or_insert_with(|| {
            self.nodes.push((variable, low, high));
            Formula(self.nodes.len() as u32 - 1)
        })
    }

    pub fn variable(&mut self, variable: u32) -> Formula {
        self.node(variable, FALSE, TRUE)
    }

    pub fn choose(&mut self, condition: Formula, yes: Formula, no: Formula) -> Formula {
        match (condition, yes, no) {
            (TRUE, ..) => return yes,
            (FALSE, ..) => return no,
            (_, TRUE, FALSE) => return condition,
            _ if yes == no || self.is_exhausted() => return yes,
            _ => {}
        }
        let key = [condition, yes, no];
        if let Some(&known) = self.choices.get(&key) {
            return known;
        }
        let nodes = key.map(|formula| (formula, self.nodes[formula.0 as usize]));
        let top = nodes.iter().map(|(_, node)| node.0).min().unwrap_or(NO_VARIABLE);
        let [low, high] = [false, true].map(|truth| {
            let [condition, yes, no] = nodes.map(|(formula, (variable, low, high))| match truth {
                _ if variable != top => formula,
                false => low,
                true => high,
            });
            self.choose(condition, yes, no)
        });
        let result = self.node(top, low, high);
        self.choices.insert(key, result);
        result
    }

    pub fn not(&mut self, a: Formula) -> Formula {
        self.choose(a, FALSE, TRUE)
    }

    pub fn and(&mut self, a: Formula, b: Formula) -> Formula {
        self.choose(a, b, FALSE)
    }

    pub fn or(&mut self, a: Formula, b: Formula) -> Formula {
        self.choose(a, TRUE, b)
    }

    pub fn same(&mut self, a: Formula, b: Formula) -> Formula {
        let opposite = self.not(b);
        self.choose(a, b, opposite)
    }

    /// Gives each variable the number that `rename` says, which must keep their order. A variable
    /// that gets none may have either value.
    pub fn project(&mut self, formula: Formula, rename: &dyn Fn(u32) -> Option<u32>) -> Formula {
        self.project_with(formula, rename, &mut FxHashMap::default())
    }

    fn project_with(
        &mut self,
        formula: Formula,
        rename: &dyn Fn(u32) -> Option<u32>,
        done: &mut FxHashMap<Formula, Formula>,
    ) -> Formula {
        let (variable, low, high) = self.nodes[formula.0 as usize];
        if variable == NO_VARIABLE {
            return formula;
        }
        if let Some(&known) = done.get(&formula) {
            return known;
        }
        let (low, high) =
            (self.project_with(low, rename, done), self.project_with(high, rename, done));
        let result = match rename(variable) {
            Some(renamed) => self.node(renamed, low, high),
            None => self.or(low, high),
        };
        done.insert(formula, result);
        result
    }
}
