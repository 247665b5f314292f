//! `unkern run`: executes a kernel, a C program, or a function of IR text, on the interpreter.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use unkern_amdgpu::lift;
use unkern_interp::wave::Settings;
use unkern_interp::{Cause, Fault, Memory, Unobserved, scalar};
use unkern_ir::{self as ir, Bits, Type};
use unkern_launch::{Scalar, parse_sizes};
use unkern_verify::unfaithful;

use super::buffers::Buffers;
use super::failure::{Failure, Status};
use super::input::{Input, note_read};
use super::launch::LaunchOptions;
use super::output::Output;
use super::pipeline::report_gaps;
use super::power::System;
use super::program::ProgramRun;
use super::select::Select;
use super::trace::{Tracer, show_all};
use crate::file::Content;
use crate::run::run_kernel;
use crate::{Error, File, guard};

const PROGRAM_STACK_BYTES: u32 = 1 << 20;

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
    system: System,
    /// Lose power just after each of these steps; with --dynamic, C:S also takes a checkpoint just before step C
    #[arg(long, value_name = "S,...")]
    fail_at: Option<String>,
    /// Write the result and each checkpoint, failure, input and output to this file, as JSON
    #[arg(long, value_name = "FILE")]
    power_log: Option<PathBuf>,
    #[command(flatten)]
    hexagon: super::hexagon::Options,
}

