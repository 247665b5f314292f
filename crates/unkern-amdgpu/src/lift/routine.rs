//! Finds the instructions and blocks of one function.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use unkern_container::CodeObject;

use super::convention::Sgprs;
use super::facts::{Escaped, Facts, Indexing, Note, RETURN_ADDRESS};
use super::jump_table::{self, JumpTable};
use super::labels::{self, Jumps};
use super::mode::Mode;
use super::steps::Steps;
use super::variable;
use crate::{Decoder, Field, Instruction};

/// How often resolving the computed jumps may show new code.
const MAX_ROUNDS: usize = 256;

/// Where control goes after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Next,
    /// To the address, if it is known, and then on to the next instruction.
    Call(Option<u64>),
    Jump(u64),
    /// To the address or to the next instruction.
    Branch(u64),
    TailCall(u64),
    /// To one of the labels that the routine has for this jump, which may also write a return address.
    Dispatch,
    Return,
    Trap,
    /// To somewhere that is not known.
    Lost,
}

#[derive(Clone, Copy)]
pub struct Step {
    pub instruction: Instruction,
    pub note: Note,
    pub flow: Flow,
    pub indexing: Indexing,
    pub mode: Mode,
    /// For a call, whether `s[0:3]` is known to hold something else than the scratch descriptor.
    pub lacks_scratch: bool,
    /// The start of the block that it was last seen in.
    block: u64,
}

impl Step {
    /// One that stands in no routine.
    pub fn alone(instruction: Instruction, note: Note, mode: Mode) -> Self {
        let (flow, indexing) = (Flow::Next, Some(0));
        Self { instruction, note, flow, indexing, mode, lacks_scratch: false, block: 0 }
    }
}

pub struct Routine {
    pub name: String,
    pub is_kernel: bool,
    pub code: Range<u64>,
    /// Where blocks start, in order. One may start at an address that has no step.
    pub blocks: Vec<u64>,
    pub steps: Steps,
    pub escaped: Escaped,
    /// By the address of the jump.
    pub tables: FxHashMap<u64, JumpTable>,
    /// Unless this is empty, the addresses of labels are numbers that only these jumps depend on.
    pub jumps: Jumps,
    /// Whether the code after a call to a label is explored before anything is known to return there.
    is_scouting: bool,
    /// Each callee, with the registers whose facts have outlasted a call to it.
    pub kept_across: Vec<(u64, Sgprs)>,
}

impl Routine {
    pub fn new(name: String, is_kernel: bool, code: Range<u64>) -> Self {
        let (blocks, steps, escaped, tables, jumps, is_scouting, kept_across) = Default::default();
        Self {
            name,
            is_kernel,
            code,
            blocks,
            steps,
            escaped,
            tables,
            jumps,
            is_scouting,
            kept_across,
        }
    }

    /// Whether an address lies within this function, and is not that of another.
    pub fn is_label(&self, object: &CodeObject, address: u64) -> bool {
        self.code.contains(&address) && object.function_at(address).is_none()
    }

    /// Finds all the code that the function reaches. Each computed jump that is resolved shows more of it.
    /// `spoiled` has what is known of the registers that callees spoil, by their address.
    pub fn explore(
        &mut self,
        object: &CodeObject,
        decoder: Decoder,
        facts: Facts,
        spoiled: &FxHashMap<u64, Sgprs>,
    ) {
        let settle = |this: &mut Self, jumps, is_scouting| {
            let fresh = Self::new(this.name.clone(), this.is_kernel, this.code.clone());
            *this = Self { jumps, is_scouting, ..fresh };
            this.settle(object, decoder, facts.clone(), spoiled);
        };
        settle(self, Jumps::new(), false);
        let is_open = |(at, step): (u64, &Step)| match step.flow {
            Flow::Call(Some(callee)) => self.is_label(object, callee),
            Flow::Call(None) | Flow::Lost => !self.tables.contains_key(&at),
            _ => false,
        };
        if !self.steps.iter().any(is_open) {
            return;
        }
        for _ in 0..MAX_ROUNDS {
            let found = labels::find_jumps(object, self);
            match found.filter(|found| self.jumps.keys().all(|it| found.contains_key(it))) {
                Some(found) if found != self.jumps => settle(self, found, true),
                Some(found) if self.is_scouting => settle(self, found, false),
                Some(_) => return,
                None => break,
            }
        }
        if !self.jumps.is_empty() {
            settle(self, Jumps::new(), false);
        }
    }

