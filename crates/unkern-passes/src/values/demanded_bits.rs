//! Drops the work on bits that nothing uses.
//!
//! Compilers leave junk there: a 32-bit multiply-add is often a 64-bit instruction whose upper
//! operand register holds anything, and a 16-bit result keeps its register's old upper half.

use cranelift_entity::SecondaryMap;
use unkern_ir::{Bits, Build, Emit, Function, Op, Type, Value, values_of};

use crate::Context;
use crate::analysis::known_bits::{shift_count, up_to};
use crate::edit::Editor;
use crate::rules::only;

/// The bits of each value that can affect what the function does.
type Demand = SecondaryMap<Value, u64>;

pub(crate) fn drop_unused_bits(function: &mut Function, context: &mut Context) {
    let mut editor = Editor::new(function, context);
    let mut trimmer = Trimmer { demand: demand(&editor), trimmed: editor.function.per_value() };
    // Pure ops are shared with those that are built here, which may demand more. So only the ops
    // with a place are changed, to use new pure ones.
    for block in editor.cfg.order.clone() {
        for inst in editor.function.blocks[block].insts.clone() {
            let (op, mut trimmed) = editor.visit(inst);
            let mut differs = false;
            for arg in &mut trimmed {
                let new = trimmer.current(*arg);
                differs |= std::mem::replace(arg, new) != new;
            }
            if !op.is_pure() && differs {
                trimmed
                    .iter()
                    .enumerate()
                    .for_each(|(index, &arg)| editor.set_arg(inst, index, arg));
            }
            // A load that nothing wants has lost its address, so no use may keep it.
            if !op.is_pure() && !op.has_side_effects() {
                for result in values_of(&editor.function.insts[inst].results) {
                    if trimmer.demand[result] == 0 {
                        trimmer.trim(&mut editor, result, result);
                    }
                }
            }
            let results = &editor.function.insts[inst].results;
            if !op.is_pure()
                || !differs && matches!(results[..], [only] if trimmer.wants_all(&editor, only))
            {
                continue;
            }
            let results = values_of(results);
            // A carry op that neither takes nor gives a carry cannot be half of anything.
            if let Op::AddCarry | Op::SubBorrow = op
                && editor.is(trimmed[2], 0)
                && trimmer.demand[results[1]] == 0
            {
                let plain = if op == Op::AddCarry { Op::Add } else { Op::Sub };
                let plain = editor.make(plain, editor.ty(results[0]), &trimmed[..2]);
                trimmer.trim(&mut editor, results[0], plain);
                continue;
            }
            let rebuilt =
                if differs { editor.rebuild(inst, &trimmed) } else { values_of(&results) };
            for (&old, &new) in results.iter().zip(&rebuilt) {
                trimmer.trim(&mut editor, old, new);
            }
        }
        editor.map_exit(block, |value| trimmer.current(value));
    }
    let is_narrow =
        |&param: &Value| editor.ty(param) == Type::I64 && trimmer.demand[param] >> 32 == 0;
    let narrows =
        editor.function.blocks.values().skip(1).flat_map(|data| &data.params).any(is_narrow);
    editor.finish();
    if narrows {
        narrow_params(function, context);
    }
}

/// The bits of an operand that the `wanted` bits of a result depend on.
fn operand_bits(editor: &Editor, op: Op, args: &[Value], index: usize, wanted: Bits) -> Bits {
    let ty = editor.ty(args[index]);
    let is_shift = matches!(op, Op::Shl | Op::Lshr | Op::Ashr);
    let count = is_shift.then(|| editor.bits(args[1])).flatten().map(|it| shift_count(ty, it));
    let sign_if_above = |bits: Bits| if bits > ty.mask() { bits | ty.sign_bit() } else { bits };
    match (op, index, count) {
        _ if wanted == 0 => 0,
        (Op::And, ..) if let Some(mask) = editor.bits(args[1 - index]) => wanted & mask,
        (Op::And | Op::Or | Op::Xor | Op::Not | Op::Trunc | Op::Zext, ..)
        | (Op::Select, 1.., _)
        | (Op::Join, 0, _) => wanted,
        (Op::ReadFirstLane, 0, _) => wanted,
        (Op::Add | Op::Sub | Op::Mul, ..) | (Op::Shl, 0, None) => up_to(wanted),
        // A scaled index keeps its top bits, which matter on a device with wider pointers.
        (Op::Shl, 0, Some(count)) if count <= 4 && wanted == ty.mask() && ty.bits() == 32 => wanted,
        (Op::Shl, 0, Some(count)) => wanted >> count,
        (Op::Lshr, 0, Some(count)) => wanted << count,
        (Op::Ashr, 0, Some(count)) => sign_if_above(wanted << count),
        (Op::Sext, ..) => sign_if_above(wanted),
        (Op::Shl | Op::Lshr | Op::Ashr, 1, _) => 127,
        (Op::High, ..) => wanted << (ty.bits() / 2),
        (Op::Join, ..) => wanted >> ty.bits(),
        _ => Bits::MAX,
    }
}

fn is_tracked(ty: Type) -> bool {
    ty.is_int() && !ty.is_vector() && ty.bits() <= 64
}

