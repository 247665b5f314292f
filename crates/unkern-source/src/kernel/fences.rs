//! Fences, of which machine code has one for each cache.

use unkern_ir::{Inst, Op, Scope};

use super::KernelBackend;
use crate::lower::Lowering;

impl<B: KernelBackend> Lowering<'_, B> {
    /// The widest scope in the row of fences that this one starts. `None` if it adds nothing: it is not
    /// the first, or the row only ends a barrier, which from gfx10 on invalidates the group's cache.
    pub fn fence_scope(&self, fence: Inst) -> Option<Scope> {
        let insts = &self.function.blocks[self.block_of[fence]].insts;
        let (before, rest) = insts.split_at(insts.iter().position(|&it| it == fence)?);
        let effect = |&inst: &Inst| {
            Some(self.function.insts[inst].op).filter(|op| !op.is_pure() && *op != Op::Mark)
        };
        let scope = |op| if let Op::Fence { scope } = op { Some(scope) } else { None };
        match (
            before.iter().rev().find_map(effect),
            rest.iter().filter_map(effect).map_while(scope).max()?,
        ) {
            (Some(Op::Fence { .. }), _) | (Some(Op::Barrier), Scope::Group) => None,
            (_, widest) => Some(widest),
        }
    }
}
