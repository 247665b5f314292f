//! The syntax tree of a C-like function: how it is arranged, tidied and printed.

pub(crate) mod calls;
mod cases;
pub(crate) mod declare;
mod expressions;
pub(crate) mod polish;
pub(crate) mod print;
pub(crate) mod structure;

use cranelift_entity::entity_impl;
use unkern_ir::Block;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Variable(u32);
entity_impl!(Variable);

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Expr {
    /// A literal, or a name whose value never changes.
    Text(String),
    /// The name of a variable in memory, which any store or call may change.
    Memory(String),
    Variable(Variable),
    Prefix(&'static str, Box<Expr>),
    Cast(String, Box<Expr>),
    Binary(&'static str, Box<[Expr; 2]>),
    Conditional(Box<[Expr; 3]>),
    Call(String, Vec<Expr>),
    /// A pointer to a function, and then its arguments.
    Apply(Vec<Expr>),
    /// A struct's type and its members.
    Compound(String, Vec<Expr>),
    Index(Box<[Expr; 2]>),
    /// The text includes `.` or `->`.
    Member(Box<Expr>, String),
}

impl Expr {
    pub fn text(text: impl ToString) -> Self {
        Self::Text(text.to_string())
    }

    pub fn binary(operator: &'static str, left: Self, right: Self) -> Self {
        Self::Binary(operator, Box::new([left, right]))
    }

    pub fn call(name: &str, arguments: impl Into<Vec<Self>>) -> Self {
        Self::Call(name.to_owned(), arguments.into())
    }

    pub fn prefixed(self, operator: &'static str) -> Self {
        Self::Prefix(operator, Box::new(self))
    }

    pub fn cast(self, ty: impl ToString) -> Self {
        Self::Cast(ty.to_string(), Box::new(self))
    }

    pub fn parts(&self) -> &[Self] {
        match self {
            Self::Text(_) | Self::Memory(_) | Self::Variable(_) => &[],
            Self::Prefix(_, inner) | Self::Cast(_, inner) | Self::Member(inner, _) => {
                std::slice::from_ref(inner)
            }
            Self::Binary(_, pair) | Self::Index(pair) => &**pair,
            Self::Conditional(parts) => &**parts,
            Self::Call(_, parts) | Self::Apply(parts) | Self::Compound(_, parts) => parts,
        }
    }

    pub fn visit_variables(&self, visit: &mut impl FnMut(Variable)) {
        match self {
            Self::Variable(variable) => visit(*variable),
            _ => self.parts().iter().for_each(|part| part.visit_variables(visit)),
        }
    }

    pub fn reads(&self, variable: Variable) -> bool {
        matches!(*self, Self::Variable(own) if own == variable)
            || self.parts().iter().any(|part| part.reads(variable))
    }
}

/// The instructions that a statement comes from. Statements are equal whatever these are.
#[derive(Clone, Debug, Default)]
pub(crate) struct Addresses(pub Vec<u64>);

impl Addresses {
    pub const NONE: Self = Self(Vec::new());
}

impl PartialEq for Addresses {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

/// A condition, and the best way to say its opposite. Only the one who made a comparison knows
/// whether NaN forbids turning it round.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Test {
    pub holds: Expr,
    pub fails: Expr,
    pub addresses: Addresses,
}

impl Test {
    pub fn new(holds: Expr, fails: Expr) -> Self {
        Self { holds, fails, addresses: Addresses::NONE }
    }

    pub fn opposite(self) -> Self {
        Self { holds: self.fails, fails: self.holds, ..self }
    }

    pub fn and(self, other: Self) -> Self {
        // `a && (b && c)` needs no parentheses once it leans left.
        fn chain(operator: &'static str, left: Expr, right: Expr) -> Expr {
            match right {
                Expr::Binary(inner, pair) if inner == operator => {
                    let [middle, last] = *pair;
                    Expr::binary(operator, chain(operator, left, middle), last)
                }
                _ => Expr::binary(operator, left, right),
            }
        }
        Self {
            holds: chain("&&", self.holds, other.holds),
            fails: chain("||", self.fails, other.fails),
            addresses: Addresses([self.addresses.0, other.addresses.0].concat()),
        }
    }

    pub fn or(self, other: Self) -> Self {
        self.opposite().and(other.opposite()).opposite()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Statement {
    Assign(Expr, Expr, Addresses),
    Evaluate(Expr, Addresses),
    Declare(Variable, Option<Expr>, Addresses),
    If(Test, Vec<Statement>, Vec<Statement>),
    Loop(Loop),
    Break,
    Continue,
    Return,
    /// `return` with a value.
    Give(Expr, Addresses),
    Goto(Block),
    Label(Block),
    Comment(String),
}

/// `for (start; before; step) body`, or `do body while (after)`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Loop {
    pub start: Option<Box<Statement>>,
    pub before: Option<Expr>,
    pub step: Option<Box<Statement>>,
    pub after: Option<Expr>,
    /// Those of its test.
    pub addresses: Addresses,
    pub body: Vec<Statement>,
}

impl Statement {
    /// Whether control never goes on to the next statement.
    pub fn jumps(&self) -> bool {
        match self {
            Self::If(_, yes, no) => [yes, no].iter().all(|arm| arm.last().is_some_and(Self::jumps)),
            _ => matches!(
                self,
                Self::Break | Self::Continue | Self::Return | Self::Give(..) | Self::Goto(_)
            ),
        }
    }

    /// The statement's own expressions, without those of statements inside it.
    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let pair = match self {
            Self::Assign(place, value, _) => [Some(place), Some(value)],
            Self::Evaluate(value, _) | Self::Give(value, _) => [Some(value), None],
            Self::Declare(_, value, _) => [value.as_ref(), None],
            Self::If(test, ..) => [Some(&test.holds), None],
            Self::Loop(repeat) => [repeat.before.as_ref(), repeat.after.as_ref()],
            _ => [None, None],
        };
        pair.into_iter().flatten()
    }

    pub fn bodies(&self) -> impl Iterator<Item = &Vec<Self>> {
        match self {
            Self::If(_, yes, no) => [Some(yes), Some(no)],
            Self::Loop(repeat) => [Some(&repeat.body), None],
            _ => [None, None],
        }
        .into_iter()
        .flatten()
    }

    pub fn bodies_mut(&mut self) -> impl Iterator<Item = &mut Vec<Self>> {
        match self {
            Self::If(_, yes, no) => [Some(yes), Some(no)],
            Self::Loop(repeat) => [Some(&mut repeat.body), None],
            _ => [None, None],
        }
        .into_iter()
        .flatten()
    }
}

/// Empties a list that is about to be filled again.
fn take_all(statements: &mut Vec<Statement>) -> Vec<Statement> {
    std::mem::replace(statements, Vec::with_capacity(statements.len()))
}

/// The number of statements, with those inside others.
pub(crate) fn size(statements: &[Statement]) -> usize {
    statements
        .iter()
        .map(|statement| 1 + statement.bodies().map(|body| size(body)).sum::<usize>())
        .sum()
}
