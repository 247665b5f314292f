//! Images and samplers, from machine code, LLVM IR and SPIR-V.

use std::process::Command;

use crate::workshop::Workshop;
use crate::{Outcome, unkern};

const SAMPLES: &str = include_str!("../samples/images.cl");

const SAMPLE: &str = "__kernel void k(read_only KIND in, sampler_t s, __global const float2 *at, __global float4 *out)
    { out[get_global_id(0)] = read_imagef(in, s, at[get_global_id(0)]); }";

impl Workshop {
    /// LLVM IR for a device that is no GPU.
    fn emit_llvm(&self, source: &str, options: &str) -> String {
        let (source, text) = (self.write("k.cl", source), self.path("k.ll"));
        let options =
            format!("-target spir64 -cl-std=CL1.2 -cl-kernel-arg-info -w -S -emit-llvm {options}");
        let status =
            Command::new("clang-19").args(options.split(' ')).args([&source, "-o", &text]).status();
        assert!(status.unwrap().success());
        text
    }
}

/// LLVM IR for an AMD GPU, in which ROCm's libraries are inlined.
fn link_llvm(workshop: &Workshop, source: &str, arch: &str, options: &[&str]) -> String {
    let options = [&["-O2", "-cl-kernel-arg-info", "-S", "-emit-llvm"], options].concat();
    let text = std::fs::read(workshop.compile_for(source, arch, 64, &options)).unwrap();
    workshop.write("linked.ll", text)
}

fn run(binary: &str, global: &str, arguments: &[&str]) -> Outcome {
    let arguments = arguments.iter().flat_map(|it| ["--arg", it]);
    unkern(&Vec::from_iter(
        ["run", binary, "--json", "--global", global].into_iter().chain(arguments),
    ))
}

/// The numbers of the one buffer that has changed.
#[track_caller]
fn results(binary: &str, global: &str, arguments: &[&str]) -> Vec<f64> {
    let outcome = run(binary, global, arguments);
    assert_eq!(outcome.status, 0, "{}", outcome.stderr);
    let printed: serde_json::Value = serde_json::from_str(&outcome.stdout).unwrap();
    printed["values"].as_array().unwrap().iter().map(|it| it.as_f64().unwrap()).collect()
}

#[track_caller]
fn all_are_same(arguments: &[&str], count: usize) {
    let verdicts = unkern(&[&["verify"], arguments].concat()).success();
    assert_eq!(verdicts.lines().filter(|it| it.starts_with("same ")).count(), count, "{verdicts}");
}

#[test]
fn each_generation_gives_the_calls_of_the_source() {
    let workshop = Workshop::new();
    for (arch, wave_size) in [
        ("gfx803", 64),
        ("gfx900", 64),
        ("gfx90a", 64),
        ("gfx1030", 32),
        ("gfx1100", 32),
        ("gfx1200", 32),
    ] {
        let binary =
            workshop.compile_for(SAMPLES, arch, wave_size, &["-O2", "-cl-kernel-arg-info"]);
        has_the_calls(&binary, arch);
    }
    for arch in ["gfx803", "gfx90a", "gfx1100"] {
        has_the_calls(&link_llvm(&workshop, SAMPLES, arch, &[]), arch);
    }
}

fn has_the_calls(binary: &str, arch: &str) {
    let source = unkern(&["decompile", binary]).success();
    let source = Vec::from_iter(source.split_whitespace()).join(" ");
    for line in [
        "void shift(read_only image2d_t in, write_only image2d_t out, int dy)",
        "read_imagef(in, nearest_edge_sampler, (int2)(gid_x, dy + gid_y * 3u))",
        "CLK_NORMALIZED_COORDS_TRUE | CLK_ADDRESS_REPEAT | CLK_FILTER_NEAREST;",
        "read_imagef(row, s, at[gid].x)",
        "read_imagei(in, gid)",
        "read_imageui(other, (int2)(gid, 1)).z / 3",
        "out[5] = get_image_channel_order(volume);",
    ] {
        assert!(source.contains(line), "{arch} lacks {line}:\n{source}");
    }
}

