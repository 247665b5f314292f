//! Runs ops on a wave of three lanes, as far as their values are known, and plays the host.
//!
//! The lanes stand for all those of a real wave: its first active one, any other active one, and any
//! idle one. So a value is marked if it depends on which lanes they are, and then decides nothing.

use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use unkern_ir::host_call::{self, DOORBELL, Descriptor, END, FREE_LIST, Packet, READY_LIST, START};
use unkern_ir::work::recurse;
use unkern_ir::{
    Appender, Bits, Block, Build, Def, Edge, Emit, Exit, FieldContent, Function, InstData, Module,
    Op, Space, Type, Value, eval,
};

use crate::Context;
use crate::analysis::bdd::Formula;
use crate::analysis::facts::Facts;

const LANES: usize = 3;
const ACTIVE_LANES: usize = 2;
/// The model's addresses of launch tables and of globals, each of which gets 2³² bytes.
const TABLES: u64 = 0x7100 << 32;
const GLOBALS: u64 = 0x7200 << 32;
/// The high half of a generic address of private memory.
const STACK: Bits = 0x7300;

/// What else a number depends on. Each kind is less use than those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Basis {
    Nothing,
    /// Which lanes are active. That has no bearing on whether a mask is empty, or on a lane's own bit.
    Mask,
    /// It is the lane's number, or that of the first. Those are equal in the first lane alone.
    Lane,
    First,
    /// It has been computed from such a number.
    Position,
    /// Where the data lies.
    Address,
    /// Only these bits are known, as after a load to one half of a dword.
    Partly(u64),
    /// It is a register with scalars in its lanes, which this entry of the model's `spills` has.
    Spills(u32),
}

/// Conditions, and whether each holds in the active lanes.
pub type Case = Vec<(Value, bool)>;

type Known = Option<(Bits, Basis)>;
type Lanes = [Known; LANES];

/// What stands for the result of an access to the host's memory.
#[derive(Clone, Copy)]
pub enum Answer {
    Bits(Bits),
    /// Something that source cannot have.
    Unknown,
}

impl Answer {
    pub fn value(self, code: &mut Appender, ty: Type) -> Value {
        let what = code.function.intern_symbol("the host's answer");
        if let Self::Bits(bits) = self { code.constant(ty, bits) } else { code.unknown(ty, what) }
    }
}

pub enum Outcome {
    Stays,
    Goes(Answer),
    /// It ends a message, of which each dword is a value, known bits or both.
    Sends(Vec<(Option<Value>, Option<u32>)>),
}

#[derive(Clone)]
pub struct Model<'a> {
    module: &'a Module,
    /// What holds in each lane at the start.
    facts: Option<(Rc<RefCell<Facts>>, [Formula; LANES])>,
    active: Value,
    /// What is assumed of the conditions that choose between strings.
    pub case: Case,
    /// The first such condition that is neither known nor assumed.
    pub open: Option<Value>,
    /// The operands of each op that crosses lanes. A wave may mix cases only if those are the same in all.
    /// Within a message, an op runs once for each letter of a string, and its last run counts.
    pub crossings: FxHashMap<Value, Vec<[Option<Bits>; LANES]>>,
    /// The condition of this block's branch. Within a message, such a vote only skips or repeats
    /// the steps that some lanes take through their strings.
    pub steering: Option<Value>,
    is_sent: bool,
    values: FxHashMap<Value, Lanes>,
    /// The bytes of the host's memory that are not zero, and those of each lane's private memory that are known.
    shared: FxHashMap<u64, Option<(u8, Basis)>>,
    private: [FxHashMap<u64, Option<(u8, Basis)>>; LANES],
    spills: Vec<Rc<[Known]>>,
    /// The value in each dword of the host's memory.
    stored: FxHashMap<u64, Value>,
    message: Vec<(Option<Value>, Option<u32>)>,
    has_begun: bool,
    holds_packet: bool,
}

