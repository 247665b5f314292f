//! Exit statuses, and errors in the form `error: FILE: place: cause`.

use std::fmt::Display;
use std::io::{self, Write};

use crate::terminal::remark;
use unkern::text::Escaped;
use unkern::{Error, ErrorKind, Frame};

/// A backtrace shows this many frames at each end.
const SHOWN_FRAMES: usize = 12;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Status {
    Done,
    BadInput,
    Usage,
    Partial,
    Difference,
    StepLimit,
    Trap,
    /// That of a program which has been run.
    Own(u8),
}

impl Status {
    pub fn code(self) -> u8 {
        match self {
            Self::Done => 0,
            Self::BadInput => 1,
            Self::Usage => 2,
            Self::Partial => 3,
            Self::Difference => 4,
            Self::StepLimit => 124,
            Self::Trap => 134,
            Self::Own(status) => status,
        }
    }
}

/// What stops a command.
#[derive(Debug)]
pub struct Failure {
    status: Status,
    message: String,
    /// Lines under the message, which are already safe to print.
    details: String,
    help: Option<String>,
}

impl Failure {
    /// A file cannot be read, understood or written. `cause` starts with the place, if there is one.
    pub fn in_file(file: impl Display, cause: impl Display) -> Self {
        Self::usage(format_args!("{file}: {cause}")).with_status(Status::BadInput)
    }

    /// An error of the library, which this file has caused.
    pub fn of(file: impl Display, error: &Error) -> Self {
        let cause = error.cause();
        let mut failure = match (error.position(), error.kind()) {
            (Some((line, column)), _) => {
                Self::in_file(format_args!("{file}:{line}:{column}"), cause)
            }
            // These are not about the file.
            (_, ErrorKind::Usage | ErrorKind::Io) => Self::usage(cause),
            _ => Self::in_file(file, cause),
        };
        failure.status =
            if error.kind() == ErrorKind::Usage { Status::Usage } else { Status::BadInput };
        failure.details = match error.excerpt().zip(error.position()) {
            Some(((line, marked), (number, _))) => crate::excerpt::render(line, number, marked),
            None => backtrace(error.backtrace()),
        };
        failure.with_help_of(error)
    }

    pub fn io(file: impl Display, action: &str, error: &io::Error) -> Self {
        Self::in_file(file, format_args!("cannot {action}: {error}"))
    }

    pub fn usage(message: impl Display) -> Self {
        Self {
            status: Status::Usage,
            message: message.to_string(),
            details: String::new(),
            help: None,
        }
    }

    pub fn with_status(self, status: Status) -> Self {
        Self { status, ..self }
    }

    pub fn with_help(self, help: impl Display) -> Self {
        Self { help: Some(help.to_string()), ..self }
    }

    pub fn with_help_of(self, error: &Error) -> Self {
        Self { help: error.help().map(str::to_owned).or(self.help), ..self }
    }

    /// Gives the status and the help for what has ended a run.
    pub fn of_run(self, kind: ErrorKind) -> Self {
        match kind {
            ErrorKind::StepLimit => {
                self.with_status(Status::StepLimit).with_help("--max-steps raises the limit")
            }
            ErrorKind::Unsupported => self.with_status(Status::Partial),
            ErrorKind::Fault => self.with_status(Status::Trap),
            _ => self,
        }
    }

    /// Prints the failure on standard error.
    pub fn report(&self) -> Status {
        remark("error", &self.message);
        // If standard error is closed, the status is all that is left to say it with.
        let _ = io::stderr().write_all(self.details.as_bytes());
        self.help.iter().for_each(|help| remark(" help", help));
        self.status
    }
}

fn backtrace(frames: &[Frame]) -> String {
    let lines = |frames: &[Frame]| -> String {
        frames.iter().map(|frame| format!("  {}\n", Escaped(&frame.to_string()))).collect()
    };
    match frames.len().checked_sub(2 * SHOWN_FRAMES) {
        Some(hidden @ 2..) => {
            let (inner, outer) = (&frames[..SHOWN_FRAMES], &frames[SHOWN_FRAMES + hidden..]);
            format!("{}  ... {hidden} more calls\n{}", lines(inner), lines(outer))
        }
        _ => lines(frames),
    }
}

/// For a call of the library that takes a closure of the command's: either of them may fail.
pub enum Either {
    Library(Error),
    Command(Failure),
}

impl From<Error> for Either {
    fn from(error: Error) -> Self {
        Self::Library(error)
    }
}

impl From<Failure> for Either {
    fn from(failure: Failure) -> Self {
        Self::Command(failure)
    }
}

impl Either {
    pub fn blame(self, input: &crate::input::Input) -> Failure {
        match self {
            Self::Library(error) => input.error(error),
            Self::Command(failure) => failure,
        }
    }
}
