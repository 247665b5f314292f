use unkern_mutate::{Judge, Kind, Record, shrink};
use unkern_spirv::{Module, op};

use crate::{Sample, all_kinds};

/// Interested in a module with more than so many of an opcode.
struct MoreThan(usize, u16);

fn count(module: &Module, opcode: u16) -> usize {
    module.in_order().into_iter().filter(|&node| module[node].op == opcode).count()
}

impl Judge for MoreThan {
    type Error = ();

    fn is_interesting(&mut self, candidate: &Module) -> Result<bool, ()> {
        Ok(count(candidate, self.1) > self.0)
    }

    fn keep(&mut self, _: &[Record], module: &Module) -> Result<(), ()> {
        assert!(count(module, self.1) > self.0);
        Ok(())
    }
}

#[test]
fn no_record_of_a_shrunk_log_can_be_dropped() {
    let sample = Sample::new("minimal.comp", "vulkan1.0", false);
    let (_, records) = sample.mutate(1, 200, &all_kinds());
    assert_eq!(shrink(&sample.context(), records.clone(), &mut MoreThan(0, op::Kill)), Ok(None));
    let kept =
        shrink(&sample.context(), records, &mut MoreThan(0, op::SelectionMerge)).unwrap().unwrap();
    assert!((1..10).contains(&kept.len()), "{kept:?}");
    for index in 0..kept.len() {
        let mut context = sample.context();
        context.replay(&[&kept[..index], &kept[index + 1..]].concat());
        assert_eq!(count(&context, op::SelectionMerge), 0);
    }
}

#[test]
fn a_donated_function_shrinks() {
    let sample = Sample::new("loops.comp", "vulkan1.0", false);
    let (_, records) = sample.mutate(1, 40, &[Kind::named("add_function").unwrap()]);
    let words = |records: &[Record]| {
        records.iter().find(|record| record.kind.name == "add_function").unwrap().fields.list.len()
    };
    let kept = shrink(&sample.context(), records.clone(), &mut MoreThan(1, op::Function))
        .unwrap()
        .unwrap();
    assert!(words(&kept) * 10 < words(&records), "{} of {} words", words(&kept), words(&records));
}
