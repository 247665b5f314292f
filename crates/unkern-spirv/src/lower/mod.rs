//! Says a module of OpenCL kernels in unkern's IR. A vector, array or struct becomes a list of
//! scalars, and only the functions that a kernel can reach are read.

mod amdgpu;
mod arithmetic;
mod body;
mod calls;
mod composites;
mod data;
mod images;
mod kernel;
mod memory;
mod signs;
mod synchronisation;
mod types;
mod values;

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_amdgpu::Target;
use unkern_amdgpu::intrinsics::Intrinsics;
use unkern_ir::lowering::used_symbols;
use unkern_ir::{self as ir, Checked, PointerWidths, Values};

use crate::{Id, Module, Node, ReadError, decoration, grammar, op, storage};
use types::TypeLayout;

const KERNEL_MODEL: u32 = 6;
const PHYSICAL_32: u32 = 1;
const MALFORMED: &str = "the operands do not suit the opcode";

#[derive(Debug, thiserror::Error)]
pub enum LowerError {
    /// It holds the shader's execution model, such as `Fragment`.
    #[error("this is a {0} shader, and not an OpenCL kernel")]
    Shader(String),
    #[error("the module has no entry point")]
    NoEntryPoint,
    #[error(transparent)]
    Invalid(#[from] ReadError),
}

/// The error is a cause. Its place is the instruction that the [`Lowerer`] is at.
type Lowered<T> = Result<T, String>;

/// What all functions of a module share.
struct ModuleLowering<'a> {
    module: &'a Module,
    pointers: PointerWidths,
    types: FxHashMap<Id, TypeLayout>,
    /// The IR's name for each function and global variable.
    symbols: FxHashMap<Id, String>,
    /// The one name of all local arrays whose size the launch gives.
    dynamic_local: Option<String>,
    intrinsics: Intrinsics,
}

/// Builds one function, or the scratch function in which constants are worked out.
struct Lowerer<'a, 'f> {
    program: &'a ModuleLowering<'a>,
    module: &'a Module,
    code: Checked<'f>,
    values: FxHashMap<Id, Values>,
    /// What debug information calls the variable that an id points to, or holds the value of.
    names: FxHashMap<Id, String>,
    at: Node,
    /// How many constants are being worked out.
    depth: u32,
    callees: Vec<Id>,
}

impl Module {
    /// The module's kernels, with the functions and data that they use. They have passed the verifier.
    pub fn lower(&self) -> Result<ir::Module, LowerError> {
        self.lower_for(None, false).map(|it| it.0)
    }

    /// The same, with the GPU for which AMD's intrinsics are read. Also says whether the module for a
    /// run, which `is_strict` asks for, would be another.
    pub fn lower_for(
        &self,
        gpu: Option<Target>,
        is_strict: bool,
    ) -> Result<(ir::Module, bool), LowerError> {
        let (kernels, shaders): (Vec<_>, Vec<_>) =
            self.entry_points().into_iter().partition(|entry| entry.model == KERNEL_MODEL);
        if kernels.is_empty() {
            let model = shaders.first().ok_or(LowerError::NoEntryPoint)?.model;
            return Err(LowerError::Shader(grammar::enumerant("ExecutionModel", model)));
        }
        let names = kernels.iter().map(|entry| entry.name.clone()).collect();
        let program = ModuleLowering::new(self, names, Intrinsics::portable(gpu, is_strict));
        if gpu.is_some() {
            program.intrinsics.target();
        }
        let is_narrow = program.pointers.0[0] == 32;
        let mut module =
            ir::Module::new(if is_narrow { "spirv32" } else { "spirv64" }, program.pointers);
        module.is_typed = true;
        let mut callees = Vec::new();
        for entry in &kernels {
            let mut function = ir::Function::new(&entry.name);
            callees.extend(program.build(&mut function, entry.node, |it| it.kernel(entry))?);
            module.functions.push(function);
        }
        let mut seen = FxHashSet::default();
        while let Some(id) = callees.pop() {
            if seen.insert(id) {
                let (node, mut function) =
                    (self.node(id), ir::Function::new(&program.symbols[&id]));
                callees.extend(program.build(&mut function, node, |it| it.function(node))?);
                module.functions.push(function);
            }
        }
        let used = used_symbols(&module);
        module.globals = program.globals(&used)?;
        module.functions.extend(used.contains(calls::PRINTF).then(|| program.printf()));
        ir::opencl::add_group_slot(&mut module);
        if let Some(name) = program.dynamic_local.as_ref().filter(|it| used.contains(*it)) {
            program.intrinsics.size_dynamic_local(&mut module, name);
        }
        // HIP's groups all have one size.
        program.intrinsics.finish(&mut module, false, Some(5));
        ir::verify(&module).map_err(|error| {
            let kernel = kernels.iter().find(|it| it.name == error.name).map(|it| it.function);
            let other = || program.symbols.iter().find(|it| *it.1 == error.name).map(|it| *it.0);
            let node = self.node(kernel.or_else(other).unwrap_or(0));
            self.fault(node, &format!("this is not valid: {}", error.cause))
        })?;
        Ok((module, program.intrinsics.has_strict_form()))
    }

