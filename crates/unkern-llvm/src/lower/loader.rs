//! What reaches a program from outside: its loader, other names for its symbols, and other callers.

use unkern_ir::lowering::{self, add_alias, hooks_in_section};
use unkern_ir::{self as ir, Hook, Linkage, Module, Phase, Requirement};

use super::Lowerer;
use super::target::Target;
use crate::link::{Item, Linked};
use crate::syntax::types::TypeKind;
use crate::syntax::{Binding, Operand, Parsed, Typed};

/// Records a gap of the whole module, where a run meets it.
fn add_gap(module: &mut Module, gap: String) {
    let is_start = |it: &ir::Function| it.name == "main" || it.kernel.is_some();
    if !module.functions.iter().any(is_start) {
        let mut defined = module.functions.iter_mut().filter(|it| it.linkage != Linkage::Imported);
        defined.next().into_iter().for_each(|it| it.add_gap(&gap));
    }
    module.functions.iter_mut().filter(|it| is_start(it)).for_each(|it| it.add_gap(&gap));
}

/// The symbol whose start a constant is. `alias` is the one that stands for it.
fn resolve<'a>(
    linked: &'a Linked<'a>,
    target: &'a Target,
    file: usize,
    constant: &'a Typed<'a>,
    alias: Option<&'a str>,
) -> Parsed<Option<String>> {
    let mut scratch = ir::Function::new("");
    let mut lowerer = Lowerer::new(linked, target, file, &mut scratch);
    (lowerer.at, lowerer.aliases) = (constant.at, Vec::from_iter(alias));
    let pointer = lowerer.scalar(constant)?;
    Ok(lowerer.named(pointer).map(|it| it.0))
}

/// The constructors and destructors, in the order in which those of one hook are called.
pub(super) fn hooks<'a>(
    linked: &'a Linked<'a>,
    target: &'a Target,
    module: &mut Module,
) -> Parsed<Vec<(Hook, String)>> {
    let mut lists = Vec::new();
    for global in &mut module.globals {
        if let Some((hook, is_backward)) = hooks_in_section(&global.variable.section) {
            global.variable.section.clear();
            let file = linked.symbols.iter().find(|it| it.name == global.name).map(|it| it.file);
            let entry = |link: &ir::Link| (file, hook, is_backward, link.target.clone());
            lists.extend(global.links.iter().map(entry));
        }
    }
    for symbol in &linked.symbols {
        let Item::Global(global) = symbol.item else { continue };
        let phase = match global.head.name {
            "llvm.global_ctors" => Phase::Constructor,
            "llvm.global_dtors" => Phase::Destructor,
            _ => continue,
        };
        let Some(Operand::Aggregate(entries)) = global.value.as_ref().map(|it| &it.operand) else {
            continue;
        };
        for entry in entries {
            let Operand::Aggregate(fields) = &entry.operand else { continue };
            let [priority, function, ..] = &fields[..] else { continue };
            let priority = if let Operand::Bits(bits) = priority.operand { bits } else { 0 };
            let hook = Hook { phase, priority: priority.try_into().unwrap_or(u16::MAX) };
            let name = resolve(linked, target, symbol.file, function, None)?;
            lists.extend(name.map(|it| (Some(symbol.file), hook, phase == Phase::Destructor, it)));
        }
    }
    lists.sort_by_key(|it| it.0);
    let (backward, forward): (Vec<_>, Vec<_>) = lists.into_iter().partition(|it| it.2);
    Ok(forward.into_iter().chain(backward.into_iter().rev()).map(|it| (it.1, it.3)).collect())
}

pub(super) fn add_hooks(
    linked: &Linked,
    target: &Target,
    module: &mut Module,
    hooks: Vec<(Hook, String)>,
) {
    if linked.files.iter().any(|it| it.has_assembly) {
        add_gap(module, "the module has assembly outside its functions".to_owned());
    }
    if !target.is_device() {
        lowering::add_hooks(module, hooks);
    } else if !hooks.is_empty() {
        add_gap(module, "the module has constructors or destructors".to_owned());
    }
}

/// A linker defines `__start_X` and `__stop_X` around the section `X`, which is not laid out as one here.
pub(super) fn check_section_bounds(linked: &Linked, module: &mut Module) {
    let imports = module.globals.iter().filter(|it| it.variable.linkage == Linkage::Imported);
    let mut names = imports.map(|it| &it.name);
    let bound = names.find(|name| {
        let section = name.strip_prefix("__start_").or(name.strip_prefix("__stop_"));
        section.filter(|it| !it.is_empty()).is_some_and(|section| {
            module.globals.iter().any(|it| it.variable.section == section)
                || linked.symbols.iter().any(|it| it.item.head().section == section)
        })
    });
    if let Some(name) = bound {
        add_gap(module, format!("`{name}` is a bound of a section, which only a linker lays out"));
    }
}

/// Declares the aliases that other files can see.
pub(super) fn add_aliases<'a>(
    linked: &'a Linked<'a>,
    target: &'a Target,
    module: &mut Module,
) -> Parsed<()> {
    for symbol in &linked.symbols {
        let Item::Global(global) = symbol.item else { continue };
        let binding = global.head.binding;
        let is_seen = global.is_alias && binding != Binding::Internal;
        let Some(value) = global.value.as_ref().filter(|_| is_seen) else { continue };
        let own = resolve(linked, target, symbol.file, value, Some(&symbol.name))?;
        if own
            .and_then(|it| add_alias(module, &symbol.name, &it, binding == Binding::Weak))
            .is_none()
        {
            add_gap(module, format!("the alias `{}` names no whole definition", symbol.name));
        }
    }
    Ok(())
}

/// A defined function takes a struct by its address and a vector as scalars, which other files do not expect.
pub(super) fn check_callers(linked: &Linked, target: &Target, module: &mut Module) {
    let is_whole = module.function("main").is_some_and(|it| it.linkage != Linkage::Imported);
    let is_changed = |it: &Typed| {
        it.by_value.is_some()
            || matches!(it.ty.kind, TypeKind::Vector(..))
            || (it.is_result && target.treats_result_apart())
    };
    for symbol in &linked.symbols {
        let Item::Function(source) = symbol.item else { continue };
        let takes = !source.blocks.is_empty() && source.parameters.iter().any(is_changed);
        let passes = source.blocks.iter().flat_map(|it| &it.instructions).any(|it| {
            matches!((it.opcode, &it.operands[..]), ("call", [callee, arguments @ ..])
                if matches!(callee.operand, Operand::Local(_)) && arguments.iter().any(is_changed))
        });
        module.requires.extend((takes || passes).then_some(Requirement::OwnCallers));
        let gap = match () {
            () if is_whole => continue,
            () if passes => {
                "it passes a struct or a vector through a pointer, which may lead to another file"
            }
            () if takes && source.head.binding != Binding::Internal => {
                "it takes a struct or a vector otherwise than its callers pass it"
            }
            () => continue,
        };
        module
            .functions
            .iter_mut()
            .filter(|it| it.name == symbol.name)
            .for_each(|it| it.add_gap(gap));
    }
}
