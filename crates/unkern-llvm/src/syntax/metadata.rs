//! Looks things up in metadata, which is read only when asked for. What is missing or has an
//! unknown form is `None`.

use rustc_hash::FxHashSet;

use super::tokens::{Position, Token};
use super::{File, symbol_text};

/// No real scope lies in more others.
const MAX_SCOPES: usize = 256;

impl File<'_> {
    /// The first token inside a node, which may be given by its number.
    fn inside(&self, node: Position) -> Option<Position> {
        let is_reference =
            self.tokens.kind(node) == Token::Metadata && self.tokens.text(node + 1) != "(";
        let start = if is_reference { *self.nodes.get(self.tokens.bare(node))? } else { node };
        (self.tokens.kind(start + 1) == Token::Open).then_some(start + 2)
    }

    fn is_a(&self, node: Position, kind: &str) -> bool {
        self.inside(node).is_some_and(|inside| self.tokens.bare(inside - 2) == kind)
    }

    pub fn is_empty(&self, node: Position) -> bool {
        self.inside(node).is_some_and(|inside| self.tokens.kind(inside) == Token::Close)
    }

    pub fn field(&self, node: Position, name: &str) -> Option<Position> {
        let is_it =
            |&at: &Position| self.tokens.kind(at) == Token::Label && self.tokens.bare(at) == name;
        self.tokens.level(self.inside(node)?).find(is_it).map(|label| label + 1)
    }

    pub fn text_field(&self, node: Position, name: &str) -> Option<String> {
        self.field(node, name).map(|at| symbol_text(self.tokens.bare(at)))
    }

    pub fn number_field(&self, node: Position, name: &str) -> Option<u32> {
        self.tokens.text(self.field(node, name)?).parse().ok()
    }

    /// The last token of each item of a tuple.
    pub fn items(&self, node: Option<Position>) -> Vec<Position> {
        let tokens = node
            .and_then(|node| self.inside(node))
            .into_iter()
            .flat_map(|it| self.tokens.level(it));
        tokens.filter(|&at| matches!(self.tokens.text(self.tokens.after(at)), "," | "}")).collect()
    }

    /// The strings or numbers of a tuple.
    pub fn texts(&self, node: Option<Position>) -> Vec<String> {
        self.items(node).into_iter().map(|at| symbol_text(self.tokens.bare(at))).collect()
    }

    /// The texts of all lists of up to three items, among which are the module's flags and its producer.
    pub fn short_lists(&self) -> impl Iterator<Item = Vec<String>> {
        self.nodes.values().map(|&node| self.texts(Some(node))).filter(|it| it.len() <= 3)
    }

    pub fn file_name(&self, scope: Position) -> Option<String> {
        self.text_field(self.field(scope, "file")?, "filename")
    }

    /// The function in whose scope a node lies.
    fn function_name(&self, node: Position) -> Option<String> {
        let scopes = std::iter::successors(Some(node), |&node| self.field(node, "scope"));
        let function = scopes.take(MAX_SCOPES).find(|&scope| self.is_a(scope, "DISubprogram"));
        self.text_field(function?, "name")
    }

    /// `function.name` for a variable in a function, and `name` for any other.
    pub fn variable_name(&self, variable: Position) -> Option<String> {
        let name = self.text_field(variable, "name")?;
        Some(match self.function_name(variable) {
            Some(function) => format!("{function}.{name}"),
            None => name,
        })
    }

    /// The functions that debug info shows to be inlined, and then those that nothing shields from the optimiser.
    pub fn inlined(&self) -> Vec<(String, bool)> {
        let defined: Vec<_> = self.functions.iter().filter(|it| !it.blocks.is_empty()).collect();
        let is_copy = |&&node: &&Position| {
            self.tokens.text(node) == "!DILocation" && self.field(node, "inlinedAt").is_some()
        };
        let shown: FxHashSet<String> =
            self.nodes.values().filter(is_copy).filter_map(|&it| self.function_name(it)).collect();
        let exposed = defined.iter().filter(|it| {
            let has = |word| self.has_attribute(&it.head, word);
            let is_pure = ["readnone", "readonly", "none", "read"].into_iter().any(has);
            defined.len() > 1
                && (!has("noinline") || (is_pure && !has("write") && !has("readwrite")))
        });
        let exposed = exposed.map(|it| (symbol_text(it.head.name), false));
        shown.into_iter().map(|it| (it, true)).chain(exposed).collect()
    }

    pub fn directories(&self) -> Vec<(String, String)> {
        let mut files: Vec<Position> = self
            .nodes
            .values()
            .copied()
            .filter(|&node| self.tokens.text(node) == "!DIFile")
            .collect();
        files.sort_unstable();
        let entry =
            |file| Some((self.text_field(file, "filename")?, self.text_field(file, "directory")?));
        files.into_iter().filter_map(entry).collect()
    }
}
