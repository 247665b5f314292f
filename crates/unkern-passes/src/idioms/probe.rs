//! Runs the ops that depend on a few chosen values and nothing else.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use unkern_ir::{Bits, FloatCondition, Function, Op, Type, Value, eval};

use crate::analysis::uses::{Use, Uses};

const MAX_STEPS: usize = 600;

#[derive(Clone)]
struct Step {
    op: Op,
    types: SmallVec<[Type; 4]>,
    ty: Type,
    args: SmallVec<[usize; 4]>,
    result: usize,
}

/// Each value has a slot. The inputs have the first ones, and every op comes after its operands.
#[derive(Clone)]
pub(super) struct Probe {
    pub values: Vec<Value>,
    slots: FxHashMap<Value, usize>,
    /// What each slot held in the last run.
    pub bits: Vec<Bits>,
    steps: Vec<Step>,
    /// For each slot, bit 0 once it was zero and bit 1 once it was not.
    outcomes: Vec<u8>,
    inputs: usize,
}

impl Probe {
    pub fn new(function: &Function, uses: &Uses, inputs: &[Value]) -> Self {
        let mut probe = Self {
            values: Vec::new(),
            slots: FxHashMap::default(),
            bits: Vec::new(),
            steps: Vec::new(),
            outcomes: Vec::new(),
            inputs: inputs.len(),
        };
        inputs.iter().for_each(|&input| _ = probe.add(input, 0));
        let mut next = 0;
        while next < probe.values.len() && probe.steps.len() < MAX_STEPS {
            let value = probe.values[next];
            next += 1;
            for &place in if function.as_constant(value).is_some() { &[] } else { uses.of(value) } {
                let Use::Operand(inst, _) = place else { continue };
                let data = &function.insts[inst];
                let is_known = |arg: &Value| {
                    probe.slots.contains_key(arg) || function.as_constant(*arg).is_some()
                };
                let &[result] = &data.results[..] else { continue };
                let (types, ty) = (function.types(&data.args), function.ty(result));
                let is_scalar =
                    || !ty.is_vector() && eval::scalar(data.op, &types, &[ty], &[0; 4]).is_some();
                if !probe.slots.contains_key(&result)
                    && data.args.iter().all(is_known)
                    && is_scalar()
                {
                    let args = data
                        .args
                        .iter()
                        .map(|&arg| probe.add(arg, function.as_constant(arg).unwrap_or(0)))
                        .collect();
                    let result = probe.add(result, 0);
                    probe.steps.push(Step { op: data.op, types, ty, args, result });
                }
            }
        }
        probe
    }

    fn add(&mut self, value: Value, bits: Bits) -> usize {
        *self.slots.entry(value).or_insert_with(|| {
            self.values.push(value);
            self.bits.push(bits);
            self.outcomes.push(0);
            self.values.len() - 1
        })
    }

    pub fn slot(&self, value: Value) -> Option<usize> {
        self.slots.get(&value).copied()
    }

    pub fn run(&mut self, inputs: &[Bits]) {
        self.bits[..self.inputs].copy_from_slice(inputs);
        for step in &self.steps {
            let mut args = [0; 4];
            args.iter_mut().zip(&step.args).for_each(|(bits, &arg)| *bits = self.bits[arg]);
            let bits = eval::scalar(step.op, &step.types, &[step.ty], &args[..step.args.len()])
                .map_or(0, |results| results[0]);
            self.bits[step.result] = bits;
            self.outcomes[step.result] |= 1 << u8::from(bits != 0);
        }
    }

    /// The slots that are computed from `seed`, other than through one that `stops`.
    pub fn after(&self, seed: usize, stops: impl Fn(usize) -> bool) -> Vec<usize> {
        let mut is_reached = vec![false; self.values.len()];
        is_reached[seed] = !stops(seed);
        for step in self.steps.iter().filter(|step| !stops(step.result)) {
            is_reached[step.result] |= step.args.iter().any(|&arg| is_reached[arg]);
        }
        (0..is_reached.len()).filter(|&slot| is_reached[slot]).collect()
    }

    fn needed_for(&self, slots: impl IntoIterator<Item = usize>) -> Vec<bool> {
        let mut is_needed = vec![false; self.values.len()];
        slots.into_iter().for_each(|slot| is_needed[slot] = true);
        for step in self.steps.iter().rev() {
            if is_needed[step.result] {
                step.args.iter().for_each(|&arg| is_needed[arg] = true);
            }
        }
        is_needed
    }

    /// Stops computing all that these slots do not need.
    pub fn focus(&mut self, slots: impl IntoIterator<Item = usize>) {
        let is_needed = self.needed_for(slots);
        self.steps.retain(|step| is_needed[step.result]);
    }

    /// The constants that are compared with. A special case would hide at one of them.
    pub fn thresholds(&self, function: &Function) -> Vec<(Type, Bits)> {
        let tests = self.steps.iter().filter(|step| step.ty.is_bool()).flat_map(|step| &step.args);
        let constants: FxHashSet<Value> = tests.map(|&arg| self.values[arg]).collect();
        let mut found: Vec<_> = constants
            .into_iter()
            .filter_map(|value| Some((function.ty(value), function.as_constant(value)?)))
            .collect();
        found.sort();
        found
    }

    /// Whether the runs so far have seen each test for equality on the way to a slot succeed.
    pub fn has_met_special_cases(&self, slot: usize) -> bool {
        use FloatCondition::{Oeq, One, Ueq, Une};
        let is_needed = self.needed_for([slot]);
        self.steps.iter().filter(|step| is_needed[step.result]).all(|step| match step.op {
            Op::Eq | Op::Fcmp { condition: Oeq | Ueq } => self.outcomes[step.result] & 2 != 0,
            Op::Fcmp { condition: One | Une } => self.outcomes[step.result] & 1 != 0,
            _ => true,
        })
    }
}

/// The same numbers on every run.
pub(crate) struct Noise(pub u64);

impl Noise {
    pub fn next(&mut self) -> Bits {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 31).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        (mixed ^ mixed >> 29).into()
    }
}
