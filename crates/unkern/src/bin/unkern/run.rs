//! `unkern run`: executes a kernel, a C program, or a function of IR text, on the interpreter.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use unkern::text::parse_sizes;
use unkern::{Error, ErrorKind, Format, Launch, Outcome, Streams, Unit};

use crate::buffers::Buffers;
use crate::failure::{Failure, Status};
use crate::input::{Input, note_read};
use crate::launch::LaunchOptions;
use crate::output::Output;
use crate::pipeline::report_gaps;
use crate::power::SystemOptions;
use crate::select::Select;
use crate::terminal::write_json_line;

type Id = Vec<u64>;

/// Execute a kernel with no GPU and print the buffers that it changes, or run a program in LLVM IR
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  unkern run examples/saxpy.hsaco --launch examples/saxpy.toml
  unkern run examples/saxpy.hsaco --global 4 --arg 4 --arg 2 --arg '[] values 1 2 3 4' --arg '[4] fill 1'
  clang -g -S -emit-llvm examples/meter.c -o meter.ll
  unkern run meter.ll --nvm globals --input read_pulses=3,4,5 --fail-at 16; echo $?

Exit status: 0 done or a program's own status, 1 bad input, 2 usage, 3 partly done, 124 step limit, 134 trap or other fault.")]
pub struct Run {
    /// A code object, SPIR-V, LLVM IR or IR text, or - for standard input
    file: PathBuf,
    /// More files of LLVM IR, to link with the first; or the arguments of Hexagon code
    #[arg(allow_negative_numbers = true)]
    others: Vec<PathBuf>,
    #[command(flatten)]
    select: Select,
    #[command(flatten)]
    launch: LaunchOptions,
    /// Which of a header's three launches to run
    #[arg(long, value_name = "NUMBER", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=3))]
    turn: u8,
    #[command(flatten)]
    buffers: Buffers,
    /// Show on standard error what the work-item with this global id does
    #[arg(long, value_name = "ID", value_parser = parse_sizes)]
    trace: Option<Id>,
    /// Stop after this many steps, each an IR op in a wave or an LLVM instruction [default: 2^32, or 100000000 with an option on power]
    #[arg(long, value_name = "NUMBER")]
    max_steps: Option<u64>,
    /// Use at most this many threads; the result is the same [default: all cores]
    #[arg(long, value_name = "NUMBER")]
    threads: Option<NonZeroUsize>,
    /// Report the steps and the share of blocks reached on standard error
    #[arg(long)]
    stats: bool,
    /// Write to this file instead of standard output. As NAME=once or NAME=idempotent: calls of NAME act on the world; may then be repeated
    #[arg(short, long = "output", value_name = "FILE")]
    outputs: Vec<PathBuf>,
    #[command(flatten)]
    system: SystemOptions,
    /// Lose power just after each of these steps; with --dynamic, C:S also takes a checkpoint just before step C
    #[arg(long, value_name = "S,...")]
    fail_at: Option<String>,
    /// Write the result and each checkpoint, failure, input and output to this file, as JSON
    #[arg(long, value_name = "FILE")]
    power_log: Option<PathBuf>,
    #[command(flatten)]
    reading: crate::input::Reading,
}

impl Run {
    /// `--output` names a file, unless the input is a program and its value has the form `NAME=KIND`.
    fn split_outputs(&self, is_program: bool) -> Result<(Vec<String>, Output), Failure> {
        let is_function = |path: &&PathBuf| {
            let is_word =
                |word: &str| word.chars().all(|it| it.is_alphanumeric() || "_$".contains(it));
            is_program
                && path
                    .to_str()
                    .and_then(|it| it.split_once('='))
                    .is_some_and(|(name, kind)| is_word(name) && is_word(kind))
        };
        let (functions, files): (Vec<_>, Vec<_>) = self.outputs.iter().partition(is_function);
        if files.len() > 1 {
            return Err(Failure::usage("-o names more than one file"));
        }
        let functions = functions.iter().map(|it| it.display().to_string()).collect();
        Ok((functions, files.first().map(|path| Output::to(path)).unwrap_or_default()))
    }

    /// The input, and those of the further words that are its arguments and name no files.
    fn read(&self) -> Result<(Input, &[PathBuf]), Failure> {
        let (options, mut input) = (self.reading.options(&self.select), Input::read(&self.file)?);
        if options.format(&input.bytes) == Format::Hexagon {
            return Ok((input.with_parts(&options)?, &self.others));
        }
        input.linked = self.others.iter().map(|it| Input::read(it)).collect::<Result<_, _>>()?;
        Ok((input.with_parts(&options)?, &[]))
    }

