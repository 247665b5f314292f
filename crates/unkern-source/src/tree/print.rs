//! Prints statements in lines of bounded width.

use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;
use unkern_ir::Block;

use super::cases::Cases;
use super::expressions::{BREAK, gap, precedence, push_gap};
use super::{Addresses, Expr, Loop, Statement, Variable};
use crate::write::Dialect;

pub(crate) const WIDTH: usize = 100;
/// Deeper statements stand no further right, or the text would grow with the square of the depth.
const MAX_INDENTED: usize = 32;
const INDENT: usize = 4;

/// How a variable is written.
#[derive(Clone, Default)]
pub(crate) struct Spelling {
    pub name: String,
    /// What stands before the name in its declaration.
    pub ty: String,
    /// Whether `++` and `--` cannot overflow it.
    pub wraps: bool,
}

pub(crate) struct Printer<'a> {
    pub spellings: &'a SecondaryMap<Variable, Spelling>,
    pub dialect: Dialect,
    pub labels: Vec<Block>,
    pub text: String,
    /// For each line so far, the instructions of the statement that ends there.
    pub addresses: Vec<Vec<u64>>,
}

impl Printer<'_> {
    /// Adds a line, broken at its outermost marks where it is too long.
    fn line(&mut self, depth: usize, marked: &str) {
        let (mut pieces, mut start, mut nesting) = (SmallVec::<[(u8, &str); 16]>::new(), 0, 0);
        for (at, _) in marked.bytes().enumerate().filter(|byte| byte.1 == BREAK as u8) {
            pieces.push((nesting, &marked[start..at]));
            (start, nesting) = (at + 2, marked.as_bytes()[at + 1]);
        }
        pieces.push((nesting, &marked[start..]));
        let mut start = 0;
        while start < pieces.len() {
            let indent = (depth.min(MAX_INDENTED) + if start == 0 { 0 } else { 2 }) * INDENT;
            let mut width = indent;
            let fitting = pieces[start..].iter().take_while(|piece| {
                width += piece.1.len() + 1;
                width <= WIDTH + 1
            });
            let mut end = start + fitting.count().max(1);
            if end < pieces.len() {
                end = ((start + end).div_ceil(2).max(start + 1)..=end)
                    .rev()
                    .min_by_key(|&index| pieces[index].0)
                    .unwrap_or(end);
            }
            (0..indent / INDENT).for_each(|_| self.text += "    ");
            for (index, piece) in (start + 1..).zip(&pieces[start..end]) {
                self.text.extend([piece.1, if index == end { "\n" } else { " " }]);
            }
            self.addresses.push(Vec::new());
            start = end;
        }
    }

    /// Says where the last line comes from.
    fn locate(&mut self, addresses: &Addresses) {
        self.addresses.last_mut().into_iter().for_each(|line| line.extend(&addresses.0));
    }

    fn locate_simple(&mut self, statement: &Statement) {
        if let Statement::Assign(.., addresses)
        | Statement::Evaluate(_, addresses)
        | Statement::Give(_, addresses)
        | Statement::Declare(.., addresses) = statement
        {
            self.locate(addresses);
        }
    }

    fn label(&mut self, block: Block) -> String {
        let number = self.labels.iter().position(|&known| known == block).unwrap_or_else(|| {
            self.labels.push(block);
            self.labels.len() - 1
        });
        format!("label{}", number + 1)
    }

    /// A statement that holds no others, without its semicolon.
    fn simple(&mut self, statement: &Statement) -> String {
        match statement {
            Statement::Assign(place, value, _) => self.assignment(place, value),
            Statement::Evaluate(value, _) => self.expr(value, 0, 0),
            Statement::Declare(variable, value, _) => {
                let Spelling { name, ty, .. } = &self.spellings[*variable];
                let mut text = String::with_capacity(WIDTH);
                text.extend([&**ty, if ty.ends_with('*') { "" } else { " " }, name]);
                value.iter().fold(text, |text, value| self.assigned(text, value))
            }
            Statement::Give(value, _) => format!("return {}", self.expr(value, 0, 0)),
            Statement::Break => "break".to_owned(),
            Statement::Continue => "continue".to_owned(),
            Statement::Goto(block) => format!("goto {}", self.label(*block)),
            _ => "return".to_owned(),
        }
    }

    fn assignment(&self, place: &Expr, value: &Expr) -> String {
        let name = self.expr(place, 0, 4);
        if let Expr::Binary(operator, pair) = value
            && matches!(precedence(operator), 4..=6 | 9..)
            && let Some(side) = pair.iter().position(|side| side == place)
            && (side == 0 || matches!(*operator, "+" | "*" | "&" | "|" | "^"))
        {
            let other = self.expr(&pair[1 - side], 0, 0);
            let wraps =
                matches!(place, Expr::Variable(variable) if self.spellings[*variable].wraps);
            let steps =
                matches!(*operator, "+" | "-") && (other == "1" || (other == "1u" && wraps));
            return if steps && matches!(place, Expr::Prefix(..)) {
                format!("({name}){operator}{operator}")
            } else if steps {
                format!("{name}{operator}{operator}")
            } else {
                format!("{name} {operator}={}{other}", gap(2))
            };
        }
        self.assigned(name, value)
    }

    fn assigned(&self, mut place: String, value: &Expr) -> String {
        place += " =";
        push_gap(&mut place, 2);
        self.push(&mut place, value, 0, 0);
        place
    }

    pub fn statements(&mut self, statements: &[Statement], depth: usize) {
        for statement in statements {
            match statement {
                Statement::If(..) if let Some(cases) = Cases::of(statement) => {
                    self.switch(&cases, depth)
                }
                Statement::If(..) => self.branch(statement, "", depth),
                Statement::Loop(repeat) => self.repeat(repeat, depth),
                Statement::Label(block) => {
                    let label = self.label(*block);
                    self.line(depth - 1, &format!("{label}:;"));
                }
                Statement::Comment(text) => self.line(depth, &format!("// {text}")),
                _ => {
                    let text = self.simple(statement);
                    self.line(depth, &(text + ";"));
                    self.locate_simple(statement);
                }
            }
        }
    }

    fn branch(&mut self, statement: &Statement, lead: &str, depth: usize) {
        let Statement::If(test, yes, no) = statement else { return };
        let head = format!("{lead}if ({})", self.expr(&test.holds, 0, 0));
        let is_short = |arm: &[Statement]| matches!(arm, [only] if is_simple(only));
        let is_chain = matches!(no[..], [Statement::If(..)]);
        let is_bare = is_short(yes) && (no.is_empty() || is_short(no)) && lead.is_empty();
        let (open, close) = if is_bare { ("", "") } else { (" {", "} ") };
        self.line(depth, &(head + open));
        self.locate(&test.addresses);
        self.statements(yes, depth + 1);
        if is_chain {
            return self.branch(&no[0], "} else ", depth);
        } else if !no.is_empty() {
            self.line(depth, &format!("{close}else{open}"));
            self.statements(no, depth + 1);
        }
        if !is_bare {
            self.line(depth, "}");
        }
    }

    fn switch(&mut self, cases: &Cases, depth: usize) {
        self.line(depth, &format!("switch ({}) {{", self.expr(cases.subject, 0, 0)));
        cases.tests.iter().for_each(|test| self.locate(&test.addresses));
        for (numbers, body) in &cases.arms {
            let mut labels: Vec<String> =
                numbers.iter().map(|number| format!("case {number}:")).collect();
            let last = labels.pop().unwrap_or_else(|| "default:".to_owned());
            labels.iter().for_each(|label| self.line(depth, label));
            let has_scope =
                body.iter().any(|statement| matches!(statement, Statement::Declare(..)));
            self.line(depth, &(last + if has_scope { " {" } else { "" }));
            self.statements(body, depth + 1);
            if !numbers.is_empty() && !body.last().is_some_and(Statement::jumps) {
                self.line(depth + 1, "break;");
            }
            if has_scope {
                self.line(depth, "}");
            }
        }
        self.line(depth, "}");
    }

    fn repeat(&mut self, repeat: &Loop, depth: usize) {
        let [before, after] = [&repeat.before, &repeat.after]
            .map(|test| test.as_ref().map(|test| self.expr(test, 0, 1)));
        let [start, step] =
            [&repeat.start, &repeat.step].map(|part| part.as_ref().map(|part| self.simple(part)));
        let head = match (before, step) {
            _ if after.is_some() => "do".to_owned(),
            (Some(test), Some(step)) => {
                format!("for ({};{1}{test};{1}{step})", start.unwrap_or_default(), gap(0))
            }
            (Some(test), None) => format!("while ({test})"),
            (None, _) => "for (;;)".to_owned(),
        };
        let is_bare = after.is_none() && matches!(&repeat.body[..], [only] if is_simple(only));
        self.line(depth, &(head + if is_bare { "" } else { " {" }));
        [&repeat.start, &repeat.step]
            .into_iter()
            .flatten()
            .for_each(|part| self.locate_simple(part));
        let is_tested_last = after.is_some();
        if !is_tested_last {
            self.locate(&repeat.addresses);
        }
        self.statements(&repeat.body, depth + 1);
        if !is_bare {
            self.line(depth, &after.map_or("}".to_owned(), |test| format!("}} while ({test});")));
        }
        if is_tested_last {
            self.locate(&repeat.addresses);
        }
    }
}

