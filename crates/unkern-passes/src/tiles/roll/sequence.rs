//! Says a list of numbers as a function of the counters of a nest of loops.

/// One summand. `level` is the depth of the counter that it reads.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Term {
    /// `step * (counter / divisor % radix)`. The top digit needs no remainder.
    Digit { level: usize, divisor: usize, radix: Option<usize>, step: i128 },
    /// The entry at a counter, or with no `level` at the number of the iteration in the whole nest.
    Table { level: Option<usize>, entries: Vec<i128> },
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Sequence {
    pub first: i128,
    pub terms: Vec<Term>,
}

/// More digits of one counter read worse than a table.
const MAX_DIGITS: usize = 4;

impl Sequence {
    /// `counts` are the loops' numbers of iterations, from the outermost on.
    pub fn of(numbers: &[i128], counts: &[usize]) -> Self {
        let (mut terms, mut outer) = (Vec::new(), numbers.to_vec());
        for (level, &count) in counts.iter().enumerate().rev() {
            let own = Vec::from_iter(outer[..count].iter().map(|it| it - outer[0]));
            if !repeats(&outer, &own) {
                return Self::table(numbers.to_vec());
            }
            match digits(level, &own) {
                Some(digits) => terms.extend(digits),
                None if count == numbers.len() => return Self::table(numbers.to_vec()),
                None => terms.push(Term::Table { level: Some(level), entries: own }),
            }
            outer = outer.into_iter().step_by(count).collect();
        }
        terms.reverse();
        Self { first: numbers[0], terms }
    }

    pub fn table(entries: Vec<i128>) -> Self {
        Self { first: 0, terms: vec![Term::Table { level: None, entries }] }
    }

    pub fn table_entries(&self) -> usize {
        self.terms
            .iter()
            .map(|it| if let Term::Table { entries, .. } = it { entries.len() } else { 0 })
            .sum()
    }

    pub fn has_table(&self) -> bool {
        self.table_entries() > 0
    }

    /// Whether it has a table of numbers that look like indices.
    pub fn has_small_table(&self) -> bool {
        let is_small = |it: &i128| it.abs() < 1 << 16;
        self.terms
            .iter()
            .any(|it| matches!(it, Term::Table { entries, .. } if entries.iter().all(is_small)))
    }

    /// About how many operators it takes to write.
    pub fn cost(&self) -> i64 {
        let cost = |term: &Term| match term {
            Term::Digit { divisor, radix, .. } => {
                i64::from(*divisor > 1) + i64::from(radix.is_some())
            }
            Term::Table { entries, .. } => 6 + entries.len() as i64 / 2,
        };
        self.terms.iter().map(cost).sum()
    }
}

/// Whether each chunk of the numbers is its first plus these distances.
fn repeats(numbers: &[i128], distances: &[i128]) -> bool {
    let fits = |chunk: &[i128]| {
        chunk.iter().zip(distances).all(|(it, distance)| it - chunk[0] == *distance)
    };
    numbers.len().is_multiple_of(distances.len()) && numbers.chunks(distances.len()).all(fits)
}

/// The terms for numbers that start at zero, from the lowest digit on.
fn digits(level: usize, numbers: &[i128]) -> Option<Vec<Term>> {
    let (mut terms, mut rest, mut divisor) = (Vec::new(), numbers.to_vec(), 1);
    while let [_, step, ..] = rest[..] {
        let even = (0..).zip(&rest).take_while(|&(at, &it)| it == at * step).count();
        let radix = (2..=even).rev().find(|&it| repeats(&rest, &rest[..it]))?;
        let digit =
            Term::Digit { level, divisor, radix: (radix < rest.len()).then_some(radix), step };
        terms.extend((step != 0).then_some(digit));
        (rest, divisor) = (rest.into_iter().step_by(radix).collect(), divisor * radix);
    }
    (terms.len() <= MAX_DIGITS).then_some(terms)
}

#[cfg(test)]
mod tests {
    use unkern_ir::random::SplitMix64;

    use super::*;

    fn evaluate(sequence: &Sequence, counts: &[usize], iteration: usize) -> i128 {
        let counter = |level: usize| {
            iteration / counts[level + 1..].iter().product::<usize>() % counts[level]
        };
        let term = |term: &Term| match term {
            Term::Digit { level, divisor, radix, step } => {
                step * (counter(*level) / divisor % radix.unwrap_or(usize::MAX)) as i128
            }
            Term::Table { level, entries } => entries[level.map_or(iteration, counter)],
        };
        sequence.first + sequence.terms.iter().map(term).sum::<i128>()
    }

    #[test]
    fn a_tile_of_rows_needs_no_table() {
        let numbers = [5, 6, 7, 105, 106, 107];
        let digit = |divisor, radix, step| Term::Digit { level: 0, divisor, radix, step };
        assert_eq!(Sequence::of(&numbers, &[6]).terms, [digit(3, None, 100), digit(1, Some(3), 1)]);
        assert!(Sequence::of(&[5, 6, 7, 105, 106, 108], &[6]).has_table());
    }

    #[test]
    fn any_numbers_come_back() {
        let mut random = SplitMix64(1);
        for _ in 0..2000 {
            let counts = Vec::from_iter((0..1 + random.below(3)).map(|_| 1 + random.below(6)));
            let (radix, noise) = (1 + random.below(4), random.below(3) == 0);
            let [low, high] = [(); 2].map(|()| random.below(9) as i128 - 4);
            let number = |at: usize| {
                let junk = noise && random.below(8) == 0;
                (at % radix) as i128 * low + (at / radix) as i128 * high + i128::from(junk)
            };
            let numbers = Vec::from_iter((0..counts.iter().product()).map(number));
            let sequence = Sequence::of(&numbers, &counts);
            let again = (0..numbers.len()).map(|it| evaluate(&sequence, &counts, it));
            assert_eq!(Vec::from_iter(again), numbers, "{counts:?}");
        }
    }
}
