//! Moves a loop's test from its end to its top, where that test is known to hold on the way in.

use cranelift_entity::EntitySet;
use rustc_hash::FxHashMap;
use unkern_ir::{Bits, Block, Build, Edge, Emit, Exit, Function, Op, Value};

use super::{LoopInfo, SimpleLoop};
use crate::Context;
use crate::edit::{Definition, Editor, repair};

pub(crate) fn test_at_top(function: &mut Function, context: &mut Context) {
    let mut editor = Editor::new(function, context);
    let info = LoopInfo::new(&editor);
    let (mut definitions, mut changed): (Vec<Definition>, Vec<Block>) = (Vec::new(), Vec::new());
    let mut escaping = None;
    for simple in info.simple_loops.iter().rev() {
        // The analysis knows nothing of the blocks that are added, so only loops apart from each
        // other are changed at once.
        let is_near = |&other: &Block| {
            info.loops().contains(simple.header, other)
                || other == simple.entry.from
                || editor
                    .cfg
                    .incoming(other)
                    .iter()
                    .any(|edge| info.loops().contains(simple.header, edge.from))
        };
        if !changed.iter().any(is_near)
            && let Some(test) = provable_test(&mut editor, &info, simple)
        {
            let escaping = escaping.get_or_insert_with(|| used_after_loops(&editor, &info));
            let first = definitions.len();
            move_test(&mut editor, &info, simple, &test, &mut definitions);
            definitions.extract_if(first.., |it| !escaping.contains(it.original)).for_each(drop);
            editor.context.count(crate::rules::RESTORE_LOOPS);
            changed.push(simple.header);
        }
    }
    if !changed.is_empty() {
        repair(function, context, &definitions);
    }
}

/// The values of a loop that code after it needs. Only those have to be found again.
fn used_after_loops(editor: &Editor, info: &LoopInfo) -> EntitySet<Value> {
    let (function, loops, mut work) = (&*editor.function, info.loops(), Vec::new());
    for &block in &editor.cfg.order {
        let mut note = |value: Value, user: Block| {
            let home = info.earliest(value);
            if home != user && loops.innermost(home).is_some_and(|it| !loops.contains(it, user)) {
                work.push(value);
            }
        };
        let data = &function.blocks[block];
        let args = data.insts.iter().flat_map(|&inst| &function.insts[inst].args);
        args.chain(data.exit.operands()).for_each(|&value| note(value, block));
        for edge in data.exit.edges() {
            edge.args
                .iter()
                .for_each(|&value| [block, edge.target].into_iter().for_each(|it| note(value, it)));
        }
    }
    let mut found = EntitySet::with_capacity(function.value_count());
    while let Some(value) = work.pop() {
        let pure = function.pure_inst_of(value);
        if let (true, Some(inst)) = (found.insert(value), pure) {
            work.extend(&function.insts[inst].args);
        }
    }
    found
}

/// The condition under which a loop goes on, in terms of the values for its next iteration.
enum Test {
    AsWritten { condition: Value, stays_if: bool },
    Compared { op: Op, next: Value, bound: Value, stays_if: bool },
}

impl Test {
    /// Builds the test with other values in place of the next ones.
    fn on(
        &self,
        editor: &mut Editor,
        info: &LoopInfo,
        header: Block,
        values: impl Iterator<Item = (Value, Value)>,
    ) -> Option<Value> {
        let mut known: FxHashMap<Value, Value> =
            values.filter(|pair| !info.is_invariant(header, pair.0)).collect();
        let (holds, stays_if) = match *self {
            Self::AsWritten { condition, stays_if } => {
                (info.substituted(editor, header, condition, &mut known)?, stays_if)
            }
            Self::Compared { op, next, bound, stays_if } => {
                (editor.make(op, unkern_ir::Type::BOOL, &[*known.get(&next)?, bound]), stays_if)
            }
        };
        Some(if stays_if { holds } else { editor.not(holds) })
    }
}

/// The ways to say a loop's test. Each equals the written one if it held on all iterations before.
fn readings(
    editor: &mut Editor,
    info: &LoopInfo,
    simple: &SimpleLoop,
    condition: Value,
    stays_if: bool,
) -> Vec<Test> {
    let mut tests = Vec::new();
    for (test, &variable) in editor.node(condition).into_iter().cycle().zip(&simple.variables) {
        let (next, ty) = (variable.next, editor.ty(variable.value));
        let step = info
            .step(editor, simple.header, variable)
            .and_then(|step| editor.bits(step).filter(|_| ty.is_int()))
            .map(|bits| ty.signed(bits));
        let other = test
            .both_ways()
            .into_iter()
            .find(|pair| pair.0 == next && info.is_invariant(simple.header, pair.1));
        match (
            test.op,
            step,
            other,
            editor.bits(test.b).filter(|_| test.a == variable.value && !stays_if),
        ) {
            // Steps of one from below a bound meet it before they pass it.
            (Op::Eq, Some(1), Some((_, bound)), _) if !stays_if => {
                tests.extend([Op::Slt, Op::Ult].map(|op| Test::Compared {
                    op,
                    next,
                    bound,
                    stays_if: true,
                }));
            }
            // So do longer steps, if they divide the way there.
            (Op::Eq, Some(step @ 2..), Some((_, bound)), _)
                if !stays_if && editor.is(variable.first, 0) =>
            {
                let is_met = editor.bits(bound).map_or(
                    (step as Bits).is_power_of_two()
                        && editor.possible(bound).is_multiple_of(step as Bits),
                    |bound| bound % step as Bits == 0,
                );
                tests.extend(is_met.then_some(Test::Compared {
                    op: Op::Ult,
                    next,
                    bound,
                    stays_if: true,
                }));
            }
            // The test may be on the value from before the step.
            (Op::Slt | Op::Ult, Some(-1), _, Some(bound @ 2..)) if bound < ty.sign_bit() => {
                tests.push(Test::Compared {
                    op: test.op,
                    next,
                    bound: editor.constant(ty, bound - 1),
                    stays_if,
                });
            }
            (Op::Ult, _, _, Some(bound))
                if editor.by_constant(Op::Lshr, next).is_some_and(|(x, count)| {
                    x == variable.value && bound == 1 << (count % 64)
                }) =>
            {
                tests.push(Test::Compared {
                    op: Op::Eq,
                    next,
                    bound: editor.constant(ty, 0),
                    stays_if,
                });
            }
            _ => {}
        }
    }
    tests.push(Test::AsWritten { condition, stays_if });
    tests
}

