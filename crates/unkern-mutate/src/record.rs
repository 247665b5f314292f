//! One transformation, with every choice made.

use unkern_spirv::{Id, Module, Node};

use crate::Kind;

/// The instruction with this opcode that follows `skip` others like it, from the one that
/// defines `base`. Unlike an index, this survives most changes around it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Place {
    pub base: Id,
    pub opcode: u32,
    pub skip: u32,
}

impl Place {
    pub fn of(module: &Module, node: Node) -> Self {
        let (mut base, mut skip) = (node, 0);
        while module[base].id == 0 && base != Node::NONE {
            base = match module.position(base) {
                0 => module.parent(base),
                _ => module.neighbour(base, -1),
            };
            skip += u32::from(module[base].op == module[node].op);
        }
        Self { base: module[base].id, opcode: module[node].op.into(), skip }
    }

    pub fn find(self, module: &Module) -> Option<Node> {
        let base = module.node(self.base);
        let rest = match module[base].op {
            unkern_spirv::op::Label => module.children(base),
            _ => module.children(module.parent(base)).get(module.position(base)..)?,
        };
        let mut alike = rest.iter().filter(|&&node| u32::from(module[node].op) == self.opcode);
        alike.nth(self.skip as usize).copied()
    }
}

/// The values of a kind's fields.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Fields {
    pub at: Place,
    pub words: Vec<u32>,
    pub list: Vec<u32>,
}

impl Fields {
    pub fn new(words: &[u32]) -> Self {
        Self { words: words.to_vec(), ..Self::default() }
    }

    pub fn with_list(self, list: Vec<u32>) -> Self {
        Self { list, ..self }
    }

    pub fn get<const N: usize>(&self) -> [u32; N] {
        std::array::from_fn(|index| self.words.get(index).copied().unwrap_or(0))
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Record {
    pub kind: &'static Kind,
    pub fields: Fields,
    /// The ids that it may define, in the order in which it takes them.
    pub fresh: Vec<Id>,
}
