//! Finds the tables and labels that jumps through registers go to.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashSet;
use unkern_ir::cfg::Cfg;
use unkern_ir::{Function, Inst, Op, Value};
use unkern_passes::recover::{Place, Places};

use super::flow::{Action, Body};
use super::lift::{Scene, lift};
use crate::Image;

/// Each round finds the switches within the cases of those of the round before.
const MAX_ROUNDS: usize = 12;
pub(super) const MAX_CASES: usize = 1 << 12;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Switch {
    /// `None` for a jump to any of the labels whose addresses are taken.
    pub table: Option<u32>,
    /// In the table's order.
    pub targets: Vec<u32>,
}

/// How the target of a jump is read from a table.
pub(super) struct Lookup {
    pub table: u32,
    /// Whether its entries count from its own address.
    pub is_relative: bool,
    /// The address of the entry.
    pub entry: Value,
    /// The value that holds the table's address.
    pub base: Value,
    pub index: Option<Value>,
}

/// The side that a choice takes, if it is made on a condition that is known to hold or to fail.
pub(super) fn decided(
    function: &Function,
    choice: Value,
    condition: Value,
    holds: bool,
) -> Option<Value> {
    let plain = |it| function.operands_of(Op::Not, it).map_or((it, true), |it| (it[0], false));
    let &[own, yes, no] = function.operands_of(Op::Select, choice)? else { return None };
    let (own, tested) = (plain(own), plain(condition));
    (own.0 == tested.0).then_some(if (own.1 == tested.1) == holds { yes } else { no })
}

/// Whether a jump's target is a sum on some path. Then it is a case, and no function.
pub(super) fn is_computed(function: &Function, cfg: &Cfg, target: Value) -> bool {
    let (mut work, mut seen) = (vec![target], FxHashSet::default());
    while let Some(value) = work.pop() {
        unkern_ir::work::spend(1);
        match (function.producer(value), function.block_of(value)) {
            _ if !seen.insert(value) => {}
            (Some((Op::Add, _)), _) => return true,
            (Some((Op::Select, sides)), _) => work.extend(&sides[1..]),
            (None, Some(block)) => {
                let place = function.blocks[block].params.iter().position(|&it| it == value);
                work.extend(
                    cfg.incoming(block).iter().filter_map(|it| Some(it.args(function)[place?])),
                );
            }
            _ => {}
        }
    }
    false
}

impl Lookup {
    /// `note` has the operands of a jump's note: its condition and its target.
    pub fn of(function: &Function, places: &Places, note: &[Value]) -> Option<Self> {
        let taken = |value: Value| {
            let sides =
                std::iter::successors(Some(value), |&it| decided(function, it, note[0], true));
            sides.last().unwrap_or(value)
        };
        let target = taken(note[1]);
        let address = |value: Value| match places[value] {
            Place::Address(address) | Place::Reloaded(address) => Some(address),
            _ => None,
        };
        let based = |sum: Value| {
            let &[a, b] = function.operands_of(Op::Add, sum)? else { return None };
            [(a, b), (b, a)].into_iter().find_map(|it| Some((address(it.0)?, it.0, taken(it.1))))
        };
        let relative = based(target);
        let (Op::Load { .. }, &[pointer, _]) =
            function.producer(relative.map_or(target, |it| it.2))?
        else {
            return None;
        };
        let entry = taken(function.operands_of(Op::IntToPtr, pointer)?[0]);
        let (table, base, _) = relative.or(based(entry))?;
        let index = based(entry).filter(|it| it.0 == table).and_then(|(.., offset)| {
            let &[index, shift] = function.operands_of(Op::Shl, offset)? else { return None };
            (function.as_constant(shift) == Some(2)).then_some(index)
        });
        Some(Self { table, is_relative: relative.is_some(), entry, base, index })
    }
}

/// The packets that jump through a register.
fn jumps(body: &Body) -> impl Iterator<Item = u32> {
    let nodes =
        body.nodes.iter().filter(|it| it.ways.iter().any(|it| it.action == Action::Dispatch));
    nodes.map(|it| it.last)
}

