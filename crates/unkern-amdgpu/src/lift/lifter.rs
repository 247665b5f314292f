//! Turns one function into IR, an instruction at a time.
//!
//! The semantics of an instruction return `None` where they do not apply. Register writes are only
//! staged until they succeed, and they emit an op with an effect only once nothing else can fail, so
//! that the instruction can still become opaque.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use unkern_ir::ssa::Variables;
use unkern_ir::{
    Block, Build, Edge, Emit, Exit, Function, Op, OpClass, Origin, Requirement, Type, Value,
    Values, eval, values_of,
};

use super::facts::Note;
use super::mode::Mode;
use super::operands::Operands;
use super::program::Program;
use super::registers::Registers;
use super::release::Releases;
use super::review::{self, Findings, Question};
use super::routine::{Flow, Routine, Step};
use super::{Options, variable};
use crate::{Encoding, Field, Instruction, Register, RegisterFile, Target};

pub struct Lifter<'a> {
    pub program: &'a Program<'a>,
    pub routine: &'a Routine,
    pub target: Target,
    pub function: Function,
    pub block: Block,
    pub address: u64,
    pub variables: Variables,
    pub registers: Registers,
    pub operands: Operands,
    /// As it is before the current instruction.
    pub mode: Mode,
    /// Whether that instruction rounds or flushes in a way that the IR cannot say.
    pub is_misrounded: bool,
    /// The result of each instruction that bounds the index of a jump table.
    pub indices: FxHashMap<u64, Value>,
    pub questions: Vec<(u64, Question)>,
    /// The answers to the questions of an earlier lifting.
    pub findings: Findings,
    /// What the kernel requires on account of this function.
    pub requires: BTreeSet<Requirement>,
    releases: Releases,
    blocks: FxHashMap<u64, Block>,
    pub options: Options,
}

impl Emit for Lifter<'_> {
    fn function(&mut self) -> &mut Function {
        &mut self.function
    }

    fn emit(&mut self, op: Op, args: &[Value], results: &[Type]) -> Values {
        self.function.assert_well_typed(op, args, results);
        if let Some(known) =
            self.folded(op, args, results).or_else(|| self.undone(op, args, results))
        {
            return values_of(&[known]);
        }
        if self.mode.saturates() != Some(false)
            && results == [Type::F16]
            && let Some(value) = self.saturated(op, args)
        {
            return values_of(&[value]);
        }
        if let Some(values) = self.with_flushing(op, args, results) {
            return values;
        }
        if !self.mode.rounds_as(Mode::NEAREST)
            && let &[ty] = results
            && let Some(value) = self.directed(op, args, ty)
        {
            return Values::from_slice(&[value]);
        }
        let inst = self.function.make_inst(op, args, results, Origin::Address(self.address));
        self.function.blocks[self.block].insts.push(inst);
        match self.function.insts[inst].results[..] {
            [only] => values_of(&[only]),
            ref all => values_of(all),
        }
    }
}

impl<'a> Lifter<'a> {
    pub fn lift(program: &'a Program<'a>, routine: &'a Routine, options: Options) -> Self {
        let lifter = Self::new(program, routine, options).run();
        let findings = review::review(&lifter.function, &lifter.questions);
        if findings.is_empty() {
            return lifter;
        }
        Self { findings, ..Self::new(program, routine, options) }.run()
    }

    pub fn new(program: &'a Program<'a>, routine: &'a Routine, options: Options) -> Self {
        let mut function = Function::new(&routine.name);
        function.wave_size = Some(program.target.wave_size());
        function.floats = program.floats;
        function.reserve(5 * routine.steps.len());
        let blocks = routine.blocks.iter().map(|&start| (start, function.add_block())).collect();
        Self {
            program,
            routine,
            target: program.target,
            block: function.entry(),
            function,
            address: routine.code.start,
            variables: Variables::with_capacity(2 * routine.steps.len()),
            registers: Registers::default(),
            operands: Operands::default(),
            mode: program.plain_mode,
            is_misrounded: false,
            releases: Releases::default(),
            indices: FxHashMap::default(),
            questions: Vec::new(),
            findings: Findings::default(),
            requires: BTreeSet::new(),
            blocks,
            options,
        }
    }

