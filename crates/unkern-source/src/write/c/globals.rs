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
            let insts = function.placed().map(|(_, inst)| &function.insts[inst]);
            let operands = insts
                .filter(|it| !matches!(it.op, Op::Load { .. }))
                .flat_map(|it| it.args.iter().copied());
            let held: FxHashSet<_> =
                operands.chain(function.blocks.values().flat_map(|it| it.exit.uses())).collect();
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
                    // A literal that is only indexed may have another address each time.
                    let is_indexed = module.has_plain_words
                        && matches!(data.op, Op::PtrAdd | Op::PtrIndex { .. })
                        && !held.contains(&data.results[0]);
                    survey.are_measured.extend(
                        data.args.iter().filter_map(|&arg| global(arg)).filter(|_| !is_indexed),
                    );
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
        if let Some(text) = text_of(global).filter(|_| {
            is_literal(global) && !is_member(global) && !self.are_measured.contains(&*global.name)
        }) {
            return Datum::Literal(literal::string(text));
        }
        // A member's type must leave it in its place.
        let fits = |ty: &Type| {
            !is_member(global)
                || (global.size | u64::from(global.align)).is_multiple_of(ty.bytes().into())
        };
        let accessed = self.accessed.get(&*global.name).copied().filter(fits);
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
        let align = if is_member(global) { 1 } else { global.align };
        Datum::Named(Object::new(name, pointer, bytes, global.size, align, &module.target))
    }
}

fn is_member(global: &Global) -> bool {
    !global.variable.group.is_empty()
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
        let is_one = |a: &Global, b: &Global| is_member(a) && a.variable.group == b.variable.group;
        for members in self.module.globals.chunk_by(is_one) {
            let global = &members[0];
            if is_member(global) {
                let is_needed = members.iter().any(|it| linked_earlier.contains(&*it.name));
                let (declaration, values) = self.group(members, is_needed, gaps);
                if is_needed {
                    ahead += &format!("{declaration};\n");
                }
                let name = &self.groups[&*global.variable.group];
                let head =
                    if is_needed { format!("static struct {name} {name}") } else { declaration };
                text += &if values.is_empty() {
                    format!("{head};\n")
                } else {
                    format!("{head} = {{\n{values}}};\n")
                };
                linked_earlier
                    .extend(members.iter().flat_map(|it| &it.links).map(|link| &*link.target));
                continue;
            }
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
                "{}{}{}{}{section}{}",
                storage(linkage),
                if global.variable.binding.is_thread_local { "_Thread_local " } else { "" },
                object.declarator(Dialect::C),
                label(&global.name, &object.name, linkage),
                self.attributes(&global.variable.binding, None)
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

    /// The declaration of a struct of globals, and the lines of its initialiser. It is never `const`:
    /// even without optimising, gcc then folds a read beyond a member to zero.
    fn group(&self, members: &[Global], has_tag: bool, gaps: &mut Vec<String>) -> (String, String) {
        let name = &self.groups[&*members[0].variable.group];
        let (mut fields, mut values) = (String::new(), String::new());
        for (global, object) in members.iter().filter_map(|it| Some((it, self.object(&it.name)?))) {
            let pointer = Pointer { is_const: false, ..object.pointer };
            let own = Object {
                name: object.name[name.len() + 1..].to_owned(),
                pointer,
                ..object.clone()
            };
            fields += &format!("    {};\n", own.declarator(Dialect::C));
            let head = format!(".{}", own.name);
            let value = match pointer.pointee {
                Pointee::Scalar(element) => own.definition(&head, global, element, Dialect::C),
                _ => own.initialised(&head, self.addresses(global, gaps), Dialect::C),
            };
            if pointer.pointee == Pointee::Address
                && !(global.size | u64::from(global.align)).is_multiple_of(4)
            {
                gaps.push(format!("{} holds an address, and is not made of words", global.name));
            }
            if let Some(value) = value.strip_suffix(";\n").filter(|it| *it != head) {
                values += &format!("    {},\n", value.replace('\n', "\n    "));
            }
        }
        let align = members
            .iter()
            .map(|it| it.align)
            .max()
            .filter(|&it| it > 4)
            .map(|it| format!("_Alignas({it}) "));
        let tag = if has_tag { format!("{name} ") } else { String::new() };
        (format!("static {}struct {tag}{{\n{fields}}} {name}", align.unwrap_or_default()), values)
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
