//! Turns a function of another module into records: its types, constants, variables and body.

use rustc_hash::FxHashMap;
use unkern_spirv::{Id, Instruction, Module, Node, op, storage};

use crate::fuzzer::Fuzzer;
use crate::kinds::is_donatable;
use crate::record::Fields;

/// The length of an array whose own is not a constant.
const DEFAULT_LENGTH: u32 = 4;
const MAX_DEPTH: u32 = 16;
const MAX_INSTRUCTIONS: usize = 2000;

struct Donation<'a, 'f> {
    fuzzer: &'a mut Fuzzer<'f>,
    index: usize,
    donor: &'f Module,
    /// The ids of the copy, by the donor's.
    ids: FxHashMap<Id, Id>,
    /// A kernel has no Private memory, so there the donor's globals become these.
    variables: Vec<Instruction>,
    depth: u32,
}

/// Donates a function, after those that it calls.
pub fn donate(fuzzer: &mut Fuzzer, index: usize, function: Node, depth: u32) -> Option<Id> {
    let donor = &fuzzer.donors[index];
    let key = (index, donor[function].id);
    if let Some(&known) = fuzzer.donated.get(&key).filter(|_| depth > 0) {
        return known;
    }
    fuzzer.donated.insert(key, None);
    let mut donation =
        Donation { fuzzer, index, donor, ids: FxHashMap::default(), variables: Vec::new(), depth };
    let body = donation.function(function)?;
    let mut words = Vec::new();
    body.iter().for_each(|instruction| instruction.encode(&mut words));
    // What cannot be made livesafe is still of use in dead blocks.
    let is_livesafe = fuzzer.below(4) != 0;
    let mut add =
        |livesafe| fuzzer.first("add_function", Fields::new(&[livesafe]).with_list(words.clone()));
    is_livesafe.then(|| add(1)).flatten().or_else(|| add(0))?;
    fuzzer.donated.insert(key, Some(body[0].id));
    Some(body[0].id)
}

impl Donation<'_, '_> {
    fn function(&mut self, function: Node) -> Option<Vec<Instruction>> {
        let donor = self.donor;
        let nodes = donor.descendants(function);
        let has_body = donor.blocks(function).next().is_some();
        (has_body && nodes.len() <= MAX_INSTRUCTIONS && self.depth < MAX_DEPTH).then_some(())?;
        let mut signature = vec![self.ty(donor[function].ty, 0)?];
        for parameter in donor.parameters(function) {
            signature.push(self.ty(donor[parameter].ty, 0)?);
        }
        let function_type = self.fuzzer.ensure(&|c| c.ty(op::TypeFunction, &signature))?;
        for &node in [function].iter().chain(&nodes).filter(|&&node| donor[node].id != 0) {
            self.ids.insert(donor[node].id, self.fuzzer.context.reserve()?);
        }
        let id = self.ids[&donor[function].id];
        let mut body = vec![Instruction::new(op::Function, signature[0], id, &[0, function_type])];
        for node in nodes {
            let copy = self.instruction(node, signature[0]).or_else(|| self.stand_in(node));
            if copy.is_none() {
                self.ids.remove(&donor[node].id);
            }
            body.extend(copy);
        }
        let entry = body.iter().position(|it| it.op == op::Label)? + 1;
        body.splice(entry..entry, std::mem::take(&mut self.variables));
        Some(body)
    }

    fn instruction(&mut self, node: Node, returned: Id) -> Option<Instruction> {
        let donor = self.donor;
        let mut copy = donor[node].clone();
        match copy.op {
            op::Branch | op::BranchConditional | op::Switch | op::Return | op::ReturnValue => {}
            _ if copy.is_terminator() => {
                return Some(match self.fuzzer.ensure(&|c| c.zero(returned)) {
                    Some(zero) => Instruction::effect(op::ReturnValue, &[zero]),
                    None => Instruction::effect(op::Return, &[]),
                });
            }
            op::Load => copy.args.truncate(1),
            op::Store | op::CopyMemory | op::Variable => copy.args.truncate(2),
            op::SelectionMerge => copy.args = [copy.arg(0), 0][..].into(),
            op::LoopMerge => copy.args = [copy.arg(0), copy.arg(1), 0][..].into(),
            op::InBoundsAccessChain => copy.op = op::AccessChain,
            op::UDiv | op::SDiv | op::UMod | op::SRem | op::SMod => {
                let is_safe = donor.index(copy.arg(1)).is_some_and(|divisor| divisor > 0);
                copy.op = if is_safe { copy.op } else { op::IAdd };
            }
            _ => {}
        }
        is_donatable(copy.op).then_some(())?;
        if copy.ty != 0 {
            copy.ty = self.ty(copy.ty, 0)?;
        }
        for at in
            donor.id_positions(node).take_while(|&at| at < copy.args.len()).collect::<Vec<_>>()
        {
            copy.args[at] = self.value(copy.args[at], 0)?;
        }
        if copy.op == op::Variable && copy.args.len() == 1 {
            let (_, pointee) = self.fuzzer.pointer(copy.ty)?;
            copy.args.push(self.fuzzer.ensure(&|c| c.zero(pointee))?);
        }
        if copy.id != 0 {
            copy.id = *self.ids.get(&copy.id)?;
        }
        Some(copy)
    }