/// The driver is the independent party here. PoCL 3.1 gives other layers of an array for normalised
/// coordinates, and lacks some of the queries.
#[test]
fn machine_code_llvm_ir_and_spirv_agree_with_a_driver() {
    let workshop = Workshop::new();
    let text = SAMPLES.replace("read_imagef(rows, s,", "read_imagef(rows, border,");
    let text = text.replace("read_imagef(layers, s,", "read_imagef(layers, border,");
    let check = |binary: &str, kernels: &[&str]| {
        let chosen = kernels.iter().flat_map(|it| ["--kernel", it]);
        all_are_same(
            &Vec::from_iter([binary, "--route", "opencl"].into_iter().chain(chosen)),
            kernels.len(),
        );
    };
    check(&workshop.compile(&text), &["constants", "passed", "integers", "chosen"]);
    check(&link_llvm(&workshop, &text, "gfx900", &[]), &["constants", "integers", "chosen"]);
    check(&workshop.emit_llvm(&text, "-O0"), &["constants", "chosen"]);
    check(&workshop.translate(&workshop.write("images.cl", &text), "-O2"), &["passed", "integers"]);
}

#[test]
fn queries_give_the_sizes_and_the_format() {
    let workshop = Workshop::new();
    let images = ["70000 r float", "5x3 rgba float", "2x6x7 r float", "2x3x5 bgra unorm_int8"];
    let mut arguments = Vec::from(images.map(|it| format!("image {it}")));
    arguments.push("[8] fill 0".to_owned());
    let arguments = Vec::from_iter(arguments.iter().map(String::as_str));
    let text = &SAMPLES
        [SAMPLES.find("__kernel void queries").unwrap()..SAMPLES.find("float red").unwrap()];
    let expected = [70000, 3, 28, 5, 50302, 0x10b6, 0x10d2, 1].map(f64::from);
    for build in 0..5 {
        let binary = match build {
            0 => workshop.compile_for(text, "gfx803", 64, &["-O2"]),
            1 => workshop.compile_for(text, "gfx1100", 32, &["-O2"]),
            2 => workshop.emit_llvm(text, "-O2"),
            3 => link_llvm(&workshop, text, "gfx803", &[]),
            _ => workshop.translate(&workshop.write("images.cl", text), "-O2"),
        };
        assert_eq!(results(&binary, "1", &arguments), expected, "{binary}");
        let again = workshop.compile(&unkern(&["decompile", &binary]).success());
        assert_eq!(results(&again, "1", &arguments), expected, "{binary}");
    }
}

#[test]
fn verify_tells_samplers_and_places_apart() {
    let workshop = Workshop::new();
    let shift = &SAMPLES[..SAMPLES.find("__kernel void constants").unwrap()];
    let binary = workshop.compile(shift);
    all_are_same(&[&binary, "--source", &workshop.write("right.cl", shift)], 1);
    for (right, wrong) in
        [("in, edge, (int2)(x,", "in, border, (int2)(x,"), ("3 * y + dy", "3 * y + dy + 1")]
    {
        let source = workshop.write("wrong.cl", shift.replace(right, wrong));
        let outcome = unkern(&[
            "verify",
            &binary,
            "--kernel",
            "shift",
            "--source",
            &source,
            "--keep",
            &workshop.path("kept"),
        ]);
        assert!(outcome.status == 4 && outcome.stdout.starts_with("differs"), "{}", outcome.stdout);
    }
    let kept = std::fs::read_dir(workshop.path("kept")).unwrap().map(|it| it.unwrap().path());
    let launch = kept.into_iter().find(|it| it.extension().is_some_and(|it| it == "toml")).unwrap();
    unkern(&["run", &binary, "--launch", launch.to_str().unwrap(), "--quiet"]).success();
}

