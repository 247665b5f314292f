//! What a linker, a loader and a back end make of LLVM IR: hooks, weak symbols, aliases and fused products.

use crate::programs::ran;
use crate::unkern;
use crate::workshop::Workshop;

pub const HOOKS: &str = r#"int putchar(int); void exit(int), _Exit(int);
    __attribute__((constructor)) static void c(void) { putchar('c'); }
    __attribute__((constructor(300))) static void b(void) { putchar('b'); }
    __attribute__((constructor(200))) static void a(void) { putchar('a'); }
    __attribute__((constructor)) static void d(void) { putchar('d'); }
    __attribute__((destructor(200))) static void z(void) { putchar('z'); }
    __attribute__((destructor)) static void y(void) { putchar('y'); }
    __attribute__((destructor)) static void x(void) { putchar('x'); }"#;

#[track_caller]
fn assert_gives(source: &str, status: i32, output: &str) {
    let workshop = Workshop::new();
    for compiler in ["clang-14 -O0", "clang-19 -O2"] {
        let (ir, expected) = (workshop.emit(source, compiler), (status, output.to_owned()));
        assert_eq!(workshop.native(compiler, "case.c"), expected);
        assert_eq!(workshop.rebuilt(&ir), expected);
        let text = workshop.write("case.ir", unkern(&["lift", &ir]).success());
        assert_eq!([ran(&[&ir]), ran(&[&text])], [expected.clone(), expected]);
    }
}

#[test]
fn constructors_and_destructors_run_in_their_order() {
    assert_gives(&format!("{HOOKS} int main(void) {{ putchar('-'); return 3; }}"), 3, "abcd-xyz");
    assert_gives(&format!("{HOOKS} int main(void) {{ exit(4); }}"), 4, "abcdxyz");
    let once = "int n; __attribute__((constructor)) void up(int count) { n += 10 * count; }
        int main(void) { return ++n < 13 ? main() : n; }";
    assert_gives(once, 13, "");
    let listed = r#"int n = 1; static void a(void) { n += 1; } static void b(void) { n *= 5; }
        __attribute__((section(".init_array"), used, aligned(8))) static void (*list[])(void) = {a, b};
        void _Exit(int); __attribute__((destructor)) void never(void) { _Exit(1); }
        int main(void) { _Exit(n); }"#;
    assert_gives(listed, 10, "");
}

#[test]
fn a_weak_import_that_nothing_defines_is_null() {
    let source = "__attribute__((weak)) extern int level, hook(void); int *held = &level;
        int main(void) { return (&level ? level : 1) + (hook ? hook() : 2) + (held ? 0 : 4); }";
    assert_gives(source, 7, "");
}

pub const SYSTEM_NAMES: [&str; 7] =
    ["getpid", "environ", "pthread_create", "_end", "etext", "__init_array_start", "_Znwm"];

pub fn tests_for(name: &str) -> String {
    format!(
        "extern char {name}[] __attribute__((weak)); int main(void) {{ return {name} ? 1 : 0; }}"
    )
}

#[test]
fn a_weak_import_that_the_system_may_define_is_a_gap() {
    let workshop = Workshop::new();
    for name in SYSTEM_NAMES {
        let ir = workshop.emit(&tests_for(name), "clang-19");
        for outcome in ["run", "power"].map(|it| unkern(&[it, &ir])) {
            let gap = format!("`{name}` is taken for null");
            assert!(outcome.status == 3 && outcome.stderr.contains(&gap), "{}", outcome.stderr);
        }
    }
    assert_gives(&tests_for("__gmon_start__"), 0, "");
}

#[test]
fn weak_definitions_and_aliases_yield_to_another_file() {
    let source = r#"__attribute__((weak)) const int level = 1; __attribute__((weak)) int hook(void) { return 2; }
        static int idle(void) { return 4; } int handler(void) __attribute__((weak, alias("idle")));
        int count = 8; extern int tally __attribute__((weak, alias("count")));
        int other(void) __attribute__((alias("idle")));
        int main(void) { return *(volatile const int *)&level + hook() + handler() + tally; }"#;
    assert_gives(source, 15, "");
    let workshop = Workshop::new();
    workshop.write("own.c", unkern(&["decompile", &workshop.emit(source, "clang-19")]).success());
    let strong = "const int level = 10; int tally = 40, other(void);
        int hook(void) { return 20; } int handler(void) { return other() + 26; }";
    workshop.write("strong.c", strong);
    assert_eq!(workshop.native("gcc -O2 -fno-strict-aliasing", "own.c strong.c").0, 100);
}

#[test]
fn each_thread_keeps_its_own_variables() {
    let source = "#include <pthread.h>
        static _Thread_local int items[3] = {1, 2, 3};
        static void *work(void *p) { items[1] += 50; return 0; }
        int main(void) { pthread_t t; items[1]++; pthread_create(&t, 0, work, 0); pthread_join(t, 0); return items[1]; }";
    let workshop = Workshop::new();
    assert_eq!(workshop.rebuilt(&workshop.emit(source, "clang-19 -O1")).0, 3);
}

