//! Matrix products.

use unkern_ir::{Emit, Op, Type, Values};

use super::instructions::flag;
use super::words::packed;
use super::{Call, Intrinsics};

/// The names of the formats of `f8f6f4` in the order of their numbers, and their bits.
const FORMATS: [(&str, usize); 5] = [("FP8", 8), ("BF8", 8), ("FP6", 6), ("BF6", 6), ("FP4", 4)];
const SCALE_FORMATS: [&str; 3] = ["E8", "E5M3", "E4M3"];

impl Intrinsics {
    pub(super) fn matrix(&self, name: &str, call: &mut Call) -> Option<Values> {
        // The lifter takes a product that may saturate not to overflow, and then the mode does not matter.
        call.saturates.get_or_insert(true);
        let operation = format!("v_{}", name.trim_end_matches(".tied").replace('.', "_"));
        let mut operands = call.operands.to_vec();
        let text = match name.split('.').next()? {
            "mfma" if name.starts_with("mfma.scale") => {
                scaled_mfma(&operation, call, &mut operands)?
            }
            "mfma" if name.starts_with("mfma.f64") && call.immediate(5)? != 0 => {
                let [a, b, c] = [0, 1, 2].map(|bit| call.immediate(5).unwrap_or(0) >> bit & 1);
                format!("{operation} {{=m}}, {{v0}}, {{v1}}, {{m2}} neg:[{a},{b},{c}]")
            }
            "mfma" => {
                let settings = settings(call, &[("cbsz", 3), ("abid", 4), ("blgp", 5)])?;
                format!("{operation} {{=m}}, {{v0}}, {{v1}}, {{m2}}{settings}")
            }
            "smfmac" => {
                let settings = settings(call, &[("cbsz", 4), ("abid", 5)])?;
                format!("{operation} {{=v2}}, {{v0}}, {{v1}}, {{v3}}{settings}")
            }
            _ if name.ends_with("f4") => scaled_wmma(&operation, call, &mut operands)?,
            family => wmma(&operation, family == "swmmac", call)?,
        };
        self.expand(&text, &mut call.with(&operands, call.results))
    }
}

/// Those that are not zero, as not every instruction has each.
fn settings(call: &Call, names: &[(&str, usize)]) -> Option<String> {
    let setting = |&(name, index): &(&str, usize)| {
        call.immediate(index)
            .map(|it| if it == 0 { String::new() } else { format!(" {name}:{it}") })
    };
    names.iter().map(setting).collect()
}

/// Cuts a factor of so many elements to the dwords that its format fills, and names that format.
fn cut(call: &mut Call, factor: &mut Values, format: usize, count: usize) -> Option<&'static str> {
    let (name, bits) = FORMATS.get(call.immediate(format)? as usize)?;
    *factor = packed(call.code, factor)?.get(..count * bits / 32)?.into();
    Some(name)
}

fn scaled_mfma(operation: &str, call: &mut Call, operands: &mut [Values]) -> Option<String> {
    (operands.len() == 9).then_some(())?;
    cut(call, &mut operands[0], 3, 32)?;
    cut(call, &mut operands[1], 4, 32)?;
    let settings = settings(call, &[("cbsz", 3), ("blgp", 4)])?;
    // LLVM takes two constant zeros for no scaling.
    if [6, 8].map(|it| call.immediate(it)) == [Some(0); 2] {
        let operation = operation.replace("_scale", "");
        return Some(format!("{operation} {{=v}}, {{v0}}, {{v1}}, {{v2}}{settings}"));
    }
    for at in [6, 8] {
        let byte = call.immediate(at - 1).filter(|&it| it < 4)?;
        operands[at][0] = call.code.by_constant(Op::Lshr, operands[at][0], (8 * byte).into());
    }
    Some(format!(
        "{operation} {{=v}}, {{v0}}, {{v1}}, {{v2}}, {{v6}}, {{v8}} op_sel_hi:[0,0,0]{settings}"
    ))
}

/// What gfx125x does to the sign of an addend.
fn addend_signs(modifier: u32) -> String {
    flag(" neg_lo:[0,0,1]", modifier & 1).to_owned() + flag(" neg_hi:[0,0,1]", modifier & 2)
}

fn scaled_wmma(operation: &str, call: &mut Call, operands: &mut [Values]) -> Option<String> {
    // Each factor follows its format, unless the name has that.
    let (mut formats, has_formats) = (String::new(), operation.ends_with("f8f6f4"));
    for (letter, at) in [('a', 0), ('b', 2)].into_iter().filter(|_| has_formats) {
        let name = cut(call, operands.get_mut(at + 1)?, at, 64)?;
        formats += &format!(" matrix_{letter}_fmt:MATRIX_FMT_{name}");
    }
    let [a, b, c] = if has_formats { [1, 3, 5] } else { [0, 1, 3] };
    let mut text = format!("{operation} {{=v}}, {{v{a}}}, {{v{b}}}, {{v{c}}}");
    let is_scaled = operands.len() > c + 1;
    if is_scaled {
        text += &format!(", {{v{}}}, {{v{}}}", c + 3, c + 6);
    }
    text += &formats;
    for (letter, at) in [('a', c + 1), ('b', c + 4)].into_iter().filter(|_| is_scaled) {
        let (row, format) = (call.immediate(at)?, call.immediate(at + 1)?);
        text += &format!(
            " matrix_{letter}_scale:MATRIX_SCALE_ROW{row} matrix_{letter}_scale_fmt:MATRIX_SCALE_FMT_{}",
            SCALE_FORMATS.get(format as usize)?
        );
    }
    Some(text + &addend_signs(call.immediate(c - 1)?))
}

/// The operands differ by generation and by LLVM's version, and their types show which are meant.
fn wmma(operation: &str, is_sparse: bool, call: &mut Call) -> Option<String> {
    let has_signs = call.type_at(0)? == Type::BOOL;
    let ([a, b], next) = if has_signs { ([1, 3], 4) } else { ([0, 1], 2) };
    let has_modifier = call.scalar(next).is_some_and(|it| call.code.type_of(it) == Type::I16);
    let c = next + usize::from(has_modifier);
    let mut text = match is_sparse {
        true => format!("{operation} {{=v{c}}}, {{v{a}}}, {{v{b}}}, {{v{}}}", c + 1),
        _ if operation.contains("bf16f32") => {
            format!("{operation} {{=v}}, {{v{a}}}, {{v{b}}}, {{v{c}}}")
        }
        false => format!("{operation} {{=v{c}}}, {{v{a}}}, {{v{b}}}, {{=v{c}}}"),
    };
    // A pair of flags at the end only says that the factors are used again.
    let flags = call.operands.len().checked_sub(c + 1 + usize::from(is_sparse))?;
    let last = if flags % 2 == 1 { call.immediate(call.operands.len() - 1)? } else { 0 };
    if operation.contains("_iu") {
        text += " neg_lo:[{i0},{i2},0]";
        return Some(text + flag(" clamp", last));
    }
    (!has_signs || call.immediate(0)? | call.immediate(2)? == 0).then_some(())?;
    text += &addend_signs(if has_modifier { call.immediate(next)? } else { 0 });
    Some(text + flag(" op_sel:[0,0,1]", last))
}
