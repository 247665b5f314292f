//! A kernel's `printf`: the buffer that it fills, and the formats that say what a record means.
//!
//! The buffer starts with the number of bytes in use and its own size, a dword each. Then come the
//! records: the id of a format, and the bytes of its arguments.

use crate::eval::{Datum, Machine, Trap};
use crate::{Bits, Module, Space};

/// Where the buffer lies in global memory.
pub const BUFFER: u64 = 0x00f1_7e57_0000_0000;
pub const BUFFER_BYTES: u32 = 4 << 20;
pub const HEADER_BYTES: u32 = 8;
/// The global that holds the formats, each as `id:count:size:…:text` and a zero. A module without
/// it has no buffer.
pub const FORMATS: &str = "printf formats";
/// The function that a typed module imports instead. Its buffer holds only records of [`TEXT`].
pub const FUNCTION: &str = "printf";
/// The id of a record that is finished text: a length in bytes, and those bytes.
pub const TEXT: u32 = u32::MAX;

#[derive(Clone, Debug, PartialEq)]
pub struct Format {
    pub id: u32,
    /// As the source had it, once its escapes are read.
    pub text: String,
    pub pieces: Vec<Piece>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Piece {
    Text(String),
    Argument(Conversion),
}

/// A specification such as `%-8.2v4hlf`, with the size of its argument in a record.
#[derive(Clone, Debug, PartialEq)]
pub struct Conversion {
    pub flags: String,
    pub width: usize,
    pub precision: Option<usize>,
    pub lanes: u32,
    /// The width that the length modifier asks for.
    pub bits: u32,
    pub letter: char,
    pub size: u32,
}

impl Conversion {
    /// Reads what follows a `%`, and moves past it.
    fn parse(text: &mut &str, size: u32) -> Option<Self> {
        fn take<'a>(text: &mut &'a str, letters: &str) -> &'a str {
            let taken;
            (taken, *text) =
                text.split_at(text.find(|it| !letters.contains(it)).unwrap_or(text.len()));
            taken
        }
        let number = |text: &mut &str| match take(text, "0123456789") {
            "" => Some(0),
            digits => digits.parse::<usize>().ok().filter(|&number| number <= 4096),
        };
        let (flags, width) = (take(text, "-+ #0").to_owned(), number(text)?);
        let precision = if take(text, ".").is_empty() { None } else { Some(number(text)?) };
        let lanes = if take(text, "v").is_empty() { 1 } else { number(text)? as u32 };
        let bits = match take(text, "hl") {
            "hh" => 8,
            "h" => 16,
            "" | "hl" => 32,
            _ => 64,
        };
        let letter = text.chars().next().filter(|&it| "diouxXcsfFeEgGaAp".contains(it))?;
        *text = &text[1..];
        let this = Self { flags, width, precision, lanes, bits, letter, size };
        let is_sized = match this.element_bytes() {
            _ if letter == 's' => lanes == 1,
            1 => !this.is_float() && lanes > 1,
            2 => lanes > 1,
            bytes => matches!(bytes, 4 | 8),
        };
        let is_whole = size.is_multiple_of(lanes.next_power_of_two().max(4));
        (matches!(lanes, 1..=4 | 8 | 16) && is_sized && is_whole).then_some(this)
    }

    pub fn is_float(&self) -> bool {
        "fFeEgGaA".contains(self.letter)
    }

    pub fn element_bytes(&self) -> u32 {
        self.size / self.lanes.next_power_of_two()
    }
}

impl Format {
    /// `None` if the entry is damaged, or its sizes do not fit its text.
    pub fn parse(entry: &str) -> Option<Self> {
        let mut rest = entry;
        let mut number = || {
            let digits;
            (digits, rest) = rest.split_once(':')?;
            digits.parse::<u32>().ok()
        };
        let (id, count) = (number()?, number()?);
        let sizes = (0..count).map(|_| number().filter(|&size| size <= 1 << 16));
        let mut sizes = sizes.collect::<Option<Vec<_>>>()?.into_iter();
        let escapes =
            [("a", "\x07"), ("b", "\x08"), ("f", "\x0c"), ("n", "\n"), ("r", "\r"), ("t", "\t")];
        let text = escapes
            .into_iter()
            .chain([("v", "\x0b"), ("72", ":"), ("134", "\\")])
            .fold(rest.to_owned(), |text, (written, meant)| {
                text.replace(&format!("\\{written}"), meant)
            });
        let format = Self::new(id, text, &mut sizes)?;
        sizes.next().is_none().then_some(format)
    }

    /// Takes a size for each conversion. `None` if one is missing or does not fit.
    pub fn new(id: u32, text: String, sizes: &mut dyn Iterator<Item = u32>) -> Option<Self> {
        let (mut pieces, mut rest) = (Vec::new(), text.as_str());
        while let Some((plain, after)) = rest.split_once('%') {
            pieces.push(Piece::Text(plain.to_owned()));
            rest = after.strip_prefix('%').unwrap_or(after);
            pieces.push(match after.starts_with('%') {
                true => Piece::Text("%".to_owned()),
                false => Piece::Argument(Conversion::parse(&mut rest, sizes.next()?)?),
            });
        }
        pieces.push(Piece::Text(rest.to_owned()));
        Some(Self { id, text, pieces })
    }

    /// The format with this id. Objects that were linked together may disagree on it.
    pub fn find(module: &Module, id: u32) -> Option<Self> {
        let (table, start) =
            (String::from_utf8_lossy(&module.global(FORMATS)?.bytes), format!("{id}:"));
        let mut entries = table.split('\0').filter(|entry| entry.starts_with(&start));
        let first = entries.next()?;
        Self::parse(first).filter(|_| entries.all(|other| other == first))
    }

    pub fn conversions(&self) -> impl Iterator<Item = &Conversion> {
        self.pieces.iter().filter_map(|piece| match piece {
            Piece::Argument(conversion) => Some(conversion),
            Piece::Text(_) => None,
        })
    }

    /// The size of a record, with its id.
    pub fn record_bytes(&self) -> u32 {
        self.conversions().fold(4, |bytes, conversion| bytes.saturating_add(conversion.size))
    }
}

/// Adds a record to the buffer, if it fits.
pub(crate) fn append(machine: &mut dyn Machine, id: u32, words: &[&[Bits]]) -> Result<Datum, Trap> {
    let used = machine.load(Space::Global, BUFFER, 4)? as u64;
    let end = used + 4 * (1 + words.len() as u64);
    if end <= (BUFFER_BYTES - HEADER_BYTES).into() {
        machine.store(Space::Global, BUFFER, 4, end.into())?;
        let places = (BUFFER + u64::from(HEADER_BYTES) + used..).step_by(4);
        for (place, word) in places.zip([id.into()].into_iter().chain(words.iter().map(|it| it[0])))
        {
            machine.store(Space::Global, place, 4, word)?;
        }
    }
    Ok(Datum::new())
}
