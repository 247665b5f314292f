//! Reads text files as editors save them.

use std::borrow::Cow;

use unkern_container::{Format, identify};

/// The text of a file in UTF-8 or UTF-16, without a byte order mark. Bytes that are neither become
/// replacement characters, which can stand in a comment.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let wide = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = rest.as_chunks().0.iter().copied().map(unit).collect();
        Cow::Owned(String::from_utf16_lossy(&units))
    };
    match bytes {
        [0xef, 0xbb, 0xbf, rest @ ..] => String::from_utf8_lossy(rest),
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes),
        [1..=255, 0, 1..=255, 0, ..] => wide(bytes, u16::from_le_bytes),
        [0, 1..=255, 0, 1..=255, ..] => wide(bytes, u16::from_be_bytes),
        _ => String::from_utf8_lossy(bytes),
    }
}

/// Whether a file may be text, in any encoding that [`decode`] reads. Only its start is looked at.
pub fn is_text(bytes: &[u8]) -> bool {
    let head = decode(&bytes[..bytes.len().min(512)]);
    // An export may leave a stray zero byte.
    matches!(identify(bytes), Format::Text | Format::LlvmText | Format::Unknown)
        && head.matches('\0').count() < 4
}
