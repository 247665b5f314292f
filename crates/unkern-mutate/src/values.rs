//! What a transformation may assume of a type, a value, a pointer or an instruction.

use unkern_spirv::{Id, Node, decoration, need, op, storage};

use crate::Context;
use crate::context::Outcome;
use crate::facts::Mark;

/// The most scalars in a plain type, which keeps nested aggregates from growing without end.
const MAX_WEIGHT: u32 = 256;
const MAX_DEPTH: u32 = 32;
pub const FRAGMENT: u32 = 4;

impl Context {
    /// Whether values of the type can be built, copied and stored anywhere: numbers, booleans and
    /// small aggregates of them without a layout.
    pub(crate) fn is_plain(&self, ty: Id) -> bool {
        self.weight(ty, 0).is_some()
    }

    pub(crate) fn plain(&self, ty: Id) -> Outcome<Id> {
        need(self.is_plain(ty), "the type is not plain data").map(|()| ty)
    }

    fn weight(&self, ty: Id, depth: u32) -> Option<u32> {
        if let Some(&known) = self.weights.borrow().get(&ty) {
            return known;
        }
        let definition = Some(self.def(ty)).filter(|it| it.is_type() && depth < MAX_DEPTH)?;
        // Each level counts, so that the depth is bounded too.
        let part = |ty: Id| {
            Some(
                self.weight(ty, depth + 1)?
                    .saturating_add(u32::from(self.scalar(ty).is_none()) * 8),
            )
        };
        let weight = match definition.op {
            _ if self.annotations(ty).next().is_some() => None,
            // Another encoding, such as bfloat, has no arithmetic.
            op::TypeFloat if definition.args.len() > 1 && self.constraints.is_some() => None,
            op::TypeBool => Some(1),
            op::TypeInt | op::TypeFloat => {
                self.has_width(definition.op, definition.arg(0)).then_some(1)
            }
            op::TypeVector | op::TypeMatrix | op::TypeArray => {
                self.part_count(ty).and_then(|count| part(definition.arg(0))?.checked_mul(count))
            }
            op::TypeStruct => definition.args.iter().map(|&member| part(member)).sum(),
            _ => None,
        };
        let weight = weight.filter(|weight| (1..=MAX_WEIGHT).contains(weight));
        self.weights.borrow_mut().insert(ty, weight);
        weight
    }

    /// Whether the module may compute with integers or floats of this width.
    pub(crate) fn has_width(&self, opcode: u16, width: u32) -> bool {
        let capability = match (opcode, width) {
            (_, 32) => return true,
            (op::TypeInt, 8) => 39,
            (op::TypeInt, 16) => 22,
            (op::TypeInt, 64) => 11,
            (op::TypeFloat, 16) => 9,
            (op::TypeFloat, 64) => 10,
            _ => return false,
        };
        self.has_capability(capability)
    }

    /// A type that a phi can carry.
    pub(crate) fn joinable(&self, ty: Id) -> Outcome<Id> {
        if !self.is_shader && self.pointer(ty).is_some() { Ok(ty) } else { self.plain(ty) }
    }

    /// The type of a plain value that new code at `at` may read.
    pub(crate) fn operand(&self, id: Id, at: Node) -> Outcome<Id> {
        let is_undefined = self.def(id).op == op::Undef || self.has(id, Mark::Unsteady);
        need(!is_undefined || self.is_dead(at), "live code would read an undefined value")?;
        self.plain(self.type_of(id))
    }

    /// The type of a plain value that can have synonyms.
    pub(crate) fn dependable(&self, id: Id) -> Outcome<Id> {
        let is_dependable = self.facts.is_dependable(id) && self.def(id).op != op::Undef;
        need(is_dependable, "the value is irrelevant or undefined")?;
        self.plain(self.type_of(id))
    }

    /// The bits of a scalar constant that no transformation will replace with others.
    pub(crate) fn known(&self, id: Id) -> Outcome<u64> {
        self.dependable(id)?;
        self.constant(id).ok_or("the value is no scalar constant")
    }

    pub(crate) fn known_truth(&self, id: Id) -> Outcome<bool> {
        Ok(self.known(id)? != 0)
    }

