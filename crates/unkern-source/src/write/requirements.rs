//! What a kernel's source needs of its compiler and its launch.

use std::collections::BTreeSet;

use cranelift_entity::EntitySet;
use unkern_ir::{Denormals, FieldContent, Kernel, Op, Query, Requirement, Type, Value};

use super::Writer;

/// The group size that clang assumes of an OpenCL kernel that does not say.
const DEFAULT_GROUP_SIZE: u32 = 256;

impl Writer<'_> {
    /// The attribute that holds a launch to the groups which the binary allows.
    pub(super) fn group_attribute(&self, kernel: &Kernel) -> Option<String> {
        let most = kernel.max_group_size;
        match kernel.required_size {
            Some([x, y, z]) => Some(format!("reqd_work_group_size({x}, {y}, {z})")),
            None => (self.function.wave_size.is_some() && most != DEFAULT_GROUP_SIZE)
                .then(|| format!("amdgpu_flat_work_group_size(1, {most})")),
        }
    }

    /// Those that the passes have recorded, and those of the text. The body must have been written.
    pub(super) fn requirements(&self, kernel: &Kernel) -> BTreeSet<Requirement> {
        let function = self.function;
        let insts = || function.placed().map(|(_, inst)| &function.insts[inst]);
        let computes_with = |ty: Type| {
            insts().filter(|data| heeds_denormal_mode(data.op)).any(|data| {
                data.args.iter().chain(&data.results).any(|&it| function.ty(it).element() == ty)
            })
        };
        // A launch table has one size for all groups, also where the last is smaller.
        let mut fields = kernel.tables.iter().flat_map(|table| &table.fields);
        let takes_size_from_table = fields
            .any(|field| matches!(field.content, FieldContent::Query(Query::LocalSize, _)))
            && insts().any(|data| {
                matches!(data.op, Op::Query { what: Query::LocalSize | Query::NumGroups, .. })
            });
        let floats = function.floats;
        let flushes_by_default =
            ["gfx6", "gfx7", "gfx8"].iter().any(|old| self.module.target.starts_with(old));
        let own = [
            (Requirement::WaveSize, self.crosses_lanes && function.wave_size.is_some()),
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
        own.chain(kernel.requires.iter().copied()).collect()
    }

    pub(super) fn seen_as_bits(&self) -> EntitySet<Value> {
        let function = self.function;
        if !function.floats.flushes(Type::F32) && !function.floats.flushes(Type::F64) {
            return EntitySet::new();
        }
        let insts = function.placed().map(|(_, inst)| &function.insts[inst]);
        let operands =
            insts.filter(|data| !heeds_denormal_mode(data.op)).flat_map(|data| data.args.clone());
        let mut seen = EntitySet::new();
        operands
            .chain(function.blocks.values().flat_map(|data| data.exit.uses()))
            .for_each(|it| _ = seen.insert(it));
        seen
    }

    pub(super) fn explain(&self, requirement: Requirement) -> String {
        let flags = requirement.flags().join(" ");
        match requirement {
            Requirement::WaveSize => format!(
                "waves of {} lanes, within which its work-items share data, as on {}",
                self.function.wave_size.unwrap_or(1),
                self.module.target
            ),
            Requirement::FlushedSingles => format!("denormal floats flushed to zero, by {flags}"),
            Requirement::FlushedDoubles => {
                format!("denormal halves and doubles flushed to zero, by {flags}")
            }
            Requirement::KeptSingles => format!("denormal floats kept, by {flags}"),
            Requirement::NormalOperands => {
                "no denormal in a minimum, a maximum or an atomic sum".to_owned()
            }
            Requirement::QuietNans => "no signalling NaN in a clamp or a median".to_owned(),
            Requirement::EqualGroups => "work-groups that all have one size".to_owned(),
            Requirement::SeparateBuffers => {
                "buffers that are the same or do not overlap".to_owned()
            }
            Requirement::SmallBuffers => {
                "buffers under 4 GiB, and no index that overflows".to_owned()
            }
            Requirement::NoRaces => {
                "no race between work-items, as the binary's lanes run in step".to_owned()
            }
            Requirement::LenientBarriers => {
                "barriers that only some work-items may reach, as on an AMD GPU".to_owned()
            }
            Requirement::SomeoneStays => {
                "a work-item in each group that stays for the loops with barriers".to_owned()
            }
            Requirement::IndicesInRange => {
                "local and private indices within their arrays".to_owned()
            }
            Requirement::DefaultConstants => {
                "the default values of its specialisation constants".to_owned()
            }
            _ => super::c::explain(self.module, requirement),
        }
    }
}

fn heeds_denormal_mode(op: Op) -> bool {
    let only_moves_bits = matches!(op, Op::Fneg | Op::Fabs | Op::Copysign);
    matches!(op, Op::Call | Op::Fcmp { .. } | Op::Fconvert { .. } | Op::Builtin { .. })
        || op.info().class == unkern_ir::OpClass::Float && !only_moves_bits
}
