//! Copies the ops of a message's ways into one block, where what they have in common stands once.

use rustc_hash::FxHashMap;
use unkern_ir::{
    Appender, Bits, Block, Build, Emit, Function, Inst, InstData, Op, Space, Type, Value, Values,
};

use super::model::Model;

/// A value for each kind of lanes in which a condition holds.
pub type Conditions = FxHashMap<[Option<Bits>; 3], Value>;

pub struct Copier {
    pub block: Block,
    /// The results of each instruction by its operands and, unless it is pure, by how often it ran before.
    made: FxHashMap<(Inst, usize, Values), Values>,
    runs: FxHashMap<Inst, usize>,
    /// The first case's copy of each store to the stack.
    spills: FxHashMap<(Inst, usize), Inst>,
    /// The side effects of this case, and those of the first once it has ended.
    effects: Vec<Inst>,
    first_effects: Option<Vec<Inst>>,
}

/// What stands for a value that depends on the string that was chosen.
pub fn by_case(code: &mut Appender, ty: Type) -> Option<Value> {
    let what = code.function.intern_symbol("a value that printf leaves behind");
    (ty.is_int() || ty.is_bool()).then(|| code.unknown(ty, what))
}

impl Copier {
    pub fn new(function: &mut Function) -> Self {
        let (made, runs, spills, effects, first_effects) = Default::default();
        Self { block: function.add_block(), made, runs, spills, effects, first_effects }
    }

    /// `None` if its side effects were not those of the first case.
    pub fn end_case(&mut self) -> Option<()> {
        self.runs.clear();
        let effects = std::mem::take(&mut self.effects);
        (*self.first_effects.get_or_insert_with(|| effects.clone()) == effects).then_some(())
    }

    /// Copies an op, unless the model knows its result.
    pub fn copy(
        &mut self,
        code: &mut Appender,
        model: &mut Model,
        (inst, data): (Inst, &InstData),
        args: &[Value],
        conditions: &mut Conditions,
    ) -> Option<Values> {
        let is_load = matches!(data.op, Op::Load { .. });
        let (&[result], true) = (&data.results[..], is_load || !data.op.has_side_effects()) else {
            return self.emit(code, (inst, data), args);
        };
        let (ty, mut bits) = (code.function.ty(result), model.bits(code.function, result));
        if is_load {
            // A lane that makes no access may have any result.
            let guards = model.bits(code.function, data.args[1]);
            let any = bits.into_iter().flatten().next();
            (0..3).filter(|&lane| guards[lane] == Some(0)).for_each(|lane| bits[lane] = any);
        }
        let value = match bits {
            [Some(first), ..] if bits == [Some(first); 3] && ty.space().is_none() => {
                code.constant(ty, first)
            }
            [Some(_), Some(_), Some(_)] if ty.is_bool() => match conditions.get(&bits) {
                Some(&known) => known,
                None => *conditions.entry(bits).or_insert(self.emit(code, (inst, data), args)?[0]),
            },
            _ => self.emit(code, (inst, data), args)?[0],
        };
        Some(Values::from_slice(&[value]))
    }

    fn emit(
        &mut self,
        code: &mut Appender,
        (inst, data): (Inst, &InstData),
        args: &[Value],
    ) -> Option<Values> {
        let types = code.function.types(&data.results);
        let guard = data.op.guard_index().and_then(|at| code.function.as_constant(args[at]));
        if data.op.has_side_effects() && types.is_empty() && guard == Some(0) {
            return Some(Values::new());
        }
        let runs = self.runs.entry(inst).or_default();
        *runs += usize::from(!data.op.is_pure());
        self.effects.extend(data.op.has_side_effects().then_some(inst));
        let key = (inst, *runs, Values::from_slice(args));
        if let Some(made) = self.made.get(&key) {
            Some(made.clone())
        } else if data.op.is_pure() || self.first_effects.is_none() {
            let results = code.emit(data.op, args, &types);
            if matches!(data.op, Op::Store { .. })
                && code.function.ty(args[0]).space() == Some(Space::Private)
            {
                self.spills.insert((inst, key.1), *code.function.blocks[self.block].insts.last()?);
            }
            Some(self.made.entry(key).or_insert(results).clone())
        } else if let Some(&first) = self.spills.get(&(inst, key.1)) {
            // A callee saves its caller's registers, which may hold the string's length.
            let own = &code.function.insts[first].args;
            (own[0] == args[0] && own[2] == args[2]).then_some(())?;
            code.function.insts[first].args[1] = by_case(code, code.function.ty(args[1]))?;
            code.function.blocks[self.block].insts.rotate_right(1);
            Some(Values::new())
        } else {
            // It would stand after the first case's effects.
            (!data.op.has_side_effects()).then_some(())?;
            types.iter().map(|&ty| by_case(code, ty)).collect()
        }
    }
}
