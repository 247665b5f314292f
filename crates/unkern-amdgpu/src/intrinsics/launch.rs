//! Ids, the tables that a launch fills in, and the local memory whose size it gives.

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::smallvec;
use unkern_ir::{
    Build, CallGraph, Checked, Emit, Linkage, Module, Op, Query, Space, Type, Value, Values, part,
};

use super::{Call, Intrinsics};
use crate::lift::Table;

fn id(code: &mut Checked, what: Query, axis: u32) -> Value {
    let id = code.query(what, axis);
    code.trunc(Type::I32, id)
}

impl Intrinsics {
    pub(super) fn on_launch(&self, name: &str, call: &mut Call) -> Option<Values> {
        let &[ty] = call.results else { return None };
        let value = match name {
            "wavefrontsize" => {
                let size = self.target_for(call)?.wave_size();
                call.code.word(size)
            }
            "wave.id" => {
                let (size, code) = (self.target_for(call)?.wave_size(), &mut *call.code);
                let last = id(code, Query::LocalId, 2);
                let place = [1, 0].into_iter().fold(last, |place, axis| {
                    let (size, own) =
                        (id(code, Query::LocalSize, axis), id(code, Query::LocalId, axis));
                    let below = code.mul(place, size);
                    code.add(below, own)
                });
                code.by_constant(Op::Lshr, place, size.ilog2().into())
            }
            "implicitarg.ptr" => self.table(Table::Arguments, call),
            "dispatch.ptr" => self.table(Table::Dispatch, call),
            // A generic pointer keeps its own space for as long as that is known.
            "is.shared" | "is.private" => {
                let space = call.type_at(0)?.space().filter(|&it| it != Space::Generic)?;
                let asked = if name == "is.shared" { Space::Local } else { Space::Private };
                call.code.boolean(space == asked)
            }
            "addrspacecast.nonnull" => call.scalar(0)?,
            _ => {
                let (what, axis) = name.rsplit_once(".id.").filter(|_| ty == Type::I32)?;
                let axis = ["x", "y", "z"].iter().position(|&it| it == axis)? as u32;
                match what {
                    "workitem" => id(call.code, Query::LocalId, axis),
                    "workgroup" => id(call.code, Query::GroupId, axis),
                    _ => return None,
                }
            }
        };
        Some(smallvec![value])
    }

    /// Gives HIP's `extern __shared__` array all the local memory that a group can have, less the most
    /// that a kernel beside it declares.
    pub fn size_dynamic_local(&self, module: &mut Module, name: &str) {
        let locals = module.globals.iter().filter(|it| it.space == Space::Local && it.name != name);
        let sizes =
            FxHashMap::from_iter(locals.map(|it| (&*it.name, it.size.next_multiple_of(16))));
        let declared = |kernel| {
            let reached = CallGraph::new(module, kernel).components.concat();
            let names = reached.iter().flat_map(|&it| part::symbols(&module.functions[it]));
            let names = FxHashSet::from_iter(names);
            names.contains(name).then(|| names.iter().filter_map(|it| sizes.get(it)).sum())
        };
        let kernels =
            (0..module.functions.len()).filter(|&it| module.functions[it].kernel.is_some());
        let used: u64 = kernels.filter_map(declared).max().unwrap_or(0);
        for global in module.globals.iter_mut().filter(|it| it.name == name) {
            global.size = u64::from(self.local_bytes()).saturating_sub(used).max(16);
            (global.align, global.variable.element) = (global.align.max(16), None);
            global.variable.linkage = Linkage::Internal;
            global.variable.section = unkern_ir::Global::DYNAMIC_SECTION.to_owned();
        }
    }

    fn table(&self, table: Table, call: &mut Call) -> Value {
        self.has_tables.set(true);
        let ty = call.code.pointers.pointer(Space::Constant);
        call.code.launch_table(ty, table as u32)
    }
}
