//! Finds the first stage of the passes that changes what a kernel does.

use unkern_ir::{Keyword, Module};
use unkern_passes::{self as passes, Options, Stage};

use super::judge::Floats;
use super::{Reference, Report, Route, Verdict, kernel_index};

pub struct Change {
    pub stage: Stage,
    /// Its verdict is `Differs` or `Inconclusive`.
    pub report: Report,
}

/// Takes `module` through each stage with `advance`, and runs the kernel after each.
pub fn first_change(
    mut module: Module,
    name: &str,
    reference: &Reference,
    mut advance: impl FnMut(&mut Module, Stage),
) -> Option<Change> {
    let done = Stage::from_name(&module.stage);
    Stage::ALL.iter().filter(|&&stage| Some(stage) > done).find_map(|&stage| {
        advance(&mut module, stage);
        let broken = |how: String| reference.report(Verdict::Differs, Some(Route::Ir), how);
        let report = match (unkern_ir::verify(&module), kernel_index(&module, name)) {
            (Err(error), _) => broken(format!("the IR is malformed: {error}")),
            (_, None) => broken("the kernel is gone".to_owned()),
            (_, Some(entry)) => reference.judge_ir(&module, entry, Floats::Exact),
        };
        (report.verdict != Verdict::Same).then_some(Change { stage, report })
    })
}

pub(super) fn report(
    binary: &Module,
    name: &str,
    reference: &Reference,
    options: &Options,
) -> Report {
    let options = Options { exact: true, ..options.clone() };
    if Stage::from_name(&binary.stage).is_none_or(|stage| stage == Stage::LAST) {
        return reference.report(
            Verdict::Inconclusive,
            None,
            format!("no pass follows the stage `{}`", binary.stage),
        );
    }
    let advance = |module: &mut Module, stage| drop(passes::run(module, stage, &options));
    match first_change(binary.clone(), name, reference, advance) {
        None => reference.report(Verdict::Same, Some(Route::Ir), None),
        Some(Change { stage, report }) => Report {
            detail: report
                .detail
                .as_ref()
                .map(|how| format!("after the `{}` pass: {how}", stage.name())),
            ..report
        },
    }
}
