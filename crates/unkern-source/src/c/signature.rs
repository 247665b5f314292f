//! The types of a function's parameters and results, and of the pointers that it gets from elsewhere.

use unkern_ir::{Exit, Function, Linkage, Op, Space, Type, Value};

use super::C;
use super::intrinsics::Intrinsic;
use crate::lower::{Accesses, Lowering, sign_votes, stored_type};
use crate::tree::{
    BYTES, CType, Expr, INT, Name, Parameter, Pointee, Pointer, Scalar, UCHAR, UINT, VOID,
    VOID_POINTER,
};

#[derive(Default)]
pub struct Signature {
    pub parameters: Vec<CType>,
    pub returns: Vec<CType>,
    pub is_variadic: bool,
}

/// The type for a value of which nothing more is known.
pub fn plain_type(ty: Type) -> CType {
    match ty.space() {
        Some(space) => Pointer::plain(space, Pointee::Void).into(),
        None => Scalar::of(ty, ty.bits() == 32).into(),
    }
}

/// What a pointer points to, if it is mostly accessed as this type.
pub fn pointee_for(accessed: Type, is_aligned: bool) -> Pointee {
    match if accessed == Type::I32 { INT } else { stored_type(accessed) } {
        _ if accessed.space().is_some() => Pointee::Address,
        scalar if is_aligned || scalar == UCHAR => Pointee::Scalar(scalar),
        scalar => Pointee::Loose(scalar),
    }
}

impl Signature {
    pub fn of(function: &Function, accesses: &Accesses) -> Self {
        let (votes, is_main) =
            (sign_votes(function, |value| value, |_| false), function.name == "main");
        let parameter = |&param: &Value| match function.ty(param) {
            ty if is_main => plain_type(ty),
            ty if ty.is_int() && votes[param] != 0 => Scalar::of(ty, votes[param] > 0).into(),
            ty if let Some((space, accessed)) = ty.space().zip(accesses.commonest(param)) => {
                Pointer::plain(space, pointee_for(accessed, function.is_aligned)).into()
            }
            ty => plain_type(ty),
        };
        let given = function.blocks.values().filter_map(|it| match &it.exit {
            Exit::Return(values) => function.producer(*values.first()?),
            _ => None,
        });
        let is_unsigned =
            given.map(|it| matches!(it.0, Op::Lshr | Op::Udiv | Op::Urem)).reduce(|a, b| a && b);
        let returns = match function.returns[..] {
            [Type::I32] if is_unsigned == Some(true) && !is_main => vec![UINT.into()],
            _ => function.returns.iter().map(|&ty| plain_type(ty)).collect(),
        };
        Self {
            parameters: function.params().iter().map(parameter).collect(),
            returns,
            is_variadic: function.is_variadic,
        }
    }
}

impl<'a> Lowering<'a, C> {
    /// Names the parameters. Gives them, and the type that the function returns.
    pub(super) fn bind_signature(&mut self, signature: &'a Signature) -> (Vec<Parameter>, CType) {
        let (function, mut parameters) = (self.function, Vec::new());
        for (index, (&value, &ty)) in
            function.params().iter().zip(&signature.parameters).enumerate()
        {
            let name = match function.linkage {
                Linkage::Imported => Name::default(),
                _ => self.parameter_name(function.name_of(value), index),
            };
            let is_strings =
                function.name == "main" && function.ty(value).space() == Some(Space::Generic);
            let expr = Expr::Parameter(name.clone());
            self.bind_parameter(
                value,
                (if is_strings { expr.cast(VOID_POINTER) } else { expr }, ty),
            );
            self.declare_type(ty);
            parameters.push(Parameter::new(name, if is_strings { CType::Strings } else { ty }));
        }
        let returned = self.returned_type(&signature.returns);
        let record =
            if let CType::Stored(Pointee::Intrinsic(id)) = returned { Some(id) } else { None };
        self.returns = (&signature.returns, record);
        (parameters, returned)
    }

    /// Several results are the members of a struct.
    pub(super) fn returned_type(&mut self, returns: &[CType]) -> CType {
        match returns {
            [] => VOID,
            &[only] => only,
            _ => CType::Stored(Pointee::Intrinsic(
                self.declare_results(Intrinsic::Results(returns.to_vec()), returns),
            )),
        }
    }

    /// Gives each pointer that is not made from another the type that it is most often accessed as.
    pub(super) fn infer_roots(&mut self) {
        let (function, accesses) = (self.function, Accesses::of(self.function, self.cfg));
        self.declare_frames(&accesses);
        for &(root, op, space) in
            accesses.roots.iter().filter(|it| !self.objects.contains_key(&it.0))
        {
            let is_declared = self.is_fixed_local(root);
            self.pointers[root] = match (op, accesses.commonest(root)) {
                (Op::GlobalAddress { name }, _) => {
                    self.context.address_of_global(function.symbol(name)).map(|it| it.1)
                }
                (_, Some(ty)) => {
                    Some(Pointer::plain(space, pointee_for(ty, is_declared || function.is_aligned)))
                }
                (_, None) => {
                    Some(Pointer::plain(space, if is_declared { BYTES } else { Pointee::Void }))
                }
            };
        }
    }
}
