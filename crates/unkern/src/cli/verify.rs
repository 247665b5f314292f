//! `unkern verify`: runs each kernel and its source on the same inputs, and compares.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use unkern::interp::wave::Settings;
use unkern::ir::{self, Keyword};
use unkern::launch::to_files;
use unkern::passes;
use unkern::verify::{self, Options, OwnSource, Report, Route, Verdict};

use super::failure::{Failure, Status};
use super::input::Input;
use super::launch::{LaunchOptions, Launches, narrow};
use super::output::{Output, Sink};
use super::pipeline::in_parallel;
use super::select::Selection;
use super::text::{Escaped, write_json_line};

const INSTALL_HINT: &str = "to run the source text, install an OpenCL driver such as PoCL; \
    for code that crosses lanes, install clang and ROCm's device libraries";

/// Run each kernel and its decompiled source on the same inputs, and compare the results
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  unkern verify examples/saxpy.hsaco
  unkern verify examples/saxpy.hsaco --source examples/saxpy.cl --launch examples/saxpy.toml

Without a launch, the inputs are invented.
Exit status: 0 all the same, 1 bad input, 2 usage, 3 not all are known to be the same, 4 one differs.")]
pub struct Verify {
    /// A code object, SPIR-V, LLVM IR or IR text, or - for standard input
    file: PathBuf,
    #[command(flatten)]
    selection: Selection,
    /// Check this OpenCL C in place of the decompiler's
    #[arg(long, value_name = "FILE")]
    source: Option<PathBuf>,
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
    #[arg(long, value_name = "NUMBER", default_value_t = Settings::default().step_limit)]
    max_steps: u64,
    /// Write the inputs that show a difference into this directory, as a launch file
    #[arg(long, value_name = "DIRECTORY")]
    keep: Option<PathBuf>,
    /// Print JSON Lines with name, arch, verdict, route, coverage, launches, detail and reproduce
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
pub struct Worker {
    directory: PathBuf,
}

impl Worker {
    pub fn run(&self) -> Result<Status, Failure> {
        verify::serve(&self.directory)
            .map_err(|error| Failure::in_file(self.directory.display(), error))?;
        Ok(Status::Done)
    }
}

fn route(name: &str) -> Result<Route, String> {
    Route::from_name(name).ok_or_else(|| "the routes are opencl, clang and ir".to_owned())
}

struct Checked {
    name: String,
    arch: String,
    /// The number of its code object, if the file has several.
    object: Option<usize>,
    report: Report,
}

#[derive(Serialize)]
struct Record<'a> {
    name: &'a str,
    arch: &'a str,
    verdict: &'a str,
    route: Option<&'a str>,
    coverage: f64,
    launches: usize,
    detail: Option<&'a str>,
    reproduce: Option<&'a str>,
}

