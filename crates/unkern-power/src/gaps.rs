//! What a run from `main` cannot show. Each is a reason not to trust a report without findings.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::{Function, Linkage, Module, Op, Origin, Phase, Space, Value};

use crate::board::Role;
use crate::locate::Located;
use crate::{Board, Mode, sections};

/// A function or a global.
#[derive(Default)]
struct Symbol<'m> {
    calls: Vec<&'m str>,
    /// The other symbols whose addresses it has.
    names: Vec<&'m str>,
    /// Each callee with a function that it is given.
    hands_over: Vec<(&'m str, &'m str)>,
    calls_through_pointer: bool,
    /// Whether it may change more than its own locals.
    acts: bool,
    /// Whether it touches the device, by a volatile access or by assembly.
    is_low_level: bool,
}

type Names<'m> = FxHashSet<&'m str>;

struct Survey<'m> {
    board: &'m Board<'m>,
    symbols: FxHashMap<&'m str, Symbol<'m>>,
    /// All that the program may reach from its start, without the bodies that the device stands in for.
    reached: Names<'m>,
    gaps: Vec<String>,
}

/// The value from which casts and offsets have made this one.
fn base(function: &Function, mut value: Value) -> Value {
    while let Some((Op::IntToPtr | Op::PtrAdd | Op::PtrIndex { .. }, args)) =
        function.producer(value)
    {
        value = args[0];
    }
    value
}

fn summary(function: &Function) -> Symbol<'_> {
    let mut symbol = Symbol::default();
    for inst in function.insts.values() {
        let first = || function.producer(base(function, inst.args[0])).map(|it| it.0);
        match inst.op {
            Op::GlobalAddress { name } | Op::FunctionAddress { name } => {
                symbol.names.push(function.symbol(name))
            }
            Op::Call | Op::CallVariadic { .. } => match first() {
                Some(Op::FunctionAddress { name }) => {
                    let callee = function.symbol(name);
                    symbol.calls.push(callee);
                    for &argument in &inst.args[1..] {
                        if let Some((Op::FunctionAddress { name }, _)) =
                            function.producer(base(function, argument))
                        {
                            symbol.hands_over.push((callee, function.symbol(name)));
                        }
                    }
                }
                _ => symbol.calls_through_pointer = true,
            },
            Op::Store { .. }
            | Op::Atomic { .. }
            | Op::CompareSwap
            | Op::CopyMemory { .. }
            | Op::FillMemory { .. } => symbol.acts |= !matches!(first(), Some(Op::Allocate { .. })),
            _ => {}
        }
        symbol.is_low_level |= matches!(inst.op, Op::Store { volatile: true } | Op::Unknown { .. });
    }
    let is_imported = function.linkage == Linkage::Imported;
    symbol.calls.extend(function.binding.alias_of.as_deref());
    symbol.acts |= is_imported || symbol.calls_through_pointer || symbol.is_low_level;
    symbol
}

/// The symbols whose addresses serve for more than direct calls.
fn addresses_taken(module: &Module) -> Names<'_> {
    let mut taken: Names =
        module.globals.iter().flat_map(|it| &it.links).map(|link| &*link.target).collect();
    for function in &module.functions {
        // Even a direct call leaves casts of its callee's address behind.
        let is_cast = |op: Op| matches!(op, Op::IntToPtr | Op::Trunc);
        let operands = function.insts.values().filter(|it| !is_cast(it.op)).flat_map(|it| {
            let is_call = matches!(it.op, Op::Call | Op::CallVariadic { .. });
            it.args.iter().copied().skip(is_call.into())
        });
        for mut value in operands.chain(function.blocks.values().flat_map(|it| it.exit.uses())) {
            while let Some((_, args)) = function.producer(value).filter(|it| is_cast(it.0)) {
                value = args[0];
            }
            if let Some((Op::FunctionAddress { name }, _)) = function.producer(value) {
                taken.insert(function.symbol(name));
            }
        }
    }
    let aliases = module.functions.iter().filter(|it| taken.contains(&*it.name));
    let targets: Vec<&str> = aliases.filter_map(|it| it.binding.alias_of.as_deref()).collect();
    taken.extend(targets);
    taken
}

pub(crate) fn gaps(
    board: &Board,
    inlined: &BTreeMap<String, bool>,
    located: &Located,
) -> Vec<String> {
    let mut survey = Survey::new(board);
    survey.check_sections();
    survey.check_fixed_addresses();
    survey.check_roles(inlined, located.checkpoints);
    survey.check_boot_code();
    survey.check_handlers(inlined, located);
    survey.gaps
}

