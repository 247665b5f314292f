//! Local variables, addresses, and plain accesses to memory.

use smallvec::smallvec;
use unkern_ir::lowering::Access;
use unkern_ir::{Build, Emit, Op, Type, Value, Values};

use super::types::LayoutKind;
use super::{Lowered, Lowerer, MALFORMED};
use crate::{Id, Instruction, decoration, op, storage};

const VOLATILE: u32 = 1;
const ALIGNED: u32 = 2;
/// The bits of a memory mask that are followed by an operand.
const WITH_OPERAND: u32 = ALIGNED | 8 | 16 | 0x1_0000 | 0x2_0000;
/// A larger zero is written as a block.
const MAX_ZEROED_SCALARS: u64 = 16;

impl Lowerer<'_, '_> {
    pub fn access(&mut self, it: &Instruction, types: &[Type]) -> Lowered<Option<Values>> {
        let program = self.program;
        Ok(Some(match (it.op, types) {
            (op::Variable, &[ty]) => smallvec![self.variable(it, ty)?],
            (op::Load, _) => match self.built_in(it.arg(0))? {
                Some(value) => value,
                None => {
                    let access = self.place(it.arg(0), it.args_from(1))?;
                    self.code.load_members(access, &program.members(it.ty)?)
                }
            },
            (op::Store, _) => {
                let access = self.place(it.arg(0), it.args_from(2))?;
                self.store(access, it.arg(1)).map(|()| Values::new())?
            }
            (op::CopyMemory | op::CopyMemorySized, _) => self.copy(it).map(|()| Values::new())?,
            (op::AccessChain..=op::PtrAccessChain | op::InBoundsPtrAccessChain, _) => {
                smallvec![self.chain(it)?]
            }
            (op::SizeOf, &[ty]) => {
                let size = program.ty(program.pointee(it.arg(0))?)?.size;
                smallvec![self.code.constant(ty, size.into())]
            }
            (op::PtrDiff, &[ty]) => {
                let (a, b) = (self.scalar(it.arg(0))?, self.scalar(it.arg(1))?);
                let [a, b] = [a, b].map(|it| self.code.as_integer(it));
                let (bytes, size) =
                    (self.code.sub(a, b), program.ty(program.pointee(it.arg(0))?)?.size);
                let count = self.code.by_constant(Op::Sdiv, bytes, size.into());
                smallvec![self.code.resized(count, ty.int(), true)]
            }
            _ => return Ok(None),
        }))
    }

    /// The access through a pointer, with a memory mask and its operands.
    fn place(&mut self, id: Id, operands: &[u32]) -> Lowered<Access> {
        let mask = operands.first().copied().unwrap_or(0);
        let given =
            operands.get(1).copied().filter(|it| mask & ALIGNED != 0 && it.is_power_of_two());
        let natural = self.program.ty(self.program.pointee(id)?).map_or(1, |it| it.align);
        let is_volatile =
            mask & VOLATILE != 0 || self.module.decoration(id, decoration::VOLATILE).is_some();
        Ok(Access { pointer: self.scalar(id)?, align: given.unwrap_or(natural), is_volatile })
    }

    fn variable(&mut self, it: &Instruction, ty: Type) -> Lowered<Value> {
        if it.arg(0) != storage::FUNCTION {
            return Err("a variable in a function has the storage class Function".to_owned());
        }
        let (program, name) = (self.program, self.variable_symbol(it.id));
        let (size, align) =
            (program.ty(program.pointee(it.id)?)?.size, program.variable_align(it.id)?);
        let bytes = self.code.constant(Type::I64, size.into());
        let pointer = self.code.allocate(ty, name, align, bytes);
        if let Some(&value) = it.args.get(1) {
            self.store(Access { pointer, align, is_volatile: false }, value)?;
        }
        Ok(pointer)
    }

    fn store(&mut self, access: Access, value: Id) -> Lowered<()> {
        let id = self.module.type_of(value);
        match self.program.ty(id) {
            Ok(ty)
                if self.module.def(value).op == op::ConstantNull
                    && ty.scalars > MAX_ZEROED_SCALARS =>
            {
                let (zero, bytes) = (
                    self.code.constant(Type::I8, 0),
                    self.code.constant(Type::I64, ty.size.into()),
                );
                self.code.fill_memory(access.align, access.pointer, zero, bytes);
            }
            _ => {
                let scalars = self.exact_scalars(value)?;
                self.code.store_members(access, &self.program.members(id)?, &scalars);
            }
        }
        Ok(())
    }

    fn copy(&mut self, it: &Instruction) -> Lowered<()> {
        let (module, program, is_sized) = (self.module, self.program, it.op == op::CopyMemorySized);
        // A second mask, if there is one, is for the source.
        let first = it.args_from(2 + usize::from(is_sized));
        let length =
            first.first().map_or(0, |mask| 1 + (mask & WITH_OPERAND).count_ones() as usize);
        let second = first.get(length..).filter(|it| !it.is_empty()).unwrap_or(first);
        let (to, ty) = (self.place(it.arg(0), first)?, program.pointee(it.arg(0))?);
        let bytes = match is_sized {
            true => self.scalar(it.arg(2))?,
            false => self.code.constant(Type::I64, program.ty(ty)?.size.into()),
        };
        let bytes = self.code.resized(bytes, Type::I64, false);
        if self.points_to_zeros(it.arg(1)) {
            let zero = self.code.constant(Type::I8, 0);
            self.code.fill_memory(to.align, to.pointer, zero, bytes);
            return Ok(());
        }
        let from = self.place(it.arg(1), second)?;
        if !is_sized && module.lanes(ty).is_some() {
            let members = program.members(ty)?;
            let scalars = self.code.load_members(from, &members);
            self.code.store_members(to, &members, &scalars);
        } else {
            self.code.copy_memory(to.align.min(from.align), to.pointer, from.pointer, bytes);
        }
        Ok(())
    }

    /// SPIR-V has no `memset`, so compilers copy from a constant that is all zeros.
    fn points_to_zeros(&self, pointer: Id) -> bool {
        let it = self.module.def(pointer);
        let variable = if it.op == op::Bitcast { self.module.def(it.arg(0)) } else { it };
        variable.op == op::Variable
            && variable.arg(0) == storage::UNIFORM_CONSTANT
            && self.module.def(variable.arg(1)).op == op::ConstantNull
    }

    fn chain(&mut self, it: &Instruction) -> Lowered<Value> {
        let (program, mut pointer) = (self.program, self.scalar(it.arg(0))?);
        let (mut ty, mut constant) = (program.pointee(it.arg(0))?, 0_u64);
        let (width, has_element) = (self.code.type_of(pointer).int(), !it.is_access_chain());
        for (level, &index) in it.args_from(1).iter().enumerate() {
            match program.ty(ty)?.kind {
                _ if level == 0 && has_element => {}
                LayoutKind::Row(_, element) => ty = element,
                _ => {
                    let (offset, member) =
                        program.part(ty, program.number(index).ok_or(MALFORMED)?)?;
                    (ty, constant) = (member, constant.wrapping_add(offset));
                    continue;
                }
            }
            let index = self.scalar(index)?;
            let bytes = self.code.scaled(index, width, program.ty(ty)?.size, true);
            match self.code.function().as_constant(bytes) {
                Some(bytes) => constant = constant.wrapping_add(bytes as u64),
                None => pointer = self.code.ptr_add(pointer, bytes),
            }
        }
        Ok(self.code.moved(pointer, constant))
    }
}
