//! Collects what must stand ahead of a function: pragmas, types, helpers, tables and stubs.
//!
//! Each is declared at its first use, after all that it needs itself, so their order is a valid one.

use cranelift_entity::EntityRef;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashSet};
use unkern_ir::{Inst, Keyword, Op, Value};

use super::Lowering;
use crate::backend::{Backend, Token};
use crate::names::is_identifier_letter;
use crate::print::Printer;
use crate::source::{Item, ItemKind};
use crate::tree::{
    CType, Callee, Expr, Instance, IntrinsicId, Name, Parameter, Pointee, Pointer, VOID,
};

#[derive(Default)]
pub struct Declarations {
    items: IndexMap<Name, Item, FxBuildHasher>,
    helpers: FxHashSet<Instance>,
    types: FxHashSet<Pointee>,
}

impl Declarations {
    pub fn contains(&self, name: &str) -> bool {
        self.items.contains_key(name)
    }

    /// Adds those items whose names are new.
    pub fn extend(&mut self, items: impl IntoIterator<Item = Item>) {
        items.into_iter().for_each(|item| _ = self.items.entry(item.name.clone()).or_insert(item));
    }

    pub fn into_items(self) -> impl Iterator<Item = Item> {
        self.items.into_values()
    }
}

/// The member that holds one of several results.
pub fn part_name(index: usize) -> Name {
    format!("part{index}").into()
}

impl<B: Backend> Lowering<'_, B> {
    pub fn declare(
        &mut self,
        kind: ItemKind,
        name: impl Into<Name>,
        write: impl FnOnce(&mut Printer<B>),
    ) {
        self.declarations.extend([Item {
            kind,
            name: name.into(),
            text: self.symbols.print(write),
        }]);
    }

    pub fn intern(&mut self, intrinsic: impl Into<B::Intrinsic>) -> IntrinsicId {
        IntrinsicId::new(self.symbols.intrinsics.insert_full(intrinsic.into()).0)
    }

    /// Calls a function that needs no declaration.
    pub fn intrinsic(
        &mut self,
        intrinsic: impl Into<B::Intrinsic>,
        operands: impl Into<Vec<Expr>>,
    ) -> Expr {
        Expr::call(Callee::Intrinsic(self.intern(intrinsic)), operands)
    }

    /// An intrinsic that the output declares itself. On its first use, `write` does so.
    pub fn declared(
        &mut self,
        intrinsic: B::Intrinsic,
        write: impl FnOnce(&mut Printer<B>, IntrinsicId),
    ) -> IntrinsicId {
        let (index, is_new) = self.symbols.intrinsics.insert_full(intrinsic);
        let id = IntrinsicId::new(index);
        if is_new {
            self.declare(ItemKind::Shared, self.symbols.intrinsics[index].to_string(), |out| {
                write(out, id)
            });
        }
        id
    }

    /// The struct in which a function returns several values.
    pub fn declare_results(&mut self, name: B::Intrinsic, types: &[CType]) -> IntrinsicId {
        let members =
            types.iter().zip(0..).map(|(&ty, index)| Parameter::new(part_name(index), ty));
        self.declared(name, |out, id| {
            out.struct_typedef(&Vec::from_iter(members), Printer::parameter, |out| {
                out.intrinsic(id)
            })
        })
    }

    pub fn helper(&mut self, helper: impl Into<Instance>, operands: impl Into<Vec<Expr>>) -> Expr {
        let instance = helper.into();
        if self.declarations.helpers.insert(instance) {
            match B::templates().of(instance) {
                Some(text) => self.declare(ItemKind::Shared, instance.to_string(), |out| {
                    out.instantiate(text, instance)
                }),
                None => self.gap(format!("{} has nothing for `{instance}`", B::NAME)),
            }
        }
        Expr::call(Callee::Helper(instance), operands)
    }

    /// Declares what it takes to name a type.
    pub fn declare_type(&mut self, ty: CType) {
        let (CType::Pointer(Pointer { pointee, .. }) | CType::Stored(pointee)) = ty else { return };
        let mut is_new = || self.declarations.types.insert(pointee);
        let name = match pointee {
            Pointee::Vector(element, lanes) if is_new() => {
                return B::declare_vector(self, element, lanes);
            }
            Pointee::Loose(scalar) if is_new() => format!("loose_{}", scalar.computed()),
            Pointee::Address if self.symbols.has_loose_addresses && is_new() => {
                "loose_pointer".to_owned()
            }
            _ => return,
        };
        self.declare(ItemKind::Shared, name, |out| out.loose_typedef(pointee));
    }

    /// A cast to a type that may need a declaration.
    pub fn cast(&mut self, expr: Expr, ty: impl Into<CType> + Copy) -> Expr {
        self.declare_type(ty.into());
        expr.cast(ty)
    }

    /// Calls a function that has no body, with the op's real operands.
    pub fn stub_call(&mut self, inst: Inst, result: Option<Value>) -> Expr {
        let (data, what) = (&self.function.insts[inst], self.describe(inst));
        self.gap(match data.op {
            Op::Unknown { .. } => format!("it uses {what}"),
            _ => format!("no source says what `{what}` does"),
        });
        let operands =
            data.args.iter().enumerate().filter(|it| Some(it.0) != data.op.guard_index());
        let (operands, types): (Vec<Expr>, Vec<CType>) =
            operands.map(|(_, &arg)| self.expr(arg)).unzip();
        let returned = result.map_or(VOID, |result| self.variable_type(result, None));
        types.iter().chain([&returned]).for_each(|&ty| self.declare_type(ty));
        let parameters: Vec<Parameter> =
            types.into_iter().map(|ty| Parameter::new("", ty)).collect();
        let stem: String =
            what.chars().take_while(|&it| is_identifier_letter(it)).take(40).collect();
        let owner = self.stub_owner.as_ref().map_or(String::new(), |name| format!("in_{name}_"));
        let name = self.names.numbered(&format!("unsupported_{stem}_{owner}"), 1);
        self.declare(ItemKind::Shared, name.clone(), |out| {
            out.token(Token::Imported);
            out.ty(returned);
            out.push(" ");
            out.reference(&name);
            out.parameters(&parameters, false, ";\n", Some(8));
        });
        Expr::call(Callee::Function(name), operands)
    }

    /// An op that the source lacks, in words for the user.
    pub fn describe(&self, inst: Inst) -> String {
        let data = &self.function.insts[inst];
        match data.op {
            Op::Opaque { text } | Op::Unknown { what: text } => {
                self.function.symbol(text).to_owned()
            }
            Op::Atomic { operation } => format!("atomic {}", operation.name()),
            Op::Call | Op::CallVariadic { .. }
                if let Some(name) = self.callee(data.args[0]).filter(|_| self.module.is_typed) =>
            {
                format!("call {name}")
            }
            op => op.name().to_owned(),
        }
    }
}