/// The packet of each such jump, and how it reads its target.
fn lookups(scene: &Scene, body: &Body, bounds: &Range<u32>) -> Vec<(u32, Option<Lookup>)> {
    let image = scene.image;
    // Code that mentions no address has no table, and need not be lifted to tell.
    if image.is_relocatable()
        && !body.habits.reads_pc
        && image.marked_in(bounds.clone()).next().is_none()
    {
        return jumps(body).map(|it| (it, None)).collect();
    }
    let lifted = lift(scene, body, None, true);
    let (function, places) = (&lifted.function, lifted.places(image));
    let lookup = |&(packet, note): &(u32, Inst)| {
        (packet, Lookup::of(function, &places, &function.insts[note].args))
    };
    lifted.notes.jumps.iter().map(lookup).collect()
}

/// Traces a function with its switches. `pointed` has all addresses that code or data mention, in
/// order. `has_end` says that `bounds` hold no other function.
pub(super) fn trace(scene: &Scene, bounds: Range<u32>, pointed: &[u32], has_end: bool) -> Body {
    let image = scene.image;
    let mut body = Body::trace(image, bounds.clone(), BTreeMap::new());
    for _ in 0..MAX_ROUNDS {
        if jumps(&body).next().is_none() {
            break;
        }
        let lookups = lookups(scene, &body, &bounds);
        let mut tables: Vec<u32> = lookups.iter().flat_map(|it| &it.1).map(|it| it.table).collect();
        tables.sort_unstable();
        let switch = |(packet, lookup): &(u32, Option<Lookup>)| {
            // Code that is not position-independent may mention a place near the data that it means.
            let tabled = lookup.as_ref().map(|it| {
                let stops = if it.is_relative { pointed } else { &tables };
                Switch { table: Some(it.table), targets: entries(image, &bounds, it, stops) }
            });
            let labelled = || {
                let later = &pointed[pointed.partition_point(|&it| it <= bounds.start)..];
                let labels = later.iter().take_while(|&&it| has_end && it < bounds.end).copied();
                let targets = labels.filter(|&it| image.outline(it).is_some()).take(MAX_CASES);
                Switch { table: None, targets: targets.collect() }
            };
            let found = tabled.filter(|it| !it.targets.is_empty()).unwrap_or_else(labelled);
            (!found.targets.is_empty()).then_some((*packet, found))
        };
        let switches: BTreeMap<_, _> = lookups.iter().filter_map(switch).collect();
        if switches == body.switches {
            break;
        }
        body = Body::trace(image, bounds.clone(), switches);
        // The cases can only spoil a table that is found, and the last lifting sees to that.
        if jumps(&body).all(|it| body.switches.get(&it).is_some_and(|it| it.table.is_some())) {
            break;
        }
    }
    body
}

/// The entries of a table, up to the first that leads out of the function or to one of `stops`.
fn entries(image: &Image, bounds: &Range<u32>, lookup: &Lookup, stops: &[u32]) -> Vec<u32> {
    let table = lookup.table;
    let stop = stops.get(stops.partition_point(|&it| it <= table)).copied().unwrap_or(u32::MAX);
    let target = |place: u32| {
        let target = image.word(place)?.wrapping_add(if lookup.is_relative { table } else { 0 });
        // A case that cannot happen may have its label at the function's end.
        let is_inside = target > bounds.start && target <= bounds.end;
        is_inside.then_some(target)
    };
    let is_fixed = image.region(table).is_some_and(|it| !it.is_writable || it.is_executable);
    let places = (table..stop).step_by(4).take(if is_fixed { MAX_CASES } else { 0 });
    let all: Vec<u32> = places.map_while(target).collect();
    let is_case = |&it: &u32| it < bounds.end && image.outline(it).is_some();
    let Some(any) = all.iter().copied().find(is_case) else { return Vec::new() };
    all.iter().map(|it| if is_case(it) { *it } else { any }).collect()
}
