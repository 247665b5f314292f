//! What C takes from its library or its compiler, where OpenCL C has a built-in function.
//!
//! The output declares each library function itself, as a header could clash with the program's names.

use unkern_ir::{AtomicOp, Builtin, Flavour, Linkage, Op, Type, Value};

use super::C;
use super::intrinsics::{Intrinsic, Standard, Word};
use crate::lower::{Lowering, Typed};
use crate::print::{UNWRAPPED, plain_update};
use crate::tree::{
    CType, Callee, Expr, INT, Math, Parameter, Pointee, Pointer, Scalar, UCHAR, ULONG, VOID_POINTER,
};

/// Whether `math.h` has a function under the same name.
pub fn is_in_math_h(function: Builtin) -> bool {
    use Builtin::*;
    let is_trigonometric = matches!(
        function,
        Acos | Acosh | Asin | Asinh | Atan | Atan2 | Atanh | Cos | Cosh | Sin | Sinh | Tan | Tanh
    );
    is_trigonometric
        || matches!(
            function,
            Cbrt | Exp
                | Exp2
                | Exp10
                | Expm1
                | Hypot
                | Log
                | Log2
                | Log10
                | Log1p
                | Logb
                | Pow
                | Sqrt
        )
        || matches!(
            function,
            Erf | Erfc | Lgamma | Tgamma | Fdim | Fmod | Nextafter | Remainder | Round
        )
}

impl Lowering<'_, C> {
    /// `types` are those of its result and its parameters.
    fn standard_call(&mut self, function: Standard, types: &[CType], operands: Vec<Expr>) -> Expr {
        let (plain, built_in) = (Intrinsic::Library(function), Intrinsic::BuiltIn(function));
        if let Some(known) =
            [&plain, &built_in].into_iter().find(|&it| self.symbols.intrinsics.contains(it))
        {
            return self.intrinsic(known.clone(), operands);
        }
        let name = function.to_string();
        // Compilers never call these two.
        let is_called = match function {
            Standard::Math(it) | Standard::FloatMath(it) => {
                ![Math::Fabs, Math::Copysign].contains(&it)
            }
            _ => true,
        };
        if is_called && self.function.name == name && self.function.linkage != Linkage::Internal {
            self.gap(format!("an op in it becomes a call of `{name}`, which is itself"));
        }
        if self.names.take(&name).is_none() {
            return self.intrinsic(built_in, operands);
        }
        let id = self.declared(plain, |out, id| {
            let parameters: Vec<_> = types[1..].iter().map(|&ty| Parameter::new("", ty)).collect();
            out.type_before_name(types[0]);
            out.intrinsic(id);
            out.parameters(&parameters, false, ";\n", Some(UNWRAPPED));
        });
        Expr::call(Callee::Intrinsic(id), operands)
    }

    pub(super) fn math_call(
        &mut self,
        function: Math,
        ty: Type,
        operands: Vec<Expr>,
    ) -> Option<Expr> {
        let mut types = vec![CType::from(Scalar::of(ty, false)); 1 + operands.len()];
        match function {
            Math::IsNan
            | Math::IsInf
            | Math::IsFinite
            | Math::IsUnordered
            | Math::IsLessGreater => {
                return Some(
                    self.intrinsic(Intrinsic::BuiltIn(Standard::Math(function)), operands),
                );
            }
            Math::Library(Builtin::Pown) => {
                return Some(self.intrinsic(
                    if ty == Type::F64 { Word::PowiDouble } else { Word::PowiFloat },
                    operands,
                ));
            }
            Math::Library(other) if !is_in_math_h(other) => return None,
            Math::Ldexp => types[2] = INT.into(),
            _ => {}
        }
        let function =
            if ty == Type::F64 { Standard::Math(function) } else { Standard::FloatMath(function) };
        Some(self.standard_call(function, &types, operands))
    }

    pub(super) fn builtin_call(
        &mut self,
        function: Builtin,
        flavour: Flavour,
        args: &[Value],
        ty: Type,
    ) -> Option<Typed> {
        let first = self.function.ty(args[0]);
        self.builtin((function, flavour), args, ty, |cx, operands, _| {
            cx.math_call(Math::Library(function), first, operands)
        })
    }

    /// `memmove` or `memset`.
    pub(super) fn block_call(&mut self, op: Op, args: &[Value]) -> Expr {
        let (to, from) = (VOID_POINTER.into(), Pointer { is_const: true, ..VOID_POINTER }.into());
        let (function, passed, declared) = match op {
            Op::CopyMemory { .. } => (Standard::Memmove, from, from),
            _ => (Standard::Memset, UCHAR.into(), INT.into()),
        };
        let operands = args
            .iter()
            .zip([to, passed, ULONG.into()])
            .map(|(&arg, ty)| self.passed(arg, ty))
            .collect();
        self.standard_call(function, &[to, to, declared, CType::Size], operands)
    }

    pub(super) fn atomic(&mut self, op: Op, args: &[Value]) -> Option<Typed> {
        use AtomicOp::*;
        let (ty, from) = (self.function.ty(args[1]), self.address(args[0]));
        let own = Scalar::of(ty, matches!(op, Op::Atomic { operation: Smin | Smax }));
        let to = Pointer::plain(from.1.space, Pointee::Scalar(own));
        let mut operands = vec![self.recast(from, to), self.passed(args[1], own.into())];
        let id = match op {
            _ if ty == Type::F16 => return None,
            Op::Atomic { operation: operation @ (Exchange | Add | Sub | And | Or | Xor) } => {
                operands.push(Expr::Intrinsic(self.intern(Word::Sequential)));
                self.intern(if operation == Exchange {
                    Word::Exchange.into()
                } else {
                    Intrinsic::Fetch(operation)
                })
            }
            Op::Atomic { operation } => {
                let new = match operation {
                    Smin | Umin => "value < old ? value : old",
                    Smax | Umax => "value > old ? value : old",
                    Fmin => "value < old || old != old ? value : old",
                    Fmax => "value > old || old != old ? value : old",
                    SubClamp => "old >= value ? old - value : 0",
                    other => plain_update(other)?,
                };
                let (function, ty) = (Intrinsic::UpdateLoop(operation, own), own.standard_name());
                self.declared(function.clone(), |out, _| {
                    writeln!(
                        out,
                        "static {ty} {function}({ty} *place, {ty} value)\n{{\n    {ty} old = *place, next;\n    do\n        next = {new};\n    \
                         while (!__atomic_compare_exchange(place, &old, &next, true, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST));\n    return old;\n}}"
                    )
                })
            }
            _ => {
                operands.push(self.passed(args[2], own.into()));
                self.intern(Word::CompareSwap)
            }
        };
        Some((Expr::call(Callee::Intrinsic(id), operands), own.into()))
    }
}
