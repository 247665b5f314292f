//! Finds the types and constants that an effect needs, and adds or removes instructions.

use unkern_spirv::{Id, Instruction, Node, Section, Words, decoration, need, op, storage};

use crate::Context;
use crate::context::Outcome;
use crate::facts::Mark;

const NO_SIGNED_WRAP: u32 = 4469;
const NO_UNSIGNED_WRAP: u32 = 4470;

impl Context {
    /// An undecorated type or constant. If there is none, a new record can add it first.
    pub(crate) fn global(&mut self, opcode: u16, ty: Id, args: &[u32]) -> Outcome<Id> {
        let wanted = Instruction::new(opcode, ty, 0, args);
        let is_bare =
            |&&id: &&Id| self.annotations(id).next().is_none() && self.facts.is_dependable(id);
        let found = self.equal_globals(&wanted).iter().find(is_bare).copied();
        if found.is_none() {
            self.missing = Some(wanted);
        }
        found.ok_or("a type or constant is missing")
    }

    pub(crate) fn ty(&mut self, opcode: u16, args: &[u32]) -> Outcome<Id> {
        self.global(opcode, 0, args)
    }

    pub(crate) fn boolean(&mut self) -> Outcome<Id> {
        self.ty(op::TypeBool, &[])
    }

    pub(crate) fn truth(&mut self, value: bool) -> Outcome<Id> {
        let boolean = self.boolean()?;
        self.global(if value { op::ConstantTrue } else { op::ConstantFalse }, boolean, &[])
    }

    pub(crate) fn unsigned(&mut self, value: u32) -> Outcome<Id> {
        let ty = self.ty(op::TypeInt, &[32, 0])?;
        self.number(ty, value.into())
    }

    /// A constant with these bits in each lane.
    pub(crate) fn number(&mut self, ty: Id, bits: u64) -> Outcome<Id> {
        let lanes = self.lanes(self.plain(ty)?).ok_or("the type is no scalar or vector")?;
        let scalar = match lanes.op {
            op::TypeBool => self.truth(bits != 0)?,
            _ => self.global(op::Constant, lanes.id, &literal(lanes, bits))?,
        };
        match lanes.lanes {
            1 => Ok(scalar),
            count => self.global(op::ConstantComposite, ty, &vec![scalar; count as usize]),
        }
    }

    pub(crate) fn zero(&mut self, ty: Id) -> Outcome<Id> {
        match self.scalar(self.plain(ty)?) {
            Some(_) => self.number(ty, 0),
            None => self.global(op::ConstantNull, ty, &[]),
        }
    }

    pub(crate) fn add_global(&mut self, opcode: u16, ty: Id, args: &[u32]) -> Outcome<Id> {
        let id = self.fresh()?;
        self.module.append(Section::Globals.node(), Instruction::new(opcode, ty, id, args));
        Ok(id)
    }

    /// A Private variable that starts as zero, or a Workgroup one.
    pub(crate) fn add_global_variable(&mut self, class: u32, pointee: Id) -> Outcome<Id> {
        let is_allowed = match class {
            storage::PRIVATE => self.is_shader,
            _ => class == storage::WORKGROUP && matches!(self.model, Some(5 | 6)),
        };
        need(is_allowed, "the stage has no such storage class")?;
        let zero = self.zero(pointee)?;
        let ty = self.ty(op::TypePointer, &[class, pointee])?;
        let args = if class == storage::PRIVATE { &[class, zero][..] } else { &[class] };
        let id = self.add_global(op::Variable, ty, args)?;
        if self.is_at_least(4) {
            for entry in self.with_opcode(op::EntryPoint).collect::<Vec<_>>() {
                self.edit_args(entry, |args| args.push(id));
            }
        }
        Ok(id)
    }

    /// A variable that starts as zero, in the function of `near`.
    pub(crate) fn add_local_variable(&mut self, near: Node, pointee: Id) -> Outcome<Id> {
        let zero = self.zero(pointee)?;
        let ty = self.ty(op::TypePointer, &[storage::FUNCTION, pointee])?;
        let entry = self.entry_block(near);
        let id = self.fresh()?;
        let variable = Instruction::new(op::Variable, ty, id, &[storage::FUNCTION, zero]);
        self.module.insert(entry, 0, variable);
        Ok(id)
    }

