//! `unkern verify`: runs each kernel and its source on the same inputs, and compares.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::failure::{Failure, Status};
use crate::input::Input;
use crate::launch::{LaunchOptions, Launches};
use crate::output::{Output, Sink};
use crate::pipeline::each_unit;
use crate::select::Select;
use crate::terminal::{painted, quoted, remark, write_json_line};
use unkern::text::Escaped;
use unkern::{
    ErrorKind, Language, Launch, Route, Selection, Unit, Verdict, Verification, VerifyOptions,
};

const INSTALL_HINT: &str = "to run the source text, install an OpenCL driver such as PoCL; \
    for code that crosses lanes, install clang and ROCm's device libraries";
const HIP_INSTALL_HINT: &str = "to run the source text, install a clang that knows this GPU";

/// Run each kernel, or a program, and its decompiled source on the same inputs, and compare the results
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  unkern verify examples/saxpy.hsaco
  unkern verify examples/saxpy.hsaco --language hip
  unkern verify examples/saxpy.hsaco --source examples/saxpy.cl --launch examples/saxpy.toml

Without a launch, the inputs are invented.
Exit status: 0 all the same, 1 bad input, 2 usage, 3 not all are known to be the same, 4 one differs.")]
pub struct Verify {
    /// A code object, Hexagon code, SPIR-V, LLVM IR or IR text, or - for standard input
    file: PathBuf,
    /// The arguments of the Hexagon code's --function
    #[arg(allow_negative_numbers = true, requires = "functions")]
    words: Vec<String>,
    #[command(flatten)]
    select: Select,
    /// Check this source in place of the decompiler's
    #[arg(long, value_name = "FILE")]
    source: Option<PathBuf>,
    /// The language of a kernel's source: opencl or hip [default: hip if --source ends in .hip, else opencl]
    #[arg(long)]
    language: Option<Language>,
    #[command(flatten)]
    launch: LaunchOptions,
    /// Run the IR after each pass, bit for bit, and name the first pass that changes the results
    #[arg(long, conflicts_with_all = ["source", "route"])]
    passes: bool,
    /// Run the source this way only: opencl, clang or ir
    #[arg(long, value_parser = route)]
    route: Option<Route>,
    /// Leave out every fold that may change the last bit of a float
    #[arg(long, conflicts_with = "source")]
    exact: bool,
    /// Give up on a given launch after this many steps
    #[arg(long, value_name = "NUMBER", default_value_t = 1 << 32)]
    max_steps: u64,
    /// Write the inputs that show a difference into this directory, as a launch file
    #[arg(long, value_name = "DIRECTORY")]
    keep: Option<PathBuf>,
    /// Print JSON Lines with name, arch, verdict, route, coverage, launches, stored, left_out, detail and reproduce
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    reading: crate::input::Reading,
}

#[derive(clap::Args)]
pub struct Worker {
    directory: PathBuf,
}

impl Worker {
    pub fn run(&self) -> Result<Status, Failure> {
        unkern::process::serve(&self.directory)
            .map_err(|error| Failure::in_file(self.directory.display(), error))?;
        Ok(Status::Done)
    }
}

fn route(name: &str) -> Result<Route, String> {
    let route =
        [Route::OpenCl, Route::Clang, Route::Ir].into_iter().find(|it| it.to_string() == name);
    route.ok_or_else(|| "the routes are opencl, clang and ir".to_owned())
}

#[derive(Serialize)]
struct VerdictRecord<'a> {
    name: &'a str,
    arch: &'a str,
    verdict: String,
    route: Option<String>,
    coverage: f64,
    launches: usize,
    stored: usize,
    left_out: usize,
    detail: Option<&'a str>,
    reproduce: Option<&'a str>,
}

/// Options for the driver's process to be this program.
pub fn options_with_worker() -> VerifyOptions {
    let worker = std::env::current_exe().unwrap_or_else(|_| "unkern".into());
    VerifyOptions::default().worker(&worker)
}

/// The exit status for some verdicts.
pub fn status(verdicts: impl Iterator<Item = Verdict> + Clone) -> Status {
    match verdicts.clone().find(|&verdict| verdict == Verdict::Differs) {
        Some(_) => Status::Difference,
        None if verdicts.clone().all(|verdict| verdict == Verdict::Same) => Status::Done,
        None => Status::Partial,
    }
}

impl Verify {
    pub fn run(&self) -> Result<Status, Failure> {
        let options = self.reading.options(&self.select);
        let input = Input::read_whole(&self.file, &[], &options)?;
        let file = input.open(options)?;
        let (mut units, callee) =
            (self.select.units(&input, &file)?, self.reading.callee("verify")?);
        let shared = |launch: Launch| {
            let launch = callee.into_iter().fold(launch.max_steps(self.max_steps), Launch::call);
            self.words.iter().fold(launch, |it, word| it.argument(word))
        };
        let has_kernels = units.iter().any(Unit::is_kernel);
        let launches = match self.launch.is_given() || !has_kernels {
            true => self.launch.read(&units, shared)?,
            false => Launches::default(),
        };
        launches.narrow(&mut units);
        let options = self.options(&launches)?;
        let results = each_unit(&input, &units, |unit| match unit.verify(&options) {
            Err(error) if matches!(error.kind(), ErrorKind::Launch | ErrorKind::Usage) => {
                Ok(Err(launches.blame(&input, error)))
            }
            result => result.map(Ok),
        })?;
        let results: Vec<Verification> = results
            .into_iter()
            .map(|result| result.unwrap_or_else(|error| Ok(Verification::failed(&error))))
            .collect::<Result<_, _>>()?;
        let has_objects = file.code_object_count() > 1;
        let all = || units.iter().zip(&results);
        let reproduce = |(index, (unit, result)): (usize, (&Unit, _))| {
            self.reproduction(index, unit, unit.code_object().filter(|_| has_objects), result)
        };
        let commands = all().enumerate().map(reproduce).collect::<Result<Vec<_>, _>>()?;
        self.output.write(|out| {
            all().zip(&commands).try_for_each(|((unit, result), command)| {
                self.print(out, unit, result, command.as_deref())
            })
        })?;
        let lacks_compiler = |it: &Verification| {
            it.verdict == Verdict::SameIr || (it.route.is_none() && it.launches > 0 && !self.passes)
        };
        if self.route.is_none() && has_kernels && results.iter().any(lacks_compiler) {
            let is_hip = self.language() == Language::Hip;
            remark("help", if is_hip { HIP_INSTALL_HINT } else { INSTALL_HINT });
        }
        Ok(status(results.iter().map(|result| result.verdict)))
    }

