//! Follows the few register values that decide what an instruction means: addresses made from the
//! program counter, the return address and the scratch descriptor.

use rustc_hash::FxHashSet;
use unkern_container::{CodeObject, RelocationKind};

use super::control::{MODE, hardware_field};
use super::convention::Sgprs;
use super::mode::Mode;
use super::variable::{self, M0, SCC, SGPR_COUNT, Variable};
use crate::{Encoding, Feature, Field, Generation, Instruction, Operand, Register, RegisterFile};

/// Where the calling convention keeps the return address.
pub const RETURN_ADDRESS: Variable = 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Half {
    Low,
    High,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fact {
    Counter(u64, Half),
    Address(u64, Half),
    /// The carry of moving the program counter to this address.
    Carry {
        counter: u64,
        address: u64,
    },
    ReturnAddress(Half),
    /// One dword of the private segment buffer.
    Scratch(u32),
    WaveOffset,
    Literal(u32),
    /// A constant that fits a field of `MODE`, and has been spilled to a lane. Only `s_setreg` trusts it.
    SpilledMode(u8),
    /// The top half of a dword whose low half is not known.
    Top(u16),
}

impl Fact {
    fn literal(self) -> Option<u32> {
        if let Self::Literal(bits) = self { Some(bits) } else { None }
    }

    fn top(self) -> Option<u16> {
        if let Self::Top(top) = self { Some(top) } else { Some((self.literal()? >> 16) as u16) }
    }
}

/// What is known of a buffer descriptor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Descriptor {
    /// The half dword above the address.
    pub top: Option<u16>,
    pub size: Option<u32>,
    /// The fourth dword.
    pub control: Option<u32>,
}

/// What the facts say about one instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Note {
    Plain,
    /// It computes an address in the image, or one half of it.
    Address(u64, Option<Half>),
    /// It accesses scratch memory through a buffer descriptor.
    Scratch,
    /// It moves that descriptor to this wave's part of scratch memory.
    AddsWaveOffset,
    /// It takes the wave's offset as data.
    ReadsWaveOffset,
    /// It goes through another buffer descriptor.
    Buffer(Descriptor),
    /// Its `Src2` holds this constant.
    Selector(u32),
    /// It accesses local memory while `m0` allows only so many bytes.
    Limit(u32),
    /// It goes to this address.
    Target(u64),
    Return,
    /// It depends on something that is not known.
    Unknown,
}

/// The operands that `s_set_gpr_idx_on` has made relative, a bit for each; `None` if paths disagree.
pub type Indexing = Option<u8>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Scalar(Variable),
    Lane(Variable, u8),
    /// One lane of a vector register that has been spilled in turn.
    Spilled(Slot, u8),
}

/// A dword of scratch memory: the register that its address counts from, and its offset.
type Slot = (Option<Variable>, i64);

impl Place {
    /// The register whose change makes a fact about this place untrue.
    fn register(self) -> Option<Variable> {
        match self {
            Self::Scalar(variable) | Self::Lane(variable, _) => Some(variable),
            Self::Spilled((base, _), _) => base,
        }
    }
}

#[derive(Clone)]
pub struct Facts {
    known: Vec<(Place, Fact)>,
    pub indexing: Indexing,
    pub mode: Mode,
    /// What `s_set_vgpr_msb` has set; `None` if that is not known.
    pub banks: Option<u8>,
}

/// Addresses that are used in a way that the facts do not follow, and so need a real value.
pub type Escaped = FxHashSet<u64>;

fn escape(fact: Fact, escaped: &mut Escaped) {
    if let Fact::Counter(address, _) | Fact::Address(address, _) = fact {
        escaped.insert(address);
    }
}

impl Facts {
    pub fn new(known: impl IntoIterator<Item = (Variable, Fact)>, mode: Mode) -> Self {
        let known =
            known.into_iter().map(|(variable, fact)| (Place::Scalar(variable), fact)).collect();
        Self { known, indexing: Some(0), mode, banks: Some(0) }
    }

