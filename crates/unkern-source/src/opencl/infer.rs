//! Chooses the C type of each variable: its sign, and what a pointer points to.

use cranelift_entity::SecondaryMap;
use unkern_ir::{Op, Space, Type, Value};

use super::Writer;
use super::ctype::{CType, Pointee, Pointer, Scalar, UCHAR};

impl Writer<'_> {
    /// Counts, for each variable, the casts that being signed would save.
    pub(super) fn infer_signs(&mut self) {
        let function = self.function;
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
                self.sign_votes[self.variables.leader(arg)] += vote;
            }
        }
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
            _ if matches!(stride, 2 | 4 | 8) => {
                base.to(Pointee::Loose(Scalar::Unsigned(stride * 8)))
            }
            _ => base.to(Pointee::Scalar(UCHAR)),
        }
    }

    pub(super) fn size_of(&self, pointee: Pointee) -> Option<u32> {
        match pointee {
            Pointee::Scalar(scalar) | Pointee::Loose(scalar) => Some(scalar.bytes()),
            Pointee::Vector(element, lanes) => Some(element.bytes() * lanes.next_power_of_two()),
            Pointee::Record(index) => self.records[index].size,
            Pointee::Void => None,
        }
    }

    /// Gives structs the size by which they are stepped, and arrays the type that they are most
    /// often accessed as.
    fn infer_arrays(&mut self) {
        let function = self.function;
        let mut bases: SecondaryMap<Value, Option<Value>> = SecondaryMap::new();
        let mut counts: SecondaryMap<Value, Vec<(Type, u32)>> = SecondaryMap::new();
        let mut arrays = Vec::new();
        for &block in &self.cfg.order {
            for (index, &param) in function.blocks[block].params.iter().enumerate() {
                let mut args =
                    self.cfg.incoming(block).iter().map(|edge| edge.args(function)[index]);
                bases[param] = args.find_map(|arg| bases[arg]).or(Some(param));
            }
            for inst in function.blocks[block].insts.iter().map(|&inst| &function.insts[inst]) {
                let base = inst.args.first().and_then(|&arg| bases[arg]);
                match (inst.op, base) {
                    (Op::Segment | Op::GlobalAddress { .. } | Op::IntToPtr, _) => {
                        bases[inst.results[0]] = Some(inst.results[0]);
                        arrays.push(inst.results[0]);
                    }
                    (Op::Select, _) => bases[inst.results[0]] = bases[inst.args[1]],
                    (Op::PtrAdd, _) => bases[inst.results[0]] = base,
                    (Op::PtrIndex { stride }, Some(base)) => {
                        bases[inst.results[0]] = Some(base);
                        if let Some(Pointer { pointee: Pointee::Record(index), .. }) =
                            self.pointers[base].filter(|_| stride > 1)
                        {
                            self.records[index].size.get_or_insert(stride);
                        }
                    }
                    (
                        Op::Load { .. } | Op::Store { .. } | Op::Atomic { .. } | Op::CompareSwap,
                        Some(base),
                    ) => {
                        let ty = function
                            .ty(inst.results.first().copied().unwrap_or(inst.args[1]))
                            .element();
                        match counts[base].iter_mut().find(|count| count.0 == ty) {
                            Some(count) => count.1 += 1,
                            None => counts[base].push((ty, 1)),
                        }
                    }
                    _ => {}
                }
            }
        }
        for array in arrays {
            let of_size = |size: u32| {
                counts[array]
                    .iter()
                    .filter(|count| count.0.bytes() == size)
                    .map(|count| count.1)
                    .sum::<u32>()
            };
            let commonest = counts[array]
                .iter()
                .max_by_key(|count| (of_size(count.0.bytes()), count.0.bytes(), count.1));
            let element = commonest.map_or(UCHAR, |count| {
                Scalar::of(if count.0 == Type::F16 { Type::I16 } else { count.0 }, false)
            });
            let element = match function.producer(array) {
                Some((Op::GlobalAddress { name }, _)) => self.linked_element(function.symbol(name)),
                _ => None,
            }
            .unwrap_or(element);
            let is_foreign = function.producer(array).is_some_and(|(op, _)| op == Op::IntToPtr)
                && element != UCHAR;
            let space = function.ty(array).space().unwrap_or(Space::Global);
            let pointee =
                if is_foreign { Pointee::Loose(element) } else { Pointee::Scalar(element) };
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
        let leans_signed = matches!(natural, Some(CType::Scalar(scalar)) if scalar.is_signed());
        let scalar = Scalar::of(ty, self.sign_votes[leader] + i32::from(leans_signed) > 0);
        if ty.is_vector() {
            CType::Vector(scalar, ty.lanes() as u32)
        } else {
            CType::Scalar(scalar)
        }
    }
}

fn merge(a: Pointer, b: Pointer) -> Pointer {
    let pointee = if a.pointee == b.pointee { a.pointee } else { Pointee::Scalar(UCHAR) };
    Pointer {
        space: a.space,
        pointee,
        is_const: a.is_const || b.is_const,
        is_volatile: a.is_volatile || b.is_volatile,
    }
}