/// The results are worked out from section 8.2 of the OpenCL 1.2 specification.
#[test]
fn samplers_follow_the_specification() {
    let workshop = Workshop::new();
    let image = "image 4x2 r float values 1 2 3 4 10 20 30 40";
    let cases = [
        ("image2d_t", "nearest clamp_to_edge", "-3 0 0.999 1 3.5 9", [1.0, 10.0, 40.0]),
        ("image2d_t", "nearest clamp", "-0.25 0 3.99 1.99 1 2", [0.0, 40.0, 0.0]),
        ("image2d_t", "linear clamp_to_edge", "1 0.5 1.75 1 -5 0.75", [1.5, 12.375, 3.25]),
        ("image2d_t", "linear clamp", "0 0.5 4 2 0.5 1.5", [0.5, 10.0, 10.0]),
        ("image2d_t", "nearest repeat normalized", "1.3 0 -0.1 0.6 0.75 -1", [2.0, 40.0, 4.0]),
        ("image2d_t", "linear repeat normalized", "0 0.25 1.125 0 -0.5 0.75", [2.5, 5.5, 25.0]),
        (
            "image2d_t",
            "nearest mirrored_repeat normalized",
            "1.1 0 -0.3 1.2 2.6 0",
            [4.0, 20.0, 3.0],
        ),
        (
            "image2d_t",
            "linear mirrored_repeat normalized",
            "0 0 1.25 0.25 -0.5 1",
            [1.0, 3.5, 25.0],
        ),
        (
            "image1d_array_t",
            "linear repeat normalized",
            "0.25 0.5 0.25 0.6 0.5 7",
            [1.5, 15.0, 25.0],
        ),
    ];
    for kind in ["image2d_t", "image1d_array_t"] {
        let source = SAMPLE.replace("KIND", kind);
        let linked = link_llvm(&workshop, &source, "gfx900", &[]);
        for binary in [linked, workshop.compile(&source), workshop.emit_llvm(&source, "-O2")] {
            for (_, sampler, places, reds) in cases.iter().filter(|it| it.0 == kind) {
                let (sampler, places) =
                    (format!("sampler {sampler}"), format!("[] values {places}"));
                let found = results(&binary, "3", &[image, &sampler, &places, "[3] fill 9"]);
                assert_eq!(found, reds.map(|red| [red, 0.0, 0.0, 1.0]).concat(), "{sampler}");
            }
        }
    }
}

/// By section 8.3 of the same.
#[test]
fn formats_convert_as_specified() {
    let workshop = Workshop::new();
    let copy = |suffix: &str| {
        workshop.compile(&format!(
            "#pragma OPENCL EXTENSION cl_khr_fp16 : enable
            __kernel void k(read_only image1d_t in, write_only image1d_t out)
            {{ write_image{suffix}(out, 0, read_image{suffix}(in, 0)); }}"
        ))
    };
    let check = |binary: &str, from: &str, to: &str, expected: &[f64]| {
        let arguments = [format!("image 1 {from}"), format!("image 1 {to} fill 77")];
        assert_eq!(
            results(binary, "1", &[&arguments[0], &arguments[1]]),
            expected,
            "{from} to {to}"
        );
    };
    let floats = copy("f");
    for (from, expected) in [
        ("bgra unorm_int8 values 255 51 0 102", [0.0, 0.2, 1.0, 0.4]),
        ("argb snorm_int8 values -128 -127 127 0", [-1.0, 1.0, 0.0, -1.0]),
        ("ra unorm_int16 values 13107 65535", [0.2, 0.0, 0.0, 1.0]),
        ("rgb unorm_short_565 values 0xf81f", [1.0, 0.0, 1.0, 1.0]),
        ("rgb unorm_int_101010 values 0xffc00", [0.0, 1.0, 0.0, 1.0]),
        ("luminance half_float values 0.25", [0.25, 0.25, 0.25, 1.0]),
        ("intensity float values 3", [3.0; 4]),
        ("a float values 3", [0.0, 0.0, 0.0, 3.0]),
    ] {
        check(&floats, from, "rgba float", &expected);
    }
    let from = "rgba float values 0.5 -2 1.5 0.1";
    check(&floats, from, "bgra unorm_int8", &[255.0, 0.0, 128.0, 26.0]);
    check(&floats, from, "rgba snorm_int16", &[16384.0, -32768.0, 32767.0, 3277.0]);
    check(&floats, from, "rgb unorm_short_555", &[f64::from(16 << 10 | 31)]);
    check(
        &copy("i"),
        "rg signed_int16 values -300 5",
        "rgba signed_int8",
        &[-128.0, 5.0, 0.0, 1.0],
    );
    check(&copy("ui"), "r unsigned_int32 values 300", "rg unsigned_int8", &[255.0, 0.0]);
    let halves = copy("h");
    check(&halves, "rg float values 2049 0.5", "rgba float", &[2048.0, 0.5, 0.0, 1.0]);
    all_are_same(&[&halves], 1);
}

