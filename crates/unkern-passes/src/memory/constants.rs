//! Replaces loads from fixed places in constant data by what lies there, and decides tests of such places.

use unkern_ir::{Bits, Emit, Function, Global, Module, Op, Space, Type, Value};

use crate::Context;
use crate::analysis::linear::Linear;
use crate::edit::Editor;

pub(crate) fn fold_constant_loads(function: &mut Function, context: &mut Context) {
    let module = &*context.module.clone();
    let mut editor = Editor::new(function, context);
    for (_, inst) in editor.insts() {
        if let (Op::Load { volatile: false }, args) = editor.visit(inst)
            && let ty = editor.ty(editor.result(inst))
            && let Some(bits) = contents(&editor, module, args[0], ty)
        {
            let constant = editor.constant(ty, bits);
            editor.replace(editor.result(inst), constant);
        }
    }
    editor.finish();
}

/// HIP's `printf` tests each string for null, even a literal.
pub(crate) fn fold_null_tests(function: &mut Function, context: &mut Context) {
    let module = &*context.module.clone();
    let mut editor = Editor::new(function, context);
    for (_, inst) in editor.insts_of(|op| op == Op::Eq) {
        let test = editor.result(inst);
        if let Some((address, 0)) = editor.by_constant(Op::Eq, test)
            && editor.ty(address) == Type::I64
            && let Some((global, offset)) = place(&editor, module, address)
            && global.space == Space::Constant
            && offset < global.size
        {
            let never = editor.boolean(false);
            editor.replace(test, never);
        }
    }
    editor.finish();
}

/// The global that an address has a fixed distance from, and that distance.
fn place<'a>(editor: &Editor, module: &'a Module, address: Value) -> Option<(&'a Global, u64)> {
    let address = Linear::of(editor, address);
    let [(start, 1)] = address.terms[..] else { return None };
    let Op::GlobalAddress { name } = editor.node(editor.unary(Op::PtrToInt, start)?)?.op else {
        return None;
    };
    let global =
        module.global(editor.function.symbol(name)).filter(|it| !it.variable.binding.is_weak)?;
    Some((global, u64::try_from(address.constant).ok()?))
}

fn contents(editor: &Editor, module: &Module, pointer: Value, ty: Type) -> Option<Bits> {
    let (global, offset) = place(editor, module, editor.unary(Op::IntToPtr, pointer)?)?;
    let end = offset.checked_add(ty.bytes().into())?;
    let is_linked = global.links.iter().any(|link| link.offset < end && offset < link.offset + 8);
    let byte = |at: u64| Bits::from(global.bytes.get(at as usize).copied().unwrap_or(0));
    let is_fixed =
        global.space == Space::Constant && end <= global.size && !is_linked && !ty.is_vector();
    is_fixed.then(|| (offset..end).rev().fold(0, |bits, at| bits << 8 | byte(at)))
}
