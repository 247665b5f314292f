//! Turns words into packets.

use smallvec::SmallVec;

use crate::instruction::MAX_OPERANDS;
use crate::tables::{Entry, INDEX, Index, Kind, Slot, Table, flag};
use crate::{Class, Instruction, Register, Value, register, validity};

pub const MAX_PACKET_BYTES: usize = 16;

/// The tables of a duplex's first and second half, by its class.
const DUPLEXES: [[Table; 2]; 15] = {
    use Table::{A, L1, L2, S1, S2};
    [
        [L1, L1],
        [L1, L2],
        [L2, L2],
        [A, A],
        [A, L1],
        [A, L2],
        [A, S1],
        [A, S2],
        [L1, S1],
        [L2, S1],
        [S1, S1],
        [S1, S2],
        [L1, S2],
        [L2, S2],
        [S2, S2],
    ]
};

/// Instructions that run together.
#[derive(Clone, Debug, Default)]
pub struct Packet {
    pub address: u32,
    /// In bytes.
    pub size: u32,
    /// An extender is one of them, and a duplex is two.
    pub instructions: SmallVec<[Instruction; 5]>,
    /// Whether it is the last packet of hardware loop 0, and of loop 1.
    pub ends_loop: [bool; 2],
}

impl Packet {
    /// The address after it.
    pub fn end(&self) -> u32 {
        self.address.wrapping_add(self.size)
    }
}

/// Why some words are no packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Invalid {
    #[error("the code ends inside the packet")]
    Truncated,
    #[error("the packet has no end within four words")]
    TooLong,
    #[error("{0:#010x} is no instruction")]
    Unknown(u32),
    #[error("a constant extender stands before an instruction that takes none")]
    Extender,
    #[error("nothing in the packet produces a `.new` operand")]
    NoProducer,
    #[error("the packet writes {0} twice")]
    WrittenTwice(Register),
    #[error("the packet writes the program counter as a register")]
    ReadOnly,
    #[error("an instruction that must be alone has company")]
    NotAlone,
    #[error("the packet has more branches than it may")]
    Branches,
}

/// Decodes V5 to V73, with HVX and the instructions of monitor mode.
#[derive(Clone, Copy)]
pub struct Decoder {
    index: &'static Index,
    /// The flags of the opcodes that this processor lacks.
    lacks: u16,
}

impl Default for Decoder {
    fn default() -> Self {
        Self::for_version(73)
    }
}

/// The bits of `word` under `mask`, moved together.
#[inline]
fn gather(word: u32, mut mask: u32) -> u32 {
    let (mut field, mut filled) = (0, 0);
    while mask != 0 {
        let start = mask.trailing_zeros();
        let width = (mask >> start).trailing_ones();
        let ones = u32::MAX >> (32 - width);
        field |= (word >> start & ones) << filled;
        (filled, mask) = (filled + width, mask & !(ones << start));
    }
    field
}

/// `word` with the low bits of `field` under `mask`.
pub fn scatter(word: u32, mask: u32, field: u32) -> u32 {
    let places = (0..32).filter(|place| mask >> place & 1 != 0);
    places.zip(0..).fold(word & !mask, |word, (place, bit)| word | (field >> bit & 1) << place)
}

pub(crate) fn ends_packet(word: u32) -> bool {
    matches!(word >> 14 & 3, 0 | 3)
}

fn words(bytes: &[u8]) -> impl Iterator<Item = u32> {
    bytes.as_chunks().0.iter().take(MAX_PACKET_BYTES / 4).map(|word| u32::from_le_bytes(*word))
}

/// How many bytes to pass over where [`Decoder::decode`] fails: those up to the packet's end.
pub fn invalid_size(bytes: &[u8]) -> usize {
    let whole = bytes.len().min(MAX_PACKET_BYTES);
    words(bytes).position(ends_packet).map_or(whole, |last| 4 * last + 4)
}

#[inline]
fn operand(slot: &Slot, bits: u32, extension: Option<u32>, packet: u32) -> Option<Value> {
    let field = gather(bits, slot.mask);
    let register = |class, number| Register::from_field(class, number).map(Value::Register);
    let number = |is_signed: bool| match extension {
        Some(high) => high | field & 63,
        None if is_signed => {
            let unused = 32 - slot.mask.count_ones();
            ((field << unused) as i32 >> unused << slot.scale) as u32
        }
        None => field << slot.scale,
    };
    match slot.kind {
        Kind::Of(class) => register(class, field),
        Kind::Compact => register(Class::General, field + (field & 8)),
        Kind::CompactPair => register(Class::Pair, 2 * (field + (field & 4))),
        Kind::Modifier => register(Class::Control, u32::from(register::control::M0) + field),
        Kind::Signed => Some(Value::Signed(number(true) as i32)),
        Kind::Unsigned => Some(Value::Unsigned(number(false))),
        Kind::Target => Some(Value::Target(packet.wrapping_add(number(true)))),
        Kind::MinusOne => Some(Value::Signed(-1)),
    }
}

