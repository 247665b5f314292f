//! Takes the view of one work-item.
//!
//! "Is any lane active" becomes "is this lane active", unless an idle lane could tell the difference.
//! Whatever really depends on other lanes stays, with the execution bit that it ran under.

use cranelift_entity::{EntityRef, SecondaryMap};
use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::{Block, Build, Def, Emit, Function, Inst, Op, Origin, Requirement, Type, Value};

use super::masks::Masks;
use super::voters;
use super::votes::{self, Test};
use crate::Context;
use crate::analysis::divergence::Among;
use crate::analysis::facts::is_logic;
use crate::edit::Editor;

/// How many ops deep the condition of a vote is taken apart.
const MAX_LOGIC_DEPTH: u32 = 6;

pub(crate) fn take_thread_view(function: &mut Function, context: &mut Context) {
    let uses = context.uses(function);
    let mut editor = Editor::new(function, context);
    let (tests, readings) = (tests_of_exec(&mut editor), readings(&mut editor));
    let (mut heard, mut has_votes) = (FxHashSet::default(), false);
    // Each vote brings idle lanes to further tests and readings.
    let view = loop {
        let (count, editor) = (heard.len(), Editor::new(function, context));
        let doubts = votes::find_doubts(&editor, &uses, &heard, [&tests, &readings], has_votes);
        let view = votes::settle_doubts(function, context, doubts, &mut heard);
        has_votes = tests.iter().any(|it| heard.contains(&it.value));
        if !has_votes || heard.len() == count {
            break view;
        }
        heard.extend(voters::around_votes(&Editor::new(function, context), &uses, &tests, &heard));
    };
    match view {
        Some(view) => *function = view,
        None => take_view(function, context, &heard),
    }
}

/// The scalars that are made of what the active lanes hold.
fn readings(editor: &mut Editor) -> Vec<Test> {
    let mut readings = Vec::new();
    for (_, inst) in editor.insts_of(|op| matches!(op, Op::Ballot | Op::ReadFirstLane)) {
        let (op, args) = editor.visit(inst);
        let active = if op == Op::Ballot { guarded(editor, args[0]).0 } else { args[1] };
        readings.push(Test { value: editor.result(inst), active, is_negated: false });
    }
    readings
}

fn tests_of_exec(editor: &mut Editor) -> Vec<Test> {
    let mut tests = Vec::new();
    for (_, inst) in editor.insts_of(|op| matches!(op, Op::AnyLane | Op::Eq)) {
        let ((op, args), value) = (editor.visit(inst), editor.result(inst));
        if op == Op::AnyLane {
            tests.push(Test { value, active: args[0], is_negated: false });
        } else if editor.is(args[1], 0) {
            for (_, balloted, _) in ballots_in(editor, args[0]) {
                tests.push(Test { value, active: guarded(editor, balloted).0, is_negated: true });
            }
        }
    }
    tests
}

/// The ballots of all lanes that a mask is, or is the `and` of, each with what it ballots and the other factor.
pub(super) fn ballots_in(editor: &Editor, mask: Value) -> Vec<(Inst, Value, Option<Value>)> {
    let factors = match editor.binary(Op::And, mask) {
        Some((a, b)) => vec![(a, Some(b)), (b, Some(a))],
        None => vec![(mask, None)],
    };
    let ballots = factors.into_iter().filter_map(|(mask, rest)| {
        let balloted = editor.by_constant(Op::Ballot, mask).filter(|found| found.1 == 1)?.0;
        Some((editor.function.inst_of(mask)?, balloted, rest))
    });
    ballots.collect()
}