    fn run(mut self) -> Self {
        if self.routine.is_kernel {
            self.enter_kernel();
        } else {
            self.function.signature = super::header::declared(&self.routine.name).map(Box::new);
            for &variable in &self.program.convention {
                let ty = variable::type_of(variable);
                let value = self.function.add_param(self.block, ty);
                self.function.returns.push(ty);
                if !self.program.is_library(self.routine)
                    || matches!(
                        variable,
                        super::convention::STACK_POINTER | super::convention::FRAME_POINTER
                    )
                {
                    let name = self.function.intern_symbol(&super::convention::name(variable));
                    self.function.suggest_name(value, name);
                }
                self.assign(variable, value);
            }
        }
        self.start_unskipped();
        self.end_block(Exit::Jump(self.edge(self.routine.code.start)));
        for &start in &self.routine.blocks {
            (self.block, self.address) = (self.blocks[&start], start);
            let exit = self.lift_block();
            self.end_block(exit);
        }
        std::mem::replace(&mut self.variables, Variables::with_capacity(0))
            .finish(&mut self.function);
        self
    }

    fn lift_block(&mut self) -> Exit {
        while let Some(step) = self.routine.steps.get(self.address) {
            if self.options.marks {
                self.mark();
            }
            let next = self.address + u64::from(step.instruction.size());
            self.mode = step.mode;
            for doubt in self.program.object.doubts_in(self.address..next) {
                self.function.add_gap(doubt);
            }
            match step.flow {
                Flow::Next if step.may_be_skipped() => self.lift_unless_skipped(step),
                Flow::Next => self.lift_step(step),
                Flow::Call(target) => self.lift_call(step, target),
                _ => return self.lift_exit(step, next),
            }
            if self.blocks.contains_key(&next) {
                return Exit::Jump(self.edge(next));
            }
            self.address = next;
        }
        self.lift_missing_instruction();
        Exit::Unreachable
    }

    pub fn end_block(&mut self, exit: Exit) {
        self.settle_all();
        let block = &mut self.function.blocks[self.block];
        (block.exit, block.exit_origin) = (exit, Origin::Address(self.address));
    }

    pub fn edge(&self, address: u64) -> Edge {
        Edge::to(self.blocks[&address])
    }

    pub fn lift_step(&mut self, step: &Step) {
        if self.releases.follows_release(&step.instruction) {
            self.fence();
        }
        let lifted = self.semantics(step);
        let is_misrounded = std::mem::take(&mut self.is_misrounded);
        self.conclude(&step.instruction, lifted.filter(|()| !is_misrounded));
        if self.routine.tables.values().any(|table| table.bound == self.address) {
            let index = step.instruction.register(Field::Sdst).and_then(|it| self.read(it));
            self.indices.extend(index.map(|index| (self.address, index)));
        }
    }

    /// Makes the staged writes happen, or else replaces them with an opaque op.
    pub fn conclude(&mut self, instruction: &Instruction, lifted: Option<()>) {
        match lifted {
            Some(()) => self.commit(),
            None => drop(self.lift_opaque(instruction, &[])),
        }
    }

    pub fn semantics(&mut self, step: &Step) -> Option<()> {
        use Encoding::*;
        let instruction = &step.instruction;
        self.operands = Operands::default();
        match (step.note, instruction.encoding()) {
            (Note::Unknown, _) => None,
            (Note::Address(address, half), _) => self.lift_address(instruction, address, half),
            (_, Sop1 | Sop2 | Sopc | Sopk | Sopp) => {
                self.scalar(instruction).or_else(|| self.special(instruction))
            }
            (_, Vop1 | Vop2 | Vopc | Vop3 | Vop3p | Sdwa | Dpp16 | Dpp8 | Vopd) => {
                self.vector_alu(step)
            }
            (_, Mimg) if instruction.operation().starts_with("tensor_") => {
                self.copy_tensor(instruction)
            }
            (_, Mimg) => self.image(instruction),
            (Note::Buffer(known), Mubuf) if self.is_image_buffer(instruction, known) => {
                self.image_buffer(instruction)
            }
            (note, Smem | Ds | Flat | Global | Scratch | Mubuf | Mtbuf) => {
                self.memory(instruction, note)
            }
            _ => None,
        }
    }

