//! Generates the op enum, the named constants and enums, the property table and the text syntax.

use super::list;
use super::spec::{Named, Op, Spec, Word};

pub fn names(spec: &Spec) -> String {
    let constants = list(&spec.constants, "", |(named, value)| {
        format!("{}pub const {}: u32 = {};\n", named.doc_comment(), named.name.text, value.text)
    });
    let enums = list(&spec.enums, "", |(named, cases)| {
        named_enum(&named.doc_comment(), named.name.text, cases)
    });
    constants + &enums + &named_enum("/// A family of ops.\n", "OpClass", &spec.classes)
}

fn named_enum(doc: &str, name: &str, cases: &[Named]) -> String {
    let variants =
        list(cases, "", |case| format!("{}{},\n", case.doc_comment(), case.name.camel()));
    let all = list(cases, ", ", |case| format!("Self::{}", case.name.camel()));
    let names = list(cases, ", ", |case| format!("{:?}", case.name.text));
    format!(
        "\n{doc}#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub enum {name} {{ {variants} }}\n
        impl crate::Keyword for {name} {{
            const ALL: &[Self] = &[{all}];\n
            fn name(self) -> &'static str {{ [{names}][self as usize] }}
        }}\n"
    )
}

pub fn op_enum(spec: &Spec) -> String {
    let variants = list(&spec.ops, "", |op| {
        let fields = list(&op.immediates, ", ", |slot| {
            format!("{}: {}", slot.name.text, slot.immediate_type())
        });
        let fields = if fields.is_empty() { fields } else { format!(" {{ {fields} }}") };
        format!("{}{}{fields},\n", op.named.doc_comment(), op.named.name.camel())
    });
    let indices = list(spec.ops.iter().enumerate(), "", |(index, op)| {
        format!("{} => {index},", op.wildcard())
    });
    let symbols = list(&spec.ops, "", |op| {
        let symbol = op.immediates.iter().find(|slot| slot.ty.is("symbol"));
        symbol.map_or(String::new(), |slot| {
            format!("Op::{} {{ {1}, .. }} => Some({1}),", op.named.name.camel(), slot.name.text)
        })
    });
    format!(
        "use super::names::*;\nuse crate::Symbol;\n
        /// An operation with its immediates.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Op {{ {variants} }}\n
        impl Op {{
            /// The op's place in [`OPS`](crate::OPS).
            #[inline]
            pub fn index(self) -> usize {{ match self {{ {indices} }} }}\n
            /// The immediate that is a symbol, if there is one.
            pub fn symbol_mut(&mut self) -> Option<&mut Symbol> {{ match self {{ {symbols} _ => None }} }}
        }}"
    )
}

pub fn properties(spec: &Spec) -> String {
    let camel = |text| Word { text, offset: 0 }.camel();
    let rows = list(&spec.ops, "", |op| {
        let defaults =
            list(op.operands.iter().filter(|slot| slot.default.is_some()), ", ", |slot| {
                let bits = match slot.default.map_or("", |default| default.text) {
                    "true" => "1",
                    "false" => "0",
                    number => number,
                };
                format!("({}, {bits})", slot.ty.rust())
            });
        format!(
            "    OpInfo {{ name: {:?}, class: OpClass::{}, effects: Effects::{}, lanes: Lanes::{}, commutative: {}, \
             operands: &[{}], defaults: &[{defaults}], results: &[{}], examples: &[{}] }},\n",
            op.name(),
            op.class.camel(),
            camel(op.value("effects", "none")),
            camel(op.value("lanes", "independent")),
            op.value("commutative", "false"),
            list(&op.operands, ", ", |slot| format!("{:?}", slot.name.text)),
            list(&op.results, ", ", |slot| format!("{:?}", slot.name.text)),
            list(op.values("example"), ", ", |example| format!("{example:?}")),
        )
    });
    format!(
        "use crate::{{Effects, Lanes, OpClass, OpInfo, Type}};\n
        /// The properties of every op.\n#[rustfmt::skip]\npub static OPS: [OpInfo; {}] = [\n{rows}];\n",
        spec.ops.len()
    )
}

pub fn syntax(spec: &Spec) -> String {
    let with_immediates = spec.ops.iter().filter(|op| !op.immediates.is_empty());
    let printers = list(with_immediates, "", |op| {
        let writes = list(&op.immediates, "", |slot| match slot.immediate_default() {
            Some(default) => format!("out.optional({0:?}, {0}, {default});", slot.name.text),
            None => format!("out.required({});", slot.name.text),
        });
        format!("{} => {{ {writes} }}", op.variant())
    });
    let parsers = list(&spec.ops, "", |op| format!("{:?} => {},", op.name(), parser(op)));
    format!(
        "use super::names::*;\nuse crate::Op;\nuse crate::text::immediates::{{Reader, Writer}};\n
        pub(crate) fn print_immediates(op: Op, out: &mut Writer) {{ match op {{ {printers} _ => {{}} }} }}\n
        pub(crate) fn parse_op(name: &str, input: &mut Reader) -> Result<Op, String> {{
            Ok(match name {{ {parsers} _ => return Err(format!(\"unknown op `{{name}}`\")) }})
        }}"
    )
}

fn parser(op: &Op) -> String {
    if op.immediates.is_empty() {
        return op.variant();
    }
    let fields = list(&op.immediates, ", ", |slot| match slot.immediate_default() {
        Some(default) => format!("{0}: input.optional({0:?}, {default})?", slot.name.text),
        None => format!("{0}: input.required({0:?})?", slot.name.text),
    });
    format!("Op::{} {{ {fields} }}", op.named.name.camel())
}
