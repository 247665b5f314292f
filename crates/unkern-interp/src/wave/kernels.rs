//! Loops that apply an op's meaning to arrays of lanes.
//!
//! Each calls the evaluator with constant types, so that the compiler narrows and vectorises it.
//! An op or type that is missing here still runs, through the evaluator's dispatcher.

use unkern_ir::eval::meaning as m;
use unkern_ir::{Approximation, Bits, FloatCondition, NarrowFloat, Op, Rounding, Space, Type};

type Loop = unsafe fn(&mut [u64], &[u64], &[u64], &[u64]) -> bool;

/// A loop that this processor can run.
#[derive(Clone, Copy)]
pub struct Kernel(Loop);

impl Kernel {
    /// Says whether it has computed a NaN.
    #[inline]
    pub fn run(self, out: &mut [u64], [a, b, c]: [&[u64]; 3]) -> bool {
        // SAFETY: the loop is safe code, and `kernel!` has checked for the features that it needs.
        unsafe { self.0(out, a, b, c) }
    }
}

#[inline(always)]
fn each_lane(
    out: &mut [u64],
    inputs: [&[u64]; 3],
    meaning: impl Fn(Bits, Bits, Bits) -> Bits,
    is_nan: impl Fn(Bits) -> bool,
) -> bool {
    let (a, b, c) = (&inputs[0][..out.len()], &inputs[1][..out.len()], &inputs[2][..out.len()]);
    let mut nans = 0;
    for lane in 0..out.len() {
        let bits = meaning(a[lane].into(), b[lane].into(), c[lane].into());
        nans |= u64::from(is_nan(bits));
        out[lane] = bits as u64;
    }
    nans != 0
}

/// A test on integers, which vectorises with the op before it.
#[inline(always)]
fn is_nan(ty: Type, bits: Bits) -> bool {
    let infinity = ty.rounded(f64::INFINITY);
    (bits & (ty.sign_bit() - 1)) as i64 > infinity as i64
}

#[cfg(target_arch = "x86_64")]
pub fn has_wide_vectors() -> bool {
    is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("fma")
        && is_x86_feature_detected!("popcnt")
}

macro_rules! kernel {
    ($meaning:expr) => {
        kernel!($meaning, |_| false)
    };
    ($meaning:expr, $is_nan:expr) => {{
        fn plain(out: &mut [u64], a: &[u64], b: &[u64], c: &[u64]) -> bool {
            each_lane(out, [a, b, c], $meaning, $is_nan)
        }
        #[cfg(target_arch = "x86_64")]
        {
            #[target_feature(enable = "avx2,fma,popcnt")]
            fn wide(out: &mut [u64], a: &[u64], b: &[u64], c: &[u64]) -> bool {
                each_lane(out, [a, b, c], $meaning, $is_nan)
            }
            if has_wide_vectors() {
                return Some(Kernel(wide));
            }
        }
        return Some(Kernel(plain));
    }};
}

/// Returns the kernel for `$ty` if it is one of the listed types, which `$meaning` knows as `T`.
macro_rules! typed {
    ($ty:expr, [$($name:ident),*], $meaning:expr) => {{
        $(if $ty == Type::$name {
            const T: Type = Type::$name;
            kernel!($meaning)
        })*
    }};
}

/// The same for float arithmetic, which may make a NaN.
macro_rules! arithmetic {
    ($ty:expr, [$($name:ident),*], $meaning:expr) => {{
        $(if $ty == Type::$name {
            const T: Type = Type::$name;
            kernel!($meaning, |bits| is_nan(T, bits))
        })*
    }};
}

/// Does that for each of the listed values of an immediate, which `$meaning` knows as `CASE`.
macro_rules! cases {
        ($each:ident, $given:ident, $kind:ident [$($case:ident),*], $ty:expr, $types:tt, $meaning:expr) => {{
            $(if $given == $kind::$case {
                const CASE: $kind = $kind::$case;
                $each!($ty, $types, $meaning)
            })*
        }};
    }

#[inline(always)]
fn is_set(bit: Bits) -> bool {
    bit != 0
}

/// The loop for one result of an op whose first operand has the type `from`.
pub fn find(op: Op, from: Type, to: Type, result: usize) -> Option<Kernel> {
    integer(op, from, result)
        .or_else(|| conversion(op, from, to))
        .or_else(|| float(op, from, result))
}

