//! Chooses the type of each variable: its sign, and what a pointer points to.
//!
//! Any choice is right, as each use casts to what it needs. A good one saves those casts.

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use unkern_ir::cfg::Cfg;
use unkern_ir::{Block, Function, Inst, Op, Space, Type, Value, work};

use super::Lowering;
use crate::backend::Backend;
use crate::tree::{BYTES, CType, Pointee, Pointer, Scalar};

/// Counts, for each variable, the casts that being signed would save. An op whose result `is_small`
/// takes either sign.
pub fn sign_votes(
    function: &Function,
    leader: impl Fn(Value) -> Value,
    is_small: impl Fn(Value) -> bool,
) -> SecondaryMap<Value, i32> {
    let mut votes = function.per_value();
    for inst in function.placed().map(|(_, inst)| &function.insts[inst]) {
        let vote = match inst.op {
            _ if inst.results.first().is_some_and(|&it| is_small(it)) => continue,
            Op::Abs
            | Op::Slt
            | Op::Sle
            | Op::Smin
            | Op::Smax
            | Op::Sdiv
            | Op::Srem
            | Op::Sext
            | Op::Ashr
            | Op::Sitof
            | Op::SmulHigh => 2,
            Op::Ult
            | Op::Ule
            | Op::Umin
            | Op::Umax
            | Op::Udiv
            | Op::Urem
            | Op::Zext
            | Op::Lshr
            | Op::Uitof
            | Op::UmulHigh => -2,
            Op::Shl | Op::Popcount | Op::Clz | Op::FunnelRight => -1,
            op if op.image_access().is_some() => {
                let place = inst.args[op.handle_count()];
                let parts = function.operands_of(Op::Vector, place).unwrap_or_default();
                parts.iter().chain([&place]).for_each(|&it| votes[leader(it)] += 1);
                continue;
            }
            _ => continue,
        };
        let is_shift = matches!(inst.op, Op::Shl | Op::Lshr | Op::Ashr);
        for &arg in &inst.args[..if is_shift { 1 } else { inst.args.len() }] {
            votes[leader(arg)] += vote;
            if let Some((Op::Extract { .. }, &[vector])) = function.producer(arg) {
                votes[leader(vector)] += vote;
            }
        }
    }
    votes
}

/// How a function uses the memory behind each pointer that is not made from another.
#[derive(Default)]
pub struct Accesses {
    /// The number of accesses of each type.
    counts: FxHashMap<Value, SmallVec<[(Type, u32); 2]>>,
    /// Each access to a whole vector, and whether it writes.
    pub vectors: Vec<(Value, Type, bool)>,
    /// The pointers that come from an op, with that op and their space.
    pub roots: Vec<(Value, Op, Space)>,
    /// Those through which the function itself stores.
    pub written: FxHashSet<Value>,
    /// Each step by whole elements, and their size.
    pub steps: Vec<(Value, u32)>,
    /// Each that a call gets an argument from, with the call and that argument.
    pub passed: Vec<(Value, Inst, Value)>,
}

impl Accesses {
    pub fn of(function: &Function, cfg: &Cfg) -> Self {
        let mut bases: SecondaryMap<Value, Option<Value>> = function.per_value();
        let mut this = Self::default();
        for &block in &cfg.order {
            for (index, &param) in pointer_params(function, block) {
                let mut args = cfg.incoming(block).iter().map(|edge| edge.args(function)[index]);
                bases[param] = args.find_map(|arg| bases[arg]).or(Some(param));
            }
            for (at, inst) in
                function.blocks[block].insts.iter().map(|&at| (at, &function.insts[at]))
            {
                if matches!(inst.op, Op::Call | Op::CallIf) {
                    this.passed
                        .extend(inst.args.iter().filter_map(|&arg| Some((bases[arg]?, at, arg))));
                }
                let base = inst.args.first().and_then(|&arg| bases[arg]);
                if let (
                    Op::Load { .. }
                    | Op::Store { .. }
                    | Op::BufferLoad
                    | Op::BufferStore
                    | Op::Atomic { .. }
                    | Op::CompareSwap,
                    Some(base),
                ) = (inst.op, base)
                {
                    let whole = function.ty(inst.results.first().copied().unwrap_or(inst.args[1]));
                    let (ty, is_store) = (whole.element(), inst.results.is_empty());
                    this.written.extend(is_store.then_some(base));
                    this.vectors.extend(whole.is_vector().then_some((base, whole, is_store)));
                    let counts = this.counts.entry(base).or_default();
                    match counts.iter_mut().find(|count| count.0 == ty) {
                        Some(count) => count.1 += 1,
                        None => counts.push((ty, 1)),
                    }
                }
                for &result in &inst.results {
                    let Some(space) = function.ty(result).space() else { continue };
                    bases[result] = match inst.op {
                        Op::Select => bases[inst.args[1]],
                        Op::PtrAdd => base,
                        Op::PtrIndex { stride } => {
                            base.inspect(|&base| this.steps.push((base, stride)))
                        }
                        Op::Segment
                        | Op::SegmentPart { .. }
                        | Op::GlobalAddress { .. }
                        | Op::IntToPtr
                        | Op::Allocate { .. }
                        | Op::Member { .. }
                        | Op::Load { .. }
                        | Op::Call
                        | Op::CallVariadic { .. } => {
                            this.roots.push((result, inst.op, space));
                            Some(result)
                        }
                        _ => None,
                    };
                }
            }
        }
        this
    }

