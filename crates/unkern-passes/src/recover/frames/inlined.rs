//! Promotes what it can of a stack that holds an indexed array and the frames of inlined callees.
//!
//! A computed address may reach any slot, so [`promote_slots`](super::segment::promote_slots) takes
//! none. But a load whose slot no computed store can have reached since it was written needs no memory.
//! And a callee is *closed* if neither it nor what it calls computes an address. While it runs, only
//! fixed accesses are made, and afterwards its frame is gone. So what it keeps at fixed distances from
//! its stack pointer is not part of any array, which the kernel then requires.

use std::collections::BTreeSet;
use std::ops::Range;

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::cfg::Cfg;
use unkern_ir::{Block, Def, Function, Inst, Module, Op, Origin, Requirement, Space, Value, work};

use super::segment::{SLOT_BYTES, frame_address, reach, slot_access, track};
use crate::Context;
use crate::analysis::linear::Linear;
use crate::calls::STACK_POINTER_NAME;
use crate::edit::Editor;
use crate::memory::is_access;
use crate::recover::insts;

const EVERYWHERE: Range<i128> = i128::MIN..i128::MAX;

pub(crate) fn promote_inlined_frames(function: &mut Function, context: &mut Context) {
    let module = &*context.module.clone();
    if module.functions.len() < 2
        || !function.is_launched()
        || !function.placed().any(|(_, inst)| frame_address(function, inst).is_some())
    {
        return;
    }
    let Some(computed) = computed_accesses(&Editor::new(function, context)) else { return };
    let is_on_stack = |function: &Function, inst| {
        computed.contains_key(&inst) || slot_access(function, inst).is_some()
    };
    if function.placed().filter(|it| is_on_stack(function, it.1)).all(|(_, inst)| {
        frame_address(function, inst).is_some() && function.insts[inst].results.is_empty()
    }) {
        // Nothing reads the stack.
        let mut editor = Editor::new(function, context);
        editor.retain(|editor, _, inst| !is_on_stack(editor.function, inst));
        editor.finish();
        return;
    }
    let callees = Callees::of(module);
    let Some(is_closed) = callees.closed(computed.keys().map(|&it| function.insts[it].origin))
    else {
        return;
    };
    let fixed = function.placed().filter_map(|it| Some((it.1, slot_access(function, it.1)?)));
    let fixed = Vec::from_iter(fixed);
    // For an access by a closed callee, whether it goes to its own frame.
    let is_own = |inst: Inst| {
        let &(callee, is_own) = callees.accesses.get(&function.insts[inst].origin)?;
        is_closed[callee].then_some(is_own)
    };
    let mut removed = unspoiled_loads(function, &computed);
    let stored = fixed.iter().filter(|it| it.1.stored.is_some()).map(|it| it.1.slot);
    let stored = FxHashSet::from_iter(stored);
    let is_assumed = |&&(inst, access): &&(Inst, super::segment::SlotAccess)| {
        is_own(inst) == Some(true) && stored.contains(&access.slot)
    };
    let (loads, stores): (Vec<_>, Vec<_>) =
        fixed.iter().filter(is_assumed).partition(|it| it.1.stored.is_none());
    removed.extend(loads.iter().map(|it: &&(Inst, _)| it.0));
    // A closed callee may be passed the address of its caller's variable.
    let left = fixed.iter().filter(|it| it.1.stored.is_none() && !removed.contains(&it.0));
    let read = FxHashSet::from_iter(left.filter(|it| is_own(it.0).is_some()).map(|it| it.1.slot));
    removed.extend(stores.iter().filter(|it| !read.contains(&it.1.slot)).map(|it| it.0));
    if computed.is_empty() {
        return track(function, context, |_| true, |_| true);
    }
    let slots = fixed.iter().filter(|it| removed.contains(&it.0)).map(|it| it.1.slot);
    let slots = FxHashSet::from_iter(slots);
    if !slots.is_empty() {
        if !loads.is_empty() || !stores.is_empty() {
            function.require(Requirement::OwnFrames);
        }
        track(function, context, |slot| slots.contains(&slot), |inst| removed.contains(&inst));
    }
}

