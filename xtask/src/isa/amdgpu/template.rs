//! Turns an `AsmString` into a template that says all that LLVM's printer adds in code.

use anyhow::{Context, Result};

use super::slot::Slot;

/// The first word, without an encoding suffix.
pub fn mnemonic(assembly: &str) -> &str {
    let word = assembly.split([' ', '$', '{', '\\']).next().unwrap_or(assembly);
    ["_dpp", "_sdwa", "_e32", "_e64"]
        .iter()
        .fold(word, |word, suffix| word.trim_end_matches(suffix))
}

/// The text after the mnemonic. `$` and a letter stand for a slot: `$A` is the first.
/// `suffix` goes ahead of the destination, and `spell_vcc` shows the implied masks.
pub fn build(assembly: &str, slots: &[Slot], suffix: &str, spell_vcc: bool) -> Result<String> {
    let mut text = assembly[mnemonic(assembly).len()..].replace(['{', '}'], "");
    let has = |name: &str| slots.iter().any(|slot| slot.name == name);
    if let Some(first) = slots.first().filter(|slot| slot.carries_suffix) {
        let hole = format!("${}", first.name);
        text = text.replacen(&hole, &format!("{suffix} {hole}"), 1);
    }
    if spell_vcc && !text.contains("vcc") {
        if has("impliedSdst") {
            text = text.replacen("$src0", "$impliedSdst, $src0", 1);
        }
        if has("impliedSrc2") {
            let hole = if text.contains("$src1_modifiers") { "$src1_modifiers" } else { "$src1" };
            text = text.replacen(hole, &format!("{hole}, $impliedSrc2"), 1);
        }
    }
    if has("format") {
        text = text.replace("$format", "").replace("$soffset", "$soffset$format");
    }
    if let (Some(open), Some(close)) = (text.find("[$vaddr0"), text.find(']')) {
        text.replace_range(open..=close, "$vaddr0");
    }

    let mut parts = text.split('$');
    let mut template = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let end = part.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(part.len());
        let (name, rest) = part.split_at(end);
        let index = slots.iter().position(|slot| slot.name == name);
        let index = index.with_context(|| format!("${name} is no operand"))?;
        template.extend(['$', char::from(b'A' + index as u8)]);
        template.push_str(rest);
    }
    Ok(template.replace("  ", " ").trim_end().to_owned())
}
