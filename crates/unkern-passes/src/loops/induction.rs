//! Proves by induction that a remainder loop alone does what it and its unrolled copy do together.
//!
//! Let the count be `factor * rounds + rest`. For each `rest`, both programs run on symbols:
//!
//! - with no rounds, the original must skip the unrolled loop, and then the two are one program;
//! - else they must reach the first round in the same state;
//! - from any one state, a round of the unrolled loop and `factor` iterations of the other must end
//!   in one state and go on, or if it is the last round, leave the region in one state.
//!
//! A state is memory and the loops' variables. Those that step evenly are known from the number of
//! the round. Any store may change any place, so no load can pass one unnoticed.

use cranelift_entity::{EntitySet, SecondaryMap};
use dashu_int::IBig;
use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::work::recurse;
use unkern_ir::{Bits, Block, Edge, Exit, Inst, Op, Type, Value, work};

use super::LoopInfo;
use crate::analysis::algebra::{Algebra, Form};
use crate::analysis::linear::Linear;
use crate::analysis::symbolic::{Symbolic, any};
use crate::edit::Editor;

/// The most ops in one run.
const MAX_STEPS: usize = 20_000;
/// How many branches above the region may rule out a count.
const MAX_GUARDS: usize = 32;
/// A state of memory is named by a number of this type.
const STATE: Type = Type::I64;

/// The blocks that follow the exit of `start` until control reaches `end`, or leaves the function.
pub(super) struct Region {
    pub start: Block,
    pub end: Option<Block>,
    pub blocks: EntitySet<Block>,
    /// What it defines for the code after it.
    pub results: Vec<Value>,
}

/// A loop with one way round. It may have several ways in.
pub(super) struct Loop {
    header: Block,
    variables: Vec<Carried>,
}

#[derive(Clone, Copy)]
struct Carried {
    value: Value,
    next: Value,
}

impl Loop {
    pub fn at(editor: &Editor, header: Block) -> Option<Self> {
        let latches = editor
            .cfg
            .incoming(header)
            .iter()
            .filter(|it| editor.cfg.is_retreating(it.from, header));
        let [latch] = Vec::from_iter(latches)[..] else { return None };
        let pairs = editor.function.blocks[header].params.iter().zip(latch.args(editor.function));
        Some(Self {
            header,
            variables: pairs.map(|(&value, &next)| Carried { value, next }).collect(),
        })
    }
}

/// That a region stays the same if `skip` is always taken and `rest` becomes `count`.
pub(super) struct Claim<'a> {
    pub editor: &'a Editor<'a>,
    pub info: &'a LoopInfo,
    pub rejoins: &'a SecondaryMap<Block, Option<Block>>,
    pub region: &'a Region,
    pub unrolled: &'a Loop,
    pub single: &'a Loop,
    /// The block and the edge that go round the unrolled loop.
    pub skip: (Block, usize),
    pub count: Value,
    /// No count is greater.
    pub most: Bits,
    pub rest: Value,
    pub factor: Bits,
    /// Addresses count as equal if so many of their low bits are.
    pub address_bits: u32,
}

/// One of the two programs, at the exit of a block.
struct Run {
    at: Block,
    known: FxHashMap<Value, Form>,
    memory: Form,
    loads: FxHashSet<Form>,
    is_rolled: bool,
    /// How often it has entered the header of the single loop.
    iterations: Bits,
    /// And that of the unrolled one.
    rounds: u32,
    steps: usize,
}

/// The unknowns of the last round, or of an earlier one. Each `rest` is proved on the same ones, so
/// what does not depend on it is computed once.
struct Case<'a> {
    symbolic: Symbolic<'a>,
    is_last: bool,
    round: Form,
    rounds: Form,
    /// The state before the round, but for the variables that step evenly.
    memory: Form,
    variables: FxHashMap<Value, Form>,
}

impl<'a> Case<'a> {
    fn new(editor: &'a Editor<'a>, most_rounds: &IBig, is_last: bool) -> Self {
        let (mut algebra, [mut round, mut rounds]) = Algebra::with_ordered_pair(2, most_rounds);
        if is_last {
            rounds = algebra.unknown((IBig::ONE, most_rounds.clone()));
            round = rounds.clone() + -1;
        }
        let memory = algebra.unknown(any(STATE.bits()));
        let symbolic = Symbolic::new(editor, algebra);
        Self { symbolic, is_last, round, rounds, memory, variables: FxHashMap::default() }
    }
}

#[derive(PartialEq)]
enum Stop {
    /// It has passed its arguments to this block, and not yet run it.
    Before(Block),
    Returned,
}

