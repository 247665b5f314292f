//! Runs each `filetests/PASS.ir`: one pass on small functions, with checks on the text, and the same
//! results on the interpreter before and after. CONTRIBUTING.md has the format.

use std::fs;
use std::path::Path;

use unkern_interp::wave::{Form, Program, Settings};
use unkern_interp::{Argument, Grid, Launch, Memory};
use unkern_ir::Module;
use unkern_passes::{Options, pass_names, run_pass};

const ARGUMENTS: [[u32; 2]; 6] = [[0, 0], [1, 7], [5, 3], [2, 5], [13, 0x8000_0001], [40, 1]];
const WORDS: u32 = 512;

struct Case<'a>(&'a str);

impl Case<'_> {
    fn setting(&self, name: &str) -> Option<&str> {
        self.0.lines().find_map(|line| Some(line.strip_prefix("; ")?.strip_prefix(name)?.trim()))
    }

    fn module(&self, arguments: &[&str]) -> Module {
        let code = self.0.lines().filter(|line| !line.starts_with(';'));
        let mut code: String = code.flat_map(|line| [line, "\n"]).collect();
        for (number, argument) in (1..).zip(arguments) {
            code = code.replace(&format!("${number}"), argument);
        }
        let (header, rest) = code.split_once("entry:\n").unwrap_or(("", &code));
        let (body, others) = rest.split_once("---\n").unwrap_or((rest, ""));
        let buffer = self.setting("buffers").unwrap_or("uint*");
        let number = if buffer.is_empty() { "" } else { "uint" };
        let settings = self.setting("module");
        let kernel = format!(
            r#"func "k" {{ {} kernel group 64 local 1024 private 64 {}
            param "out" "{buffer}" size 8 param "in" "{buffer}" size 8
            param "a" "{number}" size 4 param "b" "{number}" size 4
            {header}
            b0(%out: ptr<global>, %in: ptr<global>, %a: i32, %b: i32):
            %wide_id: i64 = query[local_id, 0]
            %id: i32 = trunc %wide_id
            %offset: i64 = shl %wide_id, 2_i32
            %own: ptr<global> = ptr_add %out, %offset
            %own_in: ptr<global> = ptr_add %in, %offset
            %x: i32 = load %own_in
            {body} }}
            {others}"#,
            if settings.is_some() { "" } else { "wave 64" },
            self.setting("kernel").unwrap_or(""),
        );
        let functions = if code.starts_with("func") { &code } else { &kernel };
        let text = format!("unkern-ir 1\nstage \"test\" {}\n{functions}", settings.unwrap_or(""));
        let mut module = unkern_ir::text::parse(&text).unwrap_or_else(|it| panic!("{it}\n{text}"));
        module.functions[0].compact();
        module
    }
}

fn results(module: &Module, form: Form) -> Vec<Vec<u8>> {
    let run = |numbers: [u32; 2]| {
        let mut memory = Memory::new(64);
        let word = |index: u32| (index.wrapping_mul(0x9e37_79b9) >> (index % 4 * 9)).to_le_bytes();
        let buffers = [("out", 0), ("in", 1)].map(|(name, factor)| {
            let bytes = (0..WORDS).flat_map(|index| word(index * factor)).collect();
            memory.add(name, bytes, 16, true).unwrap().to_le_bytes().to_vec()
        });
        let arguments = buffers.into_iter().chain(numbers.map(|it| it.to_le_bytes().to_vec()));
        let arguments = arguments.map(Argument::Bytes).collect();
        let launch = Launch { grid: Grid::line(64, 64), arguments };
        let outcome = Program::new(module, 0, form).run(&launch, &mut memory, &Settings::default());
        outcome.unwrap_or_else(|fault| panic!("{fault}\n{module}"));
        memory.objects()[..2].iter().flat_map(|object| object.bytes()).copied().collect()
    };
    ARGUMENTS.map(run).into()
}

/// One line, with ` / ` between the text's lines and `%` for each value.
fn without_numbers(text: &str) -> String {
    let line = Vec::from_iter(text.lines().map(str::trim)).join(" / ");
    Vec::from_iter(line.split('%').map(|it| it.trim_start_matches(char::is_numeric))).join("%")
}

/// Says whether the pass changed the text.
fn check(pass: &str, case: &Case, line: &str) -> bool {
    let (head, checks) = line.split_once("]: ").unwrap_or((line.trim_end_matches(']'), ""));
    let (verb, arguments) = head.split_once(" [").unwrap();
    let before = case.module(&Vec::from_iter(arguments.split(" | ")));
    let mut after = before.clone();
    assert!(run_pass(&mut after, pass, &Options::default()));
    unkern_ir::verify(&after).unwrap();
    let text = after.to_string();
    let has_changed = text != before.to_string();
    assert!(if verb == "stays" { !has_changed } else { !checks.is_empty() }, "{text}");
    let plain = without_numbers(&text);
    for check in checks.split("; ").filter(|it| !it.is_empty()) {
        let (count, wanted) = check.split_once(' ').unwrap();
        let found = plain.matches(wanted).count();
        let holds = match count {
            "has" => found > 0,
            "lacks" => found == 0,
            _ => found == count.parse().unwrap(),
        };
        assert!(holds, "`{check}` fails:\n{text}");
    }
    let forms = match case.setting("form") {
        Some("none") => return has_changed,
        Some("wave") => [Form::Wave; 2],
        Some("wave to thread") => [Form::Wave, Form::Thread],
        _ => [Form::Thread; 2],
    };
    assert!(results(&before, forms[0]) == results(&after, forms[1]), "results differ:\n{text}");
    has_changed
}

fn check_file(pass: &str, text: &str) {
    let mut changes = Vec::new();
    for case in text.split("\n\n").map(Case) {
        let lines = case.0.lines().filter_map(|line| line.strip_prefix("; "));
        for line in lines.filter(|it| it.starts_with("gives [") || it.starts_with("stays [")) {
            println!("{pass}: {line}");
            changes.push(check(pass, &case, line));
        }
    }
    assert!(changes.len() >= 2 && changes.contains(&true), "it needs a case and a near miss");
}

#[test]
fn each_pass_does_what_its_file_says() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("filetests");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), pass_names().len(), "a file for each pass");
    let only = std::env::var("PASS").ok();
    let fails = |pass: &&str| {
        let text = fs::read_to_string(folder.join(format!("{pass}.ir"))).unwrap();
        std::panic::catch_unwind(|| check_file(pass, &text)).is_err()
    };
    let chosen = pass_names().into_iter().filter(|&pass| only.as_ref().is_none_or(|it| it == pass));
    assert_eq!(Vec::from_iter(chosen.filter(fails)), [""; 0]);
}
