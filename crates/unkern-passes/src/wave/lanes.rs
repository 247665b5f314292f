//! Finds the scalars that were spilled to lanes of vector registers, by value and not by register.

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::work::recurse;
use unkern_ir::{Bits, Build, Emit, Function, Op, Type, Value};

use crate::Context;
use crate::analysis::uses::{Use, Uses};
use crate::edit::Editor;

pub(crate) fn resolve_lane_reads(function: &mut Function, context: &mut Context) {
    let Some(size) = function.wave_size.map(Bits::from) else { return };
    let mut writes: FxHashMap<Bits, Vec<Value>> = FxHashMap::default();
    for data in function
        .placed()
        .map(|(_, inst)| &function.insts[inst])
        .filter(|data| data.op == Op::WriteLane)
    {
        if let Some(index) = function.as_constant(data.args[2]) {
            writes.entry(index % size).or_default().push(data.results[0]);
        }
    }
    if writes.is_empty() {
        return;
    }
    let uses = context.uses(function);
    let mut editor = Editor::new(function, context);
    let mut lanes: FxHashMap<Bits, Lane> = FxHashMap::default();
    for (_, inst) in editor.insts() {
        let (op, args) = editor.visit(inst);
        let Some(index) =
            (op == Op::ReadLane).then(|| editor.bits(args[1])).flatten().map(|index| index % size)
        else {
            continue;
        };
        let lane = lanes.entry(index).or_insert_with(|| {
            let carriers = carriers(&editor, &uses, writes.remove(&index).unwrap_or_default());
            Lane { index, size, uses: &uses, carriers, found: FxHashMap::default() }
        });
        let source = lane.source(&editor, args[0]);
        if lane.is_known(&editor, source) {
            let scalar = lane.scalar(&mut editor, source);
            editor.replace(editor.result(inst), scalar);
        }
    }
    editor.finish();
}

/// The register values to which some of these writes can be passed on.
fn carriers(editor: &Editor, uses: &Uses, writes: Vec<Value>) -> FxHashSet<Value> {
    let passes_on = |place| {
        let Use::Operand(inst, index) = place else { return Some(true) };
        Some(matches!(
            (editor.function.insts[inst].op, index),
            (Op::WriteLane, 0) | (Op::Masked, 1..)
        ))
    };
    uses.spread(editor.function, writes, passes_on).unwrap_or_default()
}

/// One lane of all registers.
struct Lane<'a> {
    index: Bits,
    size: Bits,
    uses: &'a Uses,
    carriers: FxHashSet<Value>,
    found: FxHashMap<Value, Value>,
}

impl Lane<'_> {
    /// The first register value on the way back that does not merely pass the lane on.
    fn source(&self, editor: &Editor, mut register: Value) -> Value {
        while let Some(node) = editor.node(register) {
            register = match (node.op, editor.bits(node.c)) {
                (Op::WriteLane, Some(index)) if index % self.size != self.index => node.a,
                _ => break,
            };
        }
        register
    }

    fn written(&self, editor: &Editor, register: Value) -> Option<Value> {
        let is_same_in_all =
            editor.function.is_undefined(register) || editor.bits(register).is_some();
        let write = editor
            .node(register)
            .filter(|node| node.op == Op::WriteLane && editor.bits(node.c).is_some());
        write.map(|node| node.b).or(is_same_in_all.then_some(register))
    }

    fn is_known(&self, editor: &Editor, source: Value) -> bool {
        self.written(editor, source).is_some()
            || (self.carriers.contains(&source) && editor.merge_block(source).is_some())
    }

    fn scalar(&mut self, editor: &mut Editor, source: Value) -> Value {
        if let Some(known) = self.written(editor, source).or(self.found.get(&source).copied()) {
            return known;
        }
        let Some(block) = editor.merge_block(source).filter(|_| self.carriers.contains(&source))
        else {
            // On a path that writes nothing, the lane holds what the register had before.
            let index = editor.word(self.index as u32);
            let read = editor.read_lane(source, index);
            let home = self.uses.home(editor.function, source);
            editor.function.blocks[home].insts.append(&mut editor.unplaced);
            self.found.insert(source, read);
            return read;
        };
        let param = editor.add_param(block, Type::I32);
        self.found.insert(source, param);
        for (edge, arg) in editor.on_edges(block, source).into_iter().enumerate() {
            let passed = recurse(|| self.scalar(editor, self.source(editor, arg)));
            editor.pass(param, edge, passed);
        }
        param
    }
}
