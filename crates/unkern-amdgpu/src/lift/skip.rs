//! `s_setvskip`, after which the wave passes over its vector instructions.

use unkern_ir::{Build, Edge, Emit, Exit, Type};

use super::lifter::Lifter;
use super::mode::Mode;
use super::routine::Step;
use super::variable::{self, EXEC, VSKIP};
use crate::Instruction;

pub fn may_skip(mode: Mode, instruction: &Instruction) -> bool {
    mode.may_skip() && !instruction.encoding().is_scalar()
}

impl Step {
    pub fn may_be_skipped(&self) -> bool {
        may_skip(self.mode, &self.instruction)
    }
}

impl Lifter<'_> {
    pub fn start_unskipped(&mut self) {
        if self.routine.steps.iter().any(|(_, step)| step.mode.may_skip()) {
            let no = self.boolean(false);
            self.assign(VSKIP, no);
        }
    }

    pub fn set_skipping(&mut self, instruction: &Instruction) -> Option<()> {
        let [bits, index] = self.sources(instruction, Type::I32)?;
        let index = self.and_with(index, 31);
        let moved = self.lshr(bits, index);
        let bit = self.and_with(moved, 1);
        let skips = self.differs(bit, 0);
        self.stage(VSKIP, skips);
        Some(())
    }

    /// Gives the instruction a block of its own, and branches round that.
    pub fn lift_unless_skipped(&mut self, step: &Step) {
        let (skips, active) = (self.get(VSKIP), self.exec());
        let [own, rest] = [(); 2].map(|()| self.function.add_block());
        self.end_block(Exit::Branch(skips, [rest, own].map(Edge::to)));
        // What follows looks at how `exec` was made, which a block's parameter would hide.
        self.block = own;
        self.assign(EXEC, active);
        self.lift_step(step);
        self.end_block(Exit::Jump(Edge::to(rest)));
        self.block = rest;
        if !step.instruction.writes().flat_map(variable::all_of).any(|it| it == EXEC) {
            self.assign(EXEC, active);
        }
    }
}
