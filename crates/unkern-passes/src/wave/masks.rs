//! Turns the masks that steer lanes into booleans.
//!
//! A lane's bit of `a & b` is the `and` of its bits of `a` and `b`, and likewise for the other
//! logic, for choices and for merges. Asking for that bit thus leads back to the conditions that
//! were balloted. A mask that is also used as a number stays, for those uses alone.

use rustc_hash::FxHashMap;
use unkern_ir::work::recurse;
use unkern_ir::{Block, Build, Function, Op, Type, Value};

use crate::Context;
use crate::edit::Editor;

pub(crate) fn split_masks(function: &mut Function, context: &mut Context) {
    if function.has_op(Op::LaneBit) {
        let mut editor = Editor::new(function, context);
        replace_lane_bits(&mut editor);
        editor.finish();
    }
}

/// Most of what a lifter makes is work on masks, which dies here before any rule has to see it.
pub(crate) fn split_masks_as_lifted(function: &mut Function, context: &mut Context) {
    let mut editor = Editor::blank(function, context);
    replace_lane_bits(&mut editor);
    editor.prune();
}

fn replace_lane_bits(editor: &mut Editor) {
    let mut masks = Masks::default();
    for (_, inst) in editor.insts_of(|op| matches!(op, Op::LaneBit)) {
        let mask = editor.visit(inst).1[0];
        let bit = masks.bit(editor, mask);
        editor.replace(editor.result(inst), bit);
    }
}

#[derive(Default)]
pub(super) struct Masks {
    bits: FxHashMap<Value, Value>,
}

impl Masks {
    /// This lane's bit of a mask.
    pub fn bit(&mut self, editor: &mut Editor, mask: Value) -> Value {
        if let Some(&known) = self.bits.get(&mask) {
            return known;
        }
        let bit =
            recurse(|| self.structured_bit(editor, mask)).unwrap_or_else(|| editor.lane_bit(mask));
        self.bits.insert(mask, bit);
        bit
    }

    fn structured_bit(&mut self, editor: &mut Editor, mask: Value) -> Option<Value> {
        if let Some(block) = editor.merge_block(mask) {
            let args = editor.on_edges(block, mask);
            return Some(self.merged(editor, mask, block, &args));
        }
        let node = editor.node(mask)?;
        match node.op {
            Op::And | Op::Or | Op::Xor => {
                let operands = [node.a, node.b].map(|operand| self.bit(editor, operand));
                Some(editor.make(node.op, Type::BOOL, &operands))
            }
            Op::Not => {
                let bit = self.bit(editor, node.a);
                Some(editor.not(bit))
            }
            Op::Select => Some(self.chosen(editor, node.a, [node.b, node.c])),
            Op::Join
                if let Some(whole) = editor.unary(Op::High, node.b)
                    && editor.unary(Op::Trunc, node.a) == Some(whole) =>
            {
                Some(self.bit(editor, whole))
            }
            Op::Join => self.halves(editor, mask, node.a, node.b),
            Op::Zext if editor.ty(node.a) == node.ty.half() => {
                let zero = editor.function.intern_constant(node.ty.half(), 0);
                self.halves(editor, mask, node.a, zero)
            }
            _ => None,
        }
    }

    /// A 64-lane mask whose two registers were merged or chosen one by one.
    fn halves(
        &mut self,
        editor: &mut Editor,
        mask: Value,
        low: Value,
        high: Value,
    ) -> Option<Value> {
        if let (Some(a), Some(b)) = (editor.choice(low), editor.choice(high))
            && a.a == b.a
        {
            let sides = [editor.join(a.b, b.b), editor.join(a.c, b.c)];
            return Some(self.chosen(editor, a.a, sides));
        }
        let block = [low, high]
            .into_iter()
            .filter_map(|half| editor.merge_block(half))
            .max_by_key(|&block| editor.cfg.rpo(block))?;
        if [low, high].into_iter().any(|half| editor.function.inst_of(half).is_some()) {
            return None;
        }
        let pairs = editor.on_edges(block, low).into_iter().zip(editor.on_edges(block, high));
        let args: Vec<Value> = pairs.map(|(low, high)| editor.join(low, high)).collect();
        Some(self.merged(editor, mask, block, &args))
    }

    fn chosen(&mut self, editor: &mut Editor, condition: Value, sides: [Value; 2]) -> Value {
        let [yes, no] = sides.map(|side| self.bit(editor, side));
        editor.select(condition, yes, no)
    }

    fn merged(&mut self, editor: &mut Editor, mask: Value, block: Block, args: &[Value]) -> Value {
        let param = editor.add_param(block, Type::BOOL);
        self.bits.insert(mask, param);
        for (edge, &arg) in args.iter().enumerate() {
            let bit = self.bit(editor, arg);
            editor.pass(param, edge, bit);
        }
        param
    }
}