fn integer(op: Op, t: Type, result: usize) -> Option<Kernel> {
    // Where no bit can appear above the operands' own, the widest type serves for all.
    const ANY: Type = Type::I64;
    match op {
        Op::And => kernel!(|a, b, _| m::and(ANY, a, b)),
        Op::Or => kernel!(|a, b, _| m::or(ANY, a, b)),
        Op::Xor => kernel!(|a, b, _| m::xor(ANY, a, b)),
        Op::Eq => kernel!(|a, b, _| m::eq(ANY, a, b)),
        Op::Ne => kernel!(|a, b, _| m::ne(ANY, a, b)),
        Op::Ult => kernel!(|a, b, _| m::ult(ANY, a, b)),
        Op::Ule => kernel!(|a, b, _| m::ule(ANY, a, b)),
        Op::Umin => kernel!(|a, b, _| m::umin(ANY, a, b)),
        Op::Umax => kernel!(|a, b, _| m::umax(ANY, a, b)),
        Op::Popcount => kernel!(|a, _, _| m::popcount(ANY, a)),
        Op::Select => kernel!(|a, b, c| m::select(ANY, is_set(a), b, c)),
        Op::Masked => kernel!(|a, b, c| m::masked(ANY, is_set(a), b, c)),
        Op::Not => typed!(t, [BOOL, I32, I64], |a, _, _| m::not(T, a)),
        Op::Add => typed!(t, [I16, I32, I64], |a, b, _| m::add(T, a, b)),
        Op::Sub => typed!(t, [I16, I32, I64], |a, b, _| m::sub(T, a, b)),
        Op::Mul => typed!(t, [I16, I32, I64], |a, b, _| m::mul(T, a, b)),
        Op::PtrAdd => typed!(t.int(), [I32, I64], |a, b, _| m::ptr_add(
            Type::pointer(Space::Generic, T.bits()),
            a,
            b
        )),
        Op::UmulHigh => typed!(t, [I32], |a, b, _| m::umul_high(T, T.wrap(a), T.wrap(b))),
        Op::SmulHigh => typed!(t, [I32], |a, b, _| m::smul_high(T, a, b)),
        Op::AddCarry if result == 0 => {
            typed!(t, [I32, I64], |a, b, c| m::add_carry(T, a, b, is_set(c))[0])
        }
        Op::AddCarry => {
            typed!(t, [I32, I64], |a, b, c| m::add_carry(T, T.wrap(a), T.wrap(b), is_set(c))[1])
        }
        Op::SubBorrow if result == 0 => {
            typed!(t, [I32], |a, b, c| m::sub_borrow(T, a, b, is_set(c))[0])
        }
        Op::SubBorrow => {
            typed!(t, [I32], |a, b, c| m::sub_borrow(T, T.wrap(a), T.wrap(b), is_set(c))[1])
        }
        Op::Smin => typed!(t, [I32], |a, b, _| m::smin(T, a, b)),
        Op::Smax => typed!(t, [I32], |a, b, _| m::smax(T, a, b)),
        Op::Slt => typed!(t, [I32, I64], |a, b, _| m::slt(T, a, b)),
        Op::Sle => typed!(t, [I32, I64], |a, b, _| m::sle(T, a, b)),
        Op::Shl => typed!(t, [I16, I32, I64], |a, b, _| m::shl(T, a, b)),
        Op::Lshr => typed!(t, [I16, I32, I64], |a, b, _| m::lshr(T, a, b)),
        Op::Ashr => typed!(t, [I32, I64], |a, b, _| m::ashr(T, a, b)),
        Op::FunnelRight => typed!(t, [I32], |a, b, c| m::funnel_right(T, T.wrap(a), b, c)),
        Op::Clz => typed!(t, [I32], |a, _, _| m::clz(T, T.wrap(a))),
        _ => {}
    }
    None
}

