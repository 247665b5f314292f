//! Code for an AMD GPU's registers puts any bits in halves and in vectors of narrow elements. Loads,
//! stores and `phi`s carry those as dwords where they can, and else as integers, so that source
//! converts no half that is only moved.

use unkern_amdgpu::intrinsics::{packed, unpacked};
use unkern_ir::{Emit, Type, Value};

use super::{Lowerer, Scalars};
use crate::syntax::types::{Ty, TypeKind};

impl Lowerer<'_, '_> {
    /// The types that carry a value with these `types` and this alignment, if they are others.
    pub fn carriers(&self, ty: &Ty, types: &[Type], align: u32) -> Option<Vec<Type>> {
        let is_plain = matches!(ty.kind, TypeKind::Vector(..) | TypeKind::Float(16));
        let element = *types.first().filter(|_| self.target.moves_words && is_plain)?;
        let bits = element.bits() as usize * types.len();
        match element {
            Type::I8 | Type::I16 | Type::F16 if align >= 4 && bits.is_multiple_of(32) => {
                Some(vec![Type::I32; bits / 32])
            }
            Type::F16 => Some(vec![Type::I16; types.len()]),
            _ => None,
        }
    }

    /// The same bits as other scalars, if both kinds fill whole dwords or have one size.
    pub fn carried(&mut self, scalars: &[Value], types: &[Type]) -> Option<Scalars> {
        let bits = |types: &[Type]| types.iter().map(|ty| ty.bits()).sum::<u32>();
        let own = self.code.function().types(scalars);
        (bits(&own) == bits(types) && own.iter().chain(types).all(|ty| ty.bits() >= 8))
            .then_some(())?;
        if scalars.len() != types.len() {
            let dwords = packed(&mut self.code, scalars)?;
            return unpacked(&mut self.code, &dwords, types);
        }
        let cast = |(&it, &ty): (&Value, &Type)| {
            let bits = self.code.resized(it, ty.int(), false);
            self.code.with_type(bits, ty)
        };
        Some(scalars.iter().zip(types).map(cast).collect())
    }
}