/// The only candidate.
fn choose<T>(input: &Input, mut found: Vec<T>, name: fn(&T) -> &str) -> Result<T, Failure> {
    if found.len() > 1 {
        let names: Vec<&str> = found.iter().take(20).map(name).collect();
        let failure = Failure::usage(format_args!(
            "{}: there are {} kernels to run",
            input.name,
            found.len()
        ));
        return Err(failure
            .with_help(format_args!("choose with --kernel or --object: {}", names.join(", "))));
    }
    found.pop().ok_or_else(|| input.failure("the file has no kernels"))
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

    fn output(&self) -> Result<Output, Failure> {
        self.split_outputs(false).map(|it| it.1)
    }

    fn step_limit(&self) -> u64 {
        self.max_steps.unwrap_or(Settings::default().step_limit)
    }

    /// The options on power, apart from the outputs and the limit.
    fn system(&self) -> System {
        let mut system = self.system.clone();
        (system.fail_at, system.power_log) = (self.fail_at.clone(), self.power_log.clone());
        system
    }

    fn run_program(&self, input: &Input, module: &ir::Module) -> Result<Status, Failure> {
        if self.launch.has_sizes()
            || !self.select.patterns.is_empty()
            || self.trace.is_some()
            || self.buffers.json
            || !self.buffers.save.is_empty()
        {
            let failure = Failure::usage(format_args!(
                "{}: this is a program, which runs from `main`",
                input.name
            ));
            return Err(
                failure.with_help("a launch, --kernel, --trace, --save and --json are for kernels")
            );
        }
        let (mut system, output) = (self.system(), self.split_outputs(true)?);
        (system.output, system.max_steps) = (output.0, self.max_steps);
        let (default_steps, arguments) = (self.step_limit(), &self.launch.arguments);
        ProgramRun { system, default_steps, arguments, stats: self.stats, output: &output.1 }
            .run(input, module)
    }

    fn run_hexagon(&self, input: Input) -> Result<Status, Failure> {
        let is_for_kernels =
            self.launch.has_sizes() || self.trace.is_some() || !self.buffers.save.is_empty();
        if is_for_kernels || self.system() != System::default() {
            return Err(Failure::usage(
                "a launch, --trace, --save and the options on power are not for Hexagon code",
            ));
        }
        let words = self.others.iter().map(|it| it.display().to_string());
        let (arguments, output) =
            (words.chain(self.launch.arguments.iter().cloned()).collect(), &self.output()?);
        let (max_steps, stats, json) = (self.step_limit(), self.stats, self.buffers.json);
        let input = self.hexagon.with_parts(input)?;
        let file = self.hexagon.open(&input, &self.select, false)?;
        let machine = file.hexagon().expect("the options apply to it");
        super::hexagon::Run { arguments, max_steps, stats, json, output }.run(&input, machine)
    }

    pub fn run(&self) -> Result<Status, Failure> {
        let mut input = Input::read(&self.file)?;
        if self.hexagon.apply_to(&input, &self.select, false)? {
            return self.run_hexagon(input);
        }
        input.linked = self.others.iter().map(|it| Input::read(it)).collect::<Result<_, _>>()?;
        let file = input.open()?;
        let without_kernels = match &file.content {
            Content::Ir { modules, .. } if !modules.iter().any(|it| it.has_kernels()) => {
                &modules[..]
            }
            _ => &[],
        };
        if let [only] = without_kernels
            && only.is_program()
        {
            return self.run_program(&input, only);
        }
        if self.system() != System::default() {
            return Err(Failure::usage("the options on power need a program in LLVM IR"));
        }
        if without_kernels.is_empty() {
            return self.run_kernel(&input, &file);
        }
        let selection = self.select.selection();
        let mut entries: Vec<_> = without_kernels
            .iter()
            .flat_map(|module| module.functions.iter().enumerate().map(move |it| (module, it)))
            .filter(|(_, (_, function))| selection.admits(&function.name))
            .collect();
        if entries.iter().any(|(_, (_, function))| function.name == "main") {
            entries.retain(|(_, (_, function))| function.name == "main");
        }
        let (module, (entry, _)) = choose(&input, entries, |(_, (_, function))| &function.name)?;
        self.run_function(&input, module, entry)
    }

    fn run_kernel(&self, input: &Input, file: &File) -> Result<Status, Failure> {
        let mut units = self.select.units(input, file)?;
        let launches = self.launch.read(self.step_limit())?;
        launches.narrow(&mut units);
        units.retain(|unit| unit.is_kernel());
        let unit = choose(input, units, |unit| unit.name())?;
        let launch = launches.all.get(usize::from(self.turn) - 1).cloned();
        let mut launch = launch.ok_or_else(|| Failure::usage("--turn needs a launch header"))?;
        launch.threads = self.threads.map(NonZeroUsize::get);
        let failure = |error: Error| launches.blame(input, error.clone()).of_run(error.kind());
        // These are the steps of `Unit::run`, with `--save` checked before the run and not after.
        let options = lift::Options { marks: self.trace.is_some(), is_strict: true };
        let module = guard::deep(|| unit.runnable(options)).map_err(failure)?;
        let mut inputs = launch.inputs(&module).map_err(failure)?;
        self.buffers.direct(&mut inputs)?;
        let mut tracer = Tracer::new(unit.gpu());
        let trace = self.trace.as_deref().map(|id| (id, &mut tracer));
        let outcome = run_kernel(&module, &inputs, &launch, trace);
        drop(tracer);
        let outcome = outcome.map_err(failure)?;
        if self.stats {
            let (steps, share) = (outcome.steps, 100.0 * outcome.coverage);
            let _ = writeln!(io::stderr(), "{steps} steps, {share:.0}% of blocks");
        }
        self.buffers.save_all(&inputs, &outcome)?;
        // A buffer may go back to the file that it came from, but what is printed may not.
        inputs.sources.iter().for_each(|path| note_read(path));
        self.output()?.write(|out| self.buffers.print_all(out, &inputs, &outcome))?;
        Ok(report_gaps(input, [(unit.name(), Ok(&*outcome.gaps))]))
    }

    /// Runs a function that is no kernel, and prints what it returns.
    fn run_function(
        &self,
        input: &Input,
        ir: &ir::Module,
        entry: usize,
    ) -> Result<Status, Failure> {
        let function = &ir.functions[entry];
        let stopped = |fault: &Fault| {
            let error = Error::of_fault(fault);
            input.failure(&error).of_run(error.kind())
        };
        let types = function.types(function.params());
        let mut types = types.iter().flat_map(|&ty| std::iter::repeat_n(ty, ty.lanes()));
        let number = |word: &String| match types.next().unwrap_or(Type::I64) {
            ty if ty.is_float() => Scalar::real(word).map(|real| ty.rounded(real)),
            _ => Scalar::integer(word).map(|integer| integer as Bits),
        };
        let arguments: Vec<Bits> = self
            .launch
            .arguments
            .iter()
            .map(number)
            .collect::<Result<_, _>>()
            .map_err(Failure::usage)?;
        let (program, memory) =
            (scalar::Program::new(ir), Memory::new(ir.pointers.pointer(ir::Space::Global).bits()));
        let mut process = program
            .start(entry, &arguments, memory, PROGRAM_STACK_BYTES)
            .map_err(|fault| stopped(&fault))?;
        let returned = match self.trace {
            Some(_) => process.run(self.step_limit(), &mut Tracer::new(None)),
            None => process.run(self.step_limit(), &mut Unobserved),
        };
        let Some(returned) = returned.map_err(|fault| stopped(&fault))? else {
            return Err(stopped(&process.fault(Cause::StepLimit(self.step_limit()))));
        };
        let text = show_all(&function.returns, returned);
        self.output()?
            .write(|out| if text.is_empty() { Ok(()) } else { writeln!(out, "{text}") })?;
        Ok(report_gaps(input, [(&*function.name, Ok(&*unfaithful(ir)))]))
    }
}
