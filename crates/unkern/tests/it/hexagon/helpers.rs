//! The C for an instruction does what the interpreter does, which is tested against QEMU.
//!
//! `UNKERN_EVERY=1` takes all opcodes that compute on registers, and not only a sample.

use std::fmt::Write;

use unkern::hexagon::{Class, Decoder, Instruction, Opcode, Register, Value};

use crate::unkern;
use crate::workshop::Workshop;

const COVERAGE: &str = include_str!("../../../../../docs/hexagon-coverage.md");

/// Calls each case on several inputs, and prints a line with a digest of what it stores.
const DRIVER: &str = "
int putchar(int);
extern void (*const cases[])(unsigned *, unsigned *);
_Alignas(128) unsigned in[512], out[256];
static const unsigned edges[] = {0, 1, 31, 0x7fffffff, 0x80000000, 0x80008000, -1, -33, 0x7f800000, 0x7ff00000, 0x3fc00000};
int main(void) {
    unsigned state = 1;
    for (int i = 0; i < 512; i++) {
        state = state * 1664525 + 1013904223;
        in[i] = state >> 30 ? state ^ state >> 15 : edges[(state >> 8 & 255) * 11 >> 8];
    }
    for (int i = 0; cases[i]; i++) {
        unsigned digest = 0;
        for (int round = 0; round < 6; round++) {
            int count = ((int (*)(unsigned *, unsigned *))cases[i])(in + 32 * round, out);
            for (int at = 0; at < count; at++)
                digest = (digest ^ out[at] ^ digest >> 15) * 16777619;
        }
        for (int shift = 0; shift < 32; shift += 4)
            putchar('a' + (digest >> shift & 15));
        putchar('\\n');
    }
    return 0;
}";

fn decode(word: u32) -> Option<Instruction> {
    Some(Decoder::default().decode(&word.to_le_bytes(), 0).ok()?.instructions[0])
}

/// An instruction with this opcode on the first eight registers.
fn instance(opcode: &Opcode, noise: u32) -> Option<Instruction> {
    let mut word = opcode.bits | noise & !opcode.mask & !0x19_1919 | 0xc000;
    for (operand, number) in
        decode(word | 0xc000).or(decode(word ^ 2 & !opcode.mask))?.operands().zip([0, 2, 4, 6, 6])
    {
        if matches!(operand.value, Value::Register(_)) {
            word = word & !operand.mask | number << operand.mask.trailing_zeros() & operand.mask;
        }
    }
    let is_plain = |it: Register| {
        matches!(
            it.class,
            Class::General | Class::Predicate | Class::Vector | Class::VectorPredicate
        )
    };
    let named = |it: &Instruction| {
        let mut operands = it.operands();
        operands.all(|it| !matches!(it.value, Value::Register(own) if !own.parts().all(is_plain)))
    };
    decode(word).filter(|it| std::ptr::eq(it.opcode(), opcode) && it.flow().is_none() && named(it))
}

/// A function that loads an instruction's registers, runs it, and stores its results.
fn case(instruction: &Instruction) -> String {
    let mut text = "r11:10 = combine(r1,r0)\nr12 = ##0x1010101\n".to_owned();
    let written: Vec<Register> = instruction.writes().flat_map(Register::parts).collect();
    for it in instruction.reads().flat_map(Register::parts).chain(written.iter().copied()) {
        let number = u32::from(it.number);
        let _ = match it.class {
            Class::General => writeln!(text, "{it} = memw(r10+#{})", 4 * number),
            Class::Predicate => writeln!(text, "r13 = memw(r10+#{})\n{it} = r13", 64 + 4 * number),
            Class::Vector => writeln!(text, "{it} = vmem(r10+#{number})"),
            Class::VectorPredicate => {
                writeln!(text, "v9 = vmem(r10+#{number})\n{it} = vand(v9,r12)")
            }
            _ => Ok(()),
        };
    }
    let _ = writeln!(text, ".word {}", instruction.word);
    let mut words = 0_usize;
    for it in written {
        let (at, vector) = (4 * words, words.div_ceil(32));
        let (store, end) = match it.class {
            Class::General => (format!("memw(r11+#{at}) = {it}"), words + 1),
            Class::Predicate => (format!("r13 = {it}\nmemw(r11+#{at}) = r13"), words + 1),
            Class::Vector => (format!("vmem(r11+#{vector}) = {it}"), 32 * vector + 32),
            Class::VectorPredicate => {
                (format!("v9 = vand({it},r12)\nvmem(r11+#{vector}) = v9"), 32 * vector + 32)
            }
            _ => continue,
        };
        (text, words) = (text + &store + "\n", end);
    }
    text + &format!("r0 = #{words}\njumpr r31\n")
}

#[test]
fn the_c_for_an_instruction_does_what_it_does() {
    let every = std::env::var("UNKERN_EVERY").map_or(12, |it| it.parse().unwrap());
    let opaque = COVERAGE.split_once("## Opaque").unwrap().1;
    let computes = |it: &&Opcode| {
        let needs_more = [".new", ".tmp", "pc", "mem"].iter().any(|part| it.syntax.contains(part));
        let is_opaque = it.name.starts_with('Y') || opaque.contains(&format!("`{}`", it.name));
        !(it.may_load() || it.may_store() || it.is_half() || needs_more || is_opaque)
    };
    let all = Opcode::all().iter().filter(computes).zip(1_u32..).step_by(every);
    let cases: Vec<_> =
        all.filter_map(|it| instance(it.0, it.1.wrapping_mul(0x9e37_79b9))).collect();
    assert!(cases.len() * every > 1200, "{}", cases.len());
    let (mut code, mut table) = (".text\n".to_owned(), ".data\n.globl cases\ncases:\n".to_owned());
    for instruction in &cases {
        let name = instruction.opcode().name;
        let _ = write!(code, ".type {name},@function\n{name}:\n{}", case(instruction));
        let _ = writeln!(table, ".word {name}");
    }
    let workshop = Workshop::new();
    workshop.object(DRIVER, "-O1 -fno-pic");
    workshop.tool("mv code.o driver.o");
    workshop.object(&format!("{code}{table}.word 0\n"), "-mhvx -mhvx-length=128b");
    workshop.tool("ld.lld-19 -r driver.o code.o -o all.o");
    let outcome = unkern(&["verify", "--exact", &workshop.path("all.o")]);
    let line =
        outcome.stdout.split_once("line ").and_then(|it| it.1.split(' ').next()?.parse().ok());
    let culprit = line.and_then(|it: usize| cases.get(it - 1)).map(Instruction::to_string);
    assert_eq!(outcome.status, 0, "{}{}{culprit:?}", outcome.stdout, outcome.stderr);
}
