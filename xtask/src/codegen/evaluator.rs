//! Generates the evaluator: a function for each op, and a dispatcher for each form of them.

use super::list;
use super::spec::{Binding, Form, Op, Slot, Spec};

pub fn meanings(spec: &Spec) -> String {
    let functions = list(&spec.ops, "\n", meaning);
    format!(
        "#![allow(unused_variables, clippy::too_many_arguments, clippy::double_parens, unused_parens, unused_braces)]\n
        use super::names::*;
        use crate::eval::{{Datum, Event, Frame, Machine, Trap, division, event, float, memory, one, wave}};
        use crate::{{Bits, Symbol, Type}};\n\n{functions}"
    )
}

fn operand_type(form: Form, slot: &Slot) -> &'static str {
    match form {
        Form::Scalar | Form::Machine if slot.ty.is("bool") => "bool",
        Form::Scalar => "Bits",
        _ => "&[Bits]",
    }
}

fn meaning(op: &Op) -> String {
    let form = op.form();
    let mut parameters = Vec::new();
    parameters
        .extend(op.variables.iter().map(|slot| format!("{}: Type", slot.name.text.to_lowercase())));
    parameters.extend(
        op.immediates.iter().map(|slot| format!("{}: {}", slot.name.text, slot.immediate_type())),
    );
    parameters.extend(
        op.operands.iter().map(|slot| format!("{}: {}", slot.name.text, operand_type(form, slot))),
    );
    parameters.extend(op.more_operands.map(|more| format!("{}: &[&[Bits]]", more.text)));
    let code = op.value("eval", "");
    let fitted = |slot: &Slot, value: &str| {
        if slot.ty.is_bool() {
            format!("Bits::from({value})")
        } else {
            format!("{}.wrap({value})", slot.ty.rust())
        }
    };
    let (returns, body) = match (form, &op.results[..]) {
        (Form::Machine, _) => {
            parameters.push("machine: &mut dyn Machine".to_owned());
            let fallible = code.strip_suffix('?');
            ("Result<Datum, Trap>", fallible.map_or(format!("Ok({code})"), str::to_owned))
        }
        (Form::Whole, _) => ("Datum", code.to_owned()),
        (_, [first, second]) => {
            let (first, second) = (fitted(first, "first"), fitted(second, "second"));
            ("[Bits; 2]", format!("let (first, second) = {code}; [{first}, {second}]"))
        }
        (_, results) => ("Bits", fitted(&results[0], code)),
    };
    if form == Form::Wave {
        parameters.push("lane: usize".to_owned());
    }
    format!(
        "#[inline]\npub fn {}({}) -> {returns} {{ {body} }}\n",
        op.name(),
        parameters.join(", ")
    )
}

pub fn dispatchers(spec: &Spec) -> String {
    let arms = |form| list(spec.ops.iter().filter(|op| op.form() == form), "", arm);
    let head = "op: Op, types: &[Type], results: &[Type]";
    format!(
        "use super::meaning;\nuse crate::eval::{{Datum, Machine, Trap}};\nuse crate::{{Bits, Op, Type}};\n
        /// Computes one element of an op that needs nothing but its operands. `None` for other ops.
        pub fn scalar({head}, x: &[Bits]) -> Option<[Bits; 2]> {{
            Some(match op {{ {} _ => return None }})
        }}\n
        /// Computes an op that takes vectors whole. `None` for other ops.
        pub fn whole({head}, x: &[&[Bits]]) -> Option<Datum> {{
            Some(match op {{ {} _ => return None }})
        }}\n
        /// Computes one `lane` of a wave op, given each operand in every lane. `None` for other ops.
        /// A vector has all lanes of each element in turn, and `lane` counts on through a result's.
        pub fn in_lane({head}, x: &[&[Bits]], lane: usize) -> Option<Bits> {{
            Some(match op {{ {} _ => return None }})
        }}\n
        /// Runs an op that needs a machine, and gives its results' elements. `None` for other ops.
        pub fn on_machine({head}, x: &[&[Bits]], machine: &mut dyn Machine) -> Option<Result<Datum, Trap>> {{
            Some(match op {{ {} _ => return None }})
        }}",
        arms(Form::Scalar),
        arms(Form::Whole),
        arms(Form::Wave),
        arms(Form::Machine),
    )
}

fn arm(op: &Op) -> String {
    let form = op.form();
    let element = if form == Form::Scalar { ".element()" } else { "" };
    let mut arguments = Vec::new();
    arguments.extend(op.variables.iter().map(
        |variable| match op.binding(variable).expect("checked") {
            Binding::Operand(index) => format!("types[{index}]{element}"),
            Binding::Result(index) => format!("results[{index}]{element}"),
        },
    ));
    arguments.extend(op.immediates.iter().map(|slot| slot.name.text.to_owned()));
    arguments.extend(op.operands.iter().enumerate().map(|(index, slot)| {
        match (form, operand_type(form, slot)) {
            (Form::Scalar, "bool") => format!("x[{index}] != 0"),
            (_, "bool") => format!("x[{index}][0] != 0"),
            _ => format!("x[{index}]"),
        }
    }));
    arguments.extend(op.more_operands.map(|_| match op.operands.len() {
        0 => "x".to_owned(),
        fixed => format!("&x[{fixed}..]"),
    }));
    match form {
        Form::Wave => arguments.push("lane".to_owned()),
        Form::Machine => arguments.push("machine".to_owned()),
        Form::Scalar | Form::Whole => {}
    }
    let call = format!("meaning::{}({})", op.name(), arguments.join(", "));
    let call =
        if form == Form::Scalar && op.results.len() == 1 { format!("[{call}, 0]") } else { call };
    format!("{} => {call},", op.variant())
}
