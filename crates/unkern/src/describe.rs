//! What a file says of a unit, with no work on its code.

use unkern_container::Demangled;

use crate::Unit;
use crate::error::Result;
use crate::frontend::Scope;

/// What a module was built for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Target {
    /// The processor or the triple, such as `gfx90a`.
    pub arch: String,
    /// With its feature settings, such as `gfx90a:xnack-`.
    pub id: String,
    /// With the kind of module, such as `gfx90a, code object v5`.
    pub description: String,
    /// The number of the code object, if it is one.
    pub code_object: Option<usize>,
    /// The version of that format.
    pub code_object_version: Option<u16>,
    /// Whether its functions are kernels, and not those of a program.
    pub has_kernels: bool,
    /// Whether it has one address space, as C has.
    pub(crate) is_flat: bool,
}

impl Target {
    pub(crate) fn new(arch: &str, has_kernels: bool) -> Self {
        let [arch, id, description] = [arch; 3].map(str::to_owned);
        let (code_object, code_object_version) = (None, None);
        Self {
            arch,
            id,
            description,
            code_object,
            code_object_version,
            has_kernels,
            is_flat: false,
        }
    }
}

/// A kernel, or a function of a program. What the input does not say is `None`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Function<'a> {
    /// Its symbol, or else a name that is made from its address.
    pub name: &'a str,
    /// Whether that is a symbol.
    pub has_symbol: bool,
    /// As `disasm` shows it.
    pub address: Option<u64>,
    /// The section that holds it.
    pub section: Option<&'a str>,
    /// The size of its machine code.
    pub code_bytes: Option<u64>,
}

impl<'a> Function<'a> {
    /// The C++ signature, if the symbol is mangled.
    pub fn demangled(&self) -> Option<String> {
        Demangled::new(self.name).map(|name| name.signature)
    }

    pub(crate) fn named(name: &'a str) -> Self {
        Self { name, has_symbol: true, address: None, section: None, code_bytes: None }
    }
}

/// What a kernel takes of a processor. A figure that the input does not give is `None`.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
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
    #[serde(rename = "reqd_work_group_size")]
    pub group_size: Option<[u32; 3]>,
}

/// A parameter of a kernel. It displays as its declaration, such as `global const float* x`.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Parameter {
    /// What the source called it.
    pub name: Option<String>,
    /// As in OpenCL C, such as `float4*`.
    #[serde(rename = "type")]
    pub type_name: Option<String>,
    /// As a code object's metadata calls it, such as `by_value`.
    pub kind: &'static str,
    /// Where a pointer leads: `global`, `constant`, `local` and so on.
    pub address_space: Option<&'static str>,
    /// Those of `const`, `volatile` and `restrict` that it has.
    pub qualifiers: Vec<&'static str>,
    /// Among the arguments of a code object's kernel.
    pub offset: Option<u32>,
    /// The bytes that a launch passes.
    pub size: u32,
}

impl Unit<'_> {
    /// The symbol of a kernel or of a single function, or else `program`.
    pub fn name(&self) -> &str {
        match &self.scope {
            &Scope::Kernel(index) => self.frontend.function(index).name,
            Scope::Functions(chosen) if let [index] = chosen[..] => {
                self.frontend.function(index).name
            }
            _ => "program",
        }
    }

    /// The C++ signature, if the symbol is mangled.
    pub fn demangled(&self) -> Option<String> {
        Function::named(self.name()).demangled()
    }

    /// What its module was built for.
    pub fn target(&self) -> &Target {
        self.frontend.target()
    }

    /// The processor or target that it was built for, such as `gfx90a`.
    pub fn arch(&self) -> &str {
        &self.target().arch
    }

    /// The number of its code object, if it is in one.
    pub fn code_object(&self) -> Option<usize> {
        self.target().code_object
    }

    /// Whether it is a kernel, and not a program.
    pub fn is_kernel(&self) -> bool {
        self.kernel().is_some()
    }

    /// The functions that a program defines, or the kernel. In machine code they are found first.
    pub fn definitions(&self) -> Result<Vec<Function<'_>>> {
        let function = |index| self.frontend.function(index);
        Ok(match &self.scope {
            &Scope::Kernel(index) => vec![function(index)],
            Scope::Program => (0..self.frontend.function_count()?).map(function).collect(),
            Scope::Functions(chosen) => chosen.iter().copied().map(function).collect(),
        })
    }

    /// The names of its [`definitions`](Self::definitions).
    pub fn functions(&self) -> Vec<&str> {
        self.definitions().unwrap_or_default().iter().map(|it| it.name).collect()
    }

    /// Its use of registers and memory.
    pub fn resources(&self) -> Resources {
        self.kernel().map(|index| self.frontend.resources(index)).unwrap_or_default()
    }

    /// What a launch must give. `None` for a program, and for a kernel without metadata.
    pub fn parameters(&self) -> Option<Vec<Parameter>> {
        self.frontend.parameters(self.kernel()?)
    }

    /// Its readable name, with the declarations of its parameters if those are known.
    pub fn signature(&self) -> String {
        let Some(parameters) = self.parameters() else { return self.short_name() };
        let declarations: Vec<_> = parameters.iter().map(Parameter::to_string).collect();
        format!("{}({})", self.short_name(), declarations.join(", "))
    }

    /// The name without its C++ parameters.
    pub(crate) fn short_name(&self) -> String {
        Demangled::new(self.name()).map_or(self.name().into(), |it| it.qualified_name().into())
    }

    pub(crate) fn kernel(&self) -> Option<usize> {
        if let Scope::Kernel(index) = self.scope { Some(index) } else { None }
    }
}

pub(crate) fn qualifiers(
    is_const: bool,
    is_volatile: bool,
    is_restrict: bool,
) -> Vec<&'static str> {
    let all = [("const", is_const), ("volatile", is_volatile), ("restrict", is_restrict)];
    all.into_iter().filter_map(|(name, present)| present.then_some(name)).collect()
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
