//! Reads all of a module but the blocks of its functions.

use super::body::{self, Places};
use super::lexer::{Parsed, Token, Tokens};
use super::{MAGIC, VERSION};
use crate::{
    Binding, Declared, Field, FieldContent, FloatMode, Function, Global, Hook, Kernel, Keyword,
    LaunchTable, Layout, Link, Linkage, Module, Parameter, PointerWidths, Space, Variable,
};

pub(super) fn module(tokens: &mut Tokens) -> Parsed<(Module, Vec<Places>)> {
    tokens.expect(MAGIC)?;
    let start = tokens.offset();
    let version: u32 = tokens.number()?;
    if version != VERSION {
        let cause = format!("this is IR format {version}, and this unkern reads format {VERSION}");
        return Err(tokens.error_at(start, cause));
    }
    let mut module = Module::new("", PointerWidths::GPU);
    if tokens.eat("target") {
        module.target = tokens.string()?;
    }
    if tokens.eat("stage") {
        module.stage = tokens.string()?;
    }
    module.is_typed = tokens.eat("typed");
    module.has_plain_words = module.is_typed && tokens.eat("words");
    if tokens.eat("pointers") {
        for &space in Space::ALL {
            tokens.expect(space.name())?;
            let width = |text: &str| text.parse().ok().filter(|bits| (16..=64).contains(bits));
            module.pointers.0[space as usize] = tokens.take(Token::Word, "16 to 64 bits", width)?;
        }
    }
    while tokens.eat("requires") {
        module.requires.insert(tokens.keyword()?);
    }
    let mut places = Vec::new();
    while tokens.kind != Token::End && tokens.text() != MAGIC {
        let start = tokens.offset();
        if tokens.eat("global") {
            let global = global(tokens, module.pointers)?;
            places.push(Places::new(&global.name, start));
            module.globals.push(global);
        } else if tokens.eat("func") {
            let mut function = function_header(tokens, module.pointers)?;
            places.push(body::blocks(tokens, &mut function, module.pointers, start)?);
            module.functions.push(function);
        } else {
            return Err(tokens.expected("`func` or `global`"));
        }
    }
    Ok((module, places))
}

fn labelled<T: TryFrom<u128>>(tokens: &mut Tokens, label: &str) -> Parsed<T> {
    tokens.expect(label)?;
    tokens.number()
}

fn linkage(tokens: &mut Tokens) -> Linkage {
    Linkage::ALL.iter().copied().find(|linkage| tokens.eat(linkage.name())).unwrap_or_default()
}

fn binding(tokens: &mut Tokens) -> Parsed<Binding> {
    Ok(Binding {
        is_weak: tokens.eat("weak"),
        is_thread_local: tokens.eat("thread_local"),
        alias_of: tokens.eat("alias").then(|| tokens.string()).transpose()?,
    })
}

fn global(tokens: &mut Tokens, pointers: PointerWidths) -> Parsed<Global> {
    let (name, space) = (tokens.string()?, tokens.keyword()?);
    let (size, align) = (labelled(tokens, "size")?, labelled(tokens, "align")?);
    let (mut bytes, mut links) = (Vec::new(), Vec::new());
    let variable = Variable {
        linkage: linkage(tokens),
        binding: binding(tokens)?,
        is_unnamed_addr: tokens.eat("unnamed_addr"),
        name: tokens.eat("declared").then(|| tokens.string()).transpose()?.unwrap_or_default(),
        section: tokens.eat("section").then(|| tokens.string()).transpose()?.unwrap_or_default(),
        group: tokens.eat("in").then(|| tokens.string()).transpose()?.unwrap_or_default(),
        element: tokens.eat("of").then(|| body::ty(tokens, pointers)).transpose()?,
    };
    tokens.expect("{")?;
    while tokens.eat("bytes") {
        bytes.extend(tokens.take(Token::Quoted, "pairs of hexadecimal digits", |text| {
            let pairs = text.as_bytes()[1..text.len() - 1].chunks(2);
            let digit = |digit: &u8| char::from(*digit).to_digit(16);
            pairs
                .map(|pair| Some((digit(&pair[0])? * 16 + digit(pair.get(1)?)?) as u8))
                .collect::<Option<Vec<u8>>>()
        })?);
    }
    while tokens.eat("link") {
        let (offset, target) = (tokens.number()?, tokens.string()?);
        let addend = tokens.take(Token::Word, "a signed number", |text| text.parse().ok())?;
        links.push(Link { offset, target, addend });
    }
    tokens.expect("}")?;
    Ok(Global { name, space, align, size, bytes, links, variable })
}

