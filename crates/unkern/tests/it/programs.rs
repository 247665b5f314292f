//! C programs as LLVM IR: `run` and `decompile` beside a native build, traps, and linking.

use std::process::Command;

use crate::workshop::Workshop;
use crate::{ROOT, unkern};

pub fn sample(name: &str) -> String {
    format!("{ROOT}/crates/unkern/tests/samples/llvm/{name}")
}

impl Workshop {
    /// Runs a compiler here, with a command line that has no quotes.
    pub fn tool(&self, line: &str) {
        let words: Vec<&str> = line.split_whitespace().collect();
        let output = Command::new(words[0]).args(&words[1..]).current_dir(self.path("")).output();
        let output = output.unwrap_or_else(|_| panic!("these tests need {}", words[0]));
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    }

    /// The IR of `case.c`.
    pub fn emit(&self, source: &str, compiler: &str) -> String {
        self.write("case.c", source);
        self.tool(&format!("{compiler} -w -S -emit-llvm case.c -o case.ll"));
        self.path("case.ll")
    }

    /// The status and output of a native build.
    pub fn native(&self, compiler: &str, file: &str) -> (i32, String) {
        self.tool(&format!("{compiler} -w {file} -lm -o native"));
        let output = Command::new(self.path("native")).output().unwrap();
        (
            output.status.code().expect("a signal ended it"),
            String::from_utf8(output.stdout).unwrap(),
        )
    }

    /// The status and output of a native build of the decompiled C.
    pub fn rebuilt(&self, ir: &str) -> (i32, String) {
        self.write("rebuilt.c", unkern(&["decompile", ir]).success());
        self.native("gcc -std=c11 -O1 -fwrapv -fno-strict-aliasing -ffp-contract=off", "rebuilt.c")
    }
}

#[track_caller]
pub fn ran(arguments: &[&str]) -> (i32, String) {
    let outcome = unkern(&[&["run"], arguments].concat());
    assert_eq!(outcome.stderr, "");
    (outcome.status, outcome.stdout)
}

fn agrees_with_native(name: &str) {
    let (workshop, source) = (Workshop::new(), std::fs::read_to_string(sample(name)).unwrap());
    let expected = workshop.native("clang-19", &sample(name));
    assert!(expected.1.lines().count() > 10);
    for compiler in [
        "clang-14 -O0 -g",
        "clang-14 -O2",
        "clang-19 -O0 -g",
        "clang-19 -Os",
        "clang-22 -O2 -g",
        "clang-22 -O3 -mavx2",
    ] {
        let ir = workshop.emit(&source, compiler);
        assert_eq!(ran(&[&ir]), expected, "{compiler}");
        assert_eq!(workshop.rebuilt(&ir), expected, "{compiler}");
    }
    for stage in ["lift", "elements"] {
        let text = workshop.write(
            "case.ir",
            unkern(&["lift", &workshop.path("case.ll"), "--after", stage]).success(),
        );
        assert_eq!(ran(&[&text]), expected, "{stage}");
        assert_eq!(workshop.rebuilt(&text), expected, "{stage}");
    }
}

#[test]
fn the_language_runs_and_decompiles_as_it_does_natively() {
    agrees_with_native("language.c");
}

#[test]
fn the_library_runs_and_decompiles_as_it_does_natively() {
    agrees_with_native("library.c");
}

#[test]
fn the_syntax_of_llvm_6_is_read() {
    let expected = (0, "24 40 9\n".to_owned());
    assert_eq!(ran(&[&sample("version6.ll")]), expected);
    assert_eq!(Workshop::new().rebuilt(&sample("version6.ll")), expected);
}

#[test]
fn variadic_arguments_and_sizes_follow_the_target() {
    let source = r#"#include <stdarg.h>
        int printf(const char *, ...), vprintf(const char *, va_list);
        struct odd { char a; long long b; short c; };
        void say(const char *format, ...) {
            va_list list;
            va_start(list, format);
            int first = va_arg(list, int);
            long long second = va_arg(list, long long);
            printf("%d %lld %g ", first, second, va_arg(list, double));
            vprintf(format, list);
        }
        int main(void) {
            volatile struct odd odds[2] = {{1, 2, 3}, {4, 5, 6}};
            say("%d %lld %s %zu", -1, 1ll << 40, 0.5, odds[1].c, odds[1].b, "x", sizeof odds);
        }"#;
    let workshop = Workshop::new();
    for (target, size) in [
        ("msp430", 24),
        ("i686-linux", 32),
        ("thumbv7m-none-eabi", 48),
        ("riscv32", 48),
        ("aarch64-linux", 48),
    ] {
        for level in ["-O0", "-O2"] {
            let ir = workshop.emit(source, &format!("clang-19 --target={target} {level}"));
            assert_eq!(
                ran(&[&ir]),
                (0, format!("-1 1099511627776 0.5 6 5 x {size}")),
                "{target} {level}"
            );
        }
    }
}

