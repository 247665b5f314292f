//! The shape of the generated tables, and the index that finds a word's opcode in them.

#[rustfmt::skip]
mod generated;

use std::sync::LazyLock;

pub(crate) use generated::{CONTROL, GUEST, OPCODES, SYSTEM};

use crate::{Access, Class, Flow, Register};

/// Where an opcode is looked up. The last five hold the halves of duplexes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Table {
    Plain,
    /// Tried first after a constant extender.
    Extended,
    A,
    L1,
    L2,
    S1,
    S2,
}

/// What an operand's bits mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Of(Class),
    /// One of `r0` to `r7` and `r16` to `r23`.
    Compact,
    CompactPair,
    Modifier,
    Signed,
    Unsigned,
    /// A distance from the packet's start.
    Target,
    MinusOne,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Slot {
    pub kind: Kind,
    pub access: Access,
    pub mask: u32,
    /// The low bits of an immediate that the encoding leaves out.
    pub scale: u8,
}

pub(crate) mod flag {
    pub const VECTOR: u16 = 1;
    pub const SOLO: u16 = 2;
    pub const LOADS: u16 = 4;
    pub const STORES: u16 = 8;
    pub const READS_NEW: u16 = 16;
    pub const GIVES_NEW: u16 = 32;
    pub const GIVES_TWO_NEW: u16 = 64;
    /// Its predicate result comes too late for `.new`.
    pub const LATE: u16 = 128;
    pub const BEFORE_V65: u16 = 256;
}

/// One of LLVM's opcodes.
#[derive(Debug)]
pub struct Opcode {
    /// LLVM's name, such as `A2_add`.
    pub name: &'static str,
    /// The text, with `$0` for the first operand and so on.
    pub syntax: &'static str,
    /// The bits that the opcode fixes: of a word, or of a duplex's 13-bit half.
    pub mask: u32,
    /// Their values.
    pub bits: u32,
    /// The registers that it reads and writes without naming them.
    pub implicit_reads: &'static [Register],
    pub implicit_writes: &'static [Register],
    pub(crate) table: Table,
    pub(crate) slots: &'static [Slot],
    pub(crate) flags: u16,
    /// The operand that an extender widens, and the one that gives or takes a new value. Each is
    /// past the last operand if there is none.
    pub(crate) extendable: u8,
    pub(crate) new: u8,
}

const fn op(
    name: &'static str,
    syntax: &'static str,
    table: Table,
    [mask, bits, flags, extendable, new]: [u32; 5],
    slots: &'static [Slot],
    [implicit_reads, implicit_writes]: [&'static [Register]; 2],
) -> Opcode {
    let (flags, extendable, new) = (flags as u16, extendable as u8, new as u8);
    Opcode {
        name,
        syntax,
        mask,
        bits,
        implicit_reads,
        implicit_writes,
        table,
        slots,
        flags,
        extendable,
        new,
    }
}

const fn s(kind: Kind, access: Access, mask: u32, scale: u8) -> Slot {
    Slot { kind, access, mask, scale }
}

const fn r(class: Class, number: u8) -> Register {
    Register { class, number }
}

impl Opcode {
    /// In order of name.
    pub fn all() -> &'static [Self] {
        &OPCODES
    }

    /// Whether it belongs to HVX.
    pub fn is_vector(&self) -> bool {
        self.has(flag::VECTOR)
    }

    /// Whether it is a half of a duplex.
    pub fn is_half(&self) -> bool {
        !matches!(self.table, Table::Plain | Table::Extended)
    }

    pub fn may_load(&self) -> bool {
        self.has(flag::LOADS)
    }

    pub fn may_store(&self) -> bool {
        self.has(flag::STORES)
    }

    pub(crate) fn has(&self, flag: u16) -> bool {
        self.flags & flag != 0
    }
}

/// The predicate in an opcode's `if`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Guard {
    /// An operand's index, or else the number of a predicate that the syntax names.
    pub source: Result<u8, u8>,
    pub is_negated: bool,
    pub is_new: bool,
}

