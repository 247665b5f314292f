//! Recognises the loop in which a wave adds up its lanes' values for one atomic.

use rustc_hash::FxHashSet;
use unkern_ir::{AtomicOp, Bits, Block, Emit, Exit, Op, Type, Value};

use super::atomics::is_all_active;
use crate::analysis::linear::Linear;
use crate::analysis::uses::Uses;
use crate::edit::Editor;

/// The op by which the values of several lanes become one, for an atomic that allows it.
pub(crate) fn joins_by(operation: AtomicOp) -> Option<Op> {
    Some(match operation {
        AtomicOp::Add | AtomicOp::Sub => Op::Add,
        AtomicOp::And => Op::And,
        AtomicOp::Or => Op::Or,
        AtomicOp::Xor => Op::Xor,
        AtomicOp::Smin => Op::Smin,
        AtomicOp::Smax => Op::Smax,
        AtomicOp::Umin => Op::Umin,
        AtomicOp::Umax => Op::Umax,
        AtomicOp::Fadd => Op::Fadd,
        AtomicOp::Fmin => Op::Fmin,
        AtomicOp::Fmax => Op::Fmax,
        _ => return None,
    })
}

/// Whether joining a value with these bits leaves it as it is.
pub(super) fn is_identity(operation: AtomicOp, ty: Type, bits: Bits) -> bool {
    let real = || Type::float(ty.bits()).real(bits);
    match operation {
        AtomicOp::And | AtomicOp::Umin => bits == ty.mask(),
        AtomicOp::Smin => bits == ty.mask() >> 1,
        AtomicOp::Smax => bits == ty.sign_bit(),
        AtomicOp::Fadd => real() == 0.0,
        AtomicOp::Fmin => real().is_nan() || real() == f64::INFINITY,
        AtomicOp::Fmax => real().is_nan() || real() == f64::NEG_INFINITY,
        _ => bits == 0,
    }
}

/// `do { lane = ctz(left); shares[lane] = sum; sum += values[lane]; left &= ~(1 << lane); } while (left)`
pub(super) struct Scan {
    pub block: Block,
    /// The ballot of the active lanes, with which `left` starts.
    pub lanes: Value,
    left: Value,
    sum: Value,
    /// What `sum` starts with.
    identity: Value,
}

fn uncast(editor: &Editor, value: Value) -> Value {
    editor.unary(Op::Bitcast, value).unwrap_or(value)
}

impl Scan {
    pub fn find(editor: &Editor, uses: &Uses, total: Value, operation: AtomicOp) -> Option<Self> {
        let (function, total) = (&*editor.function, uncast(editor, total));
        let step = editor.node(total).filter(|node| Some(node.op) == joins_by(operation))?;
        let (sum, block, item) = step.both_ways().into_iter().find_map(|(sum, item)| {
            let sum = uncast(editor, sum);
            Some((sum, editor.merge_block(sum)?, uncast(editor, item)))
        })?;
        let Exit::Branch(is_done, [_, again]) = &function.blocks[block].exit else { return None };
        let (rest, 0) = editor.by_constant(Op::Eq, *is_done).filter(|_| again.target == block)?
        else {
            return None;
        };
        let cleared = editor.node(rest).filter(|node| node.op == Op::And)?;
        let (left, lane) = cleared.both_ways().into_iter().find_map(|(left, others)| {
            let (one, lane) = editor.binary(Op::Shl, editor.unary(Op::Not, others)?)?;
            (editor.is(one, 1) && is_lowest_bit(editor, lane, left)).then_some((left, lane))
        })?;
        let ([lanes, next], [identity, carried]) = (
            editor.on_edges(block, left)[..].try_into().ok()?,
            editor.on_edges(block, sum)[..].try_into().ok()?,
        );
        let is_read = |part: Value| {
            let read = editor.binary(Op::ReadLane, part);
            read.is_some_and(|(from, index)| index == lane && uses.home(function, from) != block)
        };
        let is_item = editor
            .binary(Op::Join, item)
            .map_or(is_read(item), |(low, high)| is_read(low) && is_read(high));
        let is_plain =
            function.blocks[block].insts.iter().map(|&inst| &function.insts[inst]).all(|data| {
                match data.op {
                    Op::ReadLane => data.args[1] == lane,
                    Op::WriteLane => data.args[2] == lane,
                    op => op.is_pure(),
                }
            });
        let is_loop = next == rest
            && uncast(editor, carried) == total
            && editor
                .bits(identity)
                .is_some_and(|bits| is_identity(operation, editor.ty(identity), bits));
        (is_item && is_plain && is_loop && is_all_active(editor, lanes)).then_some(Self {
            block,
            lanes,
            left,
            sum,
            identity,
        })
    }

    /// Whether a value is each lane's sum over the lanes below it, plus what no lane affects.
    pub fn is_share(&self, editor: &Editor, share: Value, of_wave: &FxHashSet<Value>) -> bool {
        let is_written = |value: Value, part: Option<Op>| {
            let written = editor
                .node(value)
                .filter(|node| node.op == Op::WriteLane)
                .map(|node| uncast(editor, node.b));
            written.and_then(|x| {
                part.map_or(Some(x), |op| editor.unary(op, x).map(|x| uncast(editor, x)))
            }) == Some(self.sum)
        };
        let is_exact = |value: Value| match editor.binary(Op::Join, value) {
            Some((low, high)) => {
                is_written(low, Some(Op::Trunc)) && is_written(high, Some(Op::High))
            }
            None => is_written(value, None),
        };
        let share = uncast(editor, share);
        is_exact(share)
            || editor.ty(share).is_int() && {
                let mut terms = Linear::of(editor, share).terms;
                terms.retain(|term| of_wave.contains(&term.0));
                matches!(terms[..], [(term, 1)] if is_exact(term))
            }
    }

    /// Makes the loop run once, for this lane alone.
    pub fn take_one_lane(&self, editor: &mut Editor) {
        let one = editor.constant(editor.ty(self.left), 1);
        editor.replace(self.left, one);
        editor.replace(self.sum, self.identity);
        let reads = editor.function.blocks[self.block].insts.clone().into_iter();
        let writes: Vec<_> = editor.insts().into_iter().map(|(_, inst)| inst).collect();
        for inst in reads {
            if let (Op::ReadLane, args) = editor.visit(inst) {
                editor.replace(editor.result(inst), args[0]);
            }
        }
        for inst in writes {
            if let (Op::WriteLane, args) = editor.visit(inst)
                && is_lowest_bit(editor, args[2], self.left)
            {
                editor.replace(editor.result(inst), args[1]);
            }
        }
    }
}

/// Whether `lane` is the place of the lowest bit of `mask`, when that is not empty.
fn is_lowest_bit(editor: &Editor, lane: Value, mask: Value) -> bool {
    let Some(node) = editor.node(lane) else { return false };
    match node.op {
        Op::Ctz => node.a == mask,
        Op::Trunc => is_lowest_bit(editor, node.a, mask),
        Op::Select => {
            editor.by_constant(Op::Eq, node.a) == Some((mask, 0))
                && is_lowest_bit(editor, node.c, mask)
        }
        _ => false,
    }
}
