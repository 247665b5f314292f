//! Runs one wave until it ends, waits or has had its turn.

use std::hash::{Hash, Hasher};

use smallvec::SmallVec;
use unkern_ir::eval::matrix::{Scratch, Tiles};
use unkern_ir::{Function, Op, Origin, Type};

use super::code::{Code, Edge, Exit, Operation, Place, Plan, Step};
use super::{Form, Program, Settings, Statistics};
use crate::environment::Environment;
use crate::machine::{self, Shared};
use crate::{Cause, Fault, Observer, WorkItem};

/// The most cells that a group's first frames may have.
pub const MAX_CELLS: usize = 1 << 27;
/// The most cells that the frames of one wave's calls may have.
const MAX_CALL_CELLS: usize = 1 << 24;
const MAX_CALL_DEPTH: usize = 1024;
/// A wave of one lane may stand for a processor, whose stack is far deeper than a GPU's.
const MAX_LONE_CALL_DEPTH: usize = 1 << 20;
/// A wave's turn ends at the first backward edge after this many steps, or this many polls.
const TURN_STEPS: u64 = 1 << 15;
const TURN_POLLS: u32 = 4;

/// Loops vectorise better with this table than with a shift by the lane.
static LANE_BITS: [u64; 64] = {
    let (mut bits, mut lane) = ([0; 64], 0);
    while lane < 64 {
        bits[lane] = 1 << lane;
        lane += 1;
    }
    bits
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum State {
    Ready,
    AtBarrier,
    Ended,
}

/// Lanes that have taken an edge and wait for others to catch up.
#[derive(Clone, Copy, Hash)]
struct Waiting {
    rank: u64,
    block: u32,
    lanes: u64,
}

#[derive(Hash)]
pub struct Frame {
    pub function: usize,
    pub cells: Vec<u64>,
    /// The cells of all calls up to this one.
    held: usize,
    block: u32,
    /// The next one to run.
    step: u32,
    /// Those that are running.
    pub lanes: u64,
    waiting: SmallVec<[Waiting; 4]>,
}

pub struct Wave {
    pub state: State,
    frames: Vec<Frame>,
    /// The cells of calls that have returned, with their function.
    spare: Vec<(usize, Vec<u64>)>,
    pub lanes: Lanes,
}

/// What the lanes of a wave have besides their values.
pub struct Lanes {
    /// The work-item in lane zero.
    pub first: WorkItem,
    pub live: u64,
    local_ids: [Vec<u64>; 3],
    /// Each lane's private memory, one after the other.
    pub private: Vec<u8>,
}

/// What a wave works with during its turn.
pub struct Turn<'a, 'o> {
    pub program: &'a Program<'a>,
    pub settings: &'a Settings,
    pub shared: Shared<'a, dyn Observer + 'o>,
    pub statistics: &'a mut Statistics,
    pub scratch: &'a mut Scratch,
    /// How often the wave has looked at memory that others may be writing.
    pub polls: u32,
}

/// Why a step failed, and in which lane.
pub type Stop = (Cause, usize);

pub fn low_bits(count: usize) -> u64 {
    u64::MAX >> (64 - count)
}

pub fn each_bit(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        bit
    })
}

/// The mask of cells that hold `true`.
#[inline(always)]
pub fn mask_of(bools: &[u64]) -> u64 {
    let mut mask = 0;
    for (bit, weight) in bools.iter().zip(&LANE_BITS) {
        mask |= bit.wrapping_neg() & weight;
    }
    mask
}

/// Gives each lane its bit of a mask.
#[inline(always)]
fn spread(mask: u64, bools: &mut [u64]) {
    for (bit, weight) in bools.iter_mut().zip(&LANE_BITS) {
        *bit = u64::from(mask & weight != 0);
    }
}

