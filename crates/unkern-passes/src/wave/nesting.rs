//! Which execution bits imply which, and so which tests an idle lane plainly gets nothing from.
//!
//! Compiled code narrows `exec` on the way into a region and widens it no further than that. So the
//! tested bits form a tree, each implying its parent, which one analysis finds for the whole function.
//! It settles most tests, where following an idle lane would walk each region once for each around it.
//! As it holds on every path, it also serves where the ways from a test do not meet at once.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use unkern_ir::cfg::{Incoming, post_dominators, reachable};
use unkern_ir::{Block, Op, Value, work};

use super::votes::Test;
use crate::analysis::uses::{Use, Uses};
use crate::edit::Editor;

/// A bit of the tree. Those that are defined later have higher numbers, and so do children.
type Node = u32;
/// Every bit implies the root.
const ROOT: Node = 0;
/// False implies every bit.
const NEVER: Node = Node::MAX;

pub(super) struct Nesting<'a> {
    editor: &'a Editor<'a>,
    uses: &'a Uses,
    nodes: FxHashMap<Value, Node>,
    /// For each node, its parent and the block that defines it.
    tree: Vec<(Node, Block)>,
    /// The lowest node that each boolean is known to imply.
    implied: SecondaryMap<Value, Option<Node>>,
    /// The same for the guards of all effects in a block, in those that it dominates, and in each loop.
    effects: SecondaryMap<Block, Node>,
    effects_below: SecondaryMap<Block, Node>,
    effects_in_loop: SecondaryMap<Block, Node>,
    rejoins: SecondaryMap<Block, Option<Block>>,
    /// How many more edges start than end in the blocks that one dominates.
    outflow: SecondaryMap<Block, isize>,
    /// How many edges leave each loop.
    exits: SecondaryMap<Block, u32>,
    /// The values of each loop that are used outside it.
    live_out: SecondaryMap<Block, Vec<Value>>,
    /// The number of the last search that has met each value.
    visited: SecondaryMap<Value, u32>,
    search: u32,
}

impl<'a> Nesting<'a> {
    pub fn new(editor: &'a Editor<'a>, uses: &'a Uses, tests: &[Test]) -> Self {
        let function = &*editor.function;
        let mut this = Self {
            editor,
            uses,
            nodes: tests.iter().map(|it| (it.active, NEVER)).collect(),
            tree: vec![(ROOT, function.entry())],
            implied: function.per_value(),
            effects: SecondaryMap::with_default(NEVER),
            effects_below: SecondaryMap::with_default(NEVER),
            effects_in_loop: SecondaryMap::with_default(NEVER),
            rejoins: post_dominators(function, &editor.cfg),
            outflow: function.per_block(),
            exits: SecondaryMap::new(),
            live_out: SecondaryMap::new(),
            visited: function.per_value(),
            search: 0,
        };
        let bits = this.number_bits();
        // A loop's bit is taken to imply what it does on the way in, until its back edge shows less.
        while bits.iter().fold(false, |changed, &(bit, node)| this.weaken(bit, node) | changed) {
            work::spend(bits.len());
        }
        this.summarise();
        this
    }

    /// The booleans that are made of others, in order, each with its node if it has one.
    fn number_bits(&mut self) -> Vec<(Value, Option<Node>)> {
        let (function, cfg, mut bits) = (&*self.editor.function, &self.editor.cfg, Vec::new());
        for &block in &cfg.order {
            let data = &function.blocks[block];
            for bit in function.values_in(block).filter(|&it| function.ty(it).is_bool()) {
                let is_of_loop = cfg.loops().is_header(block) && data.params.contains(&bit);
                let is_tested = |it: &Value| self.nodes.contains_key(it);
                let is_node = is_tested(&bit)
                    || is_of_loop && self.editor.on_edges(block, bit).last().is_some_and(is_tested);
                let node = is_node.then_some(self.tree.len() as Node);
                if let Some(node) = node {
                    self.nodes.insert(bit, node);
                    self.tree.push((NEVER, block));
                }
                self.implied[bit] = Some(NEVER);
                bits.push((bit, node));
            }
        }
        bits
    }

    fn implied_by(&self, bit: Value) -> Node {
        let is_false = || self.editor.is(bit, 0) || self.editor.function.is_undefined(bit);
        self.implied[bit].unwrap_or_else(|| if is_false() { NEVER } else { ROOT })
    }

    fn parent(&self, node: Node) -> Node {
        self.tree[node as usize].0
    }

    /// The lowest node that either of two implies.
    fn common(&self, mut a: Node, mut b: Node) -> Node {
        while a != b && a.max(b) != NEVER {
            (a, b) = (a.min(b), self.parent(a.max(b)));
        }
        a.min(b)
    }

