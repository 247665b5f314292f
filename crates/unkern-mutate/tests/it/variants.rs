use std::collections::BTreeSet;

use unkern_ir::random::SplitMix64;
use unkern_mutate::{Kind, Log, Record};

use crate::{Sample, all_kinds};

const FACTS_ONLY: [&str; 2] = ["compute_data_synonym_fact_closure", "record_synonymous_constants"];

#[test]
fn every_kind_applies_and_leaves_a_valid_module() {
    let mut unseen: BTreeSet<&str> = all_kinds().iter().map(|kind| kind.name).collect();
    assert_eq!(unseen.len(), 88);
    let samples = Sample::all();
    for (seed, sample) in (0..).zip(samples.iter().cycle().take(4 * samples.len())) {
        let (variant, records) = sample.mutate(seed, 400, &all_kinds());
        sample.validate(&variant);
        let mut context = sample.context();
        for record in &records {
            let before = unseen.remove(record.kind.name).then(|| context.to_bytes());
            assert_eq!(context.apply(record), Ok(()), "{record:?}");
            if let Some(before) = before {
                assert_eq!(
                    before == context.to_bytes(),
                    FACTS_ONLY.contains(&record.kind.name),
                    "{record:?}"
                );
                sample.validate(&context);
            }
        }
        assert!(context.to_bytes() == variant.to_bytes(), "seed {seed} replays to another module");
    }
    assert_eq!(unseen, BTreeSet::new());
}

#[test]
fn any_part_of_a_log_gives_a_valid_module() {
    for (seed, sample) in (100..).zip(Sample::all()) {
        let mut random = SplitMix64(seed);
        let (_, mut records) = sample.mutate(seed, 400, &all_kinds());
        for _ in 0..3 {
            records.retain(|_| random.below(8) != 0);
            let mut context = sample.context();
            assert!(!context.replay(&records).is_empty());
            sample.validate(&context);
        }
    }
}

#[test]
fn a_record_that_copies_more_than_it_did_takes_overflow_ids() {
    let sample = Sample::new("kernel.spvasm", "opencl1.2", false);
    let (_, mut records) = sample.mutate(1, 2, &[Kind::named("inline_function").unwrap()]);
    let highest = *records.iter().flat_map(|it| &it.fresh).max().unwrap();
    let missing = records[0].fresh.split_off(1).len() as u32;
    assert_eq!(sample.context().apply(&records[0]), Err("there are too few fresh ids"));
    records.push(Record { fresh: vec![highest], ..records[0].clone() });
    let mut context = sample.context();
    assert_eq!(context.replay(&records)[0], 0);
    assert_eq!(context.header.bound, highest + missing + 1);
    sample.validate(&context);
}

#[test]
fn a_log_survives_its_text() {
    let sample = Sample::new("uniforms_spec.comp", "vulkan1.1", false);
    let log = Log {
        records: sample.mutate(1, 400, &all_kinds()).1,
        uniforms: sample.uniforms,
        ..Log::default()
    };
    assert_eq!(Log::parse(&log.to_json()).unwrap(), log);
    assert_eq!(Log::parse(&log.to_json().replace("1,", "1.0,")).unwrap(), log);
    assert!(Log::parse(&log.to_json().replace("1]", "1.5]")).is_err());
}

#[test]
fn a_mutation_ends_when_nothing_applies() {
    let sample = Sample::new("minimal.comp", "vulkan1.0", false);
    let (_, records) = sample.mutate(1, 100, &[Kind::named("add_type_boolean").unwrap()]);
    assert_eq!(records.len(), 1);
}
