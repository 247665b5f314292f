//! Images and samplers. A sampled image is the pair of them.

use smallvec::smallvec;
use unkern_ir::image::{Addressing, ChannelOrder, ChannelType, Handle, ImageAccess, Sampler};
use unkern_ir::opencl::images;
use unkern_ir::{Build, Emit, ImageKind, ImageQuery, Keyword, Op, Texel, Type, Values};

use super::signs::is_read_as_signed;
use super::{Lowered, Lowerer, ModuleLowering};
use crate::{Id, Instruction, op};

/// Bits of the mask of image operands.
const LEVEL: u32 = 2;
const SIGN_EXTEND: u32 = 0x1000;
const ZERO_EXTEND: u32 = 0x2000;

/// What an `OpConstantSampler` stands for.
pub(super) fn sampler(it: &Instruction) -> Option<Sampler> {
    let &[addressing, normalized @ 0..2, linear @ 0..2] = &it.args[..] else { return None };
    let addressing = *Addressing::ALL.get(addressing as usize)?;
    Some(Sampler { is_normalized: normalized == 1, addressing, is_linear: linear == 1 })
}

impl ModuleLowering<'_> {
    /// Whether an access has integers without a sign. Before SPIR-V 1.4, only the image has one.
    pub(super) fn has_signless_texels(&self) -> bool {
        let module = self.module;
        let accesses = [op::ImageRead, op::ImageSampleExplicitLod, op::ImageWrite];
        accesses.into_iter().flat_map(|it| module.with_opcode(it)).any(|node| {
            let it = &module[node];
            let (color, mask) = if it.op == op::ImageWrite { (it.arg(2), 3) } else { (it.id, 2) };
            let types = self.scalar_types(module.type_of(color)).unwrap_or_default();
            types.first() == Some(&Type::I32) && it.arg(mask) & (SIGN_EXTEND | ZERO_EXTEND) == 0
        })
    }

    /// `None` for any other type, and for images with several samples.
    pub(super) fn handle(&self, ty: Id) -> Option<Handle> {
        let it = self.module.def(ty);
        let (kind, access) = match (it.op, &it.args[..]) {
            (op::TypeSampler, _) => return Some(Handle::Sampler),
            (op::TypeImage, &[_, dimension, has_depths, is_array, 0, _, _, access]) => {
                ((dimension, is_array, has_depths), *ImageAccess::ALL.get(access as usize)?)
            }
            _ => return None,
        };
        let kind = match kind {
            (0, 0, 0) => ImageKind::Image1d,
            (0, 1, 0) => ImageKind::Image1dArray,
            (1, 0, 0) => ImageKind::Image2d,
            (1, 1, 0) => ImageKind::Image2dArray,
            (1, 0, 1) => ImageKind::Image2dDepth,
            (1, 1, 1) => ImageKind::Image2dArrayDepth,
            (2, 0, 0) => ImageKind::Image3d,
            (5, 0, 0) => ImageKind::Image1dBuffer,
            _ => return None,
        };
        Some(Handle::Image(access, kind))
    }
}

impl Lowerer<'_, '_> {
    /// `None` for what OpenCL C 2.0 has no function for.
    pub fn image(&mut self, it: &Instruction, types: &[Type]) -> Lowered<Option<Values>> {
        let (module, handles) = (self.module, self.scalars(it.arg(0))?);
        let own = module.type_of(it.arg(0));
        let own =
            if module.def(own).op == op::TypeSampledImage { module.def(own).arg(0) } else { own };
        let (Some(kind), Some(&image)) =
            (self.program.handle(own).and_then(Handle::kind), handles.first())
        else {
            return Ok(None);
        };
        let mut number = |what, first: u32| {
            let code = self.code.query_image(what, image);
            Some(smallvec![self.code.by_constant(Op::Sub, code, first.into())])
        };
        Ok(match it.op {
            op::ImageQueryFormat => number(ImageQuery::ChannelDataType, ChannelType::FIRST_CODE),
            op::ImageQueryOrder => number(ImageQuery::ChannelOrder, ChannelOrder::FIRST_CODE),
            op::SampledImage => Some(smallvec![image, self.scalar(it.arg(1))?]),
            op::Image => Some(smallvec![image]),
            op::ImageQuerySizeLod if !self.is_zero(it.arg(1))? => None,
            op::ImageQuerySize | op::ImageQuerySizeLod => {
                let size = |(what, &ty)| {
                    let size = self.code.query_image(what, image);
                    self.code.resize(ty, size)
                };
                Some(images::sizes(kind).zip(types).map(size).collect())
            }
            op::ImageRead | op::ImageSampleExplicitLod => {
                let (place, texel) =
                    (self.scalars(it.arg(1))?, self.texel(it.id, it.args_from(2))?);
                let sampler = handles.get(1).copied();
                let mut color = texel.and_then(|it| {
                    images::read(&mut self.code, (kind, it), image, sampler, &place)
                });
                // A sampler gives a depth as the first of four channels.
                if let Some(color) = color.as_mut().filter(|_| kind.has_depths()) {
                    color.resize(types.len(), self.code.undefined(Type::F32));
                }
                color
            }
            op::ImageWrite => {
                let (place, color) = (self.scalars(it.arg(1))?, self.scalars(it.arg(2))?);
                let texel = self.texel(it.arg(2), it.args_from(3))?;
                texel
                    .and_then(|it| images::write(&mut self.code, (kind, it), image, &place, &color))
            }
            _ => None,
        })
    }

    fn is_zero(&mut self, id: Id) -> Lowered<bool> {
        let value = self.scalar(id)?;
        Ok(self.code.function().as_constant(value) == Some(0))
    }

    /// The class of a colour, unless the image operands ask for more than the first level.
    fn texel(&mut self, color: Id, operands: &[u32]) -> Lowered<Option<Texel>> {
        let mask = operands.first().copied().unwrap_or(0);
        let is_plain = match (mask & !(SIGN_EXTEND | ZERO_EXTEND), operands) {
            (0, _) => true,
            (LEVEL, &[_, level]) => self.is_zero(level)?,
            _ => false,
        };
        Ok(match self.program.scalar_types(self.module.type_of(color))?[..] {
            _ if !is_plain => None,
            [Type::F32] | [Type::F32, _, _, _] => Some(Texel::Float),
            [Type::F16, _, _, _] => Some(Texel::Half),
            [Type::I32, _, _, _] if mask & SIGN_EXTEND != 0 => Some(Texel::Int),
            [Type::I32, _, _, _] if mask & ZERO_EXTEND != 0 => Some(Texel::Uint),
            [Type::I32, _, _, _] => {
                Some(if is_read_as_signed(self.module, color) { Texel::Int } else { Texel::Uint })
            }
            _ => None,
        })
    }
}
