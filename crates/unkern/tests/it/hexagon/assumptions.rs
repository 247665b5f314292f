//! What the C might take for granted: about loaders, linkers, other files, devices, frames and NaNs.

use super::decompile::{assert_has, assert_same};
use crate::linking::{HOOKS, SECTION_BOUNDS, SYSTEM_NAMES, tests_for};
use crate::programs::ran;
use crate::unkern;
use crate::workshop::Workshop;

const GCC: &str = "gcc -m32 -msse2 -mfpmath=sse -fwrapv -fno-strict-aliasing -ffp-contract=off";

impl Workshop {
    /// The status and output of a file's C, built with some more files.
    #[track_caller]
    fn again(&self, file: &str, others: &str) -> (i32, String) {
        self.write("again.c", unkern(&["decompile", file]).success());
        self.native(GCC, &format!("again.c {others}"))
    }

    #[track_caller]
    fn assert_gives(&self, file: &str, status: i32, output: &str) {
        let expected = (status, output.to_owned());
        assert_eq!([ran(&[file]), self.again(file, "")], [expected.clone(), expected]);
    }

    fn shared(&self, source: &str, options: &str, link: &str) -> String {
        self.object(source, &format!("{options} -fPIC"));
        self.tool(&format!("ld.lld-19 -shared {link} code.o -o code.so"));
        self.path("code.so")
    }
}

#[test]
fn constructors_and_destructors_run_in_their_order() {
    let workshop = Workshop::new();
    for options in ["-O2 -fuse-init-array", "-O0 -fno-use-init-array"] {
        let source = format!("{HOOKS} int main(void) {{ putchar('-'); return 3; }}");
        workshop.assert_gives(&workshop.object(&source, options), 3, "abcd-xyz");
        let own = "void first(void) { putchar('<'); } void last(void) { putchar('>'); }";
        let source = format!("{HOOKS} {own} int main(void) {{ exit(4); }}");
        let file = workshop.shared(&source, options, "-init first -fini last");
        workshop.assert_gives(&file, 4, "<abcdxyz>");
    }
    let source =
        "static volatile int n; __attribute__((constructor)) static void up(void) { n = 5; }
        int plus(int a) { return a + n; }";
    let object = workshop.object(source, "-O2");
    assert_eq!(
        unkern(&["run", &object, "--json", "--function", "plus", "2"]).json_lines()[0]["r0"],
        7
    );
}

#[test]
fn weak_symbols_are_null_or_yield() {
    let source = r#"__attribute__((weak)) extern int level, option(void);
        __attribute__((weak)) int scale = 2; __attribute__((weak)) int hook(int a) { return 0; }
        int plain(void) { return 16; } int twin(void) __attribute__((alias("plain")));
        int main(void) { return (&level ? level : 1) + (option ? option() : 4) + scale + hook(7); }"#;
    let workshop = Workshop::new();
    workshop.assert_gives(&workshop.shared(source, "-O2", ""), 7, "");
    let object = workshop.object(source, "-O2 -fno-pic");
    workshop.assert_gives(&object, 7, "");
    let strong = "int level = 10, scale = 20, twin(void); int option(void) { return twin(); } int hook(int a) { return a; }";
    workshop.write("strong.c", strong);
    assert_eq!(workshop.again(&object, "strong.c").0, 53);
}

#[test]
fn a_weak_import_that_the_system_may_define_is_a_gap() {
    let workshop = Workshop::new();
    for name in SYSTEM_NAMES {
        let shared = workshop.shared(&tests_for(name), "-O2", "-z undefs");
        let object = workshop.object(&tests_for(name), "-O2 -fno-pic");
        // The linker has defined its own names in the shared object.
        for file in [object].into_iter().chain((name == "getpid").then_some(shared)) {
            let outcome = unkern(&["run", &file]);
            assert!(outcome.status == 3 && outcome.stderr.contains("taken for null"), "{name}");
        }
    }
}

#[test]
fn calls_of_the_library_get_their_arguments() {
    let source = r#"int printf(const char *, ...), putchar(int); long long llround(double); float cbrtf(float);
        int (*volatile hook)(int) = putchar; volatile long long big = 5000000000;
        int main(void) {
            printf("%lld %d %.1f %*d", big, 2, cbrtf(8), 3, 4);
            printf(" %d %d %d %d %lld", 1, 2, 3, 4, llround(big + 0.7));
            hook('!');
            return 0;
        }"#;
    let workshop = Workshop::new();
    for options in ["-O0", "-O2", "-O2 --target=hexagon-unknown-linux-musl"] {
        let output = workshop.again(&workshop.object(source, &format!("{options} -fno-pic")), "").1;
        assert_eq!(output, "5000000000 2 2.0   4 1 2 3 4 5000000001!", "{options}");
    }
}

