//! Gives types to parameters and results, and makes one parameter of the two words of a pair.
//!
//! A pair starts at an even word, and all types travel as words, so no call changes for the machine.

use cranelift_entity::EntitySet;
use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::{
    Appender, Build, Emit, Exit, Function, Linkage, Module, Op, Space, Type, Value, work,
};

use super::{Word, cast, retype_parameters};
use crate::recover::pointers::addresses::Addresses;
use crate::recover::types::Evidence;
use crate::recover::{any_callee, insts, is_call, replace};

/// What is known of a function passes to its callers and callees in each round.
const MAX_ROUNDS: usize = 4;

#[derive(Clone, PartialEq)]
struct Signature {
    words: Vec<Word>,
    result: Option<Type>,
}

type Signatures = FxHashMap<String, Signature>;

/// The functions that one function names, by their indices.
#[derive(Default)]
struct References {
    called: Vec<usize>,
    /// Those whose addresses go elsewhere.
    held: Vec<usize>,
    calls_pointers: bool,
}

impl References {
    fn of(function: &Function, indices: &FxHashMap<&str, usize>) -> Self {
        let mut all = Self::default();
        for data in insts(function) {
            let callee = any_callee(function, data);
            all.calls_pointers |= is_call(data.op) && callee.is_none();
            all.called.extend(callee.and_then(|it| indices.get(it)));
            let others = data.args[usize::from(callee.is_some())..].iter();
            all.held.extend(others.filter_map(|&it| match function.producer(it)? {
                (Op::FunctionAddress { name }, _) => indices.get(function.symbol(name)),
                _ => None,
            }));
        }
        all
    }
}

pub(crate) fn type_signatures(module: &mut Module) {
    let (pointer, functions) = (module.pointers.pointer(Space::Generic), &module.functions);
    let indices = FxHashMap::from_iter(functions.iter().map(|it| &*it.name).zip(0..));
    let references =
        work::map_in_parallel(functions.iter(), |it| References::of(&it.unpacked(), &indices));
    let linked = module.globals.iter().flat_map(|it| &it.links).map(|it| &*it.target);
    let held = references.iter().flat_map(|it| &it.held).map(|&it| &*functions[it].name);
    let mut pointed = FxHashSet::from_iter(linked.chain(held));
    // What only other files call through pointers is best declared as they would declare it.
    if !references.iter().any(|it| it.calls_pointers) {
        pointed.clear();
    }
    // What takes the place of a weak function may read all that it is passed.
    pointed.extend(module.functions.iter().filter(|it| it.binding.is_weak).map(|it| &*it.name));
    let is_open = |it: &Function| {
        it.linkage != Linkage::Imported
            && it.returns.len() < 2
            && it.params().iter().all(|&param| it.ty(param).is_int())
    };
    let signature = |it: &Function| {
        (it.name.clone(), group_words(&it.unpacked(), pointer.int(), pointed.contains(&*it.name)))
    };
    let signatures =
        work::map_in_parallel(functions.iter(), |it| is_open(it).then(|| signature(it)));
    let mut signatures = Signatures::from_iter(signatures.into_iter().flatten());
    // A function learns only its own signature, and only after that or a callee's has changed.
    let mut has_changed = vec![true; module.functions.len()];
    for round in 0..MAX_ROUNDS {
        for (index, it) in module.functions.iter().enumerate() {
            let is_due = round == 0
                || has_changed[index]
                || references[index].called.iter().any(|&it| has_changed[it]);
            has_changed[index] = is_due
                && spread(&it.unpacked(), &mut signatures, pointer, pointed.contains(&*it.name));
        }
    }
    work::map_in_parallel(module.functions.iter_mut(), |function| {
        function.with_unpacked(|it| rewrite(it, &signatures))
    });
}

/// The pairs, and the words that can go. What calls through a pointer pass must all stay.
fn group_words(function: &Function, word: Type, is_pointed_to: bool) -> Signature {
    let params = function.params();
    let mut words: Vec<Word> = params.iter().map(|&it| Word::Start(function.ty(it))).collect();
    let (mut used, mut joined) = (EntitySet::new(), FxHashSet::default());
    for data in insts(function) {
        data.args.iter().for_each(|&it| _ = used.insert(it));
        joined.extend((data.op == Op::Join).then(|| (data.args[0], data.args[1])));
    }
    function.blocks.values().flat_map(|it| it.exit.uses()).for_each(|it| _ = used.insert(it));
    let is_spare = |index: usize| !used.contains(params[index]) && !is_pointed_to;
    if !function.is_variadic && params.iter().all(|&it| function.ty(it) == word) {
        for index in (1..params.len())
            .step_by(2)
            .filter(|&it| joined.contains(&(params[it - 1], params[it])))
        {
            (words[index - 1], words[index]) =
                (Word::Start(Type::integer(2 * word.bits())), Word::Dropped);
            if index > 2 && is_spare(index - 2) {
                words[index - 2] = Word::Dropped;
            }
        }
        (0..params.len())
            .rev()
            .take_while(|&it| is_spare(it))
            .for_each(|it| words[it] = Word::Dropped);
    }
    Signature { words, result: function.returns.first().copied() }
}

