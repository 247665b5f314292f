//! Rejoins 64-bit arithmetic that was done in two registers.
//!
//! Wherever two halves are joined, the ops that made them are tried as halves of one wider op.

use rustc_hash::FxHashMap;
use unkern_ir::work::recurse;
use unkern_ir::{Block, Build, Def, Emit, Function, Op, Value};

use crate::Context;
use crate::analysis::linear::Linear;
use crate::edit::Editor;
use crate::rules::is_sign_of;

const MATCH_DEPTH: u32 = 3;

pub(crate) fn widen_pairs(function: &mut Function, context: &mut Context) {
    let mut editor = Editor::new(function, context);
    widen_joins(&mut editor);
    editor.finish();
}

pub(crate) fn widen_joins(editor: &mut Editor) {
    let mut pairs = Pairs::default();
    for (_, inst) in editor.insts_of(|op| matches!(op, Op::Join | Op::Xor)) {
        let (op, args) = editor.visit(inst);
        if op == Op::Xor {
            if let Some(low) = lower_half_of_magnitude(editor, editor.result(inst)) {
                pairs.whole(editor, low, editor.result(inst));
            }
        } else if editor.ty(args[0]) == unkern_ir::Type::I32 {
            let whole = pairs.whole(editor, args[0], args[1]);
            editor.replace(editor.result(inst), whole);
        }
    }
}

/// A division never joins the halves of `(x + sign) ^ sign`, so they are found from the upper one.
fn lower_half_of_magnitude(editor: &mut Editor, high: Value) -> Option<Value> {
    let (sum, sign) = editor.node(high)?.both_ways().into_iter().find_map(|(sum, sign)| {
        let sum = editor.node(sum).filter(|sum| sum.op == Op::AddCarry)?;
        let (upper, 31) = editor.by_constant(Op::Ashr, sign)? else { return None };
        sum.both_ways().contains(&(upper, sign)).then_some((sum, sign))
    })?;
    let lower = editor.result(editor.function.inst_of(sum.c)?);
    (editor.node(lower)?.op == Op::AddCarry).then(|| editor.xor(lower, sign))
}

#[derive(Default)]
struct Pairs {
    wholes: FxHashMap<(Value, Value), Value>,
}

type Halves = (Value, Value);

/// The wide op, and the halves of its operands, of which a pair is the result.
fn carried(editor: &Editor, low: Value, high: Value) -> Option<(Op, Halves, Halves)> {
    let (lower, upper) = (editor.node(low)?, editor.node(high)?);
    let is_chain = lower.op == upper.op
        && editor.is(lower.c, 0)
        && editor.function.def(upper.c) == Def::Result(editor.function.inst_of(low)?, 1);
    let op = match lower.op {
        Op::AddCarry if is_chain => Op::Add,
        Op::SubBorrow if is_chain => Op::Sub,
        _ => return None,
    };
    Some((op, (lower.a, lower.b), (upper.a, upper.b)))
}

pub(crate) fn is_carry_pair(editor: &Editor, low: Value, high: Value) -> bool {
    carried(editor, low, high).is_some()
}

/// How surely two values are the halves of one.
fn affinity(editor: &Editor, low: Value, high: Value, depth: u32) -> u32 {
    let function = &*editor.function;
    let origin = |value| {
        function
            .inst_of(value)
            .map(|inst| &function.insts[inst])
            .filter(|data| !data.op.is_pure())
            .map(|data| data.origin)
    };
    if editor
        .unary(Op::High, high)
        .is_some_and(|whole| editor.unary(Op::Trunc, low).is_none_or(|other| other == whole))
    {
        return if editor.unary(Op::Trunc, low).is_some() { 4 } else { 1 };
    }
    if is_sign_of(editor, high, low) || carried(editor, low, high).is_some() {
        return 4;
    }
    if let (Some(a), Some(b)) = (editor.choice(low), editor.choice(high))
        && a.a == b.a
        && depth > 0
    {
        return 2 + affinity(editor, a.b, b.b, depth - 1).min(affinity(
            editor,
            a.c,
            b.c,
            depth - 1,
        )) / 2;
    }
    if let (Some(a), Some(b)) = (editor.node(low), editor.node(high))
        && a.op == b.op
        && matches!(a.op, Op::And | Op::Or | Op::Xor | Op::Not)
        && depth > 0
    {
        let operands = if a.op == Op::Not { 1 } else { 2 };
        let pairs = [a.a, a.b]
            .into_iter()
            .take(operands)
            .flat_map(|x| [b.a, b.b].into_iter().take(operands).map(move |y| (x, y)));
        return pairs.map(|(x, y)| affinity(editor, x, y, depth - 1)).max().unwrap_or(0);
    }
    let is_merged_alike =
        editor.merge_block(low).is_some() && editor.merge_block(low) == editor.merge_block(high);
    let is_loaded_alike = origin(low).is_some() && origin(low) == origin(high);
    match (editor.bits(low), editor.bits(high)) {
        _ if is_merged_alike || is_loaded_alike => 3,
        (Some(_), Some(_)) => 2,
        (None, Some(0)) => 1,
        _ => 0,
    }
}

