//! The DS instructions, and loads straight into local memory.

use unkern_ir::{AtomicOp, Build, Emit, Requirement, Space, Type, Value};

use super::arithmetic::Format;
use super::dynamic_local;
use super::facts::Note;
use super::lifter::Lifter;
use super::memory::{Access, AccessWidth, atomic_operation, half_of};
use super::operands::number;
use super::retry::Change;
use super::review::Question;
use super::variable::M0;
use crate::{Feature, Field, Generation, Instruction, Register, RegisterFile, Target};

/// Whether a load of less than a dword straight to local memory is known to fill one for each lane.
pub fn widens_in_local(target: Target) -> bool {
    target.generation() == Generation::Gfx9 && target.has(Feature::MatrixInstructions)
}

impl Lifter<'_> {
    pub fn local(&mut self, instruction: &Instruction, name: &str) -> Option<()> {
        (number(instruction, Field::Gds) == 0).then_some(())?;
        let register = |field| instruction.register(field);
        match name {
            // How many bits their addresses have there is not documented.
            "append" | "consume" | "read_addtid_b32" | "write_addtid_b32"
            | "condxchg32_rtn_b64"
                if self.is_gfx1250() =>
            {
                return None;
            }
            "swizzle_b32" | "permute_b32" | "bpermute_b32" | "bpermute_fi_b32" => {
                return self.permute_through_lds(instruction, name);
            }
            "append" => return self.count_lanes(instruction, AtomicOp::Add),
            "consume" => return self.count_lanes(instruction, AtomicOp::Sub),
            "read_addtid_b32" | "write_addtid_b32" => {
                let mut access = self.local_at_m0(instruction);
                access.base = self.with_lane_offset(access.base);
                return match register(Field::Vdst) {
                    Some(destination) => {
                        self.load_register(access, AccessWidth::Dwords, destination)
                    }
                    None => {
                        self.store_register(access, AccessWidth::Dwords, register(Field::Data0)?)
                    }
                };
            }
            _ => {}
        }
        let (base, offset) =
            (self.read(register(Field::Addr)?)?, number(instruction, Field::Offset));
        let access = self.plain_access(instruction, Space::Local, base, offset.into());
        if name.contains("_tr") {
            return self.load_transposed(instruction, access);
        }
        if let Some((stem, format)) = name.split_once("_src2_") {
            return self.update_from_local(access, stem, format);
        }
        let old = match name.split_once('_')? {
            ("atomic", "barrier_arrive_rtn_b64") => {
                self.change(access, Change::Arrive, [register(Field::Data0)?; 2])?
            }
            ("atomic", "async_barrier_arrive_b64") => {
                self.wave_barrier();
                self.arrive(access)?
            }
            ("condxchg32", _) => self.exchange_marked(access, register(Field::Data0)?)?,
            ("read", shape) => {
                return self.load_register(
                    access,
                    AccessWidth::parse(shape)?,
                    register(Field::Vdst)?,
                );
            }
            ("write", shape) => {
                return self.store_register(
                    access,
                    AccessWidth::parse(shape)?,
                    register(Field::Data0)?,
                );
            }
            (stem, rest) if stem.trim_end_matches("st64").ends_with('2') && rest.contains('b') => {
                return self.local_pair(instruction, access, stem, rest.ends_with("64"));
            }
            (stem @ ("cmpst" | "cmpstore" | "mskor" | "wrap"), format) => {
                let mut data = [register(Field::Data0)?, register(Field::Data1)?];
                if stem.starts_with("cmp") && self.target.generation() >= Generation::Gfx11 {
                    data.reverse();
                }
                match stem {
                    "mskor" => self.change(access, Change::MaskOr, data)?,
                    "wrap" => self.change(access, Change::Wrap, data)?,
                    _ if format.contains('f') => self.change(access, Change::FloatSwap, data)?,
                    _ => self.swap_if_equal(access, data[0], data[1])?,
                }
            }
            _ => self.update(
                access,
                atomic_operation(&name.replace("_rtn", ""))?,
                register(Field::Data0)?,
            )?,
        };
        self.write_old(register(Field::Vdst), old)
    }

    /// One arrival of each lane at a barrier in local memory.
    pub fn arrive(&mut self, barrier: Access) -> Option<Value> {
        let one = self.constant(Type::I64, 1);
        self.guarded(barrier, (Type::I64, 0), |lifter, place, when| {
            Some(lifter.retry(Change::Arrive, place, [one; 2], when))
        })
    }

    /// Before gfx9, local memory ignores the bits of an address that would misalign a word.
    pub fn aligned_in_local_memory(&mut self, place: Value, ty: Type) -> Value {
        let align = ty.bytes().min(4);
        if align == 1 || self.target.generation() >= Generation::Gfx9 {
            return place;
        }
        if !self.options.is_strict && !self.findings.unaligned.contains(&self.address) {
            self.questions.push((self.address, Question::Alignment(place, align)));
            return place;
        }
        let address = self.ptr_to_int(place);
        let address = self.and_with(address, -i64::from(align));
        self.pointer_at(Space::Local, address, 0)
    }

    /// Whether an access takes place, if that is in doubt. Out of range, a load gives zero and a
    /// store does nothing.
    pub fn is_in_local_memory(&mut self, place: Value) -> Option<Value> {
        let (kernel, generation) = (self.program.kernel, self.target.generation());
        let is_passed = dynamic_local::is_passed(kernel);
        let most = self.target.local_bytes();
        let granule = match generation >= Generation::Gfx10 {
            true => 1024,
            false if self.target.has(Feature::Gfx950Instructions) => 1280,
            false => 512,
        };
        let own = kernel.descriptor.group_segment_size.min(most).next_multiple_of(granule);
        let end = if dynamic_local::is_opencl(kernel) && !is_passed { own } else { most };
        self.questions.push((self.address, Question::LocalRange(place, end, most)));
        let (first, count) = match self.routine.steps.get(self.address)?.note {
            Note::Limit(limit) => (0, limit.min(end)),
            _ if self.findings.out_of_range.contains(&self.address) => (0, end),
            // What only overruns a little is left for the run to report.
            _ if self.options.is_strict && !is_passed => (-i64::from(most), 3 * most),
            _ => return None,
        };
        let address = self.ptr_to_int(place);
        let (distance, count) = (self.plus(address, -first), self.word(count));
        Some(self.ult(distance, count))
    }

    /// The `src2` instructions take their operand from a second address. The offset gives its
    /// distance in dwords, or says that the top of the first address does.
    fn update_from_local(&mut self, access: Access, stem: &str, format: &str) -> Option<()> {
        let (base, distance) = match access.offset & 0x8000 {
            0 => (access.base, self.word(((access.offset as i32) << 17 >> 17) as u32)),
            _ => (self.and_with(access.base, 0x1_ffff), self.shr_by(true, access.base, 17)),
        };
        let distance = self.shl_by(distance, 2);
        let source = self.add(base, distance);
        let source = self.pointer_at(Space::Local, source, 0);
        let value = self.load_with(Format::parse(format)?.ty.int(), false, source, access.when);
        let operation = match stem {
            "write" => AtomicOp::Exchange,
            _ => atomic_operation(&format!("{stem}_{format}"))?,
        };
        self.update_by(Access { base, offset: 0, ..access }, operation, value).map(drop)
    }

    /// `ds_condxchg32` writes those dwords of a pair whose top bit is set, without that bit.
    fn exchange_marked(&mut self, access: Access, data: Register) -> Option<Value> {
        let address = self.plus(access.base, access.offset);
        let address = self.and_with(address, 0xfff8);
        let [low, high] = [0, 1].map(|index| {
            let dword = self.read_dword(data, index, false)?;
            let new = self.and_with(dword, 0x7fff_ffff);
            let is_unmarked = self.eq(new, dword);
            let is_marked = self.not(is_unmarked);
            let place = self.pointer_at(Space::Local, address, 4 * i64::from(index));
            let [reads, writes] = [is_unmarked, is_marked].map(|it| self.and(access.when, it));
            let seen = self.load_with(Type::I32, true, place, reads);
            let replaced = self.atomic_with(AtomicOp::Exchange, place, new, writes);
            Some(self.select(is_marked, replaced, seen))
        });
        Some(self.join(low?, high?))
    }

    /// The DS instructions with two addresses.
    fn local_pair(
        &mut self,
        instruction: &Instruction,
        access: Access,
        stem: &str,
        is_wide: bool,
    ) -> Option<()> {
        let (stem, stride) = stem.strip_suffix("st64").map_or((stem, 1), |stem| (stem, 64));
        let stride = stride * if is_wide { 8 } else { 4 };
        let parts = [(0, Field::Offset0, Field::Data0), (1, Field::Offset1, Field::Data1)];
        for (index, offset, data) in parts {
            let access =
                Access { offset: stride * i64::from(number(instruction, offset)), ..access };
            let destination = instruction.register(Field::Vdst).map(|both| half_of(both, index));
            match stem {
                "read2" => self.load_register(access, AccessWidth::Dwords, destination?)?,
                // With one address, only the first value is written.
                "write2"
                    if index == 1
                        && number(instruction, Field::Offset0) == number(instruction, offset) => {}
                "write2" => {
                    self.store_register(access, AccessWidth::Dwords, instruction.register(data)?)?
                }
                "wrxchg2" => {
                    let old =
                        self.update(access, AtomicOp::Exchange, instruction.register(data)?)?;
                    self.write_old(destination, old)?;
                }
                _ => return None,
            }
        }
        Some(())
    }

    /// An address moved on by a dword for each lane.
    pub fn with_lane_offset(&mut self, address: Value) -> Value {
        let lane = self.lane();
        let (offset, ty) = (self.shl_by(lane, 2), self.type_of(address));
        let offset = self.resize(ty, offset);
        self.add(address, offset)
    }

    /// The local memory that `m0` and the instruction's offset point to.
    fn local_at_m0(&mut self, instruction: &Instruction) -> Access {
        let m0 = self.get(M0);
        let start = self.and_with(m0, 0xffff);
        let offset = instruction.immediate(Field::Offset).unwrap_or(0);
        self.plain_access(instruction, Space::Local, start, offset)
    }

    /// `src_lds_direct` is one number for all lanes. `m0` has its address, and above that its type.
    pub fn direct_operand(&mut self, instruction: &Instruction) -> Option<Value> {
        let (access, m0) = (self.local_at_m0(instruction), self.get(M0));
        let (kind, misaligned) = (self.field_at(false, m0, 16, 3), self.and_with(m0, 3));
        let dword = self.load_piece(access, (Type::I32, 0))?;
        let (mut value, mut is_unknown) = (dword, self.differs(kind, 2));
        for (code, bits) in [(0, 8), (1, 16), (4, 8), (5, 16)] {
            let (is_this, part) =
                (self.equals(kind, code), self.field_at(code >= 4, dword, 0, bits));
            (value, is_unknown) =
                (self.select(is_this, part, value), self.xor(is_unknown, is_this));
        }
        let is_misaligned = self.differs(misaligned, 0);
        let is_undefined = self.or(is_unknown, is_misaligned);
        match self.known(m0) {
            Some(m0) => (m0 & 3 == 0 && !matches!(m0 >> 16 & 7, 3 | 6 | 7)).then_some(())?,
            None => {
                let text = "an operand from local memory of no defined type or place";
                self.assume(Requirement::DirectOperands, text, |_| is_undefined);
            }
        }
        Some(value)
    }

    /// Each lane's value goes to a place of its own in local memory.
    pub fn load_to_local(
        &mut self,
        instruction: &Instruction,
        from: Access,
        shape: &str,
    ) -> Option<()> {
        let (bytes, narrow) = match (shape, AccessWidth::parse(shape)?) {
            ("dword" | "b32", _) => (4, None),
            ("dwordx3", _) => (12, None),
            ("dwordx4", _) => (16, None),
            (_, AccessWidth::Narrow { format, half: None }) if widens_in_local(self.target) => {
                (4, Some(format))
            }
            _ => return None,
        };
        let (m0, lane) = (self.get(M0), self.lane());
        let start = self.and_with(m0, i64::from(self.target.local_bytes().next_power_of_two()) - 1);
        let own = self.times(lane, u32::next_power_of_two(bytes));
        let (address, offset) = (self.add(start, own), instruction.immediate(Field::Offset)?);
        let to = self.plain_access(instruction, Space::Local, address, offset);
        let Some(format) = narrow else { return self.copy(from, to, bytes) };
        let value = self.load_piece(from, (format.ty, 0))?;
        let dword = self.extend(format.signed, Type::I32, value);
        self.store_piece(to, 0, dword);
        Some(())
    }

    /// `ds_append` and `ds_consume` move a counter by the number of active lanes.
    fn count_lanes(&mut self, instruction: &Instruction, operation: AtomicOp) -> Option<()> {
        // From gfx11 on, LLVM passes the address in `m0`, which AMD's guides say is not added.
        let m0 = self.get(M0);
        (self.target.generation() < Generation::Gfx11 || self.known(m0) == Some(0)).then_some(())?;
        let access = self.local_at_m0(instruction);
        let mask = self.read(Register { file: RegisterFile::Exec, ..self.vcc() })?;
        let (count, lane) = (self.popcount(mask), self.lane());
        let (count, first) = (self.resize(Type::I32, count), self.share_first(lane));
        let is_first = self.eq(lane, first);
        let when = self.and(access.when, is_first);
        let place = self.pointer_at(Space::Local, access.base, access.offset);
        let old = self.atomic_with(operation, place, count, when);
        let old = self.share_first(old);
        self.write(instruction.register(Field::Vdst)?, old)
    }
}
