//! Analyses of the control-flow graph: order, predecessors, dominators and loops.

use std::sync::OnceLock;

use cranelift_entity::{EntityRef, EntitySet, SecondaryMap};

use crate::{Block, Exit, Function, Value};

const UNREACHED: u32 = u32::MAX;

/// The targets of a block's edges, with `UNREACHED` for those that it lacks.
#[inline]
fn targets(exit: &Exit) -> [u32; 2] {
    match exit {
        Exit::Jump(edge) => [edge.target.as_u32(), UNREACHED],
        Exit::Branch(_, [yes, no]) => [yes.target.as_u32(), no.target.as_u32()],
        Exit::Return(_) | Exit::Unreachable => [UNREACHED; 2],
    }
}

fn successors(function: &Function) -> Vec<[u32; 2]> {
    function.blocks.values().map(|data| targets(&data.exit)).collect()
}

/// The reachable blocks, each before its successors except along back edges.
pub fn reverse_postorder(function: &Function) -> Vec<Block> {
    order_of(&successors(function))
}

fn order_of(successors: &[[u32; 2]]) -> Vec<Block> {
    let mut order = Vec::with_capacity(successors.len());
    let mut seen = vec![false; successors.len()];
    let mut stack = Vec::with_capacity(successors.len());
    stack.push(0);
    seen[0] = true;
    while let Some(&block) = stack.last() {
        // Last edge first, so that a branch's first target comes first in the result.
        let [first, second] = successors[block as usize];
        match [second, first].into_iter().find(|&next| seen.get(next as usize) == Some(&false)) {
            Some(next) => {
                seen[next as usize] = true;
                stack.push(next);
            }
            None => order.extend(stack.pop().map(Block::from_u32)),
        }
    }
    order.reverse();
    order
}

/// Some blocks and all that follow them, up to `stop`.
pub fn reachable(
    function: &Function,
    first: impl IntoIterator<Item = Block>,
    stop: Option<Block>,
) -> EntitySet<Block> {
    let (mut found, mut work) = (EntitySet::new(), Vec::from_iter(first));
    while let Some(block) = work.pop() {
        if Some(block) != stop && found.insert(block) {
            work.extend(function.successors(block));
        }
    }
    found
}

/// An edge, named by the block that it leaves and its place in that block's exit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Incoming {
    pub from: Block,
    pub slot: usize,
}

impl Incoming {
    /// The values that the edge passes.
    #[inline]
    pub fn args(self, function: &Function) -> &[Value] {
        &function.blocks[self.from].exit.edges()[self.slot].args
    }

    pub fn edge_mut(self, function: &mut Function) -> &mut crate::Edge {
        &mut function.blocks[self.from].exit.edges_mut()[self.slot]
    }
}

/// The reachable blocks, with their predecessors and dominator tree.
#[derive(Debug)]
pub struct Cfg {
    /// Reverse postorder.
    pub order: Vec<Block>,
    successors: Vec<[u32; 2]>,
    rpo: Vec<u32>,
    /// All edges, by target. Those into block `n` start at `starts[n]`.
    incoming: Vec<Incoming>,
    starts: Vec<u32>,
    /// Each block's immediate dominator, both by their RPO numbers.
    dominator: Vec<u32>,
    /// In that order, the numbers that a walk of the dominator tree gives to each subtree.
    subtree: Vec<(u32, u32)>,
    loops: OnceLock<Loops>,
}

impl Cfg {
    pub fn new(function: &Function) -> Self {
        Self::of(successors(function))
    }

