//! Runs a program, or one function, on the interpreter.
//!
//! Code is lifted when it is first reached, so jumps may go anywhere and code may change itself.

mod block;
mod hooks;
mod services;

use std::io::{self, Read, Write};

use rustc_hash::FxHashMap;
use unkern_container::hexagon::Kind;
use unkern_interp::program::{Halt, Pages, Processor, Refusal};
use unkern_ir::Origin;

use crate::image::Reference;
use crate::register::{SP, control};
use crate::semantics::{Buffer, Cell};
use crate::{Image, MAX_PACKET_BYTES, Settings};
use block::{NEXT, TRAP, VECTOR_STRIDE, VECTORS};
pub(crate) use services::supplies;

const STACK_BYTES: u32 = 8 << 20;
/// The instructions of the interpreter after which it starts afresh.
const MAX_CODE_SIZE: usize = 4 << 20;
const ROUNDING_MODE: u64 = 3 << 22;

/// Why a run is over.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum End {
    Exit(u8),
    /// The function that was called has returned this in `r1:0`.
    Returned(u64),
    /// The steps are used up.
    Limit,
    Trap(String),
    Unsupported(String),
}

/// A program's standard streams.
pub struct Streams<'a> {
    pub input: &'a mut dyn Read,
    pub output: &'a mut dyn Write,
    pub errors: &'a mut dyn Write,
}

/// An argument of a function.
#[derive(Clone, Debug, PartialEq)]
pub enum Argument {
    Word(u32),
    Pair(u64),
    /// Passed by its address.
    Bytes(Vec<u8>),
}

enum Stop {
    End(End),
    Io(io::Error),
}

#[derive(Clone, Copy)]
struct Known {
    number: usize,
    has_floats: bool,
    reads_status: bool,
}

pub struct Process<'a> {
    image: &'a Image<'a>,
    settings: Settings,
    processor: Processor,
    blocks: FxHashMap<u32, Known>,
    /// The top of the stack. A function that returns there has ended the run.
    top: u32,
    /// The start of the heap, and its end as `brk` has set it.
    heap: (u32, u32),
    has_floats: bool,
    agenda: hooks::Agenda,
    /// Why the run may not have done what the hardware does.
    pub gaps: Vec<String>,
}

impl<'a> Process<'a> {
    pub fn new(image: &'a Image<'a>, settings: Settings) -> Result<Self, String> {
        let image = image.to_run.as_deref().unwrap_or(image);
        let regions = &image.binary.regions;
        let mut memory = Pages::new(VECTORS + VECTOR_STRIDE * Buffer::COUNT as u64);
        regions
            .iter()
            .for_each(|it| memory.map(it.address.into()..it.end().into(), it.is_writable));
        for region in regions {
            memory
                .place(region.address.into(), &region.bytes)
                .map_err(|cause| format!("{}: {cause}", region.name))?;
        }
        let is_free = |top: &u32| {
            regions.iter().all(|it| it.address > *top + 4096 || it.end() < *top - 2 * STACK_BYTES)
        };
        let top = (1..256)
            .rev()
            .map(|it| it << 24)
            .find(is_free)
            .ok_or("the file leaves no room for a stack")?;
        memory.map((top - STACK_BYTES).into()..top.into(), true);
        memory.map(VECTORS..VECTORS + VECTOR_STRIDE * Buffer::COUNT as u64, true);
        let end = regions
            .last()
            .map_or(0, |it| it.end())
            .checked_next_multiple_of(4096)
            .unwrap_or(u32::MAX);
        let mut process = Self {
            image,
            settings: Settings { exact: true, ..settings },
            processor: Processor::new(memory),
            blocks: FxHashMap::default(),
            top,
            heap: (end, end),
            has_floats: false,
            agenda: hooks::Agenda::default(),
            gaps: Vec::from_iter(image.unlisted_hooks()),
        };
        process.gaps.extend(image.section_bound().filter(|_| image.binary.kind == Kind::Object));
        let nulls = image.binary.symbols.iter().filter(|it| it.is_weak && it.address == Some(0));
        process
            .gaps
            .extend(nulls.filter_map(|it| unkern_interp::program::null_import_gap(&it.name)));
        process.set(Cell::control(control::GP), image.small_data.unwrap_or(0));
        process.set(Cell::LOCK, u32::MAX);
        process.set(Cell::general(SP), top);
        Ok(process)
    }

    fn get(&self, number: u8) -> u32 {
        self.processor.registers[usize::from(number)] as u32
    }

