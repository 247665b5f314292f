//! What preparing a function must know first: the order of its blocks, which values matter, which
//! outlive their block, and which differ between lanes.

use cranelift_entity::{EntitySet, SecondaryMap};
use unkern_ir::cfg::{Cfg, Loops};
use unkern_ir::{Block, Def, Exit, Function, InstData, Lanes, Op, Query, Space, Value};

use super::prepare::Options;

pub struct Survey {
    /// Reverse postorder, with the blocks of each loop side by side.
    pub order: Vec<Block>,
    pub position: SecondaryMap<Block, u32>,
    /// For each loop's header, the rank of the edges back to it.
    pub next_round: SecondaryMap<Block, Option<u64>>,
    /// For the result of a conversion that changes no bit, the value that it shares cells with.
    alias: SecondaryMap<Value, Option<Value>>,
    pub needed: EntitySet<Value>,
    /// Those that are used outside the block that defines them.
    pub escaping: EntitySet<Value>,
    pub varying: EntitySet<Value>,
    /// Whether a branch may split a wave.
    pub diverges: bool,
}

impl Survey {
    pub fn new(function: &Function, options: Options) -> Self {
        let cfg = Cfg::new(function);
        let loops = Loops::new(&cfg);
        let mut order = cfg.order.clone();
        order.sort_by_cached_key(|&block| {
            let mut path: Vec<usize> = loops.around(block).map(|it| cfg.rpo(it)).collect();
            path.reverse();
            path.push(cfg.rpo(block));
            path
        });
        let mut survey = Self {
            order: Vec::new(),
            position: SecondaryMap::new(),
            next_round: SecondaryMap::new(),
            alias: SecondaryMap::new(),
            needed: EntitySet::new(),
            escaping: EntitySet::new(),
            varying: EntitySet::new(),
            diverges: false,
        };
        for (position, &block) in (0_u32..).zip(&order) {
            survey.position[block] = position;
            for (outward, header) in (1..).zip(loops.around(block)) {
                survey.next_round[header] = Some(u64::from(position) << 32 | outward);
            }
        }
        survey.order = order;
        survey.find_aliases(function, &cfg);
        survey.find_needed(function, &cfg, options);
        survey.find_escaping(function);
        survey.find_varying(function, options);
        survey
    }

    /// The value whose cells hold this one.
    pub fn root(&self, value: Value) -> Value {
        self.alias[value].unwrap_or(value)
    }

    pub fn is_alias(&self, data: &InstData) -> bool {
        data.results.first().is_some_and(|&result| self.alias[result].is_some())
    }

    /// Whether an instruction must run.
    pub fn is_needed(&self, data: &InstData) -> bool {
        data.op.has_side_effects() || data.results.iter().any(|&it| self.needed.contains(it))
    }

    pub fn is_varying(&self, value: Value) -> bool {
        self.varying.contains(self.root(value))
    }

    fn find_aliases(&mut self, function: &Function, cfg: &Cfg) {
        for &inst in cfg.order.iter().flat_map(|&block| &function.blocks[block].insts) {
            let data = &function.insts[inst];
            if matches!(data.op, Op::Zext | Op::Bitcast | Op::IntToPtr | Op::PtrToInt)
                && function.ty(data.results[0]).element_bits() <= 64
            {
                self.alias[data.results[0]] = Some(self.root(data.args[0]));
            }
        }
    }

    fn find_needed(&mut self, function: &Function, cfg: &Cfg, options: Options) {
        let mut work = function.params().to_vec();
        for block in cfg.order.iter().map(|&block| &function.blocks[block]) {
            work.extend(block.exit.operands());
            for data in block.insts.iter().map(|&inst| &function.insts[inst]) {
                if options.is_traced || data.op.has_side_effects() {
                    work.extend(data.args.iter().chain(&data.results));
                }
            }
        }
        while let Some(value) = work.pop() {
            if !self.needed.insert(value) {
                continue;
            }
            match function.def(value) {
                Def::Result(inst, _) => work.extend(&function.insts[inst].args),
                Def::Parameter(block) => {
                    let index = function.blocks[block].params.iter().position(|&it| it == value);
                    let passed = |index: usize| {
                        cfg.incoming(block).iter().map(move |edge| edge.args(function)[index])
                    };
                    work.extend(index.into_iter().flat_map(passed));
                }
                Def::Constant(_) | Def::Undefined => {}
            }
        }
    }

    fn find_escaping(&mut self, function: &Function) {
        let mut home: SecondaryMap<Value, Option<Block>> = SecondaryMap::new();
        for &block in &self.order {
            let data = &function.blocks[block];
            let insts = data.insts.iter().map(|&inst| &function.insts[inst]);
            insts
                .clone()
                .flat_map(|data| &data.results)
                .for_each(|&result| home[result] = Some(block));
            let uses = insts.flat_map(|data| data.args.iter().copied()).chain(data.exit.uses());
            for value in uses.map(|value| self.alias[value].unwrap_or(value)) {
                if home[value] != Some(block) {
                    self.escaping.insert(value);
                }
            }
        }
    }

    fn find_varying(&mut self, function: &Function, options: Options) {
        if !options.is_entry {
            self.varying.extend(function.params().iter().copied());
        }
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for &block in &self.order {
                let data = &function.blocks[block];
                // Lanes that split may run a block at different times, and so see different values.
                let is_split = self.diverges && block != function.entry();
                for data in data.insts.iter().map(|&inst| &function.insts[inst]) {
                    let is_kept =
                        is_split && data.results.iter().any(|&it| self.escaping.contains(it));
                    if is_kept || self.differs_by_lane(function, data) {
                        data.results.iter().for_each(|&it| has_changed |= self.varying.insert(it));
                    }
                }
                if matches!(data.exit, Exit::Branch(condition, _) if self.is_varying(condition)) {
                    has_changed |= !std::mem::replace(&mut self.diverges, true);
                }
                for edge in data.exit.edges() {
                    for (&arg, &param) in edge.args.iter().zip(&function.blocks[edge.target].params)
                    {
                        if self.diverges || self.is_varying(arg) {
                            has_changed |= self.varying.insert(param);
                        }
                    }
                }
            }
        }
    }

    fn differs_by_lane(&self, function: &Function, data: &InstData) -> bool {
        let takes_varying = || data.args.iter().any(|&arg| self.is_varying(arg));
        match data.op {
            Op::Ballot | Op::AnyLane | Op::ReadFirstLane => false,
            Op::ReadLane => self.is_varying(data.args[1]),
            Op::Load { .. } => {
                matches!(function.ty(data.args[0]).space(), Some(Space::Private | Space::Generic))
                    || takes_varying()
            }
            Op::Query { what, .. } => matches!(what, Query::LocalId | Query::GlobalId),
            Op::Live => true,
            op => op.has_side_effects() || op.info().lanes != Lanes::Independent || takes_varying(),
        }
    }
}
