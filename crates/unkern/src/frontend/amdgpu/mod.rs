//! The front end for an AMD GPU code object. Each of its kernels is lifted alone, with what it calls.

mod listing;
pub mod macros;
pub mod objects;
mod runs;
mod writer;

use unkern_amdgpu::{Target as Gpu, lift};
use unkern_container::{AddressSpace, Argument, CodeObject, Kernel, Symbol, SymbolKind};
use unkern_ir::{self as ir, Module};
use unkern_verify::Compiled;
use unkern_verify::variables::Variable;

use super::{Frontend, LiftOptions, MachineCode, Scope, check_size};
use crate::describe::qualifiers;
use crate::error::{Error, ErrorKind, Result};
use crate::{Function, Parameter, Resources, Target};
pub use listing::RawCode;

const MAX_KERNEL_BYTES: u64 = 8 << 20;

/// A code object for a supported processor.
pub struct GpuObject<'a> {
    object: CodeObject<'a>,
    /// With its default wave size.
    gpu: Gpu,
    target: Target,
}

/// The processor's name with its feature settings, such as `gfx90a:xnack-`.
fn target_id(object: &CodeObject) -> String {
    let processor = &object.processor;
    match Gpu::from_elf_mach(processor.mach).map(Gpu::name) {
        Some(name) => format!("{name}{}", processor.feature_suffix()),
        None => format!("processor-{:#x}", processor.mach),
    }
}

impl<'a> GpuObject<'a> {
    /// `number` is its place among the code objects of its file.
    fn new(object: CodeObject<'a>, number: usize) -> Result<Self> {
        let mach = object.processor.mach;
        let Some(gpu) = Gpu::from_elf_mach(mach) else {
            let cause = format!("ELF header: processor number {mach:#x} is not a supported GPU");
            return Err(Error::new(ErrorKind::Unsupported, cause)
                .with_help("unkern reads code for gfx600 to gfx1251"));
        };
        let (id, linkage) =
            (target_id(&object), if object.relocatable { " (relocatable)" } else { "" });
        let target = Target {
            description: format!("{id}, code object v{}{linkage}", object.version),
            id,
            code_object: Some(number),
            code_object_version: Some(object.version),
            ..Target::new(gpu.name(), true)
        };
        Ok(Self { object, gpu, target })
    }

    /// The processor, with the wave size that a kernel runs in.
    fn gpu_of(&self, kernel: &Kernel) -> Gpu {
        self.gpu.with_wave_size(kernel.descriptor.wave_size())
    }

    /// The processor for code outside the kernels: it has their wave size if they all agree.
    fn shared_gpu(&self) -> Gpu {
        let kernels = &self.object.kernels;
        let agrees = |first: &&Kernel| {
            kernels.iter().all(|kernel| kernel.descriptor.wave32 == first.descriptor.wave32)
        };
        kernels.first().filter(agrees).map_or(self.gpu, |first| self.gpu_of(first))
    }
}

impl Frontend for GpuObject<'_> {
    fn target(&self) -> &Target {
        &self.target
    }

    fn function_count(&self) -> Result<usize> {
        Ok(self.object.kernels.len())
    }

    fn function(&self, index: usize) -> Function<'_> {
        let kernel = &self.object.kernels[index];
        let section = self.object.section_at(kernel.address);
        Function {
            address: section.map(|it| it.file_address.wrapping_add(kernel.address - it.address)),
            section: section.map(|it| &*it.name),
            code_bytes: Some(kernel.size),
            ..Function::named(&kernel.name)
        }
    }

    fn parameters(&self, kernel: usize) -> Option<Vec<Parameter>> {
        let parameter = |argument: Argument| Parameter {
            qualifiers: qualifiers(argument.is_const, argument.is_volatile, argument.is_restrict),
            name: argument.name,
            type_name: argument.type_name,
            address_space: argument.address_space.map(AddressSpace::name),
            size: argument.size,
            kind: argument.kind.name(),
            offset: Some(argument.offset),
        };
        let all = self.object.arguments(&self.object.kernels[kernel])?.into_iter();
        Some(all.filter(|it| it.hidden().is_none()).map(parameter).collect())
    }

    fn resources(&self, kernel: usize) -> Resources {
        let kernel = &self.object.kernels[kernel];
        let metadata = kernel.metadata.as_ref();
        Resources {
            wave_size: Some(self.gpu_of(kernel).wave_size()),
            code_bytes: Some(kernel.size),
            sgprs: metadata.map(|metadata| metadata.sgpr_count),
            vgprs: metadata.map(|metadata| metadata.vgpr_count),
            agprs: metadata.map(|metadata| metadata.agpr_count),
            local_bytes: Some(kernel.descriptor.group_segment_size),
            private_bytes: Some(kernel.descriptor.private_segment_size),
            group_size: metadata.and_then(|metadata| metadata.reqd_workgroup_size),
        }
    }

    fn code(&self, kernel: usize) -> Option<&[u8]> {
        let kernel = &self.object.kernels[kernel];
        self.object.image.bytes(kernel.address, kernel.size)
    }

    fn lift(&self, scope: &Scope, options: LiftOptions) -> Result<Module> {
        let &Scope::Kernel(index) = scope else { unreachable!("its functions are kernels") };
        let kernel = &self.object.kernels[index];
        check_size(&kernel.name, kernel.size, MAX_KERNEL_BYTES, "bytes of code")?;
        ir::work::grant(kernel.size as usize, ir::work::PER_CODE_BYTE);
        let options = lift::Options { marks: options.marks, is_strict: options.is_strict };
        lift::lift_kernel(&self.object, kernel, self.gpu, options)
            .map_err(|error| Error::new(ErrorKind::Invalid, error))
    }

    /// Each global is a section.
    fn variables(&self, lifted: &Module) -> Vec<Variable> {
        let variable = |symbol: &Symbol| {
            let section = self.object.sections.get(symbol.section)?;
            let start = symbol.address.checked_sub(section.address)?;
            let global = (section.name.trim_start_matches('.'), section.size);
            Variable::within(lifted, global, &symbol.name, start..start.checked_add(symbol.size)?)
        };
        let symbols = self.object.symbols.iter();
        symbols.filter(|symbol| symbol.kind == SymbolKind::Data).filter_map(variable).collect()
    }

    fn machine_code(&self) -> Result<&dyn MachineCode> {
        Ok(self)
    }
}

/// Lifts a kernel of the code object that `verify` has had compiled. `None` if it has no such kernel.
pub fn lift_compiled(bytes: &[u8], name: &str) -> Result<Option<Compiled>, String> {
    let object = CodeObject::parse(bytes).map_err(|error| error.to_string())?;
    let Some(index) = object.kernels.iter().position(|it| it.name == name) else { return Ok(None) };
    let frontend = GpuObject::new(object, 0).map_err(|error| error.to_string())?;
    let module = frontend.lift(&Scope::Kernel(index), LiftOptions::default());
    let module = module.map_err(|error| error.to_string())?;
    let can_print = !frontend.object.printf_formats.is_empty();
    Ok(Some(Compiled { variables: frontend.variables(&module), module, can_print }))
}
