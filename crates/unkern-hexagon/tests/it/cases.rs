//! Makes packets that hold an opcode, and the states that they start from.

use unkern_hexagon::{
    Access, Class, Decoder, Flow, Instruction, Opcode, Operand, Packet, Register, Value, scatter,
};

use crate::{Random, bytes};

/// Where the harness puts its record, and the first of the slots that hold a packet each.
pub const RECORD: u32 = 0x20_0000;
pub const SLOTS: u32 = 0x10_0000;
pub const SLOT_BYTES: u32 = 32;
/// The place in a slot that a branch goes to.
pub const TAKEN: u32 = 24;

/// The indices of a record's words. `r0` to `r31` come first.
pub const CONTROLS: [&str; 12] =
    ["p3:0", "usr", "m0", "m1", "cs0", "cs1", "sa0", "lc0", "sa1", "lc1", "gp", "ugp"];
const PREDICATES: usize = 32;
pub const USR: usize = 33;
pub const GP: usize = 42;
pub const START: usize = 44;
pub const OUTCOME: usize = 45;
pub const LENGTH: usize = 46;
pub const WINDOW: usize = 64;
/// Only a vector instruction's record goes on, with the first vector registers and all predicates.
pub const VECTORS: usize = 160;
pub const VECTOR_COUNT: usize = 6;
pub const END: usize = VECTORS + 32 * (VECTOR_COUNT + 4);
const MIDDLE: u32 = RECORD + 4 * WINDOW as u32 + 128;

const EDGES: [u32; 26] = [
    0,
    1,
    2,
    0x7f,
    0x80,
    0xff,
    0x7fff,
    0x8000,
    0xffff,
    0x8000_8000,
    0x7fff_7fff,
    0x8080_8080,
    0x7f7f_7f7f,
    0x7fff_ffff,
    0x8000_0000,
    0x8000_0001,
    0xffff_ffff,
    0xffff_fffe,
    0x3f80_0000,
    0x7f80_0000,
    0xff80_0000,
    0x7ff0_0000,
    0x3ff0_0000,
    0x0080_0000,
    0x7f7f_ffff,
    0x4f00_0000,
];

impl Random {
    fn operand(&mut self) -> u32 {
        match self.below(8) {
            0..2 => self.pick(&EDGES),
            2 => self.pick(&EDGES) << 16 | self.pick(&EDGES) & 0xffff,
            3 => (self.below(140) as u32).wrapping_sub(70),
            // A float or the top of a double, of modest size.
            4 => self.word() & 0x83ff_ffff | self.pick(&[0x4000_0000, 0x3c00_0000, 0x4c00_0000]),
            _ => self.word(),
        }
    }

    /// An opcode with random operands, of which registers are often few so that they meet.
    fn filled(&mut self, opcode: &Opcode) -> u32 {
        let sparse = if opcode.is_vector() {
            self.word() & !self.pick(&[0x18_1818, 0x1818, 0x18])
        } else {
            self.word()
        };
        opcode.bits | sparse & !opcode.mask
    }
}

fn named(name: &str) -> &'static Opcode {
    Opcode::all().iter().find(|it| it.name == name).unwrap()
}

fn with_parse_bits(words: &mut [u32], ends_loop: [bool; 2]) {
    let last = words.len() - 1;
    for (index, word) in words[..last].iter_mut().enumerate() {
        *word = *word & !0xc000 | if ends_loop.get(index) == Some(&true) { 0x8000 } else { 0x4000 };
    }
}

fn decode(words: &[u32], address: u32) -> Option<Packet> {
    Decoder::default().decode(&bytes(words), address).ok()
}

/// The text of an instruction's address, such as `$1+#$2`, and the operands in it.
fn address_of(instruction: &Instruction) -> Option<(&'static str, Vec<Value>)> {
    let syntax = instruction.opcode().syntax;
    let start = ["mem", "dczeroa", "dcfetch", "release", "allocframe($"]
        .iter()
        .find_map(|it| syntax.find(it))?;
    let text = syntax[start..].split_once('(')?.1.split([')', ',']).next()?;
    let operand = |piece: &str| {
        instruction.operands().nth(usize::from(piece.as_bytes()[0] - b'0')).unwrap().value
    };
    Some((text, text.split('$').skip(1).map(operand).collect()))
}

fn is_absolute(instruction: &Instruction) -> bool {
    address_of(instruction).is_some_and(|(text, _)| {
        text.starts_with('#') || text.contains("=#") || (text.contains("<<") && text.contains("+#"))
    })
}

