//! Puts back the synchronisation that a wave gets for free.
//!
//! A wave's lanes run in step, so the compiler drops barriers when a group fits in one wave, and
//! lanes of one wave can exchange data with no barrier at all. Source has to say both.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;
use unkern_ir::{Block, Function, Inst, InstData, Op, Query, Space, Value};

use crate::Context;
use crate::analysis::divergence::{Among, Divergence};
use crate::analysis::linear::Linear;
use crate::edit::Editor;

struct Access {
    space: Space,
    base: Value,
    offset: Linear,
    bytes: u32,
    writes: bool,
    is_atomic: bool,
    block: Block,
    /// Whether the base is a parameter or a segment, and whether nothing else can point into it.
    is_fixed: bool,
    is_exclusive: bool,
    /// The least and greatest offset.
    range: Option<(i128, i128)>,
    /// How far apart the addresses of neighbouring work-items are, if ids alone decide the address.
    stride: Option<i128>,
}

/// Before an instruction, or at the end of a block.
type Place = (Block, Option<Inst>);

pub(crate) fn restore_barriers(function: &mut Function, context: &mut Context) {
    let (Some(kernel), Some(wave)) = (&function.kernel, function.wave_size) else { return };
    let group = kernel.largest_group();
    // In a larger group, only local memory is taken for a channel between lanes.
    let is_channel = |space| group <= wave || space == Space::Local;
    let writes_channel = |data: &InstData| {
        is_write(data.op) && function.ty(data.args[0]).space().is_some_and(is_channel)
    };
    if group == 1 || !function.placed().any(|(_, inst)| writes_channel(&function.insts[inst])) {
        return;
    }
    let mut editor = Editor::new(function, context);
    let mut accesses: SecondaryMap<Inst, Option<usize>> = editor.function.per_inst();
    let mut all = Vec::new();
    for (block, inst) in editor.insts_of(|op| !op.is_pure()) {
        if let Some(access) =
            access(&mut editor, block, inst).filter(|access| is_channel(access.space))
        {
            accesses[inst] = Some(all.len());
            all.push(access);
        }
    }
    if !all.iter().any(|access| access.writes) {
        return;
    }
    let divergence = Divergence::new(editor.function, &editor.cfg, Among::Group);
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
        fits_wave: group <= wave,
        added: Vec::new(),
        taken: FxHashSet::default(),
    };
    for index in 0..plan.all.len() {
        plan.all[index].stride = plan.stride(&plan.all[index]);
    }
    while plan.add_next() {}
    let added = plan.added;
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
    }
}

fn is_write(op: Op) -> bool {
    matches!(op, Op::Store { .. } | Op::Atomic { .. } | Op::CompareSwap)
}

fn access(editor: &mut Editor, block: Block, inst: Inst) -> Option<Access> {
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
    let declared = editor.function.declared(base);
    Some(Access {
        space,
        base,
        range: offset.range(editor),
        stride: None,
        is_fixed: declared.is_some()
            || editor.node(base).is_some_and(|node| node.op == Op::Segment),
        is_exclusive: space == Space::Local
            || declared.is_some_and(|declared| declared.is_restrict),
        offset,
        bytes: editor.ty(data).bytes(),
        writes,
        is_atomic,
        block,
    })
}

