//! Reads the spec's text.

use logos::Logos;

use super::spec::{Error, Named, Op, Slot, Spec, TypeExpression, Word};

#[derive(Logos, Clone, Copy, PartialEq)]
#[logos(skip r"\s+")]
enum Token {
    #[regex(r"//[^\n]*", allow_greedy = true)]
    Comment,
    #[regex(r"[A-Za-z0-9_]+")]
    Name,
    #[regex(r"`[^`]*`")]
    Code,
    #[regex(r"->|\.\.|[<>(){}\[\],:;=]")]
    Mark,
    End,
}

struct Parser<'a> {
    tokens: Vec<(Token, Word<'a>)>,
    next: usize,
}

type Parsed<T> = Result<T, Error>;

pub fn parse(text: &str) -> Parsed<Spec<'_>> {
    let mut tokens = Vec::new();
    for (token, span) in Token::lexer(text).spanned() {
        let word = Word { text: &text[span.clone()], offset: span.start };
        let token = token.map_err(|()| word.error("unexpected character"))?;
        if token != Token::Comment || word.text.starts_with("///") {
            tokens.push((token, word));
        }
    }
    tokens.push((Token::End, Word { text: "the end", offset: text.len() }));
    let mut parser = Parser { tokens, next: 0 };
    let mut spec = Spec::default();
    while parser.tokens[parser.next].0 != Token::End {
        parser.item(&mut spec)?;
    }
    Ok(spec)
}

impl<'a> Parser<'a> {
    fn take(&mut self, token: Token) -> Option<Word<'a>> {
        let (next, word) = self.tokens[self.next];
        self.next += usize::from(next == token);
        (next == token).then_some(word)
    }

    fn eat(&mut self, mark: &str) -> bool {
        self.tokens[self.next].1.text == mark && self.take(Token::Mark).is_some()
    }

    fn expected(&self, what: &str) -> Error {
        let found = self.tokens[self.next].1;
        found.error(format!("expected {what}, found `{}`", found.text))
    }

    fn expect(&mut self, mark: &str) -> Parsed<()> {
        if self.eat(mark) { Ok(()) } else { Err(self.expected(&format!("`{mark}`"))) }
    }

    fn name(&mut self) -> Parsed<Word<'a>> {
        self.take(Token::Name).ok_or_else(|| self.expected("a name"))
    }

    fn description(&mut self) -> Vec<&'a str> {
        std::iter::from_fn(|| self.take(Token::Comment)).map(|line| line.text[3..].trim()).collect()
    }

    fn until(&mut self, close: &str, mut each: impl FnMut(&mut Self) -> Parsed<()>) -> Parsed<()> {
        while !self.eat(close) {
            each(self)?;
            if !self.eat(",") {
                return self.expect(close);
            }
        }
        Ok(())
    }

    fn item(&mut self, spec: &mut Spec<'a>) -> Parsed<()> {
        let description = self.description();
        let keyword = self.name()?;
        let named = Named { name: self.name()?, description };
        match keyword.text {
            "const" => {
                self.expect("=")?;
                spec.constants.push((named, self.name()?));
                self.expect(";")
            }
            "class" => {
                spec.classes.push(named);
                self.expect(";")
            }
            "enum" => {
                let mut cases = Vec::new();
                self.expect("{")?;
                self.until("}", |parser| {
                    let description = parser.description();
                    cases.push(Named { name: parser.name()?, description });
                    Ok(())
                })?;
                spec.enums.push((named, cases));
                Ok(())
            }
            "op" => {
                let class =
                    spec.classes.last().ok_or(keyword.error("an op must follow a class"))?;
                spec.ops.push(self.op(named, class.name)?);
                Ok(())
            }
            other => Err(keyword.error(format!("unknown item `{other}`"))),
        }
    }

    fn op(&mut self, named: Named<'a>, class: Word<'a>) -> Parsed<Op<'a>> {
        let variables = if self.eat("<") { self.slots(">")? } else { Vec::new() };
        let immediates = if self.eat("[") { self.slots("]")? } else { Vec::new() };
        let (mut operands, mut more_operands) = (Vec::new(), None);
        self.expect("(")?;
        self.until(")", |parser| {
            let name = parser.name()?;
            if more_operands.is_some() {
                return Err(name.error("no operand can follow `..`"));
            }
            parser.expect(":")?;
            if parser.eat("..") {
                more_operands = Some(name);
            } else {
                operands.push(parser.slot(name)?);
            }
            Ok(())
        })?;
        let (mut results, mut any_results) = (Vec::new(), false);
        if self.eat("->") {
            self.expect("(")?;
            any_results = self.eat("..");
            if any_results { self.expect(")")? } else { results = self.slots(")")? }
        }
        let mut keys = Vec::new();
        self.expect("{")?;
        self.until("}", |parser| {
            let key = parser.name()?;
            parser.expect(":")?;
            let value = match parser.take(Token::Code) {
                Some(code) => Word { text: code.text.trim_matches('`'), ..code },
                None => parser.name()?,
            };
            keys.push((key, value));
            Ok(())
        })?;
        Ok(Op {
            named,
            class,
            variables,
            immediates,
            operands,
            more_operands,
            results,
            any_results,
            keys,
        })
    }

    fn slots(&mut self, close: &str) -> Parsed<Vec<Slot<'a>>> {
        let mut slots = Vec::new();
        self.until(close, |parser| {
            let name = parser.name()?;
            parser.expect(":")?;
            slots.push(parser.slot(name)?);
            Ok(())
        })?;
        Ok(slots)
    }

    fn slot(&mut self, name: Word<'a>) -> Parsed<Slot<'a>> {
        let first = self.name()?;
        let mut ty = TypeExpression::Plain(first);
        if self.eat("(") {
            ty = TypeExpression::Derived(first, self.name()?);
            self.expect(")")?;
        }
        let default = if self.eat("=") { Some(self.name()?) } else { None };
        Ok(Slot { name, ty, default })
    }
}
