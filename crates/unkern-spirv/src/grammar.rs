//! Khronos's grammar: the names and operands of instructions and enumerants.

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Operand {
    Id,
    Word,
    String,
    /// As wide as the result type.
    Number,
    /// The number of an extended instruction, and then its operands.
    Extended,
    /// The opcode of `OpSpecConstantOp`, and then its operands.
    Opcode,
    /// A number as wide as the selector, and a label.
    Case,
    IdAndWord,
    IdAndId,
    Enum(&'static str),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Count {
    One,
    Optional,
    Any,
}

/// An instruction or an enumerant.
pub struct Entry {
    pub name: &'static str,
    pub has_type: bool,
    pub has_result: bool,
    pub operands: Vec<(Operand, Count)>,
}

#[derive(Default)]
pub struct Table {
    pub is_mask: bool,
    entries: FxHashMap<u32, Entry>,
}

impl Table {
    pub fn get(&self, number: u32) -> Option<&Entry> {
        self.entries.get(&number)
    }
}

/// The tables by set and enumeration. A set's instructions are under the empty name.
type Tables = FxHashMap<(&'static str, &'static str), Table>;

pub const CORE: &str = "core";
static TABLES: LazyLock<Tables> = LazyLock::new(parse);
static INSTRUCTIONS: LazyLock<&Table> = LazyLock::new(|| &TABLES[&(CORE, "")]);

pub fn instruction(opcode: u16) -> Option<&'static Entry> {
    INSTRUCTIONS.get(opcode.into())
}

/// An extended instruction set by the name that imports it.
pub fn extended_set(name: &str) -> Option<(&'static str, &'static Table)> {
    let mut sets = TABLES.iter().filter(|((set, kind), _)| kind.is_empty() && *set != CORE);
    sets.find(|((set, _), _)| *set == name).map(|((set, _), table)| (*set, table))
}

pub fn enumeration(set: &'static str, kind: &'static str) -> Option<&'static Table> {
    TABLES.get(&(set, kind)).or_else(|| TABLES.get(&(CORE, kind)))
}

/// The name of a core enumerant, or its number if the grammar has none.
pub fn enumerant(kind: &'static str, number: u32) -> String {
    let entry = enumeration(CORE, kind).and_then(|table| table.get(number));
    entry.map_or_else(|| number.to_string(), |entry| entry.name.to_owned())
}

fn parse() -> Tables {
    let mut tables = Tables::default();
    let mut key = (CORE, "");
    for line in include_str!("generated/grammar.txt").lines().skip(1) {
        let mut words = line.split(' ');
        let (Some(first), Some(name)) = (words.next(), words.next()) else { continue };
        let Ok(number) = first.parse() else {
            key = if first == "set" { (name, "") } else { (key.0, name) };
            tables.entry(key).or_default().is_mask = first == "mask";
            continue;
        };
        let mut entry = Entry { name, has_type: false, has_result: false, operands: Vec::new() };
        for word in words {
            match word {
                "type" => entry.has_type = true,
                "result" => entry.has_result = true,
                _ => entry.operands.push(operand(word)),
            }
        }
        // Of two names for one number, the first is the standard one.
        tables.entry(key).or_default().entries.entry(number).or_insert(entry);
    }
    tables
}

fn operand(word: &'static str) -> (Operand, Count) {
    let count = match word.as_bytes().last() {
        Some(b'?') => Count::Optional,
        Some(b'*') => Count::Any,
        _ => Count::One,
    };
    let operand = match word.trim_end_matches(['?', '*']) {
        "id" => Operand::Id,
        "word" => Operand::Word,
        "string" => Operand::String,
        "number" => Operand::Number,
        "extended" => Operand::Extended,
        "opcode" => Operand::Opcode,
        "case" => Operand::Case,
        "id-word" => Operand::IdAndWord,
        "id-id" => Operand::IdAndId,
        name => Operand::Enum(name),
    };
    (operand, count)
}
