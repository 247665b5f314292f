//! Says a whole module in C11. Statements and expressions are those of OpenCL C; here is the rest.

mod assembly;
mod calls;
mod globals;
mod library;
mod members;
mod names;
mod requirements;
mod signature;

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::{ArgumentList, Binding, Function, Hook, Keyword, Linkage, Module, Op, Space};

use super::data::{Object, wanted_name};
use super::dialect::is_gap;
use super::names::{Names, comment};
use super::{Dialect, Writer, helpers, literal, with_writer};
use crate::unit::{Declaration, Source};
pub(super) use names::is_reserved;
pub(super) use requirements::explain;
use signature::Signature;

/// What all the functions of a module agree on.
pub(super) struct Program<'m> {
    module: &'m Module,
    functions: FxHashMap<&'m str, Signature>,
    globals: FxHashMap<&'m str, globals::Datum>,
    /// The identifier of each struct of globals.
    groups: FxHashMap<&'m str, String>,
    /// The identifiers at the top level.
    taken: Rc<FxHashSet<String>>,
}

/// The text so far, and what must stand ahead of it.
#[derive(Default)]
struct Unit {
    declarations: Vec<Declaration>,
    gaps: Vec<String>,
    prototypes: String,
    bodies: String,
    /// For each line of `bodies`.
    addresses: Vec<Vec<u64>>,
    functions: Vec<(String, usize)>,
}

/// Prints the functions and data of a module that has been through all passes. Whatever C cannot
/// say is marked in place, and listed in the source's gaps.
pub fn print_program(module: &Module) -> Source {
    let program = Program::new(module);
    let mut unit = Unit::default();
    if module.pointers.pointer(Space::Generic).bits() < 32 {
        unit.gaps.push(
            "the source needs a 32-bit `int`, which a processor with 16-bit pointers lacks"
                .to_owned(),
        );
    }
    let requires = requirements::requirements(module);
    let explanations: Vec<String> = requires.iter().map(|&it| explain(module, it)).collect();
    let mut notes: String = explanations.iter().map(|it| format!("// Requires {it}.\n")).collect();
    notes.extend(unit.gaps.iter().map(|gap| format!("// PARTIAL: {gap}.\n")));
    module.functions.iter().for_each(|function| program.print_function(function, &mut unit));
    let data = program.print_globals(&mut unit.gaps);
    let mut parts: Vec<String> = unit.declarations.into_iter().map(|item| item.text).collect();
    parts.extend([unit.prototypes, data, unit.bodies]);
    parts.retain(|part| part.contains(|it| it != '\n'));
    let head = format!("{notes}{}\n", preamble(module, &parts));
    // The last part can be huge, so the others go in ahead of it.
    let mut text = parts.pop().unwrap_or_default();
    let ahead = parts.iter().fold(head, |all, part| all + part.trim_start_matches('\n') + "\n");
    text.replace_range(..text.len() - text.trim_start_matches('\n').len(), &ahead);
    // A source has none for its last line.
    unit.addresses.pop();
    let whole = Declaration { name: "program".to_owned(), text };
    Source {
        gaps: unit.gaps,
        declarations: Vec::new(),
        kernel: whole,
        addresses: unit.addresses,
        functions: unit.functions,
        is_program: true,
        requires,
        explanations,
    }
}

/// What [`print_program`] calls one of a module's functions.
pub fn c_identifier(module: &Module, symbol: &str) -> String {
    Program::new(module).functions.remove(symbol).map_or_else(|| symbol.to_owned(), |it| it.name)
}

/// The headers, the checks of the target, and those of OpenCL's own words that the code uses.
fn preamble(module: &Module, code: &[String]) -> String {
    let is_telling = |word: &&str| *word == "va_start" || helpers::BASICS.contains(word);
    let words: FxHashSet<&str> =
        code.iter().flat_map(|it| it.split(is_gap)).filter(is_telling).collect();
    let mut text = if words.contains("va_start") { "#include <stdarg.h>\n" } else { "" }.to_owned();
    text += "#include <stdbool.h>\n#include <stddef.h>\n#include <stdint.h>\n\n";
    if names::replaces_library(module) {
        text += "// No loop may become a call of the library, a part of which is defined here.\n\
            #ifndef __clang__\n#pragma GCC optimize(\"no-tree-loop-distribute-patterns\")\n#endif\n\n";
    }
    let bytes = module.pointers.pointer(Space::Generic).bytes();
    text += &format!(
        "_Static_assert(sizeof(void *) == {bytes} && sizeof(int) == 4, \"the data has this layout\");\n"
    );
    let mut ops =
        module.functions.iter().flat_map(|it| it.placed().map(|(_, inst)| it.insts[inst].op));
    if let Some(Op::StartArguments { layout, align }) =
        ops.find(|op| matches!(op, Op::StartArguments { .. }))
    {
        let size = [bytes, 8 + 2 * bytes, 8 + 3 * bytes][layout as usize];
        let aligned = match layout {
            ArgumentList::Pointer if !module.has_plain_words => {
                format!(" && _Alignof(double) == {}", align.min(8))
            }
            _ => String::new(),
        };
        text += &format!(
            "_Static_assert(sizeof(va_list) == {size}{aligned}, \"the code reads arguments in this way\");\n"
        );
    }
    let needed = helpers::templates(Dialect::C)
        .filter(|(name, _)| helpers::BASICS.contains(name) && words.contains(name));
    needed.fold(text, |text, (_, helper)| text + "\n" + &Dialect::C.spell(helper))
}

