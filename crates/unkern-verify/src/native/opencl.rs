//! Runs source on an installed OpenCL driver, in a process of its own.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use super::confine::{Confinement, Role, drivers, installation};
use super::process::{self, scratch_failure};
use super::scratch::Scratch;
use super::worker::{self, Job};
use crate::{Failure, Reference, Runs, Text, WORKER_COMMAND};

const BUILD_TIME: Duration = Duration::from_secs(300);
/// For one launch, which drivers may compile further code for. The binary's steps add to it.
const LAUNCH_TIME: Duration = Duration::from_secs(60);

/// Whether the text asks for the waves or the instructions of an AMD GPU, which no other device has.
pub fn needs_waves(code: &str) -> bool {
    let words = |line| str::split(line, |letter: char| !letter.is_alphanumeric() && letter != '_');
    let mut words = code.lines().flat_map(|line| words(line.split("//").next().unwrap_or(line)));
    let has_vector_operand = code.contains("__asm__") && code.contains("v\"(");
    has_vector_operand
        || words.any(|word| word.starts_with("__builtin_amdgcn_") || word.contains("sub_group_"))
}

pub fn run(text: &Text, reference: &Reference, worker: &Path) -> Result<Runs, Failure> {
    let scratch = Scratch::new().map_err(scratch_failure)?;
    let directory = scratch.path();
    worker::put(directory, worker::JOB, &Job::new(text, reference)).map_err(scratch_failure)?;
    let mut command = Command::new(worker);
    command.arg(WORKER_COMMAND).arg(directory);
    // The worker includes from its current directory, as not all drivers take a quoted path.
    command.current_dir(text.directory.filter(|it| it.is_dir()).unwrap_or(directory));
    // PoCL would otherwise compile the kernel again for each size of group.
    if std::env::var_os("POCL_WORK_GROUP_SPECIALIZATION").is_none() {
        command.env("POCL_WORK_GROUP_SPECIALIZATION", "0");
    }
    // A cache outside would let one input leave code for the next.
    command.env("POCL_CACHE_DIR", directory);
    let steps = reference.cases.iter().map(|case| case.statistics.steps).sum();
    let allowed = LAUNCH_TIME + Duration::from_micros(steps);
    let mut built: Option<Instant> = None;
    let is_late = |elapsed| {
        built = built.or_else(|| directory.join(worker::BUILT).exists().then(Instant::now));
        built.map_or(elapsed > BUILD_TIME, |built| built.elapsed() > allowed)
    };
    let cannot_start = |error| {
        Failure::Incapable(format!("cannot start {} for OpenCL: {error}", worker.display()))
    };
    let cores = std::thread::available_parallelism().map_or(1, |it| it.get() as u64);
    let bounds = Confinement {
        role: Role::Driver,
        scratch: directory,
        readable: [installation(worker), drivers(), text.included()].concat(),
        processor_seconds: (BUILD_TIME + allowed).as_secs() * cores,
    };
    let stdout = std::fs::File::create(directory.join(worker::PRINTED)).map_err(scratch_failure)?;
    let ended =
        process::run(&mut command, &bounds, stdout.into(), is_late).map_err(cannot_start)?;
    let end =
        ended.status.map_or("took too long".to_owned(), |status| format!("crashed ({status})"));
    let built: Option<Result<(), Failure>> = worker::take(directory, worker::BUILT);
    built.unwrap_or_else(|| {
        Err(Failure::Incapable(format!(
            "the OpenCL driver {end} before it had compiled the source"
        )))
    })?;
    let mut runs: Runs = (0..reference.cases.len())
        .map_while(|case| worker::take(directory, &case.to_string()))
        .collect();
    if let Some(Err(failure @ Failure::Incapable(_))) = runs.last() {
        return Err(failure.clone());
    }
    if runs.len() < reference.cases.len() {
        // Drivers abort when their own compiler fails; a stray access is a segmentation fault.
        if ended.status.is_some_and(is_abort) {
            return Err(Failure::Incapable(format!(
                "the OpenCL driver {end}: {}",
                process::first_error(&ended.log)
            )));
        }
        let failure =
            if ended.status.is_some() { Failure::Misbehaved } else { Failure::Inconclusive };
        runs.resize(reference.cases.len(), Err(failure(format!("the source {end}"))));
    }
    Ok(runs)
}

#[cfg(unix)]
fn is_abort(status: std::process::ExitStatus) -> bool {
    const SIGABRT: i32 = 6;
    std::os::unix::process::ExitStatusExt::signal(&status).is_none_or(|signal| signal == SIGABRT)
}

#[cfg(not(unix))]
fn is_abort(status: std::process::ExitStatus) -> bool {
    status.code() == Some(3)
}
