//! Floating point, rounded to nearest. The exception flags in `usr` are not computed.

use unkern_ir::{Build, FloatCondition, Op, Rounding, Type};

use super::code::Term;
use super::dsp::Site;

const SIGN: i64 = 1 << 31;
const INFINITY: i64 = 0xff << 23;
const ONE: i64 = 0x7f << 23;

/// The bits of `fclass`, for either sign.
mod class {
    pub const NAN: i64 = 0x3;
    pub const INFINITE: i64 = 0x204;
    pub const NORMAL: i64 = 0x108;
    pub const DENORMAL: i64 = 0x90;
    pub const ZERO: i64 = 0x60;
}
use class::{DENORMAL, INFINITE, NAN, NORMAL, ZERO};

fn is(bits: Term, classes: i64) -> Term {
    bits.float().test(Op::Fclass, bits.code.word(classes as u32))
}

fn compare<'c>(condition: FloatCondition, a: Term<'c>, b: Term<'c>) -> Term<'c> {
    a.test(Op::Fcmp { condition }, b)
}

/// Every NaN that Hexagon computes has all its bits set.
pub(super) fn canonical(float: Term) -> Term {
    compare(FloatCondition::Uno, float, float).select(float.raw().like(-1), float.raw())
}

fn fused<'c>(a: Term<'c>, b: Term<'c>, c: Term<'c>) -> Term<'c> {
    let [a, b, c] = [a, b, c].map(Term::float);
    a.code.make(|it| it.fma(a.value, b.value, c.value))
}

fn widened(bits: Term) -> Term {
    bits.float().convert(Op::Fconvert { rounding: Rounding::Nearest }, Type::F64)
}

fn narrowed(double: Term) -> Term {
    double.convert(Op::Fconvert { rounding: Rounding::Nearest }, Type::F32)
}

/// Two to a power, as a float of so many bits.
fn power(exponent: Term, bits: u32) -> Term {
    if bits == 32 { (exponent + 127) << 23 } else { (exponent + 1023).zx(64) << 52 }.float()
}

fn scale<'c>(bits: Term<'c>, exponent: Term<'c>) -> Term<'c> {
    bits.float().binary(Op::Fmul, power(exponent, bits.bits())).raw()
}

/// The two parts of a name such as `convert_uw2sf`.
fn conversion(name: &str) -> Option<(&str, &str)> {
    name.strip_prefix("convert_")?.split_once('2')
}

/// The operations that C has too. A float comes back as one, and a truth as a `bool`.
pub(super) fn plain<'c>(site: &Site<'c>) -> Option<Term<'c>> {
    let (a, code) = (*site.arguments.first()?, site.code);
    if let Some((from, to)) = conversion(site.name) {
        let ty = Type::float(site.bits);
        return to.ends_with('f').then(|| match from {
            "sf" | "df" => a.float().convert(Op::Fconvert { rounding: Rounding::Nearest }, ty),
            _ => a.convert(if from.starts_with('u') { Op::Uitof } else { Op::Sitof }, ty),
        });
    }
    let name = site.name.strip_prefix("sf").or(site.name.strip_prefix("df"))?;
    if name == "make" {
        let (bias, fraction) = if site.bits == 32 { (127, 23) } else { (1023, 52) };
        let sign = i64::from(site.has("neg")) << (site.bits - 1);
        let bits = (((bias - 6) << 6) + a.known()? as i64) << (fraction - 6);
        return Some(code.constant(Type::integer(site.bits), sign | bits));
    }
    let &[_, b] = &site.arguments[..] else { return None };
    let arithmetic = |op| a.float().binary(op, b.float());
    Some(match name {
        "add" => arithmetic(Op::Fadd),
        "sub" => arithmetic(Op::Fsub),
        "min" => arithmetic(Op::Fmin),
        "max" => arithmetic(Op::Fmax),
        "mpy" if !site.modifiers.is_empty() => return None,
        "mpy" => match site.old {
            Some(old) => fused(factor(site), b, old),
            None => arithmetic(Op::Fmul),
        },
        "cmp.eq" => compare(FloatCondition::Oeq, a.float(), b.float()),
        "cmp.gt" => compare(FloatCondition::Olt, b.float(), a.float()),
        "cmp.ge" => compare(FloatCondition::Ole, b.float(), a.float()),
        "cmp.uo" => compare(FloatCondition::Uno, a.float(), b.float()),
        "class" => {
            let wanted = b.known()?;
            let classes = (0..).zip([ZERO, NORMAL, DENORMAL, INFINITE, NAN]);
            is(a, classes.filter(|it| wanted >> it.0 & 1 != 0).map(|it| it.1).sum())
        }
        _ => return None,
    })
}

