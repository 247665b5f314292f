//! The parsed spec, and how its parts are spelled in Rust.

use super::list;

pub struct Error {
    pub offset: usize,
    pub message: String,
}

/// A piece of the spec's text, with its place for errors.
#[derive(Clone, Copy)]
pub struct Word<'a> {
    pub text: &'a str,
    pub offset: usize,
}

impl Word<'_> {
    pub fn error(self, message: impl Into<String>) -> Error {
        Error { offset: self.offset, message: message.into() }
    }

    pub fn camel(self) -> String {
        list(self.text.split('_'), "", |part| {
            let (first, rest) = part.split_at(part.len().min(1));
            first.to_uppercase() + rest
        })
    }
}

/// A name with its description.
pub struct Named<'a> {
    pub name: Word<'a>,
    pub description: Vec<&'a str>,
}

impl Named<'_> {
    pub fn doc_comment(&self) -> String {
        list(&self.description, "", |line| format!("/// {line}\n"))
    }

    pub fn paragraph(&self) -> String {
        self.description.join(" ")
    }
}

#[derive(Default)]
pub struct Spec<'a> {
    pub constants: Vec<(Named<'a>, Word<'a>)>,
    pub enums: Vec<(Named<'a>, Vec<Named<'a>>)>,
    pub classes: Vec<Named<'a>>,
    pub ops: Vec<Op<'a>>,
}

#[derive(Clone, Copy)]
pub enum TypeExpression<'a> {
    /// A concrete type or a type variable.
    Plain(Word<'a>),
    /// A function of a type variable, such as `half(T)`.
    Derived(Word<'a>, Word<'a>),
}

impl TypeExpression<'_> {
    pub fn is(self, name: &str) -> bool {
        matches!(self, Self::Plain(word) if word.text == name)
    }

    pub fn is_bool(self) -> bool {
        self.is("bool") || matches!(self, Self::Derived(function, _) if function.text == "bools")
    }

    pub fn rust(self) -> String {
        match self {
            Self::Plain(word) if word.text.starts_with(char::is_uppercase) => {
                word.text.to_lowercase()
            }
            Self::Plain(word) => format!("Type::{}", word.text.to_uppercase()),
            Self::Derived(function, of) => {
                format!("{}.{}()", of.text.to_lowercase(), function.text)
            }
        }
    }

    pub fn written(self) -> String {
        match self {
            Self::Plain(word) => word.text.to_owned(),
            Self::Derived(function, of) => format!("{}({})", function.text, of.text),
        }
    }
}

/// An immediate, an operand, a result, or a type variable with its class.
pub struct Slot<'a> {
    pub name: Word<'a>,
    pub ty: TypeExpression<'a>,
    pub default: Option<Word<'a>>,
}

impl Slot<'_> {
    pub fn immediate_type(&self) -> String {
        if self.ty.is("symbol") { "Symbol".to_owned() } else { self.ty.written() }
    }

    pub fn immediate_default(&self) -> Option<String> {
        let default = self.default?;
        let is_plain = self.ty.is("u32") || self.ty.is("bool");
        Some(if is_plain {
            default.text.to_owned()
        } else {
            format!("{}::{}", self.ty.written(), default.camel())
        })
    }
}

pub struct Op<'a> {
    pub named: Named<'a>,
    pub class: Word<'a>,
    pub variables: Vec<Slot<'a>>,
    pub immediates: Vec<Slot<'a>>,
    pub operands: Vec<Slot<'a>>,
    /// The name of any number of further operands.
    pub more_operands: Option<Word<'a>>,
    pub results: Vec<Slot<'a>>,
    pub any_results: bool,
    pub keys: Vec<(Word<'a>, Word<'a>)>,
}

/// Where a type variable gets its type.
#[derive(Clone, Copy)]
pub enum Binding {
    Operand(usize),
    Result(usize),
}

/// What an op's `eval` is given.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// One element of each operand.
    Scalar,
    /// All elements of each operand.
    Whole,
    /// Each operand in every lane, and the `lane` to compute.
    Wave,
    /// All elements of each operand, and the `machine`.
    Machine,
}

impl<'a> Op<'a> {
    pub fn name(&self) -> &'a str {
        self.named.name.text
    }

    pub fn values(&self, key: &str) -> impl Iterator<Item = &'a str> {
        self.keys.iter().filter(move |(name, _)| name.text == key).map(|(_, value)| value.text)
    }

    pub fn value(&self, key: &str, default: &'a str) -> &'a str {
        self.values(key).next().unwrap_or(default)
    }

    pub fn form(&self) -> Form {
        if self.value("effects", "none") != "none" {
            Form::Machine
        } else if self.value("lanes", "independent") != "independent" {
            Form::Wave
        } else if self.value("elements", "each") == "whole" {
            Form::Whole
        } else {
            Form::Scalar
        }
    }

    pub fn binding(&self, variable: &Slot) -> Option<Binding> {
        let find = |slots: &[Slot]| slots.iter().position(|slot| slot.ty.is(variable.name.text));
        find(&self.operands).map(Binding::Operand).or(find(&self.results).map(Binding::Result))
    }

    /// The variant as a pattern or expression, with each immediate under its own name.
    pub fn variant(&self) -> String {
        let name = self.named.name.camel();
        if self.immediates.is_empty() {
            return format!("Op::{name}");
        }
        format!(
            "Op::{name} {{ {} }}",
            list(&self.immediates, ", ", |slot| slot.name.text.to_owned())
        )
    }

    pub fn wildcard(&self) -> String {
        let rest = if self.immediates.is_empty() { "" } else { " { .. }" };
        format!("Op::{}{rest}", self.named.name.camel())
    }
}