/// The text of an expression without variables, on one line.
pub(crate) fn constant(expr: &Expr, dialect: Dialect) -> String {
    let (labels, text, addresses) = Default::default();
    let marked = Printer { spellings: &SecondaryMap::new(), dialect, labels, text, addresses }
        .expr(expr, 0, 0);
    let pieces = marked.split(BREAK).enumerate().map(|(index, piece)| &piece[index.min(1)..]);
    pieces.collect::<Vec<_>>().join(" ")
}

/// Whether a statement can be a body without braces.
fn is_simple(statement: &Statement) -> bool {
    use Statement::{Assign, Break, Continue, Evaluate, Give, Goto, Return};
    matches!(statement, Assign(..) | Evaluate(..) | Break | Continue | Return | Give(..) | Goto(_))
}

/// Items with commas between them after `head`, in lines that start at column `indent`.
pub(crate) fn fill(head: &str, items: &[String], tail: &str, indent: usize) -> String {
    let mut text = head.to_owned();
    for (index, item) in items.iter().enumerate() {
        let end = if index + 1 == items.len() { tail } else { "," };
        let column = text.len() - text.rfind('\n').map_or(0, |at| at + 1);
        if column + 1 + item.len() + end.len() > WIDTH && column > indent {
            text += &format!("\n{:indent$}", "");
        } else if index > 0 {
            text += " ";
        }
        text += item;
        text += end;
    }
    if items.is_empty() { text + tail } else { text }
}