    /// The type of most accesses, among those of the commonest size.
    pub fn commonest(&self, base: Value) -> Option<Type> {
        let counts = self.counts.get(&base)?;
        let of_size =
            |size: u32| counts.iter().filter(|it| it.0.bytes() == size).map(|it| it.1).sum::<u32>();
        counts.iter().max_by_key(|it| (of_size(it.0.bytes()), it.0.bytes(), it.1)).map(|it| it.0)
    }
}

fn pointer_params(function: &Function, block: Block) -> impl Iterator<Item = (usize, &Value)> {
    function.blocks[block]
        .params
        .iter()
        .enumerate()
        .filter(|it| function.ty(*it.1).space().is_some())
}

impl<B: Backend> Lowering<'_, B> {
    /// A scalar in memory that holds other types too.
    pub(super) fn loose(&self, scalar: Scalar) -> Pointee {
        let is_plain = B::RULES.any_types_may_alias && self.function.is_aligned;
        if is_plain { Pointee::Scalar(scalar) } else { Pointee::Loose(scalar) }
    }

    pub fn pointer_type(&self, value: Value) -> Option<Pointer> {
        self.pointers[self.variables.leader(value)]
    }

    /// Nothing is known of a pointer that is made from constants alone.
    pub(super) fn pointer_or_bytes(&self, value: Value) -> Pointer {
        let space = self.function.ty(value).space().unwrap_or(Space::Generic);
        self.pointer_type(value).unwrap_or(Pointer::plain(space, BYTES))
    }

    /// Carries the types of the parameters and the roots on to the pointers that are made from them.
    pub(super) fn infer_pointers(&mut self) {
        let (function, mut changed) = (self.function, true);
        while std::mem::take(&mut changed) {
            work::spend(function.value_count() / 8);
            for &block in &self.cfg.order {
                for (index, &param) in pointer_params(function, block) {
                    let args =
                        self.cfg.incoming(block).iter().map(|edge| edge.args(function)[index]);
                    changed |= self
                        .learn(param, args.filter_map(|arg| self.pointer_type(arg)).reduce(merge));
                }
                for inst in function.blocks[block].insts.iter().map(|&inst| &function.insts[inst]) {
                    let Some(&result) = inst.results.first() else { continue };
                    let Some(space) = function.ty(result).space() else { continue };
                    let of = |index: usize| self.pointer_type(inst.args[index]);
                    let found = match inst.op {
                        Op::PtrIndex { stride } => of(0).map(|base| self.indexed(base, stride)),
                        Op::PtrAdd => of(0).map(|base| base.to(BYTES)),
                        Op::Select | Op::Masked => {
                            [of(1), of(2)].into_iter().flatten().reduce(merge)
                        }
                        _ => self.pointers[result].or(Some(Pointer::plain(space, BYTES))),
                    };
                    changed |= self.learn(result, found);
                }
            }
        }
    }

    fn learn(&mut self, value: Value, found: Option<Pointer>) -> bool {
        let known = &mut self.pointers[self.variables.leader(value)];
        let merged = [*known, found].into_iter().flatten().reduce(merge);
        std::mem::replace(known, merged) != merged
    }

    /// The type of a pointer that steps by `stride` bytes.
    pub fn indexed(&self, base: Pointer, stride: u32) -> Pointer {
        match base.pointee {
            pointee if self.size_of(pointee) == Some(stride) => base,
            Pointee::Vector(element, _) if element.bytes() == stride => {
                base.to(Pointee::Scalar(element))
            }
            _ if matches!(stride, 2 | 4 | 8) => base.to(self.loose(Scalar::Unsigned(stride * 8))),
            _ => base.to(BYTES),
        }
    }

    pub fn size_of(&self, pointee: Pointee) -> Option<u32> {
        match pointee {
            Pointee::Scalar(scalar) | Pointee::Loose(scalar) => Some(scalar.bytes()),
            Pointee::Vector(element, lanes) => Some(element.bytes() * lanes.next_power_of_two()),
            Pointee::Record(id) => self.symbols.records[id].size,
            Pointee::Address => Some(self.module.pointers.pointer(Space::Generic).bytes()),
            Pointee::Intrinsic(_) | Pointee::Void => None,
        }
    }

    /// The type of the variable that holds a value. `natural` is that of its first assignment.
    pub fn variable_type(&self, value: Value, natural: Option<CType>) -> CType {
        let (leader, ty) = (self.variables.leader(value), self.function.ty(value));
        if ty.space().is_some() {
            return self.pointer_or_bytes(value).into();
        }
        let leans_signed = match natural {
            Some(CType::Scalar(scalar) | CType::Vector(scalar, _)) => scalar.is_signed(),
            _ => false,
        };
        let scalar = Scalar::of(ty, self.sign_votes[leader] + i32::from(leans_signed) > 0);
        CType::with_lanes(scalar, ty.lanes())
    }
}

fn merge(a: Pointer, b: Pointer) -> Pointer {
    let pointee = match (a.pointee, b.pointee) {
        (known, Pointee::Void) | (Pointee::Void, known) => known,
        (a, b) if a == b => a,
        _ => BYTES,
    };
    Pointer {
        space: a.space,
        pointee,
        is_const: a.is_const || b.is_const,
        is_volatile: a.is_volatile || b.is_volatile,
    }
}
