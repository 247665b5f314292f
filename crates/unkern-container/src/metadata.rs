//! Describes each kernel and its arguments, as the MessagePack note does from version 3 on.

use std::sync::Arc;

use serde::Deserialize;
use serde::de::value::{Error as ValueError, StrDeserializer};
use serde::de::{DeserializeOwned, IntoDeserializer};

use crate::{Error, Record};

#[derive(Debug, Clone, Default, Deserialize)]
pub struct Metadata {
    #[serde(rename = "amdhsa.kernels")]
    pub kernels: Vec<KernelMetadata>,
    #[serde(rename = "amdhsa.printf", default)]
    pub printf_formats: Vec<String>,
    #[serde(rename = "amdhsa.version")]
    pub version: Option<[u32; 2]>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
pub struct KernelMetadata {
    #[serde(rename = ".name")]
    pub name: String,
    /// The descriptor's symbol.
    #[serde(rename = ".symbol")]
    pub symbol: String,
    /// Explicit and hidden arguments.
    #[serde(rename = ".args", default)]
    pub arguments: Vec<Argument>,
    #[serde(rename = ".language_version")]
    pub language_version: Option<[u32; 2]>,
    #[serde(rename = ".reqd_workgroup_size")]
    pub reqd_workgroup_size: Option<[u32; 3]>,
    /// How many groups form a cluster along each axis, if the kernel fixes that.
    #[serde(rename = ".cluster_dims")]
    pub cluster_dims: Option<[u32; 3]>,
    #[serde(rename = ".max_flat_workgroup_size")]
    pub max_flat_workgroup_size: Option<u32>,
    /// Not 0 if the local size always divides the global size.
    #[serde(rename = ".uniform_work_group_size", default)]
    pub uniform_work_group_size: u32,
    #[serde(rename = ".kernarg_segment_size")]
    pub kernarg_segment_size: u32,
    #[serde(rename = ".kernarg_segment_align")]
    pub kernarg_segment_align: u32,
    #[serde(rename = ".sgpr_count")]
    pub sgpr_count: u32,
    #[serde(rename = ".vgpr_count")]
    pub vgpr_count: u32,
    #[serde(rename = ".agpr_count", default)]
    pub agpr_count: u32,
}

impl KernelMetadata {
    /// Whether the last group of a launch may be smaller than the others, as from OpenCL C 2.0 on.
    pub fn allows_partial_groups(&self) -> bool {
        // Before version 5 nothing says so. HIP then passes for OpenCL C 2.0, but names no types.
        let may_tell = |argument: &Argument| {
            argument.type_name.is_some() || argument.hidden() == Some(HiddenArgument::RemainderX)
        };
        self.uniform_work_group_size == 0
            && self.language_version.is_some_and(|version| version >= [2, 0])
            && self.arguments.iter().any(may_tell)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct Argument {
    #[serde(rename = ".name")]
    pub name: Option<String>,
    /// The source's spelling, such as `float4*`; it may be a typedef.
    #[serde(rename = ".type_name")]
    pub type_name: Option<String>,
    /// In the kernel argument segment, in bytes.
    #[serde(rename = ".offset")]
    pub offset: u32,
    #[serde(rename = ".size")]
    pub size: u32,
    #[serde(rename = ".value_kind")]
    pub kind: ValueKind,
    #[serde(rename = ".address_space")]
    pub address_space: Option<AddressSpace>,
    /// For an image: `read_only`, `write_only` or `read_write`.
    #[serde(rename = ".access")]
    pub access: Option<String>,
    #[serde(rename = ".is_const", default)]
    pub is_const: bool,
    #[serde(rename = ".is_restrict", default)]
    pub is_restrict: bool,
    #[serde(rename = ".is_volatile", default)]
    pub is_volatile: bool,
    /// The struct that it is or points to, from debug information.
    #[serde(skip)]
    pub record: Option<Arc<Record>>,
}

impl Argument {
    /// An argument of which nothing more is known, at offset 0.
    pub fn new(kind: ValueKind, size: u32) -> Self {
        Self {
            name: None,
            type_name: None,
            offset: 0,
            size,
            kind,
            address_space: None,
            access: None,
            is_const: false,
            is_restrict: false,
            is_volatile: false,
            record: None,
        }
    }

    /// Which value the runtime passes here, if the argument is not the user's.
    pub fn hidden(&self) -> Option<HiddenArgument> {
        match self.kind {
            ValueKind::Hidden(hidden) => Some(hidden),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum ValueKind {
    ByValue,
    GlobalBuffer,
    /// A `__local` pointer, whose memory the host sizes.
    DynamicSharedPointer,
    Sampler,
    Image,
    Pipe,
    Queue,
    Hidden(HiddenArgument),
}

impl ValueKind {
    const EXPLICIT: [Self; 7] = [
        Self::ByValue,
        Self::GlobalBuffer,
        Self::DynamicSharedPointer,
        Self::Sampler,
        Self::Image,
        Self::Pipe,
        Self::Queue,
    ];

    /// The metadata's spelling; all hidden kinds are `hidden`.
    pub fn name(self) -> &'static str {
        match self {
            Self::ByValue => "by_value",
            Self::GlobalBuffer => "global_buffer",
            Self::DynamicSharedPointer => "dynamic_shared_pointer",
            Self::Sampler => "sampler",
            Self::Image => "image",
            Self::Pipe => "pipe",
            Self::Queue => "queue",
            Self::Hidden(_) => "hidden",
        }
    }
}

impl TryFrom<String> for ValueKind {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        if let Some(hidden) = name.strip_prefix("hidden_") {
            let hidden: StrDeserializer<ValueError> = hidden.into_deserializer();
            return HiddenArgument::deserialize(hidden)
                .map(Self::Hidden)
                .map_err(|error| error.to_string());
        }
        Self::EXPLICIT
            .into_iter()
            .find(|kind| kind.name() == name)
            .ok_or_else(|| format!("unknown argument kind `{name}`"))
    }
}

/// A value that the runtime adds to the user's arguments.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HiddenArgument {
    GlobalOffsetX,
    GlobalOffsetY,
    GlobalOffsetZ,
    BlockCountX,
    BlockCountY,
    BlockCountZ,
    GroupSizeX,
    GroupSizeY,
    GroupSizeZ,
    RemainderX,
    RemainderY,
    RemainderZ,
    GridDims,
    PrintfBuffer,
    HostcallBuffer,
    DefaultQueue,
    CompletionAction,
    MultigridSyncArg,
    HeapV1,
    DynamicLdsSize,
    PrivateBase,
    SharedBase,
    QueuePtr,
    /// Padding.
    None,
    /// A kind that is newer than this crate.
    #[serde(other)]
    Unknown,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AddressSpace {
    Private,
    Global,
    Constant,
    Local,
    Generic,
    Region,
}

impl AddressSpace {
    pub fn from_name(name: &str) -> Option<Self> {
        Self::deserialize(StrDeserializer::<ValueError>::new(name)).ok()
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Private => "private",
            Self::Global => "global",
            Self::Constant => "constant",
            Self::Local => "local",
            Self::Generic => "generic",
            Self::Region => "region",
        }
    }
}

impl Metadata {
    /// Adds one note's content. A linker keeps the note of each object that it joins.
    pub fn add_note(&mut self, note: &[u8]) -> Result<(), Error> {
        let mut reader = rmp_serde::Deserializer::from_read_ref(note);
        reader.set_max_depth(32);
        let more = Self::deserialize(&mut reader)
            .map_err(|cause| Error::corrupt("kernel metadata", cause))?;
        self.add(more)
    }

    /// Adds the same content as YAML, which is how a listing has it.
    pub fn add_yaml(&mut self, text: &str) -> Result<(), Error> {
        self.add(from_yaml(text)?)
    }

    fn add(&mut self, more: Self) -> Result<(), Error> {
        more.kernels.iter().try_for_each(check_arguments)?;
        self.version = self.version.or(more.version);
        self.kernels.extend(more.kernels);
        self.printf_formats.extend(more.printf_formats);
        Ok(())
    }
}

fn check_arguments(kernel: &KernelMetadata) -> Result<(), Error> {
    let limit = kernel.kernarg_segment_size;
    let is_outside = |argument: &Argument| {
        argument.offset.checked_add(argument.size).is_none_or(|end| end > limit)
    };
    match kernel.arguments.iter().position(is_outside) {
        Some(index) => Err(Error::corrupt(
            format_args!("metadata of kernel {}", kernel.name),
            format_args!("argument {index} lies outside the {limit} bytes of arguments"),
        )),
        None => Ok(()),
    }
}

pub(crate) fn from_yaml<T: DeserializeOwned>(text: &str) -> Result<T, Error> {
    let mut options = serde_saphyr::Options::default();
    // The default budget is for small settings files; this one grows with the text.
    if let Some(budget) = &mut options.budget {
        budget.max_nodes = budget.max_nodes.max(text.len());
        budget.max_events = budget.max_events.max(2 * text.len());
    }
    options.with_snippet = false;
    serde_saphyr::from_str_with_options(text, options)
        .map_err(|cause| Error::corrupt("kernel metadata", cause))
}

/// Places arguments one after another, for the formats that store no offsets.
#[derive(Default)]
pub struct ArgumentLayout {
    arguments: Vec<Argument>,
    end: u64,
    align: u32,
}

impl ArgumentLayout {
    pub fn push(&mut self, argument: Argument, align: u32, offset: Option<u32>) {
        self.pad_to(align);
        let offset = offset.map_or(self.end, u64::from);
        self.end = self.end.max(offset + u64::from(argument.size));
        self.align = self.align.max(align);
        self.arguments.push(Argument { offset: offset as u32, ..argument });
    }

    pub(crate) fn pad_to(&mut self, align: u32) {
        self.end = self.end.next_multiple_of(align.max(1).into());
    }

    /// The metadata of a kernel that has these arguments, and whose symbol is its name.
    pub fn finish(self, name: &str) -> Result<KernelMetadata, Error> {
        let place = format_args!("metadata of kernel {name}");
        Ok(KernelMetadata {
            name: name.to_owned(),
            symbol: name.to_owned(),
            kernarg_segment_size: u32::try_from(self.end)
                .map_err(|_| Error::corrupt(place, "the arguments take more than 4 GiB"))?,
            kernarg_segment_align: self.align,
            arguments: self.arguments,
            ..KernelMetadata::default()
        })
    }
}
