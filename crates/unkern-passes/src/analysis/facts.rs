//! What is known about the booleans on entry to each block, whatever the path.
//!
//! Each boolean that is not made of others by logic is a variable. A block's fact is a formula
//! that holds whenever the block starts. Facts begin as "never reached" and only grow, so a loop
//! keeps what each iteration preserves. That is how `exec` is found to be true in a divergent loop.

use std::collections::BTreeSet;

use cranelift_entity::SecondaryMap;
use unkern_ir::cfg::{Cfg, Incoming};
use unkern_ir::work::recurse;
use unkern_ir::{Block, Def, Exit, Function, Op, Type, Value};

use super::bdd::{Diagrams, FALSE, Formula, TRUE};

pub(crate) struct Facts {
    pub diagrams: Diagrams,
    formulas: SecondaryMap<Value, Option<Formula>>,
    on_entry: SecondaryMap<Block, Formula>,
    /// Variable `2 * n` is atom `n`, and `2 * n + 1` is its next value while an edge is taken.
    atoms: Vec<Atom>,
    numbers: SecondaryMap<Value, u32>,
    /// Whether anything is known of the parameters of a loop's header.
    follows_loops: bool,
}

/// The work that formulas may take.
const BASE_STEPS: usize = 1 << 21;
const STEPS_PER_OP: usize = 16;

struct Atom {
    home: Block,
    /// The RPO number of the last block that may still ask about it.
    last_rpo: usize,
}

/// Whether a boolean op is logic, which formulas see through.
pub(crate) fn is_logic(op: Op) -> bool {
    matches!(op, Op::And | Op::Or | Op::Xor | Op::Not | Op::Select | Op::Masked)
}

impl Facts {
    /// `None` if the formulas grow too large.
    pub fn new(function: &Function, cfg: &Cfg) -> Option<Self> {
        // Flags that go round loops make most of the growth. Weaker facts remove enough of them.
        Self::find(function, cfg, true).or_else(|| Self::find(function, cfg, false))
    }

    fn find(function: &Function, cfg: &Cfg, follows_loops: bool) -> Option<Self> {
        let mut facts = Self {
            follows_loops,
            diagrams: Diagrams::new(BASE_STEPS + STEPS_PER_OP * function.insts.len()),
            formulas: function.per_value(),
            on_entry: function.per_block(),
            atoms: Vec::new(),
            numbers: function.per_value(),
        };
        let last_rpos = last_rpos(function, cfg);
        for &block in &cfg.order {
            for value in function.values_in(block).filter(|&it| function.ty(it) == Type::BOOL) {
                let formula = facts.compose(function, value).unwrap_or_else(|| {
                    facts.numbers[value] = 2 * facts.atoms.len() as u32;
                    facts.atoms.push(Atom { home: block, last_rpo: last_rpos[value] });
                    facts.diagrams.variable(facts.numbers[value])
                });
                facts.formulas[value] = Some(formula);
            }
        }
        facts.on_entry[function.entry()] = TRUE;
        let mut work = BTreeSet::from([0]);
        while let Some(rpo) = work.pop_first().filter(|_| !facts.diagrams.is_exhausted()) {
            let from = cfg.order[rpo];
            for (slot, edge) in function.blocks[from].exit.edges().iter().enumerate() {
                let leaving =
                    facts.on_edge(function, Incoming { from, slot }, facts.on_entry[from]);
                let arriving = facts.cross(function, cfg, Incoming { from, slot }, leaving);
                let grown = facts.diagrams.or(facts.on_entry[edge.target], arriving);
                if std::mem::replace(&mut facts.on_entry[edge.target], grown) != grown {
                    work.insert(cfg.rpo(edge.target));
                }
            }
        }
        (!facts.diagrams.is_exhausted()).then_some(facts)
    }

    fn compose(&mut self, function: &Function, value: Value) -> Option<Formula> {
        let (op, args) = function.producer(value).filter(|(op, _)| is_logic(*op))?;
        let mut operand = |index: usize| self.formula(function, args[index.min(args.len() - 1)]);
        let (a, b, c) = (operand(0)?, operand(1)?, operand(2)?);
        Some(match op {
            Op::And => self.diagrams.and(a, b),
            Op::Or => self.diagrams.or(a, b),
            Op::Not => self.diagrams.not(a),
            Op::Xor => {
                let same = self.diagrams.same(a, b);
                self.diagrams.not(same)
            }
            _ => self.diagrams.choose(a, b, c),
        })
    }

