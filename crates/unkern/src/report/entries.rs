//! Gathers what the page shows of a unit.

use rustc_hash::FxHashSet;
use unkern_report::{self as report, Entry, Listing, Summary};

use super::{ReportOptions, Reported};
use crate::error::Result;
use crate::frontend::{LiftOptions, Scope};
use crate::text::Escaped;
use crate::{Error, Source, Unit, Verification};

/// Gives one entry for a kernel, and one for each function of a program.
pub fn describe(shown: &Unit, all_options: &ReportOptions) -> Result<(Vec<Entry>, Reported)> {
    let unit = &if shown.is_kernel() { shown.clone() } else { shown.with_scope(Scope::Program) };
    let options = &all_options.decompile;
    let verification = all_options.verify.clone().map(|checks| {
        unit.verify(&checks.exact(options.passes.exact))
            .unwrap_or_else(|it| Verification::failed(&it))
    });
    let source = unit.decompile(options)?;
    let lifted = unit.lifted(LiftOptions { marks: true, ..LiftOptions::default() })?;
    let machine_code = unit.frontend.machine_code().ok();
    // Without machine code, a second printing traces each statement to the ops that it came from.
    let (mut numbered, mut traced) = (None, None);
    if machine_code.is_none() {
        let numbered = numbered.insert(lifted.clone());
        report::number_ops(numbered);
        traced =
            Some(unit.print(|_| Ok(numbered.clone()), options, report::numbers_as_addresses)?);
    }
    let numbered = numbered.as_ref().unwrap_or(&lifted);
    let text = source.text();
    debug_assert!(
        traced.as_ref().is_none_or(|it| it.text().lines().count() == text.lines().count())
    );
    let lines = traced.as_ref().unwrap_or(&source).lines();
    let origins: Vec<(usize, &[u64])> = lines.map(|(line, origins)| (line - 1, origins)).collect();
    let finish = |mut summary: Summary, source: report::Source, listing: Listing| {
        verification.iter().for_each(|it| add_verdict(&mut summary, it));
        Entry::new(escaped(summary), &source, &listing)
    };
    let mut listings =
        machine_code.map(|it| it.listings(&shown.scope, &lifted)).unwrap_or_default();
    let entries = if unit.is_kernel() {
        let listing = listings.into_values().next();
        let listing =
            listing.unwrap_or_else(|| Listing::of_ir(&lifted.functions, &numbered.functions));
        let shown = report::Source { language: "OpenCL C", text: &text, origins };
        vec![finish(summary(unit, source.gaps()), shown, listing)]
    } else {
        let chosen = FxHashSet::from_iter(shown.functions());
        for (at, function) in lifted.functions.iter().enumerate() {
            let is_whole = matches!(shown.scope, Scope::Program);
            if is_whole || (machine_code.is_none() && chosen.contains(&*function.name)) {
                let of_ir =
                    || Listing::of_ir(&lifted.functions[at..=at], &numbered.functions[at..=at]);
                listings.entry(&function.name).or_insert_with(of_ir);
            }
        }
        let entry = |(summary, source): (Summary, _)| {
            let declarations = || summary.symbol.is_empty().then(Listing::default);
            let listing = listings.remove(&*summary.symbol).or_else(declarations)?;
            Some(finish(summary, source, listing))
        };
        program_parts(&source, &text, &origins).into_iter().filter_map(entry).collect()
    };
    let (gaps, verdict) = (source.gaps().to_vec(), verification.map(|it| it.verdict));
    Ok((entries, Reported { gaps, verdict, rule_counts: source.rule_counts }))
}

/// The entry of a unit that has no source.
pub fn failed(unit: &Unit, error: &Error) -> Entry {
    let notes: Vec<_> =
        [error.to_string()].into_iter().chain(error.help().map(Into::into)).collect();
    let summary = Summary { status: "failed", ..summary(unit, &notes) };
    Entry::new(escaped(summary), &report::Source::default(), &Listing::default())
}

