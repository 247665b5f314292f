//! Finds the 64-bit operations, other than division, that take many 32-bit instructions: the upper
//! half of a product, and conversion to `float`. As divisions are, they are judged by running them.

use unkern_ir::{Bits, Function, Op, Type, Value, eval};

use super::probe::{Noise, Probe};
use crate::Context;
use crate::analysis::uses::Uses;
use crate::edit::Editor;
use crate::rules::FOLD_WIDE;

/// The 64-bit value whose upper half this is, widened or not.
fn upper_half_of(editor: &Editor, value: Value) -> Option<Value> {
    let narrow = editor.unary(Op::Zext, value).or(editor.unary(Op::Sext, value)).unwrap_or(value);
    editor.unary(Op::High, narrow).filter(|&whole| editor.ty(whole) == Type::I64)
}

/// If a value is a telltale one: the operands, and the ops with their result type that it may be part of.
fn suspects(editor: &Editor, value: Value) -> Option<(Vec<Value>, [Op; 2], Type)> {
    let node = editor.node(value)?;
    match node.op {
        Op::Mul | Op::UmulHigh | Op::SmulHigh if node.op != Op::Mul || node.ty == Type::I64 => {
            let operands = vec![upper_half_of(editor, node.a)?, upper_half_of(editor, node.b)?];
            (operands[0] != operands[1]).then_some((
                operands,
                [Op::UmulHigh, Op::SmulHigh],
                Type::I64,
            ))
        }
        // The number is moved up until its upper half has all that a float can hold.
        Op::Shl if node.ty == Type::I64 && editor.bits(node.a).is_none() => {
            editor
                .binary(Op::Umin, node.b)
                .or(editor.unary(Op::Clz, node.b).map(|half| (half, half)))?;
            Some((vec![node.a], [Op::Uitof, Op::Sitof], Type::F32))
        }
        _ => None,
    }
}

pub(super) fn fold_wide_operations(function: &mut Function, context: &mut Context) {
    let mut editor = Editor::new(function, context);
    let mut seeds =
        editor.insts_of(|op| matches!(op, Op::Mul | Op::UmulHigh | Op::SmulHigh | Op::Shl));
    seeds.retain(|&(_, inst)| suspects(&editor, editor.result(inst)).is_some());
    if seeds.is_empty() || !editor.context.is_on(FOLD_WIDE) {
        return;
    }
    let uses = Uses::new(editor.function);
    for (_, inst) in seeds {
        editor.visit(inst);
        let Some((operands, ops, ty)) = suspects(&editor, editor.result(inst)) else { continue };
        let mut probe = Probe::new(editor.function, &uses, &operands);
        let Some(seed) = probe.slot(editor.result(inst)) else { continue };
        let slots = probe
            .after(seed, |_| false)
            .into_iter()
            .filter(|&slot| editor.ty(probe.values[slot]) == ty);
        let mut claims: Vec<(usize, Op)> =
            slots.flat_map(|slot| ops.map(|op| (slot, op))).collect();
        let numbers = samples(&editor, &probe);
        for (index, &first) in numbers.iter().enumerate() {
            for second in [numbers[(index * 7 + 3) % numbers.len()], first] {
                let inputs: Vec<Bits> = operands
                    .iter()
                    .zip([first, second])
                    .map(|(&operand, bits)| bits & editor.possible(operand))
                    .collect();
                probe.run(&inputs);
                let exact = |op| {
                    eval::scalar(op, &[Type::I64; 2][..inputs.len()], &[ty], &inputs)
                        .map(|results| results[0])
                };
                claims.retain(|&(slot, op)| exact(op) == Some(probe.bits[slot]));
            }
            probe.focus(claims.iter().map(|claim| claim.0));
        }
        for (slot, op) in claims.into_iter().filter(|claim| probe.has_met_special_cases(claim.0)) {
            let whole = editor.make(op, ty, &operands);
            editor.replace(probe.values[slot], whole);
            editor.context.count(FOLD_WIDE);
        }
    }
    editor.finish();
}

/// Numbers of every length and both signs, with carries through all bits and ties in rounding.
fn samples(editor: &Editor, probe: &Probe) -> Vec<Bits> {
    let mut noise = Noise(2);
    let mut numbers: Vec<Bits> = (0..64).map(|shift| noise.next() >> shift).collect();
    numbers.extend((0..64).step_by(3).flat_map(|shift| {
        [1 << shift, (0x100_0001 << shift >> 1) + 1, 0x100_0001 << shift, 0x100_0003 << shift]
    }));
    numbers.extend(
        probe.thresholds(editor.function).into_iter().map(|threshold| threshold.1).chain([
            0,
            1 << 31,
            1 << 32,
        ]),
    );
    numbers
        .into_iter()
        .flat_map(|bits| [bits, !bits, bits.wrapping_neg()])
        .map(|bits| Type::I64.wrap(bits))
        .collect()
}
