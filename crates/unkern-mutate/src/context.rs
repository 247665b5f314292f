//! A module with its facts, and the transaction in which a record changes them.

use std::cell::RefCell;
use std::ops::Deref;

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_spirv::{Fault, Id, Instruction, MAX_ID, Module, Node, Section};
use unkern_spirv::{decoration, grammar, need, op, storage};

use crate::facts::{Datum, Fact, Facts, Mark};
use crate::record::Fields;
use crate::rules::Constraints;
use crate::{Kind, Record, Rules, Uniform};

pub type Outcome<T = ()> = Result<T, Fault>;

/// The most ids that one record may take beyond its own. Without a limit, a short log of copies
/// could double the module with each record.
const MAX_OVERFLOW: usize = 1000;

#[derive(Debug, thiserror::Error)]
pub enum ModuleError {
    #[error("uniforms[{index}]: {cause}")]
    Uniform { index: usize, cause: Fault },
    #[error("the module is not valid: %{user} uses %{id}, which nothing defines")]
    Undefined { user: Id, id: Id },
}

/// A uniform fact, found in the module.
#[derive(Clone)]
pub(crate) struct KnownUniform {
    pub variable: Id,
    pub ty: Id,
    pub fact: Uniform,
}

#[derive(Clone)]
pub struct Context {
    pub(crate) module: Module,
    pub(crate) facts: Facts,
    pub(crate) uniforms: Vec<KnownUniform>,
    pub(crate) is_shader: bool,
    /// The execution model, if all entry points have the same one.
    pub(crate) model: Option<u32>,
    /// Functions with instructions that the grammar does not know, whose ids cannot be tracked.
    frozen: FxHashSet<Node>,
    /// `None` under `Rules::Core`.
    pub(crate) constraints: Option<Constraints>,
    pub(crate) weights: RefCell<FxHashMap<Id, Option<u32>>>,
    pending: Vec<Fact>,
    /// The fresh ids that a replayed record has left, last first; `None` while a new one is made.
    offered: Option<Vec<Id>>,
    taken: Vec<Id>,
    pub(crate) next_id: Id,
    /// Whether `next_id` is above all ids of the log that is replayed, and so can serve its records.
    has_room: bool,
    /// How many more ids the replayed record may take from there.
    overflow: usize,
    /// An unknown instruction may define any id below the original bound.
    first_free: Id,
    /// The type or constant for want of which the last record was refused.
    pub(crate) missing: Option<Instruction>,
    /// The instructions of all functions that were checked as a whole.
    pub(crate) work: usize,
}

impl Deref for Context {
    type Target = Module;

    fn deref(&self) -> &Module {
        &self.module
    }
}

impl Context {
    pub fn new(module: Module, uniforms: &[Uniform]) -> Result<Self, ModuleError> {
        Self::under(Rules::default(), module, uniforms)
    }

    pub fn under(rules: Rules, module: Module, uniforms: &[Uniform]) -> Result<Self, ModuleError> {
        let nodes = module.in_order();
        let unknown = nodes.iter().filter(|&&node| !module.is_understood(node));
        let mut frozen: FxHashSet<Node> = unknown.map(|&it| module.function_of(it)).collect();
        let first_free = if frozen.is_empty() { 1 } else { module.header.bound.max(1) };
        if frozen.is_empty() {
            for &node in &nodes {
                let mut ids = module.id_positions(node).map(|at| module[node].args[at]);
                if let Some(id) = ids.find(|&id| !module.is_taken(id)) {
                    let user = crate::Place::of(&module, node).base;
                    return Err(ModuleError::Undefined { user, id });
                }
            }
        }
        frozen.remove(&Node::NONE);
        let models: Vec<u32> = module.entry_points().iter().map(|entry| entry.model).collect();
        let locate = |(index, fact)| {
            find_uniform(&module, fact).map_err(|cause| ModuleError::Uniform { index, cause })
        };
        let uniforms: Vec<KnownUniform> =
            uniforms.iter().enumerate().map(locate).collect::<Result<_, _>>()?;
        let mut constraints = (rules == Rules::Extended).then(|| Constraints::of(&module));
        if let Some(constraints) = &mut constraints {
            // Whoever knows a uniform's value has bound it.
            constraints.closed.retain(|&id| uniforms.iter().all(|it| it.variable != id));
        }
        Ok(Self {
            uniforms,
            constraints,
            facts: Facts::default(),
            is_shader: module.is_shader(),
            model: models.first().copied().filter(|first| models.iter().all(|it| it == first)),
            frozen,
            weights: RefCell::default(),
            pending: Vec::new(),
            offered: None,
            taken: Vec::new(),
            next_id: module.header.bound.max(1),
            has_room: false,
            overflow: 0,
            first_free,
            missing: None,
            work: 0,
            module,
        })
    }

