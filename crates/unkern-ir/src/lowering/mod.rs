//! What the front ends of typed modules share. Most of it is methods of [`Checked`].

mod composite;
mod constants;
mod loader;
mod memory;
mod scalars;

use rustc_hash::FxHashSet;

use crate::{Block, Build, Checked, Edge, Emit, Exit, Module, Type, Value, Values};
pub use composite::Composite;
pub use constants::{Constant, evaluate};
pub use loader::{add_alias, add_hooks, hooks_in_section};
pub use memory::{Access, SPACE_CAST};
pub use scalars::by_lane;

/// No device in use allows a larger group.
pub const MAX_GROUP_SIZE: u32 = 1 << 14;

impl Checked<'_> {
    pub fn end_block(&mut self, exit: Exit) {
        let (block, origin) = (self.appender.block, self.appender.origin);
        let data = &mut self.function().blocks[block];
        (data.exit, data.exit_origin) = (exit, origin);
    }

    /// Takes an edge if a condition holds, and else goes on in a new block.
    pub fn branch_away(&mut self, condition: Value, edge: Edge) {
        let rest = self.function().add_block();
        self.end_block(Exit::Branch(condition, [edge, Edge::to(rest)]));
        self.appender.block = rest;
    }

    /// Fails if an op since the last call had the wrong types.
    pub fn check(&mut self) -> Result<(), String> {
        self.error.take().map_or(Ok(()), |cause| Err(format!("the types do not agree: {cause}")))
    }

    /// Whether scalars have these types, but for the spaces of pointers.
    pub fn agree(&mut self, scalars: &[Value], types: &[Type]) -> bool {
        let agrees = |(&value, ty): (&Value, &Type)| {
            let own = self.type_of(value);
            own == *ty || own.space().and(ty.space()).is_some()
        };
        scalars.len() == types.len() && scalars.iter().zip(types).all(agrees)
    }

    pub fn add_params(&mut self, block: Block, types: &[Type]) -> Values {
        types.iter().map(|&ty| self.function().add_param(block, ty)).collect()
    }

    /// Stands for something that has no meaning here.
    pub fn unknown(&mut self, what: &str, inputs: &[Value], results: &[Type]) -> Values {
        let (text, always) = (self.function().intern_symbol(what), self.boolean(true));
        self.opaque(results, text, always, inputs)
    }
}

/// The globals and functions whose addresses a module takes.
pub fn used_symbols(module: &Module) -> FxHashSet<String> {
    let links = module.globals.iter().flat_map(|global| &global.links);
    let named = module.functions.iter().flat_map(crate::part::symbols);
    let used: FxHashSet<&str> = links.map(|link| &*link.target).chain(named).collect();
    used.into_iter().map(str::to_owned).collect()
}
