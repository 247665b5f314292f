//! Evaluates the assembler's expressions, with GNU's precedence.

use crate::lift::Half;

/// Gives the value of a symbol, if it has one yet.
pub type Symbols<'a> = &'a dyn Fn(&str) -> Option<Value>;

const DEPTH_LIMIT: u32 = 200;

/// A number, and what it has to do with addresses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Value {
    /// For a half of an address, the whole address.
    pub number: i64,
    /// The addresses added, less those subtracted.
    pub addresses: i32,
    pub half: Option<Half>,
}

impl Value {
    pub fn constant(number: i64) -> Self {
        Self { number, ..Self::default() }
    }

    pub fn address(address: u64) -> Self {
        Self { number: address as i64, addresses: 1, half: None }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Error {
    Undefined(String),
    Malformed(&'static str),
}

impl Error {
    pub fn explain(&self, text: &str) -> String {
        match self {
            Self::Undefined(name) => format!("the symbol `{name}` is not defined"),
            Self::Malformed(cause) => format!("`{text}`: {cause}"),
        }
    }
}

pub fn evaluate(text: &str, symbols: Symbols) -> Result<Value, Error> {
    let mut parser = Parser { rest: text, symbols, undefined: None };
    let value = parser.binary(0, 0);
    match (value, parser.undefined) {
        (Ok(_), _) if !parser.rest.trim().is_empty() => Err(Error::Malformed(NOT_AN_EXPRESSION)),
        (Err(NOT_AN_EXPRESSION), _) => Err(Error::Malformed(NOT_AN_EXPRESSION)),
        (_, Some(name)) => Err(Error::Undefined(name.to_owned())),
        (value, None) => value.map_err(Error::Malformed),
    }
}

/// The value of an expression that holds no address.
pub fn constant(text: &str, symbols: Symbols) -> Result<i64, String> {
    match evaluate(text, symbols).map_err(|error| error.explain(text))? {
        Value { number, addresses: 0, .. } => Ok(number),
        _ => Err(format!("`{text}` is an address, not a number")),
    }
}

pub fn is_symbol_letter(letter: char) -> bool {
    letter.is_alphanumeric() || "_.$".contains(letter)
}

const NOT_AN_EXPRESSION: &str = "this is not a number or an expression";

/// Each with its precedence; a longer one before its own start.
const OPERATORS: [(&str, u8); 18] = [
    ("||", 1),
    ("&&", 2),
    ("<<", 6),
    (">>", 6),
    ("==", 3),
    ("!=", 3),
    ("<=", 3),
    (">=", 3),
    ("<", 3),
    (">", 3),
    ("+", 4),
    ("-", 4),
    ("|", 5),
    ("^", 5),
    ("&", 5),
    ("*", 6),
    ("/", 6),
    ("%", 6),
];

struct Parser<'a, 'symbols> {
    rest: &'a str,
    symbols: Symbols<'symbols>,
    /// The first symbol without a value. Reading goes on, to check the syntax.
    undefined: Option<&'a str>,
}

type Parsed = Result<Value, &'static str>;

impl<'a> Parser<'a, '_> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn binary(&mut self, least: u8, depth: u32) -> Parsed {
        let mut left = self.unary(depth)?;
        loop {
            let next =
                OPERATORS.iter().find(|(token, _)| self.rest.trim_start().starts_with(token));
            let Some(&(token, precedence)) = next.filter(|(_, own)| *own > least) else {
                return Ok(left);
            };
            self.eat(token);
            left = apply(token, left, self.binary(precedence, depth + 1)?)?;
        }
    }

    fn unary(&mut self, depth: u32) -> Parsed {
        if depth > DEPTH_LIMIT {
            return Err("the expression is nested too deeply");
        }
        for (token, operator, left) in [("-", "-", 0), ("+", "+", 0), ("~", "^", -1)] {
            if self.eat(token) {
                return apply(operator, Value::constant(left), self.unary(depth + 1)?);
            }
        }
        if self.eat("!") {
            return Ok(Value::constant((self.unary(depth + 1)?.number == 0).into()));
        }
        if self.eat("(") {
            let inner = self.binary(0, depth + 1)?;
            return self.eat(")").then_some(inner).ok_or(NOT_AN_EXPRESSION);
        }
        let is_quoted = self.rest.trim_start().starts_with('"');
        let word = self.word().ok_or(NOT_AN_EXPRESSION)?;
        if !is_quoted && word.starts_with(|letter: char| letter.is_ascii_digit()) {
            return integer(word).map(Value::constant).ok_or(NOT_AN_EXPRESSION);
        }
        if self.eat("(") {
            return self.call(word, depth);
        }
        Ok((self.symbols)(word).unwrap_or_else(|| {
            self.undefined.get_or_insert(word);
            Value::constant(1)
        }))
    }

    fn word(&mut self) -> Option<&'a str> {
        let text = self.rest.trim_start();
        let word;
        (word, self.rest) = match text.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"')?,
            None => text.split_at(text.find(|it| !is_symbol_letter(it)).unwrap_or(text.len())),
        };
        Some(word).filter(|word| !word.is_empty())
    }

    /// The functions with which LLVM adds up the resources of a kernel and its callees.
    fn call(&mut self, name: &str, depth: u32) -> Parsed {
        let mut arguments = vec![self.binary(0, depth + 1)?.number];
        while self.eat(",") {
            arguments.push(self.binary(0, depth + 1)?.number);
        }
        self.eat(")").then_some(()).ok_or(NOT_AN_EXPRESSION)?;
        let aligned = |value: i64, unit: i64| (value as u64).checked_next_multiple_of(unit as u64);
        let number = match (name, &arguments[..]) {
            ("max", _) => arguments.iter().copied().max(),
            ("or", _) => Some(arguments.iter().fold(0, |all, bits| all | bits)),
            ("alignto", &[value, unit]) => aligned(value, unit).map(|value| value as i64),
            ("totalnumvgprs", &[0, vgprs]) => Some(vgprs),
            ("totalnumvgprs", &[agprs, vgprs]) => {
                aligned(vgprs, 4).map(|vgprs| agprs.wrapping_add(vgprs as i64))
            }
            // Two registers each for vcc, flat scratch and xnack, which lie in that order.
            ("extrasgprs", &[vcc, scratch, xnack]) => Some(
                [(scratch, 6), (xnack, 4), (vcc, 2)]
                    .iter()
                    .find(|it| it.0 != 0)
                    .map_or(0, |it| it.1),
            ),
            _ => None,
        };
        number.map(Value::constant).ok_or(NOT_AN_EXPRESSION)
    }
}

