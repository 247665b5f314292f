//! Finds the registers that calls really pass, and their types.
//!
//! A register is live if an effect of any function depends on it, through calls and returns. That is
//! exact enough to drop all others. The types are only a choice, as an adapter casts each value.

use std::collections::{BTreeMap, BTreeSet};

use cranelift_entity::EntitySet;
use rustc_hash::FxHashSet;
use unkern_ir::cfg::Cfg;
use unkern_ir::{CallGraph, Def, Function, Inst, Op, PointerWidths, Space, Type, Value};

use super::signature::{LaunchTerm, RegisterRole, RegisterSignature, RegisterValue};
use super::summary::returned;
use crate::recover::insts;

/// Types travel so many times up and down the calls.
const TYPING_ROUNDS: usize = 3;
const MAX_TERM_DEPTH: u32 = 8;

/// A function in the view of one work-item. A callee takes and returns all registers.
pub(super) struct Trial {
    pub body: Function,
    /// The register of each parameter.
    pub registers: Vec<usize>,
    /// How the other trials call it.
    pub signature: RegisterSignature,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Direction {
    Params,
    Results,
}

/// A register of one function.
type RegisterSlot = (usize, Direction, usize);

/// A value in one register, or in two.
type Words = (Value, Option<Value>);

pub(super) struct RegisterUsage<'a> {
    graph: &'a CallGraph,
    trials: &'a BTreeMap<usize, Trial>,
    cfgs: BTreeMap<usize, Cfg>,
    /// The calls of each function, with their callers.
    sites: Vec<Vec<(usize, Inst)>>,
    live: BTreeMap<RegisterSlot, Type>,
    /// The functions on whose spoiled registers or stack arguments something depends.
    pub suspects: Vec<usize>,
}

impl<'a> RegisterUsage<'a> {
    pub fn new(graph: &'a CallGraph, trials: &'a BTreeMap<usize, Trial>) -> Self {
        let cfgs = trials.iter().map(|(&at, trial)| (at, Cfg::new(&trial.body))).collect();
        let sites = vec![Vec::new(); graph.callees.len()];
        let mut this =
            Self { graph, trials, cfgs, sites, live: BTreeMap::new(), suspects: Vec::new() };
        let mut work = Vec::new();
        for (&at, Trial { body, .. }) in trials {
            for (_, inst) in body.placed() {
                let data = &body.insts[inst];
                if let Some(callee) = this.callee(at, inst) {
                    this.sites[callee].push((at, inst));
                    work.push((at, data.args[0]));
                } else if data.op.has_side_effects() {
                    work.extend(data.args.iter().map(|&arg| (at, arg)));
                }
            }
            let branches = body.blocks.values().filter(|data| data.exit.edges().len() > 1);
            work.extend(branches.map(|data| (at, data.exit.operands()[0])));
        }
        this.mark(work);
        this
    }

    fn callee(&self, at: usize, inst: Inst) -> Option<usize> {
        let body = &self.trials[&at].body;
        let (name, _) =
            body.direct_call(&body.insts[inst]).filter(|_| body.insts[inst].op == Op::CallIf)?;
        self.graph.indices.get(name).copied()
    }

    /// The register that a value arrives in.
    fn slot(&self, at: usize, value: Value) -> Option<RegisterSlot> {
        let Trial { body, registers, .. } = &self.trials[&at];
        match body.def(value) {
            Def::Parameter(block) if block == body.entry() => Some((
                at,
                Direction::Params,
                *registers.get(body.params().iter().position(|&it| it == value)?)?,
            )),
            Def::Result(inst, index) => {
                let callee = self.callee(at, inst)?;
                Some((
                    callee,
                    Direction::Results,
                    self.trials[&callee].signature.results[index as usize].0,
                ))
            }
            _ => None,
        }
    }

    /// What each call or return puts in a register, with the function that does so.
    fn sources(&self, (at, side, register): RegisterSlot) -> Vec<(usize, Value)> {
        let Trial { body, signature, .. } = &self.trials[&at];
        if side == Direction::Results {
            return returned(body, register).map(|value| (at, value)).collect();
        }
        let index = signature.params.iter().position(|piece| piece.0 == register);
        let argument = |&(caller, call): &(usize, Inst)| {
            Some((caller, self.trials[&caller].body.insts[call].args[2 + index?]))
        };
        self.sites[at].iter().filter_map(argument).collect()
    }

