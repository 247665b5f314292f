//! Edits of the control-flow graph that several kinds share.

use rustc_hash::FxHashMap;
use unkern_spirv::{Id, Instruction, Node, Role, need, op};

use crate::Context;
use crate::context::Outcome;
use crate::facts::Mark;

const MAX_REGION_BLOCKS: usize = 64;

/// Blocks with one way in and one way out, between two blocks that hold what cannot move.
pub struct Isolated {
    /// It ends in a branch to the first of `blocks`.
    pub head: Node,
    pub blocks: Vec<Node>,
    /// The one of `blocks` that branches to `tail`.
    pub last: Node,
    pub tail: Node,
}

impl Context {
    pub(crate) fn entry_block(&self, near: Node) -> Node {
        self.blocks(self.function_of(near)).next().unwrap_or_default()
    }

    /// The first instruction after the phis and variables.
    pub(crate) fn start(&self, block: Node) -> Node {
        let is_code = |&node: &Node| {
            !matches!(
                self[node].op,
                op::Phi | op::Variable | op::UntypedVariableKHR | op::Line | op::NoLine
            )
        };
        self.children(block).iter().copied().find(is_code).unwrap_or_default()
    }

    /// The merge instruction, or else the terminator.
    pub(crate) fn end(&self, block: Node) -> Node {
        self.merge(block).unwrap_or(self.terminator(block))
    }

    /// Where code that computes an operand of the instruction goes.
    pub(crate) fn before_use(&self, user: Node, operand: usize) -> Node {
        match &self[user] {
            phi if phi.op == op::Phi => self.end(self.node(phi.arg(operand + 1))),
            it if it.is_terminator() => self.end(self.parent(user)),
            _ => user,
        }
    }

    pub(crate) fn is_loop_header(&self, block: Node) -> bool {
        self.merge(block).is_some_and(|merge| self[merge].op == op::LoopMerge)
    }

    pub(crate) fn predecessors(&self, block: Node) -> Vec<Node> {
        self.flow(self.parent(block)).predecessors(self, block).to_vec()
    }

    pub(crate) fn role(&self, block: Node) -> Outcome<Role> {
        self.flow(self.parent(block)).role(self, block)
    }

    /// The target of a block that ends in `OpBranch`.
    pub(crate) fn sole_successor(&self, block: Node) -> Outcome<Node> {
        let branch = &self[self.terminator(block)];
        need(branch.op == op::Branch, "the block does not end in a plain branch")?;
        Ok(self.node(branch.arg(0)))
    }

    /// An empty block after another, which is dead if that is.
    pub(crate) fn block_after(&mut self, previous: Node) -> Outcome<Node> {
        let label = self.fresh()?;
        self.inherit(label, self[previous].id);
        let (function, position) = (self.parent(previous), self.position(previous) + 1);
        Ok(self.module.insert(function, position, Instruction::new(op::Label, 0, label, &[])))
    }

    pub(crate) fn close(&mut self, block: Node, opcode: u16, args: &[u32]) -> Node {
        self.module.append(block, Instruction::effect(opcode, args))
    }

    pub(crate) fn jump(&mut self, block: Node, target: Node) -> Node {
        self.close(block, op::Branch, &[self[target].id])
    }

    pub(crate) fn set_terminator(&mut self, block: Node, opcode: u16, args: &[u32]) {
        self.module.replace(self.terminator(block), Instruction::effect(opcode, args));
    }

    /// Replaces the terminator with a conditional branch, which in a shader opens a selection.
    pub(crate) fn fork(&mut self, block: Node, condition: Id, arms: [Node; 2], merge: Node) {
        if self.is_shader {
            self.emit_effect(self.terminator(block), op::SelectionMerge, &[self[merge].id, 0]);
        }
        let args = [condition, self[arms[0]].id, self[arms[1]].id];
        self.set_terminator(block, op::BranchConditional, &args);
    }

    /// Ends the block with a return of nothing, or of zero.
    pub(crate) fn return_zero(&mut self, block: Node) -> Outcome {
        let ty = self[self.parent(block)].ty;
        if self.def(ty).op == op::TypeVoid {
            self.set_terminator(block, op::Return, &[]);
        } else {
            let zero = self.zero(ty)?;
            self.set_terminator(block, op::ReturnValue, &[zero]);
        }
        Ok(())
    }

    /// Moves instructions from `first` on to the end of another block, with the edges that leave.
    pub(crate) fn move_tail(&mut self, first: Node, to: Node) {
        let from = self.parent(first);
        let mut successors: Vec<Id> = self.targets(from).collect();
        successors.sort_unstable();
        successors.dedup();
        let moved = self.children(from)[self.position(first)..].to_vec();
        moved.iter().rev().for_each(|&node| self.module.detach(node));
        moved.iter().for_each(|&node| self.module.attach(node, to, usize::MAX));
        for successor in successors {
            for phi in self.phis(self.node(successor)) {
                self.substitute(phi, self[from].id, self[to].id);
            }
        }
    }

    /// Starts a new block at the instruction, and returns it.
    pub(crate) fn split(&mut self, first: Node) -> Outcome<Node> {
        let head = self.parent(first);
        need(!self.is_loop_header(head), "a loop header cannot be split")?;
        let tail = self.block_after(head)?;
        self.move_tail(first, tail);
        self.jump(head, tail);
        Ok(tail)
    }

