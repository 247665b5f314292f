//! `decompile`, `run` and `verify` on OpenCL kernels in SPIR-V.

use std::fmt::Write;

use serde_json::{Value, json};
use unkern_spirv::{Module, grammar, op};

use crate::workshop::Workshop;
use crate::{ROOT, example, unkern, unkern_with_stdin};

const OPCODES: &str = include_str!("../samples/spirv/opcodes.spvasm");
const SAXPY: &str = "examples/saxpy.spv";

impl Workshop {
    /// The SPIR-V of a file of OpenCL C.
    pub fn translate(&self, source: &str, options: &str) -> String {
        self.tool(&format!(
            "clang-15 -target spir64 -cl-std=CL1.2 -cl-kernel-arg-info -w -c -emit-llvm {options} {source} -o kernel.bc"
        ));
        self.tool("llvm-spirv-15 kernel.bc -o kernel.spv");
        self.path("kernel.spv")
    }
}

#[track_caller]
fn is_same_on_opencl(arguments: &[&str]) {
    let verdict = unkern(&[&["verify"], arguments].concat()).success();
    assert!(verdict.starts_with("same") && verdict.contains("by opencl"), "{verdict}");
}

#[test]
fn a_kernel_decompiles_runs_and_verifies() {
    let source = unkern(&["decompile", SAXPY]).success();
    assert!(source.contains("y[gid] = mad(alpha, x[gid], y[gid]);"), "{source}");
    let swapped: Vec<u8> =
        example("saxpy.spv").chunks(4).flat_map(|word| word.iter().rev()).copied().collect();
    assert_eq!(unkern_with_stdin(&["decompile", "-"], &swapped).success(), source);
    let text = unkern(&["lift", SAXPY]).success();
    assert_eq!(unkern_with_stdin(&["decompile", "-"], text.as_bytes()).success(), source);
    let arguments = ["3", "-2", "[] values 1 2 3 4", "[4] fill 10"].map(|it| ["--arg", it]);
    let run = unkern(&[&["run", SAXPY, "--global", "4"], arguments.as_flattened()].concat());
    assert_eq!(run.success(), "y[0]: 8.0 6.0 4.0 10.0\n");
    is_same_on_opencl(&[SAXPY]);
}

#[test]
fn idle_loops_and_stray_volatile_accesses_go() {
    let workshop = Workshop::new();
    let decompiled = |body: &str| {
        let source =
            format!("kernel void k(global int *out, int n) {{ int s = 1; {body} *out = s; }}");
        let source = workshop.write("k.cl", source);
        let binary = workshop.translate(&source, "-O0");
        let launch = ["--global", "1", "--arg", "[8] fill 0", "--arg", "5"];
        is_same_on_opencl(&[&[&*binary][..], &launch].concat());
        unkern(&["decompile", &binary]).success()
    };
    for (body, word, stays) in [
        ("for (int i = 0; i < 3; i++) for (int j = i; j < 3; j++) s += s + j;", "= 106;", true),
        ("for (int i = 0; i < 3; i++) s += s + n;", "i < ", true),
        ("for (int i = 0; i < n; i++) s += s;", "i < ", true),
        ("for (int i = 0; i < 3; i++) out[i + 1] = 2;", "i < ", true),
        ("*(volatile int *)&s += n;", "volatile", false),
        ("volatile int v = n; s = v;", "volatile", true),
    ] {
        let source = decompiled(body);
        assert_eq!(source.contains(word), stays, "{source}");
    }
}

#[test]
fn a_null_pointer_suits_any_compiler_or_says_that_it_does_not() {
    let workshop = Workshop::new();
    let translated = |body: &str| {
        let source = format!(
            "__attribute__((noinline)) int get(local int *p) {{ return p ? *p : 50; }}
            kernel void k(global int *out, int n) {{ local int t[2]; t[0] = 7; {body} }}"
        );
        workshop.translate(&workshop.write("k.cl", source), "-O2")
    };
    let tested = translated("*out = get(n > 9 ? t : 0) + get(n < 9 ? t : 0);");
    let launch = ["--route", "clang", "--global", "1", "--arg", "[1]", "--arg", "5"];
    assert!(unkern(&[&["verify", &*tested][..], &launch].concat()).success().starts_with("same"));
    assert!(!unkern(&["decompile", &tested]).success().contains("null pointers"));
    let stored = translated("local int *all[3] = {t, 0, t + 1}; *out = get(all[n]);");
    assert!(
        unkern(&["decompile", &stored]).success().contains("null pointers whose bits are zero")
    );
}

#[test]
fn a_header_has_the_signs_of_its_source() {
    let workshop = Workshop::new();
    let source = "// launch: global 1\n// arg out: [1] fill 0\n// arg n: 4000000000\n\
        __kernel void k(__global uint *out, uint n) { *out = n; }";
    let source = workshop.write("k.cl", source);
    let run = unkern(&["run", &workshop.translate(&source, "-O2"), "--launch", &source]);
    assert_eq!(run.success(), "out[0]: 4000000000\n");
}