fn conversion(op: Op, from: Type, to: Type) -> Option<Kernel> {
    const NEAREST: Rounding = Rounding::Nearest;
    match (op, to) {
        (Op::Trunc, _) => typed!(to, [I8, I16, I32], |a, _, _| m::trunc(Type::I64, T, a)),
        (Op::High, _) => typed!(from, [I16, I32, I64], |a, _, _| m::high(T, a)),
        (Op::Join, _) => typed!(from, [I8, I16, I32], |a, b, _| m::join(T, a, b)),
        (Op::Sext, Type::I32) => typed!(from, [BOOL, I8, I16], |a, _, _| m::sext(T, Type::I32, a)),
        (Op::Sext, Type::I64) => typed!(from, [I32], |a, _, _| m::sext(T, Type::I64, a)),
        (Op::Uitof, _) if from == Type::I32 => {
            typed!(to, [F32, F64], |a, _, _| m::uitof(Type::I32, T, Type::I32.wrap(a)))
        }
        (Op::Sitof, _) if from == Type::I32 => {
            typed!(to, [F32, F64], |a, _, _| m::sitof(Type::I32, T, a))
        }
        (Op::Fconvert { rounding: NEAREST }, _) if from == Type::F16 => {
            arithmetic!(to, [F32], |a, _, _| m::fconvert(Type::F16, T, NEAREST, a))
        }
        (Op::Fconvert { rounding: NEAREST }, _) if from == Type::F64 => {
            arithmetic!(to, [F32], |a, _, _| m::fconvert(Type::F64, T, NEAREST, a))
        }
        (Op::Fconvert { rounding: NEAREST }, _) if from == Type::F32 => {
            arithmetic!(to, [F16, F64], |a, _, _| m::fconvert(Type::F32, T, NEAREST, a))
        }
        (Op::NarrowCode { format }, _) => {
            cases!(typed, format, NarrowFloat[Bf16, E4m3, E5m2, E4m3Fnuz, E5m2Fnuz, E2m1], from, [F32], |a, _, _| m::narrow_code(CASE, T.wrap(a)))
        }
        (Op::NarrowValue { format }, _) => {
            cases!(typed, format, NarrowFloat[Bf16, E4m3, E5m2, E4m3Fnuz, E5m2Fnuz, E2m1], from, [I32], |a, _, _| m::narrow_value(CASE, T.wrap(a)))
        }
        (Op::Ftos, Type::I32) => typed!(from, [F32], |a, _, _| m::ftos(T, Type::I32, a)),
        (Op::Ftou, Type::I32) => typed!(from, [F32], |a, _, _| m::ftou(T, Type::I32, a)),
        _ => {}
    }
    None
}

fn float(op: Op, t: Type, result: usize) -> Option<Kernel> {
    match op {
        Op::Fadd => arithmetic!(t, [F16, F32, F64], |a, b, _| m::fadd(T, a, b)),
        Op::Fsub => arithmetic!(t, [F16, F32, F64], |a, b, _| m::fsub(T, a, b)),
        Op::Fmul => arithmetic!(t, [F16, F32, F64], |a, b, _| m::fmul(T, a, b)),
        Op::Fma => arithmetic!(t, [F16, F32, F64], |a, b, c| m::fma(T, a, b, c)),
        Op::Fdiv => arithmetic!(t, [F32, F64], |a, b, _| m::fdiv(T, a, b)),
        Op::Fneg => typed!(t, [F16, F32, F64], |a, _, _| m::fneg(T, a)),
        Op::Fabs => typed!(t, [F16, F32, F64], |a, _, _| m::fabs(T, a)),
        Op::Flush => typed!(t, [F16, F32, F64], |a, _, _| m::flush(T, a)),
        Op::FminSignalling => arithmetic!(t, [F32], |a, b, _| m::fmin_signalling(T, a, b)),
        Op::FmaxSignalling => arithmetic!(t, [F32], |a, b, _| m::fmax_signalling(T, a, b)),
        Op::Fmin => arithmetic!(t, [F32], |a, b, _| m::fmin(T, a, b)),
        Op::Fmax => arithmetic!(t, [F32], |a, b, _| m::fmax(T, a, b)),
        Op::Ldexp => arithmetic!(t, [F32], |a, b, _| m::ldexp(T, a, b)),
        Op::Fclass => typed!(t, [F32], |a, b, _| m::fclass(T, a, b)),
        Op::FrexpMantissa => arithmetic!(t, [F32], |a, _, _| m::frexp_mantissa(T, a)),
        Op::FrexpExponent if result == 0 => typed!(t, [F32], |a, _, _| m::frexp_exponent(T, a)),
        Op::Fcmp { condition } => {
            cases!(typed, condition, FloatCondition[Oeq, Olt, Ole, Une, Ult, Ule, Uno], t, [F32, F64], |a, b, _| m::fcmp(T, CASE, a, b))
        }
        Op::Round { rounding } => {
            cases!(arithmetic, rounding, Rounding[Nearest, Down, Zero], t, [F32], |a, _, _| m::round(T, CASE, a))
        }
        Op::Approximate { function } => {
            cases!(arithmetic, function, Approximation[Reciprocal, Sqrt, Rsqrt, Exp2, Log2], t, [F32], |a, _, _| m::approximate(T, CASE, a))
        }
        _ => {}
    }
    None
}
