//! Executes a unit on the interpreter.

use std::num::NonZeroUsize;

use unkern_amdgpu::lift;
use unkern_interp::wave::{Program, Settings};
use unkern_interp::{Observer, Unobserved};
use unkern_ir as ir;
use unkern_launch::{Inputs, Scalar};
use unkern_power::{Board, Device, End, Schedule};
use unkern_verify::{form_of, unfaithful};

use crate::error::{Error, ErrorKind, Result};
use crate::unit::{Code, Unit};
use crate::{Launch, guard};

/// What a run has left.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Outcome {
    /// A kernel's buffers, in the order of its parameters.
    pub buffers: Vec<Buffer>,
    /// A program's standard output, or what a kernel's `printf` said.
    pub stdout: Vec<u8>,
    /// A program's standard error.
    pub stderr: Vec<u8>,
    /// A program's exit status; 0 for a kernel.
    pub status: u8,
    /// The steps that it took, as [`Launch::max_steps`] counts them.
    pub steps: u64,
    /// Why the run may not have done what the hardware would. It is faithful only if this is empty.
    pub gaps: Vec<String>,
    /// The share of a kernel's blocks that ran.
    pub(crate) coverage: f64,
}

/// A buffer after a run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Buffer {
    /// That of its parameter, or else `arg0`, `arg1` and so on.
    pub name: String,
    /// Its contents, in little-endian order.
    pub bytes: Vec<u8>,
    /// Whether they differ from what it held at the start.
    pub is_changed: bool,
    pub(crate) scalar: Scalar,
}

impl Unit<'_> {
    /// Runs a kernel with no GPU, or a program from its `main`. The code cannot reach the host.
    ///
    /// ```
    /// use unkern::{File, Launch, Selection};
    ///
    /// # let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/saxpy.hsaco");
    /// let bytes = std::fs::read(path)?;
    /// let file = File::open(&bytes)?;
    /// let saxpy = &file.list(&Selection::default())?[0];
    /// let launch = Launch::default().global(&[1]).argument("1").argument("2");
    /// let launch = launch.bytes(3_f32.to_le_bytes().to_vec()).argument("[1] fill 10");
    /// assert_eq!(saxpy.run(&launch)?.buffers[1].bytes, 16_f32.to_le_bytes());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn run(&self, launch: &Launch) -> Result<Outcome> {
        guard::deep(|| match &self.code {
            Code::Hexagon(machine) => machine.run(launch),
            Code::IrProgram(module) => run_program(module, launch),
            _ => {
                let module = self.runnable(lift::Options { marks: false, is_strict: true })?;
                let inputs = launch.inputs(&module)?;
                run_kernel(&module, &inputs, launch, None::<(&[u64], &mut Unobserved)>)
            }
        })
    }
}

/// Runs the first function. `trace` has the global id of a work-item, and who hears of its ops.
pub(crate) fn run_kernel(
    module: &ir::Module,
    inputs: &Inputs,
    launch: &Launch,
    trace: Option<(&[u64], &mut impl Observer)>,
) -> Result<Outcome> {
    let (loaded, mut memory) = inputs.load_for(module);
    let cores = || std::thread::available_parallelism().map_or(1, NonZeroUsize::get);
    let threads = launch.threads.unwrap_or_else(cores);
    let settings = Settings { step_limit: launch.step_limit(), threads, ..Settings::default() };
    let statistics = match trace {
        None => Program::new(module, 0, form_of(module)).run(&loaded, &mut memory, &settings),
        Some((id, observer)) => {
            let item = loaded.grid.item_at([0, 1, 2].map(|axis| *id.get(axis).unwrap_or(&0)));
            let cause = "the launch has no work-item with the id that --trace names";
            let item = item.ok_or_else(|| Error::new(ErrorKind::Usage, cause))?;
            let program = Program::tracing(module, 0, form_of(module), item);
            program.run_observed(&loaded, &mut memory, &settings, observer)
        }
    };
    let statistics = statistics.map_err(|fault| Error::of_fault(&fault))?;
    let printed = unkern_interp::printf::printed(module, &memory);
    let addresses: Vec<u64> = memory.objects().iter().map(|object| object.address).collect();
    let buffers = inputs.buffers.iter().zip(memory.objects()).map(|(buffer, object)| Buffer {
        name: buffer.name.clone(),
        is_changed: buffer.data.linked(&addresses) != object.bytes(),
        bytes: object.bytes().to_vec(),
        scalar: buffer.layout.scalar(),
    });
    Ok(Outcome {
        buffers: buffers.collect(),
        stdout: printed.calls.concat().into_bytes(),
        steps: statistics.steps,
        gaps: [unfaithful(module), Vec::from_iter(printed.gap)].concat(),
        coverage: statistics.coverage.block_share(),
        ..Outcome::default()
    })
}

fn run_program(module: &ir::Module, launch: &Launch) -> Result<Outcome> {
    let invalid = |cause| Error::new(ErrorKind::Invalid, cause);
    let options = unkern_power::Options { max_steps: launch.step_limit(), ..Default::default() };
    let board = Board::new(module, &options).map_err(invalid)?;
    let mut device =
        Device::new(&board, &launch.command_line(), Schedule::Natural).map_err(invalid)?;
    let end = device.run(options.max_steps).unwrap_or(End::Limit);
    let status = exit_status(&end, device.steps()).map_err(|mut error| {
        error.cause.extend(device.backtrace().first().map(|it| match it.line {
            0 => format!(", in {}", it.function),
            line => format!(", in {} at {}:{line}", it.function, it.file),
        }));
        error
    })?;
    let [stdout, stderr] = device.take_streams(true);
    let (steps, gaps) = (device.steps(), device.gaps());
    Ok(Outcome { stdout, stderr, status, steps, gaps, ..Outcome::default() })
}

/// The program's own status, unless it was stopped.
pub(crate) fn exit_status(end: &End, steps: u64) -> Result<u8> {
    Err(match end {
        End::Exit(status) => return Ok(*status),
        End::Limit => {
            Error::new(ErrorKind::StepLimit, format_args!("still running after {steps} steps"))
        }
        End::Trap(cause) => Error::new(ErrorKind::Fault, cause),
        End::Unsupported(cause) => Error::new(ErrorKind::Unsupported, cause),
        End::BadInput(cause) => Error::new(ErrorKind::Invalid, cause),
    })
}
