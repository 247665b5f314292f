//! Gathers what the page shows of a unit.

use rustc_hash::FxHashMap;
use unkern_amdgpu::lift;
use unkern_ir as ir;
use unkern_report::{self as report, Entry, Listing, Summary};

use super::listings;
use crate::describe::signature;
use crate::error::Result;
use crate::text::Escaped;
use crate::unit::{Code, Hits};
use crate::{DecompileOptions, Error, Selection, Source, Unit, Verdict, Verification};

pub struct Described {
    /// One for a kernel, and one for each function of a program.
    pub entries: Vec<Entry>,
    pub gaps: Vec<String>,
    pub verdict: Option<Verdict>,
    pub hits: Hits,
}

pub fn describe(
    unit: &Unit,
    options: &DecompileOptions,
    selection: &Selection,
    verification: Option<Verification>,
) -> Result<Described> {
    let source = unit.decompile(options)?;
    let lifted = unit.lift(lift::Options { marks: true, is_strict: false })?;
    // Without machine code, a second printing traces each statement to the ops that it came from.
    let (mut numbered, mut traced) = (None, None);
    if matches!(unit.code, Code::IrKernel(..) | Code::IrProgram(_)) {
        let numbered = numbered.insert(lifted.clone());
        report::number_ops(numbered);
        traced =
            Some(unit.print(|| Ok(numbered.clone()), options, report::numbers_as_addresses)?);
    }
    let numbered = numbered.as_ref().unwrap_or(&lifted);
    let text = source.text();
    debug_assert!(
        traced.as_ref().is_none_or(|it| it.text().lines().count() == text.lines().count())
    );
    let lines = traced.as_ref().unwrap_or(&source).lines();
    let origins: Vec<(usize, &[u64])> = lines.map(|(line, origins)| (line - 1, origins)).collect();
    let finish = |mut summary: Summary, source: report::Source, listing: Listing| {
        verification.iter().for_each(|it| add_verdict(&mut summary, it, unit));
        Entry::new(escaped(summary), &source, &listing)
    };
    let entries = if unit.is_kernel() {
        let listing = match unit.gpu() {
            Some((module, kernel)) => listings::gpu(module, kernel, &lifted),
            None => Listing::of_ir(&lifted.functions, &numbered.functions),
        };
        let shown = report::Source { language: "OpenCL C", text: &text, origins };
        vec![finish(summary(unit, source.gaps()), shown, listing)]
    } else {
        let mut parts = program_parts(&source, &text, &origins);
        parts.retain(|(it, _)| selection.admits(&it.symbol) || it.symbol.is_empty());
        let mut found = program_listings(unit, &lifted, numbered, selection)?;
        let entry = |(summary, source): (Summary, _)| {
            let listing = found.remove(&*summary.symbol).unwrap_or_default();
            finish(summary, source, listing)
        };
        parts.into_iter().map(entry).collect()
    };
    let (gaps, verdict) = (source.gaps().to_vec(), verification.map(|it| it.verdict));
    Ok(Described { entries, gaps, verdict, hits: source.hits })
}

/// For each selected function its machine code, or else its IR.
fn program_listings<'a>(
    unit: &Unit,
    lifted: &'a ir::Module,
    numbered: &ir::Module,
    selection: &Selection,
) -> Result<FxHashMap<&'a str, Listing>> {
    let machine = if let Code::Hexagon(machine) = &unit.code { Some(machine) } else { None };
    let all = machine.map(|machine| machine.functions()).transpose()?.unwrap_or_default();
    let (mut found, mut names, mut routines) = (FxHashMap::default(), Vec::new(), Vec::new());
    let functions = lifted.functions.iter().enumerate();
    for (at, function) in functions.filter(|(_, function)| selection.admits(&function.name)) {
        if let Some(routine) = listings::routine_of(all, function) {
            names.push(&*function.name);
            routines.push(routine);
        } else {
            let listing = Listing::of_ir(&lifted.functions[at..=at], &numbered.functions[at..=at]);
            found.insert(&*function.name, listing);
        }
    }
    let packets = machine.into_iter().flat_map(|machine| listings::hexagon(machine, &routines));
    found.extend(names.into_iter().zip(packets));
    Ok(found)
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
        signature: signature(&unit.short_name(), unit.parameters().as_deref()),
        symbol: unit.name().to_owned(),
        status: status(gaps),
        verdict: None,
        facts: facts.into_iter().filter_map(|(name, value)| Some((name, value?))).collect(),
        notes: gaps.to_vec(),
    }
}

fn add_verdict(summary: &mut Summary, verification: &Verification, unit: &Unit) {
    let &Verification { verdict, route, .. } = verification;
    summary.verdict = Some(verdict.to_string());
    summary.notes.extend(verification.detail.clone());
    if let Some(route) = route {
        summary.facts.push(("", format!("by {route}, {}", verification.extent(unit))));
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
