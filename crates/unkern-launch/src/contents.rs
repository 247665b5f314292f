//! Reads a buffer's file as the elements that its parameter takes, or says why it holds others.

use std::path::Path;

use super::spec::Content;
use super::{Element, Scalar, Usage, npy};

/// Fewer printable bytes than this may well be a number or two.
const LEAST_TEXT_BYTES: usize = 16;
const TEXT_EXTENSIONS: [&str; 4] = ["txt", "csv", "tsv", "json"];
const RAW_EXTENSIONS: [&str; 3] = ["bin", "raw", "dat"];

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

/// The type of a file's elements, and their bytes. `count` is the number of elements, if the launch gives it.
pub fn decode(
    path: &Path,
    file: Vec<u8>,
    wanted: Wanted,
    count: Option<u64>,
) -> Result<(Element, Vec<u8>), String> {
    if npy::is_npy(&file) {
        return array(npy::decode(file)?, wanted, count);
    }
    let element = wanted.element(&Content::Bytes(Vec::new()));
    let is_bytes = element.is_some_and(|it| it.scalar.bytes() == 1);
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_named = |extensions: &[&str]| extensions.contains(&&*extension);
    let container = CONTAINERS.iter().find(|it| file.starts_with(it.1) || is_named(it.2));
    let what = match (container, text_kind(&file)) {
        _ if is_bytes && matches!(wanted, Wanted::Stated(_)) => None,
        (Some(container), _) => Some(container.0),
        (_, Some(Text::Numbers)) => Some("numbers written as text"),
        _ if is_named(&TEXT_EXTENSIONS) => Some("text"),
        // Bytes such as those of a grey image may all be printable.
        (_, Some(Text::Other)) if is_bytes && is_named(&RAW_EXTENSIONS) => None,
        (_, Some(Text::Other)) if file.len() >= LEAST_TEXT_BYTES => Some("text"),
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
    /// A list or a table, perhaps under a line of headings.
    Numbers,
    Other,
}

fn text_kind(file: &[u8]) -> Option<Text> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(file);
    text.chars().all(|it| !it.is_control() || "\t\r\n".contains(it)).then_some(())?;
    let is_gap = |letter: char| letter.is_whitespace() || ",;[]\"".contains(letter);
    let is_number = |word: &str| Scalar::real(word).is_ok() || Scalar::integer(word).is_ok();
    let is_list = |text: &str| {
        let mut words = text.split(is_gap).filter(|word| !word.is_empty()).peekable();
        text.contains(is_gap) && words.peek().is_some() && words.all(is_number)
    };
    if is_list(&text) || text.split_once(['\r', '\n']).is_some_and(|(_, rows)| is_list(rows)) {
        return Some(Text::Numbers);
    }
    // Nearly any numbers read as UTF-16, once the first looks like its mark.
    (!is_malformed && (encoding == encoding_rs::UTF_8 || text.is_ascii())).then_some(Text::Other)
}

/// Whether a flat list of numbers has three for each vector of three, and not the four that memory has.
pub fn is_packed(element: Element, numbers: u64, count: Option<u64>) -> Result<bool, String> {
    match count {
        _ if element.lanes != 3 || numbers == 0 => Ok(false),
        Some(count) => Ok(numbers == count.saturating_mul(3)),
        None if numbers.is_multiple_of(12) => Err(format!(
            "its {numbers} numbers may be {} {scalar}3 or {} padded ones; give the count, as in \
             `[{1}]`, or pass them as they stand `as {scalar}`",
            numbers / 3,
            numbers / 4,
            scalar = element.scalar,
        )),
        None => Ok(numbers.is_multiple_of(3)),
    }
}

fn array(
    array: npy::Array,
    wanted: Wanted,
    count: Option<u64>,
) -> Result<(Element, Vec<u8>), String> {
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
    let is_packed = match array.shape[..] {
        [.., _, 3] if lanes == 3 => true,
        [.., _, row] if row > 1 && !row.is_multiple_of(stride) || lanes == 3 && row > stride => {
            let scalar = element.scalar;
            return Err(format!(
                "its rows have {row} numbers, and each {scalar}{lanes} takes {lanes}"
            ));
        }
        [.., _, row] if row > 1 => false,
        _ => is_packed(element, (array.bytes.len() / size) as u64, count)?,
    };
    if !is_packed {
        return Ok((element, array.bytes));
    }
    // A vector of three has the room of four.
    let rows = array.bytes.chunks(3 * size);
    let padded = rows.flat_map(|row| row.iter().copied().chain(std::iter::repeat_n(0, size)));
    Ok((element, padded.collect()))
}
