//! Finds where a file keeps its code objects, without reading them.

use std::ops::Range;
use std::sync::OnceLock;

use object::LittleEndian as LE;
use object::read::archive::ArchiveFile;
use object::read::elf::{FileHeader, SectionHeader};

use crate::bundle::{self, Bundle, Stream};
use crate::elf::Header;
use crate::error::file_range;
use crate::{Error, Format, identify};

/// The code objects of one file, in file order. Methods must be given the bytes that it was read from.
#[derive(Debug, Default)]
pub struct Directory {
    entries: Vec<Entry>,
    /// What else the file holds, for the error if it holds no code object.
    foreign: Option<String>,
    /// The bytes that further bundles may unpack to.
    allowance: u64,
}

#[derive(Debug)]
struct Entry {
    target_id: Option<String>,
    /// In the file, or in what `stream` unpacks to.
    range: Range<u64>,
    stream: Option<Stream>,
    unpacked: OnceLock<Vec<u8>>,
}

impl Directory {
    /// Reads a code object, a bundle, a host ELF file with a fat binary, or an archive of those.
    /// It is an error if there is no code object.
    pub fn read(file: &[u8]) -> Result<Self, Error> {
        let mut directory = Self { allowance: bundle::allowance(file), ..Self::default() };
        let format = identify(file);
        match format {
            Format::Empty => return Err(Error::Empty),
            Format::Archive => directory.add_archive(file)?,
            _ if directory.add_file(file, 0)? => {}
            _ => return Err(Error::Unsupported(format)),
        }
        match directory.entries.is_empty() {
            true => Err(Error::NoCodeObject { format, holds: directory.foreign }),
            false => Ok(directory),
        }
    }

    /// The number of code objects.
    pub fn count(&self) -> usize {
        self.entries.len()
    }

    /// What an object's bundle says it is for, such as `gfx90a:xnack-`.
    pub fn target_id(&self, index: usize) -> Option<&str> {
        self.entries[index].target_id.as_deref()
    }

    /// The bytes of an object. Those of a compressed one stay in memory from then on.
    pub fn bytes<'a>(&'a self, file: &'a [u8], index: usize) -> Result<&'a [u8], Error> {
        let Entry { range, stream, unpacked, .. } = &self.entries[index];
        if stream.is_none() {
            return Ok(&file[range.start as usize..range.end as usize]);
        }
        self.unpack(file, &[index])?;
        Ok(unpacked.get().map_or(&[], Vec::as_slice))
    }

    /// Makes [`bytes`](Self::bytes) quick for some objects, in one pass over each compressed bundle.
    /// The indices must rise.
    pub fn unpack(&self, file: &[u8], indices: &[usize]) -> Result<(), Error> {
        let missing = |&index: &usize| self.entries[index].unpacked.get().is_none();
        let indices: Vec<usize> = indices.iter().copied().filter(missing).collect();
        for group in indices.chunk_by(|&a, &b| self.share_a_stream(a, b)) {
            for (&index, bytes) in group.iter().zip(self.unpack_group(file, group)?) {
                self.entries[index].unpacked.get_or_init(|| bytes);
            }
        }
        Ok(())
    }

    /// Shows each of some objects to `visit`, and keeps none in memory. The indices must rise.
    pub fn for_each<E>(
        &self,
        file: &[u8],
        indices: &[usize],
        mut visit: impl FnMut(usize, &[u8]) -> Result<(), E>,
    ) -> Result<Result<(), E>, Error> {
        for group in indices.chunk_by(|&a, &b| self.share_a_stream(a, b)) {
            let unpacked = self.unpack_group(file, group)?;
            for (position, &index) in group.iter().enumerate() {
                let bytes = match unpacked.get(position) {
                    Some(bytes) => bytes,
                    None => self.bytes(file, index)?,
                };
                if let Err(error) = visit(index, bytes) {
                    return Ok(Err(error));
                }
            }
        }
        Ok(Ok(()))
    }

    /// Whether two objects are compressed together.
    pub fn share_a_stream(&self, a: usize, b: usize) -> bool {
        self.entries[a].stream.is_some() && self.entries[a].stream == self.entries[b].stream
    }

