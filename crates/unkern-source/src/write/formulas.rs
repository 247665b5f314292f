//! The helpers into which the passes have moved code that resembles a function.

use unkern_ir::{Function, Value};

use super::ctype::{CType, Scalar};
use super::{Writer, with_writer};
use crate::tree::Expr;
use crate::unit::Declaration;

impl Writer<'_> {
    pub(super) fn formula_type(&self, value: Value) -> CType {
        CType::Scalar(Scalar::of(self.function.ty(value), false))
    }

    pub(super) fn formula_call(&mut self, args: &[Value]) -> Option<(Expr, CType)> {
        let formula = self.module.function(self.callee(args[0])?).filter(|it| it.is_formula())?;
        let is_plain = |&ty: &unkern_ir::Type| {
            !ty.is_vector() && ty.space().is_none() && self.is_printable(ty)
        };
        let has_name = super::helpers::is_helper(&formula.name, self.dialect)
            && formula.name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_');
        (has_name && formula.types(formula.params()).iter().chain(&formula.returns).all(is_plain))
            .then_some(())?;
        if !self.declarations.iter().any(|known| known.name == formula.name) {
            let (declarations, gaps) =
                with_writer(self.module, formula, None, |it| it.formula(formula));
            declarations.into_iter().for_each(|it| self.declare(&it.name, || it.text));
            gaps.iter().for_each(|gap| self.gap(gap));
        }
        let operands: Vec<Expr> =
            args[1..].iter().map(|&it| self.passed(it, self.formula_type(it))).collect();
        Some((
            Expr::call(&formula.name, operands),
            CType::Scalar(Scalar::of(formula.returns[0], false)),
        ))
    }

    /// The definition, after all that it needs, and its gaps.
    fn formula(mut self, formula: &Function) -> (Vec<Declaration>, Vec<String>) {
        let mut parameters = Vec::new();
        for (index, &param) in formula.params().iter().enumerate() {
            let (name, ty) =
                (self.names.claim(["x", "y", "z", "w"][index % 4]), self.formula_type(param));
            parameters.push(self.declarator(ty, &name));
            self.named[param] = Some((Expr::text(name), ty));
        }
        self.survey();
        let (body, returned) = (self.body().0, Scalar::of(formula.returns[0], false));
        let text = format!(
            "static {returned} {}({})\n{{\n{body}}}\n",
            formula.name,
            parameters.join(", ")
        );
        self.declare(&formula.name, || text);
        (self.declarations, self.gaps)
    }
}
