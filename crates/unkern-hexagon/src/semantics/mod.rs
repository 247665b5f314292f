//! What a packet does, as IR.
//!
//! Every instruction reads the registers as they were before the packet, but for its `.new`
//! operands. Memory is accessed in the packet's order. A [`Host`] keeps the registers, and takes the
//! jumps: one for running blocks of code, and one for whole functions.

mod cabac;
pub(crate) mod code;
mod dsp;
mod expressions;
mod float;
mod memory;
mod multiply;
mod plain;
mod registers;
mod syntax;
mod vector;

use smallvec::SmallVec;
use unkern_ir::{Build, Origin, Type};

use crate::register::control;
use crate::tables::flag;
use crate::{Class, Flow, Instruction, Packet, Register};
use code::{Code, Term};
pub(crate) use registers::Cell;
use syntax::{Expr, Statement};
pub(crate) use vector::Buffer;

pub(crate) type Terms<'c> = SmallVec<[Term<'c>; 4]>;

/// Builds a helper from its parameters, and gives its results and whether it has saturated.
pub(crate) type Body<'a> =
    &'a dyn for<'h> Fn(&'h Code, &[Term<'h>]) -> Option<(Terms<'h>, Option<Term<'h>>)>;

pub(crate) trait Host<'c> {
    /// `None` for a register whose value the host cannot give.
    fn read(&mut self, cell: Cell) -> Option<Term<'c>>;
    fn write(&mut self, cell: Cell, value: Term<'c>);
    /// An immediate that may be an address. `is_relative` says that it was counted from `pc`.
    fn immediate(&mut self, instruction: &Instruction, value: u32, is_relative: bool) -> Term<'c>;
    /// The whole address of which an instruction sets a half, if that is known.
    fn half_of_address(&mut self, _: &Instruction) -> Option<Term<'c>> {
        None
    }
    /// A pointer to the bytes of a vector register.
    fn buffer(&mut self, buffer: Buffer) -> Term<'c>;
    /// Does an operation that has a name of its own, in place or by a call. Gives its results, and
    /// whether it has saturated if the host has not noted that itself.
    fn helper(
        &mut self,
        name: &dyn Fn() -> String,
        arguments: &[Term<'c>],
        body: Body,
    ) -> Option<(Terms<'c>, Option<Term<'c>>)>;
    /// Notes that the code computes with floats, or that it reads or writes `usr`.
    fn note(&mut self, _: Event) {}
    fn settings(&self) -> Settings;
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Event {
    Floats,
    ReadsStatus,
    WritesStatus,
}

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// The length of an HVX vector: 64 or 128.
    pub vector_bytes: u32,
    /// Whether a NaN that float arithmetic gives has the bits that Hexagon gives it.
    pub exact: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self { vector_bytes: 128, exact: false }
    }
}

/// A jump, call or return. Of those in a packet, the first whose condition holds is taken.
#[derive(Clone, Copy)]
pub(crate) struct Transfer<'c> {
    pub when: Option<Term<'c>>,
    pub flow: Flow,
    /// For a trap, its number.
    pub target: Term<'c>,
}

