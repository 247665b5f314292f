//! Each rule applies to its example and not to its near miss, and changes no result.

mod divisions;
mod proofs;
mod smt;
mod table;

use std::collections::HashMap;

use table::{cases, kernel};
use unkern_ir::{Bits, Function, Op, Type, Value, eval};
use unkern_passes::{Options, Stage, rule_names, run};

/// These change control flow or memory accesses, and are tested on whole kernels.
const TESTED_ELSEWHERE: [&str; 11] = [
    "restore_loops",
    "chain_cases",
    "merge_vectors",
    "drop_unrolled_loop",
    "roll_up_steps",
    "split_arrays",
    "compute_lanewise",
    "share_branches",
    "outline_bodies",
    "keep_tiles",
    "roll_up_tiles",
];
/// What a kernel of one block stores, in a wave of one lane.
fn stored(function: &Function, seed: u64) -> (Type, Bits) {
    let mut generator = unkern_ir::random::SplitMix64(seed);
    let mut random = |ty: Type| {
        let drawn = generator.bits();
        let bits = Bits::from(drawn.rotate_left(23));
        match drawn >> 61 {
            _ if ty.is_float() => ty.rounded((bits % 2000) as f64 / 7.0 - 100.1),
            0 => ty.wrap([0, 1, Bits::MAX, ty.sign_bit()][bits as usize % 4]),
            1..4 => ty.wrap(bits) >> ((drawn >> 50) % u64::from(ty.bits())),
            _ => ty.wrap(bits),
        }
    };
    let mut known: HashMap<Value, Bits> =
        function.params().iter().map(|&param| (param, random(function.ty(param)))).collect();
    for data in function.placed().map(|(_, inst)| &function.insts[inst]) {
        let args: Vec<Bits> = data
            .args
            .iter()
            .map(|arg| function.as_constant(*arg).or(known.get(arg).copied()).unwrap_or(0))
            .collect();
        let (types, results) = (function.types(&data.args), function.types(&data.results));
        let computed = match data.op {
            Op::Store { .. } => return (types[1], args[1]),
            Op::Query { what, dimension } => [
                [
                    3,
                    2,
                    16,
                    5 + Bits::from(dimension),
                    80 + 16 * Bits::from(dimension),
                    1 << 40,
                    (1 << 40) + 35,
                    1,
                    16,
                    5 + Bits::from(dimension),
                    0,
                ][what as usize],
                0,
            ],
            op @ Op::Builtin { .. } => {
                let args: Vec<&[Bits]> = args.chunks(1).collect();
                [eval::whole(op, &types, &results, &args).unwrap()[0], 0]
            }
            op => eval::scalar(op, &types, &results, &args).unwrap_or_else(|| {
                let lanes: Vec<&[Bits]> = args.chunks(1).collect();
                [eval::in_lane(op, &types, &results, &lanes, 0).unwrap(), 0]
            }),
        };
        known.extend(data.results.iter().copied().zip(computed));
    }
    panic!("nothing is stored")
}

/// Runs the passes, checks the results, and says whether the rule applied.
fn applies(rule: &str, marks: &str, text: &str, options: &Options) -> bool {
    let before = kernel(text, rule, 32);
    let mut after = before.clone();
    let mut options = options.clone();
    options.disabled_rules.push("outline_bodies".to_owned());
    let hits = run(&mut after, Stage::LAST, &options).unwrap();
    for seed in (0..200).filter(|_| !marks.contains('?')) {
        let ((ty, old), (_, new)) =
            (stored(&before.functions[0], seed), stored(&after.functions[0], seed));
        // A division by zero means nothing in source, and each expansion gives its own result.
        let divides_by_zero =
            text.contains("Q1") && stored(&kernel("b", rule, 32).functions[0], seed).1 == 0;
        let is_near = marks.contains('~')
            && (old.abs_diff(new) <= 3 || [old, new].iter().all(|&bits| ty.real(bits).is_nan()));
        assert!(
            old == new || is_near || divides_by_zero,
            "{text} gave {old:#x}, and then {new:#x} from\n{after}"
        );
    }
    hits.iter().any(|hit| hit.0 == rule)
}

#[test]
fn each_rule_hits_and_misses() {
    let mut wrong = Vec::new();
    for [rule, marks, hit, miss] in cases() {
        let without = Options { disabled_rules: vec![rule.to_owned()], ..Options::default() };
        let exact = Options { exact: true, ..Options::default() };
        let trials = [
            (hit, &Options::default(), true),
            (miss, &Options::default(), false),
            (hit, &without, false),
            (hit, &exact, !marks.contains('~')),
        ];
        for (text, options, expected) in trials {
            if applies(rule, marks, text, options) != expected {
                wrong.push(format!("{rule} on {text} with {options:?}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn every_rule_has_a_case() {
    let is_tested =
        |name: &&str| TESTED_ELSEWHERE.contains(name) || cases().any(|case| case[0] == *name);
    assert_eq!(rule_names().filter(|name| !is_tested(name)).collect::<Vec<_>>(), [""; 0]);
}
