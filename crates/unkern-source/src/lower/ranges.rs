//! Finds the integers that loop counters with constant bounds keep small.
//!
//! Arithmetic on those cannot overflow an `int`, and so is written as its source would have it.

use cranelift_entity::SecondaryMap;
use unkern_ir::cfg::Cfg;
use unkern_ir::{Block, Exit, Function, Op, Type, Value};

use super::{Lowering, Number};
use crate::backend::Backend;
use crate::tree::BinaryOp::{Divide, Minus, Plus, Remainder, Times};
use crate::tree::{Expr, INT, literal};

/// The least and the most that a value can be, read with its sign.
pub type Range = (i32, i32);

/// For a counter, the block behind its test, and the most that it is from there on.
type Tested = (Block, i32);

pub struct Ranges {
    anywhere: SecondaryMap<Value, Option<Range>>,
    tested: SecondaryMap<Value, Option<Tested>>,
}

fn constant(function: &Function, value: Value) -> Option<i32> {
    function.ty(value).signed(function.as_constant(value)?).try_into().ok()
}

/// A counter that starts at constants, and rises by constants only once it has passed its test: the
/// value, the most that it is, and the same for the loop's body.
fn counter(function: &Function, cfg: &Cfg, header: Block) -> Option<(Value, i32, Option<Tested>)> {
    let data = &function.blocks[header];
    let Exit::Branch(test, [body, _]) = &data.exit else { return None };
    let &[counter, bound] = function.operands_of(Op::Slt, *test)? else { return None };
    let (index, bound) =
        (data.params.iter().position(|&it| it == counter)?, constant(function, bound)?);
    let mut entries =
        cfg.incoming(body.target).iter().filter(|it| !cfg.dominates(body.target, it.from));
    let is_entered_by_test =
        entries.next().is_some_and(|it| it.from == header) && entries.next().is_none();
    let passed = |edge: &unkern_ir::cfg::Incoming| {
        let arg = edge.args(function)[index];
        let is_tested = is_entered_by_test && cfg.dominates(body.target, edge.from);
        match function.operands_of(Op::Add, arg).filter(|it| it[0] == counter && is_tested) {
            Some(sum) => constant(function, sum[1]).filter(|&it| it > 0)?.checked_add(bound),
            None => constant(function, arg).filter(|&it| it >= 0),
        }
    };
    let most =
        cfg.incoming(header).iter().map(passed).try_fold(0, |most, it| Some(it?.max(most)))?;
    let tested = (is_entered_by_test && bound > 0).then(|| (body.target, bound - 1));
    (function.ty(counter) == Type::I32 && header != function.entry())
        .then_some((counter, most, tested))
}

impl Ranges {
    pub fn of(function: &Function, cfg: &Cfg) -> Self {
        let mut ranges = Self { anywhere: SecondaryMap::new(), tested: SecondaryMap::new() };
        let mut has_counters = false;
        for &block in &cfg.order {
            if let Some((counter, most, tested)) = counter(function, cfg, block) {
                (ranges.anywhere[counter], ranges.tested[counter]) = (Some((0, most)), tested);
                has_counters = true;
            }
            for data in function.blocks[block]
                .insts
                .iter()
                .filter(|_| has_counters)
                .map(|&it| &function.insts[it])
            {
                let is_wide = |&it: &Value| [Type::I32, Type::I64].contains(&function.ty(it));
                if data.args.first().is_some_and(|&it| ranges.has(it) || data.op == Op::Sub)
                    && data.results.first().is_some_and(is_wide)
                {
                    let range = |it| ranges.at(cfg, block, it);
                    ranges.anywhere[data.results[0]] = of_op(function, data.op, &data.args, range);
                }
            }
        }
        ranges
    }

    pub fn has(&self, value: Value) -> bool {
        self.anywhere[value].is_some()
    }

    /// Whether a value is one op away from a counter, and so as short as a name.
    pub fn is_digit(&self, function: &Function, value: Value) -> bool {
        let made = function.producer(value).filter(|it| self.has(value) && it.0 != Op::Add);
        made.is_some_and(|it| {
            self.tested[it.1[0]].is_some()
                && it.1[1..].iter().all(|&it| constant(function, it).is_some())
        })
    }

    pub fn at(&self, cfg: &Cfg, block: Block, value: Value) -> Option<Range> {
        let tested = self.tested[value].filter(|it| cfg.dominates(it.0, block));
        tested.map(|it| (0, it.1)).or(self.anywhere[value])
    }
}

fn of_op(
    function: &Function,
    op: Op,
    args: &[Value],
    known: impl Fn(Value) -> Option<Range>,
) -> Option<Range> {
    let range = |it: Value| known(it).or_else(|| constant(function, it).map(|it| (it, it)));
    let (least, most) = range(args[0])?;
    if op == Op::Sext || op == Op::Zext && least >= 0 {
        return Some((least, most));
    }
    let (low, high) = range(*args.get(1)?)?;
    let fixed = constant(function, args[1]);
    match (op, fixed.and_then(|it| plain_form(op, it))) {
        (Op::Add, _) => Some((least.checked_add(low)?, most.checked_add(high)?)),
        (Op::Sub, _) => Some((least.checked_sub(high)?, most.checked_sub(low)?)),
        (_, Some((Op::Mul, by))) => {
            let ends = [least.checked_mul(by)?, most.checked_mul(by)?];
            Some((ends[0].min(ends[1]), ends[0].max(ends[1])))
        }
        (_, Some((Op::Sdiv, by))) if least >= 0 => Some((least / by, most / by)),
        (_, Some((Op::Srem, by))) if least >= 0 => Some((0, most.min(by - 1))),
        _ => None,
    }
}

/// An op with a constant as the product, quotient or remainder that it is for a small number.
fn plain_form(op: Op, by: i32) -> Option<(Op, i32)> {
    match op {
        Op::Mul => Some((op, by)),
        Op::Shl if (0..31).contains(&by) => Some((Op::Mul, 1 << by)),
        Op::Udiv | Op::Sdiv if by > 0 => Some((Op::Sdiv, by)),
        Op::Urem | Op::Srem if by > 0 => Some((Op::Srem, by)),
        _ => None,
    }
}

impl<B: Backend> Lowering<'_, B> {
    /// Plain arithmetic on `int`s, for a result that has a range.
    pub(super) fn small_arithmetic(
        &mut self,
        op: Op,
        args: &[Value],
        result: Value,
    ) -> Option<Number> {
        self.ranges.has(result).then_some(())?;
        let mut int = |value: Value| match constant(self.function, value) {
            Some(number) => literal::decimal(number),
            None => match self.number(value) {
                (expr, INT) => expr,
                (expr, _) => expr.cast(INT),
            },
        };
        let (left, second) = (int(args[0]), args.get(1).map(|&it| int(it)));
        let fixed = args.get(1).and_then(|&it| constant(self.function, it));
        let expr = match (op, fixed) {
            (Op::Sext | Op::Zext, _) => left,
            (Op::Add, Some(by @ -0xff_ffff..0)) => Expr::binary(Minus, left, literal::decimal(-by)),
            (Op::Add, _) => Expr::binary(Plus, left, second?),
            (Op::Sub, _) => Expr::binary(Minus, left, second?),
            _ => match plain_form(op, fixed?)? {
                (Op::Mul, by) => Expr::binary(Times, left, literal::decimal(by)),
                (Op::Sdiv, by) => Expr::binary(Divide, left, literal::decimal(by)),
                (_, by) => Expr::binary(Remainder, left, literal::decimal(by)),
            },
        };
        Some((expr, INT))
    }
}
