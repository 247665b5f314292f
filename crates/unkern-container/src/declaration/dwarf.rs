//! Reads the kernels' parameters from DWARF. It only improves names, so what is damaged is left out.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use gimli::{AttributeValue, DwAt, DwTag, LittleEndian, UnitOffset, constants as dw};

use super::{Base, Member, Parameter, Record};
use crate::CodeObject;
use crate::elf::Elf;

type Slice<'a> = gimli::EndianSlice<'a, LittleEndian>;
type Entry<'a> = gimli::DebuggingInformationEntry<Slice<'a>>;

/// Types can refer to one another in a circle.
const DEPTH_LIMIT: u32 = 16;
/// The entries looked at for one struct.
const RECORD_STEPS: u32 = 1024;
const ARRAY_LIMIT: u64 = 16;
const NAME_LIMIT: usize = 4096;

/// The parameters of each kernel, by its symbol.
#[derive(Debug, Clone, Default)]
pub(crate) struct Subprograms(HashMap<String, Vec<Parameter>>);

impl Subprograms {
    pub fn read(object: &CodeObject) -> Self {
        let mut found = Self::default();
        // In a relocatable file the offsets of names are not yet filled in.
        if let Some(file) = Elf::parse(object.bytes).ok().filter(|file| !file.relocatable) {
            let kernels = object.kernels.iter().map(|kernel| kernel.name.as_bytes()).collect();
            let _ = found.add(&file, kernels);
        }
        found
    }

    pub fn parameters(&self, symbol: &str) -> Option<&[Parameter]> {
        self.0.get(symbol).map(Vec::as_slice)
    }

    fn add(&mut self, file: &Elf, mut wanted: HashSet<&[u8]>) -> gimli::Result<()> {
        let dwarf = gimli::Dwarf::load(|section| {
            let bytes = file.section_data(section.name()).unwrap_or_default();
            Ok::<_, gimli::Error>(Slice::new(bytes, LittleEndian))
        })?;
        let mut headers = dwarf.units();
        while let Some(header) = headers.next()? {
            let unit = dwarf.unit(header)?;
            let mut reader = Reader { unit: unit.unit_ref(&dwarf), records: HashMap::new() };
            let mut entries = unit.entries_raw(None)?;
            while !entries.is_empty() && !wanted.is_empty() {
                let offset = entries.next_offset();
                let Some(abbreviation) = entries.read_abbreviation()? else { continue };
                let attributes = abbreviation.attributes();
                entries.skip_attributes(attributes)?;
                if abbreviation.tag() == dw::DW_TAG_subprogram
                    && attributes.iter().any(|attribute| attribute.name() == dw::DW_AT_low_pc)
                    && let Some(symbol) = reader.symbol(offset)
                    && wanted.remove(symbol)
                {
                    let symbol = String::from_utf8_lossy(symbol).into_owned();
                    self.0.insert(symbol, reader.parameters(offset));
                }
            }
        }
        Ok(())
    }
}

struct Reader<'a, 'unit> {
    unit: gimli::UnitRef<'unit, Slice<'a>>,
    records: HashMap<UnitOffset, Option<Arc<Record>>>,
}

/// A type without its typedefs and qualifiers.
#[derive(Default)]
struct Plain<'a> {
    /// `None` for `void`.
    entry: Option<Entry<'a>>,
    typedef: Option<String>,
    qualifiers: Vec<DwTag>,
}

