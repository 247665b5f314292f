//! Prints instructions and packets as `llvm-objdump` does.

use std::fmt;
use std::ops::Range;

use crate::register::{FP, SP};
use crate::tables::Kind;
use crate::{Class, Decoder, Instruction, Packet, Register, Value};

/// Appends a number in hexadecimal, with at least so many digits.
#[inline]
pub fn push_hex(out: &mut String, number: u32, digits: u32) {
    let digits = (8 - number.leading_zeros() / 4).max(digits);
    for place in (0..digits).rev() {
        out.push(char::from(b"0123456789abcdef"[(number >> (4 * place)) as usize & 15] & 127));
    }
}

impl Instruction {
    pub fn print(&self, out: &mut String) {
        self.print_with(out, |_, _| {});
    }

    /// Also tells where in `out` each operand stands, by its index. A tied operand may stand
    /// twice, and those that a short form leaves out stand nowhere.
    #[inline]
    pub fn print_with(&self, out: &mut String, mut placed: impl FnMut(usize, Range<usize>)) {
        let (mut pieces, mut tail) = (&self.entry.pieces[..], self.entry.tail);
        let short;
        if tail.ends_with(":raw")
            && let Some(form) = self.short_form()
        {
            short = form;
            (pieces, tail) = (&short.0[..usize::from(short.0[0].1 != u8::MAX)], &short.1);
        }
        for &(text, index) in pieces {
            out.push_str(text);
            let (start, index) = (out.len(), usize::from(index));
            let value = self.values[index];
            let is_extended = self.is_extended && index == self.opcode().extendable.into();
            if is_extended && !matches!(value, Value::Target(_)) {
                out.push('#');
            }
            match value {
                Value::Register(register) => register.print(out),
                Value::Signed(number) if number < 0 => {
                    out.push_str("-0x");
                    push_hex(out, number.unsigned_abs(), 1);
                }
                _ => {
                    out.push_str("0x");
                    push_hex(out, self.number(index), 1);
                }
            }
            placed(index, start + usize::from(is_extended && text.ends_with('#'))..out.len());
        }
        out.push_str(tail);
    }

    /// The frame instructions leave out their registers where those are the usual ones.
    fn short_form(&self) -> Option<([(&'static str, u8); 1], String)> {
        let is = |index, class, number| self.register(index) == Some(Register { class, number });
        let (pieces, last) = (&self.entry.pieces, self.opcode().slots.len() - 1);
        if self.is("S2_allocframe") {
            return is(0, Class::General, SP).then(|| ([("allocframe(#", 1)], ")".to_owned()));
        }
        let name = pieces.last()?.0.strip_prefix(" = ")?.strip_suffix('(')?;
        if !name.starts_with("dealloc") || !is(0, Class::Pair, FP) || !is(last, Class::General, FP)
        {
            return None;
        }
        let hint = &self.entry.tail[1..self.entry.tail.len() - ":raw".len()];
        Some(match self.entry.is_conditional {
            true => ([pieces[0]], format!("{}{name}{hint}", pieces[1].0)),
            false => ([("", u8::MAX)], name.to_owned()),
        })
    }
}

impl Packet {
    /// The text that `llvm-objdump` 19 gives. That overlooks the extender of a jump that compares
    /// with -1, and so shows a wrong target there.
    pub fn llvm_text(&self) -> String {
        let mut shown = self.clone();
        for instruction in shown.instructions.iter_mut().filter(|it| it.is_extended) {
            if instruction.opcode().slots.iter().any(|it| it.kind == Kind::MinusOne)
                && let Some(offset) =
                    Decoder::default().lone(instruction.word, false).and_then(|it| it.target())
            {
                let index = usize::from(instruction.opcode().extendable);
                instruction.values[index] = Value::Target(self.address.wrapping_add(offset));
            }
        }
        shown.to_string()
    }

    /// On one line, as in `{ r0 = add(r1,r2); jumpr r31 }`.
    pub fn print(&self, out: &mut String) {
        for (index, instruction) in self.instructions.iter().enumerate() {
            out.push_str(if index == 0 { "{ " } else { "; " });
            instruction.print(out);
        }
        out.push_str(match self.ends_loop {
            [false, false] => " }",
            [true, false] => " }:endloop0",
            [false, true] => " }:endloop1",
            [true, true] => " }:endloop01",
        });
    }
}

fn show(f: &mut fmt::Formatter, print: impl FnOnce(&mut String)) -> fmt::Result {
    let mut text = String::new();
    print(&mut text);
    f.write_str(&text)
}

impl fmt::Display for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        show(f, |text| self.print(text))
    }
}

impl fmt::Display for Packet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        show(f, |text| self.print(text))
    }
}
