//! A module's globals, with the addresses that they hold.

use std::sync::Arc;

use cranelift_entity::EntitySet;
use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::{Function, Global, Link, Linkage, Module, Op, Space, Type};

use super::C;
use super::program::{Program, assembler_name, write_label};
use crate::lower::Accesses;
use crate::lower::objects::{
    at_least_zero, contents, element_of, is_literal, new_object, text_of, wanted_name,
};
use crate::print::Printer;
use crate::tree::{
    BYTES, BinaryOp, Expr, Initializer, Literal, Name, Object, Pointee, Pointer, VOID_POINTER,
    literal,
};

pub enum Datum<'m> {
    Named(Arc<Object>),
    /// A string literal, which stands where it is used.
    Literal(&'m [u8]),
}

/// How some functions use the module's globals.
#[derive(Default)]
pub struct GlobalUses {
    accessed: FxHashMap<String, Type>,
    /// Those on whose addresses something computes. Two equal literals need not have one address.
    are_measured: FxHashSet<String>,
}

impl GlobalUses {
    pub fn of(module: &Module, function: &Function, accesses: &Accesses) -> Self {
        let mut uses = Self::default();
        let insts = || function.placed().map(|(_, inst)| &function.insts[inst]);
        let operands =
            insts().filter(|it| !matches!(it.op, Op::Load { .. })).flat_map(|it| &it.args);
        let mut is_held = EntitySet::with_capacity(function.value_count());
        is_held.extend(
            operands.copied().chain(function.blocks.values().flat_map(|it| it.exit.uses())),
        );
        let global = |value| match function.producer(value)? {
            (Op::GlobalAddress { name }, _) => Some(function.symbol(name).to_owned()),
            _ => None,
        };
        for data in insts() {
            let measures = match data.op {
                Op::GlobalAddress { name } => {
                    uses.accessed.extend(
                        accesses
                            .commonest(data.results[0])
                            .map(|ty| (function.symbol(name).to_owned(), ty)),
                    );
                    false
                }
                // A literal that is only indexed may have another address each time.
                Op::PtrAdd | Op::PtrIndex { .. } => {
                    !module.has_plain_words || is_held.contains(data.results[0])
                }
                op => matches!(op, Op::Eq | Op::Ne | Op::PtrToInt),
            };
            uses.are_measured
                .extend(data.args.iter().filter(|_| measures).filter_map(|&arg| global(arg)));
        }
        uses
    }

    pub fn with(mut self, later: Self) -> Self {
        self.accessed.extend(later.accessed);
        self.are_measured.extend(later.are_measured);
        self
    }

    pub fn datum<'m>(
        &self,
        module: &Module,
        global: &'m Global,
        claim: impl FnOnce(&str) -> Name,
    ) -> Datum<'m> {
        if is_literal(global)
            && !is_member(global)
            && !self.are_measured.contains(&*global.name)
            && let Some(text) = text_of(global)
        {
            return Datum::Literal(text);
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
        let pointer =
            Pointer { is_const: global.space == Space::Constant, ..VOID_POINTER.to(pointee) };
        let is_internal = global.variable.linkage == Linkage::Internal;
        let name =
            claim(if is_internal { wanted_name(&global.name, "data") } else { &global.name });
        let align = if is_member(global) { 1 } else { global.align };
        let mut object = new_object(module, name, pointer, bytes, global.size, align);
        // Given a length, gcc would take it that no loop goes beyond it.
        if global.size == 0 && global.variable.linkage == Linkage::Imported {
            object.length = Some(0);
        }
        Datum::Named(Arc::new(object))
    }
}

fn is_member(global: &Global) -> bool {
    !global.variable.group.is_empty()
}

