//! Lifts a few instructions that stand in no code object, as one work-item sees them.

use std::collections::BTreeSet;

use unkern_container::{CodeObject, KernelDescriptor, Processor};
use unkern_ir::{Emit, Exit, Function, Requirement, Type};

use super::Options;
use super::facts::{Fact, Facts};
use super::lifter::Lifter;
use super::mode::Mode;
use super::program::Program;
use super::routine::Step;
use super::variable::{self, EXEC, SGPR_COUNT};
use crate::{Instruction, Register, RegisterFile, Target};

/// What is known of a dword that goes in.
#[derive(Clone, Copy)]
pub enum Known {
    Nothing,
    /// Its upper half.
    Top(u16),
    All(u32),
}

pub struct Fragment<'a> {
    pub target: Target,
    pub is_strict: bool,
    /// `FP16_OVFL`, if that is known. Floats round to nearest and keep their denormals.
    pub saturates: Option<bool>,
    pub instructions: &'a [Instruction],
    /// One dword each.
    pub inputs: &'a [(Register, Known)],
    pub outputs: &'a [Register],
}

impl Fragment<'_> {
    /// A function from the inputs to the outputs' dwords. `None` if an instruction has
    /// no semantics, changes `exec` or the mode, or reads a register that has no value.
    pub fn lift(&self) -> Option<(Function, BTreeSet<Requirement>)> {
        let mut descriptor = KernelDescriptor::decode(&[0; KernelDescriptor::SIZE]);
        (descriptor.ieee_mode, descriptor.dx10_clamp) = (true, true);
        let processor = Processor::from_flags(self.target.elf_mach().into(), 5);
        let object = CodeObject::without_code(processor, descriptor);
        let mut program = Program::explore(&object, &object.kernels[0], self.target).ok()?;
        program.plain_mode = Mode::plain(program.floats);
        let options = Options { marks: false, is_strict: self.is_strict };
        let mut lifter = Lifter::new(&program, &program.routines[0], options);
        let (always, mut facts, mut defined) = (lifter.boolean(true), Vec::new(), BTreeSet::new());
        lifter.assign(EXEC, always);
        for &(register, known) in self.inputs {
            let variable = variable::of(register, 0)?;
            let passed = lifter.function.add_param(lifter.block, Type::I32);
            let (value, fact) = match known {
                Known::Nothing => (passed, None),
                Known::Top(top) => (passed, Some(Fact::Top(top))),
                Known::All(bits) => (lifter.word(bits), Some(Fact::Literal(bits))),
            };
            facts.extend(fact.filter(|_| variable < SGPR_COUNT).map(|it| (variable, it)));
            lifter.assign(variable, value);
            defined.insert(variable);
        }
        let mode = program.plain_mode.with_saturation(self.saturates);
        let (mut facts, mut escaped) = (Facts::new(facts, mode), Default::default());
        for instruction in self.instructions {
            use RegisterFile::{Exec, FlatScratch, M0, Mode};
            let read = instruction.reads().filter(|it| !matches!(it.file, Exec | FlatScratch));
            // Tables list `m0` for all accesses of local memory, which ignore it from gfx9 on.
            let read =
                read.filter(|it| it.file != M0 || !instruction.operation().starts_with("ds_"));
            let is_plain = read.flat_map(variable::all_of).all(|it| defined.contains(&it))
                && !instruction.writes().any(|it| matches!(it.file, Exec | Mode | FlatScratch))
                && !instruction.operation().starts_with("s_set_")
                // A work-item that is elsewhere has no register to fetch.
                && instruction.operation() != "ds_bpermute_fi_b32";
            let note = facts.step(&object, instruction, 0, &mut escaped);
            (is_plain && facts.mode == mode).then_some(())?;
            lifter.mode = mode;
            lifter.semantics(&Step::alone(*instruction, note, mode))?;
            (!lifter.is_misrounded).then_some(())?;
            lifter.commit();
            defined.extend(instruction.writes().flat_map(variable::all_of));
        }
        let outputs = self.outputs.iter().flat_map(|&it| variable::all_of(it));
        let results = outputs.map(|it| lifter.get(it)).collect();
        lifter.function.blocks[lifter.block].exit = Exit::Return(results);
        lifter.variables.finish(&mut lifter.function);
        Some((lifter.function, lifter.requires))
    }
}