/// The interpreter runs the SPIR-V, and the driver the source that it came from.
#[test]
fn all_of_opencl_std_computes_what_a_driver_does() {
    let workshop = Workshop::new();
    let mut modules = vec![workshop.assemble(OPCODES), printing_kernel(&workshop)];
    for name in ["groups", "halves", "integers", "math", "vectors"] {
        let source = format!("{ROOT}/corpus/builtins/{name}.cl");
        let binary = workshop.translate(&source, "-O0");
        is_same_on_opencl(&[&binary, "--source", &source, "--launch", &source]);
        modules.push(workshop.read("kernel.spv"));
    }
    let modules: Vec<Module> = modules.iter().map(|it| Module::read(it).unwrap()).collect();
    let (_, table) = grammar::extended_set("OpenCL.std").unwrap();
    for (number, entry) in (0..1000).filter_map(|number| Some((number, table.get(number)?))) {
        let has_it = |it: &Module| it.with_opcode(op::ExtInst).any(|at| it[at].arg(1) == number);
        assert!(modules.iter().any(has_it), "no sample has {}", entry.name);
    }
}

fn printing_kernel(workshop: &Workshop) -> Vec<u8> {
    let source = r#"__kernel void say(int n, float x) {
        printf("%d %s %.2f %v2hld\n", n, "and", x, (int2)(n, -n));
    }"#;
    workshop.translate(&workshop.write("say.cl", source), "-O2");
    workshop.read("kernel.spv")
}