/// The first factor of a product that is added or subtracted.
fn factor<'c>(site: &Site<'c>) -> Term<'c> {
    let own = site.arguments[0];
    if site.assign == super::syntax::Assign::Sub { own.float().unary(Op::Fneg).raw() } else { own }
}

pub(super) fn compute<'c>(site: &Site<'c>) -> Option<Term<'c>> {
    let (a, b) = (site.arguments[0], site.arguments.get(1).copied());
    if let Some((_, to)) = conversion(site.name) {
        let rounding = Rounding::Nearest;
        let whole =
            if site.has("chop") { a.float() } else { a.float().unary(Op::Round { rounding }) };
        let op = if to.starts_with('u') { Op::Ftou } else { Op::Ftos };
        let number = whole.convert(op, Type::integer(site.bits));
        return Some(compare(FloatCondition::Oeq, whole, whole).select(number, -1));
    }
    let mantissa = |of: Term<'c>| of.lshr(32) & 0xf_ffff | 0x10_0000;
    Some(match site.name {
        "sfmpy" if site.has("lib") => library_sum(factor(site), b?, site.old?),
        "sfmpy" => scaled_sum(a, b?, site.old?, site.arguments[2].signed_low(8)),
        "sfrecipa" | "sffixupn" | "sffixupd" => prepare_division(site, a, b?),
        "sfinvsqrta" | "sffixupr" => prepare_root(site, a),
        "dfmpyfix" => {
            let b = b?;
            let is_big = |it: Term<'c>| is(it, NORMAL) & (it.lshr(52) & 0x7ff).gt(511);
            let by = |exponent: i64| scale(a, site.code.constant(Type::I32, exponent));
            (is(a, DENORMAL) & is_big(b))
                .select(by(52), (is(b, DENORMAL) & is_big(a)).select(by(-52), a))
        }
        "dfmpyll" => {
            let product = a.lane(0, 32, false) * b?.lane(0, 32, false);
            product.lshr(32) << 1 | product.zx(32).ne(0).zx(64)
        }
        "dfmpylh" => site.old? + ((a.lane(0, 32, false) * mantissa(b?)) << 1),
        "dfmpyhh" => finish_product(a, b?, mantissa(a) * mantissa(b?), site.old?),
        _ => return None,
    })
}

/// A fused sum that overflows to the largest number, and in which opposite infinities give zero.
fn library_sum<'c>(a: Term<'c>, b: Term<'c>, c: Term<'c>) -> Term<'c> {
    let is_factor = |it| !is(it, ZERO | NAN);
    let is_infinite = (is(a, INFINITE) | is(b, INFINITE)) & is_factor(a) & is_factor(b);
    let cancels = is_infinite & is(c, INFINITE) & (a ^ b ^ c).lt(0);
    let total = canonical(fused(a, b, c));
    let overflows = is(total, INFINITE) & !(is(a, INFINITE) | is(b, INFINITE) | is(c, INFINITE));
    keeps_zero(a, b, c).select(c, cancels.select(total.like(0), total - overflows.zx(32)))
}

/// The steps of a division leave a zero sum as it is, with its sign, if a factor is zero and none is a NaN.
fn keeps_zero<'c>(a: Term<'c>, b: Term<'c>, c: Term<'c>) -> Term<'c> {
    is(c, ZERO) & (is(a, ZERO) | is(b, ZERO)) & !(is(a, NAN) | is(b, NAN))
}

/// `(a * b + c) * 2^exponent`, rounded once. The sum is first rounded to an odd double.
fn scaled_sum<'c>(a: Term<'c>, b: Term<'c>, c: Term<'c>, exponent: Term<'c>) -> Term<'c> {
    let (add, sub) =
        (|x: Term<'c>, y| x.binary(Op::Fadd, y), |x: Term<'c>, y| x.binary(Op::Fsub, y));
    // A denormal that would be scaled up counts only for the rounding.
    let tiny = (c & SIGN | 1 << 24).zx(64) << 32;
    let addend = (is(c, DENORMAL) & exponent.gt(0)).select(tiny.float(), widened(c));
    let product = widened(a).binary(Op::Fmul, widened(b));
    let total = add(product, addend);
    let taken = sub(total, product);
    let error = add(sub(product, sub(total, taken)), sub(addend, taken)).raw();
    let toward_zero = total.raw() - (total.raw() ^ error).lt(0).zx(64);
    let odd = is(error, NORMAL | DENORMAL).select(toward_zero | 1, total.raw());
    keeps_zero(a, b, c).select(c, canonical(narrowed(scale(odd, exponent).float())))
}

