//! A program on a system: which memory is kept, and which functions are the outside world.

use unkern_interp::program::{Kept, Program};
use unkern_ir::{Function, Linkage, Module};

use crate::{Options, sections};

/// What a call of a function does, if the device answers it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Checkpoint,
    /// By its index in the options.
    Input(usize),
    Output(usize),
    FailIf,
    Failures,
    Log,
    SetInput,
}

pub struct Board<'m> {
    pub options: &'m Options,
    pub program: Program<'m>,
    /// For each function.
    pub(crate) roles: Vec<Option<Role>>,
    pub(crate) on_restore: Option<usize>,
    /// Whether the program can tell that power has failed, or change its inputs for good.
    pub(crate) notices_failures: bool,
}

fn role(options: &Options, function: &Function) -> Option<Role> {
    // Linking gives a number to the second static function of a name.
    let stem =
        function.name.split_once('.').filter(|it| it.1.parse::<u32>().is_ok()).map(|it| it.0);
    let is_called = |name: &str| name == function.name || Some(name) == stem;
    let input = options.inputs.iter().position(|input| is_called(&input.name)).map(Role::Input);
    let output =
        options.outputs.iter().position(|output| is_called(&output.name)).map(Role::Output);
    input.or(output).or(match &*function.name {
        _ if is_called(&options.checkpoint) => Some(Role::Checkpoint),
        "unkern_fail_if" => Some(Role::FailIf),
        "unkern_failures" => Some(Role::Failures),
        "unkern_log" => Some(Role::Log),
        "unkern_set_input" => Some(Role::SetInput),
        _ => None,
    })
}

/// The inputs and outputs that a program never names, as after a slip of the pen.
pub fn idle_names<'o>(module: &Module, options: &'o Options) -> impl Iterator<Item = &'o str> {
    let roles: Vec<Role> = module.functions.iter().filter_map(|it| role(options, it)).collect();
    let inputs = (0..).map(Role::Input).zip(options.inputs.iter().map(|it| &*it.name));
    let outputs = (0..).map(Role::Output).zip(options.outputs.iter().map(|it| &*it.name));
    inputs.chain(outputs).filter(move |(role, _)| !roles.contains(role)).map(|it| it.1)
}

impl<'m> Board<'m> {
    pub fn new(module: &'m Module, options: &'m Options) -> Result<Self, String> {
        let Options { nvm, restore, .. } = options;
        let globals =
            module.globals.iter().map(|it| sections::is_kept(options, it) == Some(true)).collect();
        let kept = Kept { globals, stack: options.keeps_stack(), heap: nvm.heap && !restore.heap };
        let hook = |name: &String| {
            let fits = |it: &Function| {
                it.name == *name && it.linkage != Linkage::Imported && it.params().is_empty()
            };
            module.functions.iter().position(fits).ok_or_else(|| {
                format!("--on-restore needs a function `void {name}(void)` in the program")
            })
        };
        let on_restore = options.on_restore.as_ref().map(hook).transpose()?;
        let roles: Vec<_> =
            module.functions.iter().map(|function| role(options, function)).collect();
        for (function, role) in module.functions.iter().zip(&roles) {
            if matches!(role, Some(Role::Input(_))) && function.returns.is_empty() {
                return Err(format!(
                    "the input `{}` returns no number; name a function that returns the sample",
                    function.name
                ));
            }
        }
        let program = Program::new(module, kept, |function| role(options, function).is_some())?;
        let notices_failures = on_restore.is_some()
            || roles.iter().any(|it| matches!(it, Some(Role::Failures | Role::SetInput)));
        Ok(Self { options, program, roles, on_restore, notices_failures })
    }

    /// Whether any memory outlasts a failure.
    pub(crate) fn keeps_memory(&self) -> bool {
        let Options { nvm, restore, .. } = self.options;
        self.options.keeps_stack()
            || (nvm.heap && !restore.heap)
            || self.program.global_addresses().iter().any(|&it| self.program.is_kept(it))
    }
}
