//! Puts a file's functions, helpers, imports and data together in a module.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;
use unkern_container::SymbolKind;
use unkern_ir::{
    Function, Global, Linkage, Module, Op, PointerWidths, Requirement, Space, Type, Variable,
};

use super::abi::{Abi, index_of};
use super::callee::Callee;
use super::calls::{SYSTEM_CALL, result_type};
use super::data::Data;
use super::effects::{ARGUMENT_COUNT, RESULTS};
use super::find::{Found, Routine, find};
use super::lift::{STATUS, Scene, buffer_name};
use super::routine::{Finished, Survey};
use super::{Names, Whole};
use crate::library::{self, Prototype};
use crate::semantics::{Buffer, Event};
use crate::{Image, Settings};

/// All the functions and data of a file. `starts` are the addresses of some more functions.
///
/// `prepare` gets each function as soon as it is lifted, in a module of its own. It may take that through
/// some stages, which saves much memory in a large file.
pub fn lift(
    image: &Image,
    starts: &[u32],
    settings: Settings,
    prepare: &mut dyn FnMut(&mut Module),
) -> Module {
    let mut found = find(image, &Scene::new(image, settings), starts);
    let pointed = std::mem::take(&mut found.pointed);
    // Their calls are folded away.
    let is_spill = |it: &Routine| {
        image.spill(Callee::Routine(it.address)).is_some()
            && pointed.binary_search(&it.address).is_err()
    };
    let called: BTreeSet<u32> = found
        .routines
        .iter()
        .filter(|it| !is_spill(it))
        .flat_map(|it| it.body.ways())
        .filter_map(|it| match it.callee()? {
            Callee::Routine(address) | Callee::Import(address) => Some(address),
            Callee::Pointer => None,
        })
        .collect();
    let mut names = own_names();
    let symbols = symbols(image, &found, &called, &mut names);
    let data = Data::new(image, &found, symbols, &mut names);
    let Found { mut routines, .. } = found;
    routines.retain(|it| !is_spill(it) || called.contains(&it.address));
    let scene = Scene::new(image, settings);
    Whole::new(&scene, &routines, data, &pointed).module(prepare)
}

fn buffers() -> impl Iterator<Item = String> {
    let all = (0..32).map(Buffer::Vector).chain((0..4).map(Buffer::Predicate));
    all.chain((0..Buffer::SPARES).map(Buffer::Spare)).map(buffer_name)
}

/// The names of what the lifter adds.
fn own_names() -> Names {
    let mut names = Names::default();
    names.taken.extend(buffers().chain([STATUS, SYSTEM_CALL].map(str::to_owned)));
    names
}

/// The name of each function and import by its address, and whether it is a function.
fn symbols(
    image: &Image,
    found: &Found,
    called: &BTreeSet<u32>,
    names: &mut Names,
) -> FxHashMap<u32, (String, bool)> {
    let (mut symbols, hooks) = (FxHashMap::default(), image.hooks());
    let mut claimed: FxHashMap<&str, String> = FxHashMap::default();
    for (&address, &index) in BTreeMap::from_iter(&image.imports) {
        let symbol = &image.binary.symbols[index];
        let plain = library::plain_name(&symbol.name);
        let name = claimed.entry(plain).or_insert_with(|| names.claim(plain)).clone();
        let is_function = symbol.kind == SymbolKind::Function
            || called.contains(&address)
            || hooks.iter().any(|it| it.1 == address)
            || library::prototype(plain).is_some();
        symbols.insert(address, (name, is_function));
    }
    // Others know a global symbol by its name, so it has the first choice.
    for is_global in [true, false] {
        for routine in
            found.routines.iter().filter(|it| it.symbol.is_some_and(|it| it.is_global) == is_global)
        {
            symbols.insert(routine.address, (names.claim(&routine.name(image)), true));
        }
    }
    symbols
}

