//! How the tables describe one operand.

use crate::{Field, OperandType};

pub struct Slot {
    pub field: Field,
    pub code: Code,
    pub value_type: OperandType,
    pub style: Style,
    pub written: bool,
    /// Bits that are always set in the value.
    base: u16,
    /// Runs of bits, each within one word: position, length, and position in the value.
    runs: &'static [(u8, u8, u8)],
}

pub(super) const fn slot(
    field: Field,
    code: Code,
    value_type: OperandType,
    style: Style,
    written: bool,
    base: u16,
    runs: &'static [(u8, u8, u8)],
) -> Slot {
    Slot { field, code, value_type, style, written, base, runs }
}

impl Slot {
    /// The bits of a value that the slot stores.
    pub fn mask(&self) -> u32 {
        self.runs
            .iter()
            .fold(0, |all, &(_, length, shift)| all | u32::MAX >> (32 - length) << shift)
    }

    /// Whether both are read from the same place in the instruction.
    pub fn shares_bits(&self, other: &Self) -> bool {
        self.runs.first().is_some_and(|run| other.runs.first() == Some(run))
    }

    /// Stores those bits of a value.
    pub fn insert(&self, words: &mut [u32], value: u32) {
        for &(position, length, shift) in self.runs {
            let (word, ones) = (&mut words[usize::from(position / 32)], u32::MAX >> (32 - length));
            *word = *word & !(ones << (position % 32)) | (value >> shift & ones) << (position % 32);
        }
    }

    pub fn extract(&self, words: &[u32]) -> u32 {
        self.runs.iter().fold(self.base.into(), |value, &(position, length, shift)| {
            value
                | (words[usize::from(position / 32)] >> (position % 32) & u32::MAX >> (32 - length))
                    << shift
        })
    }
}

/// What a slot's value means.
#[derive(Clone, Copy, PartialEq)]
pub enum Code {
    /// An operand code for so many dwords.
    Source(u8),
    /// Memory data, which only gfx90a and its successors can keep in accumulation registers.
    Data(u8),
    /// A 16-bit operand whose top register bit picks the high half. If true, the text names the
    /// low half too.
    Half(bool),
    /// A 16-bit operand whose half is chosen by `op_sel`, and named in the text.
    SelectedHalf,
    /// A matrix of so many dwords if its elements are bytes. Its format may make it smaller.
    Factor(u8),
    /// An operand code for a lane mask.
    Mask,
    /// An operand code with the vector bit inverted.
    SdwaSource,
    /// `vcc`, or under bit 7 an operand code.
    SdwaMask,
    /// VOPD's second destination, whose low bit is the opposite of the first one's.
    SecondDestination,
    /// A literal that is always there.
    Literal,
    /// The same with 64 bits.
    WideLiteral,
    Number,
    Signed16,
    Branch,
    Version,
    /// The operand code 233 or 234, which marks DPP8 and holds `fi`.
    Dpp8Marker,
}

/// How a slot prints. A string is the label ahead of the value.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    Operand,
    FloatModifiers,
    IntegerModifiers,
    /// The name, if the value is set.
    Flag(&'static str),
    Decimal(&'static str),
    /// Decimal, and left out if zero.
    Optional(&'static str),
    Hex(&'static str),
    Hex16,
    /// One of the names that the field has for its values, and left out if zero.
    Choice(&'static str),
    TruthTable,
    ScalarOffset(&'static str),
    Offset,
    SdwaSelect(&'static str),
    SdwaUnused,
    /// One modifier bit of each source.
    SourceBits,
    PermuteControl,
    ByteSelect,
    MatrixNegation,
    OutputModifier,
    Dpp8,
    DppControl,
    AddressList,
    BufferFormat,
    CachePolicy,
    ChannelMask,
    Dimension,
    R128,
    Swizzle,
    ExportSource,
    ExportTarget,
    Channel,
    Parameter,
    Delay,
    DependencyCounters,
    HardwareRegister,
    IndexMode,
    Message,
    Version,
    WaitCounters,
}
