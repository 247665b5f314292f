//! Addresses, locals, and accesses to memory.

use smallvec::smallvec;
use unkern_ir::lowering::{Access, Composite};
use unkern_ir::{
    AtomicOp, Build, Edge, Emit, Exit, Keyword, MAX_INT_BITS, Op, Requirement, Scope, Type, Value,
};

use super::{Lowerer, Scalars};
use crate::syntax::types::{Ty, TypeData, TypeKind};
use crate::syntax::{Instruction, Parsed, Typed};

fn float_op(operation: &str) -> Option<Op> {
    [Op::Fadd, Op::Fsub, Op::Fmin, Op::Fmax].into_iter().find(|op| op.name() == operation)
}

pub fn scope_of(instruction: &Instruction) -> Scope {
    match instruction.scope.trim_end_matches("-one-as") {
        "singlethread" | "wavefront" | "subgroup" | "workgroup" | "block" => Scope::Group,
        "cluster" | "agent" | "device" => Scope::Device,
        _ => Scope::System,
    }
}

impl<'a> Lowerer<'a, '_> {
    pub fn access(&mut self, it: &'a Instruction<'a>) -> Parsed<Scalars> {
        let has = |flag| it.flags.contains(&flag);
        let is_volatile = has("volatile") || has("atomic");
        let access =
            |pointer, ty: &Ty| Access { pointer, align: it.align.unwrap_or(ty.align), is_volatile };
        let mut result = Scalars::new();
        let is_update = matches!(it.opcode, "cmpxchg" | "atomicrmw");
        // The atomics of C output order everything by themselves.
        let is_fenced =
            matches!(it.opcode, "load" | "store") || (is_update && self.target.is_device());
        let orders = |way| is_fenced && (has(way) || has("acq_rel") || has("seq_cst"));
        if it.opcode != "load" && orders("release") {
            self.code.fence_with(scope_of(it));
        }
        if is_update && scope_of(it) == Scope::System {
            self.target.intrinsics.iter().for_each(|it| it.require(Requirement::DeviceAtomics));
        }
        match (it.opcode, &it.ty, &it.operands[..]) {
            ("alloca", Some(ty), count) => {
                let mut bytes = self.code.constant(Type::I64, ty.size.into());
                if let [count] = count {
                    let count = self.scalar(count)?;
                    bytes = self.code.scaled(count, Type::I64, ty.size, false);
                }
                let (name, pointer) =
                    (self.variable_symbol(it.result), self.target.pointer(it.address_space));
                result.push(self.code.allocate(pointer, name, it.align.unwrap_or(ty.align), bytes));
            }
            ("load", Some(ty), [pointer]) => {
                let pointer = self.scalar(pointer)?;
                result = self.load(ty, access(pointer, ty))?;
            }
            ("store", _, [value, pointer]) => {
                let (scalars, pointer) = (self.exact_scalars(value)?, self.scalar(pointer)?);
                self.store(&value.ty, &scalars, access(pointer, &value.ty))?;
            }
            ("getelementptr", Some(ty), operands @ [_, ..]) => {
                return self.each(operands, |this, x| this.address(ty, x[0], &x[1..]));
            }
            ("fence", ..) => self.code.fence_with(scope_of(it)),
            ("cmpxchg", _, [pointer, expected, new]) => {
                let (pointer, expected, new) =
                    (self.scalar(pointer)?, self.scalar(expected)?, self.scalar(new)?);
                let (ty, [expected, new]) =
                    (self.code.type_of(new), [expected, new].map(|it| self.code.as_integer(it)));
                let old = self.code.compare_swap(pointer, expected, new);
                result = smallvec![self.code.with_type(old, ty), self.code.eq(old, expected)];
            }
            ("atomicrmw", _, [pointer, value]) => {
                let operation =
                    it.flags.iter().find(|&&flag| !matches!(flag, "volatile" | "elementwise"));
                let (pointer, values) = (self.scalar(pointer)?, self.scalars(value)?);
                let is_bfloat = value.ty.has_bfloats();
                result = self.update_all(operation.unwrap_or(&""), pointer, &values, is_bfloat)?;
            }
            ("va_arg", Some(ty), [list]) => return self.next_argument(ty, list),
            _ => return Err(self.malformed(it.opcode)),
        }
        if orders("acquire") {
            self.code.fence_with(scope_of(it));
        }
        Ok(result)
    }

    fn address(
        &mut self,
        mut ty: &TypeData,
        mut pointer: Value,
        indices: &[Value],
    ) -> Parsed<Value> {
        let (width, mut constant) = (self.code.type_of(pointer).int(), 0_u128);
        let start = pointer;
        for (level, &index) in indices.iter().enumerate() {
            match &ty.kind {
                _ if level == 0 => {}
                TypeKind::Array(_, element) | TypeKind::Vector(_, element) => ty = element,
                _ => {
                    let field = self
                        .code
                        .function()
                        .as_constant(index)
                        .and_then(|index| ty.part(index as u64));
                    let (offset, inner) = field.ok_or_else(|| {
                        self.error(format_args!("index {} names no field", level + 1))
                    })?;
                    (ty, constant) = (inner, constant + u128::from(offset));
                    continue;
                }
            }
            let bytes = self.code.scaled(index, width, ty.size, true);
            match self.code.function().as_constant(bytes) {
                Some(bytes) => constant += bytes,
                None => pointer = self.code.ptr_add(pointer, bytes),
            }
        }
        if constant == 0 && pointer != start {
            return Ok(pointer);
        }
        let bytes = self.code.constant(width, constant);
        Ok(self.code.ptr_add(pointer, bytes))
    }

    /// The offset and type of each access that a value takes.
    fn accesses(&mut self, ty: &Ty, align: u32) -> Parsed<Vec<(u64, Type)>> {
        let mut members = self.members(ty)?;
        if self.target.moves_words {
            let types = self.types(ty)?;
            if let Some(carriers) = self.carriers(ty, &types, align) {
                return Ok((0..).step_by(carriers[0].bytes() as usize).zip(carriers).collect());
            }
        }
        if ty.is_bit_packed() {
            let bits = members.len() as u32 * members[0].1.bits();
            let piece = if bits <= MAX_INT_BITS { bits } else { 8 };
            members = (0..bits / piece).map(|index| (index.into(), Type::integer(piece))).collect();
        }
        Ok(members)
    }

    fn load(&mut self, ty: &Ty, access: Access) -> Parsed<Scalars> {
        let (members, types) = (self.accesses(ty, access.align)?, self.types(ty)?);
        let scalars = self.code.load_members(access, &members);
        let is_other = ty.is_bit_packed() || !self.code.agree(&scalars, &types);
        if is_other { self.regroup(&scalars, &types) } else { Ok(scalars) }
    }

    fn store(&mut self, ty: &Ty, scalars: &[Value], access: Access) -> Parsed<()> {
        let members = self.accesses(ty, access.align)?;
        let types: Vec<Type> = members.iter().map(|member| member.1).collect();
        let is_other = ty.is_bit_packed() || !self.code.agree(scalars, &types);
        let scalars = if is_other { self.regroup(scalars, &types)? } else { scalars.into() };
        let (pointer, when) = match &self.target.intrinsics {
            Some(intrinsics) => intrinsics.unmasked(access.pointer, &mut self.code),
            None => (access.pointer, self.code.boolean(true)),
        };
        self.code.store_members_if(when, Access { pointer, ..access }, &members, &scalars);
        Ok(())
    }

    /// Each element of a vector is changed in a step of its own, or each pair of 16-bit floats.
    fn update_all(
        &mut self,
        operation: &str,
        pointer: Value,
        values: &[Value],
        is_bfloat: bool,
    ) -> Parsed<Scalars> {
        let types = self.code.function().types(values);
        let Some(&ty) = types.first() else { return Err(self.malformed("atomicrmw")) };
        let in_pairs = operation == "fadd" && ty.bits() == 16 && values.len().is_multiple_of(2);
        let (size, mut olds) = (1 + usize::from(in_pairs), Scalars::new());
        for (index, part) in values.chunks(size).enumerate() {
            let place = self.code.moved(pointer, (index * size) as u64 * u64::from(ty.bytes()));
            if in_pairs {
                let pair = self.regroup(part, &[Type::I32])?[0];
                let sum = if is_bfloat { AtomicOp::FaddBfloats } else { AtomicOp::FaddHalves };
                let old = self.code.atomic(sum, place, pair);
                olds.extend(self.regroup(&[old], &[ty; 2])?);
            } else if ty.bits() == 16
                && self.target.is_device()
                && let Some(op) = float_op(operation)
            {
                olds.push(self.update_half(op, place, part[0]));
            } else if is_bfloat && operation != "xchg" {
                let what = format!("atomicrmw {operation} bfloat");
                olds.extend(self.code.unknown(&what, &[place, part[0]], &[ty]));
            } else {
                olds.push(self.update(operation, place, part[0])?);
            }
        }
        Ok(olds)
    }

    /// A GPU changes a half or a bfloat by swapping the dword that holds it.
    fn update_half(&mut self, op: Op, pointer: Value, value: Value) -> Value {
        let (ty, address) = (self.code.type_of(value), self.code.ptr_to_int(pointer));
        let within = self.code.by_constant(Op::And, address, 2);
        let back = self.code.by_constant(Op::Mul, within, u128::MAX);
        let (dword, within) =
            (self.code.ptr_add(pointer, back), self.code.resize(Type::I32, within));
        let shift = self.code.by_constant(Op::Mul, within, 8);
        let mut old = value;
        self.retry(dword, Type::I32, |this, whole| {
            let moved = this.code.lshr(whole, shift);
            let bits = this.code.trunc(Type::I16, moved);
            old = this.code.with_type(bits, ty);
            let new = if ty.is_float() {
                this.code.binary(op, old, value)
            } else {
                let [a, b] = [old, value].map(|it| this.widened(it));
                let single = this.code.binary(op, a, b);
                this.nearest_bfloat(single)
            };
            let new = this.code.as_integer(new);
            let change = this.code.xor(new, bits);
            let change = this.code.zext(Type::I32, change);
            let change = this.code.shl(change, shift);
            this.code.xor(whole, change)
        });
        old
    }

    fn update(&mut self, operation: &str, pointer: Value, value: Value) -> Parsed<Value> {
        let ty = self.code.type_of(value);
        let (operation, operand) = match operation {
            "nand" => {
                return Ok(self.retry(pointer, ty, |this, old| {
                    let both = this.code.and(old, value);
                    this.code.not(both)
                }));
            }
            "xchg" => (AtomicOp::Exchange, self.code.as_integer(value)),
            "fsub" => (AtomicOp::Fadd, self.code.fneg(value)),
            "min" => (AtomicOp::Smin, value),
            "max" => (AtomicOp::Smax, value),
            "uinc_wrap" => (AtomicOp::Increment, value),
            "udec_wrap" => (AtomicOp::Decrement, value),
            "usub_cond" => (AtomicOp::SubIfFits, value),
            "usub_sat" => (AtomicOp::SubClamp, value),
            _ if let Some(same) = AtomicOp::from_name(operation) => (same, value),
            _ => {
                return Ok(self.code.unknown(
                    &format!("atomicrmw {operation}"),
                    &[pointer, value],
                    &[ty],
                )[0]);
            }
        };
        let old = self.code.atomic(operation, pointer, operand);
        Ok(if operation == AtomicOp::Exchange { self.code.with_type(old, ty) } else { old })
    }

    /// A compare-and-swap loop, for a change that the IR has no op for. Gives the old contents.
    fn retry(
        &mut self,
        pointer: Value,
        ty: Type,
        change: impl FnOnce(&mut Self, Value) -> Value,
    ) -> Value {
        let (again, always) = (self.code.function().add_block(), self.code.boolean(true));
        self.code.end_block(Exit::Jump(Edge::to(again)));
        self.code.appender.block = again;
        let old = self.code.load_with(ty, true, pointer, always);
        let new = change(self, old);
        let seen = self.code.compare_swap(pointer, old, new);
        let has_failed = self.code.ne(seen, old);
        self.code.branch_away(has_failed, Edge::to(again));
        old
    }

    /// `va_arg`, which clang leaves to the back end only where the list is a plain pointer.
    fn next_argument(&mut self, ty: &Ty, list: &'a Typed<'a>) -> Parsed<Scalars> {
        let (list, pointer) = (self.scalar(list)?, self.target.pointer(0));
        if self.target.list_bytes() != pointer.bytes() {
            let types = self.types(ty)?;
            return Ok(self.code.unknown("va_arg on a list that is a struct", &[list], &types));
        }
        let mut place = self.code.load(pointer, list);
        let align = ty.align.min(self.target.argument_align);
        if align > pointer.bytes() {
            let address = self.code.ptr_to_int(place);
            let zero = self.code.constant(pointer.int(), 0);
            let negated = self.code.sub(zero, address);
            let padding = self.code.by_constant(Op::And, negated, (align - 1).into());
            place = self.code.ptr_add(place, padding);
        }
        let next = self.code.moved(place, ty.size.next_multiple_of(pointer.bytes().into()));
        self.code.store(list, next);
        self.load(ty, Access { pointer: place, align: ty.align, is_volatile: false })
    }
}
