use expect_test::{Expect, expect};
use unkern_ir::{Builtin, Keyword};
use unkern_source::{Language, Source, whole_file};

use crate::{compile, each_op, kernel_in};

/// Checks both the host's side and the GPU's against HIP's own headers.
fn compile_hip(source: &str) {
    let warnings = ["-Werror", "-Wno-constant-conversion"];
    let target = ["-x", "hip", "--offload-arch=gfx90a", "-nogpulib", "-fsyntax-only"];
    compile(&[&target[..], &warnings].concat(), source);
}

fn hip(name: &str, rest: &str) -> Source {
    kernel_in(Language::Hip, &format!("func \"{name}\" {{\nwave 64\n{rest}"))
}

/// `rest` starts with the `kernel` line. The two lines of the header are left out.
fn check(rest: &str, expected: Expect) {
    let source = hip("k", rest);
    assert_eq!(source.gaps, [""; 0]);
    expected.assert_eq(source.text().split_once("\n\n").unwrap().1);
    compile_hip(&source.text());
}

const ONE_POINTER: &str = "kernel group 256 local 0 private 0\nparam \"p\" \"void*\" size 8";

#[test]
fn each_op_compiles_at_each_type() {
    let more = [
        "fract A",
        "flush A",
        "fmin_signalling A, B",
        "approximate[reciprocal] A",
        "approximate[sin_turns] A",
        "div_fixup A, B, A",
    ];
    let source = hip("k", &format!("{ONE_POINTER}\n{}}}", each_op("global", &more)));
    assert_eq!(source.gaps, [""; 0]);
    compile_hip(&source.text());
}

#[test]
fn each_library_function_and_atomic_compiles() {
    use Builtin::*;
    let (mut text, mut count) = (format!("{ONE_POINTER}\nentry(%p: ptr<global>):\n"), 0);
    for ty in ["f32", "f64", "i8", "i32", "i64"] {
        text += &format!("%{ty}: {ty} = load[volatile=true] %p\n");
    }
    let mut add = |ty: &str, op: String| {
        count += 1;
        text += &format!("%r{count}: {ty} = {op}\nstore %p, %r{count}\n");
    };
    for &function in Builtin::ALL.iter().filter(|it| **it != Cross) {
        let types: &[&str] = match function {
            AbsDiff | Hadd | Rhadd | Mul24 | Mad24 | MadSat | Rotate | Bitselect | ConvertRtp
            | ConvertRtn | ConvertRtz => &["i8", "i32", "i64"],
            Clamp => &["f32", "i8", "i64"],
            _ => &["f32", "f64"],
        };
        for &ty in types {
            let (second, result) = match function {
                Pown | Rootn => ("i32", ty),
                Ilogb | GammaSign | QuotientBits => (ty, "i32"),
                ConvertRtp | ConvertRtn | ConvertRtz => (ty, "f32"),
                _ => (ty, ty),
            };
            let operands = [ty, second, ty][..function.operand_count()].join(", %");
            let flavour = if ty == "i32" { "signed" } else { "plain" };
            add(result, format!("builtin[{}, {flavour}] %{operands}", function.name()));
        }
    }
    for operation in unkern_ir::AtomicOp::ALL.iter().map(|it| it.name()) {
        let types: &[&str] = match operation {
            "fadd_halves" | "fadd_bfloats" => &["i32"],
            "fadd_flushed" => &["f32"],
            "fadd" | "fmin" | "fmax" => &["f32", "f64"],
            _ => &["i32", "i64"],
        };
        types.iter().for_each(|ty| add(ty, format!("atomic[{operation}] %p, %{ty}")));
    }
    let source = hip("k", &(text + "return\n}"));
    assert_eq!(source.gaps, [""; 0]);
    compile_hip(&source.text());
}

