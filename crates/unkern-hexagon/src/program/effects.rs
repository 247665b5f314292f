//! Which registers a run of packets reads and writes.

use crate::register::{LR, SP, control};
use crate::semantics::Cell;
use crate::{Access, Class, Instruction, Packet, Register};

/// A bit for each of `r0` to `r5`, which pass arguments.
pub(super) type Arguments = u8;
/// A bit for each [`Cell`].
pub(super) type Cells = u128;

pub(super) const ARGUMENT_COUNT: u8 = 6;
pub(super) const ALL_ARGUMENTS: Arguments = 0x3f;
/// `r1:0`.
pub(super) const RESULTS: Arguments = 3;
/// What a callee keeps: `r16` to `r27`, the stack pointer and the frame pointer.
const KEPT: Cells = 0x6fff_0000;
pub(super) const AT_ENTRY: Cells = ALL_ARGUMENTS as Cells | 1 << SP;

/// The cells that hold something after a call.
pub(super) fn after_call(before: Cells) -> Cells {
    before & KEPT | Cells::from(RESULTS)
}

/// The number of registers up to the last of some.
pub(super) fn count(arguments: Arguments) -> u8 {
    8 - arguments.leading_zeros() as u8
}

pub(super) fn first(count: u8) -> Arguments {
    (1 << count) - 1
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Effects {
    /// Read before they are surely written.
    pub needs: Arguments,
    pub kills: Arguments,
    /// Written, and not read after that.
    pub fresh: Arguments,
    /// Read or written.
    pub touches: Arguments,
    /// Whether `r1:0` was last written as a pair. `None` if neither is written.
    pub leaves_pair: Option<bool>,
    pub stores: bool,
    pub writes: Cells,
}

/// What is seen of a whole function.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Habits {
    /// Whether a packet has several instructions, as none has in code that is not optimised.
    pub is_bundled: bool,
    pub has_frame: bool,
    /// Whether the stack pointer gets a value that is no constant step from its last.
    pub moves_stack: bool,
    /// Whether it goes back to an earlier value, as at the end of an array of varying length.
    pub restores_stack: bool,
    /// Whether it copies the stack pointer, as it does to put arguments there. A local's address is a sum.
    pub copies_stack: bool,
    /// The bytes of its frame, but for such arrays.
    pub frame_bytes: u32,
    /// The most that it aligns an address to, beyond what the stack has anyway.
    pub align: u32,
    pub sets_link: bool,
    pub has_pipelined_loop: bool,
    pub reads_counter: bool,
    pub uses_status: bool,
}

/// A predicate's number, and whether it is negated.
type Guard = (u8, bool);

#[derive(Default)]
pub(super) struct Tally {
    pub effects: Effects,
    /// For each argument register, the guard under which it has been written.
    guards: [Option<Guard>; ARGUMENT_COUNT as usize],
}

fn cells(register: Register) -> Cells {
    let cell = |it: Register| match it.class {
        Class::General => 1 << Cell::general(it.number).0,
        Class::Predicate => 0x11 << Cell::predicate(it.number).0,
        Class::Control if it.number == control::PREDICATES => 0xff << Cell::predicate(0).0,
        Class::Control => 1 << Cell::control(it.number).0,
        _ => 0,
    };
    match register.class {
        Class::General | Class::Predicate => cell(register),
        _ => register.parts().map(cell).fold(0, |all, it: Cells| all | it),
    }
}

fn arguments(registers: impl Iterator<Item = Register>) -> Arguments {
    registers.fold(0, |all, it| all | cells(it) as Arguments & ALL_ARGUMENTS)
}

fn members(arguments: Arguments) -> impl Iterator<Item = usize> {
    let rests = std::iter::successors(Some(arguments), |it| Some(it & it.wrapping_sub(1)));
    rests.take_while(|&it| it != 0).map(|it| it.trailing_zeros() as usize)
}

/// The registers whose values from before the packet it reads.
fn old_reads(instruction: &Instruction) -> impl Iterator<Item = Register> {
    let old =
        instruction.operands().filter(|it| it.access != Access::Write && it.producer.is_none());
    old.filter_map(|it| if let crate::Value::Register(own) = it.value { Some(own) } else { None })
}

