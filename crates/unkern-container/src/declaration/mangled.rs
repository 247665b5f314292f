//! Reads C++ symbols.

use std::fmt;

use cpp_demangle::{DemangleOptions, DemangleWrite, Symbol};

use super::{Base, Parameter};

/// Back references let a short symbol stand for text of any length.
const TEXT_LIMIT: usize = 1 << 15;

/// A C++ function's symbol as the source spells it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Demangled {
    /// Without the return type, such as `ns::scale<float>(float*, int)`.
    pub signature: String,
    /// Where the parameters' bracket opens.
    open: usize,
}

struct Limited(String);

impl DemangleWrite for Limited {
    fn write_string(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > TEXT_LIMIT { Err(fmt::Error) } else { Ok(()) }
    }
}

impl Demangled {
    /// `None` for a name that is not a mangled function's.
    pub fn new(symbol: &str) -> Option<Self> {
        // HIP may add a suffix such as `.intern.1a2b` to a static kernel.
        let symbol = symbol.split('.').next().filter(|symbol| symbol.starts_with("_Z"))?;
        let (mut text, options) = (Limited(String::new()), DemangleOptions::new().no_return_type());
        Symbol::new(symbol.as_bytes()).ok()?.structured_demangle(&mut text, &options).ok()?;
        let signature = Some(text.0.trim_end_matches(" const").to_owned())
            .filter(|text| text.ends_with(')'))?;
        let (open, _) = outermost(&signature).filter(|&(_, letter)| letter == '(').last()?;
        Some(Self { signature, open })
    }

    /// Such as `ns::scale<float>`.
    pub fn qualified_name(&self) -> &str {
        &self.signature[..self.open]
    }

    /// Such as `scale`.
    pub fn identifier(&self) -> String {
        unqualified(self.qualified_name())
    }

    /// Such as `ns::scale`.
    pub fn template_name(&self) -> String {
        without_brackets(self.qualified_name())
    }

    pub(super) fn parameters(&self) -> Vec<Parameter> {
        let list = &self.signature[self.open + 1..self.signature.len() - 1];
        let commas = outermost(list).filter(|&(_, letter)| letter == ',').map(|(at, _)| at);
        let mut start = 0;
        let next = |end| parameter(list[std::mem::replace(&mut start, end + 1)..end].trim());
        commas.chain((!list.is_empty()).then_some(list.len())).map(next).collect()
    }
}

/// The characters outside all brackets, and the outermost opening brackets.
fn outermost(text: &str) -> impl Iterator<Item = (usize, char)> {
    let mut depth = 0_u32;
    text.char_indices().filter(move |&(_, letter)| {
        let before = depth;
        match letter {
            '(' | '<' | '[' | '{' => depth += 1,
            ')' | '>' | ']' | '}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        before == 0
    })
}

fn without_brackets(text: &str) -> String {
    outermost(text).map(|(_, letter)| letter).filter(|letter| !"(<[{".contains(*letter)).collect()
}

pub(super) fn unqualified(name: &str) -> String {
    without_brackets(name).rsplit("::").next().unwrap_or_default().to_owned()
}

fn parameter(mut text: &str) -> Parameter {
    let mut parameter = Parameter::default();
    if let Some(pointee) = text.strip_suffix(['*', '&']) {
        (text, parameter.is_pointer) = (pointee, true);
    }
    while let Some((rest, word)) = text.rsplit_once(' ') {
        match word {
            "const" => parameter.is_const = true,
            "volatile" => parameter.is_volatile = true,
            "restrict" | "AS1" | "AS3" | "AS4" => {}
            _ => break,
        }
        text = rest;
    }
    parameter.base = match text {
        _ if text.ends_with('*') => Base::scalar("ulong", 8),
        _ if text == "void" || text.ends_with([')', ']']) => Base::Unknown,
        _ => Base::class(text, None),
    };
    parameter
}

/// The type of OpenCL C that has the layout of a C++ type.
pub(super) fn builtin(spelling: &str) -> Option<Base> {
    if let Some(arguments) = spelling.strip_prefix("HIP_vector_type<") {
        let (element, lanes) = arguments.split_once(", ")?;
        let lanes = lanes.trim_start_matches("(unsigned int)").trim_end_matches(['>', 'u', 'U']);
        // With three elements HIP's vectors are smaller than OpenCL's.
        let lanes: u32 = lanes.parse().ok().filter(|lanes| matches!(lanes, 2 | 4))?;
        let (name, size) = scalar(element)?;
        return Some(Base::Builtin(format!("{name}{lanes}"), size * lanes));
    }
    scalar(spelling).map(|(name, size)| Base::scalar(name, size))
}

fn scalar(spelling: &str) -> Option<(&'static str, u32)> {
    Some(match spelling {
        "bool" | "unsigned char" => ("uchar", 1),
        "char" | "signed char" => ("char", 1),
        "short" => ("short", 2),
        "unsigned short" => ("ushort", 2),
        "int" => ("int", 4),
        "unsigned int" => ("uint", 4),
        "long" | "long long" => ("long", 8),
        "unsigned long" | "unsigned long long" => ("ulong", 8),
        "_Float16" | "half" | "__half" => ("half", 2),
        "float" => ("float", 4),
        "double" => ("double", 8),
        _ => return None,
    })
}
