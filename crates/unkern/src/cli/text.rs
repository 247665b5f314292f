//! Prints text from an input so that it cannot steer the terminal.

use std::fmt::{self, Write as _};
use std::io::{self, Write};

use serde::Serialize;

/// Control codes, line separators and the marks that reorder text.
fn is_unsafe(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Displays text with its control codes as escapes.
pub struct Escaped<'a>(pub &'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| {
            if is_unsafe(character) {
                write!(f, "{}", character.escape_default())
            } else {
                f.write_char(character)
            }
        })
    }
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