    /// Keeps what both say, and tells whether that is less than before.
    pub fn meet(&mut self, other: &Self, escaped: &mut Escaped) -> bool {
        let before = (self.known.len(), self.indexing, self.mode, self.banks);
        for entry in other.known.iter().filter(|entry| !self.known.contains(entry)) {
            escape(entry.1, escaped);
        }
        self.forget(escaped, |entry| !other.known.contains(entry));
        self.indexing = self.indexing.filter(|_| self.indexing == other.indexing);
        self.banks = self.banks.filter(|_| self.banks == other.banks);
        self.mode.meet(other.mode);
        before != (self.known.len(), self.indexing, self.mode, self.banks)
    }

    fn forget(&mut self, escaped: &mut Escaped, is_lost: impl Fn(&(Place, Fact)) -> bool) {
        self.known.extract_if(.., |entry| is_lost(entry)).for_each(|lost| escape(lost.1, escaped));
    }

    fn get(&self, place: Place) -> Option<Fact> {
        self.known.iter().find(|entry| entry.0 == place).map(|entry| entry.1)
    }

    fn set(&mut self, place: Place, fact: Option<Fact>) {
        self.known.retain(|entry| entry.0 != place);
        self.known.extend(fact.map(|fact| (place, fact)));
    }

    fn of(&self, instruction: &Instruction, field: Field, dword: u32) -> Option<Fact> {
        self.get(Place::Scalar(variable::of(instruction.register(field)?, dword)?))
    }

    fn pair(&self, instruction: &Instruction, field: Field) -> [Option<Fact>; 2] {
        [0, 1].map(|dword| self.of(instruction, field, dword))
    }

    fn address_in(&self, instruction: &Instruction, field: Field) -> Option<u64> {
        let Some(Fact::Address(address, _)) = self.of(instruction, field, 0) else { return None };
        (self.pair(instruction, field) == halves(Fact::Address, address)).then_some(address)
    }

    pub fn lacks_scratch(&self) -> bool {
        (0..4).any(|dword| {
            self.get(Place::Scalar(dword)).is_some_and(|it| it != Fact::Scratch(dword))
        })
    }

    /// Drops the facts about the registers that a callee spoils, and gives those that still have one.
    pub fn spoil(&mut self, spoiled: Sgprs) -> Sgprs {
        let bit =
            |place| if let Place::Scalar(sgpr @ ..SGPR_COUNT) = place { 1 << sgpr } else { 0 };
        self.known.retain(|entry| bit(entry.0) & spoiled == 0);
        self.known.iter().fold(0, |all, entry| all | bit(entry.0))
    }

    /// Moves past one instruction.
    pub fn step(
        &mut self,
        object: &CodeObject,
        instruction: &Instruction,
        address: u64,
        escaped: &mut Escaped,
    ) -> Note {
        let before = super::skip::may_skip(self.mode, instruction).then(|| self.clone());
        let note = self.execute(object, instruction, address, escaped);
        if let Some(before) = before {
            self.meet(&before, escaped);
        }
        note
    }

    fn execute(
        &mut self,
        object: &CodeObject,
        instruction: &Instruction,
        address: u64,
        escaped: &mut Escaped,
    ) -> Note {
        let followed = relocated(object, instruction, address)
            .or_else(|| self.follow(object, instruction, address));
        let Followed { note, results, carry } = followed.unwrap_or_else(|| {
            self.escape_operands(instruction, escaped);
            Followed::new(self.note(instruction), [None; 2])
        });
        let has_unknown_registers =
            instruction.overruns || self.banks.is_none() && !instruction.encoding().is_scalar();
        let note = if has_unknown_registers { Note::Unknown } else { note };
        self.change_mode(instruction);
        let spilled = self.spill(instruction, note);
        self.overwrite(instruction, escaped);
        self.known.extend(spilled);
        if let Some(register) = instruction.register(Field::Sdst) {
            let places = variable::all_of(register).map(Place::Scalar);
            self.known.extend(places.zip(results).filter_map(|(place, fact)| Some((place, fact?))));
        }
        self.known.extend(carry.map(|carry| (Place::Scalar(SCC), carry)));
        note
    }

