//! What a kernel asks of its launch, as `threadIdx` and its kin.

use std::collections::BTreeSet;

use cranelift_entity::EntityRef;
use unkern_ir::{FieldContent, Function, Kernel, Op, Query, Requirement};

use super::Hip;
use super::intrinsics::{Intrinsic, Word};
use crate::kernel::{KernelIntrinsic, insts};
use crate::lower::{Lowering, Number};
use crate::tree::BinaryOp::{Plus, Times};
use crate::tree::{Callee, Expr, Helper, INT, IntrinsicId, UINT, ULONG, literal};

pub fn require(kernel: &Kernel, functions: &[&Function], requires: &mut BTreeSet<Requirement>) {
    use Query::*;
    // The text has ids without an offset, so it needs nothing of the launch for them.
    requires.remove(&Requirement::NoOffset);
    requires.remove(&Requirement::DeviceAtomics);
    requires.extend(kernel.required_size.map(|_| Requirement::GroupSize));
    let mut fields = kernel.tables.iter().flat_map(|table| &table.fields);
    let may_be_partial = !fields.any(|it| matches!(it.content, FieldContent::Query(LocalSize, _)));
    let asks = insts(functions).any(|(_, data)| match data.op {
        Op::Query { what, .. } => !matches!(what, LocalId | GroupId | GlobalOffset | WorkDim),
        _ => false,
    });
    requires.extend((may_be_partial && asks).then_some(Requirement::EqualGroups));
}

impl Lowering<'_, Hip> {
    pub(super) fn query(&mut self, what: Query, dimension: u32) -> Number {
        let kernel = self.module.functions.iter().find_map(|it| it.kernel.as_ref());
        let mut coordinate =
            |word| Expr::Intrinsic(self.intern(Intrinsic::Coordinate(word, dimension)));
        let [thread, block, grid] =
            [Word::ThreadIdx, Word::BlockIdx, Word::GridDim].map(&mut coordinate);
        let size = match kernel.and_then(|it| it.required_size) {
            Some(size) => literal::suffixed(size[dimension as usize].into(), INT, false),
            None => coordinate(Word::BlockDim),
        };
        let mut offset = || self.helper(Helper::GridOffset, [literal::decimal(dimension)]);
        let answer = match what {
            Query::LocalId => thread,
            Query::GroupId => block,
            Query::LocalSize | Query::EnqueuedLocalSize if matches!(size, Expr::Literal(_)) => {
                return (size, INT);
            }
            Query::LocalSize | Query::EnqueuedLocalSize => size,
            Query::NumGroups | Query::FullGroups => grid,
            Query::LeftOver => return (literal::decimal(0), INT),
            // A launch has fewer than 2^32 threads in a dimension.
            Query::GlobalSize => Expr::binary(Times, grid, size),
            Query::GlobalId => {
                let id = Expr::binary(Plus, Expr::binary(Times, block, size), thread);
                if !kernel.is_some_and(|it| it.requires.contains(&Requirement::NoOffset)) {
                    return (Expr::binary(Plus, id, offset()), ULONG);
                }
                id
            }
            Query::GlobalOffset => return (offset(), ULONG),
            Query::WorkDim => self.work_dimensions(),
        };
        (answer, UINT)
    }

    /// In older headers `threadIdx.x` is an object that only converts to a number. Without a cast it
    /// would decide no overload, take the type of the other side of a `?:`, and reach `printf` whole.
    pub(super) fn with_plain_operands(&self, expr: Expr) -> Expr {
        let intrinsic = |id: &IntrinsicId| &self.symbols.intrinsics[id.index()];
        let plain = |operand: &Expr| match operand {
            Expr::Intrinsic(id) if matches!(intrinsic(id), Intrinsic::Coordinate(..)) => {
                operand.clone().cast(UINT)
            }
            _ => operand.clone(),
        };
        let is_open = |callee: &Callee| match callee {
            Callee::Intrinsic(id) => matches!(
                intrinsic(id),
                Intrinsic::Word(Word::Min | Word::Max) | Intrinsic::Kernel(KernelIntrinsic::Printf)
            ),
            Callee::Bitcast(..) => true,
            Callee::Vector(..) => expr.parts().len() == 1,
            _ => false,
        };
        match &expr {
            Expr::Conditional(parts) => {
                Expr::conditional(parts[0].clone(), plain(&parts[1]), plain(&parts[2]))
            }
            Expr::Call(call) if is_open(&call.0) => {
                Expr::call(call.0.clone(), Vec::from_iter(call.1.iter().map(plain)))
            }
            _ => expr,
        }
    }
}
