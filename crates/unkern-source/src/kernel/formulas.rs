//! The functions into which the passes have moved code that resembles a library function.

use unkern_ir::{Function, Type, Value};

use super::{KernelBackend, KernelContext};
use crate::lower::{Analyses, Lowering, Number};
use crate::names::{is_formula_name, is_identifier_letter};
use crate::print::UNWRAPPED;
use crate::source::ItemKind;
use crate::tree::{CType, Callee, Expr, Parameter, Scalar};

fn formula_type(ty: Type) -> CType {
    Scalar::of(ty, false).into()
}

impl<B: KernelBackend> Lowering<'_, B> {
    pub(super) fn formula_call(&mut self, args: &[Value]) -> Option<Number> {
        let name = self
            .callee(args[0])
            .filter(|it| is_formula_name(it) && it.chars().all(is_identifier_letter))?;
        let formula = self.module.function(name)?;
        if !self.declarations.contains(name) {
            let is_plain =
                |&ty: &Type| !ty.is_vector() && ty.space().is_none() && B::has_type(formula, ty);
            let types = formula.types(formula.params());
            (formula.is_formula() && types.iter().chain(&formula.returns).all(is_plain))
                .then(|| self.define_formula(formula))?;
        }
        let operands: Vec<Expr> = args[1..]
            .iter()
            .map(|&it| self.passed(it, formula_type(self.function.ty(it))))
            .collect();
        Some((
            Expr::call(Callee::Function(name.into()), operands),
            Scalar::of(formula.returns[0], false),
        ))
    }

    /// Declares it after all that it needs, and takes over its gaps.
    fn define_formula(&mut self, formula: &Function) {
        let (analyses, returns) = (Analyses::of(formula), [formula_type(formula.returns[0])]);
        let mut cx = Lowering::<B>::new(
            self.module,
            formula,
            &analyses,
            KernelContext::new(self.module, formula),
        );
        let mut parameters = Vec::new();
        for (&param, wanted) in formula.params().iter().zip(["x", "y", "z", "w"].iter().cycle()) {
            let (name, ty) = (cx.names.claim(wanted), formula_type(formula.ty(param)));
            cx.bind_parameter(param, (Expr::Parameter(name.clone()), ty));
            parameters.push(Parameter::new(name, ty));
        }
        cx.returns = (&returns, None);
        cx.infer_roots();
        let body = cx.body();
        cx.declare(ItemKind::Shared, &*formula.name, |out| {
            out.push("static ");
            out.type_before_name(returns[0]);
            out.reference(&formula.name);
            out.parameters(&parameters, false, "", Some(UNWRAPPED));
            out.body(&[], &body);
        });
        self.declarations.extend(cx.declarations.into_items());
        self.gaps.extend(cx.gaps);
    }
}