    /// Walks the code from its start until the facts at every block have settled.
    fn settle(
        &mut self,
        object: &CodeObject,
        decoder: Decoder,
        facts: Facts,
        spoiled: &FxHashMap<u64, Sgprs>,
    ) {
        self.steps.reserve(((self.code.end - self.code.start) / 5).min(1 << 16) as usize);
        let mut entries = BTreeMap::from([(self.code.start, facts)]);
        let mut pending = BTreeSet::from([self.code.start]);
        while let Some(start) = pending.pop_first() {
            let mut facts = entries[&start].clone();
            let is_start = |address| entries.contains_key(&address);
            let successors = self.walk(object, decoder, start, &mut facts, spoiled, is_start);
            for next in successors {
                if let Some(known) = entries.get_mut(&next) {
                    pending.extend(known.meet(&facts, &mut self.escaped).then_some(next));
                } else {
                    entries.insert(next, facts.clone());
                    pending.insert(next);
                    // The block that this one splits must now flow into it.
                    pending.extend(self.steps.get(next).map(|step| step.block));
                }
            }
        }
        self.blocks = entries.into_keys().collect();
        // A later branch into the middle of a table's block would skip the bound on its index.
        let blocks = &self.blocks;
        self.tables.retain(|&jump, table| {
            blocks.partition_point(|&it| it <= jump)
                == blocks.partition_point(|&it| it <= table.bound)
        });
    }

    /// Goes through one block, and gives its successors.
    fn walk(
        &mut self,
        object: &CodeObject,
        decoder: Decoder,
        block: u64,
        facts: &mut Facts,
        spoiled: &FxHashMap<u64, Sgprs>,
        is_start: impl Fn(u64) -> bool,
    ) -> SmallVec<[u64; 2]> {
        let mut address = block;
        while let Some(instruction) = self.decode(object, decoder, address) {
            let (indexing, mode, banks) = (facts.indexing, facts.mode, facts.banks);
            let instruction = instruction.with_banks(banks.unwrap_or(0));
            let is_call = matches!(instruction.operation(), "s_swappc_b64" | "s_call_b64");
            let lacks_scratch = is_call && facts.lacks_scratch();
            let note = facts.step(object, &instruction, address, &mut self.escaped);
            let flow = match self.flow(object, &instruction, address, note) {
                _ if self.jumps.contains_key(&address) => Flow::Dispatch,
                // Functions are lifted to start and end in the first bank of registers.
                Flow::Call(_) | Flow::TailCall(_) if banks != Some(0) => Flow::Lost,
                Flow::Return if banks != Some(0) && !self.is_kernel => Flow::Lost,
                flow => flow,
            };
            if let Flow::Call(Some(callee)) = flow {
                self.kept_across
                    .push((callee, facts.spoil(spoiled.get(&callee).copied().unwrap_or(0))));
            }
            let step = Step { instruction, note, flow, indexing, mode, lacks_scratch, block };
            // Two readings of the same bytes have met, so the rest becomes a block of its own.
            let is_new = self.steps.insert(address, step);
            address += u64::from(instruction.size());
            let joins = is_new && self.steps.get(address).is_some();
            match flow {
                Flow::Next | Flow::Call(_) if !is_start(address) && !joins => {}
                Flow::Next | Flow::Call(_) => return smallvec![address],
                Flow::Jump(target) => return smallvec![target],
                Flow::Branch(target) => return smallvec![target, address],
                Flow::Dispatch => {
                    let jump = address - u64::from(instruction.size());
                    let after = (is_call && self.is_scouting).then_some(address);
                    return self.jumps[&jump].iter().copied().chain(after).collect();
                }
                Flow::Lost if instruction.operation() == "s_setpc_b64" => {
                    return self.follow_table(object, block..address).unwrap_or_default();
                }
                Flow::TailCall(_) | Flow::Return | Flow::Trap | Flow::Lost => break,
            }
        }
        SmallVec::new()
    }