/// What gives a symbol its own name, where that is no identifier or is taken.
fn label(symbol: &str, identifier: &str, linkage: Linkage) -> String {
    match symbol == identifier || linkage == Linkage::Internal {
        true => String::new(),
        false => format!(" __asm__({})", literal::string(assembler_name(symbol).as_bytes())),
    }
}

/// A symbol as assemblers read it. Nothing in it can become a directive.
fn assembler_name(symbol: &str) -> String {
    symbol.chars().map(|it| if is_gap(it) && !".$".contains(it) { '_' } else { it }).collect()
}

fn storage(linkage: Linkage) -> &'static str {
    if linkage == Linkage::Internal { "static " } else { "" }
}

impl<'m> Program<'m> {
    fn new(module: &'m Module) -> Self {
        let mut names = Names::new(Dialect::C, Rc::default());
        let (mut functions, mut globals) = (FxHashMap::default(), FxHashMap::default());
        let survey = globals::Survey::of(module);
        let replaces_library = names::replaces_library(module);
        // Others know a symbol by its name, so it has the first choice.
        for is_internal in [false, true] {
            let claim = |names: &mut Names, wanted| {
                if is_internal { names.claim(wanted) } else { names.claim_symbol(wanted) }
            };
            for function in module
                .functions
                .iter()
                .filter(|it| (it.linkage == Linkage::Internal) == is_internal)
            {
                let name = match names::disguise(function, replaces_library) {
                    Some(other) => names.claim(&other),
                    None => claim(&mut names, &function.name),
                };
                functions.insert(&*function.name, Signature::of(function, name));
            }
            for global in module
                .globals
                .iter()
                .filter(|it| (it.variable.linkage == Linkage::Internal) == is_internal)
            {
                globals.insert(
                    &*global.name,
                    survey.datum(module, global, |wanted| claim(&mut names, wanted)),
                );
            }
        }
        let mut groups = FxHashMap::default();
        for global in module.globals.iter().filter(|it| !it.variable.group.is_empty()) {
            let group = &*global.variable.group;
            let group: &String =
                groups.entry(group).or_insert_with(|| names.claim(wanted_name(group, "data")));
            if let Some(globals::Datum::Named(object)) = globals.get_mut(&*global.name) {
                object.name = format!("{group}.{}", object.name);
            }
        }
        Self { module, functions, globals, groups, taken: Rc::new(names.into_taken()) }
    }

    fn print_function(&self, function: &Function, unit: &mut Unit) {
        with_writer(self.module, function, Some(self), |mut writer: Writer| {
            writer.names = Names::new(Dialect::C, self.taken.clone());
            let (signature, storage) =
                (&self.functions[&*function.name], storage(function.linkage));
            let head = writer.function_head(signature, storage);
            let attributes = self.attributes(&function.binding, function.hook);
            let note = |gap: &String| format!("// PARTIAL: {}.\n", comment(gap));
            if function.linkage == Linkage::Imported {
                unit.prototypes.extend(writer.gaps.iter().map(note));
            }
            if function.name != "main"
                || function.linkage == Linkage::Imported
                || self.names_main()
                || !attributes.is_empty()
            {
                unit.prototypes += &format!(
                    "{head}{}{attributes};\n",
                    label(&function.name, &signature.name, function.linkage)
                );
            }
            if function.linkage != Linkage::Imported {
                writer.survey();
                let (mut body, mut addresses) = writer.body();
                if let Some(own) = assembly::body(self.module, function, &body) {
                    (body, addresses) = (own, Vec::new());
                }
                let notes: String = writer.gaps.iter().map(note).collect();
                let text = format!("\n{notes}{head}\n{{\n{}{body}}}\n", writer.own_arrays);
                let lines = text.lines().count();
                let ahead = std::iter::repeat_n(Vec::new(), lines - 1 - addresses.len());
                unit.addresses.extend(ahead.chain(addresses).chain([Vec::new()]));
                unit.functions.push((function.name.clone(), lines - 1));
                unit.bodies += &text;
            }
            unit.gaps.extend(writer.gaps.iter().map(|gap| format!("{}: {gap}", function.name)));
            for item in writer.declarations {
                if !unit.declarations.iter().any(|known| known.name == item.name) {
                    unit.declarations.push(item);
                }
            }
        })
    }

    /// What tells the linker and the loader about a symbol.
    fn attributes(&self, binding: &Binding, hook: Option<Hook>) -> String {
        let alias = binding.alias_of.as_ref().map(|target| {
            format!("alias({})", literal::string(self.name_in_assembly(target).as_bytes()))
        });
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
            (Some(it), _) if it.linkage == Linkage::Internal => Some(&self.functions[symbol].name),
            (_, Some(it)) if it.variable.linkage == Linkage::Internal => {
                self.object(symbol).map(|it| &it.name)
            }
            _ => None,
        };
        own.cloned().unwrap_or_else(|| assembler_name(symbol))
    }

    /// Whether anything refers to `main`, so that it needs a prototype.
    fn names_main(&self) -> bool {
        let names_it = |function: &Function| {
            function.insts.values().any(|it| matches!(it.op, Op::FunctionAddress { name } if function.symbol(name) == "main"))
        };
        self.module.functions.iter().any(names_it)
            || self.module.globals.iter().flat_map(|it| &it.links).any(|link| link.target == "main")
    }

    fn object(&self, symbol: &str) -> Option<&Object> {
        if let globals::Datum::Named(object) = self.globals.get(symbol)? {
            Some(object)
        } else {
            None
        }
    }
}
