//! A listing behaves as its binary does.

use std::process::Command;

use crate::workshop::Workshop;
use crate::{ROOT, unkern, unkern_with_stdin};

const SAMPLES: [&str; 5] =
    ["guard_mad.amdcl2", "pick.amdcl2", "two_kernels.amdcl2", "halvings.rocm", "neighbour.rocm"];

/// Data of each kind, a call, and a loop.
const SOURCE: &str = r#"
__attribute__((visibility("default"))) __global int shared = 7;
static __constant int table[4] = {11, 22, 33, 44};
static __constant char text[] = "a;b//\"c\n";
__constant int *__global second = &table[1];
__attribute__((noinline)) int twice(int n) { return n * shared; }
__kernel void y(__global int *out, int n) {
    int i = __builtin_amdgcn_workitem_id_x();
    for (int k = i; k < n; k += 3) out[i] += twice(table[k & 3]) + *second + text[k & 7];
}
"#;

fn sample(name: &str) -> String {
    std::fs::read_to_string(format!("{ROOT}/corpus/formats/{name}.asm")).unwrap()
}

fn decompiled(bytes: impl AsRef<[u8]>) -> String {
    unkern_with_stdin(&["decompile", "-"], bytes.as_ref()).success()
}

fn clang(workshop: &Workshop, compiler: &str, options: &str) -> Vec<u8> {
    let status = Command::new(compiler)
        .args(
            "-O2 -w -cl-std=CL2.0 -cl-kernel-arg-info -target amdgcn-amd-amdhsa -nogpulib -o out"
                .split(' '),
        )
        .args(options.split(' '))
        .current_dir(workshop.path(""))
        .status()
        .expect("the tests need clang; scripts/test installs it");
    assert!(status.success());
    workshop.read("out")
}

#[test]
fn clrx_listings_match_their_binaries() {
    for name in SAMPLES {
        let expected = unkern(&["decompile", &format!("corpus/formats/{name}.bin")]).success();
        let text = sample(name);
        assert_eq!(decompiled(&text), expected, "{name}");
        let bare: Vec<_> = text
            .lines()
            .map(|line| line.strip_prefix("/*").map_or(line, |it| it.split_once("*/").unwrap().1))
            .collect();
        let saved = format!("\u{feff}{}\r\n\r\n", bare.join(" \r\n").replace("  ", "\t"));
        let wide: Vec<u8> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(decompiled(wide), expected, "{name}");
    }
}

#[test]
fn the_driver_s_loops_become_plain_ones() {
    let file = "crates/unkern/tests/samples/driver_loops.asm";
    let verdicts = unkern(&["verify", file]).success();
    assert_eq!(verdicts.matches("by opencl").count(), 5, "{verdicts}");
}

#[test]
fn other_heads_of_clrx_listings_are_read() {
    let text = sample("neighbour.rocm");
    let mut newer = text.replace(".newbinfmt", ".llvm10binfmt").replace(".skip 256", "");
    for (old, new) in [
        (".wavefront_size 32", ".use_wave32"),
        (".workgroup_group_segment_size", ".group_segment_fixed_size"),
        ("out, \"float*\", 8, 8", "out, \"float*\", 8, 0"),
        ("4, 4, value", "4, 16, value"),
        ("8, 8, gox", "8, 24, gox"),
        ("8, 8, goy", "8, 32, goy"),
        ("8, 8, goz", "8, 40, goz"),
        ("const restrict", "const restrict\0"),
    ] {
        assert!(newer.contains(old), "{old}");
        newer = newer.replace(old, new);
    }
    assert_eq!(decompiled(newer), decompiled(text));
    let text = sample("guard_mad.amdcl2");
    let alone =
        unkern_with_stdin(&["decompile", "-"], &text.as_bytes()[text.find(".kernel").unwrap()..]);
    assert!(alone.stderr.contains("no `.gpu` line; taking the code to be for gfx803"));
    assert_eq!(alone.stdout, decompiled(text));
}

