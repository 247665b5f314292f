//! `unkern list`: what a file holds.

use std::io::{self, Write};
use std::path::PathBuf;

use rayon::prelude::*;
use serde::Serialize;
use unkern::Module;
use unkern::container::{AddressSpace, Argument, Demangled, Kernel};

use super::failure::{Failure, Status};
use super::input::Input;
use super::output::Output;
use super::select::{Breadth, Selection};
use super::text::{Escaped, write_json_line};

/// List kernels, with their arguments and their use of registers and memory
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  unkern list examples/saxpy.hsaco\n  unkern list examples/reduction.hsaco --kernel 'reduce*' --json"
)]
pub struct List {
    /// A code object, library or listing, or - for standard input
    file: PathBuf,
    #[command(flatten)]
    selection: Selection,
    /// Print JSON Lines, one object for each kernel
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    output: Output,
}

/// What only the metadata knows is `null` for a kernel that has none.
#[derive(Serialize)]
struct KernelRecord<'a> {
    name: &'a str,
    /// The C++ signature, if the name is mangled.
    demangled: Option<String>,
    #[serde(skip)]
    shown_name: String,
    code_object: usize,
    arch: &'a str,
    /// `arch` with its feature settings.
    target: String,
    code_object_version: u16,
    wave_size: u32,
    code_bytes: u64,
    sgprs: Option<u32>,
    vgprs: Option<u32>,
    agprs: Option<u32>,
    local_bytes: u32,
    private_bytes: u32,
    reqd_work_group_size: Option<[u32; 3]>,
    /// Without the hidden ones.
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
    offset: u32,
    size: u32,
}

impl List {
    pub fn run(&self) -> Result<Status, Failure> {
        let input = Input::read(&self.file)?;
        if input.is_spirv() {
            return super::spirv::list(&input, &self.selection, self.json, &self.output);
        }
        let modules = self.selection.modules_across(&input, Breadth::Supported)?;
        let is_one_of_many = input.contents()?.target_ids().len() > 1;
        let print = |module: &Module| {
            let kernels = self.selection.kernels(module);
            let records: Vec<_> = kernels.map(|kernel| KernelRecord::new(module, kernel)).collect();
            let mut text = Vec::new();
            if self.json {
                records.iter().try_for_each(|record| write_json_line(&mut text, record))?;
            } else if !records.is_empty() || !self.selection.names_kernels() {
                if is_one_of_many {
                    write!(text, "object {}: ", module.index)?;
                }
                write_table(&mut text, module, &records)?;
            }
            Ok::<_, io::Error>(text)
        };
        self.output.write(&input, |out| {
            modules.chunks(32).try_for_each(|modules| {
                let texts: Vec<_> = match modules {
                    [module] => vec![print(module)],
                    _ => modules.par_iter().map(print).collect(),
                };
                texts.into_iter().try_for_each(|text| out.write_all(&text?))
            })
        })?;
        Ok(Status::Done)
    }
}

impl<'a> KernelRecord<'a> {
    fn new(module: &Module, kernel: &'a Kernel) -> Self {
        let metadata = kernel.metadata.as_ref();
        let demangled = Demangled::new(&kernel.name);
        Self {
            name: &kernel.name,
            shown_name: demangled.as_ref().map_or(&*kernel.name, Demangled::qualified_name).into(),
            demangled: demangled.map(|name| name.signature),
            code_object: module.index,
            target: module.target_id(),
            arch: module.target.name(),
            code_object_version: module.object.version,
            wave_size: kernel.descriptor.wave_size(),
            code_bytes: kernel.size,
            sgprs: metadata.map(|metadata| metadata.sgpr_count),
            vgprs: metadata.map(|metadata| metadata.vgpr_count),
            agprs: metadata.map(|metadata| metadata.agpr_count),
            local_bytes: kernel.descriptor.group_segment_size,
            private_bytes: kernel.descriptor.private_segment_size,
            reqd_work_group_size: metadata.and_then(|metadata| metadata.reqd_workgroup_size),
            arguments: module.object.arguments(kernel).map(|arguments| {
                arguments
                    .into_iter()
                    .filter(|argument| argument.hidden().is_none())
                    .map(ArgumentRecord::new)
                    .collect()
            }),
        }
    }

    fn signature(&self) -> String {
        let Some(arguments) = &self.arguments else { return self.shown_name.clone() };
        let arguments: Vec<_> = arguments.iter().map(ArgumentRecord::declaration).collect();
        format!("{}({})", self.shown_name, arguments.join(", "))
    }
}

impl ArgumentRecord {
    fn new(argument: Argument) -> Self {
        let qualifiers = [
            ("const", argument.is_const),
            ("volatile", argument.is_volatile),
            ("restrict", argument.is_restrict),
        ];
        Self {
            name: argument.name,
            type_name: argument.type_name,
            kind: argument.kind.name(),
            address_space: argument.address_space.map(AddressSpace::name),
            qualifiers: qualifiers
                .into_iter()
                .filter_map(|(name, present)| present.then_some(name))
                .collect(),
            offset: argument.offset,
            size: argument.size,
        }
    }

    fn declaration(&self) -> String {
        let size = format!("<{} bytes>", self.size);
        let type_name = self.type_name.as_deref().unwrap_or(if self.address_space.is_some() {
            "void*"
        } else {
            &size
        });
        let (after, before): (Vec<&str>, Vec<&str>) =
            self.qualifiers.iter().partition(|&&word| word == "restrict");
        let words = self
            .address_space
            .into_iter()
            .chain(before)
            .chain([type_name])
            .chain(after)
            .chain(self.name.as_deref());
        words.collect::<Vec<_>>().join(" ")
    }
}

fn write_table(out: &mut Vec<u8>, module: &Module, records: &[KernelRecord]) -> io::Result<()> {
    let object = &module.object;
    let linkage = if object.relocatable { " (relocatable)" } else { "" };
    let (count, plural) = (object.kernels.len(), if object.kernels.len() == 1 { "" } else { "s" });
    writeln!(
        out,
        "{}, code object v{}{linkage}, {count} kernel{plural}",
        module.target_id(),
        object.version
    )?;
    if count > 0 {
        writeln!(out, "WAVE  SGPRS  VGPRS   LOCAL  PRIVATE     CODE  KERNEL")?;
    }
    let known = |count: Option<u32>| count.map_or("?".to_owned(), |count| count.to_string());
    for record in records {
        writeln!(
            out,
            "{:>4}  {:>5}  {:>5}  {:>6}  {:>7}  {:>7}  {}",
            record.wave_size,
            known(record.sgprs),
            known(record.vgprs),
            record.local_bytes,
            record.private_bytes,
            record.code_bytes,
            Escaped(&record.signature()),
        )?;
    }
    Ok(())
}
