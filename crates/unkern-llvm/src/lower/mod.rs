//! Says a linked program in unkern's IR.

mod amdgpu;
mod arithmetic;
mod bfloat;
mod body;
mod calls;
mod carriers;
mod casts;
mod data;
mod fusing;
mod intrinsics;
mod kernel;
mod loader;
mod memory;
mod target;
mod values;

use rustc_hash::FxHashMap;
use unkern_ir::lowering::used_symbols;
use unkern_ir::{self as ir, Checked, Linkage, Module};

use crate::ReadError;
use crate::link::{Item, Linked};
use crate::syntax::{Binding, File, Head, Name, Parsed, Position};
use target::Target;

/// The scalars of one LLVM value, in the order in which they lie in memory.
type Scalars = ir::Values;

/// Builds one function, or the scratch function in which a constant is worked out.
struct Lowerer<'a, 'f> {
    linked: &'a Linked<'a>,
    target: &'a Target,
    /// The index of the file whose names and tokens are in use.
    file: usize,
    code: Checked<'f>,
    values: FxHashMap<Name<'a>, Scalars>,
    /// What debug info calls the variable that a local points to, or holds the value of.
    variables: FxHashMap<Name<'a>, String>,
    /// The instruction that is being lowered.
    at: Position,
    /// The aliases that are being followed.
    aliases: Vec<&'a str>,
    /// What the function's processor makes of `llvm.fmuladd`.
    fusing: fusing::Fusing,
    /// On an AMD GPU, whether the mode's `FP16_OVFL` is set here, if that is known.
    saturates: Option<bool>,
}

impl<'a, 'f> Lowerer<'a, 'f> {
    fn new(
        linked: &'a Linked<'a>,
        target: &'a Target,
        file: usize,
        function: &'f mut ir::Function,
    ) -> Self {
        let code = Checked::new(function, target.pointers);
        let (values, variables) = Default::default();
        Self {
            linked,
            target,
            file,
            code,
            values,
            variables,
            at: 0,
            aliases: Vec::new(),
            fusing: Default::default(),
            saturates: Some(false),
        }
    }

    fn file(&self) -> &'a File<'a> {
        &self.linked.files[self.file]
    }

    fn error(&self, cause: impl ToString) -> ReadError {
        self.file().tokens.error(self.at, cause)
    }

    fn malformed(&self, opcode: &str) -> ReadError {
        self.error(format_args!("these operands do not suit `{opcode}`"))
    }

    /// Fails if an op since the last call had the wrong types.
    fn check(&mut self) -> Parsed<()> {
        self.code.check().map_err(|cause| self.error(cause))
    }
}

fn linkage(binding: Binding) -> Linkage {
    match binding {
        Binding::Declared | Binding::DeclaredWeak => Linkage::Imported,
        Binding::Internal | Binding::Available => Linkage::Internal,
        Binding::Weak | Binding::Strong => Linkage::Exported,
    }
}

fn binding(head: &Head) -> ir::Binding {
    ir::Binding {
        is_weak: matches!(head.binding, Binding::Weak | Binding::DeclaredWeak),
        is_thread_local: head.is_thread_local,
        alias_of: None,
    }
}

/// Also says whether the module for a run, which `is_strict` asks for, would be another.
pub fn module<'a>(
    linked: &'a Linked<'a>,
    gpu: Option<unkern_amdgpu::Target>,
    is_strict: bool,
) -> Parsed<(Module, bool)> {
    let target = Target::of(linked.files, gpu, is_strict)?;
    // Whoever names a processor will look for it.
    if let Some(intrinsics) =
        target.intrinsics.as_ref().filter(|_| gpu.is_some() || target.moves_words)
    {
        intrinsics.target();
    }
    let mut module = Module::new(&target.processor, target.pointers);
    module.is_typed = true;
    for symbol in linked.symbols.iter().filter(|symbol| !symbol.name.starts_with("llvm.")) {
        match symbol.item {
            Item::Global(global) if global.is_alias || global.head.section == "llvm.metadata" => {}
            Item::Global(global) => {
                module.globals.push(data::global(linked, &target, symbol, global)?)
            }
            Item::Function(function) if function.blocks.is_empty() => {}
            Item::Function(function) => {
                module.functions.push(body::function(linked, &target, symbol, function)?)
            }
        }
    }
    ir::opencl::add_group_slot(&mut module);
    let hooks = loader::hooks(linked, &target, &mut module)?;
    let mut used = used_symbols(&module);
    used.extend(hooks.iter().map(|it| it.1.clone()));
    module.globals.retain(|it| it.variable.linkage != Linkage::Imported || used.contains(&it.name));
    for symbol in linked.symbols.iter().filter(|symbol| used.contains(&symbol.name)) {
        match symbol.item {
            Item::Function(it) if it.blocks.is_empty() => {
                module.functions.push(body::function(linked, &target, symbol, it)?)
            }
            _ => {}
        }
    }
    if !target.is_device() {
        loader::add_aliases(linked, &target, &mut module)?;
        loader::check_section_bounds(linked, &mut module);
        loader::check_callers(linked, &target, &mut module);
    }
    loader::add_hooks(linked, &target, &mut module, hooks);
    amdgpu::finish(linked, &target, &mut module);
    ir::verify(&module).map_err(|error| {
        let symbol = linked.symbols.iter().find(|symbol| symbol.name == error.name);
        let (file, at) = symbol.map_or((0, 0), |symbol| (symbol.file, symbol.item.head().at));
        linked.files[file].tokens.error(at, format_args!("this is not valid: {}", error.cause))
    })?;
    Ok((module, target.intrinsics.is_some_and(|it| it.has_strict_form())))
}