    fn of(successors: Vec<[u32; 2]>) -> Self {
        let order = order_of(&successors);
        let mut rpo = vec![UNREACHED; successors.len()];
        let mut starts = vec![0; successors.len() + 2];
        for (index, &from) in order.iter().enumerate() {
            rpo[from.index()] = index as u32;
            for target in successors[from.index()].into_iter().filter(|&to| to != UNREACHED) {
                starts[target as usize + 2] += 1;
            }
        }
        (1..starts.len()).for_each(|index| starts[index] += starts[index - 1]);
        let edges = starts.pop().unwrap_or(0) as usize;
        let mut incoming = vec![Incoming { from: order[0], slot: 0 }; edges];
        for &from in &order {
            for (slot, target) in successors[from.index()].into_iter().enumerate() {
                if target != UNREACHED {
                    let next = &mut starts[target as usize + 1];
                    incoming[*next as usize] = Incoming { from, slot };
                    *next += 1;
                }
            }
        }
        let (dominator, subtree, loops) = Default::default();
        let mut cfg = Self { order, successors, rpo, incoming, starts, dominator, subtree, loops };
        cfg.find_dominators();
        cfg
    }

    /// Whether the function still has the edges that were analysed.
    pub fn describes(&self, function: &Function) -> bool {
        let mut blocks = function.blocks.values().zip(&self.successors).zip(&self.rpo);
        blocks.all(|((data, known), &rpo)| rpo == UNREACHED || targets(&data.exit) == *known)
    }

    pub fn loops(&self) -> &Loops {
        self.loops.get_or_init(|| Loops::new(self))
    }

    /// The blocks of a loop and of those inside it, in order.
    pub fn loop_blocks(&self, header: Block) -> impl DoubleEndedIterator<Item = Block> + '_ {
        let span = self.order.get(self.rpo(header)..=self.loops().last[header]);
        span.unwrap_or_default()
            .iter()
            .copied()
            .filter(move |&it| self.loops().contains(header, it))
    }

    /// The iterative algorithm of Cooper, Harvey and Kennedy.
    fn find_dominators(&mut self) {
        let count = self.order.len();
        self.dominator = vec![UNREACHED; count];
        self.dominator[0] = 0;
        let (mut changed, mut is_first) = (true, true);
        // For each RPO number, its depth and a far ancestor, which shorten long climbs in the first round.
        let mut jumps = vec![(0, 0); count];
        while std::mem::take(&mut changed) {
            for index in 1..count {
                // From the last, so that a chain of branches to one block is climbed only once.
                let edges = self.incoming(self.order[index]).iter().rev();
                let sources = edges.map(|edge| self.rpo[edge.from.index()]);
                let known = sources.filter(|&rpo| self.dominator[rpo as usize] != UNREACHED);
                let meet = |a, b| self.meet(a, b, if is_first { &jumps } else { &[] });
                let common = known.reduce(meet).expect("an earlier block leads here");
                let (depth, far) = jumps[common as usize];
                let (far_depth, farther) = jumps[far as usize];
                let is_even = depth + jumps[farther as usize].0 == 2 * far_depth;
                jumps[index] = (depth + 1, if is_even { farther } else { common });
                changed |= std::mem::replace(&mut self.dominator[index], common) != common;
            }
            self.number_subtrees();
            // Back edges change nothing, so one round is enough if all retreating edges are such.
            changed &= !(std::mem::take(&mut is_first) && self.is_reducible());
        }
    }

    fn number_subtrees(&mut self) {
        let count = self.order.len();
        let mut sizes = vec![1; count];
        for index in (1..count).rev() {
            sizes[self.dominator[index] as usize] += sizes[index];
        }
        let mut free = vec![1; count];
        self.subtree = vec![(0, sizes[0]); count];
        for index in 1..count {
            let start = free[self.dominator[index] as usize];
            free[self.dominator[index] as usize] += sizes[index];
            free[index] = start + 1;
            self.subtree[index] = (start, start + sizes[index]);
        }
    }

    fn meet(&self, mut a: u32, mut b: u32, jumps: &[(u32, u32)]) -> u32 {
        while a != b {
            let (earlier, later) = (a.min(b), a.max(b) as usize);
            let far = jumps.get(later).map(|it| it.1).filter(|&far| far >= earlier);
            (a, b) = (earlier, far.unwrap_or(self.dominator[later]));
        }
        a
    }

    #[inline]
    pub fn is_reachable(&self, block: Block) -> bool {
        self.rpo(block) != UNREACHED as usize
    }

    /// The block's number in reverse postorder: its place in [`order`](Self::order).
    #[inline]
    pub fn rpo(&self, block: Block) -> usize {
        self.rpo.get(block.index()).copied().unwrap_or(UNREACHED) as usize
    }

    /// The edges from reachable blocks, in the order of those blocks.
    #[inline]
    pub fn incoming(&self, block: Block) -> &[Incoming] {
        match self.starts.get(block.index()..block.index() + 2) {
            Some(&[start, end]) => &self.incoming[start as usize..end as usize],
            _ => &[],
        }
    }

    #[inline]
    pub fn immediate_dominator(&self, block: Block) -> Option<Block> {
        (block.index() != 0).then(|| self.order[self.dominator[self.rpo(block)] as usize])
    }

    /// Whether every path to `block` passes `dominator`. A block dominates itself.
    #[inline]
    pub fn dominates(&self, dominator: Block, block: Block) -> bool {
        let (Some(outer), Some(inner)) =
            (self.subtree.get(self.rpo(dominator)), self.subtree.get(self.rpo(block)))
        else {
            return false;
        };
        (outer.0..outer.1).contains(&inner.0)
    }

    pub fn common_dominator(&self, a: Block, b: Block) -> Block {
        self.order[self.common_rpo(self.rpo(a) as u32, self.rpo(b) as u32) as usize]
    }

    /// [`common_dominator`](Self::common_dominator), on RPO numbers.
    #[inline]
    pub fn common_rpo(&self, a: u32, b: u32) -> u32 {
        let (mut above, inner) = (a.min(b), self.subtree[a.max(b) as usize].0);
        while let (start, end) = self.subtree[above as usize]
            && !(start..end).contains(&inner)
        {
            above = self.dominator[above as usize];
        }
        above
    }

    /// Whether an edge goes against the order, as one edge of every cycle does.
    #[inline]
    pub fn is_retreating(&self, from: Block, to: Block) -> bool {
        self.rpo(to) <= self.rpo(from)
    }

    /// Whether every cycle is entered through one block only.
    pub fn is_reducible(&self) -> bool {
        self.order.iter().all(|&to| {
            let is_fine = |edge: &Incoming| {
                !self.is_retreating(edge.from, to) || self.dominates(to, edge.from)
            };
            self.incoming(to).iter().all(is_fine)
        })
    }
}

