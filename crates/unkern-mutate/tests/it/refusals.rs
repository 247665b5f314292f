use std::collections::BTreeSet;

use unkern_ir::random::SplitMix64;
use unkern_mutate::{Context, Log, Record, Uniform};
use unkern_spirv::{Module, op};

use crate::{Sample, all_kinds};

/// Above the ids of any log here.
const SPARE_IDS: u32 = 20_000;

/// Why the record is refused; nothing if it applies.
#[track_caller]
fn refusal(context: &mut Context, record: &str) -> &'static str {
    let log = Log::parse(&format!(r#"{{"version": 1, "transformations": [{record}]}}"#)).unwrap();
    let before = context.to_bytes();
    let Err(reason) = context.apply(&log.records[0]) else { return "" };
    assert!(context.to_bytes() == before);
    reason
}

#[test]
fn a_struct_refuses_each_bad_member() {
    let mut context = Sample::new("members.spvasm", "vulkan1.0", false).context();
    for (members, fresh, reason) in [
        ("2", "7", "a fresh id is in use"),
        ("2", "20, 20", "a fresh id is in use"),
        ("2", "", "there are too few fresh ids"),
        ("", "20", "a struct needs 1 to 255 members"),
        ("2, 7", "20", "a member is no type"),
        ("99", "20", "a member is no type"),
        ("3", "20", "a member is a function type"),
        ("4", "20", "a member is a Block or BufferBlock"),
        ("5", "20", "a member is a Block or BufferBlock"),
        ("6", "20", "a member has BuiltIn members"),
        ("1", "20", "the type is not plain data"),
        ("8", "20", "the type is not plain data"),
        ("9", "20", "the type is not plain data"),
    ] {
        let record =
            format!(r#"{{"kind": "add_type_struct", "members": [{members}], "fresh": [{fresh}]}}"#);
        assert_eq!(refusal(&mut context, &record), reason, "{record}");
    }
}

/// Each paragraph of `traps.txt` opens with a module and its environment. A further line is a kind,
/// its place, its other fields, and why it is refused, if it is.
#[test]
fn rare_traps_are_refused() {
    let mut faults = Vec::new();
    for paragraph in include_str!("traps.txt").split("\n\n") {
        let mut lines = paragraph.lines();
        let (name, environment) = lines.next().unwrap().split_once(' ').unwrap();
        let sample = Sample::new(name, environment, false);
        let mut context = sample.context();
        for line in lines {
            let columns: Vec<&str> = line.split('|').map(str::trim).collect();
            let at = match columns[1].split(' ').collect::<Vec<_>>()[..] {
                [base, opcode, skip] => {
                    format!(r#""at": {{"base": {base}, "opcode": {opcode}, "skip": {skip}}},"#)
                }
                _ => String::new(),
            };
            let record = format!(r#"{{"kind": "{}", {at} {}}}"#, columns[0], columns[2]);
            let reason = refusal(&mut context, &record);
            faults.extend((reason != columns[3]).then(|| format!("{line}\n  gives {reason:?}")));
        }
        sample.validate(&context);
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn a_uniform_fact_must_fit_the_module() {
    let sample = Sample::new("uniforms_spec.comp", "vulkan1.0", false);
    let good = || sample.uniforms[0].clone();
    for (fact, cause) in [
        (Uniform { binding: 9, ..good() }, "no uniform block has this set and binding"),
        (Uniform { indices: vec![], ..good() }, "the indices lead to no scalar"),
        (Uniform { words: vec![0, 0], ..good() }, "the number of words is not that of the scalar"),
    ] {
        let error = Context::new(sample.module.clone(), &[good(), fact]).err().unwrap();
        assert_eq!(error.to_string(), format!("uniforms[1]: {cause}"));
    }
}

#[test]
fn a_function_with_an_unknown_instruction_is_left_alone() {
    let mut bytes = Sample::new("members.spvasm", "vulkan1.0", false).module.to_bytes();
    let before_return = bytes.len() - 8;
    bytes.splice(before_return..before_return, 0x0001_7fff_u32.to_le_bytes());
    let mut context = Context::new(Module::read(&bytes).unwrap(), &[]).unwrap();
    let record = r#"{"kind": "set_function_control", "function": 10, "control": 1}"#;
    assert_eq!(refusal(&mut context, record), "the function has an unknown instruction");
    assert_eq!(
        context.obstacles(),
        ["function %10 is left unchanged: it has opcode 32767, which the grammar lacks"]
    );
}

#[test]
fn a_function_that_an_unknown_instruction_may_name_keeps_its_parameters() {
    let mut bytes = Sample::new("traps.spvasm", "vulkan1.1", false).module.to_bytes();
    let before_end = bytes.len() - 8;
    bytes.splice(
        before_end..before_end,
        [0x0002_7fff_u32, 50].into_iter().flat_map(u32::to_le_bytes),
    );
    let mut context = Context::new(Module::read(&bytes).unwrap(), &[]).unwrap();
    let record = r#"{"kind": "permute_function_parameters", "function": 50, "order": [1, 0]}"#;
    assert_eq!(refusal(&mut context, record), "an unknown instruction may name the function");
}

/// A word that is close to making sense where `old` stood.
fn near_miss(module: &Module, old: u32, random: &mut SplitMix64) -> u32 {
    let any = module.arena_node(random.below(module.arena_len()));
    let alike = module.past_with_opcode(module.def(old).op);
    match random.below(8) {
        0 => random.below(14) as u32,
        1 => [u32::MAX, op::Kill.into(), op::UDiv.into(), old.wrapping_add(1)][random.below(4)],
        2..=4 if !alike.is_empty() => module[alike[random.below(alike.len())]].id,
        _ => module[any].id,
    }
}

fn damage(record: &mut Record, module: &Module, random: &mut SplitMix64) {
    let fields = &mut record.fields;
    match random.below(8) {
        0 | 1 => {
            let alike = module.past_with_opcode(fields.at.opcode as u16);
            let node = match random.below(2) {
                0 if !alike.is_empty() => alike[random.below(alike.len())],
                _ => module.arena_node(random.below(module.arena_len())),
            };
            fields.at = unkern_mutate::Place::of(module, node);
        }
        2 => fields.list.truncate(random.below(fields.list.len())),
        3 => record.kind = all_kinds()[random.below(88)],
        choice => {
            let words = if choice == 4 || fields.words.is_empty() {
                &mut fields.list
            } else {
                &mut fields.words
            };
            let at = random.below(words.len());
            if let Some(word) = words.get_mut(at) {
                *word = near_miss(module, *word, random);
            }
        }
    }
}

/// Offers damaged copies of each record before the record itself. `refusals.txt` lists each kind
/// with every reason for which it was refused; `UPDATE_EXPECT=1` rewrites it.
#[test]
fn damaged_records_are_refused_or_harmless() {
    let mut seen = BTreeSet::new();
    let samples = Sample::all();
    for (seed, sample) in (200..).zip(samples.iter().cycle().take(2 * samples.len())) {
        let mut random = SplitMix64(seed);
        let (_, records) = sample.mutate(seed, 300, &all_kinds());
        let (mut context, mut spare) = (sample.context(), SPARE_IDS);
        for record in &records {
            let mut trial = None;
            for _ in 0..if record.kind.name == "add_function" { 40 } else { 6 } {
                let mut damaged = record.clone();
                damage(&mut damaged, &context, &mut random);
                // A donated function names its ids, so its copies go to a module of their own.
                let target = if record.kind.name == "add_function" {
                    trial.get_or_insert_with(|| context.clone())
                } else {
                    damaged.fresh = (spare..spare + record.fresh.len() as u32 + 4).collect();
                    &mut context
                };
                if random.below(16) == 0 {
                    damaged.fresh.push(1);
                }
                match target.apply(&damaged) {
                    Ok(()) => {
                        spare += damaged.fresh.len() as u32;
                        trial.take().inspect(|trial| sample.validate(trial));
                    }
                    Err(reason) => drop(seen.insert(format!("{}: {reason}\n", damaged.kind.name))),
                }
            }
            if let Err(reason) = context.apply(record) {
                seen.insert(format!("{}: {reason}\n", record.kind.name));
            }
        }
        sample.validate(&context);
    }
    for kind in all_kinds() {
        assert!(
            seen.iter().any(|line| line.split(':').next() == Some(kind.name)),
            "{kind:?} refuses nothing"
        );
    }
    expect_test::expect_file!["refusals.txt"].assert_eq(&String::from_iter(seen));
}
