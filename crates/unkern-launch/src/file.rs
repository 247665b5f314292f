//! Reads and writes the TOML form of a launch.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use toml::{Spanned, Value};
use unkern_ir::Keyword;

use super::image::{ImageSpec, parse_sampler, show_sampler};
use super::spec::Content;
use super::{
    ArgumentSpec, Data, Element, Input, Inputs, LaunchError, Scalar, Spec, npy, parse_sizes,
};

const VERSION: i64 = 1;

#[derive(Deserialize)]
struct Versioned {
    version: Option<Spanned<Value>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "version")]
    _version: i64,
    kernel: Option<String>,
    global: Spanned<Value>,
    local: Option<Spanned<Value>>,
    offset: Option<Spanned<Value>>,
    #[serde(default)]
    seed: u32,
    #[serde(default)]
    arg: Vec<Spanned<Entry>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    name: Option<String>,
    #[serde(rename = "type")]
    ty: Option<String>,
    offset: Option<u32>,
    value: Option<Value>,
    count: Option<u64>,
    fill: Option<String>,
    values: Option<Value>,
    from: Option<PathBuf>,
    to: Option<PathBuf>,
    local_bytes: Option<u64>,
    fields: Option<Vec<Spanned<Entry>>>,
    image: Option<Value>,
    format: Option<String>,
    sampler: Option<String>,
}

struct Reader<'a> {
    text: &'a str,
    directory: &'a Path,
}

/// A number, a list of numbers, or a string for a number that TOML cannot hold.
fn numbers(value: &Value) -> Result<Vec<String>, String> {
    match value {
        Value::Integer(number) => Ok(vec![number.to_string()]),
        Value::Float(number) => Ok(vec![format!("{number:?}")]),
        Value::String(word) => Ok(vec![word.trim().to_owned()]),
        Value::Array(items) => {
            Ok(items.iter().map(numbers).collect::<Result<Vec<_>, _>>()?.concat())
        }
        other => Err(format!("a {} is not a number", other.type_str())),
    }
}

pub fn parse(text: &str, directory: &Path) -> Result<Spec, LaunchError> {
    let reader = Reader { text, directory };
    let located = |error: toml::de::Error| {
        LaunchError::at(
            &reader.place(error.span().map_or(0, |span| span.start)),
            error.message().trim(),
        )
    };
    let Some(version) = toml::from_str::<Versioned>(text).map_err(located)?.version else {
        return Err(LaunchError(format!("it has no version; put `version = {VERSION}` first")));
    };
    if version.get_ref().as_integer() != Some(VERSION) {
        let cause = format!("this unkern reads only launch files with `version = {VERSION}`");
        return Err(LaunchError::at(&reader.place(version.span().start), cause));
    }
    let file: File = toml::from_str(text).map_err(located)?;
    let sizes = |value: Option<&Spanned<Value>>| {
        let Some(value) = value else { return Ok(Vec::new()) };
        let sizes = numbers(value.get_ref()).and_then(|words| parse_sizes(&words.join(" ")));
        sizes.map_err(|cause| LaunchError::at(&reader.place(value.span().start), cause))
    };
    Ok(Spec {
        global: sizes(Some(&file.global))?,
        local: sizes(file.local.as_ref())?,
        offset: sizes(file.offset.as_ref())?,
        arguments: reader.entries(&file.arg)?,
        kernel: file.kernel,
        seed: file.seed,
        ..Spec::default()
    })
}

