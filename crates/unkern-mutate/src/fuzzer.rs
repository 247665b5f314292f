//! Makes the random choices. Only the records that it logs change the module.

use std::ops::Deref;

use rustc_hash::FxHashMap;
use unkern_ir::random::SplitMix64;
use unkern_spirv::{Id, Instruction, Module, Node, Section, op};

use crate::context::Outcome;
use crate::facts::Mark;
use crate::record::Fields;
use crate::{Context, Kind, Place, Record, kinds};

/// How often a random draw is repeated until it fits.
const DRAWS: usize = 24;
/// The mutation ends early after this many passes in a row have found nothing.
const PATIENCE: usize = 20_000;
/// A change of the graph costs as much as its function is large. Each kind may have this many
/// instructions checked at the start and for each record, which keeps the total time linear.
const FIRST_ALLOWANCE: usize = 12_000;
const ALLOWANCE_PER_RECORD: usize = 3;
/// The types and constants that one record may call for.
const MAX_PREREQUISITES: usize = 64;

#[derive(Clone, Copy)]
pub struct Options<'a> {
    pub seed: u64,
    pub steps: usize,
    /// The kinds to draw from. Others appear only as what these need.
    pub kinds: &'a [&'static Kind],
    pub donors: &'a [Module],
}

pub struct Fuzzer<'a> {
    pub context: &'a mut Context,
    random: std::cell::RefCell<SplitMix64>,
    records: Vec<Record>,
    steps: usize,
    pub donors: &'a [Module],
    /// What each function and variable of each donor became.
    pub donated: FxHashMap<(usize, Id), Option<Id>>,
}

impl Deref for Fuzzer<'_> {
    type Target = Context;

    fn deref(&self) -> &Context {
        self.context
    }
}

/// Applies up to `steps` random transformations, and returns their records.
pub fn mutate(context: &mut Context, options: Options) -> Vec<Record> {
    let Options { seed, steps, donors, .. } = options;
    let mut fuzzer = Fuzzer {
        context,
        random: SplitMix64(seed).into(),
        records: Vec::new(),
        steps,
        donors,
        donated: FxHashMap::default(),
    };
    // Each run has its own favourites, so that different seeds stress different things.
    let mut urn = Vec::new();
    for (index, kind) in options.kinds.iter().enumerate() {
        let favour = [1, 1, 2, 4][fuzzer.below(4) as usize];
        urn.extend(std::iter::repeat_n(index, favour * usize::from(kind.weight)));
    }
    let mut spent = vec![0; options.kinds.len()];
    let mut idle = 0;
    while fuzzer.records.len() < steps && idle < PATIENCE {
        let Some(index) = fuzzer.pick(&urn) else { break };
        let (kind, logged, work) = (options.kinds[index], fuzzer.records.len(), fuzzer.work);
        // With nothing else to do, a kind may overspend.
        if spent[index] <= FIRST_ALLOWANCE + ALLOWANCE_PER_RECORD * logged || idle > urn.len() {
            if let Some(fields) = (kind.propose)(&mut fuzzer) {
                fuzzer.emit(kind, fields);
            }
            spent[index] += fuzzer.work - work;
        }
        idle = if fuzzer.records.len() > logged { 0 } else { idle + 1 };
    }
    fuzzer.records
}

