//! Splits an access through a generic pointer into one for each space that the pointer may be in.
//!
//! The high word of such an address tells its space. The runtime chooses that aperture as it does a
//! buffer's address, so unless it goes into a buffer, it can be the one that a run has. Each access
//! that it reaches then tests for it. Once it is kept in memory, that is any generic access.

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::{
    Appender, AtomicOp, Build, Emit, Function, Inst, Op, PointerWidths, Space, Type, Value,
};

use crate::Context;
use crate::analysis::cases::alternatives;
use crate::analysis::uses::Use;
use crate::edit::simplify;
use crate::recover::{insts, rewrite};
use crate::wave::prefix_sums::joins_by;

const APERTURES: [Space; 2] = [Space::Local, Space::Private];
/// Below this bit of the high word, gfx125x has the lane's number in a private address.
const SPACE_SHIFT: u32 = 26;

pub(crate) fn split_generic_accesses(function: &mut Function, context: &mut Context) {
    let Some(reach) = function.is_launched().then(|| Reach::of(function, context)).flatten() else {
        return;
    };
    let may_be_global = reach.may_be_global(function, context);
    let mut results = FxHashMap::default();
    rewrite(function, |code, inst| {
        let data = code.function.insts[inst].clone();
        if let Op::Aperture { space } = data.op {
            results.insert(data.results[0], code.word(space.aperture()));
        } else if reach.accesses.contains(&inst) {
            let is_open = reach.is_kept.contains(&true) || may_be_global.contains(&data.args[0]);
            let result = reach.split(code, inst, is_open, context.pointers);
            results.extend(data.results.first().copied().zip(result));
        } else {
            return true;
        }
        false
    });
    function.map_uses(|value| results.get(&value).copied().unwrap_or(value));
    context.invalidate();
    simplify(function, context);
}

struct Reach {
    /// The values that each of the [`APERTURES`] goes into.
    values: [FxHashSet<Value>; 2],
    /// Whether each also goes into memory.
    is_kept: [bool; 2],
    /// The results of the ops that may make anything of one.
    changed: Vec<Value>,
    accesses: FxHashSet<Inst>,
}

/// Whether an aperture in this operand is still one in the result.
fn keeps_aperture(op: Op, index: usize) -> bool {
    matches!((op, index), (Op::Join, 1) | (Op::High | Op::IntToPtr | Op::Select | Op::Add, _))
}

/// What an atomic does to private memory, where source has none. No other work-item can come between.
fn plain_update(op: Op) -> Option<Op> {
    match op {
        Op::Atomic { operation: AtomicOp::Sub } => Some(Op::Sub),
        Op::Atomic { operation: AtomicOp::Exchange } | Op::CompareSwap => Some(Op::Select),
        Op::Atomic { operation } => joins_by(operation),
        _ => None,
    }
}

fn update_privately(code: &mut Appender, op: Op, args: &[Value]) -> Option<Value> {
    let (update, ty, when) = (plain_update(op)?, code.function.ty(args[1]), *args.last()?);
    let old = code.load_with(ty, false, args[0], when);
    let new = match (op, update) {
        (Op::CompareSwap, _) => {
            let is_expected = code.eq(old, args[1]);
            code.select(is_expected, args[2], old)
        }
        (_, Op::Select) => args[1],
        _ => code.emit(update, &[old, args[1]], &[ty])[0],
    };
    code.store_with(false, args[0], new, when);
    Some(old)
}