/// Idle lanes learn the answers and readings that are `heard`.
pub(super) fn take_view(function: &mut Function, context: &mut Context, heard: &FxHashSet<Value>) {
    let mut editor = Editor::new(function, context);
    let mut votes = votes(&mut editor, heard);
    let mut of_all_lanes = FxHashSet::default();
    let is_of_wave = |op: Op| op.is_convergent() || matches!(op, Op::Live | Op::Masked);
    editor.retain_among(is_of_wave, |editor, _, inst| {
        let (op, args) = editor.visit(inst);
        if matches!(op, Op::Ballot) {
            votes.remove(&inst).into_iter().flatten().for_each(|vote| vote.cast(editor));
        }
        let plain = match op {
            Op::AnyLane if heard.contains(&editor.result(inst)) => someone(editor, args[0]),
            Op::AnyLane => args[0],
            Op::Live => editor.boolean(true),
            Op::Masked => editor.select(args[0], args[1], args[2]),
            Op::Ballot if editor.is(args[1], 1) => {
                let (active, condition) = guarded(editor, args[0]);
                let ty = editor.ty(editor.result(inst));
                if heard.contains(&editor.result(inst)) {
                    let bit = editor.and(active, condition);
                    editor.ballot(ty, bit)
                } else {
                    editor.ballot_with(ty, condition, active)
                }
            }
            Op::ReadFirstLane if heard.contains(&editor.result(inst)) && !editor.is(args[1], 1) => {
                let size = editor.function.wave_size.unwrap_or(64);
                let lanes = editor.ballot(Type::integer(size), args[1]);
                let (below, last) = (editor.ctz(lanes), editor.word(size - 1));
                let below = editor.resize(Type::I32, below);
                let first = editor.and(below, last);
                editor.read_lane(args[0], first)
            }
            _ => {
                if op.is_convergent()
                    && op.guard_index().is_some_and(|index| editor.is(args[index], 1))
                {
                    of_all_lanes.insert((op, editor.origin));
                }
                return true;
            }
        };
        editor.replace(editor.result(inst), plain);
        false
    });
    crate::memory::tables::resolve_table_loads(&mut editor, false);
    editor.finish();
    if !of_all_lanes.is_empty() {
        check_all_lanes_come(function, context, &of_all_lanes);
    }
}

/// Where code has switched all lanes on, an op needs a work-item in each of them. The ops are
/// known by their kinds and origins, which outlast the view.
fn check_all_lanes_come(
    function: &mut Function,
    context: &mut Context,
    ops: &FxHashSet<(Op, Origin)>,
) {
    let divergence = context.divergence(function, Among::Wave);
    let placed = function.placed().map(|(block, inst)| (block, &function.insts[inst]));
    let (mut is_relied_on, mut missed) = (false, Vec::new());
    for (block, data) in placed.filter(|(_, data)| ops.contains(&(data.op, data.origin))) {
        match function.is_launched() && divergence.is_reached_by_all(block) {
            true => is_relied_on = true,
            false => missed.push(data.op.name()),
        }
    }
    missed.iter().for_each(|name| function.add_gap(format!("`{name}` also runs in idle lanes")));
    if is_relied_on {
        function.require(Requirement::FullWaves);
    }
}

/// Whether any of the lanes that get here has this bit.
fn someone(editor: &mut Editor, bit: Value) -> Value {
    let ty = Type::integer(editor.function.wave_size.unwrap_or(64));
    let (voters, none) = (editor.ballot(ty, bit), editor.constant(ty, 0));
    editor.ne(voters, none)
}

/// The execution bit and the condition of a balloted value. Reading `exec` has no condition.
pub(super) fn guarded(editor: &mut Editor, balloted: Value) -> (Value, Value) {
    match editor.choice(balloted) {
        Some(node) if node.op == Op::Masked && editor.is(node.c, 0) => (node.a, node.b),
        _ => (balloted, editor.boolean(true)),
    }
}

/// A test whether a mask is empty. It is how a wave branches on a condition that all its lanes
/// share, and also how it takes a true vote. Both become a ballot of the condition among the
/// active lanes, which is folded once the condition is shown to be uniform.
struct Vote {
    is_empty: Value,
    mask: Value,
    active: Value,
    condition: Value,
    /// Whether idle lanes learn the answer too.
    is_heard_by_all: bool,
    /// Whether the active lanes are known to agree.
    is_uniform: bool,
}

