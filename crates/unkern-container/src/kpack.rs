//! ROCm's kernel packs: the archives, and the reference that a library keeps in place of its code.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::Deserialize;

use crate::Error;
use crate::error::file_range;

pub(crate) const MAGIC: &[u8; 4] = b"KPAK";
const VERSION: u64 = 1;
const PLACE: &str = "kpack archive";

/// Where a library's code objects are.
#[derive(Clone, Debug, Deserialize)]
pub struct PackReference {
    /// The library's name in the archives. Each of its fat binaries adds `#` and a number.
    #[serde(rename = "kernel_name")]
    pub name: String,
    /// From the library's folder. [`Self::ANY_PROCESSOR`] stands for a processor's name.
    #[serde(rename = "kpack_search_paths")]
    pub paths: Vec<String>,
}

impl PackReference {
    pub const ANY_PROCESSOR: &str = "@GFXARCH@";

    pub(crate) fn read(section: &[u8]) -> Result<Self, Error> {
        rmp_serde::from_slice(section).map_err(|cause| Error::corrupt("kpack reference", cause))
    }

    pub(crate) fn names(&self, member: &Member) -> bool {
        let rest = member.owner.strip_prefix(&self.name);
        rest.is_some_and(|it| it.is_empty() || it.starts_with('#'))
    }
}

#[derive(Deserialize)]
struct Contents {
    compression_scheme: Option<String>,
    #[serde(default)]
    blobs: Vec<Blob>,
    #[serde(default)]
    zstd_offset: u64,
    /// By the library, and then the processor.
    toc: BTreeMap<String, BTreeMap<String, Listed>>,
}

#[derive(Deserialize)]
struct Blob {
    offset: u64,
    size: u64,
}

#[derive(Deserialize)]
struct Listed {
    ordinal: usize,
    original_size: Option<u64>,
}

pub(crate) struct Member {
    pub owner: String,
    pub target_id: String,
    /// In the archive.
    pub range: Range<usize>,
    /// What it unpacks to, if it is a zstd frame.
    pub plain_size: Option<u64>,
}

/// The members of an archive, in the order of their bytes.
pub(crate) fn members(file: &[u8]) -> Result<Vec<Member>, Error> {
    let range = |offset: u64, size: u64| {
        file_range(file, offset, size, PLACE).map(|it| offset as usize..offset as usize + it.len())
    };
    let number = |offset, size| crate::error::number(file, offset, size, PLACE);
    let (version, start) = (number(4, 4)?, range(number(8, 8)?, 0)?.start);
    if version != VERSION {
        return Err(Error::corrupt(PLACE, format_args!("its version is {version}, and not 1")));
    }
    let contents: Contents = rmp_serde::from_slice(&file[start..])
        .map_err(|cause| Error::corrupt("table of contents of the kpack archive", cause))?;
    let mut ranges = Vec::new();
    let is_packed = match contents.compression_scheme.as_deref() {
        None | Some("none") => false,
        Some("zstd-per-kernel") => true,
        Some(other) => {
            return Err(Error::corrupt(PLACE, format_args!("`{other}` is no known compression")));
        }
    };
    if is_packed {
        // A count, and then each frame after its size.
        let mut next = contents.zstd_offset.saturating_add(4);
        for _ in 0..number(contents.zstd_offset, 4)? {
            let frame = range(next.saturating_add(4), number(next, 4)?)?;
            next = frame.end as u64;
            ranges.push(frame);
        }
    } else {
        ranges =
            contents.blobs.iter().map(|it| range(it.offset, it.size)).collect::<Result<_, _>>()?;
    }
    let mut members = Vec::new();
    for (owner, builds) in &contents.toc {
        for (target_id, listed) in builds {
            let lacks =
                |what| Error::corrupt(PLACE, format!("{owner} for {target_id} has no {what}"));
            let range = ranges.get(listed.ordinal).ok_or_else(|| lacks("bytes"))?.clone();
            let plain_size = is_packed.then(|| listed.original_size.ok_or_else(|| lacks("size")));
            let (owner, target_id) = (owner.clone(), target_id.clone());
            members.push(Member { owner, target_id, range, plain_size: plain_size.transpose()? });
        }
    }
    members.sort_by_key(|it| it.range.start);
    match members.windows(2).find(|pair| pair[0].range.end > pair[1].range.start) {
        Some([a, b]) => Err(Error::corrupt(
            PLACE,
            format_args!("the code of {} and {} overlaps", a.owner, b.owner),
        )),
        _ => Ok(members),
    }
}
