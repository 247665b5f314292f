//! Gives each kind of matrix product a helper, which hides its built-in's casts and modifiers.

use rustc_hash::FxHashSet;
use unkern_ir::{Function, Keyword, Op};

use super::lanes::readers_of_idle_lanes;
use crate::Context;
use crate::edit::Editor;
use crate::idioms::outline::{Body, outline};
use crate::rules::OUTLINE_BODIES;

pub(crate) fn outline_products(function: &mut Function, context: &mut Context) {
    if !context.is_on(OUTLINE_BODIES) {
        return;
    }
    let in_place = FxHashSet::from_iter(readers_of_idle_lanes(function, context));
    let mut editor = Editor::new(function, context);
    let body = |(_, inst)| {
        let data = &editor.function.insts[inst];
        let Op::MatrixProduct { layout, left, total, depth, .. } = data.op else { return None };
        let (family, size) = (if layout.is_mfma() { "mfma" } else { "wmma" }, layout.size());
        let name = format!("{family}_{}_{size}x{size}x{depth}_{}", total.name(), left.name());
        (editor.is(data.args[3], 1) && !in_place.contains(&inst))
            .then(|| Body::of_op(&editor, name, inst, &["a", "b", "c"]))
    };
    let bodies = editor.insts_of(Op::is_matrix_product).into_iter().filter_map(body).collect();
    outline(&mut editor, bodies);
    editor.finish();
}
