//! Whole kernels, as compilers make them.

use unkern_amdgpu::lift::Options;
use unkern_ir::{Op, Origin, Space};

use crate::wave::{GROUP_ID, Wave};
use crate::{assemble, build, lift_all, opaque_texts};

const EXAMPLES: [&[u8]; 3] = [
    include_bytes!("../../../../examples/saxpy.hsaco"),
    include_bytes!("../../../../examples/palette.hsaco"),
    include_bytes!("../../../../examples/reduction.hsaco"),
];

/// Calls, a stack, divergence, and data reached directly, through the GOT and through a pointer.
const CALLS: &str = r#"
__attribute__((visibility("default"))) __global int shared = 7;
static __constant int table[4] = {11, 22, 33, 44};
__constant int *__global second = &table[1];
__attribute__((noinline)) int steps(int n) {
    int count = 0;
    for (; n > 1; count++) n = n & 1 ? 3 * n + 1 : n / 2;
    return count;
}
__attribute__((noinline)) int twice(int n) { return steps(n) + steps(n + 1); }
__attribute__((noinline)) int tail(int n) { return twice(n + 1); }
__kernel void run(__global int *out) {
    int id = __builtin_amdgcn_workitem_id_x();
    volatile int own[8];
    for (int i = 0; i < 8; i++) own[i] = i * id;
    int ids = __builtin_amdgcn_workgroup_id_z() * __builtin_amdgcn_workgroup_size_x();
    out[id] = (id % 3 ? tail(id) : table[id & 3]) + own[id & 7] + shared + *second + ids;
}
"#;
const ITEMS: usize = 20;
const BUFFER: u64 = 0x1_0000_0000;

fn expected(id: usize) -> usize {
    let next = |&n: &usize| (n > 1).then_some(if n % 2 == 1 { 3 * n + 1 } else { n / 2 });
    let steps = |n| std::iter::successors(Some(n), next).count() - 1;
    let first =
        if id.is_multiple_of(3) { 11 * (id % 4 + 1) } else { steps(id + 1) + steps(id + 2) };
    first + id % 8 * id + 7 + 22 + GROUP_ID[2] as usize * ITEMS
}

#[test]
fn examples_lift_whole() {
    for module in EXAMPLES.iter().flat_map(|bytes| lift_all(bytes, Options::default())) {
        assert_eq!(opaque_texts(&module), [""; 0]);
        let kernel = &module.functions[0];
        assert_eq!(kernel.gaps, [""; 0]);
        assert!(
            kernel
                .placed()
                .all(|(_, inst)| matches!(kernel.insts[inst].origin, Origin::Address(_)))
        );
    }
}

#[test]
fn compiled_calls_and_data_compute_what_the_source_says() {
    let variants: [&[&str]; 3] = [&["-O0"], &["-O2", "-mcode-object-version=4"], &["-O2", "-c"]];
    for processor in ["gfx803", "gfx90a", "gfx942", "gfx1030", "gfx1200"] {
        for options in variants {
            let bytes = build("in.cl", CALLS, processor, &[options, &["-cl-std=CL2.0"]].concat());
            let module = &lift_all(&bytes, Options::default())[0];
            for function in &module.functions {
                let insts = function.placed().map(|(_, inst)| &function.insts[inst]);
                for call in insts.filter(|inst| inst.op == Op::Call) {
                    let callee = function.producer(call.args[0]);
                    assert!(matches!(callee, Some((Op::FunctionAddress { .. }, _))), "{processor}");
                }
            }
            let mut wave = Wave::new(module, ITEMS, &[BUFFER.to_le_bytes().to_vec()]);
            assert_eq!(wave.run(), Ok(()), "{processor} {options:?}");
            let written =
                wave.memory.range((Space::Global, 0, BUFFER)..(Space::Global, 0, 2 * BUFFER));
            let written: Vec<_> = written.map(|(_, &byte)| byte).collect();
            let wanted: Vec<_> =
                (0..ITEMS).flat_map(|id| (expected(id) as u32).to_le_bytes()).collect();
            assert_eq!(written, wanted, "{processor} {options:?}");
        }
    }
}

#[test]
fn parameters_have_their_source_types() {
    let source = "typedef struct { int a, b; } pair;
        __kernel void run(__global int *g, __constant int *c, __local int *l, uchar b, float3 v, pair p) {}";
    let module = &lift_all(&build("in.cl", source, "gfx900", &["-O2"]), Options::default())[0];
    let kernel = &module.functions[0];
    let types = format!("{:?}", kernel.types(kernel.params()));
    assert_eq!(types, "[ptr<global>, ptr<constant>, ptr<local>, i8, f32x3, ptr<private>]");
}

#[test]
fn each_instruction_gets_a_mark() {
    let bytes = assemble("gfx900", 64, &["s_nop 0\nv_mov_b32 v0, 1000\ns_endpgm".to_owned()]);
    let kernel = &lift_all(&bytes, Options { marks: true, is_strict: false })[0].functions[0];
    let marks =
        kernel.placed().map(|(_, inst)| &kernel.insts[inst]).filter(|inst| inst.op == Op::Mark);
    let Origin::Address(start) = kernel.blocks[kernel.entry()].exit_origin else { panic!() };
    assert!(
        marks.map(|inst| inst.origin).eq([0, 4, 12].map(|offset| Origin::Address(start + offset)))
    );
}

#[test]
fn a_callee_that_breaks_the_convention_is_noticed() {
    let lift = |callee: &str| {
        let body = format!(
            "s_mov_b32 s37, 0\ns_mov_b32 s39, 0x27000\ns_call_b64 s[30:31], callee\n\
             buffer_load_dword v1, off, s[36:39], 0\ns_endpgm\n\
             .type callee,@function\ncallee:\n{callee}\ns_setpc_b64 s[30:31]"
        );
        lift_all(&crate::assemble("gfx900", 64, &[body]), Options::default()).remove(0)
    };
    let strays = |module: &unkern_ir::Module| {
        module.functions[0].gaps.iter().any(|it| it.contains("may not return"))
    };
    let kind = lift("s_nop 0");
    assert!(opaque_texts(&kind).is_empty() && !strays(&kind));
    assert!(opaque_texts(&lift("s_mov_b32 s39, 0"))[0].starts_with("buffer_access"));
    assert!(strays(&lift("s_add_u32 s30, s30, 8")));
}