    fn change_mode(&mut self, instruction: &Instruction) {
        let immediate = |field| instruction.immediate(field).map(|bits| bits as u32);
        let (offset, width, bits) = match instruction.operation() {
            "s_round_mode" => (0, 4, immediate(Field::Simm16)),
            "s_denorm_mode" => (4, 4, immediate(Field::Simm16)),
            "s_setvskip" => {
                let is_off = instruction.operand(Field::Src0) == Some(Operand::Inline(0));
                return self.mode.set(Mode::SKIPS, is_off.then_some(0));
            }
            "s_set_vgpr_msb" => {
                return self.banks = immediate(Field::Simm16).map(|bits| bits as u8);
            }
            "s_setreg_b32" | "s_setreg_imm32_b32"
                if let Some((MODE, offset, width)) = hardware_field(instruction) =>
            {
                // Whichever field it names, a constant's bits 19:12 go there, the destination's first.
                if instruction.target().has(Feature::Gfx1250Instructions) {
                    let set =
                        immediate(Field::Imm).map(|bits| ((bits >> 12) as u8).rotate_right(2));
                    self.banks =
                        set.or(self.banks.filter(|_| offset >= 20 || offset + width <= 12));
                }
                let held = || match self.of(instruction, Field::Sdst, 0)? {
                    Fact::SpilledMode(bits) => Some(bits.into()),
                    fact => fact.literal(),
                };
                (offset, width, immediate(Field::Imm).or_else(held))
            }
            _ => return,
        };
        let mask = ((1_u64 << width) - 1) << offset;
        self.mode.set(mask as u32, bits.map(|bits| bits << offset));
    }

    fn escape_operands(&self, instruction: &Instruction, escaped: &mut Escaped) {
        if self.known.iter().any(|entry| matches!(entry.1, Fact::Counter(..) | Fact::Address(..))) {
            let read = instruction.reads().flat_map(variable::all_of);
            read.filter_map(|variable| self.get(Place::Scalar(variable)))
                .for_each(|fact| escape(fact, escaped));
        }
    }

    fn note(&self, instruction: &Instruction) -> Note {
        let is_scratch =
            |dword| self.of(instruction, Field::Srsrc, dword) == Some(Fact::Scratch(dword));
        if instruction.operation() == "v_perm_b32"
            && let Some(Fact::Literal(selector)) = self.of(instruction, Field::Src2, 0)
        {
            Note::Selector(selector)
        } else if instruction.operation().starts_with("buffer_") && (0..4).all(is_scratch) {
            Note::Scratch
        } else if instruction.encoding() == Encoding::Ds
            && instruction.target().generation() <= Generation::Gfx8
            && let Some(Fact::Literal(limit)) = self.get(Place::Scalar(M0))
            && limit < instruction.target().local_bytes()
        {
            Note::Limit(limit)
        } else if let Some(field) = descriptor_field(instruction) {
            let fact = |dword| self.of(instruction, field, dword);
            let [size, control] = [2, 3].map(|dword| fact(dword).and_then(Fact::literal));
            Note::Buffer(Descriptor { top: fact(1).and_then(Fact::top), size, control })
        } else if self.reads_wave_offset(instruction) {
            Note::ReadsWaveOffset
        } else {
            Note::Plain
        }
    }

    /// A sum of it and another register sets up `flat_scratch`.
    fn reads_wave_offset(&self, instruction: &Instruction) -> bool {
        let holds = |field| self.of(instruction, field, 0) == Some(Fact::WaveOffset);
        self.known.iter().any(|entry| entry.1 == Fact::WaveOffset)
            && instruction.operation() != "s_add_u32"
            && [Field::Src0, Field::Src1, Field::Src2].into_iter().any(holds)
    }