impl Reader<'_> {
    fn place(&self, offset: usize) -> String {
        format!("line {}", self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1)
    }

    fn entries(&self, entries: &[Spanned<Entry>]) -> Result<Vec<ArgumentSpec>, LaunchError> {
        entries
            .iter()
            .map(|entry| self.entry(&self.place(entry.span().start), entry.get_ref()))
            .collect()
    }

    fn entry(&self, place: &str, entry: &Entry) -> Result<ArgumentSpec, LaunchError> {
        let fail = |cause: String| LaunchError::at(place, cause);
        let mut element = entry.ty.as_deref().map(Element::named).transpose().map_err(fail)?;
        let Entry { value, count, fill, values, from, local_bytes, fields, .. } = entry;
        let image = match (&entry.image, &entry.format) {
            (Some(size), Some(format)) if entry.sampler.is_none() && count.is_none() => {
                let size = numbers(size).and_then(|words| parse_sizes(&words.join(" ")));
                Some(size.and_then(|size| ImageSpec::new(size, format)).map_err(fail)?)
            }
            (None, None) => None,
            _ => {
                return Err(fail(
                    "an image has `image` and `format`, and no `count` or `sampler`".to_owned(),
                ));
            }
        };
        let content = match (value, fields, local_bytes, *count, fill, values, from) {
            (None, None, None, None, None, None, None) if let Some(sampler) = &entry.sampler => {
                Content::Sampler(parse_sampler(sampler).map_err(fail)?)
            }
            _ if entry.sampler.is_some() => {
                return Err(fail("a sampler has no contents".to_owned()));
            }
            (Some(value), None, None, None, None, None, None) => {
                Content::Numbers(numbers(value).map_err(fail)?)
            }
            (None, Some(fields), None, None, None, None, None) => {
                Content::Fields(self.entries(fields)?)
            }
            (None, None, Some(_), None, None, None, None) => {
                element = Some(Scalar::UCHAR.into());
                Content::Array { count: *local_bytes, fill: Vec::new() }
            }
            (None, None, None, count, None, None, Some(path)) => {
                Content::File { count, path: self.directory.join(path) }
            }
            (None, None, None, count, None, Some(values), None) => Content::Array {
                count,
                fill: [vec!["values".to_owned()], numbers(values).map_err(fail)?].concat(),
            },
            (None, None, None, count, fill, None, None) if count.is_some() || image.is_some() => {
                let words = fill.iter().flat_map(|fill| fill.split_whitespace());
                Content::Array { count, fill: words.map(str::to_owned).collect() }
            }
            _ => {
                let forms = "`value`, `fields`, `local_bytes`, `from`, `values`, or `count` with an optional `fill`";
                return Err(fail(format!("give exactly one of {forms}")));
            }
        };
        let content = match image {
            Some(image) => Content::Image(image, Box::new(content)),
            None => content,
        };
        let to = entry.to.as_ref().map(|path| self.directory.join(path));
        Ok(ArgumentSpec {
            name: entry.name.clone(),
            element,
            offset: entry.offset,
            to,
            ..ArgumentSpec::new(place, content)
        })
    }
}

/// A launch file called `STEM.toml` that gives exactly these inputs, and the files that it reads.
pub fn to_files(inputs: &Inputs, kernel: &str, stem: &str) -> Vec<(String, Vec<u8>)> {
    let (grid, mut files) = (&inputs.grid, Vec::new());
    let used = grid.dimensions as usize;
    let mut text = format!("version = {VERSION}\nkernel = {}\n", quoted(kernel));
    let _ =
        writeln!(text, "global = {:?}\nlocal = {:?}", &grid.global[..used], &grid.local[..used]);
    let _ = writeln!(text, "offset = {:?}\narg = [", &grid.offset[..used]);
    let mut writer = Writer { inputs, stem, files: &mut files };
    for argument in &inputs.arguments {
        let keys = match argument {
            Input::Value(data) => writer.fields(data),
            Input::Buffer(index) => writer.buffer(*index),
            Input::Local(bytes) => format!("local_bytes = {bytes}"),
            Input::Image(image, index) => format!(
                "image = {:?}, format = \"{} {}\", {}",
                &image.size[..image.kind.coordinates()],
                image.order.name(),
                image.channel_type.name(),
                writer.buffer(*index)
            ),
            Input::Sampler(sampler) => format!("sampler = \"{}\"", show_sampler(*sampler)),
        };
        let _ = writeln!(text, "    {{ {keys} }},");
    }
    files.push((format!("{stem}.toml"), (text + "]\n").into_bytes()));
    files
}

fn quoted(text: &str) -> String {
    let letter = |letter: char| match letter {
        ' '..='~' if !matches!(letter, '"' | '\\') => letter.to_string(),
        _ => format!("\\U{:08x}", u32::from(letter)),
    };
    format!("\"{}\"", text.chars().map(letter).collect::<String>())
}

struct Writer<'a> {
    inputs: &'a Inputs,
    stem: &'a str,
    files: &'a mut Vec<(String, Vec<u8>)>,
}

impl Writer<'_> {
    fn buffer(&mut self, index: usize) -> String {
        let buffer = &self.inputs.buffers[index];
        if !buffer.data.pointers.is_empty() {
            return self.fields(&buffer.data);
        }
        let (name, scalar) = (format!("{}-{index}.npy", self.stem), buffer.layout.scalar());
        let keys = format!("type = \"{scalar}\", from = {}", quoted(&name));
        if self.files.iter().all(|(known, _)| *known != name) {
            self.files.push((name, npy::encode(scalar, &buffer.data.bytes)));
        }
        keys
    }

    fn fields(&mut self, data: &Data) -> String {
        let (mut fields, mut offset) = (Vec::new(), 0);
        while offset < data.bytes.len() {
            let rest = &data.bytes[offset..];
            let (keys, size) = match (
                data.pointers.iter().find(|pointer| pointer.0 == offset),
                rest.first_chunk(),
            ) {
                (Some(&(_, buffer)), _) => (self.buffer(buffer), 8),
                (None, Some(&word)) => {
                    (format!("type = \"uint\", value = {:#x}", u32::from_le_bytes(word)), 4)
                }
                (None, None) => (format!("type = \"uchar\", value = {}", rest[0]), 1),
            };
            fields.push(format!("{{ offset = {offset}, {keys} }}"));
            offset += size;
        }
        format!("fields = [{}]", fields.join(", "))
    }
}
