//! The ops that depend on a few chosen values and nothing else. They can be run, which nominates a
//! rewrite, and fingerprinted, which can justify one.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use twox_hash::XxHash3_128;
use unkern_ir::{Bits, FloatMode, Function, Keyword, Op, Type, Value, eval};

use crate::analysis::uses::{Use, Uses};

const MAX_STEPS: usize = 600;

/// Stands for a value's ops, constants and inputs, and for nothing else.
pub type Fingerprint = u128;

pub(super) fn fingerprint_of(words: &[&str], parts: &[Fingerprint]) -> Fingerprint {
    let mut bytes: SmallVec<[u8; 128]> = SmallVec::new();
    for word in words {
        bytes.extend_from_slice(word.as_bytes());
        bytes.push(0);
    }
    parts.iter().for_each(|part| bytes.extend_from_slice(&part.to_le_bytes()));
    XxHash3_128::oneshot(&bytes)
}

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
    inputs: usize,
    floats: FloatMode,
}

impl Probe {
    /// The inputs must differ.
    pub fn new(function: &Function, uses: &Uses, inputs: &[Value]) -> Self {
        let mut probe = Self {
            values: Vec::new(),
            slots: FxHashMap::default(),
            bits: Vec::new(),
            steps: Vec::new(),
            inputs: inputs.len(),
            floats: function.floats,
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
                let is_scalar = || {
                    let is_call = matches!(data.op, Op::Builtin { .. }) && !types[0].is_vector();
                    !ty.is_vector()
                        && (is_call || eval::scalar(data.op, &types, &[ty], &[0; 4]).is_some())
                };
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
            let (op, args) = (step.op, &args[..step.args.len()]);
            let called = || {
                Some(
                    self.floats.pure(
                        op,
                        &step.types,
                        &[step.ty],
                        &Vec::from_iter(args.chunks(1)),
                    )?[0][0],
                )
            };
            let result = self.floats.scalar(op, &step.types, &[step.ty], args).map(|it| it[0]);
            self.bits[step.result] = result.or_else(called).unwrap_or(0);
        }
    }

    /// The fingerprint of each slot, given those of the inputs. It does not depend on the order of
    /// operands that commute, nor on whether bits pass as floats or as integers.
    pub fn fingerprints(&self, function: &Function, inputs: &[Fingerprint]) -> Vec<Fingerprint> {
        let constant = |&value: &Value| match function.as_constant(value) {
            Some(bits) => fingerprint_of(&[], &[bits, function.ty(value).bits().into()]),
            None => 0,
        };
        let mut all: Vec<Fingerprint> = self.values.iter().map(constant).collect();
        all[..self.inputs].copy_from_slice(inputs);
        for step in &self.steps {
            let mut parts: SmallVec<[Fingerprint; 5]> =
                step.args.iter().map(|&arg| all[arg]).collect();
            if step.op.info().commutative {
                parts[..2].sort_unstable();
            }
            parts.push(step.ty.bits().into());
            all[step.result] = match immediate(step.op) {
                _ if step.op == Op::Bitcast => parts[0],
                Some(immediate) => fingerprint_of(&[step.op.name(), immediate], &parts),
                None => fingerprint_of(&[&format!("{:?}", step.op)], &parts),
            };
        }
        all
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

    /// Stops computing all that these slots do not need.
    pub fn focus(&mut self, slots: impl IntoIterator<Item = usize>) {
        let mut is_needed = vec![false; self.values.len()];
        slots.into_iter().for_each(|slot| is_needed[slot] = true);
        for step in self.steps.iter().rev() {
            if is_needed[step.result] {
                step.args.iter().for_each(|&arg| is_needed[arg] = true);
            }
        }
        self.steps.retain(|step| is_needed[step.result]);
    }

    /// The values that ops compute, in order.
    pub fn computed(&self) -> impl Iterator<Item = Value> + '_ {
        self.steps.iter().map(|step| self.values[step.result])
    }
}

/// All that an op says beside its name, where that is quick to tell.
fn immediate(op: Op) -> Option<&'static str> {
    use unkern_ir::OpClass::{Bits, Choice, Conversion, Float, Integer};
    match op {
        Op::Fcmp { condition } => Some(condition.name()),
        Op::Approximate { function } => Some(function.name()),
        Op::Round { rounding } | Op::Fconvert { rounding } => Some(rounding.name()),
        _ => matches!(op.info().class, Integer | Bits | Choice | Conversion | Float).then_some(""),
    }
}
