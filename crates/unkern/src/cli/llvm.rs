//! Reads and links files of LLVM IR, and shows a place in a text as rustc does.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use unkern::container::{Format, identify};
use unkern::llvm::{self, Program};

use super::failure::Failure;
use super::input::Input;

pub const BITCODE_HELP: &str =
    "turn it into text with `llvm-dis FILE.bc -o FILE.ll`, or compile with `clang -S -emit-llvm`";

impl Input {
    /// Whether the file is LLVM IR text.
    pub fn is_llvm(&self) -> bool {
        // A licence may stand ahead of the first line of IR.
        let head = || unkern::text::decode(&self.bytes[..self.bytes.len().min(1 << 16)]);
        unkern::text::is_text(&self.bytes) && llvm::is_llvm(&head())
    }

    /// The program that this file and those linked to it make, if they are LLVM IR.
    pub fn llvm(&self) -> Result<Option<Program>, Failure> {
        let inputs: Vec<&Input> = [self].into_iter().chain(&self.linked).collect();
        if let Some(other) = inputs.iter().find(|input| !input.is_llvm()) {
            let format = identify(&other.bytes);
            return match format {
                Format::LlvmBitcode => Err(other
                    .failure("this is LLVM bitcode, and unkern reads LLVM IR as text")
                    .with_help(BITCODE_HELP)),
                _ if inputs.len() == 1 => Ok(None),
                _ => Err(other.failure(format_args!(
                    "this is {format}, and only LLVM IR text can be linked"
                ))),
            };
        }
        let texts: Vec<_> = inputs.iter().map(|input| unkern::text::decode(&input.bytes)).collect();
        let read = llvm::read(&texts.iter().map(|text| &**text).collect::<Vec<_>>());
        read.map(Some).map_err(|error| {
            at_span(&inputs[error.file].name, &texts[error.file], error.span, &error.cause)
        })
    }
}

/// A fault at some bytes of a text, with their line.
pub fn at_span(name: &str, text: &str, span: Range<usize>, cause: &str) -> Failure {
    let first = text.floor_char_boundary(span.start);
    let start = text[..first].rfind(['\n', '\r']).map_or(0, |end| end + 1);
    let line = text[start..].split(['\n', '\r']).next().unwrap_or("");
    let number =
        1 + ['\n', '\r'].iter().map(|&end| text[..start].matches(end).count()).max().unwrap_or(0);
    // Each character stays one, so that the marks stay under their own.
    let shown = |part: &str| {
        part.chars()
            .map(|it| if it != '\t' && super::text::is_unsafe(it) { '?' } else { it })
            .collect::<String>()
    };
    let (before, rest) = line.split_at(first - start);
    let (marked, after) = rest.split_at(rest.floor_char_boundary(span.len()));
    let [before, marked, after] = [before, marked, after].map(shown);
    let marks = AnnotationKind::Primary.span(before.len()..before.len() + marked.len());
    let snippet =
        Snippet::source(format!("{before}{marked}{after}")).line_start(number).annotation(marks);
    let excerpt = Renderer::plain().render(&[Group::with_level(Level::ERROR).element(snippet)]);
    Failure::in_file(format_args!("{name}:{number}:{}", before.chars().count() + 1), cause)
        .with_details(excerpt + "\n")
}
