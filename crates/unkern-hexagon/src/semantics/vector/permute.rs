//! Vector operations that move lanes, narrow them, or look them up.

use super::lanes::{Lanes, Source};
use crate::semantics::code::{Term, sum};

pub(super) fn build(lanes: &Lanes) -> Option<()> {
    let (name, inputs, output, bytes) =
        (lanes.operation.name, &lanes.inputs, &lanes.outputs[0], lanes.bytes());
    let (u, v) = (&inputs[0], &inputs[inputs.len().min(2) - 1]);
    let (count, last) = (lanes.count(output), inputs[inputs.len() - 1].scalar());
    let is_odd = i64::from(name.ends_with('o'));
    // A byte of the two vectors `u:v`.
    let of_both = |at: Term| {
        let at = lanes.code.term(at.value);
        at.has(bytes).select(u.narrow(0, at & (bytes - 1)), v.narrow(0, at & (bytes - 1)))
    };
    match name {
        "vsplat" if output.form.suffix.is_empty() => {
            lanes.fill_as(&output.viewed(32, false), |_, _| last)
        }
        "vsplat" => lanes.fill(|_, _| last),
        "vinsert" => {
            let old = lanes.old.as_ref()?;
            lanes.fill(|_, index| index.eq(0).select(last, old.narrow(0, index)));
        }
        "vcombine" => lanes.fill(|part, index| [v, u][part].narrow(0, index)),
        "vswap" => lanes.fill(|part, index| {
            u.narrow(0, index)
                .ne(0)
                .select(inputs[1 + part].narrow(0, index), inputs[2 - part].narrow(0, index))
        }),
        "valign" => lanes.fill(|_, index| of_both(index + (last & (bytes - 1)))),
        "vlalign" => lanes.fill(|_, index| of_both(index + bytes - (last & (bytes - 1)))),
        "vror" => lanes.fill(|_, index| u.narrow(0, (index + last) & (bytes - 1))),
        "vsetq" => lanes.fill(|_, index| index.lt(last & (bytes - 1))),
        "vsetq2" => lanes.fill(|_, index| !index.gt((last - 1) & (bytes - 1))),
        "prefixsum" => lanes.fill(|_, index| {
            let size = i64::from(output.form.bits / 8);
            let before = index
                .eq(0)
                .select(lanes.get(output, 0, 0).like(0), lanes.get(output, 0, (index - 1).max(0)));
            before + sum((0..size).map(|it| lanes.get(u, 0, index * size + it) & 1))
        }),
        "vdelta" | "vrdelta" => lanes.fill(|_, index| {
            let step = |at, distance: i64| at ^ (v.narrow(0, at).zx(32) & distance);
            u.narrow(0, stages(bytes, name == "vrdelta").fold(index, step))
        }),
        "vshuff" | "vdeal" if inputs.len() == 3 => lanes.each(bytes, |index| {
            for part in 0..2 {
                // Each stage swaps one bit of a byte's place with the bit that picks its vector.
                let step = |at: Term, distance: i64| {
                    let at = lanes.code.term(at.value);
                    (last.has(distance) & (at.has(distance) ^ at.has(bytes)))
                        .select(at ^ (distance | bytes), at)
                };
                let byte = of_both(
                    stages(bytes, name == "vshuff").fold(index + bytes * part as i64, step),
                );
                if output.is_pair() {
                    output.put(part, index, byte)
                } else {
                    lanes.outputs[1 - part].put(0, index, byte)
                }
            }
        }),
        "vshuff" => lanes.fill(|_, index| u.narrow(0, index.lshr(1) + (index & 1) * (count / 2))),
        "vdeal" => lanes.fill(|_, index| {
            u.narrow(0, ((index * 2) & (count - 1)) + index.gt(count / 2 - 1).zx(32))
        }),
        "vdeale" => lanes.fill(|_, index| {
            of_both(
                ((index * 4) & (bytes - 1))
                    + index.has(bytes / 4).zx(32) * 2
                    + (index & (bytes / 2)) * 2,
            )
        }),
        "vshuffe" | "vshuffo" | "vshuffoe" => {
            let sides = [v, u].map(|it| it.viewed(output.form.bits, false));
            lanes.each(count / 2, |index| {
                for (part, side) in (0..output.parts.len()).flat_map(|part| [(part, 0), (part, 1)])
                {
                    output.put(
                        part,
                        index * 2 + side as i64,
                        sides[side].narrow(0, index * 2 + (is_odd + part as i64)),
                    );
                }
            });
        }
        "vpack" | "vpacke" | "vpacko" => lanes.each(count / 2, |index| {
            for (start, source) in [(0, v), (count / 2, u)] {
                let lane = lanes.get(source, 0, index) >> (is_odd * i64::from(output.form.bits));
                output.put(
                    0,
                    index + start,
                    if name == "vpack" { saturated(lane, output) } else { lane },
                );
            }
        }),
        "vunpack" | "vunpacko" => {
            lanes.fill(|part, index| {
                lanes.get(u, 0, index + count * part as i64) << (is_odd * i64::from(u.form.bits))
            });
        }
        "vasr" | "vround" | "vsat" if output.form.bits < u.form.bits => narrow(lanes),
        "vlut4" => lanes.fill(|_, index| v.narrow(0, u.narrow(0, index).zx(32).lshr(14))),
        "vlut32" | "vlut16" => lanes.fill(|part, index| {
            let (key, span) =
                (lanes.aligned(0, part, index) & 0xff, if name == "vlut32" { 32 } else { 16 });
            let block = (last * span) & 0xff;
            let wanted = if lanes.has("nomatch") { key & (span - 1) | block } else { key };
            let half = last.lshr(i64::from(bytes.ilog2() - 6)) & 1;
            let entry = v.narrow(0, (wanted & (lanes.count(v) / 2 - 1)) * 2 + half);
            (wanted & -span).eq(block).select(entry, 0)
        }),
        _ => return None,
    }
    Some(())
}

/// The distances of a butterfly network, from its last stage back to its first.
fn stages(bytes: i64, ends_widest: bool) -> impl Iterator<Item = i64> {
    (0..bytes.ilog2()).map(move |stage| if ends_widest { bytes >> (stage + 1) } else { 1 << stage })
}

fn saturated<'c>(lane: Term<'c>, output: &Source) -> Term<'c> {
    lane.clamp(output.form.bits, output.form.is_signed)
}

/// Interleaves the lanes of two vectors, each at half its width.
fn narrow(lanes: &Lanes) {
    let (name, inputs, output) = (lanes.operation.name, &lanes.inputs, &lanes.outputs[0]);
    let bits = i64::from(output.form.bits);
    lanes.each(lanes.count(output) / 2, |index| {
        for side in 0..2 {
            let (own, is_pair) = (index * 2 + side as i64, inputs[0].is_pair());
            let lane = if is_pair {
                lanes.get(&inputs[0], side, index)
            } else {
                lanes.get(&inputs[1 - side], 0, index)
            };
            let count = match name {
                "vsat" => index.like(0),
                "vround" => index.like(bits),
                _ if is_pair => inputs[1].narrow(0, own).zx(32) & (bits - 1),
                _ => inputs[2].scalar() & (bits - 1),
            };
            let is_rounded = name == "vround" || lanes.has("rnd");
            let exact =
                if is_rounded { lane + ((lane.like(1) << count) >> 1) } else { lane } >> count;
            output.put(
                0,
                own,
                if name == "vsat" || lanes.has("sat") { saturated(exact, output) } else { exact },
            );
        }
    });
}