/// Lends out one range of cells to be written and others to be read.
#[inline(always)]
pub fn lend<const N: usize>(
    cells: &mut [u64],
    out: u32,
    inputs: [u32; N],
    span: usize,
) -> (&mut [u64], [&[u64]; N]) {
    let (below, rest) = cells.split_at_mut(out as usize);
    let (written, above) = rest.split_at_mut(span);
    let mut lent: [&[u64]; N] = [&[]; N];
    for (lent, cell) in lent.iter_mut().zip(inputs) {
        *lent = match cell.checked_sub(out + span as u32) {
            Some(distance) => &above[distance as usize..][..span],
            None => &below[cell as usize..][..span],
        };
    }
    (written, lent)
}

impl Lanes {
    pub fn item(&self, lane: usize) -> WorkItem {
        WorkItem { index: self.first.index + lane as u32, ..self.first }
    }
}

impl Wave {
    /// The wave whose first work-item has the place `index` in its group.
    pub fn new(
        program: &Program,
        environment: &Environment,
        settings: &Settings,
        index: u32,
    ) -> Self {
        let (grid, width, code) = (&environment.grid, program.width, &program.codes[program.entry]);
        let mut cells = code.fresh_cells(settings.fill);
        for (place, elements) in code.parameters.iter().zip(&environment.parameters) {
            elements
                .iter()
                .enumerate()
                .for_each(|(element, &bits)| place.fill(&mut cells, element, bits));
        }
        let id =
            |axis, index| grid.query(WorkItem { group: 0, index }, unkern_ir::Query::LocalId, axis);
        let lanes = Lanes {
            first: WorkItem { group: 0, index },
            live: low_bits(width.min((grid.group_size() - index) as usize)),
            local_ids: [0, 1, 2]
                .map(|axis| (index..).take(width).map(|index| id(axis, index)).collect()),
            private: vec![0; environment.private.len() * width],
        };
        let frames = vec![Frame::new(program.entry, cells, 0)];
        Self { state: State::Ended, frames, spare: Vec::new(), lanes }
    }

    /// Starts afresh, in another group.
    pub fn start(&mut self, program: &Program, environment: &Environment, group: u64) {
        let lanes =
            if program.form == Form::Wave { low_bits(program.width) } else { self.lanes.live };
        let cells = std::mem::take(&mut self.frames[0].cells);
        self.frames[0] = Frame::new(program.entry, cells, lanes);
        (self.state, self.lanes.first.group) = (State::Ready, group);
        for private in self.lanes.private.chunks_mut(environment.private.len().max(1)) {
            private.copy_from_slice(&environment.private);
        }
    }

    pub fn bytes(&self) -> usize {
        8 * self.frames[0].cells.len() + self.lanes.private.len()
    }

    /// Hashes all that decides what the wave does next, apart from shared memory.
    pub fn hash_state(&self, hasher: &mut impl Hasher) {
        (self.state, &self.frames, &self.lanes.private).hash(hasher);
    }

    /// The function and step of the barrier that the wave waits at.
    pub fn position(&self) -> (usize, u32) {
        self.frames.last().map_or((0, 0), |frame| (frame.function, frame.step))
    }

