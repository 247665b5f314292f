//! What a program can ask of its host: five calls of Linux, and the imports that compilers rely on.

use std::io::ErrorKind;

use unkern_interp::program::Refusal;
use unkern_ir::{Type, eval};

use super::block::NEXT;
use super::{End, Process, STACK_BYTES, Stop, Streams};
use crate::library::{self, Spill};
use crate::register::{FP, LR, SP};
use crate::semantics::Cell;

pub(crate) mod number {
    pub const READ: u32 = 63;
    pub const WRITE: u32 = 64;
    pub const EXIT: u32 = 93;
    pub const EXIT_GROUP: u32 = 94;
    pub const BREAK: u32 = 214;
}

const BAD_DESCRIPTOR: i32 = -9;
const BAD_ADDRESS: i32 = -14;
/// The most that one `read` or `write` moves.
const MAX_TRANSFER: u32 = 1 << 24;
const MAX_HEAP_BYTES: u32 = 1 << 30;

/// Whether `call_import` has a function of this name.
pub(crate) fn supplies(name: &str) -> bool {
    let own = "exit _exit _Exit abort putchar memcpy memmove memset memcmp bcmp";
    own.split(' ').any(|it| it == library::plain_name(name))
        || library::spill(name).is_some()
        || library::operator(name).is_some()
}

