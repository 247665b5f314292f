//! A launch as its author wrote it, before it meets a kernel's parameters.

use std::path::{Path, PathBuf};

use unkern_ir::image::Sampler;

use super::image::{ImageSpec, parse_sampler};
use super::{Element, LaunchError, Scalar};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Spec {
    /// The kernel that it was written for.
    pub kernel: Option<String>,
    pub global: Vec<u64>,
    /// If it is empty, one is chosen.
    pub local: Vec<u64>,
    pub offset: Vec<u64>,
    pub arguments: Vec<ArgumentSpec>,
    /// With the kernel's name, these decide the random data.
    pub turn: u32,
    pub seed: u32,
    /// The source text around a header. Its signature supplies what a binary's metadata lacks.
    pub source: String,
}

/// An argument, or a field of a struct.
#[derive(Clone, Debug, PartialEq)]
pub struct ArgumentSpec {
    /// Where it was written, for messages.
    pub place: String,
    /// An argument without one goes to the first parameter that is left.
    pub name: Option<String>,
    pub element: Option<Element>,
    /// A field's place in its struct. Without one, it is laid out as in C.
    pub offset: Option<u32>,
    pub content: Content,
    pub to: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    /// One for each lane.
    Numbers(Vec<String>),
    /// A buffer or local memory, with the words of its fill.
    Array {
        count: Option<u64>,
        fill: Vec<String>,
    },
    File {
        count: Option<u64>,
        path: PathBuf,
    },
    /// A buffer's contents, or else the value itself.
    Bytes(Vec<u8>),
    /// A struct or, where a pointer is wanted, a buffer that holds it.
    Fields(Vec<ArgumentSpec>),
    /// With the `Array` or the `File` that has its texels.
    Image(ImageSpec, Box<Content>),
    Sampler(Sampler),
}

/// One to three numbers, apart by spaces or commas.
pub fn parse_sizes(text: &str) -> Result<Vec<u64>, String> {
    let size =
        |word| u64::try_from(Scalar::integer(word)?).map_err(|_| format!("{word} is negative"));
    let words = text.split(|letter: char| letter == ',' || letter.is_whitespace());
    let sizes: Vec<u64> =
        words.filter(|word| !word.is_empty()).map(size).collect::<Result<_, _>>()?;
    if !(1..=3).contains(&sizes.len()) {
        return Err(format!("`{}` is not one to three numbers", text.trim()));
    }
    Ok(sizes)
}

impl ArgumentSpec {
    pub(super) fn new(place: &str, content: Content) -> Self {
        Self { place: place.to_owned(), name: None, element: None, offset: None, content, to: None }
    }

    pub fn of_bytes(place: &str, bytes: Vec<u8>) -> Self {
        Self::new(place, Content::Bytes(bytes))
    }

    /// Reads what follows `arg NAME:` in a header.
    pub fn parse(
        place: &str,
        name: Option<&str>,
        text: &str,
        directory: &Path,
    ) -> Result<Self, LaunchError> {
        let parsed = Self::from_words(place, text.trim(), directory);
        let parsed = parsed.map_err(|cause| LaunchError::at(place, cause))?;
        Ok(Self { name: name.map(str::to_owned), ..parsed })
    }

    fn from_words(place: &str, text: &str, directory: &Path) -> Result<Self, String> {
        let words =
            |text: &str| -> Vec<String> { text.split_whitespace().map(str::to_owned).collect() };
        let elements = |count, text| match first_word(text) {
            ("from", path) if !path.is_empty() => {
                Content::File { count, path: directory.join(path) }
            }
            _ => Content::Array { count, fill: words(text) },
        };
        if let Some((count, rest)) = text.strip_prefix('[').and_then(|text| text.split_once(']')) {
            let count = match count.trim() {
                "" => None,
                count => Some(
                    u64::try_from(Scalar::integer(count)?)
                        .map_err(|_| format!("{count} is negative"))?,
                ),
            };
            let (element, rest) = match first_word(rest) {
                ("as", rest) => (Some(Element::named(first_word(rest).0)?), first_word(rest).1),
                _ => (None, rest),
            };
            return Ok(Self { element, ..Self::new(place, elements(count, rest)) });
        }
        match first_word(text) {
            ("sampler", rest) => {
                return Ok(Self::new(place, Content::Sampler(parse_sampler(rest)?)));
            }
            ("image", rest) => {
                let (size, rest) = first_word(rest);
                let (order, rest) = first_word(rest);
                let (channel_type, rest) = first_word(rest);
                let size = parse_sizes(&size.replace('x', " "))?;
                let image = ImageSpec::new(size, &format!("{order} {channel_type}"))?;
                return Ok(Self::new(place, Content::Image(image, Box::new(elements(None, rest)))));
            }
            _ => {}
        }
        if text.is_empty() {
            return Err("the argument is empty".to_owned());
        }
        if !text.contains(':') {
            return Ok(Self::new(place, Content::Numbers(words(text))));
        }
        let field = |word: &str| {
            let (ty, number) =
                word.split_once(':').ok_or_else(|| format!("`{word}` is not TYPE:VALUE"))?;
            let content = Content::Numbers(vec![number.to_owned()]);
            Ok(Self { element: Some(Element::named(ty)?), ..Self::new(place, content) })
        };
        let fields = text.split_whitespace().map(field).collect::<Result<_, String>>()?;
        Ok(Self::new(place, Content::Fields(fields)))
    }
}

/// The first word, and what follows it.
pub(super) fn first_word(text: &str) -> (&str, &str) {
    let (word, rest) = text.trim().split_once(char::is_whitespace).unwrap_or((text.trim(), ""));
    (word, rest.trim_start())
}
