//! Splits an access through a generic pointer into one for each space that the pointer may be in.
//!
//! The high word of such an address tells its space. If an aperture goes only into addresses and
//! their comparisons, and each access tests that word, it can be any that no global address has.

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::{Appender, Build, Emit, Function, Inst, Op, PointerWidths, Space, Type, Value};

use crate::Context;
use crate::analysis::uses::Use;
use crate::edit::simplify;
use crate::recover::{insts, rewrite};

/// Global addresses have 48 bits.
const APERTURES: [(Space, u32); 2] = [(Space::Local, 0x1_0000), (Space::Private, 0x2_0000)];

pub(crate) fn split_generic_accesses(function: &mut Function, context: &mut Context) {
    let Some(reach) = function.is_launched().then(|| Reach::of(function, context)).flatten() else {
        return;
    };
    let may_be_global = reach.may_be_global(function, context);
    let mut results = FxHashMap::default();
    rewrite(function, |code, inst| {
        let data = code.function.insts[inst].clone();
        if let Op::Aperture { space } = data.op
            && let Some(&(_, word)) = APERTURES.iter().find(|it| it.0 == space)
        {
            results.insert(data.results[0], code.word(word));
        } else if reach.accesses.contains(&inst) {
            let is_open = may_be_global.contains(&data.args[0]);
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
    accesses: FxHashSet<Inst>,
}

impl Reach {
    /// `None` if an aperture goes elsewhere, as into memory.
    fn of(function: &Function, context: &mut Context) -> Option<Self> {
        let (uses, mut accesses) = (context.uses(function), FxHashSet::default());
        let [local, private] = APERTURES.map(|(space, _)| {
            let sources = insts(function).filter(|it| it.op == Op::Aperture { space });
            uses.spread(function, sources.map(|it| it.results[0]), |place| {
                let Use::Operand(inst, index) = place else {
                    return matches!(place, Use::Argument(..)).then_some(true);
                };
                let data = &function.insts[inst];
                match (data.op, index, function.ty(data.args[index]).bits()) {
                    (Op::Join, 1, 32) | (Op::High | Op::IntToPtr, _, 64) => Some(true),
                    (Op::Select | Op::Add, ..) => Some(true),
                    (Op::Eq | Op::Ne, ..) | (Op::Trunc, _, 64) => Some(false),
                    // Source has no atomics on private memory.
                    (Op::Atomic { .. } | Op::CompareSwap, ..) if space == Space::Private => None,
                    (op, 0, _) if super::is_access(op) => {
                        accesses.insert(inst);
                        Some(false)
                    }
                    _ => None,
                }
            })
        });
        Some(Self { values: [local?, private?], accesses })
    }

    fn contains(&self, value: Value) -> bool {
        self.values.iter().any(|it| it.contains(&value))
    }

    /// The values that follow a choice between an aperture and something else.
    fn may_be_global(&self, function: &Function, context: &mut Context) -> FxHashSet<Value> {
        let is_other = |value| !self.contains(value) && !function.is_undefined(value);
        let selects = insts(function).filter(|it| it.op == Op::Select);
        let selects = selects.flat_map(|it| it.args[1..].iter().map(|&arg| (arg, it.results[0])));
        let edges = function.blocks.values().flat_map(|it| it.exit.edges());
        let merges = edges.flat_map(|it| {
            it.args.iter().copied().zip(function.blocks[it.target].params.iter().copied())
        });
        let choices = selects.chain(merges).filter(|&(arg, to)| self.contains(to) && is_other(arg));
        let follows = |place| {
            Some(!matches!(place, Use::Operand(inst, _)
                if !function.insts[inst].results.iter().any(|&it| self.contains(it))))
        };
        let uses = context.uses(function);
        uses.spread(function, choices.map(|it| it.1), follows).unwrap_or_default()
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
            results.extend(code.emit(data.op, &args, &types).first().map(|&it| (when, it)));
        };
        let spaces = APERTURES.iter().zip(&self.values).filter(|it| it.1.contains(&pointer));
        let mut spaces = spaces.map(|it| *it.0).peekable();
        while let Some((space, word)) = spaces.next() {
            let word = code.word(word);
            let is_last = spaces.peek().is_none() && !may_be_global;
            let is_there = if is_last { code.boolean(true) } else { code.eq(high, word) };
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
