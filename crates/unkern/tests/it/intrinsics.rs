//! LLVM IR with AMD's intrinsics does what the code that LLVM makes of it does, and its source verifies.

use std::fmt::Write;
use std::process::Command;

use crate::unkern;
use crate::workshop::Workshop;

const CASES: &str = include_str!("../samples/intrinsics.txt");
/// The bytes that each lane has for an operand or a result.
const SLOT: usize = 128;

const HEAD: &str = r#"
target datalayout = "e-p:64:64-p1:64:64-p3:32:32-p4:64:64-p5:32:32-p8:128:128-i64:64-A5-G1-ni:8"
target triple = "amdgcn-amd-amdhsa"
@shared = internal addrspace(3) global [2048 x i8] poison, align 16
attributes #0 = { "target-cpu"="gfxGPU" "amdgpu-flat-work-group-size"="1,64" }
define amdgpu_kernel void @k(ptr addrspace(1) %in, ptr addrspace(1) %out, ptr addrspace(1) %data) #0 {
  %lane = call i32 @llvm.amdgcn.workitem.id.x()
  %offset = shl i32 %lane, 4
  %own = getelementptr [1024 x i8], ptr addrspace(1) %in, i32 %lane
  %first = load i32, ptr addrspace(1) %own
  %double = load double, ptr addrspace(1) %own
  %bfloat = load bfloat, ptr addrspace(1) %own
  %odd = trunc i32 %first to i1
  %few = and i32 %first, u0x03030303
  %scales = or i32 %few, u0x7c7c7c7c
  %four = shl i32 %lane, 2
  %mirror = xor i32 %four, 124
  %global = getelementptr i8, ptr addrspace(1) %data, i32 %offset
  %upper = getelementptr i8, ptr addrspace(1) %global, i32 6
  %local = getelementptr i8, ptr addrspace(3) @shared, i32 %offset
  %row = load <4 x i32>, ptr addrspace(1) %own
  store <4 x i32> %row, ptr addrspace(3) %local
  %buffer = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1(ptr addrspace(1) %data, i16 0, i64 400, i32 FLAGS)
  %records = call ptr addrspace(8) @llvm.amdgcn.make.buffer.rsrc.p8.p1(ptr addrspace(1) %data, i16 12, i64 20, i32 u0x11027000)
  %address = ptrtoint ptr addrspace(1) %data to i64
  %pair = insertelement <2 x i64> <i64 poison, i64 u0x3102700000000190>, i64 %address, i32 0
  %dwords = bitcast <2 x i64> %pair to <4 x i32>
"#;

const BARRIER: &str = r#"
  fence syncscope("workgroup") release
  call void @llvm.amdgcn.s.barrier()
  fence syncscope("workgroup") acquire
"#;

/// Loads each operand that has no value.
fn with_operands(instruction: &str, case: usize, text: &mut String) -> String {
    let Some((head, operands)) = instruction.strip_suffix(')').and_then(|it| {
        let mut opens = it.match_indices('(').map(|it| it.0);
        opens.find(|&at| !it[..at].ends_with("addrspace")).map(|at| (&it[..at], &it[at + 1..]))
    }) else {
        return instruction.to_owned();
    };
    let operands =
        operands.split(", ").filter(|it| !it.is_empty()).enumerate().map(|(at, operand)| {
            if operand.contains(' ') && !operand.ends_with('>') {
                return operand.to_owned();
            }
            let name = format!("%c{case}.{at}");
            let offset = at % 8 * SLOT;
            writeln!(text, "{name}.at = getelementptr i8, ptr addrspace(1) %own, i32 {offset}")
                .unwrap();
            writeln!(text, "{name} = load {operand}, ptr addrspace(1) {name}.at, align 16")
                .unwrap();
            format!("{operand} {name}")
        });
    format!("{head}({})", Vec::from_iter(operands).join(", "))
}

