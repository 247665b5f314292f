//! What decides the register counts of an image instruction.

use std::collections::BTreeMap;

use anyhow::Result;

use super::slot::class_bits;
use crate::isa::records::{Record, Records};

pub struct Images<'a> {
    records: &'a Records,
    /// For each operation and encoding: by count of data dwords, the registers that hold
    /// them and a mask of the address counts.
    shapes: BTreeMap<(&'a str, &'a str), [(u64, u32); 6]>,
}

impl<'a> Images<'a> {
    pub fn new(records: &'a Records) -> Result<Self> {
        let mut shapes = BTreeMap::<_, [(u64, u32); 6]>::new();
        for record in records.instances("MIMG") {
            let masks = shapes.entry(key(record)).or_default();
            let mut operands = ["OutOperandList", "InOperandList"]
                .into_iter()
                .flat_map(|list| record.arguments(list));
            if let Some(data) = operands.find(|operand| operand.name == "vdata")
                && let Some((registers, mask)) =
                    masks.get_mut(record.number("VDataDwords") as usize)
            {
                // Where records claim the same count, LLVM finds the first.
                if *registers == 0 {
                    *registers = class_bits(records, data.kind)? / 32;
                }
                *mask |= 1 << record.number("VAddrDwords");
            }
        }
        Ok(Self { records, shapes })
    }

    /// An `Image` expression, unless the operands have fixed sizes.
    pub fn describe(&self, record: &'a Record, gather: bool) -> Result<Option<String>> {
        if !record.is("MIMG") {
            return Ok(None);
        }
        let base = self.records.get(record.text("BaseOpcode"))?;
        if base.flag("BVH") {
            return Ok(None);
        }
        let encoding = record.text("MIMGEncoding");
        Ok(Some(format!(
            "Image {{ extra: {}, coordinates: {}, level: {}, gradients: {}, g16: {}, gather: {gather}, \
             scattered: {}, address_dwords: {}, shapes: {:?} }}",
            base.number("NumExtraArgs"),
            base.flag("Coordinates"),
            base.flag("LodOrClampOrMip"),
            base.flag("Gradients"),
            base.flag("G16"),
            encoding.ends_with("NSA") || encoding.ends_with("Gfx12"),
            record.number("VAddrDwords"),
            self.shapes[&key(record)],
        )))
    }
}

fn key(record: &Record) -> (&str, &str) {
    (record.text("BaseOpcode"), record.text("MIMGEncoding"))
}
