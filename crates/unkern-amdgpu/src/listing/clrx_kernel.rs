//! Turns the settings of a kernel in a CLRX listing into its setup block and its metadata.

use rustc_hash::FxHashMap;
use unkern_container::{
    AddressSpace, Argument, ArgumentLayout, DriverArgument, DriverArgumentKind, Error,
    HiddenArgument, KernelDescriptor, KernelMetadata, ValueKind, driver_metadata,
};

use super::descriptor::user_sgpr_count;
use super::lines::unquoted;
use super::program::Program;
use crate::Target;

/// The settings that are one number.
const NUMBERS: &str = "pgmrsrc1 pgmrsrc2 floatmode sgprsnum vgprsnum userdatanum localsize \
    scratchbuffer workgroup_group_segment_size workitem_private_segment_size wavefront_size \
    kernel_code_entry_offset kernarg_segment_size md_kernarg_segment_size md_sgprsnum md_vgprsnum \
    max_flat_work_group_size group_segment_fixed_size private_segment_fixed_size";
/// Each flag, with the properties that it sets.
const FLAGS: [(&str, u32); 16] = [
    ("useargs", 0x09),
    ("usesetup", 0x0b),
    ("useenqueue", 0x2b),
    ("usegeneric", 0x2f),
    ("use_private_segment_buffer", 0x01),
    ("use_dispatch_ptr", 0x02),
    ("use_queue_ptr", 0x04),
    ("use_kernarg_segment_ptr", 0x08),
    ("use_dispatch_id", 0x10),
    ("use_flat_scratch_init", 0x20),
    ("use_private_segment_size", 0x40),
    ("use_dynamic_call_stack", 1 << 20),
    ("dx10clamp", 0),
    ("ieeemode", 0),
    ("tgsize", 0),
    ("use_wave32", 0),
];
/// The starts of the settings that do not bear on what the code computes.
const IGNORED: &str = "priority exceptions debug privmode codeversion machine kernel_code_prefetch \
    max_scratch private_elem_size use_ptr64 use_debug use_xnack use_ordered use_grid wavefront_sgpr \
    workitem_vgpr kernarg_segment_align group_segment_align private_segment_align call_convention \
    reserved_ gds workgroup_fbarrier runtime_ md_ spilled work_group_size_hint vectypehint \
    fixed_work_group_size sampler shared_vgprs pgmrsrc3";

pub struct Kernel {
    pub name: String,
    pub line: usize,
    is_rocm: bool,
    numbers: FxHashMap<&'static str, u32>,
    properties: u32,
    /// The bits of `RSRC2` that `.dims` stands for.
    dimensions: Option<u32>,
    required_size: [u32; 3],
    driver_arguments: Vec<DriverArgument>,
    layout: ArgumentLayout,
}

impl Kernel {
    pub fn new(name: &str, line: usize, is_rocm: bool) -> Self {
        Self {
            name: name.to_owned(),
            line,
            is_rocm,
            numbers: FxHashMap::default(),
            // The driver always passes the scratch descriptor.
            properties: u32::from(!is_rocm),
            dimensions: None,
            required_size: [0; 3],
            driver_arguments: Vec::new(),
            layout: ArgumentLayout::default(),
        }
    }

