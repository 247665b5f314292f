//! What the C says, that it does what the code does, and that it owns up where it may not.

use crate::unkern;
use crate::workshop::Workshop;

const SHAPES: &str = include_str!("../../samples/hexagon.c");

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no `{part}` in:\n{text}"));
}

#[track_caller]
pub fn assert_same(arguments: &[&str]) {
    let report = unkern(&[&["verify"], arguments].concat()).success();
    assert!(report.starts_with("same "), "{report}");
}

#[test]
fn hard_shapes_behave_the_same_in_every_build() {
    let workshop = Workshop::new();
    for options in ["-O0 -fno-pic", "-O2 -fno-pic -G8", "-Os -fPIC"] {
        let mut file = workshop.object(SHAPES, options);
        if options.ends_with("-fPIC") {
            workshop.tool("ld.lld-19 -shared code.o -o code.so");
            file = workshop.path("code.so");
        }
        unkern(&["decompile", &file]).success();
        assert_same(&[&file]);
    }
}

#[test]
fn the_machine_does_not_show() {
    let source = r#"
        int printf(const char *, ...);
        void step(void);
        int counts[8];
        long long widen(int a, long long b) { return a + b * 3; }
        double product(double a, double b) { return a * b; }
        float ratio(float a, float b) { return a / b; }
        int divide(int a, int b) { return a / b + a % 7; }
        int clip(int a, int b) { return __builtin_HEXAGON_A2_addsat(a, b); }
        int sum(const short *items, int n) { int all = 0; for (int i = 0; i < n; i++) all += items[i]; return all; }
        int keep(int a, int b, int c, int d) { step(); printf("%d %s %f\n", a, "word", b * 1.5); return a + b * c - d; }
        void pick(unsigned kind) {
            switch (kind) {
            case 0: counts[1] = 5; break;
            case 1: counts[2]++; break;
            case 2: counts[3] *= 3; break;
            case 4: counts[0] ^= 9; break;
            case 5: counts[7] -= 2; break;
            }
        }"#;
    let workshop = Workshop::new();
    let text = unkern(&["decompile", &workshop.object(source, "-Os -fno-pic")]).success();
    assert_has(
        &text,
        &[
            "uint64_t widen(int arg0, uint64_t arg1)",
            "double product(double arg0, double arg1)",
            "return arg0 * arg1;",
            "float ratio(float arg0, float arg1)",
            "arg0 / arg1",
            "arg0 % 7",
            "return Q6_R_add_RR_sat(arg0, arg1);",
            "int sum(uint16_t *arg0, int arg1)",
            r#"printf("%d %s %f\n", arg0, "word", (double)arg1 * 1.5);"#,
            "switch (arg0) {",
            "case 5:",
            "int counts[8];",
        ],
    );
    assert!(text.contains("for (") && !text.contains("for (;;)"), "{text}");
    assert!(
        !text.contains("r16") && !text.contains("__hexagon") && !text.contains("fmpy"),
        "{text}"
    );
}

#[test]
fn what_c_cannot_say_is_partial() {
    let function = |name: &str, body: &str| {
        format!(".globl {name}\n.type {name},@function\n{name}:\n{body}\njumpr r31\n")
    };
    let source = [
        ".text\n".to_owned(),
        function("monitor", "r0 = tlbp(r0)"),
        function("custom", "r0 = add(r0,r9)"),
        function("link", "r31 = r1"),
        function("computed", "r1 = add(r1,r2)\njumpr r1"),
        function("damaged", "if (r0!=#0) jump:nt 1f\njumpr r31\n1: .word 0xffffffff"),
        function("clobber", "r17 = r0"),
        function("fine", "r0 = add(r0,#1)"),
    ];
    let workshop = Workshop::new();
    let object = workshop.object(&source.concat(), "");
    let outcome = unkern(&["decompile", "--json", &object]);
    let record: serde_json::Value = serde_json::from_str(&outcome.stdout).unwrap();
    let gaps = record["gaps"].to_string();
    assert_eq!(outcome.status, 3);
    assert_has(
        &gaps,
        &[
            "monitor: no source says what `r0 = tlbp(r0)` does",
            "custom: it uses the unset register r9",
            "clobber: it changes r17 for its caller",
            "link: it sets its own return address",
            "computed: the targets of the jump at .text+0x1c are not known",
            "damaged: it goes to .text+0x2c, where there is no valid packet",
        ],
    );
    assert!(!gaps.contains("fine"), "{gaps}");
    assert_has(record["source"].as_str().unwrap(), &["return arg0 + 1;"]);
}