impl<'m> Survey<'m> {
    fn new(board: &'m Board<'m>) -> Self {
        let module = board.program.module();
        let globals = module.globals.iter().map(|global| {
            let targets = global.links.iter().map(|link| &*link.target);
            let names = targets.chain(global.variable.binding.alias_of.as_deref()).collect();
            (&*global.name, Symbol { names, ..Symbol::default() })
        });
        let functions = module.functions.iter().map(|it| (&*it.name, summary(it)));
        let (symbols, reached, gaps) =
            (globals.chain(functions).collect(), Names::default(), vec![]);
        let mut survey = Self { board, symbols, reached, gaps };
        let hooks = module.functions.iter().filter(|it| it.hook.is_some()).map(|it| &*it.name);
        survey.reached = survey.closure(hooks.chain(["main"]));
        survey
    }

    fn roles(&self) -> impl Iterator<Item = (&'m Function, Role)> + use<'m> {
        let functions = self.board.program.module().functions.iter();
        functions.zip(&self.board.roles).filter_map(|(function, role)| Some((function, (*role)?)))
    }

    /// What some symbols lead to. A function whose address only leaves the program is not among that.
    fn closure(&self, roots: impl IntoIterator<Item = &'m str>) -> Names<'m> {
        let module = self.board.program.module();
        let hosted: Names = self.roles().map(|it| &*it.0.name).collect();
        let functions: Names = module.functions.iter().map(|it| &*it.name).collect();
        let mut pending: Vec<&str> = roots.into_iter().collect();
        let (mut seen, mut pointed_to, mut follows_pointers) =
            (pending.iter().copied().collect::<Names>(), Vec::new(), false);
        while let Some(name) = pending.pop() {
            let Some(symbol) = self.symbols.get(name) else { continue };
            follows_pointers |= symbol.calls_through_pointer
                || symbol.calls.iter().any(|it| ["qsort", "bsearch"].contains(it));
            let (code, data): (Vec<&str>, Vec<&str>) =
                symbol.names.iter().partition(|it| functions.contains(*it));
            let leaves =
                |name| symbol.hands_over.iter().any(|it| it.1 == name && hosted.contains(it.0));
            pointed_to.extend(code.into_iter().filter(|&it| !leaves(it)));
            let pointed_to =
                if follows_pointers { std::mem::take(&mut pointed_to) } else { vec![] };
            for next in symbol.calls.iter().copied().chain(data).chain(pointed_to) {
                if seen.insert(next) && !hosted.contains(next) {
                    pending.push(next);
                }
            }
        }
        seen
    }

    fn any(&self, code: &Names, test: impl Fn(&Symbol) -> bool) -> bool {
        code.iter().filter_map(|it| self.symbols.get(it)).any(test)
    }

    /// A variable that both some code and the program name, and that the code may change.
    fn shared(&self, code: &Names, is_wanted: impl Fn(u64) -> bool) -> Option<&'m str> {
        let program = &self.board.program;
        let mut globals = program.module().globals.iter().zip(program.global_addresses());
        let found = globals.find(|&(global, &address)| {
            global.space != Space::Constant
                && is_wanted(address)
                && [code, &self.reached].iter().all(|it| it.contains(&*global.name))
        });
        found.map(|it| &*it.0.name).filter(|_| self.any(code, |it| it.acts))
    }

    fn shared_and_kept(&self, code: &Names) -> Option<&'m str> {
        self.shared(code, |address| self.board.program.is_kept(address))
    }

    fn check_sections(&mut self) {
        for global in &self.board.program.module().globals {
            if global.space != Space::Constant
                && sections::is_kept(self.board.options, global).is_none()
            {
                let (name, section) = (&global.name, &global.variable.section);
                self.gaps.push(format!(
                    "`{name}` is in the unknown section `{section}`; give --section {section}=nvm or --section {section}=sram"
                ));
            }
        }
    }

    /// Elsewhere such an address traps, but here it may hit a variable unnoticed.
    fn check_fixed_addresses(&mut self) {
        let program = &self.board.program;
        for function in &program.module().functions {
            let operands = function.insts.values().flat_map(|it| &it.args);
            let fixed = operands
                .filter(|&&it| function.ty(it).space().is_some())
                .filter_map(|&it| function.as_constant(base(function, it)))
                .find(|&address| program.may_hold_objects(address as u64));
            if let Some(address) = fixed.filter(|_| self.reached.contains(&*function.name)) {
                self.gaps.push(format!(
                    "`{}` uses the fixed address {address:#x}, whose memory is unknown",
                    function.name
                ));
            }
        }
    }

