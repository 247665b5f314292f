//! Turns a call through a pointer into a choice among direct calls.
//!
//! The candidates are a guess at first, as registers still hold leftovers. An opaque op stands for
//! any other target, and goes once the pointer is shown to have no other source.

use rustc_hash::FxHashSet;
use unkern_ir::cfg::Cfg;
use unkern_ir::{
    Appender, Block, Build, Def, Edge, Exit, Function, Global, Inst, Kernel, Module, Op,
    Requirement, Space, Value,
};

use crate::Context;
use crate::edit::{Editor, simplify};

const OTHER_TARGET: &str = "a call through a pointer that may come from outside the kernel";
const MAX_CANDIDATES: usize = 64;

/// The functions whose addresses can reach a value.
struct Sources<'m> {
    names: Vec<&'m str>,
    /// Whether nothing else can.
    is_complete: bool,
}

impl<'m> Sources<'m> {
    fn of(function: &Function, cfg: &Cfg, module: &'m Module, pointer: Value) -> Self {
        let (mut names, mut is_complete) = (Vec::new(), true);
        let (mut seen, mut work) = (FxHashSet::default(), vec![pointer]);
        while let Some(value) = work.pop() {
            match function.def(value) {
                _ if !seen.insert(value) => {}
                Def::Undefined | Def::Constant(0) => {}
                Def::Parameter(block) if block != function.entry() => {
                    let index = function.blocks[block].params.iter().position(|&it| it == value);
                    let edges = cfg.incoming(block).iter();
                    work.extend(edges.filter_map(|edge| Some(edge.args(function)[index?])));
                }
                Def::Result(inst, index) => {
                    let (op, args) = (function.insts[inst].op, &function.insts[inst].args);
                    match op {
                        Op::FunctionAddress { name } => {
                            names
                                .extend(module.function(function.symbol(name)).map(|it| &*it.name));
                        }
                        Op::Join | Op::Trunc | Op::High => work.extend(args),
                        Op::Select | Op::Masked => work.extend(&args[1..]),
                        Op::ReadFirstLane | Op::ReadLane => work.push(args[0]),
                        Op::Load { .. }
                            if let Some(table) = table(function, module, args[0], 16) =>
                        {
                            let links =
                                table.links.iter().filter_map(|it| module.function(&it.target));
                            names.extend(links.map(|it| &*it.name));
                            is_complete &= table.space == Space::Constant;
                        }
                        // A callee may keep the register.
                        Op::Call => {
                            work.extend(args.get(index as usize + 1));
                            is_complete = false;
                        }
                        _ => is_complete = false,
                    }
                }
                _ => is_complete = false,
            }
        }
        names.sort_unstable();
        names.dedup();
        Self { names, is_complete }
    }
}

/// The global that an address is a place in.
fn table<'m>(
    function: &Function,
    module: &'m Module,
    address: Value,
    depth: u32,
) -> Option<&'m Global> {
    let inner = |value| table(function, module, value, depth.checked_sub(1)?);
    match function.producer(address)? {
        (Op::GlobalAddress { name }, _) => module.global(function.symbol(name)),
        (Op::IntToPtr | Op::PtrToInt | Op::Trunc | Op::Join, args) => inner(args[0]),
        (Op::Add | Op::AddCarry, args) => inner(args[0]).or_else(|| inner(args[1])),
        (Op::Masked, args) => inner(args[1]),
        _ => None,
    }
}

pub(crate) fn split_calls(function: &mut Function, context: &mut Context) {
    let module = &*context.module.clone();
    let is_indirect = |&(_, inst): &(Block, Inst)| {
        let data = &function.insts[inst];
        data.op == Op::Call
            && !matches!(function.producer(data.args[0]), Some((Op::FunctionAddress { .. }, _)))
    };
    let calls: Vec<_> = function.placed().filter(is_indirect).collect();
    if calls.is_empty() {
        return;
    }
    let cfg = Cfg::new(function);
    let sources =
        |call: Inst| Sources::of(function, &cfg, module, function.insts[call].args[0]).names;
    let calls = calls.into_iter().map(|(block, call)| (block, call, sources(call)));
    let calls: Vec<_> = calls.filter(|it| (1..=MAX_CANDIDATES).contains(&it.2.len())).collect();
    // Last first, so that splitting a block leaves the earlier calls where they were found.
    calls.iter().rev().for_each(|(block, call, names)| split(function, *block, *call, names));
    if !calls.is_empty() {
        simplify(function, context);
    }
}

