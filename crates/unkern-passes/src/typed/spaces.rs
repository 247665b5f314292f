//! Gives generic pointers the space that they all come from. OpenCL C 1.2 has no generic space.

use cranelift_entity::SecondaryMap;
use unkern_ir::cfg::reverse_postorder;
use unkern_ir::lowering::SPACE_CAST;
use unkern_ir::{Def, Function, InstData, Op, Space, Type, Value};

/// Generic pointers that flow into each other, and so must have one type.
#[derive(Default)]
struct Webs {
    neighbours: SecondaryMap<Value, Vec<Value>>,
    /// Pointers with the type that they come from. It is their own if they must stay generic.
    sources: Vec<(Value, Type)>,
}

fn is_generic(function: &Function, value: Value) -> bool {
    function.ty(value).space() == Some(Space::Generic)
}

fn is_computed(function: &Function, value: Value) -> bool {
    matches!(function.def(value), Def::Parameter(_) | Def::Result(..))
}

/// The operand and the result of a cast between spaces.
fn cast(function: &Function, data: &InstData) -> Option<(Value, Value)> {
    match (data.op, &data.args[..], &data.results[..]) {
        (Op::Opaque { text }, &[_, from], &[to]) if function.symbol(text) == SPACE_CAST => {
            Some((from, to))
        }
        // A global address is the same number as a generic one. HIP's kernels take their buffers so.
        (Op::IntToPtr, &[address], &[to]) => {
            let from = function.operands_of(Op::PtrToInt, address)?[0];
            let is_global = |it| function.ty(it).space() == Some(Space::Global);
            (is_global(from) && (is_global(to) || is_generic(function, to))).then_some((from, to))
        }
        _ => None,
    }
}

/// Says whether a cast went.
pub(crate) fn narrow_generic_pointers(function: &mut Function) -> bool {
    if !function.placed().any(|(_, inst)| cast(function, &function.insts[inst]).is_some()) {
        return false;
    }
    for (value, ty) in Webs::survey(function).settle(function) {
        function.retype(value, ty);
    }
    let (mut sources, mut has_changed) = (SecondaryMap::<Value, Option<Value>>::new(), false);
    for block in reverse_postorder(function) {
        for inst in std::mem::take(&mut function.blocks[block].insts) {
            let data = function.insts[inst].clone();
            if let Some((from, to)) =
                cast(function, &data).filter(|it| function.ty(it.0) == function.ty(it.1))
            {
                (sources[to], has_changed) = (Some(sources[from].unwrap_or(from)), true);
                continue;
            }
            let all = data.args.iter().chain(&data.results).map(|&it| function.ty(it));
            let narrow = all.rev().find(|ty| ty.space().is_some_and(|it| it != Space::Generic));
            if let Some(ty) = narrow.filter(|_| joins(data.op)) {
                function.insts[inst].args =
                    data.args.iter().map(|&it| follow(function, it, ty)).collect();
            }
            function.blocks[block].insts.push(inst);
        }
        let mut exit = std::mem::take(&mut function.blocks[block].exit);
        for edge in exit.edges_mut() {
            let types = function.types(&function.blocks[edge.target].params);
            edge.args.iter_mut().zip(types).for_each(|(arg, ty)| *arg = follow(function, *arg, ty));
        }
        function.blocks[block].exit = exit;
    }
    function.map_uses(|value| sources[value].unwrap_or(value));
    function.compact();
    has_changed
}

/// Whether all pointers of an op have one type.
fn joins(op: Op) -> bool {
    matches!(op, Op::PtrAdd | Op::Select | Op::Masked | Op::Eq | Op::Ne)
}

/// A generic constant, in the type of the pointers that it meets.
fn follow(function: &mut Function, value: Value, ty: Type) -> Value {
    match function.def(value) {
        Def::Constant(bits) if is_generic(function, value) => function.intern_constant(ty, bits),
        Def::Undefined if is_generic(function, value) => function.intern_undefined(ty),
        _ => value,
    }
}

impl Webs {
    fn survey(function: &Function) -> Self {
        let mut webs = Self::default();
        webs.keep(function, function.params());
        for block in reverse_postorder(function) {
            for data in function.blocks[block].insts.iter().map(|&inst| &function.insts[inst]) {
                let all = [&data.args[..], &data.results].concat();
                match data.op {
                    _ if let Some((from, to)) = cast(function, data) => {
                        webs.sources
                            .extend(is_generic(function, to).then(|| (to, function.ty(from))));
                    }
                    _ if joins(data.op) => webs.join(function, &all),
                    Op::CopyMemory { .. } | Op::FillMemory { .. } | Op::PtrToInt => {}
                    Op::Load { .. } | Op::Store { .. } | Op::Atomic { .. } | Op::CompareSwap => {
                        webs.keep(function, &all[1..]);
                    }
                    _ => webs.keep(function, &all),
                }
            }
            let exit = &function.blocks[block].exit;
            webs.keep(function, exit.operands());
            for edge in exit.edges() {
                let pairs = edge.args.iter().zip(&function.blocks[edge.target].params);
                pairs.for_each(|(&arg, &param)| webs.join(function, &[arg, param]));
            }
        }
        webs
    }

    fn keep(&mut self, function: &Function, values: &[Value]) {
        let generic = values.iter().filter(|&&it| is_generic(function, it));
        self.sources.extend(generic.map(|&it| (it, function.ty(it))));
    }

    fn join(&mut self, function: &Function, values: &[Value]) {
        let mut generic =
            values.iter().filter(|&&it| is_generic(function, it) && is_computed(function, it));
        let Some(&first) = generic.next() else { return };
        for &other in generic {
            self.neighbours[first].push(other);
            self.neighbours[other].push(first);
        }
    }

    /// The new type of each pointer in a web whose sources agree.
    fn settle(mut self, function: &Function) -> Vec<(Value, Type)> {
        let mut types: SecondaryMap<Value, Option<Type>> = SecondaryMap::new();
        while let Some((value, offered)) = self.sources.pop() {
            let own = function.ty(value);
            let agrees =
                offered.bits() == own.bits() && types[value].is_none_or(|it| it == offered);
            let ty = if agrees { offered } else { own };
            if types[value].replace(ty) != Some(ty) {
                self.sources.extend(self.neighbours[value].iter().map(|&it| (it, ty)));
            }
        }
        types.iter().filter_map(|(value, &ty)| Some((value, ty?))).collect()
    }
}
