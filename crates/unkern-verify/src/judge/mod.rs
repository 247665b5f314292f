//! Turns the runs of other code for a kernel into a verdict.

mod compare;
mod elements;
mod printed;

pub use compare::{Agreement, Floats, Share};

use crate::case::{Case, Effects, Provenance};
use crate::watch::races::Race;
use crate::{Failure, Reference, Report, Route, Verdict};

/// How one launch came out.
pub enum Finding {
    Agrees(Vec<Agreement>),
    Differs(String),
    Doubt(String),
}

/// How other code was run.
#[derive(Clone, Copy)]
pub struct Terms {
    pub floats: Floats,
    /// The worst race that leaves its results the same as the binary's.
    pub harmless: Option<Race>,
}

impl Reference<'_> {
    pub(crate) fn finding(
        &self,
        case: &Case,
        run: Result<Effects, Failure>,
        terms: Terms,
    ) -> Finding {
        let compared = match run {
            Ok(actual) => case.compare(self.binary, &actual, terms.floats),
            Err(Failure::Misbehaved(how)) => Err(how),
            Err(failure) => return Finding::Doubt(failure.into_reason()),
        };
        let has_skewed_nan = || {
            case.statistics.has_computed_nan
                && case.areas.iter().any(|it| it.stored.has_skewed_floats)
        };
        match (compared, &case.printed.gap) {
            _ if case.is_unstable => {
                Finding::Doubt("the binary's results depend on the order of its waves".to_owned())
            }
            (_, Some(gap)) => Finding::Doubt(gap.clone()),
            (Ok(agreements), _) => Finding::Agrees(agreements),
            (Err(how), _) if case.race > terms.harmless => {
                Finding::Doubt(format!("work-items race for memory, which may be why {how}"))
            }
            (Err(how), _) if has_skewed_nan() => Finding::Doubt(format!(
                "floats at odd addresses are compared as bytes, so a NaN may be why {how}"
            )),
            (Err(how), _) => Finding::Differs(how),
        }
    }

    /// Takes a finding for each case, up to the first difference.
    pub(crate) fn verdict(&self, findings: impl Iterator<Item = Finding>, route: Route) -> Report {
        let (mut doubt, mut agreed) = (None, Vec::new());
        for ((case, finding), number) in self.cases.iter().zip(findings).zip(1..) {
            match finding {
                Finding::Agrees(agreements) => agreed.push((case, agreements)),
                Finding::Doubt(why) => _ = doubt.get_or_insert(format!("launch {number}: {why}")),
                Finding::Differs(how) => {
                    let report = self.report(
                        Verdict::Differs,
                        Some(route),
                        format!("launch {number}: {how}"),
                    );
                    return Report { witness: Some(case.inputs.clone()), ..report };
                }
            }
        }
        let doubt = doubt.or_else(|| mostly_left_out(&agreed)).or_else(|| self.idleness());
        let verdict = if doubt.is_some() { Verdict::Inconclusive } else { Verdict::Same };
        let elements = agreed.iter().flat_map(|it| &it.1).map(|it| it.elements).sum();
        Report { elements, ..self.report(verdict, Some(route), doubt) }
    }

    fn idleness(&self) -> Option<String> {
        let why = match self.cases.iter().any(Case::stores) {
            true => "neither side changes any buffer",
            false => "neither side stores anything",
        };
        (!self.cases.iter().any(Case::has_effect)).then(|| why.to_owned())
    }
}

/// Extreme inputs may make any result hang on rounding, so it is enough if the others do not.
fn mostly_left_out(agreed: &[(&Case, Vec<Agreement>)]) -> Option<String> {
    let ordinary = || agreed.iter().filter(|it| it.0.provenance != Provenance::Extreme);
    let areas = agreed.iter().map(|it| it.1.len()).min()?;
    let index = (0..areas).find(|&index| {
        let all: Share = agreed.iter().map(|it| it.1[index].bytes).sum();
        let plain: Share = ordinary().map(|it| it.1[index].bytes).sum();
        all.is_mostly_left_out() && (plain.stored == 0 || plain.is_mostly_left_out())
    })?;
    let Share { stored, left_out } = agreed.iter().map(|it| it.1[index].elements).sum();
    Some(format!(
        "{left_out} of the {stored} elements stored in {} are left out, as they depend on \
         unwritten memory or on rounding",
        agreed[0].0.areas[index].name
    ))
}
