//! Finds the types that a kernel uses its arguments as, for launches whose metadata has none.

use rustc_hash::{FxHashMap, FxHashSet};
use unkern_ir::cfg::Cfg;
use unkern_ir::{Function, InstData, Op, Type, Value};
use unkern_launch::{Element, Scalar, Usage};

use super::regions;

enum Use<'a> {
    By(&'a InstData),
    /// It is passed to this parameter of a block.
    As(Value),
}

/// For each parameter of a kernel that has been through the `values` stage.
pub fn usage(function: &Function) -> Vec<Usage> {
    let Some(kernel) = &function.kernel else { return Vec::new() };
    let (regions, fields) = regions::find(function, &kernel.parameters, &Cfg::new(function), None);
    let mut uses: FxHashMap<Value, Vec<Use>> = FxHashMap::default();
    for data in function.placed().map(|(_, inst)| &function.insts[inst]) {
        data.args.iter().for_each(|&arg| uses.entry(arg).or_default().push(Use::By(data)));
    }
    for edge in function.blocks.values().flat_map(|block| block.exit.edges()) {
        let passed = edge.args.iter().zip(&function.blocks[edge.target].params);
        passed.for_each(|(&arg, &param)| uses.entry(arg).or_default().push(Use::As(param)));
    }
    let usage = |(index, (parameter, &value)): (usize, (&unkern_ir::Parameter, &Value))| {
        let own = || fields.iter().filter(move |field| field.region == index);
        let values = || own().flat_map(|field| field.values.clone()).collect();
        let mut types = read_as(function, &uses, values());
        types.extend(own().map(|field| field.scalar.ty).filter(|ty| ty.is_float()));
        types.extend(regions[index].stored.iter().filter_map(|&it| written_as(function, it)));
        types.sort_unstable();
        types.dedup();
        let ty = function.ty(value);
        let passed =
            Scalar::all().find(|it| it.ty == ty.element() && (ty.is_float() || !it.is_signed));
        Usage {
            element: Element::declared(&parameter.type_name)
                .or(passed.map(|scalar| Element { scalar, lanes: ty.lanes() })),
            may_hold_floats: types.iter().any(|ty| ty.is_float())
                || may_hold_floats(function, &uses, values()),
            is_unused: !uses.contains_key(&value),
            types,
            width: own().map(|field| field.scalar.bytes()).max(),
        }
    };
    kernel.parameters.iter().zip(function.params()).enumerate().map(usage).collect()
}

/// Nothing for a copy, or for a word that is packed from smaller numbers.
fn written_as(function: &Function, value: Value) -> Option<Type> {
    match function.producer(value)? {
        _ if function.ty(value).is_float() => Some(function.ty(value).element()),
        (Op::Bitcast, &[from]) => Some(function.ty(from).element()).filter(|ty| ty.is_float()),
        (
            Op::Load { .. }
            | Op::Extract { .. }
            | Op::Vector
            | Op::Insert { .. }
            | Op::Select
            | Op::Or
            | Op::Join,
            _,
        ) => None,
        _ => Some(function.ty(value).element()),
    }
}

/// Whether the bits of some values become a float, or lose or change a sign as those of a float do.
fn may_hold_floats(
    function: &Function,
    uses: &FxHashMap<Value, Vec<Use>>,
    mut work: Vec<Value>,
) -> bool {
    const SIGNS: [u128; 4] = [0x8000, 0x8000_0000, 0x8000_8000, 1 << 63];
    let mut seen = FxHashSet::default();
    while let Some(value) = work.pop() {
        let ty = function.ty(value).element();
        if ty.is_float() {
            return true;
        }
        if ty.bits() == 1 || !seen.insert(value) {
            continue;
        }
        let is_sign = |mask| {
            SIGNS.iter().any(|&sign| mask == sign || mask == sign - 1 || mask == ty.wrap(!sign))
                && mask != ty.mask()
        };
        for user in uses.get(&value).into_iter().flatten() {
            let data = match user {
                Use::By(data) => data,
                Use::As(param) => {
                    work.push(*param);
                    continue;
                }
            };
            let constant = data.args.iter().find_map(|&it| function.as_constant(it));
            match (data.op, constant) {
                (Op::And | Op::Or | Op::Xor, Some(mask)) if is_sign(mask) => return true,
                (Op::Shl | Op::Lshr | Op::Ashr, Some(16 | 32 | 48)) if data.args[0] == value => {
                    work.push(data.results[0])
                }
                (Op::And | Op::Or | Op::Xor | Op::Trunc | Op::Zext | Op::High | Op::Join, _)
                | (Op::Bitcast | Op::Extract { .. } | Op::Insert { .. } | Op::Vector, _)
                | (Op::Select | Op::Masked, _) => work.push(data.results[0]),
                _ => {}
            }
        }
    }
    false
}

/// The types as which some values are computed with, whole or in parts.
fn read_as(
    function: &Function,
    uses: &FxHashMap<Value, Vec<Use>>,
    mut work: Vec<Value>,
) -> Vec<Type> {
    let (mut types, mut seen) = (Vec::new(), FxHashSet::default());
    while let Some(value) = work.pop() {
        let ty = function.ty(value).element();
        for user in uses.get(&value).into_iter().flatten().filter(|_| !seen.contains(&value)) {
            let data = match user {
                Use::By(data) => data,
                Use::As(param) => {
                    work.push(*param);
                    continue;
                }
            };
            let constant = data.args.last().and_then(|&it| function.as_constant(it));
            match (data.op, constant) {
                (Op::Store { .. }, _) if data.args[0] != value => {}
                (
                    Op::Bitcast
                    | Op::Extract { .. }
                    | Op::Insert { .. }
                    | Op::Vector
                    | Op::Select
                    | Op::Masked,
                    _,
                ) => work.push(data.results[0]),
                (Op::Trunc | Op::High | Op::Join, _) => work.push(data.results[0]),
                (Op::Lshr | Op::Ashr | Op::Shl, Some(8 | 24)) | (Op::And, Some(0xff)) => {
                    types.extend([ty, Type::I8])
                }
                (Op::Lshr | Op::Ashr | Op::Shl, Some(16))
                | (Op::And, Some(0xffff | 0xffff_0000)) => {
                    types.extend([ty, Type::I16]);
                    let is_cut = |it: &Use| matches!(it, Use::By(data) if data.op == Op::Trunc);
                    work.extend(
                        Some(data.results[0])
                            .filter(|it| uses.get(it).is_some_and(|it| it.iter().all(is_cut))),
                    );
                }
                _ => types.push(ty),
            }
            // An integer may be cut to a narrower one before anything else is done with it.
            if matches!(data.op, Op::Trunc | Op::High) {
                types.push(ty);
            }
        }
        seen.insert(value);
    }
    types
}