#[test]
fn a_fault_names_its_object_and_each_call() {
    let workshop = Workshop::new();
    let cases = [
        ("return table[n + 3];", "stray 4-byte read at offset 16 of table, which has 16 bytes"),
        (
            "char own[3]; own[-n] = 0;",
            "stray 1-byte write at offset -1 of inner.own, which has 3 bytes",
        ),
        (
            "int own[n]; return own[n];",
            "stray 4-byte read at offset 4 of the stack space that was taken at case.c:7",
        ),
        (
            "char *p = malloc(5); strcpy(p, \"hello\");",
            "stray 6-byte write at offset 0 of the block that was allocated at case.c:7, which has 5",
        ),
        (
            "int *p = malloc(4); free(p); malloc(4); return *p;",
            "use after free: 4-byte read at offset 0 of the block that was allocated at case.c:7, which was freed at case.c:7",
        ),
        ("int *p = malloc(4); realloc(p, 4); free(p);", "double free of the block"),
        ("free(table);", "where no block of the heap starts"),
        ("return *dangling();", "in a local that no longer exists"),
        ("*(char *)\"text\" = 0;", "which is read-only"),
        ("return ((int *)0)[n];", "4-byte read through a null pointer, at address 0x4"),
        ("void (*f)(void) = 0; f();", "a call through a null pointer"),
        ("return 1 / (n - 1);", "division by zero"),
        ("return (__int128)1 % (n - 1);", "division by zero"),
        ("return (-2147483647 - n) / -n;", "the least integer is divided by -1"),
        ("assert(n == 2);", "assertion failed: n == 2"),
        ("abort();", "abort was called"),
    ];
    let head = "#include <assert.h>\n#include <stdlib.h>\n#include <string.h>\nint table[4];\nint *dangling(void) { int own = 0, *p = &own; return p; }";
    for (body, message) in cases {
        let ir = workshop.emit(
            &format!(
                "{head}\nint inner(int n) {{\n{body}\n}}\nint main(void) {{ return inner(1); }}"
            ),
            "clang-19 -g",
        );
        let outcome = unkern(&["run", &ir]);
        assert!(
            outcome.stderr.ends_with("\n  in inner at case.c:7\n  in main at case.c:9\n"),
            "{}",
            outcome.stderr
        );
        outcome.fails(134, message);
    }
}

#[test]
fn a_program_cannot_run_away_or_reach_the_host() {
    let workshop = Workshop::new();
    let run = |source: &str, options: &[&str]| {
        let ir = workshop
            .emit(&format!("#include <stdio.h>\n#include <stdlib.h>\n{source}"), "clang-19");
        unkern(&[&["run", &ir], options].concat())
    };
    run("int main(void) { for (;;); }", &["--max-steps", "1000"])
        .fails(124, "still running after 1000 steps");
    let deep = run("int main(void) { char big[5000]; return main(); }", &[]);
    assert!(deep.stderr.lines().count() < 30);
    deep.fails(134, "stack overflow");
    run("int main(void) { return system(\"true\"); }", &[])
        .fails(1, "a call to `system`, which no file defines");
    run("int main(void) { __asm__(\"syscall\"); }", &[]).fails(3, "`asm syscall` has no semantics");
    run("int main(void) { volatile long double x = 1; }", &[])
        .fails(3, "it computes `long double` as `double`");
    let absent = "int main(void) { return fopen(\"Cargo.toml\", \"r\") || malloc(1ul << 40) || getchar() != EOF; }";
    assert_eq!(run(absent, &[]).success(), "");
    assert_eq!(
        run(
            "int main(int n, char **all) { printf(\"%d %s\", n, all[2]); }",
            &["--arg", "a", "--arg", "b c"]
        )
        .success(),
        "3 b c"
    );
}

