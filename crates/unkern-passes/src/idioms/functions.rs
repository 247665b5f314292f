//! Finds the inlined bodies of the library's float functions.
//!
//! Each has a telltale op. A value that is made from one earlier float alone, or from two for
//! `pow`, is replaced if it stays within OpenCL's bound of the function: over the whole range, at
//! zeros, infinities and NaN, and on both sides of every constant that it compares with.

use std::f64::consts::{FRAC_2_PI, LOG2_10, LOG2_E};

use rustc_hash::FxHashSet;
use unkern_ir::Approximation::{
    self, Exp, Exp2, Exp10, Log, Log2, Log10, Reciprocal, Rsqrt, Sqrt, Tanh,
};
use unkern_ir::eval::{self, float};
use unkern_ir::{
    Bits, Build, Builtin, Denormals, Flavour, Function, Inst, Op, Rounding, Type, Value,
};

use super::probe::{Noise, Probe};
use crate::Context;
use crate::analysis::uses::{Use, Uses};
use crate::edit::Editor;
use crate::rules::FOLD_FUNCTION;

/// How far above a telltale op its function's argument can be.
const MAX_ARGUMENTS: usize = 14;

const fn approximate(function: Approximation) -> Op {
    Op::Approximate { function }
}

const fn builtin(function: Builtin) -> Op {
    Op::Builtin { function, flavour: Flavour::Plain }
}

/// The library's function, where the op itself would flush denormals.
fn unflushed(op: Op) -> Op {
    match op {
        Op::Approximate { function: Exp2 } => builtin(Builtin::Exp2),
        Op::Approximate { function: Log2 } => builtin(Builtin::Log2),
        Op::Approximate { function: Sqrt } => builtin(Builtin::Sqrt),
        Op::Approximate { function: Rsqrt } => builtin(Builtin::Rsqrt),
        _ => op,
    }
}

const POWERS: &[Op] = &[approximate(Exp2), approximate(Exp), approximate(Exp10), approximate(Tanh)];
const LOGARITHMS: &[Op] = &[approximate(Log2), approximate(Log), approximate(Log10)];
const CIRCULAR: &[Op] = &[builtin(Builtin::Sin), builtin(Builtin::Cos), builtin(Builtin::Tan)];
const POWER_OF_TWO_OPERANDS: &[Op] = &[builtin(Builtin::Pow), builtin(Builtin::Powr)];

/// The error that OpenCL allows a function, in units in the last place.
fn tolerance(op: Op) -> Bits {
    match op {
        Op::Builtin { function: Builtin::Pow | Builtin::Powr, .. } => 16,
        Op::Builtin { .. } => 4,
        _ => 3,
    }
}

fn may_be_telltale(op: Op) -> bool {
    matches!(
        op,
        Op::Approximate { .. } | Op::Round { rounding: Rounding::Nearest } | Op::FrexpMantissa
    )
}

/// The functions of one argument whose bodies have this instruction.
fn suspects(editor: &Editor, inst: Inst) -> &'static [Op] {
    let data = &editor.function.insts[inst];
    let ty = editor.ty(data.args[0]);
    let is_scaled_by = |factor: f64| {
        let product = editor.binary(Op::Fmul, data.args[0]);
        let is_factor = |side| {
            editor.bits(side).is_some_and(|bits| (ty.real(bits).abs() / factor - 1.0).abs() < 1e-6)
        };
        product.is_some_and(|(a, b)| is_factor(a) || is_factor(b))
    };
    match data.op {
        Op::Approximate { function: Exp2 } => POWERS,
        Op::Approximate { function: Log2 } => LOGARITHMS,
        Op::Approximate { function: Sqrt | Rsqrt } => {
            const { &[approximate(Sqrt), approximate(Rsqrt)] }
        }
        Op::Approximate { function: Reciprocal } => const { &[approximate(Reciprocal)] },
        Op::Round { .. } if is_scaled_by(FRAC_2_PI) => CIRCULAR,
        // No instruction estimates these for doubles.
        Op::Round { .. } if ty == Type::F64 && (is_scaled_by(LOG2_E) || is_scaled_by(LOG2_10)) => {
            POWERS
        }
        Op::FrexpMantissa if ty == Type::F64 => LOGARITHMS,
        _ => &[],
    }
}