    fn set(&mut self, cell: Cell, value: u32) {
        self.processor.registers[usize::from(cell.0)] = value.into();
    }

    /// Puts bytes on the stack, and gives their address.
    fn push(&mut self, bytes: &[u8], align: u32) -> Result<u32, String> {
        let too_long = || "the arguments do not fit on the stack".to_owned();
        let length = u32::try_from(bytes.len()).map_err(|_| too_long())?;
        let address = self.get(SP).checked_sub(length).ok_or_else(too_long)? & !(align - 1);
        (address > self.top - STACK_BYTES / 2).then_some(()).ok_or_else(too_long)?;
        self.processor.memory.write(address.into(), bytes).map_err(|_| too_long())?;
        self.set(Cell::general(SP), address);
        Ok(address)
    }

    /// Stands at `entry` as Linux starts a program, with its arguments and an empty environment.
    pub fn start(&mut self, entry: u32, arguments: &[&[u8]]) -> Result<(), String> {
        const PAGE_SIZE: u32 = 6;
        let mut words = vec![arguments.len() as u32];
        for text in arguments {
            words.push(self.push(&[text, &[0][..]].concat(), 1)?);
        }
        words.extend([0, 0, PAGE_SIZE, 4096, 0, 0]);
        self.push(&words.iter().flat_map(|it| it.to_le_bytes()).collect::<Vec<_>>(), 8)?;
        self.processor.registers[NEXT] = entry.into();
        Ok(())
    }

    /// Stands at `main`, as a C library would call it.
    pub fn call_main(&mut self, main: u32, arguments: &[&[u8]]) -> Result<(), String> {
        self.start(main, arguments)?;
        let (count, list) = (arguments.len() as u32, self.get(SP) + 4);
        self.call(main, &[count, list, list + 4 * count + 4].map(Argument::Word))?;
        self.plan_destructors();
        Ok(())
    }

    /// Stands at the constructors, and then a function. Gives the address of each argument that is bytes.
    pub fn call(&mut self, function: u32, arguments: &[Argument]) -> Result<Vec<u32>, String> {
        let (mut addresses, mut stack, mut next) = (Vec::new(), Vec::new(), 0_usize);
        for argument in arguments {
            let words = match *argument {
                Argument::Word(word) => vec![word],
                Argument::Pair(pair) => vec![pair as u32, (pair >> 32) as u32],
                Argument::Bytes(ref bytes) => {
                    addresses.push(self.push(bytes, VECTOR_STRIDE as u32)?);
                    addresses[addresses.len() - 1..].to_vec()
                }
            };
            next = next.next_multiple_of(words.len());
            if next < 6 {
                (next..)
                    .zip(&words)
                    .for_each(|(number, &word)| self.set(Cell::general(number as u8), word));
            } else {
                stack.resize(stack.len().next_multiple_of(4 * words.len()), 0);
                stack.extend(words.iter().flat_map(|it| it.to_le_bytes()));
            }
            next += words.len();
        }
        self.push(&stack, 8)?;
        self.call_after_constructors(function);
        Ok(addresses)
    }

    pub fn read(&mut self, address: u32, length: usize) -> Result<Vec<u8>, Refusal> {
        let mut bytes = vec![0; length];
        self.processor.memory.read(address.into(), &mut bytes).map(|()| bytes)
    }

    /// Whether it has come to an address by a jump or a call.
    pub fn has_run(&self, address: u32) -> bool {
        self.blocks.contains_key(&address)
    }

    /// The number of packets that it has run.
    pub fn steps(&self) -> u64 {
        self.processor.steps
    }

    /// Runs to the end, or until it has taken `until` steps. Only a failed stream is an error.
    pub fn run(&mut self, until: u64, streams: &mut Streams) -> io::Result<End> {
        loop {
            match self.advance(until, streams) {
                Ok(()) => {}
                Err(Stop::End(end)) => return Ok(end),
                Err(Stop::Io(error)) => return Err(error),
            }
        }
    }

    /// An address, with the function that holds it if that is known.
    fn place(&self, address: u32) -> String {
        let holds = |it: &&unkern_container::hexagon::Symbol| {
            it.address.is_some_and(|start| address.wrapping_sub(start) < it.size)
                && self.image.is_code(address)
        };
        let function =
            self.image.binary.symbols.iter().find(holds).map(|it| format!(" in {}", it.name));
        self.image.describe(address) + &function.unwrap_or_default()
    }

