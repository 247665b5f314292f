//! Prints expressions with the fewest parentheses that read well, and notes where a line may break.

use super::Printer;
use crate::backend::{Backend, Token, VectorSyntax};
use crate::names::is_identifier_letter;
use crate::tree::BinaryOp::{self, *};
use crate::tree::{CType, Callee, Expr, Literal, Member, Parameter, Scalar, UnaryOp};

/// How tightly a kind of expression binds, from the loosest up.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Precedence {
    Conditional,
    Or,
    And,
    BitOr,
    BitXor,
    BitAnd,
    Equality,
    Order,
    Shift,
    Sum,
    Product,
    Prefix,
    Postfix,
}

pub(super) fn describe(operator: BinaryOp) -> (&'static str, Precedence) {
    match operator {
        Or => ("||", Precedence::Or),
        And => ("&&", Precedence::And),
        BitOr => ("|", Precedence::BitOr),
        BitXor => ("^", Precedence::BitXor),
        BitAnd => ("&", Precedence::BitAnd),
        Equal => ("==", Precedence::Equality),
        NotEqual => ("!=", Precedence::Equality),
        Less => ("<", Precedence::Order),
        LessEqual => ("<=", Precedence::Order),
        Greater => (">", Precedence::Order),
        GreaterEqual => (">=", Precedence::Order),
        ShiftLeft => ("<<", Precedence::Shift),
        ShiftRight => (">>", Precedence::Shift),
        Plus => ("+", Precedence::Sum),
        Minus => ("-", Precedence::Sum),
        Times => ("*", Precedence::Product),
        Divide => ("/", Precedence::Product),
        Remainder => ("%", Precedence::Product),
    }
}

/// The operator that an expression starts with.
fn prefix_of(expr: &Expr) -> Option<UnaryOp> {
    match expr {
        Expr::Unary(operator, _) => Some(*operator),
        Expr::Literal(literal) if literal.is_negated() => Some(UnaryOp::Negate),
        _ => None,
    }
}

fn precedence(expr: &Expr) -> Precedence {
    match expr {
        Expr::Binary(operator, _) => describe(*operator).1,
        Expr::Conditional(_) => Precedence::Conditional,
        _ if matches!(expr, Expr::Cast(..)) || prefix_of(expr).is_some() => Precedence::Prefix,
        _ => Precedence::Postfix,
    }
}

