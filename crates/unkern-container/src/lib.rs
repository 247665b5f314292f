//! Finds code, data and kernel metadata in accelerator binaries.
//!
//! [`identify`] tells a file's format from its content, and a [`Directory`] finds the AMD code
//! objects that it holds. Nothing here does I/O or knows an instruction.
//!
//! Every address is an *image address*: the file's own in a linked object, and one chosen by
//! [`CodeObject::parse`] in a relocatable object. [`Image`] holds the relocated bytes.

mod amdcl2;
mod bundle;
mod code_object;
mod declaration;
mod descriptor;
mod directory;
mod elf;
mod error;
mod format;
pub mod hexagon;
mod host;
mod image;
mod kpack;
mod metadata;
mod offload;
mod processor;
mod relocation;
mod version2;

pub use amdcl2::{DriverArgument, DriverArgumentKind, driver_metadata};
pub use code_object::{CodeObject, Kernel, Parts};
pub use declaration::{Demangled, Member, Record};
pub use descriptor::{KernelDescriptor, SystemSgprs, UserSgprs};
pub use directory::Directory;
pub use elf::{Section, SectionKind, Symbol, SymbolKind};
pub use error::Error;
pub use format::{Format, identify};
pub use image::Image;
pub use kpack::PackReference;
pub use metadata::{
    AddressSpace, Argument, ArgumentLayout, HiddenArgument, KernelMetadata, Metadata, ValueKind,
};
pub use processor::{Feature, Processor};
pub use relocation::{Relocation, RelocationKind};
