//! The scalars that an id stands for, and which part of the lowering an opcode goes to.

use smallvec::smallvec;
use unkern_ir::{Bits, Emit, Origin, Type, Value, Values};

use super::{Lowered, Lowerer, MALFORMED, opcode_name};
use crate::{Id, Instruction, op};

/// The longest chain of constants that are made from each other.
const MAX_DEPTH: u32 = 100;

impl Lowerer<'_, '_> {
    /// A pointer may have a narrower space than its type says.
    pub fn scalars(&mut self, id: Id) -> Lowered<Values> {
        if let Some(known) = self.values.get(&id) {
            return Ok(known.clone());
        }
        let node = self.module.node(id);
        if !self.module.is_global(node) || self.module[node].ty == 0 {
            return Err(format!("%{id} is no value that is defined before this use"));
        } else if self.depth == MAX_DEPTH {
            return Err(format!("constants are nested more than {MAX_DEPTH} deep"));
        }
        // What is global is made once, in the entry block, which holds nothing else.
        self.code.check()?;
        let (entry, appender) = (self.code.function().entry(), &mut self.code.appender);
        let before = (appender.block, appender.origin, self.at, self.depth);
        (appender.block, appender.origin, self.at, self.depth) =
            (entry, Origin::Unknown, node, before.3 + 1);
        let scalars = self.global(&self.module[node])?;
        self.define(id, scalars.clone())?;
        (self.code.appender.block, self.code.appender.origin, self.at, self.depth) = before;
        Ok(scalars)
    }

    pub fn scalar(&mut self, id: Id) -> Lowered<Value> {
        match self.scalars(id)?[..] {
            [only] => Ok(only),
            _ => Err(format!("%{id} is neither a number nor a pointer")),
        }
    }

    /// The scalars with exactly the types that SPIR-V gives them.
    pub fn exact_scalars(&mut self, id: Id) -> Lowered<Values> {
        let (scalars, types) =
            (self.scalars(id)?, self.program.scalar_types(self.module.type_of(id))?);
        Ok(scalars
            .into_iter()
            .zip(types)
            .map(|(value, ty)| self.code.in_space(value, ty))
            .collect())
    }

    pub fn operands(&mut self, ids: &[Id]) -> Lowered<Vec<Values>> {
        ids.iter().map(|&id| self.scalars(id)).collect()
    }

    pub fn define(&mut self, id: Id, scalars: Values) -> Lowered<()> {
        self.code.check()?;
        if !self.code.agree(&scalars, &self.program.scalar_types(self.module.type_of(id))?) {
            return Err("the result does not have the type that stands before it".to_owned());
        }
        if let (Some(name), &[only]) = (self.names.get(&id), &scalars[..]) {
            let name = self.code.function().intern_symbol(name);
            self.code.function().suggest_name(only, name);
        }
        self.values.insert(id, scalars);
        Ok(())
    }

    fn global(&mut self, it: &Instruction) -> Lowered<Values> {
        let types = self.program.scalar_types(it.ty)?;
        let bits = match it.op {
            op::Variable => return Ok(smallvec![self.global_variable(it)?]),
            op::ConstantComposite | op::SpecConstantComposite => {
                return self.compute(&Instruction { op: op::CompositeConstruct, ..it.clone() });
            }
            op::SpecConstantOp => {
                let opcode =
                    it.arg(0).try_into().ok().filter(|&it| is_foldable(it)).ok_or(MALFORMED)?;
                return self.compute(&Instruction::new(opcode, it.ty, it.id, it.args_from(1)));
            }
            op::Undef => return self.compute(it),
            op::Constant | op::SpecConstant => {
                it.args.iter().rev().fold(0, |bits, &word| bits << 32 | Bits::from(word))
            }
            op::ConstantSampler if let Some(sampler) = super::images::sampler(it) => {
                sampler.handle()
            }
            op::ConstantTrue | op::SpecConstantTrue => 1,
            op::ConstantFalse | op::SpecConstantFalse | op::ConstantNull => 0,
            _ => return Ok(self.code.unknown(&opcode_name(it.op), &[], &types)),
        };
        Ok(types.iter().map(|&ty| self.code.constant(ty, bits)).collect())
    }

    /// Any instruction but a phi or a terminator. One without a meaning here becomes an `opaque` op.
    pub fn compute(&mut self, it: &Instruction) -> Lowered<Values> {
        let types = if it.ty == 0 { Vec::new() } else { self.program.scalar_types(it.ty)? };
        let positions = self.module.id_positions_of(it);
        let ids: Vec<Id> = positions.iter().flatten().map(|&at| it.args[usize::from(at)]).collect();
        let made = match it.op {
            op::ExtInst => self.extended(it, &ids, &types)?,
            op::AsmCallINTEL => self.assembly(it, &types)?,
            _ if positions.is_none() => None,
            op::Nop | op::LoopMerge | op::SelectionMerge | op::LoopControlINTEL => {
                Some(Values::new())
            }
            op::LifetimeStart | op::LifetimeStop | op::AssumeTrueKHR => Some(Values::new()),
            op::Undef => Some(types.iter().map(|&ty| self.code.undefined(ty)).collect()),
            op::FunctionCall => Some(self.call(it, &types)?),
            op::Variable..=op::InBoundsPtrAccessChain | op::SizeOf | op::PtrDiff => {
                self.access(it, &types)?
            }
            op::VectorExtractDynamic..=op::CopyObject | op::CopyLogical | op::ExpectKHR => {
                Some(self.rearrange(it, &types)?)
            }
            op::SampledImage..=op::ImageQuerySamples => self.image(it, &types)?,
            op::ControlBarrier..=op::AtomicXor
            | op::GroupAsyncCopy..=op::GroupSMax
            | op::AtomicFlagTestAndSet
            | op::AtomicFlagClear
            | op::AtomicFMinEXT
            | op::AtomicFMaxEXT
            | op::AtomicFAddEXT => self.synchronise(it, &types)?,
            op::ConvertFToU..=op::BitCount | op::PtrEqual | op::PtrNotEqual => {
                self.arithmetic(it, &types)?
            }
            _ => None,
        };
        made.map_or_else(|| self.opaque(&opcode_name(it.op), &ids, &types), Ok)
    }

    pub fn opaque(&mut self, what: &str, ids: &[Id], types: &[Type]) -> Lowered<Values> {
        let values: Vec<Id> =
            ids.iter().copied().filter(|&id| self.module.type_of(id) != 0).collect();
        let inputs = self.operands(&values)?.concat();
        Ok(self.code.unknown(what, &inputs, types))
    }
}

/// Whether `OpSpecConstantOp` may have the opcode.
fn is_foldable(opcode: u16) -> bool {
    matches!(
        opcode,
        op::AccessChain..=op::InBoundsPtrAccessChain
            | op::VectorShuffle..=op::CompositeInsert
            | op::ConvertFToU..=op::Not
    )
}
