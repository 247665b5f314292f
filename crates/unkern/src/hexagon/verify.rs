//! Runs Hexagon code on the interpreter and its source on the host, and compares what they do.

use std::fmt::Write;
use std::time::Duration;

use unkern_hexagon::run::{Argument, End};
use unkern_ir::{self as ir, Type};
use unkern_passes::Stage;
use unkern_source::{c_identifier, print_program};
use unkern_verify::host::{Ran, build_and_run};

use super::Machine;
use super::run::{MAX_OUTPUT_BYTES, exit_status, finish};
use crate::error::{Error, ErrorKind, Result};
use crate::unit::advance;
use crate::{Launch, Outcome, Route, Verdict, Verification};

/// The source may take this long, and a second for so many of the interpreter's steps.
const LEAST_TIME: Duration = Duration::from_secs(10);
const STEPS_PER_SECOND: u64 = 2_000_000;

/// What to run, and as what source.
pub struct Trial<'a> {
    /// In place of the decompiler's, with the directory for its `#include` lines.
    pub source: Option<(&'a str, &'a std::path::Path)>,
    /// Those of the one function that is named. Without one, the program is run.
    pub arguments: &'a [Argument],
    pub is_exact: bool,
    pub max_steps: u64,
}

impl Machine<'_> {
    pub fn verify(&self, trial: &Trial) -> Result<Verification> {
        let function = match self.starts[..] {
            [] => None,
            [only] => Some(only),
            _ => return Err(Error::new(ErrorKind::Usage, "`verify` calls one --function")),
        };
        let mut module = self.lift(trial.is_exact)?;
        let address = function.or(self.entry()).or(self.image()?.symbol("main"));
        let is_called = |it: &&ir::Function| {
            Some(it.blocks[it.entry()].exit_origin)
                == address.map(|it| ir::Origin::Address(it.into()))
        };
        let name = module.functions.iter().find(is_called).map(|it| it.name.clone());
        advance(
            &mut module,
            Stage::LAST,
            &unkern_passes::Options { exact: trial.is_exact, ..Default::default() },
        )?;
        let called = module.functions.iter().find(|it| Some(&it.name) == name.as_ref());
        let (expected, coverage) = match function {
            Some(address) => {
                self.call(address, trial, called.and_then(|it| it.returns.first().copied()))?
            }
            None => {
                let mut process = self.started(&Launch::default().command_line())?;
                let (end, mut outcome) = finish(&mut process, trial.max_steps);
                outcome.status = exit_status(&end, outcome.steps)?;
                (outcome, self.coverage(&process)?)
            }
        };
        let answer = |verdict, route, detail| Verification {
            verdict,
            route,
            coverage,
            launches: 1,
            stored: 0,
            left_out: 0,
            detail,
            witness: None,
        };
        let open = |detail: String| Ok(answer(Verdict::Inconclusive, None, Some(detail)));
        let Some(called) = called else {
            return open("the function is not in the source".to_owned());
        };
        if let Some(cause) = expected.gaps.first() {
            return open(cause.clone());
        }
        let printed = print_program(&module);
        let own = printed.text();
        let (text, directory) = trial.source.map_or((&*own, None), |it| (it.0, Some(it.1)));
        let name = if trial.source.is_some() {
            called.name.clone()
        } else {
            c_identifier(&module, &called.name)
        };
        let driver = match function {
            Some(_) => call_in_c(called, &name, trial),
            None => {
                format!("return ((int (*)(int, char **)){name})(1, (char *[]){{\"main\", 0}});")
            }
        };
        let whole = format!(
            "#define main own_main\n#define _start own_start\n#line 1\n{text}\nvoid drive_show(const void *, unsigned);\nint drive_all(void) {{ {driver} }}\n"
        );
        let time = LEAST_TIME + Duration::from_secs(expected.steps / STEPS_PER_SECOND);
        let most = (expected.stdout.len() + 1024).min(MAX_OUTPUT_BYTES) as u64;
        let gap = printed.gaps.first().filter(|_| trial.source.is_none());
        let ran = match build_and_run(&[&whole, include_str!("host.c")], directory, time, most) {
            Ok(ran) => ran,
            Err(cause) => {
                return open(gap.map_or(cause.clone(), |gap| {
                    format!("{cause}; the source is partial: {gap}")
                }));
            }
        };
        Ok(match (difference(&expected, &ran), gap) {
            (None, _) => answer(Verdict::Same, Some(Route::Host), None),
            (Some(_), _) if ran.is_late => answer(
                Verdict::Inconclusive,
                Some(Route::Host),
                Some(format!("the source still runs after {} s", time.as_secs())),
            ),
            (Some(what), None) => answer(Verdict::Differs, Some(Route::Host), Some(what)),
            (Some(what), Some(gap)) => answer(
                Verdict::Inconclusive,
                Some(Route::Host),
                Some(format!("{what}; the source is partial: {gap}")),
            ),
        })
    }

    /// Calls a function. Its result and its buffers follow its output, as `call_in_c` writes them.
    fn call(&self, address: u32, trial: &Trial, result: Option<Type>) -> Result<(Outcome, f64)> {
        let mut process = self.process()?;
        let places = process
            .call(address, trial.arguments)
            .map_err(|it| Error::new(ErrorKind::Launch, it))?;
        let (end, mut outcome) = finish(&mut process, trial.max_steps);
        let End::Returned(pair) = end else {
            outcome.status = exit_status(&end, outcome.steps)?;
            return Ok((outcome, self.coverage(&process)?));
        };
        // An address on the host is another.
        let bytes = result.filter(|it| it.space().is_none()).map_or(0, Type::bytes) as usize;
        let mut parts = vec![pair.to_le_bytes()[..bytes].to_vec()];
        let lengths = trial.arguments.iter().filter_map(|it| {
            if let Argument::Bytes(bytes) = it { Some(bytes.len()) } else { None }
        });
        parts.extend(
            places
                .into_iter()
                .zip(lengths)
                .map(|(place, length)| process.read(place, length).unwrap_or_default()),
        );
        for part in parts {
            outcome.stdout.push(b'\n');
            outcome.stdout.extend(part.iter().flat_map(|it| format!("{it:02x}").into_bytes()));
        }
        Ok((outcome, self.coverage(&process)?))
    }

    /// The share of the functions that a run has entered.
    fn coverage(&self, process: &unkern_hexagon::run::Process) -> Result<f64> {
        let all = self.functions()?;
        Ok(all.iter().filter(|it| process.has_run(it.address)).count() as f64
            / all.len().max(1) as f64)
    }
}