#[test]
fn shifts_conversions_and_ids_are_defined_in_cpp() {
    check(
        r#"kernel group 1024 local 0 private 0
        param "class" "uint" size 4
        param "x" "float" size 4
        param "out" "uint*" size 8 restrict
    entry(%n: i32, %x: f32, %out: ptr<global>):
        %wide: i64 = query[local_id, 0]
        %id: i32 = trunc %wide
        %least: i32 = umin %id, %n
        %shifted: i32 = shl %least, %n
        store %out, %shifted
        %whole: i32 = ftos %x
        store %out, %whole
        return
    }"#,
        expect![[r#"
            // Rounds toward zero, and stops at either end of the range, where a cast is undefined.
            template <class Float> static __device__ int truncate_int(Float x)
            {
                const int most = 0x7fffffff, least = (int)~most;
                int inside = x > (Float)least && x < (Float)most ? x : 0;
                return x >= (Float)most ? most : x <= (Float)least ? least : inside;
            }

            extern "C" __global__ void k(uint32_t the_class, float x, uint32_t *__restrict__ out)
            {
                out[0] = min((uint32_t)threadIdx.x, the_class) << (the_class & 31);
                out[0] = truncate_int(x);
            }
        "#]],
    );
}

#[test]
fn no_goto_passes_an_initialiser() {
    check(
        r#"kernel group 64 local 0 private 0
        param "n" "uint" size 4
        param "out" "uint*" size 8
    entry(%n: i32, %out: ptr<global>):
        %is_small: bool = ult %n, 9_i32
        branch %is_small, small, middle
    small:
        %first: i32 = load[volatile=true] %out
        store %out, %first
        %is_zero: bool = eq %first, 0_i32
        branch %is_zero, last, middle
    middle:
        %item: i32 = load[volatile=true] %out
        store %out, %item
        store %out, %item
        jump last
    last:
        barrier
        store %out, %n
        barrier
        return
    }"#,
        expect![[r#"
            extern "C" __global__ __launch_bounds__(64)
            void k(uint32_t n, uint32_t *out)
            {
                if (n < 9) {
                    uint32_t out_item = *(volatile uint32_t *)out;
                    out[0] = out_item;
                    if (out_item == 0)
                        goto label1;
                }
                uint32_t out_item2;
                out_item2 = *(volatile uint32_t *)out;
                out[0] = out_item2;
                out[0] = out_item2;
            label1:;
                __syncthreads();
                out[0] = n;
                __syncthreads();
            }
        "#]],
    );
}

#[test]
fn arguments_keep_their_offsets() {
    check(
        r#"kernel group 64 local 0 private 0
        param "n" "int" size 4
        param "pair" "" size 8
        param "terms" "Terms" size 16
        param "out" "ulong*" size 8
        param "tile" "int*" size 4
        table "arguments" size 64
        field 0 size 4 param 0
        field 4 size 8 param 1
        field 16 size 16 param 2
        field 48 size 8 param 3
        field 56 size 4 param 4
    entry(%n: i32, %pair: i64, %terms: ptr<private>, %out: ptr<global>, %tile: ptr<local>):
        store %out, %pair
        %term: i32 = load %terms
        store %tile, %term
        return
    }"#,
        expect![[r#"
            template <class To, class From> static __device__ To bit_cast(From from)
            {
                static_assert(sizeof(To) == sizeof(From), "the sizes differ");
                To to;
                __builtin_memcpy(&to, &from, sizeof(To));
                return to;
            }

            typedef struct {
                uint32_t field0;
                uint8_t bytes4[12];
            } __align__(8) Terms;

            typedef struct {
                uint8_t bytes0[8];
            } Bytes;

            typedef struct {
                uint8_t bytes0[16];
            } Bytes2;

            typedef __attribute__((address_space(3))) void *SharedPointer;

            extern "C" __global__ __launch_bounds__(64)
            void k(int n, Bytes pair_bytes, Terms terms, Bytes2 padding, uint64_t *out,
                   SharedPointer tile_start)
            {
                int *tile = (int *)tile_start;
                uint64_t pair = bit_cast<decltype(pair)>(pair_bytes);
                out[0] = pair;
                tile[0] = terms.field0;
            }
        "#]],
    );
}

#[test]
fn shared_memory_keeps_its_fixed_size() {
    let kernel = |parts: [&str; 2]| {
        format!(
            r#"kernel group 64 local 65536 private 0
            dynamic 256
            param "n" "uint" size 4
        entry(%n: i32):
            %first: ptr<local> = {}
            %second: ptr<local> = {}
            %place: ptr<local> = ptr_index[4] %first, %n
            store %place, %n
            store %second, 1.0_f32
            return
        }}"#,
            parts[0], parts[1]
        )
    };
    check(
        &kernel(["segment_part[0, 64]", "segment_part[256, 64]"]),
        expect![[r#"
        extern "C" __global__ __launch_bounds__(64)
        void k(uint32_t n)
        {
            __shared__ uint32_t shared[64];
            extern __shared__ __align__(16) float shared_floats[];
            shared[n] = n;
            shared_floats[0] = 1.0f;
        }
    "#]],
    );
    check(
        &kernel(["segment_part[0, 512]", "segment_part[512, 64]"]),
        expect![[r#"
        // The launch's shared memory follows the kernel's own, and an index may lead from one into the other.
        static __device__ uint8_t *with_dynamic_shared(uint8_t *fixed)
        {
            auto *start = (__attribute__((address_space(3))) uint8_t *)fixed;
            __asm__("" : "+s"(start));
            return (uint8_t *)start;
        }

        extern "C" __global__ __launch_bounds__(64)
        void k(uint32_t n)
        {
            __shared__ __align__(16) uint8_t fixed_shared[256];
            uint32_t *shared = (uint32_t *)with_dynamic_shared(fixed_shared);
            float *shared2 = (float *)(with_dynamic_shared(fixed_shared) + 512);
            shared[n] = n;
            shared2[0] = 1.0f;
        }
    "#]],
    );
}

#[test]
fn vectors_are_structs_where_hip_has_them() {
    check(
        r#"kernel group 64 local 0 private 0
        param "v" "float4*" size 8
        param "row" "int*" size 8
        param "c" "char" size 1
    entry(%v: ptr<global>, %row: ptr<global>, %c: i8):
        %a: f32x4 = load %v
        %b: f32x4 = fma %a, %a, %a
        %x: f32 = extract[0] %b
        %y: f32 = extract[1] %b
        %turned: f32x4 = vector %y, %x, %y, %x
        store %v, %turned
        %wide: i32 = sext %c
        %three: i32x3 = vector %wide, 1_i32, -1_i32
        store %row, %three
        return
    }"#,
        expect![[r#"
            typedef int intx3 __attribute__((ext_vector_type(3)));

            static __device__ float4 fma_float4(float4 a, float4 b, float4 c)
            {
                return make_float4(fmaf(a.x, b.x, c.x), fmaf(a.y, b.y, c.y), fmaf(a.z, b.z, c.z),
                        fmaf(a.w, b.w, c.w));
            }

            static __device__ void store_intx3(void *to, intx3 value)
            {
                __builtin_memcpy(to, &value, 12);
            }

            extern "C" __global__ __launch_bounds__(64)
            void k(float4 *v, int *row, int8_t c)
            {
                float4 v_item = v[0];
                float4 t1 = fma_float4(v_item, v_item, v_item);
                v[0] = make_float4(t1.y, t1.x, t1.y, t1.x);
                store_intx3(row, intx3{(int)c, 1, -1});
            }
        "#]],
    );
}

#[test]
fn the_kernels_of_a_file_keep_their_symbols() {
    let named = |symbol: &str, declared: &str| {
        hip(symbol, &format!("kernel group 1024 local 0 private 0\n{declared}\nentry:\nreturn\n}}"))
    };
    let mangled = || named("_Z4copyv", "declared \"copy\" \"copy()\"");
    let sources =
        [mangled(), named("copy", ""), mangled(), named("select", ""), named("a\\\"b", "")];
    let text = whole_file(&sources);
    expect![[r##"
        #pragma clang fp contract(off)
        #include <hip/hip_runtime.h>

        // Declared as copy().
        extern "C" __global__ void copy_2(void)
            asm("_Z4copyv");
        extern "C" __global__ void copy_2(void)
        {
        }

        extern "C" __global__ void copy(void)
        {
        }

        // Declared as copy().
        extern "C" __global__ void copy_3(void)
            asm("_Z4copyv_2");
        extern "C" __global__ void copy_3(void)
        {
        }

        extern "C" __global__ void the_select(void)
            asm("select");
        extern "C" __global__ void the_select(void)
        {
        }

        extern "C" __global__ void a_b(void)
            asm("a\042b");
        extern "C" __global__ void a_b(void)
        {
        }
    "##]]
    .assert_eq(&text);
    compile_hip(&text);
}

#[test]
fn an_image_is_a_gap() {
    let source = hip(
        "k",
        r#"kernel group 64 local 0 private 0
        param "image" "read_only image2d_t" size 8
        param "out" "int*" size 8
    entry(%image: ptr<constant>, %out: ptr<global>):
        %width: i32 = query_image[width] %image
        store %out, %width
        return
    }"#,
    );
    assert_eq!(source.gaps[0], "HIP has none of OpenCL's images and samplers");
    compile_hip(&source.text());
}
