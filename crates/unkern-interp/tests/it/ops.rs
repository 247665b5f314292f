//! The wave driver's loops over lanes must agree with the evaluator's dispatcher.

use std::collections::HashMap;

use unkern_interp::Grid;
use unkern_interp::wave::{Form, Program, Settings};
use unkern_ir::random::SplitMix64;
use unkern_ir::{
    Approximation, Bits, FloatCondition, Function, Keyword, NarrowFloat, Op, Rounding, Value,
};

use crate::{kernel, launch, words};

const ITEMS: u32 = 200;
/// Each work-item has four 16-byte slots: three operands, and its results.
const WORDS_PER_ITEM: u32 = 16;

fn operands() -> Vec<u32> {
    let edges = [
        0,
        1,
        31,
        32,
        0x7fff,
        0x8000,
        u32::MAX,
        1 << 31,
        u32::MAX >> 1,
        0x3f80_0000,
        0x7f80_0000,
        0x3ff0_0000,
        0x4020_0000,
    ];
    let mut random = SplitMix64(7);
    let word = |_| {
        let bits = random.bits();
        edges.get((bits >> 27) as usize % 26).copied().unwrap_or((bits >> 32) as u32)
    };
    (0..ITEMS * WORDS_PER_ITEM).map(word).collect()
}

/// Runs one work-item of a kernel of one block, op by op. Its buffer lies at address zero.
fn evaluate(function: &Function, id: u32, buffer: &mut [u8]) {
    let mut known: HashMap<Value, Vec<Bits>> = HashMap::from([(function.params()[0], vec![0])]);
    for (_, inst) in function.placed() {
        let data = &function.insts[inst];
        let value = |&it: &Value| {
            function.as_constant(it).map_or_else(|| known[&it].clone(), |it| vec![it])
        };
        let operands: Vec<Vec<Bits>> = data.args.iter().map(value).collect();
        let (types, result_types) = (function.types(&data.args), function.types(&data.results));
        let results: Vec<Vec<Bits>> = match data.op {
            Op::Query { .. } => vec![vec![id.into()]],
            Op::Load { .. } => {
                let (ty, bytes) = (result_types[0], &buffer[operands[0][0] as usize..]);
                let number =
                    |bytes: &[u8]| bytes.iter().rev().fold(0, |all, &it| all << 8 | Bits::from(it));
                vec![
                    bytes
                        .chunks(ty.element().bytes() as usize)
                        .take(ty.lanes())
                        .map(number)
                        .collect(),
                ]
            }
            Op::Store { .. } => {
                let size = types[1].element().bytes() as usize;
                for (place, bits) in
                    buffer[operands[0][0] as usize..].chunks_mut(size).zip(&operands[1])
                {
                    place.copy_from_slice(&bits.to_le_bytes()[..size]);
                }
                Vec::new()
            }
            op => {
                let operands = Vec::from_iter(operands.iter().map(Vec::as_slice));
                let results = function.floats.pure(op, &types, &result_types, &operands).unwrap();
                results.iter().map(|it| it.to_vec()).collect()
            }
        };
        known.extend(data.results.iter().copied().zip(results));
    }
}

#[track_caller]
fn check(op: &str, inputs: &[&str], results: &[&str]) {
    let mut body = "%5: i64 = shl %1, 6_i32\n%6: ptr<global> = ptr_add %0, %5\n".to_owned();
    let at =
        |value: usize, offset: usize| format!("%{value}: ptr<global> = ptr_add %6, {offset}_i64\n");
    for (index, &ty) in inputs.iter().enumerate() {
        let (pointer, byte, value) = (10 + index, 20 + index, 30 + index);
        body += &at(pointer, 16 * index);
        body += &match ty {
            "bool" => {
                format!("%{byte}: i8 = load %{pointer}\n%{value}: bool = slt %{byte}, 0_i8\n")
            }
            _ => format!("%{value}: {ty} = load %{pointer}\n"),
        };
    }
    let outputs: Vec<String> =
        results.iter().zip(40..).map(|(ty, value)| format!("%{value}: {ty}")).collect();
    let arguments: Vec<String> = (30..30 + inputs.len()).map(|value| format!("%{value}")).collect();
    body += &format!("{} = {op} {}\n", outputs.join(", "), arguments.join(", "));
    for (index, &ty) in results.iter().enumerate() {
        let (pointer, value, stored) = (50 + index, 40 + index, 60 + index);
        body += &at(pointer, 48 + 8 * index);
        body += &match ty {
            "bool" => format!("%{stored}: i64 = zext %{value}\n"),
            // Widening shows stray bits above a narrow result.
            "i8" | "i16" | "i32" => format!("%{stored}: i64 = zext %{value}\n"),
            // Which NaN an op gives is left open.
            _ if ty.starts_with('f') && !ty.contains('x') => format!(
                "%7{index}: bool = fcmp[uno] %{value}, %{value}\n%{stored}: {ty} = select %7{index}, 1.0_{ty}, %{value}\n"
            ),
            _ => format!("%{stored}: {ty} = select true, %{value}, %{value}\n"),
        };
        body += &format!("store %{pointer}, %{stored}\n");
    }
    let module = kernel(64, &(body + "return"));
    let (launch, before) = launch(Grid::line(ITEMS, ITEMS / 2), &operands());
    let (mut waves, mut items) = (before.clone(), before.objects()[0].bytes().to_vec());
    Program::new(&module, 0, Form::Thread).run(&launch, &mut waves, &Settings::default()).unwrap();
    (0..ITEMS).for_each(|id| evaluate(&module.functions[0], id, &mut items));
    assert!(waves.objects()[0].bytes() == items, "{op} {inputs:?} -> {results:?}");
    assert!(words(&waves) != words(&before));
}