    /// Gives the phis of `target` a zero for a new edge along which no value matters.
    pub(crate) fn pad_phis(&mut self, target: Node, from: Node) -> Outcome {
        for phi in self.phis(target) {
            let pair = [self.zero(self[phi].ty)?, self[from].id];
            self.edit_args(phi, |args| args.extend(pair));
        }
        Ok(())
    }

    /// The value that a phi takes from a predecessor.
    pub(crate) fn incoming(&self, phi: Node, from: Node) -> Id {
        let mut pairs = self[phi].args.as_chunks::<2>().0.iter();
        pairs.find(|pair| pair[1] == self[from].id).map_or(0, |pair| pair[0])
    }

    /// A phi at the top of the block, with the facts of `like`.
    pub(crate) fn join(&mut self, block: Node, like: Id, pairs: &[u32]) -> Outcome<Id> {
        let ty = self.joinable(self.type_of(like))?;
        let first = self.children(block).first().copied().unwrap_or_default();
        let phi = self.emit(first, op::Phi, ty, pairs)?;
        self.inherit(phi, like);
        Ok(phi)
    }

    /// The blocks from `entry` to `exit` in layout order, if they hold whole constructs only and
    /// have no other way in or out.
    pub(crate) fn region(&self, entry: Node, exit: Node) -> Outcome<Vec<Node>> {
        let flow = self.flow(self.parent(entry));
        let mut blocks = vec![entry];
        let mut next = 0;
        while let Some(&block) = blocks.get(next).filter(|_| next < MAX_REGION_BLOCKS) {
            next += 1;
            let successors = flow.successors(self, block);
            need(block == exit || !successors.is_empty(), "the region has another way out")?;
            for successor in successors.into_iter().filter(|_| block != exit) {
                if !blocks.contains(&successor) {
                    blocks.push(successor);
                }
            }
        }
        need(next == blocks.len() && blocks.contains(&exit), "the region has another way out")?;
        let is_inner = |block: &Node| *block != exit && blocks.contains(block);
        for &block in &blocks {
            let mut from = flow.predecessors(self, block).into_iter();
            let is_closed = from.all(|it| is_inner(&it) == (block != entry));
            need(is_closed, "the region has another way in")?;
            let named = self.merge(block).filter(|_| block != exit).map(|merge| self.ids(merge));
            let is_whole = named.iter().flatten().all(|&label| blocks.contains(&self.node(label)))
                && match flow.role(self, block)? {
                    Role::Merge(it) | Role::ContinueTarget(it) => block == entry || is_inner(&it),
                    Role::Plain => true,
                };
            need(is_whole, "the region holds part of a construct")?;
        }
        blocks.sort_by_key(|&block| self.position(block));
        Ok(blocks)
    }

    pub(crate) fn isolate(&mut self, entry: Id, exit: Id) -> Outcome<Isolated> {
        let (head, exit) = (self.block(entry)?, self.block(exit)?);
        let mut blocks = self.region(head, exit)?;
        let tail = self.split(self.end(exit))?;
        let first = self.split(self.start(head))?;
        blocks[0] = first;
        Ok(Isolated { head, blocks, last: if exit == head { first } else { exit }, tail })
    }

    /// Each value that the blocks define, with its users in other blocks, if it has any.
    pub(crate) fn escaping(&self, blocks: &[Node]) -> Vec<(Id, Vec<Node>)> {
        let values = blocks.iter().flat_map(|&block| self.children(block)).map(|&it| self[it].id);
        let outside = |id: Id| {
            let mut users = self.code_users(id);
            users.retain(|&user| !blocks.contains(&self.parent(user)));
            (!users.is_empty()).then_some((id, users))
        };
        values.filter(|&id| id != 0).filter_map(outside).collect()
    }

    /// Copies blocks to follow `previous`. `map` gains the new id of everything in them.
    pub(crate) fn copy_blocks(
        &mut self,
        blocks: &[Node],
        mut previous: Node,
        map: &mut FxHashMap<Id, Id>,
    ) -> Outcome<Vec<Node>> {
        for &block in blocks {
            for node in [block].into_iter().chain(self.children(block).to_vec()) {
                if self[node].id != 0 {
                    let copy = self.fresh()?;
                    map.insert(self[node].id, copy);
                    self.adopt(copy, self[node].id)?;
                }
            }
        }
        let renamed = |id: Id| map.get(&id).copied().unwrap_or(id);
        let mut copies = Vec::new();
        for &block in blocks {
            let label = Instruction::new(op::Label, 0, renamed(self[block].id), &[]);
            previous =
                self.module.insert(self.parent(previous), self.position(previous) + 1, label);
            for node in self.children(block).to_vec() {
                let copy =
                    Instruction { id: renamed(self[node].id), ..self.mapped(node, &renamed) };
                self.module.append(previous, copy);
            }
            copies.push(previous);
        }
        Ok(copies)
    }

    pub(crate) fn mark_dead(&mut self, block: Node) {
        self.mark(self[block].id, Mark::Dead);
    }
}
