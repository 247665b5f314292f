//! Finds the fields of the structs that a kernel's signature names, before any statement is made.
//!
//! A struct gets a field wherever a load or store has a constant offset in it, unless that overlaps
//! an earlier field. Any other access goes through a cast, so the choice never changes the behaviour.

use std::collections::BTreeMap;

use unkern_ir::{Inst, Layout, Op, Type, Value};

use super::Lowering;
use super::memory::{is_direct, stored_type};
use crate::backend::Backend;
use crate::names::{Names, without_number};
use crate::tree::{Name, Pointee, Record, RecordId, Scalar};

/// The furthest field that is named in a struct of unknown size.
const MAX_OPEN_SIZE: u32 = 4096;

/// The names and types that the input gives to a struct's fields, by offset and size.
pub type DeclaredFields = BTreeMap<(u32, u32), (Name, Scalar)>;

impl<B: Backend> Lowering<'_, B> {
    pub fn declare_fields(&mut self, id: RecordId, layout: &Layout) {
        let (mut names, fields) = (Names::new(B::is_reserved), &mut self.declared_fields[id]);
        for (offset, member) in &layout.members {
            let stem = without_number(&member.name);
            let is_made_up = ["field", "bytes"].contains(&stem) && stem != member.name;
            // A struct cannot have a `half` unless the device has 16-bit arithmetic.
            let is_plain =
                |&(ty, _): &(Type, bool)| !ty.is_vector() && ty != Type::F16 && !is_made_up;
            if let Some((ty, is_signed)) = member.builtin_type().filter(is_plain) {
                let entry = fields.entry((*offset, ty.bytes()));
                entry.or_insert_with(|| (names.claim(&member.name), Scalar::of(ty, is_signed)));
            }
        }
    }

    pub(super) fn recover_fields(&mut self) {
        let (function, variables) = (self.function, self.variables);
        if self.symbols.records.is_empty() {
            return;
        }
        for &block in &self.cfg.order {
            for &inst in &variables.statements[block] {
                self.note_access(inst);
                function.insts[inst].args.iter().for_each(|&arg| self.note_accesses_in(arg));
            }
            function.blocks[block].exit.uses().for_each(|value| self.note_accesses_in(value));
        }
    }

    fn note_accesses_in(&mut self, value: Value) {
        self.variables.walk(self.function, value, &mut |_, inlined| {
            inlined.into_iter().for_each(|it| self.note_access(it))
        });
    }

    fn note_access(&mut self, inst: Inst) {
        let data = &self.function.insts[inst];
        let (ty, is_volatile, is_written) = match data.op {
            Op::Load { volatile } => (self.function.ty(data.results[0]), volatile, false),
            Op::Store { volatile } => (self.function.ty(data.args[1]), volatile, true),
            _ => return,
        };
        let (whole, offset) = self.base_and_offset(data.args[0]);
        if let Some(pointer) = self.pointers[self.variables.leader(whole)]
            && let Pointee::Record(id) = pointer.pointee
            && is_direct(pointer, is_volatile, is_written)
            && !ty.is_vector()
            && B::has_type(self.function, ty)
            && has_room(&self.symbols.records[id], offset, stored_type(ty).bytes())
        {
            let declared =
                self.declared_fields[id].get(&(offset, stored_type(ty).bytes())).cloned();
            let field =
                declared.unwrap_or_else(|| (format!("field{offset}").into(), stored_type(ty)));
            self.symbols.records[id].fields.insert(offset, field);
        }
    }
}

/// Whether a new field of this size would be aligned, and would overlap none.
fn has_room(record: &Record, offset: u32, bytes: u32) -> bool {
    let size = record.size.unwrap_or(MAX_OPEN_SIZE);
    offset.checked_add(bytes).is_some_and(|end| {
        let before = record.fields.range(..end).next_back();
        end <= size
            && (offset | size).is_multiple_of(bytes)
            && before.is_none_or(|(start, (_, ty))| start + ty.bytes() <= offset)
    })
}
