//! Reads the text of `llvm-tblgen --print-records`, for any target.

use std::collections::BTreeMap;
use std::io::BufRead;

use anyhow::{Context, Result};

#[derive(Default)]
pub struct Records {
    classes: BTreeMap<String, Record>,
    definitions: BTreeMap<String, Record>,
}

/// Values stay text until they are asked for. A missing field reads as empty, or as zero.
pub struct Record {
    pub name: String,
    superclasses: String,
    fields: Vec<(Box<str>, Box<str>)>,
}

/// One element of a `bits<n>` value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bit<'a> {
    Fixed(bool),
    /// A bit of another field, by name and index.
    Of(&'a str, u8),
    /// `?`, or an expression that TableGen left unresolved.
    Unset,
}

/// An element of an instruction's operand list.
pub struct Argument<'a> {
    pub kind: &'a str,
    pub name: &'a str,
}

impl Records {
    /// Streams the text, and holds on to only the fields that `keep` accepts.
    pub fn read(input: impl BufRead, keep: impl Fn(&str) -> bool) -> Result<Self> {
        let mut records = Self::default();
        let mut open: Option<&mut Record> = None;
        for line in input.lines() {
            let line = line?;
            if let Some((keyword @ ("def" | "class"), heading)) = line.split_once(' ') {
                let name = heading.split([' ', '<']).next().unwrap_or(heading).to_owned();
                let superclasses = heading.split_once("\t// ").unwrap_or_default().1.to_owned();
                let record = Record { name: name.clone(), superclasses, fields: Vec::new() };
                let map =
                    if keyword == "def" { &mut records.definitions } else { &mut records.classes };
                open = Some(map.entry(name).or_insert(record));
            } else if let Some(record) = &mut open
                && let Some((declaration, value)) = line.split_once(" = ")
                && let Some(value) = value.strip_suffix(';')
                && let Some((_, name)) = declaration.rsplit_once(' ')
                && value != "0"
                && keep(name)
            {
                record.fields.push((name.into(), value.into()));
            }
        }
        Ok(records)
    }

    pub fn class(&self, name: &str) -> Result<&Record> {
        self.classes.get(name).with_context(|| format!("there is no class {name}"))
    }

    pub fn get(&self, name: &str) -> Result<&Record> {
        self.definitions.get(name).with_context(|| format!("there is no record {name}"))
    }

    /// The definitions that derive from a class, in order of name.
    pub fn instances<'a>(&'a self, class: &'a str) -> impl Iterator<Item = &'a Record> {
        self.definitions.values().filter(move |record| record.is(class))
    }
}

impl Record {
    pub fn is(&self, class: &str) -> bool {
        self.superclasses.split(' ').any(|name| name == class)
    }

    /// Whether an instruction has an encoding that a disassembler may meet.
    pub fn is_decodable(&self) -> bool {
        !self.text("Inst").is_empty()
            && !["isPseudo", "isCodeGenOnly", "isAsmParserOnly"].iter().any(|flag| self.flag(flag))
    }

    /// A string without its quotes, the name of a record, or any other value as it is printed.
    pub fn text(&self, field: &str) -> &str {
        match self.fields.iter().find(|(name, _)| **name == *field).map(|(_, value)| &**value) {
            None | Some("?") => "",
            Some(value) => {
                value.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(value)
            }
        }
    }

    pub fn flag(&self, field: &str) -> bool {
        self.number(field) != 0
    }

    /// An `int` or `bit`, or the ones of a `bits<n>`.
    pub fn number(&self, field: &str) -> u64 {
        self.text(field).parse().unwrap_or_else(|_| {
            let ones = self.bits(field).into_iter().map(|bit| u64::from(bit == Bit::Fixed(true)));
            ones.rev().fold(0, |number, bit| number << 1 | bit)
        })
    }

    /// Lowest bit first.
    pub fn bits(&self, field: &str) -> Vec<Bit<'_>> {
        elements(enclosed(self.text(field), '{', '}')).into_iter().rev().map(Bit::parse).collect()
    }

    pub fn list(&self, field: &str) -> Vec<&str> {
        elements(enclosed(self.text(field), '[', ']'))
    }

    /// The `kind:$name` elements of a dag.
    pub fn arguments(&self, field: &str) -> Vec<Argument<'_>> {
        let pairs = dag(self.text(field)).1.into_iter().filter_map(|text| text.split_once(":$"));
        pairs.map(|(kind, name)| Argument { kind, name }).collect()
    }
}

impl<'a> Bit<'a> {
    fn parse(text: &'a str) -> Self {
        match text {
            "0" | "1" => Self::Fixed(text == "1"),
            _ if text.starts_with(['?', '!']) => Self::Unset,
            _ => match text.strip_suffix('}').and_then(|rest| rest.split_once('{')) {
                Some((name, index)) => {
                    index.parse().map_or(Self::Unset, |index| Self::Of(name, index))
                }
                None => Self::Of(text, 0),
            },
        }
    }
}

/// The operator and the arguments of `(operator a, b)`; the operator is empty for any other text.
pub fn dag(text: &str) -> (&str, Vec<&str>) {
    let inside = enclosed(text, '(', ')');
    let (operator, arguments) = inside.split_once(' ').unwrap_or((inside, ""));
    (operator, elements(arguments))
}

fn enclosed(text: &str, open: char, close: char) -> &str {
    text.strip_prefix(open).and_then(|rest| rest.strip_suffix(close)).unwrap_or_default()
}

/// Splits at the commas that are outside all brackets.
fn elements(text: &str) -> Vec<&str> {
    let mut depth = 0;
    let parts = text.split(|character| {
        match character {
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth -= 1,
            _ => {}
        }
        character == ',' && depth == 0
    });
    parts.map(str::trim).filter(|part| !part.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_each_kind_of_value() {
        let text = "class Base<int Base:size = ?> {\n  int Size = 2;\n}\n\
            def ADD {\t// Base Real\n\
            \x20 field bits<5> Inst = { 1, !if(a, b{1}, ?), ?, dst{3}, neg };\n\
            \x20 bits<3> Count = { 1, 1, 0 };\n\
            \x20 string Asm = \"add $a = $b\";\n\
            \x20 list<Register> Uses = [M0, EXEC];\n\
            \x20 dag Ins = (ins Reg:$a, Imm:$b);\n\
            \x20 int Dropped = 7;\n}\n";
        let records = Records::read(text.as_bytes(), |name| name != "Dropped").unwrap();
        assert_eq!(records.class("Base").unwrap().number("Size"), 2);
        let add = records.instances("Real").next().unwrap();
        let bits = [Bit::Of("neg", 0), Bit::Of("dst", 3), Bit::Unset, Bit::Unset, Bit::Fixed(true)];
        assert_eq!(add.bits("Inst"), bits);
        assert_eq!((add.number("Count"), add.number("Dropped")), (6, 0));
        assert_eq!(add.text("Asm"), "add $a = $b");
        assert_eq!(add.list("Uses"), ["M0", "EXEC"]);
        let second = &add.arguments("Ins")[1];
        assert_eq!((second.kind, second.name), ("Imm", "b"));
    }
}
