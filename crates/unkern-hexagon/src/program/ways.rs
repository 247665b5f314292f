//! Lifts the ways between the nodes of a function: branches, hardware loops and switches.

use std::collections::{BTreeMap, BTreeSet};

use unkern_ir::{Build, Edge, Emit, Exit, Op, Origin, Type};

use super::abi::{AT_ENTRY, Cells, after_call};
use super::flow::{Action, Body, Next, Node, Way};
use super::lift::State;
use super::resolve::unset;
use super::switch::{MAX_CASES, decided};
use crate::Packet;
use crate::register::{FP, SP, control};
use crate::semantics::code::Term;
use crate::semantics::{self, Cell, Host, Transfer};

/// For each node, the cells that hold something on some path to it, and those that do on every path.
fn defined_cells(body: &Body) -> Vec<(Cells, Cells)> {
    let mut defined = vec![(0, Cells::MAX); body.nodes.len()];
    defined[0] = (AT_ENTRY, AT_ENTRY);
    let mut work = BTreeSet::from([0]);
    while let Some(index) = work.pop_first() {
        let (node, (some, all)) = (&body.nodes[index], defined[index]);
        for way in &node.ways {
            let [some, all] = [some, all]
                .map(|it| it | node.writes)
                .map(|it| if way.callee().is_some() { after_call(it) } else { it });
            let next = if let Next::Inside(to) = way.to { Some(body.index_of(to)) } else { None };
            for to in next.into_iter().chain(body.cases(node, way)) {
                let merged = (defined[to].0 | some, defined[to].1 & all);
                work.extend((std::mem::replace(&mut defined[to], merged) != merged).then_some(to));
            }
        }
    }
    defined
}

impl<'c> State<'c> {
    pub fn nodes(&mut self) {
        let (code, body, defined) = (self.code, self.body, defined_cells(self.body));
        // A loop whose count is never zero can as well be tested at its top, as `for` is.
        let mut loops: BTreeMap<usize, Option<Cell>> = BTreeMap::new();
        for way in body.ways().filter(|_| !body.habits.reads_counter) {
            if let (Action::Repeat(number), Next::Inside(to)) = (way.action, way.to) {
                let (start, counter) = (body.index_of(to), loop_counter(number));
                let is_set = defined[start].1 >> counter.0 & 1 != 0;
                loops.entry(start).and_modify(|it| *it = None).or_insert(is_set.then_some(counter));
            }
        }
        self.loop_ends =
            loops.iter().filter(|it| it.1.is_some()).map(|it| (*it.0, code.add_block())).collect();
        for (index, (cells, _)) in defined.into_iter().enumerate() {
            code.enter(self.blocks[index]);
            self.defined = cells;
            if let Some(&Some(counter)) = loops.get(&index) {
                code.builder().origin = Origin::Address(body.nodes[index].start.into());
                let (turn, goes_on) = (code.add_block(), self.held(counter).ne(0));
                code.exit(Exit::Branch(
                    goes_on.value,
                    [turn, self.loop_ends[&index]].map(Edge::to),
                ));
                code.enter(turn);
            }
            self.node(index);
        }
    }

    /// A hardware loop runs once if its count is zero. With a count of one it can count down to zero.
    pub fn count_from_one(&mut self, packet: &Packet) {
        let setups =
            packet.instructions.iter().filter(|it| it.flow() == Some(crate::Flow::LoopSetup));
        for setup in setups.filter(|_| !self.body.habits.reads_counter) {
            let counter = loop_counter(u8::from(setup.opcode().syntax.starts_with("loop1")));
            let count = self.held(counter).binary(Op::Umax, 1);
            self.set(counter, count);
        }
    }