    /// In words, each function that transformations must leave as it is, or whose blocks they must.
    pub fn obstacles(&self) -> Vec<String> {
        let irregular = self.constraints.iter().flat_map(|it| &it.irregular);
        let obstacle = |function: Node| {
            let id = self[function].id;
            let name = self.name(id).map_or(format!("%{id}"), |name| format!("%{id} ({name})"));
            if !self.frozen.contains(&function) {
                let cause = irregular.clone().find(|it| it.0 == function)?.1;
                return Some(format!("the blocks of function {name} cannot be changed: {cause}"));
            }
            let mut nodes = [function].into_iter().chain(self.descendants(function));
            let opcode = self[nodes.find(|&it| !self.is_understood(it))?].op;
            let what = grammar::instruction(opcode).map_or(format!("opcode {opcode}"), |it| {
                format!("an {} with unknown operands", it.name)
            });
            Some(format!(
                "function {name} is left unchanged: it has {what}, which the grammar lacks"
            ))
        };
        self.with_opcode(op::Function).filter_map(obstacle).collect()
    }

    /// Lets the records of this log take ids above all of its own. Once others are dropped, a record
    /// may find more code to copy than it has fresh ids for.
    pub fn make_room(&mut self, log: &[Record]) {
        let ids = log.iter().flat_map(|record| &record.fresh).filter(|&&id| id <= MAX_ID);
        self.next_id = ids.fold(self.next_id, |next, &id| next.max(id + 1));
        self.has_room = true;
    }

    /// Applies a record, or says why it does not apply and changes nothing.
    pub fn apply(&mut self, record: &Record) -> Outcome {
        let mut ids = record.fresh.clone();
        ids.sort_unstable();
        ids.dedup();
        let is_free = |&id: &Id| (self.first_free..=MAX_ID).contains(&id) && !self.is_taken(id);
        need(ids.len() == record.fresh.len() && ids.iter().all(is_free), "a fresh id is in use")?;
        self.offered = Some(record.fresh.iter().rev().copied().collect());
        self.overflow = if self.has_room && !ids.is_empty() { MAX_OVERFLOW } else { 0 };
        self.transact(record.kind, &record.fields)
    }

    /// Applies those of the records that apply, and returns their indices.
    pub fn replay(&mut self, records: &[Record]) -> Vec<usize> {
        self.make_room(records);
        (0..records.len()).filter(|&index| self.apply(&records[index]).is_ok()).collect()
    }

    /// Like `apply`, but finds its own fresh ids and returns them.
    pub(crate) fn attempt(&mut self, kind: &Kind, fields: &Fields) -> Outcome<Vec<Id>> {
        self.offered = None;
        self.transact(kind, fields).map(|()| std::mem::take(&mut self.taken))
    }

    fn transact(&mut self, kind: &Kind, fields: &Fields) -> Outcome {
        self.missing = None;
        self.taken.clear();
        let first = self.next_id;
        let outcome = (kind.apply)(self, fields).and_then(|()| {
            let is_frozen = |function| self.frozen.contains(&function);
            let thawed = self.frozen.is_empty() || !self.edited_functions().any(is_frozen);
            need(thawed, "the function has an unknown instruction")?;
            self.check_edits()?;
            self.check_rules()
        });
        self.work += self.module.reshaped_size();
        if outcome.is_ok() {
            self.module.commit();
            self.pending.drain(..).for_each(|fact| self.facts.add(fact));
        } else {
            self.module.roll_back();
            self.pending.clear();
            self.next_id = first;
        }
        outcome
    }