    /// The targets of the jump that ends a block, if it goes through a table.
    fn follow_table(
        &mut self,
        object: &CodeObject,
        block: Range<u64>,
    ) -> Option<SmallVec<[u64; 2]>> {
        let step = |address| self.steps.get(address).map(|step| (address, step.instruction));
        let next = |&(address, it): &(u64, Instruction)| step(address + u64::from(it.size()));
        let steps = std::iter::successors(step(block.start), next);
        let steps: Vec<_> = steps.take_while(|step| step.0 < block.end).collect();
        let jump = steps.last()?.0;
        self.tables.remove(&jump);
        let table = jump_table::find(object, &steps)?;
        table.targets.iter().all(|target| self.code.contains(target)).then_some(())?;
        // The addresses in code that the block makes only serve the jump.
        for (address, _) in steps {
            if let Note::Address(made, _) = self.steps.get(address)?.note {
                self.escaped.remove(&made);
            }
        }
        Some(self.tables.entry(jump).or_insert(table).targets.iter().copied().collect())
    }

    fn decode(&self, object: &CodeObject, decoder: Decoder, address: u64) -> Option<Instruction> {
        if let Some(step) = self.steps.get(address) {
            return Some(step.instruction);
        }
        self.code.contains(&address).then_some(())?;
        decoder.decode(object.image.bytes(address, self.code.end - address)?)
    }

    fn flow(&self, object: &CodeObject, instruction: &Instruction, at: u64, note: Note) -> Flow {
        let direct = instruction.branch_target(at);
        let known = if let Note::Target(target) = note { Some(target) } else { direct };
        let is_function = |&target: &u64| object.function_size(target).is_some();
        match (instruction.operation(), known) {
            (_, Some(_)) if note == Note::Unknown => Flow::Lost,
            ("s_endpgm" | "s_endpgm_saved" | "s_endpgm_ordered_ps_done", _) if self.is_kernel => {
                Flow::Return
            }
            ("s_swappc_b64" | "s_call_b64", _) => Flow::Call(known.filter(is_function)),
            ("s_branch" | "s_setpc_b64", Some(target)) if self.code.contains(&target) => {
                Flow::Jump(target)
            }
            ("s_branch", Some(target)) => Flow::Jump(target),
            ("s_setpc_b64", _) if self.is_kernel => Flow::Lost,
            ("s_setpc_b64", Some(target)) if is_function(&target) => Flow::TailCall(target),
            ("s_setpc_b64", None) => {
                // The address may have been through memory, so the convention has to vouch for it.
                let source = instruction.register(Field::Src0).and_then(|it| variable::of(it, 0));
                let returns = note == Note::Return || source == Some(RETURN_ADDRESS);
                if returns { Flow::Return } else { Flow::Lost }
            }
            ("s_add_pc_i64", _) => {
                match instruction.operand(Field::Src0).and_then(|it| it.constant()) {
                    Some(distance) if note == Note::Plain => {
                        Flow::Jump((at + u64::from(instruction.size())).wrapping_add(distance))
                    }
                    _ => Flow::Lost,
                }
            }
            ("s_trap", _) if instruction.immediate(Field::Simm16) == Some(2) => Flow::Trap,
            (
                "s_setpc_b64"
                | "s_endpgm"
                | "s_endpgm_saved"
                | "s_endpgm_ordered_ps_done"
                | "s_rfe_b64"
                | "s_rfe_restore_b64"
                | "s_cbranch_join"
                | "s_cbranch_g_fork"
                | "s_code_end"
                | "v_illegal",
                _,
            ) => Flow::Lost,
            (_, Some(target)) => Flow::Branch(target),
            (_, None) => Flow::Next,
        }
    }
}
