//! Removes the masks that are only leftovers in reused registers.
//!
//! On a path where a variable has no value, its register may still hold an old mask. That keeps
//! the mask's ballots alive, and they keep in place the very flow blocks whose removal would show
//! that nothing reads it. A copy of the function in which ballots can move breaks the circle.

use rustc_hash::FxHashSet;
use unkern_ir::{Build, Emit, Function, Op, Space};

use crate::Context;
use crate::edit::Editor;
use crate::pipeline::table::REMOVE_EXEC;

pub(crate) fn drop_leftover_masks(function: &mut Function, context: &mut Context) {
    let ballots: Vec<_> = function
        .placed()
        .map(|(_, inst)| inst)
        .filter(|&inst| function.insts[inst].op == Op::Ballot)
        .collect();
    if ballots.is_empty() || function.blocks.values().skip(1).all(|data| data.params.is_empty()) {
        return;
    }
    let (mut copy, mut scratch) = (function.clone(), context.scratch());
    let mut editor = Editor::new(&mut copy, &mut scratch);
    let mut stand_ins = Vec::new();
    for &ballot in &ballots {
        // Nothing is known about the address of a fresh symbol, and it can be found again.
        let name = editor.function.intern_symbol(&format!("\0{ballot}"));
        let (ty, (_, args)) = (editor.ty(editor.result(ballot)), editor.visit(ballot));
        let address = editor.global_address(editor.context.pointers.pointer(Space::Global), name);
        let (number, voted) = (editor.ptr_to_int(address), editor.and(args[0], args[1]));
        let (number, voted) = (editor.resize(ty, number), editor.zext(ty, voted));
        let stand_in = editor.xor(number, voted);
        editor.replace(editor.result(ballot), stand_in);
        stand_ins.push(Op::GlobalAddress { name });
    }
    editor.finish();
    REMOVE_EXEC.run(&mut copy, &mut scratch);
    let alive: FxHashSet<Op> = copy.placed().map(|(_, inst)| copy.insts[inst].op).collect();

    let mut editor = Editor::new(function, context);
    for (ballot, _) in
        ballots.into_iter().zip(stand_ins).filter(|(_, stand_in)| !alive.contains(stand_in))
    {
        let nothing = editor.undefined(editor.ty(editor.result(ballot)));
        editor.replace(editor.result(ballot), nothing);
    }
    editor.finish();
}