fn plain(known: Known) -> Option<Bits> {
    known.filter(|it| it.1 == Basis::Nothing).map(|it| it.0)
}

fn is_address(known: Known) -> bool {
    known.is_some_and(|it| it.1 == Basis::Address)
}

/// The private address that a generic one stands for.
fn on_stack(pointer: Known) -> Option<Bits> {
    let (bits, _) = pointer.filter(|it| it.1 == Basis::Address && it.0 >> 32 == STACK)?;
    Some(Type::I32.wrap(bits))
}

fn bytes_of(known: Known, count: u32) -> impl Iterator<Item = Option<(u8, Basis)>> {
    let known = known.filter(|it| !matches!(it.1, Basis::Partly(_)));
    (0..count).map(move |at| known.map(|(bits, basis)| ((bits >> (8 * at)) as u8, basis)))
}

fn gathered(bytes: impl DoubleEndedIterator<Item = Option<(u8, Basis)>>) -> Known {
    let bytes = bytes.rev().map(|it| it.map(|(byte, basis)| (Bits::from(byte), basis)));
    bytes.reduce(|high, low| {
        let ((bits, first), (byte, second)) = (high?, low?);
        let is_whole = first == second || !matches!(first.max(second), Basis::Spills(_));
        is_whole.then_some((bits << 8 | byte, first.max(second)))
    })?
}

/// For an op whose bits can only rise with those of its operands. They are known where the least and
/// the greatest operands give the same.
fn known_bits(function: &Function, data: &InstData, args: &[Known]) -> Known {
    let (types, ty) = (function.types(&data.args), function.ty(data.results[0]));
    let is_shift = matches!(data.op, Op::Shl | Op::Lshr);
    (types.iter().chain([&ty]).all(|it| it.bits() <= 64)
        && (!is_shift || plain(args[1]).is_some()))
    .then_some(())?;
    let [least, greatest] = [0, Bits::MAX].map(|open| {
        let bits = args.iter().zip(&types).map(|(arg, ty)| match *arg {
            Some((bits, Basis::Nothing)) => bits,
            Some((bits, Basis::Partly(known))) => ty.wrap(bits | open & !Bits::from(known)),
            _ => ty.wrap(open),
        });
        eval::scalar(data.op, &types, &[ty], &Vec::from_iter(bits)).map(|it| it[0])
    });
    let (bits, open) = (least?, least? ^ greatest?);
    (open != ty.mask())
        .then_some((bits, if open == 0 { Basis::Nothing } else { Basis::Partly(!open as u64) }))
}

impl<'a> Model<'a> {
    pub fn new(
        function: &Function,
        context: &mut Context,
        module: &'a Module,
        start: Block,
        active: Value,
    ) -> Self {
        let facts = context.facts(function).map(|facts| {
            let known = facts.borrow().on_entry(start);
            let each = [true, true, false]
                .map(|it| facts.borrow_mut().assuming(function, known, active, it));
            (facts, each)
        });
        let (values, shared, private, stored, message) = Default::default();
        let mut model = Self {
            module,
            facts,
            active,
            case: Case::new(),
            open: None,
            crossings: FxHashMap::default(),
            steering: None,
            is_sent: false,
            values,
            shared,
            private,
            spills: Vec::new(),
            stored,
            message,
            has_begun: false,
            holds_packet: false,
        };
        host_call::contents().for_each(|(address, qword)| model.set(address, Some(qword.into())));
        model
    }

    /// A copy of a model that has not run yet.
    pub fn assuming(&self, case: &Case) -> Self {
        Self { case: case.clone(), ..self.clone() }
    }

    /// Whether the code has touched the host's memory.
    pub fn has_begun(&self) -> bool {
        self.has_begun
    }

    pub fn has_returned_packet(&self) -> bool {
        !self.holds_packet
    }

