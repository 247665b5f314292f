//! Removes the leftover masks that are passed along with a flag, which then never chooses them.
//!
//! Such junk is a ballot, this lane's bit of a number that a mask's register held before, the address
//! of a launch table or an image, or a word of a descriptor. In a copy of the function, each value that
//! may come from one gets a boolean that says whether it does. It goes if the facts show those to be
//! false wherever it is seen.

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::work::recurse;
use unkern_ir::{Block, Build, Emit, Function, Inst, Op, Type, Value};

use crate::Context;
use crate::analysis::uses::{Use, Uses};
use crate::edit::Editor;
use crate::pipeline::table::REMOVE_EXEC;

/// Where a value can be seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Sink {
    Op(Inst),
    Exit(Block),
}

/// The values that may be made from a mask, and where they are seen.
#[derive(Default)]
struct Spread {
    values: FxHashSet<Value>,
    sinks: Vec<Sink>,
}

/// `None` if the mask is seen with no merge on the way.
fn spread(function: &Function, uses: &Uses, mask: Value) -> Option<Spread> {
    let (mut spread, mut work, mut merged) = (Spread::default(), vec![mask], Vec::new());
    for has_merged in [false, true] {
        while let Some(value) = work.pop() {
            for &place in if spread.values.insert(value) { uses.of(value) } else { &[] } {
                match place {
                    Use::Argument(_, param) => {
                        if has_merged { &mut work } else { &mut merged }.push(param)
                    }
                    Use::Operand(inst, _) if function.insts[inst].op.is_pure() => {
                        work.extend(&function.insts[inst].results)
                    }
                    Use::Operand(inst, _) if has_merged => spread.sinks.push(Sink::Op(inst)),
                    Use::Exit(block) if has_merged => spread.sinks.push(Sink::Exit(block)),
                    _ => return None,
                }
            }
        }
        work = std::mem::take(&mut merged);
    }
    Some(spread)
}

pub(crate) fn drop_unchosen_masks(function: &mut Function, context: &mut Context) {
    let is_mask = |&inst: &Inst| match function.insts[inst].op {
        Op::Ballot | Op::LaneBit | Op::LaunchTable { .. } | Op::DescriptorWord { .. } => true,
        Op::PtrToInt => function.handle(function.insts[inst].args[0]).is_some(),
        _ => false,
    };
    let masks: Vec<Value> = function
        .placed()
        .map(|(_, inst)| inst)
        .filter(is_mask)
        .map(|inst| function.insts[inst].results[0])
        .collect();
    let unseen = unseen(function, context, masks);
    if unseen.is_empty() {
        return;
    }
    let mut editor = Editor::new(function, context);
    for mask in unseen {
        let nothing = editor.undefined(editor.ty(mask));
        editor.replace(mask, nothing);
    }
    editor.finish();
}

/// Those of some values from which nothing is made that an effect or a branch sees.
pub(super) fn unseen(function: &Function, context: &Context, masks: Vec<Value>) -> Vec<Value> {
    if masks.is_empty() {
        return masks;
    }
    let uses = Uses::new(function);
    let spreads: Vec<(Value, Spread)> =
        masks.into_iter().filter_map(|mask| Some((mask, spread(function, &uses, mask)?))).collect();
    if spreads.is_empty() {
        return Vec::new();
    }
    let (mut copy, mut scratch) = (function.clone(), context.scratch());
    let mut editor = Editor::new(&mut copy, &mut scratch);
    let mut shadows = Shadows {
        tainted: spreads.iter().flat_map(|(_, spread)| &spread.values).copied().collect(),
        known: spreads.iter().map(|&(mask, _)| (mask, editor.boolean(true))).collect(),
    };
    let sinks: BTreeSet<Sink> =
        spreads.iter().flat_map(|(_, spread)| &spread.sinks).copied().collect();
    let mut alarms = FxHashMap::default();
    let mut add_alarm = |editor: &mut Editor, sink: Sink, seen: &[Value]| {
        let text = editor.function.intern_symbol(&format!("\0{sink:?}"));
        let is_junk = shadows.any(editor, seen);
        editor.opaque(&[], text, is_junk, &[]);
        alarms.insert(sink, Op::Opaque { text });
    };
    editor.retain(|editor, _, inst| {
        if sinks.contains(&Sink::Op(inst)) {
            let args = editor.visit(inst).1;
            add_alarm(editor, Sink::Op(inst), &args);
        }
        true
    });
    for &sink in &sinks {
        if let Sink::Exit(block) = sink {
            let seen = editor.function.blocks[block].exit.operands().to_vec();
            add_alarm(&mut editor, sink, &seen);
            editor.function.blocks[block].insts.append(&mut editor.unplaced);
        }
    }
    relate_bit_tests(&mut editor);
    editor.finish_afresh();
    REMOVE_EXEC.run(&mut copy, &mut scratch);
    let alive: FxHashSet<Op> = copy.placed().map(|(_, inst)| copy.insts[inst].op).collect();
    let is_unseen =
        |spread: &Spread| spread.sinks.iter().all(|sink| !alive.contains(&alarms[sink]));
    spreads.into_iter().filter(|it| is_unseen(&it.1)).map(|it| it.0).collect()
}

