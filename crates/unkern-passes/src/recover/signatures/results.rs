//! Checks that the results which pass between this file and others are plain words.
//!
//! The target returns a float where it returns an integer, and other processors do not. The source declares
//! an integer for a function of unknown type, so somewhere in the file its result must serve as one.
//! A result that is only copied shows nothing, and is a gap. One that is only returned is left where it
//! came, and becomes the question for the callers.

use cranelift_entity::EntitySet;
use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::{Exit, Function, InstData, Op, Type, Value};

use crate::recover::dataflow::originals;
use crate::recover::{CalleeKind, Draft, Stacked, callee, is_call};

/// What a function does with the result of one call.
struct ResultUse {
    /// `None` for a pointer's target.
    callee: Option<String>,
    is_foreign: bool,
    /// It takes part in what only integers and pointers do.
    is_integer: bool,
    is_float: bool,
    /// Its upper word serves.
    is_pair: bool,
    is_copied: bool,
    is_returned: bool,
}

/// What one function shows of its own result, and of those of its calls.
pub struct Results {
    calls: Box<[ResultUse]>,
    /// Whether its own is computed here, which shows its type, or there is none.
    is_computed: bool,
    /// The functions whose addresses it gives to code of unknown type.
    callbacks: Vec<String>,
}

/// Whether an op may move a float. Negation, magnitude and `copysign` work on its sign bit.
fn may_move_float(function: &Function, data: &InstData) -> bool {
    let is_sign_mask =
        |&it: &Value| matches!(function.as_constant(it), Some(0x8000_0000 | 0x7fff_ffff));
    match data.op {
        Op::Trunc | Op::High | Op::Join | Op::Select => true,
        Op::And | Op::Or | Op::Xor => data.args.iter().any(is_sign_mask),
        _ => false,
    }
}

impl Draft<'_> {
    fn is_float_helper(&self, name: &str) -> bool {
        matches!(self.environment.callee_kind(name), CalleeKind::Helper { takes_floats: true, .. })
    }

    /// Whether it returns a float that it has computed.
    pub(in crate::recover) fn gives_float(&self) -> bool {
        let Self { function, places, .. } = self;
        let returns = function.blocks.values().filter(|it| matches!(it.exit, Exit::Return(_)));
        let returned = returns.flat_map(|it| it.exit.operands()).copied().collect();
        let returned = originals(function, places, returned, |it| may_move_float(function, it));
        function.insts.values().any(|data| {
            (data.op == Op::Bitcast
                || callee(function, data).is_some_and(|it| self.is_float_helper(it)))
                && data.results.iter().any(|&it| returned.contains(it))
        })
    }
}

impl Results {
    /// The functions that it calls by name and takes a result from, each with whether that serves as a float.
    pub fn callees(&self) -> impl Iterator<Item = (&str, bool)> {
        self.calls.iter().filter_map(|it| Some((it.callee.as_deref()?, it.is_float)))
    }