/// The natural loops, each named by its header.
#[derive(Debug)]
pub struct Loops {
    innermost: SecondaryMap<Block, Option<Block>>,
    parent: SecondaryMap<Block, Option<Block>>,
    depth: SecondaryMap<Block, u32>,
    /// The numbers that a walk of the loop tree gives to each block's innermost loop and those inside it.
    subtree: SecondaryMap<Block, (u32, u32)>,
    /// The RPO number of each loop's last block.
    last: SecondaryMap<Block, usize>,
}

impl Loops {
    pub fn new(cfg: &Cfg) -> Self {
        let mut innermost: SecondaryMap<Block, Option<Block>> = SecondaryMap::new();
        let mut parent: SecondaryMap<Block, Option<Block>> = SecondaryMap::new();
        innermost.resize(cfg.rpo.len());
        let sources = |block| cfg.incoming(block).iter().map(|edge| edge.from);
        for &header in cfg.order.iter().rev() {
            let mut stack: Vec<Block> =
                sources(header).filter(|&from| cfg.dominates(header, from)).collect();
            if !stack.is_empty() {
                innermost[header] = Some(header);
            }
            while let Some(block) = stack.pop() {
                let Some(mut inner) = innermost[block] else {
                    innermost[block] = Some(header);
                    stack.extend(sources(block));
                    continue;
                };
                while let Some(outer) = parent[inner] {
                    inner = outer;
                }
                if inner != header {
                    parent[inner] = Some(header);
                    stack.extend(sources(inner));
                }
            }
        }
        let (depth, subtree, last) = Default::default();
        let mut loops = Self { innermost, parent, depth, subtree, last };
        loops.number(cfg);
        loops
    }

