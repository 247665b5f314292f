//! HIP's `printf` and `assert`, which send a message to the host while the kernel runs.
//!
//! A wave takes a packet from a list of free ones, has each active lane fill in its eight qwords, and
//! rings a doorbell. The first qword is a [`Descriptor`], which the host replaces with its answer.
//! The others are the next part of the lane's message: a qword that names the stream, the format, and
//! a qword for each argument. Strings stand in place, padded to whole qwords.
//!
//! Code that is built to use the [`printf`](crate::printf) buffer instead puts the same format and
//! arguments there, after a dword with their size.

use crate::printf::{FORMATS, Format};
use crate::{FieldContent, Kernel, Module};

/// Where the memory that the host shares starts. The doorbell's counter lies just outside it.
pub const START: u64 = 0x00f1_7e56_0000_1000;
pub const DOORBELL: u64 = START - 8;
/// What the hidden argument points to.
pub const BUFFER: u64 = START + 64;
pub const FREE_LIST: u64 = BUFFER + 24;
pub const READY_LIST: u64 = BUFFER + 32;
/// One for each wave of the largest group.
const PACKETS: u64 = 32;
const HEADERS: u64 = START + 256;
const HEADER_BYTES: u64 = 24;
const PAYLOADS: u64 = START + 4096;
const LANE_BYTES: u64 = 64;
pub const END: u64 = PAYLOADS + PACKETS * 64 * LANE_BYTES;
/// The service that prints.
pub const PRINTING: u64 = 2;

pub fn is_used_by(kernel: &Kernel) -> bool {
    let mut fields = kernel.tables.iter().flat_map(|table| &table.fields);
    fields.any(|field| field.content == FieldContent::Constant(BUFFER.into()))
}

/// The qwords that are not zero at first, by their addresses.
pub fn contents() -> impl Iterator<Item = (u64, u64)> {
    let own = [HEADERS, PAYLOADS, DOORBELL - 8, PACKETS, 0, PACKETS - 1];
    let links = (0..PACKETS).map(|index| (Packet(index).header(), PACKETS + index + 1));
    (BUFFER..).step_by(8).zip(own).chain(links)
}

/// As the lists name it, with a tag above its index.
#[derive(Clone, Copy)]
pub struct Packet(pub u64);

impl Packet {
    fn header(self) -> u64 {
        HEADERS + self.0 % PACKETS * HEADER_BYTES
    }

    /// The address of the packet below it in its list.
    pub fn next(self) -> u64 {
        self.header()
    }

    /// That of the mask of its lanes.
    pub fn lanes(self) -> u64 {
        self.header() + 8
    }

    /// That of a qword whose low half is the service. The high half is not zero until the host is done.
    pub fn service(self) -> u64 {
        self.header() + 16
    }

    pub fn payload(self, lane: u32) -> u64 {
        PAYLOADS + (self.0 % PACKETS * 64 + u64::from(lane)) * LANE_BYTES
    }
}

pub struct Descriptor {
    pub is_first: bool,
    pub is_last: bool,
    pub qwords: u64,
    /// What the host has called the message.
    pub id: u64,
}

impl Descriptor {
    pub fn new(bits: u64) -> Self {
        Self {
            is_first: bits & 1 != 0,
            is_last: bits & 2 != 0,
            qwords: bits >> 5 & 7,
            id: bits >> 8,
        }
    }

    /// The answer to any packet but the last.
    pub fn naming(id: u64) -> u64 {
        id << 8
    }
}

/// Takes a string and its padding from the dwords of a message, of which some may not be known.
pub fn take_string(message: &mut &[Option<u32>]) -> Option<Vec<u8>> {
    let mut text = Vec::new();
    for (index, dword) in message.iter().enumerate() {
        let bytes = (*dword)?.to_le_bytes();
        text.extend(bytes.iter().take_while(|&&it| it != 0));
        if bytes.contains(&0) {
            *message = message.get((index | 1) + 1..)?;
            return Some(text);
        }
    }
    None
}

/// A call in OpenCL's terms.
pub struct Call {
    pub format: Format,
    /// For each dword of its record, the index of that of the message.
    pub places: Vec<usize>,
}

impl Call {
    /// Reads a message that starts with its format.
    pub fn of(message: &[Option<u32>]) -> Option<Self> {
        let mut rest = message;
        Self::with_format(&take_string(&mut rest)?, message, message.len() - rest.len())
    }

