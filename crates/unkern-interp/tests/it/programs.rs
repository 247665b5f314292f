//! Calls of functions that are no kernels.

use unkern_interp::wave::call_function;
use unkern_interp::{Access, Cause, Executed, Observer};

use crate::module;

/// Adds `n`, `n - 1` and so on to a global, by recursion, and returns the global.
const SUM: &str = r#"
global "total" global size 2 align 2 {
    bytes "6400"
}
func "sum" -> (i16) {
b0(%0: i16):
    %1: ptr<global> = global_address["total"]
    %2: i16 = load %1
    %3: bool = eq %0, 0_i16
    branch %3, b1, b2
b1:
    return %2
b2:
    %4: i16 = add %2, %0
    store %1, %4 @"sum.c":7
    %5: i16 = sub %0, 1_i16
    %6: i64 = function_address["sum"]
    %7: i16 = call %6, %5
    return %7
}"#;

#[test]
fn a_program_runs_with_any_pointer_width() {
    for bits in [16, 32, 64] {
        let module = module(bits, SUM);
        assert_eq!(call_function(&module, 0, &[10], 1000, None).unwrap().0, [155]);
    }
}

#[test]
fn recursion_may_go_deeper_than_on_a_gpu() {
    let total = (100 + 30_000 * 30_001 / 2) % (1 << 16);
    assert_eq!(call_function(&module(32, SUM), 0, &[30_000], u64::MAX, None).unwrap().0, [total]);
}

#[test]
fn arguments_and_results_may_have_any_type() {
    let text = "func \"f\" -> (f32x2, bool, ptr<private>, i128) {
        b0(%0: i128, %1: ptr<private>, %2: bool, %3: f32x2):
            return %3, %2, %1, %0
        }";
    let results =
        call_function(&module(64, text), 0, &[1 << 100, 64, 1, 7, 8], 100, None).unwrap().0;
    assert_eq!(results, [7, 8, 1, 64, 1 << 100]);
    let fault = call_function(&module(64, text), 0, &[1], 100, None).unwrap_err();
    assert_eq!(fault.to_string(), "f: it takes 5 numbers, not 1");
}

#[derive(Default)]
struct Log(Vec<String>);

impl Observer for Log {
    fn executed(&mut self, executed: &Executed) {
        let name = executed.function.insts[executed.inst].op.name();
        if ["add", "call"].contains(&name) {
            self.0.push(format!("{name} {:?}", executed.results));
        }
    }

    fn accessed(&mut self, access: &Access) {
        self.0.push(format!("{} {}", if access.is_write { "write" } else { "read" }, access.value));
    }
}

#[test]
fn an_observer_hears_of_steps_and_accesses_in_order() {
    let (module, mut log) = (module(32, SUM), Log::default());
    call_function(&module, 0, &[1], 100, Some(&mut log)).unwrap();
    assert_eq!(log.0, ["read 100", "add [101]", "write 101", "read 101", "call [101]"]);
}

#[test]
fn a_constant_cannot_be_written() {
    let module = module(32, &SUM.replace("\"total\" global", "\"total\" constant"));
    let fault = call_function(&module, 0, &[1], 100, None).unwrap_err();
    assert!(matches!(fault.cause, Cause::Stray(_)));
    assert_eq!(
        fault.to_string(),
        "sum at sum.c:7: stray 2-byte write at global address 0x8400: offset 0 of total, which is read-only"
    );
}
