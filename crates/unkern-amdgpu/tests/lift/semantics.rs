//! Runs the cases of the tables beside this file.
//!
//! A line `[gfx900 gfx1030/64]` names the processors and wave sizes for the cases below it. A case
//! is `instructions | inputs | results`. Up to four inputs arrive in both `s8`.. and `v0`... `v30` is
//! the lane's number, `v6` starts as 0xaaaabbbb, and SCC is clear. A result such as `v6=1.5` holds in
//! all lanes, and `v6@3=7` in lane 3. The result `opaque` says that there are no semantics.
//! Each case is lifted both for a run and for source, unless its results end in `strict`.

use unkern_amdgpu::lift::Options;
use unkern_ir::Space;

use crate::wave::Wave;
use crate::{assemble, lift_all, opaque_texts};

/// Where in local memory a case leaves its results, 256 bytes apart.
const RESULTS: u64 = 0x8000;

struct Case<'a> {
    code: &'a str,
    inputs: Vec<u8>,
    results: Vec<&'a str>,
    needs_strict: bool,
}

fn number(text: &str) -> u32 {
    match text.strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16).unwrap(),
        None if text.contains(['.', 'n']) => text.parse::<f32>().unwrap().to_bits(),
        None => text.parse::<i64>().unwrap() as u32,
    }
}

impl<'a> Case<'a> {
    fn parse(line: &'a str) -> Self {
        let mut columns = line.rsplitn(3, '|');
        let mut results: Vec<_> = columns.next().unwrap().split_whitespace().collect();
        let needs_strict = results.pop_if(|last| *last == "strict").is_some();
        let inputs = columns.next().unwrap().split_whitespace();
        let inputs = inputs.flat_map(|input| number(input).to_le_bytes()).collect();
        Self { code: columns.next().unwrap(), inputs, results, needs_strict }
    }

    fn body(&self, wave_size: u32) -> String {
        let all_lanes =
            if wave_size == 64 { "s_mov_b64 exec, -1" } else { "s_mov_b32 exec_lo, -1" };
        let mut body = format!(
            "s_load_dwordx4 s[8:11], s[0:1], 0; v_mov_b32 v30, v0; v_mov_b32 v0, s8; v_mov_b32 v1, s9;\
             v_mov_b32 v2, s10; v_mov_b32 v3, s11; v_mov_b32 v6, 0xaaaabbbb; s_cmp_eq_u32 0, 1;\
             {}; s_cselect_b32 s20, 1, 0; {all_lanes}; v_lshlrev_b32 v30, 2, v30;",
            self.code
        );
        for (index, result) in (0..).zip(&self.results).filter(|(_, result)| **result != "opaque") {
            let register = result.split(['@', '=']).next().unwrap().replace("scc", "s20");
            let offset = RESULTS + 256 * index;
            body += &format!("v_mov_b32 v31, {register}; ds_write_b32 v30, v31 offset:{offset};");
        }
        body.replace(';', "\n") + "s_endpgm"
    }

    fn faults(&self, module: &unkern_ir::Module, wave_size: u32) -> Vec<String> {
        assert!(!self.results.is_empty(), "{} expects nothing", self.code);
        if self.results == ["opaque"] {
            return Vec::from_iter(opaque_texts(module).is_empty().then(|| "it lifted".to_owned()));
        }
        let mut wave = Wave::new(module, wave_size as usize, std::slice::from_ref(&self.inputs));
        if let Err(trap) = wave.run() {
            return vec![trap.0];
        }
        let fault = |(index, result): (u64, &&str)| {
            let (place, expected) = result.split_once('=').unwrap();
            let only = place.split_once('@').map(|(_, lane)| number(lane));
            only.map_or(0..wave_size, |lane| lane..lane + 1).find_map(|lane| {
                let start = RESULTS + 256 * index + 4 * u64::from(lane);
                let bytes = [0, 1, 2, 3].map(|byte| wave.memory[&(Space::Local, 0, start + byte)]);
                let found = u32::from_le_bytes(bytes);
                (found != number(expected))
                    .then(|| format!("{result}, but lane {lane} has {found:#x}"))
            })
        };
        (0..).zip(&self.results).filter_map(fault).collect()
    }
}

fn check(table: &str) {
    let mut faults = Vec::new();
    for section in format!("\n{table}").split("\n[").skip(1) {
        let (targets, lines) = section.split_once("]\n").unwrap();
        let lines = lines.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        let cases: Vec<_> = lines.map(Case::parse).collect();
        for target in targets.split(' ') {
            let default = if target.len() == 6 { "64" } else { "32" };
            let (processor, wave_size) = target.split_once('/').unwrap_or((target, default));
            let wave_size = number(wave_size);
            let bodies: Vec<_> = cases.iter().map(|case| case.body(wave_size)).collect();
            let bytes = assemble(processor, wave_size, &bodies);
            for is_strict in [false, true] {
                let modules = lift_all(&bytes, Options { is_strict, ..Options::default() });
                assert_eq!(modules.len(), cases.len());
                for (case, module) in
                    cases.iter().zip(&modules).filter(|it| is_strict || !it.0.needs_strict)
                {
                    let described = |fault| {
                        format!("{target}, strict {is_strict}: {}: {fault}", case.code.trim())
                    };
                    faults.extend(case.faults(module, wave_size).into_iter().map(described));
                }
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn scalar() {
    check(include_str!("scalar.txt"));
}

#[test]
fn integer() {
    check(include_str!("integer.txt"));
}

#[test]
fn float() {
    check(include_str!("float.txt"));
}

#[test]
fn lanes() {
    check(include_str!("lanes.txt"));
}

#[test]
fn memory() {
    check(include_str!("memory.txt"));
}

#[test]
fn modes() {
    check(include_str!("modes.txt"));
}

#[test]
fn newer_processors() {
    check(include_str!("newer.txt"));
}

/// The three inputs have each combination of bits once, so the result is the table itself.
#[test]
fn every_truth_table() {
    let case = |table| {
        format!(
            "v_bitop3_b32 v6, v0, v1, v2 bitop3:{table}; v_and_b32 v6, 255, v6 | 0xf0 0xcc 0xaa | v6={table}\n"
        )
    };
    check(&format!("[gfx950]\n{}", (0..256).map(case).collect::<String>()));
}
