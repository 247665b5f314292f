//! Modules, their data, and how a kernel is launched.

use std::collections::BTreeSet;

use crate::{Bits, Function, Query, Requirement, Rounding, Space, Type, keywords};

/// Functions and data for one target.
#[derive(Clone, Debug, PartialEq)]
pub struct Module {
    /// The processor that the code came from, such as `gfx900`.
    pub target: String,
    /// The last stage that the module went through. The passes own these names.
    pub stage: String,
    /// Whether the front end knew its pointers, floats and variables, as one for machine code does not.
    pub is_typed: bool,
    /// Whether a typed module is from machine code, which has variables but only words in them.
    pub has_plain_words: bool,
    pub pointers: PointerWidths,
    /// What the front end of a program has relied on.
    pub requires: BTreeSet<Requirement>,
    pub globals: Vec<Global>,
    pub functions: Vec<Function>,
}

impl Module {
    /// An empty module, as a front end starts it.
    pub fn new(target: &str, pointers: PointerWidths) -> Self {
        let (target, stage) = (target.to_owned(), "lift".to_owned());
        Self {
            target,
            stage,
            is_typed: false,
            has_plain_words: false,
            pointers,
            requires: BTreeSet::new(),
            globals: Vec::new(),
            functions: Vec::new(),
        }
    }

    pub fn function(&self, name: &str) -> Option<&Function> {
        self.functions.iter().find(|function| function.name == name)
    }

    /// The indices of the functions that the loader calls in a phase, in the order of the calls.
    pub fn hooks(&self, phase: Phase) -> Vec<usize> {
        let hook = |&index: &usize| self.functions[index].hook.filter(|it| it.phase == phase);
        let mut indices: Vec<usize> =
            (0..self.functions.len()).filter(|it| hook(it).is_some()).collect();
        indices.sort_by_key(hook);
        if phase == Phase::Destructor {
            indices.reverse();
        }
        indices
    }

    pub fn global(&self, name: &str) -> Option<&Global> {
        self.globals.iter().find(|global| global.name == name)
    }
}

/// The bits of a pointer into each [`Space`], in that enum's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PointerWidths(pub [u32; 5]);

impl PointerWidths {
    /// 64 bits, and 32 for local and private memory.
    pub const GPU: Self = Self([64, 64, 64, 32, 32]);

    pub const fn pointer(self, space: Space) -> Type {
        Type::pointer(space, self.0[space as usize])
    }
}

/// Data that lives as long as the program.
#[derive(Clone, Debug, PartialEq)]
pub struct Global {
    pub name: String,
    /// `Constant` if nothing may write it.
    pub space: Space,
    pub align: u32,
    pub size: u64,
    /// The first contents. Zeros follow, up to `size`.
    pub bytes: Vec<u8>,
    pub links: Vec<Link>,
    pub variable: Variable,
}

impl Global {
    /// The section of a local array whose size a launch gives. Its `size` is the most that it can have.
    pub const DYNAMIC_SECTION: &str = "dynamic local";
}

keywords! {
    /// Who can see a function or a global, and where it is defined.
    #[derive(Default)]
    pub enum Linkage {
        #[default]
        Exported = "exported",
        Internal = "internal",
        /// Defined elsewhere. The module has only its signature or size.
        Imported = "imported",
    }
}

/// What a linker makes of a function or a global, beyond its [`Linkage`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Binding {
    /// A weak definition yields to another, and a weak import that nothing defines is null.
    pub is_weak: bool,
    pub is_thread_local: bool,
    /// For an import, the definition in this module that it is another name for.
    pub alias_of: Option<String>,
}

/// When the loader calls a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Hook {
    pub phase: Phase,
    /// Low ones come first among constructors, and last among destructors.
    pub priority: u16,
}

keywords! {
    pub enum Phase {
        Constructor = "constructor",
        Destructor = "destructor",
    }
}

/// How the source declared a global. Each part is empty if unknown.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Variable {
    pub linkage: Linkage,
    pub binding: Binding,
    /// Whether it stands only for its contents, as a string literal does.
    pub is_unnamed_addr: bool,
    /// `name`, or `function.name` for a static local.
    pub name: String,
    pub section: String,
    /// The struct of which it is a member. That has no gaps, and its members stand together in order.
    pub group: String,
    /// The type that all its scalars have.
    pub element: Option<Type>,
}

/// An address inside a global, as wide as a global pointer, filled in when the module is loaded.
#[derive(Clone, Debug, PartialEq)]
pub struct Link {
    pub offset: u64,
    /// The global or function that it points into.
    pub target: String,
    pub addend: i64,
}

