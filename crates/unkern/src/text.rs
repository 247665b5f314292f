//! Text from an input: reading it as editors save it, and showing it without harm.

use std::borrow::Cow;
use std::fmt::{self, Write};

use unkern_container::{Format, identify};
use unkern_launch::Scalar;

use crate::error::{Error, ErrorKind, Result};

/// The text of a file, with `\n` for each line end. It is UTF-8, unless a byte-order mark says UTF-16.
/// Bytes that are neither become replacement characters, which can stand in a comment.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>> {
    refuse_unmarked(bytes).map(|()| lossy(bytes))
}

pub(crate) fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    match text.contains('\r') {
        true => text.replace("\r\n", "\n").replace('\r', "\n").into(),
        false => text,
    }
}

/// Without this, such a file would be refused for some syntax at its first zero.
pub(crate) fn refuse_unmarked(bytes: &[u8]) -> Result<()> {
    let is_letter = |pair: &[u8]| matches!(pair, [0, 9..=126] | [9..=126, 0]);
    if bytes.get(..16).is_some_and(|head| head.chunks(2).all(is_letter)) {
        let cause = "this seems to be UTF-16 without a byte-order mark";
        return Err(Error::new(ErrorKind::Invalid, cause).with_help("save it as UTF-8"));
    }
    Ok(())
}

/// Whether a file may be text. Only its start is looked at.
pub(crate) fn is_text(bytes: &[u8]) -> bool {
    // An export may leave a stray zero byte.
    matches!(identify(bytes), Format::Text | Format::LlvmText | Format::Unknown)
        && lossy(&bytes[..bytes.len().min(512)]).matches('\0').count() < 4
}

/// A size or an id in one to three dimensions, such as `256` or `32,16`.
pub fn parse_sizes(text: &str) -> Result<Vec<u64>> {
    unkern_launch::parse_sizes(text).map_err(|cause| Error::new(ErrorKind::Usage, cause))
}

/// An address of 32 bits, such as `0x8b000000`.
pub fn parse_address(text: &str) -> Result<u32> {
    let narrowed = |number| u32::try_from(number).map_err(|_| "an address has 32 bits".to_owned());
    Scalar::integer(text).and_then(narrowed).map_err(|cause| Error::new(ErrorKind::Usage, cause))
}

/// Whether a character can steer a terminal or mislead a reader: a control code, a line separator or a
/// mark that reorders text.
pub fn is_unsafe(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Displays text with each character that [`is_unsafe`] as an escape.
#[derive(Clone, Copy, Debug)]
pub struct Escaped<'a>(pub &'a str);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.bytes().all(|byte| (b' '..0x7f).contains(&byte)) {
            return f.write_str(self.0);
        }
        self.0.chars().try_for_each(|character| {
            if is_unsafe(character) {
                write!(f, "{}", character.escape_default())
            } else {
                f.write_char(character)
            }
        })
    }
}

/// Text between quotation marks, with escapes, as it can stand in a comment of C.
pub fn quoted(text: &str) -> impl fmt::Display {
    unkern_ir::text::quoted(text)
}

/// The first few distinct names.
pub(crate) fn summary(names: impl Iterator<Item = String>) -> String {
    const SHOWN: usize = 20;
    let mut names: Vec<_> = names.collect();
    names.sort();
    names.dedup();
    match names.split_at_checked(SHOWN) {
        Some((shown, rest @ [_, ..])) => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

/// A number with its noun, such as `2 launches`.
pub fn counted(count: usize, noun: &str) -> String {
    let ending = if noun.ends_with("ch") { "es" } else { "s" };
    format!("{count} {noun}{}", if count == 1 { "" } else { ending })
}
