//! What C takes from its library or its compiler, where OpenCL C has a built-in function.
//!
//! The output declares each library function itself, as a header could clash with the program's names.

use unkern_ir::{AtomicOp, Builtin, Keyword, Linkage, Op, Space, Type, Value};

use crate::tree::Expr;
use crate::write::Writer;
use crate::write::ctype::{CType, Pointee, Pointer, Scalar, UCHAR, ULONG};

/// The `builtin` functions that `math.h` has under the same name.
const MATH: &str = "acos acosh asin asinh atan atanh cbrt cos cosh erf erfc exp exp2 exp10 expm1 lgamma log log2 log10 \
    log1p logb round sin sinh sqrt tan tanh tgamma atan2 fdim fmod hypot nextafter pow remainder";

impl Writer<'_> {
    /// `signature` has `NAME` for the name.
    fn library_call(&mut self, name: &str, signature: &str, operands: Vec<Expr>) -> Expr {
        let is_own = self.function.name == name && self.function.linkage != Linkage::Internal;
        // Compilers never call these two.
        if is_own && !["fabs", "copysign"].iter().any(|it| name.starts_with(it)) {
            self.gap(&format!("an op in it becomes a call of `{name}`, which is itself"));
        }
        if !self.names.borrow_from_library(name) {
            return Expr::call(&format!("__builtin_{name}"), operands);
        }
        self.declare(name, || signature.replace("NAME", name) + ";\n");
        Expr::call(name, operands)
    }

    pub(in crate::write) fn math_in_c(
        &mut self,
        name: &str,
        ty: Type,
        operands: Vec<Expr>,
    ) -> Expr {
        let own = Scalar::of(ty, false).to_string();
        let parameters = if name == "ldexp" {
            format!("{own}, int")
        } else {
            vec![&*own; operands.len()].join(", ")
        };
        let name = format!("{name}{}", if ty == Type::F64 { "" } else { "f" });
        self.library_call(&name, &format!("{own} NAME({parameters})"), operands)
    }

    pub(in crate::write) fn builtin_in_c(
        &mut self,
        function: Builtin,
        ty: Type,
        operands: Vec<Expr>,
    ) -> Option<Expr> {
        if function == Builtin::Pown {
            return Some(Expr::call(
                if ty == Type::F64 { "__builtin_powi" } else { "__builtin_powif" },
                operands,
            ));
        }
        MATH.split_ascii_whitespace()
            .find(|&name| name == function.name())
            .map(|name| self.math_in_c(name, ty, operands))
    }

    pub(in crate::write) fn on_block_in_c(&mut self, op: Op, args: &[Value]) -> Option<Expr> {
        let place = Pointer::plain(Space::Generic, Pointee::Void);
        let (name, second, ty) = match op {
            Op::CopyMemory { .. } => {
                ("memmove", "const void *", CType::Pointer(Pointer { is_const: true, ..place }))
            }
            Op::FillMemory { .. } => ("memset", "int", CType::Scalar(UCHAR)),
            _ => return None,
        };
        let operands = args
            .iter()
            .zip([CType::Pointer(place), ty, CType::Scalar(ULONG)])
            .map(|(&arg, ty)| self.passed(arg, ty))
            .collect();
        Some(self.library_call(name, &format!("void *NAME(void *, {second}, size_t)"), operands))
    }

    pub(in crate::write) fn atomic_in_c(
        &mut self,
        op: Op,
        args: &[Value],
    ) -> Option<(Expr, Scalar)> {
        let (ty, from) = (self.function.ty(args[1]), self.address(args[0]));
        let operation = if let Op::Atomic { operation } = op { Some(operation) } else { None };
        let own = Scalar::of(ty, matches!(operation, Some(AtomicOp::Smin | AtomicOp::Smax)));
        let to = Pointer::plain(from.1.space, Pointee::Scalar(own));
        let mut operands = vec![self.recast(from, to), self.passed(args[1], CType::Scalar(own))];
        let new = match operation {
            _ if ty == Type::F16 => return None,
            None => {
                operands.push(self.passed(args[2], CType::Scalar(own)));
                return Some((Expr::call("__sync_val_compare_and_swap", operands), own));
            }
            Some(
                plain @ (AtomicOp::Exchange
                | AtomicOp::Add
                | AtomicOp::Sub
                | AtomicOp::And
                | AtomicOp::Or
                | AtomicOp::Xor),
            ) => {
                let name = if plain == AtomicOp::Exchange {
                    "exchange_n".to_owned()
                } else {
                    format!("fetch_{}", plain.name())
                };
                operands.push(Expr::text("__ATOMIC_SEQ_CST"));
                return Some((Expr::call(&format!("__atomic_{name}"), operands), own));
            }
            Some(AtomicOp::Smin | AtomicOp::Umin) => "value < old ? value : old",
            Some(AtomicOp::Smax | AtomicOp::Umax) => "value > old ? value : old",
            Some(AtomicOp::Fmin) => "value < old || old != old ? value : old",
            Some(AtomicOp::Fmax) => "value > old || old != old ? value : old",
            Some(AtomicOp::SubClamp) => "old >= value ? old - value : 0",
            Some(other) => crate::write::atomics::plain_update(other)?,
        };
        let name = format!("update_global_{}_{own}", operation?.name());
        let text = format!(
            "static {own} {name}({own} *place, {own} value)\n{{\n    {own} old = *place, next;\n    do\n        next = {new};\n    \
             while (!__atomic_compare_exchange(place, &old, &next, true, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST));\n    return old;\n}}\n"
        );
        let text = self.dialect.spell(&text).into_owned();
        self.declare(&name, || text);
        Some((Expr::Call(name, operands), own))
    }
}
