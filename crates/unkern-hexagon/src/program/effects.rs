//! Which registers a run of packets reads and writes, and what else shows how a function was compiled.

use unkern_passes::recover::{RegisterEffects, Registers};

use super::abi::{ABI, ARGUMENTS, Cells, RESULTS};
use crate::register::{FP, LR, SP, control};
use crate::semantics::Cell;
use crate::{Access, Class, Instruction, Packet, Register};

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
    pub reads_pc: bool,
    pub reads_counter: bool,
    pub uses_status: bool,
}

/// A predicate's number, and whether it is negated.
type Guard = (u8, bool);

/// What one instruction does to the registers that pass arguments.
#[derive(Clone, Copy, Default)]
struct Touch {
    /// As they were before the packet.
    reads: Registers,
    writes: Registers,
    guard: Option<Guard>,
    is_conditional: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct PacketEffects {
    writes: Cells,
    touches: [Touch; 5],
    touch_count: u8,
    /// The registers that it writes only to read them as `.new`.
    passed_on: Registers,
    leaves_pair: Option<bool>,
    stores: bool,
}

#[derive(Default)]
pub(super) struct Tally {
    pub effects: RegisterEffects,
    pub writes: Cells,
    /// For each argument register, the guard under which it has been written.
    guards: [Option<Guard>; ABI.argument_registers as usize],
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

fn arguments(cells: Cells) -> Registers {
    cells as Registers & ARGUMENTS
}

fn sets_predicate(written: Cells, number: u8) -> bool {
    written >> Cell::predicate(number).0 & 1 != 0
}

fn members(arguments: Registers) -> impl Iterator<Item = usize> {
    let rests = std::iter::successors(Some(arguments), |it| Some(it & it.wrapping_sub(1)));
    rests.take_while(|&it| it != 0).map(|it| it.trailing_zeros() as usize)
}

/// The cells that an instruction's operands name.
#[derive(Clone, Copy, Default)]
struct Named {
    read: Cells,
    written: Cells,
    /// What it reads as it was before the packet, and what as `.new`.
    old: Registers,
    new: Registers,
}

impl Named {
    fn of(instruction: &Instruction) -> Self {
        let (mut all, opcode) = (Self::default(), instruction.opcode());
        for (index, slot) in opcode.slots.iter().enumerate() {
            let Some(own) = instruction.register(index).map(cells) else { continue };
            let read = if slot.access == Access::Write { 0 } else { own };
            let is_new = instruction.producers[0].is_some() && index == opcode.new.into();
            *(if is_new { &mut all.new } else { &mut all.old }) |= arguments(read);
            all.read |= read;
            all.written |= if slot.access == Access::Read { 0 } else { own };
        }
        all
    }
}

pub(super) fn summarise(packet: &Packet) -> (PacketEffects, Habits) {
    let mut named = [Named::default(); 5];
    named.iter_mut().zip(&packet.instructions).for_each(|(named, it)| *named = Named::of(it));
    (PacketEffects::of(packet, &named), Habits::of(packet, &named))
}

impl PacketEffects {
    fn of(packet: &Packet, named: &[Named]) -> Self {
        let (mut all, mut written) = (Self::default(), [0; 5]);
        for ((instruction, named), own) in packet.instructions.iter().zip(named).zip(&mut written) {
            let implicit = instruction.opcode().implicit_writes.iter();
            let cells = implicit.fold(named.written, |all, &it| all | cells(it));
            (*own, all.writes) = (arguments(cells), all.writes | cells);
        }
        for ((instruction, named), writes) in packet.instructions.iter().zip(named).zip(written) {
            let (reads, opcode) = (named.old, instruction.opcode());
            all.stores |= opcode.may_store();
            all.passed_on |= named.new;
            if writes & RESULTS != 0 {
                all.leaves_pair =
                    Some(writes & RESULTS == RESULTS && !opcode.syntax.contains("combine"));
            } else if reads | writes == 0 {
                continue;
            }
            let predicate =
                instruction.predicate().filter(|it| it.register.class == Class::Predicate);
            let current =
                predicate.filter(|it| it.is_new || !sets_predicate(all.writes, it.register.number));
            let guard = current.map(|it| (it.register.number, it.is_negated));
            all.touches[usize::from(all.touch_count)] =
                Touch { reads, writes, guard, is_conditional: instruction.is_conditional() };
            all.touch_count += 1;
        }
        all
    }
}

impl Tally {
    pub fn add(&mut self, packet: &PacketEffects) {
        let (effects, touches) = (&mut self.effects, &packet.touches[..packet.touch_count.into()]);
        self.guards
            .iter_mut()
            .for_each(|guard| _ = guard.take_if(|it| sets_predicate(packet.writes, it.0)));
        for &Touch { reads, guard, .. } in touches {
            let is_covered = |&number: &usize| self.guards[number] == guard;
            let covered = members(if guard.is_some() { reads } else { 0 }).filter(is_covered);
            effects.needs |= covered.fold(reads & !effects.kills, |all, it| all & !(1 << it));
            effects.fresh &= !reads;
            effects.touches |= reads;
        }
        let mut once = 0;
        for &Touch { writes, guard, is_conditional, .. } in touches {
            // Two writes in one packet have opposite guards.
            effects.kills |= if is_conditional { writes & once } else { writes };
            for number in members(writes) {
                let earlier = std::mem::replace(&mut self.guards[number], guard);
                let completes = guard.is_some_and(|it| earlier == Some((it.0, !it.1)));
                effects.kills |= Registers::from(completes) << number;
            }
            once |= writes;
        }
        effects.leaves_pair = packet.leaves_pair.or(effects.leaves_pair);
        effects.stores |= packet.stores;
        effects.fresh |= once & !packet.passed_on;
        effects.touches |= once;
        effects.writes |= once;
        self.writes |= packet.writes;
    }
}

impl Habits {
    /// Adds those of a packet.
    pub fn add(&mut self, packet: &Self) {
        self.frame_bytes = match packet.has_frame {
            true => self.frame_bytes.max(packet.frame_bytes),
            false => self.frame_bytes.saturating_add(packet.frame_bytes).min(1 << 24),
        };
        self.align = self.align.max(packet.align);
        self.is_bundled |= packet.is_bundled;
        self.has_frame |= packet.has_frame;
        self.moves_stack |= packet.moves_stack;
        self.restores_stack |= packet.restores_stack;
        self.copies_stack |= packet.copies_stack;
        self.sets_link |= packet.sets_link;
        self.has_pipelined_loop |= packet.has_pipelined_loop;
        self.reads_pc |= packet.reads_pc;
        self.reads_counter |= packet.reads_counter;
        self.uses_status |= packet.uses_status;
    }

