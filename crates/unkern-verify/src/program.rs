//! Checks a program: its source is built and run on the host, and must write the same output and end
//! with the same status as the interpreter's run of the input.

use std::time::Duration;

use unkern_ir::{Function, Global, Linkage, Module, Space};
use unkern_passes::{self as passes, Stage};
use unkern_source::{c_identifier, print_program};

use crate::native::host::{Ran, build_and_run};
use crate::{Options, Report, Route, Share, Verdict};

/// The source may take this long, and a second for so many of the interpreter's steps.
const LEAST_TIME: Duration = Duration::from_secs(10);
const STEPS_PER_SECOND: u64 = 2_000_000;
/// Functions whose results C leaves to the library, so that the host's may be others than the interpreter's.
const OPEN_FUNCTIONS: [&str; 2] = ["qsort", "rand"];

/// What the input has done.
pub struct Expected {
    pub stdout: Vec<u8>,
    pub status: u8,
    pub steps: u64,
    /// Why the run may not have been faithful.
    pub gaps: Vec<String>,
}

/// A run of the input, and the way to start its source alike.
pub struct Trial {
    /// The function of the module at which the run began.
    pub entry: Option<String>,
    pub expected: Expected,
    /// The share of the functions that it entered.
    pub coverage: f64,
    pub caller: Caller,
}

pub type Caller = Box<dyn Fn(Callee) -> Call>;

/// The entry as the source has it.
#[derive(Clone, Copy)]
pub struct Callee<'a> {
    /// After the passes, which settle its types.
    pub function: &'a Function,
    pub name: &'a str,
    /// Another's source has its own types.
    pub is_decompiled: bool,
}

pub struct Call {
    /// C that calls the entry, and returns the exit status.
    pub statements: String,
    /// The bytes that each of its calls of `drive_show(address, count)` must show.
    pub shown: Vec<Vec<u8>>,
}

/// Calls the entry as `main` is called.
pub fn call_main(words: &[&[u8]]) -> Caller {
    let array = |word: &&[u8]| {
        format!("(char[]){{{}0}}, ", word.iter().map(|it| format!("{it}, ")).collect::<String>())
    };
    let (count, words) = (words.len(), words.iter().map(array).collect::<String>());
    Box::new(move |Callee { name, .. }| Call {
        statements: format!(
            "return ((int (*)(int, char **, char **)){name})({count}, (char *[]){{{words}0}}, (char *[]){{0}});"
        ),
        shown: Vec::new(),
    })
}

pub(crate) fn verify(mut module: Module, trial: Trial, options: &Options) -> Report {
    let Trial { entry, mut expected, coverage, caller } = trial;
    let report = |verdict, route, detail| {
        let (elements, witness) = (Share::default(), None);
        Report { verdict, route, coverage, launches: 1, elements, detail, witness }
    };
    let not_run = |detail: String| report(Verdict::Inconclusive, None, Some(detail));
    if let Err(error) = passes::run(&mut module, Stage::LAST, &options.passes) {
        return not_run(error.to_string());
    }
    let Some(function) = entry.and_then(|name| module.function(&name)) else {
        return not_run("the function is not in the source".to_owned());
    };
    if let Some(cause) = expected.gaps.first() {
        return not_run(cause.clone());
    }
    let (printed, own) = (print_program(&module), options.source.as_ref());
    let (text, name) = match own {
        Some(own) => (own.text.clone(), function.name.clone()),
        None => (printed.text(), c_identifier(&module, &function.name)),
    };
    let Call { statements, shown } =
        caller(Callee { function, name: &name, is_decompiled: own.is_none() });
    for bytes in shown {
        expected.stdout.push(b'\n');
        expected.stdout.extend(bytes.iter().flat_map(|it| format!("{it:02x}").into_bytes()));
    }
    let whole = format!(
        "#define main own_main\n#define _start own_start\n#line 1\n{text}\n\
         void drive_show(const void *, unsigned);\nint drive_all(void) {{ {statements} }}\n"
    );
    let time = LEAST_TIME + Duration::from_secs(expected.steps / STEPS_PER_SECOND);
    let (directory, most) = (own.map(|it| &*it.directory), expected.stdout.len() as u64 + 1024);
    let pointer_bits = module.pointers.pointer(Space::Generic).bits();
    let gap = printed.gaps.first().filter(|_| own.is_none());
    let gap = gap.map(|gap| format!("; the source is partial: {gap}"));
    let ran = match build_and_run(&whole, pointer_bits, directory, time, most) {
        Ok(ran) => ran,
        Err(cause) => return not_run(cause + &gap.unwrap_or_default()),
    };
    let (verdict, detail) = match (difference(&expected, &ran), gap.or_else(|| doubt(&module))) {
        (None, _) => (Verdict::Same, None),
        (Some(_), _) if ran.is_late => (
            Verdict::Inconclusive,
            Some(format!("the source still runs after {} s", time.as_secs())),
        ),
        (Some(what), None) => (Verdict::Differs, Some(what)),
        (Some(what), Some(doubt)) => (Verdict::Inconclusive, Some(what + &doubt)),
    };
    report(verdict, Some(Route::Host), detail)
}

/// Why a difference may come from the host, and not from the source.
fn doubt(module: &Module) -> Option<String> {
    let is_open = |it: &&Function| match &*it.name {
        // The interpreter leaves out its body.
        "checkpoint" => true,
        name => it.linkage == Linkage::Imported && OPEN_FUNCTIONS.contains(&name),
    };
    let shows_address = |it: &Global| it.bytes.windows(2).any(|it| it == b"%p");
    match module.functions.iter().find(is_open) {
        Some(it) => {
            Some(format!("; the host's `{}` may not do what the interpreter's does", it.name))
        }
        None if module.globals.iter().any(shows_address) => {
            Some("; it may print addresses, which are others on the host".to_owned())
        }
        None => None,
    }
}

fn difference(expected: &Expected, ran: &Ran) -> Option<String> {
    let [ours, theirs] = [&expected.stdout, &ran.stdout]
        .map(|it| it.split(|&byte| byte == b'\n').map(Some).chain([None]));
    let shown = |line: Option<&[u8]>| {
        line.map_or("nothing".to_owned(), |it| {
            format!("`{}`", String::from_utf8_lossy(&it[..it.len().min(100)]))
        })
    };
    match (ran.status, (1..).zip(ours.zip(theirs)).find(|(_, it)| it.0 != it.1)) {
        (None, _) => Some("the source is stopped before its end".to_owned()),
        (_, Some((line, (a, b)))) => Some(format!(
            "line {line} of the output: the binary gives {}, and the source {}",
            shown(a),
            shown(b)
        )),
        (Some(status), _) if status != expected.status => {
            Some(format!("the binary exits with {}, and the source with {status}", expected.status))
        }
        _ => None,
    }
}
