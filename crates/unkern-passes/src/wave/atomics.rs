//! Undoes the compiler's combining of a wave's atomics into one.
//!
//! Where all lanes name one address, the compiler has the first lane apply the wave's total, and
//! gives each lane the old value plus the share of the lanes below it. This pass shows that the
//! total and the shares are just that, and that nothing else about other lanes escapes. Then each
//! work-item is taken as a wave of its own.

use rustc_hash::FxHashSet;
use unkern_ir::cfg::post_dominators;
use unkern_ir::{AtomicOp, Block, Emit, Exit, Function, Inst, Op, Type, Value};

use super::multiples::Multiples;
use super::prefix_sums::{Scan, joins_by};
use crate::Context;
use crate::analysis::divergence::{Among, Divergence};
use crate::analysis::uses::{Use, Uses};
use crate::edit::Editor;

pub(crate) fn split_wave_atomics(function: &mut Function, context: &mut Context) {
    let has =
        |wanted: fn(Op) -> bool| function.placed().any(|(_, inst)| wanted(function.insts[inst].op));
    if !has(|op| matches!(op, Op::Atomic { .. })) || !has(|op| op == Op::Ballot) {
        return;
    }
    let uses = context.uses(function);
    let mut editor = Editor::new(function, context);
    let divergence = editor.context.divergence(editor.function, Among::Wave);
    let analysis = Analysis { editor: &editor, uses: &uses, divergence: &divergence };
    let found: Vec<Combined> = editor
        .insts()
        .into_iter()
        .filter_map(|(block, inst)| analysis.combined(block, inst))
        .collect();
    if !analysis.nothing_escapes(&found) {
        return;
    }
    for combined in found {
        let (zero, one) = (editor.word(0), editor.constant(editor.ty(combined.lanes), 1));
        editor.replace(combined.lanes, one);
        editor.replace(combined.rank, zero);
        for base in combined.bases {
            editor.replace(base, editor.node(base).expect("a lane read").a);
        }
        combined.scan.iter().for_each(|scan| scan.take_one_lane(&mut editor));
    }
    editor.finish();
}

/// The lanes that skip such an atomic keep junk in its register, which the read of the first lane
/// never sees. Without that junk, one atomic's result is no longer a part of the next one's.
pub(crate) fn forget_skipped_lanes(function: &mut Function, context: &mut Context) {
    if !function.has_op(Op::ReadFirstLane) || !function.has_op(Op::Ballot) {
        return;
    }
    let uses = context.uses(function);
    let mut editor = Editor::new(function, context);
    for (block, read) in editor.insts_of(|op| op == Op::ReadFirstLane) {
        let (_, args) = editor.visit(read);
        let merges_here = editor.merge_block(args[0]) == Some(block) && editor.is(args[1], 1);
        let (&[a, b], true) = (editor.cfg.incoming(block), merges_here) else { continue };
        let passed = editor.on_edges(block, args[0]);
        let taken = [(0, a, b), (1, b, a)].into_iter().find(|(_, through, past)| {
            matches!(editor.function.blocks[through.from].exit, Exit::Jump(_))
                && gate_before(&editor, &uses, through.from).is_some_and(|it| it.0 == past.from)
        });
        if let Some((edge, ..)) = taken.filter(|it| !editor.function.is_undefined(passed[1 - it.0]))
        {
            let param = editor.add_param(block, Type::I32);
            editor.pass(param, edge, passed[edge]);
            editor.set_arg(read, 0, param);
        }
    }
    editor.finish();
}

/// The block that lets only the first lane into this one, with the ballot and the rank that it tests.
fn gate_before(editor: &Editor, uses: &Uses, block: Block) -> Option<(Block, Value, Value)> {
    let [edge] = editor.cfg.incoming(block) else { return None };
    let Exit::Branch(is_first, _) = editor.function.blocks[edge.from].exit else { return None };
    let (rank, _) =
        editor.by_constant(Op::Eq, is_first).filter(|it| it.1 == 0 && edge.slot == 0)?;
    let lanes = ranked_lanes(editor, rank)?;
    have_same_lanes(editor, uses.home(editor.function, lanes), edge.from)
        .then_some((edge.from, lanes, rank))
}

/// Whether the lanes that pass one block all come to a later one, together and once.
fn have_same_lanes(editor: &Editor, first: Block, second: Block) -> bool {
    let cfg = &editor.cfg;
    first == second
        || cfg.loops().innermost(first) == cfg.loops().innermost(second) && {
            let rejoins = post_dominators(editor.function, cfg);
            std::iter::successors(Some(first), |&it| rejoins[it]).any(|it| it == second)
        }
}

/// The ballot of all active lanes, if `rank` counts those of them below this one.
fn ranked_lanes(editor: &Editor, rank: Value) -> Option<Value> {
    let counted = |first, count| editor.unary(Op::CountBelow { first }, count);
    let lanes = match editor.node(rank).filter(|node| node.op == Op::Add) {
        None => counted(0, rank).filter(|_| editor.function.wave_size == Some(32))?,
        Some(sum) => sum.both_ways().into_iter().find_map(|(low, high)| {
            let whole = editor.unary(Op::Trunc, counted(0, low)?)?;
            (editor.unary(Op::High, counted(32, high)?)? == whole).then_some(whole)
        })?,
    };
    is_all_active(editor, lanes).then_some(lanes)
}