    fn check_roles(&mut self, inlined: &BTreeMap<String, bool>, checkpoints: u64) {
        let (board, options) = (self.board, self.board.options);
        let is_static = options.mode == Mode::Static;
        let names = options.inputs.iter().map(|it| &it.name);
        let names = names.chain(options.outputs.iter().map(|it| &it.name));
        for name in names.chain(is_static.then_some(&options.checkpoint)) {
            if inlined.contains_key(name) {
                self.gaps.push(format!(
                    "the compiler may have inlined or dropped calls of `{name}`; only declare it, or compile with -O0"
                ));
            }
        }
        let idle = crate::idle_names(board.program.module(), options);
        self.gaps.extend(idle.map(|name| format!("it never calls `{name}`")));
        let is_default = options.checkpoint == crate::Options::default().checkpoint;
        let needs_checkpoints = !is_default
            || self.roles().any(|it| it.1 == Role::Checkpoint)
            || board.keeps_memory()
            || options.inputs.iter().any(|it| it.freshness.is_some());
        if is_static && checkpoints == 0 && needs_checkpoints {
            self.gaps.push(format!(
                "the run never calls `{}`; --checkpoint names the function that takes checkpoints",
                options.checkpoint
            ));
        }
        for (function, role) in self.roles() {
            let (name, is_peripheral) =
                (&*function.name, matches!(role, Role::Input(_) | Role::Output(_)));
            if is_peripheral && let Some(global) = self.shared_and_kept(&self.closure([name])) {
                self.gaps
                    .push(format!("the body of `{name}` is not run, and may change `{global}`"));
            }
        }
    }

    /// What runs at each boot is outside all windows.
    fn check_boot_code(&mut self) {
        let module = self.board.program.module();
        for index in module.hooks(Phase::Constructor).into_iter().chain(self.board.on_restore) {
            let name = &*module.functions[index].name;
            let code = self.closure([name]);
            let is_hook = self.board.on_restore == Some(index);
            let output = self.roles().find(|(function, role)| {
                !is_hook && matches!(role, Role::Output(_)) && code.contains(&*function.name)
            });
            let output = output.map(|it| format!("call `{}`", it.0.name));
            let harm = self.shared_and_kept(&code).map(|it| format!("change `{it}`")).or(output);
            self.gaps.extend(harm.map(|it| format!("`{name}` runs at each boot, and may {it}")));
        }
    }

    /// On many processors a handler is a plain function, so any that nothing calls may be one.
    /// So may any that a table of vectors can name, unless the reference has run it: one that is
    /// exported, or whose address is taken.
    fn check_handlers(&mut self, inlined: &BTreeMap<String, bool>, located: &Located) {
        let program = &self.board.program;
        let functions = &program.module().functions;
        let visited = program.sites().filter(|it| located.visited[it.index()]);
        let lines: FxHashSet<(&str, u32)> =
            visited.map(|it| program.locate(it)).map(|it| (it.file, it.line)).collect();
        // An inlined copy keeps the lines of its function.
        let has_run_inline = |function: &Function| {
            function.insts.values().any(|inst| {
                matches!(inst.origin, Origin::Line { file, line }
                    if line > 0 && lines.contains(&(function.symbol(file), line)))
            })
        };
        let stood_in_for = self.roles().map(|it| &*it.0.name);
        let known = self.closure(stood_in_for.chain(self.board.options.on_restore.as_deref()));
        let taken = addresses_taken(self.board.program.module());
        let mut covered = Names::default();
        for (index, function) in
            functions.iter().enumerate().filter(|it| it.1.linkage != Linkage::Imported)
        {
            let name = &*function.name;
            let is_inlined = inlined.get(name) == Some(&true);
            let is_called = self.reached.contains(name) || is_inlined;
            let has_run =
                located.entered.contains(&index) || function.hook.is_some() || name == "main";
            let is_exported =
                function.linkage == Linkage::Exported && !(is_inlined && has_run_inline(function));
            let is_nameable = is_exported || taken.contains(name);
            let is_known = has_run || known.contains(name) || (is_called && !is_nameable);
            if is_known || covered.contains(name) {
                continue;
            }
            let code = self.closure([name]);
            let mut globals = program.module().globals.iter().zip(program.global_addresses());
            let keeps = globals.any(|it| code.contains(&*it.0.name) && program.is_kept(*it.1));
            if (keeps && self.any(&code, |it| it.acts))
                || self.shared(&code, |_| true).is_some()
                || self.any(&code, |it| it.is_low_level)
                || self.roles().any(|it| code.contains(&*it.0.name))
            {
                let (when, remedy) = match (is_called, taken.contains(name)) {
                    (false, _) => ("", "remove it"),
                    (true, true) => (" in this run, though its address is taken", "remove it"),
                    (true, false) => (" in this run, though it is exported", "make it static"),
                };
                self.gaps.push(format!(
                    "nothing calls `{name}`{when}; if it is an interrupt handler, call it where it may fire, and else {remedy}"
                ));
                covered.extend(code);
            }
        }
    }
}
