//! Runs a C program: with a stack, a heap and a library, and with every access checked.
//!
//! A step is what lies between two `mark` ops, or one op in a function that has none. A process
//! can take a checkpoint and go back to it while some of its memory keeps its contents. It reaches
//! nothing outside itself: a call that it cannot make stops it, and its host decides.

mod calls;
mod code;
mod compile;
mod execute;
mod heap;
mod layout;
mod library;
mod memory;
mod pages;
mod process;
mod processor;
mod quick;
mod stray;

use unkern_ir::{ArgumentList, Function, Linkage, Module, Origin};

use code::Code;
use layout::Layout;
pub use layout::{Kept, Region};
pub use library::symbols::null_import_gap;
pub use pages::{Pages, Refusal};
pub use process::{Process, Stop};
pub use processor::{Halt, Processor};

/// A place in the code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Site(u32);

impl Site {
    /// Its place among [`Program::sites`].
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Where a site is in the source. Without debug info the file is empty and the line is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location<'m> {
    pub function: &'m str,
    pub file: &'m str,
    pub line: u32,
}

/// Who answers a call.
#[derive(Clone, Copy)]
enum Callee {
    Defined,
    Library(library::Entry),
    Host,
}

/// A module that is ready for any number of runs.
pub struct Program<'m> {
    module: &'m Module,
    layout: Layout,
    code: Code,
    callees: Vec<Callee>,
    /// What a `va_list` is, and the largest alignment of an argument in one.
    argument_list: (ArgumentList, u32),
}

impl<'m> Program<'m> {
    /// Calls of a function that `is_hosted` go to the host, whether the module defines it or not.
    pub fn new(
        module: &'m Module,
        kept: Kept,
        is_hosted: impl Fn(&Function) -> bool,
    ) -> Result<Self, String> {
        let mut layout = Layout::new(module, kept)?;
        let callee = |function: &Function| match function.linkage {
            _ if is_hosted(function) => Callee::Host,
            Linkage::Imported => {
                library::find(&function.name).map_or(Callee::Host, Callee::Library)
            }
            _ => Callee::Defined,
        };
        layout.bind(module, |function| {
            is_hosted(function) || library::find(&function.name).is_some()
        });
        let code = compile::compile(module, &layout);
        let argument_list = code
            .routines
            .iter()
            .find_map(|it| it.argument_list)
            .unwrap_or((ArgumentList::Pointer, 1));
        Ok(Self {
            module,
            layout,
            code,
            callees: module.functions.iter().map(callee).collect(),
            argument_list,
        })
    }

    pub fn module(&self) -> &'m Module {
        self.module
    }

    pub fn sites(&self) -> impl ExactSizeIterator<Item = Site> + use<> {
        (0..self.code.origins.len() as u32).map(Site)
    }

    pub fn locate(&self, site: Site) -> Location<'m> {
        let (function, origin) = self.code.origins[site.0 as usize];
        let function = &self.module.functions[function as usize];
        let (file, line) = if let Origin::Line { file, line } = origin {
            (function.symbol(file), line)
        } else {
            ("", 0)
        };
        Location { function: &function.name, file, line }
    }

    /// Why a run may go another way than the linked program, whatever it reaches.
    pub fn gaps(&self) -> impl Iterator<Item = String> {
        let names = self.module.functions.iter().map(|it| &it.name);
        let names = names.chain(self.module.globals.iter().map(|it| &it.name));
        names.filter(|it| self.layout.symbols[*it] == 0).filter_map(|it| null_import_gap(it))
    }

    /// The address of each of the module's globals.
    pub fn global_addresses(&self) -> &[u64] {
        &self.layout.globals
    }

    /// Whether the byte at an address keeps its contents when a process goes back to its checkpoint.
    #[inline]
    pub fn is_kept(&self, address: u64) -> bool {
        self.layout.is_kept(self.layout.region(address))
    }

    pub fn may_hold_objects(&self, address: u64) -> bool {
        self.layout.may_hold_objects(address)
    }

    pub fn region(&self, address: u64) -> Region {
        self.layout.region(address)
    }
}
