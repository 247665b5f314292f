//! The tensor copies of gfx125x, with descriptors that only a launch knows.

use crate::unkern;
use crate::workshop::Workshop;

/// It loads a tile, shows local memory, and stores the tile to a second tensor.
const SOURCE: &str = "
__kernel void k(__global uchar *seen, __global uchar *copy, __global uchar *tensor, __global int4 *in) {
    __local uchar tile[256] __attribute__((aligned(8)));
    for (uint at = get_local_id(0); at < 256; at += 32)
        tile[at] = at < 248 ? 0xee : 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    int8 shape = (int8)(in[1], in[2]);
    shape.s0 &= ~(1 << 19);
    shape.s1 |= (uint)(size_t)(tile + 248) / 8;
    int4 from = (int4)(in[0].x, (uint)(size_t)tile, as_int2((ulong)tensor | 1ul << 63));
    int4 to = (int4)(from.xy, as_int2((ulong)copy | 1ul << 63));
    __builtin_amdgcn_tensor_load_to_lds(from, shape, in[3], in[4], 0);
    __builtin_amdgcn_s_wait_tensorcnt(0);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint at = get_local_id(0); at < 256; at += 32)
        seen[at] = tile[at];
    __builtin_amdgcn_tensor_store_from_lds(to, shape, in[3], in[4], 0);
}";

const E: u8 = 0xee;

/// Byte `n` of the tensor holds `n + 1`.
struct Case {
    /// The first dword, and then the other three groups.
    descriptor: (u32, [u32; 8], [u32; 4], [u32; 4]),
    /// How local memory starts, its barrier's state, and how the second tensor starts.
    tile: &'static [u8],
    barrier: u32,
    copy: &'static [u8],
}

const CASES: [Case; 6] = [
    // A tile of 3 by 3 bytes hangs over a tensor of 2 by 2 with a stride of 5.
    Case {
        descriptor: (1, [0, 2 << 16, 2 << 16, 3 << 16, 3, 5, 0, 0], [0; 4], [0; 4]),
        tile: &[1, 2, 0, 6, 7, 0, 0, 0, 0, E],
        barrier: 0,
        copy: &[1, 2, E, E, E, 6, 7, E, E, E, E],
    },
    // Five shorts with a dword of padding after every two, which a store does not skip.
    Case {
        descriptor: (1, [0x15 << 16, 9 << 16, 0, 5 << 16, 0, 0, 0, 0], [0; 4], [0; 4]),
        tile: &[1, 2, 3, 4, 5, 6, 7, 8, E, E, E, E, 9, 10, E],
        barrier: 0xe000_0000,
        copy: &[1, 2, 3, 4, 5, 6, 7, 8, E, E, E],
    },
    // Five dimensions, of which the last is cut short.
    Case {
        descriptor: (
            1,
            [0, 1 << 16, 1 << 16, 1 << 16, 0x2_0001, 0, 2 << 16, 0],
            [2, 2, 5, 2 << 16],
            [9, 1 << 16, 2 << 16, 0],
        ),
        tile: &[1, 3, 6, 8, 0, 0, 0, 0, E],
        barrier: 0,
        copy: &[1, E, 3, E, E, 6, E, 8, E, E],
    },
    // Rows 1 and 7 of two rows of one long, by indices of 16 bits.
    Case {
        descriptor: (
            0x8000_0001,
            [3 << 16, 1 << 16, 2 << 16, 1 << 16, 2, 1, 0, 0],
            [0x7_0001, 0, 0, 0],
            [0; 4],
        ),
        tile: &[9, 10, 11, 12, 13, 14, 15, 16, 0, 0, 0, 0, 0, 0, 0, 0, E],
        barrier: 0,
        copy: &[E, E, E, E, E, E, E, E, 9, 10, 11, 12, 13, 14, 15, 16, E],
    },
    // Five rows of one byte, by indices of 32 bits.
    Case {
        descriptor: (
            0xc000_0001,
            [0, 1 << 16, 9 << 16, 1 << 16, 5, 1, 0, 0],
            [4, 0x1_0000, 0, 2],
            [1, 3, 0, 0],
        ),
        tile: &[5, 0, 1, 3, 2, E],
        barrier: 0,
        copy: &[1, 2, 3, E, 5, E],
    },
    // One that is switched off does not arrive either.
    Case {
        descriptor: (0, [4 << 16, 9 << 16, 0, 5 << 16, 0, 0, 0, 0], [0; 4], [0; 4]),
        tile: &[E],
        barrier: 0,
        copy: &[E],
    },
];

