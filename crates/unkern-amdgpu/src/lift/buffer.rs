//! Accesses through a buffer descriptor, other than that of scratch memory.
//!
//! A descriptor is four values like any others. What is not known of it here becomes a test, under
//! which an opaque op stands for the cases without semantics. The passes fold that test where they can.

use unkern_ir::{Build, Emit, Space, Type, Value};

use super::facts::{Descriptor, descriptor_field};
use super::lifter::Lifter;
use super::memory::{Access, Bounds, aligned_offset};
use super::operands::number;
use crate::{Encoding, Feature, Field, Generation, Instruction, Register};

/// In the top half of a descriptor's second dword. The bits above switch swizzling on.
const STRIDE_BITS: u32 = 0x3fff;
/// In its fourth dword: each lane's number is added to the index.
const ADD_LANE: u32 = 1 << 23;
/// Also there, two bits for the number of records that swizzling interleaves.
const GROUP_SHIFT: u32 = 21;
/// At its start, three bits say what each component reads: here x, y, z and w.
const IN_ORDER: u32 = 0o7654;
/// From gfx10 on, two bits that say what is checked against the size.
const CHECK_SHIFT: u32 = 28;
const CHECKS_RECORD: u32 = 0;
const CHECKS_INDEX: u32 = 1;
const CHECKS_BYTES: u32 = 3;

const UNKNOWN_LAYOUT: &str = "buffer_access by a descriptor whose layout is not known";

/// Records of a swizzled buffer lie in groups, each of which takes an element from all in turn.
#[derive(Clone, Copy)]
pub struct Swizzle {
    /// The offset of the access in its record.
    pub within: Value,
    pub element: u32,
    pub group: u32,
}

/// The parts of an access that the range check looks at.
#[derive(Clone, Copy)]
struct Place {
    index: Option<Value>,
    stride: Value,
    /// The vector offset and the instruction's, which wrap round together.
    within: Value,
    scalar: Option<Value>,
    size: Value,
}