#[test]
fn a_register_that_a_load_shares_holds_nothing() {
    // { r3:2 = memd(r6+#0); r2 = memw(r7+#0) }, which no assembler takes.
    let source = |result: &str| {
        format!(
            ".text\n.globl f\n.type f,@function\nf:\nr6 = r0\nr7 = r0\n.word 0x91c64002, 0x9187c002\nr0 = add({result},#1)\njumpr r31\n"
        )
    };
    let workshop = Workshop::new();
    let call = ["--function", "f", "hex=0500000007000000"];
    assert_same(&[&[&*workshop.object(&source("r3"), "")], &call[..]].concat());
    let outcome = unkern(&["decompile", &workshop.object(&source("r2"), "")]);
    assert_eq!(outcome.status, 3);
    assert_has(&outcome.stderr, &["the unset register r2"]);
}

#[test]
fn a_load_whose_bits_are_all_shifted_out_goes_with_its_address() {
    let source = ".text\n.globl f\n.type f,@function\nf:\nr2 = memw(r0+#4)\nr3 = memw(r0+#0)\nr1:0 = asr(r3:2,#36)\njumpr r31\n";
    let workshop = Workshop::new();
    assert_same(&[&workshop.object(source, ""), "--function", "f", "hex=500000f007000000"]);
}

