//! Instantiates the helpers that a back end keeps as source text.
//!
//! A line `//: name` starts a template. In it, these stand for the arguments of an instance:
//!
//! | Placeholder | Meaning |
//! | --- | --- |
//! | `$NAME` | the name of the instance |
//! | `$T`, `$U` | its type, and the unsigned type of that size |
//! | `$AS_U` | the function that gives a value's bits as `$U` |
//! | `$UINT`, `$ULONG` | the unsigned types of 32 and 64 bits |
//! | `$AS_UINT`, `$AS_ULONG`, `$AS_FLOAT` | the functions between those and floats of the same bits |
//! | `$STATIC` | what starts the definition of a function |
//! | `$API` | the first word of the language's name |
//! | `$BITS`, `$MOST`, `$MANTISSA`, `$LEAST_NORMAL` | facts about `$T` |
//! | `$R` | its rounding suffix. A template without it rounds only to nearest |

use unkern_ir::{AtomicOp, Keyword, Rounding, Type};

use super::Printer;
use crate::backend::{Backend, Token};
use crate::tree::{FLOAT, INT, Instance, Scalar, UINT, ULONG, literal, rounding_suffix};

/// Those that are valid in every language.
const PORTABLE: &str = include_str!("portable.c");
/// Functions on integers, for a language whose library lacks them.
pub const INTEGER_HELPERS: &str = include_str!("integers.c");

struct Template {
    name: &'static str,
    text: &'static str,
    is_generic: bool,
}

pub struct Templates(Vec<Template>);

impl Templates {
    /// The first template of each name counts.
    pub fn parse(files: &[&'static str]) -> Self {
        let entries = files.iter().chain([&PORTABLE]).flat_map(|file| file.split("//: "));
        let template = |(name, text): (_, &'static str)| Template {
            name,
            text,
            is_generic: text.contains("$T"),
        };
        Self(entries.filter_map(|entry| entry.split_once('\n')).map(template).collect())
    }

    pub fn named(&self, name: &str) -> Option<&'static str> {
        self.0.iter().find(|it| it.name == name).map(|it| it.text)
    }

    pub fn of(&self, instance: Instance) -> Option<&'static str> {
        let is_nearest = instance.rounding.is_none_or(|it| it == Rounding::Nearest);
        self.named(instance.helper.name()).filter(|text| is_nearest || text.contains("$R"))
    }

    /// Whether an instance may have this name.
    pub fn may_define(&self, name: &str) -> bool {
        let starts_with_type = |suffixes: &str| {
            let ty = suffixes.split('_').nth(1).unwrap_or("").trim_start_matches('u');
            ["char", "short", "int", "long", "int128", "float", "double"].contains(&ty)
        };
        self.0.iter().any(|it| match name.strip_prefix(it.name) {
            Some(rest) if it.is_generic => starts_with_type(rest),
            rest => rest == Some(""),
        })
    }
}

impl<B: Backend> Printer<'_, B> {
    pub fn instantiate(&mut self, template: &str, instance: Instance) {
        let ty = instance.ty.unwrap_or(INT).computed();
        let (unsigned, is_double) = (Scalar::Unsigned(ty.bits()), ty.bits() == 64);
        let mut pieces = template.split('$');
        self.push(pieces.next().unwrap_or(""));
        for piece in pieces {
            let rest = piece.trim_start_matches(|it: char| it.is_ascii_uppercase() || it == '_');
            match &piece[..piece.len() - rest.len()] {
                "NAME" => write!(self, "{instance}"),
                "T" => self.ty(ty),
                "U" => self.ty(unsigned),
                "AS_U" => self.token(Token::FloatBits(unsigned)),
                "UINT" => self.ty(UINT),
                "ULONG" => self.ty(ULONG),
                "AS_UINT" => self.token(Token::FloatBits(UINT)),
                "AS_ULONG" => self.token(Token::FloatBits(ULONG)),
                "AS_FLOAT" => self.token(Token::FloatBits(FLOAT)),
                "STATIC" => self.token(Token::Static),
                "API" => self.push(B::NAME.split(' ').next().unwrap_or(B::NAME)),
                "BITS" => write!(self, "{}", ty.bits()),
                "MOST" => {
                    let most = Type::integer(ty.bits()).mask() >> u32::from(ty.is_signed());
                    self.expr(&literal::integer(most, ty, true, true).0, 0);
                }
                "MANTISSA" => self.push(if is_double { "52" } else { "23" }),
                "LEAST_NORMAL" => self.token(Token::LeastNormal { is_double }),
                "R" => self.push(rounding_suffix(instance.rounding.unwrap_or(Rounding::Nearest))),
                other => unreachable!("a template has the placeholder ${other}"),
            }
            self.push(rest);
        }
    }
}

/// What an atomic op stores, in a helper with `old` and `value`, if operators alone can say it.
pub fn plain_update(operation: AtomicOp) -> Option<&'static str> {
    Some(match operation {
        AtomicOp::Increment => "old >= value ? 0 : old + 1",
        AtomicOp::Decrement => "old == 0 || old > value ? value : old - 1",
        AtomicOp::ReverseSub => "value - old",
        AtomicOp::SubIfFits => "old >= value ? old - value : old",
        AtomicOp::Fadd => "old + value",
        _ => return None,
    })
}
