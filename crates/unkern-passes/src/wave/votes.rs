//! Tells the tests for active lanes that only save time from those that take a vote.
//!
//! A wave skips code when no lane is active, and one work-item may skip it whenever it is idle itself.
//! That is the same unless an idle lane can tell that the wave went in: because `exec` is widened
//! there, or a scalar is set there which the lane goes on to use. So an idle lane is followed along
//! both ways. If it does something else on one, the test is a vote. If it comes out with another
//! value, the test is one unless the facts of the thread view show that nothing sees that value.

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::cfg::Incoming;
use unkern_ir::work::recurse;
use unkern_ir::{Block, Build, Def, Emit, Exit, Function, Inst, Op, Type, Value};

use super::idle_lane::{Seen, Way};
use super::nesting::Nesting;
use super::thread::{ballots_in, take_view};
use super::unchosen;
use crate::Context;
use crate::analysis::uses::{Use, Uses};
use crate::edit::Editor;
use crate::pipeline::table::{REMOVE_EXEC_AND_VOTES, SPLIT_DESCRIPTORS, UNCOVER_VALUES};

/// How many ops deep two values are compared.
const MAX_DEPTH: u32 = 24;

/// A boolean that says whether any lane has its `active` bit, or with `is_negated` whether none has.
/// Or a reading: a ballot or a first lane's value, among the lanes that have it.
#[derive(Clone, Copy)]
pub(super) struct Test {
    pub value: Value,
    pub active: Value,
    pub is_negated: bool,
}

/// A place where the thread view would give an idle lane another value than the wave does.
#[derive(Clone, Copy)]
pub(super) enum Doubt {
    /// An argument of an edge, by its index.
    Passed(Incoming, usize),
    Operand(Inst, usize),
    /// An operand that is right wherever this bit is set.
    Answer(Inst, usize, Value),
    /// The same for an argument of an edge.
    PassedAnswer(Incoming, usize, Value),
    /// And for the condition of a branch.
    Branch(Block, Value),
}

/// What an idle lane may hear. `None` says that it surely does.
pub(super) type Doubts = Vec<(Value, Option<Vec<Doubt>>)>;

/// Follows an idle lane from each test and reading that is not yet `heard`. Past a vote, idle lanes
/// come where the code does not show them, so with `has_votes` every use of a reading is doubted.
pub(super) fn find_doubts(
    editor: &Editor,
    uses: &Uses,
    heard: &FxHashSet<Value>,
    [tests, readings]: [&[Test]; 2],
    has_votes: bool,
) -> Doubts {
    let is_open = |it: &&Test| !heard.contains(&it.value) && !has_all_lanes(editor, it.active);
    let (nesting, onward) = Default::default();
    let mut lanes = IdleLanes { editor, uses, heard, tests, nesting, onward };
    let mut found =
        Vec::from_iter(tests.iter().filter(is_open).map(|&it| (it.value, lanes.doubts(it))));
    for &reading in readings.iter().filter(is_open) {
        let mut places = data_uses(editor, uses, reading);
        if !has_votes && !places.is_empty() {
            let has_idle_lanes = lanes.are_at_definition(reading);
            places.retain(|&place| has_idle_lanes && lanes.notice(reading.active, place));
        }
        found.push((reading.value, doubts_at(editor, uses, reading, places)));
    }
    found
}

