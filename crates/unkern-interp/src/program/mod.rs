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
mod watcher;

use unkern_ir::{ArgumentList, Function, Linkage, Module, Origin};

use code::Code;
use layout::Layout;
pub use layout::{Kept, Region};
pub use pages::{Pages, Refusal};
pub use process::{Process, Stop};
pub use processor::{Halt, Processor};
pub use watcher::{Made, Place, Unwatched, Watcher};

/// A place in the code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Site(u32);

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
