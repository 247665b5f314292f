//! Turns the text of one instruction into its words, with the tables that decode and print it.

mod draft;
pub(crate) mod expression;
mod options;
mod syntax;

use rustc_hash::FxHashMap;

use crate::operand_code::{self, Source};
use crate::tables::{self, Opcode, flag};
use crate::{Encoding, Generation, Instruction, Register, Target};
use draft::Draft;
pub(crate) use draft::without_variant;
use expression::Symbols;
use options::Spellings;

/// How strictly text is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    Llvm,
    /// Only the first register of a range counts, and some defaults differ.
    Clrx,
}

/// An expression whose value is not known until all code has its place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Pending {
    /// For the instruction's literal.
    Literal(String),
    Branch(String),
}

/// Assembles for one processor, in either wave size.
pub struct Assembler {
    target: Target,
    dialect: Dialect,
    /// By mnemonic, the plainest encoding first.
    opcodes: FxHashMap<&'static str, Vec<Opcode>>,
    /// The mnemonic for each of its other names.
    aliases: FxHashMap<&'static str, &'static str>,
    /// The registers that have a name and no number, with their operand codes.
    named_registers: Vec<(String, Register, u32)>,
    spellings: Spellings,
}

/// Why one encoding does not fit, and how many tokens it took before that.
struct Misfit {
    progress: usize,
    cause: String,
}

impl Assembler {
    pub fn new(target: Target) -> Self {
        Self::with_dialect(target, Dialect::Llvm)
    }

    pub(crate) fn with_dialect(target: Target, dialect: Dialect) -> Self {
        let mut opcodes: FxHashMap<_, Vec<Opcode>> = FxHashMap::default();
        for opcode in tables::opcodes_of(target) {
            opcodes.entry(opcode.mnemonic()).or_default().push(opcode);
        }
        for list in opcodes.values_mut() {
            list.sort_by_key(|it| (it.form().encoding == Encoding::Sdwa, it.form().size));
        }
        let aliases = tables::aliases_of(target).collect();
        let codes = (0..255).flat_map(|code| [(code, 1), (code, 2)]);
        let named = codes.filter_map(|(code, dwords)| {
            let Source::Register(register) = operand_code::decode(code, dwords, target)? else {
                return None;
            };
            let name = register.to_string().trim_start_matches("src_").to_owned();
            syntax::numbered_register(&name).is_none().then_some((name, register, code))
        });
        let named_registers = named.collect();
        Self { target, dialect, opcodes, aliases, named_registers, spellings: Spellings::default() }
    }

    /// The instruction that a line in LLVM's syntax stands for. It may not name a symbol.
    pub fn assemble(&self, text: &str) -> Result<Instruction, String> {
        match self.assemble_with(text, &|_| None)? {
            (instruction, None) => Ok(instruction),
            (_, Some(Pending::Literal(text) | Pending::Branch(text))) => {
                Err(format!("`{text}` is neither a register nor a number"))
            }
        }
    }

    pub(crate) fn assemble_with(
        &self,
        text: &str,
        symbols: Symbols,
    ) -> Result<(Instruction, Option<Pending>), String> {
        let mut texts = text.split("::").map(split_mnemonic).collect::<Vec<_>>();
        if let Some(&mnemonic) = self.aliases.get(&*texts[0].0) {
            texts[0].0 = mnemonic.to_owned();
        }
        let (mnemonic, suffix, _) = texts[0].clone();
        let Some(opcodes) = self.opcodes.get(&*mnemonic) else {
            return Err(format!("{} has no instruction `{mnemonic}`", self.target));
        };
        let mut best = Misfit { progress: 0, cause: format!("it has no encoding `{suffix}`") };
        let waves: &[u32] =
            if self.target.generation() >= Generation::Gfx10 { &[32, 64] } else { &[64] };
        for target in waves.iter().map(|&lanes| self.target.with_wave_size(lanes)) {
            for &opcode in opcodes.iter().filter(|it| it.exists_on(target) && fits(**it, suffix)) {
                let parts = opcode.halves().map_or_else(|| vec![opcode], Vec::from);
                if !parts.iter().map(|part| part.mnemonic()).eq(texts.iter().map(|it| &*it.0)) {
                    if best.progress == 0 && opcode.halves().is_some() {
                        best.cause = "it needs a second half that can go with it".to_owned();
                    }
                    continue;
                }
                let operands = texts.iter().map(|&(_, _, operands)| operands);
                match Draft::new(self, opcode, target, symbols)
                    .encode(parts.into_iter().zip(operands))
                {
                    Ok(done) => return Ok(done),
                    Err(misfit) if misfit.progress > best.progress => best = misfit,
                    Err(_) => {}
                }
            }
        }
        Err(format!("`{mnemonic}`: {}", best.cause))
    }
}

/// The mnemonic, the suffix that asks for an encoding, and the operands.
fn split_mnemonic(text: &str) -> (String, &'static str, &str) {
    let text = text.trim();
    let (word, operands) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    let mut word = word.to_ascii_lowercase();
    let suffixes = ["_e64_dpp", "_e32", "_e64", "_sdwa", "_dpp"];
    let suffix = suffixes.into_iter().find(|suffix| word.ends_with(suffix)).unwrap_or_default();
    word.truncate(word.len() - suffix.len());
    (word, suffix, operands.trim())
}

fn fits(opcode: Opcode, suffix: &str) -> bool {
    use Encoding::*;
    let form = opcode.form();
    match suffix {
        "_e32" => matches!(form.encoding, Vop1 | Vop2 | Vopc | Vintrp),
        "_e64" => matches!(form.encoding, Vop3 | Vop3p),
        "_sdwa" => form.encoding == Sdwa,
        "_dpp" => matches!(form.encoding, Dpp16 | Dpp8),
        "_e64_dpp" => matches!(form.encoding, Dpp16 | Dpp8) && form.has(flag::VOP3 | flag::VOP3P),
        _ => true,
    }
}
