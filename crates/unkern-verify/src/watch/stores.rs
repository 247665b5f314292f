//! Finds which bytes a launch stores, and which of them are floats.
//!
//! Machine code stores plain words, and a buffer's declaration may be missing or say `uchar`. So
//! each two bytes of a stored value are followed back to the op that made them. Where that is a
//! load, the run carries over what was stored there before.

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_interp::wave::{Tapped, each_bit};
use unkern_interp::{Access, Memory};
use unkern_ir::{
    AtomicOp, Def, Exit, Function, Inst, MatrixElement, NarrowFloat, Op, Space, Value,
};

use super::{Ids, Site, Survey};

const MAX_VISITS: usize = 512;
const MAX_NESTING: u32 = 12;

/// What two bytes are. Of two kinds that may be stored, the later one here counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Piece {
    /// A constant, or a copy of an input.
    #[default]
    Unknown,
    Integer,
    /// The `part`th two bytes of a float. The upper two of a `float` alone are a bfloat.
    Float {
        bytes: u8,
        part: u8,
    },
}

/// Where two bytes of a stored value come from.
#[derive(Clone, Copy, Debug, Default)]
pub struct Source {
    computed: Piece,
    /// The site of a load, and which two of its bytes.
    loaded: Option<(u32, u32)>,
}

struct Tracer<'a> {
    /// For each function of the module.
    surveys: &'a [Survey<'a>],
    ids: &'a [Ids],
    /// The function that the trace is in.
    within: usize,
    /// The function of the store, and its guard.
    guard: Option<(usize, Value)>,
    seen: FxHashSet<(usize, Value, u32)>,
    found: Source,
}

fn float_piece(bytes: u32, index: u32) -> Piece {
    Piece::Float { bytes: bytes as u8, part: (index % (bytes / 2)) as u8 }
}

/// Whether a guard or a mask is only ever set where another guard is.
fn implies(function: &Function, inner: Value, outer: Value, depth: u32) -> bool {
    let passes = |&arg: &Value| implies(function, arg, outer, depth + 1);
    match function.producer(inner).filter(|_| depth < MAX_NESTING) {
        _ if inner == outer => true,
        Some((Op::LaneBit | Op::Ballot | Op::And, args)) => args.iter().any(passes),
        Some((Op::Masked, args)) if function.as_constant(args[2]) == Some(0) => passes(&args[0]),
        _ => false,
    }
}

/// For each two bytes that an op of the function `within` stores.
pub(super) fn sources(surveys: &[Survey], ids: &[Ids], within: usize, store: Inst) -> Vec<Source> {
    let function = surveys[within].function;
    let guard = surveys[within].guards.get(&store).map(|&guard| (within, guard));
    let data = &function.insts[store];
    let value = data.args[if data.op == Op::CompareSwap { 2 } else { 1 }];
    let source = |index| {
        let mut tracer = Tracer {
            surveys,
            ids,
            within,
            guard,
            seen: FxHashSet::default(),
            found: Source::default(),
        };
        tracer.trace(value, index);
        match data.op {
            Op::Atomic { operation: AtomicOp::FaddHalves } => {
                tracer.found.computed = float_piece(2, 0)
            }
            Op::Atomic { operation: AtomicOp::FaddBfloats } => {
                tracer.found.computed = float_piece(4, 1)
            }
            Op::Atomic { operation } if operation != AtomicOp::Exchange => {
                tracer.note(Piece::Integer)
            }
            _ => {}
        }
        tracer.found
    };
    (0..function.ty(value).bytes() / 2).map(source).collect()
}

