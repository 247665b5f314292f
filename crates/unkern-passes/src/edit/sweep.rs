//! Applies replacements, and tries the rules again wherever that may have changed their answer.

use cranelift_entity::EntityRef;
use cranelift_entity::packed_option::PackedOption;
use smallvec::SmallVec;
use unkern_ir::cfg::Cfg;
use unkern_ir::{Block, Build, Emit, Exit, Inst, Key, Op, Value, values_of};

use super::Editor;
use super::replacements::Replacements;

/// How many ops deep rules look into their operands.
const REACH: u8 = 4;

#[derive(Clone, Copy, Default)]
struct Outcome {
    /// What stands for the value, once it has been visited.
    value: PackedOption<Value>,
    /// Through how many more ops a change at or below the value may be seen.
    reach: u8,
}

struct Sweep<'a> {
    editor: Editor<'a>,
    replacements: Replacements,
    outcomes: Vec<Outcome>,
    /// The values that wait for another.
    stack: Vec<Value>,
}

/// Leaves only the ops that are not pure in the blocks.
pub(super) fn sweep(editor: Editor, replacements: Replacements) {
    for &old in &replacements.replaced {
        if let Some(inst) = editor.function.inst_of(old) {
            editor.function.cse_remove(inst);
        }
    }
    let cfg = editor.cfg.clone();
    let outcomes = vec![Outcome::default(); editor.function.value_count()];
    let mut sweep = Sweep { editor, replacements, outcomes, stack: Vec::new() };
    let function = &*sweep.editor.function;
    let params = cfg.order.iter().flat_map(|&block| &function.blocks[block].params);
    let given = function.fixed_values().chain(params.copied());
    given.for_each(|value| sweep.outcomes[value.index()].value = value.into());
    sweep
        .replacements
        .replaced
        .iter()
        .for_each(|old| sweep.outcomes[old.index()] = Outcome::default());
    let mut ballots = Vec::new();
    for &block in &cfg.order {
        sweep.forward_params(&cfg, block);
        let mut insts = std::mem::take(&mut sweep.editor.function.blocks[block].insts);
        ballots.clear();
        let mut kept = 0;
        for index in 0..insts.len() {
            let inst = insts[index];
            if sweep.editor.function.insts[inst].op.is_pure() {
                sweep.skim(inst);
            } else if sweep.stays(inst) && sweep.is_first_ballot(inst, &mut ballots) {
                insts[kept] = inst;
                kept += 1;
            }
        }
        insts.truncate(kept);
        let mut exit = std::mem::take(&mut sweep.editor.function.blocks[block].exit);
        exit.map_uses(|value| sweep.visit(value).0);
        sweep.editor.origin = sweep.editor.function.blocks[block].exit_origin;
        simplify_exit(&mut sweep.editor, &mut exit);
        let data = &mut sweep.editor.function.blocks[block];
        (data.insts, data.exit) = (insts, exit);
    }
}

