//! `stdlib.h`, `assert.h` and `errno.h`.

use unkern_ir::{Bits, Type};

use super::{Answer, Call, Layout, Memory, Stop, data};
use crate::Made;
use crate::Place;
use crate::program::heap::{Block, block_at};

const NO_MEMORY: Bits = 12;
const INVALID: Bits = 22;
pub const OUT_OF_RANGE: Bits = 34;

pub fn find(name: &str) -> Option<fn(&mut Call) -> Answer> {
    Some(match name {
        "malloc" => |call| Ok(allocate(call, call.numbers::<1>()?[0], 1).into()),
        "calloc" => |call| {
            let [count, size] = call.numbers()?;
            let address = allocate(call, count.saturating_mul(size), 1);
            if address != 0 {
                call.process.memory.raw_mut(address, count * size).fill(0);
            }
            Ok(address.into())
        },
        "aligned_alloc" | "memalign" => |call| {
            let [align, size] = call.numbers()?;
            Ok(if align.is_power_of_two() { allocate(call, size, align).into() } else { 0 })
        },
        "posix_memalign" => |call| match call.numbers()? {
            [_, align, _] if !align.is_power_of_two() => Ok(INVALID),
            [out, align, size] => match allocate(call, size, align) {
                0 => Ok(NO_MEMORY),
                address => {
                    call.write_number(out, call.layout().pointer_bytes, address.into()).map(|()| 0)
                }
            },
        },
        "free" => |call| {
            live_block(call)?.into_iter().for_each(|block| free(call, block));
            Ok(0)
        },
        "exit" => |call| Err(Stop::Exit(call.signed(0)? as i32)),
        "_exit" | "_Exit" | "quick_exit" => |call| {
            call.process.state.finalisers.clear();
            Err(Stop::Exit(call.signed(0)? as i32))
        },
        "abort" => |_| Err(Stop::Trap("abort was called".to_owned())),
        // The libraries differ in where the text of the condition stands.
        "__assert_fail" | "_assert" => |call| failed_assertion(call, 0),
        "__assert_func" | "__assert_rtn" => |call| failed_assertion(call, 3),
        "__assert" => {
            |call| failed_assertion(call, if call.argument(1)?.0.is_int() { 2 } else { 0 })
        }
        "__errno_location" | "__errno" | "__error" => {
            |call| Ok((call.layout().library + data::ERRNO).into())
        }
        "abs" | "labs" | "llabs" | "imaxabs" => |call| call.signed(0).map(i128::unsigned_abs),
        "atoi" | "atol" | "atoll" => |call| to_integer(call, 0, 10, 8, true),
        "strtol" | "__isoc23_strtol" => |call| string_to_integer(call, call.long_bytes(), true),
        "strtoul" | "__isoc23_strtoul" => |call| string_to_integer(call, call.long_bytes(), false),
        "strtoll" | "__isoc23_strtoll" => |call| string_to_integer(call, 8, true),
        "strtoull" | "__isoc23_strtoull" => |call| string_to_integer(call, 8, false),
        "atof" => |call| to_real(call, 0, Type::F64),
        "strtod" => |call| to_real(call, call.numbers::<2>()?[1], Type::F64),
        "strtof" => |call| to_real(call, call.numbers::<2>()?[1], Type::F32),
        "srand" | "srandom" => |call| {
            let ([number], layout) = (call.numbers()?, &call.process.program.layout);
            seed(&mut call.process.memory, layout, number as u32);
            Ok(0)
        },
        "rand" | "random" => |call| {
            let most = Type::integer(8 * call.int_bytes() as u32 - 1).mask();
            Ok(Bits::from(next_random(&mut call.process.memory, &call.process.program.layout) >> 1)
                & most)
        },
        "getenv" => |_| Ok(0),
        _ => return None,
    })
}

/// Gives zero if there is no room.
pub fn allocate(call: &mut Call, size: u64, align: u64) -> u64 {
    let (site, process) = (call.process.site(), &mut *call.process);
    let Some(address) = process.state.heap.allocate(
        &mut process.memory,
        &process.program.layout,
        size,
        align,
        site,
    ) else {
        call.set_errno(NO_MEMORY);
        return 0;
    };
    call.observer.made(Made::Block, address, size);
    if call.observer.follows_values() {
        call.observer.flowed(&[Place::Bytes(address, size)], &[]);
    }
    address
}

/// The block that the first argument points to, unless that is null.
fn live_block(call: &Call) -> Result<Option<Block>, Stop> {
    let [address] = call.numbers()?;
    match block_at(&call.process.memory, address) {
        None if address != 0 => {
            Err(Stop::Trap(format!("it frees {address:#x}, where no block of the heap starts")))
        }
        Some(block)
            if block.freed_at.is_some()
                && let (name, Some(freed)) = call.process.describe_block(block) =>
        {
            Err(Stop::Trap(format!("double free of {name}, which {freed}")))
        }
        block => Ok(block),
    }
}

fn free(call: &mut Call, block: Block) {
    let site = call.process.site();
    call.observer.freed(block.address);
    call.process.state.heap.free(&mut call.process.memory, block, site);
}

pub fn realloc(call: &mut Call) -> Answer {
    let ([_, size], old) = (call.numbers()?, live_block(call)?);
    if call.observer.follows_values() {
        call.observer.used(&call.process.places(&call.process.operation().operands));
    }
    let address = allocate(call, size, 1);
    if let Some(old) = old.filter(|_| address != 0) {
        call.process.copy(address, old.address, size.min(old.size), call.observer)?;
        free(call, old);
    }
    Ok(address.into())
}

