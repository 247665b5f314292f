//! Finds the producers of a packet's `.new` operands, and rejects packets that cannot run.
//!
//! The hardware's limits on slots and units are not checked.

use crate::register::control;
use crate::tables::flag;
use crate::{Access, Class, Flow, Instruction, Invalid, Packet, Register, Value};

pub(crate) fn resolve_and_check(packet: &mut Packet) -> Result<(), Invalid> {
    let list = &mut packet.instructions[..];
    let (mut branches, mut written, mut is_rewritten) = (0, 0, false);
    for index in 0..list.len() {
        if list[index].opcode().has(flag::READS_NEW) {
            resolve_new_value(list, index).ok_or(Invalid::NoProducer)?;
        }
        if let Some(predicate) = list[index].predicate().filter(|it| it.is_new) {
            let producer = list.iter().position(|it| produces(it, predicate.register));
            list[index].producers[1] = Some(producer.ok_or(Invalid::NoProducer)? as u8);
        }
        let instruction = &list[index];
        if instruction.opcode().has(flag::SOLO) && list.len() > 1 {
            return Err(Invalid::NotAlone);
        }
        branches += u32::from(instruction.entry.flow.is_some_and(Flow::is_branch));
        let own = exclusive_writes(instruction)?;
        (is_rewritten, written) = (is_rewritten | (written & own != 0), written | own);
    }
    if branches > if packet.ends_loop == [false; 2] { 4 } else { 0 } {
        return Err(Invalid::Branches);
    }
    if is_rewritten { check_rewrites(list) } else { Ok(()) }
}

fn produces(instruction: &Instruction, predicate: Register) -> bool {
    let all = Register { class: Class::Control, number: control::PREDICATES };
    !instruction.opcode().has(flag::LATE)
        && instruction.writes().flat_map(Register::parts).any(|it| it == predicate || it == all)
}

/// Bits 2:1 of the field count back to the producer, and bit 0 picks one of two vectors.
fn resolve_new_value(list: &mut [Instruction], consumer: usize) -> Option<()> {
    let (opcode, operand) = (list[consumer].opcode(), usize::from(list[consumer].opcode().new));
    let field = list[consumer].number(operand) as usize;
    let counts = |(_, it): &(usize, &Instruction)| {
        !it.entry.is_extender && (it.opcode().is_vector() || !opcode.is_vector())
    };
    let mut earlier = list[..consumer].iter().enumerate().rev().filter(counts);
    let (index, producer) = earlier.nth((field >> 1).checked_sub(1)?)?;
    let (own, is_odd) = (producer.opcode(), field & 1 != 0);
    let register = match own.implicit_writes {
        [gathered @ Register { class: Class::Gathered, .. }] if !is_odd => *gathered,
        _ if own.has(flag::GIVES_TWO_NEW) => producer.register(usize::from(!is_odd))?,
        _ if own.has(flag::GIVES_NEW) => {
            let whole = producer.register(own.new.into())?;
            let part = match whole.class {
                Class::VectorPair => usize::from(is_odd),
                _ if is_odd => return None,
                _ => return accept(list, consumer, index, whole),
            };
            whole.parts().nth(part)?
        }
        _ => return None,
    };
    accept(list, consumer, index, register)
}

fn accept(list: &mut [Instruction], consumer: usize, producer: usize, new: Register) -> Option<()> {
    let consumer = &mut list[consumer];
    let fits = match consumer.opcode().is_vector() {
        true => matches!(new.class, Class::Vector | Class::Gathered),
        false => new.class == Class::General,
    };
    consumer.values[usize::from(consumer.opcode().new)] = Value::Register(new);
    consumer.producers[0] = Some(producer as u8);
    fits.then_some(())
}

/// A bit for each general and vector register that it writes. Writes to a predicate are and-ed, and
/// a `.tmp` result is not kept.
#[inline]
fn exclusive_writes(instruction: &Instruction) -> Result<u64, Invalid> {
    let mut written = 0;
    for Register { class, number } in instruction.registers(Access::Read) {
        let own = match class {
            // As for LLVM, that goes for the address register of a `.tmp` load too.
            _ if instruction.entry.is_temporary => 0,
            Class::General => 1 << number,
            Class::Pair => 3 << number,
            Class::Vector => 1 << (32 + number),
            Class::VectorPair => 3 << (32 + (number & !1)),
            Class::VectorQuad => 15 << (32 + number),
            Class::Control if number == control::PC => return Err(Invalid::ReadOnly),
            Class::ControlPair if number == control::USR => return Err(Invalid::ReadOnly),
            _ => 0,
        };
        if written & own != 0 {
            return Err(written_twice(written & own));
        }
        written |= own;
    }
    Ok(written)
}

fn written_twice(registers: u64) -> Invalid {
    let bit = registers.trailing_zeros() as u8;
    let class = if bit < 32 { Class::General } else { Class::Vector };
    Invalid::WrittenTwice(Register { class, number: bit % 32 })
}

/// The registers that two instructions both write. They may if they have different predicates.
fn clash(first: &Instruction, second: &Instruction) -> Result<u64, Invalid> {
    let sense = |it: &Instruction| it.predicate().map(|it| (it.register, it.is_negated));
    let both = exclusive_writes(first)? & exclusive_writes(second)?;
    Ok(if both != 0 && sense(first).zip(sense(second)).is_none_or(|(a, b)| a == b) {
        both
    } else {
        0
    })
}

fn pairs(list: &[Instruction]) -> impl Iterator<Item = (&Instruction, &Instruction)> {
    list.iter()
        .enumerate()
        .flat_map(|(index, first)| list[..index].iter().map(move |it| (first, it)))
}

fn check_rewrites(list: &[Instruction]) -> Result<(), Invalid> {
    pairs(list).try_for_each(|(first, second)| match clash(first, second)? {
        0 => Ok(()),
        both => Err(written_twice(both)),
    })
}

/// A bit for each general register that a load and another instruction both write. `None` if the packet
/// has another clash. Clang makes such packets of volatile loads whose values nothing uses.
pub(crate) fn contested(packet: &Packet) -> Option<u32> {
    // A word of zeros is two such loads, but it is padding.
    packet.instructions.iter().all(|it| it.word != 0).then_some(())?;
    pairs(&packet.instructions).try_fold(0, |all, (first, second)| {
        let both = u32::try_from(clash(first, second).ok()?).ok()?;
        (both == 0 || first.opcode().may_load() || second.opcode().may_load()).then_some(all | both)
    })
}
