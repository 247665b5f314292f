//! z3 proves that the passes keep the value of each integer example and near miss, at every width.

use unkern_passes::{Options, Stage, run};

use crate::smt::{answers, is_about_integers, question};
use crate::table::{cases, kernel};

const WIDTHS: [u32; 4] = [8, 16, 32, 64];

#[test]
fn integer_rules_hold_at_every_width() {
    let (mut labels, mut questions, mut narrow_rules) = (Vec::new(), Vec::new(), Vec::new());
    // A helper holds the same ops, and a call has no formula.
    let options =
        Options { disabled_rules: vec!["outline_bodies".to_owned()], ..Options::default() };
    for [rule, marks, hit, miss] in cases().filter(|case| !case[1].contains('?')) {
        if !is_about_integers(&kernel(hit, rule, 32).functions[0]) {
            continue;
        }
        let (widths, mut hits) = (if marks.contains('=') { &[32][..] } else { &WIDTHS }, 0);
        for (&width, text) in widths.iter().flat_map(|width| [(width, hit), (width, miss)]) {
            let before = kernel(text, rule, width);
            let mut after = before.clone();
            let applied = run(&mut after, Stage::LAST, &options).unwrap();
            hits += usize::from(text == hit && applied.iter().any(|it| it.0 == rule));
            if is_about_integers(&before.functions[0]) {
                labels.push(format!("{rule}: {text} at {width} bits"));
                questions.push(question(&before.functions[0], &after.functions[0]));
            }
        }
        narrow_rules.extend((hits < widths.len()).then_some(rule));
    }
    let unproved: Vec<_> =
        labels.iter().zip(answers(&questions)).filter(|it| it.1 != "unsat").collect();
    assert!(unproved.is_empty(), "{unproved:#?}");
    // These apply only at some widths. Every other rule had its part in each proof.
    let particular = "shift_before_mask shift_by_half fill_lower_half count_both_halves widen_what_fitted \
        signed_field promote_operation promote_upper_half promote_halves name_clamp name_bitselect \
        name_rotate name_abs_diff name_hadd";
    assert_eq!(narrow_rules.join(" "), particular);
}

#[test]
fn false_rules_are_refuted() {
    let rules = [
        ["(lshr (shl a 1) 1)", "a"],
        ["(sdiv a 4)", "(ashr a 2)"],
        ["(select:i32 (eq (urem a 100) 65) 97 (urem a 100))", "(urem a 100)"],
        ["(umul_high a 0x55)", "(udiv a 3)"],
    ];
    let ask = |(sides, width): (&[&str; 2], u32)| {
        let [before, after] = sides.map(|text| kernel(text, "", width));
        question(&before.functions[0], &after.functions[0])
    };
    let questions: Vec<String> =
        rules.iter().flat_map(|rule| WIDTHS.map(|width| ask((rule, width)))).collect();
    assert_eq!(answers(&questions), ["sat"; 16]);
}
