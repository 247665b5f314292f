//! The scalar driver, running a program.

use unkern_interp::scalar::Program;
use unkern_interp::{Access, Cause, Executed, Memory, Observer, Unobserved};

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
        let program = Program::new(&module);
        let mut process = program.start(0, &[10], Memory::new(bits), 0).unwrap();
        assert_eq!(process.run(1000, &mut Unobserved).unwrap(), Some(&[155][..]));
    }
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
    let program = Program::new(&module);
    program.start(0, &[1], Memory::new(32), 0).unwrap().run(100, &mut log).unwrap();
    assert_eq!(log.0, ["read 100", "add [101]", "write 101", "read 101", "call [101]"]);
}

#[test]
fn a_constant_cannot_be_written() {
    let module = module(32, &SUM.replace("\"total\" global", "\"total\" constant"));
    let program = Program::new(&module);
    let fault =
        program.start(0, &[1], Memory::new(32), 0).unwrap().run(100, &mut Unobserved).unwrap_err();
    assert!(matches!(fault.cause, Cause::Stray(_)));
    assert_eq!(
        fault.to_string(),
        "sum at sum.c:7: stray 2-byte write at global address 0x4000: offset 0 of total, which is read-only"
    );
}