    pub(in crate::recover) fn of(draft: &Draft) -> Self {
        let Draft { function, places, sites, environment, .. } = draft;
        let unsure = sites.iter().filter(|it| it.stacked == Stacked::Unsure);
        let foreign: FxHashSet<_> = unsure.map(|it| it.call).collect();
        let [mut integers, mut floats, mut copied, mut passed] = [const { Vec::new() }; 4];
        let mut returned = Vec::new();
        for block in function.blocks.values() {
            match &block.exit {
                Exit::Return(values) => returned.extend(values),
                exit => integers.extend(exit.operands()),
            }
        }
        for (_, inst) in function.placed() {
            let data = &function.insts[inst];
            let name = callee(function, data);
            match data.op {
                _ if may_move_float(function, data) => {}
                Op::Bitcast => floats.extend(&data.args),
                Op::Store { .. } => {
                    integers.push(data.args[0]);
                    match function.ty(data.args[1]) {
                        Type::I8 | Type::I16 => integers.push(data.args[1]),
                        _ => copied.push(data.args[1]),
                    }
                }
                _ if name.is_some_and(|it| draft.is_float_helper(it)) => floats.extend(&data.args),
                _ if name.is_some_and(|it| environment.callee_kind(it) != CalleeKind::Other) => {
                    integers.extend(&data.args)
                }
                Op::Call | Op::CallVariadic { .. } => {
                    integers.push(data.args[0]);
                    let list = if foreign.contains(&inst) { &mut passed } else { &mut copied };
                    list.extend(&data.args[1..]);
                }
                _ => integers.extend(&data.args),
            }
        }
        let origins =
            |values| originals(function, places, values, |it| may_move_float(function, it));
        let [integers, floats, copied, returned] =
            [integers, floats, copied, returned].map(origins);
        // The next call is offered whatever this one may have left in the second register, which alone means nothing.
        let is_leftover = |data: &InstData| {
            data.op == Op::High && matches!(function.producer(data.args[0]), Some((Op::Call, _)))
        };
        let passed = originals(function, places, passed, |it| {
            may_move_float(function, it) && !is_leftover(it)
        });
        let insts = || function.placed().map(|it| (it.1, &function.insts[it.1]));
        let has = |set: &EntitySet<Value>, data: &InstData| {
            data.results.iter().any(|&it| set.contains(it))
        };
        let is_used =
            |data: &InstData| [&integers, &floats, &copied].iter().any(|it| has(it, data));
        let pairs: FxHashSet<Value> = insts()
            .filter(|(_, data)| data.op == Op::High && is_used(data))
            .map(|(_, data)| data.args[0])
            .collect();
        let is_helper =
            |name: &str| matches!(environment.callee_kind(name), CalleeKind::Helper { .. });
        let calls = insts().filter(|(_, data)| {
            is_call(data.op)
                && !data.results.is_empty()
                && !callee(function, data).is_some_and(is_helper)
        });
        let calls = calls.map(|(inst, data)| ResultUse {
            callee: callee(function, data).map(str::to_owned),
            is_foreign: foreign.contains(&inst),
            is_integer: has(&integers, data),
            is_float: has(&floats, data),
            is_pair: pairs.contains(&data.results[0]),
            is_copied: has(&copied, data) || has(&passed, data),
            is_returned: has(&returned, data),
        });
        let is_source = |data: &InstData| {
            matches!(data.op, Op::Load { .. }) && places[data.args[0]].offset().is_none()
        };
        let is_doubtful = |data: &InstData| has(&returned, data) && !has(&integers, data);
        let callbacks = insts().filter_map(|(_, data)| match data.op {
            Op::FunctionAddress { name } if has(&passed, data) => {
                Some(function.symbol(name).to_owned())
            }
            _ => None,
        });
        Self {
            calls: calls.collect(),
            is_computed: !insts().any(|(_, data)| is_source(data) && is_doubtful(data)),
            callbacks: callbacks.collect(),
        }
    }
}

/// Adds a gap to each function that relies on a type which the file does not show. `results` has an
/// entry for each of the functions.
pub fn check_results(functions: &mut [Function], results: &[Results]) {
    let calls = || {
        let all = results.iter().enumerate();
        all.flat_map(|(index, it)| it.calls.iter().map(move |call| (index, call)))
    };
    let integers: FxHashSet<&str> =
        calls().filter(|it| it.1.is_integer).filter_map(|it| it.1.callee.as_deref()).collect();
    let is_shown = |call: &ResultUse| {
        call.is_integer || call.callee.as_deref().is_some_and(|it| integers.contains(it))
    };
    let mut callers: FxHashMap<&str, Vec<(usize, &ResultUse)>> = FxHashMap::default();
    for (index, call) in calls().filter(|it| !it.1.is_foreign) {
        call.callee.iter().for_each(|it| callers.entry(it).or_default().push((index, call)));
    }
    let mut work: Vec<_> = calls().filter(|it| it.1.is_foreign).collect();
    while let Some((index, call)) = work.pop() {
        if call.is_float || call.is_pair || (call.is_copied && !is_shown(call)) {
            let callee = call.callee.as_ref();
            let callee = callee.map_or("a pointer's target".to_owned(), |it| format!("`{it}`"));
            functions[index].add_gap(format!("the type of the result of {callee} is not known"));
        } else if call.is_returned && !is_shown(call) {
            work.extend(callers.remove(&*functions[index].name).unwrap_or_default());
        }
    }
    let copiers = functions.iter().zip(results).filter(|it| !it.1.is_computed);
    let copiers: FxHashSet<String> = copiers.map(|it| it.0.name.clone()).collect();
    for (function, own) in functions.iter_mut().zip(results) {
        for name in own.callbacks.iter().filter(|it| copiers.contains(*it)) {
            if !integers.contains(&**name) {
                function.add_gap(format!("the type of the result of `{name}` is not known"));
            }
        }
    }
}
