//! Reads a buffer's file as the elements that its parameter takes, or says why it holds others.

use std::path::Path;

use super::spec::Content;
use super::{Element, Scalar, Usage, npy};

/// Fewer printable bytes than this may well be a number or two.
const LEAST_TEXT_BYTES: usize = 16;

/// Formats that hold arrays, but not as plain bytes: a name, a signature and extensions.
const CONTAINERS: [(&str, &[u8], &[&str]); 9] = [
    ("a zip archive, such as NumPy's .npz", b"PK\x03\x04", &["npz", "pt", "pth"]),
    ("a gzip file", b"\x1f\x8b\x08", &[]),
    ("a Zstandard file", b"\x28\xb5\x2f\xfd", &[]),
    ("an xz file", b"\xfd7zXZ\0", &[]),
    ("an HDF5 file", b"\x89HDF\r\n", &["h5", "hdf5"]),
    ("a MATLAB file", b"MATLAB 5.0", &[]),
    ("a Parquet or Arrow file", b"ARROW1", &["parquet", "feather"]),
    ("a pickle or a safetensors file", b"\x80\x04\x95", &["pkl", "pickle", "safetensors"]),
    ("no NumPy file, as it lacks the header", npy::MAGIC, &["npy"]),
];

/// What is known of the elements that a buffer should have.
#[derive(Clone, Copy)]
pub enum Wanted<'a> {
    /// The launch says so.
    Stated(Element),
    /// The kernel's metadata or source says so.
    Declared(Element),
    Used(&'a Usage),
    Any,
}

impl Wanted<'_> {
    pub fn element(self, content: &Content) -> Option<Element> {
        match (self, content) {
            (Self::Stated(element) | Self::Declared(element), _) => Some(element),
            (Self::Used(usage), Content::Numbers(words) | Content::Array { fill: words, .. }) => {
                usage.element_for(words)
            }
            (Self::Used(usage), _) => usage.element_for(&[]),
            (Self::Any, _) => None,
        }
    }
}

/// The type of a file's elements, and their bytes.
pub fn decode(path: &Path, file: Vec<u8>, wanted: Wanted) -> Result<(Element, Vec<u8>), String> {
    if npy::is_npy(&file) {
        return array(npy::decode(&file)?, wanted);
    }
    let element = wanted.element(&Content::Bytes(Vec::new()));
    let is_bytes = element.is_some_and(|it| it.scalar.bytes() == 1);
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let container =
        CONTAINERS.iter().find(|it| file.starts_with(it.1) || it.2.contains(&&*extension));
    let what = match (container, text_kind(&file)) {
        _ if is_bytes && matches!(wanted, Wanted::Stated(_)) => None,
        (Some(container), _) => Some(container.0),
        (_, Some(Text::Numbers)) => Some("numbers written as text"),
        (_, Some(Text::Other)) if !is_bytes && file.len() >= LEAST_TEXT_BYTES => Some("text"),
        _ if !is_bytes && ["txt", "csv", "tsv", "json"].contains(&&*extension) => Some("text"),
        _ => None,
    };
    match what {
        Some(what) => Err(format!(
            "it is {what}; save the array with `numpy.save`, or pass these very bytes `as uchar`"
        )),
        None => Ok((element.unwrap_or(Scalar::UCHAR.into()), file)),
    }
}

enum Text {
    Numbers,
    Other,
}

fn text_kind(file: &[u8]) -> Option<Text> {
    let narrowed = |units: &[u8], read: fn([u8; 2]) -> u16| {
        char::decode_utf16(units.as_chunks().0.iter().map(|&it| read(it)))
            .collect::<Result<String, _>>()
            .ok()
    };
    let wide = match file {
        [0xff, 0xfe, rest @ ..] => narrowed(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => narrowed(rest, u16::from_be_bytes),
        _ => None,
    };
    let text = wide.as_deref().filter(|it| it.is_ascii()).or(str::from_utf8(file).ok())?;
    let text = text.trim_start_matches('\u{feff}');
    text.chars().all(|it| !it.is_control() || "\t\r\n".contains(it)).then_some(())?;
    let is_gap = |letter: char| letter.is_whitespace() || ",;[]".contains(letter);
    let mut words = text.split(is_gap).filter(|word| !word.is_empty()).peekable();
    let is_number = |word: &str| Scalar::real(word).is_ok() || Scalar::integer(word).is_ok();
    let is_list = text.contains(is_gap) && words.peek().is_some() && words.all(is_number);
    Some(if is_list { Text::Numbers } else { Text::Other })
}

fn array(array: npy::Array, wanted: Wanted) -> Result<(Element, Vec<u8>), String> {
    let held = array.scalar;
    let misfit = |wanted: Scalar, hint| Err(format!("it holds {held} values, not {wanted}{hint}"));
    let element = match wanted {
        Wanted::Stated(it) if it.scalar.ty != held.ty => return misfit(it.scalar, ""),
        Wanted::Declared(it) if it.scalar.ty != held.ty => {
            return misfit(it.scalar, "; convert it, or state its type");
        }
        Wanted::Used(usage)
            if let Some(used) = usage.likeliest().filter(|_| !usage.admits(held)) =>
        {
            return misfit(used, " as the kernel takes them; convert it, or state its type");
        }
        Wanted::Stated(element) | Wanted::Declared(element) => element,
        Wanted::Used(_) | Wanted::Any => held.into(),
    };
    let (lanes, stride, size) = (element.lanes, element.stride(), held.bytes());
    match array.shape[..] {
        // A vector of three has the room of four.
        [.., _, 3] | [3] if lanes == 3 => {
            let padded = array
                .bytes
                .chunks(3 * size)
                .flat_map(|row| row.iter().copied().chain(std::iter::repeat_n(0, size)));
            Ok((element, padded.collect()))
        }
        [.., _, row] if row > 1 && !row.is_multiple_of(stride) || lanes == 3 && row > stride => {
            Err(format!(
                "its rows have {row} numbers, and each {}{lanes} takes {lanes}",
                element.scalar
            ))
        }
        _ => Ok((element, array.bytes)),
    }
}