/// What makes a function a kernel. Its entry block has one parameter for each of `parameters`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Kernel {
    pub parameters: Vec<Parameter>,
    pub required_size: Option<[u32; 3]>,
    /// The most work-items that a group may have.
    pub max_group_size: u32,
    /// The kernel's own local memory, from address zero. Local parameters point beyond it.
    pub local_bytes: u32,
    /// Where the part of that memory starts whose size a launch gives, as for HIP's `extern __shared__`.
    pub dynamic_local: Option<u32>,
    /// Each work-item's private memory, from address zero, with room for its callees.
    pub private_bytes: u32,
    /// What `launch_table` points to.
    pub tables: Vec<LaunchTable>,
    /// What the source called it, if its symbol is mangled.
    pub declared: Option<Declared>,
    /// What the passes have relied on.
    pub requires: BTreeSet<Requirement>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Declared {
    /// Such as `scale`.
    pub identifier: String,
    /// Such as `blas::scale<float>(float*, int)`.
    pub signature: String,
}

impl Kernel {
    /// The gap of a kernel whose `private_bytes` is a guess. It only matters while the stack is used.
    pub const UNKNOWN_STACK: &str = "the size of the stack is not known";

    /// The most work-items that a group can really have.
    pub fn largest_group(&self) -> u32 {
        let product = |size: [u32; 3]| size.into_iter().fold(1, u32::saturating_mul);
        self.required_size.map_or(self.max_group_size, product)
    }
}

/// How a kernel's source declared a parameter.
///
/// Its IR type is a pointer for a buffer, and the scalar or vector type for a value of a built-in
/// type. Any other value, such as a struct, is a `ptr<private>` to its `size` bytes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Parameter {
    /// Empty if unknown.
    pub name: String,
    /// As in OpenCL C, such as `float4*` or `uint`. Empty if unknown.
    pub type_name: String,
    /// The number, such as `float`, of which that name is taken for a typedef. Empty if none.
    pub typedef_of: String,
    /// Whether the input has no `type_name`, and this one comes from how the parameter is used.
    pub is_guessed: bool,
    /// The bytes that the launch passes.
    pub size: u32,
    pub is_const: bool,
    pub is_restrict: bool,
    pub is_volatile: bool,
    /// The struct that it is or points to, if the input describes it.
    pub layout: Option<Layout>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    pub size: u32,
    /// Each scalar, after its offset. Those of a union overlap.
    pub members: Vec<(u32, Parameter)>,
}

impl Parameter {
    /// The declared type, or what it points to, if that is a scalar or vector of OpenCL C; and
    /// whether it is signed.
    pub fn builtin_type(&self) -> Option<(Type, bool)> {
        let name = self.type_name.strip_suffix('*').unwrap_or(&self.type_name).trim_end();
        let name = if self.typedef_of.is_empty() { name } else { &self.typedef_of };
        let is_unsigned = name.starts_with('u');
        let name = name.strip_prefix("unsigned ").or(name.strip_prefix("signed ")).unwrap_or(name);
        let (scalar, lanes) =
            name.split_at(name.find(|c: char| c.is_ascii_digit()).unwrap_or(name.len()));
        let lanes = if lanes.is_empty() {
            1
        } else {
            lanes.parse().ok().filter(|n| matches!(n, 2..=4 | 8 | 16))?
        };
        let element = match scalar {
            "char" | "uchar" => Type::I8,
            "short" | "ushort" => Type::I16,
            "int" | "uint" => Type::I32,
            "long" | "ulong" => Type::I64,
            "half" => Type::F16,
            "float" => Type::F32,
            "double" => Type::F64,
            _ => return None,
        };
        Some((element.with_lanes(lanes), !is_unsigned))
    }
}

/// Read-only memory that is filled in for each launch. It is aligned to 16 bytes, and bytes
/// outside all fields are padding.
#[derive(Clone, Debug, PartialEq)]
pub struct LaunchTable {
    pub name: String,
    pub size: u32,
    pub fields: Vec<Field>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    pub offset: u32,
    pub size: u32,
    pub content: FieldContent,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FieldContent {
    /// The bytes of the kernel's parameter with this index: the struct itself, for a struct.
    Parameter(u32),
    /// The low bytes of a query's answer in one dimension.
    Query(Query, u32),
    /// The same as the `aperture` op.
    Aperture(Space),
    Constant(Bits),
    /// Something that only the vendor's runtime knows. A function that uses it is partial.
    Unknown(String),
}

/// How a function's float arithmetic is set up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FloatMode {
    pub rounding: Rounding,
    /// For `f32`.
    pub single: Denormals,
    /// For `f16` and `f64`.
    pub other: Denormals,
}

impl Default for FloatMode {
    fn default() -> Self {
        Self { rounding: Rounding::Nearest, single: Denormals::Keep, other: Denormals::Keep }
    }
}

keywords! {
    pub enum Denormals {
        Keep = "keep",
        /// They may become zero. As in OpenCL, that is a permission and not a duty.
        Flush = "flush",
    }
}