#[test]
fn files_link_into_one_program() {
    let workshop = Workshop::new();
    let first = "static int own = 1; extern int shared; int other(void); __attribute__((weak)) int hook(void) { return 90; }
        int main(void) { return own + shared + other() + hook(); }";
    let first =
        workshop.write("first.ll", std::fs::read(workshop.emit(first, "clang-19")).unwrap());
    unkern(&["run", &first]).fails(134, "of shared, which no file defines");
    let source = "static int own = 2; int shared = 4; int other(void) { return own; } int hook(void) { return 8; }";
    let second = workshop.emit(source, "clang-14");
    assert_eq!(ran(&[&first, &second]).0, 15);
    workshop.write("both.c", unkern(&["decompile", &first, &second]).success());
    assert_eq!(workshop.native("gcc", "both.c").0, 15);
    unkern(&["run", &first, &second, &second]).fails(1, "`@shared` is defined twice");
    unkern(&["decompile", &first, &second, "-o", &second]).fails(2, "would overwrite the input");
    unkern(&["run", &first, "examples/saxpy.hsaco"]).fails(1, "only LLVM IR text can be linked");
    unkern(&["run", &first, &workshop.emit(source, "clang-19 --target=msp430")])
        .fails(1, "this file is for `msp430`");
}

#[test]
fn the_source_has_the_names_from_debug_info() {
    let source = "int tally(const short *samples, int count) {
        static int calls; int total = calls++;
        for (int position = 0; position < count; position++) total += samples[position];
        return total; }";
    let workshop = Workshop::new();
    for compiler in ["clang-14 -g", "clang-22 -g", "clang-22 -g -O1"] {
        let text = unkern(&["decompile", &workshop.emit(source, compiler)]).success();
        for part in ["*samples, int count)", "static int calls;", "total += "] {
            assert!(text.contains(part), "{compiler}: {part}\n{text}");
        }
    }
}

#[test]
fn a_division_stays_behind_a_call_that_does_not_return() {
    let source = "void exit(int); volatile int zero, seen; void stop(int status) { exit(status); }
        int divide(int a, int b) { if (b) seen = a / b; if (!b) stop(5); return a / b; }
        int main(void) { return divide(7, zero); }";
    let workshop = Workshop::new();
    assert_eq!(workshop.rebuilt(&workshop.emit(source, "clang-19")).0, 5);
}

#[test]
fn a_fault_in_the_text_is_shown_in_its_line() {
    let workshop = Workshop::new();
    let path = workshop.write(
        "bad.ll",
        "define i32 @main() {\r\n  %sum = add i32 %missing, 1\r\n  ret i32 %sum\r\n}\r\n",
    );
    let shown = "bad.ll:2:18: `%missing` is not defined before this use\n  |\n2 |   %sum = add i32 %missing, 1\n  |                  ^^^^^^^^\n";
    unkern(&["run", &path]).fails(1, shown);
    workshop.write("case.c", "int main(void) { return 0; }");
    workshop.tool("clang-19 -c -emit-llvm case.c");
    for command in ["run", "decompile", "power", "list"] {
        unkern(&[command, &workshop.path("case.bc")]).fails(1, "llvm-dis FILE.bc -o FILE.ll");
    }
}

#[test]
fn a_kernel_in_llvm_ir_runs_as_its_gpu_code_does() {
    let workshop = Workshop::new();
    for name in ["builtins/groups", "kernels/app_noinline_call", "kernels/basic_struct_param"] {
        let source = format!("{ROOT}/corpus/{name}.cl");
        let expected = unkern(&[
            "run",
            &workshop.compile(&std::fs::read_to_string(&source).unwrap()),
            "--launch",
            &source,
            "--json",
        ])
        .json_lines();
        workshop.tool(&format!("clang-19 -target spir64 -cl-std=CL1.2 -cl-kernel-arg-info -O2 -w -S -emit-llvm {source} -o kernel.ll"));
        assert!(!expected.is_empty());
        assert_eq!(
            unkern(&["run", &workshop.path("kernel.ll"), "--launch", &source, "--json"])
                .json_lines(),
            expected,
            "{name}"
        );
    }
}

