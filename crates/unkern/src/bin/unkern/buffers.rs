//! Prints and saves what a kernel has left in its buffers, or a function in its result and arguments.

use std::io::{self, Write};
use std::path::PathBuf;

use serde::Serialize;

use crate::failure::Failure;
use crate::input::has_been_read;
use crate::output::{Output, Sink};
use crate::terminal::write_json_line;
use unkern::text::Escaped;
use unkern::{Buffer, Outcome, Returned, Run};

const VALUES_PER_LINE: usize = 8;

#[derive(clap::Args)]
pub struct Buffers {
    /// Write a buffer to a raw or .npy file instead of printing it; may be repeated
    #[arg(long, value_name = "NAME=FILE", value_parser = destination)]
    save: Vec<(String, PathBuf)>,
    /// Print JSON Lines with name, type, values, and what they require if anything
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
struct BufferRecord<'a> {
    name: &'a str,
    #[serde(rename = "type")]
    ty: String,
    values: Values<'a>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    requires: &'a [String],
}

#[derive(Serialize)]
struct ReturnedRecord {
    r0: u32,
    r1: u32,
    buffers: Vec<PassedRecord>,
    output: String,
}

#[derive(Serialize)]
struct PassedRecord {
    argument: usize,
    address: u64,
    hex: String,
}

/// JSON has no infinities and no NaN, so those are strings.
struct Values<'a>(&'a Buffer);

impl Serialize for Values<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.values().map(|text| {
            text.parse().map_or(serde_json::Value::String(text), serde_json::Value::Number)
        }))
    }
}

impl Buffers {
    /// Applies `--save`, and makes sure that no buffer's file replaces an input or another buffer.
    pub fn direct(&self, run: &mut Run) -> Result<(), Failure> {
        for (name, path) in &self.save {
            let refused =
                |error| Failure::usage(format_args!("--save: {error}")).with_help_of(&error);
            run.set_destination(name, path).map_err(refused)?;
        }
        let mut taken: Vec<PathBuf> = Vec::new();
        for path in run.destinations() {
            let whole = path.canonicalize().or_else(|_| std::path::absolute(path));
            let whole = whole.unwrap_or(path.to_owned());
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

    pub fn save_all(&self, outcome: &Outcome) -> Result<(), Failure> {
        for buffer in &outcome.buffers {
            let Some(path) = &buffer.destination else { continue };
            let is_npy = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("npy"));
            Output::to(path).write(|out| {
                if is_npy { buffer.write_npy(out) } else { out.write_all(&buffer.bytes) }
            })?;
        }
        Ok(())
    }

    /// Prints the buffers that have changed and are not saved.
    pub fn print_all(&self, out: &mut Sink, outcome: &Outcome) -> io::Result<()> {
        self.print_text(out, &String::from_utf8_lossy(&outcome.stdout))?;
        let is_shown = |it: &&Buffer| !self.quiet && it.destination.is_none() && it.is_changed;
        outcome
            .buffers
            .iter()
            .filter(is_shown)
            .try_for_each(|it| self.print(out, it, &outcome.requires))
    }

    /// Prints what a function has returned. In JSON its `output` is a field of that record.
    pub fn print_returned(
        &self,
        out: &mut Sink,
        returned: &Returned,
        output: &[u8],
    ) -> io::Result<()> {
        let [r0, r1] = [0, 32].map(|shift| (returned.result >> shift) as u32);
        let buffers = returned.buffers.iter().map(|it| PassedRecord {
            argument: it.argument,
            address: it.address,
            hex: it.bytes.iter().map(|byte| format!("{byte:02x}")).collect(),
        });
        let buffers: Vec<_> = buffers.collect();
        if self.json {
            let output = String::from_utf8_lossy(output).into_owned();
            return write_json_line(out, &ReturnedRecord { r0, r1, buffers, output });
        }
        for (name, value) in [("r0", r0), ("r1", r1)] {
            writeln!(out, "{name} = {} ({value:#x})", value as i32)?;
        }
        buffers.iter().try_for_each(|it| {
            writeln!(out, "argument {} at {:#x}: {}", it.argument, it.address, it.hex)
        })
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

    fn print(&self, out: &mut Sink, buffer: &Buffer, requires: &[String]) -> io::Result<()> {
        let name = &buffer.name;
        if self.json {
            return write_json_line(
                out,
                &BufferRecord { name, ty: buffer.type_name(), values: Values(buffer), requires },
            );
        }
        let mut values = buffer.values().enumerate().peekable();
        while let Some(&(index, _)) = values.peek() {
            write!(out, "{}[{index}]:", Escaped(name))?;
            values
                .by_ref()
                .take(VALUES_PER_LINE)
                .try_for_each(|(_, value)| write!(out, " {value}"))?;
            writeln!(out)?;
        }
        Ok(())
    }
}
