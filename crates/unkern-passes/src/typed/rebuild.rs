//! Changes the types of a function's values, by making each of them anew.

use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;
use unkern_ir::cfg::reverse_postorder;
use unkern_ir::{Appender, Def, Emit, Exit, Function, InstData, Op, Type, Value, Values};

/// The types of the values that stand for one, low bits first.
pub(super) type Parts = fn(Type) -> SmallVec<[Type; 2]>;

/// An op that has a value whose type changes. Its operands and results are lists of parts.
pub(super) struct Changed<'a> {
    pub op: Op,
    /// The old types.
    pub operand_types: &'a [Type],
    pub result_types: &'a [Type],
    pub operands: &'a [Value],
}

/// `rewrite` builds an op from the new values. Where it cannot, the function becomes partial.
/// Says whether any type changed.
pub(super) fn rebuild(
    function: &mut Function,
    parts: Parts,
    rewrite: fn(&mut Appender, Changed) -> Option<Values>,
) -> bool {
    let stays = |ty: Type| parts(ty)[..] == [ty];
    let order = reverse_postorder(function);
    let values = order.iter().flat_map(|&block| {
        let data = &function.blocks[block];
        let insts = data.insts.iter().map(|&inst| &function.insts[inst]);
        insts.flat_map(|it| it.results.iter().chain(&it.args)).chain(&data.params).copied()
    });
    if values.map(|value| function.ty(value)).chain(function.returns.iter().copied()).all(stays) {
        return false;
    }
    let mut made: SecondaryMap<Value, Values> = SecondaryMap::new();
    for &block in &order {
        for param in std::mem::take(&mut function.blocks[block].params) {
            made[param] = parts(function.ty(param))
                .into_iter()
                .map(|ty| function.add_param(block, ty))
                .collect();
            function.inherit_name(param, made[param][0]);
        }
    }
    let renew = |function: &mut Function, made: &SecondaryMap<Value, Values>, values: &[Value]| {
        let mut all = Values::new();
        for &value in values {
            let types = parts(function.ty(value)).into_iter().zip(0..);
            match function.def(value) {
                Def::Constant(bits) => {
                    all.extend(types.map(|(ty, index)| {
                        function.intern_constant(ty, bits >> (index * ty.bits()))
                    }))
                }
                Def::Undefined => all.extend(types.map(|(ty, _)| function.intern_undefined(ty))),
                _ => all.extend(made[value].iter().copied()),
            }
        }
        all
    };
    for block in order {
        for inst in std::mem::take(&mut function.blocks[block].insts) {
            let InstData { op, args, results, origin } = function.insts[inst].clone();
            let (operand_types, result_types) = (&function.types(&args), &function.types(&results));
            let operands = &renew(function, &made, &args);
            let types: Vec<Type> = result_types.iter().flat_map(|&ty| parts(ty)).collect();
            let code = &mut Appender { function, block, origin };
            let takes_any = matches!(op, Op::Call | Op::CallVariadic { .. } | Op::Opaque { .. });
            let new = if takes_any || operand_types.iter().chain(result_types).all(|&ty| stays(ty))
            {
                code.emit(op, operands, &types)
            } else {
                rewrite(code, Changed { op, operand_types, result_types, operands }).unwrap_or_else(
                    || {
                        let widest = operand_types
                            .iter()
                            .chain(result_types)
                            .map(|ty| ty.bits())
                            .max()
                            .unwrap_or(0);
                        let text =
                            code.function.intern_symbol(&format!("{} on {widest} bits", op.name()));
                        let always = code.boolean(true);
                        code.emit(Op::Opaque { text }, &[&[always][..], operands].concat(), &types)
                    },
                )
            };
            let mut new = new.into_iter();
            for old in results {
                made[old] = new.by_ref().take(parts(function.ty(old)).len()).collect();
                function.inherit_name(old, made[old][0]);
            }
        }
        let mut exit = std::mem::take(&mut function.blocks[block].exit);
        exit.edges_mut()
            .iter_mut()
            .for_each(|edge| edge.args = renew(function, &made, &edge.args).into_vec());
        match &mut exit {
            Exit::Branch(condition, _) => *condition = renew(function, &made, &[*condition])[0],
            Exit::Return(values) => *values = renew(function, &made, values).into_vec(),
            Exit::Jump(_) | Exit::Unreachable => {}
        }
        function.blocks[block].exit = exit;
    }
    function.returns = function.returns.iter().flat_map(|&ty| parts(ty)).collect();
    function.compact();
    true
}

/// `op(value, constant)`, where the constant is a shift count or has the value's type.
pub(crate) fn by(code: &mut Appender, op: Op, value: Value, bits: u128) -> Value {
    let ty = code.type_of(value);
    let constant = code
        .constant(if matches!(op, Op::Shl | Op::Lshr | Op::Ashr) { Type::I32 } else { ty }, bits);
    code.emit(op, &[value, constant], &[ty])[0]
}

pub(crate) fn moved(code: &mut Appender, pointer: Value, bytes: u64) -> Value {
    let ty = code.type_of(pointer);
    let bytes = code.constant(ty.int(), bytes.into());
    code.emit(Op::PtrAdd, &[pointer, bytes], &[ty])[0]
}