/// Runs a check on what each of four compilers makes of some source.
fn in_each_format(workshop: &Workshop, source: &str, options: &str, check: impl Fn(&str)) {
    let options = format!("-O2 -cl-kernel-arg-info {options}");
    let list = Vec::from_iter(options.split(' '));
    check(&link_llvm(workshop, source, "gfx900", &list));
    check(&workshop.compile_for(source, "gfx1100", 32, &list));
    check(&workshop.emit_llvm(source, &options));
    check(&workshop.translate(&workshop.write("each.cl", source), &options));
}

#[test]
fn a_depth_is_one_float() {
    let workshop = Workshop::new();
    let source =
        "__kernel void k(read_only image2d_depth_t in, read_only image2d_array_depth_t layers,
                                  sampler_t s, write_only image2d_depth_t out) {
        int x = get_global_id(0);
        float d = read_imagef(in, s, (float2)(x + 1, 0.5f));
        write_imagef(out, (int2)(x, 0), d * d + read_imagef(layers, (int4)(x, 0, 1, 0)));
    }";
    let arguments = [
        "image 2x1 depth float values 0.5 1",
        "image 2x1x2 CL_DEPTH unorm_int16 values 1 2 13107 65535",
        "sampler linear clamp",
        "image 2x1 depth unorm_int16 fill 7",
    ];
    in_each_format(&workshop, source, "-Dcl_khr_depth_images", |binary| {
        // 0.75² + 0.2 of 65535, and 0.5² + 1, which saturates.
        assert_eq!(results(binary, "2", &arguments), [49970.0, 65535.0], "{binary}");
        let text = unkern(&["decompile", binary]).success();
        assert!(text.contains("float depth = read_imagef(") && !text.contains("float4"), "{text}");
        all_are_same(&[binary], 1);
    });
    let binary = workshop.emit_llvm(source, "-O2");
    for (format, message) in [
        ("r float", "an image2d_depth_t cannot have the order r"),
        ("depth unorm_int8", "OpenCL has no depth images of unorm_int8"),
    ] {
        let image = format!("image 2x1 {format}");
        run(&binary, "2", &[&[&*image], &arguments[1..]].concat()).fails(1, message);
    }
}

#[test]
fn levels_of_detail_are_gaps() {
    let workshop = Workshop::new();
    for statement in [
        "write_imagef(out, at, read_imagef(in, s, (float2)(0.5f), level))",
        "write_imagef(out, at, read_imagef(in, s, (float2)(0.5f), (float2)(level), (float2)(1)))",
        "write_imagef(out, at, (int)level, (float4)(1))",
        "write_imagef(out, at, (float4)(get_image_num_mip_levels(in)))",
    ] {
        let source = format!(
            "__kernel void k(read_only image2d_t in, write_only image2d_t out, sampler_t s, float level)
            {{ int2 at = 0; {statement}; }}"
        );
        let options = "-cl-std=CL2.0 -Dcl_khr_mipmap_image -Dcl_khr_mipmap_image_writes";
        in_each_format(&workshop, &source, options, |binary| {
            assert_eq!(unkern(&["decompile", binary]).status, 3, "{binary}: {statement}");
            let image = "image 2x2 r float";
            let outcome = run(binary, "1", &[image, image, "sampler normalized", "1"]);
            assert_eq!(outcome.status, 3, "{binary}: {statement}: {}", outcome.stderr);
        });
    }
}

