//! A module's globals, with the addresses that they hold.

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::{Global, Link, Linkage, Module, Op, Space, Type};

use super::{Program, label, storage};
use crate::tree::Expr;
use crate::write::ctype::{Pointee, Pointer};
use crate::write::data::{Object, element_of, is_literal, numbers, text_of, wanted_name};
use crate::write::infer::Accesses;
use crate::write::{Dialect, literal};

pub enum Datum {
    Named(Object),
    /// A string literal, which stands where it is used.
    Literal(String),
}

/// How the module uses its globals.
#[derive(Default)]
pub struct Survey<'m> {
    accessed: FxHashMap<&'m str, Type>,
    /// Those on whose addresses something computes. Two equal literals need not have one address.
    are_measured: FxHashSet<&'m str>,
}

impl<'m> Survey<'m> {
    pub fn of(module: &'m Module) -> Self {
        let mut survey = Self::default();
        for function in &module.functions {
            let accesses = Accesses::of(function);
            let global = |value| match function.producer(value)? {
                (Op::GlobalAddress { name }, _) => Some(function.symbol(name)),
                _ => None,
            };
            for data in function.placed().map(|(_, inst)| &function.insts[inst]) {
                survey.accessed.extend(
                    data.results.first().and_then(|&it| global(it).zip(accesses.commonest(it))),
                );
                if matches!(
                    data.op,
                    Op::Eq | Op::Ne | Op::PtrToInt | Op::PtrAdd | Op::PtrIndex { .. }
                ) {
                    survey.are_measured.extend(data.args.iter().filter_map(|&arg| global(arg)));
                }
            }
        }
        survey
    }

    pub fn datum(
        &self,
        module: &Module,
        global: &'m Global,
        claim: impl FnOnce(&'m str) -> String,
    ) -> Datum {
        if let Some(text) = text_of(global)
            .filter(|_| is_literal(global) && !self.are_measured.contains(&*global.name))
        {
            return Datum::Literal(literal::string(text));
        }
        let accessed = self.accessed.get(&*global.name).copied();
        let holds_addresses = !global.links.is_empty()
            || global.variable.element.or(accessed).is_some_and(|ty| ty.space().is_some());
        let element = element_of(global, accessed);
        let (pointee, bytes) = match holds_addresses {
            true => (Pointee::Address, module.pointers.pointer(Space::Global).bytes()),
            false => (Pointee::Scalar(element), element.bytes()),
        };
        let pointer = Pointer {
            is_const: global.space == Space::Constant,
            ..Pointer::plain(Space::Generic, pointee)
        };
        let name = claim(if global.variable.linkage == Linkage::Internal {
            wanted_name(&global.name, "data")
        } else {
            &global.name
        });
        Datum::Named(Object::new(name, pointer, bytes, global.size, global.align, &module.target))
    }
}

impl Program<'_> {
    pub(in crate::write) fn address_of_global(&self, symbol: &str) -> Option<(Expr, Pointer)> {
        Some(match self.globals.get(symbol)? {
            Datum::Named(object) => object.address(),
            Datum::Literal(text) => {
                (Expr::text(text), Pointer::plain(Space::Generic, Pointee::Void))
            }
        })
    }

    pub(super) fn print_globals(&self, gaps: &mut Vec<String>) -> String {
        let (mut ahead, mut text) = (String::new(), String::new());
        let mut linked_earlier = FxHashSet::default();
        for global in &self.module.globals {
            let (Some(object), linkage) = (self.object(&global.name), global.variable.linkage)
            else {
                continue;
            };
            let section = match &*global.variable.section {
                "" => String::new(),
                name => format!(
                    " __attribute__((section({})))",
                    literal::string(super::assembler_name(name).as_bytes())
                ),
            };
            let head = format!(
                "{}{}{}{section}",
                storage(linkage),
                object.declarator(Dialect::C),
                label(&global.name, &object.name, linkage)
            );
            if linkage == Linkage::Imported || linked_earlier.contains(&*global.name) {
                ahead += &format!(
                    "{}{head};\n",
                    if linkage == Linkage::Internal { "" } else { "extern " }
                );
            }
            linked_earlier.extend(global.links.iter().map(|link| &*link.target));
            text += &match object.pointer.pointee {
                _ if linkage == Linkage::Imported => continue,
                Pointee::Scalar(element) => object.definition(&head, global, element, Dialect::C),
                _ => object.initialised(&head, self.addresses(global, gaps), Dialect::C),
            };
        }
        ahead + &text
    }

    /// A global's contents as a list of `void *`.
    fn addresses(&self, global: &Global, gaps: &mut Vec<String>) -> Vec<String> {
        let width = self.module.pointers.pointer(Space::Global).bytes();
        let number =
            |bits| if bits == 0 { "NULL".to_owned() } else { format!("(void *){bits:#x}") };
        let mut items: Vec<String> = numbers(global, width).map(number).collect();
        for link in &global.links {
            if !link.offset.is_multiple_of(width.into()) {
                gaps.push(format!(
                    "{} holds an address that is not aligned, which the source leaves out",
                    global.name
                ));
                continue;
            }
            let index = (link.offset / u64::from(width)) as usize;
            items.resize(items.len().max(index + 1), number(0));
            items[index] = self.address(link);
        }
        items.truncate(items.iter().rposition(|it| it != "NULL").map_or(0, |last| last + 1));
        items
    }

    fn address(&self, link: &Link) -> String {
        let (start, needs_cast) = match self.globals.get(&*link.target) {
            Some(Datum::Literal(text)) => (text.clone(), false),
            Some(Datum::Named(it)) => (
                format!("{}{}", if it.length.is_some() { "" } else { "&" }, it.name),
                it.pointer.is_const,
            ),
            None => (self.functions[&*link.target].name.clone(), true),
        };
        match link.addend {
            0 if needs_cast => format!("(void *){start}"),
            0 => start,
            addend => format!("(uint8_t *){start} + {addend}"),
        }
    }
}
