//! The pragmas, types and functions that stand ahead of a kernel.
//!
//! The functions are in `helpers.cl` and, for C, in `helpers.c`, which may also use OpenCL's. There `T` is a type, `U` the unsigned type of its size, and
//! `R` a rounding suffix; `BITS`, `MOST`, `MANTISSA` and `LEAST_NORMAL` describe `T`.

use std::sync::LazyLock;

use super::ctype::Scalar;
use super::{Dialect, Writer};
use crate::tree::Expr;
use crate::unit::Declaration;

/// What OpenCL C has built in and C declares on sight, wherever the word came from.
pub(super) const BASICS: [&str; 6] =
    ["as_float", "as_uint", "as_double", "as_ulong", "INFINITY", "NAN"];
/// Those of `helpers.cl` that are also C.
const PORTABLE: [&str; 2] = ["funnel_right_T", "reverse_bits_T"];

pub(super) fn templates(dialect: Dialect) -> impl Iterator<Item = (&'static str, &'static str)> {
    static ALL: LazyLock<[Vec<(&str, &str)>; 2]> = LazyLock::new(|| {
        let entries =
            |text: &'static str| text.split("//: ").filter_map(|entry| entry.split_once('\n'));
        let opencl: Vec<_> = entries(include_str!("helpers.cl")).collect();
        let portable = opencl.iter().copied().filter(|(name, _)| PORTABLE.contains(name));
        let c = entries(include_str!("helpers.c")).chain(portable).collect();
        [opencl, c]
    });
    ALL[usize::from(dialect == Dialect::C)].iter().copied()
}

pub(super) fn is_helper(name: &str, dialect: Dialect) -> bool {
    let matches = |(template, _): (&str, &str)| {
        template.as_bytes()[..2] == name.as_bytes()[..2]
            && template.split_once("_T").map_or(name == template, |(stem, _)| {
                name.strip_prefix(stem).is_some_and(|rest| {
                    let ty = rest.split('_').nth(1).unwrap_or("").trim_start_matches('u');
                    ["char", "short", "int", "long", "int128", "float", "double"].contains(&ty)
                })
            })
    };
    [
        "loose_",
        "unsupported_",
        "update_global_",
        "update_local_",
        "two_over_pi_",
        "memory_copy_",
        "memory_fill_",
        "memory_share_",
    ]
    .iter()
    .any(|prefix| name.starts_with(prefix))
        || name.trim_end_matches(|c: char| c.is_ascii_digit()).ends_with("_like")
        || BASICS.contains(&name)
        || (name.len() > 2 && name.contains('_') && templates(dialect).any(matches))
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
            "MOST" => {
                let most = unkern_ir::Type::integer(ty.bits()).mask() >> u32::from(ty.is_signed());
                crate::tree::print::constant(
                    &super::literal::integer(most, ty, true, true).0,
                    Dialect::OpenCl,
                )
            }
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
        unkern_ir::work::spend(self.declarations.len() / 4);
        if !self.declarations.iter().any(|known| known.name == name) {
            self.declarations.push(Declaration { name: name.to_owned(), text: text() });
        }
    }

    pub(super) fn pragma(&mut self, words: &str) {
        if self.dialect == Dialect::OpenCl {
            self.declare(words, || format!("#pragma OPENCL {words}\n"));
        }
    }

    /// Calls a helper function.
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
        let (name, dialect) = (instantiate(template, ty, rounding), self.dialect);
        match templates(dialect).find(|(name, _)| *name == template) {
            Some((_, text)) if dialect == Dialect::OpenCl || matches!(rounding, "" | "rte") => {
                self.declare(&name, || dialect.spell(&instantiate(text, ty, rounding)).into_owned())
            }
            _ => self.gap(&format!("C has nothing for `{name}`")),
        }
        Expr::Call(name, arguments)
    }
}
