//! The IR as text, which is also an input format, and as a Graphviz graph.

mod body;
#[cfg(test)]
mod examples;
mod header;
pub(crate) mod immediates;
mod lexer;
mod literal;
mod print;

pub use print::{dot, quoted};

use crate::{Module, verify};

/// The first word of every IR text.
pub const MAGIC: &str = "unkern-ir";
/// The format version that is written, and the newest that is read.
pub const VERSION: u32 = 1;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{line}:{column}: {cause}")]
pub struct ParseError {
    pub line: usize,
    pub column: usize,
    pub cause: String,
}

/// Whether a text opens as IR does, after any comments.
pub fn is_ir(text: &str) -> bool {
    lexer::Tokens::new(text).eat(MAGIC)
}

/// Reads and verifies a text of one module.
pub fn parse(text: &str) -> Result<Module, ParseError> {
    let mut tokens = lexer::Tokens::new(text);
    let module = next_module(&mut tokens)?;
    if tokens.kind == lexer::Token::End { Ok(module) } else { Err(tokens.expected("the end")) }
}

/// Reads and verifies modules that stand one after the other.
pub fn parse_all(text: &str) -> Result<Vec<Module>, ParseError> {
    let mut tokens = lexer::Tokens::new(text);
    let mut modules = Vec::new();
    while modules.is_empty() || tokens.kind != lexer::Token::End {
        modules.push(next_module(&mut tokens)?);
    }
    Ok(modules)
}

fn next_module(tokens: &mut lexer::Tokens) -> Result<Module, ParseError> {
    let (mut module, places) = header::module(tokens)?;
    verify(&module).map_err(|error| {
        let places = places.iter().rfind(|places| places.name == error.name);
        let offset = places.map_or(0, |places| places.offset_of(error.place));
        let cause = places.map_or(error.cause.clone(), |places| places.with_names(&error.cause));
        tokens.error_at(offset, cause)
    })?;
    module.functions.iter_mut().for_each(crate::Function::compact);
    Ok(module)
}