#[test]
fn tiles_go_both_ways() {
    let workshop = Workshop::new();
    let flags = ["-O2", "-cl-kernel-arg-info"];
    let binary = workshop.compile_for(SOURCE, "gfx1250", 32, &flags);
    let tensor = workshop.write("tensor", Vec::from_iter(1..=64_u8));
    for (index, case) in CASES.iter().enumerate() {
        let (first, second, third, fourth) = case.descriptor;
        let dwords = [&[first, 0, 0, 0], &second[..], &third, &fourth].concat();
        let given =
            workshop.write("in", Vec::from_iter(dwords.iter().flat_map(|it| it.to_le_bytes())));
        let buffers = [&tensor, &given].map(|it| format!("[] from {it}"));
        let arguments = ["[256] fill 0", "[64] fill 238", &buffers[0], &buffers[1]];
        let mut launch = vec!["--global", "32", "--local", "32"];
        launch.extend(arguments.iter().flat_map(|it| ["--arg", it]));
        let saves = ["seen", "copy"].map(|it| format!("--save={it}={}", workshop.path(it)));
        let outcome =
            unkern(&[&["run", &binary, "--quiet", &saves[0], &saves[1]], &launch[..]].concat());
        assert_eq!(outcome.status, 0, "{index}: {}", outcome.stderr);
        let (seen, copy) = (workshop.read("seen"), workshop.read("copy"));
        assert_eq!(&seen[..case.tile.len()], case.tile, "{index}");
        assert_eq!(seen[248..252], case.barrier.to_le_bytes(), "{index}");
        assert_eq!(&copy[..case.copy.len()], case.copy, "{index}");
        let language = ["opencl", "hip"][index % 2];
        let outcome = unkern(&[&["verify", &binary, "--language", language], &launch[..]].concat());
        assert_eq!(outcome.status, 0, "{index}: {}", outcome.stdout);
    }
}

/// As Triton writes them, with a fifth group and local memory whose size the launch gives.
#[test]
fn llvm_ir_copies_a_tile_and_waits_at_its_barrier() {
    let workshop = Workshop::new();
    let text = r#"
        target datalayout = "p3:32:32-p5:32:32-A5-G1"
        target triple = "amdgcn-amd-amdhsa"
        @tile = external addrspace(3) global [0 x i8], align 16
        attributes #0 = { "target-cpu"="gfx1250" }
        define amdgpu_kernel void @k(ptr addrspace(1) %out, ptr addrspace(1) %in) #0 {
            %cell = getelementptr i8, ptr addrspace(3) @tile, i32 128
            store i64 0, ptr addrspace(3) %cell
            %global = ptrtoint ptr addrspace(1) %in to i64
            %pair = insertelement <2 x i64> <i64 1, i64 0>, i64 %global, i32 1
            %dwords = bitcast <2 x i64> %pair to <4 x i32>
            %local = ptrtoint ptr addrspace(3) @tile to i32
            %first = insertelement <4 x i32> %dwords, i32 %local, i32 1
            %barrier = ptrtoint ptr addrspace(3) %cell to i32
            %eighth = lshr i32 %barrier, 3
            %sized = or i32 %eighth, u0x20000
            %second = insertelement <8 x i32> <i32 u0x60000, i32 0, i32 0, i32 u0x40000, i32 0, i32 0, i32 0, i32 0>, i32 %sized, i32 1
            call void @llvm.amdgcn.tensor.load.to.lds(<4 x i32> %first, <8 x i32> %second, <4 x i32> zeroinitializer, <4 x i32> zeroinitializer, <8 x i32> zeroinitializer, i32 0)
            br label %wait
        wait:
            %state = load i32, ptr addrspace(3) %cell
            %waits = icmp eq i32 %state, 0
            br i1 %waits, label %wait, label %done
        done:
            %all = load <4 x i32>, ptr addrspace(3) @tile
            store <4 x i32> %all, ptr addrspace(1) %out
            ret void
        }
        declare void @llvm.amdgcn.tensor.load.to.lds(<4 x i32>, <8 x i32>, <4 x i32>, <4 x i32>, <8 x i32>, i32)"#;
    let file = workshop.write("k.ll", text);
    let launch = ["--global", "3", "--arg", "[4] as int fill 1", "--arg", "[] as int values 5 6 7"];
    let outcome = unkern(&[&["run", &file], &launch[..]].concat());
    assert!(outcome.stdout.contains("5 6 0 0"), "{}{}", outcome.stdout, outcome.stderr);
    let outcome = unkern(&[&["verify", &file], &launch[..]].concat());
    assert_eq!(outcome.status, 0, "{}", outcome.stdout);
    // A compiler would take a plain load out of the loop.
    let source = unkern(&["decompile", &file]).stdout;
    assert!(source.rsplit("atom_cmpxchg").next().unwrap().contains("volatile"), "{source}");
}

