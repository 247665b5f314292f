//! Calls of functions, and the extended instructions of `OpenCL.std`.

use unkern_ir::{self as ir, Build, Emit, Linkage, Space, Type, Values, opencl};

use super::{Lowered, Lowerer, MALFORMED, ModuleLowering};
use crate::{Id, Instruction, grammar, op};

pub(super) const PRINTF: &str = ir::printf::FUNCTION;

/// How the name of a function of OpenCL C ends for an `FPRoundingMode`.
pub(super) fn rounding_suffix(mode: u32) -> &'static str {
    ["_rte", "_rtz", "_rtp", "_rtn"].get(mode as usize).unwrap_or(&"")
}

impl ModuleLowering<'_> {
    pub fn printf(&self) -> ir::Function {
        let mut function = ir::Function::new(PRINTF);
        function.add_param(function.entry(), self.pointers.pointer(Space::Constant));
        (function.returns, function.linkage, function.is_variadic) =
            (vec![Type::I32], Linkage::Imported, true);
        function
    }
}

impl Lowerer<'_, '_> {
    pub fn call(&mut self, it: &Instruction, types: &[Type]) -> Lowered<Values> {
        let (module, callee) = (self.module, self.module.node(it.arg(0)));
        if module[callee].op != op::Function || module.is_well_typed(self.at) != Some(true) {
            return Err(MALFORMED.to_owned());
        }
        let symbol = &self.program.symbols[&it.arg(0)];
        // A compiler leaves the built-in functions that it has no instruction for as imports.
        if module.blocks(callee).next().is_none() {
            let operands = self.operands(it.args_from(1))?;
            if let Some(made) = opencl::call_mangled(&mut self.code, symbol, &operands, types) {
                return Ok(made.into());
            } else if let Some(made) = self.amd_call(symbol, &operands, types) {
                return Ok(made);
            }
        }
        let arguments = it.args_from(1).iter().map(|&id| self.exact_scalars(id));
        let arguments = arguments.collect::<Lowered<Vec<_>>>()?.concat();
        let name = self.code.function().intern_symbol(symbol);
        let address = self.code.function_address(name);
        self.callees.push(it.arg(0));
        Ok(self.code.call(types, address, &arguments))
    }

    /// `ids` are the instruction's, from its set on.
    pub fn extended(
        &mut self,
        it: &Instruction,
        ids: &[Id],
        types: &[Type],
    ) -> Lowered<Option<Values>> {
        let set = self.module.def(it.arg(0)).string(0);
        let entry = grammar::extended_set(&set).and_then(|(_, table)| table.get(it.arg(1)));
        let (Some(entry), "OpenCL.std", [_, ids @ ..]) = (entry, &*set, ids) else {
            let number = it.arg(1).to_string();
            return self
                .opaque(&format!("{set} {}", entry.map_or(&*number, |it| it.name)), ids, types)
                .map(Some);
        };
        let operands = self.operands(ids)?;
        let (sign, name) = entry
            .name
            .split_at(if matches!(entry.name.get(..2), Some("s_" | "u_")) { 2 } else { 0 });
        let name = match name {
            PRINTF => return self.printf(&operands, types).map(Some),
            "fclamp" => "clamp".to_owned(),
            "fmax_common" => "max".to_owned(),
            "fmin_common" => "min".to_owned(),
            _ if name.starts_with("vstore") && name.ends_with("_r") => {
                format!("{}{}", name.trim_end_matches("_r"), rounding_suffix(it.arg(5)))
            }
            _ => name.to_owned(),
        };
        Ok(Some(self.library(&name, sign == "s_", &operands, types).ok_or(MALFORMED)?))
    }

    /// Calls a built-in function of OpenCL C.
    pub fn library(
        &mut self,
        name: &str,
        is_signed: bool,
        operands: &[Values],
        types: &[Type],
    ) -> Option<Values> {
        let argument =
            |it: &Values| opencl::Argument { elements: it.to_vec(), is_signed, pointee_bytes: 0 };
        let arguments: Vec<_> = operands.iter().map(argument).collect();
        opencl::call(&mut self.code, name, &arguments, opencl::whole_type(types)).map(Values::from)
    }

    fn printf(&mut self, operands: &[Values], types: &[Type]) -> Lowered<Values> {
        let arguments = operands.iter().map(|elements| self.code.whole(elements));
        let arguments = arguments.collect::<Option<Values>>().ok_or(MALFORMED)?;
        let name = self.code.function().intern_symbol(PRINTF);
        let address = self.code.function_address(name);
        Ok(self.code.call_variadic(types, 1, address, &arguments))
    }
}
