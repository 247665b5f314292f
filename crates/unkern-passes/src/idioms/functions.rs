//! Finds the inlined bodies of the library's float functions.
//!
//! Each has a telltale op, whose argument is among the floats above it. A value that is made from
//! that alone, or from two floats for `pow`, is replaced if the catalogue knows its whole body.

use std::f64::consts::{FRAC_2_PI, LOG2_10, LOG2_E};

use rustc_hash::FxHashSet;
use unkern_ir::Approximation::{Exp2, Log2, Reciprocal, Rsqrt, Sqrt};
use unkern_ir::{Bits, Build, Function, Inst, Op, Rounding, Type, Value};

use super::catalogue::{self, Call};
use super::outline::Resemblance;
use crate::Context;
use crate::analysis::uses::{Use, Uses};
use crate::edit::Editor;
use crate::rules::FOLD_FUNCTION;

/// How far above a telltale op its function's argument can be.
const MAX_ARGUMENTS: usize = 14;
const POWERS: &[&str] = &["exp2", "exp", "exp10", "tanh", "erf", "erfc"];
const LOGARITHMS: &[&str] = &["log2", "log", "log10", "cbrt"];

fn may_be_telltale(op: Op) -> bool {
    matches!(
        op,
        Op::Approximate { .. } | Op::Round { rounding: Rounding::Nearest } | Op::FrexpMantissa
    )
}

/// The functions of one argument whose bodies have this instruction.
fn suspects(editor: &Editor, inst: Inst) -> &'static [&'static str] {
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
        Op::Approximate { function: Sqrt | Rsqrt } => &["sqrt", "rsqrt", "asin", "acos"],
        Op::Approximate { function: Reciprocal } => &["recip", "atan", "log1p"],
        Op::Round { .. } if is_scaled_by(FRAC_2_PI) => &["sin", "cos", "tan"],
        // No instruction estimates these for doubles.
        Op::Round { .. } if ty == Type::F64 && (is_scaled_by(LOG2_E) || is_scaled_by(LOG2_10)) => {
            POWERS
        }
        Op::Round { .. } if is_scaled_by(LOG2_E) => &["sinh", "cosh", "expm1"],
        Op::Round { .. }
            if editor.binary(Op::Fadd, data.args[0]).is_some_and(|(a, b)| a == b)
                || is_scaled_by(2.0) =>
        {
            &["sinpi", "cospi", "tanpi"]
        }
        Op::FrexpMantissa if ty == Type::F64 => LOGARITHMS,
        _ => &[],
    }
}

/// That some value after a telltale op may be one of these functions of these operands.
struct Candidate {
    seed: Value,
    /// Only the second can be a constant.
    operands: Vec<Value>,
    names: &'static [&'static str],
}

fn candidates(editor: &Editor, uses: &Uses, inst: Inst) -> Vec<Candidate> {
    let (data, seed, names) =
        (&editor.function.insts[inst], editor.result(inst), suspects(editor, inst));
    let arguments =
        floats_above(editor, data.args[0], if names.is_empty() { 0 } else { MAX_ARGUMENTS });
    let mut found: Vec<_> =
        arguments.into_iter().map(|it| Candidate { seed, operands: vec![it], names }).collect();
    for base in floats_above(editor, data.args[0], if data.op == Op::FrexpMantissa { 4 } else { 0 })
    {
        let power =
            |exponent| Candidate { seed, operands: vec![base, exponent], names: &["pow", "powr"] };
        found.extend(exponents(editor, uses, base, seed).into_iter().map(power));
    }
    found
}

pub(crate) fn may_fold_functions(function: &Function, context: &Context) -> bool {
    !context.is_exact
        && context.is_on(FOLD_FUNCTION)
        && function.placed().any(|(_, inst)| may_be_telltale(function.insts[inst].op))
}

pub(crate) fn fold_functions(function: &mut Function, context: &mut Context) {
    let uses = context.uses(function);
    let (mut editor, mut tried) = (Editor::new(function, context), FxHashSet::default());
    for (_, inst) in editor.insts_of(may_be_telltale) {
        editor.visit(inst);
        for Candidate { operands, .. } in candidates(&editor, &uses, inst) {
            if !tried.insert(operands.clone()) {
                continue;
            }
            for (old, call) in catalogue::known_bodies(&editor, &uses, &operands) {
                let folded = call.build(&mut editor, &operands);
                let new = editor.bitcast(editor.ty(old), folded);
                editor.replace(old, new);
                editor.context.count(FOLD_FUNCTION);
            }
        }
    }
    editor.finish();
}

/// The bodies that are not known, but give a function's values on a few samples.
pub(super) fn resemblances(editor: &Editor, uses: &Uses) -> Vec<Resemblance> {
    let telltales = editor.insts_of(may_be_telltale).into_iter();
    let all = telltales.flat_map(|(_, inst)| candidates(editor, uses, inst));
    all.flat_map(|candidate| candidate.resemblances(editor, uses).unwrap_or_default()).collect()
}

impl Candidate {
    fn resemblances(&self, editor: &Editor, uses: &Uses) -> Option<Vec<Resemblance>> {
        let mut probe = catalogue::probe(editor, uses, &self.operands)?;
        let (seed, ty) = (probe.slot(self.seed)?, editor.ty(self.operands[0]));
        let mut claims = Vec::new();
        for slot in
            probe.after(seed, |_| false).into_iter().filter(|&it| editor.ty(probe.values[it]) == ty)
        {
            claims.extend(
                self.names
                    .iter()
                    .filter_map(|&name| Some((slot, name, Call::parse(&format!("{name}(x)"))?))),
            );
        }
        // Each range has a method of its own, and a body ends by mending the special values.
        let denormal = if editor.function.floats.flushes(ty) { 1.0 } else { ty.real(5) };
        for number in [1.7, 0.3, 9.25, -2.6, 3e7, 1e-9, -300.0, denormal, 0.0, f64::INFINITY] {
            let drawn = [number, 2.3].map(|number| ty.rounded(number));
            let operands =
                self.operands.iter().zip(drawn).map(|(&it, bits)| editor.bits(it).unwrap_or(bits));
            let operands: Vec<Bits> = operands.collect();
            probe.run(&operands);
            claims.retain(|&(slot, _, call)| {
                catalogue::is_close(call, ty, probe.bits[slot], call.evaluate(ty, &operands))
            });
            claims.first()?;
            probe.focus(claims.iter().map(|claim| claim.0));
        }
        // What follows the first value that fits is the caller's.
        let mut names = FxHashSet::default();
        claims.retain(|claim| names.insert(claim.1));
        let inputs = &probe.values[..self.operands.len()];
        let found = claims.into_iter().map(|(slot, name, _)| Resemblance {
            name,
            inputs: inputs.to_vec(),
            result: probe.values[slot],
        });
        Some(found.collect())
    }
}

/// The floats from which one is computed, nearest first.
fn floats_above(editor: &Editor, start: Value, most: usize) -> Vec<Value> {
    let (mut found, mut seen) = (vec![start; most.min(1)], FxHashSet::from_iter([start]));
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
