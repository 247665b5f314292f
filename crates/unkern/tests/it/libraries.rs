//! HIP fat binaries: finding code objects, choosing among them, and naming their kernels.

use std::process::Command;

use serde_json::json;

use crate::unkern;
use crate::workshop::Workshop;

fn tool(workshop: &Workshop, line: &str) {
    let mut words = line.split(' ');
    let mut command = Command::new(words.next().unwrap());
    let output = command.args(words).current_dir(workshop.path("")).output();
    let output = output.expect("a tool is missing; scripts/test installs it");
    assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
}

/// Compiles `scale.hip` to a host object file.
fn hip(workshop: &Workshop, name: &str, options: &str) -> String {
    workshop.write("library.hip", crate::example("scale.hip"));
    let common = "clang-19 -x hip library.hip -O2 -fPIC -nogpuinc -nogpulib -c";
    tool(workshop, &format!("{common} -o {name} {options}"));
    workshop.path(name)
}

fn column(arguments: &[&str], key: &str) -> Vec<serde_json::Value> {
    let lines = unkern(&[arguments, &["--json"]].concat()).json_lines();
    lines.iter().map(|line| line[key].clone()).collect()
}

#[test]
fn one_processor_is_chosen_and_named() {
    let workshop = Workshop::new();
    let targets = "--offload-arch=gfx1030,gfx90a:xnack+,gfx90a:xnack- --offload-compress";
    let file = hip(&workshop, "a.o", targets);
    let listed = |options: &[&str], key| {
        column(&[&["list", &file, "--kernel", "plain"], options].concat(), key)
    };
    assert_eq!(listed(&[], "target"), ["gfx1030", "gfx90a:xnack+", "gfx90a:xnack-"]);
    assert_eq!(listed(&["--arch", "gfx90a"], "code_object"), [2]);
    assert_eq!(listed(&["--arch", "gfx90a:xnack+"], "code_object"), [1]);
    assert_eq!(listed(&["--object", "0"], "arch"), ["gfx1030"]);
    let outcome = unkern(&["decompile", &file, "--kernel", "plain"]);
    assert_eq!((outcome.status, outcome.stdout.matches("__kernel").count()), (0, 1));
    assert!(
        outcome
            .stderr
            .contains("taking the code for gfx90a:xnack-; --arch chooses gfx1030, gfx90a:xnack+")
    );
    unkern(&["list", &file, "--object", "3"]).fails(1, "there is no code object 3");
    unkern(&["list", &file, "--object", "0", "--arch", "gfx90a"])
        .fails(1, "is for gfx1030, not gfx90a");
    unkern(&["run", &file, "--global", "1", "--object", "0", "--kernel", "scale"])
        .fails(2, "there are 2 kernels");
}

#[test]
fn archives_and_libraries_hold_each_unit() {
    let workshop = Workshop::new();
    hip(&workshop, "a.o", "--offload-arch=gfx900");
    hip(&workshop, "b.o", "--offload-arch=gfx900 -Dblas=other -Dplain=second -cuid=b");
    workshop.write("note.txt", "odd");
    tool(&workshop, "llvm-ar-19 rc both.a note.txt a.o b.o");
    tool(&workshop, "ld.lld-19 -shared -o both.so a.o b.o");
    for file in ["both.a", "both.so"].map(|name| workshop.path(name)) {
        let objects = |pattern| column(&["list", &file, "--kernel", pattern], "code_object");
        assert_eq!(objects("scale"), [0, 0, 1, 1]);
        assert_eq!(objects("other::scale"), [1, 1]);
        assert_eq!(objects("blas::scale<double>"), [0]);
        assert_eq!(objects("_ZN4blas5scaleIf*"), [0]);
        let folder = workshop.path("objects");
        let paths = unkern(&["extract", &file, "-o", &folder]).success();
        assert_eq!(paths, format!("{folder}/0-gfx900.hsaco\n{folder}/1-gfx900.hsaco\n"));
        let alone = unkern(&["disasm", paths.lines().last().unwrap()]).success();
        assert_eq!(alone, unkern(&["disasm", &file, "--object", "1"]).success());
    }
    unkern(&["decompile", &workshop.path("both.so"), "-o", &workshop.path("out/")]).success();
    let entries = std::fs::read_dir(workshop.path("out")).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name()).collect();
    names.sort();
    assert_eq!(
        names,
        ["plain.cl", "scale.2.cl", "scale.3.cl", "scale.4.cl", "scale.cl", "second.cl"]
    );
}

