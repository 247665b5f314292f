//! A program that is being run: its state, its checkpoint, and what its host can do to it.

use unkern_ir::{Bits, Linkage, Phase, Space, Type};

use super::heap::Heap;
use super::layout::Region;
use super::memory::{Memory, OPEN, READABLE, Restore};
use super::{Callee, Program, Site, library};
use crate::{Observer, Place, Unobserved};

/// Why a process has stopped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stop {
    /// It has taken its steps, and stands before the next.
    Paused,
    /// It stands in a call of the function with this index, for the host to finish.
    Call(usize),
    Exit(i32),
    Trap(String),
    /// It has met something that has no meaning in the IR.
    Unsupported(String),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Caller {
    Program,
    Library,
    Host,
}

#[derive(Clone, Copy)]
pub(super) struct Frame {
    pub function: usize,
    /// The caller's call. For a frame that the host made, where the caller goes on.
    pub caller: u32,
    pub made_by: Caller,
    /// Where its cells start and end.
    pub base: usize,
    pub top: usize,
    /// Where its fixed locals start and end.
    pub start: u64,
    pub end: u64,
    /// How many locals of varying size there were before it.
    pub varying: usize,
    /// The address of its variadic arguments.
    pub extras: u64,
}

/// A local whose size or number is not known ahead.
#[derive(Clone, Copy)]
pub(super) struct Varying {
    pub address: u64,
    pub size: u64,
    pub site: Site,
}

/// All but memory that a checkpoint saves.
#[derive(Clone)]
pub(super) struct State {
    /// The next instruction, or the one that has stopped.
    pub position: u32,
    pub frames: Vec<Frame>,
    /// It may be longer than the frames need.
    pub cells: Vec<u64>,
    pub varying: Vec<Varying>,
    pub heap: Heap,
    pub waiting: Vec<library::sorting::Waiting>,
    /// The destructors that are still to run, the next one last.
    pub finalisers: Vec<usize>,
}

impl State {
    fn copy_from(&mut self, other: &Self) {
        self.position = other.position;
        self.frames.clone_from(&other.frames);
        self.cells.clear();
        self.cells.extend(&other.cells[..other.frames.last().map_or(0, |frame| frame.top)]);
        self.varying.clone_from(&other.varying);
        self.heap.clone_from(&other.heap);
        self.waiting.clone_from(&other.waiting);
        self.finalisers.clone_from(&other.finalisers);
    }
}

pub struct Process<'p> {
    pub(super) program: &'p Program<'p>,
    pub(super) steps: u64,
    pub(super) state: State,
    pub(super) memory: Memory,
    pub(super) saved: State,
    /// How much of `output` the checkpoint has.
    saved_output: usize,
    /// Whether the checkpoint lies after the first step. Before that no frame has anything to lose.
    has_begun: bool,
    /// The depth of a frame of the checkpoint that another call has overwritten since.
    pub(super) overwritten: Option<usize>,
    pub(super) output: Vec<u8>,
    /// What it has written to standard error, which no checkpoint covers.
    pub errors: Vec<u8>,
    /// The indices of the functions with gaps that it has entered.
    pub partial_functions: Vec<usize>,
}

impl<'p> Process<'p> {
    /// Stands at the first constructor, or at `main`. Each gets `arguments` if it takes any.
    pub fn new(program: &'p Program<'p>, arguments: &[&[u8]]) -> Result<Self, String> {
        let (module, layout) = (program.module, &program.layout);
        let is_main = |index: &usize| {
            module.functions[*index].name == "main"
                && matches!(program.callees[*index], Callee::Defined)
        };
        let main = (0..module.functions.len())
            .find(is_main)
            .ok_or("there is no function `main` to run")?;
        let mut memory = Memory::new(layout.stack..layout.heap);
        for (global, &address) in module
            .globals
            .iter()
            .zip(&layout.globals)
            .filter(|it| it.0.variable.linkage != Linkage::Imported)
        {
            memory.raw_mut(address, global.bytes.len() as u64).copy_from_slice(&global.bytes);
            memory.set_tags(
                address..address + global.size,
                if global.space == Space::Constant { READABLE } else { OPEN },
            );
            for link in &global.links {
                let target = layout.symbols[&link.target].wrapping_add_signed(link.addend);
                memory.set_raw_number(address + link.offset, layout.pointer_bytes, target.into());
            }
        }
        library::set_up(module, layout, &mut memory);
        let state = State {
            position: 0,
            frames: Vec::new(),
            cells: Vec::new(),
            varying: Vec::new(),
            waiting: Vec::new(),
            finalisers: module.hooks(Phase::Destructor).into_iter().rev().collect(),
            heap: Heap::new(layout),
        };
        let (output, errors, partial_functions) = Default::default();
        let mut process = Self {
            program,
            steps: 0,
            saved: state.clone(),
            state,
            memory,
            saved_output: 0,
            has_begun: false,
            overwritten: None,
            output,
            errors,
            partial_functions,
        };
        let no_room = |_| "the stack has no room for `main`".to_owned();
        let list = process.place_arguments(arguments).map_err(no_room)?;
        let passed =
            [arguments.len() as u64, list, list + arguments.len() as u64 * layout.pointer_bytes];
        // Each returns to the start of the one before it.
        for function in [main].into_iter().chain(module.hooks(Phase::Constructor).into_iter().rev())
        {
            process.interrupt(function).map_err(no_room)?;
            let base = process.frame().base;
            for (parameter, bits) in program.code.routines[function].parameters.iter().zip(passed) {
                parameter.set(&mut process.state.cells[base..], bits.into());
            }
        }
        Ok(process)
    }