    /// Says whether a directive is one of a kernel's settings. With `has_offsets`, an argument
    /// has its offset in place of its alignment.
    pub fn setting(
        &mut self,
        directive: &str,
        values: &[&str],
        has_offsets: bool,
        program: &Program,
    ) -> Result<bool, String> {
        let number = |text: &str| {
            u32::try_from(program.number(text)?).map_err(|_| format!("{text} is out of range"))
        };
        match &directive[1..] {
            name if let Some(name) = NUMBERS.split(' ').find(|it| *it == name) => {
                self.numbers.insert(name, number(values.first().unwrap_or(&""))?);
            }
            name if let Some(&(name, bits)) = FLAGS.iter().find(|it| it.0 == name) => {
                self.numbers.insert(name, 1);
                self.properties |= bits;
            }
            "dims" => {
                let axes = |text: &str| {
                    ['x', 'y', 'z']
                        .iter()
                        .rfold(0, |all, &it| all << 1 | u32::from(text.contains(it)))
                };
                let [groups, items] =
                    [values.first(), values.last()].map(|it| axes(it.unwrap_or(&"")));
                self.dimensions = Some(groups << 7 | items.max(1).ilog2() << 11);
            }
            "cws" | "reqd_work_group_size" => {
                for (size, text) in self.required_size.iter_mut().zip(values) {
                    *size = number(text)?;
                }
            }
            "arg" if self.is_rocm => {
                let [name, type_name, size, place, kind, rest @ ..] = values else {
                    return Err(
                        "`.arg` needs a name, a type, a size, an alignment and a kind".into()
                    );
                };
                let (argument, place) = (rocm_argument(kind, number(size)?, rest)?, number(place)?);
                let text = |text: &str| Some(unquoted(text).to_owned()).filter(|it| !it.is_empty());
                let argument =
                    Argument { name: text(name), type_name: text(type_name), ..argument };
                let (align, offset) = if has_offsets { (1, Some(place)) } else { (place, None) };
                self.layout.push(argument, align, offset);
            }
            "arg" => self.driver_arguments.push(driver_argument(values, number)?),
            "setupargs" => {
                let names = "global_offset_0 global_offset_1 global_offset_2 printf_buffer \
                    vqueue_pointer aqlwrap_pointer";
                for name in names.split(' ') {
                    self.driver_arguments
                        .push(driver_argument(&[&format!("_.{name}"), "long"], number)?);
                }
            }
            name => return Ok(IGNORED.split(' ').any(|start| name.starts_with(start))),
        }
        Ok(true)
    }

    fn number(&self, names: &[&str]) -> Option<u32> {
        names.iter().find_map(|name| self.numbers.get(name).copied())
    }

    pub fn setup(&self, target: Target) -> Result<[u8; KernelDescriptor::SETUP_SIZE], String> {
        let number = |name| self.number(&[name]);
        let or_zero = |names: &[&str]| self.number(names).unwrap_or(0);
        let lanes = number("wavefront_size").unwrap_or(64 >> or_zero(&["use_wave32"]));
        if target.with_wave_size(lanes).wave_size() != lanes {
            return Err(format!("{target} has no waves of {lanes} lanes"));
        }
        let granules = number("vgprsnum").map_or(63, |count| count.saturating_sub(1).min(255) / 4);
        let mut rsrc1 = number("pgmrsrc1").unwrap_or(granules | 0xc0 << 12);
        rsrc1 = number("floatmode").map_or(rsrc1, |mode| rsrc1 & !0xff000 | (mode & 0xff) << 12);
        rsrc1 |= or_zero(&["dx10clamp"]) << 21 | or_zero(&["ieeemode"]) << 23;
        let private = or_zero(&[
            "scratchbuffer",
            "workitem_private_segment_size",
            "private_segment_fixed_size",
        ]);
        let users = number("userdatanum").unwrap_or(user_sgpr_count(self.properties)).min(31);
        let derived = self.dimensions.unwrap_or(1 << 7) | or_zero(&["tgsize"]) << 10 | users << 1;
        let rsrc2 = number("pgmrsrc2").filter(|&bits| bits != 0);
        let rsrc2 = rsrc2.unwrap_or(derived | u32::from(private > 0));
        let mut setup = [0; KernelDescriptor::SETUP_SIZE];
        for (offset, word) in [
            (0x10, number("kernel_code_entry_offset").unwrap_or(setup.len() as u32)),
            (0x30, rsrc1),
            (0x34, rsrc2),
            (0x38, self.properties),
            (0x3c, private),
            (
                0x40,
                or_zero(&["localsize", "workgroup_group_segment_size", "group_segment_fixed_size"]),
            ),
            (0x48, or_zero(&["kernarg_segment_size"])),
            (0x54, or_zero(&["sgprsnum"]) & 0xffff | or_zero(&["vgprsnum"]) << 16),
            (0x64, lanes.ilog2() << 24),
        ] {
            setup[offset..offset + 4].copy_from_slice(&word.to_le_bytes());
        }
        Ok(setup)
    }

