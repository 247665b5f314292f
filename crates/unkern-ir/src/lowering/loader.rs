//! What a linker and a loader do for a program: aliases, constructors and destructors.

use std::collections::BTreeMap;

use crate::{
    Appender, Binding, Build, Emit, Exit, Function, Global, Hook, Linkage, Module, Phase, Type,
    Variable,
};

/// The hook of the functions that an ELF section lists, and whether they are called from its end.
pub fn hooks_in_section(section: &str) -> Option<(Hook, bool)> {
    let name = section.strip_prefix('.')?;
    let (stem, suffix) = name.split_once('.').unwrap_or((name, ""));
    let number = suffix.parse::<u16>().ok();
    // The numbers of the older sections count down.
    let [new, old] = [number, number.map(|it| u16::MAX - it)].map(|it| it.unwrap_or(u16::MAX));
    let (phase, priority, is_backward) = match stem {
        "preinit_array" => (Phase::Constructor, 0, false),
        "init_array" => (Phase::Constructor, new, false),
        "ctors" => (Phase::Constructor, old, true),
        "fini_array" => (Phase::Destructor, new, true),
        "dtors" => (Phase::Destructor, old, false),
        _ => return None,
    };
    Some((Hook { phase, priority }, is_backward))
}

/// Has the loader call some of a module's functions. Those of one hook come in the order of their calls.
///
/// C does not promise an order within a priority, so each hook gets one function, which calls the others.
pub fn add_hooks(module: &mut Module, calls: impl IntoIterator<Item = (Hook, String)>) {
    let mut lists: BTreeMap<Hook, Vec<usize>> = BTreeMap::new();
    let places = module.functions.iter().enumerate().map(|(index, it)| (&*it.name, index));
    let places: BTreeMap<&str, usize> = places.collect();
    for (hook, name) in calls {
        lists.entry(hook).or_default().extend(places.get(&*name));
    }
    for (hook, indices) in lists {
        match indices[..] {
            [] => {}
            [only]
                if let it = &mut module.functions[only]
                    && it.hook.is_none()
                    && it.linkage != Linkage::Imported =>
            {
                it.hook = Some(hook)
            }
            _ => module.functions.push(caller(module, hook, &indices)),
        }
    }
}

fn caller(module: &Module, hook: Hook, indices: &[usize]) -> Function {
    let mut name = ["run_constructors", "run_destructors"][hook.phase as usize].to_owned();
    while module.function(&name).is_some() || module.global(&name).is_some() {
        name += &format!("_{}", hook.priority);
    }
    let mut function = Function::new(&name);
    (function.linkage, function.hook) = (Linkage::Internal, Some(hook));
    let callees = || indices.iter().map(|&it| &module.functions[it]);
    let types =
        |it: &Function| it.params().iter().map(|&param| it.ty(param)).collect::<Vec<Type>>();
    // A loader may pass them the arguments of `main`.
    let (entry, longest) = (function.entry(), callees().map(types).max_by_key(Vec::len));
    let own: Vec<_> =
        longest.into_iter().flatten().map(|ty| function.add_param(entry, ty)).collect();
    let code = &mut Appender::new(&mut function, entry);
    for callee in callees() {
        let pass =
            |(ty, &param)| if code.type_of(param) == ty { param } else { code.undefined(ty) };
        let arguments: Vec<_> = types(callee).into_iter().zip(&own).map(pass).collect();
        let name = code.function.intern_symbol(&callee.name);
        let address = code.function_address(name);
        code.call(&callee.returns, address, &arguments);
    }
    function.blocks[entry].exit = Exit::Return(Vec::new());
    function
}

/// Declares another name for what the module defines as `target`. `None` if there is no such thing.
pub fn add_alias(module: &mut Module, name: &str, target: &str, is_weak: bool) -> Option<()> {
    let (name, linkage) = (name.to_owned(), Linkage::Imported);
    let binding = Binding { is_weak, is_thread_local: false, alias_of: Some(target.to_owned()) };
    if let Some(own) = module.function(target).filter(|it| it.linkage != linkage) {
        let mut alias = crate::part::declaration(own);
        (alias.name, alias.binding) = (name, binding);
        module.functions.push(alias);
        return Some(());
    }
    let own = module.global(target).filter(|it| it.variable.linkage != linkage)?;
    let binding = Binding { is_thread_local: own.variable.binding.is_thread_local, ..binding };
    let variable =
        Variable { linkage, binding, element: own.variable.element, ..Variable::default() };
    module.globals.push(Global { name, bytes: Vec::new(), links: Vec::new(), variable, ..*own });
    Some(())
}
