//! What a call can call.

use std::fmt;
use std::rc::Rc;

use unkern_ir::{Builtin, Keyword, Rounding, keywords};

use super::{FunctionType, IntrinsicId, Name, Scalar};

#[derive(Clone, Debug, PartialEq)]
pub enum Callee {
    Intrinsic(IntrinsicId),
    Helper(Instance),
    /// Reads the bits of its operand as this many such elements.
    Bitcast(Scalar, u32),
    /// The same from a float to an integer, or the other way round.
    FloatBits(Scalar),
    /// Makes a vector from its elements, or from one value for all.
    Vector(Scalar, u32),
    /// A function of the input, or a stub.
    Function(Name),
    /// The first operand, as a pointer to a function of this type.
    Indirect(Rc<FunctionType>),
}

keywords! {
    /// A function that the output defines for itself, from its back end's template.
    pub enum Helper {
        Abs = "abs",
        AbsDiff = "abs_diff",
        AddBf16 = "add_bf16",
        AddSat = "add_sat",
        Bitselect = "bitselect",
        Clamp = "clamp",
        Clz = "clz",
        Degrees = "degrees",
        DirectedFma = "directed_fma",
        DivisionFixup = "division_fixup",
        DivisionScale = "division_scale",
        DivisionStep = "division_step",
        Exponent = "exponent",
        FloatClass = "float_class",
        Flushed = "flushed",
        FlushedHalf = "flushed_half",
        FlushedRecip = "flushed_recip",
        FmaHalf = "fma_half",
        Fraction = "fraction",
        FromBf16 = "from_bf16",
        FromE2m1 = "from_e2m1",
        FromE2m3 = "from_e2m3",
        FromE3m2 = "from_e3m2",
        FromE4m3 = "from_e4m3",
        FromE4m3Fnuz = "from_e4m3_fnuz",
        FromE5m2 = "from_e5m2",
        FromE5m2Fnuz = "from_e5m2_fnuz",
        FromUe5m3 = "from_ue5m3",
        FunnelRight = "funnel_right",
        GammaSign = "gamma_sign",
        GlobalAt = "global_at",
        GradualFma = "gradual_fma",
        GridOffset = "grid_offset",
        GroupCopy = "group_copy",
        Hadd = "hadd",
        HalfBits = "half_bits",
        HalfTowardZero = "half_toward_zero",
        HalfValue = "half_value",
        IeeeFmax = "ieee_fmax",
        IeeeFmin = "ieee_fmin",
        InVectorRegister = "in_vector_register",
        KeptApart = "kept_apart",
        LaneIndex = "lane_index",
        Mad24 = "mad24",
        MadSat = "mad_sat",
        Mantissa = "mantissa",
        Max = "max",
        Min = "min",
        Mix = "mix",
        Mul24 = "mul24",
        MulHi = "mul_hi",
        NarrowCode = "narrow_code",
        NarrowValue = "narrow_value",
        OrderLanes = "order_lanes",
        Padded = "padded",
        Popcount = "popcount",
        PrivateAt = "private_at",
        QuotientBits = "quotient_bits",
        Radians = "radians",
        ReverseBits = "reverse_bits",
        Rhadd = "rhadd",
        RoomFor = "ROOM_FOR",
        Rotate = "rotate",
        Rounded = "rounded",
        RoundToHalf = "round_to_half",
        SharedAt = "shared_at",
        Sign = "sign",
        Smoothstep = "smoothstep",
        Step = "step",
        SubSat = "sub_sat",
        SyncWave = "sync_wave",
        ToBf16 = "to_bf16",
        ToE2m1 = "to_e2m1",
        ToE2m3 = "to_e2m3",
        ToE3m2 = "to_e3m2",
        ToE4m3 = "to_e4m3",
        ToE4m3Fnuz = "to_e4m3_fnuz",
        ToE5m2 = "to_e5m2",
        ToE5m2Fnuz = "to_e5m2_fnuz",
        ToUe5m3 = "to_ue5m3",
        TrailingZeros = "trailing_zeros",
        Truncate = "truncate",
        TwoOverPiSegment = "two_over_pi_segment",
        WithDynamicShared = "with_dynamic_shared",
    }
}

/// A helper with the arguments of its template. It displays as its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Instance {
    pub helper: Helper,
    pub ty: Option<Scalar>,
    pub rounding: Option<Rounding>,
}

impl Helper {
    pub fn of(self, ty: Scalar) -> Instance {
        Instance { ty: Some(ty), ..self.into() }
    }
}

impl From<Helper> for Instance {
    fn from(helper: Helper) -> Self {
        Self { helper, ty: None, rounding: None }
    }
}

impl fmt::Display for Instance {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.helper.name())?;
        let suffixes =
            [self.ty.map(|it| it.computed().short_name()), self.rounding.map(rounding_suffix)];
        suffixes.into_iter().flatten().try_for_each(|suffix| write!(f, "_{suffix}"))
    }
}

pub fn rounding_suffix(rounding: Rounding) -> &'static str {
    ["rte", "rtp", "rtn", "rtz"][rounding as usize]
}

/// A standard function on floats.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Math {
    Fabs,
    Copysign,
    Fmin,
    Fmax,
    Fma,
    Ldexp,
    Round(Rounding),
    Library(Builtin),
    IsNan,
    IsInf,
    IsFinite,
    IsUnordered,
    IsLessGreater,
}

impl Math {
    /// Its name without any suffix for a type.
    pub fn stem(self) -> &'static str {
        match self {
            Self::Fabs => "fabs",
            Self::Copysign => "copysign",
            Self::Fmin => "fmin",
            Self::Fmax => "fmax",
            Self::Fma => "fma",
            Self::Ldexp => "ldexp",
            Self::Round(rounding) => ["rint", "ceil", "floor", "trunc"][rounding as usize],
            Self::Library(function) => function.name(),
            Self::IsNan => "isnan",
            Self::IsInf => "isinf",
            Self::IsFinite => "isfinite",
            Self::IsUnordered => "isunordered",
            Self::IsLessGreater => "islessgreater",
        }
    }
}
