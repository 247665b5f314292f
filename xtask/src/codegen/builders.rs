//! Generates the builders, and the type checks that they and the verifier run.

use super::list;
use super::spec::{Binding, Op, Spec};

pub fn builders(spec: &Spec) -> String {
    let methods = list(&spec.ops, "\n", |op| {
        let has_defaults =
            op.immediates.iter().chain(&op.operands).any(|slot| slot.default.is_some());
        if has_defaults {
            builder(op, "", true) + "\n" + &builder(op, "_with", false)
        } else {
            builder(op, "", false)
        }
    });
    format!(
        "use super::names::*;\nuse crate::{{Emit, Op, Symbol, Type, Value, Values}};\n
        /// One method for each op: result types that operands do not decide, then immediates, then
        /// operands. A method ending in `_with` also takes those that have defaults.
        #[allow(clippy::too_many_arguments)]
        pub trait Build: Emit {{ {methods} }}\n
        impl<E: Emit + ?Sized> Build for E {{}}"
    )
}

fn builder(op: &Op, suffix: &str, use_defaults: bool) -> String {
    let mut parameters = vec!["&mut self".to_owned()];
    let mut body = String::new();
    let types = list(&op.results, ", ", |slot| slot.ty.rust());
    for variable in &op.variables {
        let name = variable.name.text.to_lowercase();
        let is_used = types.split([',', '.', ' ']).any(|word| word == name);
        match op.binding(variable) {
            Some(Binding::Operand(index)) if is_used => {
                body += &format!("let {name} = self.type_of({});", op.operands[index].name.text);
            }
            Some(Binding::Result(_)) => parameters.push(format!("{name}: Type")),
            _ => {}
        }
    }
    if op.any_results {
        parameters.push("results: &[Type]".to_owned());
    }
    for slot in &op.immediates {
        match slot.immediate_default().filter(|_| use_defaults) {
            Some(default) => body += &format!("let {} = {default};", slot.name.text),
            None => parameters.push(format!("{}: {}", slot.name.text, slot.immediate_type())),
        }
    }
    for slot in &op.operands {
        let name = slot.name.text;
        match slot.default.filter(|_| use_defaults).map(|default| default.text) {
            Some(truth) if slot.ty.is("bool") => {
                body += &format!("let {name} = self.boolean({truth});")
            }
            Some(number) => {
                body += &format!("let {name} = self.constant({}, {number});", slot.ty.rust())
            }
            None => parameters.push(format!("{name}: Value")),
        }
    }
    let mut operands = format!("&[{}]", list(&op.operands, ", ", |slot| slot.name.text.to_owned()));
    if let Some(more) = op.more_operands {
        parameters.push(format!("{}: &[Value]", more.text));
        operands = match op.operands.len() {
            0 => more.text.to_owned(),
            _ => format!("&[{operands}, {}].concat()", more.text),
        };
    }
    let types = if op.any_results { "results".to_owned() } else { format!("&[{types}]") };
    let emit = format!("self.emit({}, {operands}, {types})", op.variant());
    let (returns, finish) = match op.results.len() {
        _ if op.any_results => ("-> Values".to_owned(), emit),
        0 => (String::new(), format!("{emit};")),
        1 => ("-> Value".to_owned(), format!("{emit}[0]")),
        count => (
            format!("-> ({})", vec!["Value"; count].join(", ")),
            format!(
                "let results = {emit}; ({})",
                list(0..count, ", ", |i| format!("results[{i}]"))
            ),
        ),
    };
    let (doc, parameters) = (op.named.doc_comment(), parameters.join(", "));
    format!("{doc}fn {}{suffix}({parameters}) {returns} {{ {body} {finish} }}\n", op.name())
}

pub fn type_checks(spec: &Spec) -> String {
    // Ops with the same rules share an arm, which keeps the file short.
    let mut arms: Vec<(Vec<String>, String)> = Vec::new();
    for op in &spec.ops {
        let body = type_check(op);
        let reads_immediates = op.values("require").next().is_some() && !op.immediates.is_empty();
        let shared = arms.iter_mut().find(|(_, known)| *known == body && !reads_immediates);
        match shared {
            Some((patterns, _)) => patterns.push(op.wildcard()),
            None => {
                arms.push((vec![if reads_immediates { op.variant() } else { op.wildcard() }], body))
            }
        }
    }
    let arms =
        list(arms, "", |(patterns, body)| format!("{} => {{ {body} }}", patterns.join(" | ")));
    format!(
        "use super::names::*;\nuse crate::eval::wave;\nuse crate::typing::{{Class, Signature}};\nuse crate::{{Op, Type}};\n
        /// Checks an op's types and constraints against the spec.
        #[allow(unused_variables)]
        pub fn check_types(op: Op, operands: &[Type], results: &[Type]) -> Result<(), String> {{
            let s = Signature {{ op, operands, results }};
            match op {{ {arms} }}
            Ok(())
        }}"
    )
}

fn type_check(op: &Op) -> String {
    let range = |count, open| {
        if open { format!("{count}..=usize::MAX") } else { format!("{count}..={count}") }
    };
    let mut body = format!(
        "s.counts({}, {})?;",
        range(op.operands.len(), op.more_operands.is_some()),
        range(op.results.len(), op.any_results)
    );
    let mut bound = Vec::new();
    for variable in &op.variables {
        let place = match op.binding(variable).expect("checked") {
            Binding::Operand(index) => ("operand", index),
            Binding::Result(index) => ("result", index),
        };
        let (name, class) = (variable.name.text.to_lowercase(), variable.ty.written());
        body += &format!("let {name} = s.{}_in({}, Class::{class})?;", place.0, place.1);
        bound.push(place);
    }
    for condition in op.values("require") {
        body += &format!("s.require({condition}, {condition:?})?;");
    }
    for (side, slots) in [("operand", &op.operands), ("result", &op.results)] {
        for (index, slot) in slots.iter().enumerate() {
            if !bound.contains(&(side, index)) {
                body += &format!("s.{side}_is({index}, {})?;", slot.ty.rust());
            }
        }
    }
    body
}
