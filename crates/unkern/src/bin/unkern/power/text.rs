//! The report for people, with the source lines of each finding.

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use unkern::power::{Access, Report, effect};

use super::Context;
use unkern::text::{Escaped, counted};

/// No source file is larger, and a device is no source file.
const MAX_SOURCE_BYTES: u64 = 16 << 20;
const MAX_LINE_CHARS: usize = 160;

/// The lines of a file that debug info names. It may have moved, together with the IR.
fn source_lines(file: &str, context: &Context) -> Vec<String> {
    let (compiled_in, beside) = (
        context.directories.get(file).map(PathBuf::from),
        context.input.path.parent().map(Path::to_owned),
    );
    let is_source = |path: &PathBuf| {
        path.metadata().is_ok_and(|it| it.is_file() && (1..=MAX_SOURCE_BYTES).contains(&it.len()))
    };
    let path = [compiled_in, beside, Some(PathBuf::new())]
        .into_iter()
        .flatten()
        .map(|folder| folder.join(file))
        .find(is_source);
    let bytes = path.and_then(|path| std::fs::read(path).ok()).unwrap_or_default();
    let text = unkern::text::decode(&bytes).unwrap_or_default();
    text.split('\n')
        .map(|line| line.trim().replace('\t', " ").chars().take(MAX_LINE_CHARS).collect())
        .collect()
}

pub(super) fn write(out: &mut impl Write, report: &Report, context: &Context) -> io::Result<()> {
    let mut sources: HashMap<&str, Vec<String>> = HashMap::new();
    for finding in &report.findings {
        writeln!(
            out,
            "{}: {}\n  {}",
            finding.kind.name(),
            Escaped(&finding.object),
            finding.kind.hazard()
        )?;
        for same in finding
            .accesses
            .chunk_by(|a, b| (&a.file, a.line, &a.function) == (&b.file, b.line, &b.function))
        {
            let Access { file, line, function, .. } = &same[0];
            let ops = same.iter().map(|access| access.op).collect::<Vec<_>>().join(", ");
            let place =
                if *line == 0 { String::new() } else { format!(" at {}:{line}", Escaped(file)) };
            writeln!(out, "  {ops} in {}{place}", Escaped(function))?;
            let lines = sources.entry(file).or_insert_with(|| source_lines(file, context));
            if let Some(text) = line
                .checked_sub(1)
                .and_then(|index| lines.get(index as usize))
                .filter(|text| !text.is_empty())
            {
                writeln!(out, "  {line:>6} | {}", Escaped(text))?;
            }
        }
        writeln!(out, "  effect: {}", Escaped(&effect(finding)))?;
        context
            .replay_command(finding)
            .iter()
            .try_for_each(|command| writeln!(out, "  replay: {}", Escaped(command)))?;
        writeln!(out, "  fix: {}\n", finding.kind.remedy())?;
    }
    let window = report
        .longest_window
        .map_or(String::new(), |steps| format!("; the longest window takes {steps}"));
    let findings = if report.findings.is_empty() {
        "no findings".to_owned()
    } else {
        counted(report.findings.len(), "finding")
    };
    let gaps = match report.gaps.len() {
        0 => String::new(),
        count => format!(", with {} in the analysis", counted(count, "gap")),
    };
    writeln!(
        out,
        "{findings} in {}{}{gaps}{window}",
        if report.complete { "" } else { "the first " },
        counted(report.steps as usize, "step")
    )
}
