//! Takes a function out of SSA form: which values are written where they are used, and which
//! share a variable.

use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;
use unkern_ir::cfg::{Cfg, Loops};
use unkern_ir::{Block, Def, Effects, Exit, Function, Inst, Op, Value, work};

/// The most ops in one expression.
const MAX_WEIGHT: u32 = 14;

pub(crate) struct Variables {
    inlined: EntitySet<Inst>,
    /// The instructions of each block that are statements, in order.
    pub statements: SecondaryMap<Block, Vec<Inst>>,
    /// For a value that shares a variable, the one after which that is named.
    leaders: SecondaryMap<Value, Option<Value>>,
}

type Reads = SmallVec<[Value; 8]>;

/// Whether an op costs so little text that repeating it beats naming it.
fn is_free(function: &Function, inst: Inst, only_addresses: bool) -> bool {
    let data = &function.insts[inst];
    match data.op {
        Op::Zext
        | Op::Sext
        | Op::Not
        | Op::Fneg
        | Op::Extract { .. }
        | Op::Segment
        | Op::SegmentPart { .. }
        | Op::FunctionAddress { .. }
        | Op::ByValue { .. }
        | Op::Member { .. }
        | Op::GlobalAddress { .. } => true,
        Op::IntToPtr | Op::Trunc if is_function(function, data.args[0]) => true,
        Op::Bitcast => function.ty(data.args[0]).bits() > 16,
        Op::PtrAdd | Op::PtrIndex { .. } => only_addresses,
        _ => false,
    }
}

fn is_function(function: &Function, value: Value) -> bool {
    match function.producer(value) {
        Some((Op::Trunc, args)) => is_function(function, args[0]),
        found => matches!(found, Some((Op::FunctionAddress { .. }, _))),
    }
}

/// Whether a block jumps back to a loop's header, and a value is its variable plus a constant.
fn is_step(function: &Function, cfg: &Cfg, block: Block, value: Value) -> bool {
    let (Exit::Jump(edge), Some((Op::Add, &[counter, step]))) =
        (&function.blocks[block].exit, function.producer(value))
    else {
        return false;
    };
    cfg.is_retreating(block, edge.target)
        && function.block_of(counter) == Some(edge.target)
        && function.as_constant(step).is_some()
}

impl Variables {
    pub fn new(function: &Function, cfg: &Cfg, loops: &Loops) -> Self {
        let mut this = Self {
            inlined: EntitySet::with_capacity(function.insts.len()),
            statements: function.per_block(),
            leaders: SecondaryMap::new(),
        };
        this.choose_inlined(function, cfg);
        for &block in &cfg.order {
            let insts = function.blocks[block].insts.iter().copied();
            this.statements[block] = insts.filter(|&inst| !this.inlined.contains(inst)).collect();
            this.delay_updates(function, block);
        }
        this.coalesce(function, cfg, loops);
        this
    }

    pub fn is_inlined(&self, inst: Inst) -> bool {
        self.inlined.contains(inst)
    }

    /// The value that stands for all that share this one's variable.
    pub fn leader(&self, mut value: Value) -> Value {
        while let Some(next) = self.leaders[value] {
            value = next;
        }
        value
    }

    fn choose_inlined(&mut self, function: &Function, cfg: &Cfg) {
        #[derive(Clone, Default)]
        struct Usage {
            count: u32,
            /// The block of the last use seen, and how many effects come before it there.
            place: Option<(Block, u32)>,
            escapes: bool,
            /// Whether it is the next value of a counter, which the head of a `for` can say.
            is_step: bool,
        }
        let mut usages: SecondaryMap<Value, Usage> = SecondaryMap::new();
        usages.resize(function.value_count());
        for &block in cfg.order.iter().rev() {
            let data = &function.blocks[block];
            let has_effect = |inst: Inst| function.insts[inst].op.info().effects > Effects::Read;
            let mut effects = data.insts.iter().filter(|&&inst| has_effect(inst)).count() as u32;
            // What a loop passes round is assigned before its test, so that it can be `do ... while`.
            let tests_loop = matches!(data.exit, Exit::Branch(..))
                && data.exit.edges().iter().any(|edge| cfg.is_retreating(block, edge.target));
            let operands = data.exit.operands().len();
            for (index, value) in data.exit.uses().enumerate() {
                let usage = &mut usages[value];
                *usage = Usage {
                    count: usage.count + 1 + u32::from(tests_loop && index >= operands),
                    place: Some((block, effects)),
                    escapes: true,
                    is_step: is_step(function, cfg, block, value),
                };
            }
            for &inst in data.insts.iter().rev() {
                effects -= u32::from(has_effect(inst));
                let data = &function.insts[inst];
                let usage = if let [result] = data.results[..] {
                    usages[result].clone()
                } else {
                    Usage::default()
                };
                let is_near = usage.count == 1 && usage.place.is_some_and(|place| place.0 == block);
                let inlines = match data.op {
                    Op::Allocate { .. } => crate::write::is_fixed_local(function, block, inst),
                    Op::Load { volatile: false } => {
                        usage.count == 1 && usage.place == Some((block, effects))
                    }
                    op => {
                        op.is_pure()
                            && (is_near
                                || (usage.is_step && usage.count == 2)
                                || (usage.count > 0 && is_free(function, inst, !usage.escapes)))
                    }
                };
                let (count, place) =
                    if inlines { (usage.count, usage.place) } else { (1, Some((block, effects))) };
                if inlines {
                    self.inlined.insert(inst);
                }
                let addresses = matches!(
                    data.op,
                    Op::Load { .. }
                        | Op::Store { .. }
                        | Op::Atomic { .. }
                        | Op::CompareSwap
                        | Op::PtrAdd
                        | Op::PtrIndex { .. }
                );
                for (index, &arg) in data.args.iter().enumerate() {
                    let usage = &mut usages[arg];
                    *usage = Usage {
                        count: usage.count.saturating_add(count),
                        place,
                        escapes: usage.escapes || !addresses || index > 0,
                        is_step: usage.is_step,
                    };
                }
            }
        }
        self.limit_weight(function, cfg);
    }

