//! Carries the work-items that leave early past the barriers that the others reach.
//!
//! A GPU's barrier does not wait for a wave that has ended, but OpenCL's needs every work-item. So
//! one that would leave does what it does on its way out, and then follows the others with its
//! effects switched off, up to where their ways would have met.

use cranelift_entity::EntitySet;
use unkern_ir::cfg::{Cfg, post_dominators};
use unkern_ir::ssa::Variables;
use unkern_ir::{
    Appender, Block, Build, Def, Edge, Emit, Exit, Function, Op, Requirement, Type, Value,
};

use crate::Context;
use crate::analysis::divergence::{Among, Divergence};
use crate::analysis::uses::Uses;
use crate::edit::simplify;
use crate::pipeline::table::REMOVE_EXEC;

const MAX_EXITS: usize = 16;
/// The variable that says whether a work-item is still at work. Those after it keep what one that
/// has left passes to the meeting place.
const IS_AT_WORK: u32 = 0;

fn has_barrier(function: &Function, block: Block) -> bool {
    function.blocks[block].insts.iter().any(|&inst| function.insts[inst].op == Op::Barrier)
}

fn waits(function: &Function, blocks: &EntitySet<Block>) -> bool {
    blocks.iter().any(|it| has_barrier(function, it))
}

/// Says whether all work-items now reach every barrier. If not, the function stays as it was.
pub(super) fn carry_past_barriers(
    function: &mut Function,
    context: &mut Context,
    fits_wave: bool,
) -> bool {
    let mut original = None;
    for _ in 0..MAX_EXITS {
        let cfg = function.cfg();
        let mut barriers =
            cfg.order.iter().filter(|&&block| has_barrier(function, block)).peekable();
        if barriers.peek().is_none_or(|_| cfg.order.len() == 1) {
            return true;
        }
        let divergence = context.divergence(function, Among::Group);
        if barriers.all(|&block| divergence.is_reached_by_all(block)) {
            if original.is_some() {
                REMOVE_EXEC.run(function, context);
            }
            return true;
        }
        original.get_or_insert_with(|| function.clone());
        join_returns(function, &cfg);
        let cfg = function.cfg();
        let detours = Detour::all(function, &cfg, &divergence, fits_wave);
        if detours.is_empty() {
            break;
        }
        if detours.iter().any(|it| it.has_loop_on_data(function, &cfg)) {
            function.require(Requirement::SomeoneStays);
        }
        detours.iter().for_each(|it| it.take(function, &cfg));
        simplify(function, context);
    }
    *function = original.expect("a round was begun");
    context.invalidate();
    false
}

fn join_returns(function: &mut Function, cfg: &Cfg) {
    let end = function.add_block();
    function.blocks[end].exit = Exit::Return(Vec::new());
    for &block in &cfg.order {
        if let exit @ Exit::Return(_) = &mut function.blocks[block].exit {
            *exit = Exit::Jump(Edge::to(end));
        }
    }
}

/// A branch on which work-items part, with barriers on one side.
struct Detour {
    branch: Block,
    /// The edge toward the barriers.
    staying: usize,
    meeting: Block,
    /// The blocks before the meeting place, on the side with the barriers and on the other.
    work: EntitySet<Block>,
    way_out: EntitySet<Block>,
}

/// The blocks that follow `first`, up to `stop`, and by no edge that is `closed`.
fn reachable(
    function: &Function,
    first: Block,
    stop: Option<Block>,
    closed: Option<(Block, usize)>,
) -> EntitySet<Block> {
    let (mut found, mut work) = (EntitySet::new(), vec![first]);
    while let Some(block) = work.pop() {
        if Some(block) != stop && found.insert(block) {
            let edges = function.blocks[block].exit.edges().iter().enumerate();
            work.extend(edges.filter(|it| Some((block, it.0)) != closed).map(|it| it.1.target));
        }
    }
    found
}

impl Detour {
    /// The outermost ones that lie apart. They end before the first that cannot be taken.
    fn all(function: &Function, cfg: &Cfg, divergence: &Divergence, fits_wave: bool) -> Vec<Self> {
        let rejoins = post_dominators(function, cfg);
        let (mut found, mut covered) = (Vec::new(), EntitySet::new());
        for &branch in &cfg.order {
            let Exit::Branch(test, edges) = &function.blocks[branch].exit else { continue };
            if divergence.is_uniform(*test) || covered.contains(branch) {
                continue;
            }
            let sides = [0, 1].map(|slot| {
                reachable(function, edges[slot].target, rejoins[branch], Some((branch, 1 - slot)))
            });
            let is_apart = sides.iter().flat_map(EntitySet::iter).all(|it| !covered.contains(it));
            covered.extend(sides.iter().flat_map(EntitySet::iter).chain([branch]));
            if sides.iter().any(|side| waits(function, side)) {
                let meeting = rejoins[branch].filter(|_| is_apart || found.is_empty());
                match meeting
                    .and_then(|it| Self::new(function, cfg, [branch, it], sides, fits_wave))
                {
                    Some(detour) => found.push(detour),
                    None => break,
                }
            }
        }
        found
    }

