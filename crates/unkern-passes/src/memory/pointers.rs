//! Finds the base of each address, and rewrites it as a pointer moved by some bytes.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use unkern_ir::work::recurse;
use unkern_ir::{Build, Emit, Function, Op, Space, Type, Value};

use super::spaces::in_aperture;
use crate::Context;
use crate::edit::Editor;

/// What an integer has to do with pointers. Each case is less precise than those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Provenance {
    #[default]
    Number,
    /// A pointer's address plus a number, on some path at least.
    Pointer(Space),
    /// Made from pointers in another way.
    Murky,
}

use Provenance::{Murky, Number, Pointer};

impl Provenance {
    fn merge(self, other: Self) -> Self {
        match (self, other) {
            (Number, known) | (known, Number) => known,
            _ if self == other => self,
            _ => Murky,
        }
    }
}

pub(crate) fn recover_pointers(function: &mut Function, context: &mut Context) {
    let mut editor = Editor::new(function, context);
    let mut recovery = Recovery { provenance: provenance(&editor), found: FxHashMap::default() };
    let mut stores_local_address = false;
    let mut has_plain_local_address = false;
    for (_, inst) in editor.insts_of(super::is_access) {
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
        let pointer = recovery.pointer(&mut editor, address, space);
        editor.set_arg(inst, 0, pointer);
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
    editor.finish();
}

fn provenance(editor: &Editor) -> SecondaryMap<Value, Provenance> {
    let function = &*editor.function;
    let mut known: SecondaryMap<Value, Provenance> = function.per_value();
    // Sums are worked out afresh on each round, and only parameters accumulate.
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &block in &editor.cfg.order {
            for (index, &param) in function.blocks[block].params.iter().enumerate() {
                let args =
                    editor.cfg.incoming(block).iter().map(|edge| known[edge.args(function)[index]]);
                let merged = args.fold(known[param], Provenance::merge);
                changed |= std::mem::replace(&mut known[param], merged) != merged;
            }
            for data in function.blocks[block]
                .insts
                .iter()
                .map(|&inst| &function.insts[inst])
                .filter(|data| data.op.is_pure())
            {
                let (result, of) = (data.results[0], |index: usize| known[data.args[index]]);
                let found = match data.op {
                    _ if !function.ty(result).is_int() => Number,
                    Op::PtrToInt
                        if function
                            .producer(data.args[0])
                            .is_some_and(|(op, _)| matches!(op, Op::LaunchTable { .. })) =>
                    {
                        Murky
                    }
                    Op::PtrToInt => function.ty(data.args[0]).space().map_or(Murky, Pointer),
                    Op::Join if let Some((space, _)) = in_aperture(editor, result) => {
                        Pointer(space)
                    }
                    Op::Select => of(1).merge(of(2)),
                    Op::Add | Op::Sub => match (of(0), of(1)) {
                        (Pointer(_), Pointer(_)) => Murky,
                        (Pointer(space), _) => Pointer(space),
                        (_, Pointer(space)) if data.op == Op::Add => Pointer(space),
                        (Number, Number) => Number,
                        _ => Murky,
                    },
                    _ if data.args.iter().all(|&arg| known[arg] == Number) => Number,
                    _ => Murky,
                };
                changed |= std::mem::replace(&mut known[result], found) != found;
            }
        }
    }
    known
}

struct Recovery {
    provenance: SecondaryMap<Value, Provenance>,
    found: FxHashMap<(Value, Space), Value>,
}

impl Recovery {
    fn pointer(&mut self, editor: &mut Editor, address: Value, space: Space) -> Value {
        if let Some(&known) = self.found.get(&(address, space)) {
            return known;
        }
        let ty = editor.context.pointers.pointer(space);
        let based = (self.provenance[address] == Pointer(space))
            .then(|| recurse(|| self.based(editor, address, space)))
            .flatten();
        let pointer = based.unwrap_or_else(|| {
            let address = editor.resize(ty.int(), address);
            if editor.function.is_undefined(address) {
                editor.undefined(ty)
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
            self.found.insert((address, space), param);
            for (edge, arg) in editor.on_edges(block, address).into_iter().enumerate() {
                let passed = self.pointer(editor, arg, space);
                editor.pass(param, edge, passed);
            }
            return Some(param);
        }
        let node = editor.node(address)?;
        Some(match node.op {
            Op::PtrToInt => node.a,
            Op::Join => self.pointer(editor, node.a, space),
            Op::Select => {
                let [yes, no] = [node.b, node.c].map(|side| self.pointer(editor, side, space));
                editor.select(node.a, yes, no)
            }
            Op::Add | Op::Sub => {
                let (base, mut offset) = node
                    .both_ways()
                    .into_iter()
                    .find(|pair| self.provenance[pair.0] == Pointer(space))?;
                if node.op == Op::Sub {
                    let zero = editor.constant(node.ty, 0);
                    offset = editor.sub(zero, offset);
                }
                let (base, offset) =
                    (self.pointer(editor, base, space), editor.resize(ty.int(), offset));
                editor.ptr_add(base, offset)
            }
            _ => return None,
        })
    }
}
