//! Finds the base of each address, and rewrites it as a pointer moved by some bytes.
//!
//! Where memory has spaces, a base decides which one is meant, so it is taken only from a proof of
//! [`provenance`]. In flat memory any choice is right and a good one saves casts, so the uses of a
//! word are evidence enough ([`addresses`]).

pub(super) mod addresses;
mod provenance;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use unkern_ir::work::recurse;
use unkern_ir::{Build, Emit, Function, Op, Space, Type, Value};

use crate::Context;
use crate::edit::Editor;
use crate::memory::is_access;
use crate::memory::spaces::in_aperture;
use addresses::Addresses;
use provenance::Provenance::{self, Murky, Pointer};

pub(crate) fn recover_pointers(function: &mut Function, context: &mut Context) {
    let is_flat = context.module.has_plain_words;
    if !is_flat && !function.may_have(Op::IntToPtr) {
        return;
    }
    let word = context.pointers.pointer(Space::Generic).int();
    let mut editor = Editor::new(function, context);
    let provenance = match is_flat {
        true => Addresses::of(editor.function, word, []).provenance(),
        false => provenance::prove(&editor),
    };
    let mut recovery = Recovery { provenance, is_flat, found: FxHashMap::default() };
    match is_flat {
        true => retype_words(&mut editor, &mut recovery),
        false => rebase_accesses(&mut editor, &mut recovery),
    }
    editor.finish();
}

/// Flat memory can hold pointers, so they are loaded, stored, compared and passed as such.
fn retype_words(editor: &mut Editor, recovery: &mut Recovery) {
    const FLAT: Space = Space::Generic;
    editor.retain_among(
        |op| matches!(op, Op::Load { .. }),
        |editor, _, inst| {
            let ((op, args), word) = (editor.visit(inst), editor.result(inst));
            let is_address = recovery.points_into(word, FLAT);
            if is_address {
                let pointer = editor.make(op, editor.context.pointers.pointer(FLAT), &args);
                recovery.stand_in(editor, word, FLAT, pointer);
            }
            !is_address
        },
    );
    for (_, inst) in editor.insts() {
        let (op, args) = editor.visit(inst);
        match op {
            Op::IntToPtr => {
                let pointer = recovery.pointer(editor, args[0], FLAT);
                editor.replace(editor.result(inst), pointer);
            }
            Op::Store { .. } if recovery.points_into(args[1], FLAT) => {
                let pointer = recovery.pointer(editor, args[1], FLAT);
                editor.set_arg(inst, 1, pointer);
            }
            Op::Eq
                if recovery.points_into(args[0], FLAT)
                    && (recovery.points_into(args[1], FLAT) || editor.is(args[1], 0)) =>
            {
                let [a, b] = [args[0], args[1]].map(|it| recovery.pointer(editor, it, FLAT));
                let same = editor.eq(a, b);
                editor.replace(editor.result(inst), same);
            }
            Op::CallVariadic { fixed } => {
                for (index, &arg) in args.iter().enumerate().skip(1 + fixed as usize) {
                    let double =
                        editor.unary(Op::Bitcast, arg).filter(|&it| editor.ty(it) == Type::F64);
                    let pointer = recovery
                        .points_into(arg, FLAT)
                        .then(|| recovery.pointer(editor, arg, FLAT));
                    editor.set_arg(inst, index, double.or(pointer).unwrap_or(arg));
                }
            }
            _ => {}
        }
    }
}