    /// What an instruction makes of the facts, if it is one of those that carry them.
    fn follow(&self, object: &CodeObject, instruction: &Instruction, at: u64) -> Option<Followed> {
        let plain = |results| Some(Followed::new(Note::Plain, results));
        let constant = |field| instruction.operand(field)?.constant();
        let is_unknown = |field| self.of(instruction, field, 0).is_none();
        match instruction.operation() {
            "s_getpc_b64" => {
                let next = at + u64::from(instruction.size());
                Some(Followed::new(Note::Address(next, None), halves(Fact::Counter, next)))
            }
            "s_mov_b32" if let Some(bits) = constant(Field::Src0) => {
                plain([Some(Fact::Literal(bits as u32)), None])
            }
            "s_getreg_b32" => {
                let (field, target) = (hardware_field(instruction)?, instruction.target());
                plain([Some(Fact::Literal(self.mode.field(field, target.generation())?)), None])
            }
            "s_movk_i32" => {
                plain([Some(Fact::Literal(instruction.immediate(Field::Simm16)? as u32)), None])
            }
            "s_and_b32" if constant(Field::Src1) == Some(0xffff) && is_unknown(Field::Src0) => {
                plain([Some(Fact::Top(0)), None])
            }
            "s_or_b32" => {
                let top = self.of(instruction, Field::Src0, 0)?.top()?;
                plain([Some(Fact::Top(top | (constant(Field::Src1)? >> 16) as u16)), None])
            }
            "s_bitset1_b32" => {
                let top = self.of(instruction, Field::Sdst, 0)?.top()?;
                plain([
                    Some(Fact::Top(top | (1_u32 << (constant(Field::Src0)? & 31) >> 16) as u16)),
                    None,
                ])
            }
            "s_mov_b32" | "s_mov_b64" => plain(self.pair(instruction, Field::Src0)),
            "s_sext_i32_i16" => {
                let fact = self.of(instruction, Field::Src0, 0);
                plain([
                    Some(fact.filter(|fact| matches!(fact, Fact::Counter(_, Half::High)))?),
                    None,
                ])
            }
            "s_add_u32" | "s_addc_u32" | "s_add_u64" => self
                .sum(instruction, Field::Src0, Field::Src1)
                .or_else(|| self.sum(instruction, Field::Src1, Field::Src0)),
            "s_sub_u32" | "s_subb_u32" => self.sum(instruction, Field::Src0, Field::Src1),
            "s_load_dwordx2" => {
                let is_null = |it: Register| it.file == RegisterFile::Null;
                instruction.register(Field::Soffset).is_none_or(is_null).then_some(())?;
                let offset = instruction.immediate(Field::Offset).unwrap_or(0);
                let slot = self.address_in(instruction, Field::Sbase)?.wrapping_add_signed(offset);
                is_in_offset_table(object, slot).then_some(())?;
                Some(Followed::address(object.image.pointer_at(slot)?))
            }
            "s_setpc_b64" | "s_swappc_b64" => {
                let returning = [Half::Low, Half::High].map(|half| Some(Fact::ReturnAddress(half)));
                let note = match self.address_in(instruction, Field::Src0) {
                    Some(target) => Note::Target(target),
                    None if self.pair(instruction, Field::Src0) == returning => Note::Return,
                    None => return None,
                };
                Some(Followed::new(note, [None; 2]))
            }
            _ => None,
        }
    }

    fn sum(&self, instruction: &Instruction, base: Field, addend: Field) -> Option<Followed> {
        let operation = instruction.operation();
        let constant = instruction.operand(addend)?.constant();
        let sign = if operation.starts_with("s_sub") { -1 } else { 1 };
        let moved = |counter: u64| {
            Some(counter.wrapping_add_signed(sign * i64::from(constant? as u32 as i32)))
        };
        let kept = |note, fact| Some(Followed::new(note, [Some(fact), None]));
        match (operation, self.of(instruction, base, 0)?) {
            ("s_add_u64", Fact::Counter(counter, _)) => {
                (self.pair(instruction, base) == halves(Fact::Counter, counter)).then_some(())?;
                Some(Followed::address(counter.wrapping_add(constant?)))
            }
            // An image is far smaller than 2 GiB, so the low half of the distance tells the target.
            ("s_add_u32" | "s_sub_u32", Fact::Counter(counter, Half::Low)) => {
                let address = moved(counter)?;
                let carry = Some(Fact::Carry { counter, address });
                Some(Followed { carry, ..Followed::half(address, Half::Low) })
            }
            ("s_addc_u32" | "s_subb_u32", Fact::Counter(pc, Half::High)) => {
                let Fact::Carry { counter, address } = self.get(Place::Scalar(SCC))? else {
                    return None;
                };
                let distance = (address.wrapping_sub(counter) as i64).wrapping_mul(sign);
                (pc == counter && constant? as u32 == (distance >> 32) as u32)
                    .then(|| Followed::half(address, Half::High))
            }
            ("s_add_u32", fact @ Fact::Scratch(0))
                if self.of(instruction, addend, 0) == Some(Fact::WaveOffset) =>
            {
                kept(Note::AddsWaveOffset, fact)
            }
            // A stack pointer of old compilers.
            ("s_add_u32" | "s_sub_u32", fact @ Fact::WaveOffset) if constant.is_some() => {
                kept(Note::Plain, fact)
            }
            ("s_addc_u32", fact @ Fact::Scratch(1)) if constant == Some(0) => {
                kept(Note::Plain, fact)
            }
            _ => None,
        }
    }

