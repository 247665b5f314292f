//! The tensor copies of gfx125x, which move a tile between global and local memory once for a wave.
//!
//! They happen at once, as a loop in which the lanes share the tile's elements. A descriptor
//! is ordinary values, so the passes fold what they know of it.

use unkern_ir::{Build, Edge, Emit, Exit, Requirement, Space, Type, Value};

use super::lifter::Lifter;
use super::memory::Access;
use crate::{Field, Instruction, RegisterFile};

/// The operands that hold a descriptor, with their dwords. The last two may be left out.
const GROUPS: [(Field, usize); 4] =
    [(Field::Vaddr, 4), (Field::Vaddr1, 8), (Field::Vaddr2, 4), (Field::Vaddr3, 4)];

/// A field of a descriptor: its group, its first bit there, and its width.
type Bits = (usize, u32, u32);

const IS_ENABLED: Bits = (0, 0, 1);
const IS_RESERVED: Bits = (0, 1, 1);
const HAS_WIDE_INDICES: Bits = (0, 30, 1);
/// The last two groups then list the tile's rows.
const GATHERS: Bits = (0, 31, 1);
const LOCAL_ADDRESS: Bits = (0, 32, 32);
const GLOBAL_ADDRESS: Bits = (0, 64, 57);
/// The logarithm of an element's bytes.
const ELEMENT: Bits = (1, 16, 2);
const ARRIVES: Bits = (1, 18, 1);
const ITERATES: Bits = (1, 19, 1);
const PADS: Bits = (1, 20, 1);
/// The logarithm of the pairs of dwords between paddings.
const PAD_INTERVAL: Bits = (1, 22, 3);
/// The dwords of a padding, less one.
const PAD_AMOUNT: Bits = (1, 25, 7);
/// In units of 8 bytes.
const BARRIER_ADDRESS: Bits = (1, 32, 16);
/// These count elements, from the innermost dimension on. The tensor's start at the tile's corner.
const TENSOR_SIZES: [Bits; 5] = [(1, 48, 32), (1, 80, 32), (2, 0, 32), (2, 32, 32), (3, 48, 32)];
const TILE_SIZES: [Bits; 5] = [(1, 112, 16), (1, 128, 16), (1, 144, 16), (2, 112, 16), (3, 80, 16)];
const STRIDES: [Bits; 4] = [(1, 160, 48), (1, 208, 48), (2, 64, 48), (3, 0, 48)];

type Descriptor = [Vec<Value>; 4];

/// One dimension of a tile, other than the innermost.
struct Axis {
    /// At least one.
    length: Value,
    /// The coordinates below this are in the tensor.
    limit: Value,
    stride: Value,
}

