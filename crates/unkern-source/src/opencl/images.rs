//! The functions on images, and the samplers that are constants.

use std::fmt;

use unkern_ir::image::{Addressing, Handle, ImageAccess, Sampler};
use unkern_ir::{ImageKind, ImageQuery, Keyword, Op, Texel, Value};

use super::OpenCl;
use super::intrinsics::{Intrinsic, Pragma};
use crate::lower::{Lowering, Typed};
use crate::tree::{CType, Expr, INT, Pointee, Scalar, UINT};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum ImageWord {
    Type(Handle),
    Read(Texel),
    Write(Texel),
    Query(ImageQuery),
    ToHalves,
    /// The output defines this itself.
    Sampler(Sampler),
}

impl fmt::Display for ImageWord {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Type(handle) => handle.fmt(f),
            Self::Read(texel) => write!(f, "read_image{}", texel.suffix()),
            Self::Write(texel) => write!(f, "write_image{}", texel.suffix()),
            Self::Query(what) => write!(f, "get_image_{}", what.name()),
            Self::ToHalves => f.write_str("convert_half4"),
            Self::Sampler(Sampler { is_normalized, addressing, is_linear }) => {
                let outside = ["inside", "edge", "border", "repeat", "mirror"][addressing as usize];
                let says_scale = is_normalized != (addressing >= Addressing::Repeat);
                let scale = if is_normalized { "_normalized" } else { "_unnormalized" };
                let filter = if is_linear { "linear" } else { "nearest" };
                write!(f, "{filter}_{outside}{}_sampler", if says_scale { scale } else { "" })
            }
        }
    }
}

/// Whether the language or the output has an image's word of this name.
pub(super) fn is_reserved(name: &str) -> bool {
    let is_sampler = || Sampler::all().any(|it| ImageWord::Sampler(it).to_string() == name);
    let suffix = name.strip_prefix("read_image").or(name.strip_prefix("write_image"));
    Texel::ALL.iter().any(|it| Some(it.suffix()) == suffix)
        || name.starts_with("get_image_")
        || name.starts_with("image") && name.ends_with("_t")
        || name.ends_with("_sampler") && is_sampler()
}

fn channel(texel: Texel) -> Scalar {
    match texel {
        Texel::Int => INT,
        Texel::Uint => UINT,
        Texel::Float | Texel::Half => Scalar::Float(32),
    }
}

impl Lowering<'_, OpenCl> {
    pub(super) fn handle_type(&mut self, handle: Handle) -> CType {
        if matches!(handle, Handle::Image(access, ImageKind::Image3d) if access != ImageAccess::ReadOnly)
        {
            self.pragma(Pragma::VolumeWrites);
        }
        CType::Stored(Pointee::Intrinsic(self.intern(Intrinsic::Image(ImageWord::Type(handle)))))
    }

    /// The parameter that a value is, if it was declared with a type that passes a test.
    fn handle(&mut self, value: Value, fits: impl Fn(Handle) -> bool) -> Option<Expr> {
        self.function.handle(value).filter(|&it| fits(it))?;
        let (expr, ty) = self.expr(value);
        matches!(ty, CType::Stored(_)).then_some(expr)
    }

    fn sampler(&mut self, value: Value) -> Option<Expr> {
        let Some(sampler) = self.function.constant_sampler(value) else {
            return self.handle(value, |it| it == Handle::Sampler);
        };
        Some(Expr::Intrinsic(self.declared(
            Intrinsic::Image(ImageWord::Sampler(sampler)),
            |out, id| {
                out.push("__constant sampler_t ");
                out.intrinsic(id);
                writeln!(
                    out,
                    " =\n    CLK_NORMALIZED_COORDS_{} | CLK_ADDRESS_{} | CLK_FILTER_{};",
                    if sampler.is_normalized { "TRUE" } else { "FALSE" },
                    sampler.addressing.name().to_uppercase(),
                    if sampler.is_linear { "LINEAR" } else { "NEAREST" }
                );
            },
        )))
    }

    /// Overloads are told apart by its type, so that is exact.
    fn image_operand(&mut self, value: Value, wanted: Scalar) -> Expr {
        if self.function.ty(value).is_vector() {
            return self.vector_of(value, wanted);
        }
        let (expr, own) = self.number(value);
        if own == wanted { expr } else { expr.cast(wanted) }
    }

    fn image_place(&mut self, place: Value) -> Expr {
        self.image_operand(place, Scalar::of(self.function.ty(place), true))
    }

    /// A query or a read.
    pub(super) fn image_expression(&mut self, op: Op, args: &[Value]) -> Option<Typed> {
        if let Op::QueryImage { what } = op {
            let image = self.handle(args[0], |it| it.kind().is_some_and(|it| it.has(what)))?;
            let call = self.intrinsic(Intrinsic::Image(ImageWord::Query(what)), [image]);
            return Some((
                if what == ImageQuery::ArraySize { call.cast(INT) } else { call },
                INT.into(),
            ));
        }
        let ((kind, texel), is_sampled) = (op.image_access()?, op.handle_count() == 2);
        let image = self.handle(args[0], |it| {
            it == Handle::Image(ImageAccess::ReadOnly, kind)
                || it == Handle::Image(ImageAccess::ReadWrite, kind) && !is_sampled
        })?;
        let mut operands = vec![image];
        if is_sampled {
            operands.push(self.sampler(args[1])?);
        }
        operands.push(self.image_place(args[op.handle_count()]));
        let mut call = self.intrinsic(Intrinsic::Image(ImageWord::Read(texel)), operands);
        if texel == Texel::Half {
            self.pragma(Pragma::Halves);
            call = self.intrinsic(Intrinsic::ToFloats(4), [call]);
        }
        let ty = channel(texel);
        Some((call, if kind.has_depths() { ty.into() } else { CType::Vector(ty, 4) }))
    }

    pub(super) fn image_write(&mut self, op: Op, args: &[Value]) -> Option<Expr> {
        let (kind, texel) = op.image_access()?;
        let image = self.handle(args[0], |it| {
            it.kind() == Some(kind) && it != Handle::Image(ImageAccess::ReadOnly, kind)
        })?;
        let (place, mut color) =
            (self.image_place(args[1]), self.image_operand(args[2], channel(texel)));
        if texel == Texel::Half {
            self.pragma(Pragma::Halves);
            color = self.intrinsic(Intrinsic::Image(ImageWord::ToHalves), [color]);
        }
        Some(self.intrinsic(Intrinsic::Image(ImageWord::Write(texel)), [image, place, color]))
    }
}