/// Adds to `heard` the values whose doubts the facts of the thread view do not lay to rest.
///
/// That takes the view of a copy. If it turns out right as it is, it is given back.
pub(super) fn settle_doubts(
    function: &Function,
    context: &mut Context,
    mut doubts: Doubts,
    heard: &mut FxHashSet<Value>,
) -> Option<Function> {
    let assumed = heard.clone();
    heard.extend(doubts.iter().filter(|it| it.1.is_none()).map(|it| it.0));
    doubts.retain(|it| it.1.as_ref().is_some_and(|doubts| !doubts.is_empty()));
    doubts.first()?;
    let uses = context.uses(function);
    let (mut copy, mut scratch) = (function.clone(), context.scratch());
    let mut editor = Editor::new(&mut copy, &mut scratch);
    let mut marked = FxHashMap::default();
    for (test, doubts) in doubts {
        let what = editor.function.intern_symbol(&format!("\0{test}"));
        marked.insert(Op::Unknown { what }, test);
        doubts
            .into_iter()
            .flatten()
            .for_each(|doubt| mark(&mut editor, &uses, doubt, Op::Unknown { what }));
    }
    editor.finish();
    take_view(&mut copy, &mut scratch, &assumed);
    SPLIT_DESCRIPTORS.run(&mut copy, &mut scratch);
    REMOVE_EXEC_AND_VOTES.run(&mut copy, &mut scratch);
    let left = |copy: &Function| {
        let all = copy.placed().map(|(_, inst)| &copy.insts[inst]);
        let markers = all.filter(|data| matches!(data.op, Op::Unknown { .. }));
        Vec::from_iter(markers.filter_map(|data| Some((data.results[0], *marked.get(&data.op)?))))
    };
    if left(&copy).is_empty() {
        // The copy is right whatever the markers were, and so also if they were what they replaced.
        return (heard.len() == assumed.len()).then(|| {
            context.absorb(scratch);
            copy
        });
    }
    // A value that is spilled is seen only where it is read again.
    UNCOVER_VALUES.run(&mut copy, &mut scratch);
    let left = left(&copy);
    let unseen = unchosen::unseen(&copy, &scratch, left.iter().map(|it| it.0).collect());
    heard.extend(left.into_iter().filter(|it| !unseen.contains(&it.0)).map(|it| it.1));
    None
}

/// Puts a value that no rule knows in a doubtful place.
fn mark(editor: &mut Editor, uses: &Uses, doubt: Doubt, marker: Op) {
    let old = match doubt {
        Doubt::Passed(edge, index) | Doubt::PassedAnswer(edge, index, _) => {
            edge.args(editor.function)[index]
        }
        Doubt::Operand(inst, index) | Doubt::Answer(inst, index, _) => {
            editor.function.insts[inst].args[index]
        }
        Doubt::Branch(block, _) => editor.function.blocks[block].exit.operands()[0],
    };
    let ty = editor.ty(old);
    let bits = editor.make(marker, if ty.is_bool() { Type::BOOL } else { ty.int() }, &[]);
    let new = if ty.space().is_some() {
        editor.int_to_ptr(ty, bits)
    } else if ty.is_float() {
        editor.bitcast(ty, bits)
    } else {
        bits
    };
    match doubt {
        Doubt::Passed(edge, index) => editor.set_edge_arg(edge, index, new),
        Doubt::Operand(inst, index) => editor.set_arg(inst, index, new),
        Doubt::Answer(inst, index, active) => {
            let answer = editor.select(active, old, new);
            editor.set_arg(inst, index, answer)
        }
        Doubt::PassedAnswer(edge, index, active) => {
            let home = (active, uses.home(editor.function, active));
            let active = bit_in(editor, home, edge.from, &mut FxHashMap::default());
            let answer = editor.select(active, old, new);
            editor.set_edge_arg(edge, index, answer)
        }
        Doubt::Branch(block, active) => {
            let mut exit = editor.function.blocks[block].exit.clone();
            if let Exit::Branch(condition, _) = &mut exit {
                *condition = editor.select(active, old, new);
            }
            editor.set_exit(block, exit)
        }
    }
}

