//! Undoes strength reduction: a count that runs down, and values that step along with the counter.

use unkern_ir::{Bits, Block, Build, Emit, Exit, Function, Op, Type, Value};

use super::{Carried, LoopInfo, SimpleLoop};
use crate::Context;
use crate::edit::Editor;

/// With a step below 2^16, so many iterations cannot take a counter past 2^31.
const MAX_ITERATIONS: Bits = 1 << 15;

/// Turns `left = n; do ... while (--left != 0)` into a count from zero up to `n`.
pub(crate) fn count_upward(function: &mut Function, context: &mut Context) {
    let mut editor = Editor::new(function, context);
    let (info, mut uses) = (LoopInfo::new(&editor), None);
    for simple in &info.simple_loops {
        let Exit::Branch(test, _) = editor.function.blocks[simple.latch.from].exit else {
            continue;
        };
        let Some((_, 0)) = editor.by_constant(Op::Eq, test) else { continue };
        let uses = &*uses.get_or_insert_with(|| editor.context.uses(editor.function));
        let step = |editor: &Editor, variable| info.step(editor, simple.header, variable);
        let counts_down = |&&variable: &&Carried| {
            editor.by_constant(Op::Eq, test) == Some((variable.next, 0))
                && editor.ty(variable.value).is_int()
                && step(&editor, variable).is_some_and(|step| editor.is(step, Bits::MAX))
                && (uses.of(variable.value).len(), uses.of(variable.next).len()) == (1, 2)
        };
        let Some(&left) = simple.variables.iter().find(counts_down) else { continue };
        let ty = editor.ty(left.value);
        let counts_up = |&&other: &&Carried| {
            editor.ty(other.value) == ty
                && editor.is(other.first, 0)
                && step(&editor, other).is_some_and(|step| editor.is(step, 1))
        };
        let next = simple.variables.iter().find(counts_up).map(|counter| counter.next);
        let next = next.unwrap_or_else(|| add_counter(&mut editor, simple.header, ty, 1));
        let is_done = editor.eq(next, left.first);
        editor.replace(test, is_done);
    }
    editor.finish();
}

/// Counts from zero the iterations of a loop that has a fixed number of them, where the compiler tests
/// only the low half of its counter, or starts it one step below zero.
pub(crate) fn count_from_zero(function: &mut Function, context: &mut Context) {
    let mut editor = Editor::new(function, context);
    for &header in &editor.cfg.clone().order {
        let &[entry, latch] = editor.cfg.incoming(header) else { continue };
        let Exit::Branch(test, edges) = &editor.function.blocks[latch.from].exit else { continue };
        let Some(node) =
            editor.node(*test).filter(|it| matches!(it.op, Op::Eq | Op::Ult | Op::Slt))
        else {
            continue;
        };
        let (low, ahead) = editor.by_constant(Op::Add, node.a).unwrap_or((node.a, 0));
        let (test, own) = (*test, editor.unary(Op::Trunc, low).unwrap_or(low));
        let data = &editor.function.blocks[header];
        let Some(index) = data.params.iter().position(|&param| param == own) else { continue };
        let next = latch.args(editor.function)[index];
        let (Some(first), Some((from, step @ 1..0x1_0000)), Some(bound)) = (
            editor.bits(entry.args(editor.function)[index]),
            editor.by_constant(Op::Add, next),
            editor.bits(node.b),
        ) else {
            continue;
        };
        let (ty, narrow) = (editor.ty(own), editor.ty(low));
        let is_odd = if first == 0 { low != own } else { ty.wrap(first + step) == 0 };
        let leaves = !editor.cfg.loops().contains(header, edges[1 - latch.slot].target);
        if from != own
            || !is_odd
            || !leaves
            || narrow.bits() < 32
            || !editor.cfg.dominates(header, latch.from)
        {
            continue;
        }
        let is_last = |iteration: &Bits| {
            let tested = narrow.wrap(first + ahead + iteration * step);
            let holds = match node.op {
                Op::Eq => tested == bound,
                Op::Ult => tested < bound,
                _ => narrow.signed(tested) < narrow.signed(bound),
            };
            holds == (latch.slot == 1)
        };
        let Some(last) = (0..MAX_ITERATIONS).find(is_last) else { continue };
        let next = if first == 0 { next } else { add_counter(&mut editor, header, ty, step) };
        let end = editor.constant(ty, (last + 1) * step);
        let is_done = editor.eq(next, end);
        let same = if latch.slot == 1 { is_done } else { editor.not(is_done) };
        editor.replace(test, same);
    }
    editor.finish();
}

