//! Folds the steps in which Hexagon multiplies doubles and divides floats.
//!
//! Each whole sequence is how the manual has the operation computed, so it stands for one instruction.

use rustc_hash::FxHashMap;
use unkern_ir::{Build, Emit, Function, Op, Value};
use unkern_passes::recover::{callee, replace, rewrite};

const ONE: u128 = 0x3f80_0000;
const SIGN: u128 = 0x8000_0000;

type Pair = (Value, Value);

struct Matcher<'f>(&'f Function);

pub(super) fn fold_idioms(function: &mut Function) {
    let mut replacements = FxHashMap::default();
    rewrite(function, |code, inst| {
        let (matcher, &[result]) = (Matcher(code.function), &code.function.insts[inst].results[..])
        else {
            return true;
        };
        let (op, (a, b)) = match () {
            () if code.function.insts[inst].op != Op::Call => return true,
            () if let Some(factors) = matcher.product(result) => (Op::Fmul, factors),
            () if let Some(operands) = matcher.quotient(result) => (Op::Fdiv, operands),
            () => return true,
        };
        let bits = code.type_of(result);
        let ty = unkern_ir::Type::float(bits.bits());
        let operands = [a, b].map(|it| code.bitcast(ty, it));
        let float = code.emit(op, &operands, &[ty])[0];
        replacements.insert(result, code.bitcast(bits, float));
        true
    });
    replace(function, &replacements);
}

impl Matcher<'_> {
    /// A value, or the one that it was split from and put together again.
    fn whole(&self, value: Value) -> Value {
        let rejoined = || {
            let &[low, high] = self.0.operands_of(Op::Join, value)? else { return None };
            let whole = self.0.operands_of(Op::Trunc, low)?[0];
            (self.0.operands_of(Op::High, high)?[0] == whole).then_some(whole)
        };
        rejoined().unwrap_or(value)
    }

    fn is_same(&self, a: Value, b: Value) -> bool {
        let [a, b] = [a, b].map(|it| self.whole(it));
        let halves = |it| self.0.operands_of(Op::Join, it);
        a == b || halves(a).is_some_and(|it| Some(it) == halves(b))
    }

    fn is_either_way(&self, found: Pair, wanted: Pair) -> bool {
        let is = |a, b| self.is_same(found.0, a) && self.is_same(found.1, b);
        is(wanted.0, wanted.1) || is(wanted.1, wanted.0)
    }

    /// The arguments of the helper that gives a value.
    fn call<const N: usize>(&self, name: &str, value: Value) -> Option<[Value; N]> {
        let data = &self.0.insts[self.0.inst_of(self.whole(value))?];
        (callee(self.0, data)? == name).then(|| data.args[1..].try_into().ok())?
    }

    fn product(&self, value: Value) -> Option<Pair> {
        let [sum, x, y] = self.call("Q6_P_dfmpyhhacc_PP", value)?;
        let [sum, a, b] = self.call("Q6_P_dfmpylhacc_PP", sum)?;
        let [low, c, d] = self.call("Q6_P_dfmpylhacc_PP", sum)?;
        let [e, f] = self.call("Q6_P_dfmpyll_PP", low)?;
        let ([first, second], [third, fourth]) =
            (self.call("Q6_P_dfmpyfix_PP", x)?, self.call("Q6_P_dfmpyfix_PP", y)?);
        let is_crossed = [(a, d), (b, c), (first, fourth), (second, third)]
            .iter()
            .all(|it| self.is_same(it.0, it.1));
        (is_crossed && self.is_either_way((a, b), (x, y)) && self.is_either_way((e, f), (x, y)))
            .then_some((first, second))
    }

    /// The sum that a step adds to or takes from, and its factor that is not `known`.
    fn step(&self, stem: &str, value: Value, known: Value) -> Option<Pair> {
        let [sum, a, b] = self.call(&format!("Q6_R_sfmpy{stem}_RR_lib"), value)?;
        (a == known || b == known).then_some((sum, if a == known { b } else { a }))
    }

    /// The estimate of a reciprocal that one of Newton's steps has improved to this one.
    fn improved(&self, value: Value, divisor: Value) -> Option<Value> {
        let [estimate, ..] = self.call::<3>("Q6_R_sfmpyacc_RR_lib", value)?;
        let (one, factor) = self.step("nac", self.step("acc", value, estimate)?.1, divisor)?;
        (self.0.as_constant(one) == Some(ONE) && factor == estimate).then_some(estimate)
    }

    fn quotient(&self, value: Value) -> Option<Pair> {
        let [second, rest, fine, scale] = self.call("Q6_R_sfmpyacc_RRp_scale", value)?;
        let [dividend, divisor] = self.step("nac", rest, second).map(<[Value; 2]>::from)?;
        let operands = self.call::<2>("Q6_R_sffixupn_RR", dividend)?;
        let rough = self.improved(fine, divisor)?;
        let estimate = self.improved(rough, divisor)?;
        let (first, first_rest) = self.step("acc", second, fine)?;
        let (zero, factor) = self.step("acc", first, rough)?;
        let masked = |value, mask| {
            let &[inner, bits] = self.0.operands_of(Op::And, value)? else { return None };
            (self.0.as_constant(bits) == Some(mask)).then_some(inner)
        };
        let is_whole = self.call("Q6_R_sffixupd_RR", divisor)? == operands
            && self.call("Q6_Rp_sfrecipa_RR", estimate)? == operands
            && self.0.inst_of(masked(scale, 255)?) == self.0.inst_of(estimate)
            && self.step("nac", first_rest, first)? == (dividend, divisor)
            && masked(zero, SIGN)? == dividend
            && factor == dividend;
        is_whole.then_some(operands.into())
    }
}
