//! Small rewrites of one pure op. Each has a name by which it is counted and can be switched off.
//!
//! Rules run one way, toward simpler code. An op's operands are already in their simplest form,
//! with any constant of a commutative op on the right.

mod arithmetic;
mod bits;
mod choice;
mod float;
mod idioms;
mod launch;
mod library;
mod promotion;
mod vectors;
mod widths;

use std::sync::LazyLock;

use unkern_ir::{Maker, OPS, Op, Type, Value};

use crate::edit::Editor;
pub(crate) use bits::only;
pub(crate) use launch::rely_on_equal_groups;
pub(crate) use vectors::simplify_vector_op;
pub(crate) use widths::is_sign_of;

/// An op with its result type and first three operands.
#[derive(Clone, Copy)]
pub(crate) struct Node {
    pub op: Op,
    pub ty: Type,
    pub a: Value,
    pub b: Value,
    pub c: Value,
    count: usize,
}

impl Node {
    /// `filler` stands for the operands that the op does not have.
    #[inline]
    pub fn new(op: Op, ty: Type, args: &[Value], filler: Value) -> Self {
        let arg = |index: usize| args.get(index).copied().unwrap_or(filler);
        Self { op, ty, a: arg(0), b: arg(1), c: arg(2), count: args.len() }
    }

    /// The first two operands in both orders.
    #[inline]
    pub fn both_ways(self) -> [(Value, Value); 2] {
        [(self.a, self.b), (self.b, self.a)]
    }

    /// Builds the same op on other operands.
    pub fn with(self, editor: &mut Editor, a: Value, b: Value) -> Value {
        editor.make(self.op, self.ty, &[a, b, self.c][..self.count])
    }
}

type Rewrite = fn(&mut Editor, Node) -> Option<Value>;

pub(crate) struct Rule {
    pub name: &'static str,
    /// The names of the ops that it is tried on, with spaces between. After ` of ` may come what one
    /// of the first two operands has to be: the result of some ops, `constant` or `undefined`.
    ops: &'static str,
    rewrite: Rewrite,
}

const fn rule(name: &'static str, ops: &'static str, rewrite: Rewrite) -> Rule {
    Rule { name, ops, rewrite }
}

const FAMILIES: [&[Rule]; 9] = [
    arithmetic::RULES,
    bits::RULES,
    widths::RULES,
    choice::RULES,
    float::RULES,
    promotion::RULES,
    idioms::RULES,
    launch::RULES,
    library::RULES,
];

pub(crate) fn all() -> impl Iterator<Item = &'static Rule> {
    FAMILIES.into_iter().flatten()
}

/// The rewrites of more than one op, which are switched off and counted as rules are.
pub(crate) const LARGER: [&str; 14] = [
    "fold_division",
    "fold_function",
    "restore_loops",
    "chain_cases",
    "merge_vectors",
    "fold_wide",
    "drop_unrolled_loop",
    "roll_up_steps",
    "split_arrays",
    "compute_lanewise",
    "share_branches",
    "outline_bodies",
    "keep_tiles",
    "roll_up_tiles",
];
pub(crate) const FOLD_DIVISION: Named = Named(0);
pub(crate) const FOLD_FUNCTION: Named = Named(1);
pub(crate) const RESTORE_LOOPS: Named = Named(2);
pub(crate) const CHAIN_CASES: Named = Named(3);
pub(crate) const MERGE_VECTORS: Named = Named(4);
pub(crate) const FOLD_WIDE: Named = Named(5);
pub(crate) const DROP_UNROLLED_LOOP: Named = Named(6);
pub(crate) const ROLL_UP_STEPS: Named = Named(7);
pub(crate) const SPLIT_ARRAYS: Named = Named(8);
pub(crate) const COMPUTE_LANEWISE: Named = Named(9);
pub(crate) const SHARE_BRANCHES: Named = Named(10);
pub(crate) const OUTLINE_BODIES: Named = Named(11);
pub(crate) const KEEP_TILES: Named = Named(12);
pub(crate) const ROLL_UP_TILES: Named = Named(13);

#[derive(Clone, Copy)]
pub(crate) struct Named(usize);

impl Named {
    pub fn number(self) -> usize {
        FAMILIES.iter().map(|rules| rules.len()).sum::<usize>() + self.0
    }
}

/// The rules of one op.
#[derive(Clone, Default)]
struct Shelf {
    /// Each with its place in [`all`].
    rules: Vec<(usize, Rewrite)>,
    /// For each maker of an operand, a bit for each of those rules that may then apply.
    by_maker: Vec<u32>,
}

fn maker_named(name: &str) -> usize {
    match name {
        "constant" => Maker::CONSTANT.0.into(),
        "undefined" => Maker::UNDEFINED.0.into(),
        _ => OPS.iter().position(|info| info.name == name).expect("a rule names real ops"),
    }
}

static BY_OP: LazyLock<Vec<Shelf>> = LazyLock::new(|| {
    let mut table = vec![Shelf::default(); OPS.len()];
    for (number, rule) in all().enumerate() {
        let (ops, makers) = match rule.ops.split_once(" of ") {
            Some((ops, makers)) => (ops, makers.split(' ').map(maker_named).collect()),
            None => (rule.ops, Vec::from_iter(0..Maker::COUNT)),
        };
        for name in ops.split(' ') {
            let shelf = &mut table[maker_named(name)];
            let bit = 1_u32.checked_shl(shelf.rules.len() as u32).expect("an op has few rules");
            shelf.by_maker.resize(Maker::COUNT, 0);
            makers.iter().for_each(|&maker| shelf.by_maker[maker] |= bit);
            shelf.rules.push((number, rule.rewrite));
        }
    }
    table
});

#[inline]
pub(crate) fn apply(editor: &mut Editor, node: Node) -> Option<Value> {
    if node.ty.is_vector() || editor.ty(node.a).is_vector() {
        return None;
    }
    let shelf = &BY_OP[node.op.index()];
    let fitting = |operand| shelf.by_maker.get(usize::from(editor.function.maker(operand).0));
    let mut left = fitting(node.a)? | fitting(node.b)?;
    while left != 0 {
        let (number, rewrite) = shelf.rules[left.trailing_zeros() as usize];
        if !editor.context.is_off[number]
            && let Some(simpler) = rewrite(editor, node)
        {
            editor.context.hits[number] += 1;
            return Some(simpler);
        }
        left &= left - 1;
    }
    None
}
