//! NumPy's `.npy` files.

use super::Scalar;

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";

pub fn is_npy(bytes: &[u8]) -> bool {
    bytes.starts_with(MAGIC)
}

fn code(scalar: Scalar) -> String {
    let kind = if scalar.ty.is_float() {
        'f'
    } else if scalar.is_signed {
        'i'
    } else {
        'u'
    };
    format!("{kind}{}", scalar.bytes())
}

pub fn encode(scalar: Scalar, bytes: &[u8]) -> Vec<u8> {
    [&header(scalar, bytes), bytes].concat()
}

/// What stands before the bytes in their file.
pub fn header(scalar: Scalar, bytes: &[u8]) -> Vec<u8> {
    let (code, count) = (code(scalar), bytes.len() / scalar.bytes());
    let header = format!("{{'descr': '<{code}', 'fortran_order': False, 'shape': ({count},), }}");
    let header = format!("{header:117}\n");
    [MAGIC, &[1, 0], &(header.len() as u16).to_le_bytes(), header.as_bytes()].concat()
}

pub struct Array {
    pub scalar: Scalar,
    /// A complex number counts as two in the last dimension.
    pub shape: Vec<usize>,
    /// Little-endian, with the last index running fastest.
    pub bytes: Vec<u8>,
}

pub fn decode(mut file: Vec<u8>) -> Result<Array, String> {
    let (header, data) =
        split(&file).ok_or("its NumPy header is cut short or of an unknown version")?;
    let header = String::from_utf8_lossy(header).replace('"', "'").replace(' ', "");
    let entry = |key: &str, end| header.split_once(key)?.1.split_once(end).map(|(value, _)| value);
    let descr = entry("'descr':'", '\'').ok_or("it does not hold a plain array of numbers")?;
    let named = match descr.trim_start_matches(['<', '>', '|', '=']) {
        "b1" => "u1",
        "c8" => "f4",
        "c16" => "f8",
        other => other,
    };
    let scalar = Scalar::all().find(|&scalar| code(scalar) == named);
    let scalar =
        scalar.ok_or_else(|| format!("its type `{descr}` is not a number type of OpenCL C"))?;
    let item = scalar.bytes() * if descr.contains('c') { 2 } else { 1 };
    let sizes =
        entry("'shape':(", ')').ok_or("its NumPy header has no shape")?.split_terminator(',');
    let shape: Option<Vec<usize>> = sizes.map(|size| size.parse().ok()).collect();
    let mut shape = shape.ok_or("its shape is not a list of numbers")?;
    if shape.iter().try_fold(item, |bytes, &size| bytes.checked_mul(size)) != Some(data.len()) {
        return Err(format!("its shape {shape:?} does not match its {} bytes of data", data.len()));
    }
    let mut bytes = if header.contains("'fortran_order':True") {
        transposed(data, &shape, item)
    } else {
        file.drain(..file.len() - data.len());
        file
    };
    if descr.starts_with('>') {
        bytes.chunks_mut(scalar.bytes()).for_each(<[u8]>::reverse);
    }
    shape
        .last_mut()
        .into_iter()
        .for_each(|last| *last = last.saturating_mul(item / scalar.bytes()));
    Ok(Array { scalar, shape, bytes })
}

fn split(file: &[u8]) -> Option<(&[u8], &[u8])> {
    match file.strip_prefix(MAGIC)? {
        [1, _, a, b, rest @ ..] => rest.split_at_checked(u16::from_le_bytes([*a, *b]).into()),
        [2 | 3, _, a, b, c, d, rest @ ..] => {
            rest.split_at_checked(u32::from_le_bytes([*a, *b, *c, *d]) as usize)
        }
        _ => None,
    }
}

/// Reorders items whose first index runs fastest.
fn transposed(data: &[u8], shape: &[usize], item: usize) -> Vec<u8> {
    let source = |index: usize| {
        shape
            .iter()
            .rev()
            .fold((index, 0), |(rest, at), size| (rest / size, at * size + rest % size))
            .1
    };
    (0..data.len() / item)
        .flat_map(|index| &data[source(index) * item..][..item])
        .copied()
        .collect()
}
