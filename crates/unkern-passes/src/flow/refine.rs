//! Simplifies each use of a value by what is known where, and when, it is used.

use std::cell::OnceCell;

use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;
use unkern_ir::cfg::Incoming;
use unkern_ir::{Block, Build, Emit, Function, Inst, Op, Type, Value};

use crate::Context;
use crate::analysis::bdd::{FALSE, Formula, TRUE};
use crate::analysis::convergence::Convergence;
use crate::analysis::facts::{Facts, is_logic};
use crate::edit::Editor;

/// How deep logic is taken apart to shorten it.
const LOGIC_DEPTH: u32 = 3;

pub(crate) fn use_facts(function: &mut Function, context: &mut Context) {
    let mut editor = Editor::new(function, context);
    let Some(facts) = editor.context.facts(editor.function) else { return };
    let facts = &mut *facts.borrow_mut();
    let mut refiner = Refiner {
        facts,
        needs: editor.function.per_inst(),
        refined: editor.function.per_value(),
        convergence: OnceCell::new(),
    };
    refiner.find_needs(&editor);
    for block in editor.cfg.order.clone() {
        refiner.refine_block(&mut editor, block);
    }
    editor.finish();
}

struct Refiner<'a> {
    facts: &'a mut Facts,
    /// When each pure op's result matters, within its block.
    needs: SecondaryMap<Inst, Formula>,
    /// A value that equals each one wherever that matters. Pure ops themselves are shared between
    /// places with other facts, so they are never changed.
    refined: SecondaryMap<Value, Option<Value>>,
    convergence: OnceCell<Convergence>,
}

