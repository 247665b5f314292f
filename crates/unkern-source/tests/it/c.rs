use expect_test::{Expect, expect};

use crate::{compile, each_op, program};

fn compile_c(source: &str) {
    compile(
        &["-std=c11", "-fsyntax-only", "-Werror", "-Wno-constant-conversion", "-x", "c"],
        source,
    );
}

/// Compares all after the lines that every program starts with.
fn check(ir: &str, expected: Expect) {
    let text = program(ir).text();
    expected.assert_eq(text.split_once("\"the data has this layout\");\n").unwrap().1.trim_start());
    compile_c(&text);
}

#[test]
fn each_op_compiles_at_each_type() {
    let source = program(&format!("func \"f\" {{\n{}}}", each_op("generic", &[])));
    assert_eq!(source.gaps, [""; 0]);
    compile_c(&source.text());
}

#[test]
fn a_program_says_what_it_requires() {
    let source = program("func \"main\" -> (i32) {\nentry:\nreturn 0_i32\n}");
    expect![[r#"
        // Requires a little-endian processor with 64-bit pointers.
        // Requires signed integers that wrap, by -fwrapv.
        // Requires pointers of any types that may alias, by -fno-strict-aliasing.
        #include <stdbool.h>
        #include <stddef.h>
        #include <stdint.h>

        _Static_assert(sizeof(void *) == 8 && sizeof(int) == 4, "the data has this layout");

        int main(void)
        {
            return 0;
        }
    "#]]
    .assert_eq(&source.text());
    assert_eq!(source.functions(), [("main", 9..13)]);
}

#[test]
fn types_literals_and_helpers_are_those_of_c() {
    check(
        r#"func "f" -> (i64) {
    entry(%a: i64, %count: i32, %x: f32):
        %shifted: i64 = shl %a, %count
        %least: i64 = smin %shifted, -9223372036854775808_i64
        %root: f32 = fmin %x, 0x7f800000_f32
        %bits: i32 = bitcast %root
        %wide: i64 = zext %bits
        %mixed: i64 = xor %wide, 0x123456789_i64
        %sum: i64 = add %least, %mixed
        return %sum
    }"#,
        expect![[r#"
            static uint32_t as_uint(float value)
            {
                union { float from; uint32_t to; } both = {value};
                return both.to;
            }

            #define INFINITY (1.0f / 0.0f)

            static int64_t min_long(int64_t a, int64_t b)
            {
                return a < b ? a : b;
            }

            float fminf(float, float);

            uint64_t f(uint64_t arg0, int arg1, float arg2);

            uint64_t f(uint64_t arg0, int arg1, float arg2)
            {
                return min_long(arg0 << (arg1 & 63), INT64_MIN) +
                        (as_uint(fminf(arg2, INFINITY)) ^ 0x123456789ull);
            }
        "#]],
    );
}

#[test]
fn words_in_a_string_are_only_text() {
    check(
        r#"global ".str" constant size 20 align 1 internal of i8 {
        bytes "4e414e2075696e742076615f7374617274223f"
    }
    func "f" -> (ptr<generic>) {
    entry:
        %text: ptr<generic> = global_address[".str"]
        return %text
    }"#,
        expect![[r#"
            void *f(void);

            void *f(void)
            {
                return "NAN uint va_start\042\?";
            }
        "#]],
    );
}

#[test]
fn calls_go_by_name_only_where_they_fit() {
    check(
        r#"func "pair" -> (i32, f64) imported {
    entry(%n: i32):
        unreachable
    }
    func "twice" -> (i32) imported {
    entry(%n: i32):
        unreachable
    }
    func "f" -> (i32) {
    entry(%n: i32):
        %pair: i64 = function_address["pair"]
        %first: i32, %second: f64 = call %pair, %n
        %twice: i64 = function_address["twice"]
        %inner: i32 = call %twice, %first
        %outer: i32 = call %twice, %inner
        %misfit: i32 = call %twice, %outer, %second
        return %misfit
    }"#,
        expect![[r#"
            typedef struct {
                int part0;
                double part1;
            } Results_int_double;

            Results_int_double pair(int);
            int twice(int);
            int f(int arg0);

            int f(int arg0)
            {
                Results_int_double returned;
                returned = pair(arg0);
                int t1 = returned.part0;
                double t2 = returned.part1;
                return ((int (*)(int, double))(void *)twice)(twice(twice(t1)), t2);
            }
        "#]],
    );
}

#[test]
fn globals_are_declared_before_they_are_named() {
    check(
        r#"global "head" global size 16 align 8 {
        link 8 "int" 4
    }
    global "int" constant size 12 align 16 of i32 {
        bytes "01000000ffffffff"
    }
    global "a" global size 4 align 4 internal in "data" of f32 {
        bytes "0000c03f"
    }
    global "b" global size 3 align 1 internal in "data" {
    }
    func "f" {
    entry:
        return
    }"#,
        expect![[r#"
            void f(void);

            extern _Alignas(16) const int the_int[3] __asm__("int");
            void *head[2] = {NULL, (uint8_t *)the_int + 4};
            _Alignas(16) const int the_int[3] __asm__("int") = {1, -1};
            static struct {
                float a;
                uint8_t b[3];
            } data = {
                .a = 1.5f,
            };

            void f(void)
            {
            }
        "#]],
    );
}

#[test]
fn tests_of_one_subject_are_a_switch() {
    check(
        r#"func "f" aligned {
    entry(%n: i32, %out: ptr<generic>):
        %one: bool = eq %n, 1_i32
        branch %one, end(10_i32), second
    second:
        %two: bool = eq %n, 2_i32
        branch %two, end(20_i32), third
    third:
        %three: bool = eq %n, -3_i32
        branch %three, end(30_i32), end(0_i32)
    end(%found: i32):
        store %out, %found
        return
    }"#,
        expect![[r#"
            void f(int arg0, int *arg1);

            void f(int arg0, int *arg1)
            {
                uint32_t t1;
                switch (arg0) {
                case 1:
                    t1 = 10;
                    break;
                case 2:
                    t1 = 20;
                    break;
                case -3:
                    t1 = 30;
                    break;
                default:
                    t1 = 0;
                }
                arg1[0] = t1;
            }
        "#]],
    );
}

#[test]
fn a_pointer_may_be_made_from_constants_alone() {
    check(
        r#"func "f" -> (i8) {
    entry(%high: bool, %offset: i64):
        %base: ptr<generic> = select %high, 8192_ptr<generic>, 4096_ptr<generic>
        %place: ptr<generic> = ptr_add %base, %offset
        %byte: i8 = load[volatile=true] %place
        return %byte
    }"#,
        expect![[r#"
            uint8_t f(bool arg0, uint64_t arg1);

            uint8_t f(bool arg0, uint64_t arg1)
            {
                return ((volatile uint8_t *)(arg0 ? (uint8_t *)8192 : (uint8_t *)4096))[arg1];
            }
        "#]],
    );
}

#[test]
fn many_functions_keep_their_order_and_share_their_helpers() {
    let function = |i| {
        format!(
            "func \"f{i}\" -> (i32) {{\nentry(%a: i32):\n%b: i32 = smin %a, {i}_i32\nreturn %b\n}}\n"
        )
    };
    let source = program(&(0..200).map(function).collect::<String>());
    let text = source.text();
    let lines: Vec<&str> = text.lines().collect();
    for (index, (name, place)) in source.functions().into_iter().enumerate() {
        assert_eq!(name, format!("f{index}"));
        assert_eq!(lines[place][2], format!("    return min_int(arg0, {index});"));
    }
    assert_eq!((source.functions().len(), text.matches("static int min_int").count()), (200, 1));
    compile_c(&text);
}
