//! Takes out of a lifted function what only the machine needs: notes, tables, saved registers.

use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashMap;
use unkern_ir::cfg::{Cfg, reverse_postorder};
use unkern_ir::ssa::retain_params;
use unkern_ir::{Appender, Build, Emit, Function, Inst, InstData, Op, Type, Value, Values};

use super::Whole;
use super::data::Target;
use super::flow::{Body, Place};
use super::known::{Facts, Known};
use super::lift::{Lifted, UNSET};
use super::switch::{Lookup, is_computed};

/// The bytes of the frame pointer and the return address, at the top of a frame.
pub(super) const RECORD_BYTES: i32 = 8;

/// Visits each instruction. What `visit` appends comes before it, and it stays if `visit` says so.
pub(super) fn rewrite(function: &mut Function, mut visit: impl FnMut(&mut Appender, Inst) -> bool) {
    for block in function.blocks.keys() {
        for inst in std::mem::take(&mut function.blocks[block].insts) {
            let origin = function.insts[inst].origin;
            if visit(&mut Appender { function, block, origin }, inst) {
                function.blocks[block].insts.push(inst);
            }
        }
    }
}

pub(super) fn replace(function: &mut Function, replacements: &FxHashMap<Value, Value>) {
    if !replacements.is_empty() {
        let follow = |value| std::iter::successors(Some(value), |it| replacements.get(it).copied());
        function.map_uses(|value| follow(value).last().unwrap_or(value));
    }
}

/// The name of the function that an instruction calls.
pub(super) fn callee<'f>(function: &'f Function, data: &InstData) -> Option<&'f str> {
    match (data.op, function.producer(*data.args.first()?)?) {
        (Op::Call, (Op::FunctionAddress { name }, _)) => Some(function.symbol(name)),
        _ => None,
    }
}

/// The name of the register for which a value stands, if the function has put nothing in that.
pub(super) fn unset(function: &Function, value: Value) -> Option<&str> {
    let (Op::Unknown { what }, _) = function.producer(value)? else { return None };
    function.symbol(what).strip_prefix(UNSET)
}

