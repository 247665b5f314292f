//! The scalar operations that C says in an operator or two.

use unkern_ir::{Op, Type};

use super::code::Term;
use super::dsp::Site;

/// A predicate's eight bits, in a word.
pub(super) fn predicate_byte(value: Term) -> Term {
    if value.ty().is_bool() { value.select(value.code.word(255), 0) } else { value & 255 }
}

/// Whether a shift count is known to be less than the width, and not negative.
fn is_short_count(count: Term, bits: u32) -> bool {
    let function = &count.code.builder().function;
    let most = match function.producer(count.value) {
        Some((Op::And, args)) => function.as_constant(args[1]),
        Some((Op::Lshr, args)) => function.as_constant(args[1]).map(|by| (u32::MAX >> by).into()),
        _ => function.as_constant(count.value),
    };
    most.is_some_and(|most| most < bits.into())
}

fn ones(width: u64) -> i64 {
    (1_i64 << width).wrapping_sub(1)
}

fn comparison<'c>(name: &str, a: Term<'c>, b: Term<'c>, is_immediate: bool) -> Option<Term<'c>> {
    let (width, relation) = name.strip_prefix("cmp")?.split_once('.')?;
    let bits = match width {
        "b" => 8,
        "h" => 16,
        _ => a.bits(),
    };
    let is_signed = relation == "gt" || (relation, width) == ("eq", "h");
    let narrowed = |it: Term<'c>| it.zx(bits).resize(a.bits(), is_signed);
    Some(relate(relation, narrowed(a), if is_immediate { b } else { narrowed(b) }))
}

pub(super) fn relate<'c>(relation: &str, a: Term<'c>, b: Term<'c>) -> Term<'c> {
    match relation {
        "eq" => a.eq(b),
        "gt" => a.gt(b),
        _ => a.above(b),
    }
}

/// A truth comes back as a `bool`. An accumulation is left to the caller.
pub(super) fn compute<'c>(site: &Site<'c>) -> Option<Term<'c>> {
    let (name, code, bits) = (site.name, site.code, site.bits);
    let has_halves = site.arguments.iter().any(|it| it.bits() == 16);
    if let ("add", ":raw:lo" | ":raw:hi", &[a, b]) = (name, site.modifiers, &site.arguments[..]) {
        return Some(b + if site.modifiers == ":raw:lo" { a.zx(32) } else { a.high() }.sx(64));
    } else if !site.modifiers.is_empty() || site.is_conjugate {
        return None;
    }
    Some(match site.arguments[..] {
        [a] => match name {
            "not" => !a,
            "neg" => -a,
            "abs" => a.abs(),
            "aslh" => a << 16,
            "asrh" => a >> 16,
            "sxtb" => a.sx(8).sx(32),
            "sxth" => a.sx(16).sx(32),
            "sxtw" => a.sx(64),
            "zxtb" => a & 0xff,
            "zxth" => a & 0xffff,
            "brev" => a.unary(Op::ReverseBits),
            "cl0" => a.unary(Op::Clz).zx(32),
            "cl1" => (!a).unary(Op::Clz).zx(32),
            "ct0" => a.unary(Op::Ctz).zx(32),
            "ct1" => (!a).unary(Op::Ctz).zx(32),
            "popcount" => a.unary(Op::Popcount).zx(32),
            "any8" if a.ty().is_bool() => a,
            "any8" => a.has(255),
            "all8" => (a & 255).eq(255),
            _ => return None,
        },
        [a, b] => match name {
            "add" | "sub" if has_halves => return None,
            "add" => a + b,
            "sub" => a - b,
            "and" => a & b,
            "or" => a | b,
            "xor" => a ^ b,
            "mpyi" => a * b,
            "min" => a.min(b),
            "max" => a.max(b),
            "minu" => a.binary(Op::Umin, b),
            "maxu" => a.binary(Op::Umax, b),
            "combine" if has_halves => a.zx(32) << 16 | b.zx(32),
            "combine" => b.join(a),
            "mpy" | "mpyu" if bits > a.bits() && a.bits() == b.bits() => {
                a.resize(bits, name == "mpy") * b.resize(bits, name == "mpy")
            }
            "mpy" => a.binary(Op::SmulHigh, b),
            "mpyu" => a.binary(Op::UmulHigh, b),
            "bitsclr" => (a & b).eq(0),
            "bitsset" => (a & b).eq(b),
            "==" => a.eq(b),
            "!=" => a.ne(b),
            "<=" => !a.gt(b),
            ">=" => !a.lt(b),
            "mask" => code.constant(Type::I32, ones(a.known()?) << b.known()?),
            _ if name.starts_with("cmp") => comparison(name, a, b, site.kinds.ends_with('I'))?,
            _ if b.bits() != 32 || !is_short_count(b, a.bits()) => return None,
            "asl" | "lsl" => a << b,
            "asr" => a >> b,
            "lsr" => a.lshr(b),
            "rol" => {
                let count = -b & i64::from(a.bits() - 1);
                code.make(|it| unkern_ir::Build::funnel_right(it, a.value, a.value, count.value))
            }
            "setbit" => a | a.like(1) << b,
            "clrbit" => a & !(a.like(1) << b),
            "togglebit" => a ^ a.like(1) << b,
            "tstbit" => (a & a.like(1) << b).ne(0),
            "bitsplit" => (a & ((a.like(1) << b) - 1)).join(a.lshr(b)),
            _ => return None,
        },
        [a, b, c] => match name {
            "addasl" => a + (b << c),
            "extractu" => a.lshr(c) & ones(b.known()?),
            "extract" => match (b.known()? as u32, c.known()? as u32) {
                (0, _) => a.like(0),
                (width, offset) if width + offset > bits => a.lshr(c),
                (width, offset) => {
                    (a << i64::from(bits - width - offset)) >> i64::from(bits - width)
                }
            },
            "insert" => {
                let mask = ones(b.known()?) << c.known()?;
                site.old? & !mask | (a << c) & mask
            }
            _ => return None,
        },
        _ => return None,
    })
}
