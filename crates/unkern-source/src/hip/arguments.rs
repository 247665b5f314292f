//! Keeps each argument at the offset that the input gives it.
//!
//! C++ puts a parameter at the next multiple of its alignment. A struct knows only the fields that the
//! kernel uses, so it may need more alignment than they give. Whatever needs less is passed as bytes.

use unkern_ir::{FieldContent, Kernel, Space};

use super::Hip;
use super::intrinsics::Intrinsic;
use crate::lower::Lowering;
use crate::tree::{CType, Expr, Local, Parameter, Pointee, Record};

/// No type of a kernel's argument has more.
const MAX_ALIGNMENT: u32 = 256;

impl Lowering<'_, Hip> {
    pub(super) fn place_parameters(&mut self, kernel: &Kernel, list: &mut Vec<Parameter>) {
        let places = self.places(kernel, list);
        let ends = || [0].into_iter().chain(places.iter().map(|it| it.0.saturating_add(it.1)));
        for ((parameter, &place), end) in list.iter().zip(&places).zip(ends()) {
            self.raise_alignment(parameter.ty, end, place);
        }
        let all = std::mem::take(list).into_iter().zip(&places).zip(ends());
        for ((mut parameter, &(offset, size)), end) in all {
            if matches!(parameter.ty, CType::Pointer(it) if it.space == Space::Local) {
                let (name, own) = (parameter.name.clone(), parameter.ty);
                parameter = Parameter::new(
                    self.names.claim(&format!("{name}_start")),
                    self.shared_pointer_type(),
                );
                let start = Expr::Parameter(parameter.name.clone()).cast(own);
                self.locals.insert(0, Local::Alias(Parameter::new(name, own), start));
            } else if !offset.is_multiple_of(self.alignment(parameter.ty)) {
                parameter = self.as_bytes(parameter, size);
                self.raise_alignment(parameter.ty, end, (offset, size));
            }
            match end.checked_next_multiple_of(self.alignment(parameter.ty)) {
                Some(next) if next == offset => {}
                Some(next) if next < offset => {
                    let ty = self.bytes_type(offset - end);
                    list.push(Parameter::new(self.names.claim("padding"), ty));
                }
                _ => self.gap("its arguments overlap, or are not in order"),
            }
            list.push(parameter);
        }
    }

    /// The offset and size of each. Without a table, they are where the input's own types put them.
    fn places(&self, kernel: &Kernel, list: &[Parameter]) -> Vec<(u32, u32)> {
        let mut offsets = vec![None; list.len()];
        for field in kernel.tables.iter().flat_map(|table| &table.fields) {
            if let FieldContent::Parameter(index) = field.content
                && let Some(offset) = offsets.get_mut(index as usize)
            {
                offset.get_or_insert(field.offset);
            }
        }
        let mut end = 0_u32;
        let all = kernel.parameters.iter().zip(list).zip(offsets);
        Vec::from_iter(all.map(|((declared, parameter), offset)| {
            let (size, layout) = match parameter.ty {
                CType::Pointer(it) => (if it.space == Space::Local { 4 } else { 8 }, None),
                _ => (declared.size.max(1), declared.layout.as_ref()),
            };
            let members = layout.iter().flat_map(|it| &it.members);
            let sizes =
                members.filter_map(|it| Some(it.1.builtin_type()?.0.bytes().next_power_of_two()));
            let align =
                sizes.fold(self.alignment(parameter.ty), u32::max).min(1 << size.trailing_zeros());
            let offset = offset.or(end.checked_next_multiple_of(align)).unwrap_or(end);
            end = offset.saturating_add(size);
            (offset, size)
        }))
    }

    fn alignment(&self, ty: CType) -> u32 {
        match ty {
            CType::Stored(Pointee::Record(id)) => {
                let record = &self.symbols.records[id];
                let numbers = record.fields.values().map(|it| it.1).chain(record.number);
                numbers.map(|it| it.bytes()).chain(record.align).fold(1, u32::max)
            }
            CType::Stored(Pointee::Intrinsic(_)) => 4,
            CType::Pointer(pointer) if pointer.space == Space::Local => 4,
            CType::Stored(pointee) => self.size_of(pointee).unwrap_or(1),
            _ => 8,
        }
    }

    /// Gives a struct the least alignment that moves it from `end` to its offset.
    fn raise_alignment(&mut self, ty: CType, end: u32, (offset, size): (u32, u32)) {
        let (CType::Stored(Pointee::Record(id)), own) = (ty, self.alignment(ty)) else { return };
        let mut choices = (own.ilog2()..=MAX_ALIGNMENT.ilog2()).map(|power| 1 << power);
        let fits =
            |&it: &u32| size.is_multiple_of(it) && end.checked_next_multiple_of(it) == Some(offset);
        if let Some(align) = choices.find(fits).filter(|&it| it > own) {
            self.symbols.records[id].align = Some(align);
        }
    }

    fn bytes_type(&mut self, size: u32) -> CType {
        let id = self.symbols.records.push(Record::new(self.names.claim("Bytes"), Some(size)));
        CType::Stored(Pointee::Record(id))
    }

    /// Passes a parameter as a struct of bytes, from which the body's value is made.
    fn as_bytes(&mut self, own: Parameter, size: u32) -> Parameter {
        let name = self.names.claim(&format!("{}_bytes", own.name));
        self.symbols.backend.has_bit_cast.set(true);
        let cast = format!("bit_cast<decltype({})>", own.name);
        let value = self.intrinsic(Intrinsic::named(cast), [Expr::Parameter(name.clone())]);
        self.locals.insert(0, Local::Alias(Parameter { is_restrict: false, ..own }, value));
        Parameter::new(name, self.bytes_type(size))
    }
}