#[test]
fn another_file_calls_back_with_pairs_and_floats() {
    let source = "int each(int (*)(int, long long), float (*)(float));
        static int add(int a, long long b) { return a + b / 3; } static float square(float a) { return a * a; }
        int main(void) { return each(add, square); }";
    let workshop = Workshop::new();
    let other = "int each(int (*f)(int, long long), float (*g)(float)) { return f(1, 30) + g(3); }";
    workshop.write("other.c", other);
    assert_eq!(workshop.again(&workshop.object(source, "-O2 -fno-pic"), "other.c").0, 20);
}

#[test]
fn calls_that_need_unknown_types_are_partial() {
    let workshop = Workshop::new();
    for (source, gap) in [
        ("float g(int); int f(void) { return g(1); }", "the result of `g`"),
        ("double g(void); void f(double *p) { *p = g(); }", "the result of `g`"),
        (
            "struct two { int a, b; } g(void); int f(void) { return g().b + 1; }",
            "the result of `g`",
        ),
        ("float f(float (*g)(void)) { return g() + 1; }", "the result of a pointer's target"),
        ("float g(void), x; void f(void) { x = g(); }", "the result of `g`"),
        ("float g(void); void h(float); void f(void) { h(g()); }", "the result of `g`"),
        ("double g(void); void h(double); void f(void) { h(g()); }", "the result of `g`"),
        ("float g(void), x; void f(void) { x = -g(); }", "the result of `g`"),
        ("float g(void), x; void f(int a) { x = a ? g() : 1; }", "the result of `g`"),
        ("void f(float (*g)(void), float *p) { *p = g(); }", "the result of a pointer's target"),
        (
            "float g(void), x; __attribute__((noinline)) static float w(void) { return g(); }
            void f(void) { x = w() * 2; }",
            "the result of `w`",
        ),
        (
            "float x; static float get(void) { return x; } void g(float (*)(void)); void f(void) { g(get); }",
            "the result of `get`",
        ),
        (
            "struct two { int a, b; } div(int, int); int f(int a) { return div(a, 3).a; }",
            "returns a struct",
        ),
        ("void g(int, long long); void f(void) { g(1, 2); }", "the arguments of `g`"),
        ("void g(int, ...); void f(void) { g(1, 2); }", "the arguments of `g`"),
        (
            "double sqrt(double), (*g)(double) = sqrt; double f(double x) { return g(x); }",
            "the arguments of a",
        ),
        (
            "int vprintf(char *, void *); int f(void *list) { return vprintf(\"%lld\", list); }",
            "`va_list`",
        ),
        ("int setjmp(void *); int f(void *p) { return setjmp(p) + 1; }", "returns twice"),
        (
            "void g(void), h(int *); void f(void) { __attribute__((cleanup(h))) int a = 0; g(); }",
            "exception handlers",
        ),
        (
            "static void g(void) {} void h(void) __attribute__((weak, alias(\"g\"))); void f(void) { h(); }",
            "another name",
        ),
    ] {
        for level in ["-O0", "-O2"] {
            let outcome = unkern(&[
                "decompile",
                &workshop.object(source, &format!("{level} -fexceptions -fno-pic")),
            ]);
            assert!(
                outcome.status == 3 && outcome.stderr.contains(gap),
                "{source} {level}: {}",
                outcome.stderr
            );
        }
    }
    for plain in [
        "int g(int, int, int, int), h(void); int f(int a) { h(); return g(1, 2, a, 4) + h(); }",
        "int g(int), x; void f(void) { x = g(1); } int e(void) { return g(2) * 3; }",
        "char *g(int), *x; void f(void) { char *p = g(1); x = p; *p = 0; }",
        "int g(int), putchar(int); void f(void) { putchar(g(1)); }",
        "int g(int); int f(void) { return g(1); }",
        "void g(int), h(int); void f(void) { g(1); h(2); }",
        "int g(int); int main(void) { return g(1); }",
    ] {
        for level in ["-O0", "-O2"] {
            let outcome = unkern(&["decompile", &workshop.object(plain, level)]);
            assert_eq!(outcome.status, 0, "{plain} {level}: {}", outcome.stderr);
        }
    }
}

/// The volatile loads and stores that an optimising compiler finds in a file's C.
fn volatile_accesses(workshop: &Workshop, file: &str) -> (usize, usize) {
    workshop.write("again.c", unkern(&["decompile", file]).success());
    let ir = workshop
        .output_of("clang-19 --target=hexagon -Os -w -fno-unroll-loops -S -emit-llvm again.c -o -");
    (ir.matches("load volatile").count(), ir.matches("store volatile").count())
}