    /// Says whether it had to take something back.
    fn weaken(&mut self, bit: Value, node: Option<Node>) -> bool {
        let (editor, of) = (self.editor, |it| self.implied_by(it));
        let mut found = match (editor.merge_block(bit), editor.node(bit)) {
            (Some(block), _) => {
                let all = editor.on_edges(block, bit).into_iter().map(of);
                let mut found = all.fold(NEVER, |a, b| self.common(a, b));
                // A bit from inside a loop would be that of the iteration before.
                let is_above = |home| home != block && editor.cfg.dominates(home, block);
                while found != NEVER && !is_above(self.tree[found as usize].1) {
                    found = self.parent(found);
                }
                found
            }
            (_, Some(it)) if it.op == Op::And => of(it.a).max(of(it.b)),
            (_, Some(it)) if matches!(it.op, Op::Or | Op::Xor) => self.common(of(it.a), of(it.b)),
            (_, Some(it)) if matches!(it.op, Op::Masked | Op::Select) => {
                self.common(of(it.a).max(of(it.b)), of(it.c))
            }
            _ => ROOT,
        };
        let Some(node) = node else {
            found = self.common(found, of(bit));
            return self.implied[bit].replace(found) != Some(found);
        };
        found = self.common(if found == NEVER { ROOT } else { found }, self.parent(node));
        self.implied[bit] = Some(node);
        std::mem::replace(&mut self.tree[node as usize].0, found) != found
    }

    fn summarise(&mut self) {
        let (function, cfg, uses) = (&*self.editor.function, &self.editor.cfg, self.uses);
        let loops = cfg.loops();
        for &block in cfg.order.iter().rev() {
            let (data, mut own) = (&function.blocks[block], NEVER);
            for inst in data.insts.iter().map(|&inst| &function.insts[inst]) {
                if inst.op.has_side_effects()
                    && !matches!(inst.op, Op::Load { .. })
                    && let Some(guard) = inst.op.guard_index()
                {
                    own = self.common(own, self.implied_by(inst.args[guard]));
                }
            }
            self.effects[block] = own;
            self.effects_below[block] = self.common(self.effects_below[block], own);
            self.outflow[block] +=
                data.exit.edges().len() as isize - cfg.incoming(block).len() as isize;
            if let Some(above) = cfg.immediate_dominator(block) {
                self.outflow[above] += self.outflow[block];
                self.effects_below[above] =
                    self.common(self.effects_below[above], self.effects_below[block]);
            }
            for header in loops.around(block) {
                let edges = data.exit.edges().iter();
                self.exits[header] +=
                    edges.filter(|it| !loops.contains(header, it.target)).count() as u32;
                self.effects_in_loop[header] = self.common(self.effects_in_loop[header], own);
            }
            for value in function.values_in(block).take_while(|_| loops.depth(block) > 0) {
                for &place in uses.of(value) {
                    let user = uses.receiver(function, place);
                    let is_left = |&header: &Block| user != block && !loops.contains(header, user);
                    loops
                        .around(block)
                        .take_while(is_left)
                        .for_each(|it| self.live_out[it].push(value));
                }
            }
        }
    }

    fn implies(&self, mut lower: Node, upper: Node) -> bool {
        while lower > upper && lower != NEVER {
            lower = self.parent(lower);
        }
        lower == upper || lower == NEVER
    }

    fn is_false_without(&self, bit: Value, node: Node) -> bool {
        self.implies(self.implied_by(bit), node)
    }

    /// The operand that a value copies in the lanes that lack a bit.
    fn copied(&self, value: Value, node: Node) -> Option<Value> {
        let (it, is_false) = (self.editor.node(value)?, |bit| self.is_false_without(bit, node));
        let is_neutral = |bit| match it.op {
            Op::And => self.editor.unary(Op::Not, bit).is_some_and(is_false),
            _ => is_false(bit),
        };
        match it.op {
            Op::Masked | Op::Select => is_false(it.a).then_some(it.c),
            Op::And | Op::Or | Op::Xor if it.ty.is_bool() => {
                it.both_ways().into_iter().find(|pair| is_neutral(pair.0)).map(|pair| pair.1)
            }
            _ => None,
        }
    }

    /// Whether lanes without a bit have one and the same value for all of `values`, which the blocks
    /// that `is_inside` names have only copied.
    fn are_copies(
        &mut self,
        mut values: Vec<Value>,
        node: Node,
        is_inside: impl Fn(Block) -> bool,
    ) -> bool {
        let (editor, mut original) = (self.editor, None);
        self.search += 1;
        while let Some(value) = values.pop() {
            work::spend(1);
            if editor.function.is_undefined(value)
                || std::mem::replace(&mut self.visited[value], self.search) == self.search
            {
                continue;
            }
            let is_false = editor.ty(value).is_bool() && self.is_false_without(value, node);
            let is_new = || is_inside(self.uses.home(editor.function, value));
            match (editor.merge_block(value), self.copied(value, node)) {
                _ if is_false && original.get_or_insert(None).is_none() => {}
                (_, Some(older)) => values.push(older),
                _ if !is_new() && *original.get_or_insert(Some(value)) == Some(value) => {}
                (Some(block), _) if is_new() => values.extend(editor.on_edges(block, value)),
                _ => return false,
            }
        }
        true
    }

