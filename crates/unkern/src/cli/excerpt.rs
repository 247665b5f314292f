//! Shows a place in a text as rustc does.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use super::failure::Failure;
use super::terminal::has_colour;
use crate::text::{is_unsafe, position};

/// A fault at some bytes of a text, with their line.
pub fn at_span(name: &str, text: &str, span: Range<usize>, cause: &str) -> Failure {
    let (number, column) = position(text, span.start);
    let first = text.floor_char_boundary(span.start);
    let start = text[..first].rfind('\n').map_or(0, |end| end + 1);
    let line = text[start..].split('\n').next().unwrap_or("");
    // Each character stays one, so that the marks stay under their own.
    let shown = |part: &str| {
        part.chars()
            .map(|it| if it != '\t' && is_unsafe(it) { '?' } else { it })
            .collect::<String>()
    };
    let (before, rest) = line.split_at(first - start);
    let (marked, after) = rest.split_at(rest.floor_char_boundary(span.len()));
    let [before, marked, after] = [before, marked, after].map(shown);
    let marks = AnnotationKind::Primary.span(before.len()..before.len() + marked.len());
    let snippet =
        Snippet::source(format!("{before}{marked}{after}")).line_start(number).annotation(marks);
    let renderer =
        if has_colour(&std::io::stderr()) { Renderer::styled() } else { Renderer::plain() };
    let excerpt = renderer.render(&[Group::with_level(Level::ERROR).element(snippet)]);
    Failure::in_file(format_args!("{name}:{number}:{column}"), cause).with_details(excerpt + "\n")
}
