//! Names the code that packs two halves or four bytes into a dword, however it shifts and masks them.
//!
//! Each byte of the result is followed back to the byte of some value that it is, which is exact.

use rustc_hash::FxHashSet;
use unkern_ir::{Appender, Bits, Build, Emit, Exit, Function, Linkage, Op, Type, Value};

use crate::Context;
use crate::edit::Editor;
use crate::idioms::outline::call_helper;
use crate::rules::OUTLINE_BODIES;

const MAX_DEPTH: u32 = 8;
/// A helper pays once it is called so often.
const LEAST_USES: usize = 4;

/// For each byte of a dword, the byte of a value that it is, or `None` for zero.
type Bytes = [Option<(Value, u32)>; 4];

fn bytes_of(editor: &Editor, value: Value, depth: u32) -> Bytes {
    let (ty, possible) = (editor.ty(value), editor.possible(value));
    let is_live = |at: u32| at < ty.bytes() && possible >> (8 * at) & 0xff != 0;
    let own = [0, 1, 2, 3].map(|at| is_live(at).then_some((value, at)));
    let Some(node) = editor.node(value).filter(|it| depth > 0 && editor.ty(it.a).is_int()) else {
        return own;
    };
    let (of, count) = (|it| bytes_of(editor, it, depth - 1), editor.bits(node.b));
    let whole_bytes =
        count.filter(|it| it % 8 == 0 && *it < ty.bits().into()).map(|it| it as usize / 8);
    let moved = |by: isize| {
        let from = of(node.a);
        std::array::from_fn(|at| at.checked_add_signed(by).and_then(|it| *from.get(it)?))
    };
    let found = match (node.op, whole_bytes, count) {
        _ if editor.ty(node.a).bits() > 32 || !editor.ty(node.a).bits().is_multiple_of(8) => None,
        (Op::Zext | Op::Trunc, ..) => Some(of(node.a)),
        (Op::Shl, Some(by), _) => Some(moved(-(by as isize))),
        (Op::Lshr, Some(by), _) => Some(moved(by as isize)),
        (Op::And, _, Some(mask)) if mask.to_le_bytes().iter().all(|it| matches!(it, 0 | 0xff)) => {
            let from = of(node.a);
            Some(std::array::from_fn(|at| from[at].filter(|_| mask >> (8 * at) & 0xff != 0)))
        }
        (Op::Or, ..) => {
            let (a, b) = (of(node.a), of(node.b));
            (0..4)
                .all(|at| a[at].is_none() || b[at].is_none())
                .then(|| std::array::from_fn(|at| a[at].or(b[at])))
        }
        _ => None,
    };
    found.map_or(own, |all: Bytes| {
        std::array::from_fn(|at| all[at].filter(|_| (at as u32) < ty.bytes()))
    })
}

/// The values whose bytes, from some one on, fill the equal parts of a dword.
fn parts_of(editor: &Editor, value: Value) -> Option<Vec<(Value, u32)>> {
    let bytes: Vec<_> = bytes_of(editor, value, MAX_DEPTH).into_iter().collect::<Option<_>>()?;
    let is_half = |at: usize| bytes[at + 1] == (bytes[at].0, bytes[at].1 + 1);
    let parts = if is_half(0) && is_half(2) { vec![bytes[0], bytes[2]] } else { bytes };
    let sources = FxHashSet::from_iter(parts.iter().map(|it| it.0));
    (sources.len() == parts.len() && sources.iter().all(|&it| editor.bits(it).is_none()))
        .then_some(parts)
}

fn helper(name: &str, count: usize) -> Function {
    let mut helper = Function::new(name);
    (helper.linkage, helper.returns) = (Linkage::Internal, vec![Type::I32]);
    let (entry, bits) = (helper.entry(), 32 / count as u32);
    let letters: &[&str] = if count == 2 { &["low", "high"] } else { &["a", "b", "c", "d"] };
    let mut whole = None;
    for (index, letter) in (0..).zip(letters) {
        let (param, letter) = (helper.add_param(entry, Type::I32), helper.intern_symbol(letter));
        helper.suggest_name(param, letter);
        let mut code = Appender::new(&mut helper, entry);
        let (mask, shift) = (code.word((1 << bits) - 1), code.word(index * bits));
        let cut = if (index + 1) * bits < 32 { code.and(param, mask) } else { param };
        whole = Some(whole.map_or(cut, |below| {
            let raised = code.shl(cut, shift);
            code.or(below, raised)
        }));
    }
    helper.blocks[entry].exit = Exit::Return(Vec::from_iter(whole));
    helper
}

pub(crate) fn outline_packing(function: &mut Function, context: &mut Context) {
    if !context.is_on(OUTLINE_BODIES) {
        return;
    }
    let mut editor = Editor::new(function, context);
    let ors = editor.insts_of(|op| op == Op::Or).into_iter().map(|it| editor.result(it.1));
    let dwords = ors.filter(|&it| editor.ty(it) == Type::I32);
    let mut found: rustc_hash::FxHashMap<_, _> =
        dwords.filter_map(|it| Some((it, parts_of(&editor, it)?))).collect();
    let counts = [2, 4].map(|count| found.values().filter(|it| it.len() == count).count());
    found.retain(|_, parts| counts[parts.len() / 4] >= LEAST_USES);
    editor.retain_among(
        |op| op == Op::Or,
        |editor, _, inst| {
            let Some(parts) = found.get(&editor.result(inst)) else { return true };
            let part = |&(value, byte): &(Value, u32)| {
                let word = editor.resize(Type::I32, value);
                editor.make_by(Op::Lshr, word, Bits::from(8 * byte))
            };
            let operands = Vec::from_iter(parts.iter().map(part));
            let name = if parts.len() == 2 { "pack_halves" } else { "pack_bytes" };
            let packed = call_helper(editor, helper(name, parts.len()), &operands);
            editor.replace(editor.result(inst), packed);
            true
        },
    );
    editor.finish();
}
