//! Gives a computed NaN the bits that Hexagon gives it, which are all set, where the code looks at them.

use rustc_hash::FxHashMap;
use unkern_ir::{Build, Emit, FloatCondition, Function, InstData, Op, Value, Values};

use super::known::Facts;
use super::tidy::{replace, rewrite, sources};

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
pub(super) fn set_nan_bits(function: &mut Function, facts: &Facts, is_exact: bool) {
    let insts = || function.placed().map(|(_, inst)| &function.insts[inst]);
    if !insts().any(|it| computed(function, it).is_some()) {
        return;
    }
    let mut slots: FxHashMap<i32, Values> = FxHashMap::default();
    let slot = |data: &InstData| facts[data.args[0]].offset();
    for data in insts().filter(|it| matches!(it.op, Op::Store { .. })) {
        let words = (0..function.ty(data.args[1]).bytes() as i32).step_by(4);
        for offset in words.filter_map(|it| Some((slot(data)? + it) & !3)) {
            slots.entry(offset).or_default().push(data.args[1]);
        }
    }
    let looks = |it: &&InstData| it.op.is_pure() && it.op != Op::Bitcast && !is_copy(function, it);
    let looked_at = insts().filter(looks).flat_map(|it| it.args.iter().copied()).collect();
    let seen = sources(function, looked_at, |data| match data.op {
        Op::Load { .. } => {
            slot(data).and_then(|it| slots.get(&(it & !3))).cloned().unwrap_or_default()
        }
        _ if is_copy(function, data) => data.args.clone(),
        _ => Values::new(),
    });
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