impl Claim<'_> {
    pub fn holds(&self) -> bool {
        let mut cases = FxHashMap::default();
        (0..self.factor.min(self.most + 1)).all(|rest| {
            let most_rounds = (self.most - rest) / self.factor;
            let mut agrees = |is_last| {
                let make = || Case::new(self.editor, &most_rounds.into(), is_last);
                self.agree(rest, cases.entry((most_rounds, is_last)).or_insert_with(make)).is_some()
            };
            self.skips(rest).is_some()
                && (most_rounds < 1 || agrees(true))
                && (most_rounds < 2 || agrees(false))
        })
    }

    /// A run with this count. Other values may be made from the count's terms, so one of those is chosen.
    fn start(&self, symbolic: &mut Symbolic, count: &Form, is_rolled: bool) -> Option<Run> {
        let sum = Linear::of(self.editor, self.count);
        let mut units = sum.terms.iter().filter(|term| [1, sum.ty.mask()].contains(&term.1));
        let &(term, sign) = units.clone().find(|term| term.1 == 1).or(units.next())?;
        symbolic.known.clear();
        let mut left = count.clone() - &Form::number(sum.constant);
        for &(other, factor) in sum.terms.iter().filter(|other| other.0 != term) {
            left = left.plus(&symbolic.of(other), &-IBig::from(factor));
        }
        // No other term may be made from the chosen one, and it may not change on the way.
        let home = self.info.home(self.editor.function, term);
        (!symbolic.known.contains_key(&term) && !self.region.blocks.contains(home)).then_some(())?;
        symbolic.known.insert(term, if sign == 1 { left } else { -&left });
        symbolic.known.extend(is_rolled.then(|| (self.rest, count.clone())));
        let memory = symbolic.algebra.applied(Op::Mark, STATE, Vec::new(), any(STATE.bits()));
        let known = std::mem::take(&mut symbolic.known);
        Some(Run {
            at: self.region.start,
            known,
            memory,
            loads: FxHashSet::default(),
            is_rolled,
            iterations: 0,
            rounds: 0,
            steps: 0,
        })
    }

    /// Whether the original goes round the unrolled loop on a count below the factor.
    fn skips(&self, count: Bits) -> Option<()> {
        let symbolic = &mut Symbolic::new(self.editor, Algebra::default());
        let mut run = self.start(symbolic, &Form::number(count), false)?;
        let (function, cfg) = (&*self.editor.function, &self.editor.cfg);
        let above =
            std::iter::successors(Some(self.region.start), |&it| cfg.immediate_dominator(it));
        symbolic.known.clone_from(&run.known);
        let is_ruled_out = above.take(MAX_GUARDS).any(|block| {
            let [edge] = cfg.incoming(block) else { return false };
            let Exit::Branch(test, _) = function.blocks[edge.from].exit else { return false };
            symbolic.of(test) == Form::number(edge.slot)
        });
        if is_ruled_out {
            return Some(());
        }
        let entered = function.blocks[self.skip.0].exit.edges()[1 - self.skip.1].target;
        let stop = self.advance(symbolic, &mut run, &|_, next| next == entered)?;
        (stop != Stop::Before(entered)).then_some(())
    }

    /// Compares the programs up to the first round, and over the last round or an earlier one.
    fn agree(&self, rest: Bits, case: &mut Case) -> Option<()> {
        let Case { symbolic, is_last, round, rounds, memory, variables } = case;
        let count = rounds.times(&self.factor.into()) + &Form::number(rest);
        let (mut old, mut new) =
            (self.start(symbolic, &count, false)?, self.start(symbolic, &count, true)?);
        let (unrolled, single) = (self.unrolled.header, self.single.header);
        self.reach(symbolic, &mut old, unrolled, 0)?;
        self.reach(symbolic, &mut new, single, old.iterations)?;
        let pairs = self.pairs();
        self.compare(symbolic, [&old, &new], &pairs)?;

        let iterations = round.times(&self.factor.into());
        self.generalise(symbolic, variables, &mut old, self.unrolled, round);
        self.generalise(symbolic, variables, &mut new, self.single, &iterations);
        pairs
            .iter()
            .for_each(|(first, second)| _ = new.known.insert(*second, old.known[first].clone()));
        (old.memory, new.memory) = (memory.clone(), memory.clone());
        self.enter(symbolic, &mut old, unrolled)?;
        self.enter(symbolic, &mut new, single)?;
        if !*is_last {
            self.reach(symbolic, &mut old, unrolled, 0)?;
            let iterations = new.iterations + self.factor - 1;
            self.reach(symbolic, &mut new, single, iterations)?;
            return self.compare(symbolic, [&old, &new], &pairs);
        }
        let [first, second] =
            [&mut old, &mut new].map(|run| self.advance(symbolic, run, &|_, _| false));
        (first? == second?).then_some(())?;
        let results: Vec<_> = self.region.results.iter().map(|&result| (result, result)).collect();
        self.compare(symbolic, [&old, &new], &results)
    }

    fn compare(
        &self,
        symbolic: &Symbolic,
        [old, new]: [&Run; 2],
        pairs: &[(Value, Value)],
    ) -> Option<()> {
        let algebra = &symbolic.algebra;
        let is_same = |&(first, second): &(Value, Value)| {
            let forms = old.known.get(&first).zip(new.known.get(&second));
            forms.is_some_and(|(a, b)| algebra.are_congruent(a, b, self.editor.ty(first).bits()))
        };
        (algebra.are_congruent(&old.memory, &new.memory, STATE.bits())
            && new.loads.is_subset(&old.loads)
            && pairs.iter().all(is_same))
        .then_some(())
    }

    /// What a loop adds to a variable on each iteration, if that does not change.
    fn step(&self, simple: &Loop, variable: Carried) -> Option<Linear> {
        let step = match self.editor.ty(variable.value) {
            ty if ty.is_vector() => return None,
            ty if ty.is_int() => {
                let mut sum = Linear::of(self.editor, variable.next);
                sum.add(variable.value, Bits::MAX);
                sum
            }
            ty if ty.space().is_some() => {
                Some(Linear::of_pointer(self.editor, variable.next))
                    .filter(|it| it.0 == variable.value)?
                    .1
            }
            _ => return None,
        };
        step.terms.iter().all(|term| self.info.is_invariant(simple.header, term.0)).then_some(step)
    }

    /// Guesses which other variables of the two loops are one: either loop hands it on to the other.
    fn pairs(&self) -> Vec<(Value, Value)> {
        let hands_on = |from: Carried, to: Carried| {
            let header = self.editor.merge_block(to.value);
            let mut sources = Vec::from_iter(
                header.into_iter().flat_map(|it| self.editor.on_edges(it, to.value)),
            );
            for index in 0..8 {
                let Some(&value) = sources.get(index) else { break };
                let merge =
                    self.editor.merge_block(value).filter(|&it| !self.info.loops().is_header(it));
                sources
                    .extend(merge.into_iter().flat_map(|block| self.editor.on_edges(block, value)));
            }
            sources.contains(&from.next)
        };
        let others = |simple: &Loop| {
            Vec::from_iter(
                simple.variables.iter().copied().filter(|&it| self.step(simple, it).is_none()),
            )
        };
        let unrolled = others(self.unrolled);
        let partner = |second: Carried| {
            let first =
                unrolled.iter().find(|&&it| hands_on(it, second) || hands_on(second, it))?;
            Some((first.value, second.value))
        };
        others(self.single).into_iter().filter_map(partner).collect()
    }

    /// Gives the variables of a loop that is about to begin what they hold so many iterations later.
    fn generalise(
        &self,
        symbolic: &mut Symbolic,
        unknowns: &mut FxHashMap<Value, Form>,
        run: &mut Run,
        simple: &Loop,
        iterations: &Form,
    ) {
        std::mem::swap(&mut symbolic.known, &mut run.known);
        for &variable in &simple.variables {
            let later = match self.step(simple, variable) {
                Some(step) => {
                    let start = Form::number(step.constant);
                    let sum = step
                        .terms
                        .iter()
                        .fold(start, |sum, it| sum.plus(&symbolic.of(it.0), &it.1.into()));
                    let moved = symbolic.algebra.product(&sum.modulo(step.ty.bits()), iterations);
                    symbolic.of(variable.value) + &moved
                }
                None => unknowns
                    .entry(variable.value)
                    .or_insert_with(|| symbolic.unknown(variable.value))
                    .clone(),
            };
            symbolic.known.insert(variable.value, later);
        }
        std::mem::swap(&mut symbolic.known, &mut run.known);
    }

    /// Runs up to a header. That of the single loop must first have been entered `iterations` times.
    fn reach(
        &self,
        symbolic: &mut Symbolic,
        run: &mut Run,
        header: Block,
        iterations: Bits,
    ) -> Option<()> {
        let stops = |run: &Run, next| next == header && run.iterations >= iterations;
        (self.advance(symbolic, run, &stops)? == Stop::Before(header)).then_some(())
    }

    /// Runs until `stops` says so of the next block, or to the end of the region.
    fn advance(
        &self,
        symbolic: &mut Symbolic,
        run: &mut Run,
        stops: &dyn Fn(&Run, Block) -> bool,
    ) -> Option<Stop> {
        loop {
            std::mem::swap(&mut symbolic.known, &mut run.known);
            let stop = self.leave(symbolic, run);
            std::mem::swap(&mut symbolic.known, &mut run.known);
            match stop? {
                Stop::Before(next) if Some(next) != self.region.end && !stops(run, next) => {
                    self.enter(symbolic, run, next)?
                }
                stop => return Some(stop),
            }
        }
    }

    fn enter(&self, symbolic: &mut Symbolic, run: &mut Run, block: Block) -> Option<()> {
        std::mem::swap(&mut symbolic.known, &mut run.known);
        let done = self.execute(symbolic, run, block);
        std::mem::swap(&mut symbolic.known, &mut run.known);
        done
    }

    // From here on, the run's values are in `symbolic`.

    fn execute(&self, symbolic: &mut Symbolic, run: &mut Run, block: Block) -> Option<()> {
        let insts = &self.editor.function.blocks[block].insts;
        run.at = block;
        run.iterations += Bits::from(block == self.single.header);
        run.rounds += u32::from(block == self.unrolled.header);
        // A true claim takes one round and a rest. A false one might go round for ever.
        (run.rounds <= 1 && run.iterations <= 2 * self.factor).then_some(())?;
        run.steps += insts.len() + 1;
        work::spend(insts.len() + 1);
        // No other loop is gone round.
        let is_other_loop = self.info.loops().is_header(block)
            && ![self.single.header, self.unrolled.header].contains(&block);
        (run.steps < MAX_STEPS && !is_other_loop).then_some(())?;
        insts.iter().try_for_each(|&inst| self.perform(symbolic, run, inst))
    }

    fn perform(&self, symbolic: &mut Symbolic, run: &mut Run, inst: Inst) -> Option<()> {
        let data = &self.editor.function.insts[inst];
        if data.op.is_pure() {
            if !(run.is_rolled && data.results[0] == self.rest) {
                symbolic.compute_again(inst);
            }
            return Some(());
        }
        let keys = data.args.iter().map(|&arg| symbolic.key(arg));
        let mut operands: Vec<Form> = keys.chain([run.memory.clone()]).collect();
        operands.push(Form::number(self.editor.ty(*data.args.first()?).space()? as u32));
        operands[0] = operands[0].modulo(self.address_bits);
        match data.op {
            Op::Load { volatile: false } => {
                let ty = self.editor.ty(data.results[0]);
                let loaded = symbolic.algebra.applied(data.op, ty, operands, any(ty.bits()));
                run.loads.insert(loaded.clone());
                symbolic.known.insert(data.results[0], loaded);
            }
            Op::Store { volatile: false } => {
                let ty = self.editor.ty(data.args[1]);
                run.memory = symbolic.algebra.applied(data.op, ty, operands, any(STATE.bits()));
            }
            _ => return None,
        }
        Some(())
    }

    /// Takes the exit of the current block. Both sides of an open branch run, up to where they meet.
    fn leave(&self, symbolic: &mut Symbolic, run: &mut Run) -> Option<Stop> {
        let (function, block) = (&*self.editor.function, run.at);
        let (test, edges) = match &function.blocks[block].exit {
            Exit::Jump(edge) => return Some(self.follow(symbolic, edge)),
            Exit::Branch(_, edges) if run.is_rolled && block == self.skip.0 => {
                return Some(self.follow(symbolic, &edges[self.skip.1]));
            }
            Exit::Branch(test, edges) => (symbolic.of(*test), edges),
            Exit::Return(values) if values.is_empty() => return Some(Stop::Returned),
            _ => return None,
        };
        if let Some(truth) = test.as_number() {
            return Some(self.follow(symbolic, &edges[usize::from(truth.is_zero())]));
        }
        let (merge, before) = (self.rejoins[block]?, run.memory.clone());
        let params = &function.blocks[merge].params;
        let mut sides = Vec::new();
        for edge in edges {
            run.memory = before.clone();
            let mut stop = self.follow(symbolic, edge);
            while let Stop::Before(next) = stop {
                (!self.info.loops().is_header(next)).then_some(())?;
                if next == merge {
                    break;
                }
                (Some(next) != self.region.end && next != self.skip.0).then_some(())?;
                self.execute(symbolic, run, next)?;
                stop = recurse(|| self.leave(symbolic, run))?;
            }
            (stop == Stop::Before(merge)).then_some(())?;
            sides.push((
                run.memory.clone(),
                Vec::from_iter(params.iter().map(|&it| symbolic.of(it))),
            ));
        }
        let [yes, no] = <[_; 2]>::try_from(sides).ok()?;
        run.memory = symbolic.choose(&test, yes.0, no.0, STATE);
        for (&param, (yes, no)) in params.iter().zip(yes.1.into_iter().zip(no.1)) {
            let chosen = symbolic.choose(&test, yes, no, function.ty(param));
            symbolic.known.insert(param, chosen);
        }
        Some(Stop::Before(merge))
    }

    fn follow(&self, symbolic: &mut Symbolic, edge: &Edge) -> Stop {
        let args: Vec<Form> = edge.args.iter().map(|&arg| symbolic.of(arg)).collect();
        let params = &self.editor.function.blocks[edge.target].params;
        symbolic.known.extend(params.iter().copied().zip(args));
        Stop::Before(edge.target)
    }
}
