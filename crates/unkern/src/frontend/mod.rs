//! What every format must answer, so that no job needs to know which one it has.
//!
//! A [`Frontend`] is one module of a file: a code object, a module of IR, or an image of Hexagon
//! code. It says which functions there are, how each looks from outside, what their IR is, and what
//! they were built for. Two further traits are for what only some formats can do.

pub mod amdgpu;
pub mod hexagon;
pub mod ir;

use std::io::{self, BufWriter, Write};
use std::ops::ControlFlow;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use unkern_ir::Module;
use unkern_report::Listing;
use unkern_verify::program::Trial;
use unkern_verify::variables::Variable;

use crate::error::{Error, ErrorKind, Result};
use crate::power::{Analysis, System};
use crate::run::Remarks;
use crate::{Function, Instruction, Launch, Outcome, Parameter, Resources, Streams, Target};

/// The part of a module that is worked on. Functions go by their indices in the front end.
#[derive(Clone, Debug)]
pub enum Scope {
    /// With all that it calls.
    Kernel(usize),
    /// All functions and data.
    Program,
    /// Some functions of a program, in rising order. The rest of it is only declared.
    Functions(Arc<[usize]>),
}

#[derive(Clone, Copy, Default)]
pub struct LiftOptions<'a> {
    /// Marks the start of each instruction, for a trace or a listing.
    pub marks: bool,
    /// Keeps the checks of the hardware that only a run needs.
    pub is_strict: bool,
    /// Keeps every bit of a float, that of a NaN too.
    pub is_exact: bool,
    /// May be given each function in a module of its own as soon as it is lifted. Taking that through
    /// the first stages saves much memory in a large program.
    pub prepare: Option<&'a (dyn Fn(&mut Module) + Sync)>,
}

pub trait Frontend: Send + Sync {
    /// The processor and the ABI, and whether the functions are kernels.
    fn target(&self) -> &Target;

    /// How many kernels there are, or functions in a program. It may have to find them first.
    fn function_count(&self) -> Result<usize>;

    fn function(&self, index: usize) -> Function<'_>;

    /// What a launch must give to a kernel, if the input says.
    fn parameters(&self, _kernel: usize) -> Option<Vec<Parameter>> {
        None
    }

    fn resources(&self, _kernel: usize) -> Resources {
        Resources::default()
    }

    /// A kernel's machine code.
    fn code(&self, _kernel: usize) -> Option<&[u8]> {
        None
    }

    /// A module of its own. A kernel is its first function, and chosen functions are its last.
    fn lift(&self, scope: &Scope, options: LiftOptions) -> Result<Module>;

    /// The named parts of the globals of a lifted kernel, where one global holds several.
    fn variables(&self, _lifted: &Module) -> Vec<Variable> {
        Vec::new()
    }

    /// Fails with the reason if there is none.
    fn machine_code(&self) -> Result<&dyn MachineCode>;

    /// `None` for kernels, which all run alike from their IR.
    fn executable(&self) -> Option<&dyn Executable> {
        None
    }
}

pub type Sink<'a> = BufWriter<&'a mut dyn Write>;
pub type Visitor<'a> = dyn FnMut(Instruction) -> ControlFlow<()> + 'a;

/// Instructions as text. `chosen` are some functions; without it, data and padding are included.
pub trait MachineCode {
    fn write(&self, chosen: Option<&[usize]>, out: &mut Sink) -> io::Result<()>;

    fn visit(&self, chosen: Option<&[usize]>, visit: &mut Visitor) -> ControlFlow<()>;

    /// The rows and blocks of a report, for each lifted function of a scope that has machine code.
    /// Those of a kernel include its callees.
    fn listings<'m>(&self, scope: &Scope, lifted: &'m Module) -> FxHashMap<&'m str, Listing>;

    /// The instruction at an address that a kernel reaches, for a trace.
    fn instruction_at(&self, _kernel: usize, _address: u64) -> Option<String> {
        None
    }
}

/// A program, which starts and calls the world in its own way.
pub trait Executable {
    /// Fails if the launch asks for what this kind of program does not have.
    fn check(&self, scope: &Scope, launch: &Launch) -> Result<Remarks>;

    fn run(&self, scope: &Scope, launch: &Launch, streams: Streams) -> Result<Outcome>;

    /// Runs it for `verify`, and says how C can start it in the same way. `lifted` is its IR.
    fn trial(&self, launch: &Launch, lifted: &Module) -> Result<Trial>;

    fn power(&self, _: &System) -> Result<Analysis> {
        Err(no_power())
    }
}

pub fn no_power() -> Error {
    Error::new(ErrorKind::Unsupported, "this is not a program in LLVM IR")
        .with_help("compile it with `clang -g -S -emit-llvm FILE.c`")
}

pub fn no_machine_code(what: &str) -> Error {
    Error::new(ErrorKind::Unsupported, format_args!("this is {what}, which holds no machine code"))
        .with_help("`unkern lift` prints it as unkern's IR, and `unkern decompile` as source")
}

/// The work on a function grows a little faster than its size, so that has limits.
pub fn check_size(name: &str, size: u64, limit: u64, what: &str) -> Result<()> {
    if size > limit {
        let cause = format_args!("{name} has {size} {what}; the limit for a function is {limit}");
        return Err(Error::new(ErrorKind::TooLarge, cause));
    }
    Ok(())
}
