//! Finds the 64-bit operations, other than division, that take many 32-bit instructions: the upper
//! half of a product, which is proved, and conversion to `float`, which is in the catalogue.

use unkern_ir::random::SplitMix64;
use unkern_ir::{Bits, Build, Function, Op, Type, Value, eval};

use super::catalogue;
use super::probe::Probe;
use super::proof::Proof;
use crate::Context;
use crate::analysis::uses::Uses;
use crate::edit::Editor;
use crate::rules::FOLD_WIDE;

/// The 64-bit value whose upper half this is, widened or not.
fn upper_half_of(editor: &Editor, value: Value) -> Option<Value> {
    let narrow = editor.unary(Op::Zext, value).or(editor.unary(Op::Sext, value)).unwrap_or(value);
    editor.unary(Op::High, narrow).filter(|&whole| editor.ty(whole) == Type::I64)
}

/// If a value is a telltale one, the operands of what it may be part of.
fn operands(editor: &Editor, value: Value) -> Option<Vec<Value>> {
    let node = editor.node(value)?;
    match node.op {
        Op::Mul | Op::UmulHigh | Op::SmulHigh if node.op != Op::Mul || node.ty == Type::I64 => {
            let factors = vec![upper_half_of(editor, node.a)?, upper_half_of(editor, node.b)?];
            (factors[0] != factors[1]).then_some(factors)
        }
        // The number is moved up until its upper half has all that a float can hold.
        Op::Shl if node.ty == Type::I64 && editor.bits(node.a).is_none() => {
            editor
                .binary(Op::Umin, node.b)
                .or(editor.unary(Op::Clz, node.b).map(|half| (half, half)))?;
            Some(vec![node.a])
        }
        _ => None,
    }
}

pub(crate) fn fold_wide_operations(function: &mut Function, context: &mut Context) {
    let mut editor = Editor::new(function, context);
    let mut seeds =
        editor.insts_of(|op| matches!(op, Op::Mul | Op::UmulHigh | Op::SmulHigh | Op::Shl));
    seeds.retain(|&(_, inst)| operands(&editor, editor.result(inst)).is_some());
    if seeds.is_empty() || !editor.context.is_on(FOLD_WIDE) {
        return;
    }
    let uses = editor.context.uses(editor.function);
    for (_, inst) in seeds {
        editor.visit(inst);
        let seed = editor.result(inst);
        let folds = match operands(&editor, seed).unwrap_or_default()[..] {
            [a, b] => products(&mut editor, &uses, seed, [a, b]),
            [number] => conversions(&mut editor, &uses, number),
            _ => continue,
        };
        for (old, new) in folds {
            editor.replace(old, new);
            editor.context.count(FOLD_WIDE);
        }
    }
    editor.finish();
}

fn conversions(editor: &mut Editor, uses: &Uses, number: Value) -> Vec<(Value, Value)> {
    let known = catalogue::known_bodies(editor, uses, &[number]).into_iter();
    let fold = |(old, call): (Value, catalogue::Call)| {
        let float = call.build(editor, &[number]);
        (old, editor.bitcast(editor.ty(old), float))
    };
    known.filter(|found| found.1.is_exact()).map(fold).collect()
}

fn products(
    editor: &mut Editor,
    uses: &Uses,
    seed: Value,
    factors: [Value; 2],
) -> Vec<(Value, Value)> {
    let (mut probe, mut random) = (Probe::new(editor.function, uses, &factors), SplitMix64(2));
    let Some(seed) = probe.slot(seed) else { return Vec::new() };
    let slots = probe
        .after(seed, |_| false)
        .into_iter()
        .filter(|&it| editor.ty(probe.values[it]) == Type::I64);
    let mut claims: Vec<(usize, Op)> =
        slots.flat_map(|it| [(it, Op::UmulHigh), (it, Op::SmulHigh)]).collect();
    for signs in [[0, 1], [1, 0], [1, 1]] {
        let inputs = [0, 1].map(|it| {
            (Bits::from(random.bits()) >> 1 | signs[it] << 63) & editor.possible(factors[it])
        });
        probe.run(&inputs);
        let exact = |op| eval::scalar(op, &[Type::I64; 2], &[Type::I64], &inputs).map(|it| it[0]);
        claims.retain(|&(slot, op)| exact(op) == Some(probe.bits[slot]));
    }
    let mut folds = Vec::new();
    for (slot, op) in claims {
        let (old, new) = (probe.values[slot], editor.make(op, Type::I64, &factors));
        if Proof::new(editor, &factors, op == Op::SmulHigh, true).are_equal(old, new) {
            folds.push((old, new));
        }
    }
    folds
}
