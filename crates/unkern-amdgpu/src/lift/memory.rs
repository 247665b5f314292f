//! Loads, stores and atomics.

use unkern_container::Feature;
use unkern_ir::{AtomicOp, Build, Emit, Requirement, Scope, Space, Type, Value, Values};

use super::arithmetic::Format;
use super::buffer::Swizzle;
use super::facts::Note;
use super::lifter::Lifter;
use super::mode::Flushing;
use super::operands::number;
use super::retry::Change;
use super::review::Question;
use crate::field::SCALE_OFFSET;
use crate::{Encoding, Field, Generation, Instruction, Operand, Register, RegisterFile};

/// The bits of the cache policy that make a load see other work-items' writes.
pub fn coherent_bits(target: crate::Target) -> u32 {
    if target.generation() >= Generation::Gfx12 { 3 << 3 } else { 1 | 16 }
}

/// Where an access goes, and in which lanes.
#[derive(Clone, Copy)]
pub struct Access {
    pub space: Space,
    pub base: Value,
    pub offset: i64,
    pub when: Value,
    pub volatile: bool,
    /// Outside a buffer, a load gives zero and a store does nothing. Each dword may be checked,
    /// and the access as a whole.
    pub bounds: Option<Bounds>,
    pub is_inside: Option<Value>,
    pub swizzle: Option<Swizzle>,
}

/// The offset of an access in its buffer, and the buffer's size: 64-bit counts of bytes.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub start: Value,
    pub size: Value,
}

/// What a load or a store moves.
#[derive(Clone, Copy)]
pub enum AccessWidth {
    Dwords,
    /// Less than a dword. With `half`, it goes to or comes from the low (0) or high (1) half only.
    Narrow {
        format: Format,
        half: Option<u32>,
    },
}

impl AccessWidth {
    pub fn parse(name: &str) -> Option<Self> {
        let (name, half) = match name.split_once("_d16") {
            None => (name, None),
            Some((name, "")) => (name, Some(0)),
            Some((name, "_hi")) => (name, Some(1)),
            Some(_) => return None,
        };
        let format = match name {
            "dword" | "dwordx2" | "dwordx3" | "dwordx4" | "dwordx8" | "dwordx16" | "b32"
            | "b64" | "b96" | "b128" => return Some(Self::Dwords),
            "byte" | "ubyte" | "b8" | "u8" => Format::integer(8, false),
            "sbyte" | "i8" => Format::integer(8, true),
            "short" | "ushort" | "b16" | "u16" => Format::integer(16, false),
            "sshort" | "i16" => Format::integer(16, true),
            _ => return None,
        };
        Some(Self::Narrow { format, half })
    }
}

/// The operation of an atomic's name, which has no width and no `rtn`. It knows both the spelling of
/// DS (`min_i32`) and that of the other families (`smin`).
pub fn atomic_operation(name: &str) -> Option<AtomicOp> {
    let (stem, format) = match name {
        "pk_add_f16" => return Some(AtomicOp::FaddHalves),
        "pk_add_bf16" => return Some(AtomicOp::FaddBfloats),
        _ => Format::split(name).unwrap_or((name, Format::integer(32, false))),
    };
    Some(match (stem, format.ty.is_float(), format.signed) {
        ("add", true, _) => AtomicOp::Fadd,
        ("min", true, _) | ("fmin", ..) => AtomicOp::Fmin,
        ("max", true, _) | ("fmax", ..) => AtomicOp::Fmax,
        (_, true, _) => return None,
        ("min", _, true) | ("smin", ..) => AtomicOp::Smin,
        ("max", _, true) | ("smax", ..) => AtomicOp::Smax,
        ("min" | "umin", ..) => AtomicOp::Umin,
        ("max" | "umax", ..) => AtomicOp::Umax,
        ("swap" | "wrxchg", ..) => AtomicOp::Exchange,
        ("add", ..) => AtomicOp::Add,
        ("sub", ..) => AtomicOp::Sub,
        ("rsub", ..) => AtomicOp::ReverseSub,
        ("and", ..) => AtomicOp::And,
        ("or", ..) => AtomicOp::Or,
        ("xor", ..) => AtomicOp::Xor,
        ("inc", ..) => AtomicOp::Increment,
        ("dec", ..) => AtomicOp::Decrement,
        ("csub" | "sub_clamp", ..) => AtomicOp::SubClamp,
        ("cond_sub", ..) => AtomicOp::SubIfFits,
        _ => return None,
    })
}

