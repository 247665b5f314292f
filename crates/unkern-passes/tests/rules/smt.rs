//! Asks z3 whether two kernels of one block store the same.

use std::collections::HashMap;
use std::io::Write;
use std::process::{Command, Stdio};

use unkern_ir::{Builtin, Flavour, Function, Op, OpClass, Value};

/// Gives a term for an op on terms, or `None` if the theory cannot say it.
type Theory = fn(&Function, Op, u32, &[Value], &[String]) -> Option<String>;

/// Whether a kernel computes with integers alone, and knows nothing of its launch.
pub fn is_about_integers(function: &Function) -> bool {
    function.placed().map(|(_, inst)| &function.insts[inst]).all(|data| {
        !matches!(data.op.info().class, OpClass::Wave | OpClass::Control)
            && data.args.iter().chain(&data.results).all(|&it| !function.ty(it).is_float())
    })
}

fn vector(bits: u32, number: u128) -> String {
    format!("(_ bv{number} {bits})")
}

/// Booleans are vectors of one bit.
fn bit_vectors(
    function: &Function,
    op: Op,
    bits: u32,
    args: &[Value],
    terms: &[String],
) -> Option<String> {
    let (a, b, c) = (&terms[0], terms.get(1).unwrap_or(&terms[0]), terms.last()?);
    let from = function.ty(args[0]).bits();
    let low = |term: &str, bits: u32| format!("((_ extract {} 0) {term})", bits - 1);
    let count = |term: &str, to: u32| {
        low(&format!("((_ zero_extend 256) (bvurem {term} {}))", vector(32, bits.into())), to)
    };
    let choose = |test: String, yes: &str, no: &str| format!("(ite {test} {yes} {no})");
    let truth = |name: &str| choose(format!("({name} {a} {b})"), "#b1", "#b0");
    let (zero, is_set) =
        (vector(bits, 0), |bit: u32| format!("(= ((_ extract {bit} {bit}) {a}) #b1)"));
    let nonzero = |name: &str, otherwise: &str| {
        choose(format!("(= {b} {zero})"), otherwise, &format!("({name} {a} {b})"))
    };
    Some(match op {
        Op::Add | Op::PtrAdd => format!("(bvadd {a} {b})"),
        Op::Sub | Op::Mul | Op::And | Op::Or | Op::Xor => format!("(bv{} {a} {b})", op.name()),
        Op::PtrIndex { stride } => {
            format!("(bvadd {a} (bvmul {b} {}))", vector(bits, stride.into()))
        }
        Op::Not => format!("(bvnot {a})"),
        Op::Udiv | Op::Sdiv => nonzero(&format!("bv{}", op.name()), &zero),
        Op::Urem | Op::Srem => nonzero(&format!("bv{}", op.name()), a),
        Op::Shl | Op::Lshr | Op::Ashr => format!("(bv{} {a} {})", op.name(), count(b, bits)),
        Op::FunnelRight => low(&format!("(bvlshr (concat {a} {b}) {})", count(c, 2 * bits)), bits),
        Op::Eq => truth("="),
        Op::Ne => truth("distinct"),
        Op::Ult | Op::Ule | Op::Slt | Op::Sle => truth(&format!("bv{}", op.name())),
        Op::Select => choose(format!("(= {a} #b1)"), b, c),
        Op::Umin | Op::Smin => choose(format!("(bv{}lt {a} {b})", &op.name()[..1]), a, b),
        Op::Umax | Op::Smax => choose(format!("(bv{}lt {a} {b})", &op.name()[..1]), b, a),
        Op::UaddSat => choose(
            format!("(bvult (bvnot {a}) {b})"),
            &format!("(bvnot {zero})"),
            &format!("(bvadd {a} {b})"),
        ),
        Op::Abs => choose(format!("(bvslt {a} {zero})"), &format!("(bvneg {a})"), a),
        Op::Zext => format!("((_ zero_extend {}) {a})", bits - from),
        Op::Sext => format!("((_ sign_extend {}) {a})", bits - from),
        Op::Trunc | Op::IntToPtr | Op::PtrToInt => low(a, bits),
        Op::High => format!("((_ extract {} {bits}) {a})", from - 1),
        Op::Join => format!("(concat {b} {a})"),
        Op::Popcount => {
            // Halves are added as a tree, as the rules add them.
            let mut sums: Vec<_> =
                (0..bits).map(|bit| choose(is_set(bit), &vector(8, 1), &vector(8, 0))).collect();
            while sums.len() > 1 {
                sums = sums.chunks(2).map(|pair| format!("(bvadd {})", pair.join(" "))).collect();
            }
            low(&format!("((_ zero_extend 128) {})", sums[0]), bits)
        }
        Op::Clz => (0..bits).fold(vector(bits, bits.into()), |rest, bit| {
            choose(is_set(bit), &vector(bits, (bits - 1 - bit).into()), &rest)
        }),
        Op::Ctz => (0..bits).rfold(vector(bits, bits.into()), |rest, bit| {
            choose(is_set(bit), &vector(bits, bit.into()), &rest)
        }),
        Op::Builtin { function, flavour } => {
            let (sign, extend) =
                if flavour == Flavour::Signed { ("s", "sign") } else { ("u", "zero") };
            let less = |x: &str, y: &str| format!("(bv{sign}lt {x} {y})");
            match function {
                Builtin::Clamp => choose(less(a, b), b, &choose(less(c, a), c, a)),
                Builtin::Bitselect => format!("(bvor (bvand {a} (bvnot {c})) (bvand {b} {c}))"),
                Builtin::Rotate => {
                    let left = format!("(bvurem {b} {})", vector(bits, bits.into()));
                    format!(
                        "(bvor (bvshl {a} {left}) (bvlshr {a} (bvsub {} {left})))",
                        vector(bits, bits.into())
                    )
                }
                Builtin::AbsDiff => {
                    choose(less(a, b), &format!("(bvsub {b} {a})"), &format!("(bvsub {a} {b})"))
                }
                Builtin::Hadd => format!(
                    "((_ extract {bits} 1) (bvadd ((_ {extend}_extend 1) {a}) ((_ {extend}_extend 1) {b})))"
                ),
                Builtin::Mul24 => format!("(bvmul {a} {b})"),
                Builtin::Mad24 => format!("(bvadd (bvmul {a} {b}) {c})"),
                _ => return None,
            }
        }
        _ => return None,
    })
}

