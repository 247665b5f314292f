//! Sees a `switch` in a chain of `else if`s.
//!
//! The two mean the same if each test compares one subject with numbers that no other test has, and
//! no arm has a `break` for a loop around it.

use rustc_hash::FxHashSet;

use super::{BinaryOp, Expr, INT, If, Literal, Statement};

/// Fewer cases read better as `if`s.
const LEAST_CASES: usize = 3;

pub struct Switch<'a> {
    pub subject: &'a Expr,
    /// The numbers of each arm that it takes. The rest of the chain is its default.
    pub cases: Vec<Vec<i32>>,
}

impl<'a> Switch<'a> {
    /// The one that starts at an arm of a chain.
    pub fn of(chain: &'a If, first: usize) -> Option<Self> {
        let mut seen = Cases::default();
        let arms = chain.arms.range(first..);
        (arms.len() >= LEAST_CASES).then_some(())?;
        let cases: Vec<Vec<i32>> = arms.map_while(|(test, _)| seen.admit(&test.holds)).collect();
        let mut statements = chain.bodies().skip(first).flatten();
        (cases.len() >= LEAST_CASES && statements.all(|it| it.count_jumps(&Statement::Break) == 0))
            .then_some(Self { subject: seen.subject?, cases })
    }
}

/// The subject of a run of tests, and the numbers that it has been compared with.
#[derive(Default)]
pub struct Cases<'a> {
    subject: Option<&'a Expr>,
    numbers: FxHashSet<i32>,
}

impl<'a> Cases<'a> {
    /// The numbers for which a condition tests the subject, if all are new. It then adds them.
    pub fn admit(&mut self, condition: &'a Expr) -> Option<Vec<i32>> {
        let (mut subject, mut numbers) = (self.subject, Vec::new());
        self.collect(condition, &mut subject, &mut numbers)?;
        self.subject = subject;
        self.numbers.extend(&numbers);
        Some(numbers)
    }

    fn collect(
        &self,
        condition: &'a Expr,
        subject: &mut Option<&'a Expr>,
        numbers: &mut Vec<i32>,
    ) -> Option<()> {
        match condition {
            Expr::Binary(BinaryOp::Or, sides) => {
                sides.iter().try_for_each(|side| self.collect(side, subject, numbers))
            }
            Expr::Binary(BinaryOp::Equal, sides) => {
                let number = case_number(&sides[1])?;
                let is_new = !self.numbers.contains(&number) && !numbers.contains(&number);
                (is_new && *subject.get_or_insert(&sides[0]) == &sides[0])
                    .then(|| numbers.push(number))
            }
            _ => None,
        }
    }
}

/// The value of a decimal `int`.
fn case_number(expr: &Expr) -> Option<i32> {
    match *expr {
        Expr::Literal(Literal::Integer {
            magnitude,
            is_negative,
            is_hexadecimal: false,
            ty: INT,
        }) => i32::try_from(magnitude).ok().map(|it| if is_negative { -it } else { it }),
        _ => None,
    }
}