pub(super) fn fold_functions(function: &mut Function, context: &mut Context) {
    if !context.is_on(FOLD_FUNCTION)
        || !function.placed().any(|(_, inst)| may_be_telltale(function.insts[inst].op))
    {
        return;
    }
    super::bodies::make_whole(function, context);
    let uses = Uses::new(function);
    let (mut editor, mut folded) = (Editor::new(function, context), FxHashSet::default());
    for (_, inst) in editor.insts_of(may_be_telltale) {
        let ((op, args), seed) = (editor.visit(inst), editor.result(inst));
        let candidates = suspects(&editor, inst);
        for argument in floats_above(&editor, args[0], MAX_ARGUMENTS)
            .into_iter()
            .filter(|_| !candidates.is_empty())
        {
            Trial { seed, operands: &[argument], candidates }.fold(&mut editor, &uses, &mut folded);
        }
        for base in
            floats_above(&editor, args[0], 4).into_iter().filter(|_| op == Op::FrexpMantissa)
        {
            for exponent in exponents(&editor, &uses, base, seed) {
                Trial { seed, operands: &[base, exponent], candidates: POWER_OF_TWO_OPERANDS }
                    .fold(&mut editor, &uses, &mut folded);
            }
        }
    }
    editor.finish();
    super::natives::name_natives(function, context, &folded);
}

/// The floats from which one is computed, nearest first.
fn floats_above(editor: &Editor, start: Value, most: usize) -> Vec<Value> {
    let (mut found, mut seen) = (vec![start], FxHashSet::from_iter([start]));
    let mut next = 0;
    while next < found.len() && found.len() < most {
        let pure = editor
            .function
            .producer(found[next])
            .filter(|(op, _)| op.is_pure() && !matches!(op, Op::Approximate { .. }));
        let floats = pure
            .map_or(&[][..], |(_, args)| args)
            .iter()
            .filter(|&&arg| editor.ty(arg) == editor.ty(start) && editor.bits(arg).is_none());
        found.extend(floats.filter(|&&arg| seen.insert(arg)));
        next += 1;
    }
    found
}

/// What may be the exponent of a power: `pow` multiplies it by a long computation of a logarithm.
fn exponents(editor: &Editor, uses: &Uses, base: Value, mantissa: Value) -> Vec<Value> {
    const LEAST_STEPS: usize = 60;
    // The base is one where the exponent is zero, so the logarithm may depend on both.
    let (mut reached, mut seen) = (vec![mantissa], FxHashSet::from_iter([mantissa]));
    let (mut next, mut factors) = (0, Vec::new());
    while next < reached.len() && next < 8 * LEAST_STEPS {
        for &place in uses.of(reached[next]) {
            let Use::Operand(inst, index) = place else { continue };
            let data = &editor.function.insts[inst];
            if data.op.is_pure() && seen.insert(data.results[0]) {
                reached.push(data.results[0]);
                factors.extend((data.op == Op::Fmul).then(|| data.args[1 - index]));
            }
        }
        next += 1;
    }
    factors.retain(|factor| reached.len() > LEAST_STEPS && !seen.contains(factor));
    let mut found = Vec::new();
    for candidate in
        factors.into_iter().rev().take(32).flat_map(|factor| floats_above(editor, factor, 3))
    {
        if candidate != base
            && editor.ty(candidate) == editor.ty(base)
            && !found.contains(&candidate)
        {
            found.push(candidate);
        }
    }
    found
}

/// The question whether some value after `seed` is one of the candidates on these operands.
struct Trial<'a> {
    seed: Value,
    /// Only the second can be a constant.
    operands: &'a [Value],
    candidates: &'a [Op],
}

/// That a slot holds the bits of a function, of the argument or of its negation.
#[derive(Clone, Copy)]
struct Claim {
    slot: usize,
    op: Op,
    negates: bool,
}

