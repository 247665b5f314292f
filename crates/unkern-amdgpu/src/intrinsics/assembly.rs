//! Inline assembly that runs straight through, and leaves the choice of registers to the compiler.

use unkern_ir::{Emit, Values};

use super::snippet::Snippet;
use super::words::{bits_in, packed, unpacked};
use super::{Call, Intrinsics, STAND_IN};
use crate::Target;

/// Real ones have a few.
const MAX_LINES: usize = 256;

impl Intrinsics {
    /// `constraints` are LLVM's, such as `=v,v,0`, and `outputs` says how many of the result's
    /// scalars each output has. `None` if it has no meaning here.
    pub fn assembly(
        &self,
        text: &str,
        constraints: &str,
        outputs: &[usize],
        mut call: Call,
    ) -> Option<Values> {
        let lines = text.lines().map(|it| it.split(';').next().unwrap_or(it));
        let lines = lines.map(|it| it.split("//").next().unwrap_or(it).trim());
        let lines = Vec::from_iter(lines.filter(|it| !it.is_empty()));
        (lines.len() <= MAX_LINES && !lines.iter().any(|it| names_register(it))).then_some(())?;
        let target = match lines.is_empty() {
            true => self.target.or(Target::from_name(STAND_IN))?,
            false => self.target_for(&mut call)?,
        };
        let constraints =
            constraints.split(',').filter(|it| !it.is_empty() && !it.starts_with('~'));
        let (written, read): (Vec<&str>, Vec<&str>) =
            constraints.partition(|it| it.starts_with('='));
        (written.len() == outputs.len() && read.len() == call.operands.len()).then_some(())?;
        let (mut snippet, mut names, mut shapes) = (Snippet::new(target), Vec::new(), Vec::new());
        let mut types = call.results;
        for (index, (constraint, &count)) in written.iter().zip(outputs).enumerate() {
            let shape = types.split_off(..count)?;
            let dwords = match read.iter().position(|it| it.parse() == Ok(index)) {
                Some(tied) => packed(call.code, &call.operands[tied])?,
                None => vec![call.code.word(0); bits_in(shape).div_ceil(32) as usize].into(),
            };
            let register = snippet.hold(letter(constraint)?, &dwords)?;
            snippet.outputs.push(register);
            names.push(register.to_string());
            shapes.push((shape, dwords.len()));
        }
        for (index, constraint) in read.iter().enumerate() {
            names.push(match constraint.parse::<usize>() {
                Ok(tied) => names.get(tied)?.clone(),
                _ if matches!(*constraint, "n" | "i" | "I") => {
                    let bits = call.code.appender.function.as_constant(call.scalar(index)?)?;
                    let ty = call.type_at(index)?;
                    if ty.is_bool() { bits.to_string() } else { ty.signed(bits).to_string() }
                }
                _ => {
                    let dwords = packed(call.code, &call.operands[index])?;
                    snippet.hold(letter(constraint)?, &dwords)?.to_string()
                }
            });
        }
        let assemble = |line: &&str| self.assemble(target, filled(line, &names)?);
        let instructions = lines.iter().map(assemble).collect::<Option<Vec<_>>>()?;
        // Only an instruction that runs for each lane, or that has no effect, can be a work-item's.
        let is_for_wave = |it: &crate::Instruction| it.encoding().is_scalar() && it.may_store();
        (!instructions.iter().any(is_for_wave)).then_some(())?;
        let dwords = self.lift(&snippet, &instructions, &mut call)?;
        let (mut dwords, mut scalars) = (&dwords[..], Values::new());
        for (shape, count) in shapes {
            scalars.extend(unpacked(call.code, dwords.split_off(..count)?, shape)?);
        }
        Some(scalars)
    }
}

/// The kind of register that a constraint asks for.
fn letter(constraint: &str) -> Option<char> {
    match constraint.trim_start_matches(['=', '&']) {
        "v" | "^VA" => Some('v'),
        "s" | "r" => Some('s'),
        "a" => Some('a'),
        _ => None,
    }
}

/// Such a register could be one that an operand is given, or hold what other statements left there.
fn names_register(line: &str) -> bool {
    let words =
        line.split(|it: char| !it.is_ascii_alphanumeric() && !matches!(it, '_' | '[' | '$'));
    words.filter_map(|it| it.strip_prefix(['v', 's', 'a']).or(it.strip_prefix("acc"))).any(|rest| {
        rest.starts_with('[') || !rest.is_empty() && rest.bytes().all(|it| it.is_ascii_digit())
    })
}

/// Puts the operands in place of `$0` and `${0}`.
fn filled(line: &str, names: &[String]) -> Option<String> {
    let mut pieces = line.split('$');
    let mut text = pieces.next()?.to_owned();
    for piece in pieces {
        let digits = piece.find(|it: char| !it.is_ascii_digit()).unwrap_or(piece.len());
        let braced = piece.strip_prefix('{').and_then(|it| it.split_once('}'));
        let (number, rest) = braced.unwrap_or(piece.split_at(digits));
        text.extend([names.get(number.parse::<usize>().ok()?)?, rest]);
    }
    Some(text)
}
