//! The languages in which a kernel can be written.

use unkern_ir::{Function, Kernel, Module, Requirement};

use crate::hip::Hip;
use crate::kernel::{self, KernelBackend};
use crate::opencl::OpenCl;
use crate::source::Source;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Language {
    #[default]
    OpenCl,
    Hip,
}

impl Language {
    /// Prints a kernel that has been through all passes. Whatever the language cannot say is marked in
    /// place, and listed in the source's gaps.
    pub fn print_kernel(self, module: &Module, function: &Function, kernel: &Kernel) -> Source {
        match self {
            Self::OpenCl => kernel::print::<OpenCl>(module, function, kernel),
            Self::Hip => kernel::print::<Hip>(module, function, kernel),
        }
    }

    /// The options by which clang meets a requirement.
    pub fn flags(self, requirement: Requirement) -> &'static [&'static str] {
        match self {
            Self::OpenCl => OpenCl::flags(requirement),
            Self::Hip => Hip::flags(requirement),
        }
    }
}