/// Says a test of several bits by those of single ones, so that the facts see how they are related.
fn relate_bit_tests(editor: &mut Editor) {
    let test = |(_, inst): (Block, Inst)| {
        let data = &editor.function.insts[inst];
        let (word, mask) = editor.by_constant(Op::And, data.args[0])?;
        editor.is(data.args[1], 0).then_some((word, mask, data.op, data.results[0]))
    };
    let tests = editor.insts_of(|op| matches!(op, Op::Eq | Op::Ne));
    let tests = Vec::from_iter(tests.into_iter().filter_map(test));
    let mut singles: FxHashMap<Value, u128> = FxHashMap::default();
    for &(word, mask, ..) in tests.iter().filter(|it| it.1.is_power_of_two()) {
        *singles.entry(word).or_default() |= mask;
    }
    for (word, mask, op, old) in tests.into_iter().filter(|it| !it.1.is_power_of_two()) {
        let Some(shared) = singles.get(&word).map(|it| it & mask).filter(|&it| it != 0) else {
            continue;
        };
        let bits = (0..128).map(|at| shared & 1 << at).filter(|&it| it != 0);
        let is_clear = bits.chain([mask & !shared]).fold(editor.boolean(true), |all, part| {
            let (bits, zero) =
                (editor.make_by(Op::And, word, part), editor.constant(editor.ty(word), 0));
            let is_clear = editor.eq(bits, zero);
            editor.and(all, is_clear)
        });
        let new = if op == Op::Eq { is_clear } else { editor.not(is_clear) };
        editor.replace(old, new);
    }
}

struct Shadows {
    tainted: FxHashSet<Value>,
    known: FxHashMap<Value, Value>,
}

impl Shadows {
    fn any(&mut self, editor: &mut Editor, values: &[Value]) -> Value {
        values.iter().fold(editor.boolean(false), |any, &value| {
            let shadow = recurse(|| self.of(editor, value));
            editor.or(any, shadow)
        })
    }

    /// Whether a value is made from one of the masks.
    fn of(&mut self, editor: &mut Editor, value: Value) -> Value {
        if let Some(&known) = self.known.get(&value) {
            return known;
        } else if let Some(block) =
            editor.merge_block(value).filter(|_| self.tainted.contains(&value))
        {
            let param = editor.add_param(block, Type::BOOL);
            self.known.insert(value, param);
            for (edge, arg) in editor.on_edges(block, value).into_iter().enumerate() {
                let passed = recurse(|| self.of(editor, arg));
                editor.pass(param, edge, passed);
            }
            return param;
        }
        let Some(inst) = editor.function.inst_of(value).filter(|_| self.tainted.contains(&value))
        else {
            return editor.boolean(false);
        };
        let shadow = match editor.visit(inst) {
            (Op::Select, args) => {
                let [test, yes, no] =
                    [0, 1, 2].map(|index| recurse(|| self.of(editor, args[index])));
                let chosen = editor.select(args[0], yes, no);
                editor.or(test, chosen)
            }
            // One side of `and` or `or` matters only where the other leaves the result open.
            (op @ (Op::And | Op::Or), args) if editor.ty(value) == Type::BOOL => {
                let [a, b] = [0, 1].map(|index| recurse(|| self.of(editor, args[index])));
                let [after_a, after_b] =
                    [args[0], args[1]].map(|it| if op == Op::And { it } else { editor.not(it) });
                let ways = [editor.and(a, b), editor.and(a, after_b), editor.and(b, after_a)];
                ways.into_iter().fold(editor.boolean(false), |any, way| editor.or(any, way))
            }
            (_, args) => self.any(editor, &args),
        };
        self.known.insert(value, shadow);
        shadow
    }
}