/// One atomic that stands for a whole wave's.
struct Combined {
    atomic: Inst,
    operation: AtomicOp,
    /// The ballot of the active lanes.
    lanes: Value,
    /// The number of active lanes below this one.
    rank: Value,
    /// The block that lets only the first lane through.
    gate: Block,
    /// The atomic's result, as read from the first lane.
    bases: Vec<Value>,
    /// The loop that adds up the lanes' values, where they differ.
    scan: Option<Scan>,
}

struct Analysis<'a> {
    editor: &'a Editor<'a>,
    uses: &'a Uses,
    divergence: &'a Divergence,
}

impl Analysis<'_> {
    fn combined(&self, block: Block, atomic: Inst) -> Option<Combined> {
        let (editor, function) = (self.editor, &*self.editor.function);
        let Op::Atomic { operation } = function.insts[atomic].op else { return None };
        let (gate, lanes, rank) = gate_before(editor, self.uses, block)?;
        let is_alone = function.blocks[block]
            .insts
            .iter()
            .all(|&inst| inst == atomic || !function.insts[inst].op.has_side_effects());
        let args = &function.insts[atomic].args;
        let (result, skipped) =
            (function.insts[atomic].results[0], &function.blocks[gate].exit.edges()[1]);
        let rejoins = match &function.blocks[block].exit {
            Exit::Jump(onward) => onward.target == skipped.target,
            exit => {
                *exit == function.blocks[skipped.target].exit
                    && function.blocks[skipped.target].insts.is_empty()
            }
        };
        if !is_alone || !rejoins || !self.divergence.is_uniform(args[0]) {
            return None;
        }
        let mut bases = Vec::new();
        self.uses.spread(self.editor.function, [result], |place| match place {
            Use::Operand(inst, _) if function.insts[inst].op == Op::ReadFirstLane => {
                bases.push(function.insts[inst].results[0]);
                Some(false)
            }
            Use::Operand(inst, _) => {
                matches!(function.insts[inst].op, Op::Trunc | Op::High | Op::Bitcast)
                    .then_some(true)
            }
            Use::Argument(..) => Some(true),
            Use::Exit(_) => None,
        })?;
        let scan = Scan::find(editor, self.uses, args[1], operation);
        let combined = Combined { atomic, operation, lanes, rank, gate, bases, scan };
        (combined.scan.is_some() || self.is_total(&combined)).then_some(combined)
    }

    fn multiples(&self, combined: &Combined) -> Multiples<'_> {
        let Combined { operation, lanes, rank, .. } = *combined;
        let total = self.editor.function.insts[combined.atomic].args[1];
        Multiples::new(self.editor, self.uses, operation, total, [lanes, rank])
    }

    /// Whether the atomic's value is that of one lane, taken as often as there are lanes.
    fn is_total(&self, combined: &Combined) -> bool {
        let value = self.editor.function.insts[combined.atomic].args[1];
        joins_by(combined.operation).is_some()
            && self.divergence.is_uniform(value)
            && self.multiples(combined).is_total()
    }

    /// Whether `share` grows by one lane's value with each lane below this one.
    fn is_share(&self, combined: &Combined, share: Value) -> bool {
        let Some(scan) = &combined.scan else { return self.multiples(combined).is_share(share) };
        let of_wave = self.uses.spread(
            self.editor.function,
            [combined.lanes, scan.lanes],
            |place| match place {
                Use::Operand(inst, _) => Some(inst != combined.atomic),
                _ => Some(true),
            },
        );
        scan.is_share(self.editor, share, &of_wave.unwrap_or_default())
    }

    /// What depends on other lanes may reach only the atomics, their gates and loops, and the op
    /// that joins a base with its share.
    fn nothing_escapes(&self, found: &[Combined]) -> bool {
        let function = &*self.editor.function;
        let mut junctions = FxHashSet::default();
        let all_join = found.iter().all(|combined| {
            let joins =
                self.uses.spread(self.editor.function, combined.bases.iter().copied(), |place| {
                    let Use::Operand(inst, index) = place else { return None };
                    let data = &function.insts[inst];
                    let is_junction = joins_by(combined.operation).is_some_and(|op| {
                        op == data.op || (op, data.op, index) == (Op::Add, Op::Sub, 0)
                    });
                    let has_sign = (data.op == Op::Sub) == (combined.operation == AtomicOp::Sub);
                    if is_junction && has_sign && self.is_share(combined, data.args[1 - index]) {
                        junctions.insert(inst);
                        return Some(false);
                    }
                    (is_junction || matches!(data.op, Op::Join | Op::Bitcast)).then_some(true)
                });
            joins.is_some()
        });
        let scans = || found.iter().filter_map(|combined| combined.scan.as_ref());
        let sources =
            found.iter().map(|combined| combined.lanes).chain(scans().map(|scan| scan.lanes));
        let escapes = self.uses.spread(self.editor.function, sources, |place| match place {
            Use::Operand(inst, _)
                if junctions.contains(&inst) || found.iter().any(|c| c.atomic == inst) =>
            {
                Some(false)
            }
            Use::Operand(inst, _) => {
                let is_scanned = scans().any(|scan| scan.block == self.uses.block_of(place));
                (function.insts[inst].op.is_pure() || is_scanned).then_some(true)
            }
            Use::Argument(..) => Some(true),
            Use::Exit(block) => (found.iter().any(|c| c.gate == block)
                || scans().any(|scan| scan.block == block))
            .then_some(false),
        });
        all_join && escapes.is_some()
    }
}

/// Whether a value is the ballot of every lane that gets there.
pub(super) fn is_all_active(editor: &Editor, value: Value) -> bool {
    editor
        .by_constant(Op::Ballot, value)
        .is_some_and(|(condition, active)| editor.is(condition, 1) && active == 1)
}