#[test]
fn the_driver_s_arguments_have_their_types_and_places() {
    let lines = unkern(&["list", "corpus/formats/two_kernels.amdcl2.bin", "--json"]).json_lines();
    let arguments = lines[1]["arguments"].as_array().unwrap().iter();
    let places: Vec<_> = arguments.map(|it| format!("{} {}", it["type"], it["offset"])).collect();
    assert_eq!(places, [r#""uint*" 48"#, r#""uchar" 56"#, r#""short" 58"#]);
}

#[test]
fn clang_listings_match_their_binaries() {
    let workshop = Workshop::new();
    workshop.write("in.cl", SOURCE);
    for (compiler, options) in [
        ("clang-19", "-mcpu=gfx700"),
        ("clang-19", "-mcpu=gfx90a -g"),
        ("clang-19", "-mcpu=gfx1030 -mwavefrontsize64"),
        ("clang-22", "-mcpu=gfx1200"),
    ] {
        // The layout of the data differs, so the results are compared and not the sources.
        let run = |extra: &str| {
            let bytes = clang(&workshop, compiler, &format!("in.cl {options}{extra}"));
            let launch = ["run", "-", "--global", "4", "--arg", "[4] as int fill 1", "--arg", "2"];
            unkern_with_stdin(&launch, &bytes).success()
        };
        let expected = run("");
        // 1 + 7 * 11 + 22 + 'a', and 1 + 7 * 22 + 22 + ';'.
        assert!(expected.contains("197") && expected.contains("236"), "{expected}");
        assert_eq!(run(" -S"), expected, "{options}");
    }
}

/// A code object as amdgpu-dis prints it, with the metadata that clang prints for it.
fn disassembly(binary: &[u8], assembly: &str) -> String {
    let object = unkern_container::CodeObject::parse(binary).unwrap();
    let kernel = &object.kernels[0];
    let mut text = format!(
        "// llvm-mc -triple=amdgcn--amdhsa -mcpu={} -mattr=+wavefrontsize32\n",
        unkern_amdgpu::Target::from_elf_mach(object.processor.mach).unwrap()
    );
    text += "\t.section\t.dynsym,#alloc\n\t.ascii \"//\"\n\t.section\t.rodata,#alloc\n";
    let data = object.section_at(kernel.descriptor_address).unwrap();
    for (word, address) in data.data.as_chunks().0.iter().zip((data.address..).step_by(4)) {
        if address == kernel.descriptor_address {
            text += &format!("\t.type\t{0}.kd,@object\n{0}.kd:\n", kernel.name);
        }
        text += &format!("\t.long {0:#x}// {address:012X}: {0:08X}\n", u32::from_le_bytes(*word));
    }
    text += "\t.text\n";
    let print =
        |unkern::Instruction { address, bytes, text: instruction, .. }: unkern::Instruction| {
            if let Some(function) = object.function_at(address) {
                text += &format!("\t.type\t{0},@function\n{0}:\n", function.name);
            }
            let words =
                bytes.as_chunks().0.iter().map(|it| format!(" {:08X}", u32::from_le_bytes(*it)));
            let words: String = words.collect();
            instruction
                .map(|it| text += &format!("\t{it} // {address:012X}:{words}\n"))
                .ok_or(address)
        };
    let file = unkern::File::open(binary).unwrap();
    file.disassemble(&Default::default()).unwrap().for_each(print).unwrap();
    let metadata = &assembly[assembly.find("\t.amdgpu_metadata").unwrap()..];
    text + &metadata.replace("amdgpu_metadata", "amdgpu_pal_metadata").replace(" 8\n", " 0x8\n")
}

#[test]
fn amdgpu_dis_listings_match_their_binaries() {
    let workshop = Workshop::new();
    workshop.write(
        "in.cl",
        "static __constant int table[4] = {11, 22, 33, 44};
         __kernel void k(__global int *out, int n) { for (int i = 0; i < n; i++) out[i] += table[i & 3]; }",
    );
    let binary = clang(&workshop, "clang-19", "in.cl -mcpu=gfx1103");
    let assembly =
        String::from_utf8(clang(&workshop, "clang-19", "in.cl -mcpu=gfx1103 -S")).unwrap();
    let (text, expected) = (disassembly(&binary, &assembly), decompiled(&binary));
    assert!(expected.contains("11, 22, 33, 44"), "{expected}");
    assert_eq!(decompiled(&text), expected);
    let bare: Vec<_> = text.lines().map(|line| line.split("// ").next().unwrap()).collect();
    assert_eq!(decompiled(bare.join("\n")), expected);
    assert!(decompiled(text.replace(".long 0x21/", ".long 0x63/")).contains("11, 22, 99, 44"));
    let longer = text.replacen("\ts_getpc_b64", "\ts_nop 0\n\ts_getpc_b64", 1);
    let outcome = unkern_with_stdin(&["decompile", "-"], longer.as_bytes());
    assert_eq!(outcome.status, 3);
    assert!(outcome.stderr.contains("no longer where its address comments say"));
}

#[test]
fn an_edit_takes_effect() {
    let launch = ["run", "-", "--global", "64", "--arg", "[64] as uint fill 1024", "--arg", "1"];
    let run = |text: String| unkern_with_stdin(&launch, text.as_bytes()).success();
    let text = sample("halvings.rocm");
    assert!(run(text.clone()).contains("10 10"));
    assert!(
        run(text.replace("v_lshrrev_b32   v3, 1, v3", "s_nop 0\nv_lshrrev_b32 v3, 2, v3"))
            .contains("5 5")
    );
}

#[test]
fn what_clrx_loses_is_restored_or_a_gap() {
    let edited = |command, old, new| {
        unkern_with_stdin(&[command, "-"], sample("halvings.rocm").replace(old, new).as_bytes())
    };
    let (global, scalar) = ("v3, v[0:1], off", "s0, s[4:5], 0x8");
    for (old, new) in
        [(global, "v3, v[0:1], off inst_offset:2044"), (scalar, "s0, s[4:5], 0xffffc")]
    {
        let outcome = edited("lift", old, new);
        assert_eq!(outcome.status, 3);
        assert!(outcome.stderr.contains("CLRX drops the sign of an offset"), "{}", outcome.stderr);
    }
    let with_words = edited(
        "lift",
        "/*000000000144*/ global_load_dword v3, v[0:1], off",
        "/*000000000144: dc308ffc 037d0000*/ global_load_dword v3, v[0:1], off inst_offset:2044",
    );
    assert!(with_words.success().contains(", -4_i64"));
}

#[test]
fn a_missing_processor_is_a_gap_only_where_it_matters() {
    let status = |code: &str| {
        let text = format!(".kernel k\n.config\n.useargs\n.setupargs\n.text\n{code}\ns_endpgm\n");
        unkern_with_stdin(&["lift", "-"], text.as_bytes()).status
    };
    assert_eq!(status("s_load_dword s0, s[4:5], 0x8"), 3);
    assert_eq!(status("s_load_dword s0, s[4:5], 0x8\nv_lshlrev_b64 v[0:1], 2, v[0:1]"), 0);
}

#[test]
fn errors_name_the_line() {
    let text = sample("pick.amdcl2");
    for (old, new, message) in [
        ("v_bfe_u32 ", "v_bfx_u32 ", "line 43: gfx803 has no instruction `v_bfx_u32`"),
        (".L120_0:", ".L121_0:", "line 50: the symbol `.L120_0` is not defined"),
        (".L172_0:", ".L120_0:", "the label `.L120_0` is defined twice"),
        (".dims x", ".dimms x", "line 16: the directive `.dimms x` is not supported"),
        (".gdata:", ".gdata: .fill 0xffffffffff, 8, 1", "line 9: the code and data take more than"),
        ("Iceland", "Atlantis", "`atlantis` is not a supported GPU"),
    ] {
        unkern_with_stdin(&["decompile", "-"], text.replace(old, new).as_bytes()).fails(1, message);
    }
}

#[test]
fn a_damaged_listing_is_refused_or_read() {
    let mut refused = 0;
    for text in ["pick.amdcl2", "neighbour.rocm"].map(sample) {
        for (at, insert) in (0..text.len())
            .step_by(23)
            .zip(["é", "\"", "(", "-", ",", "99999999999", "\n", "@"].iter().cycle())
        {
            let damaged = format!("{}{insert}{}", &text[..at], &text[at..]);
            let kind = unkern::File::open(damaged.as_bytes()).err().map(|error| error.kind());
            assert_ne!(kind, Some(unkern::ErrorKind::Internal), "{damaged}");
            refused += usize::from(kind.is_some());
        }
    }
    assert!(refused > 50, "{refused}");
}
