//! The front end for whatever has been read as a whole module of IR: LLVM's text, SPIR-V kernels and
//! unkern's own text. Lifting only cuts a part out of that module.

mod run;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::OnceLock;

use rustc_hash::FxHashMap;
use unkern_ir::{self as ir, Keyword, Linkage, Module};

use super::{Executable, Frontend, LiftOptions, MachineCode, Scope, no_machine_code};
use crate::describe::qualifiers;
use crate::error::Result;
use crate::{Function, Parameter, Resources, Target};

pub struct IrModule {
    module: Module,
    /// The same for a run, if that differs.
    strict: Option<Box<Self>>,
    target: Target,
    /// The indices of its kernels or, if it has none, of the functions that it defines.
    listed: Vec<usize>,
    functions: FxHashMap<String, usize>,
    globals: FxHashMap<String, usize>,
    /// For each global, how often the module names it.
    mentions: OnceLock<Vec<usize>>,
    /// For each source file that debug info names, the directory in which it was compiled.
    pub directories: BTreeMap<String, String>,
    /// The functions whose calls the compiler may have inlined or dropped, and whether debug info shows that it did.
    pub inlined: BTreeMap<String, bool>,
}

/// Whether a module is a whole program, or a part of one, for a processor with one address space.
pub fn is_program(module: &Module) -> bool {
    let is_flat = |function: &ir::Function| {
        let mut values =
            function.insts.values().flat_map(|inst| &inst.results).chain(function.params());
        function.kernel.is_none()
            && values.all(|&it| function.ty(it).space().is_none_or(|it| it == ir::Space::Generic))
    };
    module.is_typed && module.functions.iter().all(is_flat)
}

impl IrModule {
    pub fn new(module: Module) -> Self {
        let has_kernels = module.functions.iter().any(|function| function.kernel.is_some());
        let is_listed = |function: &ir::Function| match has_kernels {
            true => function.kernel.is_some(),
            false => function.linkage != Linkage::Imported,
        };
        let all = 0..module.functions.len();
        Self {
            target: Target {
                is_flat: is_program(&module),
                ..Target::new(&module.target, has_kernels)
            },
            listed: all.filter(|&it| is_listed(&module.functions[it])).collect(),
            functions: module.functions.iter().map(|it| it.name.clone()).zip(0..).collect(),
            globals: module.globals.iter().map(|it| it.name.clone()).zip(0..).collect(),
            mentions: OnceLock::new(),
            directories: BTreeMap::new(),
            inlined: BTreeMap::new(),
            strict: None,
            module,
        }
    }

    pub fn with_strict(self, strict: Option<Module>) -> Self {
        Self { strict: strict.map(|it| Box::new(Self::new(it))), ..self }
    }

    /// As the entry with this number in a fat binary.
    pub fn in_bundle(self, arch: &str, number: usize) -> Self {
        Self { target: Target { code_object: Some(number), ..Target::new(arch, true) }, ..self }
    }

    fn listed(&self, index: usize) -> &ir::Function {
        &self.module.functions[self.listed[index]]
    }

    fn with(&self, functions: Vec<ir::Function>, globals: Vec<ir::Global>) -> Module {
        let Module { target, stage, requires, .. } = &self.module;
        let (target, stage, requires) = (target.clone(), stage.clone(), requires.clone());
        Module { target, stage, requires, globals, functions, ..self.module }
    }

    /// One kernel, and the functions that it or a global refers to. Another kernel among those
    /// becomes a plain function.
    fn kernel_alone(&self, kernel: usize) -> Module {
        let all = &self.module.functions;
        let mut is_reached = vec![false; all.len()];
        let links = self.module.globals.iter().flat_map(|global| &global.links);
        let mut pending: Vec<usize> =
            links.filter_map(|link| self.functions.get(&link.target).copied()).collect();
        pending.push(kernel);
        while let Some(index) = pending.pop() {
            if std::mem::replace(&mut is_reached[index], true) {
                continue;
            }
            pending.extend(ir::part::symbols(&all[index]).filter_map(|it| self.functions.get(it)));
        }
        let others = (0..all.len()).filter(|&it| is_reached[it] && it != kernel);
        let mut functions: Vec<ir::Function> =
            [kernel].into_iter().chain(others).map(|it| all[it].clone()).collect();
        functions[1..].iter_mut().for_each(|function| function.kernel = None);
        self.with(functions, self.module.globals.clone())
    }

