//! Decides which of a kernel's callees stay functions. All others are inlined, which is always right.
//!
//! A typed callee has its signature, so `typed` only checks that source can say its body. One from
//! machine code passes whole register files: `wave` tries it as a function of one work-item, with
//! what `summary` shows that it keeps, `usage` that it needs, and `signature` builds from that.

mod signature;
mod summary;
pub(crate) mod typed;
mod usage;
pub(crate) mod wave;

use std::borrow::Cow;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use unkern_ir::{Build, FieldContent, Function, Kernel, Linkage, Module, Op, Parameter};

use crate::edit::{Editor, simplify};
use crate::wave::inline::inline_work_item_calls;
use crate::{Context, Options};

/// What the lifter calls those parameters, in every callee.
pub(crate) const STACK_POINTER_NAME: &str = "sp";
pub(crate) const FRAME_POINTER_NAME: &str = "fp";

/// Lends a callee the launch of its kernel, for the passes that ask about it. The callee's
/// requirements go to that kernel.
pub(crate) fn in_launch<T>(
    callee: &mut Function,
    kernel: &mut Kernel,
    work: impl FnOnce(&mut Function) -> T,
) -> T {
    // With a declared type, a parameter keeps the one that its callers pass.
    let declare = |&param| {
        let ty = callee.ty(param);
        let type_name = if ty.space().is_some() { "void*" } else { "register" }.to_owned();
        Parameter { type_name, size: ty.bytes(), ..Parameter::default() }
    };
    let mut launch =
        Kernel { parameters: callee.params().iter().map(declare).collect(), ..kernel.clone() };
    for field in launch.tables.iter_mut().flat_map(|table| &mut table.fields) {
        if let FieldContent::Parameter(_) = field.content {
            field.content = FieldContent::Unknown("an argument of the kernel".to_owned());
        }
    }
    (callee.kernel, callee.linkage) = (Some(launch), Linkage::Internal);
    let result = work(callee);
    kernel.requires.extend(callee.kernel.take().into_iter().flat_map(|it| it.requires));
    result
}

/// A kernel after the `values` stage with its callees inlined, for what analyses one function alone.
/// Deep calls may stay.
pub fn flatten(module: &Module, kernel: usize) -> Cow<'_, Function> {
    let callees = module.functions.iter().filter(|it| it.is_kept()).map(|it| (&*it.name, it));
    let (callees, mut flat) =
        (FxHashMap::from_iter(callees), Cow::Borrowed(&module.functions[kernel]));
    if callees.is_empty() {
        return flat;
    }
    inline_work_item_calls(flat.to_mut(), &callees);
    let context =
        &mut Context::new(Arc::new(Module::new("", module.pointers)), &Options::default());
    simplify(flat.to_mut(), context);
    // A callee from machine code has been through the later stages too.
    let mut editor = Editor::new(flat.to_mut(), context);
    for (_, inst) in editor.insts_of(|op| matches!(op, Op::PtrIndex { .. })) {
        if let (Op::PtrIndex { stride }, args) = editor.visit(inst) {
            let bytes = editor.make_by(Op::Mul, args[1], stride.into());
            let pointer = editor.ptr_add(args[0], bytes);
            editor.replace(editor.result(inst), pointer);
        }
    }
    editor.finish();
    flat
}