/// Gives each access a pointer into the space that its address comes from.
fn rebase_accesses(editor: &mut Editor, recovery: &mut Recovery) {
    let mut stores_local_address = false;
    let mut has_plain_local_address = false;
    for (_, inst) in editor.insts_of(is_access) {
        let (_, args) = editor.visit(inst);
        let is_local_address = |&arg: &Value| {
            editor.ty(arg) == Type::I32 && recovery.provenance[arg] == Pointer(Space::Local)
        };
        stores_local_address |= args[1..].iter().any(is_local_address);
        let (Some(address), Some(written)) =
            (editor.unary(Op::IntToPtr, args[0]), editor.ty(args[0]).space())
        else {
            continue;
        };
        // A typed module has no segments, and its other addresses may be in any space.
        if editor.context.module.is_typed && written != Space::Global {
            continue;
        }
        let is_segment = |space| matches!(space, Space::Local | Space::Private);
        let space = match recovery.provenance[address] {
            Pointer(space) if space == written || written == Space::Generic => space,
            Pointer(space) if !is_segment(space) && !is_segment(written) => space,
            _ if is_segment(written) => written,
            _ => Space::Global,
        };
        if space == Space::Local && recovery.provenance[address] != Pointer(space) {
            has_plain_local_address = true;
            stores_local_address |= recovery.provenance[address] == Murky;
        }
        let pointer = recovery.pointer(editor, address, space);
        editor.set_arg(inst, 0, pointer);
    }
    // A callee's parameter has its space.
    for (_, call) in editor.insts_of(|op| op == Op::CallIf) {
        for (index, arg) in editor.visit(call).1.into_iter().enumerate() {
            if let Some((address, space)) =
                editor.unary(Op::IntToPtr, arg).zip(editor.ty(arg).space())
            {
                let pointer = recovery.pointer(editor, address, space);
                editor.set_arg(call, index, pointer);
            }
        }
    }
    // A local parameter is not part of the kernel's own array, so its address cannot index that.
    let has_local_params = editor
        .function
        .params()
        .iter()
        .any(|&param| editor.ty(param).space() == Some(Space::Local));
    if has_local_params && stores_local_address && has_plain_local_address {
        editor.function.add_gap("an address in local memory cannot be traced to its buffer");
    }
}

struct Recovery {
    provenance: SecondaryMap<Value, Provenance>,
    is_flat: bool,
    found: FxHashMap<(Value, Space), Value>,
}

impl Recovery {
    fn points_into(&self, address: Value, space: Space) -> bool {
        self.provenance[address] == Pointer(space)
    }

    /// In flat memory the pointer has all the bits of the word, which can then go.
    fn stand_in(&mut self, editor: &mut Editor, word: Value, space: Space, pointer: Value) {
        self.found.insert((word, space), pointer);
        if self.is_flat {
            let address = editor.ptr_to_int(pointer);
            editor.replace(word, address);
        }
    }

    fn pointer(&mut self, editor: &mut Editor, address: Value, space: Space) -> Value {
        if let Some(&known) = self.found.get(&(address, space)) {
            return known;
        }
        let ty = editor.context.pointers.pointer(space);
        let based = self
            .points_into(address, space)
            .then(|| recurse(|| self.based(editor, address, space)))
            .flatten();
        let pointer = based.unwrap_or_else(|| {
            let address = editor.resize(ty.int(), address);
            if editor.function.is_undefined(address) {
                editor.undefined(ty)
            } else if self.is_flat && editor.is(address, 0) {
                editor.constant(ty, 0)
            } else if self.is_flat {
                editor.int_to_ptr(ty, address)
            } else if matches!(space, Space::Local | Space::Private) {
                let start = editor.segment(ty);
                editor.ptr_add(start, address)
            } else {
                let (start, offset) = editor.by_constant(Op::Add, address).unwrap_or((address, 0));
                let (start, offset) =
                    (editor.int_to_ptr(ty, start), editor.constant(ty.int(), offset));
                editor.ptr_add(start, offset)
            }
        });
        self.found.insert((address, space), pointer);
        pointer
    }

    fn based(&mut self, editor: &mut Editor, address: Value, space: Space) -> Option<Value> {
        let ty = editor.context.pointers.pointer(space);
        if let Some(block) = editor.merge_block(address) {
            let param = editor.add_param(block, ty);
            self.stand_in(editor, address, space, param);
            for (edge, arg) in editor.on_edges(block, address).into_iter().enumerate() {
                let passed = self.pointer(editor, arg, space);
                editor.pass(param, edge, passed);
            }
            return Some(param);
        }
        let node = editor.node(address)?;
        Some(match node.op {
            Op::PtrToInt => node.a,
            Op::Join if in_aperture(editor, address).is_some() => {
                self.pointer(editor, node.a, space)
            }
            Op::Select => {
                let [yes, no] = [node.b, node.c].map(|side| self.pointer(editor, side, space));
                editor.select(node.a, yes, no)
            }
            Op::Add | Op::Sub => {
                let ways =
                    node.both_ways().into_iter().take(if node.op == Op::Add { 2 } else { 1 });
                let (base, mut offset) = { ways }.find(|it| self.points_into(it.0, space))?;
                let base = self.pointer(editor, base, space);
                if node.op == Op::Sub {
                    let zero = editor.constant(node.ty, 0);
                    offset = editor.sub(zero, offset);
                }
                let offset = editor.resize(ty.int(), offset);
                editor.ptr_add(base, offset)
            }
            _ => return None,
        })
    }
}
