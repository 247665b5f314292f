//! Takes vectors apart and puts them together no more often than needed.

use unkern_ir::{Build, Op, Type, Value};

use crate::edit::Editor;

/// These see all operands, as a `vector` has more than a rule's node holds.
pub(crate) fn simplify_vector_op(
    editor: &mut Editor,
    op: Op,
    ty: Type,
    args: &[Value],
) -> Option<Value> {
    editor.context.has_tiles.then_some(())?;
    let is_element = |editor: &Editor, value| {
        matches!(editor.function.producer(value), Some((Op::Extract { .. }, _)))
    };
    let inner = editor.function.producer(args[0]).map(|it| (it.0, it.1.to_vec()));
    match (op, inner) {
        (Op::Extract { index }, Some((Op::Vector, elements))) => Some(elements[index as usize]),
        (Op::Extract { index }, Some((Op::Bitcast, whole))) => {
            let element = editor.extract(index, whole[0]);
            Some(editor.bitcast(ty, element))
        }
        (Op::Bitcast, Some((Op::Bitcast, whole))) => {
            Some(whole[0]).filter(|&it| editor.ty(it) == ty)
        }
        (Op::Bitcast, Some((Op::Vector, elements)))
            if !elements.iter().all(|&it| is_element(editor, it)) =>
        {
            let cast = Vec::from_iter(elements.iter().map(|&it| editor.bitcast(ty.element(), it)));
            Some(editor.vector(ty, &cast))
        }
        (Op::Vector, Some((Op::Extract { index: 0 }, whole))) if editor.ty(whole[0]) == ty => {
            let mut places = (0..).zip(args);
            places
                .all(|(index, &it)| editor.unary(Op::Extract { index }, it) == Some(whole[0]))
                .then_some(whole[0])
        }
        (Op::Vector, Some((Op::Bitcast, first))) => {
            let own = editor.ty(first[0]);
            let bare = |&it: &Value| {
                editor
                    .unary(Op::Bitcast, it)
                    .filter(|&it| is_element(editor, it) && editor.ty(it) == own)
            };
            let elements: Vec<Value> = args.iter().map(bare).collect::<Option<_>>()?;
            let whole = editor.vector(own.with_lanes(args.len() as u16), &elements);
            Some(editor.bitcast(ty, whole))
        }
        _ => None,
    }
}
