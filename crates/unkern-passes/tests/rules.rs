//! Each rule applies to its example and not to its near miss, and changes no result.

use std::collections::HashMap;

use unkern_ir::text::parse;
use unkern_ir::{Bits, Function, Keyword, Op, Query, Type, Value, eval};
use unkern_passes::{Options, Stage, rule_names, run};

const TABLE: &str = include_str!("rules.txt");
/// These change control flow or memory accesses, and are tested on whole kernels.
const TESTED_ELSEWHERE: [&str; 8] = [
    "restore_loops",
    "chain_cases",
    "merge_vectors",
    "drop_unrolled_loop",
    "roll_up_steps",
    "split_arrays",
    "compute_lanewise",
    "share_branches",
];
const VARIABLES: [(&str, &str); 12] = [
    ("out", "ptr<global>"),
    ("a", "i32"),
    ("b", "i32"),
    ("c", "i32"),
    ("x", "i64"),
    ("y", "i64"),
    ("h", "i16"),
    ("k", "i16"),
    ("p", "bool"),
    ("q", "bool"),
    ("f", "f32"),
    ("g", "f32"),
];

/// Adds the lines that compute an expression, and gives its operand and type.
fn compile(
    tokens: &mut dyn Iterator<Item = String>,
    first: String,
    lines: &mut Vec<String>,
) -> (String, String) {
    if let Some(part) = TABLE.lines().find_map(|line| line.strip_prefix(&format!("{first} = "))) {
        return expression(part, lines);
    } else if Query::from_name(&first).is_some() {
        return expression(&format!("(query[{first},0]:i64)"), lines);
    } else if let Some((name, ty)) = VARIABLES.iter().find(|variable| variable.0 == first) {
        return (format!("%{name}"), ty.to_string());
    } else if first != "(" {
        return match first.rsplit_once('_') {
            Some((_, ty)) => (first.clone(), ty.to_owned()),
            None if first == "true" || first == "false" => (first, "bool".to_owned()),
            None => (format!("{first}_i32"), "i32".to_owned()),
        };
    }
    let (head, mut operands) = (tokens.next().unwrap(), Vec::new());
    while let Some(token) = tokens.next().filter(|token| token != ")") {
        operands.push(compile(tokens, token, lines));
    }
    let compares = ["eq", "ult", "slt", "fcmp["].iter().any(|name| head.starts_with(name));
    let (op, ty) = head
        .split_once(':')
        .unwrap_or_else(|| (&head, if compares { "bool" } else { &operands[0].1 }));
    let (name, args) = (
        format!("%{}", lines.len()),
        operands.iter().map(|operand| &*operand.0).collect::<Vec<_>>(),
    );
    let second = if op == "div_scale" { format!(", {name}_flag: bool") } else { String::new() };
    lines.push(format!("{name}: {ty}{second} = {op} {}", args.join(", ")));
    (name, ty.to_owned())
}

fn expression(text: &str, lines: &mut Vec<String>) -> (String, String) {
    let spaced = text.replace('(', " ( ").replace(')', " ) ");
    let mut tokens = spaced.split_whitespace().map(str::to_owned);
    let first = tokens.next().unwrap();
    compile(&mut tokens, first, lines)
}

fn kernel(text: &str, rule: &str) -> String {
    let mut lines = Vec::new();
    let (mut result, ty) = expression(text, &mut lines);
    if ty == "bool" {
        lines.push(format!("%wide: i32 = zext {result}"));
        result = "%wide".to_owned();
    }
    let required = if rule == "required_size" { "required 16 16 16" } else { "" };
    let described = "param \"\" \"given\" size 8\n".repeat(VARIABLES.len());
    let params = VARIABLES.map(|(name, ty)| format!("%{name}: {ty}")).join(", ");
    format!(
        "unkern-ir 1\nfunc \"k\" {{ wave 64 kernel group 4096 local 0 private 0 {required}\n{described}b0({params}):\n{}\nstore %out, {result}\nreturn }}",
        lines.join("\n")
    )
}

/// What a kernel of one block stores, in a wave of one lane.
fn stored(function: &Function, seed: u64) -> (Type, Bits) {
    let mut state = seed;
    let mut random = |ty: Type| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        let bits = Bits::from(state.rotate_left(23));
        match state >> 61 {
            _ if ty.is_float() => ty.rounded((bits % 2000) as f64 / 7.0 - 100.1),
            0 => ty.wrap([0, 1, Bits::MAX, ty.sign_bit()][bits as usize % 4]),
            1..4 => ty.wrap(bits) >> ((state >> 50) % u64::from(ty.bits())),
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
    let before = parse(&kernel(text, rule)).unwrap_or_else(|error| panic!("{text}: {error}"));
    let mut after = before.clone();
    let hits = run(&mut after, Stage::LAST, options).unwrap();
    for seed in (0..200).filter(|_| marks != "?") {
        let ((ty, old), (_, new)) =
            (stored(&before.functions[0], seed), stored(&after.functions[0], seed));
        // A division by zero means nothing in source, and each expansion gives its own result.
        let divides_by_zero = text.contains("Q1")
            && stored(&parse(&kernel("b", rule)).unwrap().functions[0], seed).1 == 0;
        let is_near = marks == "~"
            && (old.abs_diff(new) <= 3 || [old, new].iter().all(|&bits| ty.real(bits).is_nan()));
        assert!(
            old == new || is_near || divides_by_zero,
            "{text} gave {old:#x}, and then {new:#x} from\n{after}"
        );
    }
    hits.iter().any(|hit| hit.0 == rule)
}

fn cases() -> impl Iterator<Item = [&'static str; 4]> {
    TABLE.lines().filter(|line| !line.starts_with('#')).filter_map(|line| {
        let [name, hit, miss] = line.split(" | ").collect::<Vec<_>>()[..] else { return None };
        let (rule, marks) = name.split_once(' ').unwrap_or((name, ""));
        Some([rule, marks, hit, miss])
    })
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
            (hit, &exact, marks != "~"),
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
