//! Questions about a module's types, constants, decorations and functions.

use crate::{Id, Module, Node, Section, decoration, op};

const SHADER_CAPABILITY: u32 = 1;
const KERNEL_CAPABILITY: u32 = 6;

/// A boolean, integer or float type, or the lanes of a vector of them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Scalar {
    /// The type of one lane.
    pub id: Id,
    pub op: u16,
    /// 0 for a boolean.
    pub width: u32,
    pub signed: bool,
    pub lanes: u32,
}

pub struct EntryPoint {
    pub node: Node,
    pub model: u32,
    pub function: Id,
    pub name: String,
    pub interface: Vec<Id>,
}

impl Module {
    /// Whether the module is SPIR-V 1.`minor` or later.
    pub fn is_at_least(&self, minor: u32) -> bool {
        self.header.version >= 0x1_0000 | minor << 8
    }

    pub fn version(&self) -> String {
        format!("{}.{}", self.header.version >> 16 & 0xff, self.header.version >> 8 & 0xff)
    }

    pub fn has_capability(&self, capability: u32) -> bool {
        self.with_opcode(op::Capability).any(|node| self[node].arg(0) == capability)
    }

    /// Whether control flow must be structured. Many capabilities imply `Shader` without naming it.
    pub fn is_shader(&self) -> bool {
        self.has_capability(SHADER_CAPABILITY) || !self.has_capability(KERNEL_CAPABILITY)
    }

    pub fn entry_points(&self) -> Vec<EntryPoint> {
        let entry = |node: Node| EntryPoint {
            node,
            model: self[node].arg(0),
            function: self[node].arg(1),
            name: self[node].string(2),
            interface: self.id_positions(node).skip(1).map(|at| self[node].args[at]).collect(),
        };
        self.with_opcode(op::EntryPoint).map(entry).collect()
    }

    pub fn name(&self, id: Id) -> Option<String> {
        let mut users = self.past_users(id).iter().map(|&node| &self[node]);
        users.find(|it| it.op == op::Name && it.arg(0) == id).map(|it| it.string(1))
    }

    /// The operands of a decoration that an id has, itself or through a group.
    pub fn decoration(&self, id: Id, decoration: u32) -> Option<&[u32]> {
        self.decorated_with(id, &[decoration])
    }

    pub fn has_attribute(&self, parameter: Id, attribute: u32) -> bool {
        self.decorated_with(parameter, &[decoration::PARAMETER_ATTRIBUTE, attribute]).is_some()
    }

    /// What follows `start` in a decoration that begins so.
    fn decorated_with(&self, id: Id, start: &[u32]) -> Option<&[u32]> {
        let direct = |target: Id| {
            let all = self.annotations(target).map(|node| &self[node]);
            let mut own = all.filter(|it| it.op == op::Decorate && it.arg(0) == target);
            own.find_map(|it| it.args_from(1).strip_prefix(start))
        };
        let mut groups = self.annotations(id).filter(|&node| self[node].op == op::GroupDecorate);
        direct(id).or_else(|| groups.find_map(|node| direct(self[node].arg(0))))
    }

    pub fn has_member_decoration(&self, id: Id, decoration: u32) -> bool {
        let mut all = self.annotations(id).map(|node| &self[node]);
        all.any(|it| it.op == op::MemberDecorate && it.arg(2) == decoration)
    }

    /// The type of a value, or 0. A function is not a value.
    pub fn type_of(&self, id: Id) -> Id {
        let definition = self.def(id);
        if definition.op == op::Function { 0 } else { definition.ty }
    }

    pub fn scalar(&self, ty: Id) -> Option<Scalar> {
        self.lanes(ty).filter(|it| it.id == ty)
    }

    /// A scalar or vector type.
    pub fn lanes(&self, ty: Id) -> Option<Scalar> {
        let outer = self.def(ty);
        let (lane, lanes) = match outer.op {
            op::TypeVector => (self.def(outer.arg(0)), outer.arg(1)),
            _ => (outer, 1),
        };
        let signed = lane.op == op::TypeInt && lane.arg(1) != 0;
        matches!(lane.op, op::TypeBool | op::TypeInt | op::TypeFloat).then(|| Scalar {
            id: lane.id,
            op: lane.op,
            width: lane.arg(0),
            signed,
            lanes,
        })
    }

    /// The storage class and the pointee of a pointer type.
    pub fn pointer(&self, ty: Id) -> Option<(u32, Id)> {
        let ty = self.def(ty);
        (ty.op == op::TypePointer).then(|| (ty.arg(0), ty.arg(1)))
    }

