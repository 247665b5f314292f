//! `unkern list`: what a file holds.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use rayon::prelude::*;
use serde::Serialize;

use super::failure::{Failure, Status};
use super::input::Input;
use super::output::Output;
use super::select::Select;
use super::terminal::{remark, write_json_line};
use crate::describe::signature;
use crate::file::Content;
use crate::objects::Module;
use crate::text::{Escaped, counted, summary};
use crate::{File, Parameter, Selection, Unit};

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
    hexagon: super::hexagon::Options,
}

/// What the input does not say is `null`.
#[derive(Serialize)]
struct Record<'a> {
    name: &'a str,
    /// The C++ signature, if the name is mangled.
    demangled: Option<String>,
    code_object: Option<usize>,
    arch: &'a str,
    /// `arch` with its feature settings.
    target: String,
    code_object_version: Option<u16>,
    wave_size: Option<u32>,
    code_bytes: Option<u64>,
    sgprs: Option<u32>,
    vgprs: Option<u32>,
    agprs: Option<u32>,
    local_bytes: Option<u32>,
    private_bytes: Option<u32>,
    reqd_work_group_size: Option<[u32; 3]>,
    arguments: Option<Vec<ArgumentRecord>>,
}

#[derive(Serialize)]
struct ArgumentRecord {
    name: Option<String>,
    #[serde(rename = "type")]
    type_name: Option<String>,
    kind: &'static str,
    address_space: Option<&'static str>,
    qualifiers: Vec<&'static str>,
    offset: Option<u32>,
    size: u32,
}

impl List {
    pub fn run(&self) -> Result<Status, Failure> {
        let input = self.hexagon.with_parts(Input::read(&self.file)?)?;
        let (file, selection) =
            (self.hexagon.open(&input, &self.select, false)?, self.select.selection());
        match &file.content {
            Content::Hexagon(machine) => {
                super::hexagon::write_functions(&input, machine, self.json, &self.output)?
            }
            Content::Spirv => super::spirv::list(&input, &selection, self.json, &self.output)?,
            Content::Objects(_) => self.list_objects(&input, &file, &selection)?,
            Content::Ir { .. } => {
                let units = file.list(&selection).map_err(|error| input.error(error))?;
                let mut groups =
                    units.chunk_by(|a, b| a.is_kernel() && b.is_kernel() && a.arch() == b.arch());
                self.output.write(|out| {
                    groups.try_for_each(|units| {
                        let count = units.iter().map(|unit| unit.functions().len()).sum();
                        let noun = if units[0].is_kernel() { "kernel" } else { "function" };
                        let (arch, count) = (Escaped(units[0].arch()), counted(count, noun));
                        self.write(out, &format!("{arch}, {count}"), units)
                    })
                })?;
            }
        }
        Ok(Status::Done)
    }

    fn list_objects(
        &self,
        input: &Input,
        file: &File,
        selection: &Selection,
    ) -> Result<(), Failure> {
        let failure = |error| input.error(error);
        let objects = file.objects().map_err(failure)?;
        let modules = file.code_objects(selection).map_err(failure)?;
        let mut left = selection.all_object_indices(objects).map_err(failure)?;
        left.retain(|index| modules.binary_search_by_key(index, |module| module.index).is_err());
        if !left.is_empty() {
            let ids = summary(left.iter().map(|&index| objects.target_ids[index].clone()));
            let cause = format_args!("leaving out the code for {ids}: not supported");
            remark("warning", format_args!("{}: {cause}", input.name));
        }
        let print = |module: &Arc<Module>| {
            let (units, mut text) = (Unit::in_code_object(module, selection), Vec::new());
            if !units.is_empty() || !selection.names_kernels() {
                self.write(&mut text, &heading(module, objects.target_ids.len() > 1), &units)?;
            }
            Ok::<_, io::Error>(text)
        };
        self.output.write(|out| {
            modules.chunks(32).try_for_each(|modules| {
                let texts: Vec<_> = match modules {
                    [module] => vec![print(module)],
                    _ => modules.par_iter().map(print).collect(),
                };
                texts.into_iter().try_for_each(|text| out.write_all(&text?))
            })
        })
    }

    fn write(&self, out: &mut impl Write, heading: &str, units: &[Unit]) -> io::Result<()> {
        if self.json {
            let mut records = units.iter().flat_map(|unit| {
                unit.functions().into_iter().map(move |name| Record::new(unit, name))
            });
            return records.try_for_each(|record| write_json_line(out, &record));
        }
        writeln!(out, "{heading}")?;
        if units.iter().any(|unit| unit.gpu().is_some()) {
            writeln!(out, "WAVE  SGPRS  VGPRS   LOCAL  PRIVATE     CODE  KERNEL")?;
        }
        units.iter().try_for_each(|unit| write_rows(out, unit))
    }
}

fn heading(module: &Module, is_one_of_many: bool) -> String {
    let object = &module.object;
    let number = if is_one_of_many { format!("object {}: ", module.index) } else { String::new() };
    let linkage = if object.relocatable { " (relocatable)" } else { "" };
    let (target, count) = (module.target_id(), counted(object.kernels.len(), "kernel"));
    format!("{number}{target}, code object v{}{linkage}, {count}", object.version)
}

fn write_rows(out: &mut impl Write, unit: &Unit) -> io::Result<()> {
    if !unit.is_kernel() {
        return unit.functions().iter().try_for_each(|name| writeln!(out, "  {}", Escaped(name)));
    }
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
    writeln!(out, "  {}", Escaped(&signature(&unit.short_name(), unit.parameters().as_deref())))
}

impl<'a> Record<'a> {
    fn new(unit: &'a Unit, name: &'a str) -> Self {
        let (resources, module) = (unit.resources(), unit.gpu().map(|(module, _)| module));
        let argument = |it: Parameter| {
            let Parameter { name, type_name, address_space, qualifiers, size, kind, offset } = it;
            ArgumentRecord { name, type_name, kind, address_space, qualifiers, offset, size }
        };
        Self {
            name,
            demangled: unit.demangled(),
            code_object: unit.code_object(),
            arch: unit.arch(),
            target: module.map_or_else(|| unit.arch().to_owned(), Module::target_id),
            code_object_version: module.map(|module| module.object.version),
            wave_size: resources.wave_size,
            code_bytes: resources.code_bytes,
            sgprs: resources.sgprs,
            vgprs: resources.vgprs,
            agprs: resources.agprs,
            local_bytes: resources.local_bytes,
            private_bytes: resources.private_bytes,
            reqd_work_group_size: resources.group_size,
            arguments: unit.parameters().map(|all| all.into_iter().map(argument).collect()),
        }
    }
}
