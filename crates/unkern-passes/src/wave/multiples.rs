//! Proves that a combined atomic applies one value once for each lane, where all lanes have that value.
//!
//! Each count of lanes is tried, with symbols for the data. The mask itself is a new symbol each
//! time, so whatever depends on more of it than its count compares unequal.

use rustc_hash::FxHashSet;
use unkern_ir::{AtomicOp, Bits, Op, Value};

use super::prefix_sums::is_identity;
use crate::analysis::algebra::{Algebra, Form};
use crate::analysis::symbolic::Symbolic;
use crate::analysis::uses::{Use, Uses};
use crate::edit::Editor;

pub(super) struct Multiples<'a> {
    editor: &'a Editor<'a>,
    symbolic: Symbolic<'a>,
    operation: AtomicOp,
    total: Value,
    /// The ballot of the active lanes, and how many of them are below this one.
    lanes: Value,
    rank: Value,
    /// The values that count the ballot's bits.
    counts: Vec<Value>,
    /// All that is computed from the ballot.
    of_wave: FxHashSet<Value>,
}

impl<'a> Multiples<'a> {
    pub fn new(
        editor: &'a Editor<'a>,
        uses: &Uses,
        operation: AtomicOp,
        total: Value,
        [lanes, rank]: [Value; 2],
    ) -> Self {
        let is_pure = |place| match place {
            Use::Operand(inst, _) => Some(editor.function.insts[inst].op.is_pure()),
            _ => Some(true),
        };
        let of_wave = uses.spread(editor.function, [lanes], is_pure).unwrap_or_default();
        let counts = of_wave
            .iter()
            .copied()
            .filter(|&it| editor.unary(Op::Popcount, it) == Some(lanes))
            .collect();
        let symbolic = Symbolic::new(editor, Algebra::default());
        Self { editor, symbolic, operation, total, lanes, rank, counts, of_wave }
    }

    fn wave_size(&self) -> u32 {
        self.editor.function.wave_size.unwrap_or(1)
    }

    /// A value, with `number` for each of the `given` ones.
    fn with(&mut self, value: Value, given: &[Value], number: u32) -> Form {
        self.symbolic.known.retain(|known, _| !self.of_wave.contains(known));
        let open = self
            .of_wave
            .iter()
            .copied()
            .filter(|&it| it == self.lanes || self.editor.merge_block(it).is_some());
        for source in open.collect::<Vec<_>>() {
            let unknown = self.symbolic.unknown(source);
            self.symbolic.known.insert(source, unknown);
        }
        self.symbolic.known.extend(given.iter().map(|&it| (it, Form::number(number))));
        self.symbolic.key(value)
    }

    /// The factor of a float product that no lane affects, if the other is each of the `numbers` in turn.
    fn float_factor(
        &mut self,
        product: Value,
        given: &[Value],
        mut numbers: std::ops::Range<u32>,
    ) -> Option<Value> {
        let node = self.editor.node(self.editor.unary(Op::Bitcast, product).unwrap_or(product))?;
        let (own, times) = node
            .both_ways()
            .into_iter()
            .find(|it| node.op == Op::Fmul && !self.of_wave.contains(&it.0))?;
        numbers
            .all(|number| {
                self.with(times, given, number) == Form::number(node.ty.rounded(number.into()))
            })
            .then_some(own)
    }

    fn float_item(&mut self) -> Option<Value> {
        self.float_factor(self.total, &self.counts.clone(), 1..self.wave_size() + 1)
    }

    /// Whether `value` is what so many lanes apply together, at least one.
    fn is_multiple(&self, value: &Form, bits: u32, one: &Form, lanes: u32) -> bool {
        let times = match self.operation {
            AtomicOp::Add | AtomicOp::Sub => lanes,
            AtomicOp::Xor => lanes % 2,
            _ => 1,
        };
        self.symbolic.algebra.are_congruent(value, &one.times(&times.into()), bits)
    }

    pub fn is_total(&mut self) -> bool {
        if self.operation == AtomicOp::Fadd {
            return self.float_item().is_some();
        }
        let (counts, bits) = (self.counts.clone(), self.editor.ty(self.total).bits());
        let one = self.with(self.total, &counts, 1);
        (1..=self.wave_size()).all(|count| {
            let total = self.with(self.total, &counts, count);
            self.is_multiple(&total, bits, &one, count)
        })
    }

    pub fn is_share(&mut self, share: Value) -> bool {
        if self.operation == AtomicOp::Fadd {
            let item = self.float_factor(share, &[self.rank], 0..self.wave_size());
            return item.is_some() && item == self.float_item();
        }
        let (one, ty) = (self.with(self.total, &self.counts.clone(), 1), self.editor.ty(share));
        let first = self.with(share, &[self.rank], 0);
        // A sum may have taken in other terms.
        let is_sum = matches!(self.operation, AtomicOp::Add | AtomicOp::Sub);
        let bits = first.as_number().and_then(|number| Bits::try_from(number).ok());
        (is_sum || bits.is_some_and(|bits| is_identity(self.operation, ty, bits)))
            && (1..self.wave_size()).all(|rank| {
                let share = self.with(share, &[self.rank], rank);
                let added = if is_sum { share - &first } else { share };
                self.is_multiple(&added, ty.bits(), &one, rank)
            })
    }
}