fn demand(editor: &Editor) -> Demand {
    let function = &*editor.function;
    let mut demand: Demand = function.per_value();
    // What has been passed on to operands. Only loops need more than one round, and then few ops.
    let mut passed: Demand = function.per_value();
    let all_of = |value| {
        Some(function.ty(value))
            .filter(|&ty| is_tracked(ty))
            .map_or(u64::MAX, |ty| ty.mask() as u64)
    };
    let (mut is_first, mut changed) = (true, true);
    while std::mem::take(&mut changed) {
        for &block in editor.cfg.order.iter().rev() {
            let data = &function.blocks[block];
            data.exit.operands().iter().for_each(|&value| demand[value] = all_of(value));
            for inst in data.insts.iter().rev().map(|&inst| &function.insts[inst]) {
                if is_first && inst.op.has_side_effects() {
                    inst.args.iter().for_each(|&arg| demand[arg] = all_of(arg));
                }
                for &result in &inst.results {
                    let wanted = demand[result];
                    if std::mem::replace(&mut passed[result], wanted) == wanted {
                        continue;
                    }
                    let is_partial = is_tracked(function.ty(result));
                    for (index, &arg) in inst.args.iter().enumerate() {
                        if function.as_constant(arg).is_none() {
                            demand[arg] |= match is_partial && is_tracked(function.ty(arg)) {
                                true => {
                                    all_of(arg)
                                        & operand_bits(
                                            editor,
                                            inst.op,
                                            &inst.args,
                                            index,
                                            wanted.into(),
                                        ) as u64
                                }
                                false => all_of(arg),
                            };
                        }
                    }
                }
            }
            for edge in editor.cfg.incoming(block) {
                let is_late = editor.cfg.is_retreating(edge.from, block);
                for (&param, &arg) in data.params.iter().zip(edge.args(function)) {
                    changed |= is_late && demand[param] & !demand[arg] != 0;
                    demand[arg] |= demand[param];
                }
            }
        }
        is_first = false;
    }
    demand
}

struct Trimmer {
    demand: Demand,
    /// A value that agrees with each one in its demanded bits.
    trimmed: SecondaryMap<Value, Option<Value>>,
}

impl Trimmer {
    fn current(&self, value: Value) -> Value {
        self.trimmed[value].unwrap_or(value)
    }

    fn wants_all(&self, editor: &Editor, value: Value) -> bool {
        !is_tracked(editor.ty(value)) || Bits::from(self.demand[value]) == editor.ty(value).mask()
    }

    fn trim(&mut self, editor: &mut Editor, old: Value, mut new: Value) {
        let (ty, wanted) = (editor.ty(old), Bits::from(self.demand[old]));
        if !self.wants_all(editor, old) {
            new = one_side(editor, only(editor, new, wanted), wanted);
            if editor.possible(new) & wanted == 0 {
                new = editor.constant(ty, 0);
            } else if let Some(low) = self.low_half(editor, new, wanted) {
                new = editor.zext(ty, low);
            }
        }
        self.trimmed[old] = Some(new);
    }

    /// The lower half of a value, computed without the upper one, if that is all that is wanted.
    fn low_half(&self, editor: &mut Editor, value: Value, wanted: Bits) -> Option<Value> {
        let node = editor.node(value).filter(|node| wanted >> (node.ty.bits() / 2) == 0)?;
        let operands = match node.op {
            Op::Join => return Some(node.a),
            _ if node.ty != Type::I64 => return None,
            Op::Add | Op::Sub | Op::Mul | Op::And | Op::Or | Op::Xor => 0..2,
            Op::Not => 0..1,
            Op::Shl if editor.bits(node.b).is_some_and(|count| count < 32) => 0..1,
            Op::Select => 1..3,
            _ => return None,
        };
        let mut args = unkern_ir::Values::from_slice(editor.function.producer(value)?.1);
        args[operands].iter_mut().for_each(|arg| *arg = editor.low(*arg));
        Some(editor.make(node.op, Type::I32, &args))
    }
}

/// A funnel shift as a plain one, if the wanted bits all come from one operand. The other may be junk.
fn one_side(editor: &mut Editor, value: Value, wanted: Bits) -> Value {
    let Some(node) = editor.node(value).filter(|node| node.op == Op::FunnelRight) else {
        return value;
    };
    let Some(count) = editor.bits(node.c).map(|count| count as u32 % node.ty.bits()) else {
        return value;
    };
    let from_low = node.ty.mask() >> count;
    if wanted & !from_low == 0 {
        editor.make_by(Op::Lshr, node.b, count.into())
    } else if wanted & from_low == 0 {
        editor.make_by(Op::Shl, node.a, (node.ty.bits() - count).into())
    } else {
        value
    }
}

/// Halves the 64-bit parameters whose upper halves nothing uses.
fn narrow_params(function: &mut Function, context: &mut Context) {
    let mut editor = Editor::new(function, context);
    let demand = demand(&editor);
    for block in editor.cfg.order.clone().into_iter().skip(1) {
        for param in editor.function.blocks[block].params.clone() {
            if editor.ty(param) == Type::I64 && demand[param] >> 32 == 0 {
                let narrow = editor.add_param(block, Type::I32);
                for (edge, arg) in editor.on_edges(block, param).into_iter().enumerate() {
                    let low = editor.low(arg);
                    editor.pass(narrow, edge, low);
                }
                let wide = editor.zext(Type::I64, narrow);
                editor.replace(param, wide);
            }
        }
    }
    editor.finish();
}
