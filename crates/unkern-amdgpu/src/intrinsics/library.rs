//! The functions of ROCm's device libraries that HIP's headers call, where a module has not been
//! linked with them. Most are OpenCL's built-in functions under another name.

use unkern_ir::Values;
use unkern_ir::opencl::{self, Argument};

use super::{Call, Intrinsics};

impl Intrinsics {
    /// Builds a call of a function such as `__ocml_sin_f32`. `None` if it is not known.
    pub fn library(&self, symbol: &str, call: Call) -> Option<Values> {
        let name = match symbol.strip_prefix("__ocml_") {
            Some(name) => {
                let (name, ty) = name.rsplit_once('_')?;
                // OpenCL has another name for each size of result, and its tests of vectors give -1.
                (matches!(ty, "f16" | "f32" | "f64") && name != "nan").then_some(name)?
            }
            None => symbol.strip_prefix("__ockl_").filter(|it| it.starts_with("get_"))?,
        };
        let argument =
            |it: &Values| Argument { elements: it.to_vec(), is_signed: true, pointee_bytes: 0 };
        let arguments = Vec::from_iter(call.operands.iter().map(argument));
        let result = opencl::whole_type(call.results);
        opencl::call(call.code, name, &arguments, result).map(Values::from)
    }
}
