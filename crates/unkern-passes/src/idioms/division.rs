//! Finds integer division and remainder of every width, by variables and by constants.
//!
//! An expansion begins with a reciprocal or a multiplication by a magic number. Running the values
//! made from it nominates some as quotients or remainders. One is replaced if it is then proved to
//! be that, or to equal a known expansion.

use rustc_hash::FxHashSet;
use unkern_ir::random::SplitMix64;
use unkern_ir::{Approximation, Bits, Build, Emit, Function, Op, Type, Value, eval};

use super::expansions::{self, Mad};
use super::outline::Resemblance;
use super::probe::Probe;
use super::proof::{self, Proof};
use crate::Context;
use crate::analysis::uses::{Use, Uses};
use crate::edit::Editor;

pub(crate) fn fold_divisions(function: &mut Function, context: &mut Context) {
    let is_telltale = |op| {
        matches!(
            op,
            Op::Approximate { .. }
                | Op::UmulHigh
                | Op::SmulHigh
                | Op::Mul
                | Op::Udiv
                | Op::Urem
                | Op::Sdiv
        )
    };
    if !context.is_on(crate::rules::FOLD_DIVISION)
        || !function.placed().any(|(_, inst)| is_telltale(function.insts[inst].op))
    {
        return;
    }
    let uses = context.uses(function);
    let mut editor = Editor::new(function, context);
    let mut done = FxHashSet::default();
    for (_, inst) in editor.insts() {
        let (op, _) = editor.visit(inst);
        if !is_telltale(op) || done.contains(&editor.result(inst)) {
            continue;
        }
        let seed = editor.result(inst);
        for attempt in attempts(&editor, &uses, seed) {
            if attempt.fold(&mut editor, &uses, &mut done) {
                editor.context.count(crate::rules::FOLD_DIVISION);
            }
        }
    }
    editor.finish();
}

/// The code after a reciprocal that is no known expansion, but divides some samples.
pub(super) fn resemblances(editor: &Editor, uses: &Uses) -> Vec<Resemblance> {
    let mut found = Vec::new();
    for (_, inst) in
        editor.insts_of(|op| op == Op::Approximate { function: Approximation::Reciprocal })
    {
        for attempt in attempts(editor, uses, editor.result(inst)) {
            let Some(Candidates { mut probe, inputs, made, .. }) = attempt.survey(editor, uses)
            else {
                continue;
            };
            let claims = attempt.nominate(editor, &mut probe, &made, 0);
            for (name, ops) in
                [("divide", [Op::Udiv, Op::Sdiv]), ("remainder", [Op::Urem, Op::Srem])]
            {
                // The last corrections seldom matter, so earlier values pass too.
                let last = claims.iter().rfind(|claim| claim.shift == 0 && ops.contains(&claim.op));
                found.extend(last.map(|it| Resemblance {
                    name,
                    inputs: inputs.clone(),
                    result: probe.values[it.slot],
                }));
            }
        }
    }
    found
}

/// An operand of a division: one value, or the two halves of one.
#[derive(Clone, Copy, PartialEq)]
struct Operand {
    low: Value,
    high: Option<Value>,
}

impl Operand {
    fn whole(value: Value) -> Self {
        Self { low: value, high: None }
    }

    fn of_halves(editor: &Editor, low: Value, high: Value) -> Self {
        let whole = editor
            .unary(Op::High, high)
            .filter(|&whole| editor.unary(Op::Trunc, low) == Some(whole));
        whole.map_or(Self { low, high: Some(high) }, Self::whole)
    }

    fn parts(self) -> impl Iterator<Item = Value> {
        std::iter::once(self.low).chain(self.high)
    }

    fn build(self, editor: &mut Editor, ty: Type, is_signed: bool) -> Value {
        let value = self.high.map_or(self.low, |high| editor.join(self.low, high));
        resized(editor, ty, value, is_signed)
    }
}

fn resized(editor: &mut Editor, ty: Type, value: Value, is_signed: bool) -> Value {
    let is_widened = is_signed && ty.bits() > editor.ty(value).bits();
    if is_widened { editor.sext(ty, value) } else { editor.resize(ty, value) }
}

