//! SPIR-V as it is stored: the entry points of any module, shaders too. Kernels are also [`Unit`](crate::Unit)s.

use serde::Serialize;
use unkern_container::identify;
use unkern_ir as ir;
use unkern_spirv::{Id, LowerError, Module, decoration, grammar, op};

use crate::error::{Error, ErrorKind, Result};
use crate::frontend::ir::IrModule;
use crate::{File, Selection, guard};

const LOCAL_SIZE: u32 = 17;
const LOCAL_SIZE_ID: u32 = 38;
const MAX_TYPE_DEPTH: u32 = 8;

/// What a module offers to its driver.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Interface {
    /// That of SPIR-V, such as `1.5`.
    pub version: String,
    /// How many functions the module has.
    pub functions: usize,
    /// Those that are selected.
    pub entry_points: Vec<EntryPoint>,
}

/// A kernel or a shader. It serialises as the record of `unkern list --json`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct EntryPoint {
    /// What the host calls it.
    pub name: String,
    arch: &'static str,
    spirv_version: String,
    /// Such as `GLCompute` or `Kernel`.
    pub execution_model: String,
    /// The size that its work-groups must have.
    pub reqd_work_group_size: Option<Vec<u32>>,
    /// A kernel's parameters, or a shader's interface and the module's resources.
    pub arguments: Vec<Variable>,
}

/// A parameter, an input, an output or a resource.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Variable {
    /// From the module's debug instructions.
    pub name: Option<String>,
    /// Such as `f32x4`.
    #[serde(rename = "type")]
    pub type_name: String,
    /// Such as `StorageBuffer`.
    pub storage_class: Option<String>,
    /// Its descriptor set.
    pub set: Option<u32>,
    /// Its place in that.
    pub binding: Option<u32>,
}

impl File<'_> {
    /// The selected entry points of a SPIR-V module. It is an error for any other format.
    pub fn interface(&self, selection: &Selection) -> Result<Interface> {
        guard::caught(|| {
            let module = read(self.bytes)?;
            let entries = module.entry_points().into_iter().filter(|it| selection.admits(&it.name));
            let entry_points: Vec<_> = entries.map(|entry| entry_point(&module, entry)).collect();
            if entry_points.is_empty() && selection.names_kernels() {
                return Err(Error::new(ErrorKind::NotFound, "no entry point matches --kernel"));
            }
            let functions = module.with_opcode(op::Function).count();
            Ok(Interface { version: module.version(), functions, entry_points })
        })
    }
}

pub(crate) fn read(bytes: &[u8]) -> Result<Module> {
    if !unkern_spirv::is_spirv(bytes) {
        let what = if bytes.is_empty() { "empty".into() } else { identify(bytes).to_string() };
        let cause = format_args!("this is {what}, not a SPIR-V binary");
        return Err(Error::new(ErrorKind::Unsupported, cause)
            .with_help("glslangValidator -V compiles GLSL, and spirv-as assembles text"));
    }
    Module::read(bytes).map_err(|error| Error::new(ErrorKind::Invalid, error))
}

/// `gpu` is that for which AMD's intrinsics are read.
pub(crate) fn kernels(bytes: &[u8], gpu: Option<unkern_amdgpu::Target>) -> Result<IrModule> {
    ir::work::grant(bytes.len(), ir::work::PER_BYTE);
    let tree = read(bytes)?;
    let lowered = tree.lower_for(gpu, false).and_then(|(module, has_strict_form)| {
        let strict = has_strict_form.then(|| tree.lower_for(gpu, true)).transpose()?;
        Ok(IrModule::new(module).with_strict(strict.map(|it| it.0)))
    });
    lowered.map_err(|error| {
        let (kind, help) = match error {
            LowerError::Shader(_) => {
                (ErrorKind::Unsupported, "SPIRV-Cross turns a shader into GLSL, HLSL or MSL")
            }
            LowerError::NoEntryPoint => {
                (ErrorKind::Unsupported, "spirv-link joins a library to the kernels that use it")
            }
            LowerError::Invalid(_) => (
                ErrorKind::Invalid,
                "`unkern disasm` shows the instructions, and spirv-val checks them",
            ),
        };
        Error::new(kind, error).with_help(help)
    })
}

fn entry_point(module: &Module, entry: unkern_spirv::EntryPoint) -> EntryPoint {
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
        Variable {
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
    let modes =
        [op::ExecutionMode, op::ExecutionModeId].into_iter().flat_map(|it| module.with_opcode(it));
    let mut modes = modes.map(|node| &module[node]).filter(|mode| mode.arg(0) == entry.function);
    let size = modes.find_map(|mode| match mode.arg(1) {
        LOCAL_SIZE => Some(mode.args_from(2).to_vec()),
        LOCAL_SIZE_ID => {
            mode.args_from(2).iter().map(|&id| module.constant(id)?.try_into().ok()).collect()
        }
        _ => None,
    });
    EntryPoint {
        arch: "spirv",
        spirv_version: module.version(),
        execution_model: grammar::enumerant("ExecutionModel", entry.model),
        reqd_work_group_size: size,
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
