//! Puts a file's functions, helpers, imports and data together in a module.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use unkern_ir::part::{self, symbols};
use unkern_ir::work;
use unkern_ir::{
    Function, Global, Linkage, Module, PointerWidths, Requirement, Space, Type, Variable,
};
use unkern_passes::recover::check_results;

use super::abi::ABI;
use super::calls::SYSTEM_CALL;
use super::find::Routine;
use super::lift::{STATUS, buffer_name};
use super::mention::Mention;
use super::routine::Finished;
use super::{Names, Prepare, Whole};
use crate::library::{self, Prototype};
use crate::semantics::{Buffer, Event};

/// Some functions that have been lifted.
struct Definitions {
    functions: Vec<Function>,
    /// The addresses that they use, and the names.
    mentions: Vec<Mention>,
    used: BTreeSet<String>,
    has_floats: bool,
}

fn buffers() -> impl Iterator<Item = String> {
    let all = (0..32).map(Buffer::Vector).chain((0..4).map(Buffer::Predicate));
    all.chain((0..Buffer::SPARES).map(Buffer::Spare)).map(buffer_name)
}

/// The names of what the lifter adds.
pub(super) fn own_names() -> Names {
    let mut names = Names::default();
    names.taken.extend(buffers().chain([STATUS, SYSTEM_CALL].map(str::to_owned)));
    names
}