    /// Lifts the ways out of a node, whose last packet has these transfers.
    pub fn leave(&mut self, index: usize, packet: &Packet, transfers: &[Transfer<'c>]) {
        let (code, node) = (self.code, &self.body.nodes[index]);
        let written = (0..FP).map(Cell::general).filter(|it| node.writes >> it.0 & 1 != 0);
        let is_conditional = transfers.iter().any(|it| it.when.is_some());
        let mut written: Vec<_> =
            written.filter(|_| is_conditional).map(|it| (it, self.held(it))).collect();
        let mut transfers = transfers.iter();
        for way in &node.ways {
            if let Action::Repeat(number) = way.action {
                self.repeat(index, way, number, packet);
                continue;
            }
            let transfer = transfers.next();
            let (transfer, defined) = (transfer.copied(), self.defined);
            let Some(when) = transfer.and_then(|it| it.when) else {
                return self.take(index, node, way, transfer);
            };
            let otherwise = code.fork(when);
            self.decide(&mut written.clone(), when, true);
            self.take(index, node, way, transfer);
            code.enter(otherwise);
            self.defined = defined;
            self.decide(&mut written, when, false);
        }
    }

    /// Settles the conditional writes whose predicate a branch has just tested.
    fn decide(&mut self, written: &mut [(Cell, Term<'c>)], condition: Term<'c>, holds: bool) {
        for (cell, value) in written {
            let chosen =
                decided(&self.code.builder().function, value.value, condition.value, holds);
            if let Some(chosen) = chosen {
                // The write that is not made may leave nothing there.
                let is_unset = unset(&self.code.builder().function, chosen).is_some();
                *value =
                    self.code.make(|it| if is_unset { it.undefined(Type::I32) } else { chosen });
                self.set(*cell, *value);
            }
        }
    }

    /// Takes another turn of a hardware loop, and goes on where it has none left.
    fn repeat(&mut self, index: usize, way: &Way, number: u8, packet: &Packet) {
        let (code, node, counter) = (self.code, &self.body.nodes[index], loop_counter(number));
        if number == 0 {
            semantics::count_down_prologue(self, packet);
        }
        let mut tested_end = None;
        if let Next::Inside(to) = way.to {
            let start = self.held(Cell::control(control::SA0 + 2 * number));
            let note = self.note_value(start).0;
            self.lifted.notes.loops.push((note, to));
            tested_end = self.loop_ends.get(&self.body.index_of(to)).copied();
        }
        let count = self.read(counter).expect("it has every cell");
        let repeats =
            || if self.body.habits.reads_counter { count.above(1) } else { (count + -1).ne(0) };
        let after = tested_end.unwrap_or_else(|| code.fork(repeats()));
        self.set(counter, count + -1);
        self.take(index, node, way, None);
        code.enter(after);
        self.set(counter, if tested_end.is_some() { code.word(1) } else { count });
    }

    fn take(&mut self, index: usize, node: &Node, way: &Way, transfer: Option<Transfer<'c>>) {
        let code = self.code;
        match (way.action, transfer) {
            (Action::Leave, _) => {
                let frame = self.held(Cell::general(FP));
                self.set(Cell::general(SP), frame + 8);
            }
            (Action::Trap, Some(trap)) => self.trap(index, trap.target),
            (Action::Dispatch, Some(jump)) if !self.dispatch(node, jump) => return,
            _ => {}
        }
        if let Some(callee) = self.body.callee(node, way) {
            self.call(index, way, callee, transfer.map(|it| it.target));
        }
        match way.to {
            Next::Inside(to) => {
                code.exit(Exit::Jump(Edge::to(self.blocks[self.body.index_of(to)])))
            }
            Next::Return => self.give_results(),
            Next::Nowhere => self.stop(),
            Next::Lost(address) => {
                let place = self.scene.image.describe(address);
                self.gap(match way.action {
                    Action::Repeat(_) => {
                        format!("the loop that ends at {place} is set up elsewhere")
                    }
                    _ => format!("it goes to {place}, where there is no valid packet"),
                });
                self.stop();
            }
        }
    }

    fn stop(&self) {
        self.code.builder().trap();
        self.code.exit(Exit::Unreachable);
    }

    /// Branches to the cases of a jump. Says whether it may go elsewhere too.
    fn dispatch(&mut self, node: &Node, Transfer { target, when, .. }: Transfer<'c>) -> bool {
        let code = self.code;
        let (note, index) = self.note_value_if(target, when.unwrap_or(code.truth(true)));
        self.lifted.notes.jumps.push((node.last, note));
        let Some(switch) = self.body.switches.get(&node.last) else { return true };
        if switch.targets.len() >= MAX_CASES {
            self.gap(format!("a jump has {MAX_CASES} targets or more"));
        }
        let mut cases: BTreeMap<u32, Vec<u32>> = BTreeMap::new();
        for (number, &to) in (0..).zip(&switch.targets) {
            cases.entry(to).or_default().push(if switch.table.is_some() { number } else { to });
        }
        let mut cases: Vec<_> = cases.into_iter().collect();
        cases.sort_by_key(|it| it.1[0]);
        // The gaps between the cases of a table lead to its default.
        let usual =
            (0..cases.len()).max_by_key(|&it| cases[it].1.len()).filter(|_| switch.table.is_some());
        let usual = usual.map(|it| cases.remove(it).0);
        let subject = if switch.table.is_some() { index } else { target };
        for (to, numbers) in cases {
            let tests = numbers.into_iter().map(|it| subject.eq(i64::from(it)));
            let next = code.fork(tests.reduce(|a, b| a | b).expect("a case has a number"));
            code.exit(Exit::Jump(Edge::to(self.blocks[self.body.index_of(to)])));
            code.enter(next);
        }
        usual.inspect(|&to| code.exit(Exit::Jump(Edge::to(self.blocks[self.body.index_of(to)]))));
        usual.is_none()
    }
}

fn loop_counter(number: u8) -> Cell {
    Cell::control(control::LC0 + 2 * number)
}
