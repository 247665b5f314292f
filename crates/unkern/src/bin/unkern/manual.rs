//! `unkern completions` and `unkern man`: the commands, described for a shell and for `man`.

use std::io::Write;
use std::path::PathBuf;

use clap::CommandFactory;
use clap_complete::Shell;

use crate::Cli;
use crate::failure::{Failure, Status};
use crate::output::{Folder, Output};

/// Print the script that completes commands and options in a shell
#[derive(clap::Args)]
#[command(after_help = "Example:\n  unkern completions bash -o unkern.bash")]
pub struct Completions {
    shell: Shell,
    #[command(flatten)]
    output: Output,
}

/// Write a man page for each command
#[derive(clap::Args)]
#[command(after_help = "Example:\n  unkern man -o man/man1")]
pub struct Man {
    /// The folder to write to; it is made if need be
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
}

/// The commands that are meant for people.
fn visible() -> clap::Command {
    let all = Cli::command();
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let about = all.get_about().cloned().unwrap_or_default();
    let top = clap::Command::new("unkern").version(env!("CARGO_PKG_VERSION")).about(about);
    top.after_help(crate::AFTER_HELP).subcommand_required(true).subcommands(shown)
}

impl Completions {
    pub fn run(&self) -> Result<Status, Failure> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut visible(), "unkern", &mut script);
        self.output.write(|out| out.write_all(&script)).map(|()| Status::Done)
    }
}

impl Man {
    pub fn run(&self) -> Result<Status, Failure> {
        let (folder, mut top) = (Folder::create(&self.output)?, visible());
        top = top.disable_help_subcommand(true);
        top.build();
        for command in [&top].into_iter().chain(top.get_subcommands()) {
            let page = clap_mangen::Man::new(command.clone());
            let page = page.source(concat!("unkern ", env!("CARGO_PKG_VERSION")));
            let mut text = Vec::new();
            page.render(&mut text).expect("a vector takes any bytes");
            // The generator has no name for this section.
            let text = String::from_utf8_lossy(&text).replace(".SH EXTRA\n", ".SH USE\n");
            folder.write(&page.get_filename(), text.as_bytes())?;
        }
        Ok(Status::Done)
    }
}