#[test]
fn a_product_is_fused_where_the_target_fuses() {
    let source = "volatile double a = 0.1, b = 10, c = -1; volatile float x = 0.1f, y = 10, z = -1;
        int main(void) { return 2 * (a * b + c != 0) + (x * y + z != 0); }";
    let workshop = Workshop::new();
    for (options, fused) in [
        ("", 0),
        ("-march=haswell", 3),
        ("--target=aarch64", 3),
        ("--target=riscv32 -march=rv32imf", 1),
        ("--target=hexagon", 1),
        ("--target=thumbv7em-none-eabihf -mcpu=cortex-m4", 0),
    ] {
        let ir = workshop.emit(source, &format!("clang-19 -O1 {options}"));
        assert_eq!(ran(&[&ir]).0, fused, "{options}");
        if !options.contains("target") {
            assert_eq!(workshop.rebuilt(&ir).0, fused, "{options}");
        }
    }
    assert_eq!(
        unkern(&["decompile", &workshop.emit(source, "clang-19 --target=mips64el")]).status,
        3
    );
}

#[test]
fn what_other_files_would_miss_is_partial() {
    let workshop = Workshop::new();
    let big = "struct big { long items[8]; };";
    for (source, target, gap) in [
        (r#"__asm__(".globl x\nx: ret"); int f(void) { return 0; }"#, "x86_64", "assembly outside"),
        (
            "void f(void (*g)(struct big), struct big *it) { g(*it); }",
            "x86_64",
            "through a pointer",
        ),
        ("double floor(double x) { return __builtin_floor(x); }", "aarch64", "which is itself"),
        ("long f(struct big it) { return it.items[1]; }", "x86_64", "otherwise than its callers"),
        (
            "struct big g(void); long f(void) { return g().items[1]; }",
            "aarch64",
            "takes a struct from",
        ),
    ] {
        let ir = workshop.emit(&format!("{big}{source}"), &format!("clang-19 --target={target}"));
        let outcome = unkern(&["decompile", &ir]);
        assert!(outcome.status == 3 && outcome.stderr.contains(gap), "{}", outcome.stderr);
    }
}

#[test]
fn a_program_states_its_requirements() {
    let workshop = Workshop::new();
    let ir = workshop.emit("float f(float a) { return a * a; }", "clang-19");
    let record = &unkern(&["decompile", "--json", &ir]).json_lines()[0];
    assert_eq!(
        record["flags"].to_string(),
        r#"["-fwrapv","-fno-strict-aliasing","-ffp-contract=off"]"#
    );
    assert_eq!(record["requires"][0], "a little-endian processor with 64-bit pointers");
    assert!(
        record["source"]
            .as_str()
            .unwrap()
            .contains("// Requires signed integers that wrap, by -fwrapv.")
    );
}

#[test]
fn a_program_keeps_its_own_library_functions() {
    let source = r#"int n, printf(const char *, ...); char text[] = "abc", *volatile held = text;
        int abs(int x) { return x + 9; } static int isdigit(int c) { return c == 'x'; }
        double sqrt(double x) { return 3; } int puts(const char *it) { return n += 100; }
        unsigned long strlen(const char *it) { unsigned long k = 0; while (it[k]) k++; n++; return k; }
        int main(void) { printf("-\n"); int k = strlen(held) + strlen("ab");
            return abs(-2) + 8 * isdigit('x') + (int)sqrt(16) + k + n; }"#;
    let workshop = Workshop::new();
    let ir = workshop.emit(source, "clang-19 -fno-builtin");
    workshop.write("own.c", unkern(&["decompile", &ir]).success());
    for level in ["-O0", "-O2"] {
        let compiler = format!("gcc -fwrapv -fno-strict-aliasing {level}");
        assert_eq!(workshop.native(&compiler, "own.c"), (25, "-\n".to_owned()));
    }
}

pub const SECTION_BOUNDS: &str = r#"extern const char __start_items[] __attribute__((weak)), __stop_items[] __attribute__((weak));
    int main(void) { return __stop_items - __start_items; }"#;

#[test]
fn the_bounds_of_a_section_are_a_gap() {
    assert_gives(SECTION_BOUNDS, 0, "");
    let workshop = Workshop::new();
    for item in ["const int item = 1;", "void item(void) {}"] {
        let source = format!("__attribute__((section(\"items\"))) {item} {SECTION_BOUNDS}");
        let ir = workshop.emit(&source, "clang-19");
        for outcome in ["run", "decompile"].map(|it| unkern(&[it, &ir])) {
            assert!(outcome.status == 3 && outcome.stderr.contains("bound of a section"));
        }
    }
}

#[test]
fn a_sum_that_may_be_contracted_is_a_gap() {
    let source =
        "volatile double a = 0.1, b = 10, c = 1; int main(void) { c = a * b - c; return c != 0; }";
    let workshop = Workshop::new();
    for (options, status) in
        [("-ffp-contract=fast", 0), ("-mfma -ffp-contract=fast", 3), ("-mfma -ffast-math", 3)]
    {
        let ir = workshop.emit(source, &format!("clang-19 -O1 {options}"));
        assert_eq!(unkern(&["run", &ir]).status, status, "{options}");
    }
}
