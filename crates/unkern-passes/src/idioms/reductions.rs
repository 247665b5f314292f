//! Finds the steps that sum a value across lanes, or take its extreme, and names them by what they do.
//!
//! Each step combines a value with its copy from another lane. Following the lanes' numbers through
//! the steps of a full wave shows which lanes each result has taken in. That only gives the name: the
//! steps move into their helper unchanged.

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::work::spend;
use unkern_ir::{Bits, Block, Function, Op, Value, eval};

use super::outline::{Body, outline};
use crate::Context;
use crate::analysis::uses::{Use, Uses};
use crate::edit::Editor;
use crate::rules::OUTLINE_BODIES;

const LEAST_STEPS: usize = 2;
/// The most ops from the lane's number to the address of its partner.
const MAX_DEPTH: u32 = 12;
/// No constant that fills a lane is mistaken for these marks of the lanes.
const MARKS: Bits = 0x5a5a_5a00;

pub(crate) fn outline_reductions(function: &mut Function, context: &mut Context) {
    let Some(width) = function.wave_size.filter(|_| context.is_on(OUTLINE_BODIES)) else { return };
    let uses = context.uses(function);
    let mut editor = Editor::new(function, context);
    let mut search =
        Search { editor: &editor, uses: &uses, width: width as usize, fixed: FxHashMap::default() };
    let (mut bodies, mut passed) = (Vec::new(), FxHashSet::default());
    for (_, inst) in editor.insts_of(|op| kind_of(op).is_some()).into_iter().rev() {
        if !passed.contains(&editor.result(inst)) {
            let body = search.reduction(editor.result(inst));
            passed.extend(body.iter().flat_map(|it| &it.values).copied());
            bodies.extend(body);
        }
    }
    outline(&mut editor, bodies);
    editor.finish();
}

fn kind_of(op: Op) -> Option<&'static str> {
    Some(match op {
        Op::Add | Op::Fadd => "sum",
        Op::Fmul | Op::Mul => "product",
        Op::Smax | Op::Umax | Op::Fmax | Op::FmaxSignalling => "max",
        Op::Smin | Op::Umin | Op::Fmin | Op::FminSignalling => "min",
        Op::And => "and",
        Op::Or => "or",
        Op::Xor => "xor",
        _ => return None,
    })
}

/// What one lane gets in a step.
#[derive(Clone, Copy, PartialEq)]
enum Source {
    Lane(usize),
    Zero,
    Other,
}

struct Step {
    input: Value,
    sources: Vec<Source>,
    block: Block,
}

struct Search<'a> {
    editor: &'a Editor<'a>,
    uses: &'a Uses,
    width: usize,
    /// What each lane has of the values that its number alone decides.
    fixed: FxHashMap<Value, Option<Vec<Bits>>>,
}

