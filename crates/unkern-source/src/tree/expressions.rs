//! Prints expressions with the fewest parentheses that read well, and marks where a line may break.

use super::Expr;
use super::print::{Printer, WIDTH};

const CONDITIONAL: u8 = 1;
const PREFIX: u8 = 12;
const POSTFIX: u8 = 13;

pub(super) fn precedence(operator: &str) -> u8 {
    match operator {
        "||" => 2,
        "&&" => 3,
        "|" => 4,
        "^" => 5,
        "&" => 6,
        "==" | "!=" => 7,
        "<" | "<=" | ">" | ">=" => 8,
        "<<" | ">>" => 9,
        "+" | "-" => 10,
        _ => 11,
    }
}

/// A line may break at a mark. The character after it is the depth of nesting there.
pub(super) const BREAK: char = '\u{1}';

pub(super) fn gap(depth: u8) -> String {
    let mut text = String::new();
    push_gap(&mut text, depth);
    text
}

pub(super) fn push_gap(out: &mut String, depth: u8) {
    out.extend([BREAK, char::from(depth.min(90) + 33)]);
}

fn level_of(expr: &Expr) -> u8 {
    match expr {
        Expr::Text(text) if text.starts_with('-') => PREFIX,
        Expr::Prefix(..) | Expr::Cast(..) => PREFIX,
        Expr::Binary(operator, _) => precedence(operator),
        Expr::Conditional(_) => CONDITIONAL,
        _ => POSTFIX,
    }
}

impl Printer<'_> {
    pub(super) fn expr(&self, expr: &Expr, least: u8, depth: u8) -> String {
        let mut text = String::with_capacity(WIDTH);
        self.push(&mut text, expr, least, depth);
        text
    }

    /// Adds an expression, in parentheses if it binds less tightly than `least`.
    pub(super) fn push(&self, out: &mut String, expr: &Expr, least: u8, depth: u8) {
        let (level, inner) = (level_of(expr), depth.saturating_add(1));
        out.extend((level < least).then_some('('));
        match expr {
            Expr::Text(text) => *out += &self.dialect.spell(text),
            Expr::Memory(name) => *out += name,
            Expr::Variable(variable) => *out += &self.spellings[*variable].name,
            Expr::Prefix(operator, operand) => {
                *out += operator;
                let start = out.len();
                self.push(out, operand, PREFIX, inner);
                if out[start..].starts_with(operator) {
                    out.insert(start, '(');
                    out.push(')');
                }
            }
            Expr::Cast(ty, operand) => {
                out.extend(["(", &self.dialect.spell(ty), ")"]);
                self.push(out, operand, PREFIX, inner);
            }
            Expr::Binary(operator, pair) => {
                self.push_side(out, operator, &pair[0], level, depth);
                out.extend([" ", operator]);
                push_gap(out, depth);
                self.push_side(out, operator, &pair[1], level + 1, depth);
            }
            Expr::Conditional(parts) => {
                self.push(out, &parts[0], CONDITIONAL + 1, inner);
                for (mark, part, least) in
                    [("? ", &parts[1], CONDITIONAL + 1), (": ", &parts[2], CONDITIONAL)]
                {
                    push_gap(out, depth);
                    *out += mark;
                    self.push(out, part, least, inner);
                }
            }
            Expr::Call(name, arguments) => {
                *out += &self.dialect.spell(name);
                self.push_list(out, ['(', ')'], arguments, depth);
            }
            Expr::Apply(parts) => {
                self.push(out, &parts[0], POSTFIX, inner);
                self.push_list(out, ['(', ')'], &parts[1..], depth);
            }
            Expr::Compound(ty, members) => {
                out.extend(["(", ty, ")"]);
                self.push_list(out, ['{', '}'], members, depth);
            }
            Expr::Index(pair) => {
                self.push(out, &pair[0], POSTFIX, inner);
                self.push_list(out, ['[', ']'], &pair[1..], depth.saturating_add(2));
            }
            Expr::Member(whole, member) => {
                self.push(out, whole, POSTFIX, inner);
                *out += member;
            }
        }
        out.extend((level < least).then_some(')'));
    }

    fn push_side(&self, out: &mut String, operator: &str, operand: &Expr, least: u8, depth: u8) {
        let (level, inner) = (precedence(operator), depth.saturating_add(1));
        let compares = matches!(level, 7 | 8);
        match operand {
            Expr::Binary(other, _) if *other == operator && least == level && !compares => {
                self.push(out, operand, least, depth)
            }
            // Compilers warn of, and readers stumble on, these operators mixed with others.
            Expr::Binary(other, _)
                if matches!(level, 4..=6 | 9) || (level, precedence(other)) == (2, 3) =>
            {
                self.push(out, operand, PREFIX, inner)
            }
            _ => self.push(out, operand, if compares { 9 } else { least }, inner),
        }
    }

    fn push_list(&self, out: &mut String, [open, close]: [char; 2], items: &[Expr], depth: u8) {
        out.push(open);
        for (index, item) in items.iter().enumerate() {
            if index > 0 {
                out.push(',');
                push_gap(out, depth);
            }
            self.push(out, item, 0, depth.saturating_add(1));
        }
        out.push(close);
    }
}