/// Linear arithmetic, in which a division by a constant is quick to decide. Values are unsigned.
fn whole_numbers(
    function: &Function,
    op: Op,
    bits: u32,
    args: &[Value],
    terms: &[String],
) -> Option<String> {
    let power = |bits: u32| {
        1_u128.checked_shl(bits).map_or(format!("(* {} 2)", 1_u128 << 127), |it| it.to_string())
    };
    let (a, from) = (&terms[0], function.ty(args[0]).bits());
    let signed = format!("(- {a} (ite (< (* 2 {a}) {0}) 0 {0}))", power(from));
    let constant = || function.as_constant(*args.get(1)?);
    let divisor = || Some(function.ty(args[0]).signed(constant()?)).filter(|&it| it > 0);
    let quotient =
        |by| format!("(ite (< {signed} 0) (- (div (- {signed}) {by})) (div {signed} {by}))");
    let exact = match op {
        Op::Add | Op::Sub => {
            format!("({} {a} {})", if op == Op::Add { "+" } else { "-" }, terms[1])
        }
        Op::Mul => format!("(* {a} {})", constant()?),
        Op::UmulHigh => format!("(div (* {a} {}) {})", constant()?, power(bits)),
        Op::SmulHigh => format!("(div (* {signed} {}) {})", divisor()?, power(bits)),
        Op::Lshr => format!("(div {a} {})", 1_u128 << (constant()? % u128::from(bits))),
        Op::Ashr => format!("(div {signed} {})", 1_u128 << (constant()? % u128::from(bits))),
        Op::Udiv => format!("(div {a} {})", divisor()?),
        Op::Urem => format!("(mod {a} {})", divisor()?),
        Op::Sdiv => quotient(divisor()?),
        Op::Srem => format!("(- {signed} (* {} {}))", quotient(divisor()?), divisor()?),
        Op::And if (constant()? + 1).is_power_of_two() => format!("(mod {a} {})", constant()? + 1),
        Op::Zext | Op::Trunc => a.clone(),
        _ => return None,
    };
    let fits = matches!(op, Op::UmulHigh | Op::Lshr | Op::Udiv | Op::Urem | Op::And | Op::Zext);
    Some(if fits { exact } else { format!("(mod {exact} {})", power(bits)) })
}

