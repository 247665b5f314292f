//! `unkern run` for Hexagon: a static executable, or one function of any file.

use std::io::{self, Write};

use serde::Serialize;
use unkern_hexagon::Image;
use unkern_hexagon::run::{Argument, End, Process, Streams};
use unkern_launch::Scalar;

use crate::cli::failure::{Failure, Status};
use crate::cli::input::Input;
use crate::cli::output::{Output, Sink};
use crate::cli::pipeline::report_gaps;
use crate::cli::terminal::write_json_line;
use crate::hexagon::Machine;

/// The steps after which output is passed on, so that a long run shows it as it goes.
const SLICE_STEPS: u64 = 1 << 22;
const MAX_BUFFER_BYTES: i128 = 1 << 21;
const ARGUMENT_HELP: &str = "an argument is a number such as 7, 0x1f, 7ll, 1.5f or 1.5; a symbol; text=TEXT; hex=00ff; or zeros=COUNT";

pub struct Run<'a> {
    pub arguments: Vec<String>,
    pub max_steps: u64,
    pub stats: bool,
    pub json: bool,
    pub output: &'a Output,
}

#[derive(Serialize)]
struct Returned {
    r0: u32,
    r1: u32,
    /// The arguments that were passed by address, as they are after the call.
    buffers: Vec<Buffer>,
    /// What the function has written to standard output.
    output: String,
}

#[derive(Serialize)]
struct Buffer {
    argument: usize,
    address: u32,
    hex: String,
}

fn argument(image: &Image, text: &str) -> Result<Argument, String> {
    let within = |number: i128, bits: u32| match (-1 << (bits - 1)..1 << bits).contains(&number) {
        true => Ok(number),
        false => Err(format!("it does not fit in {bits} bits")),
    };
    Ok(match text.split_once('=') {
        Some(("text", text)) => Argument::Bytes([text.as_bytes(), &[0]].concat()),
        Some(("hex", digits)) => {
            let digits: Option<Vec<u32>> = digits.chars().map(|it| it.to_digit(16)).collect();
            let digits = digits
                .filter(|it| it.len().is_multiple_of(2))
                .ok_or("each byte takes two hex digits")?;
            Argument::Bytes(digits.chunks(2).map(|pair| (16 * pair[0] + pair[1]) as u8).collect())
        }
        Some(("zeros", count)) => match Scalar::integer(count)? {
            count @ 0..=MAX_BUFFER_BYTES => Argument::Bytes(vec![0; count as usize]),
            _ => return Err(format!("a buffer has up to {MAX_BUFFER_BYTES} bytes")),
        },
        _ if let Some(address) = image.symbol(text) => Argument::Word(address),
        _ if let Some(number) = text.strip_suffix("ll") => {
            Argument::Pair(within(Scalar::integer(number)?, 64)? as u64)
        }
        _ if let Ok(number) = Scalar::integer(text) => Argument::Word(within(number, 32)? as u32),
        _ if let Ok(double) = text.parse::<f64>() => Argument::Pair(double.to_bits()),
        _ => {
            let single = text.strip_suffix(['f', 'F']).and_then(|it| it.parse::<f32>().ok());
            Argument::Word(single.ok_or("it is no number and no symbol")?.to_bits())
        }
    })
}

/// The arguments for a function, from the command line.
pub fn arguments(
    input: &Input,
    machine: &Machine,
    words: &[String],
) -> Result<Vec<Argument>, Failure> {
    let image = machine.image().map_err(|error| input.error(error))?;
    let parsed = |text: &String| {
        argument(image, text).map_err(|cause| {
            Failure::usage(format_args!("`{text}`: {cause}")).with_help(ARGUMENT_HELP)
        })
    };
    words.iter().map(parsed).collect()
}

/// The place in the arguments, the address and the length of a buffer.
type Placed = (usize, u32, usize);