/// An execution bit in a block that other paths reach too. On those it is set.
fn bit_in(
    editor: &mut Editor,
    (active, home): (Value, Block),
    block: Block,
    made: &mut FxHashMap<Block, Value>,
) -> Value {
    if editor.cfg.dominates(home, block) {
        return active;
    } else if editor.cfg.dominates(block, home) {
        return editor.boolean(true);
    } else if let Some(&known) = made.get(&block) {
        return known;
    }
    let param = *made.entry(block).or_insert(editor.add_param(block, Type::BOOL));
    for edge in 0..editor.cfg.incoming(block).len() {
        let from = editor.cfg.incoming(block)[edge].from;
        let passed = recurse(|| bit_in(editor, (active, home), from, made));
        editor.pass(param, edge, passed);
    }
    param
}

fn has_all_lanes(editor: &Editor, active: Value) -> bool {
    editor.is(active, 1) || editor.node(active).is_some_and(|it| it.op == Op::Live)
}

/// Whether a mask is only on its way to tests for active lanes.
fn is_only_tested(editor: &Editor, uses: &Uses, place: Use) -> bool {
    let function = &*editor.function;
    let goes_on = |place| {
        let data = match place {
            Use::Argument(..) => return Some(true),
            Use::Operand(inst, _) => &function.insts[inst],
            Use::Exit(_) => return None,
        };
        match data.op {
            Op::Eq if editor.is(data.args[1], 0) => {
                ballots_in(editor, data.args[0]).pop().map(|_| false)
            }
            Op::And | Op::Or | Op::Xor | Op::Not | Op::Select => Some(true),
            op => matches!(op, Op::Trunc | Op::High | Op::Join).then_some(true),
        }
    };
    let first = match (goes_on(place), place) {
        (Some(true), Use::Argument(_, param)) => param,
        (Some(true), Use::Operand(inst, _)) => editor.result(inst),
        (answer, _) => return answer.is_some(),
    };
    uses.spread(function, [first], goes_on).is_some()
}

fn data_uses(editor: &Editor, uses: &Uses, reading: Test) -> Vec<Use> {
    let is_mask = matches!(editor.function.producer(reading.value), Some((Op::Ballot, _)));
    let places = uses.of(reading.value).iter().copied();
    places.filter(|&it| !is_mask || !is_only_tested(editor, uses, it)).collect()
}

fn doubts_at(editor: &Editor, uses: &Uses, reading: Test, places: Vec<Use>) -> Option<Vec<Doubt>> {
    let mut found = Vec::new();
    for place in places {
        match place {
            Use::Operand(inst, index) => found.push(Doubt::Answer(inst, index, reading.active)),
            Use::Argument(from, param) => {
                let has_bit =
                    editor.cfg.dominates(uses.home(editor.function, reading.active), from);
                let merge = editor.merge_block(param).filter(|_| has_bit)?;
                let index =
                    editor.function.blocks[merge].params.iter().position(|&it| it == param)?;
                let edges = editor.cfg.incoming(merge).iter().filter(|it| it.from == from);
                found.extend(edges.map(|&it| Doubt::PassedAnswer(it, index, reading.active)));
            }
            Use::Exit(_) => return None,
        }
    }
    Some(found)
}

struct IdleLanes<'a> {
    editor: &'a Editor<'a>,
    uses: &'a Uses,
    heard: &'a FxHashSet<Value>,
    tests: &'a [Test],
    nesting: Option<Nesting<'a>>,
    /// By the bit that the lanes lack, and the block that they start from.
    onward: FxHashMap<(Value, Block), Vec<Way<'a>>>,
}

