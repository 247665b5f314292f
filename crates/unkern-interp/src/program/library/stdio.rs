//! `stdio.h`, for the three standard streams and for strings.

use unkern_ir::Bits;

use super::format::{Arguments, format};
use super::{Answer, Call, Stop};

const STDOUT: u64 = 2;
const STDERR: u64 = 3;
const EOF: Bits = Bits::MAX;
/// The most that a stream holds before the host takes it.
pub const MAX_OUTPUT: usize = 256 << 20;

pub fn find(name: &str) -> Option<fn(&mut Call) -> Answer> {
    Some(match name {
        "printf" | "iprintf" => |call| print(call, STDOUT, 0, false),
        "vprintf" => |call| print(call, STDOUT, 0, true),
        "fprintf" => |call| print(call, call.numbers::<1>()?[0], 1, false),
        "vfprintf" => |call| print(call, call.numbers::<1>()?[0], 1, true),
        "sprintf" => |call| print_to_string(call, u64::MAX, 1, false),
        "vsprintf" => |call| print_to_string(call, u64::MAX, 1, true),
        "snprintf" => |call| print_to_string(call, call.numbers::<2>()?[1], 2, false),
        "vsnprintf" => |call| print_to_string(call, call.numbers::<2>()?[1], 2, true),
        "putchar" => |call| put_character(call, STDOUT),
        "putc" | "fputc" | "_IO_putc" => |call| put_character(call, call.numbers::<2>()?[1]),
        "puts" => |call| {
            let line = [call.string(call.numbers::<1>()?[0])?, vec![b'\n']].concat();
            put(call, STDOUT, &line)
        },
        "fputs" => |call| {
            let [text, stream] = call.numbers()?;
            let text = call.string(text)?;
            put(call, stream, &text).map(|_| 1)
        },
        "fwrite" => |call| {
            let [start, size, count, stream] = call.numbers()?;
            let bytes = call.read(start, size.saturating_mul(count))?.to_vec();
            put(call, stream, &bytes).map(|length| if length == 0 { 0 } else { count.into() })
        },
        "getchar" | "getc" | "fgetc" => |_| Ok(EOF),
        "fflush" | "setbuf" | "setvbuf" | "fgets" => |_| Ok(0),
        "fopen" => |call| {
            const NO_SUCH_FILE: Bits = 2;
            call.set_errno(NO_SUCH_FILE);
            Ok(0)
        },
        _ => return None,
    })
}

pub fn too_much() -> Stop {
    Stop::Trap(format!("it prints more than {} MiB", MAX_OUTPUT >> 20))
}

fn put(call: &mut Call, stream: u64, bytes: &[u8]) -> Answer {
    let buffer = match stream {
        STDOUT => &mut call.process.output,
        STDERR => &mut call.process.errors,
        _ => {
            return Err(Stop::Trap(
                "a write to a stream that is neither `stdout` nor `stderr`".to_owned(),
            ));
        }
    };
    buffer.extend(bytes);
    if buffer.len() > MAX_OUTPUT { Err(too_much()) } else { Ok(bytes.len() as Bits) }
}

fn put_character(call: &mut Call, stream: u64) -> Answer {
    let byte = call.numbers::<1>()?[0] as u8;
    put(call, stream, &[byte]).map(|_| byte.into())
}

/// The text for the format that is the argument with this index.
fn text(call: &mut Call, index: usize, has_list: bool) -> Result<Vec<u8>, Stop> {
    let pattern = call.string(call.argument(index)?.1 as u64)?;
    let arguments =
        if has_list { Arguments::listed(call, index + 1)? } else { Arguments::Passed(index + 1) };
    format(call, &pattern, arguments)
}

fn print(call: &mut Call, stream: u64, index: usize, has_list: bool) -> Answer {
    let text = text(call, index, has_list)?;
    put(call, stream, &text)
}

fn print_to_string(call: &mut Call, room: u64, index: usize, has_list: bool) -> Answer {
    let text = text(call, index, has_list)?;
    if room > 0 {
        call.write_string(call.numbers::<1>()?[0], &text[..text.len().min(room as usize - 1)])?;
    }
    Ok(text.len() as Bits)
}