    /// The facts that a spill or a reload of whole vector registers copies. Only spills touch the
    /// slots that compilers keep for them, so other stores leave these facts alone.
    fn spill(&mut self, instruction: &Instruction, note: Note) -> Vec<(Place, Fact)> {
        let mut copied = Vec::new();
        if let Some((source, destination)) = copied_register(instruction) {
            copied.extend(self.known.iter().filter_map(|&(place, fact)| match place {
                Place::Lane(from, lane) if from == source => {
                    Some((Place::Lane(destination, lane), fact))
                }
                _ => None,
            }));
        }
        let Some((base, offset)) = fixed_slot(instruction, note) else { return copied };
        let is_whole = instruction.operation().contains("_dword");
        let registers = |field| instruction.register(field).into_iter().flat_map(variable::all_of);
        let slots = (offset..).step_by(4).map(|offset| (base, offset));
        for (variable, slot) in registers(Field::Vdata).zip(slots.clone()) {
            self.known.retain(|entry| !matches!(entry.0, Place::Spilled(at, _) if at == slot));
            copied.extend(self.known.iter().filter_map(|&(place, fact)| match place {
                Place::Lane(from, lane) if from == variable && is_whole => {
                    Some((Place::Spilled(slot, lane), fact))
                }
                _ => None,
            }));
        }
        for (variable, slot) in registers(Field::Vdst).zip(slots) {
            copied.extend(self.known.iter().filter_map(|&(place, fact)| match place {
                Place::Spilled(from, lane) if from == slot && is_whole => {
                    Some((Place::Lane(variable, lane), fact))
                }
                _ => None,
            }));
        }
        copied
    }

    /// Drops the facts about what an instruction writes, and follows spills to lanes.
    fn overwrite(&mut self, instruction: &Instruction, escaped: &mut Escaped) {
        let operation = instruction.operation();
        let named = |field| variable::of(instruction.register(field)?, 0);
        let lane = |field| {
            let lane = instruction.operand(Field::Src1)?.constant();
            let lane = lane.filter(|&lane| lane < instruction.target().wave_size().into())?;
            Some(Place::Lane(named(field)?, lane as u8))
        };
        if operation == "v_writelane_b32"
            && let Some(lane) = lane(Field::Vdst)
        {
            let fact = self.of(instruction, Field::Src0, 0);
            let fact = match fact {
                Some(Fact::Literal(bits @ 0..4)) => Some(Fact::SpilledMode(bits as u8)),
                _ => fact.filter(|fact| fact.top().is_none()),
            };
            return self.set(lane, fact);
        }
        let reloaded = (operation == "v_readlane_b32")
            .then(|| Some((Place::Scalar(named(Field::Vdst)?), self.get(lane(Field::Src0)?)?)));
        if !self.known.is_empty() || self.indexing != Some(0) {
            instruction.writes().flat_map(variable::all_of).for_each(|variable| {
                if self.known.iter().any(|entry| entry.0.register() == Some(variable)) {
                    self.known.retain(|entry| entry.0.register() != Some(variable));
                }
                if variable == M0 && self.indexing != Some(0) && operation != "s_set_gpr_idx_idx" {
                    self.indexing = None;
                }
            });
        }
        self.known.extend(reloaded.flatten());
        match operation {
            "s_set_gpr_idx_on" => {
                self.indexing = instruction.immediate(Field::Src1).map(|mode| mode as u8 & 15);
            }
            "s_set_gpr_idx_off" => self.indexing = Some(0),
            "s_set_gpr_idx_mode" => self.indexing = None,
            // The jump has used the address up.
            "s_setpc_b64" => {
                let target = instruction.register(Field::Src0);
                target
                    .into_iter()
                    .flat_map(variable::all_of)
                    .for_each(|v| self.set(Place::Scalar(v), None));
            }
            // These are for arguments and results. The routine drops what else the callee spoils.
            "s_swappc_b64" | "s_call_b64" => {
                self.forget(escaped, |entry| {
                    matches!(
                        *entry,
                        (Place::Scalar(..RETURN_ADDRESS | M0), Fact::Literal(_) | Fact::Top(_))
                            | (Place::Scalar(_) | Place::Lane(..), Fact::SpilledMode(_))
                    )
                });
            }
            "s_movreld_b32" | "s_movreld_b64" | "s_movrelsd_2_b32" => {
                self.forget(escaped, |entry| {
                    matches!(
                        entry.1,
                        Fact::Literal(_) | Fact::SpilledMode(_) | Fact::Top(_) | Fact::Address(..)
                    )
                });
            }
            _ => {}
        }
    }
}