impl<'a> IdleLanes<'a> {
    fn at(&self, active: Value, block: Block) -> Vec<Way<'a>> {
        Way::all(self.editor, self.uses, self.heard, active, block)
    }

    fn are_at_definition(&self, test: Test) -> bool {
        !self.at(test.active, self.uses.home(self.editor.function, test.value)).is_empty()
    }

    fn notice(&mut self, active: Value, place: Use) -> bool {
        let key = (active, self.uses.block_of(place));
        if !self.onward.contains_key(&key) {
            let ways = self.at(active, key.1).into_iter().map(|way| way.onward(None)).collect();
            self.onward.insert(key, ways);
        }
        self.onward.get_mut(&key).into_iter().flatten().any(|way| way.notices(vec![place]))
    }

    /// `None` if the test is surely a vote.
    fn doubts(&mut self, test: Test) -> Option<Vec<Doubt>> {
        let (editor, uses, mut found) = (self.editor, self.uses, Vec::new());
        let is_plain = |&place: &Use| {
            let Use::Exit(from) = place else { return false };
            self.nesting().may_skip(test.active, Incoming { from, slot: test.is_negated.into() })
        };
        if uses.of(test.value).iter().all(is_plain) {
            return Some(found);
        }
        let mut tests =
            Vec::from_iter(self.are_at_definition(test).then_some((test.value, test.is_negated)));
        while let Some((value, is_negated)) = tests.pop() {
            for &place in uses.of(value) {
                match place {
                    Use::Exit(from) => {
                        let enter = Incoming { from, slot: is_negated.into() };
                        found.extend(self.doubts_of_branch(test, enter)?)
                    }
                    Use::Operand(inst, _) if editor.function.insts[inst].op == Op::Not => {
                        tests.push((editor.result(inst), !is_negated))
                    }
                    _ if !self.notice(test.active, place) => {}
                    Use::Operand(inst, index) => {
                        found.push(Doubt::Answer(inst, index, test.active))
                    }
                    Use::Argument(..) => return None,
                }
            }
        }
        Some(found)
    }

    fn nesting(&mut self) -> &mut Nesting<'a> {
        self.nesting.get_or_insert_with(|| Nesting::new(self.editor, self.uses, self.tests))
    }

    /// Where a compiler has copied the next test into both ways, those meet only after that. Each test
    /// is judged for itself, so here both ways may follow the wave.
    fn differences_of_copies(
        &self,
        way: &Way<'a>,
        test: Test,
        enter: Incoming,
    ) -> Option<(Vec<Doubt>, Vec<Use>)> {
        [[false, false], [true, false], [false, true], [true, true]].into_iter().find_map(
            |merges| {
                let ways =
                    [0, 1].map(|side| way.clone().along(enter.slot ^ side, true, merges[side]));
                let mut pair = Pair { ways, known: FxHashMap::default() };
                pair.ends_alike().then(|| pair.differences(self.uses, test.active))?
            },
        )
    }

    fn doubts_of_branch(&mut self, test: Test, enter: Incoming) -> Option<Vec<Doubt>> {
        let (skip, mut found) = (1 - enter.slot, Vec::new());
        let kinds = self.at(test.active, enter.from);
        let places =
            kinds.first().and_then(|_| self.nesting().differences(test.active, enter.from));
        for way in kinds.into_iter().filter(|_| !places.as_ref().is_some_and(Vec::is_empty)) {
            let ways =
                [way.clone().along(enter.slot, true, false), way.clone().along(skip, false, false)];
            let mut pair = Pair { ways, known: FxHashMap::default() };
            let (doubts, places) = if pair.ends_alike() {
                pair.differences(self.uses, test.active)?
            } else {
                let roughly = || {
                    Some((
                        doubts_at(self.editor, self.uses, test, places.clone()?)?,
                        places.clone()?,
                    ))
                };
                let Some(found) = self.differences_of_copies(&way, test, enter).or_else(roughly)
                else {
                    return Some(vec![Doubt::Branch(enter.from, test.active)]);
                };
                found
            };
            if !places.is_empty() && way.onward(Some(skip)).notices(places) {
                found.extend(doubts);
            }
        }
        Some(found)
    }
}

/// The way that the wave takes if a lane is active, and the other.
struct Pair<'a> {
    ways: [Way<'a>; 2],
    known: FxHashMap<[Seen; 2], bool>,
}