#[test]
fn windows_files_hold_fat_binaries() {
    let workshop = Workshop::new();
    let object =
        hip(&workshop, "a.obj", "--target=x86_64-pc-windows-gnu --offload-arch=gfx90a,gfx1030");
    tool(&workshop, "lld-link-19 /dll /noentry /force:unresolved a.obj /out:a.dll");
    tool(&workshop, "llvm-lib-19 a.obj /out:static.lib");
    let expected =
        column(&["list", &hip(&workshop, "a.o", "--offload-arch=gfx90a,gfx1030")], "arch");
    for file in [object, workshop.path("a.dll"), workshop.path("static.lib")] {
        assert_eq!(column(&["list", &file], "arch"), expected, "{file}");
    }
}

#[test]
fn offload_binaries_are_read_and_their_other_images_named() {
    let workshop = Workshop::new();
    for name in ["saxpy.hsaco", "reduction.hsaco", "saxpy.spv"] {
        workshop.write(name, crate::example(name));
    }
    let images = ["saxpy.hsaco", "saxpy.spv", "reduction.hsaco"]
        .map(|it| format!("--image=file={it},triple=amdgcn-amd-amdhsa"))
        .join(" ");
    hip(&workshop, "host.o", "--offload-arch=gfx900 --offload-host-only");
    for packer in ["clang-offload-packager-19", "llvm-offload-binary-22"] {
        tool(&workshop, &format!("{packer} -o images.bin {images}"));
        tool(&workshop, "llvm-objcopy-19 --add-section .llvm.offloading=images.bin host.o both.o");
        for file in ["images.bin", "both.o"].map(|it| workshop.path(it)) {
            let listed = unkern(&["list", &file]);
            assert!(
                listed.status == 0
                    && ["gfx900", "gfx1100"].iter().all(|it| listed.stdout.contains(it))
            );
            assert!(listed.stderr.contains("also holds a SPIR-V module"), "{}", listed.stderr);
        }
    }
}

/// MessagePack, for short strings and small collections.
fn packed(value: &serde_json::Value) -> Vec<u8> {
    use serde_json::Value::*;
    let (head, parts): (u8, Vec<Vec<u8>>) = match value {
        Number(it) => (0xce, vec![(it.as_u64().unwrap() as u32).to_be_bytes().into()]),
        String(it) => (0xd9, vec![vec![it.len() as u8], it.as_bytes().into()]),
        Array(all) => (0x90 + all.len() as u8, all.iter().map(packed).collect()),
        Object(all) => {
            let pairs = all.iter().flat_map(|(key, it)| [packed(&json!(key)), packed(it)]);
            (0x80 + all.len() as u8, pairs.collect())
        }
        _ => unreachable!(),
    };
    [vec![head], parts.concat()].concat()
}

