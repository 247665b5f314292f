//! The `unkern` command: one file for each subcommand, beside the pieces that they share.
//!
//! It only turns arguments into calls of the library's public API, and results into text and files.

mod allocator;
mod buffers;
mod decompile;
mod disasm;
mod ending;
mod excerpt;
mod extract;
mod failure;
mod input;
mod launch;
mod lift;
mod list;
mod manual;
mod mutate;
mod output;
mod pipeline;
mod power;
mod replay;
mod report;
mod run;
mod select;
mod shrink;
mod terminal;
mod verify;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use failure::{Failure, Status};

/// Turns compiled accelerator code back into source.
#[derive(Parser)]
#[command(name = "unkern", version, after_help = AFTER_HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

const AFTER_HELP: &str = "\
Example:
  unkern decompile examples/saxpy.hsaco

Exit status: 0 done, 1 bad input, 2 usage, 3 partly done, 4 found a bug or a difference.";

#[derive(Subcommand)]
enum Command {
    List(list::List),
    Extract(extract::Extract),
    Disasm(disasm::Disasm),
    Lift(lift::Lift),
    Decompile(decompile::Decompile),
    Run(Box<run::Run>),
    Verify(verify::Verify),
    Report(report::Report),
    Mutate(mutate::Mutate),
    Replay(replay::Replay),
    Shrink(shrink::Shrink),
    Power(Box<power::Power>),
    Completions(manual::Completions),
    Man(manual::Man),
    #[command(name = unkern::process::WORKER_COMMAND, hide = true)]
    Worker(verify::Worker),
}

fn main() -> ExitCode {
    ending::watch_signals();
    let result = unkern::process::with_quiet_panics(|| run(Cli::parse().command))
        .unwrap_or_else(|error| Err(Failure::in_file("unkern", &error).with_help_of(&error)));
    ending::yield_to_early_end();
    ExitCode::from(result.unwrap_or_else(|failure| failure.report()).code())
}

fn run(command: Command) -> Result<Status, Failure> {
    match command {
        Command::List(command) => command.run(),
        Command::Extract(command) => command.run(),
        Command::Disasm(command) => command.run(),
        Command::Lift(command) => command.run(),
        Command::Decompile(command) => command.run(),
        Command::Run(command) => command.run(),
        Command::Verify(command) => command.run(),
        Command::Report(command) => command.run(),
        Command::Mutate(command) => command.run(),
        Command::Replay(command) => command.run(),
        Command::Shrink(command) => command.run(),
        Command::Power(command) => command.run(),
        Command::Completions(command) => command.run(),
        Command::Man(command) => command.run(),
        Command::Worker(command) => command.run(),
    }
}
