//! Makes pointers of the words that are addresses.

use rustc_hash::FxHashMap;
use unkern_ir::work::recurse;
use unkern_ir::{Build, Emit, Function, Op, Space, Type, Value};

use super::addresses::Addresses;
use crate::Context;
use crate::edit::Editor;

struct Recovery {
    addresses: Addresses,
    ty: Type,
    found: FxHashMap<Value, Value>,
    /// Values from this index on were made here.
    count: usize,
}

pub(crate) fn recover_pointers(function: &mut Function, context: &mut Context) {
    let ty = context.pointers.pointer(Space::Generic);
    let mut editor = Editor::new(function, context);
    let (addresses, count) = (Addresses::of(editor.function, []), editor.function.value_count());
    let mut recovery = Recovery { addresses, ty, found: FxHashMap::default(), count };
    editor.retain_among(
        |op| matches!(op, Op::Load { .. }),
        |editor, _, inst| {
            let ((op, args), word) = (editor.visit(inst), editor.result(inst));
            if !recovery.is_address(word) {
                return true;
            }
            let pointer = editor.make(op, ty, &args);
            recovery.stand_in(editor, word, pointer);
            false
        },
    );
    for (_, inst) in editor.insts() {
        let (op, args) = editor.visit(inst);
        match op {
            Op::IntToPtr => {
                let pointer = recovery.pointer(&mut editor, args[0]);
                editor.replace(editor.result(inst), pointer);
            }
            Op::Store { .. } if recovery.is_address(args[1]) => {
                let pointer = recovery.pointer(&mut editor, args[1]);
                editor.set_arg(inst, 1, pointer);
            }
            Op::Eq
                if recovery.is_address(args[0])
                    && (recovery.is_address(args[1]) || editor.is(args[1], 0)) =>
            {
                let [a, b] = [args[0], args[1]].map(|it| recovery.pointer(&mut editor, it));
                let same = editor.eq(a, b);
                editor.replace(editor.result(inst), same);
            }
            Op::CallVariadic { fixed } => {
                for (index, &arg) in args.iter().enumerate().skip(1 + fixed as usize) {
                    let double =
                        editor.unary(Op::Bitcast, arg).filter(|&it| editor.ty(it) == Type::F64);
                    let pointer =
                        recovery.is_address(arg).then(|| recovery.pointer(&mut editor, arg));
                    editor.set_arg(inst, index, double.or(pointer).unwrap_or(arg));
                }
            }
            _ => {}
        }
    }
    editor.finish();
}

impl Recovery {
    fn is_address(&mut self, value: Value) -> bool {
        (value.as_u32() as usize) < self.count && self.addresses.has(value)
    }

    fn stand_in(&mut self, editor: &mut Editor, word: Value, pointer: Value) {
        self.found.insert(word, pointer);
        let address = editor.ptr_to_int(pointer);
        editor.replace(word, address);
    }

    fn pointer(&mut self, editor: &mut Editor, word: Value) -> Value {
        if let Some(&known) = self.found.get(&word) {
            return known;
        }
        let based = self.is_address(word).then(|| recurse(|| self.based(editor, word))).flatten();
        let pointer = based.unwrap_or_else(|| match editor.bits(word) {
            Some(0) => editor.constant(self.ty, 0),
            _ if editor.function.is_undefined(word) => editor.undefined(self.ty),
            _ => editor.int_to_ptr(self.ty, word),
        });
        self.found.insert(word, pointer);
        pointer
    }

    fn based(&mut self, editor: &mut Editor, word: Value) -> Option<Value> {
        if let Some(block) = editor.merge_block(word) {
            let param = editor.add_param(block, self.ty);
            self.stand_in(editor, word, param);
            for (edge, arg) in editor.on_edges(block, word).into_iter().enumerate() {
                let passed = self.pointer(editor, arg);
                editor.pass(param, edge, passed);
            }
            return Some(param);
        }
        let node = editor.node(word)?;
        Some(match node.op {
            Op::PtrToInt => node.a,
            Op::Select => {
                let [yes, no] = [node.b, node.c].map(|side| self.pointer(editor, side));
                editor.select(node.a, yes, no)
            }
            Op::Add => {
                let (base, offset) =
                    node.both_ways().into_iter().find(|it| self.is_address(it.0))?;
                let base = self.pointer(editor, base);
                editor.ptr_add(base, offset)
            }
            Op::Sub if self.is_address(node.a) => {
                let (base, zero) = (self.pointer(editor, node.a), editor.word(0));
                let offset = editor.sub(zero, node.b);
                editor.ptr_add(base, offset)
            }
            _ => return None,
        })
    }
}
