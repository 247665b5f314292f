//! Gives a generic access the space that its address shows.

use unkern_ir::{Build, Function, Op, Space, Value};

use crate::Context;
use crate::analysis::linear::Linear;
use crate::edit::Editor;

/// The space and the address there, if a value is a generic address of local or private memory.
pub(crate) fn in_aperture(editor: &Editor, value: Value) -> Option<(Space, Value)> {
    let (low, high) = editor.binary(Op::Join, value)?;
    match editor.node(high)?.op {
        Op::Aperture { space } => Some((space, low)),
        _ => None,
    }
}

pub(crate) fn leave_generic_space(function: &mut Function, context: &mut Context) {
    let mut editor = Editor::new(function, context);
    for (_, inst) in editor.insts() {
        let (op, args) = editor.visit(inst);
        let Some(address) =
            super::is_access(op).then(|| editor.unary(Op::IntToPtr, args[0])).flatten()
        else {
            continue;
        };
        let mut sum = Linear::of(&editor, address);
        let based = sum
            .terms
            .iter()
            .filter(|term| term.1 == 1)
            .find_map(|&(term, _)| Some((term, in_aperture(&editor, term)?)));
        let Some((term, (space, start))) = based else { continue };
        let ty = editor.context.pointers.pointer(space);
        if ty.int() == editor.ty(start) {
            sum.add(term, sum.ty.mask());
            let rest = sum.build(&mut editor);
            let rest = editor.trunc(ty.int(), rest);
            let address = editor.add(start, rest);
            let pointer = editor.int_to_ptr(ty, address);
            editor.set_arg(inst, 0, pointer);
        }
    }
    editor.finish();
}