/// One kernel with all cases. Each has a slot of results for each lane, and the last is local memory.
fn kernel(gpu: &str, cases: &[&str]) -> String {
    let flags = if gpu == "1250" { "0" } else { "u0x31027000" };
    let mut text = HEAD.replace("GPU", gpu).replace("FLAGS", flags) + BARRIER;
    let last = "<4 x i32> = load <4 x i32>, ptr addrspace(3) %local";
    for (case, line) in cases.iter().chain([&last]).enumerate() {
        let (ty, instruction) =
            line.split_once(" = ").map(|it| (it.0, it.1.to_owned())).unwrap_or_else(|| {
                let (ty, name) = line[..line.find('(').unwrap()].rsplit_once(' ').unwrap();
                (ty, format!("call {ty} @llvm.amdgcn.{name}{}", &line[ty.len() + 1 + name.len()..]))
            });
        let instruction = with_operands(&instruction, case, &mut text);
        if ty == "void" {
            text += &(instruction + BARRIER);
            continue;
        }
        let place = format!(
            "getelementptr [64 x [{SLOT} x i8]], ptr addrspace(1) %out, i32 {case}, i32 %lane"
        );
        writeln!(text, "%r{case} = {instruction}\n%to{case} = {place}").unwrap();
        writeln!(text, "store {ty} %r{case}, ptr addrspace(1) %to{case}, align 16").unwrap();
    }
    text + "ret void\n}\n"
}

fn check(gpu: &str) {
    let lines = CASES.lines().filter_map(|it| it.split_once(" | "));
    let cases =
        Vec::from_iter(lines.filter(|it| it.0.split(' ').any(|it| it == gpu)).map(|it| it.1));
    let workshop = Workshop::new();
    let (text, binary) = (workshop.write("k.ll", kernel(gpu, &cases)), workshop.path("k.o"));
    let built = Command::new("clang-22")
        .args([
            "-c",
            "-O1",
            "-w",
            "-fno-crash-diagnostics",
            "-nogpulib",
            "-target",
            "amdgcn-amd-amdhsa",
            &format!("-mcpu=gfx{gpu}"),
        ])
        .args(["-Xclang", "-disable-llvm-passes", &text, "-o", &binary])
        .output()
        .expect("these tests need clang-22");
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    // These bytes make ordinary numbers in every format.
    let byte = |at: u32| {
        let mixed = (at.wrapping_mul(0x9e37_79b9) ^ at << 7).wrapping_mul(0x85eb_ca6b) >> 20;
        (0x38 + mixed % 12) as u8 | (mixed >> 4) as u8 & 0x80
    };
    let input = workshop.write("in", Vec::from_iter((0..1 << 16).map(byte)));
    let data = workshop.write(
        "data",
        Vec::from_iter((0..2048).map(|at| if at % 32 < 28 { byte(!at) } else { 0 })),
    );
    let lanes = if gpu.starts_with('9') { "64" } else { "32" };
    let size = (cases.len() + 1) * 64 * SLOT;
    let buffers = [
        format!("[] as uint from {input}"),
        format!("[{}] as uint", size / 4),
        format!("[] as uint from {data}"),
    ];
    let mut launch = vec!["--global", lanes, "--local", lanes];
    launch.extend(buffers.iter().flat_map(|it| ["--arg", it]));
    let [ours, theirs] = [&text, &binary].map(|file| {
        let saves = ["out", "data"]
            .map(|it| format!("--save={it}={}", workshop.path(&format!("{it}.bin"))));
        let outcome =
            unkern(&[&["run", file, "--quiet", &saves[0], &saves[1]], &launch[..]].concat());
        assert_eq!(outcome.status, 0, "{file}: {}", outcome.stderr);
        [workshop.read("out.bin"), workshop.read("data.bin")]
    });
    let names = cases.iter().chain(&["local memory"]);
    let slots = ours[0].chunks(64 * SLOT).zip(theirs[0].chunks(64 * SLOT));
    let is_wrong = |(name, (ours, theirs)): &(&&str, (&[u8], &[u8]))| {
        ours != theirs
            || !name.starts_with("void")
                && !name.contains("wave.id")
                && ours.iter().all(|&it| it == 0)
    };
    assert_eq!(Vec::from_iter(names.zip(slots).filter(is_wrong).map(|it| *it.0)), [""; 0]);
    assert!(ours[1] == theirs[1], "the buffer differs");
    let outcome = unkern(&[&["verify", &text], &launch[..]].concat());
    assert!(
        outcome.status == 0 && !outcome.stdout.contains("IR"),
        "{}{}",
        outcome.stdout,
        outcome.stderr
    );
}