impl Reach {
    /// `None` if an aperture goes elsewhere, as into a buffer.
    fn of(function: &Function, context: &mut Context) -> Option<Self> {
        let (uses, mut accesses) = (context.uses(function), FxHashSet::default());
        let (mut is_kept, mut changed) = ([false; 2], Vec::new());
        let [local, private] = [0, 1].map(|number| {
            let space = APERTURES[number];
            // A register may also hold it as junk, which is then followed through every op.
            let mut follow = |place, junk: Option<&mut Vec<Value>>| {
                let Use::Operand(inst, index) = place else {
                    return matches!(place, Use::Argument(..)).then_some(true);
                };
                let data = &function.insts[inst];
                let pointer = function.ty(data.args[0]).space();
                match (data.op, index, function.ty(data.args[index]).bits(), junk) {
                    (op, ..) if op.is_pure() && function.ty(data.results[0]).is_bool() => {
                        Some(false)
                    }
                    (Op::Trunc, _, 64, Some(_)) => Some(false),
                    (op, .., Some(junk)) if op.is_pure() && !keeps_aperture(op, index) => {
                        junk.extend(&data.results);
                        Some(false)
                    }
                    (op, ..) if op.is_pure() => Some(true),
                    (Op::Store { .. }, 1, ..) if pointer != Some(Space::Global) => {
                        is_kept[number] = true;
                        Some(false)
                    }
                    (op, 0, _, junk) if super::is_access(op) && pointer != Some(Space::Generic) => {
                        junk.is_none().then_some(false)
                    }
                    (op, 0, ..) if super::is_access(op) => {
                        accesses.insert(inst);
                        Some(false)
                    }
                    _ => None,
                }
            };
            let sources = insts(function).filter(|it| it.op == Op::Aperture { space });
            let (sources, mut junk) = (sources.map(|it| it.results[0]), Vec::new());
            let mut values = uses.spread(function, sources, |it| follow(it, Some(&mut junk)))?;
            values.extend(uses.spread(function, junk.clone(), |it| follow(it, None))?);
            changed.extend(junk);
            Some(values)
        });
        let is_generic = |inst: &Inst| {
            let data = &function.insts[*inst];
            super::is_access(data.op) && function.ty(data.args[0]).space() == Some(Space::Generic)
        };
        if is_kept.contains(&true) {
            accesses.extend(function.placed().map(|it| it.1).filter(is_generic));
        }
        let (local, private) = (local?, private?);
        let has_form = |&inst: &Inst| {
            let data = &function.insts[inst];
            let is_atomic = matches!(data.op, Op::Atomic { .. } | Op::CompareSwap);
            let may_be_private = is_kept[1] || private.contains(&data.args[0]);
            !is_atomic || !may_be_private || plain_update(data.op).is_some()
        };
        accesses.iter().all(has_form).then_some(Self {
            values: [local, private],
            is_kept,
            changed,
            accesses,
        })
    }

    fn contains(&self, value: Value) -> bool {
        self.values.iter().any(|it| it.contains(&value))
    }

    /// The values that follow a choice between an aperture and something else, or an op that may change one.
    fn may_be_global(&self, function: &Function, context: &mut Context) -> FxHashSet<Value> {
        let is_other = |value| !self.contains(value) && !function.is_undefined(value);
        let choices =
            alternatives(function).filter(|&(arg, to)| self.contains(to) && is_other(arg));
        let follows = |place| {
            Some(!matches!(place, Use::Operand(inst, _)
                if !function.insts[inst].results.iter().any(|&it| self.contains(it))))
        };
        let uses = context.uses(function);
        uses.spread(function, choices.map(|it| it.1).chain(self.changed.iter().copied()), follows)
            .unwrap_or_default()
    }

    /// Gives what the access gave, if anything.
    fn split(
        &self,
        code: &mut Appender,
        inst: Inst,
        may_be_global: bool,
        pointers: PointerWidths,
    ) -> Option<Value> {
        let data = code.function.insts[inst].clone();
        let (pointer, types) = (data.args[0], code.function.types(&data.results));
        let address = code.ptr_to_int(pointer);
        let (low, high) = (code.trunc(Type::I32, address), code.high(address));
        let (mut rest, mut results) = (*data.args.last()?, Vec::new());
        let mut access = |code: &mut Appender, pointer, when| {
            let args = [&[pointer], &data.args[1..data.args.len() - 1], &[when]].concat();
            let is_private = code.function.ty(pointer).space() == Some(Space::Private);
            let result = is_private.then(|| update_privately(code, data.op, &args)).flatten();
            let result = result.or_else(|| code.emit(data.op, &args, &types).first().copied());
            results.extend(result.map(|it| (when, it)));
        };
        let may_be_in =
            |&number: &usize| self.values[number].contains(&pointer) || self.is_kept[number];
        let mut spaces = (0..2).filter(may_be_in).map(|it| APERTURES[it]).peekable();
        let shift = code.word(SPACE_SHIFT);
        let top = code.lshr(high, shift);
        while let Some(space) = spaces.next() {
            let word = code.word(space.aperture() >> SPACE_SHIFT);
            let is_last = spaces.peek().is_none() && !may_be_global;
            let is_there = if is_last { code.boolean(true) } else { code.eq(top, word) };
            let (place, when) =
                (code.int_to_ptr(pointers.pointer(space), low), code.and(rest, is_there));
            access(code, place, when);
            let is_elsewhere = code.not(is_there);
            rest = code.and(rest, is_elsewhere);
        }
        if may_be_global {
            access(code, pointer, rest);
        }
        let last = results.pop()?.1;
        Some(results.into_iter().rfold(last, |other, (when, own)| code.select(when, own, other)))
    }
}