/// Learns from one function which words of its own and of its callees are pointers or floats.
fn spread(
    function: &Function,
    signatures: &mut Signatures,
    pointer: Type,
    is_pointed_to: bool,
) -> bool {
    let params = function.params();
    let returned = || {
        function.blocks.values().filter_map(|it| {
            if let Exit::Return(values) = &it.exit { values.first().copied() } else { None }
        })
    };
    // Each value that crosses a call, with the function and the word that it is there.
    let mut crossings: Vec<(Value, &str, Option<usize>)> = Vec::new();
    let mut cross = |name, args: &[Value], results: &mut dyn Iterator<Item = Value>| {
        let Some(signature) = signatures.get(name) else { return };
        for (index, word) in signature.words.iter().enumerate().take(args.len()) {
            let whole = match *word {
                Word::Start(ty) if ty.bits() == function.ty(args[index]).bits() => {
                    Some(args[index])
                }
                Word::Start(_) => function.operands_of(Op::Trunc, args[index]).map(|it| it[0]),
                Word::Dropped => None,
            };
            crossings.extend(whole.map(|it| (it, name, Some(index))));
        }
        crossings.extend(results.map(|it| (it, name, None)));
    };
    cross(&*function.name, params, &mut returned());
    for data in insts(function) {
        if let Some(name) = any_callee(function, data) {
            cross(name, &data.args[1..], &mut data.results.iter().copied());
        }
    }
    for data in insts(function).filter(|it| {
        it.op == Op::Join
            && signatures.contains_key(&function.name)
            && function.ty(it.args[0]) == pointer.int()
    }) {
        let index = params
            .iter()
            .position(|&it| it == data.args[0])
            .filter(|&it| params.get(it + 1) == Some(&data.args[1]));
        crossings.extend(index.map(|it| (data.results[0], &*function.name, Some(it))));
    }
    let ty_of = |signatures: &Signatures, name: &str, place: Option<usize>| match place
        .map(|it| signatures[name].words[it])
    {
        Some(Word::Start(ty)) => Some(ty),
        Some(Word::Dropped) => None,
        None => signatures[name].result,
    };
    let having = |is_it: &dyn Fn(Type) -> bool| -> Vec<Value> {
        crossings
            .iter()
            .filter(|it| ty_of(signatures, it.1, it.2).is_some_and(is_it))
            .map(|it| it.0)
            .collect()
    };
    let mut addresses = Addresses::of(function, pointer.int(), having(&|ty| ty == pointer));
    let mut evidence = Evidence::of(function);
    having(&Type::is_float).into_iter().for_each(|it| evidence.hints(it).casts += 1);
    let mut changed = false;
    for (value, name, place) in crossings {
        let (own, is_inside) = (function.ty(value), name == function.name);
        // A function says best what it takes and gives. A float comes back elsewhere on some machines.
        let found = match () {
            () if ty_of(signatures, name, place) != Some(own)
                || name == "main" && place != Some(1) =>
            {
                continue;
            }
            () if addresses.has(value) && is_inside => pointer,
            () if evidence.is_only_float(function, value)
                && is_inside
                && !(is_pointed_to && place.is_none()) =>
            {
                Type::float(own.bits())
            }
            () => continue,
        };
        let signature = signatures.get_mut(name).expect("it has been looked up");
        match place {
            Some(index) => signature.words[index] = Word::Start(found),
            None => signature.result = Some(found),
        }
        changed = true;
    }
    changed
}

fn rewrite(function: &mut Function, signatures: &Signatures) {
    let mut replacements = FxHashMap::default();
    let own = signatures.get(&function.name);
    own.inspect(|it| retype_parameters(function, &it.words));
    for block in function.blocks.keys() {
        let insts = std::mem::take(&mut function.blocks[block].insts);
        let code = &mut Appender::new(function, block);
        for inst in insts {
            let data = code.function.insts[inst].clone();
            let Some(signature) =
                any_callee(code.function, &data).and_then(|it| signatures.get(it))
            else {
                code.function.blocks[block].insts.push(inst);
                continue;
            };
            code.origin = data.origin;
            let (mut args, words) = (vec![data.args[0]], &data.args[1..]);
            for (index, &word) in signature.words.iter().enumerate() {
                let Word::Start(ty) = word else { continue };
                let bits = if ty.int() != code.type_of(words[index]) {
                    code.join(words[index], words[index + 1])
                } else {
                    words[index]
                };
                args.push(cast(code, bits, ty));
            }
            args.extend(&words[signature.words.len()..]);
            let results = code.emit(data.op, &args, signature.result.as_slice());
            for (&old, new) in data.results.iter().zip(results) {
                replacements.insert(old, cast(code, new, code.function.ty(old)));
            }
        }
        if let (Some(ty), Exit::Return(values)) =
            (own.and_then(|it| it.result), code.function.blocks[block].exit.clone())
        {
            code.function.blocks[block].exit = Exit::Return(vec![cast(code, values[0], ty)]);
        }
    }
    own.inspect(|it| function.returns = it.result.into_iter().collect());
    replace(function, &replacements);
    function.shrink();
}
