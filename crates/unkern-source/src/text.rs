//! Printed text, with the places that later steps need.
//!
//! The printer records where it writes a name that a file may have to change, and where the line of
//! a statement ends. So nothing has to find these by reading the text, where a member, a string or a
//! comment could pass for a name.

use std::fmt::{self, Write};
use std::ops::Range;

use rustc_hash::FxHashMap;

/// The column after which [`Text::annotated`] starts its comments.
const ANNOTATION_COLUMN: usize = 71;

/// The new name for each old one.
pub type Renames<'a> = FxHashMap<&'a str, String>;

#[derive(Clone, Debug, Default)]
pub struct Text {
    pub string: String,
    /// The places of the names of structs, objects and functions, in order.
    references: Vec<Range<usize>>,
    /// For each line that comes from instructions, its end and the end of its part of `addresses`.
    located: Vec<(usize, usize)>,
    addresses: Vec<u64>,
}

impl Text {
    pub fn push_reference(&mut self, name: &str) {
        self.references.push(self.string.len()..self.string.len() + name.len());
        self.string += name;
    }

    /// Copies a part of another text, with its references.
    pub fn push_part(&mut self, other: &Self, part: Range<usize>) {
        let first = other.references.partition_point(|it| it.start < part.start);
        let inside = other.references[first..].iter().take_while(|it| it.end <= part.end);
        let moved = |offset| self.string.len() + offset - part.start;
        self.references.extend(inside.map(|it| moved(it.start)..moved(it.end)));
        self.string += &other.string[part];
    }

    pub fn clear(&mut self) {
        self.string.clear();
        self.references.clear();
    }

    /// Gives back spare room, as the texts of a whole library are kept at once.
    pub fn shrink(&mut self) {
        self.string.shrink_to_fit();
        self.references.shrink_to_fit();
        self.located.shrink_to_fit();
        self.addresses.shrink_to_fit();
    }

    /// Says which instructions the line comes from that ends here.
    pub fn locate(&mut self, addresses: &[u64]) {
        if !addresses.is_empty() {
            self.addresses.extend(addresses);
            self.located.push((self.string.len(), self.addresses.len()));
        }
    }

    /// For text in which nothing is ever renamed.
    pub fn forget_references(&mut self) {
        self.references = Vec::new();
    }

    pub fn forget_addresses(&mut self) {
        (self.located, self.addresses) = Default::default();
    }

    fn located(&self) -> impl Iterator<Item = (usize, &[u64])> {
        self.located.iter().scan(0, |start, &(line_end, end)| {
            Some((line_end, &self.addresses[std::mem::replace(start, end)..end]))
        })
    }

    pub fn line_count(&self) -> usize {
        newlines(&self.string)
    }

    /// The lines that come from instructions, counted from 0, with their addresses.
    pub fn located_lines(&self) -> impl Iterator<Item = (usize, &[u64])> {
        self.located().scan((0, 0), |(line, offset), (end, addresses)| {
            *line += newlines(&self.string[std::mem::replace(offset, end)..end]);
            Some((*line, addresses))
        })
    }

    /// A copy with the addresses in a comment at the end of each line.
    pub fn annotated(&self) -> Self {
        let (mut copy, mut copied) = (Self::default(), 0);
        for (end, addresses) in self.located() {
            copy.push_part(self, std::mem::replace(&mut copied, end)..end);
            _ = write!(copy, "{:1$} //", "", ANNOTATION_COLUMN.saturating_sub(copy.column()));
            addresses.iter().for_each(|address| _ = write!(copy, " {address:#x}"));
            copy.locate(addresses);
        }
        copy.push_part(self, copied..self.string.len());
        copy
    }

    /// The length of the unfinished line.
    pub fn column(&self) -> usize {
        self.string.bytes().rev().take_while(|&byte| byte != b'\n').count()
    }

    /// The text in pieces, with new names at its references.
    pub fn renamed<'a>(&'a self, renames: &'a Renames) -> Vec<&'a str> {
        let (mut pieces, mut copied) = (Vec::new(), 0);
        for place in &self.references {
            if let Some(new) = renames.get(&self.string[place.clone()]) {
                pieces.extend([&self.string[copied..place.start], new]);
                copied = place.end;
            }
        }
        pieces.push(&self.string[copied..]);
        pieces
    }
}

impl Write for Text {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.string.write_str(text)
    }
}

fn newlines(text: &str) -> usize {
    text.bytes().filter(|&byte| byte == b'\n').count()
}
