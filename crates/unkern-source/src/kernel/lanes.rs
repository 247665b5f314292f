//! Ops that know about the lanes of a wave, as clang's AMDGPU built-ins.

use cranelift_entity::EntitySet;
use unkern_ir::{Function, Op, Value, keywords};

use super::{KernelBackend, KernelIntrinsic};
use crate::lower::{Lowering, Number, narrowed};
use crate::tree::BinaryOp::{BitAnd, Equal, NotEqual, ShiftRight};
use crate::tree::{Expr, Helper, INT, Scalar, UINT, ULONG, literal};

keywords! {
    pub enum LaneFunction {
        Ballot32 = "ballot_w32",
        Ballot64 = "ballot_w64",
        CountBelowHigh = "mbcnt_hi",
        CountBelowLow = "mbcnt_lo",
        Dpp8 = "mov_dpp8",
        Gather = "ds_bpermute",
        PermuteAcrossRows = "permlanex16",
        PermuteRow = "permlane16",
        ReadFirstLane = "readfirstlane",
        ReadLane = "readlane",
        Scatter = "ds_permute",
        SwapHalves = "permlane64",
        Swizzle = "ds_swizzle",
    }
}

/// The values that a compiler may make the moved operand of a `subrev` or a reversed shift. Clang
/// takes DPP to move the first operand of those, and the hardware moves the second.
pub fn reversible_operands(function: &Function) -> EntitySet<Value> {
    let mut found = EntitySet::new();
    if !function.has_op(Op::Dpp { control: 0, rows: 0, banks: 0, zero_fill: false })
        && !function.has_op(Op::Dpp8 { selectors: 0 })
        && !function.has_op(Op::ShareLane { group: 0 })
    {
        return found;
    }
    let (mut uses, mut work) = (function.per_value::<u32>(), Vec::new());
    let is_negative = |value| match function.producer(value) {
        Some((op, _)) => matches!(op, Op::Sub | Op::Not | Op::Sext | Op::Mul | Op::Select),
        None => function.as_constant(value).is_some(),
    };
    for data in function.placed().map(|(_, inst)| &function.insts[inst]) {
        data.args.iter().for_each(|&arg| uses[arg] += 1);
        match data.op {
            Op::Sub | Op::UsubSat | Op::SsubSat | Op::Not => work.extend(&data.args),
            Op::Shl | Op::Lshr | Op::Ashr => work.push(data.args[1]),
            Op::Add | Op::Mul if data.args.iter().any(|&arg| is_negative(arg)) => {
                work.extend(&data.args)
            }
            _ => {}
        }
    }
    while let Some(value) = work.pop() {
        match function.producer(value).filter(|_| found.insert(value)) {
            // A sum is only taken apart if nothing else needs it.
            Some((Op::Add | Op::Or | Op::Select, args)) if uses[value] <= 1 => work.extend(args),
            Some((Op::Zext | Op::Sext | Op::Trunc | Op::High | Op::Join | Op::And, args)) => {
                work.extend(args)
            }
            _ => {}
        }
    }
    found
}