/// A scalar access rounds each part of its address down to a multiple of this.
fn alignment(instruction: &Instruction) -> u32 {
    match instruction.operation() {
        _ if instruction.encoding() != Encoding::Smem => 1,
        name if name.ends_with("i8") || name.ends_with("u8") => 1,
        name if name.ends_with("i16") || name.ends_with("u16") => 2,
        _ => 4,
    }
}

pub fn aligned_offset(instruction: &Instruction) -> i64 {
    instruction.immediate(Field::Offset).unwrap_or(0) & -i64::from(alignment(instruction))
}

/// How many bytes a lane moves.
pub fn access_bytes(instruction: &Instruction) -> Option<u32> {
    let name = instruction.operation().split_once('_')?.1;
    let (kind, shape) = name.trim_start_matches("buffer_").split_once('_')?;
    let dwords = |fields: &[Field]| {
        fields.iter().find_map(|&field| instruction.register(field)).map(|it| u32::from(it.dwords))
    };
    match kind {
        "atomic" => Some(dwords(&[Field::Vdata])? * if shape.contains("cmpswap") { 2 } else { 4 }),
        _ if let Some((_, bits)) = shape.split_once("_lds_b") => {
            Some(bits.parse::<u32>().ok()? / 8)
        }
        _ if shape.starts_with("tr") => Some(4 * dwords(&[Field::Vdst])?),
        _ => match AccessWidth::parse(shape.trim_start_matches("monitor_"))? {
            AccessWidth::Narrow { format, .. } => Some(format.ty.bytes()),
            AccessWidth::Dwords => Some(4 * dwords(&[Field::Vdst, Field::Sdst, Field::Vdata])?),
        },
    }
}

/// How far an atomic, or the operation on a cache that has this name, reaches.
fn scope(instruction: &Instruction, name: &str) -> Scope {
    let (target, bits) = (instruction.target(), number(instruction, Field::Cpol));
    match (name, bits & 1 != 0, bits & 16 != 0) {
        ("gl0_inv", ..) => Scope::Group,
        ("atomic" | "inv" | "wb" | "wbinv", ..) if target.generation() >= Generation::Gfx12 => {
            [Scope::Group, Scope::Group, Scope::Device, Scope::System][bits as usize >> 3 & 3]
        }
        ("invl2" | "wbl2", ..) if !target.has(crate::Feature::Gfx940Instructions) => Scope::System,
        // These bits are `sc0` and `sc1`.
        ("atomic", _, true) | ("inv" | "wbl2", true, true) => Scope::System,
        ("inv" | "wbl2", _, false) => Scope::Group,
        _ => Scope::Device,
    }
}

/// One of the two halves of a register range.
pub fn half_of(register: Register, index: u8) -> Register {
    let dwords = register.dwords / 2;
    Register::new(register.file, register.first + u16::from(index * dwords), dwords)
}

