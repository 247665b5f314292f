//! Looks through a lifted function for signs of cases that compiled code does not meet.
//!
//! Spelling those out at every instruction would bury the source. So a function is first lifted
//! without them, and once more if some instruction may meet one.

use std::cell::OnceCell;

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::cfg::Cfg;
use unkern_ir::{Block, Def, Exit, Function, Op, Value};

const MAX_DEPTH: u32 = 64;

/// What an instruction has left open. Each holds a result of an op, as those outlast SSA's tidying.
#[derive(Clone, Copy)]
pub enum Question {
    /// Does a pointer keep to this alignment?
    Alignment(Value, u32),
    /// Does a pointer stay below this end of local memory, and its constants below what a group can have?
    LocalRange(Value, u32, u32),
    /// How far does the first operand of this comparison reach?
    Index(Value),
}

/// By the address of the instruction.
#[derive(Default)]
pub struct Findings {
    pub unaligned: FxHashSet<u64>,
    pub out_of_range: FxHashSet<u64>,
    pub largest_index: FxHashMap<u64, u32>,
}

impl Findings {
    pub fn is_empty(&self) -> bool {
        self.unaligned.is_empty() && self.out_of_range.is_empty() && self.largest_index.is_empty()
    }
}

pub fn review(function: &Function, questions: &[(u64, Question)]) -> Findings {
    let flow = Flow::new(function);
    let mut findings = Findings::default();
    let (mut terms, mut constants) = Default::default();
    for &(at, question) in questions {
        match question {
            Question::Alignment(pointer, align) => {
                // One term is the base, which whoever passed it has aligned.
                if flow.loose_terms(pointer, align, &mut terms, 0) > 1 {
                    findings.unaligned.insert(at);
                }
            }
            Question::LocalRange(pointer, end, most) => {
                let Constants { sum, whole } = flow.constants(pointer, &mut constants, 0);
                if sum >= most.into() || whole.is_some_and(|it| it >= end) {
                    findings.out_of_range.insert(at);
                }
            }
            Question::Index(test) => {
                let index = function.producer(test).map(|(_, args)| args[0]);
                let largest = index.and_then(|index| flow.largest(index, u32::MAX, 12));
                findings.largest_index.extend(largest.map(|largest| (at, largest)));
            }
        }
    }
    findings
}

/// The constants in an address, by the way of computing it that has the largest.
#[derive(Clone, Copy, Default)]
struct Constants {
    sum: i64,
    /// The address itself, where a way has nothing but constants.
    whole: Option<u32>,
}

pub struct Flow<'a> {
    pub function: &'a Function,
    cfg: OnceCell<Cfg>,
}

impl<'a> Flow<'a> {
    pub fn new(function: &'a Function) -> Self {
        Self { function, cfg: OnceCell::new() }
    }

    /// What the edges into a block pass to one of its parameters.
    pub fn passed(&self, block: Block, parameter: Value) -> Vec<Value> {
        let function = self.function;
        let index = function.blocks[block].params.iter().position(|&it| it == parameter);
        let edges = self.cfg.get_or_init(|| Cfg::new(function)).incoming(block).iter();
        edges.filter_map(|edge| Some(edge.args(function)[index?])).collect()
    }

    fn constant(&self, value: Value) -> Option<u32> {
        self.function.as_constant(value).map(|bits| bits as u32)
    }

    /// Counts the terms of a sum whose low bits come from outside. Two stands for any doubt.
    fn loose_terms(
        &self,
        value: Value,
        align: u32,
        known: &mut FxHashMap<(Value, u32), u32>,
        depth: u32,
    ) -> u32 {
        if let Some(&count) = known.get(&(value, align)).or((depth > MAX_DEPTH).then_some(&0)) {
            return count;
        }
        let depth = depth + 1;
        if let Def::Parameter(block) = self.function.def(value) {
            let mut most = 0;
            for arg in self.passed(block, value) {
                known.insert((value, align), most);
                most = most.max(self.loose_terms(arg, align, known, depth));
            }
            known.insert((value, align), most);
            return most;
        }
        let mut of = |operand, align| match align {
            0 | 1 => 0,
            _ => self.loose_terms(operand, align, known, depth),
        };
        let count = match self.function.producer(value) {
            None => self.constant(value).map_or(0, |it| 2 * u32::from(!it.is_multiple_of(align))),
            Some((Op::Load { .. } | Op::LaunchTable { .. } | Op::GlobalAddress { .. }, _)) => 1,
            Some((Op::Query { .. }, _)) => 2,
            Some((Op::Add | Op::Sub | Op::Or | Op::AddCarry | Op::SubBorrow, &[a, b, ..])) => {
                of(a, align) + of(b, align)
            }
            Some((Op::Mul | Op::And, &[a, b])) => 2 * of(a, align).min(of(b, align)),
            Some((Op::Shl, &[a, count])) => {
                self.constant(count).map_or(0, |count| 2 * of(a, align >> (count % 32)))
            }
            Some((Op::Select, &[_, a, b])) => of(a, align).max(of(b, align)),
            Some((Op::Trunc | Op::Zext | Op::Join | Op::IntToPtr | Op::PtrToInt, args)) => {
                of(args[0], align)
            }
            Some(_) => 0,
        };
        known.insert((value, align), count.min(2));
        count.min(2)
    }

