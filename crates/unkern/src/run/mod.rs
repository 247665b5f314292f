//! Executes a unit on the interpreter.
//!
//! A kernel runs from its IR, whatever its format. A program starts in its front end's own way.

mod kernel;
pub(crate) mod trace;

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use unkern_launch::{Scalar, npy};

use crate::error::{Error, ErrorKind, Result};
use crate::{Launch, Unit, guard, power};
use kernel::LoadedKernel;

/// The steps after which a program's output is passed on, so that a long run shows it as it goes.
pub(crate) const SLICE_STEPS: u64 = 1 << 22;
/// The most output that is kept in memory.
const MAX_OUTPUT_BYTES: usize = 256 << 20;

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
    /// What must hold for a kernel's results to be a GPU's to the bit, where no document says what that does.
    pub requires: Vec<String>,
    /// The share of a kernel's blocks that ran, from 0 to 1.
    pub coverage: f64,
    /// What the function of [`Launch::call`] gave back.
    pub returned: Option<Returned>,
    /// The events of a run on a system that asks for a [log](power::System::power_log).
    pub power_log: Option<power::Log>,
    /// Why a program did not reach its end. Only [`Run::finish`] gives an outcome that has this.
    pub stopped: Option<Error>,
}

/// What a function has left for its caller.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Returned {
    /// The two registers for a result, with the first in the low half.
    pub result: u64,
    /// The arguments that were passed by their addresses.
    pub buffers: Vec<Passed>,
}

/// The bytes of an argument after a call.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Passed {
    /// Its place among the arguments, from 0.
    pub argument: usize,
    /// Where it lay.
    pub address: u64,
    /// Its contents.
    pub bytes: Vec<u8>,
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
    /// The file that the launch wants it in. Writing that is up to the caller.
    pub destination: Option<PathBuf>,
    scalar: Scalar,
}

impl Buffer {
    /// The OpenCL type of its numbers, such as `float`. It is `uchar` for a struct.
    pub fn type_name(&self) -> String {
        self.scalar.to_string()
    }

    /// Its numbers as text that reads back to the same bits, but for the payload of a NaN.
    pub fn values(&self) -> impl Iterator<Item = String> {
        let scalar = self.scalar;
        self.bytes.chunks_exact(scalar.bytes()).map(move |it| scalar.show(scalar.read(it)))
    }

    /// Its contents as a NumPy file of one dimension.
    pub fn to_npy(&self) -> Vec<u8> {
        npy::encode(self.scalar, &self.bytes)
    }

    /// Writes that file, with no copy in memory.
    pub fn write_npy(&self, out: &mut dyn Write) -> std::io::Result<()> {
        out.write_all(&npy::header(self.scalar, &self.bytes))?;
        out.write_all(&self.bytes)
    }
}

/// The standard streams of a run.
pub struct Streams<'a> {
    /// What Hexagon code reads. A program in LLVM IR finds its input empty.
    pub input: &'a mut dyn Read,
    /// Gets a program's output as it comes. That of a kernel is in its [`Outcome`].
    pub output: &'a mut dyn Write,
    /// Gets a program's standard error, and a [trace](Launch::trace).
    pub errors: &'a mut dyn Write,
}

/// What a person should know before a program runs.
#[derive(Default)]
pub(crate) struct Remarks {
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
}

/// A unit with its launch, which fits it. A kernel's buffers have been made.
pub struct Run<'a> {
    unit: &'a Unit<'a>,
    launch: &'a Launch,
    kernel: Option<LoadedKernel>,
    remarks: Remarks,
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
        guard::caught(|| {
            let run = self.load(launch)?;
            captured(|streams| run.finish(streams))
        })
    }

    /// Makes ready what [`run`](Self::run) does, for a caller with its own streams or with checks to
    /// make before a long run.
    pub fn load<'a>(&'a self, launch: &'a Launch) -> Result<Run<'a>> {
        let (kernel, remarks) = match self.frontend.executable() {
            Some(program) => (None, guard::caught(|| program.check(&self.scope, launch))?),
            None => (Some(guard::caught(|| LoadedKernel::new(self, launch))?), Remarks::default()),
        };
        Ok(Run { unit: self, launch, kernel, remarks })
    }
}

