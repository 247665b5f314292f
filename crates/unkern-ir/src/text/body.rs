//! Reads the blocks of a function.

use cranelift_entity::{EntityRef, SecondaryMap};
use rustc_hash::FxHashMap;

use super::immediates::read_op;
use super::lexer::{Parsed, Token, Tokens};
use super::literal;
use crate::{Block, Def, Edge, Exit, Function, Origin, PointerWidths, Symbol, Type, Value};

/// Where the parts of a function or global stand in the text, to place the verifier's errors.
pub(super) struct Places {
    pub name: String,
    start: usize,
    lines: SecondaryMap<Block, Vec<usize>>,
    /// What the text calls each value and block.
    spellings: FxHashMap<String, String>,
}

impl Places {
    pub fn new(name: &str, start: usize) -> Self {
        Self {
            name: name.to_owned(),
            start,
            lines: SecondaryMap::new(),
            spellings: FxHashMap::default(),
        }
    }

    pub fn offset_of(&self, place: Option<(Block, usize)>) -> usize {
        place.and_then(|(block, index)| self.lines[block].get(index).copied()).unwrap_or(self.start)
    }

    pub fn with_names(&self, cause: &str) -> String {
        let words =
            cause.split(' ').map(|word| self.spellings.get(word).map_or(word, String::as_str));
        words.collect::<Vec<_>>().join(" ")
    }
}

pub(super) fn ty(tokens: &mut Tokens, pointers: PointerWidths) -> Parsed<Type> {
    tokens.take(Token::Word, "a type", |text| literal::ty(text, pointers))
}

struct Body<'a, 'f> {
    function: &'f mut Function,
    pointers: PointerWidths,
    values: FxHashMap<&'a str, Value>,
    source_names: FxHashMap<&'a str, Symbol>,
    /// Each label's block, its first mention, and whether it is defined yet.
    labels: FxHashMap<&'a str, (Block, usize, bool)>,
    /// Names used before their definition. Until the end, a use holds a count down from the top.
    forward: Vec<(&'a str, usize)>,
}

const FIRST_FORWARD: usize = u32::MAX as usize - 1;

/// Reads up to and including the function's closing brace.
pub(super) fn blocks(
    tokens: &mut Tokens,
    function: &mut Function,
    pointers: PointerWidths,
    start: usize,
) -> Parsed<Places> {
    let mut places = Places::new(&function.name, start);
    let (values, source_names, labels) = Default::default();
    let mut body = Body { function, pointers, values, source_names, labels, forward: Vec::new() };
    while body.labels.is_empty() || !tokens.eat("}") {
        body.block(tokens, &mut places)?;
    }
    let undefined =
        body.labels.iter().filter(|(_, label)| !label.2).min_by_key(|(_, label)| label.1);
    if let Some((name, &(_, offset, _))) = undefined {
        return Err(tokens.error_at(offset, format!("there is no block `{name}`")));
    }
    let resolve = |&(name, offset): &(&str, usize)| {
        body.values
            .get(name)
            .copied()
            .ok_or_else(|| tokens.error_at(offset, format!("`{name}` is not defined")))
    };
    let resolved = body.forward.iter().map(resolve).collect::<Parsed<Vec<Value>>>()?;
    body.function
        .map_uses(|value| resolved.get(FIRST_FORWARD - value.index()).copied().unwrap_or(value));
    let values = body.values.iter().map(|(name, value)| (value.to_string(), name.to_string()));
    let labels = body.labels.iter().map(|(name, label)| (label.0.to_string(), name.to_string()));
    places.spellings = values.chain(labels).collect();
    Ok(places)
}

impl<'a> Body<'a, '_> {
    fn label(&mut self, tokens: &mut Tokens<'a>, defines: bool) -> Parsed<Block> {
        let offset = tokens.offset();
        let name = tokens.take(Token::Word, "a block's name", Some)?;
        let is_first = self.labels.is_empty();
        let label = self.labels.entry(name).or_insert_with(|| {
            (
                if is_first { self.function.entry() } else { self.function.add_block() },
                offset,
                false,
            )
        });
        if defines && std::mem::replace(&mut label.2, true) {
            return Err(tokens.error_at(offset, format!("block `{name}` is defined twice")));
        }
        Ok(label.0)
    }

    fn typed_name(&mut self, tokens: &mut Tokens<'a>) -> Parsed<(&'a str, usize, Type)> {
        let offset = tokens.offset();
        let name = tokens.take(Token::Value, "a value's name", Some)?;
        if tokens.kind == Token::Quoted {
            self.source_names.insert(name, self.function.intern_symbol(&tokens.string()?));
        }
        tokens.expect(":")?;
        Ok((name, offset, ty(tokens, self.pointers)?))
    }

