//! Fills in one encoding from the text's operands.

use unkern_ir::Type;

use super::expression::{self, Error, Symbols};
use super::{Assembler, Dialect, Misfit, Pending, syntax};
use crate::instruction::{HIGH_HALF, MAX_WORDS};
use crate::modifiers::{NEG, SEXT};
use crate::operand_code::{
    self, ACCUMULATOR, INLINE_FLOATS, LITERAL, Source, VCC, VGPR, WIDE_LITERAL,
};
use crate::tables::{Code, Opcode, Slot, Style, flag};
use crate::{
    Decoder, Encoding, Feature, Field, Generation, Instruction, OperandType, Register,
    RegisterFile, Target,
};

/// Where `op_sel` starts in the first word of VOP3, and the place in it of the destination's bit.
pub const OP_SEL_SHIFT: usize = 11;
pub const DESTINATION_SELECT: usize = 3;

pub struct Draft<'a> {
    pub assembler: &'a Assembler,
    pub symbols: Symbols<'a>,
    /// The part being filled in, with the words of the whole.
    pub instruction: Instruction,
    whole: Opcode,
    literal: Option<u64>,
    pending: Option<Pending>,
    /// Slots can share bits, so what each was given is checked again at the end.
    promises: Vec<(Opcode, &'static Slot, Promise)>,
}

#[derive(Clone, Copy)]
enum Promise {
    Raw(u32),
    Register(Register),
}

