//! The directives for sections, symbols and data that all dialects share.

use unkern_container::{SectionKind, SymbolKind};

use super::lines::{string_bytes, unquoted};
use super::program::{Fixup, FixupKind, Program};
use crate::assemble::expression::{self, Error};

/// These change nothing that the code does.
const IGNORED: &str = ".globl .global .hidden .protected .internal .weak .local .extern .ident .file \
    .loc .addrsig .addrsig_sym .cg_profile .end";
const NOP: [u8; 4] = 0xbf80_0000_u32.to_le_bytes();

/// What a section holds, by its name or by the flags that LLVM writes. `None` if it is not loaded.
fn section_kind(name: &str, flags: &str) -> Option<SectionKind> {
    let is = |family: &str| {
        name.strip_prefix(family).is_some_and(|it| it.is_empty() || it.starts_with('.'))
    };
    let has = |flag| flags.starts_with('"') && flags.contains(flag);
    Some(match () {
        () if is(".text") || has('x') => SectionKind::Code,
        () if is(".bss") => SectionKind::Zeroed,
        () if is(".data") || has('a') && has('w') => SectionKind::Writable,
        () if is(".rodata") || has('a') && !is(".note") => SectionKind::Constant,
        () => return None,
    })
}

impl Program {
    pub fn number(&self, text: &str) -> Result<i64, String> {
        expression::constant(text, &|name| self.known(name))
    }

    fn count(&self, text: &str) -> Result<u64, String> {
        u64::try_from(self.number(text)?).map_err(|_| format!("{text} is negative"))
    }

    /// Says whether the directive is one of these.
    pub fn directive(
        &mut self,
        name: &str,
        arguments: &[&str],
        line: usize,
    ) -> Result<bool, String> {
        let pattern = |program: &Self, index: usize, size: usize| {
            let value = arguments.get(index).filter(|text| !text.is_empty());
            let value = value.map(|text| program.number(text)).transpose()?;
            Ok::<_, String>(value.map(|value| value.to_le_bytes()[..size].to_vec()))
        };
        match (name, arguments) {
            (".text" | ".rodata" | ".data" | ".bss", _) => self.enter(name, section_kind(name, "")),
            (".section", &[name, ref rest @ ..]) => {
                let name = unquoted(name);
                self.enter(name, section_kind(name, rest.first().copied().unwrap_or_default()));
            }
            (".set" | ".equ", &[name, value]) => self.assign(unquoted(name), value),
            (".size", &[name, size]) => self.symbol(unquoted(name)).size = Some(size.to_owned()),
            (".type", &[name, kind]) => {
                let is_function = kind.to_ascii_lowercase().contains("func");
                self.symbol(unquoted(name)).kind =
                    Some(if is_function { SymbolKind::Function } else { SymbolKind::Data });
            }
            (".comm" | ".lcomm", &[name, size, ..]) => {
                let before = self.current;
                self.enter(".bss", Some(SectionKind::Zeroed));
                self.align(arguments.get(2).map_or(Ok(16), |unit| self.count(unit))?, &[0])?;
                self.define(unquoted(name))?;
                self.symbol(unquoted(name)).size = Some(size.to_owned());
                self.fill(&[0], self.count(size)?)?;
                self.current = before;
            }
            _ if name.starts_with(".cfi_") || IGNORED.split(' ').any(|it| it == name) => {}
            // Such a section may hold anything but what is above.
            _ if self.current.is_none() => {}
            (".byte", _) => self.data(1, arguments, line)?,
            (".short" | ".hword" | ".2byte", _) => self.data(2, arguments, line)?,
            (".long" | ".int" | ".4byte", _) => self.data(4, arguments, line)?,
            (".quad" | ".8byte", _) => self.data(8, arguments, line)?,
            (".float" | ".double", _) => {
                for text in arguments {
                    let real: f64 =
                        text.parse().map_err(|_| format!("`{text}` is not a number"))?;
                    match name {
                        ".float" => self.append(&(real as f32).to_le_bytes())?,
                        _ => self.append(&real.to_le_bytes())?,
                    }
                }
            }
            (".ascii" | ".asciz" | ".string", _) => {
                for text in arguments {
                    let mut bytes = string_bytes(text).ok_or(format!("{text} is not a string"))?;
                    bytes.extend((name != ".ascii").then_some(0));
                    self.append(&bytes)?;
                }
            }
            (".zero" | ".skip" | ".space", &[size, ..]) => {
                self.fill(&pattern(self, 1, 1)?.unwrap_or(vec![0]), self.count(size)?)?;
            }
            (".fill", &[count, ..]) => {
                let size = arguments.get(1).map_or(Ok(1), |size| self.count(size))?.min(8);
                let pattern = pattern(self, 2, size as usize)?.unwrap_or(vec![0]);
                self.fill(&pattern, self.count(count)?.saturating_mul(size))?;
            }
            (".p2align" | ".p2alignl" | ".balign" | ".balignl" | ".align", &[unit, ..]) => {
                let unit = self.count(unit)?;
                let unit = if name.starts_with(".p2") { 1 << unit.min(63) } else { unit };
                let kind = self.current.map(|index| self.sections[index].kind);
                let default = if kind == Some(SectionKind::Code) { NOP } else { [0; 4] };
                let pattern = pattern(self, 1, if name.ends_with('l') { 4 } else { 1 })?;
                self.align(unit, &pattern.unwrap_or(default.to_vec()))?;
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn data(&mut self, size: usize, values: &[&str], line: usize) -> Result<(), String> {
        for &text in values {
            let plain = crate::assemble::without_variant(text);
            let number = match expression::evaluate(&plain, &|name| self.known(name)) {
                Ok(value) => value.number,
                Err(error @ Error::Malformed(_)) => return Err(error.explain(text)),
                Err(Error::Undefined(_)) => {
                    let (kind, expression) = (FixupKind::Data(size), text.to_owned());
                    self.fixups.extend(self.here().map(|place| Fixup {
                        line,
                        place,
                        kind,
                        expression,
                    }));
                    0
                }
            };
            if size < 8 && !(-(1 << (8 * size - 1))..1 << (8 * size)).contains(&number) {
                return Err(format!("{text} does not fit in {size} bytes"));
            }
            self.append(&number.to_le_bytes()[..size])?;
        }
        Ok(())
    }
}