/// Whether the harness holds all that an instruction touches, and can aim its accesses.
fn is_testable(instruction: &Instruction) -> bool {
    let is_held = |it: Register| match it.class {
        Class::Vector => usize::from(it.number) < VECTOR_COUNT,
        Class::Control => matches!(it.number, 0..=4 | 6..=13),
        _ => true,
    };
    let mut named = instruction
        .operands()
        .filter_map(|it| if let Value::Register(own) = it.value { Some(own) } else { None });
    let is_reversed = |it: Register| it.class == Class::VectorPair && it.number % 2 == 1;
    let is_doubled =
        address_of(instruction).is_some_and(|(_, parts)| parts.len() > 1 && parts[0] == parts[1]);
    named.all(|it| !is_reversed(it) && (it.class == Class::VectorQuad || it.parts().all(is_held)))
        && !is_doubled
        && instruction
            .writes()
            .flat_map(Register::parts)
            .filter(|it| it.to_string() == "r29")
            .count()
            < 2
}

/// A valid packet with this opcode in it, and with what that needs: producers, an extender, or the
/// other half of a duplex.
pub fn packet_with(opcode: &'static Opcode, address: u32, random: &mut Random) -> Vec<u32> {
    let syntax = opcode.syntax;
    let halves: Vec<&Opcode> =
        Opcode::all().iter().filter(|it| it.name.starts_with("SA1")).collect();
    let [extender, compare, scalar, vector, user] =
        ["A4_ext", "C2_cmpgt", "A2_addi", "V6_vaddw", "V6_vxor"].map(named);
    let condition = syntax.strip_prefix("if (").map(|it| it.trim_start_matches('!'));
    let has_new_predicate = condition.is_some_and(|it| it[2..].starts_with(".new"));
    let is_new_value =
        !syntax.contains(';') && syntax.matches(".new").count() > usize::from(has_new_predicate);
    for _ in 0..100_000 {
        let mut words = Vec::new();
        if has_new_predicate {
            words.push(random.filled(compare));
        }
        if is_new_value {
            words.push(random.filled(if opcode.is_vector() { vector } else { scalar }));
        }
        if syntax.contains(".tmp") || syntax.contains(".cur") {
            words.push(random.filled(user));
        }
        if random.below(3) == 0 || opcode.name == "A4_ext" {
            words.push(random.filled(extender));
        }
        let mut own = random.filled(if opcode.name == "A4_ext" { scalar } else { opcode }) | 0xc000;
        if opcode.is_half() {
            let (class, other) = (random.pick(&[3, 4, 5, 6, 7]), random.pick(&halves));
            own = (class >> 1) << 29
                | (class & 1) << 13
                | (random.filled(other) & 0x1fff) << 16
                | own & 0x1fff;
        }
        words.push(own);
        with_parse_bits(&mut words, [false; 2]);
        if aim(&mut words, address).is_some_and(|packet| {
            packet.instructions.iter().any(|it| std::ptr::eq(it.opcode(), opcode))
        }) {
            return words;
        }
    }
    panic!("no valid packet has {}", opcode.name);
}

