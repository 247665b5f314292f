//! What the target triple decides: address spaces, and how variadic arguments are passed.

use unkern_amdgpu::intrinsics::Intrinsics;
use unkern_ir::{ArgumentList, Keyword, PointerWidths, Space, Type};

use crate::syntax::{File, Parsed};

pub struct Target {
    /// The first part of the triple.
    pub processor: String,
    pub pointers: PointerWidths,
    /// For a device, LLVM's number for each [`Space`]. Any other target has only generic pointers.
    spaces: Option<[u32; 5]>,
    pub argument_list: ArgumentList,
    /// The largest alignment of a variadic argument.
    pub argument_align: u32,
    /// For an AMD GPU.
    pub intrinsics: Option<Intrinsics>,
    /// Whether the code is written for that GPU's registers, and so moves narrow elements as their bits.
    pub moves_words: bool,
}

impl Target {
    pub fn of(files: &[File], gpu: Option<unkern_amdgpu::Target>, is_strict: bool) -> Parsed<Self> {
        let file = files.iter().find(|file| !file.triple.is_empty()).unwrap_or(&files[0]);
        let processor = file.triple.split('-').next().unwrap_or("");
        // Since LLVM 23 the name has the GPU's version, as in `amdgpu9.42`.
        let processor = if processor.starts_with("amdgpu") { "amdgcn" } else { processor };
        let has_kernels = files.iter().flat_map(|it| &it.functions).any(|it| it.is_kernel);
        let spaces = match processor {
            "amdgcn" | "nvptx" | "nvptx64" => Some([0, 1, 4, 3, 5]),
            _ if processor.starts_with("spir") || has_kernels => Some([4, 1, 2, 3, 0]),
            _ => None,
        };
        let widths = spaces.unwrap_or_default().map(|space| file.layout.pointer(space).0);
        if let Some(bits) = widths.iter().find(|bits| !matches!(bits, 16 | 32 | 64)) {
            return Err(file
                .tokens
                .error(0, format_args!("the pointers have {bits} bits, and not 16, 32 or 64")));
        }
        let is_standard =
            !["windows", "mingw", "cygwin", "uefi"].iter().any(|it| file.triple.contains(it));
        let argument_list = match processor {
            "x86_64" | "amd64" if is_standard => ArgumentList::X8664,
            "aarch64" | "arm64" if is_standard && !file.triple.contains("apple") => {
                ArgumentList::Aarch64
            }
            _ => ArgumentList::Pointer,
        };
        let argument_align = if widths[0] == 64 { 16 } else { file.layout.align('f', 64) };
        let gpu = super::amdgpu::processor(files, gpu).filter(|_| processor == "amdgcn");
        Ok(Self {
            moves_words: gpu.is_some() && super::amdgpu::knows_hardware(files),
            processor: processor.to_owned(),
            pointers: PointerWidths(widths),
            spaces,
            argument_list,
            argument_align,
            intrinsics: (processor == "amdgcn").then(|| Intrinsics::new(gpu, is_strict)),
        })
    }

    pub fn is_device(&self) -> bool {
        self.spaces.is_some()
    }

    /// Whether the address for a returned struct is more to a call than its first argument.
    pub fn treats_result_apart(&self) -> bool {
        matches!(&*self.processor, "aarch64" | "arm64" | "i386" | "i486" | "i586" | "i686")
    }

    pub fn space(&self, number: u32) -> Space {
        let index = self.spaces.and_then(|spaces| spaces.iter().position(|&it| it == number));
        index.map_or(Space::Generic, |index| Space::ALL[index])
    }

    pub fn pointer(&self, number: u32) -> Type {
        self.pointers.pointer(self.space(number))
    }

    /// The size of a `va_list`.
    pub fn list_bytes(&self) -> u32 {
        let pointer = self.pointer(0).bytes();
        match self.argument_list {
            ArgumentList::Pointer => pointer,
            ArgumentList::X8664 => 8 + 2 * pointer,
            ArgumentList::Aarch64 => 8 + 3 * pointer,
        }
    }
}
