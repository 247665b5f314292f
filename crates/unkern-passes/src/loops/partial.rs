//! Rolls up a loop that was unrolled without a remainder: its body is like steps in a row, and the
//! first step of the next iteration follows them evenly.

use unkern_ir::{Bits, Block, Build, Emit, Exit, Function, Op, Value};

use super::Carried;
use super::steps::{Pattern, Run, Timeline, chains, instances, rows_of_stores};
use crate::Context;
use crate::analysis::linear::Linear;
use crate::edit::Editor;
use crate::rules::ROLL_UP_STEPS;

/// A loop with one block as its body, whose counter climbs to its bound exactly, in long steps.
struct Counted {
    header: Block,
    body: Block,
    counter: Carried,
    step: Bits,
    /// The ops that widen each value of the counter to the number that it stands for.
    widens_by: &'static [Op],
    others: Vec<Carried>,
}

pub(crate) fn shorten_iterations(function: &mut Function, context: &mut Context) {
    let mut editor = Editor::new(function, context);
    let loops: Vec<Counted> =
        editor.cfg.order.iter().filter_map(|&header| Counted::at(&editor, header)).collect();
    if loops.is_empty() || !editor.context.is_on(ROLL_UP_STEPS) {
        return;
    }
    let (timeline, chains, rows) =
        (Timeline::new(&editor), chains(&editor, 2), rows_of_stores(&editor, 2));
    let runs = |counted: &Counted| {
        let insts = &editor.function.blocks[counted.body].insts;
        let effects = insts.iter().filter(|&&it| editor.function.insts[it].op.has_side_effects());
        let sum = |variable: &Carried| {
            let chain = chains.iter().find(|chain| chain.last() == Some(&variable.next))?;
            let run = timeline.sum(&editor, chain)?;
            (run.carried == Some((variable.value, variable.next))).then_some(run)
        };
        // Sums and stores are not mixed, as their accesses would change places.
        if counted.others.is_empty() {
            let row = rows.iter().find(|row| effects.clone().eq(row.iter()))?;
            Some(vec![timeline.stores(&editor, row)?])
        } else {
            (effects.count() == 0).then(|| counted.others.iter().map(sum).collect())?
        }
    };
    let plans: Vec<(&Counted, Vec<Run>)> = loops
        .iter()
        .filter_map(|counted| Some((counted, runs(counted)?)))
        .filter(|(counted, runs)| counted.is_continued_by(&editor, &timeline, runs))
        .collect();
    plans.iter().for_each(|(counted, runs)| counted.shorten(&mut editor, runs));
    editor.finish();
}

impl Counted {
    fn at(editor: &Editor, header: Block) -> Option<Self> {
        let (function, data) = (&*editor.function, &editor.function.blocks[header]);
        let (Exit::Branch(test, [stay, _]), &[entry, latch]) =
            (&data.exit, editor.cfg.incoming(header))
        else {
            return None;
        };
        let is_simple = latch.from == stay.target
            && editor.cfg.incoming(latch.from).len() == 1
            && matches!(function.blocks[latch.from].exit, Exit::Jump(_))
            && data.insts.iter().all(|&inst| function.insts[inst].op.is_pure());
        let test =
            editor.node(*test).filter(|it| is_simple && matches!(it.op, Op::Ult | Op::Slt))?;
        let mut others: Vec<Carried> = (data.params.iter().zip(entry.args(function)))
            .zip(latch.args(function))
            .map(|((&value, &first), &next)| Carried { value, first, next })
            .collect();
        let counter = others.remove(others.iter().position(|it| it.value == test.a)?);
        let (_, step) = editor
            .by_constant(Op::Add, counter.next)
            .filter(|&(from, step)| from == counter.value && (2..1 << 16).contains(&step))?;
        let is_multiple = |value| match editor.bits(value) {
            Some(bits) => bits % step == 0 && bits < editor.ty(value).sign_bit(),
            None => step.is_power_of_two() && editor.possible(value).is_multiple_of(step),
        };
        let has_no_sign = |value| editor.possible(value) < editor.ty(value).sign_bit();
        let widens_by: &[Op] = match test.op {
            _ if has_no_sign(counter.first) && has_no_sign(test.b) => &[Op::Sext, Op::Zext],
            Op::Slt => &[Op::Sext],
            _ => &[Op::Zext],
        };
        let is_fixed = editor.bits(test.b).is_some() || step.is_power_of_two();
        (is_fixed && is_multiple(counter.first) && is_multiple(test.b)).then_some(Self {
            header,
            body: latch.from,
            counter,
            step,
            widens_by,
            others,
        })
    }

