//! The source of one kernel or program, and of several in one file.
//!
//! Each kernel is printed alone, with all that it needs, so two may use one name for different
//! things. A file then links them as a linker would: equal items stand once, and the later of two
//! unequal ones gets a new name at each of its recorded references.

use std::io::{self, Write};
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::Requirement;

use crate::text::{Renames, Text};
use crate::tree::Name;

/// Text at file scope. An empty line stands between two items.
#[derive(Clone, Debug)]
pub(crate) struct Item {
    pub kind: ItemKind,
    pub name: Name,
    pub text: Text,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ItemKind {
    /// Stands ahead of a kernel's other items.
    Pragma,
    /// A type, table or function, which several kernels may share.
    Shared,
    /// That of a function in a mutual recursion. The definitions of all its functions follow them.
    Prototype,
    Announced,
    Kernel,
    /// A function of a program, under its symbol.
    Function,
    /// Any other part of a program.
    Unnamed,
}

#[derive(Clone, Debug)]
pub struct Source {
    /// Why the source may not do all that the input does. Empty if it is complete.
    pub gaps: Vec<String>,
    /// What its compiler and its launch must see to.
    pub requires: Vec<Requirement>,
    /// The same in words.
    pub explanations: Vec<String>,
    /// The options by which clang meets them.
    pub flags: Vec<&'static str>,
    /// The symbol that a build gives the kernel, if the language keeps it apart from the name.
    pub(crate) symbol: Option<Name>,
    pub(crate) items: Vec<Item>,
    /// Those of its identifiers that a renamed item could clash with, such as `table_2`.
    pub(crate) numbered_names: Vec<Name>,
}

impl Source {
    /// The kernel's name in the source. It differs from the input's where that is no identifier.
    pub fn name(&self) -> &str {
        self.items.last().filter(|it| it.kind == ItemKind::Kernel).map_or("program", |it| &it.name)
    }

    /// The kernel's symbol in a build of the source.
    pub fn symbol(&self) -> &str {
        self.symbol.as_deref().unwrap_or(self.name())
    }

    /// Each item with its lines in [`text`](Self::text), counted from 0.
    fn placed_items(&self) -> impl Iterator<Item = (&Item, Range<usize>)> {
        self.items.iter().scan(0, |start, item| {
            let lines = *start..*start + item.text.line_count();
            *start = lines.end + 1;
            Some((item, lines))
        })
    }

    /// The lines of [`text`](Self::text), counted from 1, that come from instructions, with their
    /// addresses.
    pub fn lines(&self) -> impl Iterator<Item = (usize, &[u64])> {
        self.placed_items().flat_map(|(item, lines)| {
            item.text.located_lines().map(move |(line, found)| (lines.start + line + 1, found))
        })
    }

    /// The symbols of a program's functions, with their lines in [`text`](Self::text), counted from 0.
    pub fn functions(&self) -> Vec<(&str, Range<usize>)> {
        let functions = self.placed_items().filter(|(item, _)| item.kind == ItemKind::Function);
        functions.map(|(item, lines)| (&*item.name, lines)).collect()
    }

    /// Puts those addresses in a comment at the end of each line.
    pub fn annotate(&mut self) {
        self.items.iter_mut().for_each(|item| item.text = item.text.annotated());
    }

    /// Frees the memory that [`lines`](Self::lines) and [`annotate`](Self::annotate) would need.
    pub fn forget_addresses(&mut self) {
        self.items.iter_mut().for_each(|item| item.text.forget_addresses());
    }

