//! Removes the cross-lane ops whose lanes all hold the same value.

use unkern_ir::{Build, InstData, Op};

use crate::analysis::divergence::{Among, Divergence};
use crate::edit::Editor;

pub(crate) fn fold_uniform_ops(editor: &mut Editor) {
    let function = &*editor.function;
    let is_candidate = |data: &InstData| match data.op {
        Op::Eq => function.operands_of(Op::Ballot, data.args[0]).is_some(),
        op => matches!(op, Op::ReadFirstLane),
    };
    if !function.placed().any(|(_, inst)| is_candidate(&function.insts[inst])) {
        return;
    }
    let divergence = Divergence::new(editor.function, &editor.cfg, Among::Wave);
    for (_, inst) in editor.insts_of(|op| matches!(op, Op::ReadFirstLane | Op::Eq)) {
        let (op, args) = editor.visit(inst);
        if op == Op::ReadFirstLane && divergence.has_uniform_operands(inst) {
            editor.replace(editor.result(inst), args[0]);
        } else if op == Op::Eq
            && editor.is(args[1], 0)
            && let Some((condition, 1)) = editor.by_constant(Op::Ballot, args[0])
            && editor
                .function
                .inst_of(args[0])
                .is_some_and(|ballot| divergence.has_uniform_operands(ballot))
        {
            let nobody = editor.not(condition);
            editor.replace(editor.result(inst), nobody);
        }
    }
}
