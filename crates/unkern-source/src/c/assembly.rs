//! Hexagon's instructions for caches and barriers. Their helpers are fences on any other processor.

use unkern_ir::{Function, Module};

/// Each helper's name, and its instruction.
const INSTRUCTIONS: [(&str, &str); 10] = [
    ("Q6_barrier", "barrier"),
    ("Q6_syncht", "syncht"),
    ("Q6_isync", "isync"),
    ("Q6_dccleana_A", "dccleana(%0)"),
    ("Q6_dccleaninva_A", "dccleaninva(%0)"),
    ("Q6_dcinva_A", "dcinva(%0)"),
    ("Q6_icinva_A", "icinva(%0)"),
    ("Q6_dcfetch_A", "dcfetch(%0)"),
    ("Q6_l2fetch_AR", "l2fetch(%0,%1)"),
    ("Q6_l2fetch_AP", "l2fetch(%0,%1)"),
];

/// The statement that such a helper is on Hexagon.
pub fn instruction(module: &Module, function: &Function) -> Option<String> {
    let (_, text) =
        INSTRUCTIONS.iter().find(|it| module.has_plain_words && it.0 == function.name)?;
    let operand = |(_, letter)| format!(" \"r\"({letter})");
    let operands: Vec<String> = function.params().iter().zip('a'..='z').map(operand).collect();
    Some(format!("__asm__ volatile(\"{text}\" : :{} : \"memory\");", operands.join(",")))
}