impl Tracer<'_> {
    fn note(&mut self, piece: Piece) {
        self.found.computed = self.found.computed.max(piece);
    }

    fn trace_in(&mut self, function: usize, value: Option<&Value>, index: u32) {
        let caller = std::mem::replace(&mut self.within, function);
        value.inspect(|&&value| self.trace(value, index));
        self.within = caller;
    }

    fn trace(&mut self, value: Value, index: u32) {
        let (surveys, within) = (self.surveys, self.within);
        let (function, ty) = (surveys[within].function, surveys[within].function.ty(value));
        let pieces = |value: Value| function.ty(value).bytes() / 2;
        if index >= pieces(value)
            || self.seen.len() > MAX_VISITS
            || !self.seen.insert((within, value, index))
        {
            return;
        }
        let inst = match function.def(value) {
            Def::Constant(_) | Def::Undefined => return,
            _ if ty.is_float() => return self.note(float_piece(ty.element().bytes(), index)),
            Def::Parameter(block) => {
                let position = function.blocks[block].params.iter().position(|&it| it == value);
                for edge in surveys[within].cfg.incoming(block) {
                    position.inspect(|&at| self.trace(edge.args(function)[at], index));
                }
                for (caller, survey) in
                    surveys.iter().enumerate().filter(|_| block == function.entry())
                {
                    for (call, _) in survey.calls.iter().filter(|it| it.1 == function.name) {
                        let passed =
                            position.and_then(|at| survey.function.insts[*call].args.get(at + 1));
                        self.trace_in(caller, passed, index);
                    }
                }
                return;
            }
            Def::Result(inst, _) => inst,
        };
        let (op, args) = (function.insts[inst].op, &function.insts[inst].args[..]);
        let constant = |at: usize| function.as_constant(args[at]);
        let shift =
            || constant(1).filter(|count| count % 16 == 0 && *count < 64).map(|it| it as u32 / 16);
        let is_whole = ty.element_bits() >= 16;
        match op {
            Op::Call => {
                let name = surveys[within].calls.iter().find(|it| it.0 == inst).map(|it| it.1);
                let Some(callee) = surveys.iter().position(|it| Some(&*it.function.name) == name)
                else {
                    return;
                };
                let position = function.insts[inst].results.iter().position(|&it| it == value);
                for block in surveys[callee].function.blocks.values() {
                    if let Exit::Return(values) = &block.exit {
                        self.trace_in(callee, position.and_then(|at| values.get(at)), index);
                    }
                }
            }
            Op::Load { .. } => {
                self.found.loaded =
                    self.found.loaded.or(self.ids[within].get(&inst).map(|&id| (id, index)))
            }
            Op::Bitcast | Op::Trunc | Op::Zext | Op::ReadLane | Op::ReadFirstLane => {
                self.trace(args[0], index)
            }
            Op::Dpp { .. }
            | Op::Dpp8 { .. }
            | Op::Swizzle { .. }
            | Op::SwapHalves
            | Op::PermuteRow { .. } => self.trace(args[0], index),
            Op::TransposeLanes { .. } => self.trace(args[0], index),
            Op::WriteLane => args[..2].iter().for_each(|&arg| self.trace(arg, index)),
            Op::GatherLanes | Op::ScatterLanes => self.trace(args[1], index),
            Op::Masked => {
                // What an idle lane keeps may be the value of another branch, or junk.
                self.trace(args[1], index);
                let is_junk =
                    |(home, guard)| home == within && implies(function, guard, args[0], 0);
                if self.found.computed == Piece::Unknown && !self.guard.is_some_and(is_junk) {
                    self.trace(args[2], index);
                }
            }
            Op::Select => args[1..].iter().for_each(|&arg| self.trace(arg, index)),
            Op::High => self.trace(args[0], index + pieces(value)),
            Op::Join | Op::Vector if pieces(args[0]) > 0 => {
                self.trace(args[(index / pieces(args[0])) as usize], index % pieces(args[0]))
            }
            Op::Extract { index: element } => self.trace(args[0], element * pieces(value) + index),
            Op::Insert { index: element } if is_whole => match index / pieces(args[1]) == element {
                true => self.trace(args[1], index % pieces(args[1])),
                false => self.trace(args[0], index),
            },
            Op::Shl if let Some(count) = shift() => self.trace(args[0], index.wrapping_sub(count)),
            Op::Lshr | Op::Ashr if let Some(count) = shift() => self.trace(args[0], index + count),
            Op::FunnelRight if constant(2) == Some(16) && pieces(value) == 2 => {
                self.trace(args[1 - index as usize], 1 - index)
            }
            Op::And
                if (0..2)
                    .filter_map(constant)
                    .any(|mask| (mask >> (16 * (index % 8))) as u16 == 0) => {}
            // Signs are changed, halves are packed and bfloats are rounded with these.
            Op::And | Op::Or | Op::Xor | Op::Add => {
                args.iter().for_each(|&arg| self.trace(arg, index));
                if op == Op::Add {
                    self.note(Piece::Integer);
                }
            }
            Op::NarrowCode { format: NarrowFloat::Bf16 } if index > 0 => {}
            Op::NarrowCode { format: NarrowFloat::Bf16 } => self.note(float_piece(4, 1)),
            Op::ScaledMatrixProduct { .. } => self.note(float_piece(4, index)),
            Op::MatrixProduct { total, .. } | Op::SparseMatrixProduct { total, .. } => {
                self.note(match total {
                    MatrixElement::F16 => float_piece(2, index),
                    MatrixElement::Bf16 => float_piece(4, 1),
                    MatrixElement::F32 => float_piece(4, index),
                    MatrixElement::F64 => float_piece(8, index),
                    _ => Piece::Integer,
                })
            }
            _ => self.note(Piece::Integer),
        }
    }
}