    /// Where the wave is: at the step that it began last, or else at the start of its block.
    pub fn origin<'m>(&self, program: &Program<'m>) -> (&'m Function, Origin) {
        let frame = &self.frames[self.frames.len() - 1];
        let code = &program.codes[frame.function];
        let block = &code.blocks[frame.block as usize];
        let step = frame.step.saturating_sub(1).max(block.steps.start);
        let origin = if block.steps.contains(&step) {
            code.origins[step as usize]
        } else {
            block.exit_origin
        };
        (&program.module.functions[frame.function], origin)
    }

    pub fn fault(
        &self,
        program: &Program,
        environment: &Environment,
        cause: Cause,
        lane: Option<usize>,
    ) -> Fault {
        let running = self.frames[self.frames.len() - 1].lanes;
        let lane = lane.or(each_bit(running).next()).unwrap_or(0);
        let (function, origin) = self.origin(program);
        Fault::at(cause, program.kernel(), function, origin)
            .in_item(&environment.grid, self.lanes.item(lane))
    }

    pub fn run(&mut self, turn: &mut Turn) -> Result<(), Fault> {
        let (program, environment) = (turn.program, turn.shared.environment);
        self.advance_fast(turn)
            .map_err(|(cause, lane)| self.fault(program, environment, cause, Some(lane)))
    }

    fn advance_fast(&mut self, turn: &mut Turn) -> Result<(), Stop> {
        #[cfg(target_arch = "x86_64")]
        if super::kernels::has_wide_vectors() {
            #[target_feature(enable = "avx2,fma,popcnt")]
            fn wide(wave: &mut Wave, turn: &mut Turn) -> Result<(), Stop> {
                wave.advance(turn)
            }
            // SAFETY: the processor has these features.
            return unsafe { wide(self, turn) };
        }
        self.advance(turn)
    }

    #[inline(always)]
    fn advance(&mut self, turn: &mut Turn) -> Result<(), Stop> {
        let program = turn.program;
        let turn_end = (turn.statistics.steps + TURN_STEPS).min(turn.settings.step_limit);
        'frames: loop {
            let (frame, callers) = self.frames.split_last_mut().expect("the kernel's frame stays");
            let code = &program.codes[frame.function];
            let block = &code.blocks[frame.block as usize];
            turn.statistics.coverage.blocks[code.first_block + frame.block as usize] = true;
            while frame.step < block.steps.end {
                let step = &code.steps[frame.step as usize];
                frame.step += 1;
                match *step {
                    Step::Barrier => {
                        turn.statistics.has_partial_barrier |= self.lanes.live & !frame.lanes != 0;
                        self.state = State::AtBarrier;
                        return Ok(());
                    }
                    Step::Call(operation) => {
                        turn.statistics.steps += 1;
                        self.call(turn, &code.operations[operation as usize])?;
                        if turn.statistics.steps >= turn.settings.step_limit {
                            return Ok(());
                        }
                        continue 'frames;
                    }
                    _ => frame.perform(step, code, &mut self.lanes, turn)?,
                }
            }
            turn.statistics.steps += u64::from(block.steps.end - block.steps.start) + 1;
            let (running, mut is_backward) = (frame.lanes, false);
            let mut take = |frame: &mut Frame, edge: &Edge, lanes| {
                is_backward |= edge.is_backward && lanes != 0;
                frame.take(edge, lanes, code, program.width);
            };
            match &block.exit {
                Exit::Jump(edge) => take(frame, edge, running),
                Exit::Branch(condition, [yes, no]) => {
                    let bits = &frame.cells[condition.cell as usize..][..condition.span as usize];
                    let holds = if let [bit] = bits { bit.wrapping_neg() } else { mask_of(bits) };
                    take(frame, yes, running & holds);
                    take(frame, no, running & !holds);
                }
                Exit::Return(values) => {
                    if let Some(caller) = callers.last_mut() {
                        let code = &program.codes[caller.function];
                        if let Step::Call(call) = code.steps[caller.step as usize - 1] {
                            let results = &code.operations[call as usize].results;
                            pass(frame, values, &mut caller.cells, results);
                        }
                    }
                }
                Exit::Unreachable => {
                    let cause = machine::unreachable(&program.module.functions[frame.function]);
                    return Err((cause, running.trailing_zeros() as usize));
                }
            }
            if !frame.resume(code) {
                if callers.is_empty() {
                    self.state = State::Ended;
                    return Ok(());
                }
                self.spare.extend(self.frames.pop().map(|frame| (frame.function, frame.cells)));
            } else if is_backward && (turn.statistics.steps >= turn_end || turn.polls >= TURN_POLLS)
            {
                return Ok(());
            }
        }
    }

    fn call(&mut self, turn: &Turn, call: &Operation) -> Result<(), Stop> {
        let (program, caller) = (turn.program, &self.frames[self.frames.len() - 1]);
        let (guards, operands) = call.operands.split_at(usize::from(call.op == Op::CallIf));
        let is_calling =
            |&lane: &usize| guards.iter().all(|it| it.read(&caller.cells, 0, lane) != 0);
        let lanes = each_bit(caller.lanes).filter(is_calling).fold(0, |all, lane| all | 1 << lane);
        let Some(lane) = each_bit(lanes).next() else { return Ok(()) };
        let target = |lane| operands[0].read(&caller.cells, 0, lane) as u64;
        if let Some(other) = each_bit(lanes).find(|&other| target(other) != target(lane)) {
            return Err((
                Cause::Unsupported("the lanes of a wave call different functions".to_owned()),
                other,
            ));
        }
        let types = (&call.operand_types[1 + guards.len()..], &call.result_types[..]);
        let function = machine::callee(
            turn.shared.environment,
            &program.module.functions,
            target(lane),
            types,
        );
        let function = function.map_err(|cause| (cause, lane))?;
        let code = &program.codes[function];
        let held = caller.held + code.cells;
        let max_depth = if program.width == 1 { MAX_LONE_CALL_DEPTH } else { MAX_CALL_DEPTH };
        if self.frames.len() > max_depth || held > MAX_CALL_CELLS {
            return Err((machine::stack_overflow(), lane));
        }
        if function == program.entry {
            return Err((Cause::Unsupported("the kernel calls itself".to_owned()), lane));
        }
        let mut cells = match self.spare.iter().rposition(|spare| spare.0 == function) {
            Some(index) => self.spare.swap_remove(index).1,
            None => code.fresh_cells(turn.settings.fill),
        };
        pass(caller, &operands[1..], &mut cells, &code.parameters);
        self.frames.push(Frame { held, ..Frame::new(function, cells, lanes) });
        Ok(())
    }
}

