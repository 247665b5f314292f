//! Makes a gap of each use of a value that only the hardware or its runtime knows.
//!
//! Loading or copying such a value does no harm, and compilers do so freely. It is used once one
//! of its bits decides an access or a branch.

use rustc_hash::FxHashMap;
use unkern_ir::{Block, Effects, Exit, FieldContent, Function, Inst, Op, Space, Type, Value};

/// An initial register that is not modelled, or not in all its bits.
pub struct Unmodelled {
    /// The result of an op that stands in for it while the function is lifted.
    pub stand_in: Value,
    /// What takes its place then.
    pub rest: Value,
    pub what: &'static str,
}

/// The unknown bits of a value, and what they are.
type Taint<'a> = (u64, &'a str);

pub fn guard_uses(function: &mut Function, registers: &[Unmodelled]) {
    for (block, before, when, what) in uses(function, registers) {
        let origin =
            before.map_or(function.blocks[block].exit_origin, |it| function.insts[it].origin);
        let text = function.intern_symbol(&format!("a use of {what}"));
        let when = when.unwrap_or_else(|| function.intern_constant(Type::BOOL, 1));
        let guard = function.make_inst(Op::Opaque { text }, &[when], &[], origin);
        let insts = &mut function.blocks[block].insts;
        let place = insts.iter().position(|&it| Some(it) == before).unwrap_or(insts.len());
        insts.insert(place, guard);
    }
    if !registers.is_empty() {
        function.map_uses(|value| {
            registers.iter().find(|it| it.stand_in == value).map_or(value, |it| it.rest)
        });
    }
}

/// Each use: its block, its op unless it is the exit, the lanes that make it, and what it uses.
type Use = (Block, Option<Inst>, Option<Value>, String);

fn uses(function: &Function, registers: &[Unmodelled]) -> Vec<Use> {
    let mut taints: FxHashMap<Value, Taint> =
        registers.iter().map(|it| (it.stand_in, (u64::MAX, it.what))).collect();
    let insts = || function.placed().map(|(block, inst)| (block, inst, &function.insts[inst]));
    for (_, _, data) in insts().filter(|it| matches!(it.2.op, Op::Load { .. })) {
        let loaded = data.results[0];
        taints.extend(unknown_field(function, data.args[0], loaded).map(|it| (loaded, it)));
    }
    if !is_any_read(function, &taints) {
        return Vec::new();
    }
    spread(function, &mut taints);
    let tainted =
        |values: &[Value]| values.iter().find_map(|it| Some(taints.get(it)?.1.to_owned()));
    let mut uses = Vec::new();
    for (block, inst, data) in insts() {
        // What goes to the stack may only be a register that is being saved.
        if matches!(
            data.op,
            Op::Load { .. } | Op::Store { .. } | Op::Atomic { .. } | Op::CompareSwap
        ) && function.ty(data.args[0]).space() != Some(Space::Private)
            && let Some(what) = tainted(&data.args)
        {
            uses.push((block, Some(inst), data.args.last().copied(), what));
        }
    }
    for (block, data) in function.blocks.iter() {
        if let Exit::Branch(condition, _) = data.exit {
            uses.extend(tainted(&[condition]).map(|what| (block, None, None, what)));
        }
    }
    uses.dedup_by(|later, first| (later.0, later.2, &later.3) == (first.0, first.2, &first.3));
    uses
}

fn is_any_read(function: &Function, taints: &FxHashMap<Value, Taint>) -> bool {
    let mut read = (function.insts.values().flat_map(|data| data.args.iter().copied()))
        .chain(function.blocks.values().flat_map(|data| data.exit.uses()));
    !taints.is_empty() && read.any(|value| taints.contains_key(&value))
}

