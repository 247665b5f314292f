//! What only IR for AMD GPUs has: its intrinsics, inline assembly, mode and dynamic local memory.

use rustc_hash::FxHashMap;
use unkern_amdgpu as amdgpu;
use unkern_amdgpu::intrinsics::{Call, sets_saturation};
use unkern_ir::{Denormals, Emit, Module, Scope, Type};

use super::memory::scope_of;
use super::target::Target;
use super::{Lowerer, Scalars};
use crate::link::{Item, Linked, Symbol};
use crate::syntax::types::{Ty, TypeKind};
use crate::syntax::{Block, File, Function, Instruction, Operand, Parsed, Typed};

/// The processor that the functions' attributes name, or else the triple, or else the user.
pub fn processor(files: &[File], chosen: Option<amdgpu::Target>) -> Option<amdgpu::Target> {
    let attribute = |key| {
        let defined = files.iter().flat_map(|file| file.functions.iter().map(move |it| (file, it)));
        let mut kernels = defined.filter(|it| it.1.is_kernel);
        kernels.find_map(|(file, kernel)| file.attribute(&kernel.head, key))
    };
    // Since LLVM 23 the triple has the GPU's version, as in `amdgpu9.42`.
    let version = files.iter().find_map(|it| it.triple.split('-').next()?.strip_prefix("amdgpu"));
    let names = version.into_iter().flat_map(|it| {
        [format!("gfx{}", it.replace('.', "")), format!("gfx{}-generic", it.replace('.', "-"))]
    });
    let mut names = attribute("target-cpu").map(str::to_owned).into_iter().chain(names);
    let target = names.find_map(|it| amdgpu::Target::from_name(&it)).or(chosen)?;
    Some(with_features(target, attribute("target-features")))
}

fn with_features(target: amdgpu::Target, features: Option<&str>) -> amdgpu::Target {
    let is_wide = features.is_some_and(|it| it.contains("+wavefrontsize64"));
    target.with_wave_size(if is_wide { 64 } else { 32 })
}

/// Whether the code declares one of AMD's intrinsics that has no counterpart in OpenCL.
pub fn knows_hardware(files: &[File]) -> bool {
    let names = files.iter().flat_map(|it| &it.functions).map(|it| it.head.name);
    let mut names = names.filter_map(|it| it.strip_prefix("llvm.amdgcn."));
    names.any(|it| !it.starts_with("work") && it != "s.barrier")
}

/// HIP's `extern __shared__`, whose size the launch gives. All such arrays start at one place.
fn is_dynamic(symbol: &Symbol) -> bool {
    matches!(symbol.item, Item::Global(it) if it.address_space == 3 && it.value.is_none() && it.ty.size == 0)
}

/// The version of ROCm's code objects that the code is for. Without a flag it is the producer's default,
/// which was 4 until clang 18.
fn code_object_version(files: &[File]) -> Option<u32> {
    files.iter().all(|it| it.triple.contains("amdhsa")).then_some(())?;
    let lists = || files.iter().flat_map(File::short_lists);
    let stated = |list: Vec<String>| match &list[..] {
        [_, name, version] if name.ends_with("_code_object_version") => version.parse().ok(),
        _ => None,
    };
    let default = |list: Vec<String>| {
        let (major, _) = list.first()?.split_once("clang version ")?.1.split_once('.')?;
        Some(if major.parse::<u32>().ok()? < 18 { 4 } else { 5 })
    };
    lists().find_map(stated).map(|it: u32| it / 100).or_else(|| lists().find_map(default))
}

pub fn finish(linked: &Linked, target: &Target, module: &mut Module) {
    let Some(intrinsics) = &target.intrinsics else { return };
    if let Some(dynamic) = linked.symbols.iter().find(|it| is_dynamic(it)) {
        intrinsics.size_dynamic_local(module, &dynamic.name);
    }
    let is_uniform = |file: &File, function: &Function| {
        let key = "uniform-work-group-size";
        let is_named = || file.has_attribute(&function.head, &format!("\"{key}\""));
        file.attribute(&function.head, key).map_or_else(is_named, |it| it == "true")
    };
    let is_partial =
        |file: &File| file.functions.iter().any(|it| it.is_kernel && !is_uniform(file, it));
    intrinsics.finish(
        module,
        linked.files.iter().any(is_partial),
        code_object_version(linked.files),
    );
    let sources = linked.symbols.iter().filter_map(|symbol| match symbol.item {
        Item::Function(it) => Some((&*symbol.name, (&linked.files[symbol.file], it))),
        _ => None,
    });
    let (sources, gpu) = (FxHashMap::from_iter(sources), module.target.clone());
    for function in &mut module.functions {
        let Some(&(file, source)) = sources.get(&*function.name) else { continue };
        let attribute = |key| file.attribute(&source.head, key);
        let mode = |text: Option<&str>| match text.is_some_and(|it| it.contains("preserve-sign")) {
            true => Denormals::Flush,
            false => Denormals::Keep,
        };
        let general = attribute("denormal-fp-math");
        function.floats.single = mode(attribute("denormal-fp-math-f32").or(general));
        function.floats.other = mode(general);
        let own = attribute("target-cpu").and_then(amdgpu::Target::from_name);
        let own = own.map(|it| with_features(it, attribute("target-features")));
        let Some((own, size)) = own.zip(function.wave_size) else { continue };
        if source.is_kernel && (own.name() != gpu || own.wave_size() != size) {
            function.add_gap("it is for another GPU or wave size than the module's first kernel");
        }
    }
}