#[test]
fn the_syntax_of_llvm_23_is_read() {
    let floats = [
        ("f0x3FC00000", 0x3fc0_0000_u32),
        ("0.1", 0x3dcc_cccd),
        ("-inf", 0xff80_0000),
        ("+qnan", 0x7fc0_0000),
        ("+nan(0x3F0000)", 0x7fff_0000),
        ("-snan(0x5)", 0xff80_0005),
    ];
    let (texts, bits): (Vec<_>, Vec<_>) = floats
        .iter()
        .map(|(text, bits)| (format!("float {text}"), (*bits as i32).to_string()))
        .unzip();
    let text = format!(
        "target triple = \"amdgpu9.42-amd-amdhsa\"
        @table = addrspace(4) constant [6 x float] [{}]
        define amdgpu_kernel void @k(ptr addrspace(1) %out) {{
          %id = call i32 @llvm.amdgcn.workitem.id.x()
          %from = getelementptr i32, ptr addrspace(4) @table, i32 %id
          %to = getelementptr i32, ptr addrspace(1) %out, i32 %id
          %bits = load i32, ptr addrspace(4) %from
          call void @llvm.amdgcn.s.barrier()
          store i32 %bits, ptr addrspace(1) %to
          ret void
        }}
        declare i32 @llvm.amdgcn.workitem.id.x()
        declare void @llvm.amdgcn.s.barrier()",
        texts.join(", ")
    );
    let workshop = Workshop::new();
    let file = workshop.write("k.ll", text);
    let printed = unkern(&["run", &file, "--global", "6", "--arg", "[6] as int fill 0"]).success();
    assert!(printed.ends_with(&format!(": {}\n", bits.join(" "))), "{printed}");
    assert!(unkern(&["decompile", &file]).success().contains("__constant"));
}

#[test]
fn the_evaluator_computes_the_built_in_functions_as_an_opencl_device_does() {
    let workshop = Workshop::new();
    for name in ["integers", "math", "vectors"] {
        let source = format!("{ROOT}/corpus/builtins/{name}.cl");
        workshop.tool(&format!("clang-19 -target spir64 -cl-std=CL1.2 -cl-kernel-arg-info -O2 -w -S -emit-llvm {source} -o kernel.ll"));
        let verdict =
            unkern(&["verify", &workshop.path("kernel.ll"), "--launch", &source]).success();
        assert!(verdict.starts_with("same") && verdict.contains("by opencl"), "{verdict}");
    }
}

#[test]
fn verify_compares_a_program_with_its_source_on_the_host() {
    let source = "int printf(const char *, ...); int unused(void) { return 1; }
        int main(int count, char **words) { printf(\"%s %d\\n\", words[count - 1], 6 * count); return 3; }";
    let workshop = Workshop::new();
    for compiler in ["clang-19 -O1", "clang-19 -m32"] {
        let verdict =
            unkern(&["verify", &workshop.emit(source, compiler), "--arg", "a\"b"]).success();
        assert!(
            verdict.starts_with("same ") && verdict.contains("by host, 1 launch, 50% of functions"),
            "{verdict}"
        );
    }
    let ir = workshop.emit(source, "clang-19");
    for (old, new, detail) in [
        ("6 *", "7 *", "the binary gives `main 6`, and the source `main 7`"),
        ("return 3", "return 4", "the binary exits with 3, and the source with 4"),
    ] {
        let outcome = unkern(&[
            "verify",
            &ir,
            "--source",
            &workshop.write("own.c", source.replace(old, new)),
        ]);
        assert!(outcome.status == 4 && outcome.stdout.contains(detail), "{}", outcome.stdout);
    }
    for (source, detail) in [
        ("int main(int count) { return 1 / (count - 1); }", "in main"),
        ("int sense(void); int main(void) { return sense(); }", "a call to `sense`"),
        ("int printf(const char *, ...), x; int main(void) { printf(\"%p\", &x); }", "addresses"),
    ] {
        let outcome = unkern(&["verify", &workshop.emit(source, "clang-19")]);
        assert!(outcome.status == 3 && outcome.stdout.contains(detail), "{}", outcome.stdout);
    }
}

#[test]
fn a_jump_to_an_outer_loop_keeps_its_variables() {
    let workshop = Workshop::new();
    let ir = workshop.emit(include_str!("../samples/llvm/outer_loop.c"), "clang-19 -O2");
    assert_eq!(workshop.rebuilt(&ir), (0, "11 11 22 22 22 33 33 33 |33 33 33 |\n".to_owned()));
}
