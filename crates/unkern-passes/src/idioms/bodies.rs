//! Undoes what the optimiser does to an inlined library function, so that one value is its result.

use unkern_ir::{Approximation, Bits, Block, Build, Emit, Exit, Function, Op, Value};

use crate::Context;
use crate::analysis::uses::Use;
use crate::edit::Editor;

/// The first 32 bits of 2 / π, by which `sin` and `cos` multiply a huge angle.
const TWO_OVER_PI: Bits = 0xa2f9_836e;
/// The most ops of the caller that are taken back out of a choice.
const MAX_CHAIN: usize = 4;

/// Makes a choice of each branch that gives small and large arguments a method of their own.
pub(crate) fn flatten_ranges(function: &mut Function, context: &mut Context) {
    let mut editor = Editor::new(function, context);
    let has_logarithm = !editor.insts_of(|op| matches!(op, Op::FrexpMantissa)).is_empty();
    for &merge in &editor.cfg.clone().order {
        let (&[first, second], Some(above)) =
            (editor.cfg.incoming(merge), editor.cfg.immediate_dominator(merge))
        else {
            continue;
        };
        let Exit::Branch(test, edges) = editor.function.blocks[above].exit.clone() else {
            continue;
        };
        let is_arm = |block: Block| {
            let data = &editor.function.blocks[block];
            editor.cfg.incoming(block).len() == 1
                && data.exit.edges().len() == 1
                && data.insts.iter().all(|&inst| editor.function.insts[inst].op.is_pure())
        };
        let side = |slot: usize| {
            let from = if edges[slot].target == merge {
                above
            } else {
                Some(edges[slot].target).filter(|&arm| is_arm(arm))?
            };
            [first, second].into_iter().find(|edge| edge.from == from)
        };
        let (Some(yes), Some(no)) = (side(0), side(1)) else { continue };
        if [yes, no]
            .iter()
            .any(|edge| edge.from != above && is_for_large_arguments(&editor, test, edge.from))
            || (has_logarithm && tests_infinity(&editor, test))
        {
            let pairs: Vec<(Value, Value)> = yes
                .args(editor.function)
                .iter()
                .copied()
                .zip(no.args(editor.function).iter().copied())
                .collect();
            editor.origin = editor.function.blocks[above].exit_origin;
            let args = pairs.into_iter().map(|(yes, no)| editor.select(test, yes, no)).collect();
            editor.set_exit(above, Exit::Jump(unkern_ir::Edge { target: merge, args }));
        }
    }
    editor.finish();
}

/// `pow` may branch on an infinite exponent.
fn tests_infinity(editor: &Editor, test: Value) -> bool {
    editor.node(test).is_some_and(|test| match test.op {
        Op::Fclass => editor.is(test.b, 0x204) || editor.is(test.b, 0x1fb),
        Op::Fcmp { .. } => [test.a, test.b]
            .into_iter()
            .any(|side| editor.is(side, editor.ty(side).rounded(f64::INFINITY))),
        _ => false,
    })
}

fn is_for_large_arguments(editor: &Editor, test: Value, arm: Block) -> bool {
    let Some(test) = editor.node(test).filter(|test| matches!(test.op, Op::Fcmp { .. })) else {
        return false;
    };
    // `tanh` and `erf` change from a polynomial to `exp` here.
    let splits_at = |limit: f64| {
        test.both_ways()
            .into_iter()
            .find(|it| editor.is(it.1, editor.ty(it.1).rounded(limit)))
            .map(|it| it.0)
    };
    let splits =
        splits_at(0.625).or(splits_at(1.0).and_then(|it| editor.unary(Op::Fabs, it))).is_some();
    editor.function.blocks[arm].insts.iter().map(|&inst| &editor.function.insts[inst]).any(|data| {
        match data.op {
            Op::TrigPreop => true,
            Op::Mul | Op::UmulHigh => editor.bits(data.args[1]) == Some(TWO_OVER_PI),
            op => splits && op == Op::Approximate { function: Approximation::Exp2 },
        }
    })
}

