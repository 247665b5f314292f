//! Where each value is used.

use cranelift_entity::{EntityRef, SecondaryMap};
use rustc_hash::FxHashSet;
use unkern_ir::{Block, Def, Function, Inst, Value};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Use {
    /// The operand with this index.
    Operand(Inst, usize),
    /// An argument for this parameter, on an edge from this block.
    Argument(Block, Value),
    /// The condition or a returned value of this block.
    Exit(Block),
}

pub(crate) struct Uses {
    /// All uses, by value. Those of value `n` start at `starts[n]`.
    all: Vec<Use>,
    starts: Vec<u32>,
    homes: SecondaryMap<Inst, Block>,
}

#[inline]
fn for_each_use(function: &Function, mut found: impl FnMut(Value, Use)) {
    for (block, data) in &function.blocks {
        for &inst in &data.insts {
            let args = function.insts[inst].args.iter().enumerate();
            args.for_each(|(index, &arg)| found(arg, Use::Operand(inst, index)));
        }
        data.exit.operands().iter().for_each(|&value| found(value, Use::Exit(block)));
        for edge in data.exit.edges() {
            let pairs = edge.args.iter().zip(&function.blocks[edge.target].params);
            pairs.for_each(|(&arg, &param)| found(arg, Use::Argument(block, param)));
        }
    }
}

impl Uses {
    pub fn new(function: &Function) -> Self {
        let mut starts = vec![0; function.value_count() + 2];
        for_each_use(function, |value, _| starts[value.index() + 2] += 1);
        let mut total = 0;
        for start in &mut starts {
            total += *start;
            *start = total;
        }
        let mut all = vec![Use::Exit(function.entry()); total as usize];
        for_each_use(function, |value, place| {
            let next = &mut starts[value.index() + 1];
            all[*next as usize] = place;
            *next += 1;
        });
        let mut homes = SecondaryMap::with_default(function.entry());
        homes.resize(function.insts.len());
        function.placed().for_each(|(block, inst)| homes[inst] = block);
        Self { all, starts, homes }
    }

    pub fn describes(&self, function: &Function) -> bool {
        self.all == Self::new(function).all
    }

    #[inline]
    pub fn of(&self, value: Value) -> &[Use] {
        match self.starts.get(value.index()..value.index() + 2) {
            Some(&[start, end]) => &self.all[start as usize..end as usize],
            _ => &[],
        }
    }

    /// Follows values forward, and gives all that it meets. `enter` says whether to go on through a
    /// use, or gives `None` to give up.
    pub fn spread(
        &self,
        function: &Function,
        sources: impl IntoIterator<Item = Value>,
        mut enter: impl FnMut(Use) -> Option<bool>,
    ) -> Option<FxHashSet<Value>> {
        let (mut reached, mut work) = (FxHashSet::default(), Vec::from_iter(sources));
        while let Some(value) = work.pop() {
            for &place in if reached.insert(value) { self.of(value) } else { &[] } {
                match (enter(place)?, place) {
                    (true, Use::Operand(inst, _)) => work.extend(&function.insts[inst].results),
                    (true, Use::Argument(_, param)) => work.push(param),
                    _ => {}
                }
            }
        }
        Some(reached)
    }

    pub fn block_of(&self, place: Use) -> Block {
        match place {
            Use::Operand(inst, _) => self.homes[inst],
            Use::Argument(block, _) | Use::Exit(block) => block,
        }
    }

    /// The same, but an argument counts as used where it arrives.
    pub fn receiver(&self, function: &Function, place: Use) -> Block {
        match place {
            Use::Argument(_, param) => self.home(function, param),
            _ => self.block_of(place),
        }
    }

    /// The block that defines a value: the entry, for a constant.
    pub fn home(&self, function: &Function, value: Value) -> Block {
        match function.def(value) {
            Def::Parameter(block) => block,
            Def::Result(inst, _) => self.homes[inst],
            Def::Constant(_) | Def::Undefined => function.entry(),
        }
    }
}