    pub(crate) fn fresh(&mut self) -> Outcome<Id> {
        let id = match self.offered.as_mut().map(Vec::pop) {
            Some(None) if self.overflow > 0 => {
                self.overflow -= 1;
                self.reserve()
            }
            Some(offered) => offered,
            None => self.reserve(),
        };
        self.taken.extend(id);
        id.ok_or("there are too few fresh ids")
    }

    pub(crate) fn reserve(&mut self) -> Option<Id> {
        (self.next_id <= MAX_ID).then(|| {
            self.next_id += 1;
            self.next_id - 1
        })
    }

    /// Takes one particular fresh id.
    pub(crate) fn claim(&mut self, id: Id) -> Outcome {
        if let Some(offered) = &mut self.offered {
            let at = offered.iter().rposition(|&it| it == id);
            offered.remove(at.ok_or("a defined id is not among the fresh ones")?);
        }
        self.taken.push(id);
        Ok(())
    }

    /// Facts hold from the end of the transaction.
    pub(crate) fn learn(&mut self, fact: Fact) {
        self.pending.push(fact);
    }

    pub(crate) fn mark(&mut self, id: Id, mark: Mark) {
        self.learn(Fact::Marked(id, mark));
    }

    pub(crate) fn has(&self, id: Id, mark: Mark) -> bool {
        let is_new = |fact: &Fact| matches!(*fact, Fact::Marked(a, b) if (a, b) == (id, mark));
        self.facts.has(id, mark) || self.pending.iter().any(is_new)
    }

    pub(crate) fn inherit(&mut self, heir: Id, from: Id) {
        for mark in Mark::ALL {
            if self.has(from, mark) {
                self.mark(heir, mark);
            }
        }
    }

    pub(crate) fn equate(&mut self, a: Id, b: Id) {
        self.equate_data((a, None), (b, None));
    }

    pub(crate) fn equate_data(&mut self, a: Datum, b: Datum) {
        self.learn(Fact::Synonyms(a, b));
    }

    /// Whether the block, or the instruction's block, never runs.
    pub(crate) fn is_dead(&self, node: Node) -> bool {
        let block = if self[node].op == op::Label { node } else { self.parent(node) };
        self.has(self[block].id, Mark::Dead)
    }

    /// The instruction that a record's place names, if its block is reachable.
    pub(crate) fn at(&self, fields: &Fields) -> Outcome<Node> {
        let node = fields.at.find(self).ok_or("there is no such instruction")?;
        self.block(self[self.parent(node)].id).map(|_| node)
    }

    pub(crate) fn block(&self, label: Id) -> Outcome<Node> {
        let block = self.node(label);
        let is_reachable = || self.flow(self.parent(block)).is_reachable(self, block);
        need(self[block].op == op::Label && is_reachable(), "there is no such reachable block")?;
        Ok(block)
    }

    /// A function with a body.
    pub(crate) fn function(&self, id: Id) -> Outcome<Node> {
        let function = self.node(id);
        let is_defined = self.parent(function) == Section::Functions.node()
            && self.blocks(function).next().is_some();
        need(is_defined, "there is no such function").map(|()| function)
    }
}

fn find_uniform(module: &Module, fact: &Uniform) -> Outcome<KnownUniform> {
    let is_bound = |&node: &Node| {
        module[node].arg(0) == storage::UNIFORM
            && module.decoration(module[node].id, decoration::DESCRIPTOR_SET) == Some(&[fact.set])
            && module.decoration(module[node].id, decoration::BINDING) == Some(&[fact.binding])
    };
    let variable = module.with_opcode(op::Variable).find(is_bound).unwrap_or_default();
    let block = module.pointer(module[variable].ty).map(|it| it.1);
    let block = block.filter(|&ty| module.decoration(ty, decoration::BLOCK).is_some());
    let block = block.ok_or("no uniform block has this set and binding")?;
    let ty = fact.indices.iter().try_fold(block, |ty, &index| module.part(ty, index));
    let scalar = ty.and_then(|ty| module.scalar(ty)).ok_or("the indices lead to no scalar")?;
    let fits = fact.words.len() == scalar.width.div_ceil(32) as usize;
    need(fits, "the number of words is not that of the scalar")?;
    Ok(KnownUniform { variable: module[variable].id, ty: scalar.id, fact: fact.clone() })
}
