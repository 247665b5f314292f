//! Ops that know about the lanes of a wave, as clang's AMDGPU built-ins.

use cranelift_entity::EntitySet;
use unkern_ir::{Op, Type, Value};

use super::Writer;
use super::ctype::{INT, Scalar, UINT, ULONG};
use crate::tree::Expr;

impl Writer<'_> {
    fn is_all_lanes(&self, mask: Value) -> bool {
        self.function.as_constant(mask) == Some(u32::MAX.into())
    }

    /// Whether these terms count every lane below this one, in both halves of the wave.
    pub(super) fn counts_all_lanes_below(&self, terms: &[Value]) -> bool {
        let first_lane = |term| match self.inlined(term)? {
            (Op::CountBelow { first }, &[mask]) if self.is_all_lanes(mask) => Some(first),
            _ => None,
        };
        matches!([terms[0], terms[1]].map(first_lane), [Some(0), Some(32)] | [Some(32), Some(0)])
    }

    pub(super) fn lane_index(&mut self) -> Expr {
        self.crosses_lanes = true;
        self.helper("lane_index", UINT, [])
    }

    /// The values that a compiler may make the moved operand of a `subrev` or a reversed shift. Clang
    /// takes DPP to move the first operand of those, and the hardware moves the second.
    pub(super) fn reversible_operands(&self) -> EntitySet<Value> {
        let (function, mut found) = (self.function, EntitySet::new());
        if !function.has_op(Op::Dpp { control: 0, rows: 0, banks: 0, zero_fill: false })
            && !function.has_op(Op::Dpp8 { selectors: 0 })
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
                Some((Op::Add | Op::Or | Op::Select, args)) if uses[value] <= 1 => {
                    work.extend(args)
                }
                Some((Op::Zext | Op::Sext | Op::Trunc | Op::High | Op::Join | Op::And, args)) => {
                    work.extend(args)
                }
                _ => {}
            }
        }
        found
    }

    pub(super) fn wave_op(&mut self, op: Op, args: &[Value], ty: Type) -> Option<(Expr, Scalar)> {
        let size = self.function.wave_size?;
        self.crosses_lanes = true;
        let builtin = |name: &str, operands: Vec<Expr>| {
            Expr::Call(format!("__builtin_amdgcn_{name}"), operands)
        };
        let code = |number: u32| {
            Expr::Text(if number < 16 { number.to_string() } else { format!("{number:#x}") })
        };
        let mut words = |order: &[usize]| {
            order.iter().map(|&index| self.exactly(args[index], INT)).collect::<Vec<Expr>>()
        };
        Some(match op {
            Op::ReadLane => (builtin("readlane", words(&[0, 1])), INT),
            Op::ReadFirstLane => (builtin("readfirstlane", words(&[0])), INT),
            Op::Dpp { control, rows, banks, zero_fill } => {
                let settings = [code(control), code(rows), code(banks), Expr::text(zero_fill)];
                (builtin("update_dpp", [&words(&[1, 0])[..], &settings].concat()), INT)
            }
            Op::Swizzle { pattern } => {
                (builtin("ds_swizzle", [words(&[0]), vec![code(pattern)]].concat()), INT)
            }
            Op::GatherLanes => (builtin("ds_bpermute", words(&[0, 1])), INT),
            Op::ScatterLanes => (builtin("ds_permute", words(&[0, 1])), INT),
            Op::Dpp8 { selectors } => {
                (builtin("mov_dpp8", vec![self.exactly(args[0], UINT), code(selectors)]), UINT)
            }
            Op::PermuteRow { across, fetch_idle, zero_fill } => {
                let mut operands = [1, 0].map(|index| self.exactly(args[index], UINT)).to_vec();
                let selectors = self.exactly(args[2], ULONG);
                operands.extend(match self.function.as_constant(args[2]) {
                    Some(bits) => [code(bits as u32), code((bits >> 32) as u32)],
                    None => [selectors.clone(), Expr::binary(">>", selectors, code(32))],
                });
                operands.extend([fetch_idle, zero_fill].map(Expr::text));
                (builtin(if across { "permlanex16" } else { "permlane16" }, operands), UINT)
            }
            Op::Ballot | Op::AnyLane => {
                let mask = builtin(&format!("ballot_w{size}"), vec![self.test(args[0]).holds]);
                match op {
                    Op::Ballot => {
                        super::integers::narrowed((mask, Scalar::Unsigned(size)), ty, false)
                    }
                    _ => (Expr::binary("!=", mask, code(0)), Scalar::Bool),
                }
            }
            Op::CountBelow { first: 0 } if size == 32 && self.is_all_lanes(args[0]) => {
                (self.lane_index(), UINT)
            }
            Op::CountBelow { first } => (
                builtin(
                    if first == 0 { "mbcnt_lo" } else { "mbcnt_hi" },
                    vec![self.convertible(args[0], UINT), code(0)],
                ),
                UINT,
            ),
            Op::LaneBit => {
                let mask = self
                    .exactly(args[0], Scalar::Unsigned(self.function.ty(args[0]).bits().max(size)));
                let moved = Expr::binary(">>", mask, self.lane_index());
                (Expr::binary("!=", Expr::binary("&", moved, code(1)), code(0)), Scalar::Bool)
            }
            Op::WriteLane => {
                let index = Expr::binary("&", self.convertible(args[2], UINT), code(size - 1));
                let is_here = Expr::binary("==", self.lane_index(), index);
                let [old, new] = [0, 1].map(|index| self.exactly(args[index], UINT));
                (Expr::Conditional(Box::new([is_here, new, old])), UINT)
            }
            _ => return None,
        })
    }
}
