//! `string.h` and `ctype.h`, in the C locale.

use unkern_ir::Bits;

use super::{Answer, Call, Layout, Memory, READABLE, Stop, data, stdlib};

/// Whether a byte is in a class.
type Class = fn(u8) -> bool;

/// In the order of the bits that glibc's table has for them, before it swaps each entry's bytes.
const CLASSES: [Class; 12] = [
    |it| it.is_ascii_uppercase(),
    |it| it.is_ascii_lowercase(),
    |it| it.is_ascii_alphabetic(),
    |it| it.is_ascii_digit(),
    |it| it.is_ascii_hexdigit(),
    |it| matches!(it, b' ' | b'\t'..=b'\r'),
    |it| matches!(it, b' '..=b'~'),
    |it| it.is_ascii_graphic(),
    |it| matches!(it, b' ' | b'\t'),
    |it| it.is_ascii_control(),
    |it| it.is_ascii_punctuation(),
    |it| it.is_ascii_alphanumeric(),
];

/// A pointer to the entry for zero, and then the entries from -128 to 255.
pub const TABLE_BYTES: u64 = 8 + 384 * 4;

pub fn find(name: &str) -> Option<fn(&mut Call) -> Answer> {
    Some(match name {
        "memset" => |call| {
            let [start, byte, length] = call.numbers()?;
            call.place(start, length).map(|place| place.fill(byte as u8)).map(|()| start.into())
        },
        "bzero" => |call| {
            let [start, length] = call.numbers()?;
            call.place(start, length).map(|place| place.fill(0)).map(|()| 0)
        },
        "memcmp" | "bcmp" => |call| {
            let [a, b, length] = call.numbers()?;
            let first = call.read(a, length)?.to_vec();
            Ok(difference(&first, call.read(b, length)?))
        },
        "memchr" => |call| {
            let [start, byte, length] = call.numbers()?;
            let before = call.read_until(start, length, |it| it == byte as u8)?.len() as u64;
            Ok(if before < length { (start + before).into() } else { 0 })
        },
        "strlen" => |call| Ok(call.string(call.numbers::<1>()?[0])?.len() as Bits),
        "strnlen" => |call| Ok(bounded(call, 0, 1)?.len() as Bits),
        "strcmp" | "strcoll" => |call| compare(call, u64::MAX, |byte| byte),
        "strncmp" => |call| compare(call, call.numbers::<3>()?[2], |byte| byte),
        "strcasecmp" => |call| compare(call, u64::MAX, |byte| byte.to_ascii_lowercase()),
        "strncasecmp" => {
            |call| compare(call, call.numbers::<3>()?[2], |byte| byte.to_ascii_lowercase())
        }
        "strcpy" => |call| copy_string(call).map(|(to, _)| to.into()),
        "stpcpy" => |call| copy_string(call).map(|(to, length)| (to + length).into()),
        "strncpy" => |call| {
            let ([to, _, room], text) = (call.numbers()?, bounded(call, 1, 2)?);
            let (start, rest) = call.place(to, room)?.split_at_mut(text.len());
            start.copy_from_slice(&text);
            rest.fill(0);
            Ok(to.into())
        },
        "strcat" => |call| {
            let text = call.string(call.numbers::<2>()?[1])?;
            append(call, &text)
        },
        "strncat" => |call| {
            let text = bounded(call, 1, 2)?;
            append(call, &text)
        },
        "strdup" => |call| {
            let text = call.string(call.numbers::<1>()?[0])?;
            duplicate(call, &text)
        },
        "strndup" => |call| {
            let text = bounded(call, 0, 1)?;
            duplicate(call, &text)
        },
        "strchr" => |call| {
            let [start, byte] = call.numbers()?;
            let at = start
                + call.read_until(start, u64::MAX, |it| it == 0 || it == byte as u8)?.len() as u64;
            Ok(if call.process.memory.raw(at, 1) == [byte as u8] { at.into() } else { 0 })
        },
        "strrchr" => |call| {
            let [start, byte] = call.numbers()?;
            let text = [call.string(start)?, vec![0]].concat();
            Ok(found(start, text.iter().rposition(|&it| it == byte as u8)))
        },
        "strstr" => |call| {
            let [start, wanted] = call.numbers()?;
            let (text, wanted) = (call.string(start)?, call.string(wanted)?);
            Ok(found(start, (0..=text.len()).find(|&at| text[at..].starts_with(&wanted))))
        },
        "strspn" => |call| span(call, call.numbers::<1>()?[0], true).map(Bits::from),
        "strcspn" => |call| span(call, call.numbers::<1>()?[0], false).map(Bits::from),
        "strpbrk" => |call| {
            let [start] = call.numbers()?;
            let at = start + span(call, start, false)?;
            Ok(if call.process.memory.raw(at, 1) == [0] { 0 } else { at.into() })
        },
        "strtok" => |call| {
            let (saved, word) = (call.layout().library + data::TOKEN, call.layout().pointer_bytes);
            let (token, rest) =
                next_token(call, call.process.memory.raw_number(saved, word) as u64)?;
            call.process.memory.set_raw_number(saved, word, rest.into());
            Ok(token.into())
        },
        "strtok_r" => |call| {
            let ([start, _, saved], word) = (call.numbers()?, call.layout().pointer_bytes);
            let earlier = if start == 0 { call.read_number(saved, word)? as u64 } else { 0 };
            let (token, rest) = next_token(call, earlier)?;
            call.write_number(saved, word, rest.into()).map(|()| token.into())
        },
        "tolower" => |call| Ok(entry(1, call.signed(0)?)),
        "toupper" => |call| Ok(entry(2, call.signed(0)?)),
        "__ctype_b_loc" => |call| Ok(table(call.layout(), 0).into()),
        "__ctype_tolower_loc" => |call| Ok(table(call.layout(), 1).into()),
        "__ctype_toupper_loc" => |call| Ok(table(call.layout(), 2).into()),
        "isupper" => is_in::<0>,
        "islower" => is_in::<1>,
        "isalpha" => is_in::<2>,
        "isdigit" => is_in::<3>,
        "isxdigit" => is_in::<4>,
        "isspace" => is_in::<5>,
        "isprint" => is_in::<6>,
        "isgraph" => is_in::<7>,
        "isblank" => is_in::<8>,
        "iscntrl" => is_in::<9>,
        "ispunct" => is_in::<10>,
        "isalnum" => is_in::<11>,
        _ => return None,
    })
}

