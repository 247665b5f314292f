//! Takes one function through the steps from its packets to IR with variables.

use rustc_hash::FxHashMap;
use unkern_ir::{Function, Linkage, work};

use super::Whole;
use super::callee::Callee;
use super::calls::Stacked;
use super::device::{is_inert, keep_unused_loads, mark_devices};
use super::frame::Frame;
use super::idioms::fold_idioms;
use super::known::Facts;
use super::lift::{Lifted, lift};
use super::mention::Mention;
use super::nans::set_nan_bits;
use super::results::{Results, gives_float};
use super::stack::{Outgoing, Usage, drop_dead_copies, pass_arguments};
use super::tidy::{drop_dead_code, tidy};
use crate::MAX_PACKET_BYTES;
use crate::semantics::Event;

/// What a function takes and passes on the stack.
#[derive(Default)]
pub(super) struct Survey {
    pub stack_bytes: u32,
    pub is_variadic: bool,
    pub is_inert: bool,
    pub gives_float: bool,
    /// The bytes of each call that may have any, and whether it fills all registers too.
    pub calls: Vec<(Callee, u32, bool)>,
}

pub(super) struct Finished {
    pub function: Function,
    /// The addresses that it uses.
    pub mentions: Vec<Mention>,
    pub events: Vec<Event>,
    pub results: Results,
}

struct Draft {
    lifted: Lifted,
    facts: Facts,
    usage: Usage,
    /// The offsets of the lowest stack pointer, and of the saved registers.
    bounds: std::ops::Range<i32>,
}

impl Whole<'_> {
    fn draft(&self, index: usize, is_final: bool) -> Draft {
        let body = &self.routines[index].body;
        // A survey may be made for any job, so each draft brings its own steps.
        let bytes =
            body.nodes.iter().map(|it| (it.last - it.start) as usize + MAX_PACKET_BYTES).sum();
        work::grant(bytes, work::PER_CODE_BYTE);
        let mut lifted = lift(&self.scene, body, Some((self, index)), !is_final);
        let facts = Facts::of(&lifted, self.scene.image);
        let pointers = facts
            .values
            .values()
            .filter(|it| matches!(it, super::known::Known::Stack { root: None, .. }));
        let bottom = pointers.filter_map(|it| it.offset()).fold(0, i32::min);
        if is_final {
            keep_unused_loads(&mut lifted, &facts, self);
        }
        let top = tidy(&mut lifted, &facts, self, body);
        fold_idioms(&mut lifted.function);
        drop_dead_code(&mut lifted.function, |name| self.is_pure(name));
        let mut usage = Usage::of(&lifted.function, &facts, &lifted.sites);
        let is_fixed = body.habits.copies_stack && !body.habits.moves_stack;
        if is_fixed && drop_dead_copies(&mut lifted.function, &facts, &usage, bottom) {
            drop_dead_code(&mut lifted.function, |name| self.is_pure(name));
            usage = Usage::of(&lifted.function, &facts, &lifted.sites);
        }
        Draft { lifted, facts, usage, bounds: bottom..top.max(bottom) }
    }

    pub(super) fn survey(&self, index: usize) -> Survey {
        let Draft { lifted, facts, usage, bounds } = self.draft(index, false);
        let (stack_bytes, is_variadic) = usage.incoming();
        let copies_stack = self.routines[index].body.habits.copies_stack;
        let outgoing = Outgoing::new(&lifted.function, &facts, &usage, bounds.end, copies_stack);
        let call = |site: &super::calls::Site| {
            let bytes = outgoing.arguments(site).iter().map(|it| it.1.bytes()).sum();
            (site.callee, bytes, site.fills_registers)
        };
        let is_inert = is_inert(&lifted, &facts, self);
        Survey {
            stack_bytes,
            is_variadic,
            is_inert,
            gives_float: gives_float(&lifted.function, &facts),
            calls: lifted.sites.iter().map(call).collect(),
        }
    }

    pub(super) fn finish(&self, index: usize) -> Finished {
        let Draft { mut lifted, mut facts, usage, bounds } = self.draft(index, true);
        let habits = self.routines[index].body.habits;
        mark_devices(&mut lifted, &facts, self, habits.is_bundled || !habits.has_frame);
        let Lifted { mut function, sites, addresses, events, .. } = lifted;
        let routine = &self.routines[index];
        let mut outgoing_end = None;
        if !sites.is_empty() {
            let outgoing = Outgoing::new(
                &function,
                &facts,
                &usage,
                bounds.end,
                routine.body.habits.copies_stack,
            );
            let mut arguments: FxHashMap<_, _> =
                sites.iter().map(|it| (it.call, outgoing.arguments(it))).collect();
            let is_sure = sites
                .iter()
                .all(|it| it.stacked != Stacked::Unsure || arguments[&it.call].is_empty());
            if sites.iter().any(|it| outgoing.may_miss(it, &arguments[&it.call])) {
                function.add_gap("a call may have more arguments on the stack than are found");
            }
            for site in &sites {
                let slots = arguments.get_mut(&site.call).expect("each has some");
                self.check_arguments(&mut function, &facts, site, slots);
            }
            outgoing_end = pass_arguments(&mut function, &mut facts, &arguments)
                .filter(|_| is_sure)
                .map(|it| it.end);
            if usage.incoming().1 && sites.iter().any(|it| it.stacked == Stacked::Unsure) {
                function.add_gap("it may pass a `va_list` to a function whose type is not known");
            }
        }
        let results = Results::of(&function, &facts, &sites);
        set_nan_bits(&mut function, &facts, self.scene.settings.exact);
        let usage = if sites.is_empty() { usage } else { Usage::of(&function, &facts, &[]) };
        let shape = self.shape(index);
        let frame = Frame {
            bounds,
            outgoing_end,
            is_optimised: routine.body.habits.is_bundled,
            shape,
            passed_bytes: if shape.is_variadic { self.passed_bytes(index) } else { 0 },
        };
        frame.rewrite(&mut function, &facts, &usage);
        let live = drop_dead_code(&mut function, |name| self.is_pure(name));
        let mentions =
            addresses.into_iter().filter(|it| live.contains(it.0)).map(|it| it.1).collect();
        function.name = self.data.symbols[&routine.address].0.clone();
        let is_exported = routine.symbol.is_none_or(|it| it.is_global);
        function.linkage = if is_exported { Linkage::Exported } else { Linkage::Internal };
        function.is_aligned = true;
        function.compact();
        Finished { function, mentions, events, results }
    }
}
