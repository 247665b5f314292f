//! Generates the reference page.

use super::list;
use super::spec::{Op, Slot, Spec};

pub fn page(spec: &Spec) -> String {
    let mut page =
        "# IR reference\n\nEvery op, enum and constant. [ir.md](ir.md) explains the notation.\n"
            .to_owned();
    for class in &spec.classes {
        page += &format!("\n## Class `{}`\n\n{}\n", class.name.text, class.paragraph());
        page += &list(spec.ops.iter().filter(|op| op.class.text == class.name.text), "", entry);
    }
    page += "\n## Enums\n";
    for (named, cases) in &spec.enums {
        page += &format!("\n### `{}`\n\n{}\n\n", named.name.text, named.paragraph());
        page += &list(cases, "", |case| format!("- `{}`: {}\n", case.name.text, case.paragraph()));
    }
    page += "\n## Constants\n\n";
    page + &list(&spec.constants, "", |(named, value)| {
        format!("- `{}` = {}: {}\n", named.name.text, value.text, named.paragraph())
    })
}

fn slots(slots: &[Slot]) -> Vec<String> {
    let slot = |slot: &Slot| {
        let default = slot.default.map_or(String::new(), |default| format!(" = {}", default.text));
        format!("{}: {}{default}", slot.name.text, slot.ty.written())
    };
    slots.iter().map(slot).collect()
}

fn entry(op: &Op) -> String {
    let enclosed = |open, items: Vec<String>, close| {
        if items.is_empty() { String::new() } else { format!("{open}{}{close}", items.join(", ")) }
    };
    let mut operands = slots(&op.operands);
    operands.extend(op.more_operands.map(|more| format!("{}: ..", more.text)));
    let results = if op.any_results { vec!["..".to_owned()] } else { slots(&op.results) };
    let mut text = format!(
        "\n### `{0}`\n\n`{0}{1}{2}({3}){4}`\n\n{5}\n\n",
        op.name(),
        enclosed("<", slots(&op.variables), ">"),
        enclosed("[", slots(&op.immediates), "]"),
        operands.join(", "),
        enclosed(" -> (", results, ")"),
        op.named.paragraph(),
    );
    for (key, value) in op.keys.iter().filter(|(key, _)| key.text != "eval") {
        text += &format!("- {}: `{}`\n", key.text, value.text);
    }
    text
}