#[test]
fn a_library_finds_its_own_code_in_kpack_archives() {
    let workshop = Workshop::new();
    let archive = |arch: &str, own: &str, other: &str| {
        let [own, other] = [own, other].map(crate::example);
        let blobs = json!([{"offset": 16, "size": own.len()}, {"offset": 16 + own.len(), "size": other.len()}]);
        let toc = json!({"lib/a.so#0": {arch: {"ordinal": 0}}, "lib/a.so.2#0": {"gfx90a": {"ordinal": 1}}});
        let end = (16 + own.len() + other.len()) as u64;
        let contents = packed(&json!({"compression_scheme": "none", "blobs": blobs, "toc": toc}));
        [&b"KPAK\x01\0\0\0"[..], &end.to_le_bytes(), &own, &other, &contents].concat()
    };
    hip(&workshop, "host.o", "--offload-arch=gfx900");
    let reference =
        json!({"kernel_name": "lib/a.so", "kpack_search_paths": ["packs/a_@GFXARCH@.kpack"]});
    workshop.write("reference", packed(&reference));
    tool(&workshop, "llvm-objcopy-19 --add-section .rocm_kpack_ref=reference host.o a.so");
    let library = workshop.path("a.so");
    unkern(&["list", &library]).fails(1, "its GPU code is in packs/a_@GFXARCH@.kpack");
    std::fs::create_dir(workshop.path("packs")).unwrap();
    workshop.write("packs/a_gfx1100.kpack", archive("gfx1100", "reduction.hsaco", "palette.hsaco"));
    let whole =
        workshop.write("packs/a_gfx900.kpack", archive("gfx900", "saxpy.hsaco", "palette.hsaco"));
    assert_eq!(column(&["list", &library], "arch"), ["gfx1100", "gfx900"]);
    assert_eq!(column(&["list", &whole], "arch"), ["gfx900", "gfx90a"]);
    let launch =
        ["--global", "1", "--arg", "1", "--arg", "2", "--arg", "[1] fill 3", "--arg", "[1] fill 4"];
    let ran = unkern(&[&["run", &library, "--arch", "gfx900"][..], &launch].concat());
    assert!(ran.success().ends_with(" 10.0\n"));
    unkern(&["extract", &library, "-o", &workshop.path("out")]).success();
    assert!(workshop.read("out/1-gfx900.hsaco") == crate::example("saxpy.hsaco"));
}

#[test]
fn extracted_files_stay_in_their_folder() {
    let workshop = Workshop::new();
    let mut bytes = std::fs::read(hip(&workshop, "a.o", "--offload-arch=gfx90a:xnack-")).unwrap();
    let at = bytes.windows(13).position(|window| window == b"gfx90a:xnack-").unwrap();
    bytes[at + 3..at + 13].copy_from_slice(b"/../../../");
    let (file, folder) = (workshop.write("odd.o", bytes), workshop.path("objects"));
    let path = unkern(&["extract", &file, "-o", &folder]).success();
    assert_eq!(path, format!("{folder}/0-gfx__________.hsaco\n"));
}

#[test]
fn arguments_come_from_debug_information_or_the_symbol_or_their_use() {
    let workshop = Workshop::new();
    let source = |file: &str, kernel| {
        let text = unkern(&["decompile", file, "--kernel", kernel]).success();
        text.split_whitespace().collect::<Vec<_>>().join(" ")
    };
    let described =
        source(&hip(&workshop, "g.o", "--offload-arch=gfx900 -g"), "blas::scale<float>");
    for expected in [
        "// Declared as blas::scale<float>(float*, float const*, Range, bool).",
        "void scale(__global float *values, __global const float *factors, Range range, uchar negate)",
        "float high; long count; } Range;",
        "range.high",
    ] {
        assert!(described.contains(expected), "{described}");
    }
    let bare = hip(&workshop, "a.o", "--offload-arch=gfx900");
    let mangled = source(&bare, "*<double>");
    let signature =
        "scale(__global double *arg0, __global const double *arg1, Range arg2, uchar arg3)";
    assert!(mangled.contains(signature), "{mangled}");
    let used = source(&bare, "plain");
    assert!(
        used.contains("plain(__global loose_float *arg0, __global short *arg1, float arg2)"),
        "{used}"
    );
    let identifiers = column(&["decompile", &bare, "--kernel", "scale"], "identifier");
    assert_eq!(identifiers, [json!("scale"), json!("scale")]);
}

#[test]
fn what_is_not_supported_is_refused_by_name() {
    let workshop = Workshop::new();
    let listing =
        workshop.write("new.s", ".amdgcn_target \"amdgcn-amd-amdhsa--gfx9999\"\ns_endpgm\n");
    unkern(&["decompile", &listing]).fails(1, "gfx9999, which is not a supported GPU");
    let ptx = workshop.write("a.ptx", ".version 8.0\n.target sm_80\n");
    unkern(&["decompile", &ptx]).fails(1, "this is NVIDIA PTX assembly");
    let host = env!("CARGO_BIN_EXE_unkern");
    unkern(&["list", host]).fails(1, "with no AMD GPU code object in it");
}
