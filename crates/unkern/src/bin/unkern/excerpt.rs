//! Shows a place in a text as rustc does.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use unkern::text::is_unsafe;

use crate::terminal::has_colour;

/// The line with this number, and marks under some of its bytes.
pub fn render(line: &str, number: usize, marked: Range<usize>) -> String {
    // Each character stays one, so that the marks stay under their own.
    let shown = |part: &str| {
        part.chars()
            .map(|it| if it != '\t' && is_unsafe(it) { '?' } else { it })
            .collect::<String>()
    };
    let [before, marked, after] =
        [&line[..marked.start], &line[marked.clone()], &line[marked.end..]].map(shown);
    let marks = AnnotationKind::Primary.span(before.len()..before.len() + marked.len());
    let snippet =
        Snippet::source(format!("{before}{marked}{after}")).line_start(number).annotation(marks);
    let renderer =
        if has_colour(&std::io::stderr()) { Renderer::styled() } else { Renderer::plain() };
    renderer.render(&[Group::with_level(Level::ERROR).element(snippet)]) + "\n"
}
