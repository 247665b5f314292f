//! Finds the functions and data that a kernel can reach, and the registers that calls pass.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_container::{CodeObject, Kernel, KernelDescriptor, RelocationKind, SectionKind};
use unkern_ir::{FloatMode, Function, Global, Link, Space};

use super::convention::{Conduct, Sgprs};
use super::facts::{Fact, Facts, Half, Note, RETURN_ADDRESS, is_in_offset_table};
use super::mode::Mode;
use super::routine::{Flow, Routine};
use super::variable::{self, EXEC, EXEC_HIGH, FLAT_SCRATCH, SGPR_COUNT, VGPR, Variable};
use super::{LiftError, denormals, launch};
use crate::{Decoder, Feature, Instruction, Target};

/// How often the functions may cover the same code before the input counts as damaged.
const MAX_OVERLAP: u64 = 16;
const MAX_ALIGNMENT: u32 = 256;
/// Firmware that preloads arguments skips so many bytes, which are there for firmware that cannot.
/// All firmware of gfx125x can.
const PRELOAD_PROLOGUE: u64 = 256;

/// The part of a data section that becomes a global.
pub struct Data {
    pub name: String,
    section: usize,
    range: Range<u64>,
}

/// What lies at an address.
#[derive(Clone, Copy)]
pub enum Referent<'a> {
    Function(&'a str),
    /// A global, and the distance from its start.
    Data(&'a Data, i64),
}

pub struct Program<'a> {
    pub object: &'a CodeObject<'a>,
    pub kernel: &'a Kernel,
    pub target: Target,
    /// The kernel comes first.
    pub routines: Vec<Routine>,
    pub data: Vec<Data>,
    pub floats: FloatMode,
    /// That of each callee, by its address.
    pub conduct: FxHashMap<u64, Conduct>,
    /// The mode that `floats` stands for.
    pub plain_mode: Mode,
    /// What every call passes and gets back, starting with the execution bit.
    pub convention: Vec<Variable>,
    /// For each variable, whether any instruction of a callee names it.
    is_used: Vec<bool>,
    callees: FxHashMap<u64, usize>,
    names: FxHashSet<String>,
}

impl<'a> Program<'a> {
    pub fn explore(
        object: &'a CodeObject<'a>,
        kernel: &'a Kernel,
        target: Target,
    ) -> Result<Self, LiftError> {
        let program = Self::explore_with(object, kernel, target, &FxHashMap::default())?;
        let spoiled: FxHashMap<u64, Sgprs> =
            program.conduct.iter().map(|(&callee, conduct)| (callee, conduct.spoiled)).collect();
        let mut calls = program.routines.iter().flat_map(|routine| &routine.kept_across);
        if calls.any(|(callee, kept)| spoiled.get(callee).is_some_and(|it| it & kept != 0)) {
            return Self::explore_with(object, kernel, target, &spoiled);
        }
        Ok(program)
    }

    fn explore_with(
        object: &'a CodeObject<'a>,
        kernel: &'a Kernel,
        target: Target,
        spoiled: &FxHashMap<u64, Sgprs>,
    ) -> Result<Self, LiftError> {
        let preloads = kernel.descriptor.kernarg_preload_length > 0
            && target.has(Feature::KernargPreload)
            && !target.has(Feature::Gfx1250Instructions);
        let skipped = if preloads { PRELOAD_PROLOGUE.min(kernel.size) } else { 0 };
        let code = kernel.address + skipped..kernel.address + kernel.size;
        let mut program = Self {
            object,
            kernel,
            target,
            routines: vec![Routine::new(kernel.name.clone(), true, code)],
            data: Vec::new(),
            floats: FloatMode::default(),
            conduct: FxHashMap::default(),
            plain_mode: Mode::NEAREST,
            convention: Vec::new(),
            is_used: vec![false; variable::COUNT],
            callees: FxHashMap::default(),
            names: [kernel.name.clone()].into_iter().collect(),
        };
        let mut budget =
            MAX_OVERLAP * object.sections.iter().map(|it| it.data.len() as u64).sum::<u64>() / 4;
        let mut next = 0;
        while next < program.routines.len() {
            let facts = if next == 0 {
                launch::facts(kernel, target)
            } else {
                callee_facts(kernel, target)
            };
            let routine = &mut program.routines[next];
            routine.explore(object, Decoder::new(target), facts, spoiled);
            program.conduct.extend((next > 0).then(|| (routine.code.start, Conduct::of(routine))));
            budget = budget.checked_sub(routine.steps.len() as u64).ok_or_else(|| {
                let (kernel, address) = (kernel.name.clone(), routine.code.start);
                LiftError::OverlappingFunctions { kernel, address }
            })?;
            program.add_references(next);
            next += 1;
        }
        program.choose_convention();
        Ok(program)
    }

