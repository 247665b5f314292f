//! The source of one kernel or program, and of several in one file.

use std::borrow::Cow;
use std::collections::hash_map::Entry;
use std::io::{self, Write};
use std::ops::Range;

use rustc_hash::FxHashMap;
use unkern_ir::Requirement;

/// A pragma, type, table or function that a kernel needs ahead of it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Declaration {
    pub name: String,
    pub text: String,
}

#[derive(Clone, Debug)]
pub struct Source {
    /// Why the source may not do all that the input does. Empty if it is complete.
    pub gaps: Vec<String>,
    /// What its compiler and its launch must see to.
    pub requires: Vec<Requirement>,
    /// The same in words.
    pub explanations: Vec<String>,
    pub(crate) declarations: Vec<Declaration>,
    pub(crate) kernel: Declaration,
    /// For each line of the body, the instructions of the statement that ends there.
    pub(crate) addresses: Vec<Vec<u64>>,
    /// The functions at the end of a program, each with the number of its lines.
    pub(crate) functions: Vec<(String, usize)>,
    /// Whether it is a whole module in C11, and not one kernel in OpenCL C.
    pub is_program: bool,
}

impl Source {
    /// The kernel's name in the source. It differs from the input's where that is no identifier.
    pub fn name(&self) -> &str {
        &self.kernel.name
    }

    /// The options by which clang meets the requirements.
    pub fn flags(&self) -> Vec<&'static str> {
        self.requires.iter().flat_map(|it| it.flags()).copied().collect()
    }

    /// The lines of [`text`](Self::text), counted from 1, that come from instructions, with their
    /// addresses.
    pub fn lines(&self) -> impl Iterator<Item = (usize, &[u64])> {
        let first = self.text().lines().count() - self.addresses.len();
        (first..).zip(self.addresses.iter().map(Vec::as_slice)).filter(|line| !line.1.is_empty())
    }

    /// The symbols of a program's functions, with their lines in [`text`](Self::text), counted from 0.
    pub fn functions(&self) -> Vec<(&str, Range<usize>)> {
        // An empty line stands before each.
        let all: usize = self.functions.iter().map(|(_, lines)| lines + 1).sum();
        let mut end = self.text().lines().count() - all;
        let placed = self.functions.iter().map(|(name, lines)| {
            end += lines + 1;
            (name.as_str(), end - lines..end)
        });
        placed.collect()
    }

    /// Puts those addresses in a comment at the end of each line.
    pub fn annotate(&mut self) {
        let lines: Vec<&str> = self.kernel.text.lines().collect();
        let ahead = std::iter::repeat_n(&[][..], lines.len() - 1 - self.addresses.len());
        let addresses = ahead.chain(self.addresses.iter().map(Vec::as_slice)).chain([&[][..]]);
        let annotated = lines.iter().zip(addresses).map(|(line, addresses)| {
            let list: String = addresses.iter().map(|address| format!(" {address:#x}")).collect();
            if list.is_empty() { format!("{line}\n") } else { format!("{line:<71} //{list}\n") }
        });
        self.kernel.text = annotated.collect();
    }

    /// Frees the memory that [`lines`](Self::lines) and [`annotate`](Self::annotate) would need.
    pub fn forget_addresses(&mut self) {
        self.addresses = Vec::new();
    }

    /// Text that compiles alone.
    pub fn text(&self) -> String {
        whole_file([self])
    }
}

/// Text that holds several kernels. What they share stands once, and a name that two of them use
/// for different things gets a number.
pub fn whole_file<'a>(sources: impl IntoIterator<Item = &'a Source>) -> String {
    let mut file = Vec::new();
    write_file(sources, &mut file).expect("a list takes all bytes");
    String::from_utf8(file).expect("every piece is text")
}

/// Writes the text of [`whole_file`] piece by piece, as a library's can be hundreds of megabytes.
pub fn write_file<'a>(
    sources: impl IntoIterator<Item = &'a Source>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut declared: FxHashMap<String, String> = FxHashMap::default();
    let mut next_numbers: FxHashMap<&str, u32> = FxHashMap::default();
    let mut has_text = false;
    for source in sources {
        let mut renames: Vec<(&str, String)> = Vec::new();
        for item in source.declarations.iter().chain([&source.kernel]) {
            let rename =
                |text: Cow<str>, (old, new): &(&str, String)| renamed(&text, old, new).into();
            let original = renames.iter().fold(Cow::from(&item.text), rename);
            let (mut name, mut text) = (item.name.clone(), Cow::from(&*original));
            let is_kernel = std::ptr::eq(item, &source.kernel);
            // Many instances of a template have one name, and no two kernels can share it.
            let first = if is_kernel { *next_numbers.entry(&item.name).or_insert(2) } else { 2 };
            for number in first.. {
                if declared.get(&name).is_none_or(|known| *known == text && !is_kernel) {
                    break;
                }
                name = format!("{}_{number}", item.name);
                text = renamed(&original, &item.name, &name).into();
                if is_kernel {
                    next_numbers.insert(&item.name, number + 1);
                }
            }
            if name != item.name {
                renames.push((&item.name, name.clone()));
            }
            if let Entry::Vacant(entry) = declared.entry(name) {
                write!(out, "{}{text}", if has_text { "\n" } else { "" })?;
                has_text |= !text.is_empty();
                entry.insert(if is_kernel { String::new() } else { text.into_owned() });
            }
        }
    }
    Ok(())
}

fn renamed(text: &str, old: &str, new: &str) -> String {
    let is_gap = |c: char| !c.is_ascii_alphanumeric() && c != '_';
    // The notes above a kernel quote the input.
    let notes = text.split_inclusive('\n').take_while(|line| line.starts_with("//")).map(str::len);
    let start: usize = notes.sum();
    let (mut result, mut copied) = (String::with_capacity(text.len() + new.len()), 0);
    for (at, _) in text.match_indices(old).filter(|found| found.0 >= start) {
        let (before, after) = (&text[..at], &text[at + old.len()..]);
        let is_word = before.chars().next_back().is_none_or(is_gap)
            && after.chars().next().is_none_or(is_gap);
        // So do string literals, which hold no quotation mark of their own.
        if is_word && before.rsplit('\n').next().unwrap_or("").matches('"').count() % 2 == 0 {
            result.extend([&text[copied..at], new]);
            copied = at + old.len();
        }
    }
    result + &text[copied..]
}
