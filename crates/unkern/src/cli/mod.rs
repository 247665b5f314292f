//! The command line: one file for each command, beside the pieces that they share.

mod assembly;
mod decompile;
mod disasm;
mod extract;
mod failure;
mod input;
mod job;
mod launch;
mod lift;
mod list;
mod llvm;
mod mutate;
mod output;
mod pipeline;
mod power;
mod program;
mod replay;
mod run;
mod select;
mod shrink;
mod spirv;
mod text;
mod trace;
mod verify;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use failure::Status;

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
    Mutate(mutate::Mutate),
    Replay(replay::Replay),
    Shrink(shrink::Shrink),
    Power(Box<power::Power>),
    #[command(name = unkern::verify::WORKER_COMMAND, hide = true)]
    Worker(verify::Worker),
}

pub fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::List(command) => command.run(),
        Command::Extract(command) => command.run(),
        Command::Disasm(command) => command.run(),
        Command::Lift(command) => command.run(),
        Command::Decompile(command) => command.run(),
        Command::Run(command) => command.run(),
        Command::Verify(command) => command.run(),
        Command::Mutate(command) => command.run(),
        Command::Replay(command) => command.run(),
        Command::Shrink(command) => command.run(),
        Command::Power(command) => command.run(),
        Command::Worker(command) => command.run(),
    };
    let status: Status = result.unwrap_or_else(|failure| failure.report());
    ExitCode::from(status.code())
}
