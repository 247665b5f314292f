//! Vectors: HIP's structs such as `float4` where they serve, and else clang's own, such as `floatx16`.
//!
//! HIP has no struct for halves or for more than four elements, and its `float3` is smaller than
//! OpenCL's. The matrix built-ins take only clang's vectors, so a kernel with those has no others.

use unkern_ir::{Builtin, InstData, Keyword, Module, Op, Space, Type, Value};

use super::Hip;
use super::intrinsics::Intrinsic;
use crate::backend::Token;
use crate::lower::{Lowering, Typed, element};
use crate::source::ItemKind;
use crate::tree::BinaryOp::{Minus, Plus, Times};
use crate::tree::{
    CType, Callee, Expr, HALF, Math, Parameter, Pointee, Scalar, Statement, literal,
};

pub fn needs_native(module: &Module) -> bool {
    module.functions.iter().any(|function| {
        let mut insts = function.placed().map(|(_, inst)| &function.insts[inst]);
        // Only clang's vectors may be read through another type.
        let is_in_tile = |data: &InstData| {
            let types = || data.args.iter().chain(&data.results).map(|&it| function.ty(it));
            matches!(data.op, Op::Load { .. } | Op::Store { .. })
                && types().any(|it| it.space() == Some(Space::Private))
                && types().any(Type::is_vector)
        };
        // HIP's structs cannot be volatile.
        let mut parameters = function.kernel.iter().flat_map(|it| &it.parameters);
        insts.any(|data| {
            data.op.is_matrix_product()
                || data.op == Op::ExtractAt
                || is_in_tile(data)
                || matches!(
                    data.op,
                    Op::TransposeLanes { .. } | Op::StochasticCodes { count: 2.., .. }
                )
        }) || parameters
            .any(|it| it.is_volatile && it.builtin_type().is_some_and(|it| it.0.is_vector()))
    })
}

/// An element of a vector, or for one lane the scalar itself.
pub fn part(whole: &Expr, index: u32, lanes: u32) -> Expr {
    if lanes == 1 { whole.clone() } else { whole.clone().member(element(index, lanes)) }
}

/// A vector from its elements, or for one lane a scalar.
pub fn build(element: Scalar, lanes: u32, mut part: impl FnMut(u32) -> Expr) -> Expr {
    match lanes {
        1 => part(0),
        _ => Expr::call(Callee::Vector(element, lanes), Vec::from_iter((0..lanes).map(part))),
    }
}

impl Hip {
    pub(super) fn is_native(&self, element: Scalar, lanes: u32) -> bool {
        self.has_native_vectors || element == HALF || !matches!(lanes, 2 | 4)
    }

    pub(super) fn vector_name(&self, element: Scalar, lanes: u32) -> String {
        if !self.is_native(element, lanes) {
            return format!("{element}{lanes}");
        }
        self.native_vectors.borrow_mut().insert((element, lanes));
        format!("{element}x{lanes}")
    }
}

