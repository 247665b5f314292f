//! The one error type of the library.

use std::fmt::{self, Display};
use std::ops::Range;

use unkern_interp::{Cause, Fault};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// What sort of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The input may be sound, but unkern cannot do this with its format, processor or instructions.
    Unsupported,
    /// The input is damaged, or breaks a limit of its reader.
    Invalid,
    /// A unit has more code, or takes more work, than unkern allows.
    TooLarge,
    /// Nothing in the file matches the selection.
    NotFound,
    /// An option is wrong in itself, such as a pattern that is no glob.
    Usage,
    /// A launch cannot be read, or does not fit the kernel.
    Launch,
    /// The code that was run trapped, strayed from its memory or could not go on.
    Fault,
    /// The code was still running at the limit on steps.
    StepLimit,
    /// A bug in unkern.
    Internal,
}

/// Why a call failed. It displays as the place, if there is one, and the cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    pub(crate) cause: String,
    help: Option<String>,
    input: usize,
    position: Option<(usize, usize)>,
    /// The bytes at fault, in the decoded text.
    pub(crate) span: Option<Range<usize>>,
}

impl Error {
    /// What sort of thing went wrong. The wording of the message may change between releases.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What a person can do about it.
    pub fn help(&self) -> Option<&str> {
        self.help.as_deref()
    }

    /// Which of the inputs of [`File::link`](crate::File::link) is at fault; else 0.
    pub fn input(&self) -> usize {
        self.input
    }

    /// The line and the column in a text of IR, both counted from 1.
    pub fn position(&self) -> Option<(usize, usize)> {
        self.position
    }

    pub(crate) fn new(kind: ErrorKind, cause: impl Display) -> Self {
        Self { kind, cause: cause.to_string(), help: None, input: 0, position: None, span: None }
    }

    pub(crate) fn with_help(self, help: impl Display) -> Self {
        Self { help: Some(help.to_string()), ..self }
    }

    pub(crate) fn in_input(self, input: usize) -> Self {
        Self { input, ..self }
    }

    pub(crate) fn at(self, position: (usize, usize), span: Option<Range<usize>>) -> Self {
        Self { position: Some(position), span, ..self }
    }

    pub(crate) fn of_fault(fault: &Fault) -> Self {
        let kind = match fault.cause {
            Cause::BadLaunch(_) => ErrorKind::Invalid,
            Cause::StepLimit(_) => ErrorKind::StepLimit,
            Cause::Unsupported(_) => ErrorKind::Unsupported,
            _ => ErrorKind::Fault,
        };
        Self::new(kind, fault)
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.position.iter().try_for_each(|(line, column)| write!(f, "{line}:{column}: "))?;
        f.write_str(&self.cause)
    }
}

impl std::error::Error for Error {}
