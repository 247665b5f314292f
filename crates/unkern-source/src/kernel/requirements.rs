//! What a kernel's source needs of its compiler and its launch.

use std::collections::BTreeSet;

use unkern_ir::{
    Denormals, FieldContent, Function, InstData, Kernel, Op, Query, Requirement, Space, Type,
};

use super::KernelBackend;
use crate::lower::{Lowering, heeds_denormal_mode};

impl<B: KernelBackend> Lowering<'_, B> {
    /// Those that the passes have recorded, and those of the text. `functions`, which are the kernel and
    /// its callees, must have been lowered.
    pub fn requirements(&self, kernel: &Kernel, functions: &[&Function]) -> BTreeSet<Requirement> {
        let function = self.function;
        let insts = || super::insts(functions);
        let computes_with = |ty: Type| {
            insts().filter(|(_, data)| heeds_denormal_mode(data.op)).any(|(function, data)| {
                data.args.iter().chain(&data.results).any(|&it| function.ty(it).element() == ty)
            })
        };
        // A launch table has one size for all groups, also where the last is smaller.
        let mut fields = kernel.tables.iter().flat_map(|table| &table.fields);
        let takes_size_from_table = fields
            .any(|field| matches!(field.content, FieldContent::Query(Query::LocalSize, _)))
            && insts().any(|(_, data)| {
                matches!(data.op, Op::Query { what: Query::LocalSize | Query::NumGroups, .. })
            });
        let floats = function.floats;
        let flushes_by_default =
            ["gfx6", "gfx7", "gfx8"].iter().any(|old| self.module.target.starts_with(old));
        let own = [
            (Requirement::WaveSize, self.context.crosses_lanes && function.wave_size.is_some()),
            (
                Requirement::FlushedSingles,
                floats.single == Denormals::Flush && computes_with(Type::F32),
            ),
            (
                Requirement::FlushedDoubles,
                floats.other == Denormals::Flush
                    && (computes_with(Type::F64) || computes_with(Type::F16)),
            ),
            (
                Requirement::KeptSingles,
                floats.single == Denormals::Keep && flushes_by_default && computes_with(Type::F32),
            ),
            (Requirement::EqualGroups, takes_size_from_table),
        ];
        let own = own.into_iter().filter_map(|(requirement, holds)| holds.then_some(requirement));
        let mut all = BTreeSet::from_iter(own.chain(kernel.requires.iter().copied()));
        let is_shared_atomic = |(function, data): (&Function, &InstData)| {
            matches!(data.op, Op::Atomic { .. } | Op::CompareSwap)
                && function.ty(data.args[0]).space() != Some(Space::Local)
        };
        all.retain(|&it| it != Requirement::DeviceAtomics || insts().any(is_shared_atomic));
        all
    }
}
