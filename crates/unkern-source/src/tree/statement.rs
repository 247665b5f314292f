//! Statements. A chain of `else if`s is one statement, so its length adds nothing to the depth.

use std::collections::VecDeque;

use super::{Expr, Label, Test, Variable};

/// The instructions that a statement comes from. Statements are equal whatever these are.
#[derive(Clone, Debug, Default)]
pub struct Addresses(pub Vec<u64>);

impl Addresses {
    pub const NONE: Self = Self(Vec::new());

    pub fn with(mut self, other: &Self) -> Self {
        self.0.extend(&other.0);
        self
    }
}

impl PartialEq for Addresses {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    Assign(Expr, Expr, Addresses),
    Evaluate(Expr, Addresses),
    Declare(Variable, Option<Expr>, Addresses),
    Return(Option<Expr>, Addresses),
    If(If),
    Loop(Box<Loop>),
    Break,
    Continue,
    Goto(Label),
    Label(Label),
    Comment(String),
}

/// `if (..) .. else if (..) .. else otherwise`.
#[derive(Clone, Debug, PartialEq)]
pub struct If {
    pub arms: VecDeque<(Test, Vec<Statement>)>,
    pub otherwise: Vec<Statement>,
}

impl If {
    /// The test and the body, if there is no `else`.
    pub fn only_arm(&self) -> Option<&(Test, Vec<Statement>)> {
        self.arms.front().filter(|_| self.arms.len() == 1 && self.otherwise.is_empty())
    }

    pub fn bodies(&self) -> impl Iterator<Item = &Vec<Statement>> {
        self.arms.iter().map(|arm| &arm.1).chain([&self.otherwise])
    }
}

/// `for (start; before; step) body`, or `do body while (after)`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Loop {
    pub start: Option<Statement>,
    pub before: Option<Expr>,
    pub step: Option<Statement>,
    pub after: Option<Expr>,
    /// Those of its test.
    pub addresses: Addresses,
    pub body: Vec<Statement>,
}

impl Loop {
    pub fn continues(&self) -> bool {
        self.body.iter().any(|it| it.count_jumps(&Statement::Continue) > 0)
    }
}

/// What stands right inside a statement.
pub enum Part<'a> {
    Expr(&'a Expr),
    Body(&'a [Statement]),
}

impl Statement {
    pub fn assign(place: Expr, value: Expr) -> Self {
        Self::Assign(place, value, Addresses::NONE)
    }

    pub fn evaluate(value: Expr) -> Self {
        Self::Evaluate(value, Addresses::NONE)
    }

    pub fn when(test: Test, body: Vec<Self>) -> Self {
        Self::If(If { arms: [(test, body)].into(), otherwise: Vec::new() })
    }

    /// Those of a statement that holds no others.
    pub fn addresses(&self) -> &[u64] {
        match self {
            Self::Assign(.., addresses)
            | Self::Evaluate(_, addresses)
            | Self::Declare(.., addresses)
            | Self::Return(_, addresses) => &addresses.0,
            _ => &[],
        }
    }

    /// Visits its parts, but for a `for` loop's start and step, which are the last to be formed.
    pub fn visit_parts<'a>(&'a self, mut visit: impl FnMut(Part<'a>)) {
        match self {
            Self::Assign(place, value, _) => {
                [place, value].map(Part::Expr).into_iter().for_each(visit)
            }
            Self::Evaluate(value, _)
            | Self::Declare(_, Some(value), _)
            | Self::Return(Some(value), _) => visit(Part::Expr(value)),
            Self::If(chain) => {
                for (test, body) in &chain.arms {
                    visit(Part::Expr(&test.holds));
                    visit(Part::Body(body));
                }
                visit(Part::Body(&chain.otherwise));
            }
            Self::Loop(repeat) => {
                repeat.before.iter().chain(&repeat.after).map(Part::Expr).for_each(&mut visit);
                visit(Part::Body(&repeat.body));
            }
            _ => {}
        }
    }

    /// Visits the same bodies, in the same order.
    pub fn visit_bodies_mut(&mut self, mut visit: impl FnMut(&mut Vec<Self>)) {
        match self {
            Self::If(If { arms, otherwise }) => {
                arms.iter_mut().map(|arm| &mut arm.1).chain([otherwise]).for_each(visit)
            }
            Self::Loop(repeat) => visit(&mut repeat.body),
            _ => {}
        }
    }

    /// Visits each mention of a variable, in the statements inside it too.
    pub fn visit_variables(&self, visit: &mut impl FnMut(Variable)) {
        self.visit_parts(|part| match part {
            Part::Expr(expr) => expr.visit_variables(visit),
            Part::Body(body) => body.iter().for_each(|inner| inner.visit_variables(visit)),
        });
    }

    /// Whether control never goes on to the next statement.
    pub fn jumps(&self) -> bool {
        match self {
            Self::If(chain) => chain.bodies().all(|body| body.last().is_some_and(Self::jumps)),
            _ => matches!(self, Self::Break | Self::Continue | Self::Return(..) | Self::Goto(_)),
        }
    }

    /// How many of its `break`s or `continue`s belong to the loop around it.
    pub fn count_jumps(&self, jump: &Self) -> usize {
        match self {
            Self::If(chain) => chain.bodies().flatten().map(|it| it.count_jumps(jump)).sum(),
            _ => usize::from(self == jump),
        }
    }
}