/// The accesses that may go to the stack at a place that is not fixed, and the bytes that each can
/// touch. `None` if something else may reach it.
fn computed_accesses(editor: &Editor) -> Option<FxHashMap<Inst, Range<i128>>> {
    let (function, mut found) = (&*editor.function, FxHashMap::default());
    let has_aperture = insts(function).any(|it| it.op == Op::Aperture { space: Space::Private });
    for (_, inst) in function.placed() {
        let data = &function.insts[inst];
        let is_private = |&it: &Value| function.ty(it).space() == Some(Space::Private);
        match data.op {
            Op::Call | Op::Opaque { .. } => return None,
            Op::Segment if is_private(&data.results[0]) => return None,
            Op::CallIf if has_aperture || data.args.iter().any(is_private) => return None,
            op if !is_access(op) || slot_access(function, inst).is_some() => {}
            _ if frame_address(function, inst).is_some() => {
                found.insert(inst, reach(editor, inst).unwrap_or(EVERYWHERE));
            }
            _ if has_aperture && may_be_private(editor, data.args[0]) => {
                found.insert(inst, EVERYWHERE);
            }
            _ => {}
        }
    }
    Some(found)
}

/// Whether a generic pointer is not known to come from a buffer or a variable.
fn may_be_private(editor: &Editor, pointer: Value) -> bool {
    let is_global = |&(term, factor): &(Value, _)| {
        let space = editor.unary(Op::PtrToInt, term).and_then(|it| editor.ty(it).space());
        factor == 1 && matches!(space, Some(Space::Global | Space::Constant))
    };
    // Beside another pointer, the global one may be half of a difference.
    let is_index = |&(term, factor): &(Value, _)| {
        factor % 2 == 0 || editor.node(term).is_some_and(|it| matches!(it.op, Op::Zext | Op::Sext))
    };
    let is_in_buffer = |address| {
        let terms = Linear::of(editor, address).terms;
        matches!(Vec::from_iter(terms.iter().filter(|it| !is_index(it)))[..], [it] if is_global(it))
    };
    editor.ty(pointer).space() == Some(Space::Generic)
        && !editor.unary(Op::IntToPtr, pointer).is_some_and(is_in_buffer)
}

/// The fixed loads of slots that no computed store can have changed since a fixed one filled them.
fn unspoiled_loads(
    function: &Function,
    computed: &FxHashMap<Inst, Range<i128>>,
) -> FxHashSet<Inst> {
    let accesses = function.placed().filter_map(|it| slot_access(function, it.1));
    let read = BTreeSet::from_iter(accesses.filter(|it| it.stored.is_none()).map(|it| it.slot));
    let (cfg, mut loads) = (Cfg::new(function), FxHashSet::default());
    let mut spoiled_before = SecondaryMap::<Block, BTreeSet<u32>>::new();
    let mut changed = true;
    while std::mem::take(&mut changed) {
        loads.clear();
        for &block in &cfg.order {
            let mut spoiled = spoiled_before[block].clone();
            work::spend(spoiled.len() + function.blocks[block].insts.len());
            for &inst in &function.blocks[block].insts {
                match (slot_access(function, inst), computed.get(&inst)) {
                    (Some(access), _) => match access.stored {
                        None => loads.extend((!spoiled.contains(&access.slot)).then_some(inst)),
                        Some(value) if function.ty(value).bytes() < SLOT_BYTES => {}
                        Some(_) if function.as_constant(access.when) != Some(1) => {}
                        Some(_) => _ = spoiled.remove(&access.slot),
                    },
                    (_, Some(bytes)) if !matches!(function.insts[inst].op, Op::Load { .. }) => {
                        work::spend(read.len());
                        spoiled.extend(read.iter().filter(|&&slot| {
                            let start = i128::from(slot * SLOT_BYTES);
                            bytes.start < start + i128::from(SLOT_BYTES) && start < bytes.end
                        }));
                    }
                    _ => {}
                }
            }
            for edge in function.blocks[block].exit.edges() {
                let (known, before) =
                    (spoiled_before[edge.target].len(), &mut spoiled_before[edge.target]);
                before.extend(&spoiled);
                changed |= before.len() > known && cfg.is_retreating(block, edge.target);
            }
        }
    }
    loads
}

