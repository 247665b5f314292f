//! The binaries of AMD's OpenCL 2.0 driver: an ELF file with a record for each kernel, around
//! another that holds the code.

use object::LittleEndian as LE;
use object::elf::SHT_SYMTAB;
use object::read::elf::{FileHeader, SectionHeader, Sym};

use crate::elf::Header;
use crate::error::file_range;
use crate::metadata::{ArgumentLayout, Metadata};
use crate::{AddressSpace, Argument, Error, HiddenArgument, KernelMetadata, ValueKind};

/// The driver compiles for this many work-items, unless the kernel requires a size.
const MAX_GROUP_SIZE: u32 = 256;

/// An argument as the driver describes it, in a binary or in a listing of one.
#[derive(Debug, Clone)]
pub struct DriverArgument {
    pub name: String,
    /// The source's spelling; it may be a typedef.
    pub type_name: String,
    pub kind: DriverArgumentKind,
    pub is_const: bool,
    pub is_restrict: bool,
    pub is_volatile: bool,
}

#[derive(Debug, Clone)]
pub enum DriverArgumentKind {
    /// A scalar or a vector, by its name in OpenCL C.
    Value(String),
    Struct {
        size: u32,
    },
    Pointer(AddressSpace),
    /// An image, a sampler, a pipe or a queue.
    Handle(ValueKind),
}

/// The metadata of a kernel with these arguments. The driver stores no offsets, so they are computed.
pub fn driver_metadata(
    name: &str,
    arguments: Vec<DriverArgument>,
    required_size: [u32; 3],
) -> Result<KernelMetadata, Error> {
    let mut layout = ArgumentLayout::default();
    for DriverArgument { name: own, mut type_name, kind, is_const, is_restrict, is_volatile } in
        arguments
    {
        let (mut argument, align) = match (hidden(&own), kind) {
            (Some(hidden), _) => (Argument::new(ValueKind::Hidden(hidden), 8), 8),
            (None, DriverArgumentKind::Value(plain)) => {
                let Some((element, lanes)) = value_shape(&plain) else {
                    let cause = format_args!("argument {own} has the unknown type {plain}");
                    return Err(Error::corrupt(format_args!("kernel {name}"), cause));
                };
                if value_shape(&type_name) != Some((element, lanes)) {
                    type_name = plain;
                }
                (Argument::new(ValueKind::ByValue, element * lanes.next_power_of_two()), element)
            }
            (None, DriverArgumentKind::Struct { size }) => {
                (Argument::new(ValueKind::ByValue, size), 1 << size.trailing_zeros().min(3))
            }
            (None, DriverArgumentKind::Pointer(space)) => {
                let argument = match space {
                    AddressSpace::Local => Argument::new(ValueKind::DynamicSharedPointer, 4),
                    _ => Argument::new(ValueKind::GlobalBuffer, 8),
                };
                (Argument { address_space: Some(space), ..argument }, 8)
            }
            (None, DriverArgumentKind::Handle(kind)) => (Argument::new(kind, 8), 8),
        };
        if argument.hidden().is_none() {
            let (name, type_name) = (Some(own), Some(type_name));
            argument = Argument { name, type_name, is_const, is_restrict, is_volatile, ..argument };
        }
        layout.push(argument, align, None);
        // A local pointer takes eight bytes, of which four count.
        layout.pad_to(align);
    }
    Ok(KernelMetadata {
        reqd_workgroup_size: Some(required_size.map(|size| size.max(1)))
            .filter(|_| required_size != [0; 3]),
        max_flat_workgroup_size: Some(MAX_GROUP_SIZE),
        ..layout.finish(name)?
    })
}

fn hidden(name: &str) -> Option<HiddenArgument> {
    Some(match name.strip_prefix("_.")? {
        "global_offset_0" => HiddenArgument::GlobalOffsetX,
        "global_offset_1" => HiddenArgument::GlobalOffsetY,
        "global_offset_2" => HiddenArgument::GlobalOffsetZ,
        "printf_buffer" => HiddenArgument::PrintfBuffer,
        "vqueue_pointer" => HiddenArgument::DefaultQueue,
        "aqlwrap_pointer" => HiddenArgument::CompletionAction,
        _ => HiddenArgument::Unknown,
    })
}

/// The bytes of an element, and the number of elements.
fn value_shape(name: &str) -> Option<(u32, u32)> {
    let element = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let lanes = match &name[element.len()..] {
        "" => 1,
        digits => digits.parse().ok().filter(|lanes| matches!(lanes, 2..=4 | 8 | 16))?,
    };
    let bytes = match element {
        "char" | "uchar" => 1,
        "short" | "ushort" | "half" => 2,
        "int" | "uint" | "float" => 4,
        "long" | "ulong" | "double" => 8,
        _ => return None,
    };
    Some((bytes, lanes))
}

/// A symbol's name in the source.
pub(crate) fn source_name(symbol: &str) -> &str {
    let kernel = symbol.strip_prefix("&__OpenCL_").and_then(|rest| rest.strip_suffix("_kernel"));
    kernel.unwrap_or_else(|| symbol.rsplit('&').next().unwrap_or(symbol))
}