macro_rules! on_each {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            check(&stringify!($name)[3..]);
        }
    )*};
}

on_each!(gfx908 gfx90a gfx942 gfx950 gfx1100 gfx1201 gfx1250);

/// A kernel `k` with this body, which stores `%v`. `rest` has other functions, and attributes `#0`.
fn small_module(workshop: &Workshop, parameters: &str, body: &str, rest: &str) -> String {
    let text = format!(
        "target datalayout = \"p3:32:32-p5:32:32-A5-G1\"
        target triple = \"amdgcn-amd-amdhsa\"
        define amdgpu_kernel void @k(ptr addrspace(1) %out{parameters}) #0 {{
            {body}
            store i32 %v, ptr addrspace(1) %out
            ret void
        }}
        {rest}"
    );
    workshop.write("small.ll", text)
}

const GFX942: &str = r#"attributes #0 = { "target-cpu"="gfx942" }"#;

#[track_caller]
fn stored(body: &str, rest: &str) -> i64 {
    let workshop = Workshop::new();
    let file = small_module(&workshop, "", body, rest);
    unkern(&["decompile", &file]).success();
    let run = unkern(&["run", &file, "--json", "--global", "1", "--arg", "[] as int values -9"]);
    run.json_lines()[0]["values"][0].as_i64().unwrap()
}