    /// Zero takes the place of what is left out, such as an atomic or an image sample.
    fn stand_in(&mut self, node: Node) -> Option<Instruction> {
        let ty = self.ty(self.donor[node].ty, 0)?;
        let zero = self.fuzzer.ensure(&|c| c.zero(ty))?;
        Some(Instruction::new(op::CopyObject, ty, *self.ids.get(&self.donor[node].id)?, &[zero]))
    }

    fn ty(&mut self, id: Id, depth: u32) -> Option<Id> {
        if let Some(&known) = self.ids.get(&id) {
            return Some(known);
        }
        (depth < MAX_DEPTH).then_some(())?;
        let Instruction { op: mut opcode, mut args, .. } = self.donor.def(id).clone();
        match (opcode, &mut args[..]) {
            (op::TypeVoid | op::TypeBool | op::TypeFloat, _) => {}
            (op::TypeInt, [_, signed]) => *signed &= u32::from(self.fuzzer.is_shader),
            (op::TypeVector | op::TypeMatrix, [part, _]) => *part = self.ty(*part, depth + 1)?,
            (op::TypeArray | op::TypeRuntimeArray, &mut [part, ..]) => {
                let length = self.donor.part_count(id).unwrap_or(DEFAULT_LENGTH);
                let part = self.ty(part, depth + 1)?;
                args = [part, self.fuzzer.ensure(&|c| c.unsigned(length))?][..].into();
                opcode = op::TypeArray;
            }
            (op::TypeStruct, members) => {
                for member in members {
                    *member = self.ty(*member, depth + 1)?;
                }
            }
            (op::TypePointer, [class, pointee]) => {
                let is_local = *class == storage::FUNCTION || !self.fuzzer.is_shader;
                *class = if is_local { storage::FUNCTION } else { storage::PRIVATE };
                *pointee = self.ty(*pointee, depth + 1)?;
            }
            _ => return None,
        }
        let ty = self.fuzzer.ensure(&|c| c.ty(opcode, &args))?;
        self.ids.insert(id, ty);
        Some(ty)
    }

    fn value(&mut self, id: Id, depth: u32) -> Option<Id> {
        if let Some(&known) = self.ids.get(&id) {
            return Some(known);
        }
        let (node, it) = (self.donor.node(id), self.donor.def(id));
        if it.op == op::Function {
            return donate(self.fuzzer, self.index, node, self.depth + 1);
        }
        (self.donor.is_global(node) && depth < MAX_DEPTH).then_some(())?;
        let ty = self.ty(it.ty, 0)?;
        let value = match it.op {
            op::Variable => self.variable(id, ty)?,
            op::ConstantTrue | op::SpecConstantTrue => self.fuzzer.ensure(&|c| c.truth(true))?,
            op::Constant | op::SpecConstant => {
                let bits = u64::from(it.arg(0)) | u64::from(it.arg(1)) << 32;
                self.fuzzer.ensure(&|c| c.number(ty, bits))?
            }
            op::ConstantComposite | op::SpecConstantComposite => {
                let parts = it.args.iter().map(|&part| self.value(part, depth + 1));
                let parts: Vec<Id> = parts.collect::<Option<_>>()?;
                self.fuzzer.ensure(&|c| c.global(op::ConstantComposite, ty, &parts))?
            }
            _ => self.fuzzer.ensure(&|c| c.zero(ty))?,
        };
        self.ids.insert(id, value);
        Some(value)
    }

    fn variable(&mut self, id: Id, ty: Id) -> Option<Id> {
        let (class, pointee) = self.fuzzer.pointer(ty)?;
        if class == storage::FUNCTION {
            let zero = self.fuzzer.ensure(&|c| c.zero(pointee))?;
            let local = self.fuzzer.context.reserve()?;
            self.variables.push(Instruction::new(op::Variable, ty, local, &[class, zero]));
            return Some(local);
        }
        let known = self.fuzzer.donated.get(&(self.index, id)).copied().flatten();
        let fields = Fields::new(&[pointee, class]);
        let variable = known.or_else(|| self.fuzzer.first("add_global_variable", fields));
        self.fuzzer.donated.insert((self.index, id), variable);
        variable
    }
}