    fn of(packet: &Packet, named: &[Named]) -> Self {
        // The general registers below the stack pointer, and the predicates.
        const PLAIN: Cells = ((1 << SP) - 1) | 0xff << 32;
        let own = packet
            .instructions
            .iter()
            .zip(named)
            .filter(|it| !it.0.entry.is_extender && !it.0.entry.is_nop);
        let mut habits = Self { is_bundled: own.clone().count() > 1, ..Self::default() };
        let is_telling = |it: &(&Instruction, &Named)| {
            it.0.entry.shows_habit || (it.1.read | it.1.written) & !PLAIN != 0
        };
        for (instruction, &Named { read, written, .. }) in own.filter(is_telling) {
            let opcode = instruction.opcode();
            let has = |cells: Cells, cell: Cell| cells >> cell.0 & 1 != 0;
            let is_frame = || opcode.syntax.contains("alloc");
            if opcode.name.ends_with("_allocframe") {
                let size = instruction.wide_operand().map_or(0, |it| instruction.number(it));
                (habits.has_frame, habits.frame_bytes) = (true, habits.frame_bytes.max(size));
            } else if has(written, Cell::general(SP)) && opcode.name == "A2_addi" {
                let step = (instruction.number(2) as i32).unsigned_abs();
                habits.frame_bytes = habits.frame_bytes.saturating_add(step).min(1 << 24);
            } else if has(written, Cell::general(SP)) && opcode.name != "A2_andir" {
                habits.moves_stack = true;
                habits.restores_stack |= opcode.name != "A2_sub";
            }
            habits.copies_stack |= opcode.name == "A2_tfr"
                && has(read, Cell::general(SP))
                && !has(written, Cell::general(FP));
            if opcode.name == "A2_andir" {
                let align = instruction.number(2).wrapping_neg();
                habits.align = habits.align.max(if matches!(align, 16..=4096) { align } else { 0 });
            }
            habits.sets_link |=
                has(written, Cell::general(LR)) && !is_frame() && !opcode.may_load();
            habits.has_pipelined_loop |= opcode.name.starts_with("J2_ploop");
            habits.reads_counter |= instruction.flow().is_none()
                && [control::LC0, control::LC0 + 2].iter().any(|&it| has(read, Cell::control(it)));
            habits.uses_status |= has(read | written, Cell::control(control::USR));
            habits.reads_pc |= opcode.name == "C4_addipc" || has(read, Cell::control(control::PC));
        }
        habits
    }
}
