//! Finds code whose null pointers must have the bits that they have in the IR.
//!
//! Source says a null constant, and a test for one, in a way that suits any compiler. That breaks once
//! a pointer that may be null is also a number, or lies in memory, where a number may be taken for it.

use rustc_hash::FxHashSet;
use unkern_ir::{Function, Op, Space, Value};

pub fn needs_zero_nulls(functions: &[&Function]) -> bool {
    [Space::Local, Space::Private].into_iter().any(|space| {
        let (mut has_null, mut has_number) = (false, false);
        for function in functions {
            let points = |it: &Value| function.ty(*it).space() == Some(space);
            let is_zero = |it: &Value| function.as_constant(*it) == Some(0);
            let (mut casts, mut numbers) = (FxHashSet::default(), FxHashSet::default());
            let mut tests = Vec::new();
            for data in function.placed().map(|(_, inst)| &function.insts[inst]) {
                let (args, results) = (&data.args, &data.results);
                match data.op {
                    Op::Eq | Op::Ne if is_zero(&args[1]) => {
                        tests.push(args[0]);
                        continue;
                    }
                    Op::PtrToInt if points(&args[0]) => _ = casts.insert(results[0]),
                    Op::Load { .. } if points(&results[0]) => has_number = true,
                    Op::IntToPtr => has_number |= points(&results[0]),
                    Op::Store { .. } => has_number |= points(&args[1]),
                    _ => {}
                }
                numbers.extend(args.iter().copied());
            }
            numbers.extend(function.blocks.values().flat_map(|it| it.exit.operands()));
            has_null |= numbers.iter().any(|it| points(it) && is_zero(it))
                || tests.iter().any(|it| points(it) || casts.contains(it));
            // A cast that is tested twice stands in a variable, and so is a number too.
            let is_shared = |cast: &&Value| tests.iter().filter(|it| it == cast).count() > 1;
            has_number |= casts.iter().any(|it| numbers.contains(it) || is_shared(&it));
        }
        has_null && has_number
    })
}
