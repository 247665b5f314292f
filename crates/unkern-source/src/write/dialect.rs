//! The two languages, and the words in which they differ.

use std::borrow::Cow;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Dialect {
    #[default]
    OpenCl,
    C,
}

/// The tree has OpenCL's words, whose types have fixed sizes. These are C's for the same.
const C_WORDS: [(&str, &str); 16] = [
    ("char", "int8_t"),
    ("uchar", "uint8_t"),
    ("short", "int16_t"),
    ("ushort", "uint16_t"),
    ("uint", "uint32_t"),
    ("long", "int64_t"),
    ("ulong", "uint64_t"),
    ("int128", "__int128"),
    ("uint128", "__uint128_t"),
    ("INT_MIN", "INT32_MIN"),
    ("LONG_MIN", "INT64_MIN"),
    ("isnan", "__builtin_isnan"),
    ("isinf", "__builtin_isinf"),
    ("isfinite", "__builtin_isfinite"),
    ("isunordered", "__builtin_isunordered"),
    ("islessgreater", "__builtin_islessgreater"),
];

pub(super) fn is_respelled(word: &str) -> bool {
    C_WORDS.iter().any(|it| it.0 == word)
}

pub(super) fn is_gap(letter: char) -> bool {
    !letter.is_ascii_alphanumeric() && letter != '_'
}

impl Dialect {
    /// A type, a literal or a helper's text in this language.
    pub fn spell(self, text: &str) -> Cow<'_, str> {
        if self == Self::OpenCl || text.starts_with('"') {
            return text.into();
        }
        let respell = |piece: &str| {
            let (word, gap) = piece.split_at(piece.trim_end_matches(is_gap).len());
            // A `long` may have only 32 bits.
            let longer = if word.starts_with(|it: char| it.is_ascii_digit()) && word.ends_with('l')
            {
                "l"
            } else {
                ""
            };
            format!(
                "{}{longer}{gap}",
                C_WORDS.iter().find(|it| it.0 == word).map_or(word, |it| it.1)
            )
        };
        text.split_inclusive(is_gap).map(respell).collect()
    }
}
