//! What is known about routines by their names: the compiler's runtime, and the C library.

use unkern_ir::{Op, Type};

/// The library function that a routine is, under its usual name.
pub(crate) fn plain_name(name: &str) -> &str {
    if name.starts_with("__hexagon_memcpy_likely_aligned") { "memcpy" } else { name }
}

/// The operator that a routine of the compiler's runtime computes.
pub(crate) fn operator(name: &str) -> Option<(Op, Type)> {
    let own = name.strip_prefix("__hexagon_")?.strip_suffix(['2', '3'])?;
    let (stem, mode) = own.split_at_checked(own.len().checked_sub(2)?)?;
    let types = [("si", Type::I32), ("di", Type::I64), ("sf", Type::F32), ("df", Type::F64)];
    let ty = types.iter().find(|it| it.0 == mode)?.1;
    let ops: &[(&str, Op)] = match ty.is_float() {
        true => &[
            ("div", Op::Fdiv),
            ("add", Op::Fadd),
            ("sub", Op::Fsub),
            ("mul", Op::Fmul),
            ("sqrt", Op::Sqrt),
        ],
        false => &[("div", Op::Sdiv), ("udiv", Op::Udiv), ("mod", Op::Srem), ("umod", Op::Urem)],
    };
    ops.iter().find(|it| it.0 == stem).map(|it| (it.1, ty))
}

/// What a routine does that saves or restores the registers which a callee must keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Spill {
    Save,
    /// Ends its caller's frame, and returns from its caller.
    Return,
    /// Ends its caller's frame, and returns to its caller.
    Leave,
}

/// Also gives the last of the registers.
pub(crate) fn spill(name: &str) -> Option<(Spill, u8)> {
    let (kind, rest) = name.strip_prefix("__")?.split_once("_r16_through_r")?;
    let (last, tail) = rest.split_at_checked(2)?;
    let kind = match (kind, tail) {
        ("save", "" | "_stkchk") => Spill::Save,
        ("restore", "_and_deallocframe") => Spill::Return,
        ("restore", "_and_deallocframe_before_tailcall") => Spill::Leave,
        _ => return None,
    };
    Some((kind, last.parse().ok().filter(|it| (17..28).contains(it))?))
}