    /// Emits an opaque op with an instruction's real operands, and gives its `extra` results.
    pub fn lift_opaque(&mut self, instruction: &Instruction, extra: &[Type]) -> Values {
        use Encoding::*;
        self.discard();
        let is_scalar = matches!(instruction.encoding(), Sop1 | Sop2 | Sopc | Sopk | Sopp | Smem);
        let when = if is_scalar { self.boolean(true) } else { self.exec() };
        let is_input = |register: &Register| match register.file {
            RegisterFile::Exec => is_scalar,
            file => file != RegisterFile::FlatScratch,
        };
        let dwords = |register: Register| (0..register.dwords.into()).map(move |at| (register, at));
        let inputs = instruction.reads().filter(is_input).flat_map(dwords);
        let inputs: Vec<_> =
            inputs.filter_map(|(register, dword)| self.read_dword(register, dword, true)).collect();
        let outputs: Vec<_> =
            instruction.writes().filter(|&output| variable::of(output, 0).is_some()).collect();
        let types = outputs.iter().flat_map(|&output| dwords(output)).map(|_| Type::I32);
        let types: Vec<_> = types.chain(extra.iter().copied()).collect();
        let text = self.function.intern_symbol(&instruction.to_string());
        let mut results = self.opaque(&types, text, when, &inputs).into_iter();
        for output in outputs {
            let values: Values = results.by_ref().take(output.dwords.into()).collect();
            self.write_dwords(output, &values);
        }
        self.commit();
        results.collect()
    }

    fn lift_missing_instruction(&mut self) {
        let word = self.program.object.image.bytes(self.address, 4).and_then(<[u8]>::first_chunk);
        let text = match word.filter(|_| self.routine.code.contains(&self.address)) {
            Some(&word) => format!(".long {:#010x}", u32::from_le_bytes(word)),
            None => "control leaves the function".to_owned(),
        };
        let (text, when) = (self.function.intern_symbol(&text), self.boolean(true));
        self.opaque(&[], text, when, &[]);
    }

    /// What an op gives back if it only undoes the way that a value was put in registers.
    fn undone(&self, op: Op, args: &[Value], results: &[Type]) -> Option<Value> {
        let made = |index: usize| self.function.producer(args[index]);
        match op {
            Op::Join => match (made(0)?, made(1)?) {
                ((Op::Trunc, &[whole]), (Op::High, &[other])) if whole == other => Some(whole),
                _ => None,
            },
            Op::Bitcast => {
                let original = self.function.operands_of(Op::Bitcast, args[0])?[0];
                (self.function.ty(original) == results[0]).then_some(original)
            }
            Op::LaneBit => match made(0)? {
                (Op::Ballot, &[bit, when]) if self.function.as_constant(when) == Some(1) => {
                    Some(bit)
                }
                _ => None,
            },
            _ => None,
        }
    }

    /// The value of an exact op on constants, so that semantics need no special case for them.
    fn folded(&mut self, op: Op, args: &[Value], results: &[Type]) -> Option<Value> {
        self.function.as_constant(*args.first()?)?;
        let is_exact = matches!(op.info().class, OpClass::Integer | OpClass::Bits)
            || matches!(op, Op::Zext | Op::Sext | Op::Trunc | Op::High | Op::Join | Op::Bitcast)
            || matches!(op, Op::Fneg | Op::Fabs);
        let (&[result], true) = (results, is_exact) else { return None };
        let mut bits = [0; 3];
        for (bits, &arg) in bits.iter_mut().zip(args) {
            *bits = self.function.as_constant(arg)?;
        }
        let [bits, _] = eval::scalar(op, &self.function.types(args), results, &bits)?;
        Some(self.constant(result, bits))
    }
}