    #[inline]
    fn advance(&mut self, until: u64, streams: &mut Streams) -> Result<(), Stop> {
        let address = self.processor.registers[NEXT] as u32;
        let known = match self.blocks.get(&address) {
            Some(&known) => known,
            None if address == self.top => return self.returned(),
            None if let Some(name) = self.image.import(address) => {
                return self.call_import(name, until, streams);
            }
            None => self.translate(address).map_err(Stop::End)?,
        };
        if known.has_floats || known.reads_status {
            self.check_floats(known, address).map_err(Stop::End)?;
        }
        self.processor.run(known.number, until).map_err(|halt| Stop::End(self.halted(halt)))?;
        if self.processor.memory.is_disturbed {
            self.forget_blocks();
        }
        match self.processor.registers[TRAP] {
            0 => Ok(()),
            2 => self.system_call(streams),
            other => {
                let place = self.halting_place();
                Err(Stop::End(End::Unsupported(format!(
                    "{place}: `trap0(#{})` is no call of Linux",
                    other - 1
                ))))
            }
        }
    }

    fn pair(&self, low: u8) -> u64 {
        u64::from(self.get(low + 1)) << 32 | u64::from(self.get(low))
    }

    fn check_floats(&mut self, known: Known, address: u32) -> Result<(), End> {
        self.has_floats |= known.has_floats;
        let status = self.processor.registers[usize::from(Cell::control(control::USR).0)];
        if known.has_floats && status & ROUNDING_MODE != 0 {
            return Err(End::Unsupported(format!(
                "{}: floats are only rounded to nearest",
                self.place(address)
            )));
        } else if known.reads_status && self.has_floats && self.gaps.is_empty() {
            self.gaps.push(
                "it reads `usr`, whose flags for float exceptions are not computed".to_owned(),
            );
        }
        Ok(())
    }

    fn forget_blocks(&mut self) {
        self.blocks.clear();
        self.processor.forget_blocks();
        self.processor.memory.is_disturbed = false;
    }

    #[cold]
    fn translate(&mut self, start: u32) -> Result<Known, End> {
        if self.processor.code_size() > MAX_CODE_SIZE {
            self.forget_blocks();
        }
        let (image, memory) = (self.image, &mut self.processor.memory);
        let mut failure = End::Trap("it is no address of code".to_owned());
        let block = block::lift(start, self.settings, |address| {
            let region = image.region(address).filter(|_| image.is_code(address))?;
            let bytes = &mut [0; MAX_PACKET_BYTES]
                [..MAX_PACKET_BYTES.min((region.end() - address) as usize)];
            memory.read(address.into(), bytes).ok()?;
            let mut packet = crate::Packet::default();
            image
                .decoder
                .decode_to_run(bytes, address, &mut packet)
                .map_err(|cause| failure = End::Trap(cause.to_string()))
                .ok()?;
            for word in (address..packet.end()).step_by(4) {
                memory.watch(word.into());
                if let Some(Reference::Unsupported(kind)) = image.references.get(&word) {
                    failure =
                        End::Unsupported(format!("its relocation of type {kind} is not applied"));
                    return None;
                }
            }
            Some(packet)
        });
        let located = |cause| format!("the code gets to {}: {cause}", self.place(start));
        let block = block.ok_or_else(|| match failure {
            End::Trap(cause) => End::Trap(located(cause)),
            End::Unsupported(cause) => End::Unsupported(located(cause)),
            other => other,
        })?;
        let (has_floats, reads_status) = (block.has_floats, block.reads_status);
        let number = self.processor.add(block.function, block.reads, block.writes);
        Ok(*self.blocks.entry(start).or_insert(Known { number, has_floats, reads_status }))
    }

    fn halting_place(&self) -> String {
        match self.processor.origin() {
            Origin::Address(address) => self.place(address as u32),
            _ => self.place(self.processor.registers[NEXT] as u32),
        }
    }

    #[cold]
    fn halted(&self, halt: Halt) -> End {
        let place = self.halting_place();
        match halt {
            Halt::Limit => End::Limit,
            Halt::Unsupported(cause) => End::Unsupported(format!("{place}: {cause}")),
            Halt::Fault { address, bytes, is_write, cause } => {
                let access = if is_write { "write" } else { "read" };
                let is_overflow =
                    (self.top - STACK_BYTES).wrapping_sub(address as u32) < STACK_BYTES;
                let cause = if is_overflow {
                    "the stack has overflowed".to_owned()
                } else {
                    cause.to_string()
                };
                End::Trap(format!("{place}: {bytes}-byte {access} at {address:#x}: {cause}"))
            }
        }
    }
}