fn failed_assertion(call: &mut Call, index: usize) -> Answer {
    let condition = call.string(call.argument(index)?.1 as u64)?;
    Err(Stop::Trap(format!("assertion failed: {}", String::from_utf8_lossy(&condition))))
}

fn string_to_integer(call: &mut Call, size: u64, is_signed: bool) -> Answer {
    let [_, end, base] = call.numbers()?;
    to_integer(call, end, base as u32, size, is_signed)
}

/// The characters at the first argument that may belong to a number, after its blanks, which it counts.
fn number_text(call: &mut Call) -> Result<(usize, String), Stop> {
    let (mut blanks, mut has_begun) = (0, false);
    let text = call.read_until(call.numbers::<1>()?[0], u64::MAX, |byte| {
        has_begun |= !matches!(byte, b' ' | b'\t'..=b'\r');
        blanks += usize::from(!has_begun);
        has_begun && !byte.is_ascii_alphanumeric() && !b"+-.".contains(&byte)
    })?;
    Ok((blanks, String::from_utf8_lossy(&text[blanks..]).to_lowercase()))
}

fn note_end(call: &mut Call, end: u64, blanks: usize, length: usize) -> Result<(), Stop> {
    let after = call.numbers::<1>()?[0] + if length == 0 { 0 } else { (blanks + length) as u64 };
    if end == 0 {
        Ok(())
    } else {
        call.write_number(end, call.layout().pointer_bytes, after.into())
    }
}

fn to_integer(call: &mut Call, end: u64, base: u32, size: u64, is_signed: bool) -> Answer {
    let (blanks, text) = number_text(call)?;
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(&text);
    let (digits, base) = match (unsigned.strip_prefix("0x"), base) {
        (Some(digits), 0 | 16) if digits.starts_with(|it: char| it.is_ascii_hexdigit()) => {
            (digits, 16)
        }
        (_, 0) => (unsigned, if unsigned.starts_with('0') { 8 } else { 10 }),
        (_, 2..=36) => (unsigned, base),
        _ => ("", 10),
    };
    let values: Vec<u32> = digits.chars().map_while(|digit| digit.to_digit(base)).collect();
    note_end(
        call,
        end,
        blanks,
        if values.is_empty() { 0 } else { text.len() - digits.len() + values.len() },
    )?;
    let magnitude = values.iter().fold(0, |number: i128, &digit| {
        (number * i128::from(base) + i128::from(digit)).min(1 << 64)
    });
    let (ty, number) = (
        Type::integer(8 * size as u32),
        if text.starts_with('-') { -magnitude } else { magnitude },
    );
    let fitted = match is_signed {
        true => ty.signed(ty.saturated(number)),
        false => {
            if magnitude as Bits > ty.mask() {
                ty.mask() as i128
            } else {
                number
            }
        }
    };
    if fitted != number {
        call.set_errno(OUT_OF_RANGE);
    }
    Ok(fitted as Bits)
}

fn to_real(call: &mut Call, end: u64, ty: Type) -> Answer {
    /// More characters than any `double` needs.
    const LONGEST: usize = 1200;
    let (blanks, text) = number_text(call)?;
    if text.trim_start_matches(['+', '-']).starts_with("0x") {
        return Err(Stop::Unsupported("`strtod` does not read hexadecimal here".to_owned()));
    }
    let parse = |text: &str| {
        if ty == Type::F32 { text.parse::<f32>().map(f64::from) } else { text.parse() }
    };
    let longest = (1..=text.len().min(LONGEST))
        .rev()
        .find_map(|length| Some((length, parse(&text[..length]).ok()?)));
    let (length, number) = longest.unwrap_or((0, 0.0));
    let mut digits = text[..length].chars().take_while(|&it| it != 'e');
    let is_extreme = number.is_infinite() || number.abs() < super::math::least_normal(ty);
    if is_extreme && digits.any(|it| matches!(it, '1'..='9')) {
        call.set_errno(OUT_OF_RANGE);
    }
    note_end(call, end, blanks, length).map(|()| ty.rounded(number))
}

/// `rand` is glibc's additive generator, so that a program prints what its native build does. Its
/// state is a ring of this many words, and then the index of the next.
const RING: u64 = 31;

pub fn seed(memory: &mut Memory, layout: &Layout, seed: u32) {
    let mut word = i64::from(seed.max(1) as i32);
    for index in 0..=RING {
        memory.set_raw_number(
            layout.library + data::RANDOM + 4 * index,
            4,
            if index < RING { word as Bits } else { 0 },
        );
        word = (word * 16807).rem_euclid(i32::MAX.into());
    }
    (0..10 * RING).for_each(|_| _ = next_random(memory, layout));
}

fn next_random(memory: &mut Memory, layout: &Layout) -> u32 {
    let word = |index: u64| layout.library + data::RANDOM + 4 * index;
    let rear = memory.raw_number(word(RING), 4) as u64;
    let sum = memory.raw_number(word(rear), 4) + memory.raw_number(word((rear + 3) % RING), 4);
    memory.set_raw_number(word((rear + 3) % RING), 4, sum);
    memory.set_raw_number(word(RING), 4, ((rear + 1) % RING).into());
    sum as u32
}