/// The unknown bits of what is loaded from a launch table.
fn unknown_field(function: &Function, pointer: Value, loaded: Value) -> Option<Taint<'_>> {
    let (mut address, mut offset) = (pointer, 0_u32);
    // The low half of an address tells enough.
    let index = (0..16).find_map(|_| match function.producer(address) {
        Some((Op::LaunchTable { index }, _)) => Some(Some(index)),
        Some((Op::IntToPtr | Op::PtrToInt | Op::Trunc | Op::Join, &[inner, ..]))
        | Some((Op::Masked, &[_, inner, _])) => {
            address = inner;
            None
        }
        Some((Op::Add | Op::AddCarry, &[a, b, ..])) => {
            let (inner, step) = if function.as_constant(a).is_some() { (b, a) } else { (a, b) };
            let Some(step) = function.as_constant(step) else { return Some(None) };
            (address, offset) = (inner, offset.wrapping_add(step as u32));
            None
        }
        _ => Some(None),
    })??;
    let fields = &function.kernel.as_ref()?.tables.get(index as usize)?.fields;
    let unknown = (0..function.ty(loaded).bytes().min(8)).filter_map(|byte| {
        let at = offset.wrapping_add(byte);
        let field = fields.iter().find(|it| at.wrapping_sub(it.offset) < it.size)?;
        let FieldContent::Unknown(what) = &field.content else { return None };
        Some((0xff << (8 * byte), what.as_str()))
    });
    unknown.reduce(|first, next| (first.0 | next.0, first.1))
}

fn spread(function: &Function, taints: &mut FxHashMap<Value, Taint>) {
    let mut users: FxHashMap<Value, Vec<Value>> = FxHashMap::default();
    // A merge is left out: compilers let any register stand for a value that one way lacks.
    for data in function.insts.values().filter(|data| data.op.info().effects == Effects::None) {
        data.args.iter().for_each(|&it| users.entry(it).or_default().extend(&data.results));
    }
    let mut work: Vec<Value> = taints.keys().copied().collect();
    while let Some(value) = work.pop() {
        let (bits, what) = taints[&value];
        for &user in users.get(&value).into_iter().flatten() {
            let reached =
                reached_bits(function, user, value, bits) & function.ty(user).mask() as u64;
            if reached & !taints.get(&user).map_or(0, |it| it.0) != 0 {
                taints.entry(user).or_insert((0, what)).0 |= reached;
                work.push(user);
            }
        }
    }
}

/// The bits of `user` that some `bits` of one of its operands decide.
fn reached_bits(function: &Function, user: Value, operand: Value, bits: u64) -> u64 {
    let constant = |value| function.as_constant(value).map(|bits| bits as u64);
    let is_lane_mask = |&value: &Value| {
        let mask = function.operands_of(Op::Not, value).map_or(value, |args| args[0]);
        function.operands_of(Op::Ballot, mask).is_some()
    };
    let width = function.ty(operand).bits().min(64);
    match function.producer(user) {
        // Idle lanes hold leftovers, and lanes that are written one by one hold spills.
        Some((Op::Masked, &[_, new, _])) if new != operand => 0,
        Some((Op::WriteLane | Op::LaneBit, _)) => 0,
        // So does a lane mask, before all its lanes have been set.
        Some((Op::And | Op::Or, args)) if args.iter().any(is_lane_mask) => 0,
        Some((Op::And, &[a, b])) => bits & constant(a).or(constant(b)).unwrap_or(u64::MAX),
        Some((Op::Lshr, &[_, count])) if let Some(count) = constant(count) => {
            (bits & function.ty(operand).mask() as u64) >> (count % u64::from(width))
        }
        Some((Op::Shl, &[_, count])) if let Some(count) = constant(count) => {
            bits << (count % u64::from(width))
        }
        Some((Op::Add | Op::Sub | Op::Mul, _)) => bits | bits.wrapping_neg(),
        Some((Op::Shl, &[_, count])) if count != operand => bits | bits.wrapping_neg(),
        Some((Op::High, _)) => bits >> (width / 2),
        Some((Op::Join, &[low, high])) if width < 64 => {
            let part = |half, bits| if half == operand { bits } else { 0 };
            part(low, bits) | part(high, bits << width)
        }
        Some((Op::Select, &[condition, ..])) if condition != operand => bits,
        Some((Op::Or | Op::Xor | Op::Not | Op::Trunc | Op::Zext | Op::Masked, _)) => bits,
        _ => u64::MAX,
    }
}
