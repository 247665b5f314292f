//! Chooses the C type of each variable: its sign, and what a pointer points to.

use cranelift_entity::SecondaryMap;
use unkern_ir::cfg::Cfg;
use unkern_ir::{Function, Op, Space, Type, Value};

use super::ctype::{CType, Pointee, Pointer, Scalar, UCHAR};
use super::{Dialect, Writer};

/// Counts, for each variable, the casts that being signed would save.
pub(super) fn sign_votes(
    function: &Function,
    leader: impl Fn(Value) -> Value,
) -> SecondaryMap<Value, i32> {
    let mut votes = function.per_value();
    for inst in function.placed().map(|(_, inst)| &function.insts[inst]) {
        let vote = match inst.op {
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
pub(super) struct Accesses {
    /// The number of accesses of each type.
    counts: SecondaryMap<Value, Vec<(Type, u32)>>,
    /// The pointers that come from an op.
    arrays: Vec<Value>,
    /// Each step by whole elements, and their size.
    steps: Vec<(Value, u32)>,
}

impl Accesses {
    pub fn of(function: &Function) -> Self {
        Self::along(function, &Cfg::new(function))
    }

    fn along(function: &Function, cfg: &Cfg) -> Self {
        let mut bases: SecondaryMap<Value, Option<Value>> = function.per_value();
        let mut this = Self { counts: SecondaryMap::new(), arrays: Vec::new(), steps: Vec::new() };
        for &block in &cfg.order {
            for (index, &param) in function.blocks[block].params.iter().enumerate() {
                let mut args = cfg.incoming(block).iter().map(|edge| edge.args(function)[index]);
                bases[param] = args.find_map(|arg| bases[arg]).or(Some(param));
            }
            for inst in function.blocks[block].insts.iter().map(|&inst| &function.insts[inst]) {
                let base = inst.args.first().and_then(|&arg| bases[arg]);
                if let (
                    Op::Load { .. } | Op::Store { .. } | Op::Atomic { .. } | Op::CompareSwap,
                    Some(base),
                ) = (inst.op, base)
                {
                    let ty = function
                        .ty(inst.results.first().copied().unwrap_or(inst.args[1]))
                        .element();
                    match this.counts[base].iter_mut().find(|count| count.0 == ty) {
                        Some(count) => count.1 += 1,
                        None => this.counts[base].push((ty, 1)),
                    }
                }
                for &result in inst.results.iter().filter(|&&it| function.ty(it).space().is_some())
                {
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
                            this.arrays.push(result);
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
        let counts = &self.counts[base];
        let of_size =
            |size: u32| counts.iter().filter(|it| it.0.bytes() == size).map(|it| it.1).sum::<u32>();
        counts.iter().max_by_key(|it| (of_size(it.0.bytes()), it.0.bytes(), it.1)).map(|it| it.0)
    }
}

/// What a pointer points to in C, if it is mostly accessed as this type.
pub(super) fn element_in_c(accessed: Type, is_aligned: bool) -> Pointee {
    let scalar =
        Scalar::of(if accessed == Type::F16 { Type::I16 } else { accessed }, accessed.bits() == 32);
    match accessed.space() {
        Some(_) => Pointee::Address,
        None if is_aligned || scalar == UCHAR => Pointee::Scalar(scalar),
        None => Pointee::Loose(scalar),
    }
}

impl Writer<'_> {
    /// A scalar in memory that holds other types too. C output may alias, so only alignment matters there.
    pub(super) fn loose(&self, scalar: Scalar) -> Pointee {
        let is_plain = self.dialect == Dialect::C && self.function.is_aligned;
        if is_plain { Pointee::Scalar(scalar) } else { Pointee::Loose(scalar) }
    }

    pub(super) fn infer_pointers(&mut self) {
        let function = self.function;
        self.infer_arrays();
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for &block in &self.cfg.order {
                for (index, &param) in function.blocks[block]
                    .params
                    .iter()
                    .enumerate()
                    .filter(|_| block != function.entry())
                {
                    let args =
                        self.cfg.incoming(block).iter().map(|edge| edge.args(function)[index]);
                    let merged = args
                        .filter_map(|arg| self.pointers[self.variables.leader(arg)])
                        .reduce(merge);
                    changed |= self.learn(param, merged);
                }
                for inst in function.blocks[block].insts.iter().map(|&inst| &function.insts[inst]) {
                    let Some((&result, space)) = inst
                        .results
                        .first()
                        .and_then(|result| Some((result, function.ty(*result).space()?)))
                    else {
                        continue;
                    };
                    let of = |index: usize| self.pointers[self.variables.leader(inst.args[index])];
                    let found = match inst.op {
                        Op::PtrIndex { stride } => of(0).map(|base| self.indexed(base, stride)),
                        Op::PtrAdd => of(0).map(|base| base.to(Pointee::Scalar(UCHAR))),
                        Op::Select | Op::Masked => {
                            [of(1), of(2)].into_iter().flatten().reduce(merge)
                        }
                        _ => self.pointers[result]
                            .or(Some(Pointer::plain(space, Pointee::Scalar(UCHAR)))),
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
    pub(super) fn indexed(&self, base: Pointer, stride: u32) -> Pointer {
        match base.pointee {
            pointee if self.size_of(pointee) == Some(stride) => base,
            Pointee::Vector(element, _) if element.bytes() == stride => {
                base.to(Pointee::Scalar(element))
            }
            _ if matches!(stride, 2 | 4 | 8) => base.to(self.loose(Scalar::Unsigned(stride * 8))),
            _ => base.to(Pointee::Scalar(UCHAR)),
        }
    }

    pub(super) fn size_of(&self, pointee: Pointee) -> Option<u32> {
        match pointee {
            Pointee::Scalar(scalar) | Pointee::Loose(scalar) => Some(scalar.bytes()),
            Pointee::Vector(element, lanes) => Some(element.bytes() * lanes.next_power_of_two()),
            Pointee::Record(index) => self.records[index].size,
            Pointee::Address => Some(self.module.pointers.pointer(Space::Generic).bytes()),
            Pointee::Void => None,
        }
    }

    /// Gives structs the size by which they are stepped, and arrays the type that they are most
    /// often accessed as.
    fn infer_arrays(&mut self) {
        let (function, accesses) = (self.function, Accesses::along(self.function, self.cfg));
        for &(base, stride) in accesses.steps.iter().filter(|step| step.1 > 1) {
            if let Some(Pointer { pointee: Pointee::Record(index), .. }) = self.pointers[base] {
                self.records[index].size.get_or_insert(stride);
            }
        }
        if self.dialect == Dialect::C {
            self.declare_members(&accesses);
        }
        for &array in accesses.arrays.iter().filter(|it| !self.objects.contains_key(it)) {
            let (space, accessed) =
                (function.ty(array).space().unwrap_or(Space::Global), accesses.commonest(array));
            let op = function.inst_of(array).map(|inst| function.insts[inst].op);
            let symbol = if let Some(Op::GlobalAddress { name }) = op {
                Some(function.symbol(name))
            } else {
                None
            };
            if let Some((program, symbol)) = self.program.zip(symbol) {
                self.pointers[array] = program.address_of_global(symbol).map(|it| it.1);
                continue;
            }
            let is_declared = symbol.is_some()
                || op.is_some_and(super::memory::is_array)
                || (matches!(op, Some(Op::Allocate { .. })) && self.inlined(array).is_some());
            let global = symbol.and_then(|symbol| self.module.global(symbol));
            let element = accessed.map_or(UCHAR, |ty| {
                let is_signed = global.is_some_and(|it| super::data::has_small_negatives(it, ty));
                Scalar::of(if ty == Type::F16 { Type::I16 } else { ty }, is_signed)
            });
            let pointee = match (accessed, global) {
                (Some(ty), _) if self.dialect == Dialect::C => {
                    element_in_c(ty, is_declared || function.is_aligned)
                }
                (None, _) if self.dialect == Dialect::C && !is_declared => Pointee::Void,
                (_, Some(global)) if self.module.is_typed && space != Space::Global => {
                    Pointee::Scalar(super::data::element_of(global, accessed))
                }
                (_, Some(global)) => {
                    let own = || super::data::able_to_say(global, element);
                    Pointee::Scalar(self.linked_element(&global.name).unwrap_or_else(own))
                }
                _ if is_declared || element == UCHAR => Pointee::Scalar(element),
                _ => Pointee::Loose(element),
            };
            self.pointers[array] = Some(Pointer::plain(space, pointee));
        }
    }

    /// The type of the variable that holds a value. `natural` is that of its first assignment.
    pub(super) fn variable_type(&self, value: Value, natural: Option<CType>) -> CType {
        let (leader, ty) = (self.variables.leader(value), self.function.ty(value));
        if let Some(space) = ty.space() {
            return CType::Pointer(
                self.pointers[leader].unwrap_or(Pointer::plain(space, Pointee::Scalar(UCHAR))),
            );
        }
        let leans_signed = matches!(natural, Some(CType::Scalar(scalar) | CType::Vector(scalar, _)) if scalar.is_signed());
        let scalar = Scalar::of(ty, self.sign_votes[leader] + i32::from(leans_signed) > 0);
        if ty.is_vector() {
            CType::Vector(scalar, ty.lanes() as u32)
        } else {
            CType::Scalar(scalar)
        }
    }
}

fn merge(a: Pointer, b: Pointer) -> Pointer {
    let pointee = match (a.pointee, b.pointee) {
        (known, Pointee::Void) | (Pointee::Void, known) => known,
        (a, b) => {
            if a == b {
                a
            } else {
                Pointee::Scalar(UCHAR)
            }
        }
    };
    Pointer {
        space: a.space,
        pointee,
        is_const: a.is_const || b.is_const,
        is_volatile: a.is_volatile || b.is_volatile,
    }
}