impl Process<'_> {
    pub(super) fn system_call(&mut self, streams: &mut Streams) -> Result<(), Stop> {
        let (first, address, length) =
            (self.get(0), self.get(1), self.get(2).min(MAX_TRANSFER) as usize);
        let result = match (self.get(6), first) {
            (number::EXIT | number::EXIT_GROUP, status) => {
                return Err(Stop::End(End::Exit(status as u8)));
            }
            (number::READ, 0) => {
                let mut bytes = vec![0; length];
                streams.output.flush().map_err(Stop::Io)?;
                let count = loop {
                    match streams.input.read(&mut bytes) {
                        Err(error) if error.kind() == ErrorKind::Interrupted => {}
                        result => break result.map_err(|it| -it.raw_os_error().unwrap_or(5)),
                    }
                };
                let store = |count| {
                    self.processor
                        .memory
                        .write(address.into(), &bytes[..count])
                        .map_or(BAD_ADDRESS, |()| count as i32)
                };
                count.map_or_else(|code| code, store)
            }
            (number::WRITE, 1 | 2) => match self.read(address, length) {
                Ok(bytes) if first == 1 => {
                    streams.output.write_all(&bytes).map(|()| length as i32).map_err(Stop::Io)?
                }
                Ok(bytes) => {
                    streams.output.flush().map_err(Stop::Io)?;
                    streams.errors.write_all(&bytes).map_or(BAD_DESCRIPTOR, |()| length as i32)
                }
                Err(_) => BAD_ADDRESS,
            },
            (number::READ | number::WRITE, _) => BAD_DESCRIPTOR,
            (number::BREAK, wanted) => self.move_break(wanted) as i32,
            (other, _) => {
                let cause =
                    format!("{}: system call {other} is not supported", self.halting_place());
                return Err(Stop::End(End::Unsupported(cause)));
            }
        };
        self.set(Cell::general(0), result as u32);
        Ok(())
    }

    fn move_break(&mut self, wanted: u32) -> u32 {
        let (start, end) = self.heap;
        let meets_stack = start < self.top && wanted > self.top - 2 * STACK_BYTES;
        if wanted >= start && wanted - start <= MAX_HEAP_BYTES && !meets_stack {
            let memory = &mut self.processor.memory;
            // What is given back must read as zeros when it is taken again.
            for page in (wanted..end).step_by(4096) {
                let _ = memory.write(page.into(), &[0; 4096][..(end - page).min(4096) as usize]);
            }
            if wanted > end {
                memory.map(end.into()..wanted.into(), true);
            }
            self.heap.1 = wanted;
        }
        self.heap.1
    }

    pub(super) fn call_import(
        &mut self,
        name: &str,
        until: u64,
        streams: &mut Streams,
    ) -> Result<(), Stop> {
        if self.processor.steps >= until {
            return Err(Stop::End(End::Limit));
        }
        self.processor.steps += 1;
        self.processor.registers[NEXT] = self.get(LR).into();
        let first = self.get(0);
        let done = match library::plain_name(name) {
            "exit" => return self.exit(End::Exit(first as u8)),
            "_exit" | "_Exit" => return Err(Stop::End(End::Exit(first as u8))),
            "abort" => return Err(Stop::End(End::Trap("the code calls `abort`".to_owned()))),
            "putchar" => {
                self.set(Cell::general(0), first & 255);
                return streams.output.write_all(&[first as u8]).map_err(Stop::Io);
            }
            name @ ("memcpy" | "memmove" | "memset" | "memcmp" | "bcmp") => self.on_bytes(name),
            _ if let Some((kind, last)) = library::spill(name) => self.spill(kind, last),
            _ if let Some((op, ty)) = library::operator(name) => {
                let operand = |index: u8| {
                    if ty.bits() == 64 { self.pair(2 * index) } else { self.get(index).into() }
                };
                let result =
                    eval::scalar(op, &[ty, ty], &[ty], &[operand(0).into(), operand(1).into()])
                        .unwrap_or_default();
                let is_nan = match ty {
                    Type::F32 => f32::from_bits(result[0] as u32).is_nan(),
                    _ => ty.is_float() && f64::from_bits(result[0] as u64).is_nan(),
                };
                let bits = if is_nan { ty.mask() } else { result[0] };
                (0..2).for_each(|half| self.set(Cell::general(half), (bits >> (32 * half)) as u32));
                Ok(())
            }
            _ => {
                return Err(Stop::End(End::Unsupported(format!(
                    "it calls `{name}`, which the file does not define"
                ))));
            }
        };
        done.map_err(|cause| {
            Stop::End(End::Trap(format!("`{name}` is given a bad address: {cause}")))
        })
    }

    fn on_bytes(&mut self, name: &str) -> Result<(), Refusal> {
        let (to, second, length) = (self.get(0), self.get(1), self.get(2) as usize);
        // Reading the target first bounds the length by what is mapped.
        for offset in (0..length as u32).step_by(4096) {
            self.read(to.checked_add(offset).ok_or(Refusal::Unmapped)?, 1)?;
        }
        let bytes =
            if name == "memset" { vec![second as u8; length] } else { self.read(second, length)? };
        if !name.ends_with("cmp") {
            return self.processor.memory.write(to.into(), &bytes);
        }
        let difference = self
            .read(to, length)?
            .iter()
            .zip(bytes)
            .map(|(&a, b)| i32::from(a) - i32::from(b))
            .find(|&it| it != 0);
        self.set(Cell::general(0), difference.unwrap_or(0) as u32);
        Ok(())
    }

    fn spill(&mut self, kind: Spill, last: u8) -> Result<(), Refusal> {
        let frame = self.get(FP);
        let slots =
            (16..last).step_by(2).map(|low| (low, frame.wrapping_sub(4 * (u32::from(low) - 14))));
        for (low, address) in slots.chain((kind != Spill::Save).then_some((FP, frame))) {
            if kind == Spill::Save {
                let pair = self.pair(low);
                self.processor.memory.write(address.into(), &pair.to_le_bytes())?;
                continue;
            }
            for (number, word) in (low..).zip(self.read(address, 8)?.as_chunks().0) {
                self.set(Cell::general(number), u32::from_le_bytes(*word));
            }
            self.set(Cell::general(SP), frame.wrapping_add(8));
        }
        if kind == Spill::Return {
            self.processor.registers[NEXT] = self.get(LR).into();
        }
        Ok(())
    }
}