    fn define(
        &mut self,
        tokens: &Tokens,
        name: &'a str,
        offset: usize,
        value: Value,
    ) -> Parsed<()> {
        self.function.names.extend(self.source_names.remove(name).map(|name| (value, name)));
        match self.values.insert(name, value) {
            Some(_) => Err(tokens.error_at(offset, format!("`{name}` is defined twice"))),
            None => Ok(()),
        }
    }

    fn block(&mut self, tokens: &mut Tokens<'a>, places: &mut Places) -> Parsed<()> {
        let block = self.label(tokens, true)?;
        if tokens.eat("(") {
            for (name, offset, ty) in tokens.list(")", |tokens| self.typed_name(tokens))? {
                let param = self.function.add_param(block, ty);
                self.define(tokens, name, offset, param)?;
            }
        }
        tokens.expect(":")?;
        loop {
            places.lines[block].push(tokens.offset());
            if let Some(exit) = self.exit(tokens)? {
                self.function.blocks[block].exit = exit;
                self.function.blocks[block].exit_origin = self.origin(tokens)?;
                return Ok(());
            }
            self.inst(tokens, block)?;
        }
    }

    fn inst(&mut self, tokens: &mut Tokens<'a>, block: Block) -> Parsed<()> {
        let has_results = tokens.kind == Token::Value;
        let results = if has_results {
            tokens.list("=", |tokens| self.typed_name(tokens))?
        } else {
            Vec::new()
        };
        let op = read_op(tokens, self.function)?;
        let mut args = self.operands(tokens)?;
        let info = op.info();
        let missing = info.operands.len().saturating_sub(args.len());
        if let Some(given) = info.defaults.len().checked_sub(missing) {
            args.extend(
                info.defaults[given..]
                    .iter()
                    .map(|&(ty, bits)| self.function.intern_constant(ty, bits)),
            );
        }
        let types: Vec<Type> = results.iter().map(|result| result.2).collect();
        let origin = self.origin(tokens)?;
        let inst = self.function.make_inst(op, &args, &types, origin);
        self.function.blocks[block].insts.push(inst);
        let values = self.function.insts[inst].results.clone();
        results
            .into_iter()
            .zip(values)
            .try_for_each(|((name, offset, _), value)| self.define(tokens, name, offset, value))
    }

    fn exit(&mut self, tokens: &mut Tokens<'a>) -> Parsed<Option<Exit>> {
        Ok(Some(if tokens.eat("jump") {
            Exit::Jump(self.edge(tokens)?)
        } else if tokens.eat("branch") {
            let condition = self.operand(tokens)?;
            let mut next_edge = || tokens.expect(",").and_then(|()| self.edge(tokens));
            Exit::Branch(condition, [next_edge()?, next_edge()?])
        } else if tokens.eat("return") {
            Exit::Return(self.operands(tokens)?)
        } else if tokens.eat("unreachable") {
            Exit::Unreachable
        } else {
            return Ok(None);
        }))
    }

    fn edge(&mut self, tokens: &mut Tokens<'a>) -> Parsed<Edge> {
        let target = self.label(tokens, false)?;
        let args = if tokens.eat("(") {
            tokens.list(")", |tokens| self.operand(tokens))?
        } else {
            Vec::new()
        };
        Ok(Edge { target, args })
    }

    /// The operands that begin on this line.
    fn operands(&mut self, tokens: &mut Tokens<'a>) -> Parsed<Vec<Value>> {
        let mut values = Vec::new();
        let mut has_more = !tokens.starts_line && matches!(tokens.kind, Token::Value | Token::Word);
        while has_more {
            values.push(self.operand(tokens)?);
            has_more = tokens.eat(",");
        }
        Ok(values)
    }

    fn operand(&mut self, tokens: &mut Tokens<'a>) -> Parsed<Value> {
        if tokens.kind == Token::Value {
            let (offset, name) = (tokens.offset(), tokens.advance());
            return Ok(self.values.get(name).copied().unwrap_or_else(|| {
                self.forward.push((name, offset));
                Value::new(FIRST_FORWARD + 1 - self.forward.len())
            }));
        }
        let what = "a value, or a constant such as `1_i32`";
        Ok(match tokens.take(Token::Word, what, |text| literal::constant(text, self.pointers))? {
            (ty, Def::Constant(bits)) => self.function.intern_constant(ty, bits),
            (ty, _) => self.function.intern_undefined(ty),
        })
    }

    fn origin(&mut self, tokens: &mut Tokens) -> Parsed<Origin> {
        if !tokens.eat("@") {
            return Ok(Origin::Unknown);
        }
        if tokens.kind != Token::Quoted {
            return Ok(Origin::Address(tokens.number()?));
        }
        let file = self.function.intern_symbol(&tokens.string()?);
        tokens.expect(":")?;
        Ok(Origin::Line { file, line: tokens.number()? })
    }
}