impl Refiner<'_> {
    /// When an operand matters, given when its instruction does.
    fn operand_need(
        &mut self,
        function: &Function,
        inst: Inst,
        index: usize,
        need: Formula,
    ) -> Formula {
        let data = &function.insts[inst];
        match (data.op, data.op.guard_index()) {
            (Op::Select, _) if index > 0 => {
                self.facts.assuming(function, need, data.args[0], index == 1)
            }
            (_, Some(guard)) if guard != index => {
                self.facts.assuming(function, need, data.args[guard], true)
            }
            _ => need,
        }
    }

    fn find_needs(&mut self, editor: &Editor) {
        let function = &*editor.function;
        let mut homes = function.per_inst();
        function.placed().for_each(|(block, inst)| homes[inst] = Some(block));
        for &block in editor.cfg.order.iter().rev() {
            let demand = |this: &mut Self, value: Value, need: Formula| {
                if let Some(inst) = function.pure_inst_of(value) {
                    let need = if homes[inst] == Some(block) { need } else { TRUE };
                    this.needs[inst] = this.facts.diagrams.or(this.needs[inst], need);
                }
            };
            let exit = &function.blocks[block].exit;
            exit.operands().iter().for_each(|&value| demand(self, value, TRUE));
            for (slot, edge) in exit.edges().iter().enumerate() {
                let taken = self.facts.on_edge(function, Incoming { from: block, slot }, TRUE);
                edge.args.iter().for_each(|&value| demand(self, value, taken));
            }
            for &inst in function.blocks[block].insts.iter().rev() {
                let data = &function.insts[inst];
                // Facts speak of the booleans, so those must be exact everywhere.
                if !data.op.is_pure()
                    || data.results.iter().any(|&result| function.ty(result) == Type::BOOL)
                {
                    self.needs[inst] = TRUE;
                }
                let own = self.needs[inst];
                let is_conditional = matches!(data.op, Op::Select) || !data.op.is_pure();
                for (index, &arg) in data.args.iter().enumerate() {
                    let need = match is_conditional && function.pure_inst_of(arg).is_some() {
                        true => self.operand_need(function, inst, index, own),
                        false => own,
                    };
                    demand(self, arg, need);
                }
            }
        }
    }

    fn refine_block(&mut self, editor: &mut Editor, block: Block) {
        let known = self.facts.on_entry(block);
        if known == FALSE {
            return;
        }
        for index in 0..editor.function.blocks[block].insts.len() {
            let inst = editor.function.blocks[block].insts[index];
            let (op, args) = editor.visit(inst);
            let (mut refined, mut differs) = (args, false);
            for (index, arg) in refined.iter_mut().enumerate() {
                let new = if editor.is_choice(*arg)
                    || editor.ty(*arg) == Type::BOOL && editor.bits(*arg).is_none()
                {
                    let fact = self.facts.diagrams.and(known, self.needs[inst]);
                    let fact = self.operand_need(editor.function, inst, index, fact);
                    self.value(editor, fact, *arg, LOGIC_DEPTH)
                } else {
                    self.refined[*arg].unwrap_or(*arg)
                };
                differs |= std::mem::replace(arg, new) != new;
            }
            if !differs {
                continue;
            }
            if !op.is_pure() {
                refined
                    .into_iter()
                    .enumerate()
                    .for_each(|(index, arg)| editor.set_arg(inst, index, arg));
            } else {
                let results = editor.rebuild(inst, &refined);
                editor.function.insts[inst]
                    .results
                    .iter()
                    .zip(results)
                    .for_each(|(&old, new)| self.refined[old] = Some(new));
            }
        }
        let mut exit = editor.function.blocks[block].exit.clone();
        for (slot, edge) in exit.edges_mut().iter_mut().enumerate() {
            let fact = self.facts.on_edge(editor.function, Incoming { from: block, slot }, known);
            edge.args.iter_mut().for_each(|arg| *arg = self.value(editor, fact, *arg, LOGIC_DEPTH));
        }
        if let unkern_ir::Exit::Branch(condition, edges) = &mut exit {
            let refined = self.value(editor, known, *condition, LOGIC_DEPTH);
            let only = editor.bits(refined).map(|bits| edges[usize::from(bits == 0)].target);
            let analyse = || Convergence::new(editor.function, &editor.cfg);
            let is_allowed =
                |to| self.convergence.get_or_init(analyse).allows_only(&editor.cfg, block, to);
            if only.filter(|_| editor.cfg.loops().depth(block) > 0).is_none_or(is_allowed) {
                *condition = refined;
            }
        }
        editor.set_exit(block, exit);
    }

    #[inline]
    fn value(&mut self, editor: &mut Editor, fact: Formula, value: Value, depth: u32) -> Value {
        match editor.is_choice(value) || editor.ty(value) == Type::BOOL {
            true => self.decided(editor, fact, value, depth),
            false => self.refined[value].unwrap_or(value),
        }
    }

    fn decided(
        &mut self,
        editor: &mut Editor,
        fact: Formula,
        mut value: Value,
        depth: u32,
    ) -> Value {
        while let Some(choice) = editor.choice(value).filter(|_| fact != FALSE)
            && let Some(truth) = self.facts.decide(editor.function, fact, choice.a)
        {
            value = if truth { choice.b } else { choice.c };
        }
        let shorter = (editor.ty(value) == Type::BOOL && fact != FALSE)
            .then(|| self.logic(editor, fact, value, depth));
        shorter.flatten().or(self.refined[value]).unwrap_or(value)
    }

    fn logic(
        &mut self,
        editor: &mut Editor,
        fact: Formula,
        value: Value,
        depth: u32,
    ) -> Option<Value> {
        if let Some(truth) = self.facts.decide(editor.function, fact, value) {
            return Some(editor.boolean(truth));
        }
        let node = editor.node(value).filter(|node| is_logic(node.op) && depth > 0)?;
        for part in parts(editor, value).into_iter().rev() {
            if let Some(is_same) = self.facts.relate(editor.function, fact, value, part) {
                let part = self.value(editor, fact, part, depth - 1);
                return Some(if is_same { part } else { editor.not(part) });
            }
        }
        // One side of `and` or `or` matters only where the other leaves the result open. Both
        // cannot lean on each other at once.
        let is_open = match node.op {
            Op::And | Op::Or => Some(node.op == Op::And),
            Op::Xor => None,
            _ => return None,
        };
        node.both_ways().into_iter().find_map(|(first, second)| {
            let open = is_open
                .map_or(fact, |truth| self.facts.assuming(editor.function, fact, first, truth));
            let kept = self.value(editor, fact, first, depth - 1);
            let shorter = self.value(editor, open, second, depth - 1);
            ((kept, shorter) != (first, second)).then(|| {
                if first == node.a {
                    node.with(editor, kept, shorter)
                } else {
                    node.with(editor, shorter, kept)
                }
            })
        })
    }
}

/// Some of the booleans from which logic makes a value, nearest first.
fn parts(editor: &Editor, value: Value) -> SmallVec<[Value; 20]> {
    let mut found = SmallVec::new();
    found.push(value);
    let mut next = 0;
    while next < found.len() && found.len() < 16 {
        let operands = editor.function.producer(found[next]).filter(|(op, _)| is_logic(*op));
        for &operand in operands.map_or(&[][..], |(_, args)| args) {
            if !found.contains(&operand) {
                found.push(operand);
            }
        }
        next += 1;
    }
    found.remove(0);
    found
}