struct Lifter<'a, 'c> {
    code: &'c Code,
    host: &'a mut dyn Host<'c>,
    packet: &'a Packet,
    instruction: &'a Instruction,
    /// The condition under which the instruction acts.
    when: Option<Term<'c>>,
    /// The values that cells have after the packet.
    pending: SmallVec<[(Cell, Term<'c>); 8]>,
    overflow: Option<Term<'c>>,
    vectors: vector::Pending<'c>,
}

/// The instructions that others in their packet may depend on come first.
fn turn(instruction: &Instruction) -> u8 {
    let opcode = instruction.opcode();
    let sets_predicate =
        |it: Register| it.class == Class::Predicate || registers::holds_predicates(it);
    match () {
        () if !opcode.has(flag::LATE) && instruction.writes().any(sets_predicate) => 0,
        () if opcode.is_vector()
            && (opcode.syntax.contains(".cur") || instruction.entry.is_temporary) =>
        {
            1
        }
        () => 2,
    }
}

/// Emits a packet's effects, and gives its transfers in order. The ends of loops are the host's.
pub(crate) fn lift_packet<'c>(
    code: &'c Code,
    host: &mut dyn Host<'c>,
    packet: &Packet,
) -> SmallVec<[Transfer<'c>; 2]> {
    code.builder().origin = Origin::Address(packet.address.into());
    let mut order: SmallVec<[&Instruction; 5]> =
        packet.instructions.iter().filter(|it| !it.entry.is_extender).collect();
    let (mut transfers, branches) = (SmallVec::new(), order.clone());
    order.sort_by_key(|it| turn(it));
    let (pending, vectors) = Default::default();
    let instruction = &packet.instructions[0];
    let mut lifter =
        Lifter { code, host, packet, instruction, when: None, pending, overflow: None, vectors };
    let mut computed: SmallVec<[(*const Instruction, Term); 1]> = SmallVec::new();
    for instruction in order {
        lifter.instruction = instruction;
        computed.extend(lifter.act().map(|target| (std::ptr::from_ref(instruction), target)));
    }
    for instruction in branches {
        lifter.instruction = instruction;
        let own = computed.iter().find(|it| std::ptr::eq(it.0, instruction)).map(|it| it.1);
        transfers.extend(lifter.transfer(own));
    }
    lifter.commit_vectors();
    lifter.commit();
    transfers
}

/// The step that a software-pipelined loop takes at its end, before it repeats.
pub(crate) fn count_down_prologue<'c>(host: &mut dyn Host<'c>, packet: &Packet) -> Option<()> {
    let left = host.read(Cell::PROLOGUE).filter(|it| it.known() != Some(0))?;
    // The packet's own write to `p3` is and-ed with this one, and so stays.
    let third = Register { class: Class::Predicate, number: 3 };
    let is_free = !packet.instructions.iter().flat_map(Instruction::writes).any(|it| it == third);
    let (is_over, bit) =
        (left.eq(1) & left.code.truth(is_free), host.read(Cell::predicate_bit(3))?);
    let byte = is_over.select(left.like(255), host.read(Cell::predicate(3))?);
    host.write(Cell::predicate(3), byte);
    host.write(Cell::predicate_bit(3), is_over | bit);
    host.write(Cell::PROLOGUE, left - left.ne(0).zx(32));
    Some(())
}

