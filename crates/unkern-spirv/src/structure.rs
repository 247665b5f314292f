//! Structured control flow: which construct each block is in, and whether the rules for it hold.
//!
//! Each block takes its construct from the edge that reaches it. A graph is well formed if all its
//! edges agree, and each edge that leaves a construct is one that the specification names.

use crate::flow::{Edges, reverse_postorder};
use crate::{Fault, Flow, Module, Node, need, op};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Construct {
    Function,
    /// These hold the header's block.
    Selection(Node),
    Loop(Node),
    Continue(Node),
    Case {
        header: Node,
        first: Node,
    },
}

/// What a merge instruction makes of a block; each holds the header.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Plain,
    Merge(Node),
    ContinueTarget(Node),
}

pub(crate) struct Structure {
    /// A header is counted in the construct around its own.
    constructs: Vec<Option<Construct>>,
    roles: Vec<Role>,
}

impl Flow {
    pub(crate) fn structure(&self, module: &Module) -> Result<&Structure, Fault> {
        self.structure.get_or_init(|| Structure::new(module, self)).as_ref().map_err(|&it| it)
    }

    pub fn role(&self, module: &Module, block: Node) -> Result<Role, Fault> {
        if !module.is_shader() {
            // In a kernel a merge instruction is only a hint, but its blocks must stay.
            let mut users = module.users(module[block].id).into_iter();
            let merge = users.find(|&user| module[user].is_merge());
            return Ok(merge.map_or(Role::Plain, |merge| Role::Merge(module.parent(merge))));
        }
        Ok(self
            .structure(module)?
            .roles
            .get(module.position(block))
            .copied()
            .unwrap_or(Role::Plain))
    }

    /// The constructs around a block, from the inside out. A kernel has none.
    pub fn constructs(&self, module: &Module, block: Node) -> Result<Vec<Construct>, Fault> {
        if !module.is_shader() {
            return Ok(Vec::new());
        }
        let structure = self.structure(module)?;
        Ok(structure.outwards(module, structure.around(module, block)).collect())
    }
}

impl Construct {
    pub fn header(self) -> Option<Node> {
        match self {
            Self::Function => None,
            Self::Selection(header)
            | Self::Loop(header)
            | Self::Continue(header)
            | Self::Case { header, .. } => Some(header),
        }
    }

    pub fn is_loop(self) -> bool {
        matches!(self, Self::Loop(_) | Self::Continue(_))
    }
}

impl Structure {
    fn around(&self, module: &Module, block: Node) -> Construct {
        self.constructs
            .get(module.position(block))
            .copied()
            .flatten()
            .unwrap_or(Construct::Function)
    }

    fn outwards(&self, module: &Module, from: Construct) -> impl Iterator<Item = Construct> {
        std::iter::successors(Some(from), move |it| Some(self.around(module, it.header()?)))
    }

    fn settle(&mut self, position: usize, construct: Construct) -> Result<(), Fault> {
        let known = *self.constructs[position].get_or_insert(construct);
        need(known == construct, "a branch enters or leaves a construct sideways")
    }

    fn new(module: &Module, flow: &Flow) -> Result<Self, Fault> {
        let count = flow.nodes.len();
        let mut this = Self { constructs: vec![None; count], roles: vec![Role::Plain; count] };
        let edges = this.assign_roles(module, flow)?;
        let order = reverse_postorder(&edges, flow.entry);
        let labels = flow.nodes.iter().filter(|&&node| module[node].op == op::Label).count();
        if labels == 0 {
            return Ok(this);
        }
        need(order.len() == labels, "a block belongs to no construct")?;
        need(this.roles[flow.entry] == Role::Plain, "the entry block ends a construct")?;
        this.constructs[flow.entry] = Some(Construct::Function);
        let mut walk =
            Walk { module, flow, done: vec![false; count], back_edges: 0, falls: vec![] };
        let mut loops = 0;
        for &position in &order {
            let block = flow.nodes[position as usize];
            loops +=
                usize::from(module.merge(block).is_some_and(|it| module[it].op == op::LoopMerge));
            walk.block(&mut this, block)?;
        }
        need(walk.back_edges == loops, "a loop has no back edge, or several")?;
        walk.check_falls()?;
        Ok(this)
    }

    /// Returns the graph with an edge from each header to the blocks that it names.
    fn assign_roles(&mut self, module: &Module, flow: &Flow) -> Result<Vec<Edges>, Fault> {
        let mut edges = flow.successors.clone();
        for (position, &header) in flow.nodes.iter().enumerate() {
            let Some(merge) = module.merge(header) else { continue };
            let roles = [Role::Merge(header), Role::ContinueTarget(header)];
            for (at, role) in module.id_positions(merge).zip(roles) {
                let block = module.node(module[merge].args[at]);
                if block == header && role == roles[1] {
                    continue;
                }
                let to = module.position(block);
                let is_block = flow.nodes.get(to) == Some(&block) && module[block].op == op::Label;
                need(is_block && block != header, "a merge instruction names no other block")?;
                need(self.roles[to] == Role::Plain, "a block ends two constructs")?;
                self.roles[to] = role;
                edges[position].insert(at, to as u32);
            }
        }
        Ok(edges)
    }
}