#[test]
fn integers() {
    for ty in ["i8", "i16", "i32", "i64", "i128", "i32x2"] {
        for op in "add sub mul udiv srem umin umax smin smax and or xor uadd_sat".split(' ') {
            check(op, &[ty, ty], &[ty]);
        }
        ["not", "popcount", "clz", "ctz"].into_iter().for_each(|op| check(op, &[ty], &[ty]));
        ["shl", "lshr", "ashr"].into_iter().for_each(|op| check(op, &[ty, "i32"], &[ty]));
        ["select", "masked"].into_iter().for_each(|op| check(op, &["bool", ty, ty], &[ty]));
    }
    for ty in ["i16", "i32", "i64"] {
        "eq ne ult ule slt sle".split(' ').for_each(|op| check(op, &[ty, ty], &["bool"]));
        ["umul_high", "smul_high"].into_iter().for_each(|op| check(op, &[ty, ty], &[ty]));
        ["add_carry", "sub_borrow"]
            .into_iter()
            .for_each(|op| check(op, &[ty, ty, "bool"], &[ty, "bool"]));
        check("funnel_right", &[ty, ty, "i32"], &[ty]);
    }
    check("not", &["bool"], &["bool"]);
}

#[test]
fn conversions() {
    let widths = ["i8", "i16", "i32", "i64", "i128"];
    for (index, &narrow) in widths.iter().enumerate() {
        check("sext", &["bool"], &[narrow]);
        for &wide in &widths[index + 1..] {
            ["zext", "sext"].into_iter().for_each(|op| check(op, &[narrow], &[wide]));
            check("trunc", &[wide], &[narrow]);
        }
        if let Some(&double) = widths.get(index + 1) {
            check("join", &[narrow, narrow], &[double]);
            check("high", &[double], &[narrow]);
        }
        for float in ["f16", "f32", "f64"] {
            ["sitof", "uitof"].into_iter().for_each(|op| check(op, &[narrow], &[float]));
            ["ftos", "ftou"].into_iter().for_each(|op| check(op, &[float], &[narrow]));
        }
    }
    for (from, to) in [("f16", "f32"), ("f32", "f16"), ("f32", "f64"), ("f64", "f32")] {
        ["fconvert", "fconvert[rounding=up]"].into_iter().for_each(|op| check(op, &[from], &[to]));
    }
    each::<NarrowFloat>("narrow_code").for_each(|op| check(&op, &["f32"], &["i32"]));
    each::<NarrowFloat>("narrow_value").for_each(|op| check(&op, &["i32"], &["f32"]));
    check("insert[1]", &["i16x4", "i16"], &["i16x4"]);
    check("trunc", &["i32x4"], &["i16x4"]);
    check("vector", &["i32", "i32"], &["i32x2"]);
    check("extract[2]", &["i16x4"], &["i16"]);
}

fn each<K: Keyword>(op: &str) -> impl Iterator<Item = String> {
    K::ALL.iter().map(move |case| format!("{op}[{}]", case.name()))
}

#[test]
fn floats() {
    for ty in ["f16", "f32", "f64"] {
        "fadd fsub fmul fdiv fmin fmax".split(' ').for_each(|op| check(op, &[ty, ty], &[ty]));
        "fneg fabs sqrt fract frexp_mantissa".split(' ').for_each(|op| check(op, &[ty], &[ty]));
        each::<Rounding>("round")
            .chain(each::<Approximation>("approximate"))
            .for_each(|op| check(&op, &[ty], &[ty]));
        each::<FloatCondition>("fcmp").for_each(|op| check(&op, &[ty, ty], &["bool"]));
        check("fma", &[ty, ty, ty], &[ty]);
        check("ldexp", &[ty, "i32"], &[ty]);
        check("fclass", &[ty, "i32"], &["bool"]);
        check("frexp_exponent", &[ty], &["i32"]);
    }
    check("div_scale", &["f32"; 3], &["f32", "bool"]);
}
