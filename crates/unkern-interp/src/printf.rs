//! Turns the records that a kernel's `printf` has left into text, as OpenCL defines it.

use rustc_hash::FxHashMap;
use unkern_ir::eval::{Machine, Trap};
use unkern_ir::printf::{BUFFER, BUFFER_BYTES, Conversion, Format, HEADER_BYTES, Piece, TEXT};
use unkern_ir::{Bits, Module, Type};

use crate::Memory;
use crate::memory::little_endian;

/// With less room than this, a record may not have fitted.
const NEARLY_FULL: usize = 1 << 12;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Printed {
    /// What each call printed, in order.
    pub calls: Vec<String>,
    /// Why some text may be missing.
    pub gap: Option<String>,
}

/// What a launch has printed, given the memory that it left.
pub fn printed(module: &Module, memory: &Memory) -> Printed {
    let mut printed = Printed::default();
    let Some(buffer) = memory.objects().last().filter(|object| object.address == BUFFER) else {
        return printed;
    };
    let (header, room) = buffer.bytes().split_at(HEADER_BYTES as usize);
    let mut rest = &room[..room.len().min(little_endian(&header[..4]) as usize)];
    if room.len() - rest.len() < NEARLY_FULL {
        printed.gap = Some(format!("printf has filled its {} MiB", BUFFER_BYTES >> 20));
    }
    let mut formats = FxHashMap::default();
    while let Some(&id) = rest.first_chunk() {
        let id = u32::from_le_bytes(id);
        if id == TEXT
            && let Some(length) = rest.get(4..8).map(|it| little_endian(it) as usize)
            && let Some(record) = rest.split_off(..8 + length.next_multiple_of(4))
        {
            printed.calls.push(String::from_utf8_lossy(&record[8..8 + length]).into_owned());
            continue;
        }
        let format = formats.entry(id).or_insert_with(|| Format::find(module, id)).as_ref();
        let record =
            format.and_then(|it| Some((it, rest.split_off(..it.record_bytes() as usize)?)));
        let Some((format, record)) = record else {
            printed.gap = Some(format!("printf's format {id} is missing or cannot be read"));
            break;
        };
        printed.calls.push(render(format, &record[4..]));
    }
    printed
}

/// The dwords of the [`TEXT`] record for a call, whose first argument points to the format.
pub(crate) fn call(
    machine: &mut dyn Machine,
    types: &[Type],
    arguments: &[&[Bits]],
) -> Result<Vec<Bits>, Trap> {
    let misfit = || Trap("the format of a printf does not fit its arguments".to_owned());
    let mut string = |ty: Type, mut address: u64| {
        let (space, mut bytes) = (ty.space().ok_or_else(misfit)?, Vec::new());
        while let byte @ 1.. = machine.load(space, address, 1)? as u8 {
            bytes.push(byte);
            address += 1;
        }
        Ok(bytes)
    };
    let mut rest = types.iter().copied().zip(arguments);
    let (ty, format) = rest.next().ok_or_else(misfit)?;
    let format = String::from_utf8_lossy(&string(ty, format[0] as u64)?).into_owned();
    // Each element is widened to eight bytes.
    let mut sizes = rest.clone().map(|(ty, _)| 8 * ty.lanes().next_power_of_two() as u32);
    let mut format = Format::new(TEXT, format, &mut sizes).ok_or_else(misfit)?;
    let mut record = Vec::new();
    for piece in &mut format.pieces {
        let Piece::Argument(conversion) = piece else { continue };
        let (ty, elements) = rest.next().ok_or_else(misfit)?;
        if (conversion.is_float(), conversion.lanes as usize) != (ty.is_float(), ty.lanes()) {
            return Err(misfit());
        }
        let wide = |&bits: &Bits| match ty.is_float() {
            true => ty.element().real(bits).to_le_bytes(),
            false => (bits as u64).to_le_bytes(),
        };
        let mut bytes = elements.iter().flat_map(wide).collect::<Vec<_>>();
        if conversion.letter == 's' {
            bytes = string(ty, elements[0] as u64)?;
            conversion.size = bytes.len() as u32 + 1;
        }
        bytes.resize(conversion.size as usize, 0);
        record.extend(bytes);
    }
    let text = render(&format, &record);
    let words = text.as_bytes().chunks(4).map(little_endian);
    Ok([text.len() as Bits].into_iter().chain(words).collect())
}

fn render(format: &Format, mut arguments: &[u8]) -> String {
    let piece = |piece: &Piece| match piece {
        Piece::Text(text) => text.clone(),
        Piece::Argument(conversion) => {
            let bytes = arguments.split_off(..conversion.size as usize).unwrap_or_default();
            let elements = bytes.chunks(conversion.element_bytes().max(1) as usize);
            let elements = elements.take(conversion.lanes as usize);
            elements.map(|bytes| field(conversion, bytes)).collect::<Vec<_>>().join(",")
        }
    };
    format.pieces.iter().map(piece).collect()
}

