//! What reaches the terminal: JSON that cannot steer it, colour, notes and progress.

use std::fmt;
use std::io::{self, IsTerminal, Write};

use anstream::stream::RawStream;
use anstream::{AutoStream, ColorChoice};
use clap::builder::styling::AnsiColor;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use unkern::text::{Escaped, is_unsafe};

/// Whether a stream is a terminal that takes colour, and `NO_COLOR` does not forbid it.
pub fn has_colour(stream: &impl RawStream) -> bool {
    AutoStream::choice(stream) != ColorChoice::Never
}

/// A word in the colour of its meaning, if `is_coloured`.
pub fn painted(word: &str, is_coloured: bool) -> String {
    let colour = match word.trim() {
        _ if !is_coloured => return word.to_owned(),
        "error" | "differs" => AnsiColor::Red,
        "warning" | "inconclusive" | "same-ir" => AnsiColor::Yellow,
        "same" => AnsiColor::Green,
        _ => AnsiColor::Cyan,
    };
    let style = colour.on_default().bold();
    format!("{style}{word}{style:#}")
}

/// Writes one line of JSON Lines.
pub fn write_json_line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    value.serialize(&mut serde_json::Serializer::with_formatter(&mut *out, EscapingFormatter))?;
    out.write_all(b"\n")
}

/// Also escapes the control codes that JSON allows in a string.
struct EscapingFormatter;

impl serde_json::ser::Formatter for EscapingFormatter {
    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        out: &mut W,
        fragment: &str,
    ) -> io::Result<()> {
        if fragment.bytes().all(|byte| byte < 0x7f) {
            return out.write_all(fragment.as_bytes());
        }
        fragment.chars().try_for_each(|character| {
            if is_unsafe(character) {
                write!(out, "\\u{:04x}", u32::from(character))
            } else {
                write!(out, "{character}")
            }
        })
    }
}

/// Prints a line such as `warning: ...` on standard error.
pub fn remark(kind: &str, message: impl fmt::Display) {
    let kind = painted(kind, has_colour(&io::stderr()));
    let _ = writeln!(io::stderr(), "{kind}: {}", Escaped(&message.to_string()));
}

/// A word as a shell takes it.
pub fn quoted(word: &str) -> String {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_./=,:+@".contains(letter);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.to_owned()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

/// A bar on standard error, if that is a terminal and the work lasts. It is gone once dropped.
pub struct Progress(ProgressBar);

impl Progress {
    pub fn new(count: usize, unit: &'static str) -> Self {
        let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} {msg}, {eta} left");
        let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::hidden().with_style(style).with_message(unit);
        bar.set_length(count as u64);
        Self(bar)
    }

    pub fn step(&self) {
        if self.0.is_hidden() && self.0.elapsed().as_millis() > 500 && io::stderr().is_terminal() {
            self.0.set_draw_target(indicatif::ProgressDrawTarget::stderr());
        }
        self.0.inc(1);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
