//! Follows values back to where they come from, in a function whose frame is still memory.

use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashMap;
use unkern_ir::cfg::{Cfg, reverse_postorder};
use unkern_ir::ssa::retain_params;
use unkern_ir::{Function, InstData, Op, Value, Values};

use super::{Places, callee, rewrite};

/// Some values, and all that they come from: through edges, and through what `inputs` gives for an instruction.
pub(super) fn sources(
    function: &Function,
    mut work: Vec<Value>,
    inputs: impl Fn(&InstData) -> Values,
) -> EntitySet<Value> {
    let mut passed = SecondaryMap::<Value, Values>::new();
    for block in reverse_postorder(function) {
        for edge in function.blocks[block].exit.edges() {
            let pairs = function.blocks[edge.target].params.iter().zip(&edge.args);
            pairs.for_each(|(&param, &arg)| passed[param].push(arg));
        }
    }
    let mut found = EntitySet::with_capacity(function.value_count());
    while let Some(value) = work.pop() {
        match function.inst_of(value) {
            _ if !found.insert(value) => {}
            Some(inst) => work.extend(inputs(&function.insts[inst])),
            None => work.extend(&passed[value]),
        }
    }
    found
}

/// The same through the instructions that `is_copy` tells, and through the slots of the stack.
pub(super) fn originals(
    function: &Function,
    places: &Places,
    values: Vec<Value>,
    is_copy: impl Fn(&InstData) -> bool,
) -> EntitySet<Value> {
    let word = places.abi.word_bytes();
    let words = |data: &InstData, value: Value| {
        let starts = places[data.args[0]].offset().into_iter();
        let bytes = function.ty(value).bytes() as i32;
        starts.flat_map(move |it| (it & -(word as i32)..it + bytes).step_by(word as usize))
    };
    let mut stored: FxHashMap<i32, Values> = FxHashMap::default();
    for data in function.placed().map(|it| &function.insts[it.1]) {
        if let Op::Store { .. } = data.op {
            words(data, data.args[1])
                .for_each(|it| stored.entry(it).or_default().push(data.args[1]));
        }
    }
    sources(function, values, |data| match data.op {
        Op::Load { .. } => words(data, data.results[0])
            .filter_map(|it| stored.get(&it))
            .flatten()
            .copied()
            .collect(),
        _ if is_copy(data) => data.args.clone(),
        _ => Values::new(),
    })
}

/// Drops what no effect depends on. `is_pure` tells the functions that only compute. Gives the live values.
pub(super) fn drop_dead_code(
    function: &mut Function,
    is_pure: impl Fn(&str) -> bool,
) -> EntitySet<Value> {
    let cfg = Cfg::new(function);
    let is_needed = |function: &Function, data: &InstData| match data.op {
        Op::Load { volatile } => volatile,
        Op::Call if !data.results.is_empty() => !callee(function, data).is_some_and(&is_pure),
        op => !op.is_pure(),
    };
    let mut work = Vec::new();
    for data in cfg.order.iter().map(|&it| &function.blocks[it]) {
        work.extend(data.exit.operands());
        let needed =
            data.insts.iter().map(|&it| &function.insts[it]).filter(|it| is_needed(function, it));
        work.extend(needed.flat_map(|it| &it.args));
    }
    let live = sources(function, work, |data| data.args.clone());
    rewrite(function, |code, inst| {
        let data = &code.function.insts[inst];
        data.results.iter().any(|&it| live.contains(it)) || is_needed(code.function, data)
    });
    retain_params(function, &cfg, |it| live.contains(it));
    live
}
