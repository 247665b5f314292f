//! Finds the sections in which a host's ELF, PE or COFF file keeps device code.

use std::ops::Range;

use object::LittleEndian as LE;
use object::read::coff::{CoffFile, SectionTable};
use object::read::elf::{FileHeader, SectionHeader};
use object::read::pe::PeFile64;

use crate::elf::Header;
use crate::error::file_range;
use crate::{Error, Format, identify};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Content {
    Bundles,
    OffloadBinaries,
    PackReference,
    /// What it is, as a noun phrase.
    Foreign(&'static str),
}

/// A linker for Windows cuts names to eight letters.
fn content(name: &[u8]) -> Option<Content> {
    Some(match name {
        b".hip_fatbin" | b".hip_fat" => Content::Bundles,
        b".llvm.offloading" | b".llvm.of" => Content::OffloadBinaries,
        b".rocm_kpack_ref" | b".kpackrf" => Content::PackReference,
        b".nv_fatbin" | b".nv_fatb" | b"__nv_relfatbin" => {
            Content::Foreign("code for NVIDIA GPUs (cubin or PTX)")
        }
        _ if name.starts_with(b"__CLANG_OFFLOAD_BUNDLE__") => {
            Content::Foreign("device code that has yet to be linked")
        }
        _ => return None,
    })
}

/// A name, an offset and a size.
type Section<'a> = (&'a [u8], u64, u64);

/// In the order of the section table.
pub(crate) fn device_sections(host: &[u8]) -> Result<Vec<(Content, Range<usize>)>, Error> {
    let bad = |cause| Error::corrupt("section table", cause);
    let sections = match identify(host) {
        Format::Pe => {
            let file = PeFile64::parse(host).map_err(|cause| Error::corrupt("PE header", cause))?;
            coff_sections(file.section_table(), |it| it.raw_name())
        }
        Format::Coff => {
            let file = <CoffFile>::parse(host).map_err(bad)?;
            let strings = file.coff_symbol_table().strings();
            coff_sections(file.coff_section_table(), |it| it.name(strings).unwrap_or_default())
        }
        _ => elf_sections(host)?,
    };
    let (mut found, mut covered) = (Vec::new(), 0);
    for (name, offset, size) in sections {
        let Some(content) = content(name) else { continue };
        let place = format!("section {}", String::from_utf8_lossy(name));
        let size = file_range(host, offset, size, place)?.len();
        covered += size;
        if covered > host.len() {
            return Err(Error::corrupt("section table", "sections overlap in the file"));
        }
        found.push((content, offset as usize..offset as usize + size));
    }
    Ok(found)
}

fn coff_sections<'a>(
    table: SectionTable<'a>,
    name: impl Fn(&'a object::pe::ImageSectionHeader) -> &'a [u8],
) -> Vec<Section<'a>> {
    let section = |header: &'a object::pe::ImageSectionHeader| {
        // In an image, the bytes past the virtual size are padding of any value.
        let sizes = [header.size_of_raw_data.get(LE), header.virtual_size.get(LE)];
        let size = if sizes[1] == 0 { sizes[0] } else { sizes[0].min(sizes[1]) };
        (name(header), header.pointer_to_raw_data.get(LE).into(), size.into())
    };
    table.iter().map(section).collect()
}

fn elf_sections(host: &[u8]) -> Result<Vec<Section<'_>>, Error> {
    file_range(host, 0, size_of::<Header>() as u64, "ELF header")?;
    // HIP has no 32-bit or big-endian host.
    let Some(header) = Header::parse(host).ok().filter(|header| header.is_little_endian()) else {
        return Ok(Vec::new());
    };
    let table_size = u64::from(header.e_shnum(LE)) * u64::from(header.e_shentsize(LE));
    file_range(host, header.e_shoff(LE), table_size, "section table")?;
    let table =
        header.sections(LE, host).map_err(|cause| Error::corrupt("section table", cause))?;
    let sections = table.iter().filter_map(|section| {
        let (offset, size) = section.file_range(LE)?;
        Some((table.section_name(LE, section).unwrap_or_default(), offset, size))
    });
    Ok(sections.collect())
}
