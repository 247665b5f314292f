//! Types: their scalars, and where OpenCL C puts those in memory.

use rustc_hash::FxHashMap;
use unkern_ir::lowering::Composite;
use unkern_ir::{self as ir, MAX_INT_BITS, Space, Type};

use super::{Lowered, ModuleLowering};
use crate::{Id, Instruction, Section, decoration, op, storage};

/// SPIR-V's own limit on the nesting of structs.
const MAX_DEPTH: u32 = 255;

pub(super) struct TypeLayout {
    pub size: u64,
    pub align: u32,
    pub scalars: u64,
    depth: u32,
    pub kind: LayoutKind,
}

pub(super) enum LayoutKind {
    Scalar(Type),
    /// An image, an event or the like, which only its own instructions look into.
    Handle(Type),
    /// The length and the element of a vector or an array.
    Row(u64, Id),
    /// Each member after its offset. `void` has none.
    Struct(Vec<(u64, Id)>),
}

impl TypeLayout {
    fn single(ty: Type, kind: fn(Type) -> LayoutKind) -> Option<Self> {
        let align = ty.bytes().next_power_of_two();
        Some(Self { size: align.into(), align, scalars: 1, depth: 0, kind: kind(ty) })
    }
}

/// A type, with the table in which its parts are found.
#[derive(Clone, Copy)]
pub(super) struct TypeRef<'a> {
    types: &'a FxHashMap<Id, TypeLayout>,
    id: Id,
    ty: &'a TypeLayout,
}

impl TypeRef<'_> {
    /// Its type, if it is a number or a pointer.
    pub fn scalar(self) -> Option<Type> {
        if let LayoutKind::Scalar(scalar) = self.ty.kind { Some(scalar) } else { None }
    }
}

impl Composite for TypeRef<'_> {
    fn size(self) -> u64 {
        self.ty.size
    }

    fn scalars(self) -> u64 {
        self.ty.scalars
    }

    fn is_row(self) -> bool {
        matches!(self.ty.kind, LayoutKind::Row(..))
    }

    fn part(self, index: u64) -> Option<(u64, Self)> {
        let (offset, id) = match self.ty.kind {
            LayoutKind::Row(length, element) if index < length => {
                (index * self.types[&element].size, element)
            }
            LayoutKind::Struct(ref members) => *members.get(usize::try_from(index).ok()?)?,
            _ => return None,
        };
        Some((offset, Self { id, ty: &self.types[&id], ..self }))
    }
}

/// A built-in variable counts as private: a work-item has its own.
pub(super) fn space_of(class: u32) -> Option<Space> {
    Some(match class {
        storage::UNIFORM_CONSTANT => Space::Constant,
        storage::WORKGROUP => Space::Local,
        storage::CROSS_WORKGROUP => Space::Global,
        storage::FUNCTION | storage::INPUT => Space::Private,
        storage::GENERIC => Space::Generic,
        _ => return None,
    })
}

