//! A kernel or a program, and the IR that says what it does.

use std::sync::Arc;

use unkern_ir as ir;
use unkern_passes::{self as passes, Stage};

use crate::error::{Error, ErrorKind, Result};
use crate::frontend::{Frontend, LiftOptions, Scope, check_size};
use crate::selection::Chosen;

const MAX_FUNCTION_OPS: u64 = 1 << 22;

/// What is decompiled, run and verified as one: a kernel with all that it calls, a whole program, or
/// some functions of one.
#[derive(Clone)]
pub struct Unit<'a> {
    pub(crate) frontend: Arc<dyn Frontend + 'a>,
    pub(crate) scope: Scope,
}

impl<'a> Unit<'a> {
    /// A unit for each function that a selection has named in a program. Any other unit stays whole.
    pub fn split(&self) -> Vec<Self> {
        match &self.scope {
            Scope::Functions(chosen) => {
                chosen.iter().map(|&it| self.with_scope(Scope::Functions([it].into()))).collect()
            }
            _ => vec![self.clone()],
        }
    }

    /// The only one of some units, for a job that takes one. The error names the others.
    pub fn only(mut units: Vec<Self>) -> Result<Self> {
        match units.len() {
            1 => Ok(units.remove(0)),
            _ => Err(Error::not_one(units.iter().map(Self::name))),
        }
    }

    /// Those of a module.
    pub(crate) fn all_in(frontend: &Arc<dyn Frontend + 'a>, chosen: Chosen) -> Result<Vec<Self>> {
        let scopes = match (frontend.target().has_kernels, chosen) {
            (true, None) => (0..frontend.function_count()?).map(Scope::Kernel).collect(),
            (true, Some(chosen)) => chosen.into_iter().map(Scope::Kernel).collect(),
            (false, None) => vec![Scope::Program],
            (false, Some(chosen)) if chosen.is_empty() => Vec::new(),
            (false, Some(chosen)) => vec![Scope::Functions(chosen.into())],
        };
        Ok(scopes.into_iter().map(|scope| Self { frontend: frontend.clone(), scope }).collect())
    }

    pub(crate) fn with_scope(&self, scope: Scope) -> Self {
        Self { frontend: self.frontend.clone(), scope }
    }

    /// A module of its own, as the front end makes it.
    pub(crate) fn lifted(&self, options: LiftOptions) -> Result<ir::Module> {
        let module = self.frontend.lift(&self.scope, options)?;
        for function in &module.functions {
            check_size(
                &function.name,
                function.inst_count() as u64,
                MAX_FUNCTION_OPS,
                "ops of IR",
            )?;
        }
        Ok(module)
    }

    /// A module for the wave driver. That has no stack of variables, so a typed kernel's get their
    /// places first. The driver has no value for some fields of the launch tables, so their uses stop it.
    pub(crate) fn runnable(&self, options: LiftOptions) -> Result<ir::Module> {
        let mut module = self.lifted(options)?;
        if module.is_typed {
            advance(&mut module, Stage::Spills, &passes::Options::default())?;
            passes::lay_out_segments(&mut module);
        }
        ir::unmodelled::guard_tables(&mut module.functions, options.is_strict, || {
            // The checks that only a run needs would keep the passes from seeing through the stack.
            let mut plain = self.lifted(LiftOptions::default()).ok()?;
            advance(&mut plain, Stage::Memory, &passes::Options::default()).ok()?;
            Some(plain.functions)
        });
        Ok(module)
    }

    /// Fails for plain functions in IR text, which are neither kernels nor C.
    pub(crate) fn check_has_source(&self) -> Result<()> {
        (self.is_kernel() || self.target().is_flat).then_some(()).ok_or_else(Error::no_kernels)
    }
}

impl std::fmt::Debug for Unit<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let mut fields = f.debug_struct("Unit");
        fields.field("name", &self.name()).field("arch", &self.arch()).finish_non_exhaustive()
    }
}

/// The name of each rewrite rule that applied, and how often it did. A name may stand more than once.
pub type RuleCounts = Vec<(&'static str, u32)>;

/// Runs the passes that a module has not been through, up to and including `last`.
pub(crate) fn advance(
    module: &mut ir::Module,
    last: Stage,
    options: &passes::Options,
) -> Result<RuleCounts> {
    passes::run(module, last, options).map_err(|error| Error::new(ErrorKind::Invalid, error))
}