/// The value from which one is made by widening and by adding a constant, and that constant. Rules
/// move such steps around, so an expansion need not use the operand itself.
fn root(editor: &Editor, value: Value) -> (Value, Bits) {
    let (inner, offset) = editor.by_constant(Op::Add, value).unwrap_or((value, 0));
    let narrow = editor
        .unary(Op::Zext, inner)
        .or(editor.unary(Op::Sext, inner))
        .filter(|&narrow| editor.ty(narrow).is_int());
    (narrow.unwrap_or(inner), offset)
}

struct Attempt {
    seed: Value,
    ty: Type,
    numerator: Operand,
    /// `None` for a constant, which is found by running the code.
    divisor: Option<Operand>,
    is_signed: bool,
}

fn attempts(editor: &Editor, uses: &Uses, seed: Value) -> Vec<Attempt> {
    let Some(node) = editor.node(seed) else { return Vec::new() };
    let attempt = |numerator: Operand, divisor: Option<Operand>, is_signed| {
        let bits =
            |operand: Operand| operand.parts().map(|part| editor.ty(part).bits()).sum::<u32>();
        Attempt {
            seed,
            ty: Type::integer(bits(numerator).max(divisor.map_or(0, bits))),
            numerator,
            divisor,
            is_signed,
        }
    };
    match node.op {
        Op::Approximate { function: Approximation::Reciprocal } => {
            let Some((divisor, is_signed)) = converted_integer(editor, node.a) else {
                return Vec::new();
            };
            let numerators = numerators(editor, uses, seed, divisor);
            numerators
                .into_iter()
                .map(|numerator| attempt(numerator, Some(divisor), is_signed))
                .collect()
        }
        Op::Udiv | Op::Urem => {
            let [a, b] = [node.a, node.b].map(|value| editor.unary(Op::Abs, value));
            let [numerator, divisor] =
                [a.unwrap_or(node.a), b.unwrap_or(node.b)].map(Operand::whole);
            let signed = a.or(b).map(|_| attempt(numerator, Some(divisor), true));
            let [numerator, divisor] = [node.a, node.b].map(Operand::whole);
            // A remainder may be made from the quotient, at another width.
            let is_multiplied = node.op == Op::Udiv && leads_to_product(editor, uses, seed, 3);
            Vec::from_iter(
                signed.or(is_multiplied.then(|| attempt(numerator, Some(divisor), false))),
            )
        }
        Op::Sdiv if leads_to_product(editor, uses, seed, 3) => {
            vec![attempt(Operand::whole(node.a), Some(Operand::whole(node.b)), true)]
        }
        Op::UmulHigh | Op::SmulHigh | Op::Mul
            if editor.bits(node.b).is_some_and(|magic| magic > 8) =>
        {
            let is_scaled_down = |place: &Use| matches!(*place, Use::Operand(inst, _) if matches!(editor.function.insts[inst].op, Op::Lshr | Op::Ashr | Op::High));
            if node.op == Op::Mul && !uses.of(seed).iter().any(is_scaled_down) {
                return Vec::new();
            }
            // The widest reading first: a half of a wider value, before a shift, and then itself.
            let narrow = editor
                .unary(Op::Zext, node.a)
                .or(editor.unary(Op::Sext, node.a))
                .filter(|_| node.ty == Type::I64)
                .unwrap_or(node.a);
            let mut candidates = vec![narrow];
            while let Some(above) = editor.node(candidates[0]).filter(|n| {
                matches!(n.op, Op::Trunc | Op::High)
                    || (n.op == Op::Lshr && editor.bits(n.b).is_some())
            }) {
                candidates.insert(0, above.a);
            }
            // A signed 64-bit division works on the halves of the magnitude.
            let magnitude = editor.binary(Op::Xor, candidates[0]).and_then(|(a, b)| {
                let signed =
                    |sign| editor.by_constant(Op::Ashr, sign).filter(|found| found.1 == 31);
                editor.unary(Op::High, signed(a).or(signed(b))?.0)
            });
            candidates.splice(0..0, magnitude.or(editor.unary(Op::Abs, candidates[0])));
            // The upper half may be a constant, which the compiler has then multiplied out.
            let uppers = uses.of(narrow).iter().filter_map(|&place| {
                let Use::Operand(inst, 0) = place else { return None };
                let data = &editor.function.insts[inst];
                (data.op == Op::Join && editor.bits(data.args[1]).is_some()).then(|| data.args[1])
            });
            let joined = uppers
                .filter(|_| editor.ty(narrow) == Type::I32)
                .map(|high| attempt(Operand { low: narrow, high: Some(high) }, None, false));
            let is_signed = node.op == Op::SmulHigh || editor.unary(Op::Sext, node.a).is_some();
            let signs = |value: Value| {
                if editor.ty(value) == Type::I64 { vec![false, true] } else { vec![is_signed] }
            };
            let readings = candidates
                .into_iter()
                .filter(|&value| editor.ty(value).is_int() && editor.ty(value).bits() <= 64);
            readings
                .flat_map(|value| {
                    signs(value)
                        .into_iter()
                        .map(move |sign| attempt(Operand::whole(value), None, sign))
                })
                .chain(joined)
                .collect()
        }
        _ => Vec::new(),
    }
}