impl Run<'_> {
    /// What may surprise, such as a function whose body is not run.
    pub fn notes(&self) -> &[String] {
        &self.remarks.notes
    }

    /// What seems to be a mistake, such as an input that the program never calls.
    pub fn warnings(&self) -> &[String] {
        &self.remarks.warnings
    }

    /// The files that buffers were read from.
    pub fn sources(&self) -> &[PathBuf] {
        self.kernel.as_ref().map_or(&[], |it| &it.inputs.sources)
    }

    /// The files that buffers are [wanted in](Buffer::destination).
    pub fn destinations(&self) -> impl Iterator<Item = &Path> {
        self.kernel.iter().flat_map(|it| &it.inputs.buffers).filter_map(|it| it.to.as_deref())
    }

    /// Sets the destination of a buffer. The error lists the buffers.
    pub fn set_destination(&mut self, name: &str, path: &Path) -> Result<()> {
        let buffers = self.kernel.as_mut().map_or(&mut [][..], |it| &mut it.inputs.buffers);
        if let Some(buffer) = buffers.iter_mut().find(|buffer| buffer.name == name) {
            buffer.to = Some(path.to_owned());
            return Ok(());
        }
        let error = Error::new(ErrorKind::Usage, format_args!("there is no buffer `{name}`"));
        Err(match buffers.iter().map(|buffer| &*buffer.name).collect::<Vec<_>>().join(", ") {
            _ if !self.unit.is_kernel() => error.with_help("only a kernel has buffers"),
            names => error.with_help(format_args!("the buffers are {names}")),
        })
    }

    /// Runs to the end. A kernel's fault is an error; a program that has started and is then
    /// [`stopped`](Outcome::stopped) still has an outcome.
    pub fn finish(self, streams: Streams) -> Result<Outcome> {
        let Self { unit, launch, kernel, .. } = self;
        guard::caught(|| match (kernel, unit.frontend.executable()) {
            (Some(kernel), _) => kernel.run(unit, launch, streams.errors),
            (None, program) => program.expect("it is no kernel").run(&unit.scope, launch, streams),
        })
    }
}

impl std::fmt::Debug for Run<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Run").field("unit", self.unit).finish_non_exhaustive()
    }
}

impl Outcome {
    /// That of a program, whose output has gone to its streams.
    pub(crate) fn ended(status: Result<u8>, steps: u64, gaps: Vec<String>) -> Self {
        let (status, stopped) = status.map_or_else(|error| (0, Some(error)), |it| (it, None));
        Self { status, steps, gaps, stopped, ..Self::default() }
    }
}

/// Runs with nothing to read, and keeps what is written. It is an error if the run is stopped.
pub(crate) fn captured(run: impl FnOnce(Streams) -> Result<Outcome>) -> Result<Outcome> {
    let (mut output, mut errors) = (Bounded::default(), Bounded::default());
    let streams = Streams { input: &mut io::empty(), output: &mut output, errors: &mut errors };
    let mut outcome = run(streams).map_err(|error| match error.kind() {
        ErrorKind::Io => Error::new(ErrorKind::Unsupported, error),
        _ => error,
    })?;
    outcome.stdout.append(&mut output.0);
    outcome.stderr = errors.0;
    outcome.stopped.take().map_or(Ok(outcome), Err)
}

#[derive(Default)]
struct Bounded(Vec<u8>);

impl Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > MAX_OUTPUT_BYTES {
            let most = MAX_OUTPUT_BYTES >> 20;
            return Err(io::Error::other(format!("it writes more than {most} MiB")));
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