/// A word as a shell takes it.
fn quoted(word: &str) -> String {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "_-+./,:=".contains(letter);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

impl Verify {
    pub fn run(&self) -> Result<Status, Failure> {
        let input = Input::read(&self.file)?;
        let launches = self.launch.is_given().then(|| self.launch.read()).transpose()?;
        let options = self.options()?;
        let check = |module: &ir::Module, entry: usize, object| {
            let function = &module.functions[entry];
            let realise = |launches: &Launches| {
                let inputs = launches.specs.iter().map(|spec| spec.realise(function));
                inputs
                    .collect::<Result<_, _>>()
                    .map_err(|error| Failure::in_file(&launches.name, error))
            };
            let report = verify::verify(
                module,
                entry,
                launches.as_ref().map(realise).transpose()?,
                &options,
            );
            Ok(Checked { name: function.name.clone(), arch: module.target.clone(), object, report })
        };
        let wanted = launches.as_ref().and_then(Launches::kernel);
        let checked = match input.ir()? {
            Some(modules) => {
                let modules =
                    super::pipeline::runnable(&input, self.selection.ir_modules(&input, modules)?)?;
                let functions = modules.iter().flat_map(|module| {
                    (0..module.functions.len()).map(move |index| (module, index))
                });
                let kernels =
                    functions.filter(|it| it.0.functions[it.1].kernel.is_some()).collect();
                in_parallel(
                    narrow(kernels, |it| &it.0.functions[it.1].name, wanted),
                    |(module, entry)| check(module, entry, None),
                )
            }
            None => {
                let modules = self.selection.modules(&input)?;
                let kernels = modules
                    .iter()
                    .flat_map(|module| self.selection.kernels(module).map(move |it| (module, it)));
                in_parallel(
                    narrow(kernels.collect(), |it| &it.1.name, wanted),
                    |(module, kernel)| {
                        check(
                            &unkern::lift(module, kernel).map_err(|error| input.failure(error))?,
                            0,
                            Some(module.index).filter(|&index| index > 0 || modules.len() > 1),
                        )
                    },
                )
            }
        }?;
        if checked.is_empty() {
            return Err(input.failure("the file has no kernels"));
        }
        let reproduce = |(index, checked)| self.reproduction(&input, index, checked);
        let commands = checked.iter().enumerate().map(reproduce).collect::<Result<Vec<_>, _>>()?;
        self.output.write(&input, |out| {
            checked
                .iter()
                .zip(&commands)
                .try_for_each(|(it, command)| self.print(out, it, command.as_deref()))
        })?;
        let any = |verdict| checked.iter().any(|checked| checked.report.verdict == verdict);
        let found_no_route =
            |it: &Checked| it.report.route.is_none() && it.report.launches > 0 && !self.passes;
        if self.route.is_none() && (any(Verdict::SameIr) || checked.iter().any(found_no_route)) {
            let _ = writeln!(io::stderr(), "help: {INSTALL_HINT}");
        }
        Ok(match (any(Verdict::Differs), any(Verdict::SameIr) || any(Verdict::Inconclusive)) {
            (true, _) => Status::Difference,
            (_, true) => Status::Partial,
            _ => Status::Done,
        })
    }

    fn options(&self) -> Result<Options, Failure> {
        let read = |path: &Path| {
            let text = unkern::text::decode(&Input::read(path)?.bytes).into_owned();
            let whole = std::path::absolute(path).unwrap_or_default();
            Ok(OwnSource { text, directory: whole.parent().unwrap_or(Path::new(".")).to_owned() })
        };
        if self.source.is_some() && self.route == Some(Route::Ir) {
            return Err(Failure::usage("--route ir cannot run the text that --source names"));
        }
        Ok(Options {
            source: self.source.as_deref().map(read).transpose()?,
            routes: self.route.map_or(Route::ALL.to_vec(), |route| vec![route]),
            passes: passes::Options { exact: self.exact, ..passes::Options::default() },
            by_stage: self.passes,
            seed: self.launch.seed.unwrap_or(0),
            step_limit: self.max_steps,
            worker: std::env::current_exe().unwrap_or_else(|_| "unkern".into()),
        })
    }

    /// The command that shows a difference again. With `--keep`, writes the launch that it names.
    fn reproduction(
        &self,
        input: &Input,
        index: usize,
        checked: &Checked,
    ) -> Result<Option<String>, Failure> {
        let Some(witness) = &checked.report.witness else { return Ok(None) };
        let path = |path: &Path| quoted(&path.display().to_string());
        let kernel = quoted(&glob::Pattern::escape(&checked.name));
        let mut command = format!(
            "unkern verify {} --kernel {kernel} --arch {}",
            path(&self.file),
            quoted(&checked.arch)
        );
        let mut add = |option: &str, value: Option<String>| {
            command.extend(value.map(|it| format!(" --{option} {it}")))
        };
        add("object", checked.object.map(|number| number.to_string()));
        add("source", self.source.as_deref().map(path));
        add(
            "route",
            checked.report.route.filter(|_| !self.passes).map(|route| route.name().to_owned()),
        );
        if let Some(directory) = &self.keep {
            std::fs::create_dir_all(directory)
                .map_err(|error| Failure::io(directory.display(), "create", &error))?;
            let plain: String = checked
                .name
                .chars()
                .filter(|&it| it.is_ascii_alphanumeric() || it == '_')
                .take(64)
                .collect();
            let stem = format!("{plain}-{index}");
            for (name, bytes) in to_files(witness, &checked.name, &stem) {
                Output::to(&directory.join(name)).write(input, |out| out.write_all(&bytes))?;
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

    fn print(&self, out: &mut Sink, checked: &Checked, reproduce: Option<&str>) -> io::Result<()> {
        let Checked { name, arch, report: Report { coverage, launches, .. }, .. } = checked;
        let (verdict, route) =
            (checked.report.verdict.name(), checked.report.route.map(Route::name));
        let detail = checked.report.detail.as_deref();
        if self.json {
            let coverage = (coverage * 1e4).floor() / 1e4;
            return write_json_line(
                out,
                &Record {
                    name,
                    arch,
                    verdict,
                    route,
                    coverage,
                    launches: *launches,
                    detail,
                    reproduce,
                },
            );
        }
        write!(out, "{verdict:<12} {} ({}", Escaped(name), Escaped(arch))?;
        route.iter().try_for_each(|route| write!(out, ", by {route}"))?;
        if *launches > 0 {
            let plural = if *launches == 1 { "" } else { "es" };
            write!(out, ", {launches} launch{plural}, {}% of blocks", (100.0 * coverage).floor())?;
        }
        writeln!(out, ")")?;
        detail.iter().try_for_each(|detail| writeln!(out, "    {}", Escaped(detail)))?;
        reproduce
            .iter()
            .try_for_each(|command| writeln!(out, "    reproduce: {}", Escaped(command)))
    }
}
