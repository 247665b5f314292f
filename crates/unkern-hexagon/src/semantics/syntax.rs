//! Reads an opcode's syntax as a statement. Semantics go by the names and modifiers in it, so that
//! one description serves every form of an operation.

use std::sync::OnceLock;

use super::code::Term;
use crate::tables::{Entry, OPCODES};

#[derive(Debug)]
pub(crate) enum Expr {
    /// An index, and what follows it without the dot: `h`, `new`, `ub`, `*`.
    Operand(usize, &'static str),
    Number(u32),
    Name(&'static str),
    Not(Box<Expr>),
    Negative(Box<Expr>),
    Call(Call),
    Memory(Memory),
}

#[derive(Debug)]
pub(crate) struct Call {
    pub name: &'static str,
    pub arguments: Vec<Expr>,
    /// Such as `:<<1:sat`.
    pub modifiers: &'static str,
}

#[derive(Debug)]
pub(crate) struct Memory {
    pub name: &'static str,
    /// The address with `_` for each operand, such as `_+_<<#_`.
    pub shape: String,
    pub operands: Vec<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Assign {
    Set,
    Add,
    Sub,
    And,
    Or,
    Xor,
}

impl Assign {
    pub fn apply<'c>(self, old: Term<'c>, new: Term<'c>) -> Term<'c> {
        match self {
            Self::Set => new,
            Self::Add => old + new,
            Self::Sub => old - new,
            Self::And => old & new,
            Self::Or => old | new,
            Self::Xor => old ^ new,
        }
    }

    /// As in the names of Qualcomm's intrinsics.
    pub fn suffix(self) -> &'static str {
        ["", "acc", "nac", "and", "or", "xacc"][self as usize]
    }
}

#[derive(Debug)]
pub(crate) struct Statement {
    pub targets: Vec<Expr>,
    pub assign: Assign,
    pub value: Expr,
}

#[derive(Debug)]
pub(crate) struct Meaning {
    /// The condition of an `if` that is no plain predicate.
    pub test: Option<Expr>,
    /// `None` for a mere jump or call.
    pub statement: Option<Statement>,
    /// Whether the `if` applies to a jump after the statement, and not to the statement.
    pub is_compound: bool,
}

pub(crate) fn meaning(entry: &Entry) -> &'static Meaning {
    static ALL: [OnceLock<Box<Meaning>>; OPCODES.len()] =
        [const { OnceLock::new() }; OPCODES.len()];
    ALL[entry.number].get_or_init(|| Box::new(Meaning::parse(entry)))
}

/// The place of the bracket that closes the first one.
fn closing(text: &str) -> usize {
    let mut depth = 0;
    let closes = |letter| {
        depth += i32::from(letter == '(') - i32::from(letter == ')');
        letter == ')' && depth == 0
    };
    text.find(closes).expect("the tables' brackets match")
}

fn list(text: &'static str) -> Vec<Expr> {
    let mut depth = 0;
    let parts = text.split(|letter| {
        depth += i32::from(letter == '(') - i32::from(letter == ')');
        letter == ',' && depth == 0
    });
    parts.map(Expr::parse).collect()
}

impl Meaning {
    fn parse(entry: &Entry) -> Self {
        let (first, mut rest) = match entry.opcode.syntax.split_once(';') {
            Some((first, rest)) => (Some(first), rest.trim()),
            None => (None, entry.opcode.syntax),
        };
        let mut test = None;
        if rest.starts_with("if (") {
            let end = closing(rest);
            test = entry.guard.is_none().then(|| Expr::parse(&rest[4..end]));
            rest = rest[end + 1..].trim();
        }
        let is_branch = rest.starts_with("jump") || rest.starts_with("call");
        let statement = first.or((!is_branch).then_some(rest)).map(Statement::parse);
        Self { test, statement, is_compound: first.is_some() }
    }
}

impl Statement {
    fn parse(text: &'static str) -> Self {
        let signs = [" = ", " += ", " -= ", " &= ", " |= ", " ^= "];
        let kinds = [Assign::Set, Assign::Add, Assign::Sub, Assign::And, Assign::Or, Assign::Xor];
        let split = |(sign, assign)| {
            let (targets, value) = text.split_once(sign)?;
            Some(Self { targets: list(targets), assign, value: Expr::parse(value) })
        };
        let whole = || Self { targets: Vec::new(), assign: Assign::Set, value: Expr::parse(text) };
        signs.into_iter().zip(kinds).find_map(split).unwrap_or_else(whole)
    }
}

impl Expr {
    fn parse(text: &'static str) -> Self {
        let text = text.trim().trim_start_matches(['#', '+']);
        if let Some(rest) = text.strip_prefix(['!', '~']) {
            return Self::Not(Box::new(Self::parse(rest)));
        } else if let Some(rest) = text.strip_prefix('-') {
            return Self::Negative(Box::new(Self::parse(rest)));
        } else if let Some(rest) = text.strip_prefix('$') {
            let (index, suffix) = (usize::from(rest.as_bytes()[0] - b'0'), &rest[1..]);
            return match suffix.split_once('#') {
                Some((name, zero)) => {
                    let arguments = vec![Self::Operand(index, ""), Self::parse(zero)];
                    Self::Call(Call { name, arguments, modifiers: "" })
                }
                None => Self::Operand(index, suffix.trim_start_matches('.')),
            };
        }
        let Some((name, _)) = text.split_once('(') else {
            return text.parse().map_or(Self::Name(text), Self::Number);
        };
        let (inside, modifiers) =
            (&text[name.len() + 1..closing(text)], &text[closing(text) + 1..]);
        if !name.trim_start_matches('v').starts_with("mem") || name == "memcpy" {
            return Self::Call(Call { name, arguments: list(inside), modifiers });
        }
        let mut pieces = inside.split('$');
        let (mut shape, mut operands) = (pieces.next().unwrap_or("").to_owned(), Vec::new());
        for piece in pieces {
            operands.push(usize::from(piece.as_bytes()[0] - b'0'));
            shape.extend(["_", &piece[1..]]);
        }
        Self::Memory(Memory { name, shape, operands })
    }
}

/// Whether a list such as `:<<1:sat` has a modifier.
pub(crate) fn has(modifiers: &str, wanted: &str) -> bool {
    modifiers.split(':').any(|it| it == wanted)
}

/// A list of modifiers as the end of an identifier.
pub(crate) fn identifier(modifiers: &str) -> String {
    modifiers.replace(":deprecated", "").replace("<<", "s").replace(">>", "rs").replace(':', "_")
}