/// The inner file, and the kernels' metadata.
pub(crate) fn open(bytes: &[u8]) -> Result<(&[u8], Metadata), Error> {
    if bytes[4] == 1 {
        return Err(Error::corrupt("ELF header", "the 32-bit form of amdcl2 is not supported"));
    }
    file_range(bytes, 0, size_of::<Header>() as u64, "ELF header")?;
    let header = Header::parse(bytes).map_err(|cause| Error::corrupt("ELF header", cause))?;
    file_range(bytes, header.e_shoff(LE), 64 * u64::from(header.e_shnum(LE)), "section table")?;
    let table =
        header.sections(LE, bytes).map_err(|cause| Error::corrupt("section table", cause))?;
    let section = |name: &str| {
        let place = format!("section {name}");
        let (_, section) = table
            .section_by_name(LE, name.as_bytes())
            .ok_or_else(|| Error::corrupt(&place, "it is missing, so the file has no GPU code"))?;
        file_range(bytes, section.sh_offset(LE), section.sh_size(LE), place)
    };
    let (inner, records) = (section(".text")?, section(".rodata")?);
    let bad_symbols = |cause| Error::corrupt("symbol table", cause);
    let symbols = table.symbols(LE, bytes, SHT_SYMTAB).map_err(bad_symbols)?;
    let (mut metadata, mut budget) = (Metadata::default(), records.len() as u64);
    for symbol in symbols.iter() {
        let name = String::from_utf8_lossy(symbols.symbol_name(LE, symbol).map_err(bad_symbols)?);
        if name.starts_with("__ISA_") {
            let cause = "the layout of drivers before version 1912.05 is not supported";
            return Err(Error::corrupt("symbol table", cause));
        }
        let Some(name) = name.strip_prefix("__OpenCL_").and_then(|it| it.strip_suffix("_metadata"))
        else {
            continue;
        };
        let (name, size) = (source_name(name), symbol.st_size(LE));
        let bad = |cause| Error::corrupt(format_args!("metadata of kernel {name}"), cause);
        budget = budget.checked_sub(size).ok_or_else(|| bad("it overlaps another's"))?;
        let record = file_range(records, symbol.st_value(LE), size, "").ok();
        let (arguments, required_size) =
            record.and_then(read_record).ok_or_else(|| bad("it is cut short or damaged"))?;
        metadata.kernels.push(driver_metadata(name, arguments, required_size)?);
    }
    Ok((inner, metadata))
}

fn read_record(record: &[u8]) -> Option<(Vec<DriverArgument>, [u32; 3])> {
    const ENTRY_BYTES: usize = 88;
    let size_at = |bytes: &[u8], offset: usize| {
        let value = u64::from_le_bytes(*bytes.get(offset..)?.first_chunk()?);
        u32::try_from(value).ok().map(|value| value as usize)
    };
    let header = record.get(..size_at(record, 0)?)?;
    let strings = [0x60, 0x68, 0x100].map(|offset| size_at(header, offset).map_or(0, |it| it + 1));
    let rest = record.get(header.len() + strings.iter().sum::<usize>()..)?;
    let (entries, rest) = rest.split_at_checked(size_at(header, 0xa0)? * ENTRY_BYTES)?;
    let mut names = rest.get(ENTRY_BYTES..)?;
    let mut arguments = Vec::new();
    for entry in entries.as_chunks::<ENTRY_BYTES>().0 {
        let word = |offset: usize| u32::from_le_bytes(entry.as_chunks().0[offset / 4]);
        let mut text = |offset| {
            let (_, text) = names.split_off(..size_at(entry, offset)? + 1)?.split_last()?;
            Some(String::from_utf8_lossy(text).into_owned())
        };
        let (name, type_name) = (text(8)?, text(16)?);
        let kind = match (word(76), word(52), word(64)) {
            (1, ..) => DriverArgumentKind::Handle(ValueKind::Sampler),
            (2, ..) => DriverArgumentKind::Handle(ValueKind::Image),
            (7, ..) => DriverArgumentKind::Handle(ValueKind::Queue),
            (5, ..) if entry[74] != 0 => DriverArgumentKind::Handle(ValueKind::Pipe),
            (5, _, 3) => DriverArgumentKind::Pointer(AddressSpace::Local),
            (5, _, 5) => DriverArgumentKind::Pointer(AddressSpace::Constant),
            (5, ..) => DriverArgumentKind::Pointer(AddressSpace::Global),
            (_, 15, _) => DriverArgumentKind::Struct { size: word(40) },
            (_, code, _) => {
                let elements = "char short int long uchar ushort uint ulong half float double";
                let element = elements.split(' ').nth(code.checked_sub(2)? as usize)?;
                DriverArgumentKind::Value(match word(40) {
                    0 | 1 => element.to_owned(),
                    lanes => format!("{element}{lanes}"),
                })
            }
        };
        let (is_const, is_restrict, is_volatile) = (word(80) != 0, entry[73] != 0, entry[72] != 0);
        arguments.push(DriverArgument {
            name,
            type_name,
            kind,
            is_const,
            is_restrict,
            is_volatile,
        });
    }
    let [x, y, z] = [0x38, 0x40, 0x48].map(|offset| size_at(header, offset));
    Some((arguments, [x? as u32, y? as u32, z? as u32]))
}
