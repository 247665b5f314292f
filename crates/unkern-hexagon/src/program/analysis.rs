//! What the lifting of one function needs to know of the others.
//!
//! The registers that calls pass are worked out for the whole file, which is quick. A function's survey
//! is made when it is first needed, and so one function costs only those of its callees.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_container::SymbolKind;
use unkern_ir::work;
use unkern_passes::recover::{Abi, Callee, Convention, Conventions, Registers, Survey};

use super::Names;
use super::abi::{self, ABI};
use super::data::Data;
use super::find::{Found, Routine};
use super::lift::Scene;
use super::linker::Linker;
use super::module::own_names;
use crate::{Image, library};

pub(super) struct Whole<'a> {
    pub scene: Scene<'a>,
    /// Lifting the whole program takes them, once all are surveyed, to free each when it is done.
    pub routines: Vec<Arc<Routine<'a>>>,
    /// The index of each of them by its name in the module.
    pub by_name: FxHashMap<String, usize>,
    /// For each, whether it only saves or restores registers, and all its calls are folded away.
    pub is_folded: Vec<bool>,
    /// The address of each. They are far quicker to search than the routines.
    pub addresses: Vec<u32>,
    pub conventions: Conventions,
    pub data: Data<'a>,
    pub linker: Linker,
    /// The results that calls take from each import without a known prototype.
    pub import_results: FxHashMap<u32, Registers>,
    /// Whether any code reads or writes `usr`, so that its overflow bit matters.
    pub has_status: bool,
    /// Whether a pointer may lead to an import that is known to take or give more than plain words.
    pub points_to_typed_import: bool,
    surveys: Vec<OnceLock<Survey>>,
    pointed_convention: OnceLock<Convention>,
    bytes_through_pointers: OnceLock<u32>,
}

