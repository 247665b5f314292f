//! A kernel or a program, and the IR that says what it does.

use std::ops::Deref;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use unkern_amdgpu::lift;
use unkern_container::Kernel;
use unkern_ir::{self as ir, Function, Op};
use unkern_passes::{self as passes, Stage};

use crate::error::{Error, ErrorKind, Result};
use crate::hexagon::Machine;
use crate::objects::Module;
use crate::selection::Selection;

/// The work on a function grows a little faster than its size.
const MAX_KERNEL_BYTES: u64 = 8 << 20;
const MAX_FUNCTION_OPS: usize = 1 << 22;

/// What is decompiled, run and verified as one: a kernel with all that it calls, or a whole program.
#[derive(Clone)]
pub struct Unit<'a> {
    pub(crate) code: Code<'a>,
}

#[derive(Clone)]
pub(crate) enum Code<'a> {
    /// The kernel with this index in a code object.
    Gpu(Arc<Module<'a>>, usize),
    /// The function with this index, which is a kernel.
    IrKernel(Arc<SharedIr>, usize),
    /// A module without kernels.
    IrProgram(Arc<SharedIr>),
    /// All functions of a file.
    Hexagon(Arc<Machine<'a>>),
}

/// A module that its units take their parts from.
pub(crate) struct SharedIr {
    module: ir::Module,
    indices: FxHashMap<String, usize>,
}

impl<'a> Unit<'a> {
    pub(crate) fn in_code_object(module: &Arc<Module<'a>>, selection: &Selection) -> Vec<Self> {
        let kernels = module.object.kernels.iter().enumerate();
        let kernels = kernels.filter(|(_, kernel)| selection.admits(&kernel.name));
        kernels.map(|(index, _)| Self { code: Code::Gpu(module.clone(), index) }).collect()
    }

    pub(crate) fn in_ir(modules: &[Arc<SharedIr>], selection: &Selection) -> Vec<Self> {
        let mut codes = Vec::new();
        for module in modules {
            if !module.has_kernels() && !selection.names_kernels() {
                codes.push(Code::IrProgram(module.clone()));
            }
            for (index, function) in module.functions.iter().enumerate() {
                if function.kernel.is_some() && selection.admits(&function.name) {
                    codes.push(Code::IrKernel(module.clone(), index));
                }
            }
        }
        codes.into_iter().map(|code| Self { code }).collect()
    }

    /// The code object and the kernel, if this is GPU machine code.
    pub(crate) fn gpu(&self) -> Option<(&Module<'a>, &Kernel)> {
        match &self.code {
            Code::Gpu(module, index) => Some((module, &module.object.kernels[*index])),
            _ => None,
        }
    }

    /// A module of its own, before any pass. Its kernel, if it has one, is the first function.
    pub(crate) fn lift(&self, options: lift::Options) -> Result<ir::Module> {
        let module = match &self.code {
            Code::Gpu(module, index) => {
                let kernel = &module.object.kernels[*index];
                check_size(&kernel.name, kernel.size, MAX_KERNEL_BYTES, "bytes of code")?;
                ir::work::grant(kernel.size as usize, ir::work::PER_CODE_BYTE);
                lift::lift_kernel(&module.object, kernel, module.target, options)
                    .map_err(|error| Error::new(ErrorKind::Invalid, error))?
            }
            Code::IrKernel(module, index) => module.kernel_alone(*index),
            Code::IrProgram(module) => module.module.clone(),
            Code::Hexagon(machine) => machine.lift(false)?,
        };
        for function in &module.functions {
            let ops = function.insts.len() as u64;
            check_size(&function.name, ops, MAX_FUNCTION_OPS as u64, "ops of IR")?;
        }
        Ok(module)
    }

    /// The module for passes with these options.
    pub(crate) fn lift_for(&self, options: &passes::Options) -> Result<ir::Module> {
        match &self.code {
            Code::Hexagon(machine) if options.exact => machine.lift(true),
            _ => self.lift(lift::Options::default()),
        }
    }

    /// A module for the wave driver. That has no stack of variables, so a typed kernel's get their
    /// places first.
    pub(crate) fn runnable(&self, options: lift::Options) -> Result<ir::Module> {
        let mut module = self.lift(options)?;
        if module.is_typed {
            advance(&mut module, Stage::Spills, &passes::Options::default())?;
            passes::lay_out_segments(&mut module);
        }
        Ok(module)
    }
}

impl std::fmt::Debug for Unit<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let mut fields = f.debug_struct("Unit");
        fields.field("name", &self.name()).field("arch", &self.arch()).finish_non_exhaustive()
    }
}

fn check_size(name: &str, size: u64, limit: u64, what: &str) -> Result<()> {
    if size > limit {
        let cause = format_args!("{name} has {size} {what}; the limit for a function is {limit}");
        return Err(Error::new(ErrorKind::TooLarge, cause));
    }
    Ok(())
}

/// How often each rule applied.
pub(crate) type Hits = Vec<(&'static str, u32)>;

/// Runs the passes that a module has not been through, up to and including `last`.
pub(crate) fn advance(
    module: &mut ir::Module,
    last: Stage,
    options: &passes::Options,
) -> Result<Hits> {
    passes::run(module, last, options).map_err(|error| Error::new(ErrorKind::Invalid, error))
}

impl SharedIr {
    pub fn new(module: ir::Module) -> Self {
        let names = module.functions.iter().map(|function| function.name.clone());
        Self { indices: names.zip(0..).collect(), module }
    }

    pub fn has_kernels(&self) -> bool {
        self.functions.iter().any(|function| function.kernel.is_some())
    }

    /// Whether this is a whole program, or a part of one, for a processor with one address space.
    pub fn is_program(&self) -> bool {
        let is_flat = |function: &Function| {
            let mut values =
                function.insts.values().flat_map(|inst| &inst.results).chain(function.params());
            function.kernel.is_none()
                && values
                    .all(|&it| function.ty(it).space().is_none_or(|it| it == ir::Space::Generic))
        };
        self.is_typed && self.functions.iter().all(is_flat)
    }

    /// One kernel, and the functions that it or a global refers to. Another kernel among those
    /// becomes a plain function.
    fn kernel_alone(&self, kernel: usize) -> ir::Module {
        let mut is_reached = vec![false; self.functions.len()];
        let links = self.globals.iter().flat_map(|global| &global.links);
        let mut pending: Vec<usize> =
            links.filter_map(|link| self.indices.get(&link.target).copied()).collect();
        pending.push(kernel);
        while let Some(index) = pending.pop() {
            if std::mem::replace(&mut is_reached[index], true) {
                continue;
            }
            let function = &self.functions[index];
            pending.extend(function.insts.values().filter_map(|inst| match inst.op {
                Op::FunctionAddress { name } => self.indices.get(function.symbol(name)),
                _ => None,
            }));
        }
        let others = (0..self.functions.len()).filter(|&it| is_reached[it] && it != kernel);
        let mut functions: Vec<Function> =
            [kernel].into_iter().chain(others).map(|it| self.functions[it].clone()).collect();
        functions[1..].iter_mut().for_each(|function| function.kernel = None);
        let ir::Module { target, stage, globals, .. } = &self.module;
        let (target, stage, globals) = (target.clone(), stage.clone(), globals.clone());
        ir::Module {
            target,
            stage,
            globals,
            functions,
            requires: self.module.requires.clone(),
            ..self.module
        }
    }
}

impl Deref for SharedIr {
    type Target = ir::Module;

    fn deref(&self) -> &ir::Module {
        &self.module
    }
}