fn field(conversion: &Conversion, bytes: &[u8]) -> String {
    let has = |flag| conversion.flags.contains(flag);
    let sign = |is_negative| match () {
        () if is_negative => "-",
        () if has('+') => "+",
        () if has(' ') => " ",
        () => "",
    };
    let stored = 8 * bytes.len() as u32;
    let (prefix, digits, may_fill) = match conversion.letter.to_ascii_lowercase() {
        's' => {
            let text = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
            let length = text.len().min(conversion.precision.unwrap_or(usize::MAX));
            (String::new(), String::from_utf8_lossy(&text[..length]).into_owned(), false)
        }
        'c' => (String::new(), String::from_utf8_lossy(&bytes[..1]).into_owned(), false),
        'p' => ("0x".to_owned(), format!("{:x}", little_endian(bytes)), false),
        letter if conversion.is_float() => {
            let number = Type::float(stored).real(little_endian(bytes));
            let base = if letter == 'a' && number.is_finite() { "0x" } else { "" };
            let digits = float(letter, number.abs(), conversion.precision, has('#'));
            (sign(number.is_sign_negative()).to_owned() + base, digits, number.is_finite())
        }
        letter => {
            let ty = Type::integer(stored.min(conversion.bits));
            let bits = ty.wrap(little_endian(bytes));
            let (prefix, digits) = match letter {
                'x' => (if has('#') && bits != 0 { "0x" } else { "" }, format!("{bits:x}")),
                'o' => ("", format!("{}{bits:o}", if has('#') && bits != 0 { "0" } else { "" })),
                'u' => ("", bits.to_string()),
                _ => (sign(ty.signed(bits) < 0), ty.signed(bits).unsigned_abs().to_string()),
            };
            let least = conversion.precision.unwrap_or(1);
            let digits = format!("{:0>least$}", if bits == Bits::MIN { "" } else { &digits });
            (prefix.to_owned(), digits, conversion.precision.is_none())
        }
    };
    let padding = conversion.width.saturating_sub(prefix.len() + digits.len());
    let text = match (has('-'), has('0') && may_fill) {
        (true, _) => format!("{prefix}{digits}{}", " ".repeat(padding)),
        (_, true) => format!("{prefix}{}{digits}", "0".repeat(padding)),
        _ => format!("{}{prefix}{digits}", " ".repeat(padding)),
    };
    if conversion.letter.is_ascii_uppercase() { text.to_ascii_uppercase() } else { text }
}

/// `keeps_point` is the flag `#`.
fn float(letter: char, size: f64, precision: Option<usize>, keeps_point: bool) -> String {
    if !size.is_finite() {
        return if size.is_nan() { "nan" } else { "inf" }.to_owned();
    }
    let fixed = |places: usize| (format!("{size:.places$}"), None);
    let scientific = |places: usize| {
        let text = format!("{size:.places$e}");
        let (digits, exponent) = text.split_once('e').unwrap_or_default();
        (digits.to_owned(), exponent.parse::<i32>().ok())
    };
    let places = precision.unwrap_or(6);
    let (mut digits, exponent) = match letter {
        'a' => hexadecimal(size, precision.unwrap_or(13)),
        'f' => fixed(places),
        'e' => scientific(places),
        _ => match scientific(places.max(1) - 1) {
            (_, Some(exponent)) if (-4..places.max(1) as i32).contains(&exponent) => {
                fixed((places.max(1) as i32 - 1 - exponent) as usize)
            }
            other => other,
        },
    };
    digits.extend((!digits.contains('.')).then_some('.'));
    let is_shortest = letter == 'g' && !keeps_point || letter == 'a' && precision.is_none();
    let digits = if is_shortest { digits.trim_end_matches('0') } else { &digits };
    let digits = if keeps_point { digits } else { digits.trim_end_matches('.') };
    match exponent {
        Some(exponent) if letter == 'a' => format!("{digits}p{exponent:+}"),
        Some(exponent) => format!("{digits}e{exponent:+03}"),
        None => digits.to_owned(),
    }
}

fn hexadecimal(size: f64, places: usize) -> (String, Option<i32>) {
    let (stored, kept) = ((size.to_bits() >> 52) as i32, places.min(13));
    let units = (size.to_bits() % (1 << 52)) | (u64::from(stored > 0) << 52);
    let units = (units as f64 / (1_u64 << (52 - 4 * kept)) as f64).round_ties_even() as u64;
    let mut digits = format!("{units:0length$x}{}", "0".repeat(places - kept), length = kept + 1);
    digits.insert(1, '.');
    (digits, Some(if size == 0.0 { 0 } else { stored.max(1) - 1023 }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_are_those_of_c() {
        let double = |number: f64| number.to_le_bytes().to_vec();
        let int = |number: i32| number.to_le_bytes().to_vec();
        for (text, bytes, expected) in [
            ("%+05d|%%", int(42), "+0042|%"),
            ("%-#6X|", int(255), "0XFF  |"),
            ("%hhd", int(255), "-1"),
            ("%6.3u", int(7), "   007"),
            ("%#o", int(8), "010"),
            ("%08.2f", double(-2.345), "-0002.35"),
            ("%E", double(12345.678), "1.234568E+04"),
            ("%g", double(100000.0), "100000"),
            ("%g", double(1e-5), "1e-05"),
            ("%.3g", double(999.9), "1e+03"),
            ("%a", double(3.0), "0x1.8p+1"),
            ("%05f", double(f64::NEG_INFINITY), " -inf"),
            ("%.2s\\72\\n", b"abc\0".to_vec(), "ab:\n"),
            ("%v3hhu", vec![1, 2, 200, 9], "1,2,200"),
        ] {
            let format = Format::parse(&format!("1:1:{}:{text}", bytes.len())).unwrap();
            assert_eq!(render(&format, &bytes), expected, "{text}");
        }
    }
}
