//! Puts back the synchronisation that a wave gets for free.
//!
//! A wave's lanes run in step, so the compiler drops barriers when a group fits in one wave, and
//! lanes of one wave can exchange data with no barrier at all. Source has to say both. Where it
//! cannot, or where the code only allows an exchange, the kernel gets a requirement.

use std::cell::RefCell;
use std::collections::BTreeSet;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;
use unkern_ir::work::recurse;
use unkern_ir::{
    AtomicOp, Block, Edge, Emit, Exit, Function, Inst, Op, Query, Requirement, Space, Type, Value,
};

use super::early_exits::carry_past_barriers;
use crate::Context;
use crate::analysis::divergence::{Among, Divergence};
use crate::analysis::linear::Linear;
use crate::analysis::uses::Uses;
use crate::edit::Editor;

struct Access {
    space: Space,
    base: Value,
    /// Its low 32 bits. Where those differ, so do the addresses.
    offset: Linear,
    bytes: u32,
    writes: bool,
    is_atomic: bool,
    /// Its operation, if it is an atomic whose order among its like cannot be seen.
    commuting: Option<AtomicOp>,
    block: Block,
    /// Whether the base is a parameter or a segment, and whether nothing else can point into it.
    is_fixed: bool,
    is_exclusive: bool,
    /// Whether the base is the same for all work-items and iterations.
    has_one_base: bool,
    /// The least and greatest offset.
    range: Option<(i128, i128)>,
    /// How far apart the addresses of neighbouring work-items are, if ids alone decide the address.
    stride: Option<i128>,
}

/// How many branches above an access may bound its id.
const MAX_GUARDS: usize = 16;

/// In a group of several waves, so many accesses to buffers are kept in mind between two barriers.
const MAX_PENDING: usize = 256;

/// Before an instruction, or at the end of a block.
type Place = (Block, Option<Inst>);

