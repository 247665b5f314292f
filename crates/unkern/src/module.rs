//! Pairs each code object of a file with the processor that decodes it.

use unkern_amdgpu::Target;
use unkern_container::{CodeObject, Kernel};

/// A code object for a supported processor.
pub struct Module<'a> {
    pub object: CodeObject<'a>,
    /// The processor, with its default wave size.
    pub target: Target,
}

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Container(#[from] unkern_container::Error),
    #[error("ELF header: processor number {0:#x} is not a supported GPU")]
    UnknownProcessor(u8),
}

/// The modules of a file, in file order.
pub fn load(bytes: &[u8]) -> Result<Vec<Module<'_>>, LoadError> {
    let objects = unkern_container::code_objects(bytes)?;
    objects.into_iter().map(|object| Ok(Module { target: target_of(&object)?, object })).collect()
}

fn target_of(object: &CodeObject) -> Result<Target, LoadError> {
    let mach = object.processor.mach;
    Target::from_elf_mach(mach).ok_or(LoadError::UnknownProcessor(mach))
}

impl Module<'_> {
    /// The processor's name with its feature settings, such as `gfx90a:xnack-`.
    pub fn target_id(&self) -> String {
        format!("{}{}", self.target.name(), self.object.processor.feature_suffix())
    }

    /// The processor, with the wave size that a kernel runs in.
    pub fn kernel_target(&self, kernel: &Kernel) -> Target {
        self.target.with_wave_size(kernel.descriptor.wave_size())
    }

    /// The processor for code outside the kernels: it has their wave size if they all agree.
    pub fn shared_target(&self) -> Target {
        match self.object.kernels.split_first() {
            Some((first, rest))
                if rest
                    .iter()
                    .all(|kernel| kernel.descriptor.wave32 == first.descriptor.wave32) =>
            {
                self.kernel_target(first)
            }
            _ => self.target,
        }
    }
}
