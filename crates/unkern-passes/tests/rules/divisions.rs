//! A product and a shift become a division just where they are one, which a narrow type shows by exhaustion.

use unkern_ir::Op;
use unkern_passes::{Options, Stage, run};

use crate::table::kernel;

/// The divisor, if the passes make one division of an expression on 16 bits.
fn divisor(text: &str, op: Op) -> Option<i128> {
    let mut module = kernel(text, "", 16);
    run(&mut module, Stage::Values, &Options::default()).unwrap();
    let function = &module.functions[0];
    let store = &function.insts[function.placed().last()?.1];
    let operands =
        function.operands_of(op, store.args[1]).filter(|it| it[0] == function.params()[1])?;
    Some(function.as_constant(operands[1])? as i128)
}

#[test]
fn magic_numbers_are_told_from_their_neighbours() {
    let (mut folded, mut left) = (0, 0);
    for by in [3_i128, 5, 7, 10, 13, 100, 641, 1000, 12345] {
        for (shift, error) in
            (0..=by.ilog2()).flat_map(|shift| [0, 1, 2].map(|error| (shift, error)))
        {
            let magic = (1 << (16 + shift)) / by + error;
            let unsigned = format!("(lshr (umul_high a {magic}) {shift})");
            let is_exact = (0..1 << 16).all(|x| (x * magic) >> (16 + shift) == x / by);
            let mut outcomes = vec![(divisor(&unsigned, Op::Udiv), is_exact, unsigned)];
            if magic < 1 << 15 {
                let signed = format!(
                    "(add (ashr (smul_high a {magic}) {shift}) (lshr (smul_high a {magic}) 15))"
                );
                let is_exact = (-1 << 15..1 << 15)
                    .all(|x| ((x * magic) >> (16 + shift)) + i128::from(x < 0) == x / by);
                outcomes.push((divisor(&signed, Op::Sdiv), is_exact, signed));
            }
            for (found, is_exact, text) in outcomes.into_iter().filter(|_| magic > 8) {
                assert_eq!(found == Some(by), is_exact, "{text} gave {found:?}");
                *if is_exact { &mut folded } else { &mut left } += 1;
            }
        }
    }
    assert!(folded > 10 && left > 100, "{folded} {left}");
}