impl<B: KernelBackend> Lowering<'_, B> {
    fn is_all_lanes(&self, mask: Value) -> bool {
        self.function.as_constant(mask) == Some(u32::MAX.into())
    }

    /// Whether these terms count every lane below this one, in both halves of the wave.
    pub fn counts_all_lanes_below(&self, terms: &[Value]) -> bool {
        let first_lane = |term| match self.inlined(term)? {
            (Op::CountBelow { first }, &[mask]) if self.is_all_lanes(mask) => Some(first),
            _ => None,
        };
        matches!([terms[0], terms[1]].map(first_lane), [Some(0), Some(32)] | [Some(32), Some(0)])
    }

    pub(super) fn lane_index(&mut self) -> Number {
        self.context.crosses_lanes = true;
        (self.helper(Helper::LaneIndex, []), UINT)
    }

    pub(super) fn wave_op(&mut self, op: Op, args: &[Value], result: Value) -> Option<Number> {
        use LaneFunction::*;
        let size = self.context.wave_size?;
        self.context.crosses_lanes = true;
        let code = |number: u32| literal::code(number.into(), 16);
        // A built-in on the operands in this order, all of the type of its result, and then on `rest`.
        let call = |cx: &mut Self, function, order: &[usize], ty, rest: &[Expr]| {
            let words = order.iter().map(|&index| cx.exactly(args[index], ty));
            let operands: Vec<Expr> = words.chain(rest.iter().cloned()).collect();
            (cx.intrinsic(KernelIntrinsic::Lanes(function), operands), ty)
        };
        let value = match op {
            Op::ReadLane => call(self, ReadLane, &[0, 1], INT, &[]),
            Op::ReadFirstLane => call(self, ReadFirstLane, &[0], INT, &[]),
            Op::Dpp { .. } => self.dpp(op, args, result),
            Op::ShareLane { group } => self.shared_lane(group, args),
            Op::Swizzle { pattern } => call(self, Swizzle, &[0], INT, &[code(pattern)]),
            Op::GatherLanes => call(self, Gather, &[0, 1], INT, &[]),
            Op::SwapHalves if size == 64 => call(self, SwapHalves, &[0], UINT, &[]),
            Op::ScatterLanes => call(self, Scatter, &[0, 1], INT, &[]),
            Op::Dpp8 { selectors } => call(self, Dpp8, &[0], UINT, &[code(selectors)]),
            Op::PermuteRow { across, fetch_idle, zero_fill } => {
                let [old, new] = [1, 0].map(|index| self.exactly(args[index], UINT));
                let selectors = self.exactly(args[2], ULONG);
                let [low, high] = match self.function.as_constant(args[2]) {
                    Some(bits) => [code(bits as u32), code((bits >> 32) as u32)],
                    None => [selectors.clone(), Expr::binary(ShiftRight, selectors, code(32))],
                };
                let operands = [
                    old,
                    new,
                    low,
                    high,
                    literal::boolean(fetch_idle),
                    literal::boolean(zero_fill),
                ];
                call(
                    self,
                    if across { PermuteAcrossRows } else { PermuteRow },
                    &[],
                    UINT,
                    &operands,
                )
            }
            Op::Ballot | Op::AnyLane => {
                let (function, condition) =
                    (if size == 32 { Ballot32 } else { Ballot64 }, self.test(args[0]).holds);
                let mask = call(self, function, &[], Scalar::Unsigned(size), &[condition]);
                match op {
                    Op::Ballot => narrowed(mask, self.function.ty(result), false),
                    _ => (Expr::binary(NotEqual, mask.0, code(0)), Scalar::Bool),
                }
            }
            Op::CountBelow { first: 0 } if size == 32 && self.is_all_lanes(args[0]) => {
                self.lane_index()
            }
            Op::CountBelow { first } => {
                let operands = [self.convertible(args[0], UINT), code(0)];
                call(
                    self,
                    if first == 0 { CountBelowLow } else { CountBelowHigh },
                    &[],
                    UINT,
                    &operands,
                )
            }
            Op::LaneBit => {
                let mask = self
                    .exactly(args[0], Scalar::Unsigned(self.function.ty(args[0]).bits().max(size)));
                let moved = Expr::binary(ShiftRight, mask, self.lane_index().0);
                (
                    Expr::binary(NotEqual, Expr::binary(BitAnd, moved, code(1)), code(0)),
                    Scalar::Bool,
                )
            }
            Op::WriteLane => {
                let index = Expr::binary(BitAnd, self.convertible(args[2], UINT), code(size - 1));
                let is_here = Expr::binary(Equal, self.lane_index().0, index);
                let [old, new] = [0, 1].map(|index| self.exactly(args[index], UINT));
                (Expr::conditional(is_here, new, old), UINT)
            }
            _ => return None,
        };
        let is_apart = matches!(op, Op::Dpp { .. } | Op::Dpp8 { .. } | Op::ShareLane { .. })
            && self.context.is_reversible.contains(result);
        Some(if is_apart { (self.helper(Helper::KeptApart, [value.0]), INT) } else { value })
    }
}