/// An opcode, and what its syntax says about it.
#[derive(Debug)]
pub(crate) struct Entry {
    pub opcode: &'static Opcode,
    pub number: usize,
    /// The texts between its operands, each with the operand that follows it.
    pub pieces: Vec<(&'static str, u8)>,
    pub tail: &'static str,
    pub guard: Option<Guard>,
    pub flow: Option<Flow>,
    pub is_conditional: bool,
    pub is_extender: bool,
    pub is_nop: bool,
    /// Whether it makes a frame or pipelines a loop, aligns an address, or reads `pc`.
    pub shows_habit: bool,
    /// Whether its first operand is a vector that lasts only for the packet.
    pub is_temporary: bool,
}

impl Entry {
    fn new((number, opcode): (usize, &'static Opcode)) -> Self {
        let (syntax, mut pieces, mut tail) = (opcode.syntax, Vec::new(), opcode.syntax);
        while let Some((before, rest)) = tail.split_once('$') {
            pieces.push((before, rest.as_bytes()[0] - b'0'));
            tail = &rest[1..];
        }
        let condition = syntax.split_once("if (").map(|(_, rest)| rest);
        let guard = condition.and_then(|text| {
            let name = text.trim_start_matches('!');
            let source = match *name.as_bytes() {
                [b'p', digit, ..] => Err(digit - b'0'),
                [b'$', digit, b')' | b'.', ..] => Ok(digit - b'0'),
                _ => return None,
            };
            Some(Guard { source, is_negated: name != text, is_new: name[2..].starts_with(".new") })
        });
        let flows = [
            ("dealloc_return", Flow::Return),
            ("jumpr r31", Flow::Return),
            ("jumpr:nt r31", Flow::Return),
            ("jumpr", Flow::IndirectJump),
            ("jump", Flow::Jump),
            ("callr", Flow::IndirectCall),
            ("call", Flow::Call),
            ("loop", Flow::LoopSetup),
            ("trap", Flow::Trap),
            ("rte", Flow::ExceptionReturn),
        ];
        let may_flow = opcode.name.starts_with('J') || syntax.contains("ret") || opcode.is_half();
        let flow = flows
            .iter()
            .find(|it| (may_flow || it.1 == Flow::Trap) && syntax.contains(it.0))
            .map(|it| it.1);
        Self {
            opcode,
            number,
            pieces,
            tail,
            guard,
            flow,
            is_conditional: condition.is_some(),
            is_extender: opcode.name == "A4_ext",
            is_nop: opcode.name == "A2_nop",
            shows_habit: opcode.name.ends_with("_allocframe")
                || opcode.name.starts_with("J2_ploop")
                || matches!(opcode.name, "A2_andir" | "C4_addipc"),
            is_temporary: opcode.is_vector() && syntax.contains(".tmp"),
        }
    }
}

/// An opcode's fixed bits, beside it so that a search stays in one list.
pub(crate) struct Candidate {
    pub mask: u32,
    pub bits: u32,
    pub entry: &'static Entry,
}

/// The bits of a word, and of a half, that choose a list.
const WORD_KEY: u32 = 21;
const HALF_KEY: u32 = 8;
const LISTS: usize = 1 << (32 - WORD_KEY);

pub(crate) struct Index(Vec<Vec<Candidate>>);

pub(crate) static ENTRIES: LazyLock<Vec<Entry>> =
    LazyLock::new(|| OPCODES.iter().enumerate().map(Entry::new).collect());

pub(crate) static INDEX: LazyLock<Index> = LazyLock::new(|| {
    let mut index = Index((0..Index::place(Table::S2, 0x1fff) + 1).map(|_| Vec::new()).collect());
    for entry in ENTRIES.iter() {
        let Opcode { table, mask, bits, .. } = *entry.opcode;
        let free = !mask & if entry.opcode.is_half() { 0x1f00 } else { u32::MAX << WORD_KEY };
        let mut subset = free;
        loop {
            index.0[Index::place(table, bits | subset)].push(Candidate { mask, bits, entry });
            if subset == 0 {
                break;
            }
            subset = (subset - 1) & free;
        }
    }
    for list in &mut index.0 {
        list.sort_by_key(|it| it.mask.count_zeros());
    }
    index
});

impl Index {
    #[inline]
    fn place(table: Table, bits: u32) -> usize {
        match table as usize {
            whole @ 0..2 => whole * LISTS + (bits >> WORD_KEY) as usize,
            half => 2 * LISTS + (half - 2) * 32 + (bits >> HALF_KEY) as usize,
        }
    }

    /// The opcodes that the bits may be, those that fix most first.
    #[inline]
    pub fn candidates(&self, table: Table, bits: u32) -> &[Candidate] {
        &self.0[Self::place(table, bits)]
    }
}
