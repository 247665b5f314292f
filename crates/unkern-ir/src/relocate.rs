//! Kernels that are the same but for their name and their address.

use crate::{Function, InstData, Kernel, Module, Origin};

impl Origin {
    fn moved(self, distance: u64) -> Self {
        if let Self::Address(at) = self { Self::Address(at.wrapping_add(distance)) } else { self }
    }
}

impl Module {
    /// How far its kernel lies past that of another module, if neither has more than its kernel and
    /// nothing else but the names differs.
    pub fn distance_from(&self, other: &Self) -> Option<u64> {
        let ([own], [theirs]) = (&self.functions[..], &other.functions[..]) else { return None };
        let start = |it: &Function| it.blocks[it.entry()].exit_origin;
        let (Origin::Address(to), Origin::Address(from)) = (start(own), start(theirs)) else {
            return None;
        };
        let mut moved = other.clone();
        moved.become_copy(own, to.wrapping_sub(from));
        (moved == *self).then_some(to.wrapping_sub(from))
    }

    /// Takes the names of another kernel, which lies at some distance.
    pub fn become_copy(&mut self, kernel: &Function, distance: u64) {
        for function in &mut self.functions {
            let insts = function.insts.values_mut().map(|InstData { origin, .. }| origin);
            let exits = function.blocks.values_mut().map(|data| &mut data.exit_origin);
            insts.chain(exits).for_each(|origin| *origin = origin.moved(distance));
            if let (Some(own), Some(Kernel { declared, .. })) =
                (&mut function.kernel, &kernel.kernel)
            {
                (function.name, own.declared) = (kernel.name.clone(), declared.clone());
            }
        }
    }
}