    /// Names the instruction as `disasm` shows it.
    fn fault(&self, node: Node, cause: &str) -> ReadError {
        let result =
            if self[node].id == 0 { String::new() } else { format!("%{} = ", self[node].id) };
        let cause = format!("{result}{}: {cause}", opcode_name(self[node].op));
        ReadError { offset: self.offset_of(node), cause }
    }
}

fn opcode_name(opcode: u16) -> String {
    grammar::instruction(opcode).map_or_else(|| format!("opcode {opcode}"), |it| it.name.to_owned())
}

impl<'a> ModuleLowering<'a> {
    fn new(module: &'a Module, mut taken: FxHashSet<String>, intrinsics: Intrinsics) -> Self {
        let is_narrow =
            module.with_opcode(op::MemoryModel).any(|it| module[it].arg(0) == PHYSICAL_32);
        let pointers = PointerWidths([if is_narrow { 32 } else { 64 }; 5]);
        let (types, symbols) = Default::default();
        let mut program =
            Self { module, pointers, types, symbols, dynamic_local: None, intrinsics };
        taken.extend([calls::PRINTF, ir::opencl::GROUP_SLOT].map(str::to_owned));
        let variables = module.with_opcode(op::Variable).filter(|&it| module.is_global(it));
        for it in variables.chain(module.with_opcode(op::Function)).map(|node| &module[node]) {
            let unnamed = match (it.op, it.arg(0)) {
                (op::Function, _) => "function",
                (_, storage::WORKGROUP) => "shared",
                _ => "table",
            };
            let name = program.linkage(it.id).map(|it| it.0).or_else(|| module.name(it.id));
            let mut name = name.filter(|it| !it.is_empty()).unwrap_or(unnamed.to_owned());
            while !taken.insert(name.clone()) {
                name = format!("{name}.{}", it.id);
            }
            if program.is_dynamic_local(it) {
                name = program.dynamic_local.get_or_insert(name).clone();
            }
            program.symbols.insert(it.id, name);
        }
        program.lay_out_types();
        program
    }

    /// The name by which other modules know an id, and whether one of them defines it.
    fn linkage(&self, id: Id) -> Option<(String, bool)> {
        const IMPORT: u32 = 1;
        let (&kind, name) = self.module.decoration(id, decoration::LINKAGE)?.split_last()?;
        let name = crate::instruction::string_bytes(name);
        Some((String::from_utf8_lossy(&name).into_owned(), kind == IMPORT))
    }

    /// Runs `work` on a function, starting `at` an instruction. Gives the functions that it calls.
    fn build(
        &self,
        function: &mut ir::Function,
        at: Node,
        work: impl FnOnce(&mut Lowerer) -> Lowered<()>,
    ) -> Result<Vec<Id>, ReadError> {
        let (module, code) = (self.module, Checked::new(function, self.pointers));
        let (values, names, callees) = Default::default();
        let mut lowerer =
            Lowerer { program: self, module, code, values, names, at, depth: 0, callees };
        match work(&mut lowerer).and_then(|()| lowerer.code.check()) {
            Ok(()) => Ok(lowerer.callees),
            Err(cause) => Err(module.fault(lowerer.at, &cause)),
        }
    }
}