#[test]
fn accesses_that_only_a_device_explains_are_volatile() {
    let delay =
        r#"__attribute__((noinline)) void delay(int n) { while (n--) __asm__ volatile("nop"); }"#;
    let workshop = Workshop::new();
    for (body, expected) in [
        ("*p = 1; *p = 0; return 0;", (0, 2)),
        ("p[1] = 1; if (n) p[2] = 3; p[1] = 0; return 0;", (0, 2)),
        ("*p = 1; delay(n); *p = 0; return 0;", (0, 2)),
        ("do delay(n); while (!*p); return 0;", (1, 0)),
        ("(void)p[3]; return 7;", (1, 0)),
        ("while (!(p[1] & 4)) {} return 0;", (1, 0)),
        ("ready = 0; while (!ready) {} return 1;", (1, 1)),
        ("do *p = n; while (--n); return 0;", (0, 1)),
        ("*(volatile int *)0xab000004 = n; return 0;", (0, 1)),
        ("int *q = (int *)p; do q[n] += q[0] * q[1]; while (--n); return q[2];", (0, 0)),
    ] {
        let source =
            format!("{delay} volatile int ready; int f(volatile int *p, int n) {{ {body} }}");
        for options in ["-O0 -fno-pic", "-Os -fPIC"] {
            let found = volatile_accesses(&workshop, &workshop.object(&source, options));
            assert_eq!(found, expected, "{body} {options}");
        }
    }
    let twice = workshop.object("int f(volatile int *p) { int a = *p; return a - *p; }", "-O2");
    assert_eq!(volatile_accesses(&workshop, &twice), (2, 0));
}

#[test]
fn a_poll_stays_one_though_its_loop_stores() {
    let workshop = Workshop::new();
    let source =
        "void f(volatile int *status, volatile int *dog) { while (!(*status & 1)) *dog = 1; }";
    assert_ne!(volatile_accesses(&workshop, &workshop.object(source, "-Os")).0, 0);
}

#[test]
fn an_export_gives_the_whole_pair_that_its_callee_does() {
    let source =
        "__attribute__((noinline)) static long long wide(int a) { return (long long)a << 33 | 5; }
        int top(int a) { return wide(a) >> 32; } long long tail(int a) { return wide(a + 1); }";
    let workshop = Workshop::new();
    workshop.write("other.c", "long long tail(int); int main(void) { return tail(2) >> 32; }");
    assert_eq!(workshop.again(&workshop.shared(source, "-O2", ""), "other.c").0, 6);
}

#[test]
fn instructions_for_caches_and_barriers_stay() {
    let all = [
        "dccleana(r0)",
        "dccleaninva(r0)",
        "dcinva(r0)",
        "icinva(r0)",
        "dcfetch(r0+#8)",
        "l2fetch(r0,r1)",
        "l2fetch(r0,r3:2)",
        "barrier",
        "syncht",
        "isync",
    ];
    let workshop = Workshop::new();
    let source =
        format!(".text\n.globl f\n.type f,@function\nf:\n{}\nr0 = #1\njumpr r31\n", all.join("\n"));
    let object = workshop.object(&source, "");
    assert_same(&[&object, "--function", "f", "zeros=64", "0"]);
    workshop.write("again.c", unkern(&["decompile", &object]).success());
    let assembly = workshop.output_of("clang-19 --target=hexagon -O2 -S again.c -o -");
    assert_has(&assembly, &all.map(|it| it.split('(').next().unwrap()));
}

#[test]
fn an_index_may_lead_below_the_address_that_is_taken() {
    let source = "__attribute__((noinline)) void bump(int *p, int i) { p[i] += 5; }
        static const int low[3] = {1, 2, 3}, high[3] = {4, 5, 6}; volatile int back = -2;
        int main(void) {
            int items[3]; items[0] = back; items[1] = items[2] = 0;
            bump(items + 2, back);
            return items[0] + low[back + 3] + high[-back];
        }";
    let workshop = Workshop::new();
    for level in ["-O0", "-O2"] {
        workshop.assert_gives(&workshop.object(source, &format!("{level} -fno-pic")), 11, "");
    }
    let stray = ".text\n.globl main\n.type main,@function\nmain:\nr1 = ##.Lhigh\nr2 = memw(r1+#0)\nr1 = add(r1,#-8)
        r0 = memw(r1+#0)\nr0 = add(r0,r2)\njumpr r31\n.section .rodata\n.p2align 2
        .type low,@object\nlow: .word 3, 4\n.size low,8\n.type high,@object\n.Lhigh:\nhigh: .word 5, 6\n.size high,8\n";
    workshop.assert_gives(&workshop.object(stray, ""), 8, "");
}

#[test]
fn a_nan_whose_bits_are_read_has_those_of_hexagon() {
    let source = "volatile float zero; volatile double huge = 1e308;
        int main(void) {
            union { float f; unsigned u; } a = { zero / zero };
            union { double d; unsigned long long u; } b = { huge * huge - huge * huge };
            return (a.u & 15) + (b.u >> 8 & 16);
        }";
    let workshop = Workshop::new();
    for level in ["-O0", "-O2"] {
        workshop.assert_gives(&workshop.object(source, &format!("{level} -fno-pic")), 31, "");
    }
}

#[test]
fn the_bounds_of_a_section_are_a_gap() {
    let workshop = Workshop::new();
    let source = format!("__attribute__((section(\"items\"))) int item = 1; {SECTION_BOUNDS}");
    let object = workshop.object(&source, "-O2 -fno-pic");
    for outcome in ["run", "decompile"].map(|it| unkern(&[it, &object])) {
        assert!(outcome.status == 3 && outcome.stderr.contains("bound of a section"));
    }
}
