//! Rejects a spec that is well-formed but wrong.

use std::collections::HashSet;

use super::spec::{Error, Form, Named, Op, Slot, Spec, TypeExpression, Word};

const TYPES: [&str; 8] = ["bool", "i8", "i16", "i32", "i64", "f16", "f32", "f64"];
const TYPE_FUNCTIONS: [&str; 5] = ["bools", "half", "double", "element", "int"];
const TYPE_CLASSES: [&str; 9] =
    ["Any", "Int", "Float", "Number", "Logical", "Exact", "Pointer", "Vector", "Stored"];
/// Each key, whether it may repeat, and its values if they are not code.
const KEYS: [(&str, bool, &[&str]); 7] = [
    ("effects", false, &["none", "launch", "marker", "read", "write", "all"]),
    ("lanes", false, &["independent", "positional", "crosses"]),
    ("elements", false, &["each", "whole"]),
    ("commutative", false, &["true", "false"]),
    ("require", true, &[]),
    ("eval", false, &[]),
    ("example", true, &[]),
];

type Checked = Result<(), Error>;

pub fn check(spec: &Spec) -> Checked {
    described(spec.constants.iter().map(|(named, _)| named))?;
    described(spec.enums.iter().map(|(named, _)| named))?;
    described(spec.classes.iter())?;
    described(spec.ops.iter().map(|op| &op.named))?;
    spec.enums.iter().try_for_each(|(_, cases)| described(cases.iter()))?;
    for (_, value) in &spec.constants {
        value.text.parse::<u32>().map_err(|_| value.error("a constant is a decimal number"))?;
    }
    spec.ops.iter().try_for_each(|op| signature(spec, op).and_then(|()| keys(op)))
}

fn described<'a>(items: impl Iterator<Item = &'a Named<'a>> + Clone) -> Checked {
    distinct(items.clone().map(|named| named.name))?;
    match items.into_iter().find(|named| named.description.is_empty()) {
        Some(bare) => Err(bare.name.error(format!("`{}` has no description", bare.name.text))),
        None => Ok(()),
    }
}

fn distinct<'a>(mut names: impl Iterator<Item = Word<'a>>) -> Checked {
    let mut seen = HashSet::new();
    match names.find(|name| !seen.insert(name.text)) {
        Some(name) => Err(name.error(format!("duplicate `{}`", name.text))),
        None => Ok(()),
    }
}

fn one_of(word: Word, what: &str, known: &[&str]) -> Checked {
    if known.contains(&word.text) {
        return Ok(());
    }
    Err(word.error(format!("unknown {what} `{}`; expected one of {}", word.text, known.join(", "))))
}

fn plain<'a>(slot: &Slot<'a>) -> Result<Word<'a>, Error> {
    match slot.ty {
        TypeExpression::Plain(word) => Ok(word),
        TypeExpression::Derived(word, _) => Err(word.error("a derived type cannot stand here")),
    }
}

fn signature(spec: &Spec, op: &Op) -> Checked {
    let slots = [&op.variables, &op.immediates, &op.operands, &op.results].into_iter().flatten();
    distinct(slots.map(|slot| slot.name).chain(op.more_operands))?;
    for slots in [&op.immediates, &op.operands] {
        let mut after_default = slots.iter().skip_while(|slot| slot.default.is_none());
        if let Some(slot) = after_default.find(|slot| slot.default.is_none()) {
            let message = format!("required `{}` follows one with a default", slot.name.text);
            return Err(slot.name.error(message));
        }
    }
    if let Some(default) = op.variables.iter().chain(&op.results).find_map(|slot| slot.default) {
        return Err(default.error("only operands and immediates have defaults"));
    }
    let variables: Vec<&str> = op.variables.iter().map(|variable| variable.name.text).collect();
    for slot in op.operands.iter().chain(&op.results) {
        match slot.ty {
            TypeExpression::Plain(word) => {
                one_of(word, "type", &[&TYPES, &variables[..]].concat())?
            }
            TypeExpression::Derived(function, of) => {
                one_of(function, "type function", &TYPE_FUNCTIONS)?;
                one_of(of, "type variable", &variables)?;
            }
        }
        match slot.default {
            Some(default) if slot.ty.is("bool") => one_of(default, "value", &["true", "false"])?,
            Some(default) if slot.ty.written().starts_with('i') => number(default)?,
            Some(default) => return Err(default.error("this type cannot have a default")),
            None => {}
        }
    }
    for variable in &op.variables {
        one_of(plain(variable)?, "type class", &TYPE_CLASSES)?;
        if !variable.name.text.starts_with(char::is_uppercase) || op.binding(variable).is_none() {
            let message = "a type variable is a capital, and the type of an operand or result";
            return Err(variable.name.error(message));
        }
    }
    op.immediates.iter().try_for_each(|slot| immediate(spec, slot))
}

fn number(word: Word) -> Checked {
    word.text.parse::<u32>().map(drop).map_err(|_| word.error("expected a decimal number"))
}

fn immediate(spec: &Spec, slot: &Slot) -> Checked {
    let ty = plain(slot)?;
    let enums = spec.enums.iter().map(|(named, _)| named.name.text);
    one_of(ty, "type", &["u32", "bool", "symbol"].into_iter().chain(enums).collect::<Vec<_>>())?;
    let Some(default) = slot.default else { return Ok(()) };
    match spec.enums.iter().find(|(named, _)| named.name.text == ty.text) {
        Some((_, cases)) => {
            one_of(default, "value", &cases.iter().map(|case| case.name.text).collect::<Vec<_>>())
        }
        None if ty.text == "u32" => number(default),
        None if ty.text == "bool" => one_of(default, "value", &["true", "false"]),
        None => Err(default.error("this type cannot have a default")),
    }
}

fn keys(op: &Op) -> Checked {
    let mut single = Vec::new();
    for &(key, value) in &op.keys {
        one_of(key, "key", &KEYS.map(|(name, ..)| name))?;
        let (_, repeats, values) = KEYS.iter().find(|(name, ..)| *name == key.text).expect("known");
        if !values.is_empty() {
            one_of(value, "value", values)?;
        }
        if !repeats {
            single.push(key);
        }
    }
    distinct(single.into_iter())?;
    let name = op.named.name;
    for needed in ["eval", "example"] {
        if op.values(needed).next().is_none() {
            return Err(name.error(format!("`{}` has no {needed}", name.text)));
        }
    }
    let fits = match op.form() {
        Form::Scalar => matches!(op.results.len(), 1 | 2) && op.more_operands.is_none(),
        Form::Whole | Form::Wave => op.results.len() == 1,
        Form::Machine => true,
    };
    if fits { Ok(()) } else { Err(name.error("an op of this shape needs `effects`")) }
}
