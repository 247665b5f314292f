//! The one error type of the library.

use std::fmt::{self, Display};
use std::io;
use std::ops::Range;

use unkern_interp::program::Location;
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
    /// A stream cannot be written, or another program cannot be run.
    Io,
}

/// Why a call failed. It displays as the place, if there is one, and the cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    pub(crate) cause: String,
    details: Box<Details>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Details {
    help: Option<String>,
    input: usize,
    position: Option<(usize, usize)>,
    excerpt: Option<(String, Range<usize>)>,
    backtrace: Vec<Frame>,
    io_kind: Option<io::ErrorKind>,
}

/// A call that was under way when a program stopped.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Frame {
    /// Its symbol.
    pub function: String,
    /// The source file. It is empty without debug info.
    pub file: String,
    /// Counted from 1. It is 0 without debug info.
    pub line: u32,
}

impl Error {
    /// What sort of thing went wrong. The wording of the message may change between releases.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What went wrong, without its position or its frame.
    pub fn cause(&self) -> &str {
        &self.cause
    }

    /// What a person can do about it.
    pub fn help(&self) -> Option<&str> {
        self.details.help.as_deref()
    }

    /// Which input is at fault, for a call that has several, such as [`File::link`](crate::File::link); else 0.
    pub fn input(&self) -> usize {
        self.details.input
    }

    /// The line and the column in a text, both counted from 1.
    pub fn position(&self) -> Option<(usize, usize)> {
        self.details.position
    }

    /// The text of that line, and the bytes of it that are at fault.
    pub fn excerpt(&self) -> Option<(&str, Range<usize>)> {
        self.details.excerpt.as_ref().map(|(line, marked)| (&**line, marked.clone()))
    }

    /// The calls that a program was in, innermost first.
    pub fn backtrace(&self) -> &[Frame] {
        &self.details.backtrace
    }

    pub(crate) fn new(kind: ErrorKind, cause: impl Display) -> Self {
        Self { kind, cause: cause.to_string(), details: Box::default() }
    }

    pub(crate) fn still_running(steps: u64) -> Self {
        Self::new(ErrorKind::StepLimit, format_args!("still running after {steps} steps"))
    }

    /// There is no candidate for a run, or there are several.
    pub(crate) fn not_one<'a>(names: impl ExactSizeIterator<Item = &'a str>) -> Self {
        if names.len() == 0 {
            return Self::no_kernels();
        }
        let error =
            Self::new(ErrorKind::Usage, format_args!("there are {} kernels to run", names.len()));
        let names: Vec<&str> = names.take(20).collect();
        error.with_help(format_args!("choose with --kernel or --object: {}", names.join(", ")))
    }

    pub(crate) fn no_kernels() -> Self {
        Self::new(ErrorKind::NotFound, "the file has no kernels")
    }

    pub(crate) fn with_help(mut self, help: impl Display) -> Self {
        self.details.help = Some(help.to_string());
        self
    }

    pub(crate) fn in_input(mut self, input: usize) -> Self {
        self.details.input = input;
        self
    }

    pub(crate) fn at(mut self, line: usize, column: usize) -> Self {
        self.details.position = Some((line, column));
        self
    }

    /// At some bytes of a text.
    pub(crate) fn at_span(mut self, text: &str, span: Range<usize>) -> Self {
        let (before, rest) = text.split_at(text.floor_char_boundary(span.start));
        let head = before.rsplit('\n').next().unwrap_or("");
        let tail = rest.split('\n').next().unwrap_or("");
        let marked = head.len()..head.len() + tail.floor_char_boundary(span.len());
        self.details.excerpt = Some((format!("{head}{tail}"), marked));
        self.at(1 + before.matches('\n').count(), 1 + head.chars().count())
    }

    pub(crate) fn with_backtrace(mut self, backtrace: &[Location]) -> Self {
        let frame = |&Location { function, file, line }| Frame {
            function: function.to_owned(),
            file: file.to_owned(),
            line,
        };
        self.details.backtrace = backtrace.iter().map(frame).collect();
        if self.cause.starts_with("a call to `") {
            self.with_help("link the file that defines it, or name it with --input or --output")
        } else if !backtrace.is_empty() && backtrace.iter().all(|it| it.line == 0) {
            self.with_help("compile with -g to see source lines")
        } else {
            self
        }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.position().iter().try_for_each(|(line, column)| write!(f, "{line}:{column}: "))?;
        f.write_str(&self.cause)?;
        self.backtrace().first().map_or(Ok(()), |frame| write!(f, ", {frame}"))
    }
}

/// Such as `in total at list.c:27`.
impl Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.line {
            0 => write!(f, "in {}", self.function),
            line => write!(f, "in {} at {}:{line}", self.function, self.file),
        }
    }
}

impl std::error::Error for Error {}

#[doc(hidden)]
impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        let kind = match fault.cause {
            Cause::BadLaunch(_) => ErrorKind::Invalid,
            Cause::StepLimit(_) => ErrorKind::StepLimit,
            Cause::Unsupported(_) => ErrorKind::Unsupported,
            _ => ErrorKind::Fault,
        };
        Self::new(kind, fault)
    }
}

impl From<io::Error> for Error {
    fn from(cause: io::Error) -> Self {
        let mut error = Self::new(ErrorKind::Io, &cause);
        error.details.io_kind = Some(cause.kind());
        error
    }
}

/// An error of a stream gets its kind back.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        Self::new(error.details.io_kind.unwrap_or(io::ErrorKind::Other), error)
    }
}