fn function_header(tokens: &mut Tokens, pointers: PointerWidths) -> Parsed<Function> {
    let mut function = Function::new(&tokens.string()?);
    if tokens.eat("->") {
        tokens.expect("(")?;
        function.returns = tokens.list(")", |tokens| body::ty(tokens, pointers))?;
    }
    (function.linkage, function.binding) = (linkage(tokens), binding(tokens)?);
    (function.is_variadic, function.is_aligned) = (tokens.eat("variadic"), tokens.eat("aligned"));
    tokens.expect("{")?;
    if tokens.eat("hook") {
        function.hook = Some(Hook { phase: tokens.keyword()?, priority: tokens.number()? });
    }
    if tokens.eat("source") {
        let (identifier, signature) = (tokens.string()?, tokens.string()?);
        function.signature = Some(Box::new(Declared { identifier, signature }));
    }
    if tokens.eat("wave") {
        function.wave_size = Some(tokens.number()?);
    }
    if tokens.eat("floats") {
        let (rounding, single, other) = (tokens.keyword()?, tokens.keyword()?, tokens.keyword()?);
        function.floats = FloatMode { rounding, single, other };
    }
    if tokens.eat("kernel") {
        function.kernel = Some(kernel(tokens)?);
    }
    while tokens.eat("gap") {
        function.gaps.push(tokens.string()?);
    }
    Ok(function)
}

fn kernel(tokens: &mut Tokens) -> Parsed<Kernel> {
    let mut kernel = Kernel {
        max_group_size: labelled(tokens, "group")?,
        local_bytes: labelled(tokens, "local")?,
        private_bytes: labelled(tokens, "private")?,
        ..Kernel::default()
    };
    kernel.dynamic_local = tokens.eat("dynamic").then(|| tokens.number()).transpose()?;
    if tokens.eat("required") {
        kernel.required_size = Some([tokens.number()?, tokens.number()?, tokens.number()?]);
    }
    if tokens.eat("declared") {
        let (identifier, signature) = (tokens.string()?, tokens.string()?);
        kernel.declared = Some(Declared { identifier, signature });
    }
    while tokens.eat("requires") {
        kernel.requires.insert(tokens.keyword()?);
    }
    while tokens.eat("param") {
        kernel.parameters.push(Parameter {
            name: tokens.string()?,
            type_name: tokens.string()?,
            typedef_of: tokens.eat("is").then(|| tokens.string()).transpose()?.unwrap_or_default(),
            is_guessed: tokens.eat("guessed"),
            size: labelled(tokens, "size")?,
            is_const: tokens.eat("const"),
            is_restrict: tokens.eat("restrict"),
            is_volatile: tokens.eat("volatile"),
            layout: tokens.eat("struct").then(|| layout(tokens)).transpose()?,
        });
    }
    while tokens.eat("table") {
        let (name, size) = (tokens.string()?, labelled(tokens, "size")?);
        let mut fields = Vec::new();
        while tokens.eat("field") {
            let (offset, size) = (tokens.number()?, labelled(tokens, "size")?);
            fields.push(Field { offset, size, content: field_content(tokens)? });
        }
        kernel.tables.push(LaunchTable { name, size, fields });
    }
    Ok(kernel)
}

fn layout(tokens: &mut Tokens) -> Parsed<Layout> {
    let mut layout = Layout { size: labelled(tokens, "size")?, members: Vec::new() };
    while tokens.eat("member") {
        let (offset, name, type_name) = (tokens.number()?, tokens.string()?, tokens.string()?);
        layout.members.push((offset, Parameter { name, type_name, ..Parameter::default() }));
    }
    Ok(layout)
}

fn field_content(tokens: &mut Tokens) -> Parsed<FieldContent> {
    Ok(if tokens.eat("param") {
        FieldContent::Parameter(tokens.number()?)
    } else if tokens.eat("query") {
        FieldContent::Query(tokens.keyword()?, tokens.number()?)
    } else if tokens.eat("aperture") {
        FieldContent::Aperture(tokens.keyword()?)
    } else if tokens.eat("constant") {
        FieldContent::Constant(tokens.number()?)
    } else if tokens.eat("unknown") {
        FieldContent::Unknown(tokens.string()?)
    } else {
        return Err(tokens.expected("`param`, `query`, `aperture`, `constant` or `unknown`"));
    })
}