impl Pair<'_> {
    /// Whether the lane is in one place after either way, so that nothing but its values can differ from there on.
    fn ends_alike(&mut self) -> bool {
        let [first, second] = self.ways.each_ref().map(Way::ends);
        match self.ways.each_ref().map(|way| way.repeats.is_some()) {
            [false, false] => first.union(&second).count() <= 1 || self.ends_in_one_branch(),
            // Any other way out of the loop must lead where the skip does.
            [goes_round, _] => {
                let skip = self.ways[1].exits.first().filter(|_| self.ways[1].order.is_empty());
                goes_round
                    && self.ways[0].exits.iter().all(|it| skip.is_some_and(|skip| skip.1 == it.1))
            }
        }
    }

    /// Whether both ways end only in copies of the same branch.
    fn ends_in_one_branch(&mut self) -> bool {
        let function = &*self.ways[0].editor.function;
        let branches = |way: &Way| -> Option<Vec<(Value, [Block; 2])>> {
            let branch =
                |edges: &[(Incoming, Block)]| match (edges, &function.blocks[edges[0].0.from].exit)
                {
                    (&[(_, yes), (_, no)], &Exit::Branch(test, _)) => Some((test, [yes, no])),
                    _ => None,
                };
            let all = way.exits.chunk_by(|a, b| a.0.from == b.0.from).map(branch);
            (!way.returns()).then(|| all.collect())?
        };
        let [Some(first), Some(second)] = self.ways.each_ref().map(branches) else { return false };
        let mut pairs = first.iter().flat_map(|a| second.iter().map(move |b| (a, b)));
        !first.is_empty()
            && !second.is_empty()
            && pairs.all(|(a, b)| a.1 == b.1 && self.are_same(a.0, b.0, MAX_DEPTH))
    }

    /// Where the values differ that an idle lane comes out with, and their uses. `None` if what it
    /// does differs.
    fn differences(&mut self, uses: &Uses, active: Value) -> Option<(Vec<Doubt>, Vec<Use>)> {
        if let Some(header) = self.ways[0].repeats {
            self.ways[0].effects.is_empty().then_some(())?;
            let (mut doubts, mut places) = self.after_another_iteration(uses, header)?;
            self.at_other_exits(uses, active, &mut doubts, &mut places);
            return Some((doubts, places));
        }
        // A compiler may have copied the code after the branch into both ways.
        let [first, second] = [0, 1].map(|side| self.ways[side].effects.clone());
        let are_same = |(&a, &b): (&Inst, &Inst)| self.have_same_operands(a, b, MAX_DEPTH);
        (first.len() == second.len() && first.iter().zip(&second).all(are_same)).then_some(())?;
        let (function, mut doubts, mut places) =
            (&*self.ways[0].editor.function, Vec::new(), Vec::new());
        for (through, merge) in self.ways[0].exits.clone() {
            let past: Vec<Incoming> =
                self.ways[1].exits.iter().filter(|it| it.1 == merge).map(|it| it.0).collect();
            for (index, &param) in
                function.blocks[merge].params.iter().enumerate().filter(|_| !past.is_empty())
            {
                let passed = |edge: &Incoming| edge.args(function)[index];
                if !past.iter().any(|edge| self.are_same(passed(&through), passed(edge), MAX_DEPTH))
                {
                    doubts
                        .extend(past.iter().map(|&edge| Doubt::PassedAnswer(edge, index, active)));
                    places.extend(uses.of(param));
                }
            }
        }
        Some((doubts, places))
    }

    /// The same, for a lane that has left a loop which the wave goes round again.
    fn after_another_iteration(
        &mut self,
        uses: &Uses,
        header: Block,
    ) -> Option<(Vec<Doubt>, Vec<Use>)> {
        let editor = self.ways[0].editor;
        let (function, mut doubts, mut places) = (&*editor.function, Vec::new(), Vec::new());
        let is_outside = |block| !editor.cfg.loops().contains(header, block);
        for block in self.ways[0].order.clone() {
            for value in function.values_in(block) {
                for &place in uses.of(value) {
                    let merge = if let Use::Argument(_, param) = place {
                        editor.merge_block(param)
                    } else {
                        None
                    };
                    if !is_outside(merge.unwrap_or(uses.block_of(place)))
                        || self.are_same(value, value, MAX_DEPTH)
                    {
                        continue;
                    }
                    places.push(place);
                    match (place, merge) {
                        (Use::Operand(inst, index), _) => doubts.push(Doubt::Operand(inst, index)),
                        (Use::Argument(from, param), Some(merge)) => {
                            let index =
                                function.blocks[merge].params.iter().position(|&it| it == param)?;
                            let edges =
                                editor.cfg.incoming(merge).iter().filter(|edge| edge.from == from);
                            doubts.extend(edges.map(|&edge| Doubt::Passed(edge, index)));
                        }
                        // A branch sees it, if the lane gets there.
                        _ if matches!(
                            function.blocks[uses.block_of(place)].exit,
                            Exit::Branch(..)
                        ) =>
                        {
                            return None;
                        }
                        _ => {}
                    }
                }
            }
        }
        Some((doubts, places))
    }

    /// Adds what differs if the wave leaves the loop by another edge on its way round.
    fn at_other_exits(
        &mut self,
        uses: &Uses,
        active: Value,
        doubts: &mut Vec<Doubt>,
        places: &mut Vec<Use>,
    ) {
        let function = &*self.ways[0].editor.function;
        for (through, merge) in self.ways[0].exits.clone() {
            let skip = self.ways[1].exits[0].0;
            for (index, &param) in function.blocks[merge].params.iter().enumerate() {
                let [new, old] = [through, skip].map(|edge| edge.args(function)[index]);
                let seen =
                    [self.ways[0].see_in(through.from, new, false), self.ways[1].see(old, true)];
                if !self.are_seen_alike(seen, MAX_DEPTH) {
                    doubts.push(Doubt::PassedAnswer(skip, index, active));
                    places.extend(uses.of(param));
                }
            }
        }
    }

    fn are_same(&mut self, first: Value, second: Value, depth: u32) -> bool {
        let is_loop = self.ways[0].repeats.is_some();
        let seen = [self.ways[0].see(first, false), self.ways[1].see(second, is_loop)];
        self.are_seen_alike(seen, depth)
    }

    fn are_seen_alike(&mut self, seen: [Seen; 2], depth: u32) -> bool {
        let (editor, is_loop) = (self.ways[0].editor, self.ways[0].repeats.is_some());
        let [Some(a), Some(b)] = seen.map(|it| match it {
            Seen::Old(value) | Seen::New(value) => Some(value),
            Seen::Truth(_) => None,
        }) else {
            return seen[0] == seen[1]
                || seen.iter().any(
                    |&it| matches!(it, Seen::Old(value) if editor.function.is_undefined(value)),
                );
        };
        if a == b && (!is_loop || seen[0] == seen[1])
            || [a, b].iter().any(|&it| editor.function.is_undefined(it))
        {
            return true;
        } else if let Some(&known) = self.known.get(&seen) {
            return known;
        }
        let are_same = match [a, b].map(|it| editor.function.def(it)) {
            [Def::Result(first, i), Def::Result(second, j)]
                if i == j
                    && depth > 0
                    && (!is_loop || editor.function.insts[first].op.is_pure()) =>
            {
                self.have_same_operands(first, second, depth - 1)
            }
            _ => false,
        };
        self.known.insert(seen, are_same);
        are_same
    }

    fn have_same_operands(&mut self, first: Inst, second: Inst, depth: u32) -> bool {
        let function = &*self.ways[0].editor.function;
        let (a, b) = (&function.insts[first], &function.insts[second]);
        a.op == b.op
            && a.args.len() == b.args.len()
            && a.args.iter().zip(&b.args).all(|(&a, &b)| self.are_same(a, b, depth))
    }
}
