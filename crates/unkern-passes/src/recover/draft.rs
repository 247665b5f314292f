//! Takes a function from a stack pointer that is a number to arguments and variables.
//!
//! What a function takes on the stack shows only once it is lifted, and its callers need to know.
//! So each is drafted twice: for a [`Survey`], which asks for no other, and then to be finished.

use std::ops::Range;

use cranelift_entity::EntitySet;
use unkern_ir::{Function, Value};

use super::dataflow::drop_dead_code;
use super::frames::usage::Usage;
use super::signatures::outgoing::Outgoing;
use super::{CallSite, Callee, CalleeKind, Convention, Environment, Place, Places, Results};

/// What the machine code shows of how it was compiled.
#[derive(Clone, Copy, Debug, Default)]
pub struct Style {
    pub is_optimised: bool,
    /// Whether it may have been optimised, so that a repeated load is there for a reason.
    pub may_be_optimised: bool,
    /// Whether it copies the stack pointer, as it does to put arguments there.
    pub copies_stack: bool,
    /// Whether the stack pointer gets a value that is no constant step from its last.
    pub moves_stack: bool,
}

/// What a function takes and passes on the stack.
pub struct Survey {
    pub stack_bytes: u32,
    pub is_variadic: bool,
    /// Whether it touches only its own frame, as a delay does.
    pub is_inert: bool,
    pub gives_float: bool,
    /// The bytes of each call that may have any, and whether it fills all registers too.
    pub calls: Vec<(Callee, u32, bool)>,
}

pub struct Draft<'e> {
    pub function: Function,
    pub places: Places,
    /// The offsets from the lowest stack pointer to the saved registers, which a front end takes out.
    pub bounds: Range<i32>,
    pub(super) sites: Vec<CallSite>,
    pub(super) style: Style,
    pub(super) environment: &'e dyn Environment,
}

impl<'e> Draft<'e> {
    pub fn new(
        function: Function,
        places: Places,
        sites: Vec<CallSite>,
        style: Style,
        environment: &'e dyn Environment,
    ) -> Self {
        let pointers =
            places.values.values().filter(|it| matches!(it, Place::Stack { root: None, .. }));
        let bounds =
            pointers.filter_map(|it| it.offset()).fold(0, i32::min)..-places.abi.record_bytes;
        Self { function, places, bounds, sites, style, environment }
    }

    fn drop_dead_code(&mut self) -> EntitySet<Value> {
        let environment = self.environment;
        let is_pure = |name: &str| {
            matches!(environment.callee_kind(name), CalleeKind::Helper { is_pure: true, .. })
        };
        drop_dead_code(&mut self.function, is_pure)
    }

    /// How the frame is used by the code that matters.
    fn usage(&mut self) -> Usage {
        self.bounds.end = self.bounds.end.max(self.bounds.start);
        self.drop_dead_code();
        let usage = Usage::of(self);
        if !(self.style.copies_stack && !self.style.moves_stack && usage.drop_dead_copies(self)) {
            return usage;
        }
        self.drop_dead_code();
        Usage::of(self)
    }

    pub fn survey(mut self) -> Survey {
        let usage = self.usage();
        let (stack_bytes, is_variadic) = usage.incoming(&self.places.abi);
        let outgoing = Outgoing::new(&self, &usage);
        let call = |site: &CallSite| {
            let bytes = outgoing.arguments(site).iter().map(|it| it.1.bytes()).sum();
            (site.callee, bytes, site.fills_registers)
        };
        Survey {
            stack_bytes,
            is_variadic,
            is_inert: self.is_inert(),
            gives_float: self.gives_float(),
            calls: self.sites.iter().map(call).collect(),
        }
    }

    /// `passed_bytes` is the most that a call passes to it on the stack, if it is variadic. Gives the
    /// values that are still live.
    pub fn finish(
        &mut self,
        convention: Convention,
        passed_bytes: u32,
        is_exact: bool,
    ) -> (Results, EntitySet<Value>) {
        let usage = self.usage();
        self.mark_devices();
        let has_calls = !self.sites.is_empty();
        let outgoing_end = if has_calls { self.pass_arguments(&usage) } else { None };
        let results = Results::of(self);
        self.sites.clear();
        if self.places.abi.fills_nans {
            super::nans::set_nan_bits(&mut self.function, &self.places, is_exact);
        }
        let usage = if has_calls { Usage::of(self) } else { usage };
        self.cut_frame(&usage, outgoing_end, convention, passed_bytes);
        (results, self.drop_dead_code())
    }
}
