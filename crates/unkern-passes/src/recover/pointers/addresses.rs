//! Tells which words of a function are addresses, from how they are used.
//!
//! These are guesses, and serve only where memory is flat.

use cranelift_entity::{EntitySet, SecondaryMap};
use unkern_ir::{Function, Op, Space, Type, Value};

use super::Provenance;
use crate::analysis::copies::Copies;
use crate::recover::insts;

/// Chains of sums that are longer than this keep some of their casts.
const MAX_ROUNDS: usize = 8;
/// A word that is compared with a number below this is a number too.
const FIRST_ADDRESS: u128 = 4096;

pub(in crate::recover) struct Addresses {
    word: Type,
    copies: Copies,
    /// Both by the leaders of their copies.
    addresses: EntitySet<Value>,
    numbers: EntitySet<Value>,
}

impl Addresses {
    /// `known` are some more words that are addresses.
    pub fn of(function: &Function, word: Type, known: impl IntoIterator<Item = Value>) -> Self {
        let mut copies = Copies::of(function, |_| false);
        let is_step = |op, args: &[Value]| op == Op::Add && function.as_constant(args[1]).is_some();
        let (mut stepped, mut steps) = (EntitySet::new(), Vec::new());
        for data in insts(function).filter(|it| is_step(it.op, &it.args)) {
            if copies.leader(data.results[0]) == copies.leader(data.args[0]) {
                stepped.insert(data.args[0]);
            }
            steps.push(data);
        }
        for data in steps {
            copies.unite(function, data.results[0], data.args[0]);
        }
        let mut this =
            Self { word, copies, addresses: EntitySet::new(), numbers: EntitySet::new() };
        let (mut sums, mut used) = (Vec::new(), Vec::from_iter(known));
        for data in insts(function) {
            let numbers = match data.op {
                Op::PtrToInt => {
                    this.addresses.insert(this.copies.leader(data.results[0]));
                    continue;
                }
                Op::Trunc
                    if matches!(
                        function.producer(data.args[0]),
                        Some((Op::FunctionAddress { .. }, _))
                    ) =>
                {
                    this.addresses.insert(this.copies.leader(data.results[0]));
                    continue;
                }
                Op::Call => {
                    used.extend(function.operands_of(Op::Zext, data.args[0]).map(|it| it[0]));
                    continue;
                }
                Op::IntToPtr => {
                    used.push(data.args[0]);
                    continue;
                }
                Op::Add | Op::Sub if !is_step(data.op, &data.args) => {
                    sums.push((data.op, data.results[0], data.args[0], data.args[1]));
                    continue;
                }
                Op::Mul | Op::Shl | Op::Sdiv | Op::Srem | Op::Udiv | Op::Urem | Op::Ashr => {
                    [&data.args[..], &data.results]
                }
                Op::Slt | Op::Sitof | Op::Uitof | Op::Bitcast => [&data.args[..], &[]],
                Op::Ult
                    if data.args.iter().any(|&it| {
                        function.as_constant(it).is_some_and(|it| it < FIRST_ADDRESS)
                    }) =>
                {
                    [&data.args[..], &[]]
                }
                Op::And
                    if function
                        .as_constant(data.args[1])
                        .is_some_and(|it| it <= word.mask() >> 1) =>
                {
                    [&data.results[..], &[]]
                }
                Op::Zext | Op::Sext | Op::Lshr | Op::Xor | Op::Not | Op::Smax | Op::Smin => {
                    [&data.results[..], &[]]
                }
                _ => continue,
            };
            for &value in numbers.into_iter().flatten() {
                this.numbers.insert(this.copies.leader(value));
            }
        }
        // A counter starts from a constant.
        for edge in function.blocks.values().flat_map(|it| it.exit.edges()) {
            for (&param, &arg) in function.blocks[edge.target].params.iter().zip(&edge.args) {
                let is_stepped = stepped.contains(param);
                if function.as_constant(arg).is_some_and(|it| it != 0 || is_stepped) {
                    this.numbers.insert(this.copies.leader(param));
                }
            }
        }
        used.into_iter().for_each(|value| _ = this.mark(function, value));
        for guesses in [false, true] {
            for _ in 0..MAX_ROUNDS {
                let both_ways = sums.iter().chain(sums.iter().rev());
                if !both_ways
                    .fold(false, |changed, sum| this.spread(function, *sum, guesses) | changed)
                {
                    break;
                }
            }
        }
        this
    }

    pub fn has(&mut self, value: Value) -> bool {
        self.addresses.contains(self.copies.leader(value))
    }

    pub(super) fn provenance(mut self) -> SecondaryMap<Value, Provenance> {
        let mut all = SecondaryMap::new();
        for value in self.copies.values().filter(|&it| self.has(it)) {
            all[value] = Provenance::Pointer(Space::Generic);
        }
        all
    }

    fn may_be(&mut self, function: &Function, value: Value) -> bool {
        let is_computed = function.as_constant(value).is_none() && !function.is_undefined(value);
        is_computed
            && function.ty(value) == self.word
            && !self.numbers.contains(self.copies.leader(value))
    }

    fn mark(&mut self, function: &Function, value: Value) -> bool {
        self.may_be(function, value) && self.addresses.insert(self.copies.leader(value))
    }

    /// An address is another plus a number. If either term may be that other, the first is a guess.
    fn spread(
        &mut self,
        function: &Function,
        (op, sum, a, b): (Op, Value, Value, Value),
        guesses: bool,
    ) -> bool {
        match (self.has(a), self.has(b)) {
            (true, false) => self.mark(function, sum),
            (false, true) => op == Op::Add && self.mark(function, sum),
            (false, false) if self.has(sum) => {
                match (self.may_be(function, a), op == Op::Add && self.may_be(function, b)) {
                    (false, true) => self.mark(function, b),
                    (true, other) => (guesses || !other) && self.mark(function, a),
                    _ => false,
                }
            }
            _ => false,
        }
    }
}
