//! `unkern run`: executes a kernel, a C program, or a function of IR text, on the interpreter.

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use serde::Serialize;
use unkern::amdgpu::lift;
use unkern::interp::wave::{Program, Settings};
use unkern::interp::{Cause, Fault, Memory, Unobserved, scalar};
use unkern::ir::{self, Bits, Type};
use unkern::launch::{Buffer, Inputs, Scalar, npy, parse_sizes};

use unkern::verify::{form_of, unfaithful};

use super::failure::{Failure, Status};
use super::input::Input;
use super::launch::{LaunchOptions, Launches, narrow};
use super::output::{Output, Sink};
use super::pipeline::{report_gaps, runnable};
use super::power::System;
use super::program::ProgramRun;
use super::select::Selection;
use super::text::{Escaped, write_json_line};
use super::trace::{Tracer, show_all};

const VALUES_PER_LINE: usize = 8;
const PROGRAM_STACK_BYTES: u32 = 1 << 20;

type Id = Vec<u64>;

/// Execute a kernel with no GPU and print the buffers that it changes, or run a program in LLVM IR
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  unkern run examples/saxpy.hsaco --launch examples/saxpy.toml
  unkern run examples/saxpy.hsaco --global 4 --arg 4 --arg 2 --arg '[] values 1 2 3 4' --arg '[4] fill 1'
  unkern run meter.ll --nvm globals --input read_pulses=3,4,5 --fail-at 20

Exit status: 0 done or a program's own status, 1 bad input, 2 usage, 3 partly done, 124 step limit, 134 trap or other fault.")]
pub struct Run {
    /// A code object, SPIR-V, LLVM IR or IR text, or - for standard input
    file: PathBuf,
    /// More files of LLVM IR, to link with the first
    others: Vec<PathBuf>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    launch: LaunchOptions,
    /// Which of a header's three launches to run
    #[arg(long, value_name = "NUMBER", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=3))]
    turn: u8,
    /// Write a buffer to a raw or .npy file instead of printing it; may be repeated
    #[arg(long, value_name = "NAME=FILE", value_parser = destination)]
    save: Vec<(String, PathBuf)>,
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
    /// Print JSON Lines with name, type and values
    #[arg(long)]
    json: bool,
    /// Print no buffers
    #[arg(short, long)]
    quiet: bool,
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
}

fn destination(text: &str) -> Result<(String, PathBuf), String> {
    let (name, path) = text.split_once('=').ok_or("write it as NAME=FILE")?;
    Ok((name.to_owned(), path.into()))
}

#[derive(Serialize)]
struct Record<'a> {
    name: &'a str,
    #[serde(rename = "type")]
    ty: String,
    values: Values<'a>,
}

/// JSON has no infinities and no NaN, so those are strings.
struct Values<'a>(Scalar, &'a [u8]);

impl Serialize for Values<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(scalar, bytes) = *self;
        serializer.collect_seq(bytes.chunks_exact(scalar.bytes()).map(|bytes| {
            let text = scalar.show(scalar.read(bytes));
            text.parse().map_or(serde_json::Value::String(text), serde_json::Value::Number)
        }))
    }
}

fn stopped(input: &Input, fault: &Fault) -> Failure {
    let failure = input.failure(fault);
    match fault.cause {
        Cause::BadLaunch(_) => failure,
        Cause::StepLimit(_) => {
            failure.with_status(Status::StepLimit).with_help("--max-steps raises the limit")
        }
        Cause::Unsupported(_) => failure.with_status(Status::Partial),
        _ => failure.with_status(Status::Trap),
    }
}