impl<'c> Lifter<'_, 'c> {
    fn condition(&mut self) -> Option<Term<'c>> {
        if let Some(test) = &syntax::meaning(self.instruction.entry).test {
            return self.evaluate(test, 32);
        }
        let predicate =
            self.instruction.predicate().filter(|it| it.register.class == Class::Predicate)?;
        let bit = self.cell(Cell::predicate_bit(predicate.register.number), predicate.is_new)?;
        Some(if predicate.is_negated { !bit } else { bit })
    }

    /// Does all but an instruction's jump. Gives where it returns to, if it has loaded that.
    fn act(&mut self) -> Option<Term<'c>> {
        let meaning = syntax::meaning(self.instruction.entry);
        let statement = meaning.statement.as_ref()?;
        self.when = if meaning.is_compound { None } else { self.condition() };
        if let Some(done) = self.frame(statement) {
            return done;
        }
        let is_known = match self.instruction.opcode().is_vector() {
            true => self.vector_statement(statement),
            false => self.statement(statement),
        };
        if is_known.is_none() {
            self.opaque();
        }
        None
    }

    fn statement(&mut self, statement: &Statement) -> Option<()> {
        match (&statement.targets[..], &statement.value) {
            (_, Expr::Call(call)) if self.instruction.flow() == Some(Flow::LoopSetup) => {
                self.set_up_loop(call)
            }
            ([], Expr::Call(call)) => self.command(call.name),
            ([], Expr::Name(name)) => self.command(name),
            ([Expr::Memory(place)], _) => self.store(place, statement),
            ([Expr::Operand(target, _)], Expr::Memory(place)) => self.load(*target, place),
            _ => self.assignment(statement),
        }
    }

    /// An instruction with no result.
    fn command(&mut self, name: &str) -> Option<()> {
        match name {
            "release" => self.code.builder().fence(),
            "barrier" | "syncht" | "isync" => self.maintain(name, "", &[])?,
            "dccleana" | "dccleaninva" | "dcinva" | "icinva" => {
                let line = self.operand(0)?.pointer();
                self.maintain(name, "_A", &[line])?
            }
            "dcfetch" => {
                let line = (self.operand(0)? + self.operand(1)?).pointer();
                self.maintain(name, "_A", &[line])?
            }
            "l2fetch" => {
                let (start, shape) = (self.operand(0)?.pointer(), self.operand(1)?);
                self.maintain(
                    name,
                    if shape.bits() == 64 { "_AP" } else { "_AR" },
                    &[start, shape],
                )?
            }
            "dczeroa" => {
                let line = (self.operand(0)? & -32).pointer();
                (0..4)
                    .for_each(|index| line.moved(8 * index as i64).store(self.code.long(0), None));
            }
            "nop" | "pause" | "unpause" | "hintjr" | "trap0" => {}
            _ => return None,
        }
        Some(())
    }

    /// An instruction for a cache or a barrier. It changes no result here, and on the device it must stay.
    fn maintain(&mut self, name: &str, kinds: &str, operands: &[Term<'c>]) -> Option<()> {
        let fence: Body = &|code, _| {
            code.builder().fence();
            Some((Terms::new(), None))
        };
        self.host.helper(&|| format!("Q6_{name}{kinds}"), operands, fence).map(drop)
    }

    fn set_up_loop(&mut self, call: &syntax::Call) -> Option<()> {
        let (start, count) = (self.code.word(self.instruction.target()?), self.operand(1)?);
        let first = if call.name == "loop1" { 2 } else { 0 };
        self.set(Cell::control(control::SA0 + first), start)?;
        self.set(Cell::control(control::LC0 + first), count)?;
        let prologue =
            call.name.strip_prefix("sp").map(|rest| u32::from(rest.as_bytes()[0] - b'0'));
        if prologue.is_some() {
            self.set_predicate(3, self.code.word(0), self.code.truth(false));
        }
        if first == 0 {
            self.set(Cell::PROLOGUE, self.code.word(prologue.unwrap_or(0)))?;
        }
        Some(())
    }

    fn transfer(&mut self, loaded: Option<Term<'c>>) -> Option<Transfer<'c>> {
        let instruction = self.instruction;
        let flow = instruction.flow().filter(|it| it.is_branch() || instruction.is("J2_trap0"))?;
        let target = match (instruction.target(), loaded) {
            (Some(address), _) => self.code.word(address),
            (None, Some(target)) => target,
            _ if flow == Flow::Trap => self.code.word(instruction.number(0)),
            _ => {
                self.register(instruction.reads().find(|it| it.class == Class::General)?, false)?
            }
        };
        Some(Transfer { when: self.condition(), flow, target })
    }

    /// Stands in for an instruction that has no semantics, with its true operands.
    fn opaque(&mut self) {
        let (instruction, code) = (self.instruction, self.code);
        let is_vector = |it: &Register| vector::is_vector(it.class);
        let mut inputs = Vec::new();
        for register in instruction.reads().chain(instruction.writes().filter(is_vector)) {
            match is_vector(&register) {
                true => inputs.extend(self.pointers(register).iter().map(|it| it.value)),
                false => inputs.extend(self.register(register, false).map(|it| it.value)),
            }
        }
        let is_held =
            |it: &Register| matches!(it.class, Class::General | Class::Pair | Class::Predicate);
        let outputs: Vec<Register> = instruction.writes().filter(is_held).collect();
        let types: Vec<Type> =
            outputs.iter().map(|it| Type::integer(registers::bits(*it))).collect();
        let when = self.when.unwrap_or(code.truth(true)).value;
        let text = code.builder().function.intern_symbol(&instruction.to_string());
        let results = code.builder().opaque(&types, text, when, &inputs);
        for (register, result) in outputs.into_iter().zip(results) {
            self.set_register(register, code.term(result));
        }
    }
}
