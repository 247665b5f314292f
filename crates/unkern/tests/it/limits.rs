//! Past a limit, a command refuses at once and says which.

use crate::workshop::Workshop;
use crate::{unkern, unkern_with_stdin};

#[test]
fn a_kernel_that_is_too_large_spoils_no_other() {
    let kernel = |name: &str, body: &str| {
        format!(
            ".text\n.p2align 8\n.type {name},@function\n{name}:\n{body}\ns_endpgm\n.rodata\n.p2align 6
             .amdhsa_kernel {name}\n.amdhsa_next_free_vgpr 1\n.amdhsa_next_free_sgpr 1\n.end_amdhsa_kernel\n"
        )
    };
    let target = ".amdgcn_target \"amdgcn-amd-amdhsa--gfx900\"\n".to_owned();
    let listing = target + &kernel("huge", ".zero 8388608") + &kernel("small", "");
    let cause = "bytes of code; the limit for a function is 8388608";
    let outcome = unkern_with_stdin(&["decompile", "-"], listing.as_bytes());
    assert!(outcome.status == 3 && outcome.stderr.contains(cause), "{}", outcome.stderr);
    assert!(outcome.stdout.starts_with("// PARTIAL: the kernel \"huge\" is left out.\n"));
    assert!(outcome.stdout.contains("void small("), "{}", outcome.stdout);
    unkern_with_stdin(&["decompile", "-", "--kernel", "huge"], listing.as_bytes()).fails(1, cause);
    let page = unkern_with_stdin(&["report", "-"], listing.as_bytes());
    assert!(page.status == 3 && page.stdout.contains(r#""status":"failed""#));
}

#[test]
fn a_report_of_too_many_functions_says_how_to_narrow_it() {
    let workshop = Workshop::new();
    let functions = (0..1001).map(|number| format!("define void @f{number}() {{\n ret void\n}}\n"));
    let file = workshop.write("many.ll", functions.collect::<String>());
    let message =
        "it has 1001 functions, and a report takes 1000\n help: choose some with --kernel";
    unkern(&["report", &file]).fails(1, message);
    let page = unkern(&["report", &file, "--kernel", "f99?"]).success();
    assert_eq!(page.matches(r#""symbol":"f"#).count(), 10);
}

#[test]
fn a_few_bytes_cannot_ask_for_endless_work() {
    for (ty, value) in [("i32", "1"), ("ptr", "@g")] {
        let zeros = "[900000000 x i8]";
        let text =
            format!("@g = global {{ {zeros}, {ty} }} {{ {zeros} zeroinitializer, {ty} {value} }}");
        let outcome = unkern_with_stdin(&["decompile", "-"], text.as_bytes());
        outcome.fails(1, "this takes more work than the limit for an input of its size");
    }

    // A generic pointer has its callee inlined.
    let calls = "call void @f(ptr addrspace(4) null)\n".repeat(3);
    let text = format!(
        "target triple = \"spir64\"\ndefine void @f(ptr addrspace(4) %p) {{\n{calls}ret void\n}}
         define spir_kernel void @k() {{\n{calls}ret void\n}}"
    );
    let outcome = unkern_with_stdin(&["decompile", "-"], text.as_bytes());
    assert!(outcome.status == 3 && outcome.stderr.contains("k is partial"), "{}", outcome.stderr);
}

#[test]
fn an_unrolled_loop_that_misses_its_end_is_left_alone() {
    let workshop = crate::workshop::Workshop::new();
    let source = "kernel void k(global uint *out, global uint *in) {
        uint n = in[0], s = __builtin_amdgcn_workitem_id_x(), own = s;
        _Pragma(\"unroll 4\") for (uint j = 0; j < n; j++) s = (s ^ in[j + 1]) * 5 + (s >> 7);
        out[own] = s;
    }";
    workshop.write("k.cl", source);
    let listing = workshop
        .output_of("clang-19 -target amdgcn-amd-amdhsa -mcpu=gfx900 -nogpulib -O2 -S k.cl -o -");
    let loops = |listing: &str| {
        let text = unkern(&["decompile", &workshop.write("k.s", listing)]).success();
        text.matches("for (").count() + text.matches("while (").count()
    };
    assert_eq!(loops(&listing), 1);
    // The counter of the unrolled loop starts at one, and so never meets its bound.
    let is_start = |line: &&str| line.contains("s_mov_b32") && line.ends_with(", 0");
    let start = listing.lines().find(is_start).unwrap();
    assert_eq!(loops(&listing.replacen(start, &start.replace(", 0", ", 1"), 1)), 2);
}
