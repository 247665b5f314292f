//! Expressions. Their parts are shared, so a copy costs the same whatever their size.

use std::rc::Rc;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Addresses, CType, Callee, IntrinsicId, Literal, Name, Object, Scalar, Variable};

/// The most conditions that `&&` and `||` join. Each may add parentheses, of which clang nests 256.
const MAX_TERMS: usize = 160;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnaryOp {
    Negate,
    Not,
    Complement,
    Deref,
    AddressOf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BinaryOp {
    Or,
    And,
    BitOr,
    BitXor,
    BitAnd,
    Equal,
    NotEqual,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
    ShiftLeft,
    ShiftRight,
    Plus,
    Minus,
    Times,
    Divide,
    Remainder,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Member {
    Field(Name),
    /// A field of the struct that a pointer points to.
    Arrow(Name),
    /// Some elements of a vector with this many.
    Elements {
        indices: SmallVec<[u8; 16]>,
        lanes: u32,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    Literal(Literal),
    /// A constant of the back end.
    Intrinsic(IntrinsicId),
    /// Nothing assigns to a parameter.
    Parameter(Name),
    Function(Name),
    /// Any store or call may change it. An array stands for its address.
    Object(Arc<Object>),
    Variable(Variable),
    Unary(UnaryOp, Rc<Expr>),
    Cast(CType, Rc<Expr>),
    Binary(BinaryOp, Rc<[Expr; 2]>),
    Conditional(Rc<[Expr; 3]>),
    Call(Rc<(Callee, Vec<Expr>)>),
    /// A struct from its members.
    Compound(IntrinsicId, Rc<[Expr]>),
    Index(Rc<[Expr; 2]>),
    Member(Rc<(Expr, Member)>),
}

impl Expr {
    pub fn binary(operator: BinaryOp, left: Self, right: Self) -> Self {
        Self::Binary(operator, Rc::new([left, right]))
    }

    pub fn conditional(condition: Self, yes: Self, no: Self) -> Self {
        Self::Conditional(Rc::new([condition, yes, no]))
    }

    pub fn call(callee: Callee, arguments: impl Into<Vec<Self>>) -> Self {
        Self::Call(Rc::new((callee, arguments.into())))
    }

    pub fn unary(self, operator: UnaryOp) -> Self {
        Self::Unary(operator, Rc::new(self))
    }

    pub fn cast(self, ty: impl Into<CType>) -> Self {
        Self::Cast(ty.into(), Rc::new(self))
    }

    pub fn bitcast(self, element: Scalar, lanes: u32) -> Self {
        Self::call(Callee::Bitcast(element, lanes), [self])
    }

    pub fn float_bits(self, to: Scalar) -> Self {
        Self::call(Callee::FloatBits(to), [self])
    }

    pub fn member(self, member: Member) -> Self {
        Self::Member(Rc::new((self, member)))
    }

    /// What a pointer points to.
    pub fn dereferenced(self) -> Self {
        match self {
            Self::Unary(UnaryOp::AddressOf, place) => Rc::unwrap_or_clone(place),
            Self::Binary(BinaryOp::Plus, pair) => Self::Index(pair),
            _ if self.is_fixed() => Self::Index(Rc::new([self, super::literal::decimal(0)])),
            _ => self.unary(UnaryOp::Deref),
        }
    }

    /// The operand of a cast to a pointer, or else the expression itself.
    pub fn without_pointer_cast(self) -> Self {
        if let Self::Cast(CType::Pointer(_), inner) = self {
            Rc::unwrap_or_clone(inner)
        } else {
            self
        }
    }

    /// Whether it is a literal, or a name whose value never changes.
    pub fn is_fixed(&self) -> bool {
        match self {
            Self::Object(object) => object.length.is_some(),
            Self::Literal(_) | Self::Intrinsic(_) | Self::Parameter(_) | Self::Function(_) => true,
            _ => false,
        }
    }

    pub fn as_call(&self) -> Option<(&Callee, &[Self])> {
        if let Self::Call(call) = self { Some((&call.0, &call.1)) } else { None }
    }

    pub fn parts(&self) -> &[Self] {
        match self {
            Self::Unary(_, inner) | Self::Cast(_, inner) => std::slice::from_ref(inner),
            Self::Member(access) => std::slice::from_ref(&access.0),
            Self::Binary(_, pair) | Self::Index(pair) => &**pair,
            Self::Conditional(parts) => &**parts,
            Self::Call(call) => &call.1,
            Self::Compound(_, parts) => parts,
            _ => &[],
        }
    }

    pub fn depth(&self) -> usize {
        1 + self.parts().iter().map(Self::depth).max().unwrap_or(0)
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

    /// The number of conditions that `&&` and `||` join in it.
    fn terms(&self) -> usize {
        match self {
            Self::Binary(BinaryOp::And | BinaryOp::Or, pair) => pair[0].terms() + pair[1].terms(),
            _ => 1,
        }
    }
}

/// A condition, and the best way to say its opposite. Only the one who made a comparison knows
/// whether NaN forbids turning it round.
#[derive(Clone, Debug, PartialEq)]
pub struct Test {
    pub holds: Expr,
    pub fails: Expr,
    pub addresses: Addresses,
}

impl Test {
    /// A condition whose opposite is only its negation.
    pub fn plain(holds: Expr) -> Self {
        Self { fails: holds.clone().unary(UnaryOp::Not), holds, addresses: Addresses::NONE }
    }

    /// A comparison, with the operator that says its opposite.
    pub fn comparison(sides: [Expr; 2], holds: BinaryOp, fails: BinaryOp) -> Self {
        let sides = Rc::new(sides);
        let (holds, fails) = (Expr::Binary(holds, sides.clone()), Expr::Binary(fails, sides));
        Self { holds, fails, addresses: Addresses::NONE }
    }

    pub fn equality(sides: [Expr; 2]) -> Self {
        Self::comparison(sides, BinaryOp::Equal, BinaryOp::NotEqual)
    }

    pub fn opposite(self) -> Self {
        Self { holds: self.fails, fails: self.holds, ..self }
    }

    /// Whether it may be joined with another condition. If not, the two stay nested `if`s.
    pub fn can_join(&self, other: &Expr) -> bool {
        self.holds.terms() + other.terms() <= MAX_TERMS
    }

    pub fn and(self, other: Self) -> Self {
        Self {
            holds: Expr::binary(BinaryOp::And, self.holds, other.holds),
            fails: Expr::binary(BinaryOp::Or, self.fails, other.fails),
            addresses: other.addresses.with(&self.addresses),
        }
    }

    pub fn or(self, other: Self) -> Self {
        self.opposite().and(other.opposite()).opposite()
    }
}
