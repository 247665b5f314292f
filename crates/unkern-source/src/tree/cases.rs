//! Sees a `switch` in a chain of `else if`s.

use super::polish::breaks;
use super::{Expr, Statement, Test};

/// Fewer cases read better as `if`s.
const LEAST_CASES: usize = 3;

pub(super) struct Cases<'a> {
    pub subject: &'a Expr,
    pub tests: Vec<&'a Test>,
    /// The numbers of each arm, and its statements. The default has no numbers.
    pub arms: Vec<(Vec<&'a str>, &'a [Statement])>,
}

impl<'a> Cases<'a> {
    pub fn of(chain: &'a Statement) -> Option<Self> {
        let (mut subject, mut arms, mut rest) = (None, Vec::new(), std::slice::from_ref(chain));
        let (mut seen, mut tests): (Vec<&str>, _) = (Vec::new(), Vec::new());
        while let [Statement::If(test, yes, no)] = rest {
            let mut numbers = Vec::new();
            if !tests_for(&test.holds, &mut subject, &mut numbers)
                || numbers.iter().any(|number| seen.contains(number))
            {
                break;
            }
            seen.extend(&numbers);
            arms.push((numbers, &yes[..]));
            tests.push(test);
            rest = no;
        }
        // A `break` inside would leave the `switch` and not its loop.
        let fits = arms.len() >= LEAST_CASES && breaks(std::slice::from_ref(chain)) == 0;
        arms.extend((!rest.is_empty()).then_some((Vec::new(), rest)));
        Some(Self { subject: subject.filter(|_| fits)?, tests, arms })
    }
}

/// Whether a condition compares the subject with whole numbers, which it then adds.
fn tests_for<'a>(
    condition: &'a Expr,
    subject: &mut Option<&'a Expr>,
    numbers: &mut Vec<&'a str>,
) -> bool {
    match condition {
        Expr::Binary("||", sides) => sides.iter().all(|side| tests_for(side, subject, numbers)),
        Expr::Binary("==", sides) => {
            let Expr::Text(number) = &sides[1] else { return false };
            let is_new = number.parse::<i32>().is_ok() && !numbers.contains(&number.as_str());
            numbers.push(number);
            is_new && *subject.get_or_insert(&sides[0]) == &sides[0]
        }
        _ => false,
    }
}

/// The subject of a run of tests, and the numbers that it has been compared with.
#[derive(Default)]
pub(super) struct Numbers<'a>(Option<&'a Expr>, Vec<&'a str>);

impl<'a> Numbers<'a> {
    /// Whether a condition tests the subject for more numbers, which it then adds.
    pub fn admits(&mut self, condition: &'a Expr) -> bool {
        let (mut subject, count) = (self.0, self.1.len());
        let fits = tests_for(condition, &mut subject, &mut self.1);
        if fits {
            self.0 = subject
        } else {
            self.1.truncate(count)
        }
        fits
    }
}