    /// Names the heaviest parts of an expression that is too long to take in.
    fn limit_weight(&mut self, function: &Function, cfg: &Cfg) {
        let mut weights: SecondaryMap<Inst, u32> = SecondaryMap::new();
        weights.resize(function.insts.len());
        let mut named = Vec::new();
        for &inst in cfg.order.iter().flat_map(|&block| &function.blocks[block].insts) {
            let operands =
                function.insts[inst].args.iter().filter_map(|&arg| function.inst_of(arg));
            let mut parts: SmallVec<[Inst; 4]> =
                operands.filter(|&part| self.inlined.contains(part)).collect();
            let own = u32::from(!matches!(
                function.insts[inst].op,
                Op::Zext | Op::Sext | Op::PtrIndex { .. }
            ));
            while own + parts.iter().map(|&part| weights[part]).sum::<u32>() > MAX_WEIGHT {
                parts.sort_by_key(|&part| weights[part]);
                let heaviest = parts.pop().expect("the weight has parts");
                weights[heaviest] = 0;
                named.push(heaviest);
            }
            weights[inst] = own + parts.iter().map(|&part| weights[part]).sum::<u32>();
        }
        named.into_iter().for_each(|inst| _ = self.inlined.remove(inst));
    }

    /// Adds the named values that the expression for `value` reads.
    pub fn reads(&self, function: &Function, value: Value, found: &mut Reads) {
        match function.def(value) {
            Def::Result(inst, _) if self.is_inlined(inst) => {
                function.insts[inst].args.iter().for_each(|&arg| self.reads(function, arg, found));
            }
            Def::Result(..) | Def::Parameter(_) => found.push(value),
            Def::Constant(_) | Def::Undefined => {}
        }
    }

    fn reads_of(&self, function: &Function, values: impl IntoIterator<Item = Value>) -> Reads {
        let mut found = Reads::new();
        values.into_iter().for_each(|value| self.reads(function, value, &mut found));
        found
    }

    /// Whether the expression for an instruction reads memory.
    fn loads(&self, function: &Function, inst: Inst) -> bool {
        let mut parts = function.insts[inst].args.iter().filter_map(|&arg| function.inst_of(arg));
        !function.insts[inst].op.is_pure()
            || parts.any(|part| self.is_inlined(part) && self.loads(function, part))
    }

    /// Moves the next value of a variable behind the last use of its old one, so they can share it.
    fn delay_updates(&mut self, function: &Function, block: Block) {
        let edges = function.blocks[block].exit.edges().iter();
        let updates: Vec<(Value, Value)> = edges
            .flat_map(|edge| {
                function.blocks[edge.target].params.iter().copied().zip(edge.args.iter().copied())
            })
            .collect();
        let mut statements: Vec<(Inst, Reads)> = Vec::new();
        for &inst in self.statements[block].iter().filter(|_| !updates.is_empty()) {
            statements
                .push((inst, self.reads_of(function, function.insts[inst].args.iter().copied())));
        }
        for &(old, new) in updates.iter().chain(&updates) {
            let Some(from) =
                statements.iter().position(|(inst, _)| function.inst_of(new) == Some(*inst))
            else {
                continue;
            };
            let Some(to) = statements
                .iter()
                .rposition(|(_, reads)| reads.contains(&old))
                .filter(|&to| to > from)
            else {
                continue;
            };
            let is_used_between =
                statements[from..=to].iter().any(|(_, reads)| reads.contains(&new));
            if !is_used_between && !self.loads(function, statements[from].0) {
                statements[from..=to].rotate_left(1);
            }
        }
        if !statements.is_empty() {
            self.statements[block] = statements.into_iter().map(|(inst, _)| inst).collect();
        }
    }

