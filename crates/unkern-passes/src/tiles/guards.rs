//! Turns a row of like `if`s into ops under guards, so that they stand in one block and can be rolled up.

use unkern_ir::{Block, Build, Edge, Exit, Function, Inst, Op, Value};

use crate::Context;
use crate::edit::Editor;

const LEAST_BRANCHES: usize = 4;

/// A branch around one block.
pub(super) struct Triangle {
    pub block: Block,
    pub guarded: Block,
    pub after: Block,
    pub test: Value,
    /// The value of the test for which the block runs.
    pub truth: bool,
}

impl Triangle {
    /// Its pure ops must be safe to compute in any case.
    pub fn at(editor: &Editor, block: Block) -> Option<Self> {
        let blocks = &editor.function.blocks;
        let Exit::Branch(test, edges) = &blocks[block].exit else { return None };
        let is_division = |&it: &Inst| {
            matches!(editor.function.insts[it].op, Op::Udiv | Op::Urem | Op::Sdiv | Op::Srem)
        };
        [true, false].into_iter().find_map(|truth| {
            let [guarded, after] = [!truth, truth].map(|it| edges[usize::from(it)].target);
            let (inside, rest) = (&blocks[guarded], &blocks[after]);
            let rejoins = match &inside.exit {
                Exit::Jump(edge) => edge.target == after,
                Exit::Return(values) => {
                    values.is_empty() && rest.insts.is_empty() && rest.exit == inside.exit
                }
                _ => false,
            };
            let is_plain = inside.params.is_empty() && !inside.insts.iter().any(is_division);
            (rejoins && is_plain && editor.cfg.incoming(guarded).len() == 1).then_some(Self {
                block,
                guarded,
                after,
                test: *test,
                truth,
            })
        })
    }

    pub fn fixed_ops<'a>(&self, function: &'a Function) -> impl Iterator<Item = Inst> + use<'a> {
        let insts = function.blocks[self.guarded].insts.iter().copied();
        insts.filter(|&it| !function.insts[it].op.is_pure())
    }

    /// Puts `insts` in place of the branch. `merge` gets what each way passed on, the guarded one first.
    pub fn flatten(
        &self,
        editor: &mut Editor,
        insts: Vec<Inst>,
        mut merge: impl FnMut(&mut Editor, Value, Value) -> Value,
    ) {
        let blocks = &mut editor.function.blocks;
        blocks[self.block].insts.extend(insts);
        let skipped = blocks[self.block].exit.edges()[usize::from(self.truth)].args.clone();
        let inside = std::mem::take(&mut blocks[self.guarded]).exit;
        let passed = inside.edges().first().map_or(&skipped, |it| &it.args);
        let args = passed.iter().zip(&skipped).map(|(&yes, &no)| merge(editor, yes, no)).collect();
        editor.set_exit(self.block, Exit::Jump(Edge { target: self.after, args }));
    }
}

/// The branches that are worth it: those around the same accesses as the ones before and after them.
/// Among matrix products any is, as it would cut their tiles.
pub(super) fn rows_of_branches(editor: &Editor) -> Vec<Triangle> {
    let accesses = |triangle: &Triangle| {
        let data = triangle.fixed_ops(editor.function).map(|it| &editor.function.insts[it]);
        let plain = |data: &unkern_ir::InstData| {
            matches!(
                data.op,
                Op::Load { volatile: false } | Op::Store { volatile: false } | Op::Atomic { .. }
            )
            .then_some(data.op)
            .filter(|op| op.guard_index().is_some_and(|it| editor.is(data.args[it], 1)))
        };
        data.map(plain).collect::<Option<Vec<_>>>().filter(|it| !it.is_empty())
    };
    let all = editor.cfg.order.iter().filter_map(|&it| Triangle::at(editor, it));
    let all = Vec::from_iter(all.filter_map(|it| Some((accesses(&it)?, it))));
    if all.len() >= LEAST_BRANCHES && !editor.insts_of(Op::is_matrix_product).is_empty() {
        return all.into_iter().map(|it| it.1).collect();
    }
    let follows = |a: &(Vec<Op>, Triangle), b: &(Vec<Op>, Triangle)| {
        a.0 == b.0 && a.1.after == b.1.block && editor.cfg.incoming(b.1.block).len() == 2
    };
    let is_long =
        all.chunk_by(follows).flat_map(|row| vec![row.len() >= LEAST_BRANCHES; row.len()]);
    Vec::from_iter(is_long).into_iter().zip(all).filter(|it| it.0).map(|it| it.1.1).collect()
}

pub(super) fn flatten_branches(
    function: &mut Function,
    context: &mut Context,
    triangles: &[Triangle],
) {
    let mut editor = Editor::new(function, context);
    for triangle in triangles {
        let guard = if triangle.truth { triangle.test } else { editor.not(triangle.test) };
        let insts = Vec::from_iter(triangle.fixed_ops(editor.function));
        for &inst in &insts {
            let index = editor.visit(inst).0.guard_index().expect("an access has a guard");
            editor.set_arg(inst, index, guard);
        }
        triangle.flatten(&mut editor, insts, |editor, yes, no| editor.select(guard, yes, no));
    }
    editor.finish();
}