impl Program<'_> {
    pub fn object(&self, symbol: &str) -> Option<&Object> {
        if let Datum::Named(object) = self.globals.get(symbol)? { Some(object) } else { None }
    }

    pub fn address_of_global(&self, symbol: &str) -> Option<(Expr, Pointer)> {
        Some(match self.globals.get(symbol)? {
            Datum::Named(object) => object.address(),
            Datum::Literal(text) => (literal::string(text), VOID_POINTER),
        })
    }

    /// Declares the imports and those that an earlier one points to, and then defines all.
    pub fn write_globals(&self, out: &mut Printer<C>, gaps: &mut Vec<String>) {
        let (mut linked, mut definitions) = (FxHashSet::default(), Vec::new());
        for members in self
            .module
            .globals
            .chunk_by(|a, b| is_member(a) && a.variable.group == b.variable.group)
        {
            let (first, linkage) = (&members[0], members[0].variable.linkage);
            let Some(object) = self.object(&first.name) else { continue };
            let is_import = linkage == Linkage::Imported && !is_member(first);
            let is_declared = is_import || members.iter().any(|it| linked.contains(&*it.name));
            if is_declared && is_member(first) {
                self.write_group(out, members, true);
            } else if is_declared {
                out.push(if linkage == Linkage::Internal { "" } else { "extern " });
                self.write_global(out, first, object);
            }
            out.push(if is_declared { ";\n" } else { "" });
            linked.extend(members.iter().flat_map(|it| &it.links).map(|link| &*link.target));
            definitions.extend((!is_import).then_some((members, object, is_declared)));
        }
        for (members, object, is_declared) in definitions {
            match &object.parent {
                Some(group) if is_declared => write!(out, "static struct {group} {group}"),
                Some(_) => self.write_group(out, members, false),
                None => self.write_global(out, &members[0], object),
            }
            match object.parent {
                Some(_) => self.write_group_contents(out, members, gaps),
                None => out.initializer(object, &self.contents(&members[0], object, gaps), 0),
            }
            out.push(";\n");
        }
    }

    fn write_global(&self, out: &mut Printer<C>, global: &Global, object: &Object) {
        let variable = &global.variable;
        out.push(if variable.linkage == Linkage::Internal { "static " } else { "" });
        out.push(if variable.binding.is_thread_local { "_Thread_local " } else { "" });
        out.declarator(object);
        write_label(out, &global.name, &object.name, variable.linkage);
        if !variable.section.is_empty() {
            write!(out, " __attribute__((section(\"{}\")))", assembler_name(&variable.section));
        }
        out.push(&self.attributes(&variable.binding, None));
    }

    /// A member of a struct of globals. It is never `const`: even without optimising, gcc then folds a
    /// read beyond a member to zero.
    fn member(&self, global: &Global) -> Option<Object> {
        let object = self.object(&global.name)?;
        Some(Object { pointer: Pointer { is_const: false, ..object.pointer }, ..object.clone() })
    }

    fn write_group(&self, out: &mut Printer<C>, members: &[Global], has_tag: bool) {
        let align = members.iter().map(|it| it.align).max().filter(|&it| it > 4);
        let name = self.groups[&*members[0].variable.group].clone();
        let fields: Vec<Object> = members.iter().filter_map(|it| self.member(it)).collect();
        out.push("static ");
        out.struct_object(
            &Object { align, ..Object::single(name, Pointee::Void) },
            has_tag,
            &fields,
            0,
        );
    }

    fn write_group_contents(
        &self,
        out: &mut Printer<C>,
        members: &[Global],
        gaps: &mut Vec<String>,
    ) {
        let mut is_open = false;
        for (global, member) in members.iter().filter_map(|it| Some((it, self.member(it)?))) {
            let contents = self.contents(global, &member, gaps);
            if member.pointer.pointee == Pointee::Address
                && !(global.size | u64::from(global.align)).is_multiple_of(4)
            {
                gaps.push(format!("{} holds an address, and is not made of words", global.name));
            }
            if !matches!(&contents, Initializer::Items(items) if items.is_empty()) {
                out.push(if std::mem::replace(&mut is_open, true) { "" } else { " = {\n" });
                write!(out, "    .{}", member.name);
                out.initializer(&member, &contents, 4);
                out.push(",\n");
            }
        }
        out.push(if is_open { "}" } else { "" });
    }

    fn contents<'g>(
        &self,
        global: &'g Global,
        object: &Object,
        gaps: &mut Vec<String>,
    ) -> Initializer<'g> {
        if let Pointee::Scalar(element) = object.pointer.pointee {
            return contents(object, global, element);
        }
        let (width, null) =
            (self.module.pointers.pointer(Space::Global).bytes(), Expr::Literal(Literal::Null));
        let number = |bits| {
            if bits == 0 { null.clone() } else { literal::code(bits as u64, 0).cast(VOID_POINTER) }
        };
        let mut items: Vec<Expr> = literal::numbers(&global.bytes, width).map(number).collect();
        for link in &global.links {
            if !link.offset.is_multiple_of(width.into()) {
                gaps.push(format!(
                    "{} holds an address that is not aligned, which the source leaves out",
                    global.name
                ));
                continue;
            }
            let index = (link.offset / u64::from(width)) as usize;
            items.resize(items.len().max(index + 1), null.clone());
            items[index] = self.address(link);
        }
        items.truncate(items.iter().rposition(|it| *it != null).map_or(0, |last| last + 1));
        at_least_zero(object, items)
    }

    fn address(&self, link: &Link) -> Expr {
        let (start, needs_cast) = match self.address_of_global(&link.target) {
            Some((start, pointer)) => (start, pointer.is_const),
            None => (Expr::Function(self.functions[&*link.target].0.clone()), true),
        };
        match link.addend {
            0 if needs_cast => start.cast(VOID_POINTER),
            0 => start,
            addend => Expr::binary(
                BinaryOp::Plus,
                start.cast(VOID_POINTER.to(BYTES)),
                literal::decimal(addend),
            ),
        }
    }
}