/// A valid packet of several of these opcodes, which may also end loops.
pub fn mixed_packet(opcodes: &[&'static Opcode], address: u32, random: &mut Random) -> Vec<u32> {
    loop {
        let mut words: Vec<u32> = (0..2 + random.below(3))
            .map(|_| {
                let opcode = random.pick(opcodes);
                (random.filled(opcode) & (opcode.mask | !0x18_1818)) | 0xc000
            })
            .collect();
        with_parse_bits(&mut words, [random.below(4) == 0, random.below(8) == 0]);
        if aim(&mut words, address).is_some_and(|it| has_slots_apart(&it)) {
            return words;
        }
    }
}

/// Instructions in the wrong order share a slot in QEMU, so that one's condition cancels the other.
fn has_slots_apart(packet: &Packet) -> bool {
    let fits_any = |name: &str| ["A2_", "C2_cmp", "C2_mux"].iter().any(|it| name.starts_with(it));
    let all = packet.instructions.iter();
    all.clone().filter(|it| it.is_conditional() && it.flow().is_none()).count() < 2
        || all.clone().skip(1).all(|it| fits_any(it.opcode().name))
}

/// Points branches at the slot's second exit, and absolute addresses at the window.
fn aim(words: &mut [u32], address: u32) -> Option<Packet> {
    let packet = decode(words, address)?;
    for instruction in &packet.instructions {
        let index = ((instruction.address - address) / 4) as usize;
        // LLVM ignores the lowest bit of a pair's number, which assemblers leave clear.
        let is_pair =
            |it: &Operand| matches!(it.value, Value::Register(Register { class: Class::Pair, .. }));
        for pair in instruction.operands().filter(|it| is_pair(it) && it.mask.count_ones() == 5) {
            words[index] &= !(1 << pair.mask.trailing_zeros());
        }
        let wide = instruction
            .operands()
            .find(|it| it.is_extended || matches!(it.value, Value::Target(_)));
        let (operand, value) = match wide {
            Some(operand) if instruction.target().is_some() => (operand, TAKEN),
            Some(operand) if is_absolute(instruction) => (operand, MIDDLE),
            _ => continue,
        };
        let low = if operand.is_extended { value & 63 } else { value >> operand.scale };
        words[index] = scatter(words[index], operand.mask, low);
        if operand.is_extended {
            words[index - 1] = scatter(words[index - 1], 0x0fff_3fff, value >> 6);
        }
    }
    decode(words, address).filter(|packet| packet.instructions.iter().all(is_testable))
}

/// A record for the packet in a slot, whose accesses stay in the window.
pub fn record(words: &[u32], address: u32, random: &mut Random) -> Vec<u32> {
    let packet = decode(words, address).unwrap();
    let is_vector = packet.instructions.iter().any(|it| it.opcode().is_vector());
    let mut record: Vec<u32> =
        (0..if is_vector { END } else { VECTORS }).map(|_| random.operand()).collect();
    if random.below(4) == 0 {
        let same = random.operand();
        record[..32].iter_mut().filter(|_| random.below(4) > 0).for_each(|it| *it = same);
    }
    (record[USR], record[START], record[LENGTH]) =
        (random.word() & 0x301, address, 4 * record.len() as u32);
    for (start, count) in [(38, 39), (40, 41)] {
        (record[start], record[count]) = (address + TAKEN, random.pick(&[0, 1, 2, 9]));
    }
    for instruction in &packet.instructions {
        let syntax = instruction.opcode().syntax;
        let general = instruction
            .reads()
            .find(|it| it.class == Class::General)
            .map(|it| usize::from(it.number));
        if syntax.contains("dealloc") {
            record[general.unwrap()] = MIDDLE;
            record[WINDOW + 33] = address + TAKEN;
        } else if matches!(
            instruction.flow(),
            Some(Flow::IndirectCall | Flow::IndirectJump | Flow::Return)
        ) {
            record[general.unwrap()] = address + TAKEN;
        } else if syntax.starts_with("allocframe(#") {
            record[29] = MIDDLE;
        } else if instruction.operands().any(|it| {
            it.access == Access::Write
                && it.value == Value::Register(Register { class: Class::Control, number: 8 })
        }) {
            record[general.unwrap()] &= 0x301;
        }
        // QEMU 7.2 forwards the result of such a load even if it is not made.
        if let Some(guard) =
            instruction.predicate().filter(|_| syntax.contains(".cur") || syntax.contains(".tmp"))
        {
            let bit = 1 << (8 * guard.register.number);
            record[PREDICATES] =
                if guard.is_negated { record[PREDICATES] & !bit } else { record[PREDICATES] | bit };
        }
        let Some((text, parts)) = address_of(instruction) else { continue };
        let number = |index: usize| match parts[index] {
            Value::Register(register) => u32::from(register.number),
            Value::Signed(number) => number as u32,
            Value::Unsigned(number) | Value::Target(number) => number,
        };
        let (unit, small) =
            (if instruction.opcode().is_vector() { 128 } else { 1 }, 8 * random.below(2) as u32);
        let target = MIDDLE
            + if unit == 128 { random.below(128) as u32 } else { 8 * random.below(8) as u32 };
        match text {
            _ if text.starts_with('#') => record[GP] = 0,
            _ if text.contains("=#") => {}
            _ if text.starts_with("gp") => record[GP] = MIDDLE.wrapping_sub(number(0)),
            _ if text.starts_with("r29") => record[29] = target.wrapping_sub(number(0)),
            _ if is_absolute(instruction) => record[number(0) as usize] = small,
            _ if text.contains("<<") => {
                record[number(1) as usize] = small;
                record[number(0) as usize] = target - (small << number(2));
            }
            _ if text.contains("brev") => {
                record[number(0) as usize] = target & !0xffff | (target << 16).reverse_bits()
            }
            _ if text.contains("++") || parts.len() == 1 => record[number(0) as usize] = target,
            _ => record[number(0) as usize] = target.wrapping_sub(number(1).wrapping_mul(unit)),
        }
        if text.contains("circ") {
            for which in 0..2 {
                record[34 + which] = random.word()
                    & random.pick(&[0xf0fe_0000, 0x00fe_0000, 0x030e_0000])
                    | random.below(96) as u32;
                record[36 + which] = MIDDLE;
            }
        }
    }
    record[GP] &= !63;
    record
}
