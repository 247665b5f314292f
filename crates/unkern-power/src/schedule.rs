//! When power fails.

use std::fmt;

/// Failures sort by their step, and then by their checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Failure {
    /// Power fails just after this step.
    pub after: u64,
    /// In dynamic mode, a checkpoint is taken just before this step.
    pub checkpoint_before: Option<u64>,
}

impl Failure {
    /// The steps that a run shares with one in which this failure does not happen.
    pub(crate) fn shared_steps(self) -> u64 {
        self.checkpoint_before.map_or(self.after, |step| step.saturating_sub(1))
    }

    /// Reads `S,...` or, in dynamic mode, `C:S,...`.
    pub fn parse_list(text: &str, is_dynamic: bool) -> Result<Vec<Self>, String> {
        let step = |text: &str| {
            text.trim()
                .parse()
                .ok()
                .filter(|&it: &u64| it > 0)
                .ok_or_else(|| format!("`{text}` is not a step; steps count from 1"))
        };
        let mut failures: Vec<Self> = Vec::new();
        for entry in text.split(',') {
            let failure = match (entry.split_once(':'), is_dynamic) {
                (None, false) => Self { after: step(entry)?, checkpoint_before: None },
                (Some((before, after)), true) => {
                    Self { after: step(after)?, checkpoint_before: Some(step(before)?) }
                }
                (None, true) => {
                    return Err(format!("`{entry}` needs the form C:S in dynamic mode"));
                }
                (Some(_), false) => {
                    return Err(format!("`{entry}` has the form C:S, which needs --dynamic"));
                }
            };
            let first = failure.checkpoint_before.unwrap_or(failure.after);
            if first > failure.after || failures.last().is_some_and(|last| last.after >= first) {
                return Err(format!("the steps must rise, and `{entry}` does not"));
            }
            failures.push(failure);
        }
        Ok(failures)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.checkpoint_before.iter().try_for_each(|step| write!(f, "{step}:"))?;
        write!(f, "{}", self.after)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Schedule {
    Never,
    /// These failures, in rising order, and no others.
    Given(Vec<Failure>),
    /// When the budget is spent, and where the program asks with `unkern_fail_if`.
    Natural,
}