impl Whole<'_> {
    /// All the functions and data.
    pub(super) fn program(mut self, prepare: Prepare) -> Module {
        let routines = std::mem::take(&mut self.routines).into_iter().enumerate();
        let mut defined =
            self.define(routines.filter(|it| !self.is_folded[it.0]).collect(), false, prepare);
        let (Definitions { functions, mentions, used, .. }, mut module) =
            (&mut defined, self.empty());
        let gap = |gap| functions.iter_mut().take(1).for_each(|it| it.add_gap(&gap));
        let (globals, linked) = self.data.globals(std::mem::take(mentions), gap);
        module.globals = globals;
        used.extend(linked.iter().map(|it| self.data.symbols[it].0.clone()));
        let hooked = self.scene.image.hooks().into_iter().filter_map(|it| self.data.name_at(it.1));
        used.extend(hooked.map(str::to_owned));
        self.complete(&mut module, &mut defined, Linkage::Internal, prepare);
        self.link(&mut module, &defined.used);
        module
    }

    /// The routines with these indices, which rise. All else is declared, but for literals and helpers.
    pub(super) fn part(&self, chosen: &[usize], prepare: Prepare) -> Module {
        let routines = chosen.iter().map(|&it| (it, self.routines[it].clone())).collect();
        let (mut defined, mut module) = (self.define(routines, true, prepare), self.empty());
        let mut gaps = Vec::new();
        let exposed = defined.functions.iter().flat_map(part::exposed).map(str::to_owned).collect();
        module.globals = self.data.references(&defined.mentions, &exposed, |gap| gaps.push(gap));
        for name in &defined.used {
            let Some(&index) = self.by_name.get(name) else { continue };
            if chosen.binary_search(&index).is_err() {
                let convention = self.convention(index);
                let on_stack = if convention.is_variadic { 0 } else { convention.stack_bytes / 4 };
                let prototype = Prototype {
                    parameters: vec![
                        Type::I32;
                        usize::from(convention.registers(&ABI)) + on_stack as usize
                    ],
                    result: ABI.result_type(convention.gives),
                    is_variadic: convention.is_variadic,
                    never_returns: false,
                };
                module.functions.push(declaration(name, &prototype));
            }
        }
        let used = defined.used.clone();
        self.complete(&mut module, &mut defined, Linkage::Imported, prepare);
        let mut ways = chosen.iter().flat_map(|&it| self.routines[it].body.ways());
        let has_calls = ways.any(|it| it.callee().is_some());
        gaps.extend(self.linker.link_part(&mut module, &used, has_calls));
        let first = module.functions.len() - chosen.len();
        gaps.iter().for_each(|gap| module.functions[first].add_gap(gap));
        module
    }

    fn empty(&self) -> Module {
        let target = format!("hexagonv{}", self.scene.image.binary.version);
        let mut module = Module::new(&target, PointerWidths([32; 5]));
        (module.is_typed, module.has_plain_words) = (true, true);
        module
    }

    /// In a part, every function is exported, as its callers may be left out.
    fn define(
        &self,
        routines: Vec<(usize, Arc<Routine>)>,
        is_part: bool,
        prepare: Prepare,
    ) -> Definitions {
        let used = Mutex::new(BTreeSet::new());
        let indices = Vec::from_iter(routines.iter().map(|it| it.0));
        // A large list is filled in place, and has room for declarations, so that it is never copied.
        let mut functions = Vec::with_capacity(2 * routines.len());
        functions.resize_with(routines.len(), || Function::new(""));
        let parts = routines.into_iter().zip(&mut functions);
        let finished = work::map_in_parallel(parts, |((index, routine), place)| {
            let (function, mut finished) = self.finish(index, &routine);
            let names = BTreeSet::from_iter(symbols(&function));
            used.lock()
                .expect("nothing panics with this lock")
                .extend(names.into_iter().map(str::to_owned));
            let function = if is_part { part::exported(function) } else { function };
            let mut alone = Module { functions: vec![function], ..self.empty() };
            prepare(&mut alone);
            *place = alone.functions.pop().expect("the early passes keep their function");
            finished.mentions.shrink_to_fit();
            finished
        });
        let has_floats = finished.iter().any(|it| it.events.contains(&Event::Floats));
        let (mut all_mentions, mut all_results, mut status_users) =
            (Vec::new(), Vec::new(), Vec::new());
        for (index, Finished { mentions, events, results }) in finished.into_iter().enumerate() {
            status_users.extend(events.iter().any(|&it| it != Event::Floats).then_some(index));
            all_mentions.extend(mentions);
            all_results.push(results);
        }
        check_results(&mut functions, &all_results);
        // A function that is left out is declared with words, and other processors return a float elsewhere.
        for (function, results) in functions.iter_mut().zip(&all_results).filter(|_| is_part) {
            for (name, is_float) in results.callees() {
                let left_out =
                    self.by_name.get(name).filter(|it| indices.binary_search(it).is_err());
                if left_out.is_some_and(|&it| is_float || self.surveyed(it).gives_float) {
                    function
                        .add_gap(format!("`{name}` returns a float, and is not chosen with it"));
                }
            }
        }
        for index in status_users.into_iter().filter(|_| has_floats) {
            functions[index]
                .add_gap("it uses `usr`, whose rounding mode and flags the floats of C lack");
        }
        let used = used.into_inner().expect("nothing panics with this lock");
        Definitions { functions, mentions: all_mentions, used, has_floats }
    }

    /// Adds the imports and helpers that are used, and then the definitions. `registers` is the linkage of the
    /// globals that stand for registers.
    fn complete(
        &self,
        module: &mut Module,
        defined: &mut Definitions,
        registers: Linkage,
        prepare: Prepare,
    ) {
        let (image, settings, used) = (self.scene.image, self.scene.settings, &mut defined.used);
        let helpers: Vec<Function> = {
            let all = self.scene.helpers.lock().unwrap_or_else(|it| it.into_inner());
            used.iter().filter_map(|name| all.get(name)?.clone()).collect()
        };
        used.extend(helpers.iter().flat_map(symbols).map(str::to_owned));
        for address in BTreeSet::from_iter(image.imports.keys()) {
            match &self.data.symbols[address] {
                (name, _) if !used.remove(name) => {}
                (name, true) => {
                    let result =
                        ABI.result_type(self.import_results.get(address).copied().unwrap_or(0));
                    let unknown = Prototype {
                        parameters: Vec::new(),
                        result,
                        is_variadic: true,
                        never_returns: false,
                    };
                    module
                        .functions
                        .push(declaration(name, &library::prototype(name).unwrap_or(unknown)));
                }
                (name, false) => module.globals.push(variable(name, 0, 1, Linkage::Imported)),
            }
        }
        if used.contains(SYSTEM_CALL) {
            let parameters = vec![Type::I32; usize::from(ABI.argument_registers) + 1];
            let prototype = Prototype {
                parameters,
                result: Some(Type::I32),
                is_variadic: false,
                never_returns: false,
            };
            module.functions.push(declaration(SYSTEM_CALL, &prototype));
        }
        let own = buffers().map(|it| (it, settings.vector_bytes)).chain([(STATUS.to_owned(), 4)]);
        let own = own.filter(|it| used.contains(&it.0));
        module.globals.extend(own.map(|(name, size)| variable(&name, size, 4, registers)));
        module.functions.extend(helpers);
        prepare(module);
        defined.functions.splice(..0, module.functions.drain(..));
        module.functions = std::mem::take(&mut defined.functions);
        module.requires.extend([Requirement::WordCalls, Requirement::PlainMemory]);
        module
            .requires
            .extend((defined.has_floats && !settings.exact).then_some(Requirement::AnyNan));
    }
}

fn declaration(name: &str, prototype: &Prototype) -> Function {
    let mut function = Function::new(name);
    prototype.parameters.iter().for_each(|&ty| _ = function.add_param(function.entry(), ty));
    function.returns.extend(prototype.result);
    (function.linkage, function.is_variadic) = (Linkage::Imported, prototype.is_variadic);
    function
}

pub(super) fn variable(name: &str, size: u32, align: u32, linkage: Linkage) -> Global {
    let variable = Variable { linkage, ..Variable::default() };
    Global {
        name: name.to_owned(),
        space: Space::Generic,
        align,
        size: size.into(),
        bytes: Vec::new(),
        links: Vec::new(),
        variable,
    }
}
