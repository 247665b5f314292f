//! Splits IR text into tokens.

use logos::Logos;

use super::ParseError;
use crate::Keyword;

#[derive(Logos, Clone, Copy, Debug, PartialEq)]
#[logos(skip r"[\s\u{feff}]+")]
pub(super) enum Token {
    #[regex(r";[^\r\n]*", allow_greedy = true)]
    Comment,
    /// A keyword, name, type or literal.
    #[regex(r"[A-Za-z0-9_.+\-]+(<[a-z]+>)?")]
    Word,
    #[regex(r"%[A-Za-z0-9_.]+")]
    Value,
    #[regex(r#""([^"\\\r\n]|\\[^\r\n])*""#)]
    Quoted,
    #[regex(r"->|=>|[<>(){}\[\],:=@]")]
    Mark,
    Invalid,
    End,
}

pub(super) type Parsed<T> = Result<T, ParseError>;

#[derive(Clone)]
pub(super) struct Tokens<'a> {
    lexer: logos::Lexer<'a, Token>,
    pub kind: Token,
    /// Whether the current token is the first on its line.
    pub starts_line: bool,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut tokens = Self { lexer: Token::lexer(text), kind: Token::End, starts_line: true };
        tokens.advance();
        tokens
    }

    pub fn text(&self) -> &'a str {
        self.lexer.slice()
    }

    pub fn offset(&self) -> usize {
        self.lexer.span().start
    }

    /// Moves on, and gives the text of the token that was current.
    pub fn advance(&mut self) -> &'a str {
        let (text, end) = (self.text(), self.lexer.span().end);
        let next = self.lexer.find(|token| *token != Ok(Token::Comment));
        self.kind = next.map_or(Token::End, |token| token.unwrap_or(Token::Invalid));
        self.starts_line = self.lexer.source()[end..self.offset()].contains(['\n', '\r']);
        text
    }

    pub fn error_at(&self, offset: usize, cause: impl Into<String>) -> ParseError {
        let before = self.lexer.source()[..offset].replace("\r\n", "\n");
        let column = before.rsplit(['\n', '\r']).next().unwrap_or("").chars().count() + 1;
        ParseError { line: before.matches(['\n', '\r']).count() + 1, column, cause: cause.into() }
    }

    pub fn expected(&self, what: &str) -> ParseError {
        let shown: String = self.text().chars().take(40).collect();
        let found = if self.kind == Token::End {
            "the end".to_owned()
        } else {
            format!("`{}`", shown.escape_debug())
        };
        self.error_at(self.offset(), format!("expected {what}, found {found}"))
    }

    pub fn eat(&mut self, text: &str) -> bool {
        let is_next = self.text() == text;
        if is_next {
            self.advance();
        }
        is_next
    }

    pub fn expect(&mut self, text: &str) -> Parsed<()> {
        if self.eat(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    /// Takes the current token, if it is of this kind and `read` makes sense of it.
    pub fn take<T>(
        &mut self,
        kind: Token,
        what: &str,
        read: impl FnOnce(&'a str) -> Option<T>,
    ) -> Parsed<T> {
        let value = if self.kind == kind { read(self.text()) } else { None };
        let value = value.ok_or_else(|| self.expected(what))?;
        self.advance();
        Ok(value)
    }

    pub fn number<T: TryFrom<u128>>(&mut self) -> Parsed<T> {
        self.take(Token::Word, "a number in range", |text| {
            super::literal::number(text)?.try_into().ok()
        })
    }

    pub fn string(&mut self) -> Parsed<String> {
        self.take(Token::Quoted, "a string", super::literal::unquoted)
    }

    pub fn keyword<K: Keyword>(&mut self) -> Parsed<K> {
        let names: Vec<&str> = K::ALL.iter().map(|case| case.name()).collect();
        self.take(Token::Word, &format!("one of {}", names.join(", ")), K::from_name)
    }

    /// Reads items with commas between them, up to and including `close`.
    pub fn list<T>(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Parsed<T>,
    ) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() {
                self.expect(",")?;
            }
            items.push(item(self)?);
        }
        Ok(items)
    }
}
