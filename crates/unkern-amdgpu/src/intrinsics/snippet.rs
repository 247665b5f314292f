//! Gives operands registers, assembles the text that names them, and copies its IR into a function.

use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashMap;
use unkern_ir::cfg::Cfg;
use unkern_ir::{Checked, Def, Emit, Exit, Function, InstData, Op, Value, Values};

use super::words::{bits_in, packed, rebased, unpacked};
use super::{Call, Intrinsics, STAND_IN};
use crate::lift::{Fragment, Known};
use crate::{Assembler, Feature, Instruction, Register, RegisterFile, Target, tables};

/// No instruction takes more registers in one operand.
const MAX_DWORDS: usize = 32;

/// The registers of some instructions.
pub struct Snippet {
    pub target: Target,
    inputs: Vec<(Register, Value)>,
    pub outputs: Vec<Register>,
    /// The next free scalar register, and the next vector or accumulation register.
    free: [u16; 2],
    pub is_volatile: bool,
}

impl Snippet {
    pub fn new(target: Target) -> Self {
        Self { target, inputs: Vec::new(), outputs: Vec::new(), free: [0; 2], is_volatile: false }
    }

    /// Some registers of the kind that a constraint's letter names, which start with these values.
    pub fn hold(&mut self, letter: char, dwords: &[Value]) -> Option<Register> {
        let needs_own = !self.target.has(Feature::Gfx90aInstructions)
            && self.target.has(Feature::MatrixInstructions);
        let file = match letter {
            's' => RegisterFile::Sgpr,
            'v' => RegisterFile::Vgpr,
            'a' => RegisterFile::Agpr,
            // Where a product's sums lie.
            'm' if needs_own => RegisterFile::Agpr,
            'm' => RegisterFile::Vgpr,
            _ => return None,
        };
        let free = &mut self.free[usize::from(file != RegisterFile::Sgpr)];
        (dwords.len() <= MAX_DWORDS && *free < 256).then_some(())?;
        let first = free.next_multiple_of(if dwords.len() > 1 { 4 } else { 1 });
        *free = first + dwords.len() as u16;
        let registers = (first..).map(|number| Register::new(file, number, 1));
        self.inputs.extend(registers.zip(dwords.iter().copied()));
        Some(Register::new(file, first, dwords.len() as u8))
    }

    /// Fills in one placeholder of a template.
    fn operand(&mut self, call: &mut Call, name: &str) -> Option<String> {
        let (is_output, name) = name.strip_prefix('=').map_or((false, name), |it| (true, it));
        let (letter, index) = (name.chars().next()?, name[1..].parse::<usize>().ok());
        let dwords = match index {
            Some(index) if letter == 'i' => return Some(call.immediate(index)?.to_string()),
            Some(index) => packed(call.code, call.operands.get(index)?)?,
            None => vec![call.code.word(0); bits_in(call.results).div_ceil(32) as usize].into(),
        };
        let register = self.hold(letter, &dwords)?;
        self.outputs.extend(is_output.then_some(register));
        Some(register.to_string())
    }
}

impl Intrinsics {
    /// Lifts the first of some templates, parted by `|`, that the module's processor has.
    ///
    /// In a template, `{v1}` is operand 1 in vector registers, `{s1}` in scalar ones and `{i1}` as a
    /// number. `{=v}` is the result, and `{=v1}` one that starts as operand 1.
    pub(super) fn expand(&self, templates: &str, call: &mut Call) -> Option<Values> {
        self.expand_for(self.target_for(call)?, templates, false, call)
    }

    /// The same for what means the same on every processor that has it.
    pub(super) fn expand_anywhere(&self, templates: &str, call: &mut Call) -> Option<Values> {
        let targets = [self.target, Target::from_name(STAND_IN)];
        targets.into_iter().flatten().find_map(|it| self.expand_for(it, templates, false, call))
    }

    pub(super) fn expand_for(
        &self,
        target: Target,
        templates: &str,
        is_volatile: bool,
        call: &mut Call,
    ) -> Option<Values> {
        let (snippet, instruction) = templates.split('|').find_map(|template| {
            let mut snippet = Snippet { is_volatile, ..Snippet::new(target) };
            let mut pieces = template.trim().split('{');
            let (mut text, mut known) = (pieces.next()?.to_owned(), Vec::<(&str, String)>::new());
            for piece in pieces {
                let (name, rest) = piece.split_once('}')?;
                if known.iter().all(|it| it.0 != name) {
                    known.push((name, snippet.operand(call, name)?));
                }
                text.extend([&known.iter().find(|it| it.0 == name)?.1, rest]);
            }
            Some((snippet, self.assemble(target, text)?))
        })?;
        let dwords = self.lift(&snippet, &[instruction], call)?;
        unpacked(call.code, &dwords, call.results)
    }

    /// The mnemonic may also be the name that all generations share for an operation.
    pub(super) fn assemble(&self, target: Target, text: String) -> Option<Instruction> {
        let assemble = |(_, text): &(Target, String)| {
            let mut assemblers = self.assemblers.borrow_mut();
            let assembler = assemblers.entry(target).or_insert_with(|| Assembler::new(target));
            let instruction = assembler.assemble(text).ok().or_else(|| {
                let (name, operands) = text.split_once(' ')?;
                let opcode = tables::opcodes_of(target).find(|it| it.operation() == name)?;
                assembler.assemble(&format!("{} {operands}", opcode.mnemonic())).ok()
            })?;
            // The assembler takes either size of wave.
            crate::Decoder::new(target).decode(&instruction.bytes())
        };
        *self.assembled.borrow_mut().entry((target, text)).or_insert_with_key(assemble)
    }

