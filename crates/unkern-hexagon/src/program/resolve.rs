//! Finishes the lifting of what takes several instructions: a jump through a table, a load from the global
//! offset table or the constants, and the saving of registers.
//!
//! These show only once it is known which values are addresses, and so the lifter leaves notes for them.

use cranelift_entity::EntitySet;
use rustc_hash::FxHashMap;
use unkern_ir::cfg::Cfg;
use unkern_ir::{Build, Emit, Function, Inst, InstData, Op, Type, Value};
use unkern_passes::recover::{Draft, Place, replace, rewrite};

use super::Whole;
use super::abi::ABI;
use super::data::Target;
use super::flow::{Body, Next};
use super::lift::{Notes, UNSET};
use super::switch::{Lookup, is_computed};

/// The name of the register for which a value stands, if the function has put nothing in that.
pub(super) fn unset(function: &Function, value: Value) -> Option<&str> {
    let (Op::Unknown { what }, _) = function.producer(value)? else { return None };
    function.symbol(what).strip_prefix(UNSET)
}

pub(super) fn resolve(draft: &mut Draft, notes: &mut Notes, whole: &Whole, body: &Body) {
    let (mut replacements, mut dropped) = (FxHashMap::default(), EntitySet::new());
    let Draft { function, places, bounds, .. } = draft;
    for &(note, start) in &notes.loops {
        dropped.insert(note);
        if function.as_constant(function.insts[note].args[1]) != Some(start.into()) {
            function.add_gap("the end of a hardware loop may belong to several starts");
        }
    }
    let jumps: FxHashMap<Inst, u32> = notes.jumps.iter().map(|it| (it.1, it.0)).collect();
    let cfg = (!jumps.is_empty()).then(|| Cfg::new(function));
    bounds.end -= body.saved_bytes as i32;
    let (image, mut saved) = (whole.scene.image, ((1_u32 << (body.saved_bytes / 4)) - 1) << 16);
    rewrite(function, |code, inst| {
        let InstData { op, args, results, .. } = code.function.insts[inst].clone();
        let function = &*code.function;
        let new = match (op, args.first().map(|&it| places[it])) {
            _ if dropped.contains(inst) => return false,
            _ if let Some(packet) = jumps.get(&inst) => {
                let table = body.switches.get(packet).and_then(|it| it.table);
                let lookup = Lookup::of(function, places, &args);
                match (table, lookup.filter(|it| table.is_none_or(|table| table == it.table))) {
                    (Some(_), Some(Lookup { index: Some(index), .. })) => index,
                    (Some(_), Some(Lookup { entry, base, .. })) => {
                        let (offset, two) = (code.sub(entry, base), code.word(2));
                        code.lshr(offset, two)
                    }
                    (table, lookup) => {
                        let is_computed =
                            cfg.as_ref().is_some_and(|it| is_computed(function, it, args[1]));
                        if table.is_some() || is_computed || lookup.is_some_and(|it| it.is_relative)
                        {
                            let place = image.describe(*packet);
                            code.function.add_gap(format!(
                                "the targets of the jump at {place} are not known"
                            ));
                        }
                        args[1]
                    }
                }
            }
            (Op::Store { .. }, Some(Place::Stack { offset, .. })) => {
                let parts = function.operands_of(Op::Join, args[1]).unwrap_or(&args[1..2]);
                let names: Option<Vec<&str>> =
                    parts.iter().map(|&it| unset(function, it)).collect();
                let number =
                    names.as_ref().and_then(|it| it[0].strip_prefix('r')?.parse::<i32>().ok());
                if number.is_some_and(|it| {
                    (16..28).contains(&it) && offset == 4 * (14 - it) - ABI.record_bytes
                }) {
                    bounds.end = bounds.end.min(offset);
                }
                let numbers = parts
                    .iter()
                    .filter_map(|&it| unset(function, it)?.strip_prefix('r')?.parse().ok());
                saved = numbers.fold(saved, |all, it: u32| all | 1 << it);
                let is_table = matches!(places[args[1]], Place::Address(it) | Place::Reloaded(it) if image.is_in_offset_table(it));
                return names.is_none() && !is_table && offset != -ABI.record_bytes;
            }
            (Op::Load { .. }, Some(Place::Stack { .. })) if matches!(places[results[0]], Place::Reloaded(it) if image.is_in_offset_table(it)) => {
                whole.data.emit(code, Target::OffsetTable, 0)
            }
            (Op::Load { .. }, Some(Place::Address(slot) | Place::Reloaded(slot)))
                if image.is_in_offset_table(slot)
                    && function.ty(results[0]) == Type::I32
                    && let Some(mut mention) = image.mention_at(slot) =>
            {
                mention.is_relative = true;
                let value = whole.data.emit(code, whole.data.target(mention), mention.address);
                notes.addresses.insert(value, mention);
                places.values[value] = Place::Address(mention.address);
                value
            }
            (Op::Load { .. }, Some(Place::Address(address)))
                if let Some(bits) =
                    whole.data.constant(address, function.ty(results[0]).bytes()) =>
            {
                code.constant(code.function.ty(results[0]), bits)
            }
            // A conditional write keeps what the register held, and a pair may have a half to spare.
            (Op::Select | Op::Join, _) => {
                let junk: Vec<usize> = (usize::from(op == Op::Select)..args.len())
                    .filter(|&it| unset(function, args[it]).is_some())
                    .collect();
                if let [only] = junk[..] {
                    code.function.insts[inst].args[only] =
                        code.undefined(code.function.ty(args[only]));
                }
                return true;
            }
            _ => return true,
        };
        replacements.insert(results[0], new);
        false
    });
    replace(function, &replacements);
    let written = body.nodes.iter().fold(0, |all, it| all | it.writes as u32);
    if let Some(number) = (16..28).find(|it| (written & !saved) >> it & 1 != 0)
        && body.ways().any(|it| it.to == Next::Return)
    {
        function.add_gap(format!("it changes r{number} for its caller"));
    }
}
