//! The instructions that only pick and gather scalars.

use smallvec::smallvec;
use unkern_ir::lowering::Composite;
use unkern_ir::{Emit, Type, Values, opencl};

use super::{Lowered, Lowerer, MALFORMED};
use crate::{Instruction, op};

/// The lane of a shuffle that is undefined.
const NO_LANE: u32 = u32::MAX;

impl Lowerer<'_, '_> {
    pub fn rearrange(&mut self, it: &Instruction, types: &[Type]) -> Lowered<Values> {
        let path = |this: &Self, at| {
            this.program.laid(this.module.type_of(it.arg(at)))?.scalars_at(it.args_from(at + 1))
        };
        let made = match it.op {
            op::CompositeConstruct => {
                let mut whole = Values::new();
                for &part in &it.args {
                    whole.extend(self.scalars(part)?);
                    (whole.len() <= types.len()).then_some(()).ok_or(MALFORMED)?;
                }
                Some(whole)
            }
            op::CompositeExtract => self.scalars(it.arg(0))?.get(path(self, 0)?).map(Values::from),
            op::CompositeInsert => {
                let (new, mut whole) = (self.scalars(it.arg(0))?, self.scalars(it.arg(1))?);
                let part = whole.get_mut(path(self, 1)?).filter(|part| part.len() == new.len());
                part.map(|part| part.copy_from_slice(&new)).map(|()| whole)
            }
            op::VectorShuffle => {
                let both = self.operands(&it.args[..2])?.concat();
                let lane = |(&index, &ty): (&u32, &Type)| match index {
                    NO_LANE => Some(self.code.undefined(ty)),
                    _ => both.get(index as usize).copied(),
                };
                it.args_from(2).iter().zip(types).map(lane).collect()
            }
            op::VectorExtractDynamic => {
                let (vector, index) = (self.scalars(it.arg(0))?, self.scalar(it.arg(1))?);
                opencl::choose(&mut self.code, &vector, index).map(|it| smallvec![it])
            }
            op::VectorInsertDynamic => {
                let (vector, new, index) =
                    (self.scalars(it.arg(0))?, self.scalar(it.arg(1))?, self.scalar(it.arg(2))?);
                Some(self.code.with_element(&vector, new, index))
            }
            _ => Some(self.scalars(it.arg(0))?),
        };
        Ok(made.ok_or(MALFORMED)?)
    }
}
