//! `unkern list` for Hexagon: the functions that are found.

use std::io::Write;

use serde::Serialize;
use unkern_container::Demangled;
use unkern_container::hexagon::Kind;

use crate::cli::failure::Failure;
use crate::cli::input::Input;
use crate::cli::output::Output;
use crate::cli::terminal::write_json_line;
use crate::hexagon::Machine;
use crate::text::{Escaped, counted};

#[derive(Serialize)]
struct Record<'a> {
    name: &'a str,
    demangled: Option<String>,
    arch: &'a str,
    /// As `disasm` shows it.
    address: u32,
    section: &'a str,
    code_bytes: u32,
    has_symbol: bool,
}

pub fn write_functions(
    input: &Input,
    machine: &Machine,
    is_json: bool,
    output: &Output,
) -> Result<(), Failure> {
    let (binary, functions) = (&machine.binary, machine.functions().map_err(|it| input.error(it))?);
    let mut records = functions.iter().map(|it| Record {
        name: &it.name,
        demangled: Demangled::new(&it.name).map(|it| it.signature),
        arch: "hexagon",
        address: binary.listed(it.address),
        section: binary.region_at(it.address).map_or("", |index| &binary.regions[index].name),
        code_bytes: it.size,
        has_symbol: it.has_symbol,
    });
    let kind = match binary.kind {
        Kind::Object => "object",
        Kind::Shared => "shared object",
        Kind::Executable => "executable",
        Kind::Firmware => "firmware",
        Kind::Raw => "bare code",
    };
    output.write(|out| {
        if is_json {
            return records.try_for_each(|record| write_json_line(out, &record));
        }
        writeln!(
            out,
            "hexagon v{}, {kind}, {}",
            binary.version,
            counted(functions.len(), "function")
        )?;
        writeln!(out, "   ADDRESS     CODE  FUNCTION")?;
        records.try_for_each(|it| {
            let name = it.demangled.as_deref().unwrap_or(it.name);
            writeln!(out, "{:>#10x}  {:>7}  {}", it.address, it.code_bytes, Escaped(name))
        })
    })
}
