//! How alike two values are, and which ops form chains. These only guide the search.

use std::hash::BuildHasher;

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxBuildHasher, FxHashSet};
use unkern_ir::{Inst, Op, Type, Value};

use super::grouped;
use super::order::Order;
use crate::analysis::uses::Uses;
use crate::edit::Editor;
use crate::tiles::{root_and_offset, uncast};

const DEPTH: usize = 3;
const MAX_TWIN_DEPTH: usize = 6;
const LEAST_TWIN_OPS: f32 = 9.0;

pub(super) struct Shapes {
    /// Hashes of the ops behind each value, down to one, two and three levels.
    hashes: SecondaryMap<Value, [u64; DEPTH]>,
    /// About how many ops each value alone needs.
    sizes: SecondaryMap<Value, f32>,
    /// The length of the chain that ends in each op, and the operand by which that goes on.
    links: SecondaryMap<Inst, (usize, usize)>,
}

/// Whether an op takes so little text that a loop repeats it, and keeps no array of its results.
pub(super) fn is_free(editor: &Editor, inst: Inst) -> bool {
    let data = &editor.function.insts[inst];
    let Some(ty) = data.results.first().map(|&it| editor.ty(it)) else { return false };
    match data.op {
        Op::Add => editor.bits(data.args[1]).is_some(),
        Op::Fconvert { .. } => ty == Type::F16,
        Op::Bitcast | Op::Zext | Op::Sext | Op::Trunc | Op::High | Op::PtrToInt => true,
        Op::Extract { .. } | Op::Fneg | Op::Fabs => true,
        op => op.is_pure() && (ty.is_bool() || ty.space().is_some()),
    }
}

/// The operands in which an op may carry a sum.
fn carriers(op: Op) -> &'static [usize] {
    match op {
        _ if op.is_matrix_product() => &[2],
        Op::Fma => &[2],
        Op::Fadd | Op::Fmul | Op::Fmin | Op::Fmax | Op::FminSignalling | Op::FmaxSignalling => {
            &[1, 0]
        }
        Op::Add | Op::Xor | Op::Smin | Op::Smax | Op::Umin | Op::Umax => &[1, 0],
        _ => &[],
    }
}

impl Shapes {
    pub fn new(editor: &Editor, uses: &Uses, order: &Order) -> Self {
        let function = &*editor.function;
        let mut shapes = Self {
            hashes: function.per_value(),
            sizes: function.per_value(),
            links: function.per_inst(),
        };
        for (block, inst) in editor.insts() {
            let data = &function.insts[inst];
            let &[result] = &data.results[..] else { continue };
            shapes.hashes[result] = match data.op {
                Op::Bitcast => shapes.hashes[data.args[0]],
                Op::Add if editor.bits(data.args[1]).is_some() => shapes.hashes[data.args[0]],
                Op::Extract { .. } => [0; DEPTH],
                Op::Load { .. } | Op::BufferLoad => {
                    let root = root_and_offset(editor, data.args[0]).0;
                    let named = editor.unary(Op::IntToPtr, root).is_none().then_some(root);
                    [FxBuildHasher.hash_one(named); DEPTH]
                }
                op => std::array::from_fn(|depth| {
                    let below = data.args.iter().filter(|_| depth > 0);
                    let sum = below
                        .fold(0, |sum: u64, &it| sum.wrapping_add(shapes.hashes[it][depth - 1]));
                    FxBuildHasher.hash_one((op.index(), sum))
                }),
            };
            let share = |&it: &Value| shapes.sizes[it] / uses.of(it).len() as f32;
            let own = if is_free(editor, inst) { 0.0 } else { 1.0 };
            shapes.sizes[result] = data.args.iter().map(share).fold(own, |sum, it| sum + it);
            let link = |&index: &usize| {
                let earlier = function.inst_of(data.args[index]).filter(|&it| {
                    function.insts[it].op == data.op
                        && order.blocks[it] == block
                        && uses.of(data.args[index]).len() == 1
                });
                (1 + earlier.map_or(0, |it| shapes.links[it].0), index)
            };
            shapes.links[inst] =
                carriers(data.op).iter().map(link).max_by_key(|it| it.0).unwrap_or_default();
        }
        shapes
    }