    /// What a value is in the first lane, the other active ones and the idle ones, where that is known.
    pub fn bits(&mut self, function: &Function, value: Value) -> [Option<Bits>; LANES] {
        self.of(function, value).map(plain)
    }

    pub fn edge_taken<'e>(&mut self, function: &Function, exit: &'e Exit) -> Option<&'e Edge> {
        match exit {
            Exit::Jump(edge) => Some(edge),
            Exit::Branch(condition, edges) => {
                plain(self.of(function, *condition)[0]).map(|it| &edges[usize::from(it == 0)])
            }
            _ => None,
        }
    }

    pub fn pass(&mut self, function: &Function, params: &[Value], args: &[Value]) {
        let passed = Vec::from_iter(args.iter().map(|&it| self.of(function, it)));
        self.values.extend(params.iter().copied().zip(passed));
    }

    /// A value from before the start is worked out from constants, and from what holds there.
    fn of(&mut self, function: &Function, value: Value) -> Lanes {
        match (self.values.get(&value), function.def(value)) {
            (Some(&known), _) => return known,
            (_, Def::Constant(bits)) => return [Some((bits, Basis::Nothing)); LANES],
            (_, Def::Result(inst, _)) => {
                let data = &function.insts[inst];
                if data.op.is_pure() || matches!(data.op, Op::Load { .. } | Op::AnyLane) {
                    let results = recurse(|| self.compute(function, data));
                    self.values.extend(data.results.iter().copied().zip(results));
                }
            }
            _ => {}
        }
        self.with_facts(function, value)
    }

    fn with_facts(&mut self, function: &Function, value: Value) -> Lanes {
        let mut known = self.values.get(&value).copied().unwrap_or([None; LANES]);
        for (lane, known) in known.iter_mut().enumerate().filter(|it| it.1.is_none()) {
            let truth = match &self.facts {
                _ if value == self.active => Some(lane < ACTIVE_LANES),
                Some((facts, each)) if function.ty(value).is_bool() => {
                    facts.borrow_mut().decide(function, each[lane], value)
                }
                _ => None,
            };
            *known = truth.map(|it| (it.into(), Basis::Nothing));
        }
        self.values.insert(value, known);
        known
    }

    /// The results of an op that changes no memory. Of a load, only what is constant counts here.
    fn compute(&mut self, function: &Function, data: &InstData) -> [Lanes; 2] {
        let args = Vec::from_iter(data.args.iter().map(|&it| self.of(function, it)));
        let truths = |lanes: &Lanes| lanes.map(|it| plain(it).map(|it| it != 0));
        let lane_at =
            |index: &Lanes| Some(plain(index[0])? as usize % function.wave_size? as usize);
        if matches!(data.op, Op::AnyLane | Op::Ballot | Op::ReadFirstLane | Op::ReadLane) {
            let (is_within, result) = (self.has_begun && !self.is_sent, data.results[0]);
            let seen = self.crossings.entry(result).or_default();
            seen.retain(|_| !is_within);
            if !(is_within && data.op == Op::AnyLane && self.steering == Some(result)) {
                seen.extend(args.iter().map(|lanes| lanes.map(|it| it.map(|it| it.0))));
            }
        }
        let first = match (data.op, &args[..]) {
            (Op::AnyLane, [condition]) => {
                let truths = truths(condition);
                let holds = truths[..ACTIVE_LANES].contains(&Some(true));
                let is_known = holds || truths == [Some(false); LANES];
                [is_known.then_some((holds.into(), Basis::Nothing)); LANES]
            }
            (Op::Select | Op::Masked, [[None, None, _], yes, no])
                if yes[0] != no[0]
                    && [yes, no].iter().all(|it| it[0] == it[1] && is_address(it[0])) =>
            {
                let assumed = self.case.iter().find(|it| it.0 == data.args[0]);
                self.open = self.open.or(assumed.is_none().then_some(data.args[0]));
                let chosen = assumed.and_then(|it| if it.1 { yes[0] } else { no[0] });
                [chosen, chosen, None]
            }
            // A test of `exec` that was moved out of a loop. One lane decides it.
            (Op::Eq, [[None, ..], zero])
                if plain(zero[0]) == Some(0)
                    && let Some((Op::Ballot, votes)) = function.producer(data.args[0]) =>
            {
                let votes = Vec::from_iter(votes.iter().map(|&it| self.bits(function, it)));
                let is_set = votes.iter().all(|it| it[0] == Some(1));
                self.crossings.entry(data.results[0]).or_default().extend(votes);
                [is_set.then_some((0, Basis::Nothing)); LANES]
            }
            (Op::Ballot, [condition, active]) => {
                let bit = |lane: usize| match [condition, active].map(|it| truths(it)[lane]) {
                    [Some(true), Some(true)] => Some(1 << lane),
                    both => both.contains(&Some(false)).then_some(0),
                };
                // A real wave may have no idle lane.
                let mask =
                    (0..LANES).map(bit).sum::<Option<Bits>>().filter(|&it| it != 1 << ACTIVE_LANES);
                [mask.map(|it| (it, if it == 0 { Basis::Nothing } else { Basis::Mask })); LANES]
            }
            (Op::ReadFirstLane, [value, active]) => {
                let first = truths(active).iter().position(|&it| it != Some(false));
                let read =
                    first.filter(|&it| truths(active)[it].is_some()).and_then(|it| value[it]);
                [read.map(|it| if it.1 == Basis::Lane { (it.0, Basis::First) } else { it }); LANES]
            }
            // Before LLVM 20, `-O0` code also moves such a register in its active lanes alone.
            (Op::WriteLane, [register, value, index]) if let Some(at) = lane_at(index) => register
                .map(|old| {
                    let mut scalars = self.scalars_in(old).to_vec();
                    scalars.resize(64, None);
                    scalars[at] = value[0].filter(|_| *value == [value[0]; LANES]);
                    self.spills.push(scalars.into());
                    Some((0, Basis::Spills(self.spills.len() as u32 - 1)))
                }),
            (Op::ReadLane, [register, index]) if let Some(at) = lane_at(index) => {
                let read = register.map(|it| *self.scalars_in(it).get(at)?);
                [read[0].filter(|_| read == [read[0]; LANES]); LANES]
            }
            _ => {
                let each = [0, 1, 2].map(|lane| {
                    self.in_lane(
                        function,
                        data,
                        lane,
                        &Vec::from_iter(args.iter().map(|it| it[lane])),
                    )
                });
                return [0, 1].map(|result| each.map(|it| it[result]));
            }
        };
        [first, [None; LANES]]
    }

    fn scalars_in(&self, register: Known) -> &[Known] {
        match register {
            Some((_, Basis::Spills(entry))) => &self.spills[entry as usize],
            _ => &[],
        }
    }

    fn in_lane(
        &self,
        function: &Function,
        data: &InstData,
        lane: usize,
        args: &[Known],
    ) -> [Known; 2] {
        let ty = data.results.first().map_or(Type::BOOL, |&it| function.ty(it));
        let address = |base: u64, index: usize| {
            Some(((base + ((index as u64) << 32)).into(), Basis::Address))
        };
        let first = match (data.op, args) {
            (Op::LaunchTable { index }, _) => address(TABLES, index as usize),
            (Op::Live, _) => (lane < ACTIVE_LANES).then_some((1, Basis::Nothing)),
            (Op::Aperture { space: Space::Private }, _) => Some((STACK, Basis::Address)),
            (Op::Trunc, &[pointer]) if let Some(offset) = on_stack(pointer) => {
                Some((ty.wrap(offset), Basis::Nothing))
            }
            (Op::GlobalAddress { name }, _) => {
                let index =
                    self.module.globals.iter().position(|it| it.name == function.symbol(name));
                index.and_then(|it| address(GLOBALS, it))
            }
            (Op::Load { .. }, &[Some((at, Basis::Address)), _]) => gathered(
                (0..ty.bytes())
                    .map(|byte| self.constant_byte(function, at as u64 + u64::from(byte))),
            ),
            (Op::Select | Op::Masked, &[condition, yes, no]) => match condition {
                Some((bits, basis)) => {
                    let chosen = if bits != 0 { yes } else { no };
                    let is_sure =
                        |it: &(Bits, Basis)| it.1 <= Basis::Address || basis == Basis::Nothing;
                    chosen.filter(is_sure).map(|it| (it.0, it.1.max(basis)))
                }
                None => yes.filter(|_| yes == no),
            },
            (Op::And, &[a, b]) if [a, b].map(plain).contains(&Some(0)) => Some((0, Basis::Nothing)),
            (Op::Or, &[a, b]) if [a, b].map(plain).contains(&Some(ty.mask())) => {
                Some((ty.mask(), Basis::Nothing))
            }
            (Op::LaneBit, &[Some((mask, Basis::Mask))]) => Some((mask >> lane & 1, Basis::Nothing)),
            (Op::LaneBit, &[Some((0, Basis::Nothing))]) => args[0],
            (Op::CountBelow { first }, &[Some((mask, basis))]) => {
                let count = if first == 0 { (mask & ((1 << lane) - 1)).count_ones() } else { 0 };
                let basis = match basis {
                    Basis::Nothing if mask == u32::MAX.into() => Basis::Lane,
                    Basis::Nothing if mask == 0 => basis,
                    Basis::Mask => basis,
                    _ => Basis::Position,
                };
                Some((count.into(), basis))
            }
            (
                Op::Join | Op::And | Op::Or | Op::Trunc | Op::High | Op::Zext | Op::Shl | Op::Lshr,
                _,
            ) if ty.is_int()
                && args.iter().any(|&it| it.is_none_or(|it| matches!(it.1, Basis::Partly(_)))) =>
            {
                known_bits(function, data, args)
            }
            // The other half of such a register may have been a part of anything.
            (Op::Join, &[low, high])
                if ty == Type::I32 && plain(low).is_some() != plain(high).is_some() =>
            {
                known_bits(function, data, args)
            }
            (op, _) if op.is_pure() && !ty.is_vector() && !ty.is_float() => {
                return self.evaluate(function, data, args).unwrap_or_default();
            }
            _ => None,
        };
        [first, None]
    }

    fn evaluate(&self, function: &Function, data: &InstData, args: &[Known]) -> Option<[Known; 2]> {
        let args = args.iter().copied().collect::<Option<Vec<_>>>()?;
        args.iter().all(|it| it.1 <= Basis::Address).then_some(())?;
        let (bits, bases): (Vec<Bits>, Vec<Basis>) = args.iter().copied().unzip();
        let results = eval::scalar(
            data.op,
            &function.types(&data.args),
            &function.types(&data.results),
            &bits,
        )?;
        let basis = match (data.op, &args[..]) {
            (Op::Eq | Op::Ne, [(_, Basis::Mask), (0, Basis::Nothing)]) => Basis::Nothing,
            (Op::Eq | Op::Ne, [(1.., Basis::Address), (0, Basis::Nothing)])
                if bits[0] >> 32 != 0 =>
            {
                Basis::Nothing
            }
            (
                Op::Eq | Op::Ne,
                [(_, Basis::Lane), (_, Basis::First)] | [(_, Basis::First), (_, Basis::Lane)],
            ) => Basis::Nothing,
            // The counts of both halves of a wave.
            (
                Op::Add,
                [(_, Basis::Lane), (0, Basis::Lane)] | [(0, Basis::Lane), (_, Basis::Lane)],
            ) => Basis::Lane,
            // The distance between two places in a string.
            (
                Op::Sub | Op::SubBorrow | Op::Eq | Op::Ne,
                [(_, Basis::Address), (_, Basis::Address), ..],
            ) => Basis::Nothing,
            _ => match bases.iter().copied().max().unwrap_or(Basis::Nothing) {
                Basis::Lane | Basis::First => Basis::Position,
                basis => basis,
            },
        };
        Some(results.map(|it| Some((it, basis))))
    }

    fn constant_byte(&self, function: &Function, address: u64) -> Option<(u8, Basis)> {
        let (index, offset) = ((address >> 32 & 0xff) as usize, address as u32);
        if address >> 40 == TABLES >> 40 {
            let fields = &function.kernel.as_ref()?.tables.get(index)?.fields;
            let field = fields.iter().find(|it| offset.wrapping_sub(it.offset) < it.size)?;
            let FieldContent::Constant(bits) = field.content else { return None };
            return Some((bits.checked_shr(8 * (offset - field.offset))? as u8, Basis::Nothing));
        }
        let global = self.module.globals.get(index).filter(|_| address >> 40 == GLOBALS >> 40)?;
        let is_linked = global.links.iter().any(|it| u64::from(offset).wrapping_sub(it.offset) < 8);
        (global.space == Space::Constant && u64::from(offset) < global.size && !is_linked)
            .then(|| (global.bytes.get(offset as usize).copied().unwrap_or(0), Basis::Nothing))
    }

    fn get(&self, address: u64, bytes: u32) -> Known {
        let byte = |at| {
            self.shared
                .get(&(address + u64::from(at)))
                .copied()
                .unwrap_or(Some((0, Basis::Nothing)))
        };
        gathered((0..bytes).map(byte))
    }

    fn set(&mut self, address: u64, qword: Option<Bits>) {
        self.shared.extend((address..).zip(bytes_of(qword.map(|it| (it, Basis::Nothing)), 8)));
    }

    /// Runs an op, whose operands have these copies. `None` if the way cannot be followed past it.
    pub fn step(
        &mut self,
        function: &Function,
        data: &InstData,
        copies: &[Value],
    ) -> Option<Outcome> {
        let mut results = self.compute(function, data);
        let outcome = match data.op {
            Op::Call | Op::CallIf => return None,
            Op::Fence { .. } if self.has_begun => Outcome::Goes(Answer::Unknown),
            op if crate::memory::is_access(op) => {
                self.access(function, data, copies, &mut results[0])?
            }
            _ => Outcome::Stays,
        };
        for (at, &result) in data.results.iter().enumerate() {
            let known = results.get(at).copied().unwrap_or([None; LANES]);
            self.values.insert(result, known);
            // What held at the start says nothing of a later round of a loop.
            if !self.has_begun {
                self.with_facts(function, result);
            }
        }
        Some(outcome)
    }

    fn access(
        &mut self,
        function: &Function,
        data: &InstData,
        copies: &[Value],
        result: &mut Lanes,
    ) -> Option<Outcome> {
        let args = Vec::from_iter(data.args.iter().map(|&it| self.of(function, it)));
        let (places, guards) = (args[0], args[args.len() - 1].map(plain));
        let is_load = matches!(data.op, Op::Load { .. });
        let bytes = function.ty(if is_load { data.results[0] } else { data.args[1] }).bytes();
        let space = function.ty(data.args[0]).space();
        let is_generic = space == Some(Space::Generic);
        let offsets = places.map(if is_generic { on_stack } else { plain });
        if space == Some(Space::Private) || is_generic && offsets[0].is_some() {
            for (lane, memory) in
                self.private.iter_mut().enumerate().filter(|it| guards[it.0] != Some(0))
            {
                let stored = args[1][lane]
                    .filter(|_| matches!(data.op, Op::Store { .. }) && guards[lane].is_some());
                match offsets[lane].map(|it| it as u64) {
                    Some(at) if is_load => {
                        result[lane] =
                            gathered((at..at + u64::from(bytes)).map(|it| *memory.get(&it)?));
                    }
                    Some(at) => memory.extend((at..).zip(bytes_of(stored, bytes))),
                    None if is_load => {}
                    None => memory.clear(),
                }
            }
            return Some(Outcome::Stays);
        }
        let hosts =
            places.map(|it| it.map(|it| it.0 as u64).filter(|it| (DOORBELL..END).contains(it)));
        if hosts[..ACTIVE_LANES] == [None; ACTIVE_LANES] {
            if is_generic && !is_load && guards != [Some(0); LANES] {
                self.private = Default::default();
            }
            return Some(Outcome::Stays);
        }
        (guards[ACTIVE_LANES] == Some(0) || is_load).then_some(())?;
        self.has_begun = true;
        let mut answers = Vec::new();
        for lane in 0..ACTIVE_LANES {
            if guards[lane]? == 0 {
                continue;
            }
            let (at, mut new) = (hosts[lane]?, None);
            let old = self.get(at, bytes);
            match data.op {
                Op::Atomic { .. } if at == DOORBELL && lane == 0 && guards[1]? == 0 => {
                    return self.serve(function.wave_size?);
                }
                _ if at < START => return None,
                Op::Load { .. } => {}
                Op::Store { .. } => {
                    new = Some(args[1][lane]);
                    self.stored
                        .retain(|&start, _| start + 4 <= at || at + u64::from(bytes) <= start);
                    self.stored.extend((bytes == 4).then_some((at, copies[1])));
                }
                Op::CompareSwap if plain(old)? == plain(args[1][lane])? => {
                    new = Some(args[2][lane]);
                    self.holds_packet ^= at == FREE_LIST;
                }
                _ => return None,
            }
            self.shared.extend((at..).zip(new.into_iter().flat_map(|it| bytes_of(it, bytes))));
            result[lane] = old;
            answers.push(plain(old));
        }
        // A scalar load gives its result to idle lanes too.
        result[ACTIVE_LANES] = result[0].filter(|_| guards[ACTIVE_LANES] == Some(1));
        answers.dedup();
        Some(Outcome::Goes(match answers[..] {
            [] => Answer::Bits(0),
            [Some(bits)] => Answer::Bits(bits),
            _ => Answer::Unknown,
        }))
    }

    /// Answers the one packet that is ready. All active lanes must have sent the same.
    fn serve(&mut self, wave_size: u32) -> Option<Outcome> {
        let packet = Packet(plain(self.get(READY_LIST, 8))? as u64);
        let (lanes, _) = self.get(packet.lanes(), wave_size / 8)?;
        let service = plain(self.get(packet.service(), 4))? as u64;
        (lanes == (1 << ACTIVE_LANES) - 1 && service == host_call::PRINTING).then_some(())?;
        let payloads = [0, 1].map(|lane| packet.payload(lane));
        let [descriptor, other] = payloads.map(|it| plain(self.get(it, 8)));
        let descriptor = Descriptor::new(descriptor.filter(|_| descriptor == other)? as u64);
        (descriptor.is_first == self.message.is_empty()).then_some(())?;
        for offset in (8..8 + 8 * descriptor.qwords).step_by(4) {
            let [own, other] = payloads.map(|it| {
                (self.stored.get(&(it + offset)).copied(), plain(self.get(it + offset, 4)))
            });
            let (value, bits) =
                (own.0.filter(|_| own.0 == other.0), own.1.filter(|_| own.1 == other.1));
            self.message.push((value, bits.map(|it| it as u32)));
        }
        self.set(READY_LIST, Some(0));
        self.set(packet.service(), Some(service.into()));
        let answer = (!descriptor.is_last).then_some(Descriptor::naming(1).into());
        payloads.into_iter().for_each(|it| self.set(it, answer));
        self.is_sent |= descriptor.is_last;
        Some(match descriptor.is_last {
            true => Outcome::Sends(std::mem::take(&mut self.message)),
            false => Outcome::Goes(Answer::Bits(0)),
        })
    }
}
