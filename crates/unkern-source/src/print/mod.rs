//! Writes the tree as text, in lines of bounded width.
//!
//! A line is first written whole into a buffer, with a note of each space at which it may break.
//! From there it is laid out into the text, which is then final.

mod declarations;
mod expressions;
mod statements;
mod templates;

use std::fmt::{self, Write};

use cranelift_entity::{EntityRef, PrimaryMap, SecondaryMap};
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
pub use templates::{INTEGER_HELPERS, Templates, plain_update};

use crate::backend::{Backend, Token};
use crate::text::Text;
use crate::tree::{CType, IntrinsicId, Label, Name, Record, RecordId, Variable};

const WIDTH: usize = 100;
const INDENT: usize = 4;
/// Deeper statements stand no further right, so that they still have room.
const MAX_INDENTED: usize = 32;
/// For [`Printer::list`], which then keeps to one line.
pub const UNWRAPPED: usize = usize::MAX;

/// What the ids in a function's tree stand for.
pub struct Symbols<B: Backend> {
    pub backend: B,
    pub intrinsics: IndexSet<B::Intrinsic, FxBuildHasher>,
    pub records: PrimaryMap<RecordId, Record>,
    pub variables: SecondaryMap<Variable, Option<(Name, CType)>>,
    /// Whether a pointer that is held in memory may have any alignment.
    pub has_loose_addresses: bool,
}

impl<B: Backend> Symbols<B> {
    pub fn new(has_loose_addresses: bool) -> Self {
        let (backend, intrinsics, records, variables) = Default::default();
        Self { backend, intrinsics, records, variables, has_loose_addresses }
    }

    pub fn print(&self, write: impl FnOnce(&mut Printer<B>)) -> Text {
        let (line, breaks, text, labels, addresses) = Default::default();
        let mut printer = Printer { symbols: self, line, breaks, text, labels, addresses };
        write(&mut printer);
        printer.flush();
        printer.text.shrink();
        printer.text
    }
}

/// A space at which a line may break.
#[derive(Clone, Copy)]
struct Break {
    offset: usize,
    /// How deep in the expression it is.
    nesting: u8,
}

pub struct Printer<'a, B: Backend> {
    symbols: &'a Symbols<B>,
    /// What has not been laid out yet.
    line: Text,
    breaks: Vec<Break>,
    /// The instructions that the line comes from.
    addresses: Vec<u64>,
    text: Text,
    /// The numbers of the labels, which count up as they appear.
    labels: FxHashMap<Label, usize>,
}

impl<B: Backend> Printer<'_, B> {
    pub fn push(&mut self, text: &str) {
        self.line.string += text;
    }

    /// For `write!`. Writing to a string cannot fail.
    pub fn write_fmt(&mut self, text: fmt::Arguments) {
        _ = self.line.write_fmt(text);
    }

    /// The name of a struct, object or function, which a file of several kernels may change.
    pub fn reference(&mut self, name: &str) {
        self.line.push_reference(name);
    }

    pub fn token(&mut self, token: Token) {
        self.symbols.backend.spell(token, &mut self.line.string);
    }

    pub fn intrinsic(&mut self, id: IntrinsicId) {
        _ = write!(self.line, "{}", self.symbols.intrinsics[id.index()]);
    }

    /// A line comment with text from the input, which nothing in that text can end or extend.
    pub fn comment(&mut self, text: &str) {
        self.push("// ");
        for letter in text.chars() {
            // A backslash, or its trigraph, would join the next line to the comment.
            match letter {
                '?' if self.line.string.ends_with('?') => self.push(" ?"),
                ' '..='~' if letter != '\\' => self.line.string.push(letter),
                _ => write!(self, "<U+{:04X}>", u32::from(letter)),
            }
        }
    }

    /// A sentence in a comment above a function or a program.
    pub fn note(&mut self, label: &str, text: &str) {
        self.comment(&[label, text].concat());
        self.push(".\n");
    }

    /// Moves the line into the text as it is, and gives the column there.
    pub fn flush(&mut self) -> usize {
        self.text.push_part(&self.line, 0..self.line.string.len());
        self.discard();
        self.text.column()
    }

    fn discard(&mut self) {
        self.line.clear();
        self.breaks.clear();
    }

    fn space_or_break(&mut self, nesting: u8) {
        self.breaks.push(Break { offset: self.line.string.len(), nesting });
        self.push(" ");
    }

    fn pad(&mut self, columns: usize) {
        const SPACES: &str = "                                ";
        self.text.string.extend(std::iter::repeat_n(SPACES, columns / SPACES.len()));
        self.text.string += &SPACES[..columns % SPACES.len()];
    }

    /// Ends the line of a statement. One that is too long breaks as far out as it can.
    fn end_line(&mut self, depth: usize) {
        self.breaks.push(Break { offset: self.line.string.len(), nesting: 0 });
        let (mut start, mut first) = (0, 0);
        let mut indent = depth.min(MAX_INDENTED) * INDENT;
        loop {
            let rest = &self.breaks[first..];
            let fitting = rest.partition_point(|it| indent + it.offset - start <= WIDTH).max(1);
            // Only a break in the second half of what fits is worth taking.
            let candidates = (fitting.div_ceil(2) - 1..fitting).rev();
            let chosen = match fitting == rest.len() {
                true => fitting - 1,
                false => candidates.min_by_key(|&it| rest[it].nesting).unwrap_or(0),
            };
            let end = rest[chosen].offset;
            self.pad(indent);
            self.text.push_part(&self.line, start..end);
            (start, first) = (end + 1, first + chosen + 1);
            if first == self.breaks.len() {
                break;
            }
            self.text.string.push('\n');
            indent = (depth.min(MAX_INDENTED) + 2) * INDENT;
        }
        self.addresses.sort_unstable();
        self.addresses.dedup();
        self.text.locate(&self.addresses);
        self.text.string.push('\n');
        self.addresses.clear();
        self.discard();
    }

    /// Items with commas between them and `tail` after them, in lines that start at column `indent`.
    /// All lines stand `margin` further right, which does not count toward their width.
    fn list<T>(
        &mut self,
        items: impl IntoIterator<Item = T>,
        tail: &str,
        [indent, margin]: [usize; 2],
        mut write: impl FnMut(&mut Self, T),
    ) {
        let (mut column, mut gap) = (self.flush() - margin, 0);
        let mut items = items.into_iter().peekable();
        while let Some(item) = items.next() {
            write(self, item);
            let end = if items.peek().is_some() { "," } else { "" };
            let width = self.line.string.len() + if end.is_empty() { tail.len() } else { 1 };
            if column + 1 + width > WIDTH && column > indent {
                self.text.string.push('\n');
                (column, gap) = (0, indent);
                self.pad(margin);
            }
            self.pad(gap);
            self.push(end);
            (column, gap) = (column + gap + width, 1);
            self.text.push_part(&self.line, 0..self.line.string.len());
            self.discard();
        }
    }
}