fn leads_to_product(editor: &Editor, uses: &Uses, value: Value, depth: u32) -> bool {
    uses.of(value).iter().any(|&place| {
        let Use::Operand(inst, _) = place else { return false };
        match editor.function.insts[inst].op {
            Op::Mul => true,
            Op::Trunc | Op::Zext | Op::Sext | Op::And | Op::Shl | Op::Ashr => {
                depth > 0 && leads_to_product(editor, uses, editor.result(inst), depth - 1)
            }
            _ => false,
        }
    })
}

/// The integer of which a float is the conversion, in one piece or two, and whether it is signed.
fn converted_integer(editor: &Editor, float: Value) -> Option<(Operand, bool)> {
    let node = editor.node(float)?;
    let unsigned = |value| editor.unary(Op::Uitof, value);
    let halves =
        |high, low| Some((Operand::of_halves(editor, unsigned(low)?, unsigned(high)?), false));
    match node.op {
        Op::Flush => converted_integer(editor, node.a),
        Op::Uitof | Op::Sitof => Some((Operand::whole(node.a), node.op == Op::Sitof)),
        Op::Fma if editor.is(node.a, 0) || editor.is(node.b, 0) => {
            Some((Operand::whole(unsigned(node.c)?), false))
        }
        Op::Fma => node.both_ways().into_iter().find_map(|(high, _)| halves(high, node.c)),
        Op::Fadd => node.both_ways().into_iter().find_map(|(scaled, low)| {
            match editor.node(editor.unary(Op::Flush, scaled).unwrap_or(scaled)) {
                Some(product) => {
                    product.both_ways().into_iter().find_map(|(high, _)| halves(high, low))
                }
                None => {
                    Some((Operand::whole(unsigned(low)?), false)).filter(|_| editor.is(scaled, 0))
                }
            }
        }),
        _ => None,
    }
}

/// What a reciprocal's estimate is multiplied by, apart from what the divisor alone gives.
fn numerators(editor: &Editor, uses: &Uses, seed: Value, divisor: Operand) -> Vec<Operand> {
    let inputs: Vec<Value> = divisor.parts().map(|part| root(editor, part).0).collect();
    let probe = Probe::new(editor.function, uses, &inputs);
    let mut factors: Vec<Value> = Vec::new();
    let mut is_wide = false;
    for slot in probe.slot(seed).map_or(Vec::new(), |seed| probe.after(seed, |_| false)) {
        is_wide |=
            editor.node(probe.values[slot]).is_some_and(|node| matches!(node.op, Op::Round { .. }));
        for &place in uses.of(probe.values[slot]) {
            let Use::Operand(inst, index) = place else { continue };
            let data = &editor.function.insts[inst];
            let other = *data.args.get(1 - index.min(1)).unwrap_or(&seed);
            let is_foreign = probe.slot(other).is_none()
                || (data.op != Op::Fmul && editor.bits(other).is_some());
            if matches!(data.op, Op::UmulHigh | Op::Mul | Op::Fmul) && is_foreign {
                let converted =
                    [Op::Uitof, Op::Sitof].into_iter().find_map(|op| editor.unary(op, other));
                let narrow =
                    editor.unary(Op::Zext, other).filter(|_| editor.ty(other) == Type::I64);
                factors.extend(
                    converted
                        .or(narrow)
                        .or(Some(other))
                        .filter(|found| editor.ty(*found).is_int() && !factors.contains(found)),
                );
            }
        }
    }
    factors.truncate(8);
    let pairs = factors.iter().flat_map(|&low| factors.iter().map(move |&high| (low, high)));
    let pairs = pairs.filter(|&(low, high)| {
        is_wide && low != high && [low, high].map(|half| editor.ty(half)) == [Type::I32; 2]
    });
    pairs
        .map(|(low, high)| Operand::of_halves(editor, low, high))
        .chain(factors.iter().copied().map(Operand::whole))
        .collect()
}

