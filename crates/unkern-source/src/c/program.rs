//! Prints a module: first the names and types that all its functions agree on, then each function
//! by itself, and last what must stand ahead of them.

use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use unkern_ir::cfg::Cfg;
use unkern_ir::{Binding, Function, Hook, Keyword, Linkage, Module, Space, work};

use super::globals::{Datum, GlobalUses};
use super::intrinsics::Word;
use super::preamble::{Needs, Preamble, requirements};
use super::signature::Signature;
use super::{C, assembly, names};
use crate::lower::objects::wanted_name;
use crate::lower::{Accesses, Analyses, Declarations, Lowering};
use crate::names::{Names, is_identifier_letter};
use crate::print::{Printer, Symbols};
use crate::requirements::explain;
use crate::source::{Item, ItemKind, Source};
use crate::text::Text;
use crate::tree::Name;

/// What all the functions of a module agree on.
pub struct Program<'m> {
    pub module: &'m Module,
    pub functions: FxHashMap<&'m str, (Name, Signature)>,
    pub globals: FxHashMap<&'m str, Datum<'m>>,
    /// The identifier of each struct of globals.
    pub groups: FxHashMap<&'m str, Name>,
    replaces_library: bool,
    needs: Needs,
    /// The identifiers at file scope.
    names: Arc<Names>,
}

/// The text of one function, and what it needs of the program.
struct Printed {
    declarations: Box<[Item]>,
    prototype: Text,
    definition: Option<Item>,
    gaps: Vec<String>,
    basics: u8,
    reads_variadic_arguments: bool,
}

/// Prints the functions and data of a module that has been through all passes. Whatever C cannot
/// say is marked in place, and listed in the source's gaps.
pub fn print_program(module: &Module) -> Source {
    print(module, true)
}

/// The same in less memory, as after [`Source::forget_addresses`].
pub fn print_program_without_addresses(module: &Module) -> Source {
    print(module, false)
}

fn print(module: &Module, keeps_addresses: bool) -> Source {
    const NARROW: &str =
        "the source needs a 32-bit `int`, which a processor with 16-bit pointers lacks";
    let (program, symbols) = (Program::new(module), Symbols::<C>::new(false));
    let is_narrow = module.pointers.pointer(Space::Generic).bits() < 32;
    let mut gaps = Vec::from_iter(is_narrow.then(|| NARROW.to_owned()));
    let mut preamble = Preamble {
        replaces_library: program.replaces_library,
        needs: program.needs,
        ..Preamble::default()
    };
    let (mut declarations, mut prototypes, mut definitions) =
        (Declarations::default(), Text::default(), Vec::new());
    for printed in
        each_function(module, |function| program.print_function(function, keeps_addresses))
    {
        declarations.extend(printed.declarations);
        prototypes.push_part(&printed.prototype, 0..printed.prototype.string.len());
        definitions.extend(printed.definition);
        gaps.extend(printed.gaps);
        preamble.basics |= printed.basics;
        preamble.reads_variadic_arguments |= printed.reads_variadic_arguments;
    }
    let data = symbols.print(|out| program.write_globals(out, &mut gaps));
    preamble.basics |= symbols.backend.basics.get();
    let requires = requirements(module, program.needs);
    let explanations: Vec<String> = requires.iter().map(|&it| explain(it, module, None)).collect();
    let head = symbols.print(|out| {
        explanations.iter().for_each(|what| out.note("Requires ", what));
        is_narrow.then(|| out.note("PARTIAL: ", NARROW));
        preamble.write(out, module);
    });
    let ahead = [head]
        .into_iter()
        .chain(declarations.into_items().map(|it| it.text))
        .chain([prototypes, data]);
    let ahead = ahead.filter(|text| !text.string.is_empty());
    let items = ahead.map(|text| Item { kind: ItemKind::Unnamed, name: Name::default(), text });
    Source {
        gaps,
        flags: requires.iter().flat_map(|it| it.flags()).copied().collect(),
        symbol: None,
        requires,
        explanations,
        items: items.chain(definitions).collect(),
        numbered_names: Vec::new(),
    }
}

/// Works on each function, with the limit on work that its own size allows. A large program is spread
/// over the caller's rayon pool.
fn each_function<T: Send>(module: &Module, job: impl Fn(&Function) -> T + Sync) -> Vec<T> {
    const LEAST_FOR_THREADS: usize = 64;
    let limited = |function: &Function| {
        let result = work::limited(|| {
            work::grant(function.inst_count(), work::PER_OP);
            job(&function.unpacked())
        });
        result.unwrap_or_else(|exhausted| std::panic::resume_unwind(Box::new(exhausted)))
    };
    match module.functions.len() {
        ..LEAST_FOR_THREADS => module.functions.iter().map(limited).collect(),
        _ => module.functions.par_iter().map(limited).collect(),
    }
}

/// What [`print_program`] calls one of a module's functions.
pub fn c_identifier(module: &Module, symbol: &str) -> String {
    Program::new(module).functions.get(symbol).map_or(symbol, |it| &it.0).to_owned()
}

/// A symbol as assemblers read it. Nothing in it can become a directive.
pub fn assembler_name(symbol: &str) -> String {
    symbol.replace(|it| !is_identifier_letter(it) && !".$".contains(it), "_")
}

/// What gives a symbol its own name, where that is no identifier or is taken.
pub fn write_label(out: &mut Printer<C>, symbol: &str, identifier: &str, linkage: Linkage) {
    if symbol != identifier && linkage != Linkage::Internal {
        write!(out, " __asm__(\"{}\")", assembler_name(symbol));
    }
}