fn split(function: &mut Function, mut block: Block, call: Inst, names: &[&str]) {
    let (data, after) = (function.insts[call].clone(), function.add_block());
    let (types, origin) = (function.types(&data.results), data.origin);
    let position = function.blocks[block].insts.iter().position(|&inst| inst == call);
    function.blocks[after].insts =
        function.blocks[block].insts.split_off(position.expect("it stands here") + 1);
    function.blocks[block].insts.pop();
    function.blocks[after].exit = std::mem::take(&mut function.blocks[block].exit);
    function.blocks[after].exit_origin = function.blocks[block].exit_origin;
    let mut inputs = vec![data.args[0]];
    for (index, name) in names.iter().enumerate() {
        let (name, body) = (function.intern_symbol(name), function.add_block());
        let mut test = Appender { function, block, origin };
        let address = test.function_address(name);
        let differs = test.ne(data.args[0], address);
        inputs.push(address);
        if index + 1 == names.len() {
            let text = test.function.intern_symbol(OTHER_TARGET);
            test.opaque(&[], text, differs, &inputs);
            function.blocks[block].exit = Exit::Jump(Edge::to(body));
        } else {
            let rest = function.add_block();
            function.blocks[block].exit = Exit::Branch(differs, [rest, body].map(Edge::to));
            block = rest;
        }
        let results =
            Appender { function, block: body, origin }.call(&types, address, &data.args[1..]);
        function.blocks[body].exit = Exit::Jump(Edge { target: after, args: results.to_vec() });
    }
    let merged: Vec<Value> = types.iter().map(|&ty| function.add_param(after, ty)).collect();
    let first = data.results.first().map_or(0, |first| first.as_u32());
    function
        .map_uses(|it| merged.get(it.as_u32().wrapping_sub(first) as usize).copied().unwrap_or(it));
}

pub(crate) fn prove_targets(function: &mut Function, context: &mut Context) {
    let module = &*context.module.clone();
    let is_check = |function: &Function, inst: Inst| matches!(function.insts[inst].op, Op::Opaque { text } if function.symbol(text) == OTHER_TARGET);
    if module.functions.len() == 1 || !function.placed().any(|(_, inst)| is_check(function, inst)) {
        return;
    }
    let mut editor = Editor::new(function, context);
    editor.retain(|editor, _, inst| {
        let function = &*editor.function;
        let sources = |&value: &Value| Sources::of(function, &editor.cfg, module, value);
        let ([_, pointer, called @ ..], true) =
            (&function.insts[inst].args[..], is_check(function, inst))
        else {
            return true;
        };
        let called: Vec<&str> = called.iter().flat_map(|it| sources(it).names).collect();
        let found = sources(pointer);
        !(found.is_complete && found.names.iter().all(|name| called.contains(name)))
    });
    editor.finish();
}

/// A compiler does not know how much stack an indirect call takes, but it may turn out to take none.
pub(crate) fn settle_stack(function: &mut Function, _: &mut Context) {
    let needs_stack = |(_, inst): (Block, Inst)| {
        let data = &function.insts[inst];
        data.op == Op::Call
            || data.op == Op::Aperture { space: Space::Private }
            || data.op == Op::Segment
                && function.ty(data.results[0]).space() == Some(Space::Private)
    };
    let Some(index) = function.gaps.iter().position(|gap| gap == Kernel::UNKNOWN_STACK) else {
        return;
    };
    if !function.placed().any(needs_stack) {
        function.gaps.remove(index);
    } else if function.has_op(Op::CallIf) && !function.has_op(Op::Call) {
        // The callees have no frames now, so the kernel's own has all the room that was guessed.
        function.gaps.remove(index);
        function.require(Requirement::IndicesInRange);
    }
}