/// Gives the offset from the stack pointer at the entry at which the saved registers begin.
pub(super) fn tidy(lifted: &mut Lifted, facts: &Facts, whole: &Whole, body: &Body) -> i32 {
    let (mut replacements, mut dropped) = (FxHashMap::default(), EntitySet::new());
    let function = &mut lifted.function;
    for &(note, start) in &lifted.loops {
        dropped.insert(note);
        if function.as_constant(function.insts[note].args[1]) != Some(start.into()) {
            function.add_gap("the end of a hardware loop may belong to several starts");
        }
    }
    let jumps: FxHashMap<Inst, u32> = lifted.jumps.iter().map(|it| (it.1, it.0)).collect();
    let cfg = (!jumps.is_empty()).then(|| Cfg::new(function));
    let mut top = -RECORD_BYTES - body.saved_bytes as i32;
    let (image, mut saved) = (whole.scene.image, ((1_u32 << (body.saved_bytes / 4)) - 1) << 16);
    rewrite(function, |code, inst| {
        let InstData { op, args, results, .. } = code.function.insts[inst].clone();
        let function = &*code.function;
        let new = match (op, args.first().map(|&it| facts[it])) {
            _ if dropped.contains(inst) => return false,
            _ if let Some(packet) = jumps.get(&inst) => {
                let table = body.switches.get(packet).and_then(|it| it.table);
                match (table, Lookup::of(function, facts, &args)) {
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
            (Op::Store { .. }, Some(Known::Stack { offset, .. })) => {
                let parts = function.operands_of(Op::Join, args[1]).unwrap_or(&args[1..2]);
                let names: Option<Vec<&str>> =
                    parts.iter().map(|&it| unset(function, it)).collect();
                let number =
                    names.as_ref().and_then(|it| it[0].strip_prefix('r')?.parse::<i32>().ok());
                if number.is_some_and(|it| {
                    (16..28).contains(&it) && offset == 4 * (14 - it) - RECORD_BYTES
                }) {
                    top = top.min(offset);
                }
                let numbers = parts
                    .iter()
                    .filter_map(|&it| unset(function, it)?.strip_prefix('r')?.parse().ok());
                saved = numbers.fold(saved, |all, it: u32| all | 1 << it);
                let is_table = matches!(facts[args[1]], Known::Address(it) | Known::Reloaded(it) if image.is_in_offset_table(it));
                return names.is_none() && !is_table && offset != -RECORD_BYTES;
            }
            (Op::Load { .. }, Some(Known::Stack { .. })) if matches!(facts[results[0]], Known::Reloaded(it) if image.is_in_offset_table(it)) => {
                whole.data.emit(code, Target::OffsetTable, 0)
            }
            (Op::Load { .. }, Some(Known::Address(slot) | Known::Reloaded(slot)))
                if image.is_in_offset_table(slot)
                    && function.ty(results[0]) == Type::I32
                    && let Some(mut mention) = image.mention_at(slot) =>
            {
                mention.is_relative = true;
                let value = whole.data.emit(code, whole.data.target(mention), mention.address);
                lifted.addresses.insert(value, mention);
                value
            }
            (Op::Load { .. }, Some(Known::Address(address)))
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
    let written = body.nodes.iter().fold(0, |all, it| all | it.effects.writes as u32);
    if let Some(number) = (16..28).find(|it| (written & !saved) >> it & 1 != 0)
        && body.ways().any(|it| it.to == Place::Return)
    {
        function.add_gap(format!("it changes r{number} for its caller"));
    }
    top
}

/// Some values, and all that they come from: through edges, and through what `inputs` gives for an instruction.
pub(super) fn sources(
    function: &Function,
    mut work: Vec<Value>,
    inputs: impl Fn(&InstData) -> Values,
) -> EntitySet<Value> {
    let mut passed = SecondaryMap::<Value, Values>::new();
    for block in reverse_postorder(function) {
        for edge in function.blocks[block].exit.edges() {
            let pairs = function.blocks[edge.target].params.iter().zip(&edge.args);
            pairs.for_each(|(&param, &arg)| passed[param].push(arg));
        }
    }
    let mut found = EntitySet::with_capacity(function.value_count());
    while let Some(value) = work.pop() {
        match function.inst_of(value) {
            _ if !found.insert(value) => {}
            Some(inst) => work.extend(inputs(&function.insts[inst])),
            None => work.extend(&passed[value]),
        }
    }
    found
}

/// The same through the instructions that `is_copy` tells, and through the slots of the stack.
pub(super) fn originals(
    function: &Function,
    facts: &Facts,
    values: Vec<Value>,
    is_copy: impl Fn(&InstData) -> bool,
) -> EntitySet<Value> {
    let words = |data: &InstData, value: Value| {
        let starts = facts[data.args[0]].offset().into_iter();
        let bytes = function.ty(value).bytes() as i32;
        starts.flat_map(move |it| (it & !3..it + bytes).step_by(4))
    };
    let mut stored: FxHashMap<i32, Values> = FxHashMap::default();
    for data in function.placed().map(|it| &function.insts[it.1]) {
        if let Op::Store { .. } = data.op {
            words(data, data.args[1])
                .for_each(|it| stored.entry(it).or_default().push(data.args[1]));
        }
    }
    sources(function, values, |data| match data.op {
        Op::Load { .. } => words(data, data.results[0])
            .filter_map(|it| stored.get(&it))
            .flatten()
            .copied()
            .collect(),
        _ if is_copy(data) => data.args.clone(),
        _ => Values::new(),
    })
}

/// Drops what no effect depends on. `is_pure` tells the functions that only compute.
pub(super) fn drop_dead_code(
    function: &mut Function,
    is_pure: impl Fn(&str) -> bool,
) -> EntitySet<Value> {
    let cfg = Cfg::new(function);
    let is_needed = |function: &Function, data: &InstData| match data.op {
        Op::Load { volatile } => volatile,
        Op::Call if !data.results.is_empty() => !callee(function, data).is_some_and(&is_pure),
        op => !op.is_pure(),
    };
    let mut work = Vec::new();
    for data in cfg.order.iter().map(|&it| &function.blocks[it]) {
        work.extend(data.exit.operands());
        let needed =
            data.insts.iter().map(|&it| &function.insts[it]).filter(|it| is_needed(function, it));
        work.extend(needed.flat_map(|it| &it.args));
    }
    let live = sources(function, work, |data| data.args.clone());
    rewrite(function, |code, inst| {
        let data = &code.function.insts[inst];
        data.results.iter().any(|&it| live.contains(it)) || is_needed(code.function, data)
    });
    retain_params(function, &cfg, |it| live.contains(it));
    live
}