impl Run<'_> {
    pub fn run(&self, input: &Input, machine: &Machine) -> Result<Status, Failure> {
        let (mut process, buffers) = self.enter(input, machine)?;
        let mut end = None;
        self.output.write(|out| {
            let mut kept = Vec::new();
            while end.is_none() {
                let until = process.steps().saturating_add(SLICE_STEPS).min(self.max_steps);
                let output: &mut dyn Write = if self.json { &mut kept } else { out };
                let streams =
                    &mut Streams { input: &mut io::stdin(), output, errors: &mut io::stderr() };
                end = Some(process.run(until, streams)?)
                    .filter(|it| *it != End::Limit || until == self.max_steps);
                out.flush()?;
            }
            let Some(End::Returned(pair)) = end.as_ref().filter(|_| !machine.starts.is_empty())
            else {
                return out.write_all(&kept);
            };
            let read = |&(argument, address, length): &Placed| {
                let bytes = process.read(address, length).unwrap_or_default();
                Buffer {
                    argument,
                    address,
                    hex: bytes.iter().map(|byte| format!("{byte:02x}")).collect(),
                }
            };
            let (buffers, output) =
                (buffers.iter().map(read).collect(), String::from_utf8_lossy(&kept).into());
            Returned { r0: *pair as u32, r1: (pair >> 32) as u32, buffers, output }
                .write(out, self.json)
        })?;
        if self.stats {
            let _ = writeln!(io::stderr(), "{} steps", process.steps());
        }
        let status = report_gaps(input, [("the program", Ok(&process.gaps[..]))]);
        match end {
            Some(End::Exit(own)) if status == Status::Done => Ok(Status::Own(own)),
            Some(End::Returned(own)) if status == Status::Done && machine.starts.is_empty() => {
                Ok(Status::Own(own as u8))
            }
            Some(End::Limit) => Err(input
                .failure(format_args!("still running after {} steps", process.steps()))
                .with_status(Status::StepLimit)
                .with_help("--max-steps raises the limit")),
            Some(End::Trap(cause)) => Err(input.failure(cause).with_status(Status::Trap)),
            Some(End::Unsupported(cause)) => Err(input.failure(cause).with_status(Status::Partial)),
            _ => Ok(status),
        }
    }

    /// A process at the start of the program or the function.
    fn enter<'a>(
        &self,
        input: &Input,
        machine: &'a Machine,
    ) -> Result<(Process<'a>, Vec<Placed>), Failure> {
        let function = match machine.starts[..] {
            [function] => function,
            [] if self.json => return Err(Failure::usage("--json needs --function")),
            [] => {
                let words = ["main"].into_iter().chain(self.arguments.iter().map(String::as_str));
                let started = machine.started(&words.map(str::as_bytes).collect::<Vec<_>>());
                return started.map(|it| (it, Vec::new())).map_err(|error| input.error(error));
            }
            _ => return Err(Failure::usage("`run` calls one --function")),
        };
        let arguments = arguments(input, machine, &self.arguments)?;
        let mut process = machine.process().map_err(|error| input.error(error))?;
        let addresses = process.call(function, &arguments).map_err(|cause| input.failure(cause))?;
        let lengths = arguments.iter().enumerate().filter_map(|(index, it)| match it {
            Argument::Bytes(bytes) => Some((index, bytes.len())),
            _ => None,
        });
        let buffers =
            lengths.zip(addresses).map(|((index, length), address)| (index, address, length));
        Ok((process, buffers.collect()))
    }
}

impl Returned {
    fn write(&self, out: &mut Sink, is_json: bool) -> io::Result<()> {
        if is_json {
            return write_json_line(out, self);
        }
        for (name, value) in [("r0", self.r0), ("r1", self.r1)] {
            writeln!(out, "{name} = {} ({value:#x})", value as i32)?;
        }
        self.buffers.iter().try_for_each(|it| {
            writeln!(out, "argument {} at {:#x}: {}", it.argument, it.address, it.hex)
        })
    }
}
