//! An op's immediates as text: `[required, name=optional]`.

use super::lexer::{Parsed, Token, Tokens};
use super::{literal, quoted};
use crate::generated::syntax;
use crate::{Function, Keyword, Op, Symbol};

pub(crate) trait Immediate: Copy + PartialEq {
    fn show(self, function: &Function) -> String;
    fn read(text: &str, function: &mut Function) -> Option<Self>;
}

impl<K: Keyword + PartialEq> Immediate for K {
    fn show(self, _: &Function) -> String {
        self.name().to_owned()
    }

    fn read(text: &str, _: &mut Function) -> Option<Self> {
        K::from_name(text)
    }
}

impl Keyword for bool {
    const ALL: &[Self] = &[false, true];

    fn name(self) -> &'static str {
        if self { "true" } else { "false" }
    }
}

impl Immediate for u32 {
    fn show(self, _: &Function) -> String {
        if self < 64 { self.to_string() } else { format!("{self:#x}") }
    }

    fn read(text: &str, _: &mut Function) -> Option<Self> {
        literal::number(text)?.try_into().ok()
    }
}

impl Immediate for Symbol {
    fn show(self, function: &Function) -> String {
        quoted(function.symbol(self))
    }

    fn read(text: &str, function: &mut Function) -> Option<Self> {
        Some(function.intern_symbol(&literal::unquoted(text)?))
    }
}

pub(crate) struct Writer<'a> {
    function: &'a Function,
    items: Vec<String>,
}

impl Writer<'_> {
    pub fn required(&mut self, value: impl Immediate) {
        self.items.push(value.show(self.function));
    }

    pub fn optional<I: Immediate>(&mut self, name: &str, value: I, default: I) {
        if value != default {
            self.items.push(format!("{name}={}", value.show(self.function)));
        }
    }
}

pub(super) fn show_op(op: Op, function: &Function) -> String {
    let mut writer = Writer { function, items: Vec::new() };
    syntax::print_immediates(op, &mut writer);
    if writer.items.is_empty() {
        op.name().to_owned()
    } else {
        format!("{}[{}]", op.name(), writer.items.join(", "))
    }
}

pub(crate) struct Reader<'a> {
    function: &'a mut Function,
    /// The immediates not yet used, each with its name or an empty one.
    items: Vec<(&'a str, &'a str)>,
}

impl Reader<'_> {
    fn take<I: Immediate>(&mut self, key: &str, name: &str) -> Option<Result<I, String>> {
        let (_, text) = self.items.remove(self.items.iter().position(|item| item.0 == key)?);
        Some(
            I::read(text, self.function)
                .ok_or_else(|| format!("`{}` cannot be `{name}`", text.escape_debug())),
        )
    }

    pub fn required<I: Immediate>(&mut self, name: &str) -> Result<I, String> {
        self.take("", name).unwrap_or_else(|| Err(format!("the immediate `{name}` is missing")))
    }

    pub fn optional<I: Immediate>(&mut self, name: &str, default: I) -> Result<I, String> {
        self.take(name, name).unwrap_or(Ok(default))
    }
}

/// Reads an op's name and immediates.
pub(super) fn read_op<'a>(tokens: &mut Tokens<'a>, function: &mut Function) -> Parsed<Op> {
    let start = tokens.offset();
    let name = tokens.take(Token::Word, "an op", Some)?;
    let atom = |tokens: &mut Tokens<'a>| match tokens.kind {
        Token::Word | Token::Quoted => Ok(tokens.advance()),
        _ => Err(tokens.expected("an immediate")),
    };
    let item = |tokens: &mut Tokens<'a>| {
        let first = atom(tokens)?;
        Ok(if tokens.eat("=") { (first, atom(tokens)?) } else { ("", first) })
    };
    let items = if tokens.eat("[") { tokens.list("]", item)? } else { Vec::new() };
    let mut reader = Reader { function, items };
    let op = syntax::parse_op(name, &mut reader).map_err(|cause| tokens.error_at(start, cause))?;
    if reader.items.is_empty() {
        Ok(op)
    } else {
        Err(tokens.error_at(start, format!("`{name}` has no such immediate")))
    }
}