    /// Gives a parameter and its arguments one variable where their lifetimes allow it.
    fn coalesce(&mut self, function: &Function, cfg: &Cfg, loops: &Loops) {
        let mut copies = Vec::new();
        let mut is_copied = EntitySet::new();
        for &block in &cfg.order {
            for edge in function.blocks[block].exit.edges() {
                for (&param, &arg) in function.blocks[edge.target].params.iter().zip(&edge.args) {
                    let is_variable = match function.def(arg) {
                        Def::Result(inst, _) => !self.is_inlined(inst),
                        def => matches!(def, Def::Parameter(owner) if owner != function.entry()),
                    };
                    if is_variable {
                        copies.push((loops.depth(block).min(loops.depth(edge.target)), param, arg));
                        is_copied.insert(param);
                        is_copied.insert(arg);
                    }
                }
            }
        }
        let mut clashes = self.clashes(function, cfg, &is_copied);
        copies.sort_by_key(|&(depth, ..)| std::cmp::Reverse(depth));
        for (_, param, arg) in copies {
            let (kept, joined) = (self.leader(param), self.leader(arg));
            let (fewer, other) = if clashes[kept].len() < clashes[joined].len() {
                (kept, joined)
            } else {
                (joined, kept)
            };
            work::spend(if kept == joined { 0 } else { clashes[fewer].len() });
            if kept != joined && !clashes[fewer].iter().any(|&clash| self.leader(clash) == other) {
                self.leaders[joined] = Some(kept);
                let moved = std::mem::take(&mut clashes[joined]);
                clashes[kept].extend(moved);
            }
        }
    }

    /// For each tracked value, the tracked values that are alive when it is, and have its type.
    fn clashes(
        &self,
        function: &Function,
        cfg: &Cfg,
        tracked: &EntitySet<Value>,
    ) -> SecondaryMap<Value, Vec<Value>> {
        let mut live_in: SecondaryMap<Block, FxHashSet<Value>> = function.per_block();
        let mut clashes: SecondaryMap<Value, Vec<Value>> = SecondaryMap::new();
        let events: Vec<Vec<Event>> =
            cfg.order.iter().map(|&block| self.events(function, block, tracked)).collect();
        let mut is_settled = false;
        loop {
            let mut changed = false;
            for (&block, events) in cfg.order.iter().zip(&events).rev() {
                let mut after =
                    function.blocks[block].exit.edges().iter().map(|it| &live_in[it.target]);
                let mut live = after.next().cloned().unwrap_or_default();
                live.extend(after.flatten());
                work::spend(live.len());
                for &event in events {
                    match event {
                        Event::Lives(value) => _ = live.insert(value),
                        Event::Ends(value) => _ = live.remove(&value),
                        Event::IsAssigned(value) if is_settled => {
                            work::spend(2 * live.len());
                            let ty = function.ty(value);
                            for &other in
                                live.iter().filter(|&&it| it != value && function.ty(it) == ty)
                            {
                                clashes[value].push(other);
                                clashes[other].push(value);
                            }
                        }
                        Event::IsAssigned(_) => {}
                    }
                }
                // Earlier blocks are still to come in this round, so only a loop needs another.
                let is_header =
                    cfg.incoming(block).iter().any(|it| cfg.is_retreating(it.from, block));
                changed |= is_header && live.len() != live_in[block].len();
                live_in[block] = live;
            }
            if is_settled {
                return clashes;
            }
            is_settled = !changed;
        }
    }

    /// What happens to the tracked values in a block, from its end to its start.
    fn events(&self, function: &Function, block: Block, tracked: &EntitySet<Value>) -> Vec<Event> {
        let (data, mut events) = (&function.blocks[block], Vec::new());
        let mut add = |event: fn(Value) -> Event, values: &[Value]| {
            events.extend(values.iter().copied().filter(|&it| tracked.contains(it)).map(event));
        };
        const DEFINITION: [fn(Value) -> Event; 3] = [Event::Lives, Event::IsAssigned, Event::Ends];
        add(Event::Lives, &self.reads_of(function, data.exit.uses()));
        for inst in self.statements[block].iter().rev().map(|&inst| &function.insts[inst]) {
            let reads = self.reads_of(function, inst.args.iter().copied());
            // Several results are assigned one by one, while the operands are still needed.
            if inst.results.len() > 1 {
                add(Event::Lives, &reads);
            }
            DEFINITION.into_iter().for_each(|event| add(event, &inst.results));
            add(Event::Lives, &reads);
        }
        DEFINITION.into_iter().for_each(|event| add(event, &data.params));
        events
    }
}

/// A step of the backward walk that finds lifetimes.
#[derive(Clone, Copy)]
enum Event {
    Lives(Value),
    IsAssigned(Value),
    Ends(Value),
}
