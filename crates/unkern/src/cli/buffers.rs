//! Prints and saves what a kernel has left in its buffers.

use std::io::{self, Write};
use std::path::PathBuf;

use serde::Serialize;
use unkern_launch::{Inputs, Scalar, npy};

use super::failure::Failure;
use super::input::has_been_read;
use super::output::{Output, Sink};
use super::terminal::write_json_line;
use crate::text::Escaped;
use crate::{Buffer, Outcome};

const VALUES_PER_LINE: usize = 8;

#[derive(clap::Args)]
pub struct Buffers {
    /// Write a buffer to a raw or .npy file instead of printing it; may be repeated
    #[arg(long, value_name = "NAME=FILE", value_parser = destination)]
    pub save: Vec<(String, PathBuf)>,
    /// Print JSON Lines with name, type and values
    #[arg(long)]
    pub json: bool,
    /// Print no buffers
    #[arg(short, long)]
    quiet: bool,
}

fn destination(text: &str) -> Result<(String, PathBuf), String> {
    let (name, path) = text.split_once('=').ok_or("write it as NAME=FILE")?;
    Ok((name.to_owned(), path.into()))
}

#[derive(Serialize)]
struct Record<'a> {
    name: &'a str,
    #[serde(rename = "type")]
    ty: String,
    values: Values<'a>,
}

/// JSON has no infinities and no NaN, so those are strings.
struct Values<'a>(Scalar, &'a [u8]);

impl Serialize for Values<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(scalar, bytes) = *self;
        serializer.collect_seq(bytes.chunks_exact(scalar.bytes()).map(|bytes| {
            let text = scalar.show(scalar.read(bytes));
            text.parse().map_or(serde_json::Value::String(text), serde_json::Value::Number)
        }))
    }
}

impl Buffers {
    /// Applies `--save`, and makes sure that no buffer's file replaces an input or another buffer.
    pub fn direct(&self, inputs: &mut Inputs) -> Result<(), Failure> {
        for (name, path) in &self.save {
            let Some(buffer) = inputs.buffers.iter_mut().find(|buffer| buffer.name == *name) else {
                let names: Vec<&str> = inputs.buffers.iter().map(|buffer| &*buffer.name).collect();
                let failure = Failure::usage(format_args!("--save: there is no buffer `{name}`"));
                return Err(failure.with_help(format_args!("the buffers are {}", names.join(", "))));
            };
            buffer.to = Some(path.clone());
        }
        let mut taken: Vec<PathBuf> = Vec::new();
        for path in inputs.buffers.iter().filter_map(|buffer| buffer.to.as_ref()) {
            let whole = path.canonicalize().or_else(|_| std::path::absolute(path));
            let whole = whole.unwrap_or(path.clone());
            if taken.contains(&whole) || has_been_read(path) {
                return Err(Failure::usage(format_args!(
                    "{}: a buffer would overwrite an input or another buffer",
                    path.display()
                )));
            }
            taken.push(whole);
        }
        Ok(())
    }

    pub fn save_all(&self, inputs: &Inputs, outcome: &Outcome) -> Result<(), Failure> {
        for (given, Buffer { bytes, scalar, .. }) in inputs.buffers.iter().zip(&outcome.buffers) {
            let Some(path) = &given.to else { continue };
            let is_npy = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("npy"));
            let encoded = is_npy.then(|| npy::encode(*scalar, bytes));
            Output::to(path).write(|out| out.write_all(encoded.as_deref().unwrap_or(bytes)))?;
        }
        Ok(())
    }

    /// Prints the buffers that have changed and are not saved.
    pub fn print_all(&self, out: &mut Sink, inputs: &Inputs, outcome: &Outcome) -> io::Result<()> {
        self.print_text(out, &String::from_utf8_lossy(&outcome.stdout))?;
        let all = inputs.buffers.iter().zip(&outcome.buffers);
        let mut shown =
            all.filter(|(given, it)| !self.quiet && given.to.is_none() && it.is_changed);
        shown.try_for_each(|(_, buffer)| self.print(out, buffer))
    }

    /// What the kernel's `printf` said. In JSON it is a record of the type `text`.
    fn print_text(&self, out: &mut Sink, text: &str) -> io::Result<()> {
        if self.json && !text.is_empty() {
            let record = serde_json::json!({"name": "printf", "type": "text", "values": [text]});
            return write_json_line(out, &record);
        }
        text.split_terminator('\n').try_for_each(|line| {
            let cells: Vec<String> = line.split('\t').map(|it| Escaped(it).to_string()).collect();
            writeln!(out, "{}", cells.join("\t"))
        })
    }

    fn print(&self, out: &mut Sink, buffer: &Buffer) -> io::Result<()> {
        let &Buffer { ref name, ref bytes, scalar, .. } = buffer;
        if self.json {
            let values = Values(scalar, bytes);
            return write_json_line(out, &Record { name, ty: scalar.to_string(), values });
        }
        for (row, bytes) in bytes.chunks(VALUES_PER_LINE * scalar.bytes()).enumerate() {
            write!(out, "{}[{}]:", Escaped(name), row * VALUES_PER_LINE)?;
            bytes
                .chunks_exact(scalar.bytes())
                .try_for_each(|it| write!(out, " {}", scalar.show(scalar.read(it))))?;
            writeln!(out)?;
        }
        Ok(())
    }
}