impl Trial<'_> {
    fn fold(&self, editor: &mut Editor, uses: &Uses, results: &mut FxHashSet<Value>) {
        // A body also takes its argument apart as an integer.
        let bits_of = |operand| editor.unary(Op::Bitcast, operand).unwrap_or(operand);
        let inputs: Vec<Value> = self
            .operands
            .iter()
            .copied()
            .filter(|&operand| editor.bits(operand).is_none())
            .map(bits_of)
            .collect();
        let mut probe = Probe::new(editor.function, uses, &inputs);
        let Some(seed) = probe.slot(self.seed) else { return };
        let ty = editor.ty(self.operands[0]);
        for Claim { slot, mut op, negates } in
            self.true_claims(editor, &mut probe, seed, inputs.len())
        {
            let mut operands = self.operands.to_vec();
            if negates {
                operands[0] = editor.fneg(operands[0]);
            }
            if op == approximate(Sqrt) && editor.unary(approximate(Rsqrt), self.seed).is_some() {
                op = Op::Sqrt;
            }
            let (old, folded) = (probe.values[slot], editor.make(unflushed(op), ty, &operands));
            let new = editor.bitcast(editor.ty(old), folded);
            editor.replace(old, new);
            results.insert(folded);
            editor.context.count(FOLD_FUNCTION);
        }
    }

    fn true_claims(
        &self,
        editor: &Editor,
        probe: &mut Probe,
        seed: usize,
        inputs: usize,
    ) -> Vec<Claim> {
        let ty = editor.ty(self.operands[0]);
        let mut claims = Vec::new();
        for slot in probe.after(seed, |_| false) {
            let fits = slot != seed && [ty, ty.int()].contains(&editor.ty(probe.values[slot]));
            for &op in self.candidates.iter().filter(|_| fits) {
                claims.push(Claim { slot, op, negates: false });
                claims.extend((op == approximate(Exp)).then_some(Claim {
                    slot,
                    op,
                    negates: true,
                }));
            }
        }
        let floats = editor.function.floats;
        let flushes =
            if ty == Type::F32 { floats.single } else { floats.other } == Denormals::Flush;
        let is_tiny = |bits: Bits| {
            flushes && (1..1 << float::layout(ty).0).contains(&(bits & !ty.sign_bit()))
        };
        let constant = self.operands.get(1).and_then(|&second| editor.bits(second));
        let mut holds_at = |probe: &mut Probe, [first, second]: [Bits; 2]| {
            let second = constant.unwrap_or(second);
            probe.run(&[first, second][..inputs]);
            let count = claims.len();
            claims.retain(|claim| {
                let args =
                    [&[if claim.negates { first ^ ty.sign_bit() } else { first }][..], &[second]];
                let count = self.operands.len();
                let exact =
                    eval::pure(unflushed(claim.op), &[ty; 2][..count], &[ty], &args[..count])
                        .map_or(0, |results| results[0][0]);
                let found = probe.bits[claim.slot];
                let are_nan = [found, exact].map(|bits| ty.real(bits).is_nan());
                let is_close = found.abs_diff(exact) <= tolerance(claim.op)
                    && ty.real(found).is_finite() == ty.real(exact).is_finite();
                are_nan == [true; 2]
                    || (are_nan == [false; 2] && is_close)
                    || [first, second, exact].into_iter().any(is_tiny)
            });
            if claims.len() < count {
                probe.focus(claims.iter().map(|claim| claim.slot));
            }
            !claims.is_empty()
        };
        if holds_at(probe, [1.7, 2.3].map(|number| ty.rounded(number)))
            && samples(editor, probe, ty, inputs)
                .into_iter()
                .all(|operands| holds_at(probe, operands))
        {
            // The long bodies test values of their own that no sample meets. What comes after the
            // first value that is right is the caller's, and must be met.
            let later: FxHashSet<usize> = claims
                .iter()
                .flat_map(|claim| probe.after(claim.slot, |_| false).into_iter().skip(1))
                .collect();
            claims.retain(|claim| {
                probe.has_met_special_cases(claim.slot)
                    || (matches!(claim.op, Op::Builtin { .. }) && !later.contains(&claim.slot))
            });
        }
        claims
    }
}

fn samples(editor: &Editor, probe: &Probe, ty: Type, inputs: usize) -> Vec<[Bits; 2]> {
    let (mut noise, least_normal) = (Noise(1), 1 << float::layout(ty).0);
    let mut edges = vec![0, 1, least_normal - 1, least_normal, ty.rounded(f64::INFINITY) - 1];
    edges.extend([0.5, 1.0, 2.0, 3.0, f64::INFINITY, f64::NAN].map(|number| ty.rounded(number)));
    for (_, bits) in probe
        .thresholds(editor.function)
        .into_iter()
        .filter(|threshold| threshold.0.bits() == ty.bits())
    {
        edges.extend(
            [bits.wrapping_sub(1), bits, bits + 1].map(|bits| ty.wrap(bits) & !ty.sign_bit()),
        );
    }
    edges.sort_unstable();
    edges.dedup();
    // Most functions do their work between 2^-8 and 2^8.
    let mut others: Vec<Bits> =
        (0..48).map(|step| ty.rounded((f64::from(step) / 3.0 - 8.0).exp2() * 1.03)).collect();
    others.extend((0..32).map(|_| ty.wrap(noise.next())));
    let signed = |magnitudes: &[Bits]| -> Vec<Bits> {
        magnitudes.iter().flat_map(|&bits| [bits, bits ^ ty.sign_bit()]).collect()
    };
    let (edges, others) = (signed(&edges), signed(&others));
    if inputs == 1 {
        return edges.into_iter().chain(others).map(|bits| [bits, 0]).collect();
    }
    let mut pairs: Vec<[Bits; 2]> =
        others.iter().map(|&first| [first, others[noise.next() as usize % 96]]).collect();
    pairs.extend(edges.iter().flat_map(|&first| edges.iter().map(move |&second| [first, second])));
    pairs
}