#[test]
fn printf_prints_and_is_printed() {
    let kernel = printing_kernel(&Workshop::new());
    let run = ["run", "-", "--global", "1", "--arg", "4", "--arg", "0.5"];
    assert_eq!(unkern_with_stdin(&run, &kernel).stdout, "4 and 0.50 4,-4\n");
    let source = unkern_with_stdin(&["decompile", "-"], &kernel).success();
    assert!(source.contains(r#"printf("%d %s %.2f %v2hld\n", n, "and", "#), "{source}");
}

#[test]
fn rare_opcodes_give_the_values_that_the_specification_says() {
    let (mut text, mut places, mut expected) = (String::new(), String::new(), [vec![], vec![]]);
    for line in OPCODES.lines() {
        writeln!(text, "{line}").unwrap();
        if let [id, "=", _, ty, .., ";", value] = line.split(' ').collect::<Vec<_>>()[..] {
            let (buffer, values) = match ty {
                "%int" => ("ints", &mut expected[0]),
                _ => ("reals", &mut expected[1]),
            };
            writeln!(places, "{id}_index = OpConstant %int {}", values.len()).unwrap();
            writeln!(text, "{id}_place = OpPtrAccessChain %to_{buffer} %{buffer} {id}_index")
                .unwrap();
            writeln!(text, "OpStore {id}_place {id}").unwrap();
            values.push((id, value.parse::<f64>().unwrap()));
        }
    }
    let workshop = Workshop::new();
    let text = text.replace("%zero = ", &format!("{places}%zero = "));
    let binary = workshop.write("opcodes.spv", workshop.assemble(&text));
    workshop.tool("spirv-val opcodes.spv");
    let arguments = ["[100] as int fill 77", "[100] fill 77", "-7", "3", "-7.5", "2"];
    let arguments = arguments.map(|it| ["--arg", it]);
    let launch = [&[&binary, "--global", "1"], arguments.as_flattened()].concat();
    let buffers = unkern(&[&["run", "--json"], &launch[..]].concat()).json_lines();
    assert_eq!(buffers.len(), 2);
    for (buffer, values) in buffers.iter().zip(expected) {
        for (index, (id, value)) in values.into_iter().enumerate() {
            assert_eq!(buffer["values"][index].as_f64(), Some(value), "{id}");
        }
    }
    is_same_on_opencl(&launch);
}

#[test]
fn opencl_2_comes_out_as_opencl_1_2() {
    let source = format!("{ROOT}/crates/unkern/tests/samples/spirv/modern.cl");
    let workshop = Workshop::new();
    for options in ["-O0 -g", "-O2", "-O2 -target spir"] {
        let binary = workshop.translate(&source, &format!("-cl-std=CL2.0 {options}"));
        let buffers = unkern(&["run", &binary, "--launch", &source, "--json"]).json_lines();
        let values: Vec<&Value> = buffers.iter().map(|it| &it["values"]).collect();
        let out = [
            [101, 101, 101, 101, 94, 94, 94, 94],
            [0, 3, 2, 6, 0, -5, 4, 6],
            [0, 0, 0, 0, -6, -6, -6, -6],
            [4, 4, 4, 4, 2, 2, 2, 2],
        ];
        assert_eq!(values, [&json!([7]), &json!(out.as_flattened())], "{options}");
        is_same_on_opencl(&[&binary, "--launch", &source]);
    }
}

#[test]
fn what_has_no_meaning_makes_a_kernel_partial() {
    let workshop = Workshop::new();
    for (source, cause) in [
        (
            "#pragma OPENCL EXTENSION cl_khr_gl_msaa_sharing : enable
            kernel void k(image2d_msaa_t m, global int *p) { *p = get_image_width(m); }",
            "OpTypeImage",
        ),
        ("kernel void k(global int *p) { *p = get_sub_group_id(); }", "SubgroupId"),
        ("int elsewhere(int); kernel void k(global int *p) { *p = elsewhere(1); }", "elsewhere"),
        ("extern constant int far; kernel void k(global int *p) { *p = far; }", "far"),
        ("kernel void k(global int *p, local int *q) { *(*p ? (int *)p : q) = 1; }", "space"),
        ("kernel void k(global int *p) { *(global int *)((size_t)p & ~7) = 1; }", "32-bit device"),
    ] {
        let options = "-cl-std=CL2.0 -O2 -target spir";
        let binary = workshop.translate(&workshop.write("k.cl", source), options);
        let outcome = unkern(&["decompile", &binary]);
        assert!(outcome.status == 3 && outcome.stderr.contains(cause), "{}", outcome.stderr);
    }
}

#[test]
fn list_reads_a_group_size_that_constants_give() {
    let workshop = Workshop::new();
    workshop.write(
        "in.spvasm",
        "OpCapability Addresses
        OpCapability Kernel
        OpMemoryModel Physical64 OpenCL
        OpEntryPoint Kernel %k \"k\"
        OpExecutionModeId %k LocalSizeId %eight %eight %one
        %uint = OpTypeInt 32 0
        %eight = OpConstant %uint 8
        %one = OpConstant %uint 1
        %void = OpTypeVoid
        %type = OpTypeFunction %void
        %k = OpFunction %void None %type
        %start = OpLabel
        OpReturn
        OpFunctionEnd",
    );
    workshop.tool("spirv-as --target-env spv1.2 in.spvasm -o in.spv");
    let records = unkern(&["list", &workshop.path("in.spv"), "--json"]).json_lines();
    assert_eq!(records[0]["reqd_work_group_size"], serde_json::json!([8, 8, 1]));
}

#[test]
fn a_module_without_kernels_is_explained() {
    let workshop = Workshop::new();
    workshop.tool(&format!("glslangValidator -V {ROOT}/corpus/shaders/textured.frag -o frag.spv"));
    let library = workshop.translate(&workshop.write("f.cl", "int f(int n) { return n; }"), "");
    for command in ["decompile", "lift", "run", "verify"] {
        let fragment = || unkern(&[command, &workshop.path("frag.spv")]);
        fragment().fails(1, "frag.spv: this is a Fragment shader, and not an OpenCL kernel");
        fragment().fails(1, "help: SPIRV-Cross");
        unkern(&[command, &library]).fails(1, "the module has no entry point");
    }
    let invalid = workshop.assemble(&OPCODES.replace("OpSRem %int %a %b", "OpSRem %int %a %x"));
    unkern_with_stdin(&["decompile", "-"], &invalid).fails(1, "OpSRem: the types do not agree");
}

#[test]
fn a_damaged_kernel_is_refused_or_decompiled() {
    let workshop = Workshop::new();
    workshop.translate(&format!("{ROOT}/corpus/builtins/groups.cl"), "-O0");
    let modules = [workshop.read("kernel.spv"), workshop.assemble(OPCODES), example("saxpy.spv")];
    let mut random = unkern_ir::random::SplitMix64(1);
    let mut draw = |limit| random.below(limit);
    let mut outcomes = [0, 0];
    for mut bytes in modules.iter().cycle().take(900).cloned() {
        // Most words are small ids, and the low byte of a first word is most of its opcode.
        let [to, from] = [(); 2].map(|()| 4 * draw(bytes.len() / 4));
        bytes[to] = bytes[from];
        let file = unkern::File::open(&bytes);
        match file.as_ref().map_err(Clone::clone).and_then(|it| it.list(&Default::default())) {
            Ok(units) => {
                outcomes[1] += 1;
                units.iter().for_each(|unit| drop(unit.decompile(&Default::default()).unwrap()));
            }
            Err(error) => {
                outcomes[0] += 1;
                assert_ne!(error.kind(), unkern::ErrorKind::Internal, "{error}");
            }
        }
    }
    assert!(outcomes.iter().all(|&count| count > 50), "{outcomes:?}");
}

#[test]
fn specialisation_constants_are_required_to_keep_their_defaults() {
    let workshop = Workshop::new();
    let requires = |text: &str| {
        let records =
            unkern_with_stdin(&["decompile", "--json", "-"], &workshop.assemble(text)).json_lines();
        records[0]["requires"].to_string().contains("specialisation constants")
    };
    assert!(requires(OPCODES) && !requires(&OPCODES.replace("OpDecorate %tuned SpecId 1", "")));
}
