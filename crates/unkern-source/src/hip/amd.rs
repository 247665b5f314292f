//! What only AMD's compilers and device libraries have.

use unkern_ir::{Approximation, Builtin, Keyword, Op, Requirement, Rounding, Space, Type, Value};

use super::Hip;
use super::intrinsics::Intrinsic;
use crate::backend::Token;
use crate::lower::{Lowering, Number};
use crate::tree::{
    CType, Callee, Expr, FLOAT, HALF, Helper, INT, Parameter, Pointee, Scalar, UINT,
};

pub const HELPERS: &str = include_str!("amd.hip");
pub const SHARED_POINTER: &str = "SharedPointer";

pub fn flags(requirement: Requirement) -> &'static [&'static str] {
    match requirement {
        Requirement::FlushedSingles => &["-fgpu-flush-denormals-to-zero"],
        Requirement::KeptSingles => &["-fno-gpu-flush-denormals-to-zero"],
        Requirement::FlushedDoubles => requirement.flags(),
        _ => &[],
    }
}

impl Lowering<'_, Hip> {
    /// An op that is one instruction of the GPU, where a standard function would be many or another.
    pub(super) fn instruction(&mut self, op: Op, args: &[Value], ty: Type) -> Option<Number> {
        match op {
            Op::Approximate { function } if ty == Type::F32 => {
                let name = match function {
                    Approximation::Reciprocal => "__builtin_amdgcn_rcpf",
                    Approximation::Sqrt => "__builtin_amdgcn_sqrtf",
                    Approximation::Rsqrt => "__builtin_amdgcn_rsqf",
                    Approximation::Exp2 => "__builtin_amdgcn_exp2f",
                    Approximation::Log2 => "__builtin_amdgcn_logf",
                    _ => return None,
                };
                let operand = self.operands::<1>(args);
                Some((self.intrinsic(Intrinsic::named(name), operand), FLOAT))
            }
            // Older GPUs compute with floats, and would round twice.
            Op::Fma if ty == Type::F16 && self.has_halves() => {
                let operands = self.operands::<3>(args);
                Some((self.helper(Helper::FmaHalf, operands), HALF))
            }
            Op::Fconvert { rounding: Rounding::Zero }
                if (self.function.ty(args[0]), ty) == (Type::F32, Type::F16) =>
            {
                let operand = self.operands::<1>(args);
                Some((self.helper(Helper::HalfTowardZero, operand), HALF))
            }
            _ => None,
        }
    }

    fn has_halves(&self) -> bool {
        ["gfx8", "gfx9", "gfx1"].iter().any(|it| self.module.target.starts_with(it))
    }

    /// Declares a function of the device library, and calls it. `types` are those of its result and its
    /// parameters.
    fn external(&mut self, name: String, types: &[Scalar], operands: Vec<Expr>) -> Expr {
        let stored = |&ty: &Scalar| CType::Stored(Pointee::Scalar(ty));
        let parameters = Vec::from_iter(types[1..].iter().map(|it| Parameter::new("", stored(it))));
        let id = self.declared(Intrinsic::named(name), |out, id| {
            out.push("extern \"C\" ");
            out.token(Token::Imported);
            out.type_before_name(stored(&types[0]));
            out.intrinsic(id);
            out.parameters(&parameters, false, ";\n", None);
        });
        Expr::call(Callee::Intrinsic(id), operands)
    }

    /// One of OpenCL's functions that HIP's headers lack.
    pub(super) fn device_library_call(
        &mut self,
        function: Builtin,
        ty: Scalar,
        operands: Vec<Expr>,
    ) -> Option<Expr> {
        use Builtin::*;
        let second = match function {
            Acospi | Asinpi | Atanpi | Tanpi | Atan2pi | Maxmag | Minmag | Powr => ty,
            Pown | Rootn => INT,
            _ => return None,
        };
        let name = format!("__ocml_{}_f{}", function.name(), ty.bits());
        Some(self.external(name, &[ty, ty, second][..=operands.len()], operands))
    }

    pub(super) fn work_dimensions(&mut self) -> Expr {
        self.external("__ockl_get_work_dim".to_owned(), &[UINT], Vec::new())
    }

    /// What a cast makes a pointer of. HIP's pointers are all generic, and a number is an address within
    /// its own space.
    pub(super) fn generic_address(&mut self, address: Expr, space: Space) -> Expr {
        match space {
            Space::Local => self.helper(Helper::SharedAt, [address]),
            Space::Private => self.helper(Helper::PrivateAt, [address]),
            Space::Global | Space::Constant if !matches!(address, Expr::Literal(_)) => {
                self.helper(Helper::GlobalAt, [address])
            }
            _ => address,
        }
    }

    /// The type of an argument for which OpenCL's runtime sets shared memory aside.
    pub(super) fn shared_pointer_type(&mut self) -> CType {
        CType::Stored(Pointee::Intrinsic(self.declared(
            Intrinsic::named(SHARED_POINTER),
            |out, _| {
                writeln!(out, "typedef __attribute__((address_space(3))) void *{SHARED_POINTER};")
            },
        )))
    }
}