/// The name of the intrinsic of AMD's that an instruction calls.
fn called<'a>(instruction: &Instruction<'a>) -> Option<&'a str> {
    match instruction.operands.first().filter(|_| instruction.opcode == "call")?.operand {
        Operand::Symbol(name) => name.strip_prefix("llvm.amdgcn."),
        _ => None,
    }
}

/// What an instruction sets `FP16_OVFL` to.
fn saturation(instruction: &Instruction) -> Option<bool> {
    let bits = |index: usize| match instruction.operands.get(index)?.operand {
        Operand::Bits(bits) => Some(bits),
        _ => None,
    };
    (called(instruction)? == "s.setreg" && sets_saturation(bits(1)?)).then_some(bits(2)? & 1 != 0)
}

/// `FP16_OVFL` at the start of each block, where all ways there agree. Empty if nothing sets it.
pub fn saturations(function: &Function) -> Vec<Option<bool>> {
    let set = |block: &Block| block.instructions.iter().rev().find_map(saturation);
    let set = Vec::from_iter(function.blocks.iter().map(set));
    if !function.is_kernel || set.iter().all(Option::is_none) {
        return Vec::new();
    }
    let indices = FxHashMap::from_iter(function.blocks.iter().map(|it| it.name).zip(0_usize..));
    let (mut reaching, mut work) = (vec![[false; 2]; set.len()], vec![(0, false)]);
    while let Some((index, is_set)) = work.pop() {
        if !std::mem::replace(&mut reaching[index][usize::from(is_set)], true) {
            let labels =
                function.blocks[index].instructions.last().into_iter().flat_map(|it| &it.labels);
            let next = labels.filter_map(|it| indices.get(it));
            work.extend(next.map(|&it| (it, set[index].unwrap_or(is_set))));
        }
    }
    reaching.into_iter().map(|[clear, set]| (clear != set).then_some(set)).collect()
}

impl<'a> Lowerer<'a, '_> {
    /// The symbol that stands for all those with this one's address.
    pub fn first_alike(&self, symbol: &'a Symbol<'a>) -> &'a Symbol<'a> {
        let is_shared = self.target.intrinsics.is_some() && is_dynamic(symbol);
        let first = is_shared.then(|| self.linked.symbols.iter().find(|it| is_dynamic(it)));
        first.flatten().unwrap_or(symbol)
    }

    /// Whether an instruction is a fence for the group that the barrier beside it implies.
    pub fn is_implied(&self, all: &[Instruction], at: usize) -> bool {
        let is_fence = |it: &Instruction| it.opcode == "fence";
        let is_barrier = |it: Option<&Instruction>| {
            matches!(it.and_then(called), Some("s.barrier" | "s.barrier.signal" | "s.barrier.wait"))
        };
        let is_other = |it: &&Instruction| !is_fence(it);
        is_fence(&all[at])
            && scope_of(&all[at]) == Scope::Group
            && (is_barrier(all[at..].iter().take(4).find(is_other))
                || is_barrier(all[..at].iter().rev().take(4).find(is_other)))
    }

    /// Follows a change of the mode, and says whether the instruction is one.
    pub fn changes_mode(&mut self, instruction: &Instruction) -> bool {
        let set = saturation(instruction).filter(|_| self.code.function().kernel.is_some());
        set.inspect(|&it| self.saturates = Some(it)).is_some()
    }

    fn operands(&mut self, arguments: &'a [Typed<'a>]) -> Parsed<Vec<Scalars>> {
        let operand = |it: &'a Typed<'a>| match it.operand {
            Operand::Metadata => Ok(Scalars::new()),
            _ => self.scalars(it),
        };
        arguments.iter().map(operand).collect()
    }

    /// `name` follows `llvm.amdgcn.`.
    pub fn amd_intrinsic(
        &mut self,
        name: &str,
        arguments: &'a [Typed<'a>],
        results: &[Type],
    ) -> Parsed<Scalars> {
        let operands = &self.operands(arguments)?[..];
        let is_unknown = name == "is.private" && self.may_be_argument(&operands.concat());
        let call = Call { code: &mut self.code, operands, results, saturates: self.saturates };
        let intrinsics = self.target.intrinsics.as_ref().filter(|_| !is_unknown);
        let made = intrinsics.and_then(|it| it.call(name, call));
        let what = || format!("llvm.amdgcn.{name}");
        Ok(made.unwrap_or_else(|| self.code.unknown(&what(), &operands.concat(), results)))
    }

    /// A function of ROCm's device libraries that the module only declares.
    pub fn device_library(
        &mut self,
        name: &str,
        arguments: &'a [Typed<'a>],
        results: &[Type],
    ) -> Parsed<Option<Scalars>> {
        let Some(intrinsics) = &self.target.intrinsics else { return Ok(None) };
        let operands = &self.operands(arguments)?[..];
        let call = Call { code: &mut self.code, operands, results, saturates: self.saturates };
        Ok(intrinsics.library(name, call))
    }

    pub fn amd_assembly(
        &mut self,
        text: &str,
        constraints: &str,
        arguments: &'a [Typed<'a>],
        returns: &Ty,
    ) -> Parsed<Option<Scalars>> {
        let Some(intrinsics) = &self.target.intrinsics else { return Ok(None) };
        let outputs = match &returns.kind {
            TypeKind::Void => Vec::new(),
            TypeKind::Struct(fields) => fields.iter().map(|it| it.1.scalars as usize).collect(),
            _ => vec![returns.scalars as usize],
        };
        let (operands, results) = (&self.operands(arguments)?[..], &self.types(returns)?[..]);
        let call = Call { code: &mut self.code, operands, results, saturates: self.saturates };
        Ok(intrinsics.assembly(text, constraints, &outputs, call))
    }
}
