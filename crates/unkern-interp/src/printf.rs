//! Turns the records that a kernel's `printf` has left into text, as OpenCL defines it.

use rustc_hash::FxHashMap;
use unkern_ir::eval::{Machine, Trap};
use unkern_ir::host_call::{Call, is_buffered};
use unkern_ir::printf::{BUFFER, BUFFER_BYTES, Conversion, Format, HEADER_BYTES, Piece, TEXT};
use unkern_ir::{Bits, Module, Type};

use crate::memory::little_endian;
use crate::{Memory, conversion};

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
    let (mut formats, is_hip) = (FxHashMap::default(), is_buffered(module));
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
        if is_hip
            && format.is_none()
            && let Some(text) = take_buffered(module, &mut rest, id)
        {
            printed.calls.push(text);
            continue;
        }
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
    Ok(text_record(&render(&format, &record)))
}

pub(crate) fn text_record(text: &str) -> Vec<Bits> {
    let words = text.as_bytes().chunks(4).map(little_endian);
    [text.len() as Bits].into_iter().chain(words).collect()
}

/// What a call of HIP's prints, given the message that it was read from.
pub(crate) fn text_of(call: &Call, message: &[Option<u32>]) -> String {
    let dwords = call.places.iter().map(|&at| message[at].unwrap_or(0).to_le_bytes());
    render(&call.format, &Vec::from_iter(dwords.flatten()))
}

fn take_buffered(module: &Module, rest: &mut &[u8], size: u32) -> Option<String> {
    let dwords = rest.split_off(..size as usize >> 2)?.as_chunks().0.iter();
    let record = Vec::from_iter(dwords.map(|&it| Some(u32::from_le_bytes(it))));
    Some(text_of(&Call::buffered(module, &record)?, &record))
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
    let stored = 8 * bytes.len() as u32;
    let writer = conversion::Conversion {
        flags: conversion.flags.as_bytes(),
        is_left: conversion.flags.contains('-'),
        width: conversion.width,
        precision: conversion.precision,
        size: (stored.min(conversion.bits) / 8).into(),
        letter: conversion.letter as u8,
    };
    let text = match conversion.letter {
        's' => {
            let text = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
            let length = text.len().min(conversion.precision.unwrap_or(usize::MAX));
            writer.padded("", &text[..length], false)
        }
        'c' => writer.padded("", &bytes[..1], false),
        'p' => writer.padded("0x", format!("{:x}", little_endian(bytes)).as_bytes(), false),
        _ if conversion.is_float() => writer.real(Type::float(stored).real(little_endian(bytes))),
        _ => writer.integer(little_endian(bytes)),
    };
    String::from_utf8_lossy(&text).into_owned()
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