#[test]
fn a_true_immediate_is_one() {
    assert_eq!(stored(r#"%v = call i32 asm "v_mov_b32 $0, $1", "=v,i"(i1 true)"#, GFX942), 1);
}

#[test]
fn a_callee_reads_the_hidden_arguments() {
    let callee = "define i32 @groups() noinline {
            %table = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
            %count = load i32, ptr addrspace(4) %table
            ret i32 %count
        }
        declare ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()";
    let version = |node: &str| format!("{callee}\n{GFX942}\n!0 = !{{{node}}}");
    let stated = version(r#"i32 1, !"amdhsa_code_object_version", i32 500"#);
    assert_eq!(stored("%v = call i32 @groups()", &stated), 1);
    // Version 4 has the first global offset there.
    assert_eq!(stored("%v = call i32 @groups()", &version(r#"!"clang version 15.0.6""#)), 0);
    let workshop = Workshop::new();
    for (rest, system) in [(version(""), "amd-amdhsa"), (stated, "mesa-mesa3d")] {
        let file = small_module(&workshop, "", "%v = call i32 @groups()", &rest);
        let text = std::fs::read_to_string(&file).unwrap().replace("amd-amdhsa", system);
        assert_eq!(unkern(&["decompile", &workshop.write("other.ll", text)]).status, 3, "{system}");
    }
}

#[test]
fn denormals_are_flushed_where_an_attribute_says_so() {
    let body = "%old = load i32, ptr addrspace(1) %out
        %bits = and i32 %old, 255
        %tiny = bitcast i32 %bits to float
        %product = fmul float %tiny, 4.0
        %v = bitcast float %product to i32";
    let flushing = r#"attributes #0 = { "denormal-fp-math-f32"="preserve-sign,preserve-sign" }"#;
    assert_eq!([GFX942, flushing].map(|it| stored(body, it)), [4 * 247, 0]);
}

#[test]
fn byref_makes_no_copy_and_its_address_is_a_gap() {
    let body = "%own = alloca i32, addrspace(5)
        store i32 1, ptr addrspace(5) %own
        call void @set(ptr addrspace(5) byref(i32) %own)
        %v = load i32, ptr addrspace(5) %own";
    let callee = "define void @set(ptr addrspace(5) byref(i32) %p) {
            store i32 77, ptr addrspace(5) %p
            ret void
        }";
    assert_eq!(stored(body, &format!("{callee}\n{GFX942}")), 77);
    let asks = "%any = addrspacecast ptr addrspace(4) %s to ptr
        %is = call i1 @llvm.amdgcn.is.private(ptr %any)
        %v = zext i1 %is to i32";
    let (workshop, rest) =
        (Workshop::new(), format!("declare i1 @llvm.amdgcn.is.private(ptr)\n{GFX942}"));
    for body in [asks, "%v = ptrtoint ptr addrspace(4) %s to i32"] {
        let file = small_module(&workshop, ", ptr addrspace(4) byref([4 x i32]) %s", body, &rest);
        assert_eq!(unkern(&["decompile", &file]).status, 3, "{body}");
    }
}

#[test]
fn halves_of_a_wide_wave_swap_and_a_narrow_one_beside_it_is_a_gap() {
    let body = "%id = call i32 @llvm.amdgcn.workitem.id.x()
        %v = call i32 @llvm.amdgcn.permlane64.i32(i32 %id)";
    let rest = r#"define amdgpu_kernel void @narrow() #1 { ret void }
        declare i32 @llvm.amdgcn.workitem.id.x()
        declare i32 @llvm.amdgcn.permlane64.i32(i32)
        attributes #0 = { "target-cpu"="gfx1100" "target-features"="+wavefrontsize64" }
        attributes #1 = { "target-cpu"="gfx1100" }"#;
    let workshop = Workshop::new();
    let file = small_module(&workshop, "", body, rest);
    let source = unkern(&["decompile", &file, "--kernel", "k"]).success();
    assert!(source.contains("__builtin_amdgcn_permlane64("), "{source}");
    assert_eq!(unkern(&["decompile", &file, "--kernel", "narrow"]).status, 3);
}

#[test]
fn a_call_of_an_import_is_no_fault_of_the_kernel() {
    let (workshop, rest) = (Workshop::new(), format!("declare i32 @elsewhere()\n{GFX942}"));
    let file = small_module(&workshop, "", "%v = call i32 @elsewhere()", &rest);
    unkern(&["run", &file, "--global", "1", "--arg", "[] as int values 0"]).fails(3, "elsewhere");
}

#[test]
fn a_store_beyond_local_memory_is_masked() {
    let workshop = Workshop::new();
    let body = "store i32 5, ptr addrspace(3) @cell
        %skips = icmp eq i32 %n, 1
        %to = select i1 %skips, ptr addrspace(3) inttoptr (i32 2147483647 to ptr addrspace(3)), ptr addrspace(3) @cell
        %second = getelementptr i32, ptr addrspace(3) %to, i32 1
        store i32 8, ptr addrspace(3) %second
        store i32 7, ptr addrspace(3) %to
        %v = load i32, ptr addrspace(3) @cell
        call void @llvm.amdgcn.s.sleep(i32 1)";
    let rest = format!(
        "@cell = internal addrspace(3) global [2 x i32] poison
        declare void @llvm.amdgcn.s.sleep(i32)
        {GFX942}"
    );
    let file = small_module(&workshop, ", i32 %n", body, &rest);
    for (n, expected) in [("1", ": 5"), ("2", ": 7")] {
        let launch = ["--global", "1", "--arg", "[1] as int fill 0", "--arg", n];
        let outcome = unkern(&[&["run", &file], &launch[..]].concat());
        assert!(outcome.stdout.contains(expected), "{}{}", outcome.stdout, outcome.stderr);
    }
    let source = unkern(&["decompile", &file]).stdout;
    assert!(source.contains("= 7") && !source.contains("7fffffff"), "{source}");
}