impl<'a> Whole<'a> {
    fn new(
        scene: &'a Scene<'a>,
        routines: &'a [Routine<'a>],
        data: Data<'a>,
        pointed: &[u32],
    ) -> Self {
        let image = scene.image;
        let known = |it: &Routine| {
            it.symbol.filter(|it| it.is_global).and_then(|it| library::own_prototype(&it.name))
        };
        let known: Vec<_> = routines.iter().map(known).collect();
        let mut whole = Self {
            scene,
            routines,
            abi: Abi::of(image, routines, &known, pointed, false),
            data,
            import_results: FxHashMap::default(),
            inert: Default::default(),
            passed_bytes: vec![0; routines.len()],
            points_to_typed_import: pointed
                .iter()
                .any(|&it| image.import(it).is_some_and(library::needs_types)),
            has_status: routines.iter().any(|it| it.body.habits.uses_status),
        };
        whole.note_import_results();
        whole.abi.is_surveying = true;
        let surveys: Vec<Survey> = (0..routines.len()).map(|it| whole.survey(it)).collect();
        let inert = routines.iter().zip(&surveys).filter(|it| it.1.is_inert);
        whole.inert = inert.map(|it| whole.data.symbols[&it.0.address].0.clone()).collect();
        let calls = || surveys.iter().flat_map(|it| &it.calls);
        let mut library_calls = calls().filter(|it| image.prototype(it.0).is_some()).peekable();
        if library_calls.peek().is_some()
            && library_calls.all(|&(_, bytes, is_full)| bytes == 0 || is_full)
        {
            whole.abi = Abi::of(image, routines, &known, pointed, true);
            whole.note_import_results();
        }
        let (abi, mut through_pointers) = (&mut whole.abi, 0);
        abi.is_surveying = false;
        for &(callee, bytes, _) in calls() {
            let most = match callee {
                Callee::Routine(address) => &mut whole.passed_bytes[index_of(routines, address)],
                Callee::Pointer => &mut through_pointers,
                Callee::Import(_) => continue,
            };
            *most = bytes.max(*most);
        }
        for ((shape, survey), passed) in
            abi.shapes.iter_mut().zip(&surveys).zip(&mut whole.passed_bytes)
        {
            (shape.stack_bytes, shape.is_variadic) = (survey.stack_bytes, survey.is_variadic);
            if shape.is_pointed_to {
                abi.pointed.stack_bytes = abi.pointed.stack_bytes.max(shape.stack_bytes);
                abi.pointed.is_variadic |= shape.is_variadic;
                *passed = through_pointers.max(*passed);
            }
        }
        whole
    }

    fn note_import_results(&mut self) {
        for (index, Routine { body, .. }) in self.routines.iter().enumerate() {
            for way in body.ways() {
                if let Some(Callee::Import(address)) = way.callee() {
                    *self.import_results.entry(address).or_default() |=
                        self.abi.live_after(index, body, way) & RESULTS;
                }
            }
        }
    }

    fn module(&self, prepare: &mut dyn FnMut(&mut Module)) -> Module {
        let (image, settings) = (self.scene.image, self.scene.settings);
        let mut module =
            Module::new(&format!("hexagonv{}", image.binary.version), PointerWidths([32; 5]));
        (module.is_typed, module.has_plain_words) = (true, true);
        let (mut mentions, mut functions, mut used) = (Vec::new(), Vec::new(), BTreeSet::new());
        let (mut has_floats, mut status_users, mut all_results) = (false, Vec::new(), Vec::new());
        for index in 0..self.routines.len() {
            let Finished { function, mentions: own, events, results } = self.finish(index);
            all_results.push(results);
            has_floats |= events.contains(&Event::Floats);
            status_users.extend(events.iter().any(|&it| it != Event::Floats).then_some(index));
            used.extend(symbols_in(&function).map(str::to_owned));
            mentions.extend(own);
            let mut alone = Module { functions: vec![function], ..module.clone() };
            prepare(&mut alone);
            functions.append(&mut alone.functions);
        }
        super::results::check(&mut functions, &all_results);
        for index in status_users.into_iter().filter(|_| has_floats) {
            functions[index]
                .add_gap("it uses `usr`, whose rounding mode and flags the floats of C lack");
        }
        let (globals, linked) = self
            .data
            .globals(mentions, |gap| functions.iter_mut().take(1).for_each(|it| it.add_gap(&gap)));
        module.globals = globals;
        let mut helpers = self.scene.helpers.lock().unwrap_or_else(|it| it.into_inner());
        let helpers: Vec<Function> = std::mem::take(&mut *helpers)
            .into_values()
            .flatten()
            .filter(|it| used.contains(&it.name))
            .collect();
        used.extend(helpers.iter().flat_map(symbols_in).map(str::to_owned));
        used.extend(linked.iter().map(|it| self.data.symbols[it].0.clone()));
        let hooked = image.hooks().into_iter().filter_map(|it| self.data.name_at(it.1));
        used.extend(hooked.map(str::to_owned));
        for address in BTreeSet::from_iter(image.imports.keys()) {
            match &self.data.symbols[address] {
                (name, _) if !used.remove(name) => {}
                (name, true) => {
                    let result =
                        result_type(self.import_results.get(address).copied().unwrap_or(0));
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
            let parameters = vec![Type::I32; usize::from(ARGUMENT_COUNT) + 1];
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
        module.globals.extend(own.map(|(name, size)| variable(&name, size, 4, Linkage::Internal)));
        module.functions.extend(helpers);
        prepare(&mut module);
        module.functions.extend(functions);
        self.link(&mut module, &used);
        module.requires.extend([Requirement::WordCalls, Requirement::PlainMemory]);
        module.requires.extend((has_floats && !settings.exact).then_some(Requirement::AnyNan));
        module
    }
}

/// The functions and globals that a function names.
fn symbols_in(function: &Function) -> impl Iterator<Item = &str> {
    function.insts.values().filter_map(|it| match it.op {
        Op::FunctionAddress { name } | Op::GlobalAddress { name } => Some(function.symbol(name)),
        _ => None,
    })
}

fn declaration(name: &str, prototype: &Prototype) -> Function {
    let mut function = Function::new(name);
    prototype.parameters.iter().for_each(|&ty| _ = function.add_param(function.entry(), ty));
    function.returns.extend(prototype.result);
    (function.linkage, function.is_variadic) = (Linkage::Imported, prototype.is_variadic);
    function
}

fn variable(name: &str, size: u32, align: u32, linkage: Linkage) -> Global {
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
