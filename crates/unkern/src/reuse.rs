//! Decompiles many units, and takes equal kernels through the passes only once.
//!
//! Templates often compile to the same code. Equal bytes only nominate: each kernel is lifted, and
//! it gets another's result only if its IR is the same but for its name and its place.

use std::cell::RefCell;

use rustc_hash::FxHashMap;
use unkern_ir::Module;
use unkern_passes::Stage;

use crate::error::Result;
use crate::unit::{RuleCounts, Unit, advance};
use crate::{DecompileOptions, Source, in_parallel};

/// So many equal kernels are one job. More would leave other threads idle.
const MAX_GROUP: usize = 32;

/// A kernel before and after the passes.
struct Done {
    lifted: Module,
    finished: Module,
    rule_counts: RuleCounts,
}

/// What [`Unit::decompile`] gives for each unit, in order. It works as [`in_parallel`] does, and is
/// faster where kernels repeat. `progress` is called after each unit.
pub fn decompile_all(
    units: &[Unit],
    options: &DecompileOptions,
    progress: impl Fn() + Sync,
) -> Result<Vec<Result<Source>>> {
    let groups = groups(units);
    let done = in_parallel(&groups, |group| {
        let known = RefCell::new(Vec::new());
        let reuse = |module: &mut Module| match group.len() {
            1 => Ok(Vec::new()),
            _ => finish(module, &mut known.borrow_mut(), options),
        };
        let results = group.iter().map(|&it| (it, units[it].decompile_after(options, &reuse)));
        Ok(Vec::from_iter(results.inspect(|_| progress())))
    })?;
    let mut results =
        done.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().collect::<Vec<_>>();
    results.sort_by_key(|it| it.0);
    Ok(results.into_iter().map(|it| it.1).collect())
}

/// The indices of the units, with those of kernels that have the same bytes together.
fn groups(units: &[Unit]) -> Vec<Vec<usize>> {
    let (mut groups, mut open) = (Vec::<Vec<usize>>::new(), FxHashMap::default());
    for (index, unit) in units.iter().enumerate() {
        let code = unit.kernel().and_then(|kernel| unit.frontend.code(kernel));
        match code.and_then(|it| open.get(it)).map(|&group: &usize| &mut groups[group]) {
            Some(group) if group.len() < MAX_GROUP => group.push(index),
            _ => {
                open.extend(code.map(|it| (it, groups.len())));
                groups.push(vec![index]);
            }
        }
    }
    groups
}

fn finish(
    module: &mut Module,
    known: &mut Vec<Done>,
    options: &DecompileOptions,
) -> Result<RuleCounts> {
    for done in known.iter() {
        if let Some(distance) = module.distance_from(&done.lifted) {
            let own = std::mem::replace(module, done.finished.clone());
            module.become_copy(&own.functions[0], distance);
            return Ok(done.rule_counts.clone());
        }
    }
    let lifted = module.clone();
    let rule_counts = advance(module, Stage::LAST, &options.passes)?;
    known.push(Done { lifted, finished: module.clone(), rule_counts: rule_counts.clone() });
    Ok(rule_counts)
}