    /// Gives the dwords of the outputs.
    pub(super) fn lift(
        &self,
        snippet: &Snippet,
        instructions: &[Instruction],
        call: &mut Call,
    ) -> Option<Values> {
        let function = &*call.code.appender.function;
        let inputs = Vec::from_iter(snippet.inputs.iter().map(|it| (it.0, known(function, it.1))));
        let fragment = |is_strict| Fragment {
            target: snippet.target,
            is_strict,
            saturates: call.saturates,
            instructions,
            inputs: &inputs,
            outputs: &snippet.outputs,
        };
        let (lifted, requires) = fragment(self.is_strict).lift()?;
        if !self.is_strict && !self.has_strict_form.get() {
            let strict = fragment(true).lift();
            self.has_strict_form.set(strict.is_some_and(|it| it.0.insts != lifted.insts));
        }
        match &mut call.code.function().kernel {
            Some(kernel) => kernel.requires.extend(requires),
            None => self.requires.borrow_mut().extend(requires),
        }
        Some(copy(call.code, &lifted, snippet))
    }
}

/// A descriptor's second dword is made as `high & 0xffff | flags`.
fn known(function: &Function, dword: Value) -> Known {
    let by_constant = |op, value| match function.operands_of(op, value)? {
        &[other, constant] => Some((other, function.as_constant(constant)? as u32)),
        _ => None,
    };
    let (rest, flags) = by_constant(Op::Or, dword).unwrap_or((dword, 0));
    match (function.as_constant(dword), by_constant(Op::And, rest)) {
        (Some(bits), _) => Known::All(bits as u32),
        (_, Some((_, ..=0xffff))) => Known::Top((flags >> 16) as u16),
        _ => Known::Nothing,
    }
}

/// Copies the ops of a fragment that its results or effects need. Code goes on where it returns.
fn copy(code: &mut Checked, lifted: &Function, snippet: &Snippet) -> Values {
    let (order, mut needed) = (Cfg::new(lifted).order, EntitySet::<Value>::new());
    let stays = |data: &InstData, needed: &EntitySet<Value>| {
        data.op.has_side_effects() || data.results.iter().any(|&it| needed.contains(it))
    };
    for block in order.iter().rev().map(|&it| &lifted.blocks[it]) {
        needed.extend(block.exit.uses());
        for data in block.insts.iter().rev().map(|&it| &lifted.insts[it]) {
            if stays(data, &needed) {
                needed.extend(data.args.iter().copied());
            }
        }
    }
    let (mut copies, mut blocks) = (Copies::new(), FxHashMap::default());
    lifted.params().iter().zip(&snippet.inputs).for_each(|(&it, input)| copies[it] = Some(input.1));
    blocks.insert(lifted.entry(), code.appender.block);
    for &block in &order[1..] {
        let own = *blocks.entry(block).or_insert(code.function().add_block());
        for &param in &lifted.blocks[block].params {
            copies[param] = Some(code.function().add_param(own, lifted.ty(param)));
        }
    }
    let (mut last, mut results) = (code.appender.block, Values::new());
    for block in order {
        code.appender.block = blocks[&block];
        let insts = lifted.blocks[block].insts.iter().map(|&it| &lifted.insts[it]);
        for data in insts.filter(|it| stays(it, &needed)) {
            copy_op(code, lifted, data, snippet.is_volatile, &mut copies);
        }
        let mut exit = lifted.blocks[block].exit.clone();
        exit.map_uses(|it| copied(code, lifted, &copies, it));
        exit.edges_mut().iter_mut().for_each(|it| it.target = blocks[&it.target]);
        match exit {
            Exit::Return(values) => (last, results) = (code.appender.block, values.into()),
            _ => code.end_block(exit),
        }
    }
    code.appender.block = last;
    results
}

type Copies = SecondaryMap<Value, Option<Value>>;

fn copied(code: &mut Checked, lifted: &Function, copies: &Copies, value: Value) -> Value {
    copies[value].unwrap_or_else(|| match lifted.def(value) {
        Def::Constant(bits) => code.constant(lifted.ty(value), bits),
        _ => code.undefined(lifted.ty(value)),
    })
}

fn copy_op(
    code: &mut Checked,
    lifted: &Function,
    data: &InstData,
    is_volatile: bool,
    copies: &mut Copies,
) {
    let args = Values::from_iter(data.args.iter().map(|&it| copied(code, lifted, copies, it)));
    let (mut op, types) = (data.op, lifted.types(&data.results));
    match &mut op {
        Op::Opaque { text } => *text = code.function().intern_symbol(lifted.symbol(*text)),
        Op::Load { volatile } => *volatile |= is_volatile,
        Op::IntToPtr if let Some(pointer) = rebased(code, args[0], types[0]) => {
            copies[data.results[0]] = Some(pointer);
            return;
        }
        _ => {}
    }
    // The hardware's accesses need no alignment.
    code.function().is_aligned &= !matches!(op, Op::Load { .. } | Op::Store { .. });
    for (&result, made) in data.results.iter().zip(code.emit(op, &args, &types)) {
        copies[result] = Some(made);
    }
}
