//! The scalar multiplications: fractional, complex, lane by lane and without carries.

use super::code::{Term, sum};
use super::dsp::Site;

impl<'c> Site<'c> {
    fn scaled(&self, product: Term<'c>) -> Term<'c> {
        product << i64::from(self.has("<<1"))
    }

    fn rounded(&self, value: Term<'c>, half: i64) -> Term<'c> {
        value + if self.has("rnd") { half } else { 0 }
    }

    /// Two words; or in a single register their upper halves, rounded.
    fn two_words(&self, product: impl Fn(u32) -> Term<'c>) -> Term<'c> {
        let word = |index| {
            let exact = self.accumulate(index, 32, self.scaled(product(index)));
            self.limit(self.rounded(exact, 0x8000), 32, true)
        };
        if self.bits == 64 {
            self.lanes(32, word)
        } else {
            self.lanes(16, |index| word(index) >> 16)
        }
    }

    /// The two products in one part of a complex product, and whether the second is subtracted.
    fn complex_terms(
        &self,
        a: [Term<'c>; 2],
        b: [Term<'c>; 2],
        is_imaginary: bool,
    ) -> (Term<'c>, Term<'c>, bool) {
        match is_imaginary {
            true => (a[1] * b[0], a[0] * b[1], self.is_conjugate),
            false => (a[0] * b[0], a[1] * b[1], !self.is_conjugate),
        }
    }

    fn complex(&self, a: [Term<'c>; 2], b: [Term<'c>; 2], is_imaginary: bool) -> Term<'c> {
        let (first, second, is_difference) = self.complex_terms(a, b, is_imaginary);
        if is_difference { first - second } else { first + second }
    }
}

fn carryless<'c>(a: Term<'c>, b: Term<'c>, bits: i64) -> Term<'c> {
    (0..bits).fold(a.like(0), |all, bit| all ^ b.has(1 << bit).select(a << bit, 0))
}

pub(super) fn compute<'c>(site: &Site<'c>) -> Option<Term<'c>> {
    let (name, &[a, b]) = (site.name, &site.arguments[..]) else { return None };
    let halves = |of: Term<'c>, word: u32| [0, 1].map(|it| of.lane(2 * word + it, 16, true));
    let words = |of: Term<'c>| [0, 1].map(|it| of.lane(it, 32, true));
    let half_product = |index| a.lane(index, 16, true) * b.lane(index, 16, true);
    let byte_product = |index| a.lane(index, 8, name.ends_with("su")) * b.lane(index, 8, false);
    let (is_imaginary, is_odd) = (name.contains("mpyi"), u32::from(name.contains("wo")));
    let word_by_half = |index: u32| {
        site.scaled(a.lane(index, 32, true) * b.lane(2 * index + is_odd, 16, !name.ends_with("uh")))
    };
    let whole = |value| site.accumulate(0, site.bits, value);
    Some(match name {
        "mpy" | "mpyu" | "mpysu" => {
            let product = a.resize(64, name != "mpyu") * b.resize(64, name == "mpy");
            let exact = match (a.bits(), b.bits()) {
                (16, _) => site.rounded(whole(site.scaled(product)), 0x8000),
                (_, 16) => site.rounded(site.scaled(product), 0x8000) >> 16,
                _ => whole(site.rounded(product, 1 << 31) >> (32 - i64::from(site.has("<<1")))),
            };
            site.limit(exact, 32, true)
        }
        "cmpy" => site.two_words(|part| site.complex(halves(a, 0), halves(b, 0), part == 1)),
        "cmpyi" | "cmpyr" => whole(site.complex(halves(a, 0), halves(b, 0), is_imaginary)),
        "vcmpyi" | "vcmpyr" => {
            site.two_words(|it| site.complex(halves(a, it), halves(b, it), is_imaginary))
        }
        "vrcmpyi" | "vrcmpyr" => {
            whole(sum((0..2).map(|it| site.complex(halves(a, it), halves(b, it), is_imaginary))))
        }
        "vrcmpys" => {
            let weights = halves(b, site.has("hi").into());
            site.two_words(|part| {
                sum((0..2).map(|it| a.lane(2 * it + part, 16, true) * weights[it as usize]))
            })
        }
        "cmpyiwh" | "cmpyrwh" => site.limit(
            (site.complex(words(a), halves(b, 0), is_imaginary) + 0x4000) >> 15,
            32,
            true,
        ),
        "cmpyiw" | "cmpyrw" if site.bits == 64 => {
            whole(site.complex(words(a), words(b), is_imaginary))
        }
        "cmpyiw" | "cmpyrw" => {
            // The exact sum may need 65 bits.
            let (first, second, is_difference) =
                site.complex_terms(words(a), words(b), is_imaginary);
            let second = if is_difference { -second } else { second };
            let rest = site.rounded((first & 0x7fff_ffff) + (second & 0x7fff_ffff), 1 << 30);
            site.limit((first >> 31) + (second >> 31) + (rest >> 31), 32, true)
        }
        "vmpyh" => site.two_words(half_product),
        "vmpyeh" => site.two_words(|index| half_product(2 * index)),
        "vmpyhsu" => site.two_words(|index| a.lane(index, 16, true) * b.lane(index, 16, false)),
        "vdmpy" => site.two_words(|index| half_product(2 * index) + half_product(2 * index + 1)),
        "vrmpyh" => whole(sum((0..4).map(half_product))),
        "vmpyweh" | "vmpywoh" | "vmpyweuh" | "vmpywouh" => site.lanes(32, |index| {
            site.limit(
                site.accumulate(index, 32, site.rounded(word_by_half(index), 0x8000) >> 16),
                32,
                true,
            )
        }),
        "vrmpyweh" | "vrmpywoh" => whole(word_by_half(0) + word_by_half(1)),
        "vmpybsu" | "vmpybu" => {
            site.lanes(16, |index| site.accumulate(index, 16, byte_product(index)))
        }
        "vdmpybsu" => site.lanes(16, |index| {
            site.limit(
                site.accumulate(index, 16, byte_product(2 * index) + byte_product(2 * index + 1)),
                16,
                true,
            )
        }),
        "vrmpybsu" | "vrmpybu" => site.lanes(32, |index| {
            site.accumulate(index, 32, sum((4 * index..4 * index + 4).map(byte_product)))
        }),
        "pmpyw" => whole(carryless(a.zx(64), b, 32)),
        "vpmpyh" => {
            let products =
                [0, 1].map(|it| carryless(a.lane(it, 16, false), b.lane(it, 16, false), 16));
            whole(site.lanes(16, |index| products[index as usize % 2].lane(index / 2, 16, false)))
        }
        _ => return None,
    })
}
