//! The formats of `printf`, with glibc's choices where the standard leaves one.

use unkern_ir::{ArgumentList, Bits, Type};

use super::stdio::{MAX_OUTPUT, too_much};
use super::{Answer, Call, Stop};

/// Where the next argument is.
pub enum Arguments {
    /// By its index among the call's.
    Passed(usize),
    /// By its address, from a `va_list`.
    Listed(u64),
}

impl Arguments {
    /// Those of the `va_list` that is the argument with this index.
    pub fn listed(call: &mut Call, index: usize) -> Result<Self, Stop> {
        let (list, word) = (call.argument(index)?.1 as u64, call.layout().pointer_bytes);
        Ok(Self::Listed(match call.process.program.argument_list.0 {
            ArgumentList::Pointer => list,
            ArgumentList::X8664 => call.read_number(list.wrapping_add(8), word)? as u64,
            ArgumentList::Aarch64 => call.read_number(list, word)? as u64,
        }))
    }

    fn next(&mut self, call: &mut Call, size: u64) -> Answer {
        match self {
            Self::Passed(index) => {
                *index += 1;
                call.argument(*index - 1).map(|it| it.1)
            }
            Self::Listed(address) => {
                let align = size
                    .min(call.process.program.argument_list.1.into())
                    .max(call.layout().pointer_bytes);
                let start = address.wrapping_add(align - 1) & !(align - 1);
                *address = start.wrapping_add(size);
                call.read_number(start, size)
            }
        }
    }

    fn next_int(&mut self, call: &mut Call) -> Result<i128, Stop> {
        let size = call.int_bytes();
        self.next(call, size).map(|bits| Type::integer(8 * size as u32).signed(bits))
    }
}

struct Conversion<'a> {
    flags: &'a [u8],
    is_left: bool,
    width: usize,
    precision: Option<usize>,
    /// The size of an integer.
    size: u64,
    letter: u8,
}

fn take<'a>(rest: &mut &'a [u8], wanted: &[u8]) -> &'a [u8] {
    let taken;
    (taken, *rest) = rest.split_at(rest.iter().take_while(|byte| wanted.contains(byte)).count());
    taken
}

pub fn format(call: &mut Call, mut rest: &[u8], mut arguments: Arguments) -> Result<Vec<u8>, Stop> {
    let mut text = Vec::new();
    while let Some(&byte) = rest.split_off_first() {
        if byte != b'%' {
            text.push(byte);
            continue;
        }
        let conversion = Conversion::read(call, &mut rest, &mut arguments)?;
        if text.len()
            + conversion
                .width
                .max(conversion.precision.filter(|_| conversion.letter != b's').unwrap_or(0))
            > MAX_OUTPUT
        {
            return Err(too_much());
        }
        let (word, int) = (call.layout().pointer_bytes, call.int_bytes());
        text.extend(match conversion.letter {
            b'%' => vec![b'%'],
            b'c' => conversion.padded("", &[arguments.next(call, int)? as u8], false),
            b's' => match arguments.next(call, word)? as u64 {
                0 => conversion.padded("", b"(null)", false),
                start => conversion.padded(
                    "",
                    &call.read_until(
                        start,
                        conversion.precision.map_or(u64::MAX, |it| it as u64),
                        |byte| byte == 0,
                    )?,
                    false,
                ),
            },
            b'p' => match arguments.next(call, word)? {
                0 => conversion.padded("", b"(nil)", false),
                address => conversion.padded("0x", format!("{address:x}").as_bytes(), true),
            },
            b'n' => {
                let place = arguments.next(call, word)? as u64;
                call.write_number(place, conversion.size, text.len() as Bits)
                    .map(|()| Vec::new())?
            }
            b'd' | b'i' | b'u' | b'o' | b'x' | b'X' | b'b' => {
                conversion.integer(arguments.next(call, conversion.size.max(int))?)
            }
            b'f' | b'F' | b'e' | b'E' | b'g' | b'G' | b'a' | b'A' => {
                conversion.real(f64::from_bits(arguments.next(call, 8)? as u64))
            }
            other => {
                return Err(Stop::Unsupported(format!(
                    "`%{}` is not a conversion that `printf` has here",
                    other.escape_ascii()
                )));
            }
        });
    }
    Ok(text)
}

impl<'a> Conversion<'a> {
    /// Reads what follows a `%`.
    fn read(call: &mut Call, rest: &mut &'a [u8], arguments: &mut Arguments) -> Result<Self, Stop> {
        let mut number = |rest: &mut &[u8]| match take(rest, b"*") {
            [] => Ok(take(rest, b"0123456789")
                .iter()
                .fold(0, |number, digit| (number * 10 + i128::from(digit - b'0')).min(1 << 40))),
            _ => arguments.next_int(call),
        };
        let (flags, width) = (take(rest, b"-+ #0'"), number(rest)?);
        let precision =
            if take(rest, b".").is_empty() { None } else { usize::try_from(number(rest)?).ok() };
        let size = match take(rest, b"hlqjztL") {
            b"hh" => 1,
            b"h" => 2,
            b"" => call.int_bytes(),
            b"l" => call.long_bytes(),
            b"z" | b"t" => call.layout().pointer_bytes,
            _ => 8,
        };
        let (is_left, letter) =
            (flags.contains(&b'-') || width < 0, rest.split_off_first().copied().unwrap_or(0));
        Ok(Self { flags, is_left, width: width.unsigned_abs() as usize, precision, size, letter })
    }

    fn has(&self, flag: u8) -> bool {
        self.flags.contains(&flag)
    }

    fn sign(&self, is_negative: bool) -> &'static str {
        [(is_negative, "-"), (self.has(b'+'), "+"), (self.has(b' '), " ")]
            .iter()
            .find(|it| it.0)
            .map_or("", |it| it.1)
    }

    fn padded(&self, prefix: &str, body: &[u8], may_have_zeros: bool) -> Vec<u8> {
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

    fn integer(&self, bits: Bits) -> Vec<u8> {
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

    fn real(&self, number: f64) -> Vec<u8> {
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