    /// `None` for a value about which nothing can be said.
    pub fn formula(&mut self, function: &Function, value: Value) -> Option<Formula> {
        match function.def(value) {
            Def::Constant(bits) => Some(if bits == 0 { FALSE } else { TRUE }),
            Def::Undefined => None,
            _ => self.formulas[value].or_else(|| recurse(|| self.compose(function, value))),
        }
    }

    pub fn on_entry(&self, block: Block) -> Formula {
        self.on_entry[block]
    }

    /// A fact, and that a value has this truth.
    pub fn assuming(
        &mut self,
        function: &Function,
        fact: Formula,
        value: Value,
        truth: bool,
    ) -> Formula {
        match self.formula(function, value) {
            Some(formula) if truth => self.diagrams.and(formula, fact),
            Some(formula) => self.diagrams.choose(formula, FALSE, fact),
            None => fact,
        }
    }

    /// A fact about a block, and that the block is left by this edge.
    pub fn on_edge(&mut self, function: &Function, edge: Incoming, fact: Formula) -> Formula {
        match function.blocks[edge.from].exit {
            Exit::Branch(condition, _) => self.assuming(function, fact, condition, edge.slot == 0),
            _ => fact,
        }
    }

    /// What a fact on an edge says at the start of its target.
    pub fn cross(
        &mut self,
        function: &Function,
        cfg: &Cfg,
        edge: Incoming,
        mut fact: Formula,
    ) -> Formula {
        let target = function.blocks[edge.from].exit.edges()[edge.slot].target;
        let is_followed = self.follows_loops || !cfg.loops().is_header(target);
        for (&param, &arg) in function.blocks[target].params.iter().zip(edge.args(function)) {
            if is_followed
                && self.formulas[param].is_some()
                && let Some(passed) = self.formula(function, arg)
            {
                let next = self.diagrams.variable(self.numbers[param] + 1);
                let is_passed = self.diagrams.same(next, passed);
                fact = self.diagrams.and(fact, is_passed);
            }
        }
        // Forgetting only keeps facts small, and can wait for the next merge.
        if cfg.incoming(target).len() == 1 && function.blocks[target].params.is_empty() {
            return fact;
        }
        let atoms = &self.atoms;
        self.diagrams.project(fact, target.as_u32(), &|variable| {
            let atom = &atoms[variable as usize / 2];
            let lasts = atom.home != target
                && atom.last_rpo >= cfg.rpo(target)
                && cfg.dominates(atom.home, target);
            (variable % 2 == 1 || lasts).then_some(variable & !1)
        })
    }

    /// The truth of a value wherever a fact holds, if the fact decides it.
    pub fn decide(&mut self, function: &Function, fact: Formula, value: Value) -> Option<bool> {
        let formula = self.formula(function, value)?;
        self.truth(fact, formula)
    }

    fn truth(&mut self, fact: Formula, formula: Formula) -> Option<bool> {
        let truth =
            [false, true].into_iter().find(|&truth| !self.diagrams.can_have(fact, formula, !truth));
        truth.filter(|_| !self.diagrams.is_exhausted())
    }

    /// Whether two values are equal or opposite wherever a fact holds, if they are either.
    pub fn relate(
        &mut self,
        function: &Function,
        fact: Formula,
        a: Value,
        b: Value,
    ) -> Option<bool> {
        let (a, b) = (self.formula(function, a)?, self.formula(function, b)?);
        let same = self.diagrams.same(a, b);
        self.truth(fact, same)
    }
}

/// For each value, the last RPO number at which it, or logic or a choice made from it, is used.
fn last_rpos(function: &Function, cfg: &Cfg) -> SecondaryMap<Value, usize> {
    let loops = cfg.loops();
    let mut ends: SecondaryMap<Block, usize> = function.per_block();
    for (rpo, &block) in cfg.order.iter().enumerate() {
        ends[loops.around(block).last().unwrap_or(block)] = rpo;
    }
    let mut last: SecondaryMap<Value, usize> = function.per_value();
    for &block in cfg.order.iter().rev() {
        let here = ends[loops.around(block).last().unwrap_or(block)];
        let data = &function.blocks[block];
        data.exit.uses().for_each(|value| last[value] = last[value].max(here));
        for inst in data.insts.iter().rev().map(|&inst| &function.insts[inst]) {
            let rpo = if is_logic(inst.op) { last[inst.results[0]].max(here) } else { here };
            inst.args.iter().for_each(|&arg| last[arg] = last[arg].max(rpo));
        }
    }
    last
}