/// A part of a form's template.
#[derive(Clone, Copy)]
pub enum Piece {
    Slot(&'static Slot),
    Word(&'static str),
}

impl Piece {
    fn is_positional(self) -> bool {
        use Style::*;
        match self {
            Self::Word(word) => matches!(word, "off" | "vcc" | "vcc_lo" | "m0"),
            Self::Slot(slot) => matches!(
                slot.style,
                Operand
                    | FloatModifiers
                    | IntegerModifiers
                    | Hex("")
                    | Hex16
                    | ScalarOffset("")
                    | AddressList
                    | HardwareRegister
                    | Message
                    | IndexMode
            ),
        }
    }
}

fn pieces(opcode: Opcode) -> Vec<Piece> {
    let form = opcode.form();
    let mut pieces = Vec::new();
    for (index, mut text) in form.template.split('$').enumerate() {
        if index > 0 {
            pieces.push(Piece::Slot(form.lettered_slot(text.as_bytes()[0])));
            text = &text[1..];
        }
        let words =
            text.split([' ', ',']).filter(|word| !word.is_empty() && !word.starts_with('_'));
        pieces.extend(words.map(Piece::Word));
    }
    pieces
}

impl<'a> Draft<'a> {
    pub(super) fn new(
        assembler: &'a Assembler,
        opcode: Opcode,
        target: Target,
        symbols: Symbols<'a>,
    ) -> Self {
        let instruction = Instruction::new(opcode, target, opcode.fixed_words());
        let promises = Vec::new();
        Self {
            assembler,
            symbols,
            instruction,
            whole: opcode,
            literal: None,
            pending: None,
            promises,
        }
    }

    /// `parts` has the instruction, or the halves of a pair, each with the text of its operands.
    pub(super) fn encode<'text>(
        mut self,
        parts: impl Iterator<Item = (Opcode, &'text str)>,
    ) -> Result<(Instruction, Option<Pending>), Misfit> {
        let mut progress = 1;
        for (opcode, text) in parts {
            self.instruction.opcode = opcode;
            self.fill(text, &mut progress).map_err(|cause| Misfit { progress, cause })?;
        }
        self.finish().map_err(|cause| Misfit { progress: progress + 1, cause })
    }

    fn fill(&mut self, text: &str, progress: &mut usize) -> Result<(), String> {
        let (operands, options): (Vec<_>, Vec<_>) =
            pieces(self.instruction.opcode).into_iter().partition(|piece| piece.is_positional());
        if let ([], &[Piece::Slot(slot)]) = (&operands[..], &options[..])
            && let Some(result) = self.control_word(slot, text)
        {
            return result;
        }
        let tokens = syntax::tokens(text);
        for (index, &piece) in operands.iter().enumerate() {
            let count = operands.len();
            let token = tokens.get(index).ok_or_else(|| format!("it needs {count} operands"))?;
            self.operand(piece, token)
                .map_err(|cause| format!("operand {}: {cause}", index + 1))?;
            *progress += 1;
        }
        self.options(&options, tokens[operands.len()..].to_vec())
    }

    fn operand(&mut self, piece: Piece, token: &str) -> Result<(), String> {
        let slot = match piece {
            Piece::Slot(slot) => slot,
            Piece::Word(word) if word.eq_ignore_ascii_case(token) => return Ok(()),
            // CLRX names a register for a buffer's unused address, and writes all masks as pairs.
            Piece::Word("off") if self.is_clrx() && self.is_buffer() => return Ok(()),
            Piece::Word("vcc_lo") if self.is_clrx() && token == "vcc" => return Ok(()),
            Piece::Word(word) => return Err(format!("expected `{word}`, found `{token}`")),
        };
        // Up to LLVM 19, text showed these on some integer sources of VOP3.
        let is_marked = token.starts_with("sext(") || token.starts_with('|');
        let pair = Field::SOURCES.iter().find(|(source, _)| *source == slot.field && is_marked);
        let modifiers = pair.and_then(|(_, modifiers)| self.instruction.form().slot(*modifiers));
        let slot = modifiers.unwrap_or(slot);
        match (slot.style, slot.code) {
            (style, _)
                if modifiers.is_some()
                    || matches!(style, Style::FloatModifiers | Style::IntegerModifiers) =>
            {
                let is_integer = style != Style::FloatModifiers && !token.starts_with('|');
                let (text, bits) =
                    syntax::modifiers(token, is_integer, |text| self.register(text).is_some());
                let pair = Field::SOURCES.iter().find(|(_, modifiers)| *modifiers == slot.field);
                let source = pair.and_then(|(source, _)| self.instruction.form().slot(*source));
                self.source(source.ok_or("it has no such source")?, text)?;
                let bits = if bits == SEXT && slot.mask() & SEXT == 0 { NEG } else { bits };
                match self.set_bits(slot, bits) {
                    true => Ok(()),
                    false => Err(format!("`{token}` cannot have that modifier")),
                }
            }
            (Style::AddressList, _) => {
                let texts: Vec<_> = syntax::list(token).map_or(vec![token], Iterator::collect);
                let slots = self.instruction.form().slots();
                let slots: Vec<_> =
                    slots.filter(|it| it.field.address_number().is_some()).collect();
                (texts.len() <= slots.len()).then_some(()).ok_or("there are too many addresses")?;
                slots.into_iter().zip(texts).try_for_each(|(slot, text)| self.source(slot, text))
            }
            (Style::HardwareRegister | Style::Message | Style::IndexMode, _) => {
                self.named_number(slot, token)
            }
            (_, Code::Branch) => match expression::evaluate(token, self.symbols) {
                Err(Error::Undefined(_)) if self.register(token).is_none() => {
                    self.pending = Some(Pending::Branch(token.to_owned()));
                    Ok(())
                }
                _ => self.number(slot, token),
            },
            (_, Code::Number) if slot.field == Field::Imm && token.parse::<i64>().is_err() => {
                let bits = token.parse::<f32>().map(|real| real.to_bits().to_string());
                self.number(slot, bits.as_deref().unwrap_or(token))
            }
            (_, Code::Number | Code::Signed16 | Code::Version) => self.number(slot, token),
            _ => self.source(slot, token),
        }
    }

    pub fn is_clrx(&self) -> bool {
        self.assembler.dialect == Dialect::Clrx
    }

    fn is_buffer(&self) -> bool {
        matches!(self.instruction.encoding(), Encoding::Mubuf | Encoding::Mtbuf)
    }

    /// Gives a slot a value, and says whether it can hold that.
    pub fn set(&mut self, slot: &'static Slot, raw: u32) -> bool {
        slot.insert(&mut self.instruction.words, raw);
        self.promises.push((self.instruction.opcode, slot, Promise::Raw(raw)));
        self.instruction.raw(slot) == raw
    }

    /// Sets some bits of a slot whose other bits come from elsewhere.
    pub fn set_bits(&mut self, slot: &Slot, bits: u32) -> bool {
        let raw = self.instruction.raw(slot) | bits;
        slot.insert(&mut self.instruction.words, raw);
        self.instruction.raw(slot) == raw
    }

    pub fn number(&mut self, slot: &'static Slot, text: &str) -> Result<(), String> {
        if self.register(text).is_some() {
            return Err(format!("expected a number, found `{text}`"));
        }
        let value = expression::constant(text, self.symbols)?;
        let raw = value as u32 & slot.mask();
        let is_stored = self.set(slot, raw);
        let is_exact = match slot.field {
            // CLRX prints the bits of a negative offset.
            Field::Offset if value == raw.into() && self.is_clrx() => true,
            Field::Offset => self.instruction.printed_number(slot) == Some(value),
            _ => value == raw.into() || value == i64::from(raw) - i64::from(slot.mask()) - 1,
        };
        (is_stored && is_exact).then_some(()).ok_or_else(|| format!("{text} is out of range"))
    }

    /// A register, its operand code, and whether the text asks for its high half.
    fn register(&self, text: &str) -> Option<(Register, u32, bool)> {
        let is_high = text.ends_with(".h");
        let text = text.strip_suffix(".h").or(text.strip_suffix(".l")).unwrap_or(text);
        let Some(register) = syntax::numbered_register(text) else {
            let name = text.strip_prefix("src_").unwrap_or(text);
            let mut named = self.assembler.named_registers.iter();
            let &(_, register, code) = named.find(|it| it.0.eq_ignore_ascii_case(name))?;
            return Some((register, code, false));
        };
        let base = match register.file {
            RegisterFile::Vgpr => VGPR,
            RegisterFile::Agpr => VGPR | ACCUMULATOR,
            RegisterFile::Ttmp => operand_code::first_ttmp(self.instruction.target).into(),
            _ => 0,
        };
        Some((register, base + u32::from(register.first), is_high))
    }

    fn source(&mut self, slot: &'static Slot, text: &str) -> Result<(), String> {
        let misplaced = || format!("`{text}` cannot stand there");
        let Some((register, mut code, is_high)) = self.register(text) else {
            let code = self.constant(slot, text)?;
            return (is_fixed_literal(slot) || self.set_code(slot, code))
                .then_some(())
                .ok_or_else(misplaced);
        };
        match slot.code {
            Code::Half(_) if is_high => code |= HIGH_HALF,
            _ if is_high && self.instruction.form().has(flag::VOP3) => {
                let place = Field::SOURCES.iter().position(|(field, _)| *field == slot.field);
                self.instruction.words[0] |=
                    1 << (OP_SEL_SHIFT + place.unwrap_or(DESTINATION_SELECT));
            }
            _ if is_high => return Err(misplaced()),
            _ => {}
        }
        let is_stored = self.set_code(slot, code);
        self.promises.push((self.instruction.opcode, slot, Promise::Register(register)));
        // These sizes follow from options that come later.
        let is_right = self.instruction.encoding() == Encoding::Mimg
            || matches!(slot.code, Code::Factor(_))
            || self.holds(&self.instruction, slot, register);
        (is_stored && is_right).then_some(()).ok_or_else(misplaced)
    }

    fn set_code(&mut self, slot: &'static Slot, code: u32) -> bool {
        let raw = match slot.code {
            Code::SdwaSource => code ^ VGPR,
            Code::SdwaMask if code == VCC => 0,
            Code::SdwaMask => code | 128,
            Code::SecondDestination => code & !1,
            // An operand that is no vector register ignores the choice of vector file.
            _ if code < VGPR => code | slot.extract(&[0; MAX_WORDS]) & ACCUMULATOR,
            _ => code,
        };
        self.set(slot, raw)
    }

    fn holds(&self, instruction: &Instruction, slot: &Slot, wanted: Register) -> bool {
        let Some(Source::Register(held)) = instruction.source(slot) else { return false };
        // Names such as `null` and `scc` suit any size.
        let is_sized =
            !matches!(wanted.file, RegisterFile::Null) && wanted.file < RegisterFile::Vccz;
        let size_counts = is_sized && wanted.file != RegisterFile::Scc && !self.is_clrx();
        (held.file, held.first) == (wanted.file, wanted.first)
            && (held.dwords == wanted.dwords || !size_counts)
    }

    /// The operand code of a constant: an inline one if there is one, unless the text says `lit()`.
    fn constant(&mut self, slot: &'static Slot, text: &str) -> Result<u32, String> {
        let wide = syntax::argument(text, "lit64");
        let forced = wide.or(syntax::argument(text, "lit"));
        let is_literal = forced.is_some() || is_fixed_literal(slot);
        let text = forced.unwrap_or(text);
        let value_type = self.instruction.constant_type(slot);
        let width = match value_type {
            OperandType::I64 | OperandType::F64 => 64,
            _ if value_type.is_16_bit() => 16,
            _ => 32,
        };
        let may_widen = width == 64 && forced.is_none() && self.has_wide_room();
        let is_real = text.trim_start_matches('-').starts_with(|it: char| it.is_ascii_digit())
            && text.contains(['.', 'e'])
            && !text.contains('x');
        let bits = match text.parse::<f64>() {
            Ok(real) if is_real => real_bits(real, value_type) as i64,
            _ => match expression::evaluate(without_variant(text).as_str(), self.symbols) {
                Ok(value) if value.addresses == 0 && !text.contains('@') => value.number,
                Err(error @ Error::Malformed(_)) => return Err(error.explain(text)),
                _ => {
                    let pending = Pending::Literal(text.to_owned());
                    if self.literal.is_some() && self.pending.as_ref() != Some(&pending) {
                        return Err("an instruction has room for one literal".to_owned());
                    }
                    let is_wide = wide.is_some() || may_widen;
                    let code =
                        self.literal(0, is_wide).map_err(|_| format!("`{text}` is no register"))?;
                    self.pending = Some(pending);
                    return Ok(code);
                }
            },
        };
        let fits = |width: u32| width == 64 || (-(1 << (width - 1))..1 << width).contains(&bits);
        let unsigned = bits as u64 & u64::MAX >> (64 - width);
        let signed = bits << (64 - width) >> (64 - width);
        let has_inverse_pi = self.instruction.target.generation() >= Generation::Gfx8;
        let floats = &INLINE_FLOATS[..INLINE_FLOATS.len() - usize::from(!has_inverse_pi)];
        let float = floats.iter().position(|float| {
            float.bits(value_type) == unsigned
                || is_real && text.starts_with(float.text) && float.text.len() > 4
        });
        match (signed, float) {
            _ if is_literal || !fits(width) => {}
            (0..=64, _) => return Ok(128 + signed as u32),
            (-16..0, _) => return Ok(192 + signed.unsigned_abs() as u32),
            // To an integer op, a half's bits are not what its inline constant gives.
            (_, Some(_)) if value_type == OperandType::I16 && !is_real && self.has_room() => {}
            (_, Some(index)) => return Ok(240 + index as u32),
            _ => {}
        }
        if self.pending.is_some() {
            return Err("an instruction has room for one literal".to_owned());
        }
        // A double's short literal is its high half.
        let is_high_half = value_type == OperandType::F64 && !is_real && fits(32) && wide.is_none();
        let is_short = match value_type {
            OperandType::F64 => is_high_half || bits as u32 == 0,
            _ => (0..1 << 31).contains(&bits),
        };
        let is_fixed = self.instruction.form().slots().any(|it| it.code == Code::WideLiteral);
        if wide.is_some() || is_fixed || may_widen && !is_short {
            return self.literal(if is_high_half { bits << 32 } else { bits } as u64, true);
        }
        let word = match value_type {
            OperandType::F64 if is_real || !fits(32) && bits as u32 == 0 => (bits >> 32) as u32,
            _ if !fits(32) => return Err(format!("{text} does not fit in 32 bits")),
            _ if width == 16 && fits(16) => unsigned as u32,
            _ => bits as u32,
        };
        self.literal(word.into(), false)
    }

    /// Whether the encoding can have a literal.
    fn has_room(&self) -> bool {
        use Encoding::*;
        match self.instruction.encoding() {
            Sop1 | Sop2 | Sopc | Sopk | Vop1 | Vop2 | Vopc | Vopd => true,
            Vop3 | Vop3p => self.instruction.target.generation() >= Generation::Gfx10,
            _ => false,
        }
    }

    fn has_wide_room(&self) -> bool {
        use Encoding::*;
        self.instruction.target.has(Feature::Gfx1250Instructions)
            && matches!(self.instruction.encoding(), Sop1 | Sop2 | Sopc | Vop1 | Vop2 | Vopc)
    }

    fn literal(&mut self, bits: u64, is_wide: bool) -> Result<u32, String> {
        let was_wide = std::mem::replace(&mut self.instruction.has_wide_literal, is_wide);
        match self.literal.replace(bits) {
            _ if !self.has_room() || is_wide && !self.has_wide_room() => {
                Err("this encoding has no room for a literal".to_owned())
            }
            Some(other) if (other, was_wide) != (bits, is_wide) => {
                Err("an instruction has room for one literal".to_owned())
            }
            _ => Ok(if is_wide { WIDE_LITERAL } else { LITERAL }),
        }
    }

    /// Decodes the words, and checks that they say what the text does.
    fn finish(self) -> Result<(Instruction, Option<Pending>), String> {
        let mut draft = Instruction { opcode: self.whole, ..self.instruction };
        if let Some(bits) = self.literal {
            let words = &[bits as u32, (bits >> 32) as u32][..draft.literal_size() as usize / 4];
            let mut slots = draft.parts().flat_map(|part| part.form().slots());
            draft.size += if slots.any(is_fixed_literal) { 0 } else { draft.literal_size() as u8 };
            let end = usize::from(draft.size / 4);
            draft.words[end - words.len()..end].copy_from_slice(words);
        }
        let decoded = Decoder::new(draft.target).decode(&draft.bytes());
        let decoded = decoded.filter(|it| {
            it.size == draft.size && !it.overruns && it.operation() == draft.operation()
        });
        let is_kept = |decoded: &Instruction| {
            self.promises.iter().all(|&(opcode, slot, promise)| {
                let part = Instruction { opcode, ..*decoded };
                match promise {
                    Promise::Raw(raw) => part.raw(slot) == raw,
                    Promise::Register(register) => self.holds(&part, slot, register),
                }
            })
        };
        match decoded.filter(|decoded| self.whole.matches(&draft.words) && is_kept(decoded)) {
            Some(decoded) => Ok((decoded, self.pending)),
            None => Err("these operands cannot go together".to_owned()),
        }
    }
}

fn is_fixed_literal(slot: &Slot) -> bool {
    matches!(slot.code, Code::Literal | Code::WideLiteral)
}

/// The text without a relocation's kind, such as `@rel32@lo`.
pub(crate) fn without_variant(text: &str) -> String {
    let Some((symbol, rest)) = text.split_once('@') else { return text.to_owned() };
    format!(
        "{symbol}{}",
        rest.trim_start_matches(|it: char| it.is_ascii_alphanumeric() || it == '@')
    )
}

fn real_bits(real: f64, value_type: OperandType) -> u64 {
    use OperandType::*;
    match value_type {
        I64 | F64 => real.to_bits(),
        I16 | F16 | V2F16 => Type::F16.rounded(real) as u64,
        Bf16 | V2Bf16 => u64::from((real as f32).to_bits() >> 16),
        _ => (real as f32).to_bits().into(),
    }
}