    /// Whether a term is the counter, widened or not.
    fn is_counter(&self, editor: &Editor, term: Value) -> bool {
        let narrow = self.widens_by.iter().find_map(|&op| editor.unary(op, term));
        narrow.unwrap_or(term) == self.counter.value
    }

    /// Whether each step is the one before it, with the counter a share of its own step further.
    fn is_continued_by(&self, editor: &Editor, timeline: &Timeline, runs: &[Run]) -> bool {
        let iterations = runs[0].iterations as Bits;
        let is_invariant =
            |value| ![self.header, self.body].contains(&timeline.uses.home(editor.function, value));
        let grows_with_counter = |first: Value, step: Bits| {
            let (base, sum) = parts(editor, first);
            let mut rate: Bits = 0;
            for &(term, factor) in &sum.terms {
                if self.is_counter(editor, term) {
                    rate = rate.wrapping_add(factor);
                } else if !is_invariant(term) {
                    return false;
                }
            }
            base.is_none_or(is_invariant)
                && sum.ty.wrap(rate.wrapping_mul(self.step / iterations)) == sum.ty.wrap(step)
        };
        let mut patterns: Vec<&Pattern> = runs.iter().flat_map(|run| &run.body).collect();
        while let Some(pattern) = patterns.pop() {
            match *pattern {
                Pattern::Same(value) if !is_invariant(value) => return false,
                Pattern::Growing(first, step) if !grows_with_counter(first, step) => return false,
                Pattern::Made(_, _, ref operands) => patterns.extend(operands),
                _ => {}
            }
        }
        let Exit::Branch(test, _) = editor.function.blocks[self.header].exit else { return false };
        editor.node(test).is_some_and(|test| is_invariant(test.b))
            && self.step.is_multiple_of(iterations)
            && runs.iter().all(|run| run.iterations == runs[0].iterations)
    }

    /// Each variable is a new one, as what is known of the old one's bits no longer holds.
    fn shorten(&self, editor: &mut Editor, runs: &[Run]) {
        editor.context.count(ROLL_UP_STEPS);
        let mut insts = std::mem::take(&mut editor.function.blocks[self.body].insts);
        if let Some(&first) = insts.iter().find(|&&it| !editor.function.insts[it].op.is_pure()) {
            editor.visit(first);
        }
        insts.retain(|&inst| editor.function.insts[inst].op.is_pure());
        let renew = |editor: &mut Editor, old: Carried| {
            let new = editor.add_param(self.header, editor.ty(old.value));
            let undefined = editor.undefined(editor.ty(old.value));
            editor.pass(new, 0, old.first);
            editor.pass(old.value, 1, undefined);
            editor.replace(old.value, new);
            new
        };
        let counter = renew(editor, self.counter);
        let next = editor.make_by(Op::Add, counter, self.step / runs[0].iterations as Bits);
        editor.pass(counter, 1, next);
        // A sum may have been an `or` that relied on the counter's low bits.
        let grown = |editor: &mut Editor, first: Value, _| {
            let (base, mut sum) = parts(editor, first);
            for (term, _) in &mut sum.terms {
                if self.is_counter(editor, *term) {
                    *term =
                        editor.node(*term).map_or(counter, |it| it.with(editor, counter, counter));
                }
            }
            let sum = sum.build(editor);
            base.map_or(sum, |base| editor.ptr_add(base, sum))
        };
        for (index, run) in runs.iter().enumerate() {
            let variable = self.others.get(index).map(|&old| renew(editor, old));
            let values = instances(editor, &run.body, variable, &grown);
            match variable {
                Some(variable) => editor.pass(variable, 1, values[0]),
                None => _ = editor.emit(Op::Store { volatile: false }, &values, &[]),
            }
        }
        insts.append(&mut editor.unplaced);
        editor.function.blocks[self.body].insts = insts;
    }
}

/// A number as a sum, or a pointer as its base and a sum.
fn parts(editor: &Editor, value: Value) -> (Option<Value>, Linear) {
    if editor.ty(value).is_int() {
        return (None, Linear::of(editor, value));
    }
    let (base, offset) = Linear::of_pointer(editor, value);
    (Some(base), offset)
}
