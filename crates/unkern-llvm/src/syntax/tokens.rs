//! Tokens, with each bracket matched, and the parser's ways to move among them.

use logos::Logos;

use super::{Name, Parsed, Parser};
use crate::ReadError;

/// The index of a token.
pub type Position = usize;

/// Deeper nesting would overflow the stack.
const MAX_DEPTH: u32 = 128;

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[ \t\r\n\x0c\x00\x1a\u{feff}\u{a0}]+")]
#[logos(skip(r";[^\r\n]*", allow_greedy = true))]
#[logos(skip r"/\*([^*]|\*+[^*/])*\*+/")]
pub enum Token {
    /// A keyword, a type or a number.
    #[regex(r"[-+a-zA-Z0-9_.$]+")]
    Word,
    #[regex(r#"([-a-zA-Z0-9_.$]+|"[^"]*"):"#)]
    Label,
    #[regex(r#"%([-a-zA-Z0-9_.$]+|"[^"]*")"#)]
    Local,
    #[regex(r#"@([-a-zA-Z0-9_.$]+|"[^"]*")"#)]
    Symbol,
    /// A node's number, or the name of a kind of node or of an attachment.
    #[regex(r"![-a-zA-Z0-9_.$\\]+")]
    Metadata,
    /// An attribute group or a debug record.
    #[regex(r"#[a-z0-9_]+")]
    Hash,
    #[regex(r#""[^"]*""#)]
    Quoted,
    #[regex(r"[(\[{<]")]
    Open,
    #[regex(r"[)\]}>]")]
    Close,
    #[regex(r"[=,*!|^:]")]
    Mark,
    End,
}

#[derive(Clone, Copy)]
struct Entry {
    kind: Token,
    starts_line: bool,
    start: u32,
    end: u32,
    /// The token after this one, or after the group that this one opens.
    after: u32,
}

pub struct Tokens<'a> {
    file: usize,
    text: &'a str,
    /// The last is `End`.
    entries: Vec<Entry>,
}

impl<'a> Tokens<'a> {
    pub(super) fn new(file: usize, text: &'a str) -> Parsed<Self> {
        let error = |span, cause: &str| ReadError { file, span, cause: cause.to_owned() };
        let length =
            u32::try_from(text.len()).map_err(|_| error(0..0, "the text has 4 GiB or more"))?;
        let (mut entries, mut open) = (Vec::<Entry>::new(), Vec::new());
        for (kind, span) in Token::lexer(text).spanned() {
            let kind = kind.map_err(|()| match text[span.start..].starts_with('"') {
                true => error(span.start..span.start + 1, "this string has no end"),
                false => error(span.clone(), "this has no meaning in LLVM IR"),
            })?;
            let after = entries.len() as u32 + 1;
            if kind == Token::Open {
                open.push(entries.len());
            } else if kind == Token::Close {
                let opener =
                    open.pop().ok_or_else(|| error(span.clone(), "this bracket closes nothing"))?;
                let start = entries[opener].start as usize;
                if "([{<".find(&text[start..=start]) != ")]}>".find(&text[span.clone()]) {
                    let cause = format!(
                        "this bracket does not close the `{}` before it",
                        &text[start..=start]
                    );
                    return Err(error(span, &cause));
                }
                entries[opener].after = after;
            }
            let starts_line = entries
                .last()
                .is_none_or(|last| text[last.end as usize..span.start].contains(['\n', '\r']));
            entries.push(Entry {
                kind,
                starts_line,
                start: span.start as u32,
                end: span.end as u32,
                after,
            });
        }
        if let Some(start) = open.pop().map(|opener| entries[opener].start as usize) {
            return Err(error(
                start..start + 1,
                "this bracket is never closed; the file may be cut short",
            ));
        }
        let after = entries.len() as u32;
        entries.push(Entry {
            kind: Token::End,
            starts_line: true,
            start: length,
            end: length,
            after,
        });
        Ok(Self { file, text, entries })
    }

    fn entry(&self, at: Position) -> Entry {
        self.entries[at.min(self.entries.len() - 1)]
    }

    pub(super) fn kind(&self, at: Position) -> Token {
        self.entry(at).kind
    }

