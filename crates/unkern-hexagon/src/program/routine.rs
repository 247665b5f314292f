//! Takes one function through the steps from its packets to IR with variables.

use unkern_ir::{Function, Linkage, work};
use unkern_passes::recover::{Draft, Results, Style, Survey};

use super::Whole;
use super::find::Routine;
use super::flow::Body;
use super::idioms::fold_idioms;
use super::lift::{Lifted, Notes, lift};
use super::mention::Mention;
use super::resolve::resolve;
use crate::MAX_PACKET_BYTES;
use crate::semantics::Event;

/// What a function shows of the rest of the module.
pub(super) struct Finished {
    /// The addresses that it uses.
    pub mentions: Vec<Mention>,
    pub events: Vec<Event>,
    pub results: Results,
}

impl Whole<'_> {
    fn draft(&self, index: usize, body: &Body, is_final: bool) -> (Draft<'_>, Notes) {
        // A survey may be made for any job, so each draft brings its own steps.
        let bytes =
            body.nodes.iter().map(|it| (it.last - it.start) as usize + MAX_PACKET_BYTES).sum();
        work::grant(bytes, work::PER_CODE_BYTE);
        let lifted = lift(&self.scene, body, Some((self, index)), !is_final);
        let (places, habits) = (lifted.places(self), body.habits);
        let style = Style {
            is_optimised: habits.is_bundled,
            may_be_optimised: habits.is_bundled || !habits.has_frame,
            copies_stack: habits.copies_stack,
            moves_stack: habits.moves_stack,
        };
        let Lifted { function, sites, mut notes, .. } = lifted;
        let mut draft = Draft::new(function, places, sites, style, self);
        if is_final {
            draft.keep_unused_loads();
        }
        resolve(&mut draft, &mut notes, self, body);
        fold_idioms(&mut draft.function);
        (draft, notes)
    }

    pub(super) fn survey(&self, index: usize) -> Survey {
        self.draft(index, &self.routines[index].body, false).0.survey()
    }

    pub(super) fn finish(&self, index: usize, routine: &Routine) -> (Function, Finished) {
        let (mut draft, Notes { addresses, events, .. }) = self.draft(index, &routine.body, true);
        let convention = self.convention(index);
        let passed_bytes = if convention.is_variadic { self.passed_bytes(index) } else { 0 };
        let (results, live) = draft.finish(convention, passed_bytes, self.scene.settings.exact);
        let mentions =
            addresses.into_iter().filter(|it| live.contains(it.0)).map(|it| it.1).collect();
        let mut function = draft.function;
        function.name = self.data.symbols[&routine.address].0.clone();
        let is_exported = routine.symbol.is_none_or(|it| it.is_global);
        function.linkage = if is_exported { Linkage::Exported } else { Linkage::Internal };
        function.is_aligned = true;
        function.compact();
        (function, Finished { mentions, events, results })
    }
}
