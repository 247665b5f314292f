//! Turns unkern's IR into simpler IR, stage by stage, until it can be printed as source.
//!
//! Every pass keeps the function's behaviour, or records a gap that makes it partial. No pass
//! knows a container or a mnemonic.

mod analysis;
mod edit;
mod flow;
mod idioms;
mod loops;
mod memory;
mod rules;
mod typed;
mod values;
mod wave;

use unkern_ir::{Function, Keyword, Module, Op, PointerWidths, work};

pub use typed::segments::lay_out_segments;

/// The stack that a thread needs to run the passes. They follow values by recursion, and a chain
/// of values can be as long as its function.
pub const STACK_BYTES: usize = 512 << 20;

/// A step of the pipeline, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// The wave form, as the front end made it.
    Lift,
    /// Calls inlined, spilled scalars found again, and steering masks made booleans.
    Spills,
    /// The view of one work-item, with its arguments.
    Thread,
    /// Ordinary control flow in place of the execution bit.
    Exec,
    /// Stack slots, pointers and 64-bit pairs recovered.
    Memory,
    /// Work-item ids, float types, divisions and library functions recovered.
    Values,
    /// The barriers that a single wave does not need put back.
    Barriers,
    /// Switches tested case by case, and loops tested at their top, with one counter.
    Loops,
    /// Byte offsets turned into the indices of array elements.
    Elements,
}

impl Keyword for Stage {
    const ALL: &[Self] = &[
        Self::Lift,
        Self::Spills,
        Self::Thread,
        Self::Exec,
        Self::Memory,
        Self::Values,
        Self::Barriers,
        Self::Loops,
        Self::Elements,
    ];

    fn name(self) -> &'static str {
        ["lift", "spills", "thread", "exec", "memory", "values", "barriers", "loops", "elements"]
            [self as usize]
    }
}

impl Stage {
    /// The stage after which source can be printed.
    pub const LAST: Self = Self::Elements;
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Leaves out every fold that may change the last bit of a float.
    pub exact: bool,
    /// The names of the rules to leave out.
    pub disabled_rules: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("there is no stage {0:?}")]
pub struct UnknownStage(pub String);

/// The names of all rules.
pub fn rule_names() -> impl Iterator<Item = &'static str> {
    rules::all().map(|rule| rule.name).chain(rules::LARGER)
}

/// What the passes share while they work on one module.
#[derive(Clone)]
struct Context {
    pointers: PointerWidths,
    is_exact: bool,
    /// Whether only the printer is still to come, so that reading well is all that counts.
    is_last: bool,
    /// How many passes have changed a function.
    edits: u64,
    /// For each rule, whether it is left out, and how often it has applied.
    is_off: Vec<bool>,
    hits: Vec<u32>,
}

impl Context {
    fn new(module: &Module, options: &Options) -> Self {
        let is_off: Vec<bool> =
            rule_names().map(|name| options.disabled_rules.iter().any(|off| off == name)).collect();
        Self {
            pointers: module.pointers,
            // What looks like a compiler's expansion in a typed module is what its source said.
            is_exact: options.exact || module.is_typed,
            is_last: false,
            edits: 0,
            hits: vec![0; is_off.len()],
            is_off,
        }
    }

    fn is_on(&self, rewrite: rules::Named) -> bool {
        !self.is_off[rewrite.number()]
    }

    fn count(&mut self, rewrite: rules::Named) {
        self.hits[rewrite.number()] += 1;
    }
}