    /// The bits of a scalar constant.
    pub fn constant(&self, id: Id) -> Option<u64> {
        let constant = self.def(id);
        match constant.op {
            op::Constant => Some(u64::from(constant.arg(0)) | u64::from(constant.arg(1)) << 32),
            op::ConstantTrue => Some(1),
            op::ConstantFalse => Some(0),
            op::ConstantNull => self.scalar(constant.ty).map(|_| 0),
            _ => None,
        }
    }

    /// The value of an integer constant that is not negative.
    pub fn index(&self, id: Id) -> Option<u32> {
        let ty = self.scalar(self.type_of(id)).filter(|it| it.op == op::TypeInt)?;
        let value = self.constant(id)?;
        (value >> ty.width.clamp(1, 32).wrapping_sub(1) == 0).then_some(value as u32)
    }

    /// How many parts a composite type has, if that is known.
    pub fn part_count(&self, ty: Id) -> Option<u32> {
        let ty = self.def(ty);
        match ty.op {
            op::TypeVector | op::TypeMatrix => Some(ty.arg(1)),
            op::TypeArray => self.index(ty.arg(1)),
            op::TypeStruct => Some(ty.args.len() as u32),
            _ => None,
        }
    }

    /// The type of a part that is known to exist.
    pub fn part(&self, ty: Id, index: u32) -> Option<Id> {
        let member = if self.def(ty).op == op::TypeStruct { index as usize } else { 0 };
        (index < self.part_count(ty)?).then(|| self.def(ty).arg(member))
    }

    /// The type that an access chain's index leads to.
    pub fn indexed(&self, ty: Id, index: Id) -> Option<Id> {
        self.scalar(self.type_of(index)).filter(|it| it.op == op::TypeInt)?;
        match self.def(ty).op {
            op::TypeStruct if self.def(index).op == op::Constant => {
                self.scalar(self.type_of(index)).filter(|it| it.width == 32)?;
                self.part(ty, self.index(index)?)
            }
            op::TypeVector | op::TypeMatrix | op::TypeArray | op::TypeRuntimeArray => {
                Some(self.def(ty).arg(0))
            }
            _ => None,
        }
    }

    /// Whether an instruction could be dropped with no change in meaning, as debug info can.
    pub fn is_non_semantic(&self, node: Node) -> bool {
        matches!(self[node].op, op::ExtInst | op::ExtInstWithForwardRefsKHR)
            && self.def(self[node].arg(0)).string(0).starts_with("NonSemantic.")
    }

    pub fn is_global(&self, node: Node) -> bool {
        self.parent(node) == Section::Globals.node()
    }

    /// The function that is or holds a node.
    pub fn function_of(&self, mut node: Node) -> Node {
        while node != Node::NONE && self[node].op != op::Function {
            node = self.parent(node);
        }
        node
    }

    pub fn blocks(&self, function: Node) -> impl Iterator<Item = Node> {
        self.children(function).iter().copied().filter(|&node| self[node].op == op::Label)
    }

    pub fn parameters(&self, function: Node) -> Vec<Node> {
        let head = self.children(function).iter().take_while(|&&it| self[it].op != op::Label);
        head.copied().filter(|&node| self[node].op == op::FunctionParameter).collect()
    }

    pub fn terminator(&self, block: Node) -> Node {
        self.children(block).last().copied().unwrap_or_default()
    }

    /// The block's `OpSelectionMerge` or `OpLoopMerge`.
    pub fn merge(&self, block: Node) -> Option<Node> {
        self.children(block).iter().rev().nth(1).copied().filter(|&node| self[node].is_merge())
    }

    pub fn phis(&self, block: Node) -> Vec<Node> {
        let head = self.children(block).iter().copied().filter(|&node| !self[node].is_line());
        head.take_while(|&node| self[node].op == op::Phi).collect()
    }

    /// The labels that a block's terminator names, with repeats.
    pub fn targets(&self, block: Node) -> impl Iterator<Item = Id> {
        let last = self.terminator(block);
        let skipped = match self[last].op {
            op::Branch => 0,
            op::BranchConditional | op::Switch => 1,
            _ => usize::MAX,
        };
        self.id_positions(last).skip(skipped).map(move |at| self[last].args[at])
    }

    /// The instruction after or before this one among its siblings.
    pub fn neighbour(&self, node: Node, step: isize) -> Node {
        let position = self.position(node).wrapping_add_signed(step);
        self.children(self.parent(node)).get(position).copied().unwrap_or_default()
    }
}
