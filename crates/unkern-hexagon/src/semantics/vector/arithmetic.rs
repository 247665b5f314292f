//! Vector arithmetic, logic, comparisons and multiplications.

use unkern_ir::Op;

use super::lanes::{Lanes, Source};
use crate::semantics::code::{Term, sum};
use crate::semantics::dsp::{leading_bits, shift_both_ways};
use crate::semantics::syntax::Assign;

const LANEWISE: &str = "vadd vsub vavg vnavg vmax vmin vabs vabsdiff vand vor vxor vnot and or xor not vasl vasr vlsr \
    vrotr vcl0 vpopcount vnormamt vaddclb vmpy vmpyi vsxt vzxt vmux vsatdw condacc";

pub(super) fn is_lanewise(name: &str) -> bool {
    LANEWISE.split_ascii_whitespace().any(|it| it == name)
}

pub(super) fn build(lanes: &Lanes) -> Option<()> {
    let (name, inputs, output) = (lanes.operation.name, &lanes.inputs, &lanes.outputs[0]);
    match name {
        _ if lanes.has("carry") => carry(lanes),
        "vcmp.eq" | "vcmp.gt" => {
            lanes.fill_as(&output.viewed(inputs[0].form.bits, true), |part, index| {
                let [a, b] = [0, 1].map(|it| lanes.aligned(it, part, index));
                if name == "vcmp.eq" { a.eq(b) } else { a.gt(b) }
            })
        }
        "vand" if output.form.letter == 'Q' => {
            lanes.fill(|_, index| (inputs[0].narrow(0, index) & inputs[1].narrow(0, index)).ne(0));
        }
        "condacc" => {
            let (old, mask) = (lanes.old.as_ref()?, lanes.mask.as_ref()?);
            lanes.each(lanes.count(output), |index| {
                let [old, step, mask] = [old, &inputs[0], mask].map(|it| lanes.get(it, 0, index));
                output.put(0, index, lanes.operation.assign.apply(old, step) & mask | old & !mask);
            });
        }
        _ if is_lanewise(name) => lanes.fill(|part, index| lanewise(lanes, part, index)),
        "vasrinto" => shift_into(lanes, lanes.old.as_ref()?),
        "vmpye" | "vmpyo" | "vmpyie" | "vmpyio" | "vmpyieo" => word_by_half(lanes),
        "vmpa" | "vmps" if !output.is_pair() => lanes.fill(|_, index| {
            let [x, u] = [0, 1].map(|it| lanes.aligned(it, 0, index));
            let term = lanes.get(&inputs[2], 0, u.zx(32).lshr(14) & 3) << 15;
            let product = (x * u) << i64::from(inputs[1].form.is_signed);
            (if name == "vmpa" { product + term } else { product - term }) >> 16
        }),
        "vmpa" => lanes.fill(|part, index| {
            let own = index * 2 + part as i64;
            let weight = |side: usize| match inputs[1].is_pair() {
                true => lanes.get(&inputs[1], side, own),
                false => lanes.get(&inputs[1], 0, (2 * part + side) as i64),
            };
            sum((0..2).map(|side| lanes.get(&inputs[0], side, own) * weight(side)))
        }),
        "vdmpy" | "vrmpy" | "vtmpy" | "vdsad" | "vrsad" => {
            lanes.fill(|part, index| reduction(lanes, part, index))
        }
        _ => return None,
    }
    Some(())
}

fn lanewise<'c>(lanes: &Lanes<'_, 'c>, part: usize, index: Term<'c>) -> Term<'c> {
    let (name, first) = (lanes.operation.name, &lanes.inputs[0]);
    let (a, bits) = (lanes.aligned(0, part, index), first.form.bits);
    let b = || lanes.aligned(1, part, index);
    let (own, rounding) = (a.zx(bits), i64::from(lanes.has("rnd")));
    match name {
        "vadd" => a + b(),
        "vsub" => a - b(),
        "vavg" => (a + b() + rounding) >> 1,
        "vnavg" => (a - b()) >> 1,
        "vmax" => a.max(b()),
        "vmin" => a.min(b()),
        "vabs" => a.abs(),
        "vabsdiff" => (a - b()).abs(),
        "vand" | "and" => a & b(),
        "vor" | "or" => a | b(),
        "vxor" | "xor" => a ^ b(),
        "vnot" | "not" => !a,
        "vmux" => a.ne(0).select(b(), lanes.aligned(2, part, index)),
        "vcl0" => own.unary(Op::Clz),
        "vpopcount" => own.unary(Op::Popcount),
        "vnormamt" => leading_bits(own) - 1,
        "vaddclb" => leading_bits(own).zx(lanes.width) + b(),
        "vsatdw" => (a << 32 | b() & 0xffff_ffff).clamp(32, true),
        "vrotr" => (a << 32 | a).lshr(b() & 31),
        "vmpy" if lanes.has("<<1") => (((a * b()) << 1) + (rounding << 15)) >> 16,
        "vmpy" if lanes.has(">>16") => (a * b()) >> 16,
        "vmpy" | "vmpyi" => a * b(),
        "vasl" | "vasr" | "vlsr" => {
            let (value, by) = (own.resize(lanes.width, name != "vlsr"), &lanes.inputs[1]);
            let count = || by.scalar() & i64::from(bits - 1);
            match name {
                _ if by.form.is_array() => shift_both_ways(
                    value,
                    b().zx(32).signed_low(bits.ilog2() + 1),
                    name == "vasl",
                    true,
                ),
                "vasl" => value << count(),
                _ => value >> count(),
            }
        }
        _ => a,
    }
}

