//! Compares what two runs have printed. The order in which work-items print is open.

use super::Floats;

const TOLERANCE: f64 = 5e-5;
const SHOWN_CHARACTERS: usize = 100;

/// A line with its decimal fractions taken out, each with the size of its last digit.
struct Line<'a> {
    text: &'a str,
    words: String,
    numbers: Vec<(f64, f64)>,
}

/// The length, the value and the last digit's size of a fraction at the start of some text.
fn fraction(text: &str) -> Option<(usize, f64, f64)> {
    let digits = |from: usize| from + text[from..].bytes().take_while(u8::is_ascii_digit).count();
    let start = usize::from(text.starts_with('-'));
    let point = Some(digits(start)).filter(|&at| at > start && text[at..].starts_with('.'))?;
    let mut end = digits(point + 1);
    let mut scale = -((end - point - 1) as i32);
    if matches!(text.as_bytes()[end..], [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..]) {
        let last = digits(end + 2);
        (scale, end) = (scale.saturating_add(text[end + 1..last].parse().ok()?), last);
    }
    Some((end, text[..end].parse().ok()?, 10_f64.powi(scale)))
}

impl<'a> Line<'a> {
    fn new(text: &'a str, floats: Floats) -> Self {
        let (mut words, mut numbers, mut rest) = (String::new(), Vec::new(), text);
        while let Some(letter) = rest.chars().next() {
            let is_inside = words.ends_with(|last: char| last.is_ascii_digit());
            match (floats == Floats::Close && !is_inside).then(|| fraction(rest)).flatten() {
                Some((length, value, unit)) => {
                    // The layout of the number still counts.
                    words +=
                        &format!("\0{}", rest[..length].split_once('.').map_or(0, |it| it.1.len()));
                    words.push('\0');
                    numbers.push((value, unit));
                    rest = &rest[length..];
                }
                None => {
                    words.push(letter);
                    rest = &rest[letter.len_utf8()..];
                }
            }
        }
        // Which NaN an operation gives is left open.
        Self { text, words: words.replace("-nan", "nan").replace("-NAN", "NAN"), numbers }
    }

    fn is_like(&self, other: &Self) -> bool {
        let is_near = |(&(a, unit), &(b, _)): (&(f64, f64), &(f64, f64))| {
            (a - b).abs() <= 1.5 * unit + TOLERANCE * a.abs()
        };
        self.words == other.words && self.numbers.iter().zip(&other.numbers).all(is_near)
    }
}

fn lines(text: &str, floats: Floats) -> Vec<Line<'_>> {
    let mut lines: Vec<Line> = text.split_inclusive('\n').map(|it| Line::new(it, floats)).collect();
    lines.sort_by(|a, b| {
        a.words
            .cmp(&b.words)
            .then(a.numbers.partial_cmp(&b.numbers).unwrap_or(std::cmp::Ordering::Equal))
    });
    lines
}

/// Fails with the first difference between the binary's calls and the source's text.
pub fn compare(calls: &[String], actual: &str, floats: Floats) -> Result<(), String> {
    let expected = calls.concat();
    let sorted = |text: &str| {
        let mut bytes = text.as_bytes().to_vec();
        bytes.sort_unstable();
        bytes
    };
    // Calls that leave their line open may share it with any others.
    let shares_lines = calls.len() > 1 && calls.iter().any(|call| !call.ends_with('\n'));
    if expected == actual || shares_lines && sorted(&expected) == sorted(actual) {
        return Ok(());
    }
    let (ours, mut theirs) = (lines(&expected, floats), lines(actual, floats));
    // Numbers that are nearly equal may sort either way, so a line's match need not be the next.
    theirs.reverse();
    let mut missing = None;
    for line in &ours {
        let Some(at) = theirs.iter().rposition(|other| line.is_like(other)) else {
            missing = Some(line);
            break;
        };
        theirs.remove(at);
    }
    let shown = |line: Option<&Line>| match line {
        Some(line) => format!(
            "`{}`",
            line.text.trim_end_matches('\n').chars().take(SHOWN_CHARACTERS).collect::<String>()
        ),
        None => "nothing".to_owned(),
    };
    match (missing, theirs.last()) {
        (None, None) => Ok(()),
        (ours, theirs) => Err(format!(
            "the source prints {} where the binary prints {}",
            shown(theirs),
            shown(ours)
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn order_and_last_digits_are_open_and_nothing_else_is() {
        for (calls, actual, is_same) in [
            (&["a 1\n", "a 2\n"][..], "a 2\na 1\n", true),
            (&["1 ", "2 "], "2 1 ", true),
            (&["x=0.333333\n"], "x=0.333334\n", true),
            (&["-1.000001e+20 nan\n"], "-1.000004e+20 -nan\n", true),
            (&["x=0.333333\n"], "x=0.333433\n", false),
            (&["x=0.50\n"], "x=0.5\n", false),
            (&["a 100000\n"], "a 100001\n", false),
            (&["a 12\n"], "a 21\n", false),
            (&["a\n", "a\n"], "a\n", false),
            (&[], "a\n", false),
        ] {
            let calls: Vec<String> = calls.iter().map(|&it| it.to_owned()).collect();
            assert_eq!(compare(&calls, actual, Floats::Close).is_ok(), is_same, "{actual}");
        }
    }
}
