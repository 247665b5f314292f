//! Finds the scalars that were spilled to lanes of vector registers, by value and not by register.

use rustc_hash::FxHashMap;
use unkern_ir::{Bits, Function, Op, Type, Value};

use crate::Context;
use crate::edit::Editor;

pub(super) fn resolve_lane_reads(function: &mut Function, context: &mut Context) -> bool {
    let Some(size) = function.wave_size else { return false };
    if !function.placed().any(|(_, inst)| function.insts[inst].op == Op::WriteLane) {
        return false;
    }
    let mut editor = Editor::new(function, context);
    let mut lanes =
        Lanes { size: size.into(), written: FxHashMap::default(), found: FxHashMap::default() };
    for (_, inst) in editor.insts() {
        let (op, args) = editor.visit(inst);
        if op == Op::ReadLane
            && let Some(lane) = editor.bits(args[1]).map(|lane| lane % lanes.size)
            && lanes.is_written(&editor, args[0], lane)
        {
            let scalar = lanes.scalar(&mut editor, args[0], lane);
            editor.replace(editor.result(inst), scalar);
        }
    }
    editor.finish()
}

struct Lanes {
    size: Bits,
    /// Whether a lane is known, on all paths, to hold a written scalar or nothing.
    written: FxHashMap<(Value, Bits), bool>,
    found: FxHashMap<(Value, Bits), Value>,
}

enum Content {
    Scalar(Value),
    /// The same as in another register value.
    Inherited(Value),
    Merged(unkern_ir::Block),
    /// One of two register values, by the execution bit.
    Either(Value, Value),
    Unknown,
}

impl Lanes {
    fn content(&self, editor: &Editor, register: Value, lane: Bits) -> Content {
        if editor.function.is_undefined(register) || editor.bits(register).is_some() {
            return Content::Scalar(register);
        }
        if let Some(block) = editor.merge_block(register) {
            return Content::Merged(block);
        }
        match editor.node(register).map(|node| (node.op, node, editor.bits(node.c))) {
            Some((Op::WriteLane, node, Some(index))) if index % self.size == lane => {
                Content::Scalar(node.b)
            }
            Some((Op::WriteLane, node, Some(_))) => Content::Inherited(node.a),
            Some((Op::Masked, node, _)) => Content::Either(node.b, node.c),
            _ => Content::Unknown,
        }
    }

    /// The first register value on the way back that does not merely pass the lane on.
    fn source(&self, editor: &Editor, mut register: Value, lane: Bits) -> Value {
        while let Content::Inherited(older) = self.content(editor, register, lane) {
            register = older;
        }
        register
    }

    fn is_written(&mut self, editor: &Editor, register: Value, lane: Bits) -> bool {
        let (mut seen, mut work) = (rustc_hash::FxHashSet::default(), vec![register]);
        while let Some(next) = work.pop() {
            let next = self.source(editor, next, lane);
            match (self.written.get(&(next, lane)), self.content(editor, next, lane)) {
                (Some(true), _) | (_, Content::Scalar(_) | Content::Inherited(_)) => {}
                (None, Content::Merged(block)) if seen.insert(next) => {
                    work.extend(editor.on_edges(block, next))
                }
                (None, Content::Merged(_)) => {}
                (None, Content::Either(a, b))
                    if self.source(editor, a, lane) == self.source(editor, b, lane) =>
                {
                    work.push(a)
                }
                _ => {
                    self.written.insert((register, lane), false);
                    return false;
                }
            }
        }
        self.written.extend(seen.into_iter().map(|value| ((value, lane), true)));
        true
    }

    fn scalar(&mut self, editor: &mut Editor, register: Value, lane: Bits) -> Value {
        let register = self.source(editor, register, lane);
        match self.content(editor, register, lane) {
            Content::Scalar(value) => value,
            Content::Either(same, _) | Content::Inherited(same) => self.scalar(editor, same, lane),
            Content::Merged(block) => {
                if let Some(&known) = self.found.get(&(register, lane)) {
                    return known;
                }
                let param = editor.add_param(block, Type::I32);
                self.found.insert((register, lane), param);
                for (edge, arg) in editor.on_edges(block, register).into_iter().enumerate() {
                    let passed = self.scalar(editor, arg, lane);
                    editor.pass(param, edge, passed);
                }
                param
            }
            Content::Unknown => unreachable!("every path was seen to write the lane"),
        }
    }
}