impl Sweep<'_> {
    /// Lets a parameter that gets one value on all edges stand for that at once. Finding those after
    /// the sweep would take another for each level of nested branches.
    fn forward_params(&mut self, cfg: &Cfg, block: Block) {
        let function = &*self.editor.function;
        let params = &function.blocks[block].params;
        if params.is_empty()
            || cfg.incoming(block).iter().any(|it| cfg.is_retreating(it.from, block))
        {
            return;
        }
        // The sweep may have made a jump of a branch.
        let edges = cfg.incoming(block).iter().flat_map(|it| function.blocks[it.from].exit.edges());
        let passed: SmallVec<[&[Value]; 4]> =
            edges.filter(|it| it.target == block).map(|it| &it.args[..]).collect();
        let Some((first, others)) = passed.split_first() else { return };
        let mut copies: SmallVec<[(Value, Value); 8]> = SmallVec::new();
        for (index, (&param, &arg)) in params.iter().zip(*first).enumerate() {
            copies.extend(others.iter().all(|args| args[index] == arg).then_some((param, arg)));
        }
        drop(passed);
        copies.into_iter().for_each(|(param, arg)| self.conclude(param, arg, REACH));
    }

    /// Most ops are out of any change's reach, and that is quicker to see in their order than from their uses.
    #[inline]
    fn skim(&mut self, inst: Inst) {
        let function = &*self.editor.function;
        let data = &function.insts[inst];
        // An op that was visited out of turn can have operands that are newer than the sweep.
        let is_quiet = |arg: Value| {
            let outcome = self.outcomes.get(arg.index()).copied().unwrap_or_default();
            (outcome.value == arg.into()) & (outcome.reach == 0)
        };
        if let (&[result], last @ 0..3) = (&data.results[..], data.args.len().wrapping_sub(1)) {
            let [a, b, c] = [0, last.min(1), last].map(|index| is_quiet(data.args[index]));
            let is_settled = a & b & c & function.cse_contains(inst);
            let outcome = &mut self.outcomes[result.index()].value;
            *outcome = if is_settled & outcome.is_none() { result.into() } else { *outcome };
        } else if let ([], &[result]) = (&data.args[..], &data.results[..])
            && function.cse_contains(inst)
        {
            self.visit(result);
        }
    }

    /// What stands for a value, and how far a change there reaches.
    #[inline(always)]
    fn visit(&mut self, value: Value) -> (Value, u8) {
        let outcome = self.outcomes[value.index()];
        match outcome.value.expand() {
            Some(known) => (known, outcome.reach),
            None => self.first_visit(value),
        }
    }

    /// Visits what a value is made from or replaced by, in postorder.
    fn first_visit(&mut self, root: Value) -> (Value, u8) {
        let mut value = root;
        self.outcomes[value.index()].value = value.into();
        loop {
            let is_new = |it: &Value| self.outcomes[it.index()].value.is_none();
            let function = &*self.editor.function;
            let (other, inst) = (self.replacements.get(value), function.pure_inst_of(value));
            let first = match (other, inst) {
                (None, Some(inst)) => function.insts[inst].args.iter().copied().find(is_new),
                _ => other.filter(is_new),
            };
            if let Some(first) = first {
                self.stack.push(std::mem::replace(&mut value, first));
                self.outcomes[first.index()].value = first.into();
                continue;
            }
            if let Some(other) = other {
                let new = self.outcomes[other.index()].value;
                self.outcomes[value.index()] = Outcome { value: new, reach: REACH };
            } else if let Some(inst) = inst {
                let is_known = function.cse_contains(inst);
                let reach = self.visit_operands(inst);
                if reach > 0 || !is_known {
                    self.simplify(inst, if is_known { reach - 1 } else { REACH - 1 });
                }
            }
            if value == root {
                return self.visit(root);
            }
            value = self.stack.pop().expect("the root is on it");
        }
    }

    #[inline(always)]
    fn visit_operands(&mut self, inst: Inst) -> u8 {
        let mut reach = 0;
        for (index, &old) in values_of(&self.editor.function.insts[inst].args).iter().enumerate() {
            let (new, more) = self.visit(old);
            reach = reach.max(more);
            if new != old {
                self.editor.function.insts[inst].args[index] = new;
            }
        }
        reach
    }

    #[inline(never)]
    fn simplify(&mut self, inst: Inst, mut reach: u8) {
        let editor = &mut self.editor;
        let (op, args) = editor.visit(inst);
        let key = Key::of(op, &args);
        let [result] = editor.function.insts[inst].results[..] else {
            return self.simplify_all(inst, key, reach);
        };
        let (ty, zeros) = (editor.ty(result), editor.function.zeros(result));
        editor.function.cse_remove(inst);
        if let Some(known) = editor.existing(key, op, ty, &args) {
            return self.conclude(result, known, REACH);
        }
        editor.admit(key, inst);
        reach = reach.max(u8::from(editor.function.zeros(result) != zeros));
        self.conclude(result, result, reach);
    }

    /// The same for an op with several results, to which no rule applies.
    fn simplify_all(&mut self, inst: Inst, key: Key, reach: u8) {
        let editor = &mut self.editor;
        let ((op, args), results) =
            (editor.visit(inst), editor.function.insts[inst].results.clone());
        editor.function.cse_remove(inst);
        let known = editor.existing_all(key, op, &editor.function.types(&results), &args);
        if known.is_none() {
            editor.admit(key, inst);
        }
        for (&old, &new) in results.iter().zip(known.as_ref().unwrap_or(&results)) {
            self.conclude(old, new, if known.is_some() { REACH } else { reach });
        }
    }

    /// Notes the outcome for a value, unless the pass has replaced it.
    fn conclude(&mut self, old: Value, new: Value, reach: u8) {
        if self.replacements.get(old).is_none() {
            if new != old {
                self.editor.function.inherit_name(old, new);
            }
            self.outcomes[old.index()] = Outcome { value: new.into(), reach };
        }
    }

    fn stays(&mut self, inst: Inst) -> bool {
        let reach = self.visit_operands(inst).saturating_sub(1);
        let op = self.editor.function.insts[inst].op;
        if let Some(index) = op.guard_index().filter(|_| !op.is_convergent()) {
            let guard = self.editor.function.insts[inst].args[index];
            match self.editor.bits(guard) {
                Some(0) => {
                    for result in values_of(&self.editor.function.insts[inst].results) {
                        let nothing = self.editor.undefined(self.editor.ty(result));
                        self.conclude(result, nothing, REACH);
                    }
                    return false;
                }
                Some(_) => {}
                None => {
                    let mut args = self.editor.visit(inst).1;
                    args.iter_mut().for_each(|arg| *arg = self.editor.given(guard, true, *arg));
                    args[index] = guard;
                    self.editor.function.insts[inst].args = args;
                }
            }
        }
        if let [result] = self.editor.function.insts[inst].results[..] {
            self.conclude(result, result, if matches!(op, Op::Ballot) { reach } else { 0 });
        }
        true
    }

    /// The same lanes run all of a block, so its equal ballots are one.
    fn is_first_ballot(&mut self, inst: Inst, recent: &mut Vec<Value>) -> bool {
        let function = &*self.editor.function;
        if !matches!(function.insts[inst].op, Op::Ballot) {
            return true;
        }
        let mask = self.editor.result(inst);
        let own = (function.ty(mask), self.editor.binary(Op::Ballot, mask));
        let is_same =
            |&other: &Value| (function.ty(other), self.editor.binary(Op::Ballot, other)) == own;
        let earlier = recent.iter().rev().take(8).copied().find(is_same);
        match earlier {
            Some(earlier) => self.conclude(mask, earlier, REACH),
            None if self.replacements.get(mask).is_none() => recent.push(mask),
            None => {}
        }
        earlier.is_none()
    }
}