/// The estimate of a reciprocal, or an operand scaled so that Newton's steps meet no denormals.
fn prepare_division<'c>(site: &Site<'c>, numerator: Term<'c>, denominator: Term<'c>) -> Term<'c> {
    let (code, both) = (site.code, |class| is(numerator, class) & is(denominator, class));
    let is_invalid = is(numerator, NAN) | is(denominator, NAN) | both(INFINITE) | both(ZERO);
    let is_infinite = is(denominator, ZERO) | is(numerator, INFINITE);
    let is_special = is_invalid | is_infinite | is(denominator, INFINITE) | is(numerator, ZERO);
    let [top, bottom] = [numerator, denominator].map(|it| it.lshr(23) & 0xff);
    let cases = [
        ((top - bottom).lt(-103), [64, -64, 0x80]),
        ((top - bottom).gt(103), [-32, 32, 0x40]),
        (top.lt(26), [64, 64, 0]),
        (bottom.lt(2), [32, 32, 0]),
        (bottom.gt(252), [-32, -32, 0]),
    ];
    let chosen = |column: usize| {
        cases
            .iter()
            .rfold(code.word(0), |rest, case| case.0.select(rest.like(case.1[column]), rest))
    };
    let scaled = scale(denominator, chosen(1));
    let (special, usual) = match site.name {
        "sffixupn" => {
            let signed =
                (numerator ^ denominator) & SIGN | is_infinite.select(top.like(INFINITY), 0);
            (signed, scale(numerator, chosen(0)))
        }
        "sffixupd" => (top.like(ONE), scaled),
        _ => {
            site.predicate.set(Some(is_special.select(code.word(0), chosen(2))));
            let fraction = super::cabac::look_up(&reciprocals(), scaled.lshr(16) & 0x7f) << 15 | 1;
            (top.like(ONE), scaled & SIGN | ((-scaled.lshr(23) + 253) & 0xff) << 23 | fraction)
        }
    };
    is_special.select(is_invalid.select(top.like(-1), special), usual)
}

/// The fraction of `2 / x` to eight bits, at the middle of each 128th of the range from 1 to 2.
fn reciprocals() -> [u8; 128] {
    let mut table = std::array::from_fn(|it| (65536.0 / (128.5 + it as f64) - 256.0).round() as u8);
    // The hardware rounds two near ties the other way.
    (table[112], table[127]) = (17, 0);
    table
}

/// The same for `2 / sqrt(x)`, from 2 to 4 and then from 1 to 2.
fn reciprocal_roots() -> [u8; 128] {
    std::array::from_fn(|index| {
        let middle = (64.5 + (index % 64) as f64) / if index < 64 { 32.0 } else { 64.0 };
        (512.0 / middle.sqrt() - 256.0).round() as u8
    })
}

fn prepare_root<'c>(site: &Site<'c>, a: Term<'c>) -> Term<'c> {
    let is_invalid = is(a, NAN) | (a.lt(0) & !is(a, ZERO));
    let is_special = is_invalid | is(a, ZERO | INFINITE);
    let is_small = (a.lshr(23) & 0xff).lt(25) & !is_special;
    let scaled = is_small.select(scale(a, a.like(64)), a);
    let usual = if site.name == "sffixupr" {
        scaled
    } else {
        site.predicate.set(Some(is_small.select(a.like(0xe0), 0)));
        let exponent = -((scaled.lshr(23) - 127) >> 1) + 126;
        let fraction = super::cabac::look_up(&reciprocal_roots(), scaled.lshr(17) & 0x7f) << 15;
        is(a, ZERO).select(a.like(ONE), exponent << 23 | fraction)
    };
    is_invalid.select(a.like(-1), is(a, INFINITE).select(a.like(SIGN | INFINITY), usual))
}

/// The last step of a product of doubles. `rest` has the lower partial products, above a sticky bit.
fn finish_product<'c>(a: Term<'c>, b: Term<'c>, upper: Term<'c>, rest: Term<'c>) -> Term<'c> {
    let exponent = |of: Term<'c>| of.lshr(52) & 0x7ff;
    let bits = ((upper << 20) + rest.lshr(13)) | rest.has(0x1fff).zx(64);
    let spare = -bits.unary(Op::Clz) + 11;
    let biased = exponent(a) + exponent(b) + spare - 1031;
    let dropped = spare + (-biased + 1).max(0);
    let (kept, below) = (bits.lshr(dropped), dropped - 1);
    let is_up = bits.lshr(below).has(1) & ((bits & ((a.like(1) << below) - 1)).ne(0) | kept.has(1));
    let magnitude = (((biased.max(1).min(0x7ff) - 1) << 52) + kept + is_up.zx(64))
        .binary(Op::Umin, 0x7ff_i64 << 52);
    let vanishes = dropped.gt(63) | is(a, DENORMAL) | is(b, DENORMAL);
    let usual = (a ^ b) & i64::MIN | vanishes.select(a.like(0), magnitude);
    let is_special = is(a, ZERO | INFINITE | NAN) | is(b, ZERO | INFINITE | NAN);
    is_special.select(canonical(a.float().binary(Op::Fmul, b.float())), usual)
}
