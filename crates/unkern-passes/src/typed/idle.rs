//! Runs the short loops that only count on constants, and puts their results in their place.

use rustc_hash::FxHashMap;
use unkern_ir::cfg::{Cfg, Incoming};
use unkern_ir::{Bits, Block, Edge, Exit, Function, Type, Value, eval};

/// The most blocks that are run for one loop.
const MAX_STEPS: usize = 256;

/// What a loop has defined so far: a number, or something that is not known.
type Defined = FxHashMap<Value, Option<Bits>>;

/// Says whether a loop went. Its blocks are left unreachable.
pub(crate) fn skip_idle_loops(function: &mut Function) -> bool {
    let cfg = Cfg::new(function);
    let (loops, mut has_changed) = (cfg.loops(), false);
    // Skipping a loop changes the entries of later ones only, so those come first.
    for &header in cfg.order.iter().rev().filter(|&&block| loops.is_header(block)) {
        let is_inside = |block| loops.contains(header, block);
        let mut entries = cfg.incoming(header).iter().filter(|it| !is_inside(it.from));
        let (Some(&entry), None) = (entries.next(), entries.next()) else { continue };
        let Some((exit, defined)) = run(function, entry, &is_inside) else { continue };
        let is_unknown = |value: Value| defined.get(&value) == Some(&None);
        let needs_unknown = |&block: &Block| {
            let data = &function.blocks[block];
            let operands = data.insts.iter().flat_map(|&it| &function.insts[it].args).copied();
            !is_inside(block) && operands.chain(data.exit.uses()).any(is_unknown)
        };
        if exit.args.iter().any(|&it| is_unknown(it)) || cfg.order.iter().any(needs_unknown) {
            continue;
        }
        *entry.edge_mut(function) = exit;
        let mut numbers: Vec<_> =
            defined.into_iter().filter_map(|it| Some((it.0, it.1?))).collect();
        numbers.sort_unstable();
        let intern = |(value, bits)| (value, function.intern_constant(function.ty(value), bits));
        let constants: FxHashMap<Value, Value> = numbers.into_iter().map(intern).collect();
        function.map_uses(|value| constants.get(&value).copied().unwrap_or(value));
        has_changed = true;
    }
    has_changed
}

/// The edge by which the loop is left, if it has no effect on the way there.
fn run(
    function: &Function,
    entry: Incoming,
    is_inside: &dyn Fn(Block) -> bool,
) -> Option<(Edge, Defined)> {
    let is_whole_number = |ty: &Type| !ty.is_vector() && (ty.is_int() || ty.is_bool());
    let number = |defined: &Defined, value: Value| {
        let bits = defined.get(&value).copied().unwrap_or_else(|| function.as_constant(value));
        bits.filter(|_| is_whole_number(&function.ty(value)))
    };
    let (mut edge, mut defined) =
        (&function.blocks[entry.from].exit.edges()[entry.slot], Defined::default());
    for _ in 0..MAX_STEPS {
        if !is_inside(edge.target) {
            return Some((edge.clone(), defined));
        }
        let block = &function.blocks[edge.target];
        let passed: Vec<_> = edge.args.iter().map(|&it| number(&defined, it)).collect();
        defined.extend(block.params.iter().copied().zip(passed));
        for data in block.insts.iter().map(|&inst| &function.insts[inst]) {
            data.op.is_pure().then_some(())?;
            let types = function.types(&data.results);
            let operands: Option<Vec<_>> =
                data.args.iter().map(|&it| number(&defined, it)).collect();
            let results = operands
                .filter(|_| types.iter().all(is_whole_number))
                .and_then(|it| eval::scalar(data.op, &function.types(&data.args), &types, &it));
            let result = |at: usize| results?.get(at).copied();
            defined.extend(data.results.iter().enumerate().map(|(at, &it)| (it, result(at))));
        }
        edge = match &block.exit {
            Exit::Jump(edge) => edge,
            Exit::Branch(condition, edges) => {
                &edges[usize::from(number(&defined, *condition)? == 0)]
            }
            _ => return None,
        };
    }
    None
}
