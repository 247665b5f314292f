//! The log and the facts file, as JSON.

use std::fmt::Write;

use serde_json::Value;

use crate::kinds::Field;
use crate::record::Fields;
use crate::{Kind, Place, Record, Rules, Uniform};

const VERSION: u32 = 1;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Log {
    pub rules: Rules,
    /// What the user said of the uniforms, so that a replay needs no other file.
    pub uniforms: Vec<Uniform>,
    pub records: Vec<Record>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct LogError(String);

impl Log {
    pub fn parse(text: &str) -> Result<Self, LogError> {
        let log = json(text)?;
        match as_word(&log["version"]) {
            Some(VERSION) => {}
            Some(version) => {
                let cause =
                    format!("the log has version {version}, and this unkern reads {VERSION}");
                return Err(LogError(cause));
            }
            None => return Err(LogError("this is no log: it has no \"version\" number".into())),
        }
        let uniforms = match log.get("uniforms") {
            Some(_) => each(&log, "uniforms", uniform)?,
            None => Vec::new(),
        };
        let rules = match log.get("rules").map_or(Some(1), as_word) {
            Some(1) => Rules::Core,
            Some(2) => Rules::Extended,
            _ => return Err(LogError("\"rules\" must be 1 or 2 for this unkern".into())),
        };
        Ok(Self { rules, uniforms, records: each(&log, "transformations", record)? })
    }

    /// One record on each line.
    pub fn to_json(&self) -> String {
        let mut text = format!("{{\"version\": {VERSION}, \"rules\": {}, ", self.rules as u32);
        if !self.uniforms.is_empty() {
            let line = |Uniform { set, binding, indices, words }: &Uniform| {
                format!(
                    "{{\"set\": {set}, \"binding\": {binding}, \"indices\": {indices:?}, \"words\": {words:?}}}"
                )
            };
            let lines: Vec<String> = self.uniforms.iter().map(line).collect();
            let _ = write!(text, "\"uniforms\": [\n{}\n], ", lines.join(",\n"));
        }
        text += "\"transformations\": [";
        for (index, record) in self.records.iter().enumerate() {
            text += if index == 0 { "\n" } else { ",\n" };
            let _ = record.write_json(&mut text);
        }
        text + "\n]}\n"
    }
}

impl Record {
    pub fn write_json(&self, text: &mut String) -> std::fmt::Result {
        write!(text, "{{\"kind\": \"{}\"", self.kind.name)?;
        let Fields { at: Place { base, opcode, skip }, words, list } = &self.fields;
        let mut words = words.iter();
        for (name, field) in self.kind.fields() {
            write!(text, ", \"{name}\": ")?;
            match field {
                Field::Place => {
                    write!(text, "{{\"base\": {base}, \"opcode\": {opcode}, \"skip\": {skip}}}")?;
                }
                Field::Word => write!(text, "{}", words.next().unwrap_or(&0))?,
                Field::List => write!(text, "{list:?}")?,
            }
        }
        if !self.fresh.is_empty() {
            write!(text, ", \"fresh\": {:?}", self.fresh)?;
        }
        write!(text, "}}")
    }
}

/// Reads a facts file.
pub fn read_uniforms(text: &str) -> Result<Vec<Uniform>, LogError> {
    each(&json(text)?, "uniforms", uniform)
}

fn json(text: &str) -> Result<Value, LogError> {
    serde_json::from_str(text).map_err(|error| LogError(format!("this is not JSON: {error}")))
}

fn each<T>(
    object: &Value,
    key: &str,
    read: fn(&Value) -> Result<T, String>,
) -> Result<Vec<T>, LogError> {
    let items =
        object[key].as_array().ok_or_else(|| LogError(format!("\"{key}\" must be a list")))?;
    let read =
        |(index, item)| read(item).map_err(|cause| LogError(format!("{key}[{index}]: {cause}")));
    items.iter().enumerate().map(read).collect()
}

/// Some JSON writers give every number a point.
fn as_word(value: &Value) -> Option<u32> {
    value.as_f64().filter(|&number| f64::from(number as u32) == number).map(|number| number as u32)
}

fn word(object: &Value, key: &str) -> Result<u32, String> {
    as_word(&object[key]).ok_or_else(|| format!("\"{key}\" must be an unsigned 32-bit number"))
}

fn words(object: &Value, key: &str) -> Result<Vec<u32>, String> {
    let words = object[key].as_array().and_then(|items| items.iter().map(as_word).collect());
    words.ok_or_else(|| format!("\"{key}\" must be a list of unsigned 32-bit numbers"))
}

fn uniform(object: &Value) -> Result<Uniform, String> {
    Ok(Uniform {
        set: word(object, "set")?,
        binding: word(object, "binding")?,
        indices: words(object, "indices")?,
        words: words(object, "words")?,
    })
}

fn record(object: &Value) -> Result<Record, String> {
    let name = object["kind"].as_str().ok_or("\"kind\" must be a string")?;
    let kind = Kind::named(name).ok_or_else(|| format!("there is no kind {name:?}"))?;
    let mut fields = Fields::default();
    for (name, field) in kind.fields() {
        match field {
            Field::Word => fields.words.push(word(object, name)?),
            Field::List => fields.list = words(object, name)?,
            Field::Place => {
                let part =
                    |key| word(&object[name], key).map_err(|cause| format!("{name}: {cause}"));
                fields.at =
                    Place { base: part("base")?, opcode: part("opcode")?, skip: part("skip")? };
            }
        }
    }
    let fresh = if object.get("fresh").is_some() { words(object, "fresh")? } else { Vec::new() };
    Ok(Record { kind, fields, fresh })
}
