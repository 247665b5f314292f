//! Barriers, atomics, and what a work-group does together.

use smallvec::smallvec;
use unkern_ir::{AtomicOp, Build, Emit, Scope, Type, Values};

use super::{Lowered, Lowerer, MALFORMED};
use crate::{Id, Instruction, op};

const CROSS_DEVICE_SCOPE: u64 = 0;
const WORKGROUP_SCOPE: u64 = 2;
const INVOCATION_SCOPE: u64 = 4;
/// The bits of memory semantics that order the accesses after an atomic, and those before it.
const ACQUIRES: u64 = 0x2 | 0x8 | 0x10;
const RELEASES: u64 = 0x4 | 0x8 | 0x10;

impl Lowerer<'_, '_> {
    pub fn synchronise(&mut self, it: &Instruction, types: &[Type]) -> Lowered<Option<Values>> {
        match it.op {
            op::MemoryBarrier => self.fence(it.arg(0)),
            op::ControlBarrier | op::GroupAsyncCopy..=op::GroupSMax => {
                return self.together(it, types);
            }
            _ => {
                self.fence_if(it.arg(1), it.arg(2), RELEASES);
                let old = self.atomic(it, types.first().copied())?;
                self.fence_if(it.arg(1), it.arg(2), ACQUIRES);
                return Ok(Some(old));
            }
        }
        Ok(Some(Values::new()))
    }

    fn fence(&mut self, scope: Id) {
        self.code.fence_with(match self.program.number(scope) {
            Some(WORKGROUP_SCOPE..=INVOCATION_SCOPE) => Scope::Group,
            Some(CROSS_DEVICE_SCOPE) | None => Scope::System,
            Some(_) => Scope::Device,
        });
    }

    fn fence_if(&mut self, scope: Id, semantics: Id, bits: u64) {
        if self.program.number(semantics).is_none_or(|it| it & bits != 0) {
            self.fence(scope);
        }
    }

    fn atomic(&mut self, it: &Instruction, result: Option<Type>) -> Lowered<Values> {
        let (pointer, always) = (self.scalar(it.arg(0))?, self.code.boolean(true));
        let value = match it.op {
            op::AtomicLoad => {
                return Ok(smallvec![self.code.load_with(
                    result.ok_or(MALFORMED)?,
                    true,
                    pointer,
                    always
                )]);
            }
            op::AtomicIIncrement | op::AtomicIDecrement => {
                self.code.constant(result.ok_or(MALFORMED)?, 1)
            }
            op::AtomicFlagTestAndSet => self.code.word(1),
            op::AtomicFlagClear => self.code.word(0),
            op::AtomicCompareExchange | op::AtomicCompareExchangeWeak => self.scalar(it.arg(4))?,
            _ => self.scalar(it.arg(3))?,
        };
        let Some(ty) = result else {
            self.code.store_with(true, pointer, value, always);
            return Ok(Values::new());
        };
        let operation = match it.op {
            op::AtomicIAdd | op::AtomicIIncrement => AtomicOp::Add,
            op::AtomicISub | op::AtomicIDecrement => AtomicOp::Sub,
            op::AtomicSMin => AtomicOp::Smin,
            op::AtomicUMin => AtomicOp::Umin,
            op::AtomicSMax => AtomicOp::Smax,
            op::AtomicUMax => AtomicOp::Umax,
            op::AtomicAnd => AtomicOp::And,
            op::AtomicOr => AtomicOp::Or,
            op::AtomicXor => AtomicOp::Xor,
            op::AtomicFAddEXT => AtomicOp::Fadd,
            op::AtomicFMinEXT => AtomicOp::Fmin,
            op::AtomicFMaxEXT => AtomicOp::Fmax,
            op::AtomicCompareExchange | op::AtomicCompareExchangeWeak => {
                let expected = self.scalar(it.arg(5))?;
                return Ok(smallvec![self.code.compare_swap(pointer, expected, value)]);
            }
            _ => {
                let bits = self.code.as_integer(value);
                let old = self.code.atomic(AtomicOp::Exchange, pointer, bits);
                return Ok(smallvec![self.code.with_type(old, ty)]);
            }
        };
        Ok(smallvec![self.code.atomic(operation, pointer, value)])
    }

    /// `None` for a sub-group, which OpenCL C 1.2 does not have.
    fn together(&mut self, it: &Instruction, types: &[Type]) -> Lowered<Option<Values>> {
        if self.program.number(it.arg(0)) != Some(WORKGROUP_SCOPE) {
            return Ok(None);
        }
        let (name, first) = match it.op {
            op::ControlBarrier | op::GroupWaitEvents => {
                self.code.barrier();
                return Ok(Some(Values::new()));
            }
            op::GroupAsyncCopy => {
                let size = self.program.ty(self.program.pointee(it.arg(1))?)?.size;
                let (to, from) = (self.scalar(it.arg(1))?, self.scalar(it.arg(2))?);
                let counts = [self.scalar(it.arg(3))?, self.scalar(it.arg(4))?];
                let [count, stride] = counts.map(|it| self.code.resized(it, Type::I64, false));
                self.code.group_copy(
                    size.try_into().map_err(|_| MALFORMED)?,
                    to,
                    from,
                    count,
                    stride,
                );
                return self.scalars(it.arg(5)).map(Some);
            }
            op::GroupAll => ("all".to_owned(), 1),
            op::GroupAny => ("any".to_owned(), 1),
            op::GroupBroadcast => ("broadcast".to_owned(), 1),
            _ => {
                let Some(extent) =
                    ["reduce", "scan_inclusive", "scan_exclusive"].get(it.arg(1) as usize)
                else {
                    return Ok(None);
                };
                let operation = match it.op {
                    op::GroupIAdd | op::GroupFAdd => "add",
                    op::GroupFMin..=op::GroupSMin => "min",
                    _ => "max",
                };
                (format!("{extent}_{operation}"), 2)
            }
        };
        let (operands, is_signed) =
            (self.operands(it.args_from(first))?, matches!(it.op, op::GroupSMin | op::GroupSMax));
        Ok(self.library(&format!("work_group_{name}"), is_signed, &operands, types))
    }
}
