//! `v_bitop3`, as the short formula that a truth table stands for.

use unkern_ir::{Build, Type, Value};

use super::lifter::Lifter;
use super::operands::number;
use crate::{Field, Instruction};

/// The truth table of each source by itself.
const SOURCES: [u8; 3] = [0xf0, 0xcc, 0xaa];

/// The tables that remain where one source is clear, and where it is set.
fn cofactors(table: u8, source: usize) -> [u8; 2] {
    let (clear, set, step) = (table & !SOURCES[source], table & SOURCES[source], 4 >> source);
    [clear | clear << step, set | set >> step]
}

/// How many sources a table depends on.
fn arity(table: u8) -> usize {
    (0..3).filter(|&source| cofactors(table, source)[0] != table).count()
}

impl Lifter<'_> {
    /// With two sources, the third is zero.
    pub fn by_truth_table(
        &mut self,
        instruction: &Instruction,
        count: usize,
        ty: Type,
    ) -> Option<Value> {
        let table = number(instruction, Field::Bitop3) as u8;
        let [a, b] = self.sources(instruction, ty)?;
        Some(match count {
            2 => self.formula(cofactors(table, 2)[0], [a, b, b]),
            _ => self.source(instruction, 2, ty).map(|c| self.formula(table, [a, b, c]))?,
        })
    }

    /// Takes out the source that leaves least, and goes on with the rest.
    fn formula(&mut self, table: u8, sources: [Value; 3]) -> Value {
        let cost = |&source: &usize| {
            let [clear, set] = cofactors(table, source);
            let is_peeled = clear == !set || arity(clear) == 0 || arity(set) == 0;
            if is_peeled { 0 } else { arity(clear) + arity(set) }
        };
        let counted = (0..3).filter(|&source| cofactors(table, source)[0] != table);
        let Some(source) = counted.min_by_key(cost) else {
            return self.like(sources[0], (table as i8).into());
        };
        let own = sources[source];
        type Binary<'a> = fn(&mut Lifter<'a>, Value, Value) -> Value;
        let (join, is_inverted, rest): (Binary, _, _) = match cofactors(table, source) {
            [0, 0xff] => return own,
            [0xff, 0] => return self.not(own),
            [0, rest] => (Self::and, false, rest),
            [rest, 0] => (Self::and, true, rest),
            [rest, 0xff] => (Self::or, false, rest),
            [0xff, rest] => (Self::or, true, rest),
            [rest, set] if rest == !set => (Self::xor, false, rest),
            [clear, set] => {
                let chosen = self.formula(set & SOURCES[source], sources);
                // What holds either way needs no test of this source.
                let rest = if clear & !set == 0 { clear } else { clear & !SOURCES[source] };
                let rest = self.formula(rest, sources);
                return self.or(chosen, rest);
            }
        };
        let (own, rest) =
            (if is_inverted { self.not(own) } else { own }, self.formula(rest, sources));
        join(self, own, rest)
    }
}
