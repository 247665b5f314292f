//! Gives each symbol of each file one definition, and a name of its own in the program.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::syntax::{Binding, File, Function, Global, Head, Parsed, symbol_text};

#[derive(Clone, Copy)]
pub enum Item<'a> {
    Global(&'a Global<'a>),
    Function(&'a Function<'a>),
}

impl<'a> Item<'a> {
    pub fn head(self) -> &'a Head<'a> {
        match self {
            Self::Global(global) => &global.head,
            Self::Function(function) => &function.head,
        }
    }
}

pub struct Symbol<'a> {
    pub name: String,
    pub file: usize,
    pub item: Item<'a>,
}

pub struct Linked<'a> {
    pub files: &'a [File<'a>],
    pub symbols: Vec<Symbol<'a>>,
    /// For each file, what its names mean.
    scopes: Vec<FxHashMap<&'a str, usize>>,
}

impl<'a> Linked<'a> {
    pub fn find(&self, file: usize, name: &str) -> Option<&Symbol<'a>> {
        Some(&self.symbols[*self.scopes[file].get(name)?])
    }
}

pub fn link<'a>(files: &'a [File<'a>]) -> Parsed<Linked<'a>> {
    let mut linked = Linked { files, symbols: Vec::new(), scopes: Vec::new() };
    let mut shared: FxHashMap<String, usize> = FxHashMap::default();
    for (index, file) in files.iter().enumerate() {
        let widths = [file, &files[0]].map(|it| it.layout.pointer(0).0);
        let processors = [file, &files[0]].map(|it| it.triple.split('-').next().unwrap_or(""));
        if widths[0] != widths[1] || (processors[0] != processors[1] && !processors.contains(&"")) {
            let cause = format!(
                "this file is for `{}`, and the first is for `{}`",
                file.triple, files[0].triple
            );
            return Err(file.tokens.error(0, cause));
        }
        let mut scope = FxHashMap::default();
        for item in
            file.globals.iter().map(Item::Global).chain(file.functions.iter().map(Item::Function))
        {
            let head = item.head();
            let symbol = Symbol { name: symbol_text(head.name), file: index, item };
            let twice =
                || file.tokens.error(head.at, format_args!("`@{}` is defined twice", head.name));
            let place = match head.binding {
                Binding::Internal => linked.symbols.len(),
                _ => *shared.entry(symbol.name.clone()).or_insert(linked.symbols.len()),
            };
            match linked.symbols.get(place).map(|known| known.item.head().binding) {
                None => linked.symbols.push(symbol),
                Some(Binding::Strong) if head.binding == Binding::Strong => return Err(twice()),
                Some(known) if known < head.binding => linked.symbols[place] = symbol,
                Some(_) => {}
            }
            if scope.insert(head.name, place).is_some() {
                return Err(twice());
            }
        }
        linked.scopes.push(scope);
    }
    let mut taken: FxHashSet<String> = shared.into_keys().collect();
    for symbol in linked.symbols.iter_mut().filter(|it| it.item.head().binding == Binding::Internal)
    {
        while !taken.insert(symbol.name.clone()) {
            symbol.name = format!("{}.{}", symbol.name, symbol.file + 1);
        }
    }
    Ok(linked)
}