/// The only candidate, or else the one that is wanted.
fn choose<T>(
    input: &Input,
    found: Vec<T>,
    name: fn(&T) -> &str,
    wanted: Option<&str>,
) -> Result<T, Failure> {
    let mut found = narrow(found, name, wanted);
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
        let sizes = [&self.launch.global, &self.launch.local, &self.launch.offset];
        let is_launched = self.launch.launch.is_some() || sizes.iter().any(|size| size.is_some());
        if is_launched
            || self.selection.names_kernels()
            || self.trace.is_some()
            || self.json
            || !self.save.is_empty()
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

    pub fn run(&self) -> Result<Status, Failure> {
        let input = Input::read_linked(&self.file, &self.others)?;
        let modules = input.ir()?;
        if let Some([only]) = modules.as_deref()
            && unkern::is_program(only)
        {
            return self.run_program(&input, only);
        }
        if self.system() != System::default() {
            return Err(Failure::usage("the options on power need a program in LLVM IR"));
        }
        let modules = modules.map(|modules| runnable(&input, modules)).transpose()?;
        let Some(modules) = modules else {
            let modules = self.selection.modules(&input)?;
            let launches = self.launch.read()?;
            let kernels = modules
                .iter()
                .flat_map(|module| self.selection.kernels(module).map(move |it| (module, it)));
            let (module, kernel) =
                choose(&input, kernels.collect(), |it| &it.1.name, launches.kernel())?;
            let options = lift::Options { marks: self.trace.is_some() };
            let ir = lift::lift_kernel(&module.object, kernel, module.target, options)
                .map_err(|error| input.failure(error))?;
            return self.run_kernel(&input, &launches, &ir, 0, Tracer::new(Some((module, kernel))));
        };
        let has_kernels = modules.iter().flat_map(|it| &it.functions).any(|it| it.kernel.is_some());
        let launches = has_kernels.then(|| self.launch.read()).transpose()?;
        let functions = modules
            .iter()
            .flat_map(|module| (0..module.functions.len()).map(move |index| (module, index)));
        let entries = functions.filter(|&(module, index)| {
            let function = &module.functions[index];
            function.kernel.is_some() == has_kernels && self.selection.admits(&function.name)
        });
        let wanted = launches.as_ref().map_or(Some("main"), Launches::kernel);
        let (module, entry) =
            choose(&input, entries.collect(), |it| &it.0.functions[it.1].name, wanted)?;
        match &launches {
            Some(launches) => self.run_kernel(&input, launches, module, entry, Tracer::new(None)),
            None => self.run_function(&input, module, entry),
        }
    }

    fn run_kernel(
        &self,
        input: &Input,
        launches: &Launches,
        ir: &ir::Module,
        entry: usize,
        mut tracer: Tracer,
    ) -> Result<Status, Failure> {
        let function = &ir.functions[entry];
        let spec = launches.specs.get(usize::from(self.turn) - 1);
        let spec = spec.ok_or_else(|| Failure::usage("--turn needs a launch header"))?;
        let mut inputs =
            spec.realise(function).map_err(|error| Failure::in_file(&launches.name, error))?;
        self.direct_buffers(&mut inputs, [Some(input), launches.file.as_ref()])?;
        let (launch, mut memory) = inputs.load_for(ir);
        let threads =
            self.threads.or(std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get);
        let settings = Settings { step_limit: self.step_limit(), threads, ..Settings::default() };
        let statistics = match &self.trace {
            None => Program::new(ir, entry, form_of(ir)).run(&launch, &mut memory, &settings),
            Some(id) => {
                let item =
                    launch.grid.item_at([0, 1, 2].map(|axis| id.get(axis).copied().unwrap_or(0)));
                let item = item.ok_or_else(|| {
                    Failure::usage("the launch has no work-item with the id that --trace names")
                })?;
                Program::tracing(ir, entry, form_of(ir), item).run_observed(
                    &launch,
                    &mut memory,
                    &settings,
                    &mut tracer,
                )
            }
        };
        drop(tracer);
        let statistics = statistics.map_err(|fault| stopped(input, &fault))?;
        if self.stats {
            let share = 100.0 * statistics.coverage.block_share();
            let _ = writeln!(io::stderr(), "{} steps, {share:.0}% of blocks", statistics.steps);
        }
        let printed = unkern::interp::printf::printed(ir, &memory);
        self.write_buffers(input, &inputs, &memory, &printed.calls)?;
        let gaps = [unfaithful(ir), Vec::from_iter(printed.gap)].concat();
        Ok(report_gaps(input, [(&*function.name, &*gaps)].into_iter()))
    }

    /// Applies `--save`, and makes sure that no buffer's file replaces an input or another buffer.
    fn direct_buffers(
        &self,
        inputs: &mut Inputs,
        sources: [Option<&Input>; 2],
    ) -> Result<(), Failure> {
        for (name, path) in &self.save {
            let Some(buffer) = inputs.buffers.iter_mut().find(|buffer| buffer.name == *name) else {
                let names: Vec<&str> = inputs.buffers.iter().map(|buffer| &*buffer.name).collect();
                let failure = Failure::usage(format_args!("--save: there is no buffer `{name}`"));
                return Err(failure.with_help(format_args!("the buffers are {}", names.join(", "))));
            };
            buffer.to = Some(path.clone());
        }
        let whole = |path: &PathBuf| {
            path.canonicalize().or_else(|_| std::path::absolute(path)).unwrap_or(path.clone())
        };
        let mut taken: Vec<PathBuf> =
            sources.into_iter().flatten().map(|source| whole(&source.path)).collect();
        for path in inputs.buffers.iter().filter_map(|buffer| buffer.to.as_ref()) {
            if taken.contains(&whole(path)) {
                return Err(Failure::usage(format_args!(
                    "{}: a buffer would overwrite an input or another buffer",
                    path.display()
                )));
            }
            taken.push(whole(path));
        }
        Ok(())
    }

    fn write_buffers(
        &self,
        input: &Input,
        inputs: &Inputs,
        memory: &Memory,
        printed: &[String],
    ) -> Result<(), Failure> {
        let addresses: Vec<u64> = memory.objects().iter().map(|object| object.address).collect();
        let results =
            || inputs.buffers.iter().zip(memory.objects().iter().map(|object| object.bytes()));
        for (buffer, bytes) in results() {
            let Some(path) = &buffer.to else { continue };
            let is_npy =
                path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy"));
            let encoded = is_npy.then(|| npy::encode(buffer.layout.scalar(), bytes));
            Output::to(path)
                .write(input, |out| out.write_all(encoded.as_deref().unwrap_or(bytes)))?;
        }
        let is_shown = |(buffer, bytes): &(&Buffer, &[u8])| {
            !self.quiet && buffer.to.is_none() && buffer.data.linked(&addresses) != *bytes
        };
        self.output()?.write(input, |out| {
            self.print_text(out, &printed.concat())?;
            results()
                .filter(is_shown)
                .try_for_each(|(buffer, bytes)| self.print(out, buffer, bytes))
        })
    }

    /// What the kernel's `printf` said. In JSON it is a record of the type `text`.
    fn print_text(&self, out: &mut Sink, text: &str) -> io::Result<()> {
        if self.json && !text.is_empty() {
            let record = serde_json::json!({"name": "printf", "type": "text", "values": [text]});
            return write_json_line(out, &record);
        }
        text.split_terminator('\n').try_for_each(|line| {
            let cells: Vec<String> = line.split('\t').map(|it| Escaped(it).to_string()).collect();
            writeln!(out, "{}", cells.join("\t"))
        })
    }

    fn print(&self, out: &mut Sink, buffer: &Buffer, bytes: &[u8]) -> io::Result<()> {
        let scalar = buffer.layout.scalar();
        if self.json {
            return write_json_line(
                out,
                &Record {
                    name: &buffer.name,
                    ty: scalar.to_string(),
                    values: Values(scalar, bytes),
                },
            );
        }
        for (row, bytes) in bytes.chunks(VALUES_PER_LINE * scalar.bytes()).enumerate() {
            write!(out, "{}[{}]:", Escaped(&buffer.name), row * VALUES_PER_LINE)?;
            bytes
                .chunks_exact(scalar.bytes())
                .try_for_each(|it| write!(out, " {}", scalar.show(scalar.read(it))))?;
            writeln!(out)?;
        }
        Ok(())
    }

    /// Runs a function that is no kernel, and prints what it returns.
    fn run_function(
        &self,
        input: &Input,
        ir: &ir::Module,
        entry: usize,
    ) -> Result<Status, Failure> {
        let function = &ir.functions[entry];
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
            .map_err(|fault| stopped(input, &fault))?;
        let returned = match self.trace {
            Some(_) => process.run(self.step_limit(), &mut Tracer::new(None)),
            None => process.run(self.step_limit(), &mut Unobserved),
        };
        let Some(returned) = returned.map_err(|fault| stopped(input, &fault))? else {
            return Err(stopped(input, &process.fault(Cause::StepLimit(self.step_limit()))));
        };
        let text = show_all(&function.returns, returned);
        self.output()?
            .write(input, |out| if text.is_empty() { Ok(()) } else { writeln!(out, "{text}") })?;
        Ok(report_gaps(input, [(&*function.name, &*unfaithful(ir))].into_iter()))
    }
}