/// Copies values from the running lanes of one frame into another.
fn pass(frame: &Frame, sources: &[Place], cells: &mut [u64], destinations: &[Place]) {
    for (source, destination) in sources.iter().zip(destinations) {
        let stride = usize::from(!source.is_uniform());
        for (from, to) in source.parts().zip(destination.parts()) {
            for lane in each_bit(frame.lanes) {
                cells[to as usize + lane] = frame.cells[from as usize + lane * stride];
            }
        }
    }
}

impl Frame {
    fn new(function: usize, cells: Vec<u64>, lanes: u64) -> Self {
        Self { function, cells, held: 0, block: 0, step: 0, lanes, waiting: SmallVec::new() }
    }

    #[inline(always)]
    fn take(&mut self, edge: &Edge, lanes: u64, code: &Code, width: usize) {
        if lanes == 0 {
            return;
        }
        for step in &code.steps[edge.moves.start as usize..edge.moves.end as usize] {
            copy(step, &mut self.cells, lanes, width);
        }
        match self.waiting.iter_mut().find(|waiting| waiting.rank == edge.rank) {
            Some(waiting) => waiting.lanes |= lanes,
            None => self.waiting.push(Waiting { rank: edge.rank, block: edge.target, lanes }),
        }
    }

    /// Goes on with the lanes that are furthest behind, if any are left.
    #[inline]
    fn resume(&mut self, code: &Code) -> bool {
        let Some(first) = (0..self.waiting.len()).min_by_key(|&index| self.waiting[index].rank)
        else {
            return false;
        };
        let Waiting { block, lanes, .. } = self.waiting.swap_remove(first);
        (self.block, self.lanes, self.step) =
            (block, lanes, code.blocks[block as usize].steps.start);
        true
    }

    /// Says whether a sum is NaN.
    #[inline(always)]
    fn multiply(&mut self, operation: &Operation, tiles: &Tiles, scratch: &mut Scratch) -> bool {
        let length = |place: &Place| place.ty.lanes() * place.span as usize;
        let (places, result) = (&operation.operands, operation.results[0]);
        let (below, rest) = self.cells.split_at_mut(result.cell as usize);
        let (written, above) = rest.split_at_mut(length(&result));
        let lent =
            |place: &Place| match (place.cell as usize).checked_sub(below.len() + written.len()) {
                Some(distance) => &above[distance..][..length(place)],
                None => &below[place.cell as usize..][..length(place)],
            };
        let operands: SmallVec<[&[u64]; 5]> = places[..places.len() - 1].iter().map(lent).collect();
        tiles.run(&operands, written, scratch);
        drop(operands);
        match result.ty.element() {
            Type::F32 => {
                written.iter().fold(false, |any, &it| any | f32::from_bits(it as u32).is_nan())
            }
            _ => self.may_have_made_nan(operation),
        }
    }

