//! What a file says of a unit, with no work on its code.

use unkern_container::{AddressSpace, Argument, Demangled};
use unkern_ir::{self as ir, Keyword, Linkage};

use crate::unit::{Code, Unit};

/// What a kernel takes of a processor. A figure that the input does not give is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Resources {
    /// The lanes of a wave.
    pub wave_size: Option<u32>,
    /// The size of its own machine code, without what it calls.
    pub code_bytes: Option<u64>,
    /// Scalar registers.
    pub sgprs: Option<u32>,
    /// Vector registers.
    pub vgprs: Option<u32>,
    /// Accumulation registers.
    pub agprs: Option<u32>,
    /// Local memory, for each work-group.
    pub local_bytes: Option<u32>,
    /// Private memory, for each work-item.
    pub private_bytes: Option<u32>,
    /// The size that its work-groups must have.
    pub group_size: Option<[u32; 3]>,
}

/// A parameter of a kernel. It displays as its declaration, such as `global const float* x`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Parameter {
    /// What the source called it.
    pub name: Option<String>,
    /// As in OpenCL C, such as `float4*`.
    pub type_name: Option<String>,
    /// Where a pointer leads: `global`, `constant`, `local` and so on.
    pub address_space: Option<&'static str>,
    /// Those of `const`, `volatile` and `restrict` that it has.
    pub qualifiers: Vec<&'static str>,
    /// The bytes that a launch passes.
    pub size: u32,
    /// As a code object's metadata calls it, such as `by_value`.
    pub(crate) kind: &'static str,
    /// Among the arguments of a code object's kernel.
    pub(crate) offset: Option<u32>,
}

impl Unit<'_> {
    /// A kernel's symbol, or `program`.
    pub fn name(&self) -> &str {
        match &self.code {
            Code::Gpu(module, index) => &module.object.kernels[*index].name,
            Code::IrKernel(module, index) => &module.functions[*index].name,
            Code::IrProgram(_) | Code::Hexagon(_) => "program",
        }
    }

    /// The C++ signature, if the symbol is mangled.
    pub fn demangled(&self) -> Option<String> {
        Demangled::new(self.name()).map(|name| name.signature)
    }

    /// The processor or target that it was built for, such as `gfx90a`.
    pub fn arch(&self) -> &str {
        match &self.code {
            Code::Gpu(module, _) => module.target.name(),
            Code::IrKernel(module, _) | Code::IrProgram(module) => &module.target,
            Code::Hexagon(_) => "hexagon",
        }
    }

    /// The number of its code object, if it is in one.
    pub fn code_object(&self) -> Option<usize> {
        self.gpu().map(|(module, _)| module.index)
    }

    /// Whether it is a kernel, and not a program.
    pub fn is_kernel(&self) -> bool {
        matches!(self.code, Code::Gpu(..) | Code::IrKernel(..))
    }

    /// The symbols of the functions that a program defines, or that of the kernel.
    pub fn functions(&self) -> Vec<&str> {
        if let Code::Hexagon(machine) = &self.code {
            return machine.functions().unwrap_or_default().iter().map(|it| &*it.name).collect();
        }
        let Code::IrProgram(module) = &self.code else { return vec![self.name()] };
        let defined = module.functions.iter().filter(|it| it.linkage != Linkage::Imported);
        defined.map(|function| &*function.name).collect()
    }

    /// Its use of registers and memory.
    pub fn resources(&self) -> Resources {
        if let Some((_, kernel)) = self.gpu() {
            let metadata = kernel.metadata.as_ref();
            return Resources {
                wave_size: Some(kernel.descriptor.wave_size()),
                code_bytes: Some(kernel.size),
                sgprs: metadata.map(|metadata| metadata.sgpr_count),
                vgprs: metadata.map(|metadata| metadata.vgpr_count),
                agprs: metadata.map(|metadata| metadata.agpr_count),
                local_bytes: Some(kernel.descriptor.group_segment_size),
                private_bytes: Some(kernel.descriptor.private_segment_size),
                group_size: metadata.and_then(|metadata| metadata.reqd_workgroup_size),
            };
        }
        let Code::IrKernel(module, index) = &self.code else { return Resources::default() };
        let function = &module.functions[*index];
        let kernel = function.kernel.as_ref();
        // The variables of a typed kernel have no places yet.
        let placed = kernel.filter(|_| !module.is_typed);
        Resources {
            wave_size: function.wave_size,
            local_bytes: placed.map(|kernel| kernel.local_bytes),
            private_bytes: placed.map(|kernel| kernel.private_bytes),
            group_size: kernel.and_then(|kernel| kernel.required_size),
            ..Resources::default()
        }
    }

    /// What a launch must give. `None` for a program, and for a kernel without metadata.
    pub fn parameters(&self) -> Option<Vec<Parameter>> {
        if let Some((module, kernel)) = self.gpu() {
            let own = module.object.arguments(kernel)?.into_iter();
            return Some(own.filter(|it| it.hidden().is_none()).map(Parameter::of_gpu).collect());
        }
        let Code::IrKernel(module, index) = &self.code else { return None };
        let function = &module.functions[*index];
        let declared = function.kernel.as_ref()?.parameters.iter().zip(function.params());
        Some(declared.map(|(it, &value)| Parameter::of_ir(it, function.ty(value))).collect())
    }

    /// The name without its C++ parameters.
    pub(crate) fn short_name(&self) -> String {
        Demangled::new(self.name()).map_or(self.name().into(), |it| it.qualified_name().into())
    }
}

