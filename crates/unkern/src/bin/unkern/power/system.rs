//! The options that describe a system that loses power.

use std::path::PathBuf;

use unkern::power::System;

use crate::failure::Failure;
use crate::input::Input;

#[derive(clap::Args)]
#[command(next_help_heading = "Power failures")]
pub struct SystemOptions {
    /// The regions in non-volatile memory, from globals,stack,heap
    #[arg(long, value_name = "LIST")]
    nvm: Option<String>,
    /// The regions that a checkpoint saves even though they are non-volatile
    #[arg(long, value_name = "LIST")]
    restore: Option<String>,
    /// Where the variables of a section lie; may be repeated
    #[arg(long, value_name = "NAME=nvm|sram")]
    section: Vec<String>,
    /// The function whose calls are checkpoints [default: checkpoint]
    #[arg(long, value_name = "NAME")]
    checkpoint: Option<String>,
    /// A checkpoint may precede any step
    #[arg(long)]
    dynamic: bool,
    /// With --dynamic, the most steps that power lasts after a checkpoint
    #[arg(long, value_name = "N")]
    depth: Option<u64>,
    /// A preset: mementos, dino, ratchet, hibernus or quickrecall
    #[arg(long, value_name = "NAME")]
    system: Option<String>,
    /// Calls of NAME return these numbers in turn; may be repeated
    #[arg(long, value_name = "NAME=V,...")]
    input: Vec<String>,
    /// This input's samples must be fresh when they are used; may be repeated
    #[arg(long, value_name = "NAME")]
    most_recent: Vec<String>,
    /// This input's samples must be saved before they are used; may be repeated
    #[arg(long, value_name = "NAME")]
    long_term: Vec<String>,
    /// The steps that one charge lasts
    #[arg(long, value_name = "N")]
    budget: Option<u64>,
    /// Call `void NAME(void)` after each resume
    #[arg(long, value_name = "NAME")]
    on_restore: Option<String>,
    /// A TOML file whose keys are the names of these options; flags win
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

impl SystemOptions {
    /// What these flags say. Each command has flags of its own for the rest.
    pub fn given(&self) -> System {
        let mut system = System::default();
        system.nvm = self.nvm.clone();
        system.restore = self.restore.clone();
        system.section = self.section.clone();
        system.checkpoint = self.checkpoint.clone();
        system.dynamic = self.dynamic;
        system.depth = self.depth;
        system.system = self.system.clone();
        system.input = self.input.clone();
        system.most_recent = self.most_recent.clone();
        system.long_term = self.long_term.clone();
        system.budget = self.budget;
        system.on_restore = self.on_restore.clone();
        system
    }

    /// Some settings, and under them those of the config file.
    pub fn over_config(&self, given: System) -> Result<System, Failure> {
        let mut config = System::default();
        if let Some(path) = &self.config {
            let (input, directory) = (Input::read(path)?, path.parent().unwrap_or(path));
            config = System::parse(&input.bytes, directory).map_err(|error| input.error(error))?;
        }
        given.over(config).map_err(|error| Failure::usage(&error).with_help_of(&error))
    }
}