    /// Empty if the group is not compressed.
    fn unpack_group(&self, file: &[u8], group: &[usize]) -> Result<Vec<Vec<u8>>, Error> {
        let ranges: Vec<_> = group.iter().map(|&index| self.entries[index].range.clone()).collect();
        match &self.entries[group[0]].stream {
            Some(stream) => stream.unpack(file, &ranges),
            None => Ok(Vec::new()),
        }
    }

    fn add(&mut self, target_id: Option<String>, range: Range<u64>, stream: Option<Stream>) {
        self.entries.push(Entry { target_id, range, stream, unpacked: OnceLock::new() });
    }

    /// Adds what `file[start..]` holds, and says whether its format can hold code objects.
    fn add_file(&mut self, file: &[u8], start: usize) -> Result<bool, Error> {
        match identify(&file[start..]) {
            Format::CodeObject { .. } | Format::Amdcl2 | Format::TruncatedElf => {
                self.add(None, start as u64..file.len() as u64, None);
            }
            Format::OffloadBundle | Format::CompressedOffloadBundle => {
                self.add_bundles(file, start)?;
            }
            Format::Elf { .. } => self.add_host(file, start)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn add_archive(&mut self, file: &[u8]) -> Result<(), Error> {
        let bad = |cause| Error::corrupt("archive", cause);
        let archive = ArchiveFile::parse(file).map_err(bad)?;
        if archive.is_thin() {
            self.foreign = Some("only the names of its members".to_owned());
            return Ok(());
        }
        for member in archive.members() {
            let member = member.map_err(bad)?;
            let place = format!("member {}", String::from_utf8_lossy(member.name()));
            let (start, size) = member.file_range();
            let end = start as usize + file_range(file, start, size, &place)?.len();
            self.add_file(&file[..end], start as usize)
                .map_err(|error| Error::corrupt(place, error))?;
        }
        Ok(())
    }

    fn add_host(&mut self, file: &[u8], start: usize) -> Result<(), Error> {
        let host = &file[start..];
        file_range(host, 0, size_of::<Header>() as u64, "ELF header")?;
        // HIP has no 32-bit or big-endian host.
        let Some(header) = Header::parse(host).ok().filter(|header| header.is_little_endian())
        else {
            return Ok(());
        };
        let table_size = u64::from(header.e_shnum(LE)) * u64::from(header.e_shentsize(LE));
        file_range(host, header.e_shoff(LE), table_size, "section table")?;
        let table =
            header.sections(LE, host).map_err(|cause| Error::corrupt("section table", cause))?;
        let mut covered = 0;
        for section in table.iter() {
            let Some((offset, size)) = section.file_range(LE) else { continue };
            match table.section_name(LE, section).unwrap_or_default() {
                b".hip_fatbin" => {
                    let size = file_range(host, offset, size, "section .hip_fatbin")?.len();
                    covered += size;
                    if covered > host.len() {
                        return Err(Error::corrupt(
                            "section table",
                            "sections overlap in the file",
                        ));
                    }
                    let start = start + offset as usize;
                    self.add_bundles(&file[..start + size], start)?;
                }
                b".nv_fatbin" | b"__nv_relfatbin" => {
                    self.foreign = Some("code for NVIDIA GPUs (cubin or PTX)".to_owned());
                }
                name if name == b".llvm.offloading"
                    || name.starts_with(b"__CLANG_OFFLOAD_BUNDLE__") =>
                {
                    self.foreign = Some("device code that has yet to be linked".to_owned());
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Adds the bundles of `file[start..]`, which may have zeros between them.
    fn add_bundles(&mut self, file: &[u8], mut start: usize) -> Result<(), Error> {
        while let Some(padding) = file[start..].iter().position(|&byte| byte != 0) {
            start += padding;
            let Bundle { members, stream, size } = Bundle::read(file, start, &mut self.allowance)?;
            let base = if stream.is_some() { 0 } else { start as u64 };
            for member in members.into_iter().filter(|member| !member.id.starts_with("host-")) {
                if !member.id.contains("-amdgcn-") {
                    self.foreign = Some(format!("code for {}", member.id));
                    continue;
                }
                let target_id = member.id.find("-gfx").map(|at| member.id[at + 1..].to_owned());
                let range = base + member.range.start..base + member.range.end;
                self.add(target_id, range, stream.clone());
            }
            start += size;
        }
        Ok(())
    }
}