impl Lifter<'_> {
    pub fn copy_tensor(&mut self, instruction: &Instruction) -> Option<()> {
        let is_load = match instruction.operation().trim_end_matches("_d2") {
            "tensor_load_to_lds" => true,
            "tensor_store_from_lds" => false,
            _ => return None,
        };
        (self.target.wave_size() == 32).then_some(())?;
        let [a, b, c, d] = GROUPS.map(|(field, dwords)| match instruction.register(field) {
            Some(register) if register.file != RegisterFile::Null => self
                .all_dwords(register, false)
                .map(|it| it.to_vec())
                .filter(|it| it.len() == dwords),
            _ => Some(vec![self.word(0); dwords]),
        });
        // The instruction ignores `exec`. In a fragment, the lanes that run it are all there are.
        let (mut descriptor, exec) = ([a?, b?, c?, d?], self.exec());
        // Naming the third group again leaves out the fourth, unless both list rows.
        if instruction.register(Field::Vaddr2) == instruction.register(Field::Vaddr3) {
            let (gathers, zero) = (self.is_set(&descriptor, GATHERS), self.word(0));
            descriptor[3].iter_mut().for_each(|it| *it = self.select(gathers, *it, zero));
        }
        let descriptor = &descriptor;
        let active = if self.known(exec) == Some(1) { exec } else { self.live() };
        let (is_enabled, gathers) =
            (self.is_set(descriptor, IS_ENABLED), self.is_set(descriptor, GATHERS));
        let width = self.bits_at(descriptor, TILE_SIZES[0]);
        let axes = [1, 2, 3, 4].map(|dimension| self.axis(descriptor, dimension, gathers));
        self.expect_documented(descriptor, [active, is_enabled, gathers]);
        let (zero, count) =
            (self.word(0), axes.iter().fold(width, |all, it| self.mul(all, it.length)));
        let count = self.select(is_enabled, count, zero);
        let mask = self.ballot(self.mask_type(), active);
        let (rank, lanes) = (self.count_below(0, mask), self.popcount(mask));
        self.wave_barrier();

        let [test, round, after] = [(); 3].map(|()| self.function.add_block());
        let done = self.function.add_param(test, Type::I32);
        self.end_block(Exit::Jump(Edge { target: test, args: vec![zero] }));
        self.block = test;
        let has_more = self.ult(done, count);
        self.end_block(Exit::Branch(has_more, [Edge::to(round), Edge::to(after)]));
        self.block = round;
        let index = self.add(done, rank);
        let (offset, is_inside) = self.place_in_tensor(descriptor, index, &axes, gathers);
        let element = self.bits_at(descriptor, ELEMENT);
        let (start, offset) = (self.bits_at(descriptor, GLOBAL_ADDRESS), self.shl(offset, element));
        let address = self.add(start, offset);
        let global = self.plain_access(instruction, Space::Global, address, 0);
        let offset = self.shl(index, element);
        let offset = if is_load { self.padded(descriptor, offset) } else { offset };
        let start = self.bits_at(descriptor, LOCAL_ADDRESS);
        let address = self.add(start, offset);
        let local = Access { space: Space::Local, base: address, volatile: false, ..global };
        let exists = self.ult(index, count);
        let (exists, is_outside) = (self.and(active, exists), self.not(is_inside));
        for size in 0..4 {
            let has_size = self.equals(element, size);
            let when = self.and(exists, has_size);
            let [moves, fills] = [is_inside, is_outside].map(|it| self.and(when, it));
            let (from, to) = if is_load { (global, local) } else { (local, global) };
            self.copy(Access { when: moves, ..from }, Access { when: moves, ..to }, 1 << size)?;
            let zero = self.constant(Type::integer(8 << size.min(2)), 0);
            for dword in (0..=u8::from(size == 3)).filter(|_| is_load) {
                self.store_piece(Access { when: fills, ..local }, dword, zero);
            }
        }
        let next = self.add(done, lanes);
        self.end_block(Exit::Jump(Edge { target: test, args: vec![next] }));

        self.block = after;
        self.wave_barrier();
        let (arrives, is_first) = (self.is_set(descriptor, ARRIVES), self.equals(rank, 0));
        let when = self.all_of([active, is_enabled, arrives, is_first]);
        let cell = self.bits_at(descriptor, BARRIER_ADDRESS);
        let base = self.shl_by(cell, 3);
        self.arrive(Access { base, when, ..local }).map(drop)
    }

    /// A field of more than 32 bits is an `i64`.
    fn bits_at(&mut self, descriptor: &Descriptor, (group, first, width): Bits) -> Value {
        let (dwords, shift) = (&descriptor[group][first as usize / 32..], first % 32);
        let whole = if shift + width > 32 { self.join(dwords[0], dwords[1]) } else { dwords[0] };
        let field = self.field_at(false, whole, shift, width);
        self.resize(if width > 32 { Type::I64 } else { Type::I32 }, field)
    }

    fn is_set(&mut self, descriptor: &Descriptor, bits: Bits) -> Value {
        let field = self.bits_at(descriptor, bits);
        self.differs(field, 0)
    }

    /// A tile has no use for the dimensions in which its size is zero.
    fn axis(&mut self, descriptor: &Descriptor, dimension: usize, gathers: Value) -> Axis {
        let (zero, one) = (self.word(0), self.word(1));
        let size = self.bits_at(descriptor, TILE_SIZES[dimension]);
        let size = if dimension == 1 { size } else { self.select(gathers, zero, size) };
        let (is_unused, limit) =
            (self.equals(size, 0), self.bits_at(descriptor, TENSOR_SIZES[dimension]));
        let mut length = self.select(is_unused, one, size);
        if dimension == 1 {
            length = self.select(gathers, size, length);
        }
        let stride = self.bits_at(descriptor, STRIDES[dimension - 1]);
        Axis { length, limit: self.select(is_unused, one, limit), stride }
    }

    /// Which elements lie outside the tensor is not documented for a copy that iterates.
    fn expect_documented(
        &mut self,
        descriptor: &Descriptor,
        [active, is_enabled, gathers]: [Value; 3],
    ) {
        let is_dense = self.not(gathers);
        let [iterates, repeats] = [ITERATES, TILE_SIZES[3]].map(|it| self.is_set(descriptor, it));
        let when = self.all_of([active, is_enabled, is_dense, iterates, repeats]);
        if self.known(repeats) != Some(0) {
            let text = self.function.intern_symbol("a tensor copy that iterates");
            self.opaque(&[], text, when, &[]);
        }
        self.assume(Requirement::ValidTensors, "a tensor descriptor that is not valid", |lifter| {
            let [is_wide, is_reserved] =
                [HAS_WIDE_INDICES, IS_RESERVED].map(|it| lifter.is_set(descriptor, it));
            let [few, many] = [8, 16].map(|it| lifter.word(it));
            let (most, rows) =
                (lifter.select(is_wide, few, many), lifter.bits_at(descriptor, TILE_SIZES[1]));
            let (has_too_many, mut has_hole) = (lifter.ult(most, rows), lifter.boolean(false));
            for pair in TILE_SIZES[1..].windows(2) {
                let [inner, outer] = [0, 1].map(|it| lifter.is_set(descriptor, pair[it]));
                let lacks_inner = lifter.not(inner);
                let is_hole = lifter.and(lacks_inner, outer);
                has_hole = lifter.or(has_hole, is_hole);
            }
            let is_misshapen = lifter.select(gathers, has_too_many, has_hole);
            let is_misshapen = lifter.and(is_enabled, is_misshapen);
            lifter.or(is_misshapen, is_reserved)
        });
    }

    fn all_of<const N: usize>(&mut self, conditions: [Value; N]) -> Value {
        conditions[1..].iter().fold(conditions[0], |all, &it| self.and(all, it))
    }

    /// How many elements into the tensor one of the tile lies, and whether the tensor has it.
    fn place_in_tensor(
        &mut self,
        descriptor: &Descriptor,
        index: Value,
        axes: &[Axis],
        gathers: Value,
    ) -> (Value, Value) {
        let (width, limit) =
            (self.bits_at(descriptor, TILE_SIZES[0]), self.bits_at(descriptor, TENSOR_SIZES[0]));
        let (column, mut rest) = (self.urem(index, width), self.udiv(index, width));
        let (mut offset, mut is_inside) = (self.zext(Type::I64, column), self.ult(column, limit));
        for (dimension, axis) in (1..).zip(axes) {
            let mut coordinate = self.urem(rest, axis.length);
            rest = self.udiv(rest, axis.length);
            if dimension == 1 {
                let row = self.listed_row(descriptor, coordinate);
                coordinate = self.select(gathers, row, coordinate);
            }
            let (fits, wide) = (self.ult(coordinate, axis.limit), self.zext(Type::I64, coordinate));
            let distance = self.mul(wide, axis.stride);
            (offset, is_inside) = (self.add(offset, distance), self.and(is_inside, fits));
        }
        (offset, is_inside)
    }

    /// A gather lists up to 8 rows of 32 bits, or 16 of 16.
    fn listed_row(&mut self, descriptor: &Descriptor, index: Value) -> Value {
        let (is_wide, pair) =
            (self.is_set(descriptor, HAS_WIDE_INDICES), self.shr_by(false, index, 1));
        let (place, mut dword) = (self.select(is_wide, index, pair), descriptor[2][0]);
        for (at, &other) in (0..).zip(descriptor[2..].iter().flatten()).skip(1) {
            let is_here = self.equals(place, at);
            dword = self.select(is_here, other, dword);
        }
        let shift = self.shl_by(index, 4);
        let half = self.lshr(dword, shift);
        let half = self.and_with(half, 0xffff);
        self.select(is_wide, dword, half)
    }

    /// A load may skip some bytes of local memory at each interval.
    fn padded(&mut self, descriptor: &Descriptor, offset: Value) -> Value {
        let [interval, amount] = [PAD_INTERVAL, PAD_AMOUNT].map(|it| self.bits_at(descriptor, it));
        let (interval, dwords) = (self.plus(interval, 3), self.plus(amount, 1));
        let (paddings, bytes) = (self.lshr(offset, interval), self.shl_by(dwords, 2));
        let skipped = self.mul(paddings, bytes);
        let (further, pads) = (self.add(offset, skipped), self.is_set(descriptor, PADS));
        self.select(pads, further, offset)
    }
}
