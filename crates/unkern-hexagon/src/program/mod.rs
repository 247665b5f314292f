//! Lifts the functions and data of a file as a program, or some of its functions.
//!
//! | Step | Where |
//! | --- | --- |
//! | find the functions, their graphs and their switches | `outline`, `effects`, `find`, `flow`, `switch` |
//! | tell addresses from numbers, and cut the data into variables | `mention`, `data` |
//! | describe the calls to `unkern_passes::recover`, and keep what that learns | `abi`, `analysis` |
//! | lift each function | `lift`, `ways`, `calls` |
//! | say what takes several instructions: tables, saved registers, divisions | `resolve`, `idioms` |
//! | have its arguments and variables recovered | `routine` |
//! | add constructors, weak symbols and aliases | `module`, `linker` |

mod abi;
mod analysis;
mod callee;
mod calls;
mod data;
mod effects;
mod find;
mod flow;
mod idioms;
mod lift;
mod linker;
mod mention;
mod module;
mod outline;
mod resolve;
mod routine;
mod switch;
mod ways;

use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::Module;

use crate::{Image, Settings, library};
use analysis::Whole;
pub use calls::SYSTEM_CALL;
use find::{Found, Routine};
use lift::Scene;

/// The code of a file. What it learns of all functions, it keeps for the next question.
pub struct Program<'a> {
    image: &'a Image<'a>,
    settings: Settings,
    /// The addresses of more functions than those that would be found.
    starts: Vec<u32>,
    found: OnceLock<Found<'a>>,
    /// For lifting single functions: without and with `exact`.
    analyses: [OnceLock<Whole<'a>>; 2],
}

/// Is given each function as soon as it is lifted, in a module of its own. It may take that through some
/// stages, which saves much memory in a large file.
pub type Prepare<'a> = &'a (dyn Fn(&mut Module) + Sync);

/// A function that was found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Function {
    /// Its symbol, or a name made from its address.
    pub name: String,
    pub address: u32,
    /// The bytes from there to the end of its last packet.
    pub size: u32,
    pub has_symbol: bool,
}

/// Packets that run one after another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    /// The addresses of the first and of the last.
    pub packets: RangeInclusive<u32>,
    /// Among the blocks of its function.
    pub successors: Vec<usize>,
}

impl<'a> Program<'a> {
    pub fn new(image: &'a Image<'a>, starts: Vec<u32>, settings: Settings) -> Self {
        Self { image, settings, starts, found: OnceLock::new(), analyses: Default::default() }
    }

    fn find(&self) -> Found<'a> {
        find::find(self.image, &Scene::new(self.image, self.settings), &self.starts)
    }

    fn found(&self) -> &Found<'a> {
        self.found.get_or_init(|| self.find())
    }

    /// In order of address. The other methods take indices into this list.
    pub fn functions(&self) -> Vec<Function> {
        let function = |it: &Arc<Routine>| Function {
            name: it.name(self.image),
            address: it.address,
            size: it.body.end - it.address,
            has_symbol: it.symbol.is_some(),
        };
        self.found().routines.iter().map(function).collect()
    }

    /// Those of a function, in order of address.
    pub fn blocks(&self, index: usize) -> Vec<Block> {
        self.found().routines[index].body.blocks()
    }

    /// All the functions and data.
    pub fn lift(&self, exact: bool, prepare: Prepare) -> Module {
        let scene = Scene::new(self.image, Settings { exact, ..self.settings });
        // Graphs that nobody else has asked for are freed before the passes need the memory.
        let whole = match self.found.get() {
            Some(found) => Whole::new(scene, found, true),
            None => Whole::new(scene, &self.find(), true),
        };
        whole.program(prepare)
    }

    /// Some functions, which come last, with declarations of what they name.
    pub fn lift_part(&self, chosen: &[usize], exact: bool, prepare: Prepare) -> Module {
        let scene = || Scene::new(self.image, Settings { exact, ..self.settings });
        let whole = self.analyses[usize::from(exact)]
            .get_or_init(|| Whole::new(scene(), self.found(), false));
        whole.part(chosen, prepare)
    }
}

/// Gives things names that differ.
#[derive(Default)]
struct Names {
    taken: FxHashSet<String>,
    counts: FxHashMap<String, u32>,
}

impl Names {
    fn claim(&mut self, wanted: &str) -> String {
        // The helpers have such names, and their calls are told by them.
        let stem =
            if library::is_helper(wanted) { format!("own_{wanted}") } else { wanted.to_owned() };
        let mut name = stem.clone();
        while !self.taken.insert(name.clone()) {
            let count = self.counts.entry(stem.clone()).or_insert(1);
            *count += 1;
            name = format!("{stem}_{count}");
        }
        name
    }
}

impl Routine<'_> {
    fn name(&self, image: &Image) -> String {
        match self.symbol {
            Some(symbol) => symbol.name.clone(),
            None if image.binary.entry == Some(self.address) => "entry".to_owned(),
            None => image.binary.made_up_name("function", self.address),
        }
    }
}
