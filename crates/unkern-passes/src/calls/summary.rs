//! Shows what a callee leaves alone. A caller's view of one work-item is right only if the callee
//! does nothing for a lane that was idle at the call, so that is checked too.

use cranelift_entity::{EntitySet, SecondaryMap};
use unkern_ir::cfg::Cfg;
use unkern_ir::{Appender, Build, Def, Emit, Exit, Function, Op, Type, Value};

use crate::recover::frames::segment::fixed_address;

/// What a lane holds, if it was idle at the call.
#[derive(Clone, Copy, Default, PartialEq)]
enum Held {
    /// Nothing has reached it yet.
    #[default]
    Nothing,
    /// A constant, or one of the function's parameters.
    Fixed(Value),
    Any,
}

impl Held {
    fn meet(self, other: Self) -> Self {
        match (self, other) {
            (Self::Nothing, only) | (only, Self::Nothing) => only,
            _ if self == other => self,
            _ => Self::Any,
        }
    }
}

/// The values that a function returns in one place, on all its ways out.
pub(super) fn returned(function: &Function, at: usize) -> impl Iterator<Item = Value> {
    function.blocks.values().filter_map(move |data| match &data.exit {
        Exit::Return(values) => values.get(at).copied(),
        _ => None,
    })
}

/// For each result of a function in wave form, whether an idle lane gets its `initial` value back.
/// `None` if such a lane may have an effect, other than on the frame.
pub(super) fn kept_in_idle_lanes(function: &mut Function, initial: &[Value]) -> Option<Vec<bool>> {
    let [no, yes] = [0, 1].map(|bit| Held::Fixed(function.intern_constant(Type::BOOL, bit)));
    let (function, cfg) = (&*function, Cfg::new(function));
    let mut held: SecondaryMap<Value, Held> = function.per_value();
    let of = |held: &SecondaryMap<Value, Held>, value| match function.def(value) {
        Def::Constant(_) => Held::Fixed(value),
        Def::Parameter(block) if block == function.entry() => Held::Fixed(value),
        Def::Undefined => Held::Any,
        _ => held[value],
    };
    let mut changed = true;
    while std::mem::take(&mut changed) {
        unkern_ir::work::spend(function.value_count() / 8);
        for &block in &cfg.order {
            let mut learn = |held: &mut SecondaryMap<Value, Held>, value, found| {
                let new = held[value].meet(found);
                changed |= std::mem::replace(&mut held[value], new) != new;
            };
            for (index, &param) in function.blocks[block].params.iter().enumerate() {
                for edge in cfg.incoming(block) {
                    let found = of(&held, edge.args(function)[index]);
                    learn(&mut held, param, found);
                }
            }
            for data in function.blocks[block].insts.iter().map(|&inst| &function.insts[inst]) {
                let arg = |index: usize| of(&held, data.args[index]);
                let found = match data.op {
                    Op::Live => no,
                    Op::And | Op::Or | Op::Xor => match (data.op, [arg(0), arg(1)]) {
                        (Op::And, both) if both.contains(&no) => no,
                        (Op::Or, both) if both.contains(&yes) => yes,
                        (_, [zero, other] | [other, zero]) if zero == no => other,
                        _ => Held::Any,
                    },
                    Op::Not if arg(0) == no => yes,
                    Op::Not if arg(0) == yes => no,
                    Op::Select | Op::Masked if arg(0) == yes => arg(1),
                    Op::Select | Op::Masked if arg(0) == no => arg(2),
                    Op::Select | Op::Masked => arg(1).meet(arg(2)),
                    _ => Held::Any,
                };
                data.results.iter().for_each(|&result| learn(&mut held, result, found));
            }
        }
    }
    let is_quiet = |inst| {
        let data: &unkern_ir::InstData = &function.insts[inst];
        !data.op.has_side_effects()
            || matches!(data.op, Op::Mark | Op::Fence { .. })
            || data.op.guard_index().is_some_and(|guard| of(&held, data.args[guard]) == no)
            || fixed_address(function, inst).is_some()
    };
    let is_kept = |(at, &initial): (usize, &Value)| {
        returned(function, at).all(|value| of(&held, value) == Held::Fixed(initial))
    };
    let are_quiet = function.placed().all(|(_, inst)| is_quiet(inst));
    are_quiet.then(|| initial.iter().enumerate().map(is_kept).collect())
}

/// Returns the execution bit as set, behind an opaque op for a lane that was active and no longer is.
/// The facts of the thread view remove that op if there is no such lane.
pub(super) fn check_exec_at_returns(function: &mut Function) {
    let text = function.intern_symbol("a return that leaves lanes idle");
    for block in function.blocks.keys() {
        if let Exit::Return(mut registers) = function.blocks[block].exit.clone() {
            let code = &mut Appender::new(function, block);
            let (was_active, is_idle) = (code.live(), code.not(registers[0]));
            let is_lost = code.and(was_active, is_idle);
            code.opaque(&[], text, is_lost, &[]);
            registers[0] = code.boolean(true);
            function.blocks[block].exit = Exit::Return(registers);
        }
    }
}

/// Returns `unknown` in each register that only holds spilled scalars, as those masks would keep
/// jumps from being threaded.
pub(super) fn forget_spill_registers(function: &mut Function) {
    let (cfg, mut spills) = (Cfg::new(function), EntitySet::new());
    for &block in &cfg.order {
        let data = &function.blocks[block];
        for (index, &param) in data.params.iter().enumerate().filter(|_| block != function.entry())
        {
            let mut edges =
                cfg.incoming(block).iter().filter(|edge| !cfg.is_retreating(edge.from, block));
            if edges.all(|edge| spills.contains(edge.args(function)[index])) {
                spills.insert(param);
            }
        }
        let writes = data
            .insts
            .iter()
            .map(|&inst| &function.insts[inst])
            .filter(|it| it.op == Op::WriteLane);
        spills.extend(writes.map(|it| it.results[0]));
    }
    let what = function.intern_symbol(&function.name.clone());
    for &block in &cfg.order {
        if matches!(function.blocks[block].exit, Exit::Return(_)) {
            let unknown = Appender::new(function, block).unknown(Type::I32, what);
            function.blocks[block]
                .exit
                .map_uses(|it| if spills.contains(it) { unknown } else { it });
        }
    }
}