    pub fn text(&self, at: Position) -> &'a str {
        let entry = self.entry(at);
        &self.text[entry.start as usize..entry.end as usize]
    }

    /// A name or a string without its sigil, colon and quotes.
    pub fn bare(&self, at: Position) -> &'a str {
        let text = self.text(at);
        let text = match self.kind(at) {
            Token::Local | Token::Symbol | Token::Metadata | Token::Hash => &text[1..],
            Token::Label => &text[..text.len() - 1],
            _ => text,
        };
        text.trim_matches('"')
    }

    pub(super) fn starts_line(&self, at: Position) -> bool {
        self.entry(at).starts_line
    }

    /// The position after a token, or after the whole group that it opens.
    pub(super) fn after(&self, at: Position) -> Position {
        self.entry(at).after as usize
    }

    /// The tokens from `start` to the end of their group or the file, without those of inner groups.
    pub(super) fn level(&self, start: Position) -> impl Iterator<Item = Position> + '_ {
        std::iter::successors(Some(start), |&at| Some(self.after(at)))
            .take_while(|&at| !matches!(self.kind(at), Token::Close | Token::End))
    }

    pub fn error(&self, at: Position, cause: impl ToString) -> ReadError {
        let Entry { start, end, .. } = self.entry(at);
        ReadError { file: self.file, span: start as usize..end as usize, cause: cause.to_string() }
    }
}

/// The bytes of a string, in which `\\` and `\XX` are escapes.
pub fn unescape(raw: &str) -> Vec<u8> {
    let (mut bytes, mut rest) = (Vec::with_capacity(raw.len()), raw.as_bytes());
    let digit = |byte: u8| char::from(byte).to_digit(16);
    while let [first, tail @ ..] = rest {
        let (byte, length) = match (*first, tail) {
            (b'\\', [b'\\', ..]) => (b'\\', 2),
            (b'\\', &[high, low, ..])
                if let (Some(high), Some(low)) = (digit(high), digit(low)) =>
            {
                ((high * 16 + low) as u8, 3)
            }
            (byte, _) => (byte, 1),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
    bytes
}

impl<'a> Parser<'a> {
    pub fn kind(&self) -> Token {
        self.tokens.kind(self.at)
    }

    pub fn text(&self) -> &'a str {
        self.tokens.text(self.at)
    }

    /// Whether the current token continues the line of the one before it.
    pub fn is_on_line(&self) -> bool {
        !self.tokens.starts_line(self.at) && self.kind() != Token::Close
    }

    /// Passes a token, or the whole group that it opens.
    pub fn skip(&mut self) {
        self.at = self.tokens.after(self.at);
    }

    /// Passes a word and the arguments that it may have.
    pub fn skip_attribute(&mut self) {
        self.skip();
        if self.text() == "(" {
            self.skip();
        }
    }

    pub fn eat(&mut self, text: &str) -> bool {
        let is_there = self.text() == text;
        self.at += usize::from(is_there);
        is_there
    }

    pub fn expected(&self, what: &str) -> ReadError {
        let found = match self.kind() {
            Token::End => "the end of the file".to_owned(),
            _ => format!("`{}`", self.text().chars().take(40).collect::<String>()),
        };
        self.tokens.error(self.at, format_args!("expected {what}, found {found}"))
    }

    pub fn expect(&mut self, text: &str) -> Parsed<()> {
        if self.eat(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    pub fn take(&mut self, kind: Token, what: &str) -> Parsed<&'a str> {
        if self.kind() != kind {
            return Err(self.expected(what));
        }
        self.at += 1;
        Ok(self.tokens.bare(self.at - 1))
    }

    pub fn name(&mut self, kind: Token) -> Parsed<Name<'a>> {
        let text = self.take(kind, "a name")?;
        Ok(text.parse().map_or(Name::Text(text), Name::Number))
    }

    pub fn number<T: std::str::FromStr>(&mut self) -> Parsed<T> {
        let number = self.text().parse().map_err(|_| self.expected("a number"))?;
        self.at += 1;
        Ok(number)
    }

    /// The number after `align`.
    pub fn alignment(&mut self) -> Parsed<u32> {
        let align: u64 = self.number()?;
        let error = || self.tokens.error(self.at - 1, "an alignment is a power of two");
        align.is_power_of_two().then_some(align.min(1 << 16) as u32).ok_or_else(error)
    }

    /// Reads `addrspace(N)`, if it is there.
    pub fn address_space(&mut self) -> Parsed<Option<u32>> {
        if !self.eat("addrspace") {
            return Ok(None);
        }
        self.expect("(")?;
        let space = self.number()?;
        self.expect(")").map(|()| Some(space))
    }

    /// Reads items with commas between them, and the bracket that ends them.
    pub fn list<T>(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Parsed<T>,
    ) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() && !self.eat(",") {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn nested<T>(&mut self, inner: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth == MAX_DEPTH {
            return Err(self
                .tokens
                .error(self.at, format_args!("this nests more than {MAX_DEPTH} deep")));
        }
        self.depth += 1;
        let result = inner(self);
        self.depth -= 1;
        result
    }
}
