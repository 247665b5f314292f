//! Finds where a file keeps its code objects, without reading them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::OnceLock;

use object::read::archive::ArchiveFile;

use crate::bundle::{self, Bundle, Stream};
use crate::error::file_range;
use crate::host::{Content, device_sections};
use crate::{Error, Format, PackReference, identify, kpack, offload};

/// The code objects of one file, in file order. Methods must be given the bytes that it was read from.
#[derive(Debug, Default)]
pub struct Directory {
    entries: Vec<Entry>,
    /// The other device code of the file, as noun phrases, each with its number of places.
    foreign: BTreeMap<String, usize>,
    /// What was copied from kpack archives. If it is there, the entries lie in it and not in the file.
    copied: Option<Vec<u8>>,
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
    /// The target of an entry that is SPIR-V, which the runtime compiles for its GPU.
    pub const PORTABLE: &str = "amdgcnspirv";

    /// Reads a code object, a bundle, a host's file with a fat binary, or an archive of those.
    /// It is an error if there is no code object.
    pub fn read(file: &[u8]) -> Result<Self, Error> {
        let mut directory = Self { allowance: bundle::allowance(file), ..Self::default() };
        let format = identify(file);
        match format {
            Format::Empty => return Err(Error::Empty),
            Format::Archive => directory.add_archive(file)?,
            Format::Kpack => directory.add_pack(kpack::members(file)?)?,
            _ if directory.add_file(file, 0)? => {}
            _ => return Err(Error::Unsupported(format)),
        }
        directory.unless_empty(format)
    }

    /// Where a library has its code, if that has been moved to kpack archives.
    pub fn pack_reference(file: &[u8]) -> Result<Option<PackReference>, Error> {
        if !matches!(identify(file), Format::Elf { .. } | Format::Pe) {
            return Ok(None);
        }
        let section = device_sections(file)?.into_iter().find(|it| it.0 == Content::PackReference);
        section.map(|(_, range)| PackReference::read(&file[range])).transpose()
    }

    /// Reads the code objects that such a library has in some archives.
    pub fn read_packed(reference: &PackReference, archives: &[&[u8]]) -> Result<Self, Error> {
        let (mut directory, mut copied) = (Self::default(), Vec::new());
        for archive in archives {
            let format = identify(archive);
            if format != Format::Kpack {
                return Err(Error::corrupt("kpack archive", format_args!("it is {format}")));
            }
            let mut members = kpack::members(archive)?;
            members.retain(|it| reference.names(it));
            for member in &mut members {
                let start = copied.len();
                copied.extend_from_slice(&archive[member.range.clone()]);
                member.range = start..copied.len();
            }
            directory.allowance = bundle::allowance(archive);
            directory.add_pack(members)?;
        }
        if directory.entries.is_empty() {
            directory.skip(format!("nothing for {}", reference.name));
        }
        Self { copied: Some(copied), ..directory }.unless_empty(Format::Kpack)
    }

    fn unless_empty(self, format: Format) -> Result<Self, Error> {
        let holds = Some(Vec::from_iter(self.foreign.keys().map(|it| &**it)).join(", "));
        match self.entries.is_empty() {
            true => Err(Error::NoCodeObject { format, holds: holds.filter(|it| !it.is_empty()) }),
            false => Ok(self),
        }
    }

