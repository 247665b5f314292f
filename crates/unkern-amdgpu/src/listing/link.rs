//! Gives a listing's sections their addresses, and fills in what waited for them.

use rustc_hash::FxHashMap;
use unkern_container::{Relocation, RelocationKind, SectionKind, Symbol, SymbolKind};

use super::Error;
use super::program::{Fixup, FixupKind, Place, Program};
use crate::assemble::expression::{self, Value};
use crate::assemble::without_variant;
use crate::lift::Half;

/// Sections that may lie anywhere are this far apart, so that a distance from the binary that no
/// longer holds leads nowhere.
const GAP: u64 = 1 << 24;
const ADDRESS_LIMIT: u64 = 1 << 47;

/// A symbol's address, or its name if it is not defined.
type Referent = (u64, Option<String>);

impl Program {
    /// Keeps each section where it was in the binary, if that is known and there is still room.
    /// Says whether all such sections could stay.
    pub fn place(&mut self) -> bool {
        let mut order: Vec<_> = self.sections.iter_mut().collect();
        order.iter_mut().for_each(|it| it.origin = it.origin.filter(|&at| at < ADDRESS_LIMIT));
        order.sort_by_key(|section| section.origin.unwrap_or(u64::MAX));
        let (mut end, mut all_stay) = (0, true);
        for section in order {
            let kept = section.origin.filter(|&origin| origin >= end);
            all_stay &= kept == section.origin || section.size == 0;
            section.address = kept.unwrap_or(end.next_multiple_of(GAP) + GAP);
            end = section.address + section.size;
        }
        self.is_placed = true;
        all_stay
    }

    /// The relocations, sorted by address. A `.got` is added if code needs one.
    pub fn link(&mut self) -> Result<Vec<Relocation<'static>>, Error> {
        let end = self.sections.iter().map(|section| section.address + section.size).max();
        let table = end.unwrap_or(0).next_multiple_of(GAP) + GAP;
        let mut slots: FxHashMap<Referent, u64> = FxHashMap::default();
        let mut relocations = Vec::new();
        for fixup in std::mem::take(&mut self.fixups) {
            let slot = |referent| {
                let next = table + 8 * slots.len() as u64;
                *slots.entry(referent).or_insert(next)
            };
            let relocation = self.resolve(&fixup, slot);
            relocations.extend(relocation.map_err(|cause| Error::at(fixup.line, cause))?);
        }
        if !slots.is_empty() {
            self.enter(".got", Some(SectionKind::Constant));
            self.fill(&[0], 8 * slots.len() as u64).map_err(Error::whole)?;
            self.current.into_iter().for_each(|index| self.sections[index].address = table);
        }
        relocations.extend(slots.into_iter().map(|((target, undefined), address)| Relocation {
            address,
            kind: RelocationKind::Absolute64,
            target,
            undefined: undefined.map(Into::into),
        }));
        relocations.sort_by_key(|relocation| relocation.address);
        Ok(relocations)
    }

    fn resolve(
        &mut self,
        fixup: &Fixup,
        slot: impl FnOnce(Referent) -> u64,
    ) -> Result<Option<Relocation<'static>>, String> {
        let Fixup { place, kind, expression: text, .. } = fixup;
        let (address, plain) = (self.address(*place), without_variant(text));
        let variant = text.split_once('@').map_or("", |(_, rest)| rest);
        let lookup = |name: &str| match name {
            "." => Some(Value::address(address)),
            _ => self.value(name),
        };
        // What another file defines stays open; anywhere else an unknown name is a slip.
        let may_be_open = !variant.is_empty() || *kind == FixupKind::Data(8);
        let (mut value, mut undefined) = match expression::evaluate(&plain, &lookup) {
            Err(expression::Error::Undefined(name)) if may_be_open => {
                let at_zero =
                    |own: &str| lookup(own).or((own == name).then_some(Value::address(0)));
                (expression::evaluate(&plain, &at_zero).map_err(|it| it.explain(text))?, Some(name))
            }
            value => (value.map_err(|error| error.explain(text))?, None),
        };
        let size = match *kind {
            FixupKind::Data(size) => size,
            FixupKind::Branch => {
                let distance = value.number.wrapping_sub(address as i64 + 4);
                let words = i16::try_from(distance / 4).ok();
                let words = words.filter(|_| distance % 4 == 0 && value.addresses == 1);
                let words = words.ok_or_else(|| format!("a branch cannot reach `{text}`"))?;
                return self.store(*place, &words.to_le_bytes()).map(|()| None);
            }
        };
        if value.addresses == 0 && variant.is_empty() {
            return self.store(*place, &value.number.to_le_bytes()[..size]).map(|()| None);
        }
        if variant.starts_with("gotpcrel") {
            let symbol = text.split('@').next().unwrap_or_default().trim().trim_matches('"');
            let own = self.value(symbol).map_or(0, |value| value.number);
            let slot = slot((own as u64, undefined.take())) as i64;
            value.number = value.number.wrapping_sub(own).wrapping_add(slot);
        }
        let is_high = variant.contains("@hi") || value.half == Some(Half::High);
        let kind = match (size, variant.contains("rel"), is_high) {
            _ if value.addresses != 1 => return Err(format!("`{text}` is not an address")),
            (8, false, _) => RelocationKind::Absolute64,
            (8, true, _) => RelocationKind::Relative64,
            (4, false, false) => RelocationKind::AbsoluteLow,
            (4, false, true) => RelocationKind::AbsoluteHigh,
            (4, true, false) => RelocationKind::RelativeLow,
            (4, true, true) => RelocationKind::RelativeHigh,
            _ => return Err(format!("the address `{text}` does not fit in {size} bytes")),
        };
        let (target, undefined) = (value.number as u64, undefined.map(Into::into));
        let relocation = Relocation { address, kind, target, undefined };
        self.store(*place, &relocation.value().to_le_bytes()[..size])?;
        Ok(Some(relocation))
    }

    pub fn store(&mut self, place: Place, bytes: &[u8]) -> Result<(), String> {
        let room = self.bytes_mut(place, bytes.len());
        room.ok_or_else(|| format!("the section has no room there for {} bytes", bytes.len()))?
            .copy_from_slice(bytes);
        Ok(())
    }

    /// The symbols that a binary would keep.
    pub fn symbol_table(&self) -> Vec<Symbol<'static>> {
        let kept = self.symbols.iter().filter(|(name, _)| !name.starts_with(".L"));
        kept.filter_map(|(name, symbol)| {
            let place = symbol.place?;
            let size = |text| expression::constant(text, &|name| self.value(name)).ok();
            let size = symbol.size.as_deref().and_then(size).unwrap_or(0).max(0) as u64;
            Some(Symbol {
                name: name.clone().into(),
                kind: symbol.kind.unwrap_or(SymbolKind::Label),
                address: self.address(place),
                size: size.min(self.sections[place.section].size - place.offset),
                section: place.section,
            })
        })
        .collect()
    }
}