    /// The storage class and pointee of a pointer that every entry point may use.
    pub(crate) fn usable_pointer(&self, id: Id) -> Outcome<(u32, Id)> {
        let is_null = matches!(self.def(id).op, op::ConstantNull | op::Undef);
        let pointer = self.pointer(self.type_of(id)).filter(|_| !is_null);
        let (class, pointee) = pointer.ok_or("the value is no usable pointer")?;
        let is_ordinary = class <= storage::PUSH_CONSTANT || class == storage::STORAGE_BUFFER;
        let is_open = !self.is_global(self.node(id)) || {
            let is_listed =
                self.is_at_least(4) || matches!(class, storage::INPUT | storage::OUTPUT);
            let mut entries = self.with_opcode(op::EntryPoint);
            let lists = |entry: Node| self.past_users(id).contains(&entry);
            (class == storage::PRIVATE || self.model.is_some())
                && (!is_listed || entries.all(lists))
        };
        let is_closed = self.constraints.as_ref().is_some_and(|it| it.closed.contains(&id));
        need(is_ordinary && is_open && !is_closed, "an entry point may not use the pointer")?;
        Ok((class, pointee))
    }

    /// The variable or parameter that a pointer comes from.
    pub(crate) fn root(&self, mut pointer: Id) -> Id {
        for _ in 0..MAX_DEPTH {
            if self.def(pointer).is_access_chain() {
                pointer = self.def(pointer).arg(0);
            }
        }
        pointer
    }

    pub(crate) fn is_object(&self, pointer: Id) -> bool {
        matches!(self.def(pointer).op, op::Variable | op::FunctionParameter)
    }

    /// Whether the pointer is valid wherever it is defined, and not only where it is used.
    pub(crate) fn is_in_bounds(&self, mut pointer: Id) -> bool {
        for _ in 0..MAX_DEPTH {
            let chain = self.def(pointer);
            if !chain.is_access_chain() {
                return chain.op == op::Variable || (self.is_shader && self.is_object(pointer));
            }
            let start = self.pointer(self.type_of(chain.arg(0))).map_or(0, |it| it.1);
            let step = |ty, &index| self.part(ty, self.index(index)?);
            let is_fixed = chain.args_from(1).iter().try_fold(start, step).is_some();
            if !is_fixed && !self.has(pointer, Mark::Clamped) {
                break;
            }
            pointer = chain.arg(0);
        }
        false
    }

    /// The pointee of a pointer that new code at `at` may read through, without a race.
    pub(crate) fn readable(&self, pointer: Id, at: Node) -> Outcome<Id> {
        let (class, pointee) = self.usable_pointer(pointer)?;
        let is_quiet =
            is_private(class) || matches!(class, storage::INPUT | storage::PUSH_CONSTANT);
        let is_safe = self.is_dead(at) || (is_quiet && self.is_in_bounds(pointer));
        need(is_safe, "live code would touch shared memory, or leave its bounds")?;
        self.plain(pointee)
    }

    pub(crate) fn writable(&self, pointer: Id, at: Node) -> Outcome<Id> {
        let pointee = self.readable(pointer, at)?;
        let (class, _) = self.usable_pointer(pointer)?;
        let is_writable = (storage::OUTPUT..=storage::FUNCTION).contains(&class)
            && self.decoration(self.root(pointer), decoration::NON_WRITABLE).is_none();
        need(is_writable, "the memory is read-only").map(|()| pointee)
    }

    pub(crate) fn has_irrelevant_pointee(&self, pointer: Id) -> bool {
        self.has(self.root(pointer), Mark::IrrelevantPointee)
    }

    /// Whether the instruction can run anywhere, any number of times, with no effect and no trap.
    pub(crate) fn is_pure(&self, node: Node) -> bool {
        let it = &self[node];
        match it.op {
            op::UDiv | op::SDiv | op::UMod | op::SRem | op::SMod => false,
            op::ExtInst => {
                // The others take pointers.
                let is_by_value = it.args_from(2).iter().all(|&id| self.is_plain(self.type_of(id)));
                is_by_value && self.def(it.arg(0)).string(0) == "GLSL.std.450"
            }
            op::AccessChain
            | op::VectorShuffle..=op::Transpose
            | op::ConvertFToU..=op::FConvert
            | op::Bitcast
            | op::SNegate..=op::SMulExtended
            | op::Any..=op::FUnordGreaterThanEqual
            | op::ShiftRightLogical..=op::BitCount => true,
            _ => false,
        }
    }

    /// The opcode of an instruction that a kind is made for.
    pub(crate) fn one_of(&self, node: Node, opcodes: &[u16]) -> Outcome<u16> {
        need(opcodes.contains(&self[node].op), "the kind is not for this opcode")?;
        Ok(self[node].op)
    }
}

/// Whether only one invocation sees the memory.
pub fn is_private(class: u32) -> bool {
    matches!(class, storage::FUNCTION | storage::PRIVATE)
}
