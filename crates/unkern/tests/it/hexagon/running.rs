//! Programs and single functions on the interpreter.

use crate::workshop::Workshop;
use crate::{unkern, unkern_with_stdin};

#[test]
fn a_program_reads_grows_its_heap_writes_and_exits() {
    let source = "int main(void) {
        char *heap = (char *)linux(214, 0, 0, 0);
        linux(214, (int)heap + 100000, 0, 0);
        char *text = heap + 90000;
        int length = linux(63, 0, (int)text, 100);
        for (int i = 0; i < length; i++) text[i] ^= 32;
        linux(64, 1, (int)text, length);
        linux(64, 2, (int)text, 1);
        return linux(93, length, 0, 0);
    }";
    let workshop = Workshop::new();
    let outcome = unkern_with_stdin(&["run", &workshop.executable(source, "-O2")], b"hexAGON");
    assert_eq!((outcome.status, &*outcome.stdout, &*outcome.stderr), (7, "HEXagon", "H"));
}

#[test]
fn a_function_takes_arguments_by_the_abi() {
    let source =
        "long long mix(int a, long long b, float c, char *text, double d, int e, long long f) {
        text[0] += e;
        return a + b + (int)c + (int)d + f + text[1];
    }";
    let workshop = Workshop::new();
    let object = workshop.object(source, "-O2");
    let arguments = ["-1", "0x200000000ll", "2.5f", "hex=0510", "100.0", "3", "1000ll"];
    let result =
        &unkern(&[&["run", &object, "--json", "--function", "mix"], &arguments[..]].concat())
            .json_lines()[0];
    assert_eq!([&result["r0"], &result["r1"]], [1117, 2]);
    assert_eq!(result["buffers"][0]["hex"], "0810");
    unkern(&["run", &object, "--function", "mix", "0x100000000"])
        .fails(2, "does not fit in 32 bits");
    unkern(&["run", &object]).fails(1, "no entry and no `main`");
}

#[test]
fn a_run_that_cannot_go_on_says_where() {
    let source = ".text\n.type wild,@function\nwild: r0 = memw(r0)\n.size wild,4\nspin: jump spin\nmonitor: r0 = tlbp(r1)\n\
        service: r6 = #222\ntrap0(#1)\nimport: jump elsewhere\n";
    let workshop = Workshop::new();
    let object = workshop.object(source, "");
    let call = |name| unkern(&["run", &object, "--max-steps", "50", "--function", name, "64"]);
    call("wild").fails(134, ".text+0x0 in wild: 4-byte read at 0x40");
    call("spin").fails(124, "still running after 50 steps");
    call("monitor").fails(3, "`r0 = tlbp(r1)` has no semantics");
    call("service").fails(3, "system call 222 is not supported");
    call("import").fails(3, "it calls `elsewhere`");
}
