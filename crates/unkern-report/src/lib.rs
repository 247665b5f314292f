//! Writes source, assembly and control-flow graphs as one HTML page that needs no network.
//!
//! The page is `assets/` and data. Each function's data stands apart and is parsed only when it is
//! shown, so a long list opens as quickly as a short one. Text from the input is only ever data,
//! which the script puts into text nodes.

mod layout;
mod listing;

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::ZlibEncoder;
use rustc_hash::FxHashMap;
use serde::Serialize;

pub use listing::{Listing, Row, number_ops, numbers_as_addresses};

/// Shorter data stays readable in the file.
const PACKED_FROM_BYTES: usize = 16 << 10;

/// What the list says of a function.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Summary {
    pub name: String,
    /// With its parameters.
    pub signature: String,
    /// What a search also finds it by.
    pub symbol: String,
    /// `complete`, `partial` or `failed`.
    pub status: &'static str,
    pub verdict: Option<String>,
    /// Figures with their names, such as `VGPRs`. The list shows the first few.
    pub facts: Vec<(&'static str, String)>,
    /// Gaps, errors, and the reason for the verdict.
    pub notes: Vec<String>,
}

/// Source, and for some of its lines, counted from 0, the origins of their statements.
#[derive(Debug, Default)]
pub struct Source<'a> {
    pub language: &'static str,
    pub text: &'a str,
    pub origins: Vec<(usize, &'a [u64])>,
}

/// A function, ready to be written.
pub struct Entry {
    pub summary: Summary,
    /// The element that holds its panes.
    data: String,
}

#[derive(Serialize)]
struct Panes<'a> {
    language: &'a str,
    source: &'a str,
    /// Lines of the source, each with its rows.
    links: Vec<(usize, Vec<usize>)>,
    notation: &'a str,
    /// The place, the text and the block of each.
    rows: Vec<(&'a str, &'a str, Option<usize>)>,
    graph: Option<layout::Picture<'a>>,
}

impl Entry {
    pub fn new(summary: Summary, source: &Source, listing: &Listing) -> Self {
        let mut rows_of: FxHashMap<u64, Vec<usize>> = FxHashMap::default();
        for (index, row) in listing.rows.iter().enumerate() {
            row.origin.into_iter().for_each(|it| rows_of.entry(it).or_default().push(index));
        }
        let link = |&(line, origins): &(usize, &[u64])| {
            (line, origins.iter().filter_map(|it| rows_of.get(it)).flatten().copied().collect())
        };
        let json = to_json(&Panes {
            language: source.language,
            source: source.text,
            links: source.origins.iter().map(link).collect(),
            notation: listing.notation,
            rows: listing.rows.iter().map(|row| (&*row.place, &*row.text, row.block)).collect(),
            graph: layout::draw(&listing.blocks),
        });
        let (kind, data) = match json.len() < PACKED_FROM_BYTES {
            true => ("json", json),
            false => ("zlib", packed(&json).expect("a vector takes any bytes")),
        };
        let data = format!("<script class=\"panes\" type=\"application/{kind}\">{data}</script>\n");
        Self { summary, data }
    }
}

/// JSON in which nothing can end its element, or steer a terminal that shows the file.
fn to_json(value: &impl Serialize) -> String {
    let json = serde_json::to_string(value).expect("all keys are strings");
    let mut safe = String::with_capacity(json.len());
    for character in json.chars() {
        match character {
            '<' | '\u{7f}'.. => {
                let mut units = [0; 2];
                let units = character.encode_utf16(&mut units).iter();
                safe.extend(units.map(|unit| format!("\\u{unit:04x}")));
            }
            _ => safe.push(character),
        }
    }
    safe
}

fn packed(text: &str) -> io::Result<String> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::new(3));
    encoder.write_all(text.as_bytes())?;
    Ok(BASE64_STANDARD.encode(encoder.finish()?))
}

/// Writes the page for a file's functions.
pub fn write(out: &mut impl Write, title: &str, entries: &[&Entry]) -> io::Result<()> {
    let (head, body) = include_str!("../assets/page.html").split_once("</head>").expect("a head");
    write!(out, "{head}<style>\n{}</style>\n</head>{body}", include_str!("../assets/page.css"))?;
    let functions: Vec<&Summary> = entries.iter().map(|entry| &entry.summary).collect();
    let version = env!("CARGO_PKG_VERSION");
    let index = serde_json::json!({"title": title, "version": version, "functions": functions});
    writeln!(out, "<script id=\"index\" type=\"application/json\">{}</script>", to_json(&index))?;
    entries.iter().try_for_each(|entry| out.write_all(entry.data.as_bytes()))?;
    let scripts = [include_str!("../assets/panes.js"), include_str!("../assets/page.js")];
    writeln!(out, "<script type=\"module\">\n{}</script>\n</body>\n</html>", scripts.join("\n"))
}
