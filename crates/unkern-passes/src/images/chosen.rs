//! OpenCL C has no variable for an image, but an optimiser merges like calls on different ones. This
//! gives each its own call again, under a test of a number that makes the same choices.

use unkern_ir::{Build, Emit, Function, Op, Type, Value, Values};

use super::choices::{Parallel, candidates};
use crate::Context;
use crate::edit::Editor;

/// Splits on one operand of each op. Another round takes the next.
pub(crate) fn split_chosen_images(function: &mut Function, context: &mut Context) {
    let mut editor = Editor::new(function, context);
    let (mut numbers, mut numbered) = (Parallel::new(Type::I32), Vec::new());
    let extracts = editor.insts_of(|op| matches!(op, Op::Extract { .. }));
    editor.retain_among(
        |op| op.handle_count() > 0,
        |editor, _, inst| {
            let (op, args) = editor.visit(inst);
            let chosen = (0..op.handle_count()).find_map(|at| {
                Some((at, candidates(editor, args[at]).filter(|all| *all != [args[at]])?))
            });
            let Some((at, all)) = chosen else { return true };
            let mut number_of = |editor: &mut Editor, handle: Value| {
                numbered.extend((!numbered.contains(&handle)).then_some(handle));
                editor.word(numbered.iter().take_while(|&&it| it != handle).count() as u32)
            };
            let own: Vec<Value> = all.iter().map(|&it| number_of(editor, it)).collect();
            all.iter()
                .zip(&own)
                .for_each(|(&it, &own)| numbers.define(Values::from_slice(&[it]), own));
            let number = numbers.build(editor, &[args[at]]);
            let results = editor.function.insts[inst].results.clone();
            let (types, mut made) = (editor.function.types(&results), Vec::new());
            for (&handle, &own) in all.iter().zip(&own) {
                let (is_it, mut args) = (editor.eq(number, own), args.clone());
                args[at] = handle;
                if let Some(guard) = op.guard_index() {
                    args[guard] = editor.and(args[guard], is_it);
                }
                made.extend(editor.emit(op, &args, &types).first().map(|&it| (is_it, it)));
            }
            let Some(&result) = results.first() else { return false };
            let choose = |editor: &mut Editor, index: Option<u32>| {
                let mut chosen = None;
                for &(is_it, value) in made.iter().rev() {
                    let own = index.map_or(value, |index| editor.extract(index, value));
                    chosen = Some(chosen.map_or(own, |other| editor.select(is_it, own, other)));
                }
                chosen.expect("there is a candidate")
            };
            if !types[0].is_vector() {
                let chosen = choose(editor, None);
                editor.replace(result, chosen);
                return true;
            }
            let channels = [0, 1, 2, 3].map(|index| choose(editor, Some(index)));
            for &(_, extract) in &extracts {
                if let (Op::Extract { index }, args) = editor.visit(extract)
                    && args[0] == result
                {
                    editor.replace(editor.result(extract), channels[index as usize]);
                }
            }
            let whole = editor.vector(types[0], &channels);
            editor.replace(result, whole);
            false
        },
    );
    editor.finish();
}
