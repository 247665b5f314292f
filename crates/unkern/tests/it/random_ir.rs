//! Random integer arithmetic at widths from 1 to 128 bits, beside LLVM's own code for it.

use std::fmt::Write;

use crate::programs::ran;
use crate::unkern;
use crate::workshop::Workshop;

const WIDTHS: [u32; 14] = [1, 3, 8, 12, 16, 24, 32, 33, 48, 64, 65, 96, 128, 128];
const BINARY: [&str; 13] = [
    "add", "sub", "mul", "and", "or", "xor", "shl", "lshr", "ashr", "udiv", "urem", "sdiv", "srem",
];
const PREDICATES: [&str; 10] = ["eq", "ne", "ult", "ule", "ugt", "uge", "slt", "sle", "sgt", "sge"];
const INTRINSICS: [&str; 8] =
    ["umin", "umax", "smin", "smax", "uadd.sat", "sadd.sat", "usub.sat", "ssub.sat"];

struct Generator {
    random: unkern_ir::random::SplitMix64,
    /// Whether to leave out what has no form in halves, where a number has more than 64 bits.
    is_splittable: bool,
    body: String,
    values: Vec<(String, u32)>,
    count: usize,
}

impl Generator {
    fn below(&mut self, limit: usize) -> usize {
        self.random.below(limit)
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }

    fn emit(&mut self, text: String) -> String {
        self.count += 1;
        writeln!(self.body, "  %v{} = {text}", self.count).unwrap();
        format!("%v{}", self.count)
    }

    fn number(&mut self, bits: u32) -> String {
        let random = (0..5).fold(0_u128, |all, _| all << 30 | self.below(1 << 30) as u128);
        let number = self.pick(&[
            0,
            1,
            7,
            u128::MAX,
            1 << (bits - 1),
            (1 << (bits - 1)) - 1,
            random,
            random,
        ]);
        (number & u128::MAX >> (128 - bits)).to_string()
    }

    fn operand(&mut self, bits: u32) -> String {
        let number = self.number(bits);
        match self.below(if self.values.is_empty() { 2 } else { 5 }) {
            0 => number,
            1 => {
                writeln!(self.body, "  store volatile i{bits} {number}, ptr @cell").unwrap();
                self.emit(format!("load volatile i{bits}, ptr @cell"))
            }
            _ => {
                let index = self.values.len() - 1 - self.below(self.values.len().min(3));
                let (name, own) = self.values[index].clone();
                let cast = if own > bits { "trunc" } else { self.pick(&["zext", "sext"]) };
                if own == bits {
                    name
                } else {
                    self.emit(format!("{cast} i{own} {name} to i{bits}"))
                }
            }
        }
    }

    fn instruction(&mut self, bits: u32) -> String {
        let (ty, a, mut b) = (format!("i{bits}"), self.operand(bits), self.operand(bits));
        let is_plain = bits < 3 || (self.is_splittable && bits > 64);
        match self.below(if is_plain { 5 } else { 9 }) {
            0..4 => {
                let opcode = self.pick(
                    &BINARY[..if bits < 3 {
                        6
                    } else if is_plain {
                        9
                    } else {
                        13
                    }],
                );
                if opcode.contains("sh") {
                    b = self.emit(format!("and {ty} {b}, {}", (1 << bits.ilog2()) - 1));
                } else if opcode.len() == 4 {
                    let positive = self.emit(format!("lshr {ty} {b}, 1"));
                    b = self.emit(format!("or {ty} {positive}, 2"));
                }
                format!("{opcode} {ty} {a}, {b}")
            }
            4 => {
                let predicate = self.pick(&PREDICATES);
                let (holds, other) =
                    (self.emit(format!("icmp {predicate} {ty} {a}, {b}")), self.operand(bits));
                format!("select i1 {holds}, {ty} {other}, {ty} {a}")
            }
            5 => format!("call {ty} @llvm.{}.{ty}({ty} {a}, {ty} {b})", self.pick(&INTRINSICS)),
            6 => match self.pick(&["ctpop", "bitreverse", "ctlz", "cttz", "abs"]) {
                name @ ("ctpop" | "bitreverse") => format!("call {ty} @llvm.{name}.{ty}({ty} {a})"),
                name => format!("call {ty} @llvm.{name}.{ty}({ty} {a}, i1 false)"),
            },
            7 => {
                let (name, count, low) =
                    (self.pick(&["fshl", "fshr"]), self.operand(bits), self.pick(&[&a, &b]));
                format!("call {ty} @llvm.{name}.{ty}({ty} {a}, {ty} {low}, {ty} {count})")
            }
            _ => {
                let name = self.pick(&["uadd", "sadd", "usub", "ssub", "umul", "smul"]);
                let pair = self.emit(format!(
                    "call {{{ty}, i1}} @llvm.{name}.with.overflow.{ty}({ty} {a}, {ty} {b})"
                ));
                let [value, flag] = [0, 1]
                    .map(|index| self.emit(format!("extractvalue {{{ty}, i1}} {pair}, {index}")));
                format!("select i1 {flag}, {ty} {a}, {ty} {value}")
            }
        }
    }

