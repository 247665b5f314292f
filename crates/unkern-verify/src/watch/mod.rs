//! Watches a kernel run: what it decides, what it stores, where it races, and how it rounds.

pub mod conditions;
pub mod coverage;
pub mod races;
pub mod rounding;
pub mod stores;

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_interp::wave::{Program, Tap};
use unkern_ir::{Exit, Function, Inst, Module, Op, Value};

use crate::form_of;
use conditions::{Comparison, Formula};
use coverage::Outcome;
use stores::Source;

/// An op that is watched. Its index is the id of its tap.
pub enum Site {
    Decision(Decision),
    Load {
        bytes: u32,
    },
    /// With the source of each two bytes that it stores.
    Store {
        bytes: u32,
        sources: Vec<Source>,
    },
}

/// An op that goes one of two ways.
pub struct Decision {
    pub kind: DecisionKind,
    /// What it depends on, if that is known.
    pub formula: Option<Formula>,
}

#[derive(Clone, Copy)]
pub enum DecisionKind {
    /// Also a minimum or a maximum.
    Comparison(Comparison),
    Select,
    /// A combination of comparisons that a branch tests.
    Branch,
    /// One that decides which lanes are active. Those that are idle anyway make it false.
    Guard,
}

impl Decision {
    /// The outcomes that coverage counts.
    pub fn outcomes(&self) -> &'static [Outcome] {
        match self.kind {
            DecisionKind::Guard => &[Outcome::True],
            _ => &[Outcome::True, Outcome::False],
        }
    }
}

/// A kernel that tells an observer of its sites.
pub struct Watched<'m> {
    pub program: Program<'m>,
    pub sites: Vec<Site>,
}

/// The ids of one function's sites.
type Ids = FxHashMap<Inst, u32>;

impl<'m> Watched<'m> {
    pub fn new(module: &'m Module, entry: usize) -> Self {
        let surveys: Vec<Survey> = module.functions.iter().map(Survey::new).collect();
        let (mut ids, mut tapped) = (vec![Ids::default(); surveys.len()], Vec::new());
        let mut choose = |index: usize, inst: Inst| {
            let site = surveys[index].site(inst)?;
            let id = tapped.len() as u32;
            ids[index].insert(inst, id);
            tapped.push((index, inst, site));
            Some(Tap { id, guard: surveys[index].guards.get(&inst).copied() })
        };
        let program = Program::tapped(module, entry, form_of(module), &mut choose);
        let link = |(index, inst, mut site): (usize, Inst, Site)| {
            match &mut site {
                Site::Decision(decision) => {
                    decision.formula = Formula::of(&module.functions[index], inst, &ids[index])
                }
                Site::Store { sources, .. } => {
                    *sources = stores::sources(&surveys, &ids, index, inst)
                }
                Site::Load { .. } => {}
            }
            site
        };
        Self { program, sites: tapped.into_iter().map(link).collect() }
    }

    pub fn decisions(&self) -> impl DoubleEndedIterator<Item = (usize, &Decision)> {
        self.sites.iter().enumerate().filter_map(|(id, site)| match site {
            Site::Decision(decision) => Some((id, decision)),
            _ => None,
        })
    }
}

/// What choosing a function's sites must know.
struct Survey<'a> {
    function: &'a Function,
    cfg: unkern_ir::cfg::Cfg,
    /// The execution bit under which each op counts. In the wave form, idle lanes compute junk.
    guards: FxHashMap<Inst, Value>,
    all_guards: FxHashSet<Value>,
    branches: FxHashSet<Value>,
    /// Each direct call, with the name of its callee.
    calls: Vec<(Inst, &'a str)>,
}

impl<'a> Survey<'a> {
    fn new(function: &'a Function) -> Self {
        let cfg = unkern_ir::cfg::Cfg::new(function);
        let (guards, all_guards, branches) = Default::default();
        let call = |(_, inst): (_, Inst)| {
            let data = Some(&function.insts[inst]).filter(|data| data.op == Op::Call)?;
            let (Op::FunctionAddress { name }, _) = function.producer(data.args[0])? else {
                return None;
            };
            Some((inst, function.symbol(name)))
        };
        let calls = function.placed().filter_map(call).collect();
        let mut survey = Self { function, cfg, guards, all_guards, branches, calls };
        for block in function.blocks.values() {
            if let Exit::Branch(condition, _) = block.exit {
                survey.branches.insert(condition);
            }
            survey.find_guards(&block.insts);
        }
        survey
    }

    /// An op has the guard of the first op in its block that keeps or stores what it computes.
    fn find_guards(&mut self, insts: &[Inst]) {
        let function = self.function;
        let mut inherited: FxHashMap<Value, Value> = FxHashMap::default();
        let mut later: FxHashSet<Value> = FxHashSet::default();
        let mut next_guard = None;
        for &inst in insts.iter().rev() {
            let data = &function.insts[inst];
            later.extend(&data.results);
            let (own, guarded) = match (data.op, data.op.guard_index()) {
                (Op::Masked, _) => (Some(data.args[0]), &data.args[1..2]),
                (_, Some(index)) => (Some(data.args[index]), &data.args[..index]),
                _ => (None, &data.args[..]),
            };
            let own = own.filter(|&guard| function.as_constant(guard).is_none());
            self.all_guards.extend(own.or((data.op == Op::AnyLane).then(|| data.args[0])));
            let passed_on = || data.results.iter().find_map(|it| inherited.get(it).copied());
            // A load for the whole wave may serve a later block, yet only the active lanes ask for it.
            let nearby = next_guard.filter(|_| matches!(data.op, Op::Load { .. }));
            next_guard = own.or(next_guard);
            let Some(guard) = own.or_else(passed_on).or(nearby).filter(|it| !later.contains(it))
            else {
                continue;
            };
            self.guards.insert(inst, guard);
            // What feeds a mask has its own guard, or none.
            if own.is_some() || !matches!(data.op, Op::Ballot | Op::LaneBit | Op::AnyLane) {
                inherited.extend(guarded.iter().map(|&arg| (arg, guard)));
            }
        }
    }

    fn site(&self, inst: Inst) -> Option<Site> {
        let (function, data) = (self.function, &self.function.insts[inst]);
        let is_fixed = |value: &Value| function.as_constant(*value).is_some();
        let bytes = |value: Value| function.ty(value).bytes();
        let kind = match data.op {
            Op::Load { .. } => return Some(Site::Load { bytes: bytes(data.results[0]) }),
            Op::Store { .. } | Op::Atomic { .. } | Op::CompareSwap => {
                return Some(Site::Store { bytes: bytes(data.args[1]), sources: Vec::new() });
            }
            _ if data.args.iter().all(is_fixed) => return None,
            Op::Select if is_fixed(&data.args[0]) => return None,
            Op::Select => DecisionKind::Select,
            Op::And | Op::Or | Op::Xor | Op::LaneBit
                if self.branches.contains(&data.results[0]) =>
            {
                DecisionKind::Branch
            }
            Op::And | Op::Or | Op::Xor | Op::LaneBit => {
                self.all_guards.contains(&data.results[0]).then_some(DecisionKind::Guard)?
            }
            op => DecisionKind::Comparison(Comparison::of(op, function.ty(data.args[0]))?),
        };
        Some(Site::Decision(Decision { kind, formula: None }))
    }
}