impl Pairs {
    fn whole(&mut self, editor: &mut Editor, low: Value, high: Value) -> Value {
        if let Some(&known) = self.wholes.get(&(low, high)) {
            return known;
        }
        let whole =
            recurse(|| self.widened(editor, low, high)).unwrap_or_else(|| editor.join(low, high));
        self.wholes.insert((low, high), whole);
        // A signed division works on the halves of a magnitude and on the whole, which must be seen as one.
        if editor.unary(Op::Abs, whole).is_some() {
            let halves = [editor.low(whole), editor.high(whole)];
            [low, high].into_iter().zip(halves).for_each(|(old, new)| editor.replace(old, new));
        }
        whole
    }

    fn widened(&mut self, editor: &mut Editor, low: Value, high: Value) -> Option<Value> {
        if let Some(block) = editor
            .merge_block(low)
            .filter(|&block| editor.merge_block(high) == Some(block) && low != high)
        {
            return Some(self.merged(editor, block, low, high));
        }
        if let Some((op, lows, highs)) = carried(editor, low, high) {
            return Some(self.binary(editor, op, lows, highs));
        }
        if let Some(changed) = self.with_one_half_changed(editor, low, high) {
            return Some(changed);
        }
        if let Some(sum) =
            self.upper_sum(editor, low, high).or_else(|| self.product(editor, low, high))
        {
            return Some(sum);
        }
        let (a, b) = (editor.node(low)?, editor.node(high)?);
        match a.op {
            _ if a.op != b.op => None,
            Op::Select | Op::Masked if a.a == b.a => {
                let (yes, no) = (self.whole(editor, a.b, b.b), self.whole(editor, a.c, b.c));
                Some(editor.make(a.op, a.ty.double(), &[a.a, yes, no]))
            }
            _ if affinity(editor, low, high, MATCH_DEPTH) < 3 => None,
            Op::And | Op::Or | Op::Xor => Some(self.binary(editor, a.op, (a.a, a.b), (b.a, b.b))),
            Op::Not => {
                let whole = self.whole(editor, a.a, b.a);
                Some(editor.not(whole))
            }
            _ => None,
        }
    }

    /// Logic on a wide value needs no instruction for a half that it leaves as it is.
    fn with_one_half_changed(
        &mut self,
        editor: &mut Editor,
        low: Value,
        high: Value,
    ) -> Option<Value> {
        let logic = |editor: &Editor, half| {
            editor.node(half).filter(|node| matches!(node.op, Op::And | Op::Or | Op::Xor))
        };
        let neutral =
            |editor: &mut Editor, op| editor.word(if op == Op::And { u32::MAX } else { 0 });
        if let Some(lower) = logic(editor, low).filter(|_| !is_sign_of(editor, high, low))
            && let Some((own, other)) = lower.both_ways().into_iter().find(|&(own, other)| {
                let is_plain = lower.op == Op::Or || editor.bits(other).is_some();
                is_plain && affinity(editor, own, high, 0) == 4
            })
        {
            let (whole, kept) = (self.whole(editor, own, high), neutral(editor, lower.op));
            let other = editor.join(other, kept);
            return Some(editor.make(lower.op, editor.ty(whole), &[whole, other]));
        }
        // The sign of a double is changed so, or changed only if it is negative.
        let signed = |editor: &Editor, half| {
            let sign = |op| if op == Op::And { 0x7fff_ffff } else { 0x8000_0000 };
            logic(editor, half)
                .filter(|it| editor.is(it.b, sign(it.op)) && affinity(editor, low, it.a, 0) >= 3)
        };
        if let Some(upper) = signed(editor, high) {
            let (whole, kept) = (self.whole(editor, low, upper.a), neutral(editor, upper.op));
            let other = editor.join(kept, upper.b);
            return Some(editor.make(upper.op, editor.ty(whole), &[whole, other]));
        }
        let choice = editor.choice(high)?;
        let is_either = |(changed, plain)| signed(editor, changed).is_some_and(|it| it.a == plain);
        [(choice.b, choice.c), (choice.c, choice.b)].into_iter().any(is_either).then(|| {
            let (yes, no) = (self.whole(editor, low, choice.b), self.whole(editor, low, choice.c));
            editor.make(choice.op, choice.ty.double(), &[choice.a, yes, no])
        })
    }

