//! Takes each function of a module through the stages of its [`table`].

mod step;
pub(crate) mod table;

use std::collections::BTreeSet;
use std::sync::Arc;

use unkern_ir::{CallGraph, Function, Keyword, Module, keywords, work};

use crate::{Context, Options, calls, idioms, recover, rule_names};
use step::{Pass, Step};

keywords! {
    /// A named point of the pipeline, at which the IR can be shown and stored.
    pub enum Stage {
        /// The wave form, as the front end made it.
        Lift = "lift",
        /// Calls given signatures or inlined, spilled scalars found again, and steering masks made booleans.
        Spills = "spills",
        /// The view of one work-item, with its arguments.
        Thread = "thread",
        /// Ordinary control flow in place of the execution bit.
        Exec = "exec",
        /// Stack slots, pointers and 64-bit pairs recovered.
        Memory = "memory",
        /// Work-item ids, float types, divisions and library functions recovered.
        Values = "values",
        /// The barriers that a single wave does not need put back.
        Barriers = "barriers",
        /// Switches tested case by case, and loops tested at their top, with one counter.
        Loops = "loops",
        /// Byte offsets turned into the indices of array elements.
        Elements = "elements",
    }
}

impl Stage {
    /// The stage after which source can be printed.
    pub const LAST: Self = Self::Elements;
}

#[derive(Debug, thiserror::Error)]
#[error("there is no stage {0:?}")]
pub struct UnknownStage(pub String);

/// Runs the stages that the module has not been through, up to and including `last`. Gives the
/// rules that applied, with how often each did.
///
/// A kernel's callees stay functions where they can. The others are inlined, and dropped when nothing
/// refers to them.
pub fn run(
    module: &mut Module,
    last: Stage,
    options: &Options,
) -> Result<Vec<(&'static str, u32)>, UnknownStage> {
    let done = Stage::from_name(&module.stage).ok_or_else(|| UnknownStage(module.stage.clone()))?;
    work::grant(module.functions.iter().map(Function::inst_count).sum(), work::PER_OP);
    let has_kernels = module.functions.iter().any(|function| function.kernel.is_some());
    let mut hits = Vec::new();
    let stages: Vec<Stage> =
        Stage::ALL.iter().copied().filter(|&it| done < it && it <= last).collect();
    let kernels = Vec::from_iter(
        (0..module.functions.len()).filter(|&at| module.functions[at].kernel.is_some()),
    );
    // Signatures are typed between two stages, and callees are chosen in the first. Otherwise a
    // function needs nothing from the others.
    let has_callees = kernels.len() == 1 && module.functions.len() > 1;
    let is_cut = |done, next| {
        next == Stage::Values && module.has_plain_words || done == Stage::Spills && has_callees
    };
    let runs = Vec::from_iter(stages.chunk_by(|&done, &next| !is_cut(done, next)));
    for stages in runs {
        if stages[0] == Stage::Values && module.has_plain_words {
            recover::signatures::type_signatures(module);
        }
        let advance = |function: &mut Function, context: &mut Context| {
            advance(function, context, stages);
            if has_kernels {
                function.compact()
            } else {
                function.shrink()
            }
            std::mem::take(&mut context.hits)
        };
        if has_kernels {
            let kept = match (has_callees && stages[0] == Stage::Spills, module.is_typed) {
                // The passes for AMD's intrinsics need all their uses in the kernel.
                (true, true) if module.functions[kernels[0]].wave_size.is_some() => Vec::new(),
                (true, true) => calls::typed::keep_callees(module, kernels[0], options),
                // A descriptor shows its image only in the kernel itself.
                (true, false) if module.functions[kernels[0]].has_handles() => Vec::new(),
                (true, false) => calls::wave::keep_callees(module, kernels[0], options),
                (false, _) => Vec::new(),
            };
            if has_callees && module.is_typed && stages[0] != Stage::Spills {
                let mut kernel = module.functions[kernels[0]].kernel.clone().unwrap_or_default();
                for index in Vec::from_iter(
                    (0..module.functions.len()).filter(|&at| module.functions[at].is_kept()),
                ) {
                    let job = |callee: &mut Function, context: &mut Context| {
                        calls::in_launch(callee, &mut kernel, |it| advance(it, context))
                    };
                    hits = sum(hits, with_function(module, index, options, job));
                }
                module.functions[kernels[0]].kernel = Some(kernel);
            }
            for &index in &kernels {
                hits = sum(hits, with_function(module, index, options, advance));
            }
            kept.into_iter().for_each(|(index, callee)| module.functions[index] = callee);
        } else {
            // No pass looks from one function of a program into another.
            let mut functions = std::mem::take(&mut module.functions);
            let rest = Arc::new(std::mem::replace(module, Module::new("", module.pointers)));
            let job = |function: &mut Function| {
                function.with_unpacked(|it| advance(it, &mut Context::new(rest.clone(), options)))
            };
            hits = work::map_in_parallel(functions.iter_mut(), job).into_iter().fold(hits, sum);
            *module = Module { functions, ..Arc::unwrap_or_clone(rest) };
        }
        stages[stages.len() - 1].name().clone_into(&mut module.stage);
    }
    if stages.is_empty() {
        module.functions.iter_mut().for_each(Function::compact);
    }
    if has_kernels && module.functions.len() > kernels.len() {
        drop_unused_functions(module, &kernels);
    }
    Ok(rule_names().zip(hits).filter(|&(_, hits)| hits > 0).collect())
}