impl ModuleLowering<'_> {
    /// A type that cannot be laid out is left out, which is an error only where it is used.
    pub fn lay_out_types(&mut self) {
        let module = self.module;
        for it in module.children(Section::Globals.node()).iter().map(|&node| &module[node]) {
            let id = if it.op == op::TypeForwardPointer { it.arg(0) } else { it.id };
            let is_declared = it.is_type() || module.def(id).op == op::TypePointer;
            if is_declared && let Some(ty) = self.lay_out(module.def(id)) {
                self.types.extend((ty.depth <= MAX_DEPTH).then_some((id, ty)));
            }
        }
    }

    fn lay_out(&self, it: &Instruction) -> Option<TypeLayout> {
        let address = self.pointers.pointer(Space::Global);
        match (it.op, it.arg(0)) {
            (op::TypeBool, _) => TypeLayout::single(Type::BOOL, LayoutKind::Scalar),
            (op::TypeInt, bits @ 1..=MAX_INT_BITS) => {
                TypeLayout::single(Type::integer(bits), LayoutKind::Scalar)
            }
            // A further operand names an encoding that is not IEEE's.
            (op::TypeFloat, bits @ (16 | 32 | 64)) if it.args.len() == 1 => {
                TypeLayout::single(Type::float(bits), LayoutKind::Scalar)
            }
            (op::TypePointer, class) => {
                TypeLayout::single(self.pointers.pointer(space_of(class)?), LayoutKind::Scalar)
            }
            (op::TypeEvent, _) => TypeLayout::single(address.int(), LayoutKind::Handle),
            (op::TypeSampledImage, image) => {
                let own = self.types.get(&image).filter(|it| it.scalars == 1)?;
                let (size, kind) = (2 * own.size, LayoutKind::Row(2, image));
                Some(TypeLayout { size, align: own.align, scalars: 2, depth: own.depth + 1, kind })
            }
            (op::TypeImage | op::TypeSampler | op::TypeDeviceEvent..=op::TypePipe, _) => {
                TypeLayout::single(address, LayoutKind::Handle)
            }
            (op::TypeVector, lane) => {
                let (lanes, own) = (it.arg(1), self.types.get(&lane)?);
                let fits = matches!(own.kind, LayoutKind::Scalar(_)) && (2..=16).contains(&lanes);
                let align = fits.then(|| own.align * lanes.next_power_of_two())?;
                let kind = LayoutKind::Row(lanes.into(), lane);
                Some(TypeLayout {
                    size: align.into(),
                    align,
                    scalars: lanes.into(),
                    depth: 1,
                    kind,
                })
            }
            (op::TypeArray, element) => {
                let (own, length) = (self.types.get(&element)?, self.number(it.arg(1))?);
                Some(TypeLayout {
                    size: own.size.checked_mul(length)?,
                    align: own.align,
                    scalars: own.scalars.checked_mul(length)?,
                    depth: own.depth + 1,
                    kind: LayoutKind::Row(length, element),
                })
            }
            (op::TypeVoid | op::TypeStruct, _) => self.lay_out_struct(it),
            _ => None,
        }
    }

    fn lay_out_struct(&self, it: &Instruction) -> Option<TypeLayout> {
        let is_packed = self.module.decoration(it.id, decoration::PACKED).is_some();
        let (mut size, mut align, mut scalars, mut depth) = (0_u64, 1, 0_u64, 0);
        let mut members = Vec::new();
        for &member in &it.args {
            let own = self.types.get(&member)?;
            let own_align = if is_packed { 1 } else { own.align };
            let offset = size.checked_next_multiple_of(own_align.into())?;
            members.push((offset, member));
            (size, scalars) = (offset.checked_add(own.size)?, scalars.checked_add(own.scalars)?);
            (align, depth) = (align.max(own_align), depth.max(own.depth + 1));
        }
        let size = size.checked_next_multiple_of(align.into())?;
        Some(TypeLayout { size, align, scalars, depth, kind: LayoutKind::Struct(members) })
    }

    /// The value of an integer constant. A specialisation constant has its default.
    pub fn number(&self, id: Id) -> Option<u64> {
        self.module.constant(id).or_else(|| {
            let mut number = None;
            let work = |lowerer: &mut super::Lowerer| {
                number = lowerer.evaluated(id)?.first().filter(|it| it.1.is_none()).map(|it| it.2);
                Ok(())
            };
            self.build(&mut ir::Function::new(""), self.module.node(id), work).ok()?;
            number?.try_into().ok()
        })
    }

    pub fn ty(&self, id: Id) -> Lowered<&TypeLayout> {
        self.types
            .get(&id)
            .ok_or_else(|| format!("%{id} is no type that a kernel can compute with"))
    }

    /// The type that a value points to.
    pub fn pointee(&self, pointer: Id) -> Lowered<Id> {
        let ty = self.module.pointer(self.module.type_of(pointer));
        ty.map(|it| it.1).ok_or_else(|| format!("%{pointer} is not a pointer"))
    }

    pub fn laid(&self, id: Id) -> Lowered<TypeRef<'_>> {
        Ok(TypeRef { types: &self.types, id, ty: self.ty(id)? })
    }

    /// The offset and type of each scalar.
    pub fn members(&self, id: Id) -> Lowered<Vec<(u64, Type)>> {
        let member = |(offset, leaf): (u64, TypeRef)| match leaf.ty.kind {
            LayoutKind::Scalar(scalar) | LayoutKind::Handle(scalar) => (offset, scalar),
            _ => unreachable!("any other type has parts, or no scalars"),
        };
        Ok(self.laid(id)?.leaves()?.into_iter().map(member).collect())
    }

    pub fn scalar_types(&self, id: Id) -> Lowered<Vec<Type>> {
        Ok(self.members(id)?.into_iter().map(|member| member.1).collect())
    }

    /// The offset and type of a part that exists.
    pub fn part(&self, id: Id, index: u64) -> Lowered<(u64, Id)> {
        let part = self.laid(id)?.part(index).map(|(offset, part)| (offset, part.id));
        part.ok_or_else(|| format!("%{id} has no part {index}"))
    }

    /// The alignment of a variable, which a decoration may raise.
    pub fn variable_align(&self, variable: Id) -> Lowered<u32> {
        let asked =
            self.module.decoration(variable, decoration::ALIGNMENT).and_then(<[u32]>::first);
        let asked = asked.copied().filter(|it| it.is_power_of_two()).unwrap_or(1);
        Ok(asked.max(self.ty(self.pointee(variable)?)?.align))
    }
}