struct Followed {
    note: Note,
    /// For the dwords of `Sdst`.
    results: [Option<Fact>; 2],
    carry: Option<Fact>,
}

impl Followed {
    fn new(note: Note, results: [Option<Fact>; 2]) -> Self {
        Self { note, results, carry: None }
    }

    fn address(address: u64) -> Self {
        Self::new(Note::Address(address, None), halves(Fact::Address, address))
    }

    fn half(address: u64, half: Half) -> Self {
        Self::new(Note::Address(address, Some(half)), [Some(Fact::Address(address, half)), None])
    }
}

fn halves(fact: fn(u64, Half) -> Fact, address: u64) -> [Option<Fact>; 2] {
    [Half::Low, Half::High].map(|half| Some(fact(address, half)))
}

/// The operand that holds an instruction's buffer descriptor.
pub fn descriptor_field(instruction: &Instruction) -> Option<Field> {
    match instruction.encoding() {
        Encoding::Mubuf | Encoding::Mtbuf => Some(Field::Srsrc),
        Encoding::Smem if instruction.operation().starts_with("s_buffer") => Some(Field::Sbase),
        _ => None,
    }
}

/// The source and the destination of a plain copy between vector registers.
fn copied_register(instruction: &Instruction) -> Option<(Variable, Variable)> {
    let operation = instruction.operation();
    let is_move = operation == "v_mov_b32" && instruction.encoding() == Encoding::Vop1;
    (is_move || operation.starts_with("v_accvgpr")).then_some(())?;
    let named = |field| variable::of(instruction.register(field)?, 0);
    named(Field::Src0).zip(named(Field::Vdst))
}

/// The slot that a scratch access starts at, if that is the same in all lanes.
fn fixed_slot(instruction: &Instruction, note: Note) -> Option<Slot> {
    let field = match instruction.encoding() {
        Encoding::Scratch => Field::Saddr,
        _ if note == Note::Scratch => Field::Soffset,
        _ => return None,
    };
    instruction.operand(Field::Vaddr).is_none().then_some(())?;
    let base = match instruction.operand(field) {
        None | Some(Operand::Inline(0)) => None,
        Some(operand) => variable::of(operand.register()?, 0),
    };
    Some((base, instruction.immediate(Field::Offset).unwrap_or(0)))
}

pub fn is_in_offset_table(object: &CodeObject, address: u64) -> bool {
    object.section_at(address).is_some_and(|section| section.name == ".got")
}

/// An instruction whose literal depends on where the image is loaded, or on another file.
fn relocated(object: &CodeObject, instruction: &Instruction, at: u64) -> Option<Followed> {
    let relocation = object.image.relocations_in(at, instruction.size().into()).first()?;
    let unknown = Followed::new(Note::Unknown, [None; 2]);
    let half = match relocation.kind {
        _ if relocation.undefined.is_some() => return Some(unknown),
        RelocationKind::AbsoluteLow => Half::Low,
        RelocationKind::AbsoluteHigh => Half::High,
        RelocationKind::Absolute64 => return Some(unknown),
        _ => return None,
    };
    let is_move = instruction.operation() == "s_mov_b32";
    Some(if is_move { Followed::half(relocation.target, half) } else { unknown })
}
