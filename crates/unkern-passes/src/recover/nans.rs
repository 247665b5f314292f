//! Gives a computed NaN the bits that the target gives it, which are all set, where the code looks at them.
//!
//! C leaves those bits open, which cannot show while a NaN only goes on as a float.

use rustc_hash::FxHashMap;
use unkern_ir::{Build, Emit, FloatCondition, Function, InstData, Op, Value};

use super::dataflow::originals;
use super::{Places, replace, rewrite};

/// The float whose bits an instruction takes, if arithmetic has made it.
fn computed(function: &Function, data: &InstData) -> Option<Value> {
    let float =
        *data.args.first().filter(|&&it| data.op == Op::Bitcast && function.ty(it).is_float())?;
    (!matches!(function.producer(float)?.0, Op::Bitcast | Op::Fneg | Op::Call)).then_some(float)
}

/// Whether an op only moves bits, or changes the sign of a float.
fn is_copy(function: &Function, data: &InstData) -> bool {
    match data.op {
        Op::Trunc | Op::High | Op::Join | Op::Select => true,
        Op::And | Op::Or | Op::Xor => {
            let is_sign = |it| it == 0x7fff_ffff || (it == 0x8000_0000 && data.op != Op::And);
            function.as_constant(data.args[1]).is_some_and(is_sign)
        }
        _ => false,
    }
}

/// With `is_exact`, every NaN gets them.
pub(super) fn set_nan_bits(function: &mut Function, places: &Places, is_exact: bool) {
    let insts = || function.placed().map(|(_, inst)| &function.insts[inst]);
    if !insts().any(|it| computed(function, it).is_some()) {
        return;
    }
    let looks = |it: &&InstData| it.op.is_pure() && it.op != Op::Bitcast && !is_copy(function, it);
    let looked_at = insts().filter(looks).flat_map(|it| it.args.iter().copied()).collect();
    let seen = originals(function, places, looked_at, |data| is_copy(function, data));
    let mut replacements = FxHashMap::default();
    rewrite(function, |code, inst| {
        let data = &code.function.insts[inst];
        let float =
            computed(code.function, data).filter(|_| is_exact || seen.contains(data.results[0]));
        let Some((float, old)) = float.map(|it| (it, data.results[0])) else { return true };
        let ty = code.type_of(old);
        let (bits, ones) = (code.bitcast(ty, float), code.constant(ty, ty.mask()));
        let is_nan = code.fcmp(FloatCondition::Uno, float, float);
        replacements.insert(old, code.select(is_nan, ones, bits));
        false
    });
    replace(function, &replacements);
}
