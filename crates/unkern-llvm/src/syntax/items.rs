//! What stands at the top level of a file.

use rustc_hash::FxHashMap;

use super::layout::DataLayout;
use super::tokens::{Token, Tokens};
use super::types::Named;
use super::{Binding, File, Function, Global, Head, Operand, Parsed, Parser};

pub fn parse(index: usize, text: &str) -> Parsed<File<'_>> {
    let tokens = Tokens::new(index, text)?;
    // Types, metadata and the layout may be used before they are defined.
    let (mut named_types, mut nodes) = (FxHashMap::default(), FxHashMap::default());
    let mut groups = FxHashMap::default();
    let (mut triple, mut layout) = ("", None);
    for at in tokens.level(0).filter(|&at| tokens.text(at + 1) == "=") {
        match (tokens.kind(at), tokens.bare(at)) {
            (Token::Local, name) if tokens.text(at + 2) == "type" => {
                _ = named_types.insert(name, Named::Unread(at + 3))
            }
            (Token::Metadata, number) => {
                _ = nodes.insert(number, at + 2 + usize::from(tokens.text(at + 2) == "distinct"))
            }
            (Token::Hash, _) => _ = groups.insert(tokens.text(at), at + 2),
            (Token::Word, "triple") => triple = tokens.bare(at + 2),
            (Token::Word, "datalayout") => layout = Some(at + 2),
            _ => {}
        }
    }
    let layout = DataLayout::parse(layout.map_or("i64:64", |at| tokens.bare(at)))
        .map_err(|cause| tokens.error(layout.unwrap_or(0), cause))?;
    let mut parser = Parser { tokens, at: 0, layout, named_types, depth: 0, next_number: 0 };
    let (mut globals, mut functions) = (Vec::new(), Vec::new());
    let mut has_assembly = false;
    while parser.kind() != Token::End {
        has_assembly |=
            parser.text() == "module" && !parser.tokens.bare(parser.at + 2).trim().is_empty();
        match (parser.kind(), parser.text()) {
            (Token::Symbol, _) => globals.push(parser.global()?),
            (_, "define" | "declare") => functions.push(parser.function()?),
            (Token::Local | Token::Metadata, _) if parser.tokens.text(parser.at + 1) == "=" => {
                parser.skip_line()
            }
            (
                _,
                "target" | "source_filename" | "attributes" | "module" | "deplibs" | "uselistorder"
                | "uselistorder_bb" | "^",
            ) => parser.skip_line(),
            (Token::Word, comdat) if comdat.starts_with('$') => parser.skip_line(),
            _ => return Err(parser.expected("a function, a global or another part of a module")),
        }
    }
    Ok(File {
        tokens: parser.tokens,
        triple,
        layout: parser.layout,
        globals,
        functions,
        nodes,
        groups,
        has_assembly,
    })
}

impl<'a> File<'a> {
    /// The value of a function's attribute, such as `target-features`.
    pub fn attribute(&self, head: &Head, key: &str) -> Option<&'a str> {
        let (tokens, &open) = (&self.tokens, self.groups.get(head.group)?);
        let mut inside = (open..).take_while(|&at| !matches!(tokens.text(at), "}" | ""));
        let at = inside.find(|&at| tokens.bare(at) == key && tokens.text(at + 1) == "=")?;
        Some(tokens.bare(at + 2))
    }

    pub fn has_attribute(&self, head: &Head, word: &str) -> bool {
        let texts = self.groups.get(head.group).into_iter().flat_map(|&open| open..);
        let texts = texts.map(|at| self.tokens.text(at));
        texts.take_while(|it| !matches!(*it, "}" | "")).any(|it| it == word)
    }
}

impl<'a> Head<'a> {
    fn new(name: &'a str, at: super::Position, binding: Binding) -> Self {
        Self {
            name,
            at,
            binding,
            is_thread_local: false,
            section: "",
            group: "",
            attachments: Vec::new(),
        }
    }
}

fn binding(word: &str) -> Option<Binding> {
    Some(match word {
        "private" | "internal" | "appending" => Binding::Internal,
        "weak" | "weak_odr" | "linkonce" | "linkonce_odr" | "common" => Binding::Weak,
        "available_externally" => Binding::Available,
        "external" => Binding::Declared,
        "extern_weak" => Binding::DeclaredWeak,
        _ => return None,
    })
}

