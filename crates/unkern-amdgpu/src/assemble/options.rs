//! Reads what follows the operands, and the operands that pack several fields. Where the printer
//! has a spelling for each value, that is turned round rather than written down again.

use std::cell::RefCell;

use rustc_hash::FxHashMap;

use super::draft::{DESTINATION_SELECT, Draft, OP_SEL_SHIFT, Piece};
use super::{expression, syntax};
use crate::field::SCALE_OFFSET;
use crate::modifiers::{ABS, NEG, OP_SEL, OP_SEL_HI};
use crate::print::choices;
use crate::print::control::{self, Counter};
use crate::tables::{Code, Slot, Style, flag};
use crate::{Field, Generation, Instruction};

const DPP8_MARKER: u32 = 233;
const SELECT_DWORD: u32 = 6;
const UNUSED_PRESERVE: u32 = 2;

/// For a slot, by its address in the tables: the value of each text that it can print as.
#[derive(Default)]
pub struct Spellings(RefCell<FxHashMap<usize, FxHashMap<String, u32>>>);

/// Leaves out what assemblers differ in.
fn plain(text: &str) -> String {
    let text: String = text.chars().filter(|letter| !" \t_:".contains(*letter)).collect();
    let mut text = text.to_ascii_lowercase();
    for (long, short) in
        [("unusedunused", "unused"), ("sqrsrcimg", ""), ("(msg", "("), ("rtwb", "wb")]
    {
        if text.contains(long) {
            text = text.replace(long, short);
        }
    }
    text
}

fn printed(mut instruction: Instruction, slot: &Slot, raw: u32) -> Option<String> {
    slot.insert(&mut instruction.words, raw);
    let mut text = String::new();
    (instruction.raw(slot) == raw && instruction.write_slot(slot, &mut text).is_ok())
        .then_some(text)
}

/// Takes out the option `name` or `name:value`, and gives its value.
fn take<'a>(tokens: &mut Vec<&'a str>, label: &str) -> Option<&'a str> {
    let name = label.trim_matches([' ', ':']);
    let split = |token: &'a str| token.split_once(':').unwrap_or((token, "1"));
    let index = tokens.iter().position(|token| split(token).0.trim().eq_ignore_ascii_case(name))?;
    Some(split(tokens.remove(index)).1.trim())
}