/// A name with the declarations of its parameters.
pub(crate) fn signature(name: &str, parameters: Option<&[Parameter]>) -> String {
    let Some(parameters) = parameters else { return name.to_owned() };
    let declarations: Vec<_> = parameters.iter().map(Parameter::to_string).collect();
    format!("{name}({})", declarations.join(", "))
}

fn qualifiers(is_const: bool, is_volatile: bool, is_restrict: bool) -> Vec<&'static str> {
    let all = [("const", is_const), ("volatile", is_volatile), ("restrict", is_restrict)];
    all.into_iter().filter_map(|(name, present)| present.then_some(name)).collect()
}

impl Parameter {
    fn of_gpu(argument: Argument) -> Self {
        Self {
            qualifiers: qualifiers(argument.is_const, argument.is_volatile, argument.is_restrict),
            name: argument.name,
            type_name: argument.type_name,
            address_space: argument.address_space.map(AddressSpace::name),
            size: argument.size,
            kind: argument.kind.name(),
            offset: Some(argument.offset),
        }
    }

    fn of_ir(parameter: &ir::Parameter, ty: ir::Type) -> Self {
        let known = |text: &String| (!text.is_empty()).then(|| text.clone());
        // A struct is passed as a pointer to a private copy.
        let space = ty.space().filter(|&space| space != ir::Space::Private);
        Self {
            name: known(&parameter.name),
            type_name: known(&parameter.type_name),
            address_space: space.map(Keyword::name),
            qualifiers: qualifiers(
                parameter.is_const,
                parameter.is_volatile,
                parameter.is_restrict,
            ),
            size: parameter.size,
            kind: match space {
                None => "by_value",
                Some(ir::Space::Local) => "dynamic_shared_pointer",
                Some(_) => "global_buffer",
            },
            offset: None,
        }
    }
}

impl std::fmt::Display for Parameter {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let size = format!("<{} bytes>", self.size);
        let unknown = if self.address_space.is_some() { "void*" } else { &size };
        let (after, before): (Vec<&str>, Vec<&str>) =
            self.qualifiers.iter().partition(|&&word| word == "restrict");
        let words = self.address_space.into_iter().chain(before);
        let words = words.chain([self.type_name.as_deref().unwrap_or(unknown)]).chain(after);
        f.write_str(&words.chain(self.name.as_deref()).collect::<Vec<_>>().join(" "))
    }
}
