//! Checks that edits have left a valid module valid, at a cost that follows what they touched.
//!
//! An edited instruction must fit the grammar, stand where its opcode may, have operands of the
//! right types, and be dominated by them. A function whose graph changed is checked as a whole:
//! also the order of its blocks, its phis and its structure.

use crate::module::Edit;
use crate::{Fault, Flow, Instruction, Module, Node, Section, need, op};

const MAX_OPERANDS: usize = 16_000;

impl Module {
    pub fn check_edits(&self) -> Result<(), Fault> {
        for &(function, _) in &self.reshaped {
            self.check_function(function)?;
        }
        for edit in &self.journal {
            let (node, old_id) = match edit {
                Edit::Attached(node) => (*node, 0),
                Edit::Detached { node, .. } => (*node, self[*node].id),
                Edit::Replaced { node, old } if old.id != self[*node].id => (*node, old.id),
                Edit::Replaced { node, .. } => (*node, 0),
            };
            let is_gone = self.node(old_id) == Node::NONE;
            let is_new = node.0 as usize >= self.committed_slots;
            if old_id != 0 && (is_gone || !self.is_reshaped(node)) {
                for user in self.users(old_id) {
                    need(!is_gone, "an id is removed but still used")?;
                    self.check_in_place(user)?;
                }
            }
            if self.is_attached(node) && (is_new || matches!(edit, Edit::Replaced { .. })) {
                let fits = self.is_understood(node) && self[node].args.len() <= MAX_OPERANDS;
                need(fits, "the operands do not fit the opcode")?;
                need(self.is_well_typed(node) != Some(false), "an operand has the wrong type")?;
            }
            if self.is_attached(node) {
                self.check_in_place(node)?;
            }
        }
        Ok(())
    }

    /// The functions that the edits since the last commit touch, with repeats.
    pub fn edited_functions(&self) -> impl Iterator<Item = Node> {
        self.journal.iter().map(|edit| match *edit {
            Edit::Attached(node) | Edit::Replaced { node, .. } => self.function_of(node),
            Edit::Detached { parent, .. } => self.function_of(parent),
        })
    }

    /// The instructions that have been added, moved or changed since the last commit, with repeats.
    pub fn edited(&self) -> impl Iterator<Item = Node> {
        self.journal.iter().filter_map(|edit| match *edit {
            Edit::Attached(node) | Edit::Replaced { node, .. } => Some(node),
            Edit::Detached { .. } => None,
        })
    }

    /// The functions whose graphs have changed since then.
    pub fn reshaped_functions(&self) -> impl Iterator<Item = Node> {
        self.reshaped.iter().map(|it| it.0)
    }

    /// The instructions of the functions that are checked as a whole.
    pub fn reshaped_size(&self) -> usize {
        let blocks = self.reshaped.iter().flat_map(|it| self.children(it.0));
        blocks.map(|&block| 1 + self.children(block).len()).sum()
    }

    fn is_reshaped(&self, node: Node) -> bool {
        let function = self.function_of(node);
        self.reshaped.iter().any(|it| it.0 == function)
    }

    fn check_in_place(&self, node: Node) -> Result<(), Fault> {
        if self[self.parent(node)].op == op::Label && !self.is_reshaped(node) {
            self.check_order(node)?;
            self.check_order(self.neighbour(node, 1))?;
            self.check_operands(&self.flow(self.function_of(node)), node)?;
        } else if self.is_global(node) {
            let mut operands = self.id_positions(node).map(|at| self.node(self[node].args[at]));
            need(
                operands.all(|it| self.is_global(it)),
                "a global has an operand that is not global",
            )?;
        }
        Ok(())
    }

    pub fn check_function(&self, function: Node) -> Result<(), Fault> {
        need(self.parent(function) == Section::Functions.node(), "a function is missing")?;
        let flow = self.flow(function);
        need(flow.is_closed, "a branch names no block of its function")?;
        if self.is_shader() {
            flow.structure(self)?;
        }
        for block in self.blocks(function) {
            need(self[self.terminator(block)].is_terminator(), "a block has no terminator")?;
            let in_order = match flow.dominator(self, block) {
                Some(dominator) => self.position(dominator) < self.position(block),
                None => {
                    !flow.is_reachable(self, block) || flow.predecessors(self, block).is_empty()
                }
            };
            need(in_order, "a block precedes its dominator")?;
            for &node in self.children(block) {
                self.check_order(node)?;
                self.check_operands(&flow, node)?;
            }
        }
        Ok(())
    }

    /// Whether the instruction may follow the one before it.
    fn check_order(&self, node: Node) -> Result<(), Fault> {
        let (opcode, block) = (self[node].op, self.parent(node));
        let earlier = &self.children(block)[..self.position(node)];
        let mut earlier = earlier.iter().rev().map(|&it| &self[it]);
        let allowed = match opcode {
            op::Phi | op::Variable | op::UntypedVariableKHR => {
                let is_entry = self.blocks(self.parent(block)).next() == Some(block);
                let previous = earlier.find(|it| !it.is_line());
                let is_variable = self[node].is_variable();
                let is_alike =
                    |it: &Instruction| it.op == opcode || (is_variable && it.is_variable());
                previous.is_none_or(is_alike) && is_entry == is_variable
            }
            _ => earlier.next().is_none_or(|previous| match previous.op {
                op::LoopMerge => matches!(opcode, op::Branch | op::BranchConditional),
                op::SelectionMerge => matches!(opcode, op::Switch | op::BranchConditional),
                _ => !previous.is_terminator(),
            }),
        };
        need(allowed, "an instruction stands where its opcode may not")
    }

    fn check_operands(&self, flow: &Flow, node: Node) -> Result<(), Fault> {
        let (instruction, block) = (&self[node], self.parent(node));
        if instruction.op == op::Phi {
            return self.check_phi(flow, node);
        }
        for id in self.id_positions(node).map(|at| instruction.args[at]) {
            let definition = self.node(id);
            let available = match self[definition].op {
                // Debug information names the function that it stands in.
                op::Function if instruction.op == op::ExtInst => definition == self.parent(block),
                op::SampledImage if self.parent(definition) != block => false,
                _ if flow.is_available(self, id, node) => true,
                _ => {
                    let is_near = self.function_of(definition) == self.parent(block);
                    let is_earlier = self.position(self.parent(definition)) < self.position(block);
                    is_near && is_earlier && !flow.is_reachable(self, block)
                }
            };
            need(available, "a definition does not dominate its use")?;
        }
        Ok(())
    }

    fn check_phi(&self, flow: &Flow, phi: Node) -> Result<(), Fault> {
        let predecessors = flow.predecessors(self, self.parent(phi));
        let pairs = self[phi].args.as_chunks::<2>().0;
        need(pairs.len() == predecessors.len(), "a phi does not match its predecessors")?;
        for from in predecessors {
            let pair = pairs.iter().find(|pair| pair[1] == self[from].id);
            let [value, _] = *pair.ok_or("a phi does not match its predecessors")?;
            let is_near = self.function_of(self.node(value)) == self.parent(from);
            let available = flow.is_available(self, value, self.terminator(from))
                || (is_near && !flow.is_reachable(self, from));
            need(available, "a definition does not dominate its use")?;
        }
        Ok(())
    }
}