fn integer(word: &str) -> Option<i64> {
    let (digits, radix) = match word.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&word[2..], 16),
        [b'0', b'b' | b'B', ..] => (&word[2..], 2),
        [b'0', _, ..] => (&word[1..], 8),
        _ => (word, 10),
    };
    u64::from_str_radix(digits, radix).ok().map(|number| number as i64)
}

fn apply(operator: &str, left: Value, right: Value) -> Parsed {
    let (a, b) = (left.number, right.number);
    let sum = |number, addresses| Ok(Value { number, addresses, half: None });
    match (operator, left.addresses, right.addresses) {
        _ if left.half.or(right.half).is_some() => {
            return Err("half an address cannot be computed with");
        }
        ("+", x, y) => return sum(a.wrapping_add(b), x.saturating_add(y)),
        ("-", x, y) => return sum(a.wrapping_sub(b), x.saturating_sub(y)),
        ("&", 1, 0) if b == 0xffff_ffff => return Ok(Value { half: Some(Half::Low), ..left }),
        (">>", 1, 0) if b == 32 => return Ok(Value { half: Some(Half::High), ..left }),
        (_, 0, 0) => {}
        _ => return Err("an address can only be added to, subtracted, or split in halves"),
    }
    Ok(Value::constant(match operator {
        "||" => (a != 0 || b != 0).into(),
        "&&" => (a != 0 && b != 0).into(),
        "<<" => a.wrapping_shl(b as u32),
        ">>" => (a as u64).wrapping_shr(b as u32) as i64,
        "|" => a | b,
        "^" => a ^ b,
        "&" => a & b,
        "*" => a.wrapping_mul(b),
        "/" => a.checked_div(b).ok_or("it divides by zero")?,
        "%" => a.checked_rem(b).ok_or("it divides by zero")?,
        // A comparison that holds gives all ones.
        _ => -i64::from(match operator {
            "==" => a == b,
            "!=" => a != b,
            "<" => a < b,
            "<=" => a <= b,
            ">" => a > b,
            _ => a >= b,
        }),
    }))
}
