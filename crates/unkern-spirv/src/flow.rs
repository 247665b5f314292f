//! A function's control-flow graph and its dominator tree.

use std::cell::OnceCell;

use smallvec::SmallVec;

use crate::structure::Structure;
use crate::{Id, Module, Node, op};

pub(crate) type Edges = SmallVec<[u32; 4]>;
const UNREACHED: u32 = u32::MAX;

/// The tables are indexed by a block's position in its function.
pub struct Flow {
    pub(crate) nodes: Vec<Node>,
    pub(crate) entry: usize,
    pub(crate) successors: Vec<Edges>,
    predecessors: Vec<Edges>,
    dominators: Vec<u32>,
    /// Each block's interval in a walk of the dominator tree.
    spans: Vec<(u32, u32)>,
    /// Whether every branch names a block of this function.
    pub(crate) is_closed: bool,
    pub(crate) structure: OnceCell<Result<Structure, crate::Fault>>,
}

impl Flow {
    pub(crate) fn new(module: &Module, function: Node) -> Self {
        let nodes = module.children(function).to_vec();
        let mut successors = vec![Edges::new(); nodes.len()];
        let mut predecessors = successors.clone();
        let mut is_closed = true;
        for (from, &block) in nodes.iter().enumerate() {
            for target in module.targets(block).map(|label| module.node(label)) {
                let to = module.position(target);
                if module.parent(target) != function || module[target].op != op::Label {
                    is_closed = false;
                } else if predecessors[to].last() != Some(&(from as u32)) {
                    successors[from].push(to as u32);
                    predecessors[to].push(from as u32);
                }
            }
        }
        let entry = module.blocks(function).next().map_or(0, |block| module.position(block));
        let order = reverse_postorder(&successors, entry);
        let dominators = dominators(&order, &predecessors);
        let spans = spans(&order, &dominators);
        let structure = OnceCell::new();
        Self { nodes, entry, successors, predecessors, dominators, spans, is_closed, structure }
    }

    pub fn is_reachable(&self, module: &Module, block: Node) -> bool {
        let position = module.position(block);
        self.nodes.get(position) == Some(&block) && self.dominators[position] != UNREACHED
    }

    /// Whether both blocks are reachable, and every path to the second passes the first.
    pub fn dominates(&self, module: &Module, first: Node, second: Node) -> bool {
        self.is_reachable(module, first) && self.is_reachable(module, second) && {
            let [outer, inner] = [first, second].map(|block| self.spans[module.position(block)]);
            outer.0 <= inner.0 && inner.1 <= outer.1
        }
    }

    pub fn dominator(&self, module: &Module, block: Node) -> Option<Node> {
        let position = module.position(block);
        let has_one = self.is_reachable(module, block) && position != self.entry;
        has_one.then(|| self.nodes[self.dominators[position] as usize])
    }

    pub fn predecessors(&self, module: &Module, block: Node) -> SmallVec<[Node; 4]> {
        self.blocks_at(self.predecessors.get(module.position(block)))
    }

    pub fn successors(&self, module: &Module, block: Node) -> SmallVec<[Node; 4]> {
        self.blocks_at(self.successors.get(module.position(block)))
    }

    fn blocks_at(&self, edges: Option<&Edges>) -> SmallVec<[Node; 4]> {
        edges.into_iter().flatten().map(|&at| self.nodes[at as usize]).collect()
    }

    /// Whether an instruction of this function, standing just before `next`, may use `id`.
    pub fn is_available(&self, module: &Module, id: Id, next: Node) -> bool {
        let definition = module.node(id);
        let (home, block) = (module.parent(definition), module.parent(next));
        match module[home].op {
            op::Label if home == block => module.position(definition) < module.position(next),
            op::Label => self.dominates(module, home, block),
            op::Function => home == module.parent(block),
            _ => definition != Node::NONE,
        }
    }
}

pub(crate) fn reverse_postorder(successors: &[Edges], entry: usize) -> Vec<u32> {
    let mut seen = vec![false; successors.len()];
    let mut order = Vec::with_capacity(successors.len());
    let mut path = Vec::new();
    if let Some(seen) = seen.get_mut(entry) {
        *seen = true;
        path.push((entry as u32, 0));
    }
    while let Some((block, next)) = path.pop() {
        let Some(&to) = successors[block as usize].get(next) else {
            order.push(block);
            continue;
        };
        path.push((block, next + 1));
        if !std::mem::replace(&mut seen[to as usize], true) {
            path.push((to, 0));
        }
    }
    order.reverse();
    order
}

/// The iterative algorithm of Cooper, Harvey and Kennedy.
fn dominators(order: &[u32], predecessors: &[Edges]) -> Vec<u32> {
    let mut rpo = vec![UNREACHED; predecessors.len()];
    let mut parents = rpo.clone();
    for (index, &block) in order.iter().enumerate() {
        rpo[block as usize] = index as u32;
    }
    let Some((&entry, rest)) = order.split_first() else { return parents };
    parents[entry as usize] = entry;
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &block in rest {
            let known = predecessors[block as usize].iter().copied();
            let common =
                known.filter(|&it| parents[it as usize] != UNREACHED).reduce(|mut a, mut b| {
                    while a != b {
                        let later = if rpo[a as usize] > rpo[b as usize] { &mut a } else { &mut b };
                        *later = parents[*later as usize];
                    }
                    a
                });
            let common = common.unwrap_or(UNREACHED);
            changed |= std::mem::replace(&mut parents[block as usize], common) != common;
        }
    }
    parents
}

fn spans(order: &[u32], parents: &[u32]) -> Vec<(u32, u32)> {
    let mut sizes = vec![1; parents.len()];
    for &block in order.iter().skip(1).rev() {
        sizes[parents[block as usize] as usize] += sizes[block as usize];
    }
    let mut spans = vec![(0, UNREACHED); parents.len()];
    let mut free = vec![1; parents.len()];
    for block in order.iter().skip(1).map(|&block| block as usize) {
        let start = free[parents[block] as usize];
        free[parents[block] as usize] += sizes[block];
        free[block] = start + 1;
        spans[block] = (start, start + sizes[block]);
    }
    spans
}
