//! Reads `table.txt`, and makes a kernel of an expression at any width.

use unkern_ir::text::parse;
use unkern_ir::{Keyword, Module, Query};

const TABLE: &str = include_str!("table.txt");
const VARIABLES: [(&str, &str); 12] = [
    ("out", "ptr<global>"),
    ("a", "i32"),
    ("b", "i32"),
    ("c", "i32"),
    ("x", "i64"),
    ("y", "i64"),
    ("h", "i16"),
    ("k", "i16"),
    ("p", "bool"),
    ("q", "bool"),
    ("f", "f32"),
    ("g", "f32"),
];

/// The rule, its marks, its example and its near miss.
pub fn cases() -> impl Iterator<Item = [&'static str; 4]> {
    TABLE.lines().filter(|line| !line.starts_with('#')).filter_map(|line| {
        let [name, hit, miss] = line.split(" | ").collect::<Vec<_>>()[..] else { return None };
        let (rule, marks) = name.split_once(' ').unwrap_or((name, ""));
        Some([rule, marks, hit, miss])
    })
}

struct Compiler {
    /// What `i32` stands for. `i16` and `i64` are half and twice that.
    width: u32,
    lines: Vec<String>,
}

impl Compiler {
    fn ty(&self, name: &str) -> String {
        let bits = name.strip_prefix('i').and_then(|bits| bits.parse::<u32>().ok());
        bits.map_or(name.to_owned(), |bits| format!("i{}", bits * self.width / 32))
    }

    /// Sums and products of numbers, of `W`, `H` and `Q`, and of `2^` one of those.
    fn number(&self, text: &str) -> i128 {
        let atom = |text: &str| match text {
            "W" | "H" | "Q" => i128::from(self.width) >> "WHQ".find(text).unwrap(),
            _ if let Some(digits) = text.strip_prefix("0x") => {
                i128::from_str_radix(digits, 16).unwrap()
            }
            _ => text.parse().unwrap(),
        };
        let factor =
            |text: &str| text.strip_prefix("2^").map_or_else(|| atom(text), |it| 1 << atom(it));
        let terms = text.replace('-', "+-1*");
        terms
            .split('+')
            .filter(|it| !it.is_empty())
            .map(|it| it.split('*').map(factor).product::<i128>())
            .sum()
    }

    /// Adds the lines that compute an expression, and gives its operand and type.
    fn operand(
        &mut self,
        tokens: &mut dyn Iterator<Item = String>,
        first: String,
        is_count: bool,
    ) -> (String, String) {
        if let Some(part) = TABLE.lines().find_map(|line| line.strip_prefix(&format!("{first} = ")))
        {
            return self.expression(part);
        } else if Query::from_name(&first).is_some() {
            return self.expression(&format!("(query[{first},0]:i64)"));
        } else if let Some((name, ty)) = VARIABLES.iter().find(|variable| variable.0 == first) {
            return (format!("%{name}"), self.ty(ty));
        } else if first == "true" || first == "false" {
            return (first, "bool".to_owned());
        } else if first != "(" {
            let (number, ty) = first.rsplit_once('_').unwrap_or((&first, "i32"));
            let ty = if is_count { "i32".to_owned() } else { self.ty(ty) };
            let bits = ty
                .strip_prefix('i')
                .filter(|_| number != "undefined")
                .map(|it| it.parse::<u32>().unwrap());
            let number = bits.map_or(number.to_owned(), |bits| {
                format!("{:#x}", self.number(number) as u128 & u128::MAX >> (128 - bits))
            });
            return (format!("{number}_{ty}"), ty);
        }
        let (head, mut operands) = (tokens.next().unwrap(), Vec::new());
        let count = match &*head {
            "shl" | "lshr" | "ashr" => Some(1),
            "funnel_right" => Some(2),
            _ => None,
        };
        while let Some(token) = tokens.next().filter(|token| token != ")") {
            let is_count = count == Some(operands.len());
            let (mut operand, mut ty) = self.operand(tokens, token, is_count);
            if is_count && ty != "i32" {
                operand = self.add(if self.width < 32 { "zext" } else { "trunc" }, "i32", &operand);
                ty = "i32".to_owned();
            }
            operands.push((operand, ty));
        }
        let compares = ["eq", "ult", "slt", "fcmp["].iter().any(|name| head.starts_with(name));
        let (op, ty) = match head.split_once(':') {
            Some((op, ty)) => (op, self.ty(ty)),
            None => (&*head, if compares { "bool".to_owned() } else { operands[0].1.clone() }),
        };
        let args: Vec<&str> = operands.iter().map(|operand| &*operand.0).collect();
        (self.add(op, &ty, &args.join(", ")), ty)
    }

    fn add(&mut self, op: &str, ty: &str, args: &str) -> String {
        let name = format!("%{}", self.lines.len());
        // `flag` stands for the second result of `div_scale`.
        if op == "flag" {
            return format!("{args}_flag");
        }
        let second = if op == "div_scale" { format!(", {name}_flag: bool") } else { String::new() };
        self.lines.push(format!("{name}: {ty}{second} = {op} {args}"));
        name
    }

    fn expression(&mut self, text: &str) -> (String, String) {
        let spaced = text.replace('(', " ( ").replace(')', " ) ");
        let mut tokens = spaced.split_whitespace().map(str::to_owned);
        let first = tokens.next().unwrap();
        self.operand(&mut tokens, first, false)
    }
}

/// A kernel that stores an expression.
pub fn kernel(text: &str, rule: &str, width: u32) -> Module {
    let mut compiler = Compiler { width, lines: Vec::new() };
    let (mut result, ty) = compiler.expression(text);
    if ty == "bool" || ty == "i4" {
        result = compiler.add("zext", "i32", &result);
    }
    let floats = if rule == "divide_scaled" { "floats nearest flush keep" } else { "" };
    let required = if rule == "required_size" { "required 16 16 16" } else { "" };
    let described = "param \"\" \"given\" size 8\n".repeat(VARIABLES.len());
    let params = VARIABLES.map(|(name, ty)| format!("%{name}: {}", compiler.ty(ty))).join(", ");
    let module = format!(
        "unkern-ir 1\nfunc \"k\" {{ wave 64 {floats} kernel group 4096 local 0 private 0 {required}\n{described}b0({params}):\n{}\nstore %out, {result}\nreturn }}",
        compiler.lines.join("\n")
    );
    parse(&module).unwrap_or_else(|error| panic!("{text} at {width} bits: {error}"))
}