    /// Adds a value before `next`.
    pub(crate) fn emit(&mut self, next: Node, opcode: u16, ty: Id, args: &[u32]) -> Outcome<Id> {
        let id = self.fresh()?;
        let node = self.module.insert_before(next, Instruction::new(opcode, ty, id, args));
        if self.ids(node).iter().any(|&operand| self.has(operand, Mark::Unsteady)) {
            self.mark(id, Mark::Unsteady);
        }
        Ok(id)
    }

    pub(crate) fn emit_effect(&mut self, next: Node, opcode: u16, args: &[u32]) {
        self.module.insert_before(next, Instruction::effect(opcode, args));
    }

    /// The ids among an instruction's operands.
    pub(crate) fn ids(&self, node: Node) -> Words {
        self.id_positions(node).map(|at| self[node].args[at]).collect()
    }

    pub(crate) fn edit_args(&mut self, node: Node, edit: impl FnOnce(&mut Words)) {
        let mut instruction = self[node].clone();
        edit(&mut instruction.args);
        self.module.replace(node, instruction);
    }

    /// Computes the same result in another way.
    pub(crate) fn rewrite(&mut self, node: Node, opcode: u16, args: &[u32]) -> Outcome {
        let Instruction { ty, id, .. } = self[node];
        for annotation in self.annotations(id).collect::<Vec<_>>() {
            let kind = self[annotation].arg(1);
            let is_hint =
                matches!(kind, decoration::RELAXED_PRECISION | NO_SIGNED_WRAP | NO_UNSIGNED_WRAP);
            need(
                is_hint && self[annotation].op == op::Decorate,
                "a decoration would lose its meaning",
            )?;
            if kind != decoration::RELAXED_PRECISION {
                self.module.detach(annotation);
            }
        }
        self.module.replace(node, Instruction::new(opcode, ty, id, args));
        Ok(())
    }

    /// Removes an instruction with its names and decorations.
    pub(crate) fn erase(&mut self, node: Node) {
        for user in self.users(self[node].id) {
            if matches!(self[user].op, op::Name | op::Decorate) {
                self.module.detach(user);
            }
        }
        self.module.detach(node);
    }

    pub(crate) fn decorate(&mut self, args: &[u32]) {
        self.module.append(Section::Annotations.node(), Instruction::effect(op::Decorate, args));
    }

    /// Gives a copy the decorations and the facts of its original.
    pub(crate) fn adopt(&mut self, copy: Id, original: Id) -> Outcome {
        for annotation in self.annotations(original).collect::<Vec<_>>() {
            need(self[annotation].op == op::Decorate, "a decoration would lose its meaning")?;
            let mut args = self[annotation].args.clone();
            args[0] = copy;
            self.decorate(&args);
        }
        self.inherit(copy, original);
        Ok(())
    }

    /// The users of an id that stand in blocks.
    pub(crate) fn code_users(&self, id: Id) -> Vec<Node> {
        let mut users = self.users(id);
        users.retain(|&user| self[self.parent(user)].op == op::Label);
        users
    }

    /// An instruction with each id passed through `map`.
    pub(crate) fn mapped(&self, node: Node, map: &dyn Fn(Id) -> Id) -> Instruction {
        let mut copy = self[node].clone();
        self.id_positions(node).for_each(|at| copy.args[at] = map(copy.args[at]));
        copy
    }

    pub(crate) fn substitute(&mut self, user: Node, old: Id, new: Id) {
        let instruction = self.mapped(user, &|id| if id == old { new } else { id });
        self.module.replace(user, instruction);
    }
}

/// The words of a number: a narrow one is extended by its sign or by zeros.
pub fn literal(ty: unkern_spirv::Scalar, bits: u64) -> Words {
    let unused = 64 - ty.width.clamp(1, 64);
    let bits = if ty.signed {
        ((bits << unused) as i64 >> unused) as u64
    } else {
        bits << unused >> unused
    };
    [bits as u32, (bits >> 32) as u32].into_iter().take(ty.width.div_ceil(32) as usize).collect()
}