fn provable_test(editor: &mut Editor, info: &LoopInfo, simple: &SimpleLoop) -> Option<Test> {
    let Exit::Branch(condition, edges) = &editor.function.blocks[simple.latch.from].exit else {
        return None;
    };
    if info.loops().contains(simple.header, edges[1 - simple.latch.slot].target)
        || info.loops().innermost(simple.latch.from) != Some(simple.header)
    {
        return None;
    }
    readings(editor, info, simple, *condition, simple.latch.slot == 0).into_iter().find(|test| {
        let firsts = simple.variables.iter().map(|variable| (variable.next, variable.first));
        test.on(editor, info, simple.header, firsts)
            .is_some_and(|holds| is_known(editor, simple, holds))
    })
}

/// Whether two conditions are the same. A compiler tests `n > 1` where the source had `n / 2 > 0`.
pub(super) fn are_alike(editor: &Editor, a: Value, b: Value) -> bool {
    let as_bound = |test| {
        let (x, count) = editor
            .by_constant(Op::Eq, test)
            .filter(|found| found.1 == 0)
            .and_then(|(moved, _)| editor.by_constant(Op::Lshr, moved))?;
        Some((x, 1 << (count % 64)))
    };
    a == b || as_bound(a).is_some_and(|bound| editor.by_constant(Op::Ult, b) == Some(bound))
}

/// Whether a branch on the way into a loop has shown a condition to hold.
fn is_known(editor: &Editor, simple: &SimpleLoop, condition: Value) -> bool {
    let (wanted, slot) =
        editor.unary(Op::Not, condition).map_or((condition, 0), |opposite| (opposite, 1));
    let above = std::iter::successors(Some(simple.entry.from), |&block| {
        editor.cfg.immediate_dominator(block)
    })
    .take(32);
    let only_edges =
        above.filter_map(
            |block| if let [edge] = editor.cfg.incoming(block) { Some(*edge) } else { None },
        );
    editor.is(condition, 1)
        || std::iter::once(simple.entry).chain(only_edges).any(|edge| {
            let Exit::Branch(tested, _) = editor.function.blocks[edge.from].exit else {
                return false;
            };
            let both = editor
                .binary(if slot == 0 { Op::And } else { Op::Or }, tested)
                .map_or([tested; 2], <[Value; 2]>::from);
            edge.slot == slot
                && both.into_iter().chain([tested]).any(|part| are_alike(editor, wanted, part))
        })
}

fn move_test(
    editor: &mut Editor,
    info: &LoopInfo,
    simple: &SimpleLoop,
    test: &Test,
    definitions: &mut Vec<Definition>,
) {
    let [before, top, after] = [(); 3].map(|()| editor.function.add_block());
    let params: Vec<Value> = simple
        .variables
        .iter()
        .map(|variable| editor.function.add_param(top, editor.function.ty(variable.value)))
        .collect();
    let nexts =
        || simple.variables.iter().map(|variable| variable.next).zip(params.iter().copied());
    let stays =
        test.on(editor, info, simple.header, nexts()).expect("it was built for the first values");

    // After the loop, a value of its last iteration is a parameter of the new top where one has it.
    let function = &mut *editor.function;
    let mut computed: Vec<Value> = Vec::new();
    for data in editor.cfg.loop_blocks(simple.header).map(|block| &function.blocks[block]) {
        let effects =
            data.insts.iter().map(|&inst| &function.insts[inst]).filter(|inst| !inst.op.is_pure());
        computed.extend(data.params.iter().chain(effects.flat_map(|inst| &inst.results)));
    }
    for original in computed {
        definitions.push(Definition {
            block: info.home(function, original),
            original,
            value: original,
        });
        definitions.push(Definition {
            block: before,
            original,
            value: function.intern_undefined(function.ty(original)),
        });
    }
    for (original, value) in nexts().filter(|pair| !info.is_invariant(simple.header, pair.0)) {
        definitions.push(Definition {
            block: info.home(function, original),
            original,
            value: original,
        });
        definitions.push(Definition { block: after, original, value });
    }

    let mut edges = function.blocks[simple.latch.from].exit.edges().to_vec();
    let (again, leave) = (edges.remove(simple.latch.slot), edges.remove(0));
    let enter = std::mem::replace(simple.entry.edge_mut(function), Edge::to(before));
    function.blocks[before].exit = Exit::Jump(Edge { target: top, ..enter });
    function.blocks[simple.latch.from].exit = Exit::Jump(Edge { target: top, ..again });
    function.blocks[top].exit = Exit::Branch(
        stays,
        [Edge { target: simple.header, args: params.clone() }, Edge::to(after)],
    );
    function.blocks[top].exit_origin = function.blocks[simple.latch.from].exit_origin;
    function.blocks[after].exit = Exit::Jump(leave);
}