    /// What the edges pass to a block's parameter.
    fn incoming(&self, at: usize, value: Value) -> Vec<Value> {
        let body = &self.trials[&at].body;
        let Some(block) = body.block_of(value) else { return Vec::new() };
        let index = body.blocks[block].params.iter().position(|&it| it == value);
        self.cfgs[&at]
            .incoming(block)
            .iter()
            .filter_map(|edge| Some(edge.args(body)[index?]))
            .collect()
    }

    fn mark(&mut self, roots: Vec<(usize, Value)>) {
        let mut work = Vec::from_iter(roots.into_iter().map(|(at, value)| (at, value, false)));
        let mut seen = vec![[EntitySet::new(), EntitySet::new()]; self.sites.len()];
        // A 32-bit product is often the low word of a wide one, whose operands have junk above.
        while let Some((at, value, is_low_word)) = work.pop() {
            let body = &self.trials[&at].body;
            if !seen[at][usize::from(is_low_word)].insert(value) {
                continue;
            } else if let Some(slot) = self.slot(at, value) {
                if self.live.insert(slot, Type::I32).is_none() {
                    work.extend(self.sources(slot).into_iter().map(|(at, it)| (at, it, false)));
                }
            } else if let Some(data) = body.inst_of(value).map(|inst| &body.insts[inst]) {
                if let Op::Unknown { what } = data.op {
                    self.suspects.extend(self.graph.indices.get(body.symbol(what)));
                }
                let is_pair = data.op == Op::Join && body.ty(value) == Type::I64;
                let args = if is_low_word && is_pair { &data.args[..1] } else { &data.args };
                let stays_low = is_low_word && matches!(data.op, Op::Add | Op::Sub | Op::Mul)
                    || data.op == Op::Trunc && body.ty(value) == Type::I32;
                work.extend(args.iter().map(|&arg| (at, arg, stays_low)));
            }
            work.extend(self.incoming(at, value).into_iter().map(|arg| (at, arg, is_low_word)));
        }
    }

    /// Follows copies of a value back to the registers that bring it, and to the ops that make it.
    /// For an address, it also passes what is added on the way.
    fn trace(
        &self,
        at: usize,
        start: Words,
        is_address: bool,
    ) -> (BTreeSet<RegisterSlot>, Vec<Value>) {
        let body = &self.trials[&at].body;
        let (mut slots, mut made, mut seen, mut work) =
            (BTreeSet::new(), Vec::new(), FxHashSet::default(), vec![start]);
        while let Some((low, high)) = work.pop() {
            unkern_ir::work::spend(1);
            let upper = high.and_then(|high| body.producer(high));
            match (self.slot(at, low), body.producer(low), high) {
                _ if !seen.insert((low, high)) => {}
                // The low words of a sum's two terms may have changed places.
                (.., Some(high))
                    if is_address
                        && let Some((owner, side, register @ 1..)) = self.slot(at, high) =>
                {
                    slots.insert((owner, side, register - 1));
                }
                (Some(slot), _, None) => _ = slots.insert(slot),
                (Some(slot), _, Some(high)) => {
                    slots.extend(
                        (self.slot(at, high) == Some((slot.0, slot.1, slot.2 + 1))).then_some(slot),
                    );
                }
                (_, Some((Op::Join, &[low, high])), None) => work.push((low, Some(high))),
                (_, Some((Op::Trunc, &[whole])), _) if upper == Some((Op::High, &[whole])) => {
                    made.push(whole);
                    work.push((whole, None));
                }
                (_, Some((Op::Select, &[_, yes, no])), None) => {
                    work.extend([(yes, None), (no, None)])
                }
                (_, Some((Op::Select, &[_, yes, no])), _)
                    if let Some((Op::Select, sides)) = upper =>
                {
                    work.extend([(yes, Some(sides[1])), (no, Some(sides[2]))]);
                }
                (_, Some((Op::Add, &[a, b])), None) if is_address => {
                    work.extend([(a, None), (b, None)])
                }
                (_, Some((Op::Sub, &[a, _])), None) if is_address => work.push((a, None)),
                (_, Some(_), None) => made.push(low),
                (_, None, None) => {
                    work.extend(self.incoming(at, low).into_iter().map(|it| (it, None)))
                }
                (_, None, Some(high)) if body.block_of(low) == body.block_of(high) => {
                    let highs = self.incoming(at, high).into_iter().map(Some);
                    work.extend(self.incoming(at, low).into_iter().zip(highs));
                }
                _ => {}
            }
        }
        (slots, made)
    }