pub(crate) fn restore_barriers(function: &mut Function, context: &mut Context) {
    let (Some(kernel), Some(wave)) = (&function.kernel, function.wave_size) else { return };
    let group = kernel.largest_group();
    if group == 1 {
        return;
    }
    let mut uneven = Vec::new();
    if function.placed().any(|(_, inst)| is_write(function.insts[inst].op)) {
        if group <= wave {
            add_preheaders(function, context);
        }
        uneven = add_barriers(function, context, group <= wave, Round::First);
    }
    let mut has_given_up = false;
    // A barrier to which not all work-items can be led can do no more than order a wave. Those
    // before a store are given up first.
    while !carry_past_barriers(function, context, group <= wave) {
        let Some(is_before_store) = uneven.iter().map(|it| it.1).max() else {
            function.require(Requirement::LenientBarriers);
            break;
        };
        has_given_up = true;
        for (inst, _) in uneven.extract_if(.., |it| it.1 == is_before_store) {
            function.insts[inst].op = Op::WaveBarrier { certain: false };
        }
        function.require(Requirement::NoRaces);
    }
    if has_given_up {
        add_barriers(function, context, group <= wave, Round::Repair);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Round {
    First,
    /// What the barriers that were given up would have parted gets one where all work-items pass.
    Repair,
}

/// Work-items that have gone different ways may first meet where a loop begins that they leave
/// one by one. A barrier there needs a block.
fn add_preheaders(function: &mut Function, context: &mut Context) {
    let (cfg, divergence) = (function.cfg(), context.divergence(function, Among::Group));
    let is_split = |block| !divergence.is_reached_by_all(block);
    for &header in cfg.order.iter().filter(|&&it| cfg.loops().is_header(it) && is_split(it)) {
        let entries = cfg.incoming(header).iter().filter(|it| !cfg.dominates(header, it.from));
        if !entries.clone().any(|it| is_split(it.from)) {
            continue;
        }
        let (preheader, types) =
            (function.add_block(), function.types(&function.blocks[header].params));
        let args = types.iter().map(|&ty| function.add_param(preheader, ty)).collect();
        function.blocks[preheader].exit = Exit::Jump(Edge { target: header, args });
        entries.for_each(|it| it.edge_mut(function).target = preheader);
        context.invalidate();
    }
}

/// Gives the barriers that not all work-items reach, each with whether a write follows it.
fn add_barriers(
    function: &mut Function,
    context: &mut Context,
    fits_wave: bool,
    round: Round,
) -> Vec<(Inst, bool)> {
    let uses = context.uses(function);
    let mut editor = Editor::new(function, context);
    let mut accesses: SecondaryMap<Inst, Option<usize>> = editor.function.per_inst();
    let mut all = Vec::new();
    for (block, inst) in editor.insts_of(|op| !op.is_pure()) {
        if let Some(access) = access(&mut editor, &uses, block, inst) {
            accesses[inst] = Some(all.len());
            all.push(access);
        }
    }
    // In a larger group, one buffer may be a channel between lanes, but two only by accident.
    let mut written: Vec<&Access> = all.iter().filter(|access| access.writes).collect();
    written.dedup_by_key(|access| access.base);
    let shares_memory = |access: &Access| {
        written.iter().any(|it| {
            it.space == access.space
                && (fits_wave || it.base == access.base || it.space == Space::Local)
        })
    };
    let is_shared: Vec<bool> = all.iter().map(shares_memory).collect();
    if is_shared.iter().filter(|it| **it).count() <= usize::from(!fits_wave) {
        return Vec::new();
    }
    accesses.values_mut().for_each(|index| _ = index.take_if(|index| !is_shared[*index]));
    let divergence = editor.context.divergence(editor.function, Among::Group);
    let mut meeting_places: SecondaryMap<Block, Option<Block>> = SecondaryMap::new();
    for &block in &editor.cfg.order {
        let above = editor.cfg.immediate_dominator(block).and_then(|above| meeting_places[above]);
        meeting_places[block] =
            if divergence.is_reached_by_all(block) { Some(block) } else { above };
    }
    let mut plan = Plan {
        meeting_places,
        editor: &editor,
        divergence,
        accesses,
        checked: vec![Vec::new(); all.len()],
        all,
        fits_wave,
        round,
        requires: RefCell::default(),
        added: Vec::new(),
        taken: FxHashSet::default(),
    };
    for index in 0..plan.all.len() {
        plan.all[index].has_one_base = plan.is_fixed_for_group(plan.all[index].base, 8);
        plan.all[index].stride = plan.stride(&plan.all[index]);
    }
    while plan.add_next() {}
    let Plan { added, requires, divergence, .. } = plan;
    requires.into_inner().into_iter().for_each(|it| editor.function.require(it));
    if !added.is_empty() {
        editor.context.invalidate();
    }
    let mut uneven = Vec::new();
    for ((block, before), op) in added {
        editor.origin = before.map_or(editor.function.blocks[block].exit_origin, |inst| {
            editor.function.insts[inst].origin
        });
        let barrier = editor.function.make_inst(op, &[], &[], editor.origin);
        let insts = &mut editor.function.blocks[block].insts;
        insts.insert(
            insts.iter().position(|&inst| Some(inst) == before).unwrap_or(insts.len()),
            barrier,
        );
        if op == Op::Barrier && !divergence.is_reached_by_all(block) {
            uneven.push((barrier, before.is_some_and(|it| is_write(editor.function.insts[it].op))));
        }
    }
    uneven
}

/// The union of sorted sets. `marks` is clear before and after.
fn union<'a>(mut sets: impl Iterator<Item = &'a Vec<usize>>, marks: &mut [bool]) -> Vec<usize> {
    let mut all = sets.next().cloned().unwrap_or_default();
    let mut sets = sets.peekable();
    if sets.peek().is_some() {
        all.iter().for_each(|&it| marks[it] = true);
        all.extend(sets.flatten().filter(|&&it| !std::mem::replace(&mut marks[it], true)));
        all.iter().for_each(|&it| marks[it] = false);
        all.sort();
    }
    all
}

fn is_write(op: Op) -> bool {
    matches!(op, Op::Store { .. } | Op::Atomic { .. } | Op::CompareSwap)
}

fn low_word(editor: &mut Editor, offset: &Linear) -> Linear {
    let mut low = Linear { constant: Type::I32.wrap(offset.constant), ..Linear::zero(Type::I32) };
    for &(term, factor) in &offset.terms {
        let word = editor.resize(Type::I32, term);
        let inner = Linear::of(editor, word);
        inner.terms.iter().for_each(|it| low.add(it.0, it.1.wrapping_mul(factor)));
        low.constant =
            Type::I32.wrap(low.constant.wrapping_add(inner.constant.wrapping_mul(factor)));
    }
    low
}

fn access(editor: &mut Editor, uses: &Uses, block: Block, inst: Inst) -> Option<Access> {
    let (op, args) = editor.visit(inst);
    let data = match op {
        Op::Load { .. } => editor.result(inst),
        Op::Store { .. } | Op::Atomic { .. } | Op::CompareSwap => args[1],
        _ => return None,
    };
    let space = editor
        .ty(args[0])
        .space()
        .filter(|space| !matches!(space, Space::Private | Space::Constant))?;
    let (base, offset) = Linear::of_pointer(editor, args[0]);
    let (writes, is_atomic) =
        (!matches!(op, Op::Load { .. }), matches!(op, Op::Atomic { .. } | Op::CompareSwap));
    let (range, offset) = (offset.range(editor), low_word(editor, &offset));
    let declared = editor.function.declared(base);
    let commuting = match op {
        Op::Atomic { operation } if uses.of(editor.result(inst)).is_empty() => match operation {
            AtomicOp::Sub => Some(AtomicOp::Add),
            AtomicOp::Exchange | AtomicOp::ReverseSub | AtomicOp::SubIfFits => None,
            _ => Some(operation),
        },
        _ => None,
    };
    Some(Access {
        space,
        base,
        range,
        stride: None,
        has_one_base: false,
        is_fixed: declared.is_some()
            || editor.node(base).is_some_and(|node| node.op == Op::Segment),
        is_exclusive: space == Space::Local
            || declared.is_some_and(|declared| declared.is_restrict),
        offset,
        bytes: editor.ty(data).bytes(),
        writes,
        is_atomic,
        commuting,
        block,
    })
}

struct Plan<'a> {
    editor: &'a Editor<'a>,
    divergence: std::rc::Rc<Divergence>,
    accesses: SecondaryMap<Inst, Option<usize>>,
    all: Vec<Access>,
    fits_wave: bool,
    round: Round,
    /// What the accesses that stay unordered rest on.
    requires: RefCell<BTreeSet<Requirement>>,
    added: Vec<(Place, Op)>,
    taken: FxHashSet<Place>,
    /// The nearest dominator of each block that all work-items reach together.
    meeting_places: SecondaryMap<Block, Option<Block>>,
    /// For each access, pending ones that were found harmless.
    checked: Vec<Vec<usize>>,
}