    fn number(&mut self, cfg: &Cfg) {
        let in_loops =
            Vec::from_iter(cfg.order.iter().filter_map(|&it| Some((it, self.innermost[it]?))));
        let mut sizes: SecondaryMap<Block, u32> = SecondaryMap::with_default(1);
        for &(block, header) in in_loops.iter().rev() {
            self.last[header] = self.last[header].max(cfg.rpo(block));
            if let Some(outer) = self.parent[header].filter(|_| block == header) {
                sizes[outer] += sizes[header];
                self.last[outer] = self.last[outer].max(self.last[header]);
            }
        }
        // The entry is in no loop, so it can stand for the whole function.
        let mut free: SecondaryMap<Block, u32> = SecondaryMap::with_default(1);
        self.depth.resize(cfg.rpo.len());
        self.subtree.resize(cfg.rpo.len());
        for (block, header) in in_loops {
            if block == header {
                let outer = self.parent[header].unwrap_or(cfg.order[0]);
                let start = free[outer];
                (free[outer], free[header]) = (start + sizes[header], start + 1);
                self.subtree[header] = (start, start + sizes[header]);
                self.depth[header] = self.depth[outer] + 1;
            }
            (self.depth[block], self.subtree[block]) = (self.depth[header], self.subtree[header]);
        }
    }

    /// The header of the smallest loop that holds the block.
    #[inline]
    pub fn innermost(&self, block: Block) -> Option<Block> {
        self.innermost[block]
    }

    #[inline]
    pub fn is_header(&self, block: Block) -> bool {
        self.innermost[block] == Some(block)
    }

    /// The number of loops that hold the block.
    #[inline]
    pub fn depth(&self, block: Block) -> u32 {
        self.depth[block]
    }

    /// The loops that hold the block, from the inside out.
    pub fn around(&self, block: Block) -> impl Iterator<Item = Block> + '_ {
        std::iter::successors(self.innermost[block], |&header| self.parent[header])
    }

    #[inline]
    pub fn contains(&self, header: Block, block: Block) -> bool {
        let (start, end) = self.subtree[header];
        (start..end).contains(&self.subtree[block].0) && self.is_header(header)
    }
}

/// For each block, the first other block that every path from it to an end of the function passes.
pub fn post_dominators(function: &Function, cfg: &Cfg) -> SecondaryMap<Block, Option<Block>> {
    // In the reversed graph, node 0 is the common end, and node n + 1 is block n. Chains of
    // branches stand in for nodes with many edges.
    let mirror = |block: Block| Block::new(block.index() + 1);
    let originals = function.blocks.len();
    let mut reversed = vec![[UNREACHED; 2]; originals + 1];
    let mut connect = |from: Block, to: Block| {
        let known = reversed[from.index()];
        let rest = if known[1] == UNREACHED { known[0] } else { reversed.len() as u32 };
        reversed.extend((known[1] != UNREACHED).then_some(known));
        reversed[from.index()] = [to.as_u32(), rest];
    };
    for &block in &cfg.order {
        let edges = function.blocks[block].exit.edges();
        edges.iter().for_each(|edge| connect(mirror(edge.target), mirror(block)));
        if edges.is_empty() {
            connect(Block::new(0), mirror(block));
        }
    }
    let backward = Cfg::of(reversed);
    let mut result = SecondaryMap::new();
    for &block in cfg.order.iter().filter(|&&block| backward.is_reachable(mirror(block))) {
        let above = |block: &Block| backward.immediate_dominator(*block);
        let mut chain = std::iter::successors(above(&mirror(block)), above);
        let found = chain.find(|block| (1..=originals).contains(&block.index()));
        result[block] = found.map(|found| Block::new(found.index() - 1));
    }
    result
}