    /// Gives a live register a type, unless it has one that says more.
    fn suggest(&mut self, slot: RegisterSlot, ty: Type) {
        let weight = |ty: Type| (ty.bits(), ty.space().is_some(), ty.is_float());
        let fits = ty.bits() == 32 || self.live.contains_key(&(slot.0, slot.1, slot.2 + 1));
        let ty = if slot.1 == Direction::Results && ty.space().is_some() { ty.int() } else { ty };
        if let Some(known) =
            self.live.get_mut(&slot).filter(|known| fits && weight(**known) < weight(ty))
        {
            *known = ty;
        }
    }

    /// Notes that a function uses a value with this type. Of the terms of an address, the first is
    /// taken for its pointer.
    fn note_use(&mut self, at: usize, words: Words, ty: Type) {
        let count = if ty.space().is_some() { 1 } else { usize::MAX };
        let (slots, _) = self.trace(at, words, ty.space().is_some());
        slots.into_iter().take(count).for_each(|slot| self.suggest(slot, ty));
    }

    /// Each value of this width that is put in a register.
    fn passed(&self, slot: RegisterSlot, bits: u32) -> Vec<(usize, Words)> {
        let mut highs = self.sources((slot.0, slot.1, slot.2 + 1)).into_iter().map(|it| it.1);
        let words =
            |(at, low)| Some((at, (low, if bits == 64 { Some(highs.next()?) } else { None })));
        self.sources(slot).into_iter().filter_map(words).collect()
    }

    fn infer_types(&mut self, pointers: PointerWidths) {
        for (&at, Trial { body, .. }) in self.trials {
            for data in
                insts(body).filter(|it| matches!(it.op, Op::Bitcast | Op::IntToPtr | Op::Join))
            {
                let ty = body.ty(data.results[0]);
                let used = if data.op == Op::Join { data.results[0] } else { data.args[0] };
                match ty.space() {
                    Some(Space::Local | Space::Private) => self.note_use(at, (used, None), ty),
                    Some(_) => self.note_use(at, (used, None), pointers.pointer(Space::Global)),
                    None if [Type::F32, Type::I64, Type::F64].contains(&ty) => {
                        self.note_use(at, (used, None), ty)
                    }
                    None => {}
                }
            }
        }
        let order = self.graph.components.concat();
        for &at in (0..TYPING_ROUNDS).flat_map(|_| order.iter().chain(order.iter().rev())) {
            for slot in Vec::from_iter(self.slots_of(at).map(|it| it.0)) {
                for (source, words) in [self.passed(slot, 32), self.passed(slot, 64)].concat() {
                    let (body, bits) =
                        (&self.trials[&source].body, 32 << u32::from(words.1.is_some()));
                    let (slots, made) = self.trace(source, words, false);
                    let cast = |&value: &Value| {
                        body.ty(body.operands_of(Op::Bitcast, value).map_or(value, |it| it[0]))
                    };
                    let types = made
                        .iter()
                        .map(cast)
                        .chain(slots.iter().filter_map(|it| self.live.get(it).copied()));
                    let is_number =
                        |ty: &Type| ty.bits() == bits && !ty.is_vector() && ty.space().is_none();
                    Vec::from_iter(types.filter(is_number))
                        .into_iter()
                        .for_each(|ty| self.suggest(slot, ty));
                    if self.live[&slot].bits() == bits && self.live[&slot] != Type::I32 {
                        self.note_use(source, words, self.live[&slot]);
                    }
                }
            }
        }
        // Code reads both kinds of memory alike, so only what all callers pass shows a constant one.
        let constant = pointers.pointer(Space::Constant);
        for &at in order.iter().rev() {
            for (slot, ty) in Vec::from_iter(self.slots_of(at)) {
                let is_constant = |(caller, words): (usize, Words)| {
                    let (body, (slots, made)) =
                        (&self.trials[&caller].body, self.trace(caller, words, true));
                    let made = made
                        .iter()
                        .filter_map(|&it| Some(body.ty(body.operands_of(Op::PtrToInt, it)?[0])));
                    let types =
                        made.chain(slots.iter().filter_map(|it| self.live.get(it).copied()));
                    BTreeSet::from_iter(types.filter(|ty| ty.space().is_some()))
                        == [constant].into()
                };
                if ty.space() == Some(Space::Global)
                    && self.passed(slot, 64).into_iter().all(is_constant)
                {
                    self.live.insert(slot, constant);
                }
            }
        }
    }

