//! Clang's offload bundles, plain and compressed.

use std::io::{self, Read};
use std::ops::Range;

use crate::Error;
use crate::error::{file_range, number};

const MAGIC: &[u8; 24] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED_MAGIC: &[u8; 4] = b"CCOB";
/// Far above what a compiler writes; they bound the work that a false header can cause.
const ENTRY_LIMIT: u64 = 1024;
const ID_LIMIT: u64 = 1024;
const UNPACKED_ENTRY_LIMIT: u64 = 1 << 30;
const RATIO_LIMIT: u64 = 1000;

/// The bytes that the bundles of a file may unpack to, all together.
pub(crate) fn allowance(file: &[u8]) -> u64 {
    UNPACKED_ENTRY_LIMIT + RATIO_LIMIT * file.len() as u64
}

pub(crate) fn spend(allowance: &mut u64, bytes: u64, place: String) -> Result<(), Error> {
    let cause = "the file would unpack to more than the limit, 1 GiB and 1000 times its size";
    *allowance = allowance.checked_sub(bytes).ok_or_else(|| Error::corrupt(place, cause))?;
    Ok(())
}

/// One bundle of a file.
pub(crate) struct Bundle {
    pub members: Vec<Member>,
    pub stream: Option<Stream>,
    /// The bytes that it takes in the file.
    pub size: usize,
}

pub(crate) struct Member {
    /// Such as `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-`.
    pub id: String,
    /// In the plain bundle.
    pub range: Range<u64>,
}

/// The compressed form of a bundle.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Stream {
    is_zstd: bool,
    /// Of the bundle's header in the file.
    start: usize,
    /// In the file.
    range: Range<usize>,
}

impl Bundle {
    /// Reads the directory of the bundle at `start`, which must end within `file`. What it
    /// unpacks to is taken from the `allowance`.
    pub fn read(file: &[u8], start: usize, allowance: &mut u64) -> Result<Self, Error> {
        let bytes = &file[start..];
        if bytes.starts_with(COMPRESSED_MAGIC) {
            return Self::read_compressed(file, start, allowance);
        }
        let mut rest = bytes;
        let members = read_directory(&mut rest).map_err(|error| bad(start, &error))?;
        let size = extent(&members, start)?.max((bytes.len() - rest.len()) as u64);
        let size = file_range(file, start as u64, size, place(start))?.len();
        Ok(Self { members, stream: None, size })
    }

    fn read_compressed(file: &[u8], start: usize, allowance: &mut u64) -> Result<Self, Error> {
        let number = |offset, size| number(file, start as u64 + offset, size, place(start));
        let corrupt = |cause: &str| Error::corrupt(place(start), cause);
        let (header_size, total_size, plain_size) = match number(4, 2)? {
            1 => (20, None, number(8, 4)?),
            2 => (24, Some(number(8, 4)?), number(12, 4)?),
            3 => (32, Some(number(8, 8)?), number(16, 8)?),
            version => return Err(corrupt(&format!("its version, {version}, is not 1, 2 or 3"))),
        };
        let is_zstd = match number(6, 2)? {
            0 => false,
            1 => true,
            method => return Err(corrupt(&format!("method {method} is neither zlib nor zstd"))),
        };
        let size = total_size.unwrap_or((file.len() - start) as u64).max(header_size as u64);
        let size = file_range(file, start as u64, size, place(start))?.len();
        let mut stream = Stream { is_zstd, start, range: start + header_size..start + size };
        let mut rest = &file[stream.range.clone()];
        let mut read = || {
            let mut reader = stream.decoder(&mut rest)?.take(plain_size + 1);
            let members = read_directory(&mut reader)?;
            if total_size.is_none() {
                // Version 1 ends where its stream does.
                io::copy(&mut reader, &mut io::sink())?;
            }
            Ok(members)
        };
        spend(allowance, plain_size, place(start))?;
        let members = read().map_err(|error| bad(start, &error))?;
        if total_size.is_none() {
            stream.range.end -= rest.len();
        }
        if extent(&members, start)? > plain_size {
            return Err(corrupt("an entry lies outside its unpacked size"));
        }
        Ok(Self { members, size: stream.range.end - start, stream: Some(stream) })
    }
}

