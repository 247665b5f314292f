use expect_test::{Expect, expect};

use crate::{compile_opencl, each_op, kernel};

/// `rest` is what follows the first lines of a kernel `k`.
fn check(rest: &str, expected: Expect) {
    let head = "func \"k\" {\nwave 64\nkernel group 256 local 64 private 0";
    let text = kernel(&format!("{head}\n{rest}")).text();
    expected.assert_eq(&text);
    compile_opencl(&text);
}

#[test]
fn each_op_compiles_at_each_type() {
    let more = [
        "fract A",
        "flush A",
        "fmin_signalling A, B",
        "fmax_signalling A, B",
        "approximate[reciprocal] A",
        "div_fixup A, B, A",
    ];
    let head = "func \"k\" {\nkernel group 256 local 0 private 0\nparam \"p\" \"void*\" size 8";
    let source = kernel(&format!("{head}\n{}}}", each_op("global", &more)));
    assert_eq!(source.gaps, [""; 0]);
    compile_opencl(&source.text());
}

#[test]
fn arithmetic_cannot_overflow_and_is_not_fused() {
    check(
        r#"param "a" "int" size 4
        param "c" "char" size 1
        param "x" "float" size 4
        param "out" "int*" size 8
    entry(%a: i32, %c: i8, %x: f32, %out: ptr<global>):
        %sum: i32 = add %a, -2147483648_i32
        %small: i8 = shl %c, %a
        %wide: i32 = sext %small
        %both: i32 = sdiv %sum, %wide
        store %out, %both
        %square: f32 = fmul %x, %x
        %less: f32 = fsub %square, -0.0_f32
        %minus: f32 = fneg %less
        %plus: f32 = fneg %minus
        store %out, %plus
        return
    }"#,
        expect![[r#"
            #pragma OPENCL FP_CONTRACT OFF

            __kernel void k(int a, char c, float x, __global int *out)
            {
                out[0] = (int)(a + 0x80000000u) / (char)((uchar)c << (a & 7));
                out[0] = as_int(-(-(x * x - -0.0f)));
            }
        "#]],
    );
}

#[test]
fn a_struct_has_the_fields_that_fit_and_the_rest_is_cast() {
    check(
        r#"param "items" "struct Item*" size 8
        param "i" "long" size 8
    entry(%items: ptr<global>, %i: i64):
        %item: ptr<global> = ptr_index[16] %items, %i
        %at8: ptr<global> = ptr_add %item, 8_i64
        %weight: f32 = load %at8
        store %items, %weight
        %at10: ptr<global> = ptr_add %item, 10_i64
        store %at10, 7_i16
        return
    }"#,
        expect![[r#"
            typedef struct {
                float field0;
                uchar bytes4[4];
                float field8;
                uchar bytes12[4];
            } Item;

            typedef ushort __attribute__((aligned(1), may_alias)) loose_ushort;

            __kernel void k(__global Item *items, long i)
            {
                items[0].field0 = items[i].field8;
                *(__global loose_ushort *)((__global uchar *)(items + i) + 10) = 7;
            }
        "#]],
    );
}

#[test]
fn a_loop_gets_its_counter_and_a_swap_its_temporary() {
    check(
        r#"param "n" "int" size 4
        param "out" "uint*" size 8
    entry(%n: i32, %out: ptr<global>):
        jump head(0_i32, 1_i32, 2_i32)
    head(%i: i32, %a: i32, %b: i32):
        %more: bool = slt %i, %n
        branch %more, body, done
    body:
        %index: i64 = sext %i
        %place: ptr<global> = ptr_index[4] %out, %index
        store %place, %a
        %next: i32 = add %i, 1_i32
        jump head(%next, %b, %a)
    done:
        jump again(0_i32)
    again(%j: i32):
        %below: bool = slt %j, %n
        branch %below, step, end
    step:
        store %out, %j
        %then: i32 = add %j, 1_i32
        jump again(%then)
    end:
        return
    }"#,
        expect![[r#"
            __kernel void k(int n, __global uint *out)
            {
                uint t1 = 1;
                uint t2 = 2;
                int i = 0;
                while (i < n) {
                    out[i] = t1;
                    i++;
                    uint next = t2;
                    t2 = t1;
                    t1 = next;
                }
                for (int j = 0; j < n; j++)
                    out[0] = j;
            }
        "#]],
    );
}

#[test]
fn a_comparison_of_floats_is_negated_and_never_turned_round() {
    check(
        r#"param "x" "float" size 4
        param "n" "uint" size 4
        param "out" "int*" size 8
    entry(%x: f32, %n: i32, %out: ptr<global>):
        %low: bool = fcmp[olt] %x, 1.5_f32
        branch %low, end, second
    second:
        %few: bool = ult %n, 4_i32
        branch %few, end, write
    write:
        store %out, 1_i32
        jump end
    end:
        return
    }"#,
        expect![[r#"
            __kernel void k(float x, uint n, __global int *out)
            {
                if (!(x < 1.5f) && n >= 4)
                    out[0] = 1;
            }
        "#]],
    );
}

#[test]
fn vectors_and_halves_have_their_own_forms() {
    check(
        r#"param "v" "float4*" size 8
        param "row" "float*" size 8
        param "h" "half*" size 8
    entry(%v: ptr<global>, %row: ptr<global>, %h: ptr<global>):
        %a: f32x4 = load %v
        %bits: i16 = load %h
        %half: f16 = bitcast %bits
        %scale: f32 = fconvert %half
        %all: f32x4 = vector %scale, %scale, %scale, %scale
        %scaled: f32x4 = fmul %a, %all
        store %row, %scaled
        %w: f32 = extract[3] %a
        %x: f32 = extract[0] %a
        %pair: f32x2 = vector %w, %x
        store %row, %pair
        return
    }"#,
        expect![[r#"
            __kernel void k(__global float4 *v, __global float *row, __global half *h)
            {
                float4 v_item = v[0];
                float t1 = vload_half(0, h);
                vstore4(v_item * t1, 0, row);
                vstore2(v_item.wx, 0, row);
            }
        "#]],
    );
}

#[test]
fn lanes_barriers_and_atomics_say_what_they_need() {
    check(
        r#"param "total" "long*" size 8
        param "sum" "float*" size 8
    entry(%total: ptr<global>, %sum: ptr<global>):
        %shared: ptr<local> = segment
        %id: i64 = query[local_id, 0]
        %low: i32 = trunc %id
        %moved: i32 = dpp[0x111] %low, 0_i32, true
        store %shared, %moved
        barrier
        %old: i64 = atomic[smax] %total, %id
        %before: f32 = atomic[fadd] %sum, 1.0_f32
        return
    }"#,
        expect![[r#"
            #pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable

            #define row_shr_int(x, n) \
                (__builtin_amdgcn_update_dpp(0, x, 0x110 + n, 15, 15, true))

            static float update_global_fadd_float(__global volatile uint *place, float value)
            {
                for (;;) {
                    uint seen = *place;
                    float old = as_float(seen);
                    float next = old + value;
                    if (atomic_cmpxchg(place, seen, as_uint(next)) == seen)
                        return old;
                }
            }

            // Requires waves of 64 lanes, within which its work-items share data, as on gfx900.
            __kernel void k(__global long *total, __global float *sum)
            {
                __local uint shared[16];
                ulong lid = get_local_id(0);
                shared[0] = row_shr_int((int)lid, 1);
                barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE);
                atom_max(total, (long)lid);
                update_global_fadd_float((__global uint *)sum, 1.0f);
            }
        "#]],
    );
}

#[test]
fn only_sixteen_elements_of_a_vector_have_names() {
    check(
        r#"param "out" "uint2*" size 8
    entry(%out: ptr<global>):
        %tile: i32x32 = matrix_product[mfma32, f32, f32, f32, 1] 1_i32, 2_i32, undefined_i32x32, true
        %first: i32 = extract[0] %tile
        %last: i32 = extract[31] %tile
        %pair: i32x2 = vector %first, %last
        store %out, %pair
        return
    }"#,
        expect![[r#"
            typedef float float32 __attribute__((ext_vector_type(32)));
            #define as_float32(x) __builtin_astype((x), float32)

            typedef uint uint32 __attribute__((ext_vector_type(32)));
            #define as_uint32(x) __builtin_astype((x), uint32)

            // Requires waves of 64 lanes, within which its work-items share data, as on gfx900.
            __kernel void k(__global uint2 *out)
            {
                uint32 t1 = as_uint32(__builtin_amdgcn_mfma_f32_32x32x1f32(as_float(1u), as_float(2u),
                        as_float32((uint32)0), 0, 0, 0));
                out[0] = (uint2)(t1[0], t1[31]);
            }
        "#]],
    );
}

#[test]
fn an_op_without_a_form_is_a_gap_and_names_stay_apart() {
    check(
        r#"param "min" "int" size 4
        param "2 x" "int*" size 8
    entry(%min: i32, %out: ptr<global>):
        %got: i32 = opaque["s_mystery ??/"] true, %min @0x40
        store %out, %got
        return
    }"#,
        expect![[r#"
            uint unsupported_s_mystery_1(int);

            // PARTIAL: no source says what `s_mystery ? ?/` does.
            __kernel void k(int the_min, __global int *the_2_x)
            {
                // UNSUPPORTED at 0x40: s_mystery ? ?/.
                uint t1 = unsupported_s_mystery_1(the_min);
                the_2_x[0] = t1;
            }
        "#]],
    );
}