impl Draft<'_> {
    pub fn options(&mut self, pieces: &[Piece], mut tokens: Vec<&str>) -> Result<(), String> {
        let mut policy = None;
        for &piece in pieces {
            match piece {
                Piece::Word(word) => {
                    _ = take(&mut tokens, word).ok_or(format!("it needs `{word}`"))?
                }
                Piece::Slot(slot) if slot.style == Style::CachePolicy => policy = Some(slot),
                Piece::Slot(slot) => self.option(slot, &mut tokens)?,
            }
        }
        let form = self.instruction.form();
        for slot in form.slots().filter(|slot| slot.code == Code::Dpp8Marker) {
            if self.instruction.raw(slot) < DPP8_MARKER {
                self.set(slot, DPP8_MARKER);
            }
        }
        // Halves can be chosen in all of VOP3, although LLVM has the option only for some of it.
        if form.has(flag::VOP3)
            && self.instruction.target.generation() >= Generation::Gfx10
            && let Some(text) = take(&mut tokens, "op_sel")
        {
            self.select_halves(text)?;
        }
        // Up to LLVM 19, dot products of bytes showed this, which has no effect on them.
        if self.instruction.operation().starts_with("v_dot") {
            take(&mut tokens, "op_sel_hi");
        }
        match (policy, tokens.first()) {
            (Some(slot), _) => self.cache_policy(slot, &tokens),
            (None, Some(token)) => Err(format!("unexpected `{token}`")),
            (None, None) => Ok(()),
        }
    }

    fn option(&mut self, slot: &'static Slot, tokens: &mut Vec<&str>) -> Result<(), String> {
        let raw = match slot.style {
            // Both values of `bound_ctrl` have meant the same.
            Style::Optional(label) if slot.field == Field::BoundCtrl => {
                take(tokens, label).is_some().into()
            }
            Style::Optional(label) if slot.code == Code::Dpp8Marker => {
                DPP8_MARKER + u32::from(take(tokens, label).is_some_and(|value| value != "0"))
            }
            Style::Flag(label) if take(tokens, label).is_some() => 1,
            Style::Flag(_) => return Ok(()),
            Style::Decimal(label)
            | Style::Optional(label)
            | Style::Hex(label)
            | Style::ScalarOffset(label) => match take(tokens, label) {
                Some(text) => return self.number(slot, text),
                None if matches!(slot.field, Field::RowMask | Field::BankMask) => 15,
                None => return Ok(()),
            },
            Style::Offset | Style::ChannelMask | Style::Swizzle
                if !tokens.iter().any(|token| token.contains("swizzle(")) =>
            {
                let label = if slot.style == Style::ChannelMask { "dmask" } else { "offset" };
                return take(tokens, label).map_or(Ok(()), |text| self.number(slot, text));
            }
            Style::TruthTable => {
                return take(tokens, "bitop3").map_or(Ok(()), |text| self.number(slot, text));
            }
            Style::Choice(label) => {
                let Some(text) = take(tokens, label) else { return Ok(()) };
                match choices(slot.field).iter().position(|name| *name == text) {
                    Some(raw) => raw as u32,
                    None => return self.number(slot, text),
                }
            }
            Style::Dpp8 => {
                let lanes = self.numbers(take(tokens, "dpp8").ok_or("it needs `dpp8`")?, 7)?;
                lanes.iter().take(8).rfold(0, |all, lane| all << 3 | lane)
            }
            Style::SourceBits | Style::PermuteControl | Style::ByteSelect => {
                return self.source_bits(slot, tokens);
            }
            _ => match (self.take_spelled(slot, tokens), slot.style) {
                (Some(raw), _) => raw,
                (None, Style::SdwaSelect(_)) => SELECT_DWORD,
                (None, Style::SdwaUnused) if !self.is_clrx() => UNUSED_PRESERVE,
                (None, Style::BufferFormat) => 1,
                (None, Style::DppControl) => return Err("it needs a choice of lanes".to_owned()),
                (
                    None,
                    Style::ExportSource | Style::ExportTarget | Style::Channel | Style::Parameter,
                ) => {
                    return Err("graphics instructions can be given only as `.long`".to_owned());
                }
                (None, _) => return Ok(()),
            },
        };
        self.set(slot, raw).then_some(()).ok_or_else(|| "an option is out of range".to_owned())
    }

    fn take_spelled(&self, slot: &'static Slot, tokens: &mut Vec<&str>) -> Option<u32> {
        let mut found = tokens.iter().enumerate();
        let (index, raw) =
            found.find_map(|(index, token)| Some((index, self.spelled(slot, token)?)))?;
        tokens.remove(index);
        Some(raw)
    }

    fn spelled(&self, slot: &'static Slot, text: &str) -> Option<u32> {
        let mut spellings = self.assembler.spellings.0.borrow_mut();
        let known = spellings.entry(std::ptr::from_ref(slot).addr()).or_insert_with(|| {
            let last = match slot.style {
                Style::Delay | Style::Message => 0x7ff,
                Style::IndexMode => 15,
                _ => slot.mask().min(0xffff),
            };
            // Downwards, so that of two values with one text the lower stays.
            let texts = (0..=last).rev().map(|raw| (printed(self.instruction, slot, raw), raw));
            texts.filter_map(|(text, raw)| Some((plain(&text?), raw))).collect()
        });
        let text = plain(text);
        // CLRX leaves the 1 out of `wave_shl:1`.
        let counted = || known.get(&format!("{text}1")).filter(|_| text.starts_with("wave"));
        known.get(&text).or_else(counted).copied()
    }

    fn numbers(&self, text: &str, most: u32) -> Result<Vec<u32>, String> {
        let number = |item| {
            let value = u32::try_from(expression::constant(item, self.symbols)?).ok();
            value.filter(|&value| value <= most).ok_or_else(|| format!("{item} is out of range"))
        };
        syntax::list(text).ok_or_else(|| format!("`{text}` is no list"))?.map(number).collect()
    }

    fn select_halves(&mut self, text: &str) -> Result<(), String> {
        let (form, bits) = (self.instruction.form(), self.numbers(text, 1)?);
        let sources = Field::SOURCES.iter().filter(|it| form.slot(it.0).is_some()).count();
        for (place, bit) in bits.into_iter().enumerate() {
            let place = if place < sources { place } else { DESTINATION_SELECT };
            self.instruction.words[0] |= bit << (OP_SEL_SHIFT + place);
        }
        Ok(())
    }

    /// `op_sel` and its kin, which have a bit in the modifiers of each source.
    fn source_bits(&mut self, slot: &Slot, tokens: &mut Vec<&str>) -> Result<(), String> {
        let form = self.instruction.form();
        let (label, mask) = match slot.field {
            Field::OpSel => ("op_sel", OP_SEL),
            Field::OpSelHi => ("op_sel_hi", OP_SEL_HI),
            Field::NegLo => ("neg_lo", NEG),
            _ => ("neg_hi", ABS),
        };
        let bits = match take(tokens, label) {
            Some(text) if !form.has(flag::VOP3P) && slot.style != Style::ByteSelect => {
                return self.select_halves(text);
            }
            Some(text) => self.numbers(text, 1)?,
            None if slot.field == Field::OpSelHi && form.has(flag::PACKED) => vec![1; 3],
            None => return Ok(()),
        };
        let places = match slot.style {
            Style::ByteSelect => {
                vec![(Field::Src0Modifiers, OP_SEL), (Field::Src0Modifiers, OP_SEL_HI)]
            }
            _ => Field::SOURCES.iter().map(|&(_, modifiers)| (modifiers, mask)).collect(),
        };
        for ((field, mask), bit) in places.into_iter().zip(bits) {
            if form.slot(field).is_some_and(|slot| !self.set_bits(slot, bit * mask))
                && mask != OP_SEL_HI
            {
                return Err(format!("it cannot have this `{label}`"));
            }
        }
        Ok(())
    }

    /// The policy must account for all tokens that are left.
    fn cache_policy(&mut self, slot: &'static Slot, tokens: &[&str]) -> Result<(), String> {
        let sorted = |words: &mut dyn Iterator<Item = &str>| {
            let mut words: Vec<_> = words.map(plain).collect();
            words.sort();
            words
        };
        let wanted = sorted(&mut tokens.iter().copied());
        let spells = |&raw: &u32| {
            printed(self.instruction, slot, raw)
                .is_some_and(|text| sorted(&mut text.split_whitespace()) == wanted)
        };
        let mut policies = (0..64).chain((0..64).map(|raw| raw | SCALE_OFFSET));
        match policies.find(spells) {
            Some(raw) if self.set(slot, raw) => Ok(()),
            _ if tokens.is_empty() => Err("it needs the option that asks for a result".to_owned()),
            _ => Err(format!("unexpected `{}`", tokens.join(" "))),
        }
    }

    /// An operand such as `hwreg(...)`, or the number that it stands for.
    pub fn named_number(&mut self, slot: &'static Slot, text: &str) -> Result<(), String> {
        let raw = match syntax::argument(text, "hwreg") {
            Some(fields) => Some(self.hardware_register(fields)?),
            None => self.spelled(slot, text),
        };
        match raw {
            Some(raw) if self.set(slot, raw) => Ok(()),
            _ => self.number(slot, text),
        }
    }

    fn hardware_register(&self, text: &str) -> Result<u32, String> {
        let fields: Vec<_> = text.split(',').map(str::trim).collect();
        let number = |text: &str, range: std::ops::RangeInclusive<i64>| {
            let value =
                Some(expression::constant(text, self.symbols)?).filter(|it| range.contains(it));
            value.map(|value| value as u32).ok_or_else(|| format!("{text} is out of range"))
        };
        let name = fields[0].to_ascii_uppercase();
        let name = name.trim_start_matches("HW_REG_").trim_start_matches("WAVE_");
        let is_named =
            |&it: &u32| control::hardware_register_name(it, self.instruction.target) == Some(name);
        let register = (0..64).find(is_named).map_or_else(|| number(fields[0], 0..=63), Ok)?;
        let (offset, width) = match fields[1..] {
            [] => (0, 32),
            [offset, width] => (number(offset, 0..=31)?, number(width, 1..=32)?),
            _ => {
                return Err(
                    "`hwreg` takes a register, and perhaps an offset and a width".to_owned()
                );
            }
        };
        Ok(register | offset << 6 | (width - 1) << 11)
    }

    /// Reads the only operand of an instruction, if it is of a kind that has blanks in it.
    pub fn control_word(&mut self, slot: &'static Slot, text: &str) -> Option<Result<(), String>> {
        let target = self.instruction.target;
        let counters = match slot.style {
            Style::WaitCounters => &control::wait_fields(target)[..],
            Style::DependencyCounters => control::dependency_fields(target),
            Style::Delay | Style::Version => return Some(self.named_number(slot, text)),
            Style::Optional(" ") if text.is_empty() => return Some(Ok(())),
            Style::Optional(" ") => return Some(self.number(slot, text)),
            _ => return None,
        };
        if !text.starts_with(char::is_alphabetic) || !text.contains('(') {
            return Some(self.number(slot, text));
        }
        Some(self.counters(counters, text).map(|raw| _ = self.set(slot, raw)))
    }

    fn counters(&self, counters: &[Counter], text: &str) -> Result<u32, String> {
        let mut raw = counters.iter().fold(0, |all, (_, mask)| all | mask);
        for item in text.split_inclusive(')').map(|item| item.trim_matches([' ', '\t', '&', ','])) {
            let named = |&(name, mask): &Counter| Some((syntax::argument(item, name)?, mask));
            let (value, mask) =
                counters.iter().find_map(named).ok_or_else(|| format!("`{item}` is no counter"))?;
            let value = u32::try_from(expression::constant(value, self.symbols)?).ok();
            let bits = value.and_then(|value| control::scatter(value, mask));
            raw = raw & !mask | bits.ok_or_else(|| format!("`{item}` is out of range"))?;
        }
        Ok(raw)
    }
}