    #[inline(always)]
    fn perform(
        &mut self,
        step: &Step,
        code: &Code,
        lanes: &mut Lanes,
        turn: &mut Turn,
    ) -> Result<(), Stop> {
        let width = turn.program.width;
        let operation = |index: u32| &code.operations[index as usize];
        match *step {
            Step::Compute { kernel, out, inputs, span } => {
                let (out, inputs) = lend(&mut self.cells, out, inputs, span as usize);
                turn.statistics.has_computed_nan |= kernel.run(out, inputs);
            }
            Step::Ballot { inputs: [condition, active], out } => {
                let mut mask = self.lanes & mask_of(&self.cells[condition as usize..][..width]);
                if active != condition {
                    mask &= mask_of(&self.cells[active as usize..][..width]);
                }
                let bits = if out.ty.is_bool() {
                    u64::from(mask != 0)
                } else {
                    mask & out.ty.mask() as u64
                };
                self.cells[out.cell as usize..][..out.span as usize].fill(bits);
            }
            Step::LaneBits { mask, out } => {
                spread(self.cells[mask as usize], &mut self.cells[out as usize..][..width]);
            }
            Step::Live { out } => spread(lanes.live, &mut self.cells[out as usize..][..width]),
            Step::LocalId { axis, out } => {
                self.cells[out as usize..][..width]
                    .copy_from_slice(&lanes.local_ids[axis as usize]);
            }
            Step::Transfer(ref transfer, index) => {
                self.transfer(transfer, operation(index), lanes, turn)?
            }
            Step::General(index) => self.evaluate(operation(index), self.lanes, lanes, turn)?,
            Step::Planned(index, plan) => {
                let operation = operation(index);
                let active = operation.operands[operation.operands.len() - 1].cell as usize;
                match (&code.plans[plan as usize], mask_of(&self.cells[active..][..width])) {
                    // It runs even where no lane is active, and then nothing keeps its result.
                    (Plan::Product(_), 0) => {}
                    (Plan::Product(tiles), _) => {
                        turn.statistics.has_computed_nan |=
                            self.multiply(operation, tiles, turn.scratch)
                    }
                    (Plan::Shuffle(shuffle), active) if active & self.lanes == low_bits(width) => {
                        shuffle.run(&mut self.cells, &operation.operands, operation.results[0])
                    }
                    _ => self.evaluate(operation, self.lanes, lanes, turn)?,
                }
            }
            Step::Trace(index) => self.trace(operation(index), lanes, turn),
            Step::Tap(index, tap) => self.tap(tap, operation(index), lanes, turn),
            _ => copy(step, &mut self.cells, self.lanes, width),
        }
        Ok(())
    }
}

#[inline(always)]
fn copy(step: &Step, cells: &mut [u64], lanes: u64, width: usize) {
    let range = |from: u32, span: usize| from as usize..from as usize + span;
    match *step {
        Step::Copy { from, to, span: 1 } => cells[to as usize] = cells[from as usize],
        Step::Copy { from, to, span } => cells.copy_within(range(from, span as usize), to as usize),
        Step::Keep { from, to } if lanes == low_bits(width) => {
            cells.copy_within(range(from, width), to as usize)
        }
        Step::Keep { from, to } => {
            each_bit(lanes).for_each(|lane| cells[to as usize + lane] = cells[from as usize + lane])
        }
        Step::Splat { from, to } => {
            let bits = cells[from as usize];
            cells[range(to, width)].fill(bits);
        }
        _ => unreachable!("the step is not a copy"),
    }
}
