//! Groups the values that are copies of each other through choices and merges.

use cranelift_entity::{EntityRef, EntitySet};
use unkern_ir::{Function, Op, Value};

/// A union-find forest.
pub(crate) struct Copies {
    parents: Vec<u32>,
    chosen: EntitySet<Value>,
}

impl Copies {
    /// An op that `passes_on` also joins its result with its first operand.
    pub fn of(function: &Function, passes_on: impl Fn(Op) -> bool) -> Self {
        let mut copies = Self {
            parents: (0..function.value_count() as u32).collect(),
            chosen: EntitySet::new(),
        };
        for data in function.blocks.values() {
            for edge in data.exit.edges() {
                let pairs = function.blocks[edge.target].params.iter().zip(&edge.args);
                pairs.for_each(|(&param, &arg)| copies.unite(function, param, arg));
            }
            for inst in data.insts.iter().map(|&inst| &function.insts[inst]) {
                if inst.op == Op::Select {
                    for &side in &inst.args[1..] {
                        copies.chosen.insert(side);
                        copies.unite(function, inst.results[0], side);
                    }
                } else if passes_on(inst.op) {
                    copies.unite(function, inst.results[0], inst.args[0]);
                }
            }
        }
        copies
    }

    pub fn values(&self) -> impl Iterator<Item = Value> + use<> {
        (0..self.parents.len()).map(Value::new)
    }

    /// Whether the value is a side of some choice.
    pub fn is_chosen(&self, value: Value) -> bool {
        self.chosen.contains(value)
    }

    /// The value that stands for a whole group.
    pub fn leader(&mut self, value: Value) -> Value {
        let mut index = value.index();
        while self.parents[index] as usize != index {
            self.parents[index] = self.parents[self.parents[index] as usize];
            index = self.parents[index] as usize;
        }
        Value::new(index)
    }

    pub fn unite(&mut self, function: &Function, a: Value, b: Value) {
        if function.as_constant(b).is_none() && !function.is_undefined(b) {
            let (a, b) = (self.leader(a), self.leader(b));
            self.parents[a.index()] = b.as_u32();
        }
    }
}