impl Lifter<'_> {
    /// `None` if what is known of the descriptor shows a case without semantics.
    pub fn buffer_access(
        &mut self,
        instruction: &Instruction,
        known: Descriptor,
    ) -> Option<Access> {
        let descriptor = instruction.register(descriptor_field(instruction)?)?;
        let mut dword = |index| self.read_dword(descriptor, index, false);
        let [low, upper, size, control] = [dword(0)?, dword(1)?, dword(2)?, dword(3)?];
        let is_set = |field| number(instruction, field) != 0;
        let scalar =
            self.term(instruction, Field::Soffset)?.map(|it| self.aligned(instruction, it));
        let has_address = instruction.operand(Field::Vaddr).is_some();
        let is_whole_memory = self.target.generation() < Generation::Gfx8
            && known.size == Some(u32::MAX)
            && known.control.is_some_and(|it| self.is_plain(it));
        if is_set(Field::Addr64) || is_whole_memory && !has_address {
            return self.whole_memory_access(instruction, known, descriptor, scalar);
        }
        let adds_lane = known.control.is_some_and(|it| it & ADD_LANE != 0);
        let (high, flags) = self.descriptor_parts(is_set(Field::Idxen) || adds_lane, upper);
        let flags = known.top.map_or(flags, |top| self.word(top.into()));
        let control = known.control.map_or(control, |bits| self.word(bits));
        let pointer = self.join(low, high);
        let (pointer, offset) = (self.aligned(instruction, pointer), aligned_offset(instruction));
        let mut access = self.plain_access(instruction, Space::Global, pointer, offset);
        let [index, vector] = self.index_and_offset(instruction)?;
        let within = vector.unwrap_or_else(|| self.word(0));
        let (within, stride) =
            (self.plus(within, offset), self.and_with(flags, STRIDE_BITS.into()));
        let mut place = Place { index, stride, within, scalar, size };
        if instruction.encoding() == Encoding::Smem {
            // A scalar access only looks at the address, the stride and the size.
            self.expect_zero(access, stride)?;
            access.bounds = Some(self.byte_bounds(place));
        } else {
            let mut is_bound = None;
            if index.is_none() && adds_lane {
                self.index_by_lane(instruction, &mut place, known.control?)?;
            } else {
                // Code switches a descriptor off by clearing its format. Then nothing is in range.
                let format = self.and_with(control, self.format_bits().into());
                match self.known(format) {
                    Some(0) if !adds_lane => {
                        return Some(Access { is_inside: Some(self.boolean(false)), ..access });
                    }
                    Some(_) => {}
                    None => is_bound = Some(self.differs(format, 0)),
                }
                let adds_lane = self.and_with(control, ADD_LANE.into());
                self.expect_zero(access, adds_lane)?;
                access.when = is_bound.map_or(access.when, |it| self.and(access.when, it));
            }
            access.swizzle = self.swizzle_of(access, place, flags, control)?;
            self.check_range(&mut access, place, control)?;
            access.is_inside =
                [access.is_inside, is_bound].into_iter().flatten().reduce(|a, b| self.and(a, b));
        }
        if let Some(swizzle) = access.swizzle {
            let start = self.start_of_swizzled(place.index?, place.stride, swizzle);
            let base = self.moved(pointer, [scalar, Some(start)]);
            return Some(Access { base, offset: 0, ..access });
        }
        let record = place.index.map(|index| self.wide_product(index, place.stride));
        access.base = self.moved(pointer, [scalar, record]);
        if vector.is_some() {
            (access.base, access.offset) = (self.moved(access.base, [Some(within), None]), 0);
        }
        Some(access)
    }

    /// The vector operands that an access has.
    pub fn index_and_offset(&mut self, instruction: &Instruction) -> Option<[Option<Value>; 2]> {
        let is_set = |field| number(instruction, field) != 0;
        let mut vector = |field, dword| match is_set(field) {
            true => self.read_dword(instruction.register(Field::Vaddr)?, dword, false).map(Some),
            false => Some(None),
        };
        Some([vector(Field::Idxen, 0)?, vector(Field::Offen, is_set(Field::Idxen).into())?])
    }

    /// These stand in for the global instructions that gfx6 lacks. The descriptor starts with a
    /// whole pointer, whose top bits are zero.
    fn whole_memory_access(
        &mut self,
        instruction: &Instruction,
        known: Descriptor,
        descriptor: Register,
        scalar: Option<Value>,
    ) -> Option<Access> {
        let is_plain = known.top.is_none_or(|top| top == 0)
            && known.control.is_none_or(|it| self.is_plain(it));
        let vector = self.term(instruction, Field::Vaddr).filter(|_| is_plain)?;
        let pointer = self.read(Register { dwords: 2, ..descriptor })?;
        let pointer = self.aligned(instruction, pointer);
        let base = self.moved(pointer, [vector, scalar]);
        Some(self.plain_access(instruction, Space::Global, base, aligned_offset(instruction)))
    }

    /// The bits of the fourth dword without which the buffer is not bound.
    fn format_bits(&self) -> u32 {
        match self.target.generation() {
            Generation::Gfx10 => 0x7f << 12,
            Generation::Gfx11 | Generation::Gfx12 => 0x3f << 12,
            _ => 0xf << 15,
        }
    }

    fn is_plain(&self, control: u32) -> bool {
        control & ADD_LANE == 0 && control & self.format_bits() != 0
    }

    pub fn expect_zero(&mut self, access: Access, bits: Value) -> Option<()> {
        self.expect(access, bits, false)
    }

    /// Makes the access opaque unless some of these bits are set, or unless none is.
    fn expect(&mut self, access: Access, bits: Value, is_set: bool) -> Option<()> {
        if let Some(known) = self.known(bits) {
            return ((known != 0) == is_set).then_some(());
        }
        let fails = if is_set { self.equals(bits, 0) } else { self.differs(bits, 0) };
        let (text, when) =
            (self.function.intern_symbol(UNKNOWN_LAYOUT), self.and(access.when, fails));
        self.opaque(&[], text, when, &[]);
        Some(())
    }

    /// Each lane has a record of its own.
    fn index_by_lane(
        &mut self,
        instruction: &Instruction,
        place: &mut Place,
        control: u32,
    ) -> Option<()> {
        let format = control & self.format_bits();
        match self.target.generation() {
            // There the format gives four more bits of the stride.
            Generation::Gfx9 if !instruction.operation().contains("format") => {
                let more = self.word(format >> 1);
                place.stride = self.or(place.stride, more);
            }
            generation => (generation >= Generation::Gfx9 && format != 0).then_some(())?,
        }
        place.index = Some(self.lane());
        Some(())
    }

    /// `None` inside for a linear buffer.
    fn swizzle_of(
        &mut self,
        access: Access,
        place: Place,
        flags: Value,
        control: Value,
    ) -> Option<Option<Swizzle>> {
        let generation = self.target.generation();
        // Before gfx11, the lower of the two bits only concerns the cache.
        let kind = self.shr_by(false, flags, if generation >= Generation::Gfx11 { 14 } else { 15 });
        let (Some(kind @ 1..), Some(control)) = (self.known(kind), self.known(control)) else {
            return self.expect_zero(access, kind).map(|()| None);
        };
        // AMD's guides and its emulation disagree on what these do without the lane's number.
        let is_doubtful = self.target.has(Feature::Gfx90aInstructions) && control & ADD_LANE == 0;
        (generation >= Generation::Gfx9 && place.index.is_some() && kind != 2 && !is_doubtful)
            .then_some(())?;
        let misaligned = self.and_with(place.within, 3);
        self.expect_zero(access, misaligned)?;
        let (element, group) = (if kind == 3 { 16 } else { 4 }, 8 << (control >> GROUP_SHIFT & 3));
        Some(Some(Swizzle { within: place.within, element, group }))
    }

    pub fn start_of_swizzled(&mut self, index: Value, stride: Value, swizzle: Swizzle) -> Value {
        let first = self.and_with(index, -i64::from(swizzle.group));
        let own = self.and_with(index, i64::from(swizzle.group) - 1);
        let (before, own) = (self.wide_product(first, stride), self.times(own, swizzle.element));
        self.moved(before, [Some(own), None])
    }

    /// The address of one dword of an access, given that of its record's first element.
    pub fn swizzled(&mut self, start: Value, swizzle: Swizzle, dword: u8) -> Value {
        let within = self.plus(swizzle.within, 4 * i64::from(dword));
        let elements = self.and_with(within, -i64::from(swizzle.element));
        let group = self.word(swizzle.group);
        let before = self.wide_product(elements, group);
        let rest = self.and_with(within, i64::from(swizzle.element) - 1);
        self.moved(start, [Some(before), Some(rest)])
    }

    fn byte_bounds(&mut self, place: Place) -> Bounds {
        let start = self.zext(Type::I64, place.within);
        Bounds {
            start: self.moved(start, [place.scalar, None]),
            size: self.zext(Type::I64, place.size),
        }
    }

    fn check_range(&mut self, access: &mut Access, place: Place, control: Value) -> Option<()> {
        let generation = self.target.generation();
        let index = place.index.unwrap_or_else(|| self.word(0));
        let record = Place { size: place.stride, scalar: None, ..place };
        if generation >= Generation::Gfx10 {
            let check = self.field_at(false, control, CHECK_SHIFT, 2);
            let usual = if place.index.is_some() { CHECKS_INDEX } else { CHECKS_BYTES };
            let chosen = self.known(check).unwrap_or(usual);
            let difference = self.plus(check, -i64::from(chosen));
            self.expect_zero(*access, difference)?;
            (access.bounds, access.is_inside) = match chosen {
                CHECKS_BYTES if access.swizzle.is_none() => (Some(self.byte_bounds(place)), None),
                CHECKS_INDEX => (None, Some(self.ult(index, place.size))),
                // The guides of gfx10 disagree on the end of a record.
                CHECKS_RECORD if generation == Generation::Gfx10 => return None,
                CHECKS_RECORD => {
                    (Some(self.byte_bounds(record)), Some(self.ult(index, place.size)))
                }
                CHECKS_BYTES => {
                    self.known(place.stride).filter(|&it| it > 0)?;
                    let scalar = place.scalar.unwrap_or_else(|| self.word(0));
                    let records = self.usub_sat(place.size, scalar);
                    (Some(self.byte_bounds(record)), Some(self.ult(index, records)))
                }
                _ => (None, Some(self.differs(place.size, 0))),
            };
        } else if generation < Generation::Gfx9 {
            // gfx8 counts the size of a buffer with a stride in bytes, and does not say how it checks.
            if place.index.is_none() || generation == Generation::Gfx8 {
                self.expect_zero(*access, place.stride)?;
                access.bounds = Some(self.byte_bounds(place));
            } else {
                self.expect(*access, place.stride, true)?;
                access.bounds = Some(self.byte_bounds(record));
                access.is_inside = Some(self.ult(index, place.size));
            }
        } else if self.known(control).is_some_and(|it| it & ADD_LANE != 0) {
            // The lanes' own records are not checked.
        } else if place.index.is_none() || self.known(place.stride) == Some(0) {
            access.bounds = Some(self.byte_bounds(place));
        } else {
            let (is_raw, has_record) = (self.equals(place.stride, 0), self.ult(index, place.size));
            access.is_inside = Some(self.or(is_raw, has_record));
            if self.known(place.stride).is_none() {
                let (bytes, all) = (self.byte_bounds(place), self.constant(Type::I64, 1 << 40));
                access.bounds =
                    Some(Bounds { size: self.select(is_raw, bytes.size, all), ..bytes });
            }
        }
        Some(())
    }

    pub fn wide_product(&mut self, a: Value, b: Value) -> Value {
        let [a, b] = [a, b].map(|it| self.resize(Type::I64, it));
        self.mul(a, b)
    }

    /// Whether a formatted access just moves one dword for each of its `parts`, such as `xyz`.
    pub fn is_unconverted(
        &self,
        instruction: &Instruction,
        known: Descriptor,
        parts: &str,
    ) -> bool {
        let (count, control) = (parts.len(), known.control.unwrap_or(0));
        let generation = self.target.generation();
        let (format, is_in_order) = match instruction.immediate(Field::Format) {
            Some(format) => (format as u32, true),
            None => {
                let (format, is_old) = (control >> 12 & 0x7f, generation < Generation::Gfx10);
                let differing = (control ^ IN_ORDER) & !(u32::MAX << (3 * count.min(4)));
                (if is_old { format >> 3 | (format & 7) << 4 } else { format }, differing == 0)
            }
        };
        let is_whole = |index: usize| match generation {
            Generation::Gfx10 => format.wrapping_sub([20, 62, 72, 75][index]) < 3,
            Generation::Gfx11 | Generation::Gfx12 => {
                format.wrapping_sub([20, 48, 58, 61][index]) < 3
            }
            _ => format & 15 == [4, 11, 13, 14][index] && matches!(format >> 4, 4 | 5 | 7),
        };
        "xyzw".starts_with(parts) && is_in_order && count.checked_sub(1).is_some_and(is_whole)
    }

    fn moved(&mut self, address: Value, terms: [Option<Value>; 2]) -> Value {
        terms.into_iter().flatten().fold(address, |sum, term| {
            let term = self.resize(Type::I64, term);
            self.add(sum, term)
        })
    }
}