    fn node_of(&self, bit: Value) -> Option<Node> {
        self.nodes.get(&bit).copied().filter(|&it| it != NEVER)
    }

    /// The uses of the values that depend on the way that a lane without the `active` bit takes from a
    /// branch to where all ways meet. `None` if it may do something there.
    pub fn differences(&mut self, active: Value, branch: Block) -> Option<Vec<Use>> {
        let (function, cfg, uses) = (&*self.editor.function, &self.editor.cfg, self.uses);
        let (node, rejoin) = (self.node_of(active)?, self.rejoins[branch]);
        let region = reachable(function, function.successors(branch), rejoin);
        work::spend(region.iter().count());
        let is_inside = |block| region.contains(block);
        let is_idle = |block| self.implies(self.effects[block], node);
        (!is_inside(uses.home(function, active)) && region.iter().all(is_idle)).then_some(())?;
        let mut places = Vec::new();
        let edges = rejoin.into_iter().flat_map(|it| cfg.incoming(it));
        let edges = Vec::from_iter(edges.filter(|it| it.from == branch || is_inside(it.from)));
        for (index, &param) in rejoin.iter().flat_map(|&it| &function.blocks[it].params).enumerate()
        {
            let passed = edges.iter().map(|it| it.args(function)[index]).collect();
            if !self.are_copies(passed, node, is_inside) {
                places.extend(edges.iter().map(|it| Use::Argument(it.from, param)));
            }
        }
        // Round a loop, the ways may also compute again what was there before the branch.
        let is_seen_after = |&block: &Block| rejoin.is_some_and(|it| cfg.dominates(block, it));
        for value in region.iter().filter(is_seen_after).flat_map(|it| function.values_in(it)) {
            let later = uses.of(value).iter().filter(|&&it| !is_inside(uses.block_of(it)));
            if later.clone().next().is_some() && !self.are_copies(vec![value], node, is_inside) {
                places.extend(later);
            }
        }
        Some(places)
    }

    /// Whether a lane without the `active` bit surely does nothing along one edge of a branch, and
    /// comes out with what it would have along the other.
    pub fn may_skip(&mut self, active: Value, enter: Incoming) -> bool {
        let (function, cfg, from) = (&*self.editor.function, &self.editor.cfg, enter.from);
        let Some(node) = self.node_of(active) else { return false };
        let edges = function.blocks[from].exit.edges();
        let (first, skip) = (edges[enter.slot].target, &edges[1 - enter.slot]);
        let header = cfg.loops().innermost(from);
        let stays = |block| header.is_none_or(|it| cfg.loops().contains(it, block));
        let is_own = |first| {
            let is_private = |it: &Incoming| it.from == from || cfg.dominates(first, it.from);
            cfg.immediate_dominator(first) == Some(from)
                && cfg.incoming(first).iter().rev().all(is_private)
        };
        if stays(first) != stays(skip.target) {
            return header == Some(first) && self.may_stop(active, node, enter, first);
        } else if !is_own(first) || is_own(skip.target) {
            return false;
        }
        let is_inside = |block| cfg.dominates(first, block);
        let through = cfg.incoming(skip.target).iter().filter(|it| is_inside(it.from));
        // One edge enters the region, and all that leave it must go where the skip does.
        self.rejoins[from] == Some(skip.target)
            && through.clone().count() as isize == self.outflow[first] + 1
            && self.implies(self.effects_below[first], node)
            && skip.args.iter().enumerate().all(|(index, &old)| {
                let values = through.clone().map(|it| it.args(function)[index]).chain([old]);
                function.is_undefined(old) || self.are_copies(values.collect(), node, is_inside)
            })
    }

    /// The same for the only edge back to a loop's header: another iteration changes nothing.
    fn may_stop(&mut self, active: Value, left: Node, back: Incoming, header: Block) -> bool {
        let (function, cfg) = (&*self.editor.function, &self.editor.cfg);
        let passed = || back.args(function).iter().zip(&function.blocks[header].params);
        let receiver = |value| passed().find(|it| *it.0 == value).map(|it| *it.1);
        let Some(&node) = receiver(active).and_then(|it| self.nodes.get(&it)) else { return false };
        let is_inside = |block| block != header && cfg.loops().contains(header, block);
        self.exits[header] == 1
            && cfg.incoming(header).iter().all(|it| *it == back || !cfg.dominates(header, it.from))
            && self.implies(self.effects_in_loop[header], node)
            && self.live_out[header].clone().into_iter().all(|value| {
                [left, node].iter().all(|&it| self.is_false_without(value, it))
                    || receiver(value)
                        .is_some_and(|old| self.are_copies(vec![value, old], node, is_inside))
            })
    }
}