impl Lowering<'_, Hip> {
    pub(super) fn declare_vectors(&mut self) {
        for (element, lanes) in self.symbols.backend.native_vectors.take() {
            let name = self.symbols.backend.vector_name(element, lanes);
            self.declare(ItemKind::Pragma, &*name, |out| {
                out.push("typedef ");
                out.token(Token::Scalar(element));
                writeln!(out, " {name} __attribute__((ext_vector_type({lanes})));");
            });
        }
    }

    pub(super) fn type_name(&self, ty: CType) -> String {
        self.symbols.print(|out| out.ty(ty)).string
    }

    /// Calls a function that returns one expression. `value` gets the parameters, which all have type `ty`.
    fn formula(
        &mut self,
        stem: &str,
        [returned, ty]: [CType; 2],
        operands: Vec<Expr>,
        value: impl FnOnce(&mut Self, &[Expr]) -> Expr,
    ) -> Expr {
        let names = ["a", "b", "c"].into_iter().take(operands.len());
        let parameters = Vec::from_iter(names.map(|name| Parameter::new(name, ty)));
        let read = Vec::from_iter(parameters.iter().map(|it| Expr::Parameter(it.name.clone())));
        let body = [Statement::Return(Some(value(self, &read)), Default::default())];
        let function = Intrinsic::named(format!("{stem}_{}", self.type_name(ty)));
        let id = self.declared(function, |out, id| {
            out.token(Token::Static);
            out.push(" ");
            out.type_before_name(returned);
            out.intrinsic(id);
            out.parameters(&parameters, false, "", None);
            out.body(&[], &body);
        });
        Expr::call(Callee::Intrinsic(id), operands)
    }

    pub(super) fn lanewise_math(&mut self, function: Math, ty: Type, operands: Vec<Expr>) -> Expr {
        let (element, lanes) = (Scalar::of(ty, false), ty.lanes() as u32);
        self.formula(
            function.stem(),
            [CType::Vector(element, lanes); 2],
            operands,
            |cx, vectors| {
                build(element, lanes, |index| {
                    cx.math_call(
                        function,
                        ty,
                        vectors.iter().map(|it| part(it, index, lanes)).collect(),
                    )
                })
            },
        )
    }

    pub(super) fn geometric(&mut self, function: Builtin, ty: Type, operands: Vec<Expr>) -> Expr {
        if function == Builtin::Normalize {
            return self.normalized(ty, operands);
        }
        let (element, lanes) = (Scalar::of(ty, false).computed(), ty.lanes() as u32);
        let whole = CType::with_lanes(element, ty.lanes());
        let returned = if function == Builtin::Cross { whole } else { element.into() };
        self.formula(function.name(), [returned, whole], operands, |cx, vectors| {
            let pair = |operator, [i, j]: [u32; 2]| {
                Expr::binary(operator, part(&vectors[0], i, lanes), part(&vectors[1], j, lanes))
            };
            let side = |at| match function {
                Builtin::Length => part(&vectors[0], at, lanes),
                _ => pair(Minus, [at; 2]),
            };
            match function {
                Builtin::Cross => build(element, lanes, |at| match [(at + 1) % 3, (at + 2) % 3] {
                    _ if at == 3 => literal::decimal(0),
                    [i, j] => Expr::binary(Minus, pair(Times, [i, j]), pair(Times, [j, i])),
                }),
                Builtin::Dot => (1..lanes).fold(pair(Times, [0; 2]), |sum, at| {
                    Expr::binary(Plus, sum, pair(Times, [at; 2]))
                }),
                _ if lanes == 1 => cx.math_call(Math::Fabs, ty, vec![side(0)]),
                _ => (1..lanes).fold(side(0), |length, at| {
                    cx.math_call(Math::Library(Builtin::Hypot), ty, vec![length, side(at)])
                }),
            }
        })
    }

    fn normalized(&mut self, ty: Type, operands: Vec<Expr>) -> Expr {
        let element = Scalar::of(ty, false).computed();
        let name = self.type_name(CType::with_lanes(element, ty.lanes()));
        self.geometric(Builtin::Length, ty, operands.clone());
        let id = self.declared(Intrinsic::named(format!("normalize_{name}")), |out, _| {
            writeln!(
                out,
                "// Scales first, so that the length neither overflows nor is denormal.
static __device__ {name} normalize_{name}({name} a)
{{
    a = a * ({element})(length_{name}(a) > 1 ? 0.25 : 0x1p64);
    return length_{name}(a) == 0 ? a : a / length_{name}(a);
}}"
            );
        });
        Expr::call(Callee::Intrinsic(id), operands)
    }

    /// The type of the elements that a vector has at a pointer which is not to such vectors.
    fn row_element(&mut self, address: Value, ty: Type) -> Option<Scalar> {
        let pointer = self.address(address).1;
        let is_signed = matches!(pointer.pointee, Pointee::Scalar(it) if it.is_signed());
        Some(Scalar::of(ty, is_signed)).filter(|&it| it != HALF && !pointer.is_volatile)
    }

    /// A load of a vector that may have any alignment, and overlap any type.
    pub(super) fn row_load(&mut self, address: Value, ty: Type) -> Option<Typed> {
        let vector = CType::with_lanes(self.row_element(address, ty)?, ty.lanes());
        let (name, from) = (self.type_name(vector), Self::as_void(self.address(address), true));
        let id = self.declared(Intrinsic::named(format!("load_{name}")), |out, _| {
            writeln!(
                out,
                "static __device__ {name} load_{name}(const void *from)\n{{\n    {name} value;\n    \
                 __builtin_memcpy(&value, from, {});\n    return value;\n}}",
                ty.bytes()
            );
        });
        Some((Expr::call(Callee::Intrinsic(id), [from]), vector))
    }

    pub(super) fn vector_store(&mut self, address: Value, value: Value) -> Option<Statement> {
        let ty = self.function.ty(value);
        if !self.address(address).1.is_const
            && let Some((place, element)) = self.vector_place(address, ty)
        {
            return Some(Statement::assign(place, self.vector_of(value, element)));
        }
        let element = self.row_element(address, ty)?;
        let name = self.type_name(CType::with_lanes(element, ty.lanes()));
        let operands =
            [Self::as_void(self.address(address), false), self.vector_of(value, element)];
        let id = self.declared(Intrinsic::named(format!("store_{name}")), |out, _| {
            writeln!(
                out,
                "static __device__ void store_{name}(void *to, {name} value)\n{{\n    \
                 __builtin_memcpy(to, &value, {});\n}}",
                ty.bytes()
            );
        });
        Some(Statement::evaluate(Expr::call(Callee::Intrinsic(id), operands)))
    }
}
