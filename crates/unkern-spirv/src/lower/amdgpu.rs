//! What HIP adds in an `amdgcnspirv` module: AMD's intrinsics, its device libraries, inline assembly
//! and `extern __shared__` arrays.

use unkern_amdgpu::intrinsics::Call;
use unkern_ir::intrinsics::stem;
use unkern_ir::{Build, Type, Values};

use super::{Lowered, Lowerer, ModuleLowering};
use crate::{Id, Instruction, instruction, op, storage};

/// What follows `llvm.amdgcn.` in the name of an import. LLVM's own back end respells it.
fn intrinsic_name(symbol: &str) -> Option<String> {
    let respelled = || Some(symbol.strip_prefix("spirv.llvm_amdgcn_")?.replace('_', "."));
    symbol.strip_prefix("llvm.amdgcn.").map(str::to_owned).or_else(respelled)
}

impl ModuleLowering<'_> {
    pub fn is_dynamic_local(&self, variable: &Instruction) -> bool {
        variable.op == op::Variable
            && variable.arg(0) == storage::WORKGROUP
            && self.linkage(variable.id).is_some_and(|(_, is_imported)| is_imported)
    }
}

impl Lowerer<'_, '_> {
    /// A call of a function that the module only declares, if it is one of AMD's.
    pub fn amd_call(
        &mut self,
        symbol: &str,
        operands: &[Values],
        results: &[Type],
    ) -> Option<Values> {
        // LLVM's own back end leaves these to whoever reads the module back.
        let general = symbol.strip_prefix("spirv.llvm_").map(|it| stem(&it.replace('_', ".")));
        if let Some(made) =
            general.as_ref().and_then(|it| self.code.llvm_intrinsic(it, operands, results))
        {
            return Some(made);
        }
        if let Some(kind @ ("memcpy" | "memmove" | "memset")) =
            general.as_ref().map(|it| it.trim_end_matches(".inline"))
            && let ([to, from, bytes, ..], []) = (&operands.concat()[..], results)
        {
            let bytes = self.code.resized(*bytes, Type::I64, false);
            match kind {
                "memset" => self.code.fill_memory(1, *to, *from, bytes),
                _ => self.code.copy_memory(1, *to, *from, bytes),
            }
            return Some(Values::new());
        }
        let intrinsics = &self.program.intrinsics;
        let call = Call { code: &mut self.code, operands, results, saturates: Some(false) };
        let Some(name) = intrinsic_name(symbol) else { return intrinsics.library(symbol, call) };
        let made = intrinsics.call(&name, call);
        Some(made.unwrap_or_else(|| self.code.unknown(symbol, &operands.concat(), results)))
    }

    /// `OpAsmCallINTEL`, whose first operand has a type, a target, the text and its constraints.
    pub fn assembly(&mut self, it: &Instruction, results: &[Type]) -> Lowered<Option<Values>> {
        let (module, definition) = (self.module, self.module.def(it.arg(0)));
        if definition.op != op::AsmINTEL || !module.def(definition.arg(1)).string(0).contains("amd")
        {
            return Ok(None);
        }
        let words = instruction::string_bytes(definition.args_from(2)).len() / 4 + 1;
        let (text, constraints) = (definition.string(2), definition.string(2 + words));
        let count = |&ty: &Id| self.program.scalar_types(ty).map(|it| it.len());
        let outputs = match module.def(it.ty) {
            _ if results.is_empty() => Vec::new(),
            whole if whole.op == op::TypeStruct => {
                whole.args.iter().map(count).collect::<Lowered<_>>()?
            }
            _ => vec![results.len()],
        };
        let operands = &self.operands(it.args_from(1))?[..];
        let call = Call { code: &mut self.code, operands, results, saturates: Some(false) };
        Ok(self.program.intrinsics.assembly(&text, &constraints, &outputs, call))
    }
}