    fn new(
        function: &Function,
        cfg: &Cfg,
        [branch, meeting]: [Block; 2],
        sides: [EntitySet<Block>; 2],
        fits_wave: bool,
    ) -> Option<Self> {
        let waits = |blocks: &EntitySet<Block>| waits(function, blocks);
        let staying = usize::from(!waits(&sides[0]));
        let [work, way_out] = [staying, 1 - staying].map(|slot| sides[slot].clone());
        // A wave that skips one barrier and comes to another meets the others at the first.
        let is_last = fits_wave || !waits(&reachable(function, meeting, None, None));
        let is_apart =
            !waits(&way_out) && way_out.iter().all(|it| !work.contains(it) && it != branch);
        let detour = Self { branch, staying, meeting, work, way_out };
        (is_last && is_apart && detour.can_idle(function, cfg)).then_some(detour)
    }

    /// The loops that a work-item which has left must get out of at once.
    fn plain_loops<'a>(
        &'a self,
        function: &'a Function,
        cfg: &'a Cfg,
    ) -> impl Iterator<Item = Block> + 'a {
        self.work.iter().filter(move |&header| {
            let is_inside = |block| cfg.loops().contains(header, block);
            cfg.loops().is_header(header)
                && !self.work.iter().any(|it| is_inside(it) && has_barrier(function, it))
        })
    }

    /// A block that every iteration passes, and its edge out of the loop.
    fn loop_exit(&self, function: &Function, cfg: &Cfg, header: Block) -> Option<(Block, usize)> {
        let loops = cfg.loops();
        let latches = || cfg.incoming(header).iter().filter(|it| loops.contains(header, it.from));
        let passed = |&block: &Block| {
            loops.contains(header, block) && latches().all(|it| cfg.dominates(block, it.from))
        };
        self.work.iter().filter(passed).find_map(|block| {
            let edges = function.blocks[block].exit.edges();
            Some((block, edges.iter().position(|it| !loops.contains(header, it.target))?))
        })
    }

    /// Whether each loop that is left by the branch also ends by a count, as it must once all have left.
    fn is_counted(&self, function: &Function, cfg: &Cfg) -> bool {
        let loops = cfg.loops();
        let way_out = function.blocks[self.branch].exit.edges()[1 - self.staying].target;
        loops.around(self.branch).filter(|&header| !loops.contains(header, way_out)).all(|header| {
            let latches = || cfg.incoming(header).iter().filter(move |it| loops.contains(header, it.from));
            let step = |value| function.operands_of(Op::Add, value).filter(|it| function.as_constant(it[1]).is_some()).map(|it| it[0]);
            let is_counter = |&value: &Value| {
                let counter = step(value).unwrap_or(value);
                let index = function.blocks[header].params.iter().position(|&it| it == counter);
                index.is_some_and(|index| latches().all(|it| step(it.args(function)[index]) == Some(counter)))
            };
            self.work.iter().filter(|&it| it != self.branch && loops.contains(header, it)).any(|block| {
                let Exit::Branch(test, edges) = &function.blocks[block].exit else { return false };
                edges.iter().any(|it| !loops.contains(header, it.target))
                    && latches().all(|it| cfg.dominates(block, it.from))
                    && matches!(function.producer(*test), Some((Op::Eq | Op::Ult | Op::Slt, sides)) if sides.iter().any(is_counter))
            })
        })
    }

    /// Whether the work has a loop with a barrier that is left by a test on arguments or memory.
    fn has_loop_on_data(&self, function: &Function, cfg: &Cfg) -> bool {
        let plain: Vec<Block> = self.plain_loops(function, cfg).collect();
        let leaves = |block: Block, edge: &Edge| {
            cfg.loops().around(block).any(|header| {
                self.work.contains(header)
                    && !plain.contains(&header)
                    && !cfg.loops().contains(header, edge.target)
            })
        };
        let tests = self.work.iter().filter(|&it| it != self.branch).filter_map(|block| {
            let Exit::Branch(test, edges) = &function.blocks[block].exit else { return None };
            edges.iter().any(|it| leaves(block, it)).then_some(*test)
        });
        let (mut seen, mut work) = (EntitySet::new(), Vec::from_iter(tests));
        while let Some(value) = work.pop() {
            match function.def(value) {
                _ if !seen.insert(value) => {}
                Def::Result(inst, _) if function.insts[inst].op.is_pure() => {
                    work.extend(&function.insts[inst].args)
                }
                Def::Parameter(block) if block != function.entry() => {
                    let index = function.blocks[block].params.iter().position(|&it| it == value);
                    let edges = cfg.incoming(block).iter();
                    work.extend(edges.filter_map(|it| Some(it.args(function)[index?])));
                }
                _ if function.as_constant(value).is_some() => {}
                _ => return true,
            }
        }
        false
    }

    fn can_idle(&self, function: &Function, cfg: &Cfg) -> bool {
        let insts = || {
            self.work
                .iter()
                .flat_map(|it| &function.blocks[it].insts)
                .map(|&it| &function.insts[it])
        };
        let is_harmless = |op: Op| {
            !op.has_side_effects()
                || op.guard_index().is_some()
                || matches!(op, Op::Barrier | Op::WaveBarrier { .. } | Op::Fence { .. } | Op::Mark)
        };
        // Round a loop, it would go on changing what it had when it left.
        let keeps_its_values = || {
            let uses = Uses::new(function);
            let params = self.work.iter().flat_map(|it| &function.blocks[it].params);
            let mut places =
                params.chain(insts().flat_map(|it| &it.results)).flat_map(|&it| uses.of(it));
            places.all(|&it| {
                self.work.contains(uses.block_of(it)) || self.way_out.contains(uses.block_of(it))
            })
        };
        cfg.is_reducible()
            && (!self.work.contains(self.branch)
                || keeps_its_values() && self.is_counted(function, cfg))
            && insts().all(|data| is_harmless(data.op))
            && self
                .plain_loops(function, cfg)
                .all(|header| self.loop_exit(function, cfg, header).is_some())
    }

    fn take(&self, function: &mut Function, cfg: &Cfg) {
        let loop_exits: Vec<_> = self
            .plain_loops(function, cfg)
            .filter_map(|it| self.loop_exit(function, cfg, it))
            .collect();
        let (mut variables, together) = (Variables::default(), function.add_block());
        let [no, yes] = [0, 1].map(|truth| function.intern_constant(Type::BOOL, truth));
        let onward = &mut function.blocks[self.branch].exit.edges_mut()[self.staying];
        function.blocks[together].exit = Exit::Jump(std::mem::replace(onward, Edge::to(together)));
        let arrivals: Vec<(Block, usize)> = [together, self.branch]
            .into_iter()
            .chain(self.work.iter().chain(self.way_out.iter()).filter(|&it| it != self.branch))
            .flat_map(|block| {
                (0..function.blocks[block].exit.edges().len()).map(move |slot| (block, slot))
            })
            .filter(|&(block, slot)| {
                function.blocks[block].exit.edges()[slot].target == self.meeting
            })
            .collect();
        [function.entry(), self.meeting]
            .into_iter()
            .for_each(|it| variables.write(it, IS_AT_WORK, yes));
        for (block, slot) in arrivals {
            let mut args = std::mem::take(&mut function.blocks[block].exit.edges_mut()[slot].args);
            if self.way_out.contains(block) || block == self.branch {
                let leaving = function.add_block();
                function.blocks[leaving].exit = Exit::Jump(Edge::to(together));
                function.blocks[block].exit.edges_mut()[slot].target = leaving;
                (0..)
                    .zip([no].into_iter().chain(args))
                    .for_each(|(it, value)| variables.write(leaving, it, value));
                continue;
            }
            let is_at_work = variables.read(function, block, IS_AT_WORK, Type::BOOL);
            for (variable, arg) in (1..).zip(&mut args) {
                let kept = variables.read(function, block, variable, function.ty(*arg));
                *arg = Appender::new(function, block).select(is_at_work, *arg, kept);
            }
            function.blocks[block].exit.edges_mut()[slot].args = args;
        }
        let mut is_at_work = |function: &mut Function, block| {
            variables.read(function, block, IS_AT_WORK, Type::BOOL)
        };
        for block in self.work.iter() {
            for inst in std::mem::take(&mut function.blocks[block].insts) {
                if let Some(index) = function.insts[inst].op.guard_index() {
                    let (own, old) =
                        (is_at_work(function, block), function.insts[inst].args[index]);
                    function.insts[inst].args[index] = Appender::new(function, block).and(old, own);
                }
                function.blocks[block].insts.push(inst);
            }
        }
        let repeated = self.work.contains(self.branch).then_some((self.branch, self.staying));
        for (block, slot) in loop_exits.into_iter().chain(repeated) {
            let own = is_at_work(function, block);
            force_unless(function, block, slot, own);
        }
        variables.finish(function);
    }
}

/// Has a branch take one edge wherever `condition` fails.
fn force_unless(function: &mut Function, block: Block, slot: usize, condition: Value) {
    let Exit::Branch(test, _) = function.blocks[block].exit else { return };
    let mut code = Appender::new(function, block);
    let forced = code.boolean(slot == 0);
    let new = code.select(condition, test, forced);
    if let Exit::Branch(test, _) = &mut function.blocks[block].exit {
        *test = new;
    }
}
