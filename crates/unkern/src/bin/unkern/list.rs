//! `unkern list`: what a file holds.

use std::io::{self, Write};
use std::path::PathBuf;

use rayon::prelude::*;
use serde::Serialize;

use crate::failure::{Failure, Status};
use crate::input::Input;
use crate::output::Output;
use crate::select::Select;
use crate::terminal::write_json_line;
use unkern::spirv::Interface;
use unkern::text::{Escaped, counted};
use unkern::{Format, Function, Module, Parameter, Resources, Target, Unit};

/// List kernels, with their arguments and their use of registers and memory
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  unkern list examples/saxpy.hsaco\n  unkern list examples/reduction.hsaco --kernel 'reduce*' --json"
)]
pub struct List {
    /// A code object, library, listing, Hexagon code, SPIR-V, LLVM IR or IR text, or - for standard input
    file: PathBuf,
    #[command(flatten)]
    select: Select,
    /// Print JSON Lines, one object for each kernel, or for each function of a program
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    reading: crate::input::Reading,
}

/// What the input does not say is `null`.
#[derive(Serialize)]
struct KernelRecord<'a> {
    name: &'a str,
    /// The C++ signature, if the name is mangled.
    demangled: Option<String>,
    code_object: Option<usize>,
    arch: &'a str,
    /// `arch` with its feature settings.
    target: &'a str,
    code_object_version: Option<u16>,
    #[serde(flatten)]
    resources: Resources,
    arguments: Option<Vec<Parameter>>,
}

/// A function of a program in machine code.
#[derive(Serialize)]
struct PlacedRecord<'a> {
    name: &'a str,
    demangled: Option<String>,
    arch: &'a str,
    address: Option<u64>,
    section: &'a str,
    code_bytes: Option<u64>,
    has_symbol: bool,
}

/// A heading, and the functions that stand under it.
struct Table<'a> {
    target: &'a Target,
    rows: Vec<(&'a Unit<'a>, Function<'a>)>,
}

impl List {
    pub fn run(&self) -> Result<Status, Failure> {
        let options = self.reading.options(&self.select);
        let input = Input::read_whole(&self.file, &[], &options)?;
        let file = input.open(options)?;
        let (selection, failure) = (self.select.selection(), |error| input.error(error));
        if file.format() == Format::Spirv {
            let interface = file.interface(&selection).map_err(failure)?;
            return self
                .output
                .write(|out| self.write_interface(out, &interface))
                .map(|()| Status::Done);
        }
        let mut modules = file.modules(&selection).map_err(failure)?;
        file.unsupported(&selection).iter().for_each(|warning| input.remark("warning", warning));
        modules.retain(|module| !module.units.is_empty() || self.select.patterns.is_empty());
        // IR text has a module for each kernel.
        let go_together = |a: &Module, b: &Module| a.target.has_kernels && a.target == b.target;
        let tables = modules.chunk_by(go_together).map(Table::of).collect::<Result<Vec<_>, _>>();
        let tables = tables.map_err(failure)?;
        let print = |table: &Table| {
            let mut text = Vec::new();
            match self.json {
                true => table.write_json(&mut text),
                false => table.write(&mut text, file.code_object_count() > 1),
            }
            .map(|()| text)
        };
        self.output.write(|out| {
            tables.chunks(32).try_for_each(|tables| {
                let texts: Vec<_> = match tables {
                    [table] => vec![print(table)],
                    _ => tables.par_iter().map(print).collect(),
                };
                texts.into_iter().try_for_each(|text| out.write_all(&text?))
            })
        })?;
        Ok(Status::Done)
    }