    /// Prints a new value, in two halves.
    fn statement(&mut self) {
        let bits = self.pick(&WIDTHS);
        let text = self.instruction(bits);
        let value = self.emit(text);
        let whole = if bits == 128 {
            value.clone()
        } else {
            self.emit(format!("zext i{bits} {value} to i128"))
        };
        let upper = self.emit(format!("lshr i128 {whole}, 64"));
        let [high, low] = [upper, whole].map(|part| self.emit(format!("trunc i128 {part} to i64")));
        self.emit(format!(
            "call i32 (ptr, ...) @printf(ptr @format, i32 {}, i64 {high}, i64 {low})",
            &value[2..]
        ));
        self.values.push((value, bits));
    }
}

fn program(seed: u64, is_splittable: bool) -> String {
    let mut generator = Generator {
        random: unkern_ir::random::SplitMix64(seed),
        is_splittable,
        body: String::new(),
        values: Vec::new(),
        count: 0,
    };
    (0..400).for_each(|_| generator.statement());
    let head = "@cell = global i128 0, align 16\n@format = constant [15 x i8] c\"%d: %llx %llx\\0A\\00\"\ndeclare i32 @printf(ptr, ...)";
    format!("{head}\ndefine i32 @main() {{\n{}  ret i32 0\n}}\n", generator.body)
}

#[track_caller]
fn assert_same(got: &(i32, String), expected: &(i32, String), text: &str) {
    if let Some((got, expected)) = got.1.lines().zip(expected.1.lines()).find(|(a, b)| a != b) {
        let end = text.find(&format!("  %v{} =", expected.split(':').next().unwrap())).unwrap();
        panic!("{got} is not {expected}:\n{}", &text[end.saturating_sub(500)..end + 100]);
    }
    assert_eq!(got, expected);
}

#[test]
fn odd_widths_run_and_decompile_as_llvm_computes_them() {
    let workshop = Workshop::new();
    let seeds = std::env::var("UNKERN_SEEDS").map_or(2, |count| count.parse().unwrap());
    for (seed, is_splittable) in (0..seeds).flat_map(|seed| [(seed, false), (seed, true)]) {
        let text = program(seed, is_splittable);
        let mut ir = workshop.write("case.ll", &text);
        let expected = workshop.native("clang-19", "case.ll");
        assert_same(&ran(&[&ir]), &expected, &text);
        assert_same(&workshop.rebuilt(&ir), &expected, &text);
        if is_splittable {
            ir = workshop.write("narrow.ll", format!("target datalayout = \"e-p:32:32\"\n{text}"));
        }
        let simplified = unkern(&["lift", &ir, "--after", "elements"]).success();
        assert_eq!(simplified.contains(": i128"), !is_splittable);
        assert_same(&ran(&[&workshop.write("case.ir", simplified)]), &expected, &text);
    }
}