/// The instruction ignores `exec`, and only the second wave reaches it.
#[test]
fn one_work_item_copies_for_its_group() {
    let workshop = Workshop::new();
    let source = "
        __kernel void k(__global int *out, __global int *in) {
            __local int tile[64];
            int4 from = (int4)(1, (uint)(size_t)tile, as_int2((ulong)in | 1ul << 63));
            int8 shape = (int8)(2 << 16, 3 << 16, 0, 64 << 16, 0, 0, 0, 0);
            if (get_local_id(0) == 37)
                __builtin_amdgcn_tensor_load_to_lds_d2(from, shape, 0);
            __builtin_amdgcn_s_wait_tensorcnt(0);
            barrier(CLK_LOCAL_MEM_FENCE);
            out[get_local_id(0)] = tile[get_local_id(0) ^ 1];
        }";
    let binary = workshop.compile_for(source, "gfx1250", 32, &["-O2"]);
    let launch =
        ["--global", "64", "--local", "64", "--arg", "[64] fill 1", "--arg", "[] values 5 6 7"];
    let outcome = unkern(&[&["run", &binary], &launch[..]].concat());
    assert!(outcome.stdout.contains("6 5 0 7 0 0"), "{}{}", outcome.stdout, outcome.stderr);
    let outcome = unkern(&[&["verify", &binary], &launch[..]].concat());
    assert_eq!(outcome.status, 0, "{}", outcome.stdout);
}

/// Read as a fourth group, these dwords would ask for a fifth dimension of a tensor that has none.
#[test]
fn the_third_group_named_twice_leaves_out_the_fourth() {
    let workshop = Workshop::new();
    let source = "
        __kernel void k(__global int *out, __global int *in) {
            __local int tile[4];
            int4 from = (int4)(1, (uint)(size_t)tile, as_int2((ulong)in | 1ul << 63));
            int8 shape = (int8)(2 << 16, 4 << 16, 1 << 16, 4 << 16, 0x10001, 4, 4 << 16, 0);
            int4 outer = (int4)(1, 1, 1 << 16, 1 << 16);
            __builtin_amdgcn_tensor_load_to_lds(from, shape, outer, outer, 0);
            __builtin_amdgcn_s_wait_tensorcnt(0);
            barrier(CLK_LOCAL_MEM_FENCE);
            out[get_local_id(0)] = tile[get_local_id(0)];
        }";
    let binary = workshop.compile_for(source, "gfx1250", 32, &["-O2"]);
    let launch = ["--global", "4", "--arg", "[4] fill 1", "--arg", "[] values 5 6 7 8"];
    let outcome = unkern(&[&["run", &binary], &launch[..]].concat());
    assert!(outcome.stdout.contains("5 6 7 8"), "{}{}", outcome.stdout, outcome.stderr);
}
