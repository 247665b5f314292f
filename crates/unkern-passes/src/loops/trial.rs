//! Runs a part of a function on made-up values, to compare it with a changed form of itself.

use cranelift_entity::EntitySet;
use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::{Bits, Block, Exit, Inst, Op, Value};

use crate::edit::Editor;
use crate::idioms::probe::Noise;

const MAX_STEPS: usize = 50_000;

/// The blocks that follow the exit of `start` until control reaches `end`, or leaves the function.
pub(super) struct Region {
    pub start: Block,
    pub end: Option<Block>,
    pub blocks: EntitySet<Block>,
    /// What it defines for the code after it.
    pub results: Vec<Value>,
}

#[derive(Default, PartialEq)]
pub(super) struct Outcome {
    /// The address and value of each store, in order.
    stores: Vec<[Bits; 2]>,
    /// The addresses that were read.
    loads: FxHashSet<Bits>,
    results: Vec<Option<Bits>>,
}

/// The blocks that runs have passed, and the tests for equality that they have seen succeed.
#[derive(Default)]
pub(super) struct Coverage {
    pub blocks: EntitySet<Block>,
    pub equalities: EntitySet<Inst>,
}

pub(super) struct Trial<'a> {
    editor: &'a Editor<'a>,
    seed: u64,
    /// The values that are given, and do not change.
    pub given: Vec<(Value, Bits)>,
    known: FxHashMap<Value, Option<Bits>>,
    outcome: Outcome,
}

impl<'a> Trial<'a> {
    pub fn new(editor: &'a Editor<'a>, seed: u64) -> Self {
        Self {
            editor,
            seed,
            given: Vec::new(),
            known: FxHashMap::with_capacity_and_hasher(200, Default::default()),
            outcome: Outcome::default(),
        }
    }

    /// The same made-up bits for the same `salt`. Some seeds give small ones, which can be equal.
    fn made_up(&self, value: Value, salt: u64) -> Bits {
        let (ty, noise) = (
            self.editor.ty(value),
            Noise(salt.wrapping_mul(0x2545_f491_4f6c_dd1d) ^ self.seed << 48).next(),
        );
        let is_small = self.seed.is_multiple_of(3) && ty.space().is_none();
        match (ty.is_float(), is_small) {
            (true, true) => ty.rounded((noise % 3) as f64),
            (true, false) => ty.rounded((noise % 4001) as f64 / 1301.0 - 1.5),
            (false, true) => (noise % 3) & self.editor.possible(value),
            // Indices from here cannot overflow.
            (false, false) if self.seed % 3 == 1 && ty.is_int() => {
                (noise % 1000) & self.editor.possible(value)
            }
            (false, false) => noise & self.editor.possible(value),
        }
    }

    /// A value's bits, or `None` if they are undefined or cannot be computed.
    pub fn bits(&mut self, value: Value) -> Option<Bits> {
        let function = &*self.editor.function;
        let given = self.given.iter().rfind(|given| given.0 == value);
        if let Some(bits) = given.map(|given| given.1).or(function.as_constant(value)) {
            return Some(bits);
        } else if let Some(&known) = self.known.get(&value) {
            return known;
        } else if function.is_undefined(value) {
            return None;
        }
        let computed = function.inst_of(value).filter(|&inst| {
            function.insts[inst].op.is_pure() && !function.insts[inst].args.is_empty()
        });
        match computed {
            Some(inst) => self.compute(inst),
            None => _ = self.known.insert(value, Some(self.made_up(value, value.as_u32().into()))),
        }
        self.known[&value]
    }

    fn compute(&mut self, inst: Inst) {
        let function = &*self.editor.function;
        let data = &function.insts[inst];
        let mut args = [0; 4];
        let is_known = data.args.len() <= args.len()
            && data
                .args
                .iter()
                .zip(&mut args)
                .all(|(&arg, bits)| self.bits(arg).map(|known| *bits = known).is_some());
        let (types, results) = (function.types(&data.args), function.types(&data.results));
        let is_scalar = types.iter().chain(&results).all(|ty| !ty.is_vector());
        let bits = (is_known && is_scalar)
            .then(|| function.floats.scalar(data.op, &types, &results, &args[..data.args.len()]))
            .flatten();
        for (index, &result) in data.results.iter().enumerate() {
            self.known.insert(result, bits.map(|bits| bits[index]));
        }
    }

    /// `forced` names a block that is always left by one of its edges.
    pub fn run(
        mut self,
        region: &Region,
        forced: Option<(Block, usize)>,
        coverage: &mut Coverage,
    ) -> Option<Outcome> {
        let function = &*self.editor.function;
        let (mut block, mut steps) = (region.start, 0);
        loop {
            let edge = match &function.blocks[block].exit {
                Exit::Jump(edge) => edge,
                Exit::Branch(_, edges)
                    if let Some((_, slot)) = forced.filter(|forced| forced.0 == block) =>
                {
                    &edges[slot]
                }
                Exit::Branch(test, edges) => &edges[usize::from(self.bits(*test)? == 0)],
                Exit::Return(values) if values.is_empty() => return Some(self.outcome),
                _ => return None,
            };
            let args: Vec<_> = edge.args.iter().map(|&arg| self.bits(arg)).collect();
            block = edge.target;
            self.known.extend(function.blocks[block].params.iter().copied().zip(args));
            if Some(block) == region.end {
                self.outcome.results =
                    region.results.iter().map(|&result| self.bits(result)).collect();
                return self.outcome.results.iter().all(Option::is_some).then_some(self.outcome);
            }
            coverage.blocks.insert(block);
            for &inst in &function.blocks[block].insts {
                self.perform(inst)?;
                if matches!(function.insts[inst].op, Op::Eq | Op::Fcmp { .. })
                    && self.bits(self.editor.result(inst)) == Some(1)
                {
                    coverage.equalities.insert(inst);
                }
            }
            steps += function.blocks[block].insts.len() + 1;
            (steps < MAX_STEPS).then_some(())?;
        }
    }

    fn perform(&mut self, inst: Inst) -> Option<()> {
        let data = &self.editor.function.insts[inst];
        let is_plain = |ty: unkern_ir::Type| {
            !ty.is_vector() && data.args.last().is_some_and(|&when| self.editor.is(when, 1))
        };
        match data.op {
            // Any store may change any place, so no load can pass one unnoticed.
            Op::Load { volatile: false } if is_plain(self.editor.ty(data.results[0])) => {
                let address = self.bits(data.args[0])?;
                let salt = address as u64 ^ (self.outcome.stores.len() as u64).rotate_right(20);
                self.outcome.loads.insert(address);
                self.known.insert(data.results[0], Some(self.made_up(data.results[0], salt)));
            }
            Op::Store { volatile: false } if is_plain(self.editor.ty(data.args[1])) => {
                let store = [self.bits(data.args[0])?, self.bits(data.args[1])?];
                self.outcome.stores.push(store);
            }
            op if !op.is_pure() => return None,
            _ if data.args.is_empty() => {}
            _ => self.compute(inst),
        }
        Some(())
    }
}