#[test]
fn a_jump_through_a_table_may_be_predicated() {
    let source = |predicate: &str| {
        format!(
            ".text\n.globl f\n.type f,@function\nf:\nr2 = add(pc,##cases@PCREL)\np1 = cmp.gtu(r0,#2)
            {{ p0 = cmp.gtu(r0,#1); if (!p0.new) r0 = memw(r2+r0<<#2) }}\nif (!{predicate}) r0 = add(r0,r2)
            if (!p0) jumpr r0\n{{ r0 = #5; jumpr r31 }}\n1: {{ r0 = #6; jumpr r31 }}\n2: {{ r0 = #7; jumpr r31 }}
            .size f, .-f\n.section .rodata\n.p2align 2\ncases: .word 1b-cases, 2b-cases\n"
        )
    };
    let workshop = Workshop::new();
    let shared = |predicate| {
        workshop.object(&source(predicate), "");
        workshop.tool("ld.lld-19 -shared code.o -o code.so");
        workshop.path("code.so")
    };
    let file = shared("p0");
    ["1", "2"].iter().for_each(|case| assert_same(&[&file, "--function", "f", case]));
    let outcome = unkern(&["decompile", &shared("p1")]);
    assert_eq!(outcome.status, 3);
    assert_has(&outcome.stderr, &["the targets of the jump"]);
}

#[test]
fn the_end_of_an_array_is_not_taken_for_the_exported_variable_after_it() {
    let source = "static int cells[2] = {7, 8};
        int *volatile end = cells + 2;
        int main(void) { cells[1]++; return end[-1]; }";
    let workshop = Workshop::new();
    workshop.object(source, "-O1 -fPIC");
    workshop.tool("ld.lld-19 -shared code.o -o code.so");
    assert_same(&[&workshop.path("code.so")]);
    workshop.tool("ld.lld-19 -shared -Bsymbolic code.o -o code.so");
    let outcome = unkern(&["decompile", &workshop.path("code.so")]);
    assert_eq!(outcome.status, 3);
    assert_has(&outcome.stderr, &["a variable's start or another's end"]);
}

#[test]
fn saturation_sets_the_overflow_bit_if_the_code_looks() {
    let source = "int overflows(int a, int b) {
        int status;
        __asm__ volatile(\"%0 = add(%1,%2):sat\\n%0 = usr\" : \"=&r\"(status) : \"r\"(a), \"r\"(b));
        return status & 1;
    }";
    let workshop = Workshop::new();
    let object = workshop.object(source, "-O2");
    for (addend, overflows) in [("0x7fffffff", 1), ("-5", 0)] {
        let result = unkern(&["run", &object, "--json", "--function", "overflows", "5", addend]);
        assert_eq!(result.json_lines()[0]["r0"], overflows);
        assert_same(&[&object, "--function", "overflows", "5", addend]);
    }
}

#[test]
fn stripped_firmware_has_the_same_functions_and_says_that_it_guesses() {
    let library = "int putchar(int c) { linux(64, 1, (int)&c, 1); return c; }
        void __hexagon_memcpy_likely_aligned_min32bytes_mult8bytes(volatile char *to, char *from, int count) {
            while (count--) *to++ = *from++;
        }";
    let shapes = SHAPES.replace("    show(labels(", "    if (0) show(labels(");
    let workshop = Workshop::new();
    let executable = workshop.executable(&format!("{library}{shapes}"), "-O2 -fno-pic");
    let starts = |file: &str| -> Vec<_> {
        unkern(&["list", "--json", file])
            .json_lines()
            .iter()
            .map(|it| it["address"].clone())
            .collect()
    };
    let [whole, split] = workshop.firmware();
    assert!(starts(&executable).len() > 12);
    assert_eq!(starts(&split), starts(&executable));
    let outcome = unkern(&["decompile", &whole]);
    assert_eq!(outcome.status, 3);
    assert_has(&outcome.stderr, &["the file has no relocations"]);
    assert_same(&[&whole]);
}

#[test]
fn a_function_that_nothing_leads_to_can_be_named() {
    let code = [0x529f_c000_u32, u32::MAX, 0xf301_4200, 0x529f_c000].map(u32::to_le_bytes).concat();
    let workshop = Workshop::new();
    let file = workshop.write("bare.bin", code);
    assert_eq!(unkern(&["list", "--json", "--base", "0x1000", &file]).json_lines().len(), 1);
    let text = unkern(&["decompile", "--base", "0x1000", "--function", "0x1008", &file]).success();
    assert_has(&text, &["int function_1008(int arg0, int arg1, int arg2)", "return arg1 + arg2;"]);
}

#[test]
fn a_temporary_load_clashes_with_nothing_as_for_llvm() {
    let code = [0x2900_4041_u32, 0x7800_4013, 0xf3e0_c200].map(u32::to_le_bytes).concat();
    let packet = unkern::hexagon::Decoder::default().decode(&code, 0).unwrap();
    assert_eq!(
        packet.to_string(),
        "{ v1.tmp = vmem(r0++#0x0); r19 = #0x0; r0 = combine(r2.l,r0.l) }"
    );
}

#[test]
fn zeros_between_functions_are_padding() {
    let code = [0x529f_c000_u32, 0, 0xf301_4200, 0x529f_c000].map(u32::to_le_bytes).concat();
    let workshop = Workshop::new();
    let listed = unkern(&["list", "--json", "--base", "0x1000", &workshop.write("bare.bin", code)]);
    let starts: Vec<_> = listed.json_lines().iter().map(|it| it["address"].clone()).collect();
    assert_eq!(starts, [0x1000, 0x1008]);
}

#[test]
fn verify_finds_a_difference() {
    let source = "int scale(short *items, long long by) { items[1] *= by; return items[0]; }";
    let workshop = Workshop::new();
    let object = workshop.object(source, "-O2");
    let call = [&object, "--function", "scale", "hex=05000700", "3ll"];
    assert_same(&call);
    assert_same(&[&call[..], &["--source", &workshop.write("own.c", source)]].concat());
    let wrong = workshop.write("wrong.c", source.replace("*=", "+="));
    let outcome = unkern(&[&["verify"], &call[..], &["--source", &wrong]].concat());
    assert_eq!(outcome.status, 4);
    assert_has(&outcome.stdout, &["the binary gives `05001500`, and the source `05000a00`"]);
}

#[test]
fn the_lifted_ir_runs_and_decompiles_alike() {
    let workshop = Workshop::new();
    let object = workshop.object(&SHAPES.replace("4000 * one", "4 * one"), "-O2 -fno-pic");
    let ir = workshop.write("code.ir", unkern(&["lift", &object]).success());
    let [machine, lifted] = [&object, &ir].map(|file| unkern(&["run", file]));
    assert_eq!((lifted.status, lifted.stdout, &*lifted.stderr), (7, machine.stdout, ""));
    assert_eq!(unkern(&["decompile", &ir]).success(), unkern(&["decompile", &object]).success());
}