pub fn copy(call: &mut Call) -> Answer {
    let [to, from, length] = call.numbers()?;
    call.process.copy(to, from, length, call.observer).map(|()| to.into())
}

fn found(start: u64, offset: Option<usize>) -> Bits {
    offset.map_or(0, |offset| (start + offset as u64).into())
}

/// The string that one argument points to, with no more characters than another says.
fn bounded(call: &mut Call, text: usize, most: usize) -> Result<Vec<u8>, Stop> {
    call.read_until(call.argument(text)?.1 as u64, call.argument(most)?.1 as u64, |byte| byte == 0)
}

fn difference(a: &[u8], b: &[u8]) -> Bits {
    a.iter().zip(b).map(|(&a, &b)| i128::from(a) - i128::from(b)).find(|&it| it != 0).unwrap_or(0)
        as Bits
}

/// Reads no further than the first difference.
fn compare(call: &mut Call, most: u64, fold: fn(u8) -> u8) -> Answer {
    let ([a, b], memory) = (call.numbers()?, &call.process.memory);
    let same = memory
        .readable(a)
        .zip(memory.readable(b))
        .take(most as usize)
        .take_while(|&(a, b)| a != 0 && fold(a) == fold(b))
        .count();
    let mut last = |start| {
        call.read(start, most.min(same as u64 + 1)).map(|bytes| bytes.last().copied().map(fold))
    };
    Ok(difference(last(a)?.as_slice(), last(b)?.as_slice()))
}

fn copy_string(call: &mut Call) -> Result<(u64, u64), Stop> {
    let [to, from] = call.numbers()?;
    let text = call.string(from)?;
    call.write_string(to, &text).map(|()| (to, text.len() as u64))
}

fn append(call: &mut Call, text: &[u8]) -> Answer {
    let [to] = call.numbers()?;
    let end = to + call.string(to)?.len() as u64;
    call.write_string(end, text).map(|()| to.into())
}

fn duplicate(call: &mut Call, text: &[u8]) -> Answer {
    match stdlib::allocate(call, text.len() as u64 + 1, 1) {
        0 => Ok(0),
        address => call.write_string(address, text).map(|()| address.into()),
    }
}

/// How many characters are, or are not, among those of the second argument.
fn span(call: &mut Call, start: u64, are_among: bool) -> Result<u64, Stop> {
    let set = call.string(call.numbers::<2>()?[1])?;
    Ok(
        call.read_until(start, u64::MAX, |byte| byte == 0 || set.contains(&byte) != are_among)?
            .len() as u64,
    )
}

/// A token or null, and where the next search starts.
fn next_token(call: &mut Call, earlier: u64) -> Result<(u64, u64), Stop> {
    let from = Some(call.numbers::<1>()?[0]).filter(|&it| it != 0).unwrap_or(earlier);
    let start = from + span(call, from, true)?;
    let end = start + span(call, start, false)?;
    if call.process.memory.raw(end, 1) == [0] {
        return Ok((if start == end { 0 } else { start }, end));
    }
    call.write(end, &[0]).map(|()| (start, end + 1))
}

/// The classes of a character, its lower case, or its upper case.
fn entry(table: u64, character: i128) -> Bits {
    match (table, u8::try_from(character)) {
        (0, Ok(byte)) => CLASSES
            .iter()
            .rev()
            .fold(0_u16, |bits, class| bits << 1 | u16::from(class(byte)))
            .swap_bytes()
            .into(),
        (0, Err(_)) => 0,
        (1, Ok(byte)) => byte.to_ascii_lowercase().into(),
        (_, Ok(byte)) => byte.to_ascii_uppercase().into(),
        _ => character as Bits,
    }
}

fn is_in<const CLASS: usize>(call: &mut Call) -> Answer {
    Ok(entry(0, call.signed(0)?) & Bits::from((1_u16 << CLASS).swap_bytes()))
}

fn table(layout: &Layout, index: u64) -> u64 {
    layout.library + data::TABLES + index * TABLE_BYTES
}

pub fn fill_tables(memory: &mut Memory, layout: &Layout) {
    for (index, size) in [(0, 2), (1, 4), (2, 4)] {
        let start = table(layout, index);
        memory.set_raw_number(start, layout.pointer_bytes, (start + 8 + 128 * size).into());
        for (place, character) in (start + 8..).step_by(size as usize).zip(-128..256) {
            memory.set_raw_number(place, size, entry(index, character));
        }
        memory.set_tags(start..start + 8 + 384 * size, READABLE);
    }
}