impl<B: Backend> Printer<'_, B> {
    /// An expression, in parentheses if it binds less tightly than `least`.
    fn operand(&mut self, expr: &Expr, least: Precedence, nesting: u8) {
        self.enclosed(expr, precedence(expr) < least, nesting);
    }

    pub(super) fn enclosed(&mut self, expr: &Expr, has_parentheses: bool, nesting: u8) {
        if has_parentheses {
            self.push("(");
            self.expr(expr, nesting);
            self.push(")");
        } else {
            self.expr(expr, nesting);
        }
    }

    pub fn expr(&mut self, expr: &Expr, nesting: u8) {
        let inner = nesting.saturating_add(1);
        match expr {
            Expr::Literal(literal) => self.literal(literal),
            Expr::Intrinsic(id) => self.intrinsic(*id),
            Expr::Parameter(name) => self.push(name),
            Expr::Function(name) => self.reference(name),
            Expr::Object(object) => {
                object.parent.iter().for_each(|parent| write!(self, "{parent}."));
                self.reference(&object.name);
            }
            Expr::Variable(variable) => self.push(&self.variable(*variable).0),
            Expr::Unary(operator, operand) => {
                self.push(["-", "!", "~", "*", "&"][*operator as usize]);
                // Two minus signs would be a decrement.
                let repeats = prefix_of(operand) == Some(*operator);
                self.enclosed(operand, repeats || precedence(operand) < Precedence::Prefix, inner);
            }
            Expr::Cast(ty, operand) => {
                self.cast(*ty);
                self.operand(operand, Precedence::Prefix, inner);
            }
            Expr::Binary(operator, pair) => {
                self.side(*operator, &pair[0], true, nesting);
                self.push(" ");
                self.push(describe(*operator).0);
                self.space_or_break(nesting);
                self.side(*operator, &pair[1], false, nesting);
            }
            Expr::Conditional(parts) => {
                self.operand(&parts[0], Precedence::Or, inner);
                self.space_or_break(nesting);
                self.push("? ");
                self.operand(&parts[1], Precedence::Or, inner);
                self.space_or_break(nesting);
                self.push(": ");
                self.expr(&parts[2], inner);
            }
            Expr::Call(call) => self.call(&call.0, &call.1, nesting),
            Expr::Compound(ty, members) => {
                self.cast(CType::Stored(crate::tree::Pointee::Intrinsic(*ty)));
                self.operands(["{", "}"], members, nesting);
            }
            Expr::Index(pair) => {
                self.operand(&pair[0], Precedence::Postfix, inner);
                self.operands(["[", "]"], &pair[1..], nesting.saturating_add(2));
            }
            Expr::Member(access) => {
                self.operand(&access.0, Precedence::Postfix, inner);
                self.member(&access.1);
            }
        }
    }

    fn cast(&mut self, ty: CType) {
        self.push("(");
        self.ty(ty);
        self.push(")");
    }

    fn side(&mut self, operator: BinaryOp, operand: &Expr, is_left: bool, nesting: u8) {
        use Precedence as P;
        let (outer, own) = (describe(operator).1, precedence(operand));
        let compares = matches!(outer, P::Equality | P::Order);
        let has_parentheses = match operand {
            // The order of evaluation is the same however a run of `&&` or of `||` is grouped.
            Expr::Binary(other, _)
                if *other == operator && !compares && (is_left || outer <= P::And) =>
            {
                return self.expr(operand, nesting);
            }
            // Compilers warn of, and readers stumble on, these operators mixed with others.
            Expr::Binary(..) if matches!(outer, P::BitOr | P::BitXor | P::BitAnd | P::Shift) => {
                true
            }
            _ if (outer, own) == (P::Or, P::And) => true,
            _ if compares => own < P::Shift,
            _ => own < outer || (own == outer && !is_left),
        };
        self.enclosed(operand, has_parentheses, nesting.saturating_add(1));
    }

    fn call(&mut self, callee: &Callee, mut arguments: &[Expr], nesting: u8) {
        match callee {
            Callee::Intrinsic(id) => self.intrinsic(*id),
            Callee::Helper(instance) => write!(self, "{instance}"),
            Callee::Bitcast(element, lanes) => self.token(Token::Bitcast(*element, *lanes)),
            Callee::FloatBits(to) => self.token(Token::FloatBits(*to)),
            Callee::Vector(element, lanes) => {
                return self.vector(element.computed(), *lanes, arguments, nesting);
            }
            Callee::Function(name) => self.reference(name),
            Callee::Indirect(ty) => {
                let parameters: Vec<_> =
                    ty.parameters.iter().map(|&it| Parameter::new("", it)).collect();
                self.push("((");
                self.ty(ty.returns);
                self.push(" (*)");
                self.parameter_types(&parameters, ty.is_variadic);
                self.push(")");
                self.operand(&arguments[0], Precedence::Prefix, nesting.saturating_add(2));
                self.push(")");
                arguments = &arguments[1..];
            }
        }
        self.operands(["(", ")"], arguments, nesting);
    }

    /// `parts` are its elements, or one value for all.
    fn vector(&mut self, element: Scalar, lanes: u32, parts: &[Expr], nesting: u8) {
        let ty = CType::Vector(element, lanes);
        match self.symbols.backend.vector_syntax(element, lanes) {
            VectorSyntax::Cast => {
                self.cast(ty);
                self.operands(["(", ")"], parts, nesting);
            }
            VectorSyntax::Braces => {
                self.ty(ty);
                self.operands(
                    if parts.len() == 1 { ["(", ")"] } else { ["{", "}"] },
                    parts,
                    nesting,
                );
            }
            VectorSyntax::Function => {
                self.push("make_");
                self.ty(ty);
                let all = Vec::from_iter(parts.iter().cycle().take(lanes as usize).cloned());
                self.operands(["(", ")"], &all, nesting);
            }
        }
    }

    fn operands(&mut self, [open, close]: [&str; 2], items: &[Expr], nesting: u8) {
        self.push(open);
        for (index, item) in items.iter().enumerate() {
            if index > 0 {
                self.push(",");
                self.space_or_break(nesting);
            }
            self.expr(item, nesting.saturating_add(1));
        }
        self.push(close);
    }

    fn member(&mut self, member: &Member) {
        match member {
            Member::Field(name) => write!(self, ".{name}"),
            Member::Arrow(name) => write!(self, "->{name}"),
            Member::Elements { indices, lanes: ..=4 } => {
                self.push(".");
                indices.iter().for_each(|&it| self.push(["x", "y", "z", "w"][usize::from(it)]));
            }
            Member::Elements { indices, lanes: ..=16 } => {
                self.push(".s");
                indices.iter().for_each(|index| write!(self, "{index:x}"));
            }
            Member::Elements { indices, .. } => write!(self, "[{}]", indices[0]),
        }
    }

    pub(super) fn literal(&mut self, literal: &Literal) {
        if literal.is_negated() {
            self.push("-");
        }
        match *literal {
            Literal::Bool(holds) => write!(self, "{holds}"),
            Literal::Integer { magnitude, is_hexadecimal, ty, .. } => {
                match is_hexadecimal {
                    true => write!(self, "{magnitude:#x}"),
                    false => self.push(itoa::Buffer::new().format(magnitude)),
                }
                if !ty.is_signed() {
                    self.push("u");
                }
                if ty.bits() > 32 {
                    self.token(Token::LongSuffix);
                }
            }
            Literal::Least(ty) => self.token(Token::Least(ty)),
            Literal::Float { bits, is_double } => match f64::from_bits(bits).abs() {
                number if number.is_nan() => self.token(Token::Nan),
                f64::INFINITY => self.token(Token::Infinity),
                number if is_double => write!(self, "{number:?}"),
                number => write!(self, "{:?}f", number as f32),
            },
            Literal::Null => self.push("NULL"),
            Literal::String(ref bytes) => self.string(bytes),
        }
    }

    /// A symbol as a string literal. A file of several kernels may add to it.
    pub fn quoted_reference(&mut self, symbol: &str) {
        if symbol.chars().all(|it| is_identifier_letter(it) || ".$".contains(it)) {
            self.push("\"");
            self.reference(symbol);
            self.push("\"");
        } else {
            self.string(symbol.as_bytes());
        }
    }

    /// A string literal. Nothing in it can end it, form a trigraph or steer a terminal.
    pub fn string(&mut self, bytes: &[u8]) {
        self.push("\"");
        for &byte in bytes {
            match byte {
                b'\n' => self.push("\\n"),
                b'\t' => self.push("\\t"),
                b'\\' | b'?' => write!(self, "\\{}", char::from(byte)),
                b' '..=b'~' if byte != b'"' => self.line.string.push(byte.into()),
                _ => write!(self, "\\{byte:03o}"),
            }
        }
        self.push("\"");
    }
}
