//! The instructions behind OpenCL's functions on images.
//!
//! Descriptors are ordinary values here. The passes show which parameter they come from.

use unkern_container::{Argument, ValueKind};
use unkern_ir::image::Handle;
use unkern_ir::image::amd::Form;
use unkern_ir::{Build, Emit, ImageKind, Keyword, Op, Rounding, Texel, Type, Value, Values};

use super::facts::Descriptor;
use super::lifter::Lifter;
use super::operands::number;
use crate::channels::Channels;
use crate::{Feature, Field, Generation, Instruction, Register};

const ADDRESSES: [Field; 3] = [Field::Vaddr, Field::Vaddr1, Field::Vaddr2];

/// The type of an argument that is an image or a sampler, as ROCm's runtime passes them.
pub fn handle(argument: &Argument) -> Option<Handle> {
    match (argument.kind, argument.size) {
        (ValueKind::Sampler, 8) => Some(Handle::Sampler),
        (ValueKind::Image, 8) => Handle::named(&format!(
            "{} {}",
            argument.access.as_ref()?,
            argument.type_name.as_ref()?
        )),
        _ => None,
    }
}

impl Lifter<'_> {
    fn takes(&self, kind: ImageKind) -> bool {
        let mut arguments = self.program.kernel.metadata.iter().flat_map(|it| &it.arguments);
        arguments.any(|it| handle(it).and_then(Handle::kind) == Some(kind))
    }

    pub fn image(&mut self, instruction: &Instruction) -> Option<()> {
        use ImageKind::*;
        let is_set = |field| number(instruction, field) != 0;
        let (is_write, is_sampled) = match instruction.operation() {
            "image_load" => (false, false),
            "image_store" => (true, false),
            "image_sample_lz" => (false, true),
            // It has no other, and no levels to choose from.
            "image_sample" if self.target.has(Feature::Gfx90aInstructions) => (false, true),
            _ => return None,
        };
        let is_a16 = self.target.has(Feature::R128IsA16);
        let is_odd = is_set(Field::Tfe)
            || is_set(Field::Lwe)
            || is_set(Field::R128) && !is_a16
            || is_set(Field::Unorm) && is_sampled;
        let is_named = self.target.generation() >= Generation::Gfx10;
        let channels =
            Channels { mask: number(instruction, Field::Dmask), is_half: is_set(Field::D16) };
        let fits = |kind: &ImageKind| match (kind.without_depths(), number(instruction, Field::Dim))
        {
            (Image1dBuffer, _) => false,
            _ if !channels.suit(*kind, is_write) => false,
            _ if !is_named => kind.is_array() == is_set(Field::Da),
            (Image1d, 0) | (Image2d, 1) | (Image3d, 2) | (Image1dArray, 4) | (Image2dArray, 5) => {
                true
            }
            _ => false,
        };
        let kinds = ImageKind::ALL.iter().copied().filter(fits).filter(|&it| self.takes(it));
        let kinds: Vec<ImageKind> = kinds.collect();
        let count = kinds.iter().map(|it| it.coordinates()).max().filter(|_| !is_odd)?;
        let is_narrow = is_set(Field::A16) || is_set(Field::R128);
        let place = (0..count as u32).map(|index| {
            let dword =
                self.address_dword(instruction, if is_narrow { index / 2 } else { index })?;
            Some(match (is_narrow, is_sampled) {
                (false, _) => dword,
                (true, true) => self.widened_half(dword, index % 2),
                (true, false) => self.field_at(false, dword, 16 * (index % 2), 16),
            })
        });
        let place: Values = place.collect::<Option<_>>()?;
        let form = Form::new(&kinds, is_sampled, channels.is_half);
        self.move_texel(instruction, (form, is_write), channels, &place)
    }

    /// Before gfx10 the instruction names only the first of its registers.
    fn address_dword(&mut self, instruction: &Instruction, index: u32) -> Option<Value> {
        let named: Vec<Register> =
            ADDRESSES.iter().map_while(|&it| instruction.register(it)).collect();
        let last = (index as usize).min(named.len().checked_sub(1)?);
        let first = named[last].first + (index - last as u32) as u16;
        match first < 256 {
            true => self.read(Register::new(named[last].file, first, 1)),
            false => None,
        }
    }

    /// Whether a formatted access may be one to an `image1d_buffer_t`.
    pub fn is_image_buffer(&self, instruction: &Instruction, known: Descriptor) -> bool {
        known.control.is_none()
            && instruction.operation().contains("_format_")
            && self.takes(ImageKind::Image1dBuffer)
    }

    pub fn image_buffer(&mut self, instruction: &Instruction) -> Option<()> {
        let name = instruction.operation().strip_prefix("buffer_")?;
        let (kind, parts) = name.rsplit_once('_').filter(|it| "xyzw".starts_with(it.1))?;
        let (direction, format) = kind.split_once('_')?;
        let is_half = matches!(format, "format_d16" | "d16_format");
        let fields = [Field::Idxen, Field::Offen, Field::Offset, Field::Addr64, Field::Tfe];
        let is_plain = fields.map(|it| number(instruction, it)) == [1, 0, 0, 0, 0]
            && (is_half || format == "format")
            && self.term(instruction, Field::Soffset)?.is_none_or(|it| self.known(it) == Some(0));
        let index = self.read(instruction.register(Field::Vaddr).filter(|_| is_plain)?)?;
        let form = Form::new(&[ImageKind::Image1dBuffer], false, is_half);
        let channels = Channels { mask: (1 << parts.len()) - 1, is_half };
        self.move_texel(instruction, (form, direction == "store"), channels, &[index])
    }

    fn widened_half(&mut self, dword: Value, index: u32) -> Value {
        let bits = self.piece(dword, Type::I16, index);
        let half = self.reinterpret(Type::F16, bits);
        let single = self.exact_conversion(half, Type::F32);
        self.bits_of(single)
    }

    /// The memory system converts, so the mode has no say.
    fn exact_conversion(&mut self, value: Value, to: Type) -> Value {
        let (op, origin) = (Op::Fconvert { rounding: Rounding::Nearest }, self.address);
        let inst = self.function.make_inst(op, &[value], &[to], unkern_ir::Origin::Address(origin));
        self.function.blocks[self.block].insts.push(inst);
        self.function.insts[inst].results[0]
    }

    fn move_texel(
        &mut self,
        instruction: &Instruction,
        (form, is_write): (Form, bool),
        channels @ Channels { mask, is_half }: Channels,
        place: &[Value],
    ) -> Option<()> {
        let data = instruction.register(if is_write { Field::Vdata } else { Field::Vdst })?;
        let per_dword = if is_half && !self.target.has(Feature::UnpackedD16) { 2 } else { 1 };
        let count = mask.count_ones();
        (count > 0 && count.div_ceil(per_dword) == data.dwords.into()).then_some(())?;
        let mut words = Values::new();
        for field in [Field::Srsrc, Field::Ssamp] {
            let Some(register) = instruction.register(field) else { continue };
            for dword in 0..register.dwords.into() {
                words.push(self.read_dword(register, dword, false)?);
            }
        }
        if is_write {
            let mut given = Values::new();
            for index in 0..count {
                let dword = self.read_dword(data, index / per_dword, false)?;
                given.push(if is_half {
                    self.widened_half(dword, index % per_dword)
                } else {
                    dword
                });
            }
            words.extend(channels.stored(self.target, given, self.word(0))?);
        }
        words.extend_from_slice(place);
        form.split(is_write, &words).filter(|[.., rest]| rest.len() == place.len())?;
        let when = self.exec();
        if is_write {
            self.write_resource(form.0, when, &words);
            return Some(());
        }
        let color = self.read_resource(Texel::Uint.color(), form.0, when, &words);
        let mut dwords = Values::new();
        for (index, channel) in channels.indices().enumerate() {
            let mut bits = self.extract(channel, color);
            if is_half {
                let single = self.reinterpret(Type::F32, bits);
                let half = self.exact_conversion(single, Type::F16);
                let half = self.bits_of(half);
                let is_high = index as u32 % per_dword == 1;
                let old = if is_high { dwords.pop()? } else { self.undefined(Type::I32) };
                bits = self.with_half(old, half, is_high);
            }
            dwords.push(bits);
        }
        self.write_dwords(data, &dwords)
    }
}