/// The name of each function and import by its address, and whether it is a function.
fn symbols(
    image: &Image,
    found: &Found,
    called: &FxHashSet<u32>,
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
    /// With `is_eager`, all routines are surveyed at once.
    pub fn new(scene: Scene<'a>, found: &Found<'a>, is_eager: bool) -> Self {
        let (image, Found { routines, pointed, .. }) = (scene.image, found);
        let is_spill = |it: &Arc<Routine>| {
            image.spill(Callee::Routine(it.address)).is_some()
                && pointed.binary_search(&it.address).is_err()
        };
        let spills: Vec<bool> = routines.iter().map(is_spill).collect();
        let called: FxHashSet<u32> = (routines.iter().zip(&spills).filter(|it| !it.1))
            .flat_map(|it| it.0.body.ways())
            .filter_map(|it| match it.callee()? {
                Callee::Routine(address) | Callee::Import(address) => Some(address),
                Callee::Pointer => None,
            })
            .collect();
        let mut names = own_names();
        let symbols = symbols(image, found, &called, &mut names);
        let data = Data::new(image, found, symbols, &mut names);
        let addresses = Vec::from_iter(routines.iter().map(|it| it.address));
        let graphs = || abi::graphs(image, routines, &addresses, pointed);
        // An import whose address is taken may be a pointer's target, or may hold one.
        let is_whole = image.is_relocatable()
            && image.symbol("main").is_some()
            && !pointed.iter().any(|&it| image.is_imported(it));
        let is_folded = |(routine, is_spill): (&Arc<Routine>, bool)| {
            is_spill && !called.contains(&routine.address)
        };
        let mut whole = Self {
            scene,
            routines: routines.clone(),
            by_name: routines
                .iter()
                .map(|it| data.symbols[&it.address].0.clone())
                .zip(0..)
                .collect(),
            is_folded: routines.iter().zip(spills).map(is_folded).collect(),
            conventions: Conventions::of(ABI, &graphs(), is_whole),
            addresses: addresses.clone(),
            linker: Linker::new(image, &data),
            data,
            import_results: FxHashMap::default(),
            has_status: routines.iter().any(|it| it.body.habits.uses_status),
            points_to_typed_import: (pointed.iter())
                .any(|&it| image.import(it).is_some_and(library::needs_types)),
            surveys: routines.iter().map(|_| OnceLock::new()).collect(),
            pointed_convention: OnceLock::new(),
            bytes_through_pointers: OnceLock::new(),
        };
        whole.note_import_results();
        if is_eager {
            work::map_in_parallel(0..routines.len(), |index| _ = whole.surveyed(index));
        }
        if whole.fills_registers() {
            let abi = Abi { variadic_uses_registers: true, ..ABI };
            whole.conventions = Conventions::of(abi, &graphs(), is_whole);
            whole.note_import_results();
        }
        whole
    }

    fn note_import_results(&mut self) {
        for (index, body) in self.routines.iter().map(|it| &it.body).enumerate() {
            for way in body.ways() {
                if let Some(Callee::Import(address)) = way.callee() {
                    *self.import_results.entry(address).or_default() |=
                        self.conventions.wanted(index, body.successor(way.to));
                }
            }
        }
    }

    /// Whether the calls of the library's variadic functions use the stack only once the registers are full.
    fn fills_registers(&self) -> bool {
        let is_variadic =
            |callee| self.scene.image.prototype(callee).is_some_and(|it| it.is_variadic);
        let is_caller = |&index: &usize| {
            self.routines[index].body.ways().filter_map(|it| it.callee()).any(is_variadic)
        };
        let calls =
            (0..self.routines.len()).filter(is_caller).flat_map(|it| &self.surveyed(it).calls);
        let mut calls = calls.filter(|it| is_variadic(it.0)).peekable();
        calls.peek().is_some() && calls.all(|&(_, bytes, is_full)| bytes == 0 || is_full)
    }

    pub fn surveyed(&self, index: usize) -> &Survey {
        self.surveys[index].get_or_init(|| self.survey(index))
    }

    /// How a routine is called, on the stack too.
    pub fn convention(&self, index: usize) -> Convention {
        let Survey { stack_bytes, is_variadic, .. } = *self.surveyed(index);
        Convention { stack_bytes, is_variadic, ..self.conventions.routines[index] }
    }

    /// A convention that serves for all routines whose addresses are taken.
    pub fn pointed_convention(&self) -> Convention {
        *self.pointed_convention.get_or_init(|| {
            let targets =
                (0..self.addresses.len()).filter(|&it| self.conventions.routines[it].is_pointed_to);
            targets.map(|it| self.surveyed(it)).fold(self.conventions.pointed, |all, it| {
                Convention {
                    stack_bytes: all.stack_bytes.max(it.stack_bytes),
                    is_variadic: all.is_variadic || it.is_variadic,
                    ..all
                }
            })
        })
    }

    /// The most bytes that a call passes to a routine on the stack.
    pub fn passed_bytes(&self, index: usize) -> u32 {
        let most = |callers: &[usize], callee: Callee| {
            let new =
                Vec::from_iter(callers.iter().filter(|&&it| self.surveys[it].get().is_none()));
            work::map_in_parallel(new.into_iter(), |&it| _ = self.surveyed(it));
            let calls = callers.iter().flat_map(|&it| &self.surveyed(it).calls);
            calls.filter(|it| it.0 == callee).map(|it| it.1).max().unwrap_or(0)
        };
        let direct = most(&self.conventions.callers[index], Callee::Routine(self.addresses[index]));
        let indirect = || most(&self.conventions.callers[self.addresses.len()], Callee::Pointer);
        match self.conventions.routines[index].is_pointed_to {
            true => direct.max(*self.bytes_through_pointers.get_or_init(indirect)),
            false => direct,
        }
    }

    pub fn name_of(&self, callee: Callee) -> Option<&str> {
        match callee {
            Callee::Routine(address) | Callee::Import(address) => {
                Some(&self.data.symbols[&address].0)
            }
            Callee::Pointer => None,
        }
    }
}