#[test]
fn linked_llvm_ir_has_halves_callees_and_the_hidden_arguments_of_its_version() {
    let workshop = Workshop::new();
    let source = "#pragma OPENCL EXTENSION cl_khr_fp16 : enable
        __attribute__((noinline)) half4 twice(half4 it) { return it * 2; }
        __kernel void k(read_only image1d_buffer_t in, write_only image1d_t out)
        { int x = get_global_id(0); write_imageh(out, x, twice(read_imageh(in, x))); }";
    for version in ["4", "5"] {
        let option = format!("-mcode-object-version={version}");
        let binary = link_llvm(&workshop, source, "gfx900", &["-Xclang", &option]);
        let images = ["image 2 r float values 2049 0.25", "image 2 r float fill 7"];
        assert_eq!(results(&binary, "2", &images), [4096.0, 0.5], "{version}");
        all_are_same(&[&binary], 1);
    }
}

#[test]
fn an_image_may_be_both_read_and_written() {
    let workshop = Workshop::new();
    let source = "__kernel SIZE void k(read_write image1d_t both) {
        int x = get_global_id(0);
        float4 other = read_imagef(both, x ^ 1);
        barrier(CLK_IMAGE_MEM_FENCE);
        write_imagef(both, x, other + 1);
    }";
    let build = |size| workshop.compile_for(source, "gfx900", 64, &["-O2", "-cl-std=CL2.0", size]);
    let binary = build("-DSIZE=");
    assert_eq!(results(&binary, "4", &["image 4 r float values 1 2 3 4"]), [3.0, 2.0, 5.0, 4.0]);
    let text = unkern(&["decompile", &binary]).success();
    assert!(text.contains("-cl-std=CL2.0") && text.contains("CLK_IMAGE_MEM_FENCE"), "{text}");
    assert!(text.contains("atomic_work_item_fence(CLK_IMAGE_MEM_FENCE, "), "{text}");
    all_are_same(&[&binary, "--global", "128", "--local", "128", "--arg", "image 128 r float"], 1);
    let binary = build("-DSIZE=__attribute__((reqd_work_group_size(64,1,1)))");
    assert_eq!(unkern(&["decompile", &binary]).status, 3);
}

#[test]
fn ir_text_keeps_images_at_each_stage() {
    let workshop = Workshop::new();
    let binary = workshop.compile(&SAMPLES[..SAMPLES.find("__kernel void passed").unwrap()]);
    let source = unkern(&["decompile", &binary, "--kernel", "constants"]).success();
    for stage in ["lift", "memory"] {
        let text = unkern(&["lift", &binary, "--kernel", "constants", "--after", stage]).success();
        assert_eq!(unkern(&["decompile", &workshop.write("k.ir", text)]).success(), source);
    }
    all_are_same(&[&binary, "--kernel", "shift", "--passes"], 1);
}