/// That a slot holds a quotient or remainder, cut to its own width after a shift.
#[derive(Clone, Copy)]
struct Claim {
    slot: usize,
    op: Op,
    shift: u32,
}

/// The ops on an attempt's operands.
struct Candidates {
    probe: Probe,
    inputs: Vec<Value>,
    seed: usize,
    /// The slots after the seed, but for those that the divisor alone decides, which may serve
    /// several divisions.
    made: Vec<usize>,
}

impl Attempt {
    fn roots(&self, editor: &Editor) -> Vec<(Value, Bits)> {
        let parts = self.numerator.parts().chain(self.divisor.into_iter().flat_map(Operand::parts));
        parts.map(|part| root(editor, part)).collect()
    }

    /// Runs the probe on operands as near to the wanted ones as can occur, and gives those.
    fn run(&self, editor: &Editor, probe: &mut Probe, wanted: [Bits; 2]) -> [Bits; 2] {
        let operands = [Some(self.numerator), self.divisor];
        let mut inputs: Vec<Bits> = Vec::new();
        for (operand, bits) in operands.into_iter().zip(wanted) {
            for (index, part) in operand.into_iter().flat_map(Operand::parts).enumerate() {
                let (root, offset) = root(editor, part);
                if editor.bits(root).is_none() {
                    inputs
                        .push((bits >> (32 * index)).wrapping_sub(offset) & editor.possible(root));
                }
            }
        }
        probe.run(&inputs);
        let bits = |part: Value| {
            editor.bits(part).or(probe.slot(part).map(|slot| probe.bits[slot])).unwrap_or(0)
        };
        [0, 1].map(|side| {
            operands[side].map_or(wanted[side], |operand| {
                bits(operand.low) | operand.high.map_or(0, |high| bits(high) << 32)
            })
        })
    }

    fn survey(&self, editor: &Editor, uses: &Uses) -> Option<Candidates> {
        let roots = self.roots(editor).into_iter().map(|root| root.0);
        let inputs: Vec<Value> = roots.filter(|&root| editor.bits(root).is_none()).collect();
        if (1..inputs.len()).any(|index| inputs[..index].contains(&inputs[index])) {
            return None;
        }
        let probe = Probe::new(editor.function, uses, &inputs);
        let seed = probe.slot(self.seed)?;
        let numerator = self.numerator.parts().filter_map(|part| probe.slot(root(editor, part).0));
        let mixed: FxHashSet<usize> =
            numerator.flat_map(|slot| probe.after(slot, |_| false)).collect();
        let mut made = probe.after(seed, |_| false);
        made.retain(|slot| mixed.is_empty() || mixed.contains(slot));
        Some(Candidates { probe, inputs, seed, made })
    }