    fn language(&self) -> Language {
        self.language.or(self.source.as_deref().and_then(Language::of_path)).unwrap_or_default()
    }

    fn options(&self, launches: &Launches) -> Result<VerifyOptions, Failure> {
        if self.source.is_some() && self.route == Some(Route::Ir) {
            return Err(Failure::usage("--route ir cannot run the text that --source names"));
        }
        let mut options = options_with_worker().exact(self.exact).by_stage(self.passes);
        options = options.language(self.language());
        if let Some(path) = &self.source {
            let (source, whole) =
                (Input::read(path)?, std::path::absolute(path).unwrap_or_default());
            let directory = whole.parent().unwrap_or(Path::new("."));
            let text = unkern::text::decode(&source.bytes).map_err(|error| source.error(error))?;
            options = options.source(&text, directory);
        }
        options = self.route.into_iter().fold(options, VerifyOptions::route);
        options = launches.all.iter().cloned().fold(options, VerifyOptions::launch);
        Ok(options.seed(self.launch.seed.unwrap_or(0)))
    }

    /// The command that shows a difference again. With `--keep`, writes the launch that it names.
    fn reproduction(
        &self,
        index: usize,
        unit: &Unit,
        object: Option<usize>,
        result: &Verification,
    ) -> Result<Option<String>, Failure> {
        if !result.has_witness() {
            return Ok(None);
        }
        let path = |path: &Path| quoted(&path.display().to_string());
        let kernel = quoted(&glob::Pattern::escape(unit.name()));
        let mut command = format!("unkern verify {} --kernel {kernel}", path(&self.file),);
        let mut add = |option: &str, value: Option<String>| {
            command.extend(value.map(|it| format!(" --{option} {it}")))
        };
        add("arch", Selection::default().arch(unit.arch()).ok().map(|_| unit.arch().to_owned()));
        add("object", object.map(|number| number.to_string()));
        add("source", self.source.as_deref().map(path));
        add("language", self.language.map(|language| language.to_string()));
        add("route", result.route.filter(|_| !self.passes).map(|route| route.to_string()));
        if let Some(directory) = &self.keep {
            std::fs::create_dir_all(directory)
                .map_err(|error| Failure::io(directory.display(), "create", &error))?;
            let plain: String = unit
                .name()
                .chars()
                .filter(|&it| it.is_ascii_alphanumeric() || it == '_')
                .take(64)
                .collect();
            let stem = format!("{plain}-{index}");
            for (name, bytes) in result.witness_files(&stem) {
                Output::to(&directory.join(name)).write(|out| out.write_all(&bytes))?;
            }
            add("launch", Some(path(&directory.join(stem + ".toml"))));
        } else {
            let launch = &self.launch;
            add("launch", launch.launch.as_deref().map(path));
            for (option, sizes) in
                [("global", &launch.global), ("local", &launch.local), ("offset", &launch.offset)]
            {
                add(
                    option,
                    sizes
                        .as_ref()
                        .map(|it| it.iter().map(u64::to_string).collect::<Vec<_>>().join(",")),
                );
            }
            launch.arguments.iter().for_each(|argument| add("arg", Some(quoted(argument))));
            add("seed", launch.seed.map(|seed| seed.to_string()));
        }
        command.extend(
            [(self.passes, " --passes"), (self.exact, " --exact")]
                .iter()
                .filter(|it| it.0)
                .map(|it| it.1),
        );
        Ok(Some(command))
    }

    fn print(
        &self,
        out: &mut Sink,
        unit: &Unit,
        result: &Verification,
        reproduce: Option<&str>,
    ) -> io::Result<()> {
        let &Verification { verdict, route, coverage, launches, stored, left_out, .. } = result;
        let (name, arch, detail) = (unit.name(), unit.arch(), result.detail.as_deref());
        if self.json {
            let coverage = (coverage * 1e4).floor() / 1e4;
            return write_json_line(
                out,
                &VerdictRecord {
                    name,
                    arch,
                    verdict: verdict.to_string(),
                    route: route.map(|route| route.to_string()),
                    coverage,
                    launches,
                    stored,
                    left_out,
                    detail,
                    reproduce,
                },
            );
        }
        let verdict = painted(&format!("{verdict:<12}"), self.output.has_colour());
        write!(out, "{verdict} {} ({}", Escaped(name), Escaped(arch))?;
        route.iter().try_for_each(|route| write!(out, ", by {route}"))?;
        if launches > 0 {
            write!(out, ", {}", result.extent())?;
        }
        writeln!(out, ")")?;
        detail.iter().try_for_each(|detail| writeln!(out, "    {}", Escaped(detail)))?;
        reproduce
            .iter()
            .try_for_each(|command| writeln!(out, "    reproduce: {}", Escaped(command)))
    }
}
