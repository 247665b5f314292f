//! One conversion of `printf` as text, with glibc's choices where the standard leaves one. Programs and
//! kernels differ only in where they find their formats and arguments.

use unkern_ir::{Bits, Type};

pub struct Conversion<'a> {
    pub flags: &'a [u8],
    pub is_left: bool,
    pub width: usize,
    pub precision: Option<usize>,
    /// The bytes of an integer.
    pub size: u64,
    pub letter: u8,
}

impl Conversion<'_> {
    fn has(&self, flag: u8) -> bool {
        self.flags.contains(&flag)
    }

    fn sign(&self, is_negative: bool) -> &'static str {
        [(is_negative, "-"), (self.has(b'+'), "+"), (self.has(b' '), " ")]
            .iter()
            .find(|it| it.0)
            .map_or("", |it| it.1)
    }

    /// `prefix` stands ahead of any zeros that fill the width.
    pub fn padded(&self, prefix: &str, body: &[u8], may_have_zeros: bool) -> Vec<u8> {
        let (prefix, count) =
            (prefix.as_bytes(), self.width.saturating_sub(prefix.len() + body.len()));
        let mut text = match () {
            () if self.is_left => [prefix, body, &vec![b' '; count]].concat(),
            () if self.has(b'0') && may_have_zeros => [prefix, &vec![b'0'; count], body].concat(),
            () => [&vec![b' '; count], prefix, body].concat(),
        };
        if self.letter.is_ascii_uppercase() {
            text.make_ascii_uppercase();
        }
        text
    }

    pub fn integer(&self, bits: Bits) -> Vec<u8> {
        let ty = Type::integer(8 * self.size as u32);
        let (signed, bits) = (ty.signed(bits), ty.wrap(bits));
        let marked = |prefix| if self.has(b'#') && bits != 0 { prefix } else { "" };
        let (prefix, digits) = match self.letter {
            b'd' | b'i' => (self.sign(signed < 0), signed.unsigned_abs().to_string()),
            b'u' => ("", bits.to_string()),
            b'o' => ("", format!("{bits:o}")),
            b'b' => (marked("0b"), format!("{bits:b}")),
            _ => (marked("0x"), format!("{bits:x}")),
        };
        let digits = digits.trim_start_matches('0');
        let zeros = self
            .precision
            .unwrap_or(1)
            .saturating_sub(digits.len())
            .max(usize::from(self.letter == b'o' && self.has(b'#')));
        self.padded(prefix, ("0".repeat(zeros) + digits).as_bytes(), self.precision.is_none())
    }

    pub fn real(&self, number: f64) -> Vec<u8> {
        let (sign, magnitude) = (self.sign(number.is_sign_negative()), number.abs());
        if !number.is_finite() {
            return self.padded(sign, if number.is_nan() { b"nan" } else { b"inf" }, false);
        }
        let (letter, places) = (self.letter.to_ascii_lowercase(), self.precision.unwrap_or(6));
        let with_exponent =
            |(digits, exponent): (String, i32)| (digits, format!("e{exponent:+03}"));
        let (mut digits, suffix) = match letter {
            b'a' => hexadecimal(magnitude, self.precision),
            b'f' => (fixed(magnitude, places), String::new()),
            b'e' => with_exponent(scientific(magnitude, places)),
            _ => match scientific(magnitude, places.max(1) - 1) {
                (_, exponent @ -4..) if i64::from(exponent) < places.max(1) as i64 => (
                    fixed(magnitude, (places.max(1) as i64 - 1 - i64::from(exponent)) as usize),
                    String::new(),
                ),
                other => with_exponent(other),
            },
        };
        if self.has(b'#') && !digits.contains('.') {
            digits.push('.');
        } else if letter == b'g' && !self.has(b'#') && digits.contains('.') {
            digits.truncate(digits.trim_end_matches('0').trim_end_matches('.').len());
        }
        self.padded(
            &format!("{sign}{}", if letter == b'a' { "0x" } else { "" }),
            (digits + &suffix).as_bytes(),
            true,
        )
    }
}

/// No `double` has a digit other than zero beyond this many.
const EXACT_PLACES: usize = 1100;

fn fixed(magnitude: f64, places: usize) -> String {
    format!("{magnitude:.*}", places.min(EXACT_PLACES))
        + &"0".repeat(places.saturating_sub(EXACT_PLACES))
}

fn scientific(magnitude: f64, places: usize) -> (String, i32) {
    let text = format!("{magnitude:.*e}", places.min(EXACT_PLACES));
    let (digits, exponent) = text.split_once('e').expect("it is in scientific form");
    (
        digits.to_owned() + &"0".repeat(places.saturating_sub(EXACT_PLACES)),
        exponent.parse().expect("it is a number"),
    )
}

fn hexadecimal(magnitude: f64, places: Option<usize>) -> (String, String) {
    let (stored, fraction) =
        ((magnitude.to_bits() >> 52) as i32, magnitude.to_bits() & ((1 << 52) - 1));
    let (whole, exponent) = if stored == 0 {
        (fraction, if fraction == 0 { 0 } else { -1022 })
    } else {
        (fraction | 1 << 52, stored - 1023)
    };
    let places = places.unwrap_or(13 - fraction.trailing_zeros().min(52) as usize / 4);
    let dropped = 4 * 13_usize.saturating_sub(places);
    let rounded = (whole as f64 / (1_u64 << dropped) as f64).round_ties_even() as u64;
    let digits = format!("{rounded:0width$x}", width = places.min(13) + 1)
        + &"0".repeat(places.saturating_sub(13));
    (
        format!("{}{}{}", &digits[..1], if places > 0 { "." } else { "" }, &digits[1..]),
        format!("p{exponent:+}"),
    )
}
