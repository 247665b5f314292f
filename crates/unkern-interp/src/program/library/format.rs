//! Reads a format of `printf`, and finds its arguments in a program's call or memory.

use unkern_ir::{ArgumentList, Bits, Type};

use super::stdio::{MAX_OUTPUT, too_much};
use super::{Answer, Call, Stop};
use crate::conversion::Conversion;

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
}
