//! Removes the leftover masks that are passed along with a flag, which then never chooses them.
//!
//! In a copy of the function, each value that may come from a ballot gets a boolean that says
//! whether it does. A ballot is junk if the facts show those to be false wherever it could be seen.

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::{Build, Emit, Function, Inst, Op, Type, Value};

use crate::analysis::uses::{Use, Uses};
use crate::edit::Editor;
use crate::{Context, flow};

/// The values that may be made from a ballot, and the ops with a place that use them.
#[derive(Default)]
struct Spread {
    values: FxHashSet<Value>,
    sinks: Vec<Inst>,
}

/// `None` if the mask can steer, or reaches an effect with no merge on the way.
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
                    Use::Operand(inst, _) if has_merged => spread.sinks.push(inst),
                    _ => return None,
                }
            }
        }
        work = std::mem::take(&mut merged);
    }
    Some(spread)
}

pub(crate) fn drop_unchosen_masks(function: &mut Function, context: &mut Context) -> bool {
    let is_ballot = |&inst: &Inst| matches!(function.insts[inst].op, Op::Ballot);
    let masks: Vec<Value> = function
        .placed()
        .map(|(_, inst)| inst)
        .filter(is_ballot)
        .map(|inst| function.insts[inst].results[0])
        .collect();
    if masks.is_empty() {
        return false;
    }
    let uses = Uses::new(function);
    let spreads: Vec<(Value, Spread)> =
        masks.into_iter().filter_map(|mask| Some((mask, spread(function, &uses, mask)?))).collect();
    if spreads.is_empty() {
        return false;
    }
    let (mut copy, mut scratch) = (function.clone(), context.clone());
    let mut editor = Editor::new(&mut copy, &mut scratch);
    let mut shadows = Shadows {
        tainted: spreads.iter().flat_map(|(_, spread)| &spread.values).copied().collect(),
        known: spreads.iter().map(|&(mask, _)| (mask, editor.boolean(true))).collect(),
    };
    let sinks: FxHashSet<Inst> =
        spreads.iter().flat_map(|(_, spread)| &spread.sinks).copied().collect();
    let mut alarms = FxHashMap::default();
    editor.retain(|editor, _, inst| {
        if sinks.contains(&inst) {
            let text = editor.function.intern_symbol(&format!("\0{inst}"));
            let args = editor.visit(inst).1;
            let is_junk = shadows.any(editor, &args);
            editor.opaque(&[], text, is_junk, &[]);
            alarms.insert(inst, Op::Opaque { text });
        }
        true
    });
    editor.finish();
    flow::remove_exec(&mut copy, &mut scratch);
    let alive: FxHashSet<Op> = copy.placed().map(|(_, inst)| copy.insts[inst].op).collect();
    let mut editor = Editor::new(function, context);
    for (mask, spread) in spreads {
        if spread.sinks.iter().all(|sink| !alive.contains(&alarms[sink])) {
            let nothing = editor.undefined(editor.ty(mask));
            editor.replace(mask, nothing);
        }
    }
    editor.finish()
}

struct Shadows {
    tainted: FxHashSet<Value>,
    known: FxHashMap<Value, Value>,
}

impl Shadows {
    fn any(&mut self, editor: &mut Editor, values: &[Value]) -> Value {
        values.iter().fold(editor.boolean(false), |any, &value| {
            let shadow = self.of(editor, value);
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
                let passed = self.of(editor, arg);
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
                let [test, yes, no] = [0, 1, 2].map(|index| self.of(editor, args[index]));
                let chosen = editor.select(args[0], yes, no);
                editor.or(test, chosen)
            }
            (_, args) => self.any(editor, &args),
        };
        self.known.insert(value, shadow);
        shadow
    }
}