impl Plan<'_> {
    /// Follows the accesses since the last barrier through the graph, and adds a barrier at the
    /// first clash. Says whether it added one.
    fn add_next(&mut self) -> bool {
        let (function, cfg) = (&*self.editor.function, &self.editor.cfg);
        let mut at_end: SecondaryMap<Block, Vec<usize>> = SecondaryMap::new();
        let (count, mut marks) = (self.added.len(), vec![false; self.all.len()]);
        let mut changed = true;
        while std::mem::take(&mut changed) {
            let mut rpo = 0;
            'blocks: while let Some(&block) = cfg.order.get(rpo) {
                rpo += 1;
                let sets = cfg.incoming(block).iter().map(|edge| &at_end[edge.from]);
                let mut pending = union(sets, &mut marks);
                let insts = function.blocks[block].insts.iter().copied();
                for inst in
                    insts.filter(|&inst| !function.insts[inst].op.is_pure()).map(Some).chain([None])
                {
                    let is_barrier = inst.is_some_and(|inst| match function.insts[inst].op {
                        Op::WaveBarrier { .. } => self.round == Round::First,
                        op => op == Op::Barrier,
                    });
                    if is_barrier || self.taken.contains(&(block, inst)) {
                        pending.clear();
                    }
                    let Some(later) = inst.and_then(|inst| self.accesses[inst]) else { continue };
                    // Past one wave, only a load after a plain store gets a remedy.
                    let Access { writes, is_atomic, .. } = self.all[later];
                    let watches_loads = !self.requires.borrow().contains(&Requirement::NoRaces);
                    if !self.fits_wave && watches_loads && writes && !is_atomic {
                        self.note_overwritten(&pending, later);
                    }
                    let is_new = (self.fits_wave || !writes) && self.checked[later] != pending;
                    let earlier = if is_new { &pending[..] } else { &[] };
                    let mut earlier =
                        earlier.iter().filter(|&&earlier| writes || self.all[earlier].writes);
                    let remedy = earlier
                        .find_map(|&earlier| self.remedy(earlier, later, (block, inst), &at_end));
                    if let Some(remedy) = remedy {
                        self.added.push(remedy);
                        self.taken.insert(remedy.0);
                        // A barrier here only takes pending accesses away from what follows.
                        if remedy.0 != (block, inst) {
                            let above = cfg.rpo(remedy.0.0);
                            cfg.order[above..rpo].iter().for_each(|&passed| at_end[passed].clear());
                            rpo = above + 1;
                            continue 'blocks;
                        }
                        pending.clear();
                    } else if is_new && !self.fits_wave {
                        self.checked[later].clone_from(&pending);
                    }
                    if let Err(place) = pending.binary_search(&later)
                        && (self.fits_wave || if writes { !is_atomic } else { watches_loads })
                    {
                        pending.insert(place, later);
                        self.forget_oldest(&mut pending);
                    }
                }
                changed |= self.added.len() == count && at_end[block] != pending;
                at_end[block] = pending;
            }
        }
        self.added.len() > count
    }

    fn forget_oldest(&self, pending: &mut Vec<usize>) {
        if !self.fits_wave && pending.len() > 2 * MAX_PENDING {
            let oldest = pending[pending.len() - MAX_PENDING];
            pending.retain(|&it| it >= oldest || self.all[it].space == Space::Local);
            self.requires.borrow_mut().insert(Requirement::NoRaces);
        }
    }

    /// In step, a lane has loaded or stored before its neighbour stores there.
    fn note_overwritten(&self, pending: &[usize], store: usize) {
        let store = &self.all[store];
        let is_overwritten = |earlier: &Access| {
            earlier.offset.distance_from(&store.offset) != Some(0) && self.may_clash(earlier, store)
        };
        if pending.iter().any(|&it| is_overwritten(&self.all[it])) {
            self.requires.borrow_mut().insert(Requirement::NoRaces);
        }
    }

    /// The barrier that must part two accesses, if any.
    fn remedy(
        &self,
        earlier: usize,
        later: usize,
        place: Place,
        at_end: &SecondaryMap<Block, Vec<usize>>,
    ) -> Option<(Place, Op)> {
        let (first, second) = (&self.all[earlier], &self.all[later]);
        if !self.may_clash(first, second) {
            return None;
        }
        let passes_data = first.writes && !first.is_atomic && !second.writes;
        let is_local = first.space == Space::Local;
        if self.fits_wave {
            // The source's barrier stood where all work-items pass, unless some had returned.
            let common = self.meeting_places[place.0]?;
            if common == place.0 {
                return Some((place, Op::Barrier));
            } else if at_end[common].binary_search(&earlier).is_ok() {
                return Some(((common, None), Op::Barrier));
            } else if self.round == Round::Repair {
                return None;
            } else if passes_data && is_local || earlier != later && self.is_exchange(first, second)
            {
                return Some((place, Op::Barrier));
            }
        }
        let certain = passes_data && self.reads_a_neighbour(first, second);
        if !certain {
            self.requires.borrow_mut().insert(Requirement::NoRaces);
        }
        // Lanes that made the store in a branch meet the others before this one.
        let join = self.meeting_places[place.0].filter(|&common| {
            let is_between = common != place.0 && at_end[common].binary_search(&earlier).is_ok();
            is_between && !self.divergence.is_reached_by_all(first.block)
        });
        let place = join.map_or(place, |it| (it, None));
        (certain || passes_data && is_local).then_some((place, Op::WaveBarrier { certain }))
    }

    /// Whether two accesses that may clash are worth a barrier in a branch. An update of a work-item's
    /// own element is not, nor is a chance meeting of two buffers.
    fn is_exchange(&self, a: &Access, b: &Access) -> bool {
        let is_own = a.offset.distance_from(&b.offset) == Some(0)
            && !a.offset.terms.iter().all(|it| self.is_fixed_for_group(it.0, 8));
        !(is_own || a.is_atomic && b.is_atomic) && (a.space == Space::Local || a.base == b.base)
    }

    /// Whether one work-item's access may touch what another's does, with one of them writing.
    fn may_clash(&self, a: &Access, b: &Access) -> bool {
        if a.space != b.space
            || !(a.writes || b.writes)
            || (a.commuting.is_some() && a.commuting == b.commuting)
        {
            return false;
        }
        if let (Some(x), Some(y)) = (a.range, b.range)
            && a.base == b.base
            && a.has_one_base
            && (x.1 + i128::from(a.bytes) <= y.0 || y.1 + i128::from(b.bytes) <= x.0)
        {
            return false;
        }
        if a.base != b.base && a.space != Space::Local && !self.fits_wave {
            return false;
        } else if a.base != b.base && !(a.is_fixed && b.is_fixed) {
            return true;
        } else if a.base != b.base && (a.is_exclusive || b.is_exclusive) {
            return false;
        }
        // Each work-item may keep to its own record, or those that come here to a row of their own.
        let are_apart = |distance: i128, stride: i128| {
            let (start, end) =
                (distance.min(0), (distance + i128::from(b.bytes)).max(a.bytes.into()));
            let length = |access: &Access| {
                (self.ids_at(access.block) - 1) * stride.abs() + i128::from(access.bytes)
            };
            end - start <= stride.abs()
                || stride > 0 && (distance >= length(a) || -distance >= length(b))
        };
        let distance = b.offset.distance_from(&a.offset);
        let is_safe =
            a.stride.zip(distance).is_some_and(|(stride, distance)| are_apart(distance, stride));
        if is_safe && a.base != b.base {
            self.requires.borrow_mut().insert(Requirement::SeparateBuffers);
        }
        // One row of an open shape may read what another has stored.
        let kernel = self.editor.function.kernel.as_ref();
        if is_safe && a.writes && !b.writes && kernel.is_some_and(|it| it.required_size.is_none()) {
            self.requires.borrow_mut().insert(Requirement::NoRaces);
        }
        !is_safe
    }

    /// How many local ids of the first dimension can reach a block, counted from zero.
    fn ids_at(&self, block: Block) -> i128 {
        let (editor, cfg) = (self.editor, &self.editor.cfg);
        let above = std::iter::successors(Some(block), |&block| cfg.immediate_dominator(block));
        let bounds = above.take(MAX_GUARDS).filter_map(|block| {
            let [edge] = cfg.incoming(block) else { return None };
            let Exit::Branch(test, _) = editor.function.blocks[edge.from].exit else { return None };
            let (id, bound) = editor.by_constant(Op::Ult, test).filter(|_| edge.slot == 0)?;
            let asked = editor.node(
                editor.unary(Op::Trunc, id).filter(|_| editor.ty(id).bits() >= 16).unwrap_or(id),
            )?;
            (asked.op == Op::Query { what: Query::LocalId, dimension: 0 }).then_some(bound as i128)
        });
        bounds.fold(
            editor.function.kernel.as_ref().map_or(1, |it| it.largest_group().into()),
            i128::min,
        )
    }

    fn stride(&self, access: &Access) -> Option<i128> {
        let mut stride = None;
        for &(term, factor) in &access.offset.terms {
            if self.is_first_id(term) {
                stride = Some(access.offset.ty.signed(factor)).filter(|_| stride.is_none());
                stride?;
            } else if !self.is_fixed_for_group(term, 8) {
                return None;
            }
        }
        stride.filter(|_| access.has_one_base)
    }

    /// Whether a value tells the work-items of a group apart by their first id.
    ///
    /// That takes groups of one row. Where the shape is open and no barrier was dropped, work-items
    /// with one first id could only share an element in a race of the source's own.
    fn is_first_id(&self, value: Value) -> bool {
        let size = self.editor.function.kernel.as_ref().and_then(|kernel| kernel.required_size);
        let Some(node) = self
            .editor
            .node(value)
            .filter(|_| size.map_or(!self.fits_wave, |size| size[1..] == [1, 1]))
        else {
            return false;
        };
        match node.op {
            Op::Query { what: Query::LocalId | Query::GlobalId, dimension: 0 } => true,
            Op::Trunc | Op::Zext | Op::Sext => node.ty.bits() >= 16 && self.is_first_id(node.a),
            Op::Add | Op::Sub => {
                recurse(|| self.is_first_id(node.a)) && self.is_fixed_for_group(node.b, 4)
            }
            _ => false,
        }
    }

    /// Whether a value is the same for all work-items, and on every iteration of any loop.
    fn is_fixed_for_group(&self, value: Value, depth: u32) -> bool {
        let function = &*self.editor.function;
        // The analysis has not seen the ops that `low_word` built, so their operands decide.
        self.divergence.is_uniform(value)
            && self.editor.merge_block(value).is_none()
            && function.inst_of(value).map(|inst| &function.insts[inst]).is_none_or(|data| {
                data.op.is_pure()
                    && depth > 0
                    && data.args.iter().all(|&arg| self.is_fixed_for_group(arg, depth - 1))
            })
    }

    /// Whether a load surely reads what a nearby work-item has stored.
    fn reads_a_neighbour(&self, store: &Access, load: &Access) -> bool {
        let wave = i128::from(self.editor.function.wave_size.unwrap_or(1));
        let step = load
            .offset
            .distance_from(&store.offset)
            .zip(store.stride)
            .filter(|_| store.base == load.base);
        step.is_some_and(|(distance, stride)| {
            distance % stride == 0 && (distance / stride).abs() < wave
        })
    }
}