impl Lifter<'_> {
    pub fn memory(&mut self, instruction: &Instruction, note: Note) -> Option<()> {
        let (_, name) = instruction.operation().split_once('_')?;
        match name {
            "wbinvl1" | "wbinvl1_vol" | "wbinvl1_sc" | "gl0_inv" | "gl1_inv" | "inv" | "invl2"
            | "wb" | "wbl2" | "wbinv" | "dcache_inv" | "dcache_inv_vol" | "dcache_wb"
            | "dcache_wb_vol" => {
                self.fence_with(scope(instruction, name));
                return Some(());
            }
            _ if name == "nop" || name.contains("prefetch") || name.starts_with("atc_probe") => {
                return Some(());
            }
            _ if instruction.encoding() == Encoding::Ds => return self.local(instruction, name),
            _ => {}
        }
        let mut access = self.access(instruction, note)?;
        let is_scalar = instruction.encoding() == Encoding::Smem;
        if alignment(instruction) > 1 && !self.options.is_strict {
            let pointer = self.pointer_at(access.space, access.base, 0);
            self.questions
                .push((self.address, Question::Alignment(pointer, alignment(instruction))));
        }
        let register = |field| instruction.register(field);
        let name = name.strip_prefix("buffer_").unwrap_or(name);
        let (kind, mut rest) = name.split_once('_')?;
        let data = register(if is_scalar { Field::Sdata } else { Field::Vdata });
        if let Some(plain) = rest.strip_suffix("_addtid") {
            (rest, access.base) = (plain, self.with_lane_offset(access.base));
        } else if let Some(plain) = rest.strip_prefix("monitor_") {
            // A later write may wake the wave, which never sleeps here. So this load is polled.
            (rest, access.volatile) = (plain, true);
        } else if let (Some(parts), Note::Buffer(known)) = (rest.strip_prefix("format_"), note) {
            self.is_unconverted(instruction, known, parts).then_some(())?;
            access.is_inside = self.is_inside(access, 4 * parts.len() as u32);
            (rest, access.bounds) = ("dword", None);
        }
        if is_scalar && matches!(kind, "store" | "atomic") {
            access = Access { space: Space::Global, when: self.is_first_lane(), ..access };
        }
        match (kind, rest) {
            ("load" | "store", shape) if shape.starts_with("async_") => {
                let local = register(if kind == "load" { Field::Vdst } else { Field::Vdata })?;
                let (local, offset) = (self.read(local)?, aligned_offset(instruction));
                let local = self.plain_access(instruction, Space::Local, local, offset);
                // A lane whose local address is out of range fetches nothing. Triton masks loads so.
                let place = self.pointer_at(Space::Local, local.base, offset);
                if kind == "load"
                    && let Some(is_inside) = self.is_in_local_memory(place)
                {
                    access.when = self.and(access.when, is_inside);
                }
                let (from, to) = if kind == "load" { (access, local) } else { (local, access) };
                self.copy(from, to, access_bytes(instruction)?)
            }
            ("load", shape) if shape.starts_with("tr") => self.load_transposed(instruction, access),
            ("load", shape) if !is_scalar && register(Field::Vdst).is_none() => self.load_to_local(
                instruction,
                access,
                shape.trim_start_matches("lds_").trim_end_matches("_lds"),
            ),
            ("load", shape) => {
                let destination = register(if is_scalar { Field::Sdst } else { Field::Vdst })?;
                self.load_register(access, AccessWidth::parse(shape)?, destination)
            }
            ("store", shape) => self.store_register(access, AccessWidth::parse(shape)?, data?),
            ("atomic", name) => {
                let data = data?;
                if scope(instruction, "atomic") == Scope::System {
                    self.requires.insert(Requirement::DeviceAtomics);
                }
                let old = match name.strip_suffix("_x2").unwrap_or(name) {
                    "cmpswap" => self.swap_if_equal(access, half_of(data, 1), half_of(data, 0))?,
                    "fcmpswap" => self.change(
                        access,
                        Change::FloatSwap,
                        [half_of(data, 1), half_of(data, 0)],
                    )?,
                    name => self.update(access, atomic_operation(name)?, data)?,
                };
                match register(Field::Sdst).filter(|_| is_scalar) {
                    Some(destination) => {
                        let old = self.share_first(old);
                        self.write_old(Some(destination), old)
                    }
                    None => self.write_old(register(Field::Vdst), old),
                }
            }
            _ => None,
        }
    }

    /// A part of an address; `None` inside if the instruction has no such part, or it is zero.
    pub fn term(&mut self, instruction: &Instruction, field: Field) -> Option<Option<Value>> {
        match instruction.operand(field) {
            None | Some(Operand::Inline(0)) => Some(None),
            Some(Operand::Register(register)) if register.file == RegisterFile::Null => Some(None),
            Some(Operand::Register(register)) => self.read(register).map(Some),
            Some(Operand::Inline(bits) | Operand::Literal(bits)) => {
                Some(Some(self.word(bits as u32)))
            }
        }
    }

    fn access(&mut self, instruction: &Instruction, note: Note) -> Option<Access> {
        let is_scaled = number(instruction, Field::Cpol) & SCALE_OFFSET != 0;
        let (space, fields) = match instruction.encoding() {
            _ if is_scaled && (!self.is_gfx1250() || note != Note::Plain) => return None,
            _ if let (Note::Buffer(known), true) = (note, self.is_gfx1250()) => {
                return self.wide_buffer_access(instruction, known);
            }
            _ if let Note::Buffer(known) = note => return self.buffer_access(instruction, known),
            Encoding::Smem if instruction.operation().starts_with("s_scratch") => return None,
            Encoding::Smem => (Space::Constant, [Field::Sbase, Field::Soffset]),
            Encoding::Flat => (Space::Generic, [Field::Saddr, Field::Vaddr]),
            Encoding::Global => (Space::Global, [Field::Saddr, Field::Vaddr]),
            Encoding::Scratch => (Space::Private, [Field::Saddr, Field::Vaddr]),
            Encoding::Mubuf if note == Note::Scratch && number(instruction, Field::Idxen) == 0 => {
                (Space::Private, [Field::Soffset, Field::Vaddr])
            }
            _ => return None,
        };
        let mut terms = [self.term(instruction, fields[0])?, self.term(instruction, fields[1])?];
        if instruction.encoding() == Encoding::Mubuf {
            // The scalar offset counts the bytes of the whole wave.
            terms[0] =
                terms[0].map(|bytes| self.shr_by(false, bytes, self.target.wave_size().ilog2()));
        }
        let ty = super::arithmetic::pointer(space).int();
        if let Some(offset) = terms[1].filter(|_| self.is_gfx1250()) {
            // Here a vector offset from a scalar base has a sign.
            let mut offset = self.extend(space != Space::Constant, ty, offset);
            if is_scaled {
                (self.type_of(terms[1]?) == Type::I32).then_some(())?;
                offset = self.times(offset, access_bytes(instruction)?);
            }
            terms[1] = Some(offset);
        }
        let terms = terms.map(|term| {
            let term = self.aligned(instruction, term?);
            Some(self.resize(ty, term))
        });
        let base = terms.into_iter().flatten().reduce(|sum, term| self.add(sum, term));
        let base = base.unwrap_or_else(|| self.constant(ty, 0));
        Some(self.plain_access(instruction, space, base, aligned_offset(instruction)))
    }

    pub fn times(&mut self, value: Value, factor: u32) -> Value {
        if factor.is_power_of_two() {
            return self.shl_by(value, factor.ilog2());
        }
        let factor = self.like(value, factor.into());
        self.mul(value, factor)
    }

    /// Each lane copies some bytes, at once. Code may not look before it has waited.
    pub fn copy(&mut self, from: Access, to: Access, bytes: u32) -> Option<()> {
        let ty = Type::integer(8 * bytes.min(4));
        for dword in 0..bytes.div_ceil(4) as u8 {
            let value = self.load_piece(from, (ty, dword))?;
            self.store_piece(to, dword, value);
        }
        Some(())
    }

    /// Loads a value of a type, so many dwords into an access.
    pub fn load_piece(&mut self, access: Access, (ty, dword): (Type, u8)) -> Option<Value> {
        self.guarded(access, (ty, dword), |lifter, place, when| {
            Some(lifter.load_with(ty, access.volatile, place, when))
        })
    }

    pub fn store_piece(&mut self, access: Access, dword: u8, value: Value) {
        let ty = self.type_of(value);
        self.guarded(access, (ty, dword), |lifter, place, when| {
            lifter.store_with(false, place, value, when);
            None
        });
    }

    /// A part of an address, without the low bits that a scalar access ignores.
    pub fn aligned(&mut self, instruction: &Instruction, term: Value) -> Value {
        let align = alignment(instruction);
        let is_doubted = self.options.is_strict || self.findings.unaligned.contains(&self.address);
        if align > 1 && is_doubted { self.and_with(term, -i64::from(align)) } else { term }
    }

    pub fn plain_access(
        &mut self,
        instruction: &Instruction,
        space: Space,
        base: Value,
        offset: i64,
    ) -> Access {
        let is_scalar = instruction.encoding() == Encoding::Smem;
        let coherent = coherent_bits(self.target);
        Access {
            space,
            base,
            offset,
            when: if is_scalar { self.boolean(true) } else { self.exec() },
            volatile: number(instruction, Field::Cpol) & coherent != 0,
            bounds: None,
            is_inside: None,
            swizzle: None,
        }
    }

    /// Whether the piece of an access that ends after so many bytes lies within its buffer.
    fn is_inside(&mut self, access: Access, end: u32) -> Option<Value> {
        let Some(Bounds { start, size }) = access.bounds else { return access.is_inside };
        let last = self.plus(start, i64::from(end) - 1);
        let fits = self.ult(last, size);
        Some(access.is_inside.map_or(fits, |whole| self.and(whole, fits)))
    }

    /// Makes one access of a type, in the lanes that run and stay within the buffer.
    pub fn guarded(
        &mut self,
        access: Access,
        (ty, dword): (Type, u8),
        make: impl FnOnce(&mut Self, Value, Value) -> Option<Value>,
    ) -> Option<Value> {
        let (base, offset) = match access.swizzle {
            Some(swizzle) => (self.swizzled(access.base, swizzle, dword), 0),
            None => (access.base, access.offset + 4 * i64::from(dword)),
        };
        let mut place = self.pointer_at(access.space, base, offset);
        let is_inside = match access.space {
            Space::Local => {
                place = self.aligned_in_local_memory(place, ty);
                self.is_in_local_memory(place)
            }
            _ => self.is_inside(access, 4 * u32::from(dword) + ty.bytes()),
        };
        let Some(is_inside) = is_inside else {
            return make(self, place, access.when);
        };
        let when = self.and(access.when, is_inside);
        let (result, zero) = (make(self, place, when)?, self.constant(ty, 0));
        Some(self.select(is_inside, result, zero))
    }

    pub fn load_register(
        &mut self,
        access: Access,
        shape: AccessWidth,
        destination: Register,
    ) -> Option<()> {
        let mut load = |ty, dword| self.load_piece(access, (ty, dword));
        let AccessWidth::Narrow { format, half } = shape else {
            let dwords: Values = (0..destination.dwords)
                .map(|dword| load(Type::I32, dword))
                .collect::<Option<_>>()?;
            return self.write_dwords(destination, &dwords);
        };
        let loaded = load(format.ty, 0)?;
        let mut value = self.extend(format.signed, half.map_or(Type::I32, |_| Type::I16), loaded);
        if let Some(half) = half {
            // Code that suits either setting of SRAM ECC cannot count on the other half.
            let clears =
                matches!(self.program.object.processor.sramecc, Feature::On | Feature::Any);
            let old = if clears { self.word(0) } else { self.read(destination)? };
            value = self.with_half(old, value, half == 1);
        }
        self.write(destination, value)
    }

    pub fn store_register(
        &mut self,
        access: Access,
        shape: AccessWidth,
        source: Register,
    ) -> Option<()> {
        for dword in 0..source.dwords {
            let mut value = self.read_dword(source, dword.into(), false)?;
            if let AccessWidth::Narrow { format, half } = shape {
                value = self.piece(value, format.ty, half.unwrap_or(0) * 16 / format.ty.bits());
            }
            self.store_piece(access, dword, value);
        }
        Some(())
    }

    pub fn update(&mut self, access: Access, operation: AtomicOp, data: Register) -> Option<Value> {
        let value = self.read(data)?;
        self.update_by(access, operation, value)
    }

    pub fn update_by(
        &mut self,
        access: Access,
        operation: AtomicOp,
        mut value: Value,
    ) -> Option<Value> {
        if operation.is_float() {
            let bits = self.type_of(value).bits();
            value = self.bitcast(Type::float(bits), value);
        }
        let ty = self.type_of(value);
        let flushes = operation == AtomicOp::Fadd && self.flushes_sum(access.space, ty);
        if operation.is_float() && !flushes && self.function.floats.flushes(Type::float(ty.bits()))
        {
            self.requires.insert(Requirement::NormalOperands);
        }
        let operation = if flushes { AtomicOp::FaddFlushed } else { operation };
        self.guarded(access, (ty, 0), |lifter, place, when| {
            Some(lifter.atomic_with(operation, place, value, when))
        })
    }

    /// Local memory adds as the mode says. Global memory flushes singles on gfx908 and gfx90a.
    fn flushes_sum(&self, space: Space, ty: Type) -> bool {
        let is_early = self.target.generation() == Generation::Gfx9
            && !self.target.has(crate::Feature::Gfx940Instructions);
        ty == Type::F32
            && match space {
                Space::Local => self.mode.flushing(ty) == Some(Flushing::BOTH),
                _ => is_early,
            }
    }

    pub fn change(&mut self, access: Access, change: Change, data: [Register; 2]) -> Option<Value> {
        let operands = [self.read(data[0])?, self.read(data[1])?];
        let ty = self.type_of(operands[0]);
        self.guarded(access, (ty, 0), |lifter, place, when| {
            Some(lifter.retry(change, place, operands, when))
        })
    }

    pub fn swap_if_equal(
        &mut self,
        access: Access,
        expected: Register,
        new: Register,
    ) -> Option<Value> {
        let (expected, new) = (self.read(expected)?, self.read(new)?);
        let ty = self.type_of(new);
        self.guarded(access, (ty, 0), |lifter, place, when| {
            Some(lifter.compare_swap_with(place, expected, new, when))
        })
    }

    /// A buffer's compare-and-swap names all its data as the result, and writes only the first part.
    pub fn write_old(&mut self, destination: Option<Register>, old: Value) -> Option<()> {
        let Some(destination) = destination else { return Some(()) };
        let old = self.bits_of(old);
        let dwords = (self.type_of(old).bits() / 32) as u8;
        self.write(Register { dwords, ..destination }, old)
    }
}
