//! Lifts all the functions and data of a file, as a program.
//!
//! | Step | Where |
//! | --- | --- |
//! | find the functions, their graphs and their switches | `find`, `flow`, `switch` |
//! | tell addresses from numbers, and cut the data into variables | `mention`, `data` |
//! | work out the registers that calls pass | `effects`, `abi` |
//! | lift each function | `lift`, `ways`, `calls` |
//! | drop what only the machine needs | `known`, `tidy`, `idioms` |
//! | keep what a device or a NaN would show | `device`, `nans` |
//! | pass arguments on the stack, and cut frames into variables | `stack`, `foreign`, `frame` |
//! | check that what passes between files is a plain word | `results` |
//! | add constructors, weak symbols and aliases | `linker` |

mod abi;
mod callee;
mod calls;
mod data;
mod device;
mod effects;
mod find;
mod flow;
mod foreign;
mod frame;
mod idioms;
mod known;
mod lift;
mod linker;
mod mention;
mod module;
mod nans;
mod results;
mod routine;
mod stack;
mod switch;
mod tidy;
mod ways;

use std::ops::RangeInclusive;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{Image, Settings, library};
use abi::Abi;
use callee::Callee;
pub use calls::SYSTEM_CALL;
use data::Data;
use effects::Arguments;
use find::Routine;
use lift::Scene;
pub use module::lift;

/// A function that was found.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Function {
    /// Its symbol, or a name made from its address.
    pub name: String,
    pub address: u32,
    /// The bytes from there to the end of its last packet.
    pub size: u32,
    pub has_symbol: bool,
    /// In order of address.
    pub blocks: Vec<Block>,
}

/// Packets that run one after another.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    /// The addresses of the first and of the last.
    pub packets: RangeInclusive<u32>,
    /// Among the blocks of its function.
    pub successors: Vec<usize>,
}

/// The functions of a file in order of address. `starts` are the addresses of some more.
pub fn functions(image: &Image, starts: &[u32]) -> Vec<Function> {
    let found = find::find(image, &Scene::new(image, Settings::default()), starts);
    let function = |it: &Routine| Function {
        name: it.name(image),
        address: it.address,
        size: it.body.end - it.address,
        has_symbol: it.symbol.is_some(),
        blocks: it.body.blocks(),
    };
    found.routines.iter().map(function).collect()
}

/// What the lifting of one function needs to know of the others.
struct Whole<'a> {
    scene: &'a Scene<'a>,
    routines: &'a [Routine<'a>],
    abi: Abi,
    data: Data<'a>,
    /// The results that calls take from each import without a known prototype.
    import_results: FxHashMap<u32, Arguments>,
    /// For each routine, the most bytes that a call passes to it on the stack.
    passed_bytes: Vec<u32>,
    /// Whether any code reads or writes `usr`, so that its overflow bit matters.
    has_status: bool,
    /// Whether a pointer may lead to an import that is known to take or give more than plain words.
    points_to_typed_import: bool,
    /// The names of the routines that touch only their own frames.
    inert: FxHashSet<String>,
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

impl Whole<'_> {
    fn name_of(&self, callee: Callee) -> Option<&str> {
        match callee {
            Callee::Routine(address) | Callee::Import(address) => {
                Some(&self.data.symbols[&address].0)
            }
            Callee::Pointer => None,
        }
    }

    /// Whether a call of this name does nothing but compute its results.
    fn is_pure(&self, name: &str) -> bool {
        library::is_helper(name) && !self.has_status
    }
}