impl<'a> Parser<'a> {
    fn skip_line(&mut self) {
        self.skip();
        while self.is_on_line() {
            self.skip();
        }
    }

    /// Reads an attachment or a section, or passes over anything else.
    fn attachment(&mut self, head: &mut Head<'a>) -> Parsed<()> {
        if self.kind() == Token::Metadata {
            let name = self.take(Token::Metadata, "an attachment")?;
            head.attachments.push((name, self.operand(self.pointer(0))?.at));
        } else if self.eat("section") {
            head.section = self.take(Token::Quoted, "a section's name")?;
        } else {
            head.group = if self.kind() == Token::Hash { self.text() } else { head.group };
            self.skip();
        }
        Ok(())
    }

    fn global(&mut self) -> Parsed<Global<'a>> {
        let (at, name) = (self.at, self.take(Token::Symbol, "a name")?);
        let mut head = Head::new(name, at, Binding::Strong);
        self.expect("=")?;
        let (mut address_space, mut is_unnamed_addr) = (0, false);
        let kind = loop {
            address_space = self.address_space()?.unwrap_or(address_space);
            head.binding = binding(self.text()).unwrap_or(head.binding);
            head.is_thread_local |= self.text() == "thread_local";
            is_unnamed_addr |= self.text() == "unnamed_addr";
            match self.text() {
                "global" | "constant" | "alias" => break self.take(Token::Word, "a keyword")?,
                "ifunc" => return Err(self.tokens.error(self.at, "`ifunc` is not supported")),
                _ if self.kind() == Token::Word && !self.is_at_type() => self.skip_attribute(),
                _ => return Err(self.expected("`global`, `constant` or `alias`")),
            }
        };
        let (ty, is_alias) = (self.ty()?, kind == "alias");
        let value = match head.binding {
            _ if is_alias => {
                self.expect(",")?;
                Some(if self.is_at_type() { self.typed()? } else { self.operand(self.pointer(0))? })
            }
            it if it.is_declared() => None,
            _ => Some(self.operand(ty.clone())?),
        };
        let mut align = None;
        while self.is_on_line() {
            if self.eat("align") {
                align = Some(self.alignment()?);
            } else {
                self.attachment(&mut head)?;
            }
        }
        Ok(Global {
            head,
            ty,
            address_space,
            is_constant: kind == "constant",
            is_unnamed_addr,
            is_alias,
            value,
            align,
        })
    }

    fn function(&mut self) -> Parsed<Function<'a>> {
        let is_defined = self.take(Token::Word, "a keyword")? == "define";
        let unless_stated = if is_defined { Binding::Strong } else { Binding::Declared };
        let mut head = Head::new("", self.at, unless_stated);
        let mut is_kernel = false;
        while !self.is_at_type() {
            is_kernel |= self.text().ends_with("_kernel");
            head.binding = binding(self.text())
                .filter(|&it| is_defined != it.is_declared())
                .unwrap_or(head.binding);
            match self.kind() {
                Token::Symbol | Token::End => return Err(self.expected("a type")),
                _ => self.attachment(&mut head)?,
            }
        }
        let returns = self.ty()?;
        (head.at, head.name) = (self.at, self.take(Token::Symbol, "a function's name")?);
        self.expect("(")?;
        self.next_number = 0;
        let parameters = self.list(")", |it| {
            if it.eat("...") {
                return Ok(None);
            }
            let mut parameter = it.attributed_type()?;
            parameter.operand = Operand::Local(it.defined_name(Token::Local)?);
            Ok(Some(parameter))
        })?;
        let is_variadic = parameters.iter().any(Option::is_none);
        while if is_defined { !self.eat("{") } else { self.is_on_line() } {
            if matches!(self.text(), "" | "define" | "declare") {
                return Err(self.expected("`{`"));
            }
            self.attachment(&mut head)?;
        }
        let blocks = if is_defined { self.blocks()? } else { Vec::new() };
        let parameters = parameters.into_iter().flatten().collect();
        Ok(Function {
            head,
            is_kernel: is_kernel && is_defined,
            returns,
            parameters,
            is_variadic,
            blocks,
        })
    }
}