fn carry(lanes: &Lanes) {
    let (inputs, is_sum) = (&lanes.inputs, lanes.operation.name == "vadd");
    lanes.each(lanes.count(&inputs[0]), |index| {
        let [a, b] = [0, 1].map(|it| inputs[it].narrow(0, index));
        let carried = inputs
            .get(2)
            .map_or(lanes.code.long((!is_sum).into()), |it| it.narrow(0, index * 4).zx(64) & 1);
        if lanes.has("sat") {
            return lanes.outputs[0].put(0, index, (a.sx(64) + b.sx(64) + carried).clamp(32, true));
        }
        let total = a.zx(64) + if is_sum { b } else { !b }.zx(64) + carried;
        lanes.outputs[0].put(0, index, total);
        lanes.outputs[1].viewed(32, true).put(0, index, total.has(1 << 32));
    });
}

fn shift_into<'c>(lanes: &Lanes<'_, 'c>, old: &Source<'c>) {
    lanes.each(lanes.count(old), |index| {
        let [value, count] = [0, 1].map(|it| lanes.inputs[it].narrow(0, index));
        let (count, kept) = (count.signed_low(7), old.narrow(0, index));
        let [moved, mask] = [value.zx(64) << 32, lanes.code.long(0xffff_ffff)]
            .map(|it| shift_both_ways(it, count, false, true));
        let whole = moved | kept.join(kept) & mask;
        lanes.outputs[0].put(0, index, whole);
        lanes.outputs[0].put(1, index, whole.high());
    });
}

/// The products of a word and its partner's even or odd half.
fn word_by_half(lanes: &Lanes) {
    let (name, inputs) = (lanes.operation.name, &lanes.inputs);
    let output = lanes.outputs[0].viewed(32, true);
    let old = lanes.old.as_ref().map(|it| it.viewed(32, true));
    let product = |index| {
        let at = |source: &Source, is_odd: bool| {
            if source.form.bits == 16 { index * 2 + i64::from(is_odd) } else { index }
        };
        lanes.get(&inputs[0], 0, at(&inputs[0], false))
            * lanes.get(&inputs[1], 0, at(&inputs[1], name.ends_with('o')))
    };
    match name {
        "vmpyieo" => lanes.fill(|_, index| product(index) << 16),
        "vmpye" if !output.is_pair() && inputs[0].form.bits == 32 => {
            lanes.fill(|_, index| product(index) >> 16)
        }
        "vmpye" | "vmpyo" if output.is_pair() || name == "vmpyo" => {
            lanes.each(lanes.count(&output), |index| {
                let upper = old.as_ref().map(|it| lanes.get(it, it.parts.len() - 1, index));
                let total =
                    upper.map_or(product(index), |upper| Assign::Add.apply(upper, product(index)));
                if !output.is_pair() {
                    return output.put(
                        0,
                        index,
                        (((total >> 14) + i64::from(lanes.has("rnd"))) >> 1).clamp(32, true),
                    );
                }
                let lower =
                    old.as_ref().map_or(total.like(0), |it| lanes.get(it, 0, index) >> 16 & 0xffff);
                output.put(0, index, total << 16 | lower);
                output.put(1, index, total >> 16);
            })
        }
        _ => lanes.fill(|_, index| product(index)),
    }
}

/// Sums of products or differences over neighbouring lanes.
fn reduction<'c>(lanes: &Lanes<'_, 'c>, part: usize, index: Term<'c>) -> Term<'c> {
    let (name, data, weights) = (lanes.operation.name, &lanes.inputs[0], &lanes.inputs[1]);
    let ratio = i64::from(lanes.outputs[0].form.bits / data.form.bits);
    let term = |value: Term<'c>, weight: Term<'c>| {
        let weight = lanes.get(weights, 0, weight);
        if name.ends_with("sad") { (value - weight).abs() } else { value * weight }
    };
    let own = |offset: i64| index * ratio + offset;
    if !data.is_pair() {
        return sum((0..ratio).map(|it| term(lanes.get(data, 0, own(it)), own(it))));
    } else if let Some(phase) = lanes.inputs.get(2).map(Source::scalar) {
        // The window starts `phase` bytes in, and two more for the second vector.
        let start = phase + 2 * part as i64;
        return sum((0..4).map(|it| {
            let [low, high] = [0, 1].map(|side| lanes.get(data, side, own(it)));
            term(start.gt(it).select(high, low), -start + it)
        }));
    }
    let start = if lanes.outputs[0].is_pair() { part as i64 } else { 1 };
    let window =
        |offset: i64| lanes.get(data, ((start + offset) / 2) as usize, own((start + offset) % 2));
    let total = term(window(0), own(0)) + term(window(1), own(1));
    if name == "vtmpy" { total + window(2) } else { total }
}