/// Statements that call a function with the words that the ABI makes of some arguments.
fn call_in_c(function: &ir::Function, name: &str, trial: &Trial) -> String {
    let (mut text, mut words, mut shown) = (String::new(), Vec::new(), String::new());
    let is_own = trial.source.is_none();
    for (index, argument) in trial.arguments.iter().enumerate() {
        match argument {
            Argument::Word(word) => words.push(format!("{word}u")),
            Argument::Pair(pair) => {
                words.resize(
                    words.len().next_multiple_of(if is_own { 2 } else { 1 }),
                    "0".to_owned(),
                );
                words.extend([*pair as u32, (pair >> 32) as u32].map(|it| format!("{it}u")));
            }
            Argument::Bytes(bytes) => {
                let list: String = bytes.iter().map(|it| format!("{it},")).collect();
                let _ = write!(
                    text,
                    "static _Alignas(128) unsigned char drive_{index}[] = {{{list}0}}; "
                );
                let _ = write!(shown, "drive_show(drive_{index}, {}); ", bytes.len());
                words.push(format!("(unsigned)drive_{index}"));
            }
        }
    }
    // The source has no parameter for the word that aligns a pair, and a variadic one none for idle registers.
    let (mut passed, mut next) = (Vec::new(), 0_usize);
    for count in function.params().iter().map(|&it| function.ty(it).bytes() as usize / 4) {
        next = next.next_multiple_of(count) + count;
        passed.extend((next - count..next).map(|it| words.get(it).map_or("0", |it| it)));
    }
    passed.extend(words.iter().skip(6).map(String::as_str).filter(|_| function.is_variadic));
    // Another source takes the arguments as they were given.
    let passed = if is_own { passed.join(", ") } else { words.join(", ") };
    let result = function.returns.first().copied();
    let ty = match result {
        Some(Type::F32) => "float",
        Some(Type::F64) => "double",
        _ => "unsigned long long",
    };
    let bytes = result.filter(|it| it.space().is_none()).map_or(0, Type::bytes);
    format!(
        "{text}{ty} drive_result = (({ty} (*)()){name})({passed}); drive_show(&drive_result, {bytes}); {shown}return 0;"
    )
}

fn difference(expected: &Outcome, ran: &Ran) -> Option<String> {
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