    fn fold(&self, editor: &mut Editor, uses: &Uses, done: &mut FxHashSet<Value>) -> bool {
        let is_done = self.divisor.is_none() && done.contains(&self.seed);
        let Some(survey) = self.survey(editor, uses).filter(|_| !is_done) else { return false };
        let Candidates { probe, seed, made, .. } = &survey;
        // What would remain of the expansion, unless something else needs it.
        let leftovers = |editor: &Editor, claims: &[Claim]| {
            let mut left = probe.after(*seed, |slot| claims.iter().any(|claim| claim.slot == slot));
            left.retain(|slot| made.binary_search(slot).is_ok());
            let stays_inside = |&place: &Use| matches!(place, Use::Operand(inst, _) if editor.function.insts[inst].results.first().is_some_and(|&result| probe.slot(result).is_some()));
            let is_unused =
                left.iter().all(|&slot| uses.of(probe.values[slot]).iter().all(stays_inside));
            (is_unused && !claims.is_empty()).then_some(left)
        };
        let constants = match self.divisor {
            Some(_) => vec![0],
            None => self.constant_divisors(editor, probe, made),
        };
        for constant in constants {
            let mut claims = self.nominate(editor, &mut probe.clone(), made, constant);
            if claims.is_empty()
                || !self.is_estimate(editor) && leftovers(editor, &claims).is_none()
            {
                continue;
            }
            let numerator = self.numerator.build(editor, self.ty, self.is_signed);
            let divisor = match self.divisor {
                Some(divisor) => divisor.build(editor, self.ty, self.is_signed),
                None => editor.constant(self.ty, constant),
            };
            let operands = [numerator, divisor];
            claims = self.prove(editor, probe, operands, &claims, |editor, it| {
                leftovers(editor, it).is_some()
            });
            if claims.is_empty() {
                continue;
            }
            let left = leftovers(editor, &claims).unwrap_or_default();
            let mut has_changed = false;
            for claim in claims {
                let (old, result) =
                    (probe.values[claim.slot], editor.make(claim.op, self.ty, &operands));
                let new = self.as_claimed(editor, old, claim, result);
                has_changed |= old != new;
                editor.replace(old, new);
            }
            done.extend(left.into_iter().map(|slot| probe.values[slot]));
            return has_changed;
        }
        false
    }

    /// The part of a quotient or remainder that `old` is claimed to be.
    fn as_claimed(&self, editor: &mut Editor, old: Value, claim: Claim, result: Value) -> Value {
        let moved = editor.make_by(Op::Lshr, result, claim.shift.into());
        resized(editor, editor.ty(old), moved, self.is_signed)
    }

    /// The claims that hold for all operands, or as many of them as are enough.
    fn prove(
        &self,
        editor: &mut Editor,
        probe: &Probe,
        operands: [Value; 2],
        claims: &[Claim],
        are_enough: impl Fn(&Editor, &[Claim]) -> bool,
    ) -> Vec<Claim> {
        let (is_estimate, mut best) = (self.is_estimate(editor), Vec::new());
        let parts: Vec<Value> = self
            .numerator
            .parts()
            .chain(self.divisor.into_iter().flat_map(Operand::parts))
            .collect();
        let own = (!is_estimate).then(|| (self.results(editor, operands), false));
        // Before gfx11, LLVM expands a 64-bit division by a constant as it does any other.
        let is_expanded = is_estimate || self.divisor.is_none() && self.ty == Type::I64;
        let expansions = if is_expanded { self.expansions(editor, operands) } else { Vec::new() };
        for (model, is_expansion) in
            own.into_iter().chain(expansions.into_iter().map(|it| (it, true)))
        {
            let pair = |&claim: &Claim| {
                let (old, result) = (
                    probe.values[claim.slot],
                    model[usize::from(matches!(claim.op, Op::Urem | Op::Srem))],
                );
                (claim, old, self.as_claimed(editor, old, claim, result))
            };
            let pairs: Vec<(Claim, Value, Value)> = claims.iter().map(pair).collect();
            // Equal ops are shared, so a body that is the model op for op is the same value.
            let same: Vec<Claim> = pairs.iter().filter(|it| it.1 == it.2).map(|it| it.0).collect();
            if is_expansion && are_enough(editor, &same) {
                return same;
            }
            let mut proof = Proof::new(editor, &parts, self.is_signed, is_expansion);
            if self.divisor.is_none() && !is_expansion {
                let values: Vec<Value> = pairs.iter().map(|it| it.1).collect();
                proof.find_quotient(&values, operands, self.is_signed);
            }
            let proved = pairs.iter().filter(|it| it.1 == it.2 || proof.are_equal(it.1, it.2));
            let proved: Vec<Claim> = proved.map(|it| it.0).collect();
            if are_enough(editor, &proved) {
                return proved;
            } else if is_estimate && best.is_empty() {
                // A register may carry a part of the expansion on as junk.
                best = proved;
            }
        }
        best
    }

