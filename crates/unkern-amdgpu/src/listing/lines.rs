//! Cuts a listing into statements, without their comments.

use crate::assemble::Dialect;
use crate::assemble::expression::is_symbol_letter;

pub struct Statement<'a> {
    /// From 1.
    pub line: usize,
    /// A label with its colon, a directive, an instruction, or an assignment.
    pub text: String,
    /// What a disassembler's comment says, if there is one.
    pub encoding: Option<Encoding>,
    /// The lines of a metadata directive, up to its end.
    pub block: Option<Vec<&'a str>>,
}

/// Where an instruction or data was in the binary, and the words that it had there.
#[derive(Clone)]
pub struct Encoding {
    pub address: u64,
    pub bytes: Vec<u8>,
}

/// `text` has only line feeds between its lines.
pub fn statements(text: &str, dialect: Dialect) -> impl Iterator<Item = Statement<'_>> {
    let mut lines = text.split('\n').zip(1..);
    let mut in_comment = false;
    let next_line = move || {
        let (raw, line) = lines.next()?;
        let (parts, encoding) = strip(raw, dialect, &mut in_comment);
        let mut statements = Vec::new();
        for part in &parts {
            let mut rest = part.trim();
            while let Some(length) = label_length(rest) {
                let text = rest[..length].to_owned();
                statements.push(Statement { line, text, encoding: None, block: None });
                rest = rest[length..].trim_start();
            }
            let block = matches!(rest, ".amdgpu_metadata" | ".amdgpu_pal_metadata").then(|| {
                let is_inside = |raw: &&str| !raw.trim_start().starts_with(".end_amdgpu_");
                lines.by_ref().map(|(raw, _)| raw).take_while(is_inside).collect()
            });
            if !rest.is_empty() {
                let (text, encoding) = (rest.to_owned(), encoding.clone());
                statements.push(Statement { line, text, encoding, block });
            }
        }
        Some(statements)
    };
    std::iter::from_fn(next_line).flatten()
}

/// The length of a label at the start, with its colon.
fn label_length(text: &str) -> Option<usize> {
    let name = match text.strip_prefix('"') {
        Some(quoted) => quoted.find('"')? + 2,
        None => text.find(|letter| !is_symbol_letter(letter))?,
    };
    (name > 0 && text[name..].starts_with(':')).then_some(name + 1)
}

/// The statements of a line, and the encoding in its comment.
fn strip(line: &str, dialect: Dialect, in_comment: &mut bool) -> (Vec<String>, Option<Encoding>) {
    let (mut parts, mut code, mut encoding) = (Vec::new(), String::new(), None);
    let mut rest = line;
    while !rest.is_empty() {
        if *in_comment {
            let Some((comment, after)) = rest.split_once("*/") else { break };
            encoding = encoding.or_else(|| read_encoding(comment));
            (rest, *in_comment) = (after, false);
            code.push(' ');
            continue;
        }
        let (plain, special) = rest.split_at(rest.find(['"', '/', ';', '#']).unwrap_or(rest.len()));
        // A blank from a web page or a word processor is a blank.
        code.extend(plain.chars().map(|it| if it.is_whitespace() { ' ' } else { it }));
        let length = match special.as_bytes() {
            [] => break,
            [b'"', ..] => string_length(special),
            [b'/', b'*', ..] => {
                (rest, *in_comment) = (&special[2..], true);
                continue;
            }
            [b'/', b'/', ..] => {
                encoding = encoding.or_else(|| read_encoding(&special[2..]));
                break;
            }
            [b';', ..] if dialect == Dialect::Clrx => {
                parts.push(std::mem::take(&mut code));
                rest = &special[1..];
                continue;
            }
            [b';', ..] => break,
            [b'#', ..] if dialect == Dialect::Clrx || code.trim_start().is_empty() => break,
            _ => 1,
        };
        code.push_str(&special[..length]);
        rest = &special[length..];
    }
    parts.push(code);
    (parts, encoding)
}

/// The length of the string at the start, with its quotes.
fn string_length(text: &str) -> usize {
    let mut is_escaped = true;
    let end = text.bytes().position(|byte| {
        let ends = byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        ends
    });
    end.map_or(text.len(), |end| end + 1)
}

/// Reads `000000001900: F4000003 FA000010`.
fn read_encoding(comment: &str) -> Option<Encoding> {
    let (address, words) = comment.split_once(':')?;
    let address = Some(address.trim()).filter(|digits| digits.len() == 12)?;
    let word = |word: &str| u32::from_str_radix(word, 16).ok().filter(|_| word.len() == 8);
    let bytes = words.split_whitespace().map_while(word).flat_map(u32::to_le_bytes).collect();
    Some(Encoding { address: u64::from_str_radix(address, 16).ok()?, bytes })
}

/// A directive's arguments: what stands between the commas outside strings and brackets.
pub fn arguments(text: &str) -> Vec<&str> {
    let (mut arguments, mut start, mut at, mut depth) = (Vec::new(), 0, 0, 0);
    while let Some(&byte) = text.as_bytes().get(at) {
        match byte {
            b'"' => at += string_length(&text[at..]) - 1,
            b'(' => depth += 1,
            b')' => depth -= 1,
            b',' if depth == 0 => {
                arguments.push(text[std::mem::replace(&mut start, at + 1)..at].trim())
            }
            _ => {}
        }
        at += 1;
    }
    arguments.extend((!text.trim().is_empty()).then(|| text[start..].trim()));
    arguments
}

/// A name, without the quotes that it may have.
pub fn unquoted(text: &str) -> &str {
    text.strip_prefix('"').and_then(|text| text.strip_suffix('"')).unwrap_or(text)
}

/// The bytes of a quoted string.
pub fn string_bytes(text: &str) -> Option<Vec<u8>> {
    let mut rest = text.strip_prefix('"')?.strip_suffix('"')?.as_bytes();
    let mut bytes = Vec::new();
    while let Some(&byte) = rest.split_off_first() {
        if byte != b'\\' {
            bytes.push(byte);
            continue;
        }
        let (radix, most) = if rest.first() == Some(&b'x') { (16, 2) } else { (8, 3) };
        rest = &rest[usize::from(radix == 16)..];
        let digits = rest.iter().take(most).map_while(|&digit| char::from(digit).to_digit(radix));
        let (count, value) =
            digits.fold((0, 0), |(count, all), digit| (count + 1, all * radix + digit));
        bytes.push(match rest.split_off(..count.max(1))? {
            _ if count > 0 => value as u8,
            b"a" => 7,
            b"b" => 8,
            b"t" => 9,
            b"n" => 10,
            b"v" => 11,
            b"f" => 12,
            b"r" => 13,
            other => other[0],
        });
    }
    Some(bytes)
}