/// The term for what a kernel stores. An undefined value is taken as zero.
fn stored(
    function: &Function,
    theory: Theory,
    constant: fn(u32, u128) -> String,
) -> Option<String> {
    let params = function.params().iter().enumerate();
    let mut names: HashMap<Value, String> =
        params.map(|(index, &it)| (it, format!("p{index}"))).collect();
    let mut bindings = String::new();
    for (depth, (_, inst)) in function.placed().enumerate() {
        let data = &function.insts[inst];
        let term = |&arg: &Value| {
            names.get(&arg).cloned().unwrap_or_else(|| {
                constant(function.ty(arg).bits(), function.as_constant(arg).unwrap_or(0))
            })
        };
        let terms: Vec<String> = data.args.iter().map(term).collect();
        if matches!(data.op, Op::Store { .. }) {
            return Some(format!("{bindings}{}{}", terms[1], ")".repeat(depth)));
        }
        let term =
            theory(function, data.op, function.ty(data.results[0]).bits(), &data.args, &terms)?;
        bindings += &format!("(let ((v{depth} {term})) ");
        names.insert(data.results[0], format!("v{depth}"));
    }
    None
}

/// A script that is `unsat` if the kernels always store the same.
pub fn question(first: &Function, second: &Function) -> String {
    let widths = first.params().iter().map(|&it| first.ty(it).bits()).enumerate();
    let divides = |function: &Function| {
        [Op::Udiv, Op::Sdiv, Op::UmulHigh, Op::SmulHigh].into_iter().any(|op| function.has_op(op))
    };
    let linear =
        [first, second].map(|it| stored(it, whole_numbers, |_, number| number.to_string()));
    let (declarations, [a, b]): (Vec<String>, _) = match linear {
        [Some(a), Some(b)] if divides(first) || divides(second) => {
            let declare = |(index, bits)| {
                format!(
                    "(declare-const p{index} Int) (assert (<= 0 p{index} {}))",
                    u128::MAX >> (128 - bits)
                )
            };
            (widths.map(declare).collect(), [a, b])
        }
        _ => {
            let term = |it| {
                stored(it, bit_vectors, vector)
                    .unwrap_or_else(|| panic!("an op has no formula in\n{it}"))
            };
            (
                widths
                    .map(|(index, bits)| format!("(declare-const p{index} (_ BitVec {bits}))"))
                    .collect(),
                [first, second].map(term),
            )
        }
    };
    format!("{} (assert (distinct {a} {b})) (check-sat) (reset)\n", declarations.join(" "))
}

/// `sat`, `unsat` or `unknown` for each question.
pub fn answers(questions: &[String]) -> Vec<String> {
    let mut z3 = Command::new("z3");
    let mut z3 = z3
        .args(["-in", "-t:120000"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .expect("these tests need z3");
    let mut input = z3.stdin.take().unwrap();
    let script = questions.concat();
    let writer = std::thread::spawn(move || input.write_all(script.as_bytes()).unwrap());
    let output = String::from_utf8(z3.wait_with_output().unwrap().stdout).unwrap();
    writer.join().unwrap();
    assert_eq!(output.lines().count(), questions.len(), "{output}");
    output.lines().map(str::to_owned).collect()
}