/// Takes one function through some stages.
pub(crate) fn advance(function: &mut Function, context: &mut Context, stages: &[Stage]) {
    for (_, step) in table::table_for(&context.module).iter().filter(|it| stages.contains(&it.0)) {
        context.start_stage(function);
        step.run(function, context);
    }
}

/// Adds up how often each rule has applied.
fn sum(mut all: Vec<u32>, more: Vec<u32>) -> Vec<u32> {
    all.resize(all.len().max(more.len()), 0);
    all.iter_mut().zip(more).for_each(|(all, more)| *all += more);
    all
}

/// Lends the rest of the module to the context of one function.
fn with_function<T>(
    module: &mut Module,
    index: usize,
    options: &Options,
    work: impl FnOnce(&mut Function, &mut Context) -> T,
) -> T {
    let mut function = std::mem::replace(&mut module.functions[index], Function::new(""));
    let rest = std::mem::replace(module, Module::new("", module.pointers));
    let mut context = Context::new(Arc::new(rest), options);
    let result = work(&mut function, &mut context);
    *module = Arc::unwrap_or_clone(context.module);
    module.functions[index] = function;
    result
}

fn passes() -> Vec<Pass> {
    let mut passes = Vec::new();
    table::TABLES.into_iter().flatten().for_each(|(_, step)| step.list(&mut passes));
    passes
}

/// The names of all passes, in the order in which they first run.
pub fn pass_names() -> Vec<&'static str> {
    passes().iter().map(|pass| pass.name).collect()
}

/// Runs one pass on a module's first function. Says whether there is a pass of that name.
pub fn run_pass(module: &mut Module, name: &str, options: &Options) -> bool {
    let Some(pass) = passes().into_iter().find(|pass| pass.name == name) else { return false };
    with_function(module, 0, options, |function, context| {
        Step::Pass(pass).run(function, context);
        function.compact();
    });
    true
}

/// The fingerprint by which the catalogue of library bodies knows what a module's one kernel stores.
/// `call` is how its source computed that, such as `exp(-x)`, and `exponent` a constant operand of `pow`.
pub fn fingerprint(module: &mut Module, call: &str, exponent: Option<f64>) -> Result<u128, String> {
    let options = Options { disabled_rules: vec!["fold_wide".to_owned()], ..Options::default() };
    run(module, Stage::Memory, &options).map_err(|error| error.to_string())?;
    with_function(module, 0, &options, |function, context| {
        table::RECOVER_TYPES.run(function, context);
        idioms::catalogue::fingerprint_kernel(function, context, call, exponent)
    })
}

fn drop_unused_functions(module: &mut Module, kernels: &[usize]) {
    if module.globals.iter().all(|global| global.links.is_empty()) {
        let reached =
            kernels.iter().flat_map(|&kernel| CallGraph::new(module, kernel).components).flatten();
        let (reached, mut indices) = (BTreeSet::from_iter(reached), 0..);
        module.functions.retain(|_| indices.next().is_some_and(|index| reached.contains(&index)));
    }
}
