//! Donates functions with random control flow, of which only the well structured may apply.

use std::collections::BTreeSet;

use unkern_ir::random::SplitMix64;
use unkern_mutate::{Fields, Kind, Record};
use unkern_spirv::{Instruction, op};

use crate::Sample;

/// Ids of `traps.spvasm`.
const VOID: u32 = 1;
const SIGNATURE: u32 = 2;
const ZERO: u32 = 20;
const TRUE: u32 = 23;

/// The words of a function whose blocks have the ids after its own.
fn random_function(id: u32, blocks: usize, random: &mut SplitMix64) -> Vec<u32> {
    let mut body = vec![Instruction::new(op::Function, VOID, id, &[0, SIGNATURE])];
    for block in 0..blocks {
        // Most edges lead forward.
        let [a, b, c, d] = [(); 4].map(|()| {
            let least = if random.below(6) == 0 { 0 } else { (block + 1).min(blocks - 1) };
            id + 1 + (least + random.below(blocks - least)) as u32
        });
        let (select, repeat) = ((op::SelectionMerge, vec![a, 0]), (op::LoopMerge, vec![a, b, 0]));
        let (jump, fork) = ((op::Branch, vec![c]), (op::BranchConditional, vec![TRUE, c, d]));
        let end = match random.below(10) {
            _ if block + 1 == blocks => vec![(op::Return, vec![])],
            0 => vec![(op::Return, vec![])],
            1 => vec![select, fork],
            2 => vec![select, (op::Switch, vec![ZERO, b, 1, c, 2, d])],
            3 => vec![repeat, jump],
            4 => vec![repeat, fork],
            5 => vec![fork],
            6 => vec![(op::Branch, vec![id + 1 + random.below(block + 1) as u32])],
            _ => vec![jump],
        };
        body.push(Instruction::new(op::Label, 0, id + 1 + block as u32, &[]));
        body.extend(end.iter().map(|(opcode, args)| Instruction::effect(*opcode, args)));
    }
    body.push(Instruction::effect(op::FunctionEnd, &[]));
    let mut words = Vec::new();
    body.iter().for_each(|it| it.encode(&mut words));
    words
}

#[test]
fn only_well_structured_graphs_apply() {
    let sample = Sample::new("traps.spvasm", "vulkan1.1", false);
    let (mut context, kind) = (sample.context(), Kind::named("add_function").unwrap());
    let (mut reasons, mut random, mut id) = (BTreeSet::new(), SplitMix64(1), 100);
    for _ in 0..60_000 {
        let blocks = 4 + random.below(5);
        let fields = Fields::new(&[0]).with_list(random_function(id, blocks, &mut random));
        match context.apply(&Record { kind, fields, fresh: (id..=id + blocks as u32).collect() }) {
            Ok(()) => id += 1 + blocks as u32,
            Err(reason) => drop(reasons.insert(format!("{reason}\n"))),
        }
    }
    assert!(id > 1000, "only {id} ids were used");
    sample.validate(&context);
    expect_test::expect![[r#"
        a back edge is not the end of its continue construct
        a back edge starts outside a continue construct
        a block belongs to no construct
        a block ends two constructs
        a block precedes its dominator
        a branch enters or leaves a construct sideways
        a branch leaves a construct by the wrong exit
        a case falls into the wrong one
        a continue construct is left by a return or a kill
        a merge instruction names no other block
        a selection has no merge block
        a switch leads to another's exit
        the entry block ends a construct
    "#]]
    .assert_eq(&String::from_iter(reasons));
}