    pub fn metadata(mut self) -> Result<KernelMetadata, Error> {
        if !self.is_rocm {
            return driver_metadata(&self.name, self.driver_arguments, self.required_size);
        }
        let metadata = std::mem::take(&mut self.layout).finish(&self.name)?;
        let stated = self.number(&["md_kernarg_segment_size", "kernarg_segment_size"]);
        Ok(KernelMetadata {
            reqd_workgroup_size: Some(self.required_size.map(|size| size.max(1)))
                .filter(|_| self.required_size != [0; 3]),
            max_flat_workgroup_size: self.number(&["max_flat_work_group_size"]),
            kernarg_segment_size: metadata.kernarg_segment_size.max(stated.unwrap_or(0)),
            sgpr_count: self.number(&["md_sgprsnum", "sgprsnum"]).unwrap_or(0),
            vgpr_count: self.number(&["md_vgprsnum", "vgprsnum"]).unwrap_or(0),
            ..metadata
        })
    }
}

fn has_word(values: &[&str], word: &str) -> bool {
    values.iter().flat_map(|value| value.split_whitespace()).any(|own| own == word)
}

fn address_space(values: &[&str]) -> Option<AddressSpace> {
    values.iter().find_map(|value| AddressSpace::from_name(value))
}

fn rocm_argument(kind: &str, size: u32, rest: &[&str]) -> Result<Argument, String> {
    use {HiddenArgument as H, ValueKind::*};
    let kind = match kind {
        "value" => ByValue,
        "globalbuf" => GlobalBuffer,
        "dynshptr" => DynamicSharedPointer,
        "image" => Image,
        "sampler" => Sampler,
        "pipe" => Pipe,
        "queue" => Queue,
        "gox" | "globaloffsetx" => Hidden(H::GlobalOffsetX),
        "goy" | "globaloffsety" => Hidden(H::GlobalOffsetY),
        "goz" | "globaloffsetz" => Hidden(H::GlobalOffsetZ),
        "none" => Hidden(H::None),
        "printfbuf" => Hidden(H::PrintfBuffer),
        "defqueue" => Hidden(H::DefaultQueue),
        "complact" => Hidden(H::CompletionAction),
        "multigridsyncarg" => Hidden(H::MultigridSyncArg),
        _ => return Err(format!("`{kind}` is not a kind of argument")),
    };
    Ok(Argument {
        address_space: address_space(rest),
        is_const: has_word(rest, "const"),
        is_restrict: has_word(rest, "restrict"),
        is_volatile: has_word(rest, "volatile"),
        ..Argument::new(kind, size)
    })
}

fn driver_argument(
    values: &[&str],
    number: impl Fn(&str) -> Result<u32, String>,
) -> Result<DriverArgument, String> {
    let (name, type_name, kind, rest) = match values {
        [name, type_name, kind, rest @ ..] if type_name.starts_with('"') => {
            (name, type_name, kind, rest)
        }
        [name, kind, rest @ ..] => (name, kind, kind, rest),
        _ => return Err("`.arg` needs a name and a type".to_owned()),
    };
    let kind = match *kind {
        _ if kind.ends_with('*') => {
            DriverArgumentKind::Pointer(address_space(rest).unwrap_or(AddressSpace::Global))
        }
        "structure" => DriverArgumentKind::Struct { size: number(rest.first().unwrap_or(&""))? },
        "sampler" => DriverArgumentKind::Handle(ValueKind::Sampler),
        "pipe" => DriverArgumentKind::Handle(ValueKind::Pipe),
        "queue" | "clkevent" => DriverArgumentKind::Handle(ValueKind::Queue),
        _ if kind.starts_with("image") => DriverArgumentKind::Handle(ValueKind::Image),
        _ => DriverArgumentKind::Value((*kind).to_owned()),
    };
    Ok(DriverArgument {
        name: unquoted(name).to_owned(),
        type_name: unquoted(type_name).to_owned(),
        kind,
        is_const: has_word(rest, "const"),
        is_restrict: has_word(rest, "restrict"),
        is_volatile: has_word(rest, "volatile"),
    })
}
