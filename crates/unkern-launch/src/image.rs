//! Images and samplers, as a launch describes them.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use unkern_ir::image::{Addressing, ChannelOrder, ChannelType, Image, Sampler};
use unkern_ir::{ImageKind, Keyword};

use super::Scalar;

/// An image before it meets its parameter, which gives its kind.
#[derive(Clone, Debug, PartialEq)]
pub struct ImageSpec {
    pub size: Vec<u64>,
    pub order: ChannelOrder,
    pub channel_type: ChannelType,
}

/// Reads one of these names, also as OpenCL spells it after one of some prefixes.
fn keyword<K: Keyword>(word: &str, prefixes: &[&str]) -> Option<K> {
    let word = word.to_ascii_lowercase();
    K::from_name(prefixes.iter().find_map(|it| word.strip_prefix(it)).unwrap_or(&word))
}

fn format_word<K: Keyword>(word: &str) -> Result<K, String> {
    keyword(word, &["clk_", "cl_"]).ok_or_else(|| {
        let names: Vec<&str> = K::ALL.iter().map(|it| it.name()).collect();
        format!("`{word}` is none of {}", names.join(", "))
    })
}

impl ImageSpec {
    /// `format` is an order and a channel type, such as `rgba float`.
    pub fn new(size: Vec<u64>, format: &str) -> Result<Self, String> {
        let [order, channel_type] = format.split_whitespace().collect::<Vec<_>>()[..] else {
            return Err("an image's format is an order and a type, such as `rgba float`".to_owned());
        };
        Ok(Self { size, order: format_word(order)?, channel_type: format_word(channel_type)? })
    }

    pub fn of_kind(&self, kind: ImageKind) -> Result<Image, String> {
        let (wanted, given) = (kind.coordinates(), self.size.len());
        if wanted != given {
            return Err(format!("an {}_t has {wanted} sizes, not {given}", kind.name()));
        }
        let size = |axis| self.size.get(axis).map_or(1, |&it: &u64| it.min(u32::MAX.into()) as u32);
        let Self { order, channel_type, .. } = *self;
        let image = Image { kind, size: [0, 1, 2].map(size), order, channel_type };
        image.check().map(|()| image)
    }
}

impl Scalar {
    /// The type of the numbers in an image's memory.
    pub fn of_image(image: &Image) -> Self {
        let (ty, is_signed) = image.channel_type.number();
        Self { ty, is_signed }
    }
}

/// Reads words such as `linear repeat normalized`, in any order.
pub fn parse_sampler(text: &str) -> Result<Sampler, String> {
    let (mut is_normalized, mut addressing, mut is_linear) = (None, None, None);
    for word in text.split(|it: char| it.is_whitespace() || it == '|').filter(|it| !it.is_empty()) {
        let is_repeated = match word.to_ascii_lowercase().trim_start_matches("clk_") {
            "nearest" | "filter_nearest" => is_linear.replace(false).is_some(),
            "linear" | "filter_linear" => is_linear.replace(true).is_some(),
            "unnormalized" | "normalized_coords_false" => is_normalized.replace(false).is_some(),
            "normalized" | "normalized_coords_true" => is_normalized.replace(true).is_some(),
            other if let Some(own) = keyword(other, &["address_"]) => {
                addressing.replace(own).is_some()
            }
            _ => {
                let modes: Vec<&str> = Addressing::ALL.iter().map(|it| it.name()).collect();
                let modes = modes.join(", ");
                return Err(format!("`{word}` is none of nearest, linear, normalized, {modes}"));
            }
        };
        if is_repeated {
            return Err(format!("`{word}` says what the sampler has been told before"));
        }
    }
    let sampler = Sampler {
        is_normalized: is_normalized.unwrap_or(false),
        addressing: addressing.unwrap_or(Addressing::ClampToEdge),
        is_linear: is_linear.unwrap_or(false),
    };
    let refusal = || "a sampler that repeats must be `normalized`".to_owned();
    sampler.is_defined().then_some(sampler).ok_or_else(refusal)
}

/// What [`parse_sampler`] reads.
pub fn show_sampler(sampler: Sampler) -> String {
    let filter = if sampler.is_linear { "linear" } else { "nearest" };
    let scale = if sampler.is_normalized { " normalized" } else { "" };
    format!("{filter} {}{scale}", sampler.addressing.name())
}

/// These go to another process as their descriptors and flags.
pub mod as_record {
    use super::*;

    pub fn serialize<S: Serializer>(image: &Image, to: S) -> Result<S::Ok, S::Error> {
        image.record(0).serialize(to)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<Image, D::Error> {
        let found = Image::from_descriptor(&<[u32; 12]>::deserialize(from)?[..8]);
        found.map(|it| it.0).ok_or_else(|| serde::de::Error::custom("this is no image"))
    }
}

pub mod as_flags {
    use super::*;

    pub fn serialize<S: Serializer>(sampler: &Sampler, to: S) -> Result<S::Ok, S::Error> {
        sampler.flags().serialize(to)
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(from: D) -> Result<Sampler, D::Error> {
        let found = Sampler::from_flags(u32::deserialize(from)?);
        found.ok_or_else(|| serde::de::Error::custom("this is no sampler"))
    }
}
