//! Tells file formats apart by their content.

use std::fmt;

/// What a file is. It displays as a noun phrase, such as "a SPIR-V module".
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    Empty,
    /// An AMD HSA code object of any version.
    CodeObject {
        version: u16,
    },
    /// AMD GPU code for another runtime than HSA, such as PAL or Mesa.
    OtherAmdgpuElf {
        os_abi: u8,
    },
    Amdcl2,
    Cubin,
    /// An ELF file for any other machine.
    Elf {
        machine: u16,
    },
    /// The start of an ELF file, too short to name its machine.
    TruncatedElf,
    OffloadBundle,
    CompressedOffloadBundle,
    OffloadBinary,
    Kpack,
    CudaFatBinary,
    Ptx,
    SpirV,
    LlvmBitcode,
    LlvmText,
    Pe,
    Coff,
    MachO,
    Archive,
    Gzip,
    Zip,
    Xz,
    Zstd,
    GitLfsPointer,
    Text,
    Unknown,
}

const MAGICS: &[(&[u8], Format)] = &[
    (b"__CLANG_OFFLOAD_BUNDLE__", Format::OffloadBundle),
    (b"CCOB", Format::CompressedOffloadBundle),
    (crate::offload::MAGIC, Format::OffloadBinary),
    (crate::kpack::MAGIC, Format::Kpack),
    (b"\x50\xed\x55\xba", Format::CudaFatBinary),
    (b"\x03\x02\x23\x07", Format::SpirV),
    (b"\x07\x23\x02\x03", Format::SpirV),
    (b"BC\xc0\xde", Format::LlvmBitcode),
    (b"\xde\xc0\x17\x0b", Format::LlvmBitcode),
    (b"MZ", Format::Pe),
    // The number of x86-64.
    (b"\x64\x86", Format::Coff),
    (b"\xcf\xfa\xed\xfe", Format::MachO),
    (b"\xce\xfa\xed\xfe", Format::MachO),
    (b"\xca\xfe\xba\xbe", Format::MachO),
    (b"!<arch>\n", Format::Archive),
    (b"!<thin>\n", Format::Archive),
    (b"\x1f\x8b", Format::Gzip),
    (b"PK\x03\x04", Format::Zip),
    (b"\xfd7zXZ\0", Format::Xz),
    (b"\x28\xb5\x2f\xfd", Format::Zstd),
    (b"version https://git-lfs", Format::GitLfsPointer),
    // The byte order marks of UTF-16.
    (b"\xff\xfe", Format::Text),
    (b"\xfe\xff", Format::Text),
];

const ELF_MAGIC: &[u8] = b"\x7fELF";
const EM_HEXAGON: u16 = 164;
const EM_CUDA: u16 = 190;
const EM_AMDGPU: u16 = 224;
const EM_AMDCL2: [u16; 2] = [0xaf5a, 0xaf5b];
const OS_ABI_HSA: u8 = 64;

/// Tells a file's format from its first bytes. It does not check that the file is sound.
pub fn identify(bytes: &[u8]) -> Format {
    if bytes.is_empty() {
        Format::Empty
    } else if bytes.starts_with(ELF_MAGIC) || ELF_MAGIC.starts_with(bytes) {
        identify_elf(bytes)
    } else if let Some(&(_, format)) = MAGICS.iter().find(|(magic, _)| bytes.starts_with(magic)) {
        format
    } else {
        identify_text(&bytes[..bytes.len().min(4096)])
    }
}

fn identify_elf(bytes: &[u8]) -> Format {
    let Some(&[_, _, _, _, _, byte_order, _, os_abi, abi_version, .., low, high]) =
        bytes.first_chunk::<20>()
    else {
        return Format::TruncatedElf;
    };
    let machine = if byte_order == 2 {
        u16::from_be_bytes([low, high])
    } else {
        u16::from_le_bytes([low, high])
    };
    match machine {
        EM_AMDGPU if os_abi == OS_ABI_HSA => {
            Format::CodeObject { version: u16::from(abi_version) + 2 }
        }
        EM_AMDGPU => Format::OtherAmdgpuElf { os_abi },
        EM_CUDA => Format::Cubin,
        _ if EM_AMDCL2.contains(&machine) => Format::Amdcl2,
        _ => Format::Elf { machine },
    }
}

fn identify_text(head: &[u8]) -> Format {
    if head.iter().any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace()) {
        return Format::Unknown;
    }
    let text = String::from_utf8_lossy(head);
    let has_line = |start| {
        text.lines().any(|line| line.trim_start_matches(['\u{feff}', ' ', '\t']).starts_with(start))
    };
    if has_line(".target sm_") {
        Format::Ptx
    } else if has_line("; ModuleID") || has_line("target triple") {
        Format::LlvmText
    } else {
        Format::Text
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match *self {
            Self::Empty => "an empty file",
            Self::CodeObject { version } => {
                return write!(f, "an AMD GPU code object of version {version}");
            }
            Self::OtherAmdgpuElf { os_abi: 65 } => "an AMD GPU binary for the PAL runtime",
            Self::OtherAmdgpuElf { os_abi: 66 } => "an AMD GPU binary for Mesa",
            Self::OtherAmdgpuElf { os_abi } => {
                return write!(f, "an AMD GPU binary with OS ABI {os_abi}, not HSA's");
            }
            Self::Amdcl2 => "a legacy AMD OpenCL 2.0 binary (amdcl2)",
            Self::Cubin => "an NVIDIA cubin",
            Self::Elf { machine: 3 } => "a host ELF file for x86",
            Self::Elf { machine: 21 } => "a host ELF file for 64-bit PowerPC",
            Self::Elf { machine: 40 } => "a host ELF file for Arm",
            Self::Elf { machine: 62 } => "a host ELF file for x86-64",
            Self::Elf { machine: 183 } => "a host ELF file for AArch64",
            Self::Elf { machine: 243 } => "a host ELF file for RISC-V",
            Self::Elf { machine: EM_HEXAGON } => "an ELF file for Hexagon",
            Self::Elf { machine } => return write!(f, "an ELF file for machine number {machine}"),
            Self::TruncatedElf => "a truncated ELF file",
            Self::OffloadBundle => "a clang offload bundle",
            Self::CompressedOffloadBundle => "a compressed clang offload bundle",
            Self::OffloadBinary => "an LLVM offload binary",
            Self::Kpack => "a kpack archive",
            Self::CudaFatBinary => "an NVIDIA fat binary",
            Self::Ptx => "NVIDIA PTX assembly",
            Self::SpirV => "a SPIR-V module",
            Self::LlvmBitcode => "LLVM bitcode",
            Self::LlvmText => "LLVM IR text",
            Self::Pe => "a Windows PE file",
            Self::Coff => "a Windows object file",
            Self::MachO => "a Mach-O file",
            Self::Archive => "an ar archive",
            Self::Gzip => "gzip-compressed data",
            Self::Zip => "a zip archive",
            Self::Xz => "xz-compressed data",
            Self::Zstd => "zstd-compressed data",
            Self::GitLfsPointer => "a Git LFS pointer",
            Self::Text => "plain text",
            Self::Unknown => "data of an unknown format",
        })
    }
}
