//! SPIR-V on the command line: reading modules and logs, and listing entry points.

use std::io::Write;

use serde::Serialize;
use unkern_mutate::{Context, Log, ModuleError, Rules, Uniform};
use unkern_spirv::{EntryPoint, Id, Module, decoration, grammar, op};

use super::failure::Failure;
use super::input::Input;
use super::output::Output;
use super::terminal::write_json_line;
use crate::Selection;
use crate::file::read_spirv;
use crate::text::Escaped;

const LOCAL_SIZE: u32 = 17;
const MAX_TYPE_DEPTH: u32 = 8;

impl Input {
    pub fn spirv(&self) -> Result<Module, Failure> {
        read_spirv(&self.bytes).map_err(|error| self.error(error))
    }

    pub fn log(&self) -> Result<Log, Failure> {
        Log::parse(&crate::text::decode(&self.bytes)).map_err(|error| self.failure(error))
    }

    /// This module, ready for transformations, with the uniforms that the file `facts` gave.
    pub fn context(
        &self,
        rules: Rules,
        uniforms: &[Uniform],
        facts: &Input,
    ) -> Result<Context, Failure> {
        Context::under(rules, self.spirv()?, uniforms).map_err(|error| match error {
            ModuleError::Uniform { .. } => facts.failure(error),
            _ => self.failure(error),
        })
    }
}

#[derive(Serialize)]
struct EntryRecord {
    name: String,
    arch: &'static str,
    spirv_version: String,
    execution_model: String,
    reqd_work_group_size: Option<Vec<u32>>,
    /// A kernel's parameters, or a shader's interface and the module's resources.
    arguments: Vec<VariableRecord>,
}

#[derive(Serialize)]
struct VariableRecord {
    name: Option<String>,
    #[serde(rename = "type")]
    type_name: String,
    storage_class: Option<String>,
    set: Option<u32>,
    binding: Option<u32>,
}

pub fn list(
    input: &Input,
    selection: &Selection,
    json: bool,
    output: &Output,
) -> Result<(), Failure> {
    let module = input.spirv()?;
    let entries = module.entry_points().into_iter().filter(|entry| selection.admits(&entry.name));
    let records: Vec<_> = entries.map(|entry| entry_record(&module, entry)).collect();
    if records.is_empty() && selection.names_kernels() {
        return Err(input.failure("no entry point matches --kernel"));
    }
    output.write(|out| {
        if json {
            return records.iter().try_for_each(|record| write_json_line(out, record));
        }
        let functions = module.with_opcode(op::Function).count();
        writeln!(
            out,
            "SPIR-V {}, entry points: {}, functions: {functions}",
            module.version(),
            records.len()
        )?;
        for record in &records {
            write!(out, "\n{}: {}", Escaped(&record.name), record.execution_model)?;
            match record.reqd_work_group_size.as_deref() {
                Some([x, y, z]) => writeln!(out, ", work-group {x}x{y}x{z}")?,
                _ => writeln!(out)?,
            }
            for it in &record.arguments {
                let words = [it.storage_class.as_deref(), Some(&it.type_name), it.name.as_deref()];
                write!(
                    out,
                    "  {}",
                    Escaped(&words.into_iter().flatten().collect::<Vec<_>>().join(" "))
                )?;
                match it.binding {
                    Some(binding) => {
                        writeln!(out, " (set {}, binding {binding})", it.set.unwrap_or(0))?
                    }
                    None => writeln!(out)?,
                }
            }
        }
        Ok(())
    })
}

fn entry_record(module: &Module, entry: EntryPoint) -> EntryRecord {
    let decorated = |id: Id, decoration| module.decoration(id, decoration)?.first().copied();
    let mut ids: Vec<Id> =
        module.parameters(module.node(entry.function)).iter().map(|&it| module[it].id).collect();
    if module.is_shader() {
        // Before SPIR-V 1.4 the interface leaves out the resources.
        let variables = module.with_opcode(op::Variable).map(|node| module[node].id);
        let is_resource =
            |id| !module.is_at_least(4) && decorated(id, decoration::BINDING).is_some();
        ids.extend(variables.filter(|&id| entry.interface.contains(&id) || is_resource(id)));
    }
    let variable = |id: Id| {
        let pointer = module.pointer(module.type_of(id));
        let is_object = module.def(id).op == op::Variable;
        VariableRecord {
            name: module.name(id).filter(|name| !name.is_empty()),
            type_name: type_name(
                module,
                pointer.filter(|_| is_object).map_or(module.type_of(id), |it| it.1),
                0,
            ),
            storage_class: pointer.map(|it| grammar::enumerant("StorageClass", it.0)),
            set: decorated(id, decoration::DESCRIPTOR_SET),
            binding: decorated(id, decoration::BINDING),
        }
    };
    let mut modes = module.with_opcode(op::ExecutionMode).map(|node| &module[node]);
    let size = modes.find(|mode| mode.args.starts_with(&[entry.function, LOCAL_SIZE]));
    EntryRecord {
        arch: "spirv",
        spirv_version: module.version(),
        execution_model: grammar::enumerant("ExecutionModel", entry.model),
        reqd_work_group_size: size.map(|mode| mode.args_from(2).to_vec()),
        arguments: ids.into_iter().map(variable).collect(),
        name: entry.name,
    }
}

fn type_name(module: &Module, id: Id, depth: u32) -> String {
    let ty = module.def(id);
    let part = |at| type_name(module, ty.arg(at), depth + 1);
    match ty.op {
        _ if depth > MAX_TYPE_DEPTH => format!("%{id}"),
        op::TypeInt => format!("{}{}", if ty.arg(1) == 0 { 'u' } else { 'i' }, ty.arg(0)),
        op::TypeFloat => format!("f{}", ty.arg(0)),
        op::TypeVector | op::TypeMatrix => format!("{}x{}", part(0), ty.arg(1)),
        op::TypeArray | op::TypeRuntimeArray => {
            format!(
                "{}[{}]",
                part(0),
                module.part_count(id).map(|it| it.to_string()).unwrap_or_default()
            )
        }
        op::TypePointer => format!("{}*", part(1)),
        op::TypeStruct => module.name(id).unwrap_or_else(|| format!("%{id}")),
        _ => grammar::instruction(ty.op)
            .map_or("?", |it| it.name)
            .trim_start_matches("OpType")
            .to_lowercase(),
    }
}
