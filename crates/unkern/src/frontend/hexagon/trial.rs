//! What `verify` needs of Hexagon code: a run of it, and C that makes the same call on the host.

use std::fmt::Write;

use unkern_hexagon::run::Argument;
use unkern_ir::{self as ir, Type};
use unkern_verify::program::{Call, Callee, Expected, Trial, call_main};

use super::Hexagon;
use crate::error::Result;
use crate::run::captured;
use crate::{Launch, Outcome, Returned};

pub fn trial(hexagon: &Hexagon, launch: &Launch, lifted: &ir::Module) -> Result<Trial> {
    let mut started = hexagon.start(launch)?;
    let Outcome { stdout, status, steps, gaps, returned, .. } =
        captured(|streams| started.finish(launch.step_limit(), streams))?;
    let origin = ir::Origin::Address(started.entry.into());
    let entry = lifted.functions.iter().find(|it| it.blocks[it.entry()].exit_origin == origin);
    let all = hexagon.functions()?;
    let entered = all.iter().filter(|it| started.process.has_run(it.address)).count();
    Ok(Trial {
        entry: entry.map(|it| it.name.clone()),
        expected: Expected { stdout, status, steps, gaps },
        coverage: entered as f64 / all.len().max(1) as f64,
        caller: match started.call {
            None => call_main(&launch.command_line()),
            Some((arguments, _)) => Box::new(move |callee| Call {
                statements: call_in_c(callee, &arguments),
                shown: returned.iter().flat_map(|it| shown(it, callee.function)).collect(),
            }),
        },
    })
}

/// The bytes of a result that can be compared. An address on the host is another.
fn result_bytes(function: &ir::Function) -> u32 {
    function.returns.first().filter(|it| it.space().is_none()).map_or(0, |it| it.bytes())
}

/// The result, and then the buffers.
fn shown(returned: &Returned, function: &ir::Function) -> Vec<Vec<u8>> {
    let result = returned.result.to_le_bytes()[..result_bytes(function) as usize].to_vec();
    [result].into_iter().chain(returned.buffers.iter().map(|it| it.bytes.clone())).collect()
}

/// Statements that call a function with the words that the ABI makes of some arguments.
fn call_in_c(callee: Callee, arguments: &[Argument]) -> String {
    let Callee { function, name, is_decompiled: is_own } = callee;
    let (mut text, mut words, mut shown) = (String::new(), Vec::new(), String::new());
    for (index, argument) in arguments.iter().enumerate() {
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
    let ty = match function.returns.first().copied() {
        Some(Type::F32) => "float",
        Some(Type::F64) => "double",
        _ => "unsigned long long",
    };
    let bytes = result_bytes(function);
    format!(
        "{text}{ty} drive_result = (({ty} (*)()){name})({passed}); drive_show(&drive_result, {bytes}); {shown}return 0;"
    )
}