impl Decoder {
    /// Versions differ only in the form of `trap1`; the instructions of later ones always decode.
    pub fn for_version(version: u32) -> Self {
        Self { index: &INDEX, lacks: if version >= 65 { flag::BEFORE_V65 } else { 0 } }
    }

    /// The packet at the start of `bytes`, which lie at `address`.
    pub fn decode(&self, bytes: &[u8], address: u32) -> Result<Packet, Invalid> {
        let mut packet = Packet::default();
        self.decode_into(bytes, address, &mut packet).map(|()| packet)
    }

    /// As [`decode_into`](Self::decode_into), but a load may share its result with another instruction.
    pub(crate) fn decode_to_run(
        &self,
        bytes: &[u8],
        address: u32,
        packet: &mut Packet,
    ) -> Result<(), Invalid> {
        match self.decode_into(bytes, address, packet) {
            Err(Invalid::WrittenTwice(_))
                if validity::contested(packet).is_some_and(|it| it != 0) =>
            {
                Ok(())
            }
            outcome => outcome,
        }
    }

    /// As [`decode`](Self::decode), into a packet that is used again and again.
    pub fn decode_into(
        &self,
        bytes: &[u8],
        address: u32,
        packet: &mut Packet,
    ) -> Result<(), Invalid> {
        packet.instructions.clear();
        (packet.address, packet.size, packet.ends_loop) = (address, 0, [false; 2]);
        for (index, word) in words(bytes).enumerate() {
            if word >> 14 & 3 == 2 {
                *packet.ends_loop.get_mut(index).ok_or(Invalid::Unknown(word))? = true;
            }
            let extender = packet.instructions.last().filter(|it| it.entry.is_extender);
            self.push_word(word, extender.map(|it| it.number(0)), packet)?;
            packet.size += 4;
            if ends_packet(word) {
                return validity::resolve_and_check(packet);
            }
        }
        Err(if packet.size as usize == MAX_PACKET_BYTES {
            Invalid::TooLong
        } else {
            Invalid::Truncated
        })
    }

    /// The first instruction in a word, with no regard to its packet.
    pub(crate) fn lone(&self, word: u32, is_extended: bool) -> Option<Instruction> {
        let mut packet = Packet::default();
        self.push_word(word, is_extended.then_some(0), &mut packet).ok()?;
        packet.instructions.first().copied()
    }

    #[inline]
    fn push_word(
        &self,
        word: u32,
        extension: Option<u32>,
        packet: &mut Packet,
    ) -> Result<(), Invalid> {
        let unknown = Invalid::Unknown(word);
        let find = |table, bits| self.find(table, bits).ok_or(unknown);
        if word >> 14 & 3 != 0 {
            let extended = extension.and_then(|_| self.find(Table::Extended, word));
            let entry = extended.map_or_else(|| find(Table::Plain, word), Ok)?;
            return push(entry, word, 0, extension, packet);
        }
        let [first, second] =
            *DUPLEXES.get((word >> 28 & 14 | word >> 13 & 1) as usize).ok_or(unknown)?;
        push(find(first, word >> 16 & 0x1fff)?, word, 16, extension, packet)?;
        push(find(second, word & 0x1fff)?, word, 0, None, packet)
    }

    #[inline]
    fn find(&self, table: Table, bits: u32) -> Option<&'static Entry> {
        let mut candidates = self.index.candidates(table, bits).iter();
        let found =
            candidates.find(|it| bits & it.mask == it.bits && !it.entry.opcode.has(self.lacks));
        found.map(|it| it.entry)
    }
}

#[inline]
fn push(
    entry: &'static Entry,
    word: u32,
    shift: u8,
    extension: Option<u32>,
    packet: &mut Packet,
) -> Result<(), Invalid> {
    let (slots, extendable) = (entry.opcode.slots, usize::from(entry.opcode.extendable));
    if extension.is_some() && extendable >= slots.len() {
        return Err(Invalid::Extender);
    }
    let mut values = [Value::Unsigned(0); MAX_OPERANDS];
    for (index, (slot, value)) in slots.iter().zip(&mut values).enumerate() {
        let extension = extension.filter(|_| index == extendable);
        *value = operand(slot, word >> shift, extension, packet.address)
            .ok_or(Invalid::Unknown(word))?;
    }
    packet.instructions.push(Instruction {
        entry,
        values,
        address: packet.end(),
        word,
        shift,
        is_extended: extension.is_some(),
        producers: [None; 2],
    });
    Ok(())
}