impl Stream {
    /// A zstd frame with no header.
    pub fn frame(range: Range<usize>) -> Self {
        Self { is_zstd: true, start: range.start, range }
    }

    fn decoder<'a>(&self, source: &'a mut &[u8]) -> io::Result<Box<dyn Read + 'a>> {
        Ok(match self.is_zstd {
            true => {
                Box::new(ruzstd::decoding::StreamingDecoder::new(source).map_err(io::Error::other)?)
            }
            false => Box::new(flate2::bufread::ZlibDecoder::new(source)),
        })
    }

    /// Some ranges of the plain bundle, which must be sorted and apart, from one pass over the stream.
    pub fn unpack(&self, file: &[u8], ranges: &[Range<u64>]) -> Result<Vec<Vec<u8>>, Error> {
        let mut source = &file[self.range.clone()];
        let mut reader = self.decoder(&mut source).map_err(|error| bad(self.start, &error))?;
        let mut position = 0;
        let unpack = |range: &Range<u64>| {
            let size = range.end - range.start;
            if size > UNPACKED_ENTRY_LIMIT {
                return Err(io::Error::other("an entry unpacks to more than 1 GiB"));
            }
            io::copy(&mut (&mut reader).take(range.start - position), &mut io::sink())?;
            position = range.end;
            let mut bytes = Vec::new();
            match (&mut reader).take(size).read_to_end(&mut bytes)? as u64 == size {
                true => Ok(bytes),
                false => Err(io::ErrorKind::UnexpectedEof.into()),
            }
        };
        ranges.iter().map(unpack).collect::<Result<_, _>>().map_err(|error| bad(self.start, &error))
    }
}

fn place(start: usize) -> String {
    format!("bundle at {start:#x}")
}

fn bad(start: usize, error: &io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => Error::corrupt(place(start), "it is truncated"),
        _ => Error::corrupt(place(start), error),
    }
}

/// The members that hold something, in the order of their bytes.
fn read_directory(reader: &mut dyn Read) -> io::Result<Vec<Member>> {
    fn number(reader: &mut dyn Read, limit: u64, what: &str) -> io::Result<u64> {
        let mut bytes = [0; 8];
        reader.read_exact(&mut bytes)?;
        match u64::from_le_bytes(bytes) {
            value if value <= limit => Ok(value),
            value => Err(io::Error::other(format!("{what}, {value}, is too large"))),
        }
    }
    let mut magic = [0; MAGIC.len()];
    reader.read_exact(&mut magic)?;
    if magic != *MAGIC {
        return Err(io::Error::other("it does not start as an offload bundle does"));
    }
    let mut members = Vec::new();
    for _ in 0..number(reader, ENTRY_LIMIT, "the number of entries")? {
        let offset = number(reader, u64::MAX / 2, "an entry's offset")?;
        let size = number(reader, u64::MAX / 2, "an entry's size")?;
        let mut id = vec![0; number(reader, ID_LIMIT, "the length of an entry's name")? as usize];
        reader.read_exact(&mut id)?;
        if size > 0 {
            let id = String::from_utf8_lossy(&id).into_owned();
            members.push(Member { id, range: offset..offset + size });
        }
    }
    members.sort_by_key(|member| member.range.start);
    Ok(members)
}

/// Where the last member ends.
fn extent(members: &[Member], start: usize) -> Result<u64, Error> {
    match members.windows(2).find(|pair| pair[0].range.end > pair[1].range.start) {
        Some(pair) => Err(Error::corrupt(
            place(start),
            format_args!("the entries {} and {} overlap", pair[0].id, pair[1].id),
        )),
        None => Ok(members.last().map_or(0, |member| member.range.end)),
    }
}