impl Fuzzer<'_> {
    /// Applies and logs a record, after those for the types and constants that it lacks.
    pub fn emit(&mut self, kind: &'static Kind, fields: Fields) -> Option<&[Id]> {
        for _ in 0..MAX_PREREQUISITES {
            (self.records.len() < self.steps).then_some(())?;
            if let Ok(fresh) = self.context.attempt(kind, &fields) {
                self.records.push(Record { kind, fields, fresh });
                return self.records.last().map(|record| &record.fresh[..]);
            }
            self.supply()?;
        }
        None
    }

    /// Emits a record of another kind, and returns the last id that it defines.
    pub fn first(&mut self, kind: &str, fields: Fields) -> Option<Id> {
        self.emit(Kind::named(kind)?, fields)?.last().copied()
    }

    fn supply(&mut self) -> Option<Id> {
        let missing = self.context.missing.take()?;
        let (kind, fields) = kinds::declaration(&missing)?;
        self.first(kind, fields)
    }

    /// Looks up a type or constant, and adds what the lookup lacks.
    pub fn ensure(&mut self, find: &dyn Fn(&mut Context) -> Outcome<Id>) -> Option<Id> {
        for _ in 0..MAX_PREREQUISITES {
            self.context.missing = None;
            match find(self.context) {
                Ok(id) => return Some(id),
                Err(_) => self.supply()?,
            };
        }
        None
    }

    pub fn bits(&self) -> u64 {
        self.random.borrow_mut().bits()
    }

    pub fn below(&self, limit: u32) -> u32 {
        self.random.borrow_mut().below(limit as usize) as u32
    }

    pub fn flag(&self) -> u32 {
        self.below(2)
    }

    pub fn pick<T: Copy>(&self, items: &[T]) -> Option<T> {
        items.get(self.below(items.len() as u32) as usize).copied()
    }

    pub fn permutation(&self, count: usize) -> Vec<u32> {
        let mut order: Vec<u32> = (0..count as u32).collect();
        (1..count).for_each(|last| order.swap(last, self.below(last as u32 + 1) as usize));
        order
    }

    pub fn fields_at(&self, node: Node, words: &[u32]) -> Option<Fields> {
        Some(Fields { at: Place::of(self, node), ..Fields::new(words) })
    }

    /// Any instruction with one of these opcodes.
    pub fn any(&self, opcodes: &[u16]) -> Option<Node> {
        let total: usize = opcodes.iter().map(|&it| self.past_with_opcode(it).len()).sum();
        (0..DRAWS.min(4 * total)).find_map(|_| {
            let mut index = self.below(total as u32) as usize;
            let node = opcodes.iter().map(|&it| self.past_with_opcode(it)).find_map(|nodes| {
                let found = nodes.get(index).copied();
                index = index.saturating_sub(nodes.len());
                found
            })?;
            (self.is_attached(node) && opcodes.contains(&self[node].op)).then_some(node)
        })
    }

    pub fn any_id(&self, opcodes: &[u16]) -> Option<Id> {
        self.any(opcodes).map(|node| self[node].id)
    }

    /// The fields of a kind that needs only an instruction.
    pub fn any_place(&self, opcodes: &[u16]) -> Option<Fields> {
        self.fields_at(self.any(opcodes)?, &[])
    }

    /// Any instruction in a block. Blocks are drawn first, so that long ones do not take over.
    pub fn instruction(&self) -> Option<Node> {
        self.pick(self.children(self.any(&[op::Label])?))
    }

    /// An instruction that others can be put before.
    pub fn spot(&self) -> Option<Node> {
        self.spot_in(self.any(&[op::Label])?)
    }

    pub fn spot_in(&self, block: Node) -> Option<Node> {
        let range = self.position(self.start(block))..=self.position(self.end(block));
        self.pick(self.children(block).get(range)?)
    }

    pub fn marked(&self, mark: Mark) -> Option<Id> {
        self.pick(self.facts.marked(mark))
    }

    /// A spot that is in a dead block more often than chance has it.
    pub fn daring_spot(&self) -> Option<Node> {
        match self.marked(Mark::Dead).filter(|_| self.below(3) == 0) {
            Some(label) => self.spot_in(self.node(label)),
            None => self.spot(),
        }
    }

    /// A spot where the value is available.
    pub fn spot_after(&self, id: Id) -> Option<Node> {
        let definition = self.node(id);
        let home = self.parent(definition);
        match self[home].op {
            op::Label => {
                let first = self.position(self.start(home)).max(self.position(definition) + 1);
                self.pick(self.children(home).get(first..=self.position(self.end(home)))?)
            }
            op::Function => self.spot_in(self.entry_block(home)),
            _ => self.spot(),
        }
    }

    /// A value that is available before `at` and passes the test.
    pub fn value(&self, at: Node, fits: &dyn Fn(&Instruction) -> bool) -> Option<Id> {
        let function = self.function_of(at);
        let flow = self.flow(function);
        let mut block = self.parent(at);
        (0..DRAWS).find_map(|_| {
            let pool = match self.below(8) {
                0 | 1 => self.children(Section::Globals.node()),
                2 => self.children(function).get(..self.position(self.entry_block(at)))?,
                3 => self.children(self.entry_block(at)),
                4 | 5 => self.children(block),
                _ => {
                    block = flow.dominator(self, block).unwrap_or(self.parent(at));
                    self.children(block)
                }
            };
            let it = &self[self.pick(pool)?];
            (it.ty != 0 && fits(it) && flow.is_available(self, it.id, at)).then_some(it.id)
        })
    }

    pub fn plain_value(&self, at: Node, fits: &dyn Fn(Id) -> bool) -> Option<Id> {
        self.value(at, &|it| fits(it.ty) && self.operand(it.id, at).is_ok())
    }

    /// A value of the type: one that is at hand, or else zero.
    pub fn value_of(&mut self, at: Node, ty: Id) -> Option<Id> {
        self.plain_value(at, &|it| it == ty).or_else(|| self.ensure(&|c| c.zero(ty)))
    }

    pub fn plain_type(&self) -> Option<Id> {
        let types = [op::TypeBool, op::TypeInt, op::TypeFloat, op::TypeVector];
        let aggregates = [op::TypeMatrix, op::TypeArray, op::TypeStruct];
        let ty = self.any_id(if self.below(4) == 0 { &aggregates } else { &types });
        ty.filter(|&ty| self.is_plain(ty))
    }

    pub fn condition(&mut self) -> Option<Id> {
        let value = self.flag() == 1;
        self.ensure(&|c| c.truth(value))
    }

    /// Some use of an id in a block: the instruction and the operand's position.
    pub fn use_of(&self, id: Id) -> Option<(Node, u32)> {
        (0..4).find_map(|_| {
            let user = self.pick(self.past_users(id))?;
            let operand = self.id_positions(user).find(|&at| self[user].args[at] == id)?;
            (self[self.parent(user)].op == op::Label).then_some((user, operand as u32))
        })
    }

    /// The labels of two blocks that are likely to bound a region.
    pub fn region_bounds(&self, least_steps: u32) -> Option<[Id; 2]> {
        let entry = self.any(&[op::Label])?;
        let mut exit = entry;
        for _ in 0..least_steps + self.below(4) {
            exit = match self.merge(exit) {
                Some(merge) => self.node(self[merge].arg(0)),
                None => self.targets(exit).last().map_or(exit, |label| self.node(label)),
            };
        }
        let blocks = self.region(entry, exit).ok()?;
        let size: usize = blocks.iter().map(|&block| self.children(block).len()).sum();
        (size <= MAX_COPIED).then(|| [self[entry].id, self[exit].id])
    }
}

/// The most instructions that a pass asks to have copied.
pub const MAX_COPIED: usize = 200;