    /// For each global, how often functions, other globals and aliases name it.
    fn mentions(&self) -> &[usize] {
        self.mentions.get_or_init(|| {
            let Module { functions, globals, .. } = &self.module;
            let links = globals.iter().flat_map(|it| &it.links).map(|it| &*it.target);
            let aliased = globals.iter().filter_map(|it| it.variable.binding.alias_of.as_deref());
            let names = functions.iter().flat_map(ir::part::symbols).chain(links).chain(aliased);
            let mut counts = vec![0; globals.len()];
            names.filter_map(|it| self.globals.get(it)).for_each(|&it| counts[it] += 1);
            counts
        })
    }

    /// Some functions, and declarations of what they name.
    fn part(&self, chosen: &[usize]) -> Module {
        let bodies = || chosen.iter().map(|&it| self.listed(it));
        let names = || bodies().flat_map(ir::part::symbols);
        let mut others =
            BTreeSet::from_iter(names().filter_map(|it| self.functions.get(it).copied()));
        chosen.iter().for_each(|&it| _ = others.remove(&self.listed[it]));
        let declared =
            others.into_iter().map(|it| ir::part::declaration(&self.module.functions[it]));
        let mut counts = BTreeMap::<usize, usize>::new();
        for &index in names().filter_map(|it| self.globals.get(it)) {
            *counts.entry(index).or_default() += 1;
        }
        let exposed = BTreeSet::from_iter(bodies().flat_map(ir::part::exposed));
        let globals = counts.into_iter().map(|(index, count)| {
            let (global, is_shared) = (&self.module.globals[index], count < self.mentions()[index]);
            ir::part::reference(global, is_shared, exposed.contains(&*global.name))
        });
        self.with(
            declared.chain(bodies().cloned().map(ir::part::exported)).collect(),
            globals.collect(),
        )
    }
}

impl Frontend for IrModule {
    fn target(&self) -> &Target {
        &self.target
    }

    fn function_count(&self) -> Result<usize> {
        Ok(self.listed.len())
    }

    fn function(&self, index: usize) -> Function<'_> {
        Function::named(&self.listed(index).name)
    }

    fn parameters(&self, kernel: usize) -> Option<Vec<Parameter>> {
        let function = self.listed(kernel);
        let declared = function.kernel.as_ref()?.parameters.iter().zip(function.params());
        Some(declared.map(|(it, &value)| parameter(it, function.ty(value))).collect())
    }

    fn resources(&self, kernel: usize) -> Resources {
        let function = self.listed(kernel);
        let kernel = function.kernel.as_ref();
        // The variables of a typed kernel have no places yet.
        let placed = kernel.filter(|_| !self.module.is_typed);
        Resources {
            wave_size: function.wave_size,
            local_bytes: placed.map(|kernel| kernel.local_bytes),
            private_bytes: placed.map(|kernel| kernel.private_bytes),
            group_size: kernel.and_then(|kernel| kernel.required_size),
            ..Resources::default()
        }
    }

    fn lift(&self, scope: &Scope, options: LiftOptions) -> Result<Module> {
        if let Some(strict) = self.strict.as_ref().filter(|_| options.is_strict) {
            return strict.lift(scope, options);
        }
        Ok(match scope {
            &Scope::Kernel(index) => self.kernel_alone(self.listed[index]),
            Scope::Program => self.module.clone(),
            Scope::Functions(chosen) => self.part(chosen),
        })
    }

    fn machine_code(&self) -> Result<&dyn MachineCode> {
        Err(no_machine_code("IR text"))
    }

    fn executable(&self) -> Option<&dyn Executable> {
        (!self.target.has_kernels).then_some(self)
    }
}

fn parameter(parameter: &ir::Parameter, ty: ir::Type) -> Parameter {
    let known = |text: &String| (!text.is_empty()).then(|| text.clone());
    // A struct is passed as a pointer to a private copy.
    let space = ty.space().filter(|&space| space != ir::Space::Private);
    Parameter {
        name: known(&parameter.name),
        type_name: known(&parameter.type_name),
        address_space: space.map(Keyword::name),
        qualifiers: qualifiers(parameter.is_const, parameter.is_volatile, parameter.is_restrict),
        size: parameter.size,
        kind: match space {
            None => "by_value",
            Some(ir::Space::Local) => "dynamic_shared_pointer",
            Some(_) => "global_buffer",
        },
        offset: None,
    }
}