    pub fn choose_floats(&mut self, is_strict: bool) {
        let launch = Mode::at_launch(&self.kernel.descriptor);
        self.floats = denormals::float_mode(launch, &self.routines, is_strict);
        self.plain_mode = Mode::plain(self.floats);
    }

    fn add_references(&mut self, index: usize) {
        let routine = &self.routines[index];
        let mut references = Vec::new();
        for (at, step) in routine.steps.iter() {
            match (step.flow, step.note) {
                (Flow::Call(Some(target)) | Flow::TailCall(target), _) => {
                    references.push((at, target, true));
                }
                (_, Note::Address(address, _)) if !self.is_transient(routine, address) => {
                    references.push((at, address, false));
                }
                _ => {}
            }
        }
        references.sort_unstable_by(|a, b| b.cmp(a));
        while let Some((at, address, is_called)) = references.pop() {
            if is_called || self.object.function_at(address).is_some() {
                self.add_function(address);
            } else if let Some(range) = self.add_data(address) {
                let inside = self.object.image.relocations_in(range.start, range.end - range.start);
                let defined = inside.iter().filter(|relocation| relocation.undefined.is_none());
                references.extend(defined.map(|relocation| (at, relocation.target, false)));
            }
        }
    }

    /// Whether an address only serves to find another, and so needs no value of its own.
    pub fn is_transient(&self, routine: &Routine, address: u64) -> bool {
        let is_code = self.object.function_size(address).is_some();
        let is_inside_function = is_code && self.object.function_at(address).is_none();
        (is_inside_function || is_in_offset_table(self.object, address))
            && !routine.escaped.contains(&address)
    }

    fn add_function(&mut self, address: u64) {
        let is_new = !self.callees.contains_key(&address);
        let Some(size) = self.object.function_size(address).filter(|_| is_new) else { return };
        let symbol = self.object.function_at(address).map(|symbol| symbol.name.to_string());
        let name = self.unique(symbol.unwrap_or_else(|| format!("function_{address:x}")));
        self.callees.insert(address, self.routines.len());
        self.routines.push(Routine::new(name, false, address..address + size));
    }

    /// The range of the global that is new for this address, if one is.
    fn add_data(&mut self, address: u64) -> Option<Range<u64>> {
        let section = self.data_section(address)?;
        if self.data.iter().any(|data| data.section == section) {
            return None;
        }
        let whole = &self.object.sections[section];
        let range = self.without_descriptors(whole.address..whole.end());
        let name = self.unique(whole.name.trim_start_matches('.').to_owned());
        self.data.push(Data { name, section, range: range.clone() });
        Some(range)
    }

    /// The data section that holds an address, or else that ends there.
    fn data_section(&self, address: u64) -> Option<usize> {
        let sections = &self.object.sections;
        let holding = sections.iter().position(|section| section.contains(address));
        let ending = || sections.iter().position(|section| section.end() == address);
        holding.or_else(ending).filter(|&index| sections[index].kind != SectionKind::Code)
    }

    fn without_descriptors(&self, mut range: Range<u64>) -> Range<u64> {
        let size = KernelDescriptor::SIZE as u64;
        let starts: FxHashSet<_> =
            self.object.kernels.iter().map(|kernel| kernel.descriptor_address).collect();
        while range.end - range.start > size && starts.contains(&range.start) {
            range.start += size;
        }
        while range.end - range.start > size && starts.contains(&(range.end - size)) {
            range.end -= size;
        }
        range
    }

    fn unique(&mut self, mut name: String) -> String {
        while !self.names.insert(name.clone()) {
            name = format!("{name}_{}", self.names.len());
        }
        name
    }