/// Gives a loop a variable that starts at zero, and gives its value for the next iteration.
fn add_counter(editor: &mut Editor, header: Block, ty: Type, step: Bits) -> Value {
    let counter = editor.add_param(header, ty);
    let (zero, next) = (editor.constant(ty, 0), editor.make_by(Op::Add, counter, step));
    editor.pass(counter, 0, zero);
    editor.pass(counter, 1, next);
    next
}

/// A variable that a constant steps, and the op that widens it without a jump in its values.
struct Counter {
    variable: Carried,
    step: i128,
    widens_by: Option<Op>,
}

fn counter(editor: &Editor, info: &LoopInfo, simple: &SimpleLoop) -> Option<Counter> {
    let stepped = |value: Value, is_next: bool| {
        let variable = *simple
            .variables
            .iter()
            .find(|variable| value == if is_next { variable.next } else { variable.value })?;
        let step =
            editor.ty(value).signed(editor.bits(info.step(editor, simple.header, variable)?)?);
        Some((variable, step)).filter(|_| editor.ty(value).is_int() && step != 0)
    };
    [(simple.header, false), (simple.latch.from, true)].into_iter().find_map(|(block, is_next)| {
        let Exit::Branch(test, edges) = &editor.function.blocks[block].exit else { return None };
        let stays = edges.each_ref().map(|edge| info.loops().contains(simple.header, edge.target));
        let test =
            editor.node(*test).filter(|test| matches!(test.op, Op::Slt | Op::Ult | Op::Eq))?;
        let (tested, (variable, step)) =
            test.both_ways().into_iter().find_map(|(value, bound)| {
                Some((value, stepped(value, is_next)?))
                    .filter(|_| info.is_invariant(simple.header, bound))
            })?;
        // Below a bound, a step for which there is room cannot wrap. Nor can a count from zero that
        // stops at a number.
        let has_room = step == 1
            || (step > 1 && editor.possible(test.b) < editor.ty(tested).sign_bit() - step as Bits);
        let climbs = has_room && tested == test.a && !is_next;
        let widens_by = match (test.op, stays) {
            (Op::Slt, [true, false]) if climbs => Some(Op::Sext),
            (Op::Ult, [true, false]) if climbs => Some(Op::Zext),
            (Op::Eq, [false, true]) if step == 1 && editor.is(variable.first, 0) => Some(Op::Zext),
            _ => None,
        };
        Some(Counter { variable, step, widens_by })
    })
}

/// Computes from the counter each pointer or number that steps along with it.
pub(crate) fn index_by_counter(function: &mut Function, context: &mut Context) {
    let mut editor = Editor::new(function, context);
    let info = LoopInfo::new(&editor);
    for simple in &info.simple_loops {
        let Some(counter) = counter(&editor, &info, simple) else { continue };
        for &variable in
            simple.variables.iter().filter(|variable| variable.value != counter.variable.value)
        {
            let Some(step) = info.step(&editor, simple.header, variable) else { continue };
            let Some(distance) = distance(&mut editor, &counter, step) else { continue };
            let op = if editor.ty(variable.value).is_int() { Op::Add } else { Op::PtrAdd };
            let computed = editor.make(op, editor.ty(variable.value), &[variable.first, distance]);
            editor.replace(variable.value, computed);
        }
    }
    editor.finish();
}

/// How far a variable with this step has come.
fn distance(editor: &mut Editor, counter: &Counter, step: Value) -> Option<Value> {
    let (ty, own): (Type, Type) = (editor.ty(step), editor.ty(counter.variable.value));
    let scale = match editor.bits(step).map(|bits| ty.signed(bits)) {
        _ if counter.step == 1 => step,
        Some(step) if step % counter.step == 0 => {
            editor.constant(ty, (step / counter.step) as Bits)
        }
        // A step of `x << 3` beside a counter's 8.
        None if let Some((factor, count)) = editor.by_constant(Op::Shl, step)
            && counter.step == 1 << (count % 64) =>
        {
            factor
        }
        _ => return None,
    };
    let resize = if ty.bits() > own.bits() { counter.widens_by? } else { Op::Trunc };
    let [now, first] = [counter.variable.value, counter.variable.first]
        .map(|value| if ty == own { value } else { editor.make(resize, ty, &[value]) });
    let iterations = editor.sub(now, first);
    Some(editor.mul(iterations, scale))
}
