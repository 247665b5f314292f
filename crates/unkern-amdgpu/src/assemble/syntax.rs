//! Splits operand text into tokens, and reads registers and source modifiers.

use crate::modifiers::{ABS, NEG, SEXT};
use crate::{Register, RegisterFile};

/// Operands and options, parted by commas or blanks. Blanks may stand around an operator.
pub fn tokens(text: &str) -> Vec<&str> {
    let (mut tokens, mut start, mut depth) = (Vec::new(), 0, 0_u32);
    for (at, letter) in text.char_indices() {
        let ends = match letter {
            '(' | '[' => {
                depth += 1;
                false
            }
            ')' | ']' => {
                depth = depth.saturating_sub(1);
                false
            }
            ',' => depth == 0,
            ' ' | '\t' if depth == 0 && !text[..at].ends_with([' ', '\t']) => {
                !joins(&text[start..at], text[at..].trim_start())
            }
            _ => false,
        };
        if ends {
            tokens.push(text[start..at].trim());
            start = at + 1;
        }
    }
    tokens.push(text[start..].trim());
    tokens.retain(|token| !token.is_empty());
    tokens
}

fn joins(before: &str, after: &str) -> bool {
    const OPERATORS: [char; 9] = ['+', '-', '*', '/', '&', '<', '>', '^', ':'];
    before.ends_with(OPERATORS) || after.starts_with(OPERATORS)
}

/// What stands in the brackets of `name(...)`.
pub fn argument<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    Some(text.strip_prefix(name)?.trim_start().strip_prefix('(')?.strip_suffix(')')?.trim())
}

/// What stands between the commas of `[...]`.
pub fn list(text: &str) -> Option<impl Iterator<Item = &str>> {
    Some(text.trim().strip_prefix('[')?.strip_suffix(']')?.split(',').map(str::trim))
}

/// A source operand's text without its modifiers, and their bits.
pub fn modifiers(text: &str, is_integer: bool, is_register: impl Fn(&str) -> bool) -> (&str, u32) {
    if is_integer {
        return argument(text, "sext").map_or((text, 0), |inner| (inner, SEXT));
    }
    fn absolute(text: &str) -> Option<&str> {
        argument(text, "abs").or_else(|| Some(text.strip_prefix('|')?.strip_suffix('|')?.trim()))
    }
    // Before a number, a minus is its sign.
    let minus = text.strip_prefix('-').map(str::trim_start);
    let minus = minus.filter(|rest| {
        is_register(rest)
            || rest.starts_with("lit") && rest.ends_with(')')
            || absolute(rest).is_some()
    });
    let (text, bits) = argument(text, "neg").or(minus).map_or((text, 0), |inner| (inner, NEG));
    absolute(text).map_or((text, bits), |inner| (inner, bits | ABS))
}

/// Such as `v3` or `s[4:5]`.
pub fn numbered_register(text: &str) -> Option<Register> {
    use RegisterFile::*;
    let (name, numbers) = text.split_at(text.find(|it: char| !it.is_ascii_alphabetic())?);
    let files = [("v", Vgpr), ("s", Sgpr), ("a", Agpr), ("acc", Agpr), ("ttmp", Ttmp)];
    let (_, file) = files.into_iter().find(|(own, _)| own.eq_ignore_ascii_case(name))?;
    let (first, last) = match numbers.strip_prefix('[') {
        Some(range) => range.strip_suffix(']').map(|it| it.split_once(':').unwrap_or((it, it)))?,
        None if numbers.bytes().all(|byte| byte.is_ascii_digit()) => (numbers, numbers),
        None => return None,
    };
    let (first, last): (u16, u16) = (first.trim().parse().ok()?, last.trim().parse().ok()?);
    Some(Register::new(file, first, u8::try_from(last.checked_sub(first)?).ok()?.checked_add(1)?))
}