    /// Any pairing of the halves gives the right result. The likeliest gives the simplest.
    fn binary(&mut self, editor: &mut Editor, op: Op, lows: Halves, mut highs: Halves) -> Value {
        let fit = |(a, b): Halves| {
            affinity(editor, lows.0, a, MATCH_DEPTH) + affinity(editor, lows.1, b, MATCH_DEPTH)
        };
        if op != Op::Sub && fit((highs.1, highs.0)) > fit(highs) {
            highs = (highs.1, highs.0);
        }
        let (a, b) = (self.whole(editor, lows.0, highs.0), self.whole(editor, lows.1, highs.1));
        editor.make(op, editor.ty(a), &[a, b])
    }

    /// `{low(x), high(x) + y}` is `x + (y << 32)`. It is how a 64-bit multiply-add ends.
    fn upper_sum(&mut self, editor: &mut Editor, low: Value, high: Value) -> Option<Value> {
        let mut rest = Linear::of(editor, high);
        let candidates: Vec<(Value, Value)> = rest
            .terms
            .iter()
            .filter(|term| term.1 == 1)
            .filter_map(|term| Some((term.0, editor.unary(Op::High, term.0)?)))
            .collect();
        let (upper, whole) = candidates
            .into_iter()
            .find(|&(upper, whole)| upper != high && editor.low(whole) == low)?;
        rest.add(upper, rest.ty.mask());
        let factors = |value| {
            let (a, b) = editor.binary(Op::Mul, value)?;
            let narrow = |x: Value| {
                editor
                    .unary(Op::Zext, x)
                    .or(editor.bits(x).filter(|&bits| bits >> 32 == 0).map(|_| x))
            };
            Some((narrow(a)?, narrow(b)?))
        };
        let mut sum = Linear::of(editor, whole);
        let product = editor
            .binary(Op::Add, whole)
            .map_or(vec![whole], |(a, b)| vec![a, b])
            .into_iter()
            .find_map(|part| Some((part, factors(part)?)));
        if let Some((part, (a, b))) = product {
            let (a, b) = (editor.resize(rest.ty, a), editor.resize(rest.ty, b));
            if let Some(full) = self.full_product(editor, a, b, &rest) {
                let others = editor.sub(whole, part);
                return Some(editor.add(full, others));
            }
        }
        let rest = rest.build(editor);
        let zero = editor.word(0);
        sum.add(editor.join(zero, rest), 1);
        Some(sum.build(editor))
    }

    /// `{a * b, umul_high(a, b) + ...}`
    fn product(&mut self, editor: &mut Editor, low: Value, high: Value) -> Option<Value> {
        let mut rest = Linear::of(editor, high);
        let candidates: Vec<_> = rest
            .terms
            .iter()
            .filter(|term| term.1 == 1)
            .filter_map(|term| Some((term.0, editor.binary(Op::UmulHigh, term.0)?)))
            .collect();
        let (upper, (a, b)) =
            candidates.into_iter().find(|&(_, (a, b))| editor.mul(a, b) == low)?;
        rest.add(upper, rest.ty.mask());
        self.full_product(editor, a, b, &rest)
    }

    /// The product of two wide values with these low halves, if `cross` is their cross terms.
    fn full_product(
        &mut self,
        editor: &mut Editor,
        a: Value,
        b: Value,
        cross: &Linear,
    ) -> Option<Value> {
        let zero = editor.word(0);
        let (mut a_high, mut b_high) = (zero, zero);
        for &(term, factor) in &cross.terms {
            let constant = editor.constant(cross.ty, factor);
            let (x, y) =
                editor.binary(Op::Mul, term).filter(|_| factor == 1).unwrap_or((term, constant));
            match [(x, y), (y, x)]
                .into_iter()
                .find(|&(low, _)| (low == a && b_high == zero) || (low == b && a_high == zero))?
            {
                (low, high) if low == a && b_high == zero => b_high = high,
                (_, high) => a_high = high,
            }
        }
        (cross.constant == 0).then(|| {
            let (a, b) = (self.whole(editor, a, a_high), self.whole(editor, b, b_high));
            editor.mul(a, b)
        })
    }

    fn merged(&mut self, editor: &mut Editor, block: Block, low: Value, high: Value) -> Value {
        let param = editor.add_param(block, editor.ty(low).double());
        self.wholes.insert((low, high), param);
        let args = editor.on_edges(block, low).into_iter().zip(editor.on_edges(block, high));
        for (edge, (low, high)) in args.enumerate() {
            let passed = self.whole(editor, low, high);
            editor.pass(param, edge, passed);
        }
        let halves = [editor.low(param), editor.high(param)];
        [low, high].into_iter().zip(halves).for_each(|(old, new)| editor.replace(old, new));
        param
    }
}
