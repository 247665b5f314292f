//! Drops what a move between lanes keeps only for idle lanes, and names the moves that share one lane.

use unkern_ir::{Bits, Block, Build, Emit, Function, Inst, Op, Requirement, Type, eval};

use super::uncast;
use crate::Context;
use crate::analysis::divergence::Among;
use crate::analysis::uses::Use;
use crate::edit::Editor;
use crate::rules::KEEP_TILES;

/// The controls by which all of a row read its first lane, and its second and so on.
const SHARE_IN_ROW: std::ops::Range<u32> = 0x150..0x160;
/// This times a lane's place in its quad is the control by which the quad reads that lane.
const SHARE_IN_QUAD: u32 = 0b0101_0101;

/// Where a whole wave runs a DPP move in which each lane has a source, none keeps its old value.
pub(crate) fn drop_old_operands(function: &mut Function, context: &mut Context) {
    let (Some(width), Some(kernel)) = (function.wave_size, &function.kernel) else { return };
    let is_full = kernel.requires.contains(&Requirement::FullWaves)
        || kernel.required_size.is_some() && kernel.largest_group() % width == 0;
    if !is_full || !context.is_on(KEEP_TILES) {
        return;
    }
    let divergence = context.divergence(function, Among::Wave);
    let mut editor = Editor::new(function, context);
    let (ones, zeros): (Vec<Bits>, Vec<Bits>) = (vec![1; width as usize], vec![0; width as usize]);
    for (block, inst) in editor.insts_of(|op| matches!(op, Op::Dpp { .. })) {
        let (op, args) = editor.visit(inst);
        let types = editor.function.types(&args);
        let has_source = |lane| {
            eval::in_lane(op, &types, &[Type::I32], &[&ones, &zeros, &ones], lane) == Some(1)
        };
        let is_constant = editor.bits(args[0]).is_some();
        if (is_constant || !editor.is(args[1], 0))
            && editor.is(args[2], 1)
            && divergence.is_reached_by_all(block)
            && (0..ones.len()).all(has_source)
        {
            editor.function.require(Requirement::FullWaves);
            let zero = editor.word(0);
            editor.set_arg(inst, 1, zero);
            is_constant.then(|| editor.replace(editor.result(inst), args[0]));
        }
    }
    editor.finish();
}

pub(crate) fn name_shared_lanes(function: &mut Function, context: &mut Context) {
    if !context.is_on(KEEP_TILES) {
        return;
    }
    let uses = context.uses(function);
    let mut editor = Editor::new(function, context);
    editor.retain_among(
        |op| matches!(op, Op::Dpp { .. }),
        |editor, _, inst| {
            let (Op::Dpp { control, rows: 15, banks: 15, zero_fill }, args) = editor.visit(inst) else {
                return true;
            };
            let (group, index) = match control {
                _ if !zero_fill && !editor.is(args[1], 0) => return true,
                _ if SHARE_IN_ROW.contains(&control) => (16, control - SHARE_IN_ROW.start),
                ..=0xff if control % SHARE_IN_QUAD == 0 => (4, control / SHARE_IN_QUAD),
                _ => return true,
            };
            let is_cast = |it: &Use| matches!(*it, Use::Operand(user, _) if editor.function.insts[user].op == Op::Bitcast);
            let value = match uses.of(editor.result(inst)).iter().all(is_cast) {
                true => editor.bitcast(Type::F32, args[0]),
                false => uncast(editor, args[0]),
            };
            let index = editor.word(index);
            let shared = editor.share_lane(group, value, index, args[2]);
            let bits = editor.bitcast(Type::I32, shared);
            editor.replace(editor.result(inst), bits);
            false
        },
    );
    editor.finish();
}

/// The ops that may read a lane which does not run their block. Such a lane has only what it has kept in a
/// variable: it takes no part in a load or a call there.
pub(super) fn readers_of_idle_lanes(function: &Function, context: &mut Context) -> Vec<Inst> {
    let reads = |op: Op| {
        op.is_matrix_product()
            || matches!(op, Op::ReadLane | Op::PermuteRow { fetch_idle: true, .. })
    };
    let may_read = |&(_, inst): &(Block, Inst)| {
        let data = &function.insts[inst];
        let callee = function.direct_call(data).and_then(|it| context.module.function(it.0));
        reads(data.op) || callee.is_some_and(|it| it.placed().any(|own| reads(it.insts[own.1].op)))
    };
    let mut readers = Vec::from_iter(function.placed().filter(may_read));
    if !readers.is_empty() {
        let divergence = context.divergence(function, Among::Wave);
        readers.retain(|it| !divergence.is_reached_by_all(it.0));
    }
    readers.into_iter().map(|it| it.1).collect()
}
