//! The tree of instructions, its indices, and the edits that keep them current.

use std::cell::RefCell;
use std::ops::Index;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::{Flow, Id, Instruction, op};

/// The largest id that SPIR-V's universal limits allow.
pub const MAX_ID: Id = 4_194_302;

/// The decorations whose id operands count as decorated too. Stored logs choose their constants by
/// that, so the list cannot grow with the grammar.
const BINDING_DECORATIONS: [u32; 6] = [27, 46, 47, 5634, 5914, 5915];

/// An instruction's place in the arena. The default is no instruction, and reads as `OpNop`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Node(pub(crate) u32);

impl Node {
    pub const NONE: Node = Node(0);
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Section {
    /// Capabilities, imports, entry points and names.
    Preamble = 1,
    Annotations,
    /// Types, constants and variables.
    Globals,
    Functions,
}

impl Section {
    pub const ALL: [Self; 4] = [Self::Preamble, Self::Annotations, Self::Globals, Self::Functions];

    pub fn node(self) -> Node {
        Node(self as u32)
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Header {
    pub big_endian: bool,
    pub version: u32,
    pub generator: u32,
    pub bound: u32,
    pub schema: u32,
}

#[derive(Clone, Default)]
struct Slot {
    instruction: Instruction,
    /// `None` if the grammar does not know the instruction.
    id_positions: Option<SmallVec<[u16; 8]>>,
    parent: Node,
    position: u32,
    children: Vec<Node>,
}

#[derive(Clone)]
pub(crate) enum Edit {
    Attached(Node),
    Detached { node: Node, parent: Node, position: usize },
    Replaced { node: Node, old: Instruction },
}

#[derive(Clone)]
pub struct Module {
    pub header: Header,
    slots: Vec<Slot>,
    /// The three indices only grow; what they name is checked when it is read.
    definitions: Vec<Node>,
    users: FxHashMap<Id, SmallVec<[Node; 4]>>,
    by_opcode: FxHashMap<u16, Vec<Node>>,
    annotations: FxHashMap<Id, SmallVec<[Node; 4]>>,
    globals: FxHashMap<Instruction, SmallVec<[Id; 4]>>,
    flows: RefCell<FxHashMap<Node, Rc<Flow>>>,
    pub(crate) journal: Vec<Edit>,
    /// Each function whose graph was edited, with its analysis from before that.
    pub(crate) reshaped: Vec<(Node, Option<Rc<Flow>>)>,
    pub(crate) committed_slots: usize,
}

impl Index<Node> for Module {
    type Output = Instruction;

    fn index(&self, node: Node) -> &Instruction {
        &self.slot(node).instruction
    }
}

impl Module {
    pub(crate) fn new(header: Header) -> Self {
        let slots = vec![Slot::default(); 1 + Section::ALL.len()];
        Self {
            header,
            committed_slots: slots.len(),
            slots,
            definitions: Vec::new(),
            users: FxHashMap::default(),
            by_opcode: FxHashMap::default(),
            annotations: FxHashMap::default(),
            globals: FxHashMap::default(),
            flows: RefCell::default(),
            journal: Vec::new(),
            reshaped: Vec::new(),
        }
    }

    fn slot(&self, node: Node) -> &Slot {
        self.slots.get(node.0 as usize).unwrap_or(&self.slots[0])
    }

    pub fn parent(&self, node: Node) -> Node {
        self.slot(node).parent
    }

    pub fn children(&self, node: Node) -> &[Node] {
        &self.slot(node).children
    }

    pub fn position(&self, node: Node) -> usize {
        self.slot(node).position as usize
    }

    pub fn is_attached(&self, node: Node) -> bool {
        self.parent(node) != Node::NONE
    }

    /// Where among its `args` the instruction has ids.
    pub fn id_positions(&self, node: Node) -> impl Iterator<Item = usize> {
        self.slot(node).id_positions.as_deref().unwrap_or(&[]).iter().map(|&at| at.into())
    }

    /// Whether the instruction fits the grammar, so that all its ids are known.
    pub fn is_understood(&self, node: Node) -> bool {
        self.slot(node).id_positions.is_some()
    }

    /// The instruction that defines an id.
    pub fn node(&self, id: Id) -> Node {
        let node = self.definitions.get(id as usize).copied().unwrap_or_default();
        let slot = self.slot(node);
        if slot.instruction.id == id && slot.parent != Node::NONE { node } else { Node::NONE }
    }

    /// The definition of an id, or `OpNop`.
    pub fn def(&self, id: Id) -> &Instruction {
        &self[self.node(id)]
    }

    /// Whether the id is defined, or was before some committed edit.
    pub fn is_taken(&self, id: Id) -> bool {
        self.definitions.get(id as usize).is_some_and(|&node| node != Node::NONE)
    }

    /// The instructions that have the id as an operand, each once, oldest first.
    pub fn users(&self, id: Id) -> Vec<Node> {
        let uses = |&node: &Node| {
            self.is_attached(node) && self.id_positions(node).any(|at| self[node].args[at] == id)
        };
        let mut users: Vec<Node> = self.past_users(id).iter().copied().filter(uses).collect();
        users.sort_unstable();
        users.dedup();
        users
    }

    /// A superset of the users, to draw from at random.
    pub fn past_users(&self, id: Id) -> &[Node] {
        self.users.get(&id).map_or(&[], |users| users)
    }

    /// A superset of the committed instructions with an opcode.
    pub fn past_with_opcode(&self, opcode: u16) -> &[Node] {
        self.by_opcode.get(&opcode).map_or(&[], Vec::as_slice)
    }

    pub fn with_opcode(&self, opcode: u16) -> impl Iterator<Item = Node> {
        let nodes = self.past_with_opcode(opcode).iter().copied();
        nodes.filter(move |&node| self.is_attached(node) && self[node].op == opcode)
    }

    /// The decorations of an id and of its members.
    pub fn annotations(&self, id: Id) -> impl Iterator<Item = Node> {
        let nodes = self.annotations.get(&id).into_iter().flatten().copied();
        nodes.filter(move |&node| {
            self.parent(node) == Section::Annotations.node() && self[node].args.contains(&id)
        })
    }

    /// The committed types and constants that equal this one, whose `id` must be 0.
    pub fn equal_globals(&self, global: &Instruction) -> &[Id] {
        self.globals.get(global).map_or(&[], |ids| ids)
    }

    /// The number of instructions ever made, and one of them by its number.
    pub fn arena_len(&self) -> usize {
        self.slots.len()
    }

    pub fn arena_node(&self, index: usize) -> Node {
        Node(index as u32)
    }

    /// The graph analyses of a function. They are kept until an edit changes its graph.
    pub fn flow(&self, function: Node) -> Rc<Flow> {
        let mut flows = self.flows.borrow_mut();
        flows.entry(function).or_insert_with(|| Rc::new(Flow::new(self, function))).clone()
    }

    pub fn insert(&mut self, parent: Node, position: usize, instruction: Instruction) -> Node {
        let node = Node(self.slots.len() as u32);
        self.slots.push(Slot::default());
        self.fill(node, instruction);
        self.attach(node, parent, position);
        node
    }

    pub fn append(&mut self, parent: Node, instruction: Instruction) -> Node {
        self.insert(parent, self.children(parent).len(), instruction)
    }

    pub fn insert_before(&mut self, next: Node, instruction: Instruction) -> Node {
        self.insert(self.parent(next), self.position(next), instruction)
    }

    pub fn replace(&mut self, node: Node, instruction: Instruction) {
        self.note_shape(node);
        let old = self.fill(node, instruction);
        self.note_shape(node);
        self.journal.push(Edit::Replaced { node, old });
    }

    pub fn set_arg(&mut self, node: Node, index: usize, word: u32) {
        let mut instruction = self[node].clone();
        instruction.args[index] = word;
        self.replace(node, instruction);
    }

    pub fn detach(&mut self, node: Node) {
        if self.is_attached(node) {
            self.note_shape(node);
            let (parent, position) = (self.parent(node), self.position(node));
            self.unlink(node);
            self.journal.push(Edit::Detached { node, parent, position });
        }
    }

    /// Moves an instruction with its children. The position counts without it.
    pub fn attach(&mut self, node: Node, parent: Node, position: usize) {
        self.detach(node);
        self.link(node, parent, position.min(self.children(parent).len()));
        self.note_shape(node);
        self.journal.push(Edit::Attached(node));
    }

    /// Keeps the edits since the last commit.
    pub fn commit(&mut self) {
        for edit in std::mem::take(&mut self.journal) {
            if let Edit::Replaced { node, old } = edit
                && old.op != self[node].op
            {
                self.by_opcode.entry(self[node].op).or_default().push(node);
            }
        }
        for node in (self.committed_slots..self.slots.len()).map(|index| Node(index as u32)) {
            let instruction = &self.slots[node.0 as usize].instruction;
            self.by_opcode.entry(instruction.op).or_default().push(node);
            if instruction.id != 0 && self.parent(node) == Section::Globals.node() {
                let key = Instruction { id: 0, ..instruction.clone() };
                self.globals.entry(key).or_default().push(instruction.id);
            }
        }
        self.committed_slots = self.slots.len();
        self.reshaped.clear();
        self.header.bound = self.header.bound.max(self.definitions.len() as u32);
    }

    /// Undoes the edits since the last commit.
    pub fn roll_back(&mut self) {
        while let Some(edit) = self.journal.pop() {
            match edit {
                Edit::Attached(node) => self.unlink(node),
                Edit::Detached { node, parent, position } => self.link(node, parent, position),
                Edit::Replaced { node, old } => {
                    self.undefine(node);
                    self.fill(node, old);
                }
            }
        }
        for index in self.committed_slots..self.slots.len() {
            self.undefine(Node(index as u32));
        }
        self.slots.truncate(self.committed_slots);
        while self.definitions.last() == Some(&Node::NONE) {
            self.definitions.pop();
        }
        for (function, flow) in self.reshaped.drain(..) {
            match flow {
                Some(flow) => self.flows.get_mut().insert(function, flow),
                None => self.flows.get_mut().remove(&function),
            };
        }
    }

    fn undefine(&mut self, node: Node) {
        let id = self[node].id as usize;
        if self.definitions.get(id) == Some(&node) {
            self.definitions[id] = Node::NONE;
        }
    }

    fn fill(&mut self, node: Node, instruction: Instruction) -> Instruction {
        let id_positions = self.id_positions_of(&instruction);
        for &at in id_positions.iter().flatten() {
            let id = instruction.args[usize::from(at)];
            let users = self.users.entry(id).or_default();
            if users.last() != Some(&node) {
                users.push(node);
            }
        }
        let slot = &mut self.slots[node.0 as usize];
        slot.id_positions = id_positions;
        let old = std::mem::replace(&mut slot.instruction, instruction);
        self.define(node);
        old
    }

    fn define(&mut self, node: Node) {
        let id = self[node].id as usize;
        if id != 0 {
            self.definitions.resize(self.definitions.len().max(id + 1), Node::NONE);
            self.definitions[id] = node;
        }
    }

    fn link(&mut self, node: Node, parent: Node, position: usize) {
        if parent == Node::NONE {
            return;
        }
        self.slots[parent.0 as usize].children.insert(position, node);
        self.slots[node.0 as usize].parent = parent;
        self.renumber(parent, position);
        self.define(node);
        if parent == Section::Annotations.node() {
            let is_binding = match self[node].op {
                op::DecorateId => BINDING_DECORATIONS.contains(&self[node].arg(1)),
                opcode => opcode != op::MemberDecorateIdEXT,
            };
            let operands = self.id_positions(node).filter(|_| is_binding);
            let targets: Vec<Id> = operands.map(|at| self[node].args[at]).collect();
            for target in targets.into_iter().chain([self[node].arg(0)]) {
                let list = self.annotations.entry(target).or_default();
                if !list.contains(&node) {
                    list.push(node);
                }
            }
        }
    }

    fn unlink(&mut self, node: Node) {
        let (parent, position) = (self.parent(node), self.position(node));
        if parent != Node::NONE {
            self.slots[parent.0 as usize].children.remove(position);
            self.slots[node.0 as usize].parent = Node::NONE;
            self.renumber(parent, position);
        }
    }

    fn renumber(&mut self, parent: Node, from: usize) {
        for position in from..self.children(parent).len() {
            let child = self.children(parent)[position];
            self.slots[child.0 as usize].position = position as u32;
        }
    }

    /// Drops the analyses that an edit of this instruction outdates.
    fn note_shape(&mut self, node: Node) {
        let instruction = &self[node];
        let shapes = instruction.is_terminator()
            || instruction.is_merge()
            || self[self.parent(node)].op == op::Function;
        let function = if shapes { self.function_of(node) } else { Node::NONE };
        if function != Node::NONE {
            let flow = self.flows.get_mut().remove(&function);
            if self.reshaped.iter().all(|known| known.0 != function) {
                self.reshaped.push((function, flow));
            }
        }
    }
}