    pub fn run(&self) -> Result<Status, Failure> {
        let (input, words) = self.read()?;
        let file = input.open(self.reading.options(&self.select))?;
        let (mut units, callee) = (self.select.units(&input, &file)?, self.reading.callee("run")?);
        let has_kernels = units.iter().any(Unit::is_kernel);
        let (outputs, output) = self.split_outputs(!has_kernels)?;
        let mut system = self.system.given();
        (system.output, system.fail_at, system.power_log) =
            (outputs, self.fail_at.clone(), self.power_log.clone());
        let has_system = self.system.config.is_some() || system != Default::default();
        system.max_steps = self.max_steps;
        let system = has_system.then(|| self.system.over_config(system)).transpose()?;
        let launches = self.launch.read(&units, |mut launch| {
            launch = words.iter().fold(launch, |it, word| it.argument(&word.to_string_lossy()));
            launch = self.max_steps.into_iter().fold(launch, Launch::max_steps);
            launch = self.threads.into_iter().fold(launch, |it, count| it.threads(count.get()));
            launch = self.trace.iter().fold(launch, |it, id| it.trace(id));
            launch = system.iter().cloned().fold(launch, Launch::system);
            callee.into_iter().fold(launch, Launch::call)
        })?;
        launches.narrow(&mut units);
        units.retain(|unit| unit.is_kernel() == has_kernels);
        let unit = Unit::only(units).map_err(|error| input.error(error))?;
        let launch = launches.all.get(usize::from(self.turn) - 1);
        let launch = launch.ok_or_else(|| Failure::usage("--turn needs a launch header"))?;
        if self.buffers.json && !has_kernels && callee.is_none() {
            return Err(Failure::usage("--json needs --function, or a kernel"));
        }
        let failure = |error: Error| launches.blame(&input, error.clone()).of_run(error.kind());
        let mut run = unit.load(launch).map_err(failure)?;
        run.notes().iter().for_each(|note| input.remark("note", note));
        run.warnings().iter().for_each(|warning| input.remark("warning", warning));
        self.buffers.direct(&mut run)?;
        let outcome = match has_kernels {
            true => Some(self.finish_kernel(run, &output, failure)?),
            false => self.finish_program(run, &output, failure)?,
        };
        let Some(outcome) = outcome else { return Ok(Status::Done) };
        if let Some((path, log)) =
            system.and_then(|it| it.power_log).zip(outcome.power_log.as_ref())
        {
            Output::to(&path).write(|out| write_json_line(out, log))?;
        }
        if self.stats {
            let share =
                has_kernels.then(|| format!(", {:.0}% of blocks", 100.0 * outcome.coverage));
            let _ = writeln!(io::stderr(), "{} steps{}", outcome.steps, share.unwrap_or_default());
        }
        for need in &outcome.requires {
            input.remark("note", format_args!("the results require {need}"));
        }
        let name = if has_kernels { unit.name() } else { "the program" };
        match (report_gaps(&input, [(name, Ok(&*outcome.gaps))]), outcome.stopped) {
            (_, Some(error)) => Err(failure(error)),
            (Status::Done, None) => Ok(Status::Own(outcome.status)),
            (status, None) => Ok(status),
        }
    }

    fn finish_kernel(
        &self,
        run: unkern::Run,
        output: &Output,
        failure: impl Fn(Error) -> Failure,
    ) -> Result<Outcome, Failure> {
        let sources = run.sources().to_vec();
        let outcome = run.finish(Streams {
            input: &mut io::empty(),
            output: &mut io::sink(),
            errors: &mut io::stderr(),
        });
        let outcome = outcome.map_err(failure)?;
        self.buffers.save_all(&outcome)?;
        // A buffer may go back to the file that it came from, but what is printed may not.
        sources.iter().for_each(|path| note_read(path));
        output.write(|out| self.buffers.print_all(out, &outcome)).map(|()| outcome)
    }

    /// Passes on the output as it comes. `None` if its reader has gone before the end.
    fn finish_program(
        &self,
        run: unkern::Run,
        output: &Output,
        failure: impl Fn(Error) -> Failure,
    ) -> Result<Option<Outcome>, Failure> {
        let (mut result, mut kept) = (None, Vec::new());
        let written = output.write(|out| {
            let output: &mut dyn Write = if self.buffers.json { &mut kept } else { out };
            let streams = Streams { input: &mut io::stdin(), output, errors: &mut io::stderr() };
            match &result.insert(run.finish(streams)).as_ref().map_err(Error::clone)?.returned {
                Some(returned) => self.buffers.print_returned(out, returned, &kept),
                None => out.write_all(&kept),
            }
        });
        match result {
            Some(Err(error)) if error.kind() != ErrorKind::Io => Err(failure(error)),
            result => written.map(|()| result.and_then(Result::ok)),
        }
    }
}
