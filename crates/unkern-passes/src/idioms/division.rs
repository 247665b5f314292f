//! Finds integer division and remainder of every width, by variables and by constants.
//!
//! An expansion begins with a reciprocal or a multiplication by a magic number. The values made
//! from it are run on the operands where an estimate goes wrong first: at multiples of the divisor,
//! and at the ends of the range. They are replaced only if nothing else keeps the estimate alive.

use rustc_hash::FxHashSet;
use unkern_ir::{Approximation, Bits, Build, Emit, Function, Op, Type, Value, eval};

use super::probe::{Noise, Probe};
use crate::Context;
use crate::analysis::uses::{Use, Uses};
use crate::edit::Editor;

/// The most remainders of a constant divisor that are tried.
const MAX_REMAINDERS: Bits = 64;

pub(super) fn fold_divisions(function: &mut Function, context: &mut Context) -> bool {
    let is_telltale = |op| {
        matches!(
            op,
            Op::Approximate { .. } | Op::UmulHigh | Op::SmulHigh | Op::Mul | Op::Udiv | Op::Urem
        )
    };
    if !context.is_on(crate::rules::FOLD_DIVISION)
        || !function.placed().any(|(_, inst)| is_telltale(function.insts[inst].op))
    {
        return false;
    }
    let uses = Uses::new(function);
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
    editor.finish()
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

    fn build(self, editor: &mut Editor, ty: Type) -> Value {
        let value = self.high.map_or(self.low, |high| editor.join(self.low, high));
        editor.resize(ty, value)
    }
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
            Vec::from_iter(a.or(b).map(|_| attempt(numerator, Some(divisor), true)))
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

/// The integer of which a float is the conversion, in one piece or two, and whether it is signed.
fn converted_integer(editor: &Editor, float: Value) -> Option<(Operand, bool)> {
    let node = editor.node(float)?;
    let unsigned = |value| editor.unary(Op::Uitof, value);
    let halves =
        |high, low| Some((Operand::of_halves(editor, unsigned(low)?, unsigned(high)?), false));
    match node.op {
        Op::Uitof | Op::Sitof => Some((Operand::whole(node.a), node.op == Op::Sitof)),
        Op::Fma if editor.is(node.a, 0) || editor.is(node.b, 0) => {
            Some((Operand::whole(unsigned(node.c)?), false))
        }
        Op::Fma => node.both_ways().into_iter().find_map(|(high, _)| halves(high, node.c)),
        Op::Fadd => {
            node.both_ways().into_iter().find_map(|(scaled, low)| match editor.node(scaled) {
                Some(product) => {
                    product.both_ways().into_iter().find_map(|(high, _)| halves(high, low))
                }
                None => {
                    Some((Operand::whole(unsigned(low)?), false)).filter(|_| editor.is(scaled, 0))
                }
            })
        }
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

    fn fold(&self, editor: &mut Editor, uses: &Uses, done: &mut FxHashSet<Value>) -> bool {
        let inputs: Vec<Value> = self
            .roots(editor)
            .into_iter()
            .map(|root| root.0)
            .filter(|&root| editor.bits(root).is_none())
            .collect();
        if (1..inputs.len()).any(|index| inputs[..index].contains(&inputs[index]))
            || (self.divisor.is_none() && done.contains(&self.seed))
        {
            return false;
        }
        let mut probe = Probe::new(editor.function, uses, &inputs);
        let Some(seed) = probe.slot(self.seed) else { return false };
        // What the divisor alone decides may serve several divisions.
        let mixed: FxHashSet<usize> = self
            .numerator
            .parts()
            .filter_map(|part| probe.slot(root(editor, part).0))
            .flat_map(|slot| probe.after(slot, |_| false))
            .collect();
        let is_own = |slot: &usize| mixed.is_empty() || mixed.contains(slot);
        let made: Vec<usize> = probe.after(seed, |_| false).into_iter().filter(is_own).collect();
        let constants = if self.divisor.is_some() {
            vec![0]
        } else {
            self.constant_divisors(editor, &probe, &made)
        };
        constants.into_iter().any(|constant| {
            let claims = self.true_claims(editor, &mut probe.clone(), &made, constant);
            let is_claimed = |slot| claims.iter().any(|claim| claim.slot == slot);
            let left = probe.after(seed, is_claimed);
            let stays_inside = |&place: &Use| matches!(place, Use::Operand(inst, _) if editor.function.insts[inst].results.first().is_some_and(|&result| probe.slot(result).is_some()));
            if claims.is_empty() || !left.iter().filter(|slot| is_own(slot)).all(|&slot| uses.of(probe.values[slot]).iter().all(stays_inside)) {
                return false;
            }
            let numerator = self.numerator.build(editor, self.ty);
            let divisor = self.divisor.map(|divisor| divisor.build(editor, self.ty)).unwrap_or_else(|| editor.constant(self.ty, constant));
            for Claim { slot, op, shift } in claims {
                let (old, result) = (probe.values[slot], editor.make(op, self.ty, &[numerator, divisor]));
                let moved = editor.make_by(Op::Lshr, result, shift.into());
                let is_widened = self.is_signed && editor.ty(old).bits() > self.ty.bits();
                let new = if is_widened { editor.sext(editor.ty(old), moved) } else { editor.resize(editor.ty(old), moved) };
                editor.replace(old, new);
            }
            probe.focus(left.iter().copied());
            done.extend(left.iter().filter(|slot| is_own(slot)).map(|&slot| probe.values[slot]));
            true
        })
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

    fn true_claims(
        &self,
        editor: &Editor,
        probe: &mut Probe,
        made: &[usize],
        constant: Bits,
    ) -> Vec<Claim> {
        let ops = if self.is_signed { [Op::Sdiv, Op::Srem] } else { [Op::Udiv, Op::Urem] };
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
        for (index, wanted) in self.samples(editor, probe, constant).into_iter().enumerate() {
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
            } else if index == 8 {
                let operands =
                    self.numerator.parts().chain(self.divisor.into_iter().flat_map(Operand::parts));
                let slots: Vec<usize> = operands.filter_map(|part| probe.slot(part)).collect();
                probe.focus(claims.iter().map(|claim| claim.slot).chain(slots));
            }
        }
        claims.retain(|claim| {
            ever_set.contains(&claim.slot) && probe.has_met_special_cases(claim.slot)
        });
        // What is made from the true result and passes for it may differ where no sample has looked.
        if self.divisor.is_none() {
            for first in claims.clone() {
                let later = probe.after(first.slot, |_| false);
                let is_echo = |it: &Claim| {
                    (it.op, it.shift) == (first.op, first.shift) && it.slot != first.slot
                };
                claims.retain(|it| !(is_echo(it) && later.contains(&it.slot)));
            }
        }
        claims
    }

    fn samples(&self, editor: &Editor, probe: &Probe, constant: Bits) -> Vec<[Bits; 2]> {
        let (ty, mut noise) = (self.ty, Noise(1));
        let reach = |operand: Operand| {
            let roots = operand
                .parts()
                .enumerate()
                .map(|(index, part)| editor.possible(root(editor, part).0) << (32 * index));
            roots.fold(0, |all, bits| all | bits) >> u32::from(self.is_signed)
        };
        let (most, largest_divisor) = (reach(self.numerator), self.divisor.map_or(constant, reach));
        let mut divisors = vec![constant; 4];
        if self.divisor.is_some() {
            divisors = (0..ty.bits())
                .step_by(ty.bits() as usize / 8)
                .map(|shift| (noise.next() & largest_divisor) >> shift)
                .collect();
            divisors.reverse();
            divisors.extend([
                1,
                2,
                3,
                largest_divisor,
                largest_divisor / 2 + 1,
                largest_divisor / 2 + 2,
            ]);
        }
        let thresholds: Vec<Bits> = probe
            .thresholds(editor.function)
            .into_iter()
            .map(|threshold| threshold.1)
            .take(16)
            .collect();
        divisors.extend(thresholds.iter().filter(|_| self.divisor.is_some()));
        let mut samples = Vec::new();
        for (turn, divisor) in divisors.into_iter().enumerate() {
            let size =
                if self.is_signed { ty.signed(divisor).unsigned_abs() } else { divisor }.max(1);
            let fixed =
                self.numerator.high.and_then(|high| editor.bits(high)).map_or(0, |high| high << 32);
            let (some, last) = (noise.next() & most | fixed, most / size * size);
            let carried = ((some / size) >> 32 << 32) * size;
            let edges = [
                some,
                most,
                last,
                last.wrapping_sub(1),
                some / size * size,
                carried,
                carried.wrapping_sub(1),
                size,
                size - 1,
                most + 1,
            ];
            // Code that goes on from a remainder may single out any.
            let count =
                if self.divisor.is_none() && turn == 3 { size.min(MAX_REMAINDERS) } else { 0 };
            let remainders = (0..count)
                .map(|it| (some / size * size).saturating_sub(size) + it * (size / count));
            let extra = thresholds.iter().copied().filter(|_| turn == 0).chain(remainders);
            for numerator in edges.into_iter().chain(extra) {
                samples.push([ty.wrap(numerator), divisor]);
                if self.is_signed {
                    let other = if turn % 2 == 1 && self.divisor.is_some() {
                        ty.wrap(divisor.wrapping_neg())
                    } else {
                        divisor
                    };
                    samples.extend([
                        [ty.wrap(numerator.wrapping_neg()), other],
                        [ty.wrap(numerator), other],
                    ]);
                }
            }
        }
        samples
    }
}