impl<'m> Program<'m> {
    fn new(module: &'m Module) -> Self {
        let survey = |function: &Function| {
            let accesses = Accesses::of(function, &Cfg::new(function));
            (
                Signature::of(function, &accesses),
                GlobalUses::of(module, function, &accesses),
                Needs::of(function),
            )
        };
        let (mut signatures, uses, needs): (Vec<_>, Vec<_>, Vec<_>) =
            each_function(module, survey).into_iter().collect();
        let uses = uses.into_iter().fold(GlobalUses::default(), GlobalUses::with);
        let mut needs = needs.into_iter().fold(Needs::default(), Needs::with);
        needs.names_main |=
            module.globals.iter().flat_map(|it| &it.links).any(|it| it.target == "main");
        let (mut names, replaces_library) =
            (Names::new(names::is_reserved), names::replaces_library(module));
        let (mut functions, mut globals, mut groups) =
            (FxHashMap::default(), FxHashMap::default(), FxHashMap::default());
        // Others know a symbol by its name, so it has the first choice.
        for is_internal in [false, true] {
            let claim = if is_internal { Names::claim } else { names::claim_symbol };
            let is_due = |linkage| (linkage == Linkage::Internal) == is_internal;
            for (function, signature) in
                module.functions.iter().zip(&mut signatures).filter(|it| is_due(it.0.linkage))
            {
                let name = match names::disguise(function, replaces_library) {
                    Some(other) => names.claim(&other),
                    None => claim(&mut names, &function.name),
                };
                functions.insert(&*function.name, (name, std::mem::take(signature)));
            }
            for global in module.globals.iter().filter(|it| is_due(it.variable.linkage)) {
                globals.insert(
                    &*global.name,
                    uses.datum(module, global, |wanted| claim(&mut names, wanted)),
                );
            }
        }
        for global in module.globals.iter().filter(|it| !it.variable.group.is_empty()) {
            let group = &*global.variable.group;
            let group: &Name =
                groups.entry(group).or_insert_with(|| names.claim(wanted_name(group, "data")));
            if let Some(Datum::Named(object)) = globals.get_mut(&*global.name) {
                Arc::make_mut(object).parent = Some(group.clone());
            }
        }
        Self { module, functions, globals, groups, replaces_library, needs, names: Arc::new(names) }
    }

    fn print_function(&self, function: &Function, keeps_addresses: bool) -> Printed {
        let (analyses, (name, signature)) =
            (Analyses::of(function), &self.functions[&*function.name]);
        let mut cx = Lowering::<C>::new(self.module, function, &analyses, self);
        (cx.names, cx.stub_owner) = (Names::inside(&self.names), Some(name.clone()));
        let (parameters, returns) = cx.bind_signature(signature);
        let body = (function.linkage != Linkage::Imported).then(|| {
            cx.infer_roots();
            cx.body()
        });
        let write_notes =
            |out: &mut Printer<C>| cx.gaps.iter().for_each(|gap| out.note("PARTIAL: ", gap));
        let write_head = |out: &mut Printer<C>| {
            out.push(if function.linkage == Linkage::Internal { "static " } else { "" });
            out.type_before_name(returns);
            out.push(name);
            out.parameters(&parameters, function.is_variadic, "", None);
        };
        let attributes = self.attributes(&function.binding, function.hook);
        let prototype = cx.symbols.print(|out| {
            body.is_none().then(|| write_notes(out));
            if function.name != "main"
                || body.is_none()
                || !attributes.is_empty()
                || self.needs.names_main
            {
                write_head(out);
                write_label(out, &function.name, name, function.linkage);
                writeln!(out, "{attributes};");
            }
        });
        let definition = body.map(|body| {
            let instruction = assembly::instruction(self.module, function);
            let mut text = cx.symbols.print(|out| {
                write_notes(out);
                write_head(out);
                out.open_body(&cx.locals);
                instruction
                    .iter()
                    .for_each(|it| writeln!(out, "#ifdef __hexagon__\n    {it}\n#else"));
                out.statements(&body, 1);
                out.push(if instruction.is_some() { "#endif\n}\n" } else { "}\n" });
            });
            if instruction.is_some() || !keeps_addresses {
                text.forget_addresses();
            }
            text.forget_references();
            Item { kind: ItemKind::Function, name: function.name.as_str().into(), text }
        });
        Printed {
            prototype,
            definition,
            gaps: cx.gaps.iter().map(|gap| format!("{}: {gap}", function.name)).collect(),
            basics: cx.symbols.backend.basics.get(),
            reads_variadic_arguments: cx
                .symbols
                .intrinsics
                .contains(&super::Intrinsic::Word(Word::VaStart)),
            declarations: cx.declarations.into_items().collect(),
        }
    }

    /// What tells the linker and the loader about a symbol.
    pub fn attributes(&self, binding: &Binding, hook: Option<Hook>) -> String {
        let alias =
            binding.alias_of.as_ref().map(|it| format!("alias(\"{}\")", self.name_in_assembly(it)));
        let hook = hook.map(|it| match it.priority {
            u16::MAX => it.phase.name().to_owned(),
            priority => format!("{}({priority})", it.phase.name()),
        });
        let all = [binding.is_weak.then(|| "weak".to_owned()), alias, hook];
        match all.into_iter().flatten().collect::<Vec<_>>().join(", ") {
            list if list.is_empty() => list,
            list => format!(" __attribute__(({list}))"),
        }
    }

    fn name_in_assembly(&self, symbol: &str) -> String {
        let own = match (self.module.function(symbol), self.module.global(symbol)) {
            (Some(it), _) if it.linkage == Linkage::Internal => Some(&self.functions[symbol].0),
            (_, Some(it)) if it.variable.linkage == Linkage::Internal => {
                self.object(symbol).map(|it| &it.name)
            }
            _ => None,
        };
        own.map_or_else(|| assembler_name(symbol), Name::to_string)
    }
}
