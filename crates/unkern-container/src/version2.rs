//! What code objects of version 2 have of their own: YAML metadata and a note with the ISA version.

use serde::Deserialize;

use crate::metadata::{ArgumentLayout, Metadata, from_yaml};
use crate::{AddressSpace, Argument, Error, HiddenArgument, KernelMetadata, ValueKind};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Document {
    #[serde(default)]
    printf: Vec<String>,
    #[serde(default)]
    kernels: Vec<Kernel>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Kernel {
    name: String,
    language_version: Option<[u32; 2]>,
    #[serde(default)]
    attrs: Attributes,
    #[serde(default)]
    args: Vec<Arg>,
    #[serde(default)]
    code_props: CodeProperties,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Attributes {
    reqd_work_group_size: Option<[u32; 3]>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
struct CodeProperties {
    kernarg_segment_size: u32,
    #[serde(rename = "NumSGPRs")]
    sgprs: u32,
    #[serde(rename = "NumVGPRs")]
    vgprs: u32,
    max_flat_work_group_size: Option<u32>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
struct Arg {
    name: Option<String>,
    type_name: Option<String>,
    size: u32,
    align: u32,
    offset: Option<u32>,
    value_kind: String,
    addr_space_qual: Option<String>,
    acc_qual: Option<String>,
    is_const: bool,
    is_restrict: bool,
    is_volatile: bool,
}

impl Metadata {
    /// Adds the text of a version 2 note.
    pub fn add_version2(&mut self, text: &str) -> Result<(), Error> {
        let document: Document = from_yaml(text.trim_end_matches('\0'))?;
        self.printf_formats.extend(document.printf);
        for kernel in document.kernels {
            let mut layout = ArgumentLayout::default();
            for arg in kernel.args {
                let (align, offset) = (arg.align, arg.offset);
                let argument = argument(arg).map_err(|cause| {
                    Error::corrupt(format_args!("metadata of kernel {}", kernel.name), cause)
                })?;
                layout.push(argument, align, offset);
            }
            let (attributes, code) = (kernel.attrs, kernel.code_props);
            let metadata = layout.finish(&kernel.name)?;
            self.kernels.push(KernelMetadata {
                language_version: kernel.language_version,
                reqd_workgroup_size: attributes.reqd_work_group_size,
                max_flat_workgroup_size: code.max_flat_work_group_size,
                kernarg_segment_size: metadata.kernarg_segment_size.max(code.kernarg_segment_size),
                sgpr_count: code.sgprs,
                vgpr_count: code.vgprs,
                ..metadata
            });
        }
        Ok(())
    }
}

fn argument(arg: Arg) -> Result<Argument, String> {
    let kind = match arg.value_kind.as_str() {
        "HiddenMultiGridSyncArg" => ValueKind::Hidden(HiddenArgument::MultigridSyncArg),
        name => ValueKind::try_from(snake_case(name))?,
    };
    let space = arg.addr_space_qual.as_deref().map(snake_case);
    Ok(Argument {
        name: arg.name,
        type_name: arg.type_name,
        address_space: space.as_deref().and_then(AddressSpace::from_name),
        access: arg.acc_qual.as_deref().map(snake_case),
        is_const: arg.is_const,
        is_restrict: arg.is_restrict,
        is_volatile: arg.is_volatile,
        ..Argument::new(kind, arg.size)
    })
}

fn snake_case(name: &str) -> String {
    let mut snake = String::new();
    for letter in name.chars() {
        snake.extend((letter.is_ascii_uppercase() && !snake.is_empty()).then_some('_'));
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}

/// The major, minor and stepping numbers in an ISA note.
pub(crate) fn isa_version(note: &[u8]) -> Option<[u32; 3]> {
    let &[_, major, minor, stepping] = note.as_chunks().0.first_chunk()?;
    Some([major, minor, stepping].map(u32::from_le_bytes))
}