    fn is_estimate(&self, editor: &Editor) -> bool {
        matches!(editor.node(self.seed).map(|it| it.op), Some(Op::Approximate { .. }))
    }

    fn ops(&self) -> [Op; 2] {
        if self.is_signed { [Op::Sdiv, Op::Srem] } else { [Op::Udiv, Op::Urem] }
    }

    fn results(&self, editor: &mut Editor, operands: [Value; 2]) -> [Value; 2] {
        self.ops().map(|op| editor.make(op, self.ty, &operands))
    }

    /// The quotient and the remainder, by each known expansion that is right for these operands.
    fn expansions(&self, editor: &mut Editor, operands: [Value; 2]) -> Vec<[Value; 2]> {
        let function = &*editor.function;
        let mads = match function.may_have(Op::Fma) {
            true => &[Mad::Fused, Mad::Unfused][..],
            false => &[Mad::Unfused],
        };
        if self.ty == Type::I64 {
            let sizes = operands.map(|it| if self.is_signed { editor.abs(it) } else { it });
            let ways = [true, false]
                .into_iter()
                .flat_map(|by_halves| mads.iter().map(move |&how| (how, by_halves)));
            let build = |(how, by_halves)| {
                let results = expansions::wide(editor, sizes, how, by_halves);
                if self.is_signed {
                    expansions::with_signs(editor, operands, results)
                } else {
                    results
                }
            };
            let mut all: Vec<_> = ways.map(build).collect();
            all.dedup();
            return all;
        } else if self.ty.bits() > 32 {
            return Vec::new();
        }
        let words = operands.map(|it| resized(editor, Type::I32, it, self.is_signed));
        let mut all = Vec::from_iter(
            (!self.is_signed).then(|| expansions::narrow(editor, words[0], words[1])),
        );
        if editor.function.may_have(Op::Round { rounding: unkern_ir::Rounding::Zero })
            && proof::is_within(editor, words[0], self.is_signed, expansions::SMALL_NUMERATOR)
        {
            for &how in mads {
                let quotient = expansions::small(editor, words, self.is_signed, how);
                let taken = editor.mul(quotient, words[1]);
                all.push([quotient, editor.sub(words[0], taken)]);
            }
        }
        all.into_iter().map(|pair| pair.map(|it| editor.resize(self.ty, it))).collect()
    }

    /// The numerators at which values first stop being zero, as a quotient does, or stop being the
    /// numerator, as a remainder does.
    fn constant_divisors(&self, editor: &Editor, probe: &Probe, made: &[usize]) -> Vec<Bits> {
        if self.numerator.high.is_some() {
            // Such a numerator is never small, but a remainder multiplies by its divisor.
            let factors = made
                .iter()
                .filter_map(|&slot| Some(editor.by_constant(Op::Mul, probe.values[slot])?.1));
            let mut factors: Vec<Bits> = factors.filter(|&factor| factor < 1 << 24).collect();
            factors.sort_unstable();
            factors.dedup();
            return factors;
        }
        let (root, _) = root(editor, self.numerator.low);
        let top = self.ty.bits().min(editor.ty(root).bits()) - u32::from(self.is_signed);
        let mut trial = probe.clone();
        let integers = made.iter().filter(|&&slot| editor.ty(probe.values[slot]).is_int());
        let mut candidates: Vec<(usize, Bits)> =
            integers.flat_map(|&slot| [(slot, 0), (slot, 1)]).collect();
        for small in 0..3 {
            self.run(editor, &mut trial, [small, 0]);
            candidates.retain(|&(slot, slope)| trial.bits[slot] == slope * small);
        }
        let mut found = Vec::new();
        for &(slot, slope) in candidates.iter().rev().take(12) {
            let mut trial = probe.clone();
            trial.focus([slot]);
            let mut drift = |numerator: Bits| {
                self.run(editor, &mut trial, [numerator, 0]);
                editor
                    .ty(probe.values[slot])
                    .signed(trial.bits[slot].wrapping_sub(slope * numerator))
            };
            let Some(bits) = (2..=top).find(|&bits| drift((1 << bits) - 1) != 0) else { continue };
            let size = 1
                + (0..bits).rev().fold(0, |low: Bits, bit| {
                    if drift(low | 1 << bit) == 0 { low | 1 << bit } else { low }
                });
            let sign = if slope == 0 { drift(size) } else { 1 };
            let divisor = self.ty.wrap((sign as Bits).wrapping_mul(size));
            if sign.abs() == 1 && !size.is_power_of_two() && !found.contains(&divisor) {
                found.push(divisor);
            }
        }
        found
    }