    /// The name by which a host finds the kernel, which nothing else in a file may take from it.
    fn launch_name(&self) -> Option<&str> {
        let kernel = self.items.iter().rfind(|it| it.kind == ItemKind::Kernel);
        self.symbol.as_deref().or(kernel.map(|it| &*it.name))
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
    let sources = Vec::from_iter(sources);
    let (mut scope, mut follows_typedef) = (FileScope::default(), None::<bool>);
    scope.symbols.extend(sources.iter().filter_map(|it| it.launch_name()));
    scope.taken.extend(scope.symbols.iter().map(|&it| it.to_owned()));
    for source in sources {
        let mut renames = Renames::default();
        scope.announced.clear();
        for (index, item) in source.items.iter().enumerate() {
            if scope.admit(&source.items[index..], source, &mut renames) {
                let text = &item.text.string;
                let is_typedef = text.starts_with("typedef") && text.lines().nth(1).is_none();
                let stands_apart = follows_typedef.is_some_and(|it| !(it && is_typedef));
                out.write_all(if stands_apart { b"\n" } else { b"" })?;
                follows_typedef = Some(is_typedef);
                item.text
                    .renamed(&renames)
                    .iter()
                    .try_for_each(|it| out.write_all(it.as_bytes()))?;
            }
        }
    }
    Ok(())
}

#[derive(Default)]
struct FileScope<'a> {
    taken: FxHashSet<String>,
    /// The name in the file of each shared item, by its text under its own name.
    shared: FxHashMap<String, String>,
    /// Many instances of a template have one name, so the search for a number does not start anew.
    last_numbers: FxHashMap<&'a str, u32>,
    /// The current source's prototypes that were new.
    announced: FxHashSet<&'a str>,
    /// The symbols that are taken ahead for kernels which have not come yet.
    symbols: FxHashSet<&'a str>,
}

impl<'a> FileScope<'a> {
    fn numbered(&mut self, name: &'a str) -> String {
        let number = self.last_numbers.entry(name).or_insert(1);
        *number += 1;
        format!("{name}_{number}")
    }

    /// Names the first of these items, and says whether the file still lacks it.
    fn admit(&mut self, items: &'a [Item], source: &'a Source, renames: &mut Renames<'a>) -> bool {
        let item = &items[0];
        if let Some(symbol) =
            (item.kind == ItemKind::Kernel).then(|| source.launch_name()).flatten()
        {
            match (self.symbols.remove(symbol), symbol == &*item.name) {
                (true, true) => return true,
                // Builds of one kernel for several processors have one symbol.
                (false, false) => {
                    let free = loop {
                        let name = self.numbered(symbol);
                        if self.taken.insert(name.clone()) {
                            break name;
                        }
                    };
                    renames.insert(symbol, free);
                }
                _ => {}
            }
        }
        let (own, text) = match item.kind {
            ItemKind::Function | ItemKind::Unnamed => return true,
            ItemKind::Announced => return self.announced.contains(&*item.name),
            // Only the whole recursion shows that two functions are the same.
            ItemKind::Prototype => {
                let prototypes =
                    items.iter().take_while(|it| it.kind == ItemKind::Prototype).count();
                let bodies = items[prototypes..]
                    .iter()
                    .take_while(|it| it.kind == ItemKind::Announced)
                    .count();
                let texts =
                    items[..prototypes + bodies].iter().map(|it| it.text.renamed(renames).concat());
                (&*item.name, Some(texts.collect()))
            }
            ItemKind::Kernel => (&*item.name, None),
            _ => (&*item.name, Some(item.text.renamed(renames).concat())),
        };
        // Nothing refers to a kernel, so a local may hide it.
        let clashes = |name: &str| {
            text.is_some() && name != own && source.numbered_names.iter().any(|it| **it == *name)
        };
        let known = text.as_ref().and_then(|text| self.shared.get(text)).filter(|it| !clashes(it));
        let (is_new, mut name) = (known.is_none(), known.map_or(own, String::as_str).to_owned());
        while is_new && (clashes(&name) || !self.taken.insert(name.clone())) {
            name = self.numbered(own);
        }
        self.shared.extend(text.filter(|_| is_new).map(|text| (text, name.clone())));
        renames.extend((name != own).then_some((own, name)));
        self.announced.extend((is_new && item.kind == ItemKind::Prototype).then_some(own));
        is_new
    }
}
