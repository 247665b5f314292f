//! Finds the inlined bodies of float functions of one argument.
//!
//! Each is built around a hardware approximation. A value that is made from one earlier float alone
//! is replaced if it stays within a few units in the last place of the function: over the whole
//! range, at zeros, infinities and NaN, and on both sides of every constant that it compares with.

use rustc_hash::FxHashSet;
use unkern_ir::Approximation::{
    self, Exp, Exp2, Exp10, Log, Log2, Log10, Reciprocal, Rsqrt, Sqrt, Tanh,
};
use unkern_ir::eval::{float, meaning};
use unkern_ir::{Bits, Build, Denormals, Function, Op, Type, Value};

use super::probe::{Noise, Probe};
use crate::Context;
use crate::analysis::uses::Uses;
use crate::edit::Editor;
use crate::rules::FOLD_FUNCTION;

/// OpenCL allows these functions at least this error.
const TOLERANCE: Bits = 3;
/// How far above an approximation its function's argument can be.
const MAX_ARGUMENTS: usize = 14;

pub(super) fn fold_functions(function: &mut Function, context: &mut Context) {
    if !context.is_on(FOLD_FUNCTION)
        || !function
            .placed()
            .any(|(_, inst)| matches!(function.insts[inst].op, Op::Approximate { .. }))
    {
        return;
    }
    let uses = Uses::new(function);
    let mut editor = Editor::new(function, context);
    for (_, inst) in editor.insts() {
        let (Op::Approximate { function: core }, args) = editor.visit(inst) else { continue };
        let candidates: &[Approximation] = match core {
            Exp2 => &[Exp2, Exp, Exp10, Tanh],
            Log2 => &[Log2, Log, Log10],
            Sqrt | Rsqrt => &[Sqrt, Rsqrt],
            Reciprocal => &[Reciprocal],
            _ => continue,
        };
        for argument in floats_above(&editor, args[0]) {
            let mut probe = Probe::new(editor.function, &uses, &[argument]);
            let Some(seed) = probe.slot(editor.result(inst)) else { continue };
            for (slot, function) in matches(&editor, &mut probe, seed, candidates) {
                let folded = if function == Sqrt && core == Rsqrt {
                    editor.sqrt(argument)
                } else {
                    editor.approximate(function, argument)
                };
                editor.replace(probe.values[slot], folded);
                editor.context.count(FOLD_FUNCTION);
            }
        }
    }
    editor.finish();
}

/// The floats from which one is computed, nearest first.
fn floats_above(editor: &Editor, start: Value) -> Vec<Value> {
    let (mut found, mut seen) = (vec![start], FxHashSet::from_iter([start]));
    let mut next = 0;
    while next < found.len() && found.len() < MAX_ARGUMENTS {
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

fn matches(
    editor: &Editor,
    probe: &mut Probe,
    seed: usize,
    candidates: &[Approximation],
) -> Vec<(usize, Approximation)> {
    let ty = editor.ty(probe.values[0]);
    let slots = probe
        .after(seed, |_| false)
        .into_iter()
        .filter(|&slot| slot != seed && editor.ty(probe.values[slot]) == ty);
    let mut claims: Vec<(usize, Approximation)> =
        slots.flat_map(|slot| candidates.iter().map(move |&function| (slot, function))).collect();
    let flushes =
        if ty == Type::F32 { editor.function.floats.single } else { editor.function.floats.other }
            == Denormals::Flush;
    let is_tiny =
        |bits: Bits| flushes && (1..1 << float::layout(ty).0).contains(&(bits & !ty.sign_bit()));
    let mut holds_at = |probe: &mut Probe, argument: Bits| {
        probe.run(&[argument]);
        claims.retain(|&(slot, function)| {
            let (found, exact) = (probe.bits[slot], meaning::approximate(ty, function, argument));
            let are_nan = [found, exact].map(|bits| ty.real(bits).is_nan());
            let is_close = found.abs_diff(exact) <= TOLERANCE
                && ty.real(found).is_finite() == ty.real(exact).is_finite();
            are_nan == [true; 2]
                || (are_nan == [false; 2] && is_close)
                || is_tiny(argument)
                || is_tiny(exact)
        });
        probe.focus(claims.iter().map(|claim| claim.0));
        !claims.is_empty()
    };
    if holds_at(probe, ty.rounded(1.7))
        && samples(editor, probe, ty).into_iter().all(|argument| holds_at(probe, argument))
    {
        claims.retain(|claim| probe.has_met_special_cases(claim.0));
    }
    claims
}

fn samples(editor: &Editor, probe: &Probe, ty: Type) -> Vec<Bits> {
    let (mut noise, least_normal) = (Noise(1), 1 << float::layout(ty).0);
    let mut magnitudes =
        vec![0, 1, least_normal - 1, least_normal, ty.rounded(1.0), ty.rounded(f64::INFINITY) - 1];
    magnitudes.extend([f64::INFINITY, f64::NAN].map(|special| ty.rounded(special)));
    for (_, bits) in probe
        .thresholds(editor.function)
        .into_iter()
        .filter(|threshold| threshold.0.bits() == ty.bits())
    {
        magnitudes.extend([bits.wrapping_sub(1), bits, bits + 1].map(|bits| ty.wrap(bits)));
    }
    // Most functions do their work between 2^-8 and 2^8.
    magnitudes.extend((0..48).map(|step| ty.rounded((f64::from(step) / 3.0 - 8.0).exp2() * 1.03)));
    magnitudes.extend((0..32).map(|_| ty.wrap(noise.next())));
    magnitudes.into_iter().flat_map(|bits| [bits, bits ^ ty.sign_bit()]).collect()
}