impl Vote {
    fn cast(self, editor: &mut Editor) {
        let is_any = if self.is_heard_by_all {
            let bit = editor.and(self.active, self.condition);
            someone(editor, bit)
        } else if self.is_uniform {
            editor.and(self.active, self.condition)
        } else {
            let ty = editor.ty(self.mask);
            let (voters, none) =
                (editor.ballot_with(ty, self.condition, self.active), editor.constant(ty, 0));
            let someone = editor.ne(voters, none);
            editor.and(self.active, someone)
        };
        let is_empty = editor.not(is_any);
        editor.replace(self.is_empty, is_empty);
    }
}

/// The votes, each under the ballot at whose place it is taken.
fn votes(editor: &mut Editor, heard: &FxHashSet<Value>) -> FxHashMap<Inst, Vec<Vote>> {
    let (insts, known) = (editor.insts(), editor.function.value_count());
    let mut places: SecondaryMap<Inst, Option<(usize, Block)>> = editor.function.per_inst();
    insts
        .iter()
        .enumerate()
        .for_each(|(index, &(block, inst))| places[inst] = Some((index, block)));
    let (mut masks, mut votes) = (Masks::default(), FxHashMap::<Inst, Vec<Vote>>::default());
    let mut tests = editor.insts_of(|op| matches!(op, Op::Eq));
    tests.retain(|it| {
        let args = &editor.function.insts[it.1].args;
        editor.is(args[1], 0) && !ballots_in(editor, args[0]).is_empty()
    });
    // The thread view may hide that a loop's counter is a scalar, as lanes leave it at different times.
    let is_in_loop = tests.iter().any(|it| editor.cfg.loops().depth(it.0) > 0);
    let divergence = is_in_loop.then(|| editor.context.divergence(editor.function, Among::Wave));
    let is_scalar =
        |it: Value| it.index() < known && divergence.as_ref().is_some_and(|all| all.is_uniform(it));
    for (_, inst) in tests {
        let (_, args) = editor.visit(inst);
        let ballots = ballots_in(editor, args[0]).into_iter();
        let Some((ballot, balloted, rest)) = ballots.max_by_key(|found| places[found.0]) else {
            continue;
        };
        let (active, mut condition) = guarded(editor, balloted);
        if let Some(rest) = rest {
            let bit = masks.bit(editor, rest);
            condition = editor.and(condition, bit);
        }
        if is_ready(editor, &places, condition, ballot) {
            let is_heard_by_all = heard.contains(&editor.result(inst));
            let is_uniform = agree(editor, condition, active, &is_scalar, MAX_LOGIC_DEPTH);
            votes.entry(ballot).or_default().push(Vote {
                is_empty: editor.result(inst),
                mask: args[0],
                active,
                condition,
                is_heard_by_all,
                is_uniform,
            });
        }
    }
    votes
}

/// Whether the `active` lanes of the wave form agree on a bit.
fn agree(
    editor: &Editor,
    bit: Value,
    active: Value,
    is_scalar: &impl Fn(Value) -> bool,
    depth: u32,
) -> bool {
    let holds = |part| agree(editor, part, active, is_scalar, depth - 1);
    match editor.function.producer(bit).filter(|it| is_logic(it.0) && depth > 0) {
        _ if editor.bits(bit).is_some() || is_scalar(bit) => true,
        Some((Op::Masked, &[outer, own, _])) => {
            holds(own) && voters::implies(editor, active, outer)
        }
        Some((_, parts)) => parts.iter().copied().all(holds),
        None => false,
    }
}

/// Whether a value can be computed before an instruction.
fn is_ready(
    editor: &Editor,
    places: &SecondaryMap<Inst, Option<(usize, Block)>>,
    value: Value,
    before: Inst,
) -> bool {
    let Some((limit, block)) = places[before] else { return false };
    let (mut seen, mut work) = (FxHashSet::default(), vec![value]);
    while let Some(value) = work.pop() {
        match editor.function.def(value) {
            Def::Parameter(owner) if !editor.cfg.dominates(owner, block) => return false,
            Def::Result(inst, _) if seen.insert(inst) => match places[inst] {
                Some((index, owner)) if index < limit && editor.cfg.dominates(owner, block) => {}
                _ if editor.function.insts[inst].op.is_pure() => {
                    work.extend(&editor.function.insts[inst].args)
                }
                _ => return false,
            },
            _ => {}
        }
    }
    true
}
