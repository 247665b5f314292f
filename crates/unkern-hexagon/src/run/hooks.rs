//! Calls a file's constructors ahead of the function that is run, and its destructors after `main`.

use unkern_ir::Phase;

use super::block::NEXT;
use super::{End, Process, Stop};
use crate::register::{LR, SP};
use crate::semantics::Cell;

#[derive(Default)]
pub(super) struct Agenda {
    /// The functions that are still to be called, the next one last.
    calls: Vec<u32>,
    destructors: Vec<u32>,
    /// Each of them starts with these in `r0` to `r5`, and with this stack pointer.
    arguments: [u32; 6],
    stack: u32,
    has_constructed: bool,
    /// How the program has ended, while its destructors run.
    end: Option<End>,
}

impl Process<'_> {
    fn hooks(&self, phase: Phase) -> Vec<u32> {
        self.image
            .hooks()
            .into_iter()
            .rev()
            .filter(|it| it.0.phase == phase)
            .map(|it| it.1)
            .collect()
    }

    pub(super) fn plan_destructors(&mut self) {
        self.agenda.destructors = self.hooks(Phase::Destructor);
    }

    /// The function's arguments must be in their places.
    pub(super) fn call_after_constructors(&mut self, function: u32) {
        self.agenda.arguments = std::array::from_fn(|number| self.get(number as u8));
        (self.agenda.stack, self.agenda.calls) = (self.get(SP), vec![function]);
        if !std::mem::replace(&mut self.agenda.has_constructed, true) {
            let constructors = self.hooks(Phase::Constructor);
            self.agenda.calls.extend(constructors);
        }
        self.call_next();
    }

    /// Says whether there was a function left.
    fn call_next(&mut self) -> bool {
        let Some(function) = self.agenda.calls.pop() else { return false };
        (0..)
            .zip(self.agenda.arguments)
            .for_each(|(number, word)| self.set(Cell::general(number), word));
        self.set(Cell::general(SP), self.agenda.stack);
        self.set(Cell::general(LR), self.top);
        self.processor.registers[NEXT] = function.into();
        true
    }

    pub(super) fn returned(&mut self) -> Result<(), Stop> {
        if self.call_next() {
            return Ok(());
        }
        let end = self.agenda.end.take().unwrap_or(End::Returned(self.pair(0)));
        self.exit(end)
    }

    /// Ends the run, once the destructors have run.
    pub(super) fn exit(&mut self, end: End) -> Result<(), Stop> {
        self.agenda.calls = Vec::from_iter(self.agenda.destructors.pop());
        self.agenda.stack = self.get(SP) & !7;
        if !self.call_next() {
            return Err(Stop::End(end));
        }
        self.agenda.end = Some(end);
        Ok(())
    }
}