struct Plan<'a> {
    editor: &'a Editor<'a>,
    divergence: Divergence,
    accesses: SecondaryMap<Inst, Option<usize>>,
    all: Vec<Access>,
    fits_wave: bool,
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
        let count = self.added.len();
        let mut changed = true;
        while std::mem::take(&mut changed) {
            let mut rank = 0;
            'blocks: while let Some(&block) = cfg.order.get(rank) {
                rank += 1;
                let mut pending = Vec::new();
                cfg.incoming(block).iter().for_each(|edge| pending.extend(&at_end[edge.from]));
                pending.sort();
                pending.dedup();
                let insts = function.blocks[block].insts.iter().copied();
                for inst in
                    insts.filter(|&inst| !function.insts[inst].op.is_pure()).map(Some).chain([None])
                {
                    let is_barrier = inst.is_some_and(|inst| {
                        matches!(function.insts[inst].op, Op::Barrier | Op::WaveBarrier { .. })
                    });
                    if is_barrier || self.taken.contains(&(block, inst)) {
                        pending.clear();
                    }
                    let Some(later) = inst.and_then(|inst| self.accesses[inst]) else { continue };
                    // Past one wave, only a load after a plain store gets a remedy.
                    let Access { writes, is_atomic, .. } = self.all[later];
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
                            let above = cfg.rank(remedy.0.0);
                            cfg.order[above..rank]
                                .iter()
                                .for_each(|&passed| at_end[passed].clear());
                            rank = above + 1;
                            continue 'blocks;
                        }
                        pending.clear();
                    } else if is_new && !self.fits_wave {
                        self.checked[later].clone_from(&pending);
                    }
                    if let Err(place) = pending.binary_search(&later)
                        && (self.fits_wave || (writes && !is_atomic))
                    {
                        pending.insert(place, later);
                    }
                }
                changed |= self.added.len() == count && at_end[block] != pending;
                at_end[block] = pending;
            }
        }
        self.added.len() > count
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
        let passes_data =
            first.space == Space::Local && first.writes && !first.is_atomic && !second.writes;
        // Work-items that all update an element of the same name would race if they shared it.
        let is_update = earlier < later
            && first.block == second.block
            && !first.writes
            && first.base == second.base
            && first.offset.distance_from(&second.offset) == Some(0)
            && first.bytes == second.bytes
            && !first.offset.terms.iter().all(|term| self.divergence.is_uniform(term.0));
        if is_update {
            return None;
        }
        if self.fits_wave {
            // The source's barrier stood where all work-items pass.
            let common = self.meeting_places[place.0]?;
            if common == place.0 {
                return Some((place, Op::Barrier));
            } else if at_end[common].binary_search(&earlier).is_ok() {
                return Some(((common, None), Op::Barrier));
            }
        }
        passes_data
            .then(|| (place, Op::WaveBarrier { certain: self.reads_a_neighbour(first, second) }))
    }

    /// Whether one work-item's access may touch what another's does, with one of them writing.
    fn may_clash(&self, a: &Access, b: &Access) -> bool {
        if a.space != b.space || !(a.writes || b.writes) || (a.is_atomic && b.is_atomic) {
            return false;
        }
        if let (Some(x), Some(y)) = (a.range, b.range)
            && a.base == b.base
            && (x.1 + i128::from(a.bytes) <= y.0 || y.1 + i128::from(b.bytes) <= x.0)
        {
            return false;
        }
        if a.base != b.base && !(a.is_fixed && b.is_fixed) {
            return true;
        } else if a.base != b.base && (a.is_exclusive || b.is_exclusive) {
            return false;
        }
        // Two buffers are taken to be the same or apart. Each work-item may keep to its own record.
        let stays_in_record = |distance: i128, stride: i128| {
            let (start, end) =
                (distance.min(0), (distance + i128::from(b.bytes)).max(a.bytes.into()));
            end - start <= stride
        };
        !a.stride.is_some_and(|stride| {
            b.offset
                .distance_from(&a.offset)
                .is_some_and(|distance| stays_in_record(distance, stride))
        })
    }

    fn stride(&self, access: &Access) -> Option<i128> {
        let mut stride = None;
        for &(term, factor) in &access.offset.terms {
            if self.is_first_id(term) {
                stride = Some(access.offset.ty.signed(factor).abs());
            } else if !self.is_fixed_for_group(term, 8) {
                return None;
            }
        }
        stride.filter(|_| self.is_fixed_for_group(access.base, 8))
    }

    /// Whether a value tells the work-items of a group apart by their first id. A kernel that
    /// leaves the shape of its groups open is taken to run in one dimension if it indexes so.
    fn is_first_id(&self, value: Value) -> bool {
        let size = self.editor.function.kernel.as_ref().and_then(|kernel| kernel.required_size);
        let Some(node) =
            self.editor.node(value).filter(|_| size.is_none_or(|size| size[1..] == [1, 1]))
        else {
            return false;
        };
        match node.op {
            Op::Query { what: Query::LocalId | Query::GlobalId, dimension: 0 } => true,
            Op::Trunc | Op::Zext | Op::Sext => node.ty.bits() >= 16 && self.is_first_id(node.a),
            Op::Add | Op::Sub => self.is_first_id(node.a) && self.is_fixed_for_group(node.b, 4),
            _ => false,
        }
    }

    /// Whether a value is the same for all work-items, and on every turn of any loop.
    fn is_fixed_for_group(&self, value: Value, depth: u32) -> bool {
        let function = &*self.editor.function;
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