/// The module's functions, as they were before they were inlined.
struct Callees {
    /// By the origin of an access, its function and whether it counts from the stack pointer.
    accesses: FxHashMap<Origin, (usize, bool)>,
    /// Whom each one calls; `None` if it calls through a pointer.
    calls: Vec<Option<Vec<usize>>>,
}

impl Callees {
    fn of(module: &Module) -> Self {
        let indices = FxHashMap::from_iter(module.functions.iter().map(|it| &*it.name).zip(0..));
        let (mut accesses, mut calls) = (FxHashMap::default(), Vec::new());
        for (index, function) in module.functions.iter().enumerate() {
            work::spend(function.insts.len());
            let callee = |data| indices.get(function.direct_call(data)?.0).copied();
            calls.push(insts(function).filter(|it| it.op == Op::Call).map(callee).collect());
            let (cfg, mut known) = (Cfg::new(function), FxHashSet::default());
            for (_, inst) in function.placed().filter(|it| is_access(function.insts[it.1].op)) {
                let is_own = frame_address(function, inst)
                    .is_some_and(|it| counts_from_stack_pointer(function, &cfg, it, &mut known));
                accesses.insert(function.insts[inst].origin, (index, is_own));
            }
        }
        accesses.remove(&Origin::Unknown);
        Self { accesses, calls }
    }

    /// Which are closed, given where the computed accesses come from. `None` if that is not known of one.
    fn closed(&self, computed: impl Iterator<Item = Origin>) -> Option<Vec<bool>> {
        let mut is_closed = Vec::from_iter(self.calls.iter().map(Option::is_some));
        for origin in computed {
            (origin != Origin::Unknown).then_some(())?;
            self.accesses.get(&origin).inspect(|it| is_closed[it.0] = false);
        }
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for (index, callees) in self.calls.iter().enumerate() {
                work::spend(1);
                if callees.iter().flatten().any(|&it| !is_closed[it]) {
                    changed |= std::mem::take(&mut is_closed[index]);
                }
            }
        }
        Some(is_closed)
    }
}

/// Whether a value is made of the function's stack pointer and constants alone, on every path. A call
/// is followed back to the same register. `known` has values of which that has been shown.
fn counts_from_stack_pointer(
    function: &Function,
    cfg: &Cfg,
    address: Value,
    known: &mut FxHashSet<Value>,
) -> bool {
    let (mut seen, mut pending) = (FxHashSet::default(), vec![address]);
    while let Some(value) = pending.pop() {
        work::spend(1);
        match function.def(value) {
            _ if known.contains(&value) || !seen.insert(value) => {}
            Def::Parameter(block) if block != function.entry() => {
                let index = function.blocks[block].params.iter().position(|&it| it == value);
                let edges = cfg.incoming(block).iter();
                pending.extend(edges.filter_map(|edge| Some(edge.args(function)[index?])));
            }
            Def::Parameter(_) if function.name_of(value) == Some(STACK_POINTER_NAME) => {}
            Def::Result(inst, index) => {
                let (data, is_fixed) =
                    (&function.insts[inst], |it| function.as_constant(it).is_some());
                pending.push(match (data.op, &data.args[..]) {
                    (Op::Call, args) if let Some(&arg) = args.get(1 + index as usize) => arg,
                    (Op::Add | Op::AddCarry, &[a, b, ..]) if index == 0 && is_fixed(a) => b,
                    (Op::Add | Op::AddCarry | Op::Sub | Op::Lshr | Op::And, &[a, b, ..])
                        if index == 0 && is_fixed(b) =>
                    {
                        a
                    }
                    _ => return false,
                });
            }
            _ => return false,
        }
    }
    known.extend(seen);
    true
}
