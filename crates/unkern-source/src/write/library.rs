//! Calls of the language's library: the `builtin` op, and the ops on blocks of memory.

use unkern_ir::{Builtin, Flavour, Keyword, Op, Space, Type, Value};

use super::ctype::{CType, INT, Pointee, Pointer, Scalar, UCHAR, ULONG};
use super::{Dialect, Writer, data, literal};
use crate::tree::Expr;

impl Writer<'_> {
    /// A function on floats that OpenCL C and C's `math.h` both have.
    pub(super) fn math(&mut self, name: &str, ty: Type, operands: impl Into<Vec<Expr>>) -> Expr {
        match self.dialect {
            Dialect::OpenCl => Expr::call(name, operands),
            Dialect::C => self.math_in_c(name, ty, operands.into()),
        }
    }

    pub(super) fn builtin_call(
        &mut self,
        function: Builtin,
        flavour: Flavour,
        args: &[Value],
        ty: Type,
    ) -> Option<(Expr, CType)> {
        let (first, is_signed) = (self.function.ty(args[0]), flavour == Flavour::Signed);
        let operand = |(index, &arg): (usize, &Value)| match self.function.ty(arg) {
            own if own.is_float() => self.expr(arg).0,
            own => self.exactly(arg, Scalar::of(own, is_signed || (index > 0 && first.is_float()))),
        };
        let operands: Vec<Expr> = args.iter().enumerate().map(operand).collect();
        let own = Scalar::of(ty, first.is_float() || (is_signed && function != Builtin::AbsDiff));
        let (name, real) = (function.name(), Scalar::Float(first.element_bits().max(32)));
        let call = match (function, flavour) {
            _ if ty.element() == Type::F16
                && (ty.is_vector() || first.is_int() || function == Builtin::Nextafter) =>
            {
                return None;
            }
            _ if self.dialect == Dialect::C => self.builtin_in_c(function, first, operands)?,
            (Builtin::GammaSign | Builtin::QuotientBits, _) => {
                self.helper(&format!("{name}_T"), real, operands)
            }
            _ if let Some(rounding) = name.strip_prefix("convert_") => {
                Expr::call(&format!("convert_{own}_{rounding}"), operands)
            }
            (Builtin::Recip | Builtin::Divide, Flavour::Plain) => return None,
            (_, Flavour::Plain | Flavour::Signed) => Expr::call(name, operands),
            _ => Expr::call(&format!("{}_{name}", flavour.name()), operands),
        };
        Some(match ty {
            Type::F16 => {
                (self.rounded_to_half(call, real, unkern_ir::Rounding::Nearest), CType::Scalar(own))
            }
            _ if ty.is_vector() => (call, CType::Vector(own, ty.lanes() as u32)),
            _ => (call, CType::Scalar(own)),
        })
    }

    /// OpenCL C has no `memmove` or `memset`, so these call a function for their address spaces.
    pub(super) fn on_block(&mut self, op: Op, args: &[Value]) -> Option<Expr> {
        if self.dialect == Dialect::C {
            return self.on_block_in_c(op, args);
        }
        let element = match op {
            Op::GroupCopy { element_bytes: bytes @ ..=8 } => {
                Pointee::Scalar(Scalar::Unsigned(8 * bytes))
            }
            Op::GroupCopy { element_bytes } => Pointee::Vector(ULONG, element_bytes / 8),
            _ => Pointee::Scalar(UCHAR),
        };
        let (mut operands, mut parameters, mut spaces) = (Vec::new(), Vec::new(), Vec::new());
        for (&arg, name) in args.iter().zip(["to", "from", "count", "stride"]) {
            let ty = match self.function.ty(arg).space() {
                Some(space) => CType::Pointer(Pointer {
                    is_const: name == "from",
                    ..Pointer::plain(space, element)
                }),
                None => CType::Scalar(Scalar::of(self.function.ty(arg), false)),
            };
            operands.push(self.passed(arg, ty));
            parameters.push(self.declarator(ty, name));
            spaces.extend(self.function.ty(arg).space().map(Space::name));
        }
        const EACH: &str = "for (ulong i = 0; i < count; i++)";
        let (stem, body) = match op {
            Op::FillMemory { .. } => ("fill".to_owned(), format!("{EACH}\n        to[i] = from;")),
            Op::CopyMemory { .. } if spaces[0] != spaces[1] => ("copy".to_owned(), format!("{EACH}\n        to[i] = from[i];")),
            Op::CopyMemory { .. } => {
                ("copy".to_owned(), format!("{EACH} {{\n        ulong at = to < from ? i : count - 1 - i;\n        to[at] = from[at];\n    }}"))
            }
            _ => (
                format!("share_{}", self.pointee_name(element)),
                "event_t done = async_work_group_strided_copy(to, from, count, stride, 0);\n    wait_group_events(1, &done);".to_owned(),
            ),
        };
        let name = format!("memory_{stem}_{}", spaces.join("_"));
        self.declare(&name, || {
            format!("static void {name}({})\n{{\n    {body}\n}}\n", parameters.join(", "))
        });
        Some(Expr::Call(name, operands))
    }

    /// A value as an argument for a parameter of this type.
    pub(super) fn passed(&mut self, value: Value, ty: CType) -> Expr {
        match ty {
            CType::Scalar(to) if !to.is_float() => self.convertible(value, to),
            _ => {
                let own = self.expr(value);
                self.assignable(own, ty)
            }
        }
    }

    /// A kernel's call of `printf`, which is the only function that it can leave to others.
    pub(super) fn kernel_call(&mut self, args: &[Value]) -> Option<(Expr, CType)> {
        let (function, module) = (self.function, self.module);
        let text = |value: Value| {
            let (Op::GlobalAddress { name }, _) = function.producer(value)? else { return None };
            let global =
                module.global(function.symbol(name)).filter(|it| it.space == Space::Constant)?;
            Some(Expr::Text(literal::string(data::text_of(global)?)))
        };
        let format = text(*args.get(1)?).filter(|_| self.callee(args[0]) == Some("printf"))?;
        let operand = |&arg: &Value| match function.ty(arg) {
            ty if ty.is_int() && !ty.is_vector() => self.exactly(arg, Scalar::of(ty, true)),
            _ => text(arg).unwrap_or_else(|| self.expr(arg).0),
        };
        let operands: Vec<Expr> =
            [format].into_iter().chain(args[2..].iter().map(operand)).collect();
        Some((Expr::call("printf", operands), CType::Scalar(INT)))
    }
}
