//! Runs Hexagon code on the interpreter: a program from its start, or one function with some arguments.

use unkern_container::hexagon::Kind;
use unkern_hexagon::Image;
use unkern_hexagon::run::{self, Argument, End, Process};
use unkern_launch::Scalar;
use unkern_verify::program::Trial;

use super::Hexagon;
use crate::error::{Error, ErrorKind, Result};
use crate::frontend::{Executable, Scope};
use crate::run::{Remarks, SLICE_STEPS};
use crate::{Launch, Outcome, Passed, Returned, Streams};

const MAX_BUFFER_BYTES: i128 = 1 << 21;
const ARGUMENT_HELP: &str = "an argument is a number such as 7, 0x1f, 7ll, 1.5f or 1.5; a symbol; text=TEXT; hex=00ff; or zeros=COUNT";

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

fn invalid(cause: String) -> Error {
    Error::new(ErrorKind::Invalid, cause)
}

/// A process that has not run yet.
pub struct Started<'a> {
    pub process: Process<'a>,
    pub entry: u32,
    /// For the call of a function: its arguments, and the addresses of those that are bytes.
    pub call: Option<(Vec<Argument>, Vec<u32>)>,
}

impl Hexagon<'_> {
    fn arguments(&self, launch: &Launch) -> Result<Vec<Argument>> {
        let image = self.image()?;
        let parse = |given: &crate::launch::Argument| match given {
            crate::launch::Argument::Bytes(bytes) => Ok(Argument::Bytes(bytes.clone())),
            crate::launch::Argument::Text(text) => argument(image, text).map_err(|cause| {
                Error::new(ErrorKind::Usage, format_args!("`{text}`: {cause}"))
                    .with_help(ARGUMENT_HELP)
            }),
        };
        launch.arguments.iter().map(parse).collect()
    }

    pub(super) fn start(&self, launch: &Launch) -> Result<Started<'_>> {
        // Code is lifted as it is reached, and a run has its own limit.
        unkern_ir::work::grant(usize::MAX, 1);
        let image = self.image()?;
        let mut process = Process::new(image, self.settings).map_err(invalid)?;
        if let Some(name) = &launch.function {
            let (entry, arguments) = (super::address_of(image, name)?, self.arguments(launch)?);
            let addresses = process.call(entry, &arguments).map_err(invalid)?;
            return Ok(Started { process, entry, call: Some((arguments, addresses)) });
        }
        // An object or a shared object is run from its `main`.
        let is_executable = !matches!(self.binary.kind, Kind::Object | Kind::Shared);
        let words = launch.command_line();
        let entry = match (self.binary.entry.filter(|_| is_executable), image.symbol("main")) {
            (Some(entry), _) => process.start(entry, &words).map(|()| entry),
            (_, Some(main)) => process.call_main(main, &words).map(|()| main),
            _ => {
                let error = Error::new(ErrorKind::NotFound, "the file has no entry and no `main`");
                return Err(error.with_help("--function names a function to call"));
            }
        };
        Ok(Started { process, entry: entry.map_err(invalid)?, call: None })
    }
}

impl Started<'_> {
    pub fn finish(&mut self, max_steps: u64, streams: Streams) -> Result<Outcome> {
        let (process, Streams { input, output, errors }) = (&mut self.process, streams);
        let streams = &mut run::Streams { input, output, errors };
        let end = loop {
            let until = process.steps().saturating_add(SLICE_STEPS).min(max_steps);
            let end = process.run(until, streams)?;
            streams.output.flush()?;
            if end != End::Limit || until == max_steps {
                break end;
            }
        };
        let mut returned = None;
        let status = match (end, &self.call) {
            (End::Returned(result), Some((arguments, addresses))) => {
                let lengths = arguments.iter().enumerate().filter_map(|(index, it)| match it {
                    Argument::Bytes(bytes) => Some((index, bytes.len())),
                    _ => None,
                });
                let buffers = lengths.zip(addresses).map(|((argument, length), &address)| {
                    let bytes = process.read(address, length).unwrap_or_default();
                    Passed { argument, address: address.into(), bytes }
                });
                returned = Some(Returned { result, buffers: buffers.collect() });
                Ok(0)
            }
            (End::Returned(result), None) => Ok(result as u8),
            (End::Exit(status), _) => Ok(status),
            (End::Limit, _) => Err(Error::still_running(process.steps())),
            (End::Trap(cause), _) => Err(Error::new(ErrorKind::Fault, cause)),
            (End::Unsupported(cause), _) => Err(Error::new(ErrorKind::Unsupported, cause)),
        };
        let gaps = std::mem::take(&mut process.gaps);
        Ok(Outcome { returned, ..Outcome::ended(status, process.steps(), gaps) })
    }
}

impl Executable for Hexagon<'_> {
    fn check(&self, scope: &Scope, launch: &Launch) -> Result<Remarks> {
        let cause = match scope {
            Scope::Functions(_) => {
                "Hexagon code has no kernels; --function names a function to call"
            }
            _ if launch.is_for_kernel() || launch.system.is_some() => {
                "a launch, --trace, --save and the options on power are not for Hexagon code"
            }
            _ => return Ok(Remarks::default()),
        };
        Err(Error::new(ErrorKind::Usage, cause))
    }

    fn run(&self, _: &Scope, launch: &Launch, streams: Streams) -> Result<Outcome> {
        self.start(launch)?.finish(launch.step_limit(), streams)
    }

    fn trial(&self, launch: &Launch, lifted: &unkern_ir::Module) -> Result<Trial> {
        super::trial::trial(self, launch, lifted)
    }
}