    pub fn referent(&self, address: u64) -> Option<Referent<'_>> {
        if let Some(&index) = self.callees.get(&address) {
            return Some(Referent::Function(&self.routines[index].name));
        }
        let section = self.data_section(address)?;
        let data = self.data.iter().find(|data| data.section == section)?;
        Some(Referent::Data(data, address.wrapping_sub(data.range.start) as i64))
    }

    pub fn space(&self, data: &Data) -> Space {
        let section = &self.object.sections[data.section];
        // Only the loader writes the second kind.
        let is_constant =
            section.kind == SectionKind::Constant || section.name.starts_with(".data.rel.ro");
        if is_constant { Space::Constant } else { Space::Global }
    }

    /// What cannot be linked becomes a gap of the kernel.
    pub fn global(&self, data: &Data, kernel: &mut Function) -> Global {
        let (start, size) = (data.range.start, data.range.end - data.range.start);
        let mut bytes = self.object.image.bytes(start, size).unwrap_or_default().to_vec();
        self.object.doubts_in(data.range.clone()).for_each(|doubt| kernel.add_gap(doubt));
        let mut links = Vec::new();
        for relocation in self.object.image.relocations_in(start, size) {
            let offset = relocation.address - start;
            let referent = self.object.image.pointer_at(relocation.address).filter(|_| {
                relocation.kind == RelocationKind::Absolute64 && offset + 8 <= bytes.len() as u64
            });
            let (target, addend) = match referent.and_then(|address| self.referent(address)) {
                Some(Referent::Function(name)) => (name, 0),
                Some(Referent::Data(data, distance)) => (&*data.name, distance),
                None => {
                    kernel.add_gap(format!("{} holds an address that is not known", data.name));
                    continue;
                }
            };
            bytes[offset as usize..][..8].fill(0);
            links.push(Link { offset, target: target.to_owned(), addend });
        }
        let align = 1 << start.trailing_zeros().min(MAX_ALIGNMENT.ilog2());
        Global {
            name: data.name.clone(),
            space: self.space(data),
            align,
            size,
            bytes,
            links,
            variable: Default::default(),
        }
    }

    /// The number of vector registers that a wave has.
    pub fn vgpr_count(&self) -> u32 {
        let most = if self.target.has(Feature::Gfx1250Instructions) { 1024 } else { 256 };
        ((u32::from(self.kernel.descriptor.vgpr_granules) + 1) * self.target.vgpr_granule())
            .min(most)
    }

    fn choose_convention(&mut self) {
        for index in 1..self.routines.len() {
            self.mark_used(index);
        }
        let is_passed = |&variable: &Variable| {
            let is_special = (FLAT_SCRATCH..VGPR).contains(&variable)
                || variable == EXEC_HIGH && self.target.wave_size() == 64;
            self.is_used[variable as usize] && !is_special
        };
        let passed = (0..variable::COUNT as Variable).filter(is_passed);
        self.convention = [EXEC].into_iter().chain(passed).collect();
    }

    /// Whether a function has a name that its language reserves. Such a one reads best inlined, where
    /// the passes can fold it. OpenCL C mangles only what is overloaded, as its built-ins are.
    pub fn is_library(&self, routine: &Routine) -> bool {
        // HIP's metadata has no types.
        let mut arguments = self.kernel.metadata.iter().flat_map(|it| &it.arguments);
        let is_opencl = arguments.any(|it| it.type_name.is_some());
        routine.name.starts_with("__") || is_opencl && routine.name.starts_with("_Z")
    }

    /// Whether any instruction may name a scalar register.
    pub fn names_scalar(&self, scalar: Variable) -> bool {
        let names = |instruction: &Instruction| {
            let mut named =
                instruction.reads().chain(instruction.writes()).flat_map(variable::all_of);
            named.any(|variable| variable == scalar)
                || scalar < SGPR_COUNT && instruction.operation().starts_with("s_movrel")
        };
        self.is_used[scalar as usize]
            || self.routines[0].steps.iter().any(|(_, step)| names(&step.instruction))
    }

    fn mark_used(&mut self, routine: usize) {
        let vgprs = VGPR as usize..(VGPR + self.vgpr_count()) as usize;
        for (_, step) in self.routines[routine].steps.iter() {
            let instruction = &step.instruction;
            for variable in
                instruction.reads().chain(instruction.writes()).flat_map(variable::all_of)
            {
                self.is_used[variable as usize] = true;
            }
            if instruction.operation().starts_with("s_movrel") {
                self.is_used[..SGPR_COUNT as usize].fill(true);
            } else if instruction.operation().starts_with("v_movrel") || step.indexing != Some(0) {
                self.is_used[vgprs.clone()].fill(true);
            }
        }
    }
}

fn callee_facts(kernel: &Kernel, target: Target) -> Facts {
    let scratch_dwords = if target.has(Feature::ArchitectedFlatScratch) { 0 } else { 4 };
    let scratch = (0..scratch_dwords).map(|dword| (dword, Fact::Scratch(dword)));
    let returning = (RETURN_ADDRESS..).zip([Half::Low, Half::High].map(Fact::ReturnAddress));
    Facts::new(scratch.chain(returning), Mode::at_launch(&kernel.descriptor))
}