    pub fn of(&self, value: Value, depth: usize) -> u64 {
        self.hashes[value][depth - 1]
    }

    /// The values behind an op that are so alike, and so large, that one loop had better compute them all.
    pub fn twins(&self, editor: &Editor, root: Inst) -> FxHashSet<Value> {
        let (mut level, mut found) = (editor.function.insts[root].args.to_vec(), Vec::new());
        for _ in 0..MAX_TWIN_DEPTH {
            level.retain(|it| self.sizes[*it] >= 3.0 && !found.contains(it));
            level.sort();
            level.dedup();
            level.truncate(32);
            found.extend(&level);
            level = level
                .iter()
                .filter_map(|&it| editor.function.producer(it))
                .flat_map(|it| it.1)
                .copied()
                .collect();
        }
        found.retain(|&it| {
            editor
                .function
                .inst_of(it)
                .is_some_and(|it| !is_free(editor, it) && self.links[it].0 < 3)
        });
        let is_large = |group: &Vec<Value>| {
            let sizes = || group.iter().map(|&it| self.sizes[it]);
            let least = sizes().fold(f32::MAX, f32::min);
            least * (group.len() - 1) as f32 >= LEAST_TWIN_OPS
                && sizes().all(|it| it <= 1.5 * least)
        };
        let mut groups = grouped(found, |&it| (self.of(it, DEPTH), editor.ty(it)));
        groups.retain(is_large);
        let most = groups.iter().map(Vec::len).max();
        groups.into_iter().filter(|it| Some(it.len()) == most).flatten().collect()
    }

    /// What an op's operands look like, in any order. Those of an access are only its data.
    pub fn of_operands(&self, editor: &Editor, inst: Inst) -> u64 {
        let data = &editor.function.insts[inst];
        match data.op {
            Op::Load { .. } | Op::BufferLoad => 0,
            Op::Store { .. } | Op::BufferStore | Op::Atomic { .. } => self.of(data.args[1], 2),
            op if op.is_matrix_product() => 0,
            _ => data.args.iter().fold(0, |sum: u64, &it| sum.wrapping_add(self.of(it, 2))),
        }
    }

    pub fn likeness(&self, editor: &Editor, a: Value, b: Value) -> usize {
        let source = |value| match editor.function.producer(uncast(editor, value)) {
            Some((Op::Extract { .. }, whole)) => whole[0],
            _ => value,
        };
        let (first, second) = (source(a), source(b));
        let is_constant = |value| editor.bits(value).is_some();
        (0..DEPTH).filter(|&it| self.hashes[a][it] == self.hashes[b][it]).count()
            + (0..DEPTH).filter(|&it| self.hashes[first][it] == self.hashes[second][it]).count()
            + usize::from(is_constant(a) == is_constant(b))
            + 4 * usize::from(a == b)
    }

    /// The like steps that end in an op, from the last back, each with the operand that it carries.
    pub fn chain(&self, editor: &Editor, last: Inst) -> Vec<(Inst, usize)> {
        let insts = &editor.function.insts;
        let added = |inst: Inst, carrier: usize| {
            let others = insts[inst].args.iter().enumerate().filter(|it| it.0 != carrier);
            others.fold(0, |sum: u64, it| sum.wrapping_add(self.of(*it.1, 1)))
        };
        let model = added(last, self.links[last].1);
        let (mut steps, mut next) = (Vec::new(), Some(last));
        while let Some(inst) = next {
            let (op, (length, link)) = (insts[inst].op, self.links[inst]);
            let fits = |&it: &usize| {
                (length == 1 || it == link) && (op.is_matrix_product() || added(inst, it) == model)
            };
            let Some(carrier) = carriers(op).iter().copied().rfind(fits) else { break };
            steps.push((inst, carrier));
            next = editor.function.inst_of(insts[inst].args[carrier]).filter(|_| length > 1);
        }
        steps
    }

    pub fn may_end_chain(&self, inst: Inst, least: usize) -> bool {
        self.links[inst].0 >= least
    }
}