struct Walk<'a> {
    module: &'a Module,
    flow: &'a Flow,
    done: Vec<bool>,
    back_edges: usize,
    /// A switch's header, a case, and the case that it falls into.
    falls: Vec<[Node; 3]>,
}

impl Walk<'_> {
    fn block(&mut self, structure: &mut Structure, block: Node) -> Result<(), Fault> {
        let module = self.module;
        let position = module.position(block);
        let outer = structure.constructs[position].ok_or("a block precedes its construct")?;
        self.done[position] = true;
        let branch = module[module.terminator(block)].op;
        let merge = module.merge(block).map(|merge| &module[merge]);
        let mut inner = outer;
        if let Some(merge) = merge {
            let [end, latch] = [0, 1].map(|at| module.position(module.node(merge.arg(at))));
            need(!self.done[end], "a merge block precedes its header")?;
            structure.settle(end, outer)?;
            inner = match merge.op {
                op::SelectionMerge => Construct::Selection(block),
                _ if latch == position => Construct::Continue(block),
                _ => {
                    structure.settle(latch, Construct::Continue(block))?;
                    Construct::Loop(block)
                }
            };
        }
        let selects = inner == Construct::Selection(block);
        let successors = &self.flow.successors[position];
        if successors.is_empty() {
            let mut around = structure.outwards(module, inner);
            let is_latch = around.any(|it| matches!(it, Construct::Continue(_)));
            need(!is_latch, "a continue construct is left by a return or a kill")?;
        }
        let mut staying = 0;
        for &to in successors {
            let target = self.flow.nodes[to as usize];
            if self.leaves(structure, block, inner, target)? {
                let is_own = structure.roles[to as usize] == Role::Merge(block);
                need(branch != op::Switch || is_own, "a switch leads to another's exit")?;
                continue;
            }
            staying += 1;
            let entered = match branch {
                op::Switch => Construct::Case { header: block, first: target },
                _ => inner,
            };
            structure.settle(to as usize, entered)?;
        }
        need(selects || (staying < 2 && branch != op::Switch), "a selection has no merge block")
    }

    /// Whether the edge is a way out of the construct.
    fn leaves(
        &mut self,
        structure: &Structure,
        block: Node,
        inner: Construct,
        target: Node,
    ) -> Result<bool, Fault> {
        let module = self.module;
        let to = module.position(target);
        let nearest_loop = || structure.outwards(module, inner).find(|it| it.is_loop());
        if self.done[to] {
            need(
                inner == Construct::Continue(target),
                "a back edge starts outside a continue construct",
            )?;
            let others = self.flow.successors(module, block);
            let ends = |&it: &Node| structure.roles[module.position(it)] == Role::Merge(target);
            let is_latch = others.iter().all(|it| *it == target || ends(it));
            let selects = module.merge(block).is_some() && block != target;
            // A header that is its own continue target is the whole loop.
            let continues = module[module.merge(target).unwrap_or_default()].arg(1);
            let is_whole = block == target || continues != module[target].id;
            let is_end = is_latch && !selects && is_whole;
            need(is_end, "a back edge is not the end of its continue construct")?;
            self.back_edges += 1;
            return Ok(true);
        }
        let allowed = match (structure.roles[to], inner) {
            (Role::Merge(header), Construct::Continue(own)) => {
                header == own && module.targets(block).any(|label| label == module[own].id)
            }
            (Role::Merge(header), _) => {
                let mut around = structure.outwards(module, inner);
                let breakable = around.find(|it| !matches!(it, Construct::Selection(_)));
                inner.header() == Some(header)
                    || nearest_loop() == Some(Construct::Loop(header))
                    || matches!(breakable, Some(Construct::Case { header: it, .. }) if it == header)
            }
            (Role::ContinueTarget(header), _) => nearest_loop() == Some(Construct::Loop(header)),
            (Role::Plain, Construct::Case { header, first })
                if structure.constructs[to] == Some(Construct::Case { header, first: target }) =>
            {
                self.falls.push([header, first, target]);
                true
            }
            (Role::Plain, _) => return Ok(false),
        };
        need(allowed, "a branch leaves a construct by the wrong exit").map(|()| true)
    }

    /// A case may fall only into the next one, directly or through the default.
    fn check_falls(&self) -> Result<(), Fault> {
        for &[header, from, to] in &self.falls {
            let clashes = |it: &[Node; 3]| (it[1] == from) != (it[2] == to);
            let mut cases: Vec<Node> =
                self.module.targets(header).map(|label| self.module.node(label)).collect();
            let default = cases.remove(0);
            cases.dedup();
            let next = match to == default && !cases.contains(&default) {
                true => self.falls.iter().find(|it| it[1] == default).map(|it| it[2]),
                false => Some(to),
            };
            let mut places = (0..cases.len()).filter(|&at| cases[at] == from);
            let in_order = places.all(|at| next.is_none() || cases.get(at + 1) == next.as_ref());
            need(in_order && !self.falls.iter().any(clashes), "a case falls into the wrong one")?;
        }
        Ok(())
    }
}