impl<'a> Reader<'a, '_> {
    fn follow(&self, entry: &Entry<'a>, name: DwAt) -> Option<Entry<'a>> {
        match entry.attr_value(name)? {
            AttributeValue::UnitRef(offset) => self.unit.entry(offset).ok(),
            _ => None,
        }
    }

    /// The entry itself, then those that it takes attributes from.
    fn lineage(&self, entry: Entry<'a>) -> impl Iterator<Item = Entry<'a>> {
        let origin = |entry: &Entry<'a>| {
            self.follow(entry, dw::DW_AT_abstract_origin)
                .or_else(|| self.follow(entry, dw::DW_AT_specification))
        };
        std::iter::successors(Some(entry), origin).take(3)
    }

    fn text(&self, entry: &Entry<'a>, name: DwAt) -> Option<&'a [u8]> {
        Some(self.unit.attr_string(entry.attr_value(name)?).ok()?.slice())
    }

    fn name(&self, entry: &Entry<'a>) -> Option<String> {
        let name = self.text(entry, dw::DW_AT_name).filter(|name| name.len() <= NAME_LIMIT)?;
        Some(String::from_utf8_lossy(name).into_owned())
    }

    fn symbol(&self, offset: UnitOffset) -> Option<&'a [u8]> {
        let entry = self.unit.entry(offset).ok()?;
        [dw::DW_AT_linkage_name, dw::DW_AT_name]
            .into_iter()
            .find_map(|name| self.lineage(entry.clone()).find_map(|entry| self.text(&entry, name)))
    }

    /// The children that have one of some tags. A function's stop where its body starts.
    fn children(&self, offset: UnitOffset, tags: &[DwTag]) -> Vec<Entry<'a>> {
        let mut children = Vec::new();
        let Ok(mut tree) = self.unit.entries_tree(Some(offset)) else { return children };
        let Ok(mut nodes) = tree.root().map(|root| root.children()) else { return children };
        while let Ok(Some(node)) = nodes.next() {
            match node.entry().tag() {
                dw::DW_TAG_inlined_subroutine | dw::DW_TAG_lexical_block => break,
                tag if tags.contains(&tag) => children.push(node.entry().clone()),
                _ => {}
            }
        }
        children
    }

    fn parameters(&mut self, function: UnitOffset) -> Vec<Parameter> {
        let entries = self.children(function, &[dw::DW_TAG_formal_parameter]);
        entries.into_iter().map(|entry| self.parameter(entry)).collect()
    }

    fn parameter(&mut self, entry: Entry<'a>) -> Parameter {
        let name = self.lineage(entry.clone()).find_map(|entry| self.name(&entry));
        let typed = self.lineage(entry).find(|entry| entry.has_attr(dw::DW_AT_type));
        let mut plain = typed.map(|entry| self.type_of(&entry)).unwrap_or_default();
        let is_restrict = plain.qualifiers.contains(&dw::DW_TAG_restrict_type);
        let pointee = plain.entry.as_ref().filter(|it| is_pointer(it)).map(|it| self.type_of(it));
        let is_pointer = pointee.is_some();
        plain = pointee.unwrap_or(plain);
        Parameter {
            name,
            is_pointer,
            is_restrict,
            is_const: plain.qualifiers.contains(&dw::DW_TAG_const_type),
            is_volatile: plain.qualifiers.contains(&dw::DW_TAG_volatile_type),
            base: self.base(plain).unwrap_or_default(),
        }
    }

    fn type_of(&self, owner: &Entry<'a>) -> Plain<'a> {
        let mut plain = Plain { entry: self.follow(owner, dw::DW_AT_type), ..Plain::default() };
        for _ in 0..DEPTH_LIMIT {
            let Some(entry) = &plain.entry else { break };
            match entry.tag() {
                dw::DW_TAG_typedef => plain.typedef = self.name(entry),
                tag @ (dw::DW_TAG_const_type
                | dw::DW_TAG_volatile_type
                | dw::DW_TAG_restrict_type) => plain.qualifiers.push(tag),
                _ => break,
            }
            plain.entry = self.follow(entry, dw::DW_AT_type);
        }
        plain
    }

    fn base(&mut self, plain: Plain<'a>) -> Option<Base> {
        let entry = plain.entry?;
        if let Some((name, size)) = self.scalar(&entry) {
            return Some(Base::scalar(name, size));
        }
        if !is_record(&entry) {
            return None;
        }
        if !self.records.contains_key(&entry.offset()) {
            let record = size(&entry).map(|size| {
                let mut record = Record { size, members: Vec::new() };
                self.flatten(&entry, "", 0, (0, &mut 0), &mut record.members);
                Arc::new(record)
            });
            self.records.insert(entry.offset(), record);
        }
        let name = self.name(&entry).or(plain.typedef).unwrap_or_else(|| "Record".to_owned());
        Some(Base::class(&name, self.records[&entry.offset()].clone()))
    }

    fn scalar(&self, entry: &Entry<'a>) -> Option<(&'static str, u32)> {
        if is_pointer(entry) {
            return Some(("ulong", 8));
        }
        let underlying = match entry.tag() {
            dw::DW_TAG_base_type => Some(entry.clone()),
            dw::DW_TAG_enumeration_type => self.type_of(entry).entry,
            _ => return None,
        };
        let names = match underlying.and_then(|entry| entry.attr_value(dw::DW_AT_encoding)) {
            Some(AttributeValue::Encoding(dw::DW_ATE_float)) => ["", "half", "float", "double"],
            Some(AttributeValue::Encoding(dw::DW_ATE_signed | dw::DW_ATE_signed_char)) => {
                ["char", "short", "int", "long"]
            }
            _ => ["uchar", "ushort", "uint", "ulong"],
        };
        let size = size(entry).filter(|size| size.is_power_of_two())?;
        Some((*names.get(size.ilog2() as usize).filter(|name| !name.is_empty())?, size))
    }

    /// Adds the scalars of a type that lies at `offset`.
    fn flatten(
        &self,
        ty: &Entry<'a>,
        name: &str,
        offset: u32,
        (depth, steps): (u32, &mut u32),
        members: &mut Vec<Member>,
    ) -> Option<()> {
        *steps += 1;
        if depth > DEPTH_LIMIT || *steps > RECORD_STEPS {
            return None;
        }
        let joined = |own: &str| match (name, own) {
            ("", only) | (only, "") => only.to_owned(),
            _ => format!("{name}_{own}"),
        };
        if let Some((type_name, _)) = self.scalar(ty) {
            members.push(Member { name: name.to_owned(), type_name, offset });
        } else if is_record(ty) {
            for member in self.children(ty.offset(), &[dw::DW_TAG_member, dw::DW_TAG_inheritance]) {
                let place = number(&member, dw::DW_AT_data_member_location);
                let place = place.and_then(|place| offset.checked_add(place.try_into().ok()?));
                if let (Some(place), Some(ty)) = (place, self.type_of(&member).entry)
                    && !member.has_attr(dw::DW_AT_bit_size)
                {
                    let name = joined(&self.name(&member).unwrap_or_default());
                    self.flatten(&ty, &name, place, (depth + 1, steps), members);
                }
            }
        } else if ty.tag() == dw::DW_TAG_array_type {
            let [range] = &self.children(ty.offset(), &[dw::DW_TAG_subrange_type])[..] else {
                return None;
            };
            let count = number(range, dw::DW_AT_count).filter(|&count| count <= ARRAY_LIMIT)?;
            let element = self.type_of(ty).entry?;
            for index in 0..count as u32 {
                let place = offset.checked_add(size(&element)?.checked_mul(index)?)?;
                let name = joined(&index.to_string());
                self.flatten(&element, &name, place, (depth + 1, steps), members);
            }
        }
        Some(())
    }
}

fn number(entry: &Entry, name: DwAt) -> Option<u64> {
    entry.attr_value(name)?.udata_value()
}

fn size(entry: &Entry) -> Option<u32> {
    number(entry, dw::DW_AT_byte_size)?.try_into().ok()
}

fn is_pointer(entry: &Entry) -> bool {
    matches!(entry.tag(), dw::DW_TAG_pointer_type | dw::DW_TAG_reference_type)
}

fn is_record(entry: &Entry) -> bool {
    matches!(entry.tag(), dw::DW_TAG_structure_type | dw::DW_TAG_class_type | dw::DW_TAG_union_type)
}