    /// The device code that is no AMD code object, as noun phrases, each with its number of places.
    pub fn skipped(&self) -> impl Iterator<Item = (&str, usize)> {
        self.foreign.iter().map(|(what, &count)| (&**what, count))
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
            let file = self.copied.as_deref().unwrap_or(file);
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
            Some(stream) => stream.unpack(self.copied.as_deref().unwrap_or(file), &ranges),
            None => Ok(Vec::new()),
        }
    }

    fn add(&mut self, target_id: Option<String>, range: Range<u64>, stream: Option<Stream>) {
        self.entries.push(Entry { target_id, range, stream, unpacked: OnceLock::new() });
    }

    fn skip(&mut self, what: impl ToString) {
        *self.foreign.entry(what.to_string()).or_default() += 1;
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
            Format::OffloadBinary => self.add_offload_binaries(file, start)?,
            Format::Elf { .. } | Format::Pe | Format::Coff => self.add_host(file, start)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn add_archive(&mut self, file: &[u8]) -> Result<(), Error> {
        let bad = |cause| Error::corrupt("archive", cause);
        let archive = ArchiveFile::parse(file).map_err(bad)?;
        if archive.is_thin() {
            self.skip("only the names of its members");
            return Ok(());
        }
        for member in archive.members() {
            let member = member.map_err(bad)?;
            let place = format!("member {}", String::from_utf8_lossy(member.name()));
            let (start, size) = member.file_range();
            let end = start as usize + file_range(file, start, size, &place)?.len();
            let is_read = self.add_file(&file[..end], start as usize);
            let format = identify(&file[start as usize..end]);
            if !is_read.map_err(|error| Error::corrupt(place, error))?
                && !matches!(format, Format::Empty | Format::Text | Format::Unknown)
            {
                self.skip(format);
            }
        }
        Ok(())
    }

    fn add_host(&mut self, file: &[u8], start: usize) -> Result<(), Error> {
        let sections = device_sections(&file[start..])?;
        // Packing leaves the ends of the fat binary where they share a page with other data.
        let is_packed = sections.iter().any(|it| it.0 == Content::PackReference);
        for (content, range) in sections {
            let (file, start) = (&file[..start + range.end], start + range.start);
            match content {
                Content::Bundles if is_packed => {}
                Content::Bundles => self.add_bundles(file, start)?,
                Content::OffloadBinaries => self.add_offload_binaries(file, start)?,
                Content::PackReference => self.skip("a reference to kpack archives"),
                Content::Foreign(what) => self.skip(what),
            }
        }
        Ok(())
    }

    fn add_pack(&mut self, members: Vec<kpack::Member>) -> Result<(), Error> {
        for kpack::Member { owner, target_id, range, plain_size } in members {
            bundle::spend(&mut self.allowance, plain_size.unwrap_or(0), owner)?;
            match plain_size {
                _ if !target_id.starts_with("gfx") => self.skip(format!("code for {target_id}")),
                Some(size) => self.add(Some(target_id), 0..size, Some(Stream::frame(range))),
                None => self.add(Some(target_id), range.start as u64..range.end as u64, None),
            }
        }
        Ok(())
    }

    /// Adds the offload binaries of `file[start..]`, which may have zeros between them.
    fn add_offload_binaries(&mut self, file: &[u8], mut start: usize) -> Result<(), Error> {
        while let Some(padding) = file[start..].iter().position(|&byte| byte != 0) {
            let (images, end) = offload::images(file, start + padding)?;
            // The strings that name an image's processor stand before it.
            let name = Self::PORTABLE.as_bytes();
            let is_portable = |head: &[u8]| head.windows(name.len()).any(|it| it == name);
            for image in images {
                match identify(&file[image.clone()]) {
                    Format::CodeObject { .. } => {
                        self.add(None, image.start as u64..image.end as u64, None)
                    }
                    Format::SpirV if is_portable(&file[start..image.start]) => self.add(
                        Some(Self::PORTABLE.to_owned()),
                        image.start as u64..image.end as u64,
                        None,
                    ),
                    Format::LlvmBitcode => self.skip("device code that has yet to be linked"),
                    other => self.skip(other),
                }
            }
            start = end;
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
                let is_portable = member.id.ends_with(Self::PORTABLE);
                if !member.id.contains("-amdgcn-") && !is_portable {
                    self.skip(format!("code for {}", member.id));
                    continue;
                }
                let target_id = member.id.find("-gfx").map(|at| member.id[at + 1..].to_owned());
                let target_id = target_id.or(is_portable.then(|| Self::PORTABLE.to_owned()));
                let range = base + member.range.start..base + member.range.end;
                self.add(target_id, range, stream.clone());
            }
            start += size;
        }
        Ok(())
    }
}