    /// The claims that hold on some samples.
    fn nominate(
        &self,
        editor: &Editor,
        probe: &mut Probe,
        made: &[usize],
        constant: Bits,
    ) -> Vec<Claim> {
        let ops = self.ops();
        let mut claims = Vec::new();
        for &slot in made.iter().filter(|&&slot| editor.ty(probe.values[slot]).is_int()) {
            let has_upper = self.ty.bits() == 64 && editor.ty(probe.values[slot]) == Type::I32;
            claims.extend(ops.into_iter().flat_map(|op| {
                [0, 32].into_iter().take(1 + usize::from(has_upper)).map(move |shift| Claim {
                    slot,
                    op,
                    shift,
                })
            }));
        }
        let mut ever_set = FxHashSet::default();
        for (index, wanted) in self.samples(editor, constant).into_iter().enumerate() {
            let operands = self.run(editor, probe, wanted);
            let overflows = self.is_signed && operands == [self.ty.sign_bit(), self.ty.mask()];
            if operands[1] == 0 || overflows {
                continue;
            }
            claims.retain(|claim| {
                let exact = eval::scalar(claim.op, &[self.ty; 2], &[self.ty], &operands)
                    .map_or(0, |results| results[0]);
                let exact = if self.is_signed { self.ty.signed(exact) as Bits } else { exact };
                ever_set.extend((probe.bits[claim.slot] != 0).then_some(claim.slot));
                editor.ty(probe.values[claim.slot]).wrap(exact >> claim.shift)
                    == probe.bits[claim.slot]
            });
            if claims.is_empty() {
                break;
            } else if index == 2 {
                let operands =
                    self.numerator.parts().chain(self.divisor.into_iter().flat_map(Operand::parts));
                let slots: Vec<usize> = operands.filter_map(|part| probe.slot(part)).collect();
                probe.focus(claims.iter().map(|claim| claim.slot).chain(slots));
            }
        }
        claims.retain(|claim| ever_set.contains(&claim.slot));
        claims
    }

    /// Operands of all sizes and signs, some at multiples of the divisor, where an estimate goes wrong first.
    fn samples(&self, editor: &Editor, constant: Bits) -> Vec<[Bits; 2]> {
        let (ty, mut random) = (self.ty, SplitMix64(1));
        let reach = |operand: Operand| {
            let roots = operand.parts().enumerate();
            let roots =
                roots.map(|(index, part)| editor.possible(root(editor, part).0) << (32 * index));
            roots.fold(0, |all, bits| all | bits) >> u32::from(self.is_signed)
        };
        let (most, largest_divisor) = (reach(self.numerator), self.divisor.map_or(constant, reach));
        let mut samples = Vec::new();
        for round in 0..4 {
            let length = largest_divisor.checked_ilog2().unwrap_or(0);
            let drawn = (Bits::from(random.bits()) & largest_divisor)
                >> (length * (3 - round) * 3 / 10)
                | 1;
            let divisor = if self.divisor.is_some() { drawn } else { constant };
            let size =
                if self.is_signed { ty.signed(divisor).unsigned_abs() } else { divisor }.max(1);
            let negated = |bits: Bits, applies: bool| {
                if applies && self.is_signed { ty.wrap(bits.wrapping_neg()) } else { bits }
            };
            let some = Bits::from(random.bits()) & most;
            for (index, numerator) in
                [some, most / size * size, (some / size * size).saturating_sub(1)]
                    .into_iter()
                    .enumerate()
            {
                let flips_divisor = round % 2 == 1 && self.divisor.is_some();
                samples.push([
                    negated(numerator, index == round as usize % 3),
                    negated(divisor, flips_divisor),
                ]);
            }
        }
        samples
    }
}