    fn slots_of(&self, at: usize) -> impl Iterator<Item = (RegisterSlot, Type)> {
        self.live
            .range((at, Direction::Params, 0)..(at + 1, Direction::Params, 0))
            .map(|(&slot, &ty)| (slot, ty))
    }

    /// Takes out the parameters that all calls leave undefined, and those that the convention passes
    /// unasked or that give a generic pointer its space, if all calls give them one term.
    fn implicit_params(&mut self, roles: &[RegisterRole]) -> BTreeMap<RegisterSlot, LaunchTerm> {
        let mut terms: BTreeMap<RegisterSlot, LaunchTerm> = BTreeMap::new();
        for component in self.graph.components.iter().rev() {
            let slots = component.iter().flat_map(|&at| self.slots_of(at)).map(|it| it.0);
            let mut slots = Vec::from_iter(slots.filter(|slot| slot.1 == Direction::Params));
            let given = |terms: &BTreeMap<RegisterSlot, LaunchTerm>, slot: RegisterSlot| {
                let term = |(caller, value): (usize, Value)| {
                    let param = |value| terms.get(&self.slot(caller, value)?).cloned();
                    LaunchTerm::of(&self.trials[&caller].body, value, &param, MAX_TERM_DEPTH)
                };
                Vec::from_iter(self.sources(slot).into_iter().map(term))
            };
            // A recursion starts with the first term that is seen, and gives up those that do not hold.
            for &slot in component.iter().flat_map(|_| &slots) {
                let is_wanted = |term: &LaunchTerm| {
                    roles[slot.2] != RegisterRole::Vector
                        || matches!(
                            term,
                            LaunchTerm::Fixed(_, None) | LaunchTerm::Op(Op::Aperture { .. }, ..)
                        )
                };
                let first = given(&terms, slot).into_iter().flatten().find(is_wanted);
                terms.extend(first.map(|term| (slot, term)));
            }
            while let Some(index) = slots.iter().position(|&slot| {
                given(&terms, slot).iter().any(|it| it.is_none() || it.as_ref() != terms.get(&slot))
            }) {
                terms.remove(&slots.swap_remove(index));
            }
        }
        terms.keys().for_each(|slot| _ = self.live.remove(slot));
        terms
    }

    /// The signature of each callee that is called.
    pub fn signatures(
        mut self,
        roles: &[RegisterRole],
        pointers: PointerWidths,
    ) -> BTreeMap<usize, RegisterSignature> {
        let terms = self.implicit_params(roles);
        for (&(at, side, register), term) in &terms {
            if let LaunchTerm::Op(Op::Aperture { space }, ..) = *term {
                self.suggest((at, side, register - 1), pointers.pointer(space));
            }
        }
        self.infer_types(pointers);
        let signature = |(&at, trial): (&usize, &Trial)| {
            let pieces = |side| {
                let mut pieces: Vec<RegisterValue> = Vec::new();
                for ((_, _, register), ty) in self.slots_of(at).filter(|it| it.0.1 == side) {
                    if pieces
                        .last()
                        .is_none_or(|last| last.0 + last.1.bits() as usize / 32 <= register)
                    {
                        pieces.push((register, ty));
                    }
                }
                pieces
            };
            let own = terms.range((at, Direction::Params, 0)..(at, Direction::Results, 0));
            let signature = RegisterSignature {
                params: pieces(Direction::Params),
                results: pieces(Direction::Results),
                implicit: own.map(|(slot, term)| (slot.2, term.clone())).collect(),
                keeps: trial.signature.keeps.clone(),
                reaches_frame: false,
            };
            (at, signature)
        };
        self.trials.iter().filter(|it| !self.sites[*it.0].is_empty()).map(signature).collect()
    }
}