    fn constants(
        &self,
        value: Value,
        known: &mut FxHashMap<Value, Constants>,
        depth: u32,
    ) -> Constants {
        if depth > MAX_DEPTH || known.contains_key(&value) {
            return known.get(&value).copied().unwrap_or_default();
        }
        known.insert(value, Constants::default());
        let mut of = |operand| self.constants(operand, known, depth + 1);
        // Minus one is the null pointer, which a cast chooses and no access uses.
        let either = |a: Constants, b: Constants| Constants {
            sum: a.sum.max(b.sum),
            whole: [a, b].iter().filter_map(|it| it.whole).filter(|&it| it != u32::MAX).max(),
        };
        let found = match (self.function.def(value), self.function.producer(value)) {
            (Def::Constant(bits), _) => {
                Constants { sum: (bits as i32).into(), whole: Some(bits as u32) }
            }
            (Def::Parameter(block), _) => {
                self.passed(block, value).into_iter().map(of).reduce(either).unwrap_or_default()
            }
            (_, Some((Op::Add | Op::AddCarry | Op::Or, &[a, b, ..]))) => {
                let (a, b) = (of(a), of(b));
                let whole = a.whole.zip(b.whole).map(|(a, b)| a.wrapping_add(b));
                Constants { sum: a.sum.saturating_add(b.sum), whole }
            }
            (_, Some((Op::IntToPtr, &[a]) | (Op::Masked, &[_, a, _]))) => of(a),
            (_, Some((Op::Select, &[_, a, b]))) => either(of(a), of(b)),
            _ => Constants::default(),
        };
        known.insert(value, found);
        found
    }

    /// A bound on the bits of an index that `mask` keeps.
    fn largest(&self, value: Value, mask: u32, depth: u32) -> Option<u32> {
        let of = |operand, mask| self.largest(operand, mask, depth.checked_sub(1)?);
        match (self.function.def(value), self.function.producer(value)) {
            _ if mask == 0 => Some(0),
            (Def::Constant(bits), _) => Some(bits as u32 & mask),
            (Def::Parameter(block), _) => self.largest_count(block, value).or_else(|| {
                let passed = Some(self.passed(block, value)).filter(|it| it.len() <= 2)?;
                let bounds = passed.into_iter().map(|it| of(it, mask));
                bounds.collect::<Option<Vec<_>>>()?.into_iter().max()
            }),
            (_, Some((Op::Select, &[_, a, b]))) => Some(of(a, mask)?.max(of(b, mask)?)),
            (_, Some((Op::AddCarry, &[a, b, carry]))) => {
                let carry = self.constant(carry).unwrap_or(1);
                of(a, u32::MAX)?.checked_add(of(b, u32::MAX)?)?.checked_add(carry)
            }
            (_, Some((Op::And, &[a, b]))) => {
                // A whole byte is only the width of the index register.
                let kept = self.constant(b)? & mask;
                [of(a, kept), (kept < 0xff).then_some(kept)].into_iter().flatten().min()
            }
            (_, Some((Op::Umin, &[a, b]))) => {
                of(a, u32::MAX).into_iter().chain(of(b, u32::MAX)).min()
            }
            (_, Some((Op::Or, &[a, b]))) => of(a, mask)?.checked_add(of(b, mask)?),
            _ => None,
        }
    }

    /// The last value of a counter that goes up by one from a constant until it equals another.
    fn largest_count(&self, header: Block, counter: Value) -> Option<u32> {
        let function = self.function;
        let passed = self.passed(header, counter);
        let &[one, other] = &passed[..] else { return None };
        let (first, next) = self
            .constant(one)
            .map(|it| (it, other))
            .or(self.constant(other).map(|it| (it, one)))?;
        let &[counted, step] = function.operands_of(Op::Add, next)? else { return None };
        (counted == counter && self.constant(step) == Some(1)).then_some(())?;
        let repeats = |edge: &unkern_ir::Edge| edge.target == header && edge.args.contains(&next);
        let latch = function.blocks.values().find(|it| it.exit.edges().iter().any(repeats))?;
        let Exit::Branch(test, edges) = &latch.exit else { return None };
        let going_on = if repeats(&edges[0]) { Op::Ne } else { Op::Eq };
        let &[tested, end] = function.operands_of(going_on, *test)? else { return None };
        self.constant(end).filter(|&end| tested == next && end > first).map(|end| end - 1)
    }
}