/// Runs the stages that the module has not been through, up to and including `last`. Gives the
/// rules that applied, with how often each did.
///
/// Other functions are inlined into the kernels, and dropped when nothing refers to them.
pub fn run(
    module: &mut Module,
    last: Stage,
    options: &Options,
) -> Result<Vec<(&'static str, u32)>, UnknownStage> {
    let done = Stage::from_name(&module.stage).ok_or_else(|| UnknownStage(module.stage.clone()))?;
    let mut context = Context::new(module, options);
    work::grant(module.functions.iter().map(|function| function.insts.len()).sum(), work::PER_OP);
    let has_kernels = module.functions.iter().any(|function| function.kernel.is_some());
    let mut compacted = vec![None; module.functions.len()];
    let stages: Vec<Stage> =
        Stage::ALL.iter().copied().filter(|&it| done < it && it <= last).collect();
    // A program's functions learn of each other only ahead of `values`, so each can do several stages at once.
    for stages in stages.chunk_by(|_, &next| !has_kernels && next != Stage::Values) {
        if stages[0] == Stage::Values && module.has_plain_words {
            typed::words::type_signatures(module);
        }
        for (index, compacted) in compacted.iter_mut().enumerate() {
            if has_kernels && module.functions[index].kernel.is_none() {
                continue;
            }
            let mut function = std::mem::replace(&mut module.functions[index], Function::new(""));
            for &stage in stages {
                if stage == Stage::Spills && !module.is_typed {
                    wave::masks::split_masks_as_lifted(&mut function, &mut context);
                }
                // A stage starts from the numbering that the text form gives, so text and binary agree.
                if *compacted != Some((context.edits, function.insts.len())) {
                    function.compact();
                    *compacted = Some((context.edits, function.insts.len()));
                }
                if !(module.is_typed
                    && typed::run_stage(stage, &mut function, module, &mut context))
                {
                    run_stage(stage, &mut function, module, &mut context);
                }
                if stage == Stage::LAST && module.is_typed {
                    typed::return_early(&mut function);
                    if module.has_plain_words {
                        typed::words::clear_tests(&mut function);
                    }
                }
            }
            if !has_kernels {
                function.shrink();
                *compacted = None;
            }
            module.functions[index] = function;
        }
        stages[stages.len() - 1].name().clone_into(&mut module.stage);
    }
    if has_kernels || stages.is_empty() {
        module.functions.iter_mut().for_each(Function::compact);
    }
    if has_kernels {
        drop_unused_functions(module);
    }
    Ok(rule_names().zip(context.hits).filter(|&(_, hits)| hits > 0).collect())
}

fn run_stage(stage: Stage, function: &mut Function, module: &mut Module, context: &mut Context) {
    match stage {
        Stage::Lift => {}
        Stage::Spills => wave::resolve_spills(function, module, context),
        Stage::Thread => wave::thread::take_thread_view(function, module, context),
        Stage::Exec => flow::remove_exec_and_votes(function, context),
        Stage::Memory => memory::recover_memory(function, module, context),
        Stage::Values => values::recover_values(function, context),
        Stage::Barriers => flow::barriers::restore_barriers(function, context),
        Stage::Loops => {
            if function.kernel.is_some() {
                flow::tails::share_branches(function, context);
                flow::entries::join_entries(function, context);
            }
            flow::cases::chain_cases(function, context);
            loops::restore_loops(function, context);
            memory::arrays::split_arrays(function, module, context);
            loops::steps::roll_up_steps(function, context);
            values::fold_sums(function, context);
        }
        Stage::Elements => {
            context.is_last = true;
            memory::elements::index_elements(function, context);
            memory::vectors::merge_vector_accesses(function, context);
            values::lanewise::compute_lanewise(function, context);
            values::demand::drop_unused_bits(function, context);
            idioms::guard_divisions(function, context);
            idioms::outline_bodies(function, module, context);
        }
    }
}

/// The fingerprint by which the catalogue of library bodies knows what a module's one kernel stores.
/// `call` is how its source computed that, such as `exp(-x)`, and `exponent` a constant operand of `pow`.
pub fn fingerprint(module: &mut Module, call: &str, exponent: Option<f64>) -> Result<u128, String> {
    let options = Options { disabled_rules: vec!["fold_wide".to_owned()], ..Options::default() };
    run(module, Stage::Memory, &options).map_err(|error| error.to_string())?;
    let mut context = Context::new(module, &options);
    values::recover_types(&mut module.functions[0], &mut context);
    idioms::catalogue::fingerprint_kernel(&mut module.functions[0], &mut context, call, exponent)
}

fn drop_unused_functions(module: &mut Module) {
    let helpers = module.functions.iter().filter(|it| !module.is_typed && it.is_formula());
    let helpers: Vec<String> = helpers.map(|function| function.name.clone()).collect();
    let names_function = |function: &Function| {
        function.placed().any(|(_, inst)| match function.insts[inst].op {
            Op::FunctionAddress { name } => !helpers.iter().any(|it| it == function.symbol(name)),
            _ => false,
        })
    };
    let is_linked = module.globals.iter().any(|global| !global.links.is_empty());
    if !is_linked && !module.functions.iter().any(|it| it.kernel.is_some() && names_function(it)) {
        let is_typed = module.is_typed;
        module.functions.retain(|it| it.kernel.is_some() || !is_typed && it.is_formula());
    }
}