    fn write_interface(&self, out: &mut impl Write, interface: &Interface) -> io::Result<()> {
        let Interface { version, functions, entry_points, .. } = interface;
        if self.json {
            return entry_points.iter().try_for_each(|entry| write_json_line(out, entry));
        }
        writeln!(
            out,
            "SPIR-V {version}, entry points: {}, functions: {functions}",
            entry_points.len()
        )?;
        for entry in entry_points {
            write!(out, "\n{}: {}", Escaped(&entry.name), entry.execution_model)?;
            match entry.reqd_work_group_size.as_deref() {
                Some([x, y, z]) => writeln!(out, ", work-group {x}x{y}x{z}")?,
                _ => writeln!(out)?,
            }
            for it in &entry.arguments {
                let words = [it.storage_class.as_deref(), Some(&it.type_name), it.name.as_deref()];
                let words: Vec<&str> = words.into_iter().flatten().collect();
                write!(out, "  {}", Escaped(&words.join(" ")))?;
                match it.binding {
                    Some(binding) => {
                        writeln!(out, " (set {}, binding {binding})", it.set.unwrap_or(0))?
                    }
                    None => writeln!(out)?,
                }
            }
        }
        Ok(())
    }
}

impl<'a> Table<'a> {
    fn of(modules: &'a [Module]) -> Result<Self, unkern::Error> {
        let mut rows = Vec::new();
        for unit in modules.iter().flat_map(|module| &module.units) {
            rows.extend(unit.definitions()?.into_iter().map(|function| (unit, function)));
        }
        Ok(Self { target: &modules[0].target, rows })
    }

    fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        self.rows.iter().try_for_each(|&(unit, function)| {
            let Function { name, address, section, code_bytes, has_symbol, .. } = function;
            if unit.is_kernel() || address.is_none() {
                return write_json_line(out, &KernelRecord::new(unit, name));
            }
            let (demangled, arch, section) =
                (function.demangled(), unit.arch(), section.unwrap_or(""));
            write_json_line(
                out,
                &PlacedRecord { name, demangled, arch, address, section, code_bytes, has_symbol },
            )
        })
    }

    fn write(&self, out: &mut impl Write, is_one_of_many: bool) -> io::Result<()> {
        let Target { code_object, description, has_kernels, .. } = self.target;
        code_object
            .iter()
            .filter(|_| is_one_of_many)
            .try_for_each(|it| write!(out, "object {it}: "))?;
        let count = counted(self.rows.len(), if *has_kernels { "kernel" } else { "function" });
        writeln!(out, "{}, {count}", Escaped(description))?;
        match (self.rows.iter().any(|it| it.1.code_bytes.is_some()), has_kernels) {
            (true, true) => writeln!(out, "WAVE  SGPRS  VGPRS   LOCAL  PRIVATE     CODE  KERNEL")?,
            (true, false) => writeln!(out, "   ADDRESS     CODE  FUNCTION")?,
            _ => {}
        }
        self.rows.iter().try_for_each(|(unit, function)| {
            match (function.address, function.code_bytes) {
                _ if unit.is_kernel() => write_kernel(out, unit),
                (Some(address), Some(size)) => {
                    let name = function.demangled().unwrap_or_else(|| function.name.to_owned());
                    writeln!(out, "{address:>#10x}  {size:>7}  {}", Escaped(&name))
                }
                _ => writeln!(out, "  {}", Escaped(function.name)),
            }
        })
    }
}

fn write_kernel(out: &mut impl Write, unit: &Unit) -> io::Result<()> {
    let it = unit.resources();
    if let Some(code_bytes) = it.code_bytes {
        let [wave, sgprs, vgprs, local, private] =
            [it.wave_size, it.sgprs, it.vgprs, it.local_bytes, it.private_bytes]
                .map(|count| count.map_or("?".to_owned(), |count| count.to_string()));
        write!(
            out,
            "{wave:>4}  {sgprs:>5}  {vgprs:>5}  {local:>6}  {private:>7}  {code_bytes:>7}"
        )?;
    }
    writeln!(out, "  {}", Escaped(&unit.signature()))
}

impl<'a> KernelRecord<'a> {
    fn new(unit: &'a Unit, name: &'a str) -> Self {
        Self {
            name,
            demangled: unit.demangled().filter(|_| unit.is_kernel()),
            code_object: unit.code_object(),
            arch: unit.arch(),
            target: &unit.target().id,
            code_object_version: unit.target().code_object_version,
            resources: unit.resources(),
            arguments: unit.parameters(),
        }
    }
}
