//! Where each value is used.

use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;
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
    uses: SecondaryMap<Value, SmallVec<[Use; 2]>>,
    homes: SecondaryMap<Inst, Block>,
}

impl Uses {
    pub fn new(function: &Function) -> Self {
        let mut uses: SecondaryMap<Value, SmallVec<[Use; 2]>> = SecondaryMap::new();
        let mut homes = SecondaryMap::with_default(function.entry());
        for (block, data) in &function.blocks {
            for &inst in &data.insts {
                homes[inst] = block;
                let args = function.insts[inst].args.iter().enumerate();
                args.for_each(|(index, &arg)| uses[arg].push(Use::Operand(inst, index)));
            }
            data.exit.operands().iter().for_each(|&value| uses[value].push(Use::Exit(block)));
            for edge in data.exit.edges() {
                let pairs = edge.args.iter().zip(&function.blocks[edge.target].params);
                pairs.for_each(|(&arg, &param)| uses[arg].push(Use::Argument(block, param)));
            }
        }
        Self { uses, homes }
    }

    pub fn of(&self, value: Value) -> &[Use] {
        &self.uses[value]
    }

    pub fn block_of(&self, place: Use) -> Block {
        match place {
            Use::Operand(inst, _) => self.homes[inst],
            Use::Argument(block, _) | Use::Exit(block) => block,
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
