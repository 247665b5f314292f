//! Gives a block parameter and its arguments one variable where their lifetimes allow it.
//!
//! Each value starts as a class of its own, and a copy joins two classes if their live ranges do not
//! overlap. The smaller is tested against and moved into the larger, so no graph of all pairs is needed.

use std::collections::BTreeMap;

use cranelift_entity::SecondaryMap;
use smallvec::{SmallVec, smallvec};
use unkern_ir::cfg::Cfg;
use unkern_ir::{Def, Function, Value, work};

use super::Variables;
use super::liveness::live_ranges;

/// The last position of each range, by its first. They are disjoint.
type LiveRanges = BTreeMap<u32, u32>;

/// Values that share a variable.
#[derive(Default)]
struct CongruenceClass {
    /// The value after which the variable is named.
    leader: Option<Value>,
    members: SmallVec<[Value; 4]>,
    ranges: LiveRanges,
}

/// The leader of each value that is copied to or from another.
pub fn coalesce(
    function: &Function,
    cfg: &Cfg,
    variables: &Variables,
) -> SecondaryMap<Value, Option<Value>> {
    let (loops, mut copies) = (cfg.loops(), Vec::new());
    for &block in &cfg.order {
        for edge in function.blocks[block].exit.edges() {
            let depth = loops.depth(block).min(loops.depth(edge.target));
            for (&param, &arg) in function.blocks[edge.target].params.iter().zip(&edge.args) {
                let is_variable = match function.def(arg) {
                    Def::Result(inst, _) => !variables.is_inlined(inst),
                    def => matches!(def, Def::Parameter(owner) if owner != function.entry()),
                };
                copies.extend(is_variable.then_some((depth, param, arg)));
            }
        }
    }
    if copies.is_empty() {
        return SecondaryMap::new();
    }
    let mut class_of: SecondaryMap<Value, Option<usize>> = SecondaryMap::new();
    let (mut candidates, mut webs) = (Vec::new(), Vec::new());
    for &(_, param, arg) in &copies {
        let [a, b] = [param, arg].map(|value| {
            let number = *class_of[value].get_or_insert(candidates.len());
            if number == candidates.len() {
                candidates.push(value);
                webs.push(number);
            }
            find(&mut webs, number)
        });
        webs[a.max(b)] = a.min(b);
    }
    (0..webs.len()).for_each(|number| webs[number] = webs[webs[number]]);
    let ranges = live_ranges(function, cfg, variables, &class_of, &webs);
    let class = |(value, ranges)| CongruenceClass {
        leader: Some(value),
        members: smallvec![value],
        ranges: LiveRanges::from_iter(ranges),
    };
    let mut classes: Vec<CongruenceClass> = candidates.into_iter().zip(ranges).map(class).collect();
    // A copy in a loop is the one most worth saving.
    copies.sort_by_key(|&(depth, ..)| std::cmp::Reverse(depth));
    for (_, param, arg) in copies {
        let mut pair = [param, arg].map(|it| class_of[it].expect("each copied value has a class"));
        let leader = classes[pair[0]].leader;
        pair.sort_by_key(|&it| classes[it].members.len() + classes[it].ranges.len());
        if let Ok([small, large]) = classes.get_disjoint_mut(pair)
            && !overlap(&small.ranges, &large.ranges)
        {
            let CongruenceClass { members, ranges, .. } = std::mem::take(small);
            members.iter().for_each(|&member| class_of[member] = Some(pair[1]));
            large.members.extend(members);
            large.ranges.extend(ranges);
            large.leader = leader;
        }
    }
    let mut leaders = SecondaryMap::new();
    for class in &classes {
        class.members.iter().for_each(|&member| leaders[member] = class.leader);
    }
    leaders
}

fn overlap(few: &LiveRanges, many: &LiveRanges) -> bool {
    few.iter().any(|(&first, &last)| {
        work::spend(1);
        many.range(..=last).next_back().is_some_and(|(_, &end)| end >= first)
    })
}

/// The root of a tree in a union-find forest.
fn find(parents: &mut [usize], mut node: usize) -> usize {
    while parents[node] != node {
        parents[node] = parents[parents[node]];
        node = parents[node];
    }
    node
}