/// `exp` ends by choosing zero or infinity for arguments out of range. What its caller then does
/// with constants gets moved into those choices: `big ? f(inf) : f(x)` was `f(big ? inf : x)`.
pub(crate) fn restore_limits(function: &mut Function, context: &mut Context) {
    let uses = context.uses(function);
    let mut editor = Editor::new(function, context);
    for (_, inst) in editor.insts_of(|op| matches!(op, Op::Ldexp)) {
        let (_, args) = editor.visit(inst);
        let (mut last, mut chain) = (editor.result(inst), Vec::new());
        let (mut limited, ty) = (last, editor.ty(last));
        if editor.unary(Op::Ftos, args[1]).is_none() {
            continue;
        }
        while let &[Use::Operand(user, index)] = uses.of(last)
            && chain.len() <= MAX_CHAIN
        {
            let (op, mut args) = editor.visit(user);
            let through =
                |editor: &mut Editor, chain: &[(Op, unkern_ir::Values, usize)], mut value| {
                    for (op, args, index) in chain {
                        let mut args = args.clone();
                        args[*index] = value;
                        value = editor.make(*op, ty, &args);
                    }
                    value
                };
            if !op.is_pure() || editor.ty(editor.result(user)) != ty {
                break;
            } else if op == Op::Select {
                let limits = [0.0, f64::INFINITY].map(|limit| editor.real(ty, limit));
                let other = args[3 - index];
                let Some(limit) =
                    limits.into_iter().find(|&limit| through(&mut editor, &chain, limit) == other)
                else {
                    break;
                };
                (args[index], args[3 - index]) = (limited, limit);
                limited = editor.make(op, ty, &args);
                let whole = through(&mut editor, &chain, limited);
                editor.replace(editor.result(user), whole);
            } else if args.iter().filter(|&&arg| editor.bits(arg).is_none()).count() == 1 {
                chain.push((op, args, index));
            } else {
                break;
            }
            last = editor.result(user);
        }
    }
    editor.finish();
}

/// Likewise `sin` and `cos` end by choosing NaN for an angle that is not finite.
pub(crate) fn restore_nan(function: &mut Function, context: &mut Context) {
    let mut editor = Editor::new(function, context);
    for (_, inst) in editor.insts_of(|op| matches!(op, Op::Select)) {
        let ((_, mut args), ty) = (editor.visit(inst), editor.ty(editor.result(inst)));
        let is_nan = |&side: &usize| {
            ty.is_float() && editor.bits(args[side]).is_some_and(|bits| ty.real(bits).is_nan())
        };
        let Some(side) = [1, 2].into_iter().find(is_nan).map(|nan| 3 - nan) else { continue };
        let mut chain = Vec::new();
        while let Some((
            op @ (Op::Fadd | Op::Fsub | Op::Fmul | Op::Fdiv | Op::Fma | Op::Fneg | Op::Fabs),
            operands,
        )) = editor.function.producer(args[side])
            && let Some(&inner) = operands.iter().find(|&&operand| editor.bits(operand).is_none())
            && operands.iter().all(|&operand| operand == inner || editor.bits(operand).is_some())
            && chain.len() < MAX_CHAIN
        {
            chain.push((op, operands.to_vec()));
            args[side] = inner;
        }
        if !chain.is_empty() && editor.unary(Op::Bitcast, args[side]).is_some() {
            let mut value = editor.make(Op::Select, ty, &args);
            for (op, mut operands) in chain.into_iter().rev() {
                operands
                    .iter_mut()
                    .filter(|operand| editor.bits(**operand).is_none())
                    .for_each(|operand| *operand = value);
                value = editor.make(op, ty, &operands);
            }
            editor.replace(editor.result(inst), value);
        }
    }
    editor.finish();
}