fn status(gaps: &[String]) -> &'static str {
    if gaps.is_empty() { "complete" } else { "partial" }
}

fn summary(unit: &Unit, gaps: &[String]) -> Summary {
    let it = unit.resources();
    let bytes = |count: u64| format!("{count} B");
    let used = |count: Option<u32>| count.filter(|&count| count > 0).map(u64::from);
    let facts = [
        ("VGPRs", it.vgprs.map(|count| count.to_string())),
        ("SGPRs", it.sgprs.map(|count| count.to_string())),
        ("code", it.code_bytes.map(bytes)),
        ("AGPRs", used(it.agprs).map(|count| count.to_string())),
        ("local", used(it.local_bytes).map(bytes)),
        ("private", used(it.private_bytes).map(bytes)),
        ("lanes", it.wave_size.map(|count| count.to_string())),
        ("group", it.group_size.map(|[x, y, z]| format!("{x}×{y}×{z}"))),
        ("", Some(unit.arch().to_owned())),
        ("", unit.code_object().filter(|&it| it > 0).map(|it| format!("object {it}"))),
    ];
    Summary {
        name: unit.short_name(),
        signature: unit.signature(),
        symbol: unit.name().to_owned(),
        status: status(gaps),
        verdict: None,
        facts: facts.into_iter().filter_map(|(name, value)| Some((name, value?))).collect(),
        notes: gaps.to_vec(),
    }
}

fn add_verdict(summary: &mut Summary, verification: &Verification) {
    let &Verification { verdict, route, .. } = verification;
    summary.verdict = Some(verdict.to_string());
    summary.notes.extend(verification.detail.clone());
    if let Some(route) = route {
        summary.facts.push(("", format!("by {route}, {}", verification.extent())));
    }
}

/// The page shows text as text, but a mark that reorders it could still mislead.
fn escaped(mut summary: Summary) -> Summary {
    let Summary { name, signature, notes, facts, .. } = &mut summary;
    let values = facts.iter_mut().map(|fact| &mut fact.1);
    for text in [name, signature].into_iter().chain(notes).chain(values) {
        *text = Escaped(text).to_string();
    }
    summary
}

/// Each function of a program's text, and then what stands ahead of them.
fn program_parts<'a>(
    source: &Source,
    text: &'a str,
    origins: &[(usize, &'a [u64])],
) -> Vec<(Summary, report::Source<'a>)> {
    let ends = text.match_indices('\n').map(|(at, _)| at + 1);
    let starts: Vec<usize> = [0].into_iter().chain(ends).collect();
    let part = |symbol: &str, name: &str, lines: std::ops::Range<usize>, gaps: Vec<String>| {
        let text = &text[starts[lines.start]..starts[lines.end]];
        let [first, end] = [lines.start, lines.end].map(|it| origins.partition_point(|x| x.0 < it));
        let origins = origins[first..end].iter().map(|&(line, it)| (line - lines.start, it));
        let head = text.lines().filter(|line| !line.starts_with("//"));
        let head: Vec<&str> = head.take_while(|&line| line != "{").map(str::trim).collect();
        let summary = Summary {
            name: name.to_owned(),
            signature: if symbol.is_empty() { name.to_owned() } else { head.join(" ") },
            symbol: symbol.to_owned(),
            status: status(&gaps),
            verdict: None,
            facts: vec![("lines", lines.len().to_string())],
            notes: gaps,
        };
        (summary, report::Source { language: "C11", text, origins: origins.collect() })
    };
    let (mut gaps, mut parts) = (source.gaps().to_vec(), Vec::new());
    let functions = source.printed.functions();
    for (name, lines) in &functions {
        let prefix = format!("{name}: ");
        let own = gaps.extract_if(.., |gap| gap.starts_with(&prefix)).collect();
        parts.push(part(name, name, lines.clone(), own));
    }
    let end = functions.first().map_or(starts.len() - 1, |(_, lines)| lines.start);
    parts.push(part("", "(declarations)", 0..end, gaps));
    parts
}
