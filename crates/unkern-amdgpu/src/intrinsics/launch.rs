//! Ids, and the tables that a launch fills in.

use smallvec::smallvec;
use unkern_ir::{Build, Checked, Emit, Op, Query, Space, Type, Value, Values};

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
            "implicitarg.ptr" => self.table(Table::Arguments, ty, call),
            "dispatch.ptr" => self.table(Table::Dispatch, ty, call),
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

    fn table(&self, table: Table, ty: Type, call: &mut Call) -> Value {
        self.has_tables.set(true);
        call.code.launch_table(ty, table as u32)
    }
}