    /// Reads a record of the `printf` buffer. Bit 1 of its size says that a hash stands for the format.
    pub fn buffered(module: &Module, record: &[Option<u32>]) -> Option<Self> {
        let &[Some(size), Some(low), high, ..] = record else { return None };
        let mut rest = &record[1..];
        let text = if size & 2 == 0 {
            take_string(&mut rest)?
        } else {
            let start = format!("{HASHED}{:x},", u64::from(high?) << 32 | u64::from(low));
            rest = &record[3..];
            entries(module).find_map(|it| it.strip_prefix(start.as_bytes()))?.to_vec()
        };
        Self::with_format(&text, record, record.len() - rest.len())
    }

    /// `at` is where the arguments start.
    fn with_format(text: &[u8], message: &[Option<u32>], mut at: usize) -> Option<Self> {
        let (text, mut own) = (std::str::from_utf8(text).ok()?, String::new());
        let (mut rest, mut sizes, mut places) = (text, Vec::new(), Vec::new());
        while let Some((plain, after)) = rest.split_once('%') {
            let end = after.find(|it: char| !"-+ #.*0123456789hlzjtL".contains(it))?;
            let letter = after[end..].chars().next()?;
            own.extend([plain, "%"]);
            rest = &after[end + letter.len_utf8()..];
            for part in after[..end].chars().filter(|it| !"lzjtL".contains(*it)) {
                if part != '*' {
                    own.push(part);
                    continue;
                }
                // A negative width is the flag `-` and a width, and a negative precision is none.
                let number = (*message.get(at)?)? as i32;
                at += 2;
                match number < 0 && own.ends_with('.') {
                    true => _ = own.pop(),
                    false => own += &number.to_string(),
                }
            }
            let is_long = "diouxX".contains(letter) && after[..end].contains(['l', 'z', 'j', 't']);
            own.extend(is_long.then_some('l').into_iter().chain([letter]));
            let (used, taken) = match letter {
                '%' => continue,
                's' => {
                    let mut after = message.get(at..)?;
                    (take_string(&mut after)?.len() / 4 + 1, message.len() - after.len() - at)
                }
                _ => (if is_long || "fFeEgGaAp".contains(letter) { 2 } else { 1 }, 2),
            };
            sizes.push(4 * used as u32);
            places.extend(at..at + used);
            at += taken;
        }
        let format = Format::new(0, own + rest, &mut sizes.into_iter())?;
        (at <= message.len()).then_some(Self { format, places })
    }

    /// Gives its format an id among the module's, unless the table cannot spell it.
    pub fn enter(&self, module: &mut Module) -> Option<u32> {
        let sizes = Vec::from_iter(self.format.conversions().map(|it| format!("{}:", it.size)));
        let text = self.format.text.replace('\\', "\\134");
        let rest = format!("{}:{}{text}", sizes.len(), sizes.concat());
        let known = entries(module).filter_map(|it| {
            let (id, rest) = std::str::from_utf8(it).ok()?.split_once(':')?;
            Some((id.parse::<u32>().ok()?, rest))
        });
        let known = Vec::from_iter(known);
        if let Some(same) = known.iter().find(|it| it.1 == rest) {
            return Some(same.0);
        }
        let id = known.iter().map(|it| it.0).fold(FIRST_ID, u32::max).checked_add(1)?;
        let entry = format!("{id}:{rest}");
        (Format::parse(&entry)?.text == self.format.text).then_some(())?;
        let table = module.globals.iter_mut().find(|it| it.name == FORMATS)?;
        table.bytes.extend(entry.bytes().chain([0]));
        table.size = table.bytes.len() as u64;
        Some(id)
    }
}

/// The ids of formats lie above the first dword of any record of HIP's.
const FIRST_ID: u32 = 1 << 28;
/// How the table of formats starts an entry of HIP's.
const HASHED: &str = "0:0:";

fn entries(module: &Module) -> impl Iterator<Item = &[u8]> {
    module.global(FORMATS).into_iter().flat_map(|it| it.bytes.split(|&byte| byte == 0))
}

/// Whether the `printf` buffer has HIP's records, whose first dword is four times their size, with two flags.
pub fn is_buffered(module: &Module) -> bool {
    entries(module).any(|it| it.starts_with(HASHED.as_bytes()))
}