impl Search<'_> {
    fn uncast(&self, value: Value) -> Value {
        self.editor.unary(Op::Bitcast, value).unwrap_or(value)
    }

    fn in_lanes(&self, value: Value, operands: &[Vec<Bits>]) -> Option<Vec<Bits>> {
        let (op, args) = self.editor.function.producer(value)?;
        let (types, ty) = (self.editor.function.types(args), [self.editor.ty(value)]);
        spend(self.width);
        let slices = Vec::from_iter(operands.iter().map(Vec::as_slice));
        let in_lane = |lane: usize| {
            let own = Vec::from_iter(operands.iter().map(|it| it[lane]));
            let plain = eval::scalar(op, &types, &ty, &own).map(|it| it[0]);
            plain.or_else(|| eval::in_lane(op, &types, &ty, &slices, lane))
        };
        (0..self.width).map(in_lane).collect()
    }

    fn fixed(&mut self, value: Value, depth: u32) -> Option<Vec<Bits>> {
        if let Some(bits) = self.editor.bits(value) {
            return Some(vec![bits; self.width]);
        } else if self.editor.function.is_undefined(value) {
            return Some(vec![1; self.width]);
        } else if !self.fixed.contains_key(&value) {
            let inst = self.editor.function.inst_of(value).filter(|_| depth > 0)?;
            let data = &self.editor.function.insts[inst];
            let is_plain = data.op.is_pure() || matches!(data.op, Op::CountBelow { .. });
            (is_plain && data.results.len() == 1 && !self.editor.ty(value).is_vector())
                .then_some(())?;
            let operands: Option<Vec<_>> =
                data.args.iter().map(|&it| self.fixed(it, depth - 1)).collect();
            self.fixed.insert(value, operands.and_then(|it| self.in_lanes(value, &it)));
        }
        self.fixed[&value].clone()
    }

    /// Where each lane gets a dword from, if an op only moves what `is_own` accepts.
    fn moved(
        &mut self,
        value: Value,
        is_own: impl Fn(&Self, Value) -> bool,
    ) -> Option<(Vec<Source>, Block)> {
        let function = &*self.editor.function;
        let (op, args) = function.producer(value)?;
        let moves = matches!(
            op,
            Op::Dpp { .. }
                | Op::Dpp8 { .. }
                | Op::Swizzle { .. }
                | Op::SwapHalves
                | Op::GatherLanes
                | Op::PermuteRow { .. }
        );
        (moves && args.iter().any(|&it| is_own(self, it))).then_some(())?;
        let marks = Vec::from_iter((MARKS..).take(self.width));
        let operand = |&it: &Value| {
            if is_own(self, it) { Some(marks.clone()) } else { self.fixed(it, MAX_DEPTH) }
        };
        let operands: Vec<_> = args.iter().map(operand).collect::<Option<_>>()?;
        let source = |bits: Bits| match marks.iter().position(|&it| it == bits) {
            Some(lane) => Source::Lane(lane),
            None if bits == 0 => Source::Zero,
            None => Source::Other,
        };
        Some((
            self.in_lanes(value, &operands)?.into_iter().map(source).collect(),
            self.uses.home(function, value),
        ))
    }

    fn step(&mut self, result: Value, kind: &str) -> Option<Step> {
        let node = self.editor.node(result).filter(|it| kind_of(it.op) == Some(kind))?;
        node.both_ways().into_iter().find_map(|(input, other)| {
            let (own, other) = (self.uncast(input), self.uncast(other));
            let (sources, block) = match self.editor.binary(Op::Join, other) {
                None => self.moved(other, |this, it| this.uncast(it) == own)?,
                Some((low, high)) => {
                    let is_half = |op| {
                        move |this: &Self, it| {
                            this.editor.unary(op, it).is_some_and(|it| this.uncast(it) == own)
                        }
                    };
                    let lower = self.moved(low, is_half(Op::Trunc))?;
                    self.moved(high, is_half(Op::High)).filter(|upper| *upper == lower)?
                }
            };
            Some(Step { input: own, sources, block })
        })
    }

    /// The steps that end in this value, and the read of one lane that is all that uses it.
    fn reduction(&mut self, last: Value) -> Option<Body> {
        let kind = kind_of(self.editor.node(last)?.op)?;
        let mut steps = vec![self.step(last, kind)?];
        while let Some(step) =
            self.step(steps[0].input, kind).filter(|it| it.block == steps[0].block)
        {
            steps.insert(0, step);
        }
        (steps.len() >= LEAST_STEPS).then_some(())?;
        let only_use = |value| match *self.uses.of(value) {
            [Use::Operand(inst, 0)] => self.editor.function.insts[inst].results.first().copied(),
            _ => None,
        };
        let bits = only_use(last).filter(|&it| self.uncast(it) == last).unwrap_or(last);
        let read =
            only_use(bits).filter(|&it| self.uses.home(self.editor.function, it) == steps[0].block);
        let read = read.and_then(|it| Some((it, self.editor.by_constant(Op::ReadLane, it)?.1)));
        let name = self.name(kind, &steps, read.map(|it| it.1 as usize % self.width))?;
        let (result, ty) = (read.map_or(last, |it| it.0), self.editor.ty(last));
        let body = Body::between(self.editor, name, steps[0].input, result, ty);
        // No step may be needed outside, or its moves would be made twice.
        let is_own = |value: &Value| {
            *value == body.result || self.fixed.get(value).is_some_and(Option::is_some) || self.uses.of(*value).iter().all(|place| {
            matches!(*place, Use::Operand(inst, _) if self.editor.function.insts[inst].results.iter().any(|it| body.values.contains(it)))
        })
        };
        let is_part_of_input = |value: &Value| {
            let whole = [Op::Trunc, Op::High].iter().find_map(|&op| self.editor.unary(op, *value));
            self.uncast(whole.unwrap_or(*value)) == steps[0].input
        };
        body.values.iter().all(|it| is_part_of_input(it) || is_own(it)).then_some(body)
    }

    fn name(&self, kind: &str, steps: &[Step], read: Option<usize>) -> Option<String> {
        // The lanes that each has taken in; `None` once one counts twice, or a constant does.
        let mut taken = Vec::from_iter((0..self.width).map(|lane| Some(1_u64 << lane)));
        let may_repeat = matches!(kind, "max" | "min" | "and" | "or");
        for step in steps {
            let after = |(own, source): (&Option<u64>, &Source)| match *source {
                Source::Lane(from) => own
                    .zip(taken[from])
                    .filter(|it| may_repeat || it.0 & it.1 == 0)
                    .map(|it| it.0 | it.1),
                Source::Zero => own.filter(|_| matches!(kind, "sum" | "or" | "xor")),
                Source::Other => None,
            };
            taken = taken.iter().zip(&step.sources).map(after).collect();
        }
        let size = taken[read.unwrap_or(self.width - 1)]?.count_ones() as usize;
        size.is_power_of_two().then_some(())?;
        let has_up_to = |lane: usize, last: usize| {
            taken[lane] == Some(u64::MAX >> (63 - last % size) << (lane - lane % size))
        };
        let group = match size {
            _ if size == self.width => "wave".to_owned(),
            4 => "quad".to_owned(),
            16 => "row".to_owned(),
            _ => format!("lanes{size}"),
        };
        let mut lanes = 0..self.width;
        Some(match read {
            Some(lane) => {
                (size == self.width && has_up_to(lane, size - 1)).then(|| format!("wave_{kind}"))?
            }
            None if lanes.clone().all(|it| has_up_to(it, size - 1)) => format!("{group}_{kind}"),
            None if lanes.clone().all(|it| has_up_to(it, it)) => format!("{group}_prefix_{kind}"),
            None if lanes.all(|it| it % size < size - 1 || has_up_to(it, it)) => {
                format!("{group}_{kind}_in_last")
            }
            None => return None,
        })
    }
}
