//! Calls of functions, of inline assembly, and of OpenCL's built-ins.

use unkern_ir::{Build, Emit, Op, Type, Value, opencl};

use super::{Lowerer, Scalars};
use crate::link::Item;
use crate::syntax::types::{Ty, TypeKind};
use crate::syntax::{Instruction, Operand, Parsed, Typed, symbol_text};

/// Promoted variables would not keep their values when one of these returns again.
const RETURN_TWICE: [&str; 6] =
    ["setjmp", "_setjmp", "sigsetjmp", "__sigsetjmp", "vfork", "getcontext"];

impl<'a> Lowerer<'a, '_> {
    pub fn call(&mut self, it: &'a Instruction<'a>) -> Parsed<Scalars> {
        let (Some(ty), [callee, arguments @ ..]) = (&it.ty, &it.operands[..]) else {
            return Err(self.malformed("call"));
        };
        let (returns, fixed) = match &ty.kind {
            TypeKind::Function { returns, parameters, is_variadic } => {
                (returns, is_variadic.then_some(*parameters))
            }
            _ => (ty, None),
        };
        let (results, mut is_imported) = (self.types(returns)?, false);
        match callee.operand {
            Operand::Assembly(text, constraints) => {
                return self.assembly((text, constraints), arguments, returns);
            }
            Operand::Symbol(name) if let Some(name) = name.strip_prefix("llvm.") => {
                return self.intrinsic(name, arguments, &results);
            }
            Operand::Symbol(name)
                if let Some(Item::Function(function)) =
                    self.linked.find(self.file, name).map(|it| it.item) =>
            {
                is_imported = function.blocks.is_empty();
                if is_imported
                    && self.target.is_device()
                    && (name.starts_with("_Z") || name == opencl::images::SAMPLER_INITIALIZER)
                    && let Some(made) = self.builtin(name, arguments, returns)?
                {
                    return Ok(made);
                }
                if is_imported && let Some(made) = self.device_library(name, arguments, &results)? {
                    return Ok(made);
                }
                if is_imported && RETURN_TWICE.contains(&name) {
                    self.code.function().add_gap(format!("`{name}` returns twice"));
                }
            }
            _ => {}
        }
        if self.saturates != Some(false) {
            self.code.function().add_gap("a change of the mode lasts across a call");
        }
        let address = self.scalar(callee)?;
        let address = self.code_address(address);
        let (mut passed, mut fixed_scalars) = (Vec::new(), 0);
        for (index, argument) in arguments.iter().enumerate() {
            let is_extra = fixed.is_some_and(|fixed| index >= fixed);
            passed.extend(if is_extra || is_imported {
                self.foreign_argument(argument, is_extra)?
            } else {
                self.exact_scalars(argument)?
            });
            fixed_scalars = if is_extra { fixed_scalars } else { passed.len() as u32 };
        }
        let returned = match fixed {
            Some(_) => self.code.call_variadic(&results, fixed_scalars, address, &passed),
            None => self.code.call(&results, address, &passed),
        };
        Ok(returned.into_iter().collect())
    }

    /// The number that `call` takes for a pointer to a function.
    fn code_address(&mut self, pointer: Value) -> Value {
        let function = self.code.function();
        let mut source = pointer;
        while let Some((Op::IntToPtr | Op::Trunc, args)) = function.producer(source) {
            source = args[0];
        }
        match function.producer(source) {
            Some((Op::FunctionAddress { .. }, _)) => source,
            _ => self.code.resized(pointer, Type::I64, false),
        }
    }

    /// Whether a function that is defined elsewhere expects the sign of this small integer in a whole `int`.
    pub fn is_widened(&self, argument: &Typed) -> bool {
        argument.is_sign_extended
            && matches!(argument.ty.kind, TypeKind::Integer(8 | 16))
            && self.target.pointer(0).bits() >= 32
    }

    /// An argument that no parameter of a defined function takes, so that the target's rules apply.
    fn foreign_argument(&mut self, argument: &'a Typed<'a>, is_extra: bool) -> Parsed<Scalars> {
        let scalars = self.scalars(argument)?;
        if argument.is_result && self.target.treats_result_apart() {
            self.code
                .function()
                .add_gap("it takes a struct from a function that the module does not define");
        }
        let first = scalars.first().map(|&it| self.code.type_of(it));
        let passed = match (&argument.by_value, &argument.ty.kind, first) {
            (Some(copied), _, Some(_)) => {
                self.code.by_value(copied.size as u32, copied.align, scalars[0])
            }
            _ if self.is_widened(argument) => self.code.sext(Type::I32, scalars[0]),
            (_, TypeKind::Vector(2.., _), Some(element)) if self.target.is_device() => {
                self.code.vector(element.with_lanes(scalars.len() as u16), &scalars)
            }
            // A pair of floats travels in one register.
            (_, TypeKind::Vector(2, _), Some(Type::F32)) if is_extra => {
                return self.regroup(&scalars, &[Type::F64]);
            }
            (_, TypeKind::Vector(..), _) => {
                self.code
                    .function()
                    .add_gap("it passes a vector to a function that the module does not define");
                return Ok(scalars);
            }
            _ => return Ok(scalars),
        };
        Ok(Scalars::from_slice(&[passed]))
    }

    /// Assembly that is only a barrier to the compiler, or a pause, does nothing.
    fn assembly(
        &mut self,
        (text, constraints): (&str, &str),
        arguments: &'a [Typed<'a>],
        returns: &Ty,
    ) -> Parsed<Scalars> {
        let (text, results) = (symbol_text(text), &self.types(returns)?[..]);
        if results.is_empty()
            && text.split([';', '\n']).all(|line| matches!(line.trim(), "" | "nop" | "pause"))
        {
            return Ok(Scalars::new());
        }
        if let Some(made) = self.amd_assembly(&text, constraints, arguments, returns)? {
            return Ok(made);
        }
        let inputs = self.all_scalars(arguments)?;
        Ok(self.code.unknown(&format!("asm {text}"), &inputs, results))
    }

    fn builtin(
        &mut self,
        symbol: &str,
        arguments: &'a [Typed<'a>],
        returns: &Ty,
    ) -> Parsed<Option<Scalars>> {
        let operands = arguments.iter().map(|it| self.scalars(it)).collect::<Parsed<Vec<_>>>()?;
        let types = self.types(returns)?;
        let made = opencl::call_mangled(&mut self.code, symbol, &operands, &types);
        // Source can declare other functions, but has no word for a level or a sample of an image.
        let unknown = || self.code.unknown(symbol, &operands.concat(), &types);
        Ok(made.map(Scalars::from_vec).or_else(|| symbol.contains("ocl_image").then(unknown)))
    }
}