#[test]
fn a_launch_file_gives_images_and_samplers() {
    let workshop = Workshop::new();
    let binary = workshop.compile(&SAMPLE.replace("KIND", "image2d_t"));
    workshop.write("texels.bin", [0, 51, 102, 255]);
    let launch = |image: &str, sampler: &str| {
        let rest = "{ values = [1.5, 0.5] }, { count = 1 }";
        let text =
            format!("version = 1\nglobal = [1]\narg = [{{ {image} }}, {{ {sampler} }}, {rest}]\n");
        unkern(&["run", &binary, "--launch", &workshop.write("launch.toml", text)])
    };
    let (image, sampler) = (
        r#"image = [2, 2], format = "CL_R CL_UNORM_INT8", from = "texels.bin""#,
        r#"sampler = "CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST""#,
    );
    let outcome = launch(image, sampler);
    assert_eq!((outcome.status, &*outcome.stdout), (0, "out[0]: 0.2 0.0 0.0 1.0\n"));
    for (right, wrong, message) in [
        ("[2, 2]", "[4]", "an image2d_t has 2 sizes, not 1"),
        ("[2, 2]", "[2, 3]", "its 4 bytes are not 6 elements"),
        ("[2, 2]", "[0, 20000]", "its size 0 is not from 1 to 16384"),
        ("CL_R ", "rgb ", "OpenCL has no rgb images of unorm_int8"),
        ("CL_R ", "", "an order and a type"),
        ("CLK_ADDRESS_CLAMP", "repeat", "must be `normalized`"),
        ("CLK_ADDRESS_CLAMP", "linear", "has been told before"),
        (sampler, "value = 18", "it takes a sampler"),
        (image, "count = 4", "it takes an image"),
    ] {
        launch(&image.replace(right, wrong), &sampler.replace(right, wrong)).fails(1, message);
    }
}

#[test]
fn what_no_function_does_is_a_gap() {
    let workshop = Workshop::new();
    let image = "image 4x2 r float values 1 2 3 4 10 20 30 40";
    let sample = "__asm__(\"image_sample_lz %0, %1, %2, %3 dmask:1\" : \"=v\"(*out) : \"v\"(at), \"s\"(d), \"s\"(s))";
    for (change, status) in [
        ("at = floor(at)", 0),
        ("", 3),
        ("at = floor(at), d.s3 ^= 1", 3),
        ("at = floor(at), s.y = 0", 3),
    ] {
        let binary = workshop.compile(&format!(
            "__kernel void k(read_only image2d_t in, float2 at, __global float *out) {{
                uint8 d = *__builtin_astype(in, __constant uint8 *);
                uint4 s = (uint4)(0x1000b092, 0xfff000, 0x80000000, 0);
                {change};
                {sample};
            }}"
        ));
        assert_eq!(unkern(&["decompile", &binary]).status, status, "{change}");
        assert_eq!(run(&binary, "1", &[image, "1.5 1.5", "[1]"]).status, status, "{change}");
    }
    let binary = workshop.compile(
        "__kernel void k(read_only image2d_t in, __global uint *out) { *out = __builtin_astype(in, __constant uint *)[3]; }",
    );
    assert!(unkern(&["decompile", &binary]).stdout.contains("PARTIAL: it uses an image"));
    assert_eq!(run(&binary, "1", &[image, "[1]"]).status, 3);
}

#[test]
fn verify_tries_images_of_other_sizes_and_formats() {
    let cases = [
        ("read_imagef(in, CLK_FILTER_NEAREST | CLK_ADDRESS_CLAMP, at)", "CLAMP", "CLAMP_TO_EDGE"),
        ("(float4)get_image_width(in)", "(float4)", "(float4)(uchar)"),
        ("at.x < get_image_width(in) ? read_imagef(in, at) : 2.f", "2.f", "3.f"),
        ("get_image_channel_order(in) == CLK_BGRA ? 2.f : read_imagef(in, at)", "2.f", "3.f"),
    ];
    for (texel, right, wrong) in cases {
        let workshop = Workshop::new();
        let source = format!(
            "kernel void k(read_only image2d_t in, write_only image2d_t out) {{
                int2 at = (int2)(get_global_id(0), get_global_id(1));
                write_imagef(out, at, {texel});
            }}"
        );
        let binary = workshop.compile(&source);
        all_are_same(&[&binary, "--source", &workshop.write("right.cl", &source)], 1);
        let wrong = workshop.write("wrong.cl", source.replace(right, wrong));
        let outcome = unkern(&["verify", &binary, "--source", &wrong]);
        assert!(outcome.stdout.starts_with("differs"), "{texel}: {}", outcome.stdout);
    }
}
