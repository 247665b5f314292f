//! The pragmas, types and functions that stand ahead of a kernel.
//!
//! The functions are in `helpers.cl`. There `T` is a type, `U` the unsigned type of its size, and
//! `R` a rounding suffix; `BITS`, `MANTISSA` and `LEAST_NORMAL` describe `T`.

use super::Writer;
use super::ctype::Scalar;
use crate::tree::Expr;
use crate::unit::Declaration;

fn templates() -> impl Iterator<Item = (&'static str, &'static str)> {
    include_str!("helpers.cl").split("//: ").filter_map(|entry| entry.split_once('\n'))
}

pub(super) fn is_helper(name: &str) -> bool {
    let matches = |(template, _): (&str, &str)| {
        template.split_once("_T").map_or(name == template, |(stem, _)| {
            name.strip_prefix(stem).is_some_and(|rest| {
                ["_u", "_float", "_double"].iter().any(|ty| rest.starts_with(ty))
            })
        })
    };
    ["loose_", "unsupported_", "update_global_", "update_local_", "two_over_pi_"]
        .iter()
        .any(|prefix| name.starts_with(prefix))
        || (name.contains('_') && templates().any(matches))
}

fn instantiate(template: &str, ty: Scalar, rounding: &str) -> String {
    let is_double = ty.bits() == 64;
    let text = template.replace("LEAST_NORMAL", if is_double { "DBL_MIN" } else { "FLT_MIN" });
    let is_gap = |c: char| !c.is_ascii_alphanumeric();
    let fill = |piece: &str| {
        let word = piece.trim_end_matches(is_gap);
        let filled = match word {
            "T" => ty.to_string(),
            "U" => Scalar::Unsigned(ty.bits()).to_string(),
            "R" => rounding.to_owned(),
            "BITS" => ty.bits().to_string(),
            "MANTISSA" => if is_double { "52" } else { "23" }.to_owned(),
            _ => word.to_owned(),
        };
        filled + &piece[word.len()..]
    };
    text.split_inclusive(is_gap).map(fill).collect()
}

impl Writer<'_> {
    /// Adds a declaration unless one of that name is there.
    pub(super) fn declare(&mut self, name: &str, text: impl FnOnce() -> String) {
        if !self.declarations.iter().any(|known| known.name == name) {
            self.declarations.push(Declaration { name: name.to_owned(), text: text() });
        }
    }

    pub(super) fn pragma(&mut self, words: &str) {
        self.declare(words, || format!("#pragma OPENCL {words}\n"));
    }

    /// Calls a function of `helpers.cl`.
    pub(super) fn helper(
        &mut self,
        template: &str,
        ty: Scalar,
        arguments: impl Into<Vec<Expr>>,
    ) -> Expr {
        self.rounding_helper(template, ty, "", arguments.into())
    }

    pub(super) fn rounding_helper(
        &mut self,
        template: &str,
        ty: Scalar,
        rounding: &str,
        arguments: Vec<Expr>,
    ) -> Expr {
        let (_, text) = templates().find(|(name, _)| *name == template).expect("helpers.cl has it");
        let name = instantiate(template, ty, rounding);
        self.declare(&name, || instantiate(text, ty, rounding));
        Expr::Call(name, arguments)
    }
}