    /// Gives the address of a list of the strings, which ends in a null pointer.
    fn place_arguments(&mut self, arguments: &[&[u8]]) -> Result<u64, Stop> {
        let width = self.program.layout.pointer_bytes;
        let list = self.make_varying((arguments.len() as u64 + 1) * width, width)?;
        for (place, text) in (list..).step_by(width as usize).zip(arguments) {
            let address = self.make_varying(text.len() as u64 + 1, 1)?;
            self.memory.raw_mut(address, text.len() as u64).copy_from_slice(text);
            self.memory.set_raw_number(place, width, address.into());
        }
        Ok(list)
    }

    /// The number of steps that have begun. Going back to a checkpoint does not lower it.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// Where it has stopped, or after a pause where it goes on.
    pub fn site(&self) -> Site {
        Site(self.state.position)
    }

    /// That site, and then each call that led to it.
    pub fn backtrace(&self) -> impl Iterator<Item = Site> {
        [self.site()]
            .into_iter()
            .chain(self.state.frames.iter().skip(1).rev().map(|frame| Site(frame.caller)))
    }

    /// What it has written to standard output and has not undone.
    pub fn output(&self) -> &[u8] {
        &self.output
    }

    /// Takes the output away. With `only_saved`, what a failure could still undo stays.
    pub fn take_output(&mut self, only_saved: bool) -> Vec<u8> {
        let length = if only_saved { self.saved_output } else { self.output.len() };
        self.saved_output = 0;
        self.output.drain(..length).collect()
    }

    /// The arguments of the call in which it stands.
    pub fn arguments(&self) -> impl Iterator<Item = (Type, Bits)> {
        let cells = &self.state.cells[self.frame().base..];
        self.operation().operands[1..].iter().map(|slot| (slot.ty, slot.get(cells)))
    }

    /// `None` unless it belongs to a live object.
    pub fn byte(&self, address: u64) -> Option<u8> {
        self.memory.readable(address).next()
    }

    /// The string at an address, without its zero.
    pub fn string(&self, address: u64) -> Result<&[u8], Stop> {
        let length = self.memory.readable(address).take_while(|&byte| byte != 0).count() as u64;
        self.check(address, length + 1, false)?;
        Ok(self.memory.raw(address, length))
    }

    /// Finishes the call in which it stands, and gives the places of the results.
    pub fn finish_call(
        &mut self,
        result: impl Fn(Type) -> Bits,
        observer: &mut impl Observer,
    ) -> Vec<Place> {
        let (operation, base) = (self.operation(), self.frame().base);
        operation
            .results
            .iter()
            .for_each(|slot| slot.set(&mut self.state.cells[base..], result(slot.ty)));
        self.state.position += 1;
        if !observer.follows_values() {
            return Vec::new();
        }
        let results = self.places(&operation.results);
        observer.used(&self.places(&operation.operands));
        observer.flowed(&results, &[]);
        results
    }

    /// Calls a function that takes nothing. When it returns, the process goes on from here.
    pub fn interrupt(&mut self, function: usize) -> Result<(), Stop> {
        self.push_frame(function, Caller::Host, self.state.varying.len(), &mut Unobserved)
    }

    pub fn checkpoint(&mut self) {
        self.saved.copy_from(&self.state);
        (self.saved_output, self.overwritten) = (self.output.len(), None);
        self.has_begun = self.steps > 0;
        self.memory.checkpoint();
    }

    /// Goes back to the checkpoint, of which there must be one. What is kept stays as it is.
    pub fn go_back(&mut self) -> Result<(), Stop> {
        let layout = &self.program.layout;
        if layout.is_kept(Region::Heap) {
            self.saved.heap.clone_from(&self.state.heap);
        }
        self.state.copy_from(&self.saved);
        self.output.truncate(self.saved_output);
        self.memory.go_back(|address| match layout.region(address) {
            region if !layout.is_kept(region) => Restore::All,
            // Which locals exist is part of the call chain.
            Region::Stack => Restore::Tags,
            _ => Restore::Nothing,
        });
        let Some(depth) =
            self.overwritten.filter(|_| self.has_begun && layout.is_kept(Region::Stack))
        else {
            return Ok(());
        };
        let name = &self.program.module.functions[self.state.frames[depth].function].name;
        Err(Stop::Trap(format!(
            "it resumes in a frame of {name} that another call has overwritten"
        )))
    }

    /// Becomes a copy of another process of the same program, which has a checkpoint.
    pub fn copy_from(&mut self, other: &Self) {
        (self.steps, self.saved_output, self.overwritten) =
            (other.steps, other.saved_output, other.overwritten);
        self.has_begun = other.has_begun;
        self.state.copy_from(&other.state);
        self.saved.copy_from(&other.saved);
        self.memory.copy_from(&other.memory);
        self.output.clone_from(&other.output);
        self.errors.clear();
    }
}