impl Tally {
    pub fn add(&mut self, packet: &Packet) {
        let all = || packet.instructions.iter();
        let written = all().flat_map(Instruction::writes).fold(0, |all, it| all | cells(it));
        let is_set = |number: u8| written >> Cell::predicate(number).0 & 1 != 0;
        let guard_of = |instruction: &Instruction| {
            let it = instruction.predicate().filter(|it| it.register.class == Class::Predicate)?;
            let is_current = it.is_new || !is_set(it.register.number);
            is_current.then_some((it.register.number, it.is_negated))
        };
        self.guards.iter_mut().for_each(|guard| _ = guard.take_if(|it| is_set(it.0)));
        let effects = &mut self.effects;
        for instruction in all() {
            let (read, guard) = (arguments(old_reads(instruction)), guard_of(instruction));
            for number in members(read & !effects.kills) {
                let is_covered = guard.is_some() && self.guards[number] == guard;
                effects.needs |= Arguments::from(!is_covered) << number;
            }
            effects.fresh &= !read;
            effects.touches |= read;
            effects.stores |= instruction.opcode().may_store();
        }
        let mut once = 0;
        for instruction in all() {
            let (own, guard) = (arguments(instruction.writes()), guard_of(instruction));
            // Two writes in one packet have opposite guards.
            effects.kills |= if instruction.is_conditional() { own & once } else { own };
            for number in members(own) {
                let earlier = std::mem::replace(&mut self.guards[number], guard);
                let completes = guard.is_some_and(|it| earlier == Some((it.0, !it.1)));
                effects.kills |= Arguments::from(completes) << number;
            }
            once |= own;
            if own & RESULTS != 0 {
                effects.leaves_pair = Some(
                    own & RESULTS == RESULTS && !instruction.opcode().syntax.contains("combine"),
                );
            }
        }
        let passed_on = all()
            .filter(|it| it.producers != [None; 2])
            .flat_map(|it| it.operands())
            .filter(|it| it.producer.is_some());
        let passed_on = passed_on.filter_map(|it| {
            if let crate::Value::Register(own) = it.value { Some(own) } else { None }
        });
        effects.fresh |= once & !arguments(passed_on);
        effects.touches |= once;
        effects.writes |= written;
    }
}

impl Habits {
    pub fn add(&mut self, packet: &Packet) {
        let own = packet.instructions.iter().filter(|it| !it.entry.is_extender && !it.is("A2_nop"));
        self.is_bundled |= own.clone().count() > 1;
        for instruction in own {
            let opcode = instruction.opcode();
            let written = instruction.registers(Access::Read).fold(0, |all, it| all | cells(it));
            let read = instruction.registers(Access::Write).fold(0, |all, it| all | cells(it));
            let has = |cells: Cells, cell: Cell| cells >> cell.0 & 1 != 0;
            let is_frame = || opcode.syntax.contains("alloc");
            if opcode.name.ends_with("_allocframe") {
                let size = instruction.wide_operand().map_or(0, |it| instruction.number(it));
                (self.has_frame, self.frame_bytes) = (true, self.frame_bytes.max(size));
            } else if has(written, Cell::general(SP)) && opcode.name == "A2_addi" {
                let step = (instruction.number(2) as i32).unsigned_abs();
                self.frame_bytes = self.frame_bytes.saturating_add(step).min(1 << 24);
            } else if has(written, Cell::general(SP)) && opcode.name != "A2_andir" {
                self.moves_stack = true;
                self.restores_stack |= opcode.name != "A2_sub";
            }
            self.copies_stack |= opcode.name == "A2_tfr"
                && has(read, Cell::general(SP))
                && !has(written, Cell::general(crate::register::FP));
            if opcode.name == "A2_andir" {
                let align = instruction.number(2).wrapping_neg();
                self.align = self.align.max(if matches!(align, 16..=4096) { align } else { 0 });
            }
            self.sets_link |= has(written, Cell::general(LR)) && !is_frame() && !opcode.may_load();
            self.has_pipelined_loop |= opcode.name.starts_with("J2_ploop");
            self.reads_counter |= instruction.flow().is_none()
                && [control::LC0, control::LC0 + 2].iter().any(|&it| has(read, Cell::control(it)));
            self.uses_status |= has(read | written, Cell::control(control::USR));
        }
    }
}
