//! Reads the `// launch:` and `// arg` comments of an OpenCL file, and the signature below them.

use std::path::Path;

use super::spec::first_word;
use super::{ArgumentSpec, LaunchError, Spec, parse_sizes};

/// A header describes this many launches, which take the alternatives in turn.
const TURNS: usize = 3;

/// Each line comment that stands alone, with its place.
fn comments(text: &str) -> impl Iterator<Item = (String, &str)> {
    let comment = |(line, number): (_, usize)| {
        Some((format!("line {number}"), str::trim(line).strip_prefix("//")?.trim()))
    };
    text.lines().zip(1..).filter_map(comment)
}

pub fn is_present(text: &str) -> bool {
    comments(text).any(|(_, comment)| comment.starts_with("launch:"))
}

fn is_word(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

pub fn parse(text: &str, directory: &Path) -> Result<Vec<Spec>, LaunchError> {
    (0..TURNS).map(|turn| parse_turn(text, directory, turn)).collect()
}

fn parse_turn(text: &str, directory: &Path, turn: usize) -> Result<Spec, LaunchError> {
    let chosen = |text| str::split(text, '|').cycle().nth(turn).unwrap_or(text);
    let source = without_comments(text);
    let mut spec = Spec { turn: turn as u32, ..Spec::default() };
    if let [only] = kernel_names(&source)[..] {
        spec.kernel = Some(only.to_owned());
    }
    for (place, comment) in comments(text) {
        let fail = |cause: String| LaunchError::at(&place, cause);
        if let Some(shape) = comment.strip_prefix("launch:") {
            if !spec.global.is_empty() {
                return Err(fail("there is a second `// launch:` line".to_owned()));
            }
            for (key, sizes) in shape.split(';').map(first_word).filter(|(key, _)| !key.is_empty())
            {
                let list = match key {
                    "global" => &mut spec.global,
                    "local" => &mut spec.local,
                    "offset" => &mut spec.offset,
                    _ => return Err(fail(format!("`{key}` is not global, local or offset"))),
                };
                *list = parse_sizes(chosen(sizes)).map_err(fail)?;
            }
            if spec.global.is_empty() {
                return Err(fail("the launch has no global size".to_owned()));
            }
        } else if let ("arg", rest) = first_word(comment)
            && let Some((names, words)) = rest.split_once(':')
            && names.split(',').all(|name| name.trim().chars().all(is_word))
        {
            for name in names.split(',') {
                spec.arguments.push(ArgumentSpec::parse(
                    &place,
                    Some(name.trim()),
                    chosen(words),
                    directory,
                )?);
            }
        }
    }
    if turn != TURNS - 1 {
        spec.offset.clear();
    }
    Ok(Spec { source, ..spec })
}

fn without_comments(mut text: &str) -> String {
    let mut code = String::new();
    while let Some((before, after)) = text.split_once('/') {
        code += before;
        let skip_to = |end| after[1..].split_once(end).map_or("", |(_, rest)| rest);
        let (kept, rest) = match after.chars().next() {
            Some('/') => ('\n', skip_to("\n")),
            Some('*') => (' ', skip_to("*/")),
            _ => ('/', after),
        };
        code.push(kept);
        text = rest;
    }
    code + text
}

/// The name of each kernel, and what follows its opening parenthesis.
fn signatures(source: &str) -> impl Iterator<Item = (&str, &str)> {
    let word_ends = |text: &'_ str, word: &'static str| -> Vec<usize> {
        let is_whole = |&(at, _): &(usize, &str)| {
            !text[..at].trim_end_matches('_').ends_with(char::is_alphanumeric)
                && !text[at + word.len()..].starts_with(is_word)
        };
        text.match_indices(word).filter(is_whole).map(|(at, _)| at + word.len()).collect()
    };
    word_ends(source, "kernel").into_iter().filter_map(move |start| {
        let head = source[start..].split(['{', ';']).next()?;
        let (before, _) = head.rsplit_once(')')?;
        let rest = &before[*word_ends(before, "void").first()?..];
        let (name, parameters) = rest.split_once('(')?;
        Some((name.trim(), parameters)).filter(|(name, _)| !name.starts_with("__attribute"))
    })
}

fn kernel_names(source: &str) -> Vec<&str> {
    signatures(source).map(|(name, _)| name).collect()
}

/// The name and the declaration of each of a kernel's parameters.
pub fn parameters<'a>(source: &'a str, kernel: &str) -> Vec<(&'a str, &'a str)> {
    let list = signatures(source).find(|(name, _)| *name == kernel).map_or("", |(_, list)| list);
    let named = |declaration: &'a str| {
        Some((declaration.rsplit(|it| !is_word(it)).find(|it| !it.is_empty())?, declaration))
    };
    list.split(',').filter_map(named).collect()
}