fn simplify_exit(editor: &mut Editor, exit: &mut Exit) {
    let Exit::Branch(condition, edges) = exit else { return };
    while let Some(opposite) = editor.unary(Op::Not, *condition) {
        *condition = opposite;
        edges.swap(0, 1);
    }
    let condition = *condition;
    if editor.bits(condition).is_some() || editor.function.is_undefined(condition) {
        *exit = Exit::Jump(edges[usize::from(!editor.is(condition, 1))].clone());
        return;
    }
    for (edge, truth) in edges.iter_mut().zip([true, false]) {
        edge.args.iter_mut().for_each(|arg| *arg = editor.given(condition, truth, *arg));
    }
    if let [yes, no] = edges
        && yes.target == no.target
    {
        yes.args.iter_mut().zip(&no.args).for_each(|(a, &b)| *a = editor.select(condition, *a, b));
        *exit = Exit::Jump(yes.clone());
    }
}

impl Editor<'_> {
    /// What `value` is where `condition` is known, as far as a glance at its top shows.
    #[inline]
    pub fn given(&mut self, condition: Value, truth: bool, mut value: Value) -> Value {
        while let Some(choice) = self.choice(value).filter(|choice| choice.a == condition) {
            value = if truth { choice.b } else { choice.c };
        }
        if value == condition { self.boolean(truth) } else { value }
    }
}

#[cfg(test)]
mod tests {
    use unkern_ir::text::parse;

    use super::*;
    use crate::{Context, Options};

    #[test]
    fn a_value_can_be_replaced_by_a_later_one_that_is_yet_to_be_simplified() {
        let text = r#"unkern-ir 1
            func "f" { b0(%out: ptr<global>, %a: i32):
                %early: i32 = not %a
                store %out, %early
                %product: i32 = mul %a, 8_i32
                %late: i32 = xor %product, %a
                store %out, %late
                return
            }"#;
        let mut module = parse(text).unwrap();
        let mut context = Context::new(module.clone().into(), &Options::default());
        let mut editor = Editor::blank(&mut module.functions[0], &mut context);
        let [early, late] = [0, 3].map(|index| editor.result(editor.insts()[index].1));
        editor.replace(early, late);
        editor.finish();
        let function = &module.functions[0];
        let ops = function.placed().map(|(_, inst)| function.insts[inst].op.info().name);
        assert_eq!(Vec::from_iter(ops), ["shl", "xor", "store", "store"]);
    }
}