/// What was stored in one object. Both lists are empty if nothing was.
#[derive(Clone, Default)]
pub struct Stored {
    pub bytes: Vec<bool>,
    /// For each two bytes.
    pub pieces: Vec<Piece>,
    /// Whether a float has been stored at an odd offset, where it has no pieces.
    pub has_skewed_floats: bool,
}

/// Follows the loads and stores of a launch.
pub struct StoreRecorder<'a> {
    sites: &'a [Site],
    /// The address and the size of each object that is followed, in ascending order.
    objects: Vec<(u64, usize)>,
    pub stored: Vec<Stored>,
    /// The pieces in local and private memory, whichever work-item put them there.
    staged: FxHashMap<(Option<Space>, u64), Piece>,
    /// For each site, what it loaded last.
    loaded: Vec<Vec<Piece>>,
}

impl<'a> StoreRecorder<'a> {
    pub fn new(sites: &'a [Site], memory: &Memory) -> Self {
        let objects: Vec<_> =
            memory.objects().iter().map(|it| (it.address, it.bytes().len())).collect();
        let (stored, loaded) =
            (vec![Stored::default(); objects.len()], vec![Vec::new(); sites.len()]);
        Self { sites, objects, stored, staged: FxHashMap::default(), loaded }
    }

    /// The object that holds some bytes, and their offset in it.
    fn locate(&self, space: Option<Space>, address: u64, bytes: u32) -> Option<(usize, usize)> {
        (!matches!(space, Some(Space::Local | Space::Private))).then_some(())?;
        let index = self.objects.partition_point(|object| object.0 <= address).checked_sub(1)?;
        let offset = usize::try_from(address - self.objects[index].0).ok()?;
        (offset.checked_add(bytes as usize)? <= self.objects[index].1).then_some((index, offset))
    }

    fn piece_at(&self, space: Option<Space>, address: u64) -> Piece {
        match self.locate(space, address, 2) {
            Some((index, offset)) => self.stored[index].pieces.get(offset / 2),
            None => self.staged.get(&(space, address)),
        }
        .copied()
        .unwrap_or_default()
    }

    /// Some ops store without a site, as a copy of a struct does.
    pub fn accessed(&mut self, access: &Access) {
        if access.is_write
            && let Some((index, offset)) =
                self.locate(Some(access.space), access.address, access.bytes)
        {
            self.mark(index, offset..offset + access.bytes as usize);
        }
    }

    fn mark(&mut self, index: usize, range: std::ops::Range<usize>) -> &mut Stored {
        let (stored, size) = (&mut self.stored[index], self.objects[index].1);
        if stored.bytes.is_empty() {
            stored.bytes = vec![false; size];
            stored.pieces = vec![Piece::Unknown; size.div_ceil(2)];
        }
        stored.bytes[range].fill(true);
        stored
    }

    pub fn tapped(&mut self, op: &Tapped) {
        let (pointer, sites) = (op.operand(0, 0), self.sites);
        let space = pointer.ty.space();
        match &sites[op.id as usize] {
            Site::Load { bytes } => {
                let address = pointer.get(op.lanes.trailing_zeros() as usize);
                let piece = |at| self.piece_at(space, address.wrapping_add(2 * u64::from(at)));
                self.loaded[op.id as usize] = (0..bytes / 2).map(piece).collect();
            }
            Site::Store { bytes, sources } => {
                let resolve = |source: &Source| {
                    let loaded = source
                        .loaded
                        .and_then(|(id, at)| self.loaded[id as usize].get(at as usize));
                    source.computed.max(loaded.copied().unwrap_or_default())
                };
                let pieces: Vec<Piece> = sources.iter().map(resolve).collect();
                each_bit(op.lanes)
                    .for_each(|lane| self.store(space, pointer.get(lane), *bytes, &pieces));
            }
            Site::Decision(_) => {}
        }
    }

    fn store(&mut self, space: Option<Space>, address: u64, bytes: u32, pieces: &[Piece]) {
        let Some((index, offset)) = self.locate(space, address, bytes) else {
            let places = (0..).map(|at: u64| (space, address.wrapping_add(2 * at)));
            return self.staged.extend(places.zip(pieces.iter().copied()));
        };
        let end = offset + bytes as usize;
        let stored = self.mark(index, offset..end);
        stored.has_skewed_floats |= offset % 2 == 1 && pieces.iter().any(|&it| it > Piece::Integer);
        let places = &mut stored.pieces[offset / 2..end.div_ceil(2)];
        if places.len() == pieces.len() {
            places.copy_from_slice(pieces)
        } else {
            places.fill(Piece::Unknown)
        }
    }
}
