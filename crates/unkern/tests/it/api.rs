//! The library, as another program uses it.

use unkern::{Assembly, DecompileOptions, ErrorKind, File, Launch, Selection, Source};

use crate::{example, unkern};

const MAIN: &[u8] = b"declare i32 @putchar(i32)\ndeclare i32 @scaled(i32)
define i32 @main(i32 %count, ptr %words) {
  call i32 @putchar(i32 33)\n  %status = call i32 @scaled(i32 %count)\n  ret i32 %status\n}";
const SCALED: &[u8] = b"define i32 @scaled(i32 %x) {
  %less = sub i32 %x, 1\n  %y = udiv i32 42, %less\n  ret i32 %y\n}";

#[test]
fn a_library_gives_what_the_command_prints() {
    let bytes = example("libscale.so");
    let file = File::open(&bytes).unwrap();
    let all = file.list(&Selection::default().kernel("scale").unwrap()).unwrap();
    let places: Vec<_> =
        all.iter().map(|unit| (unit.code_object().unwrap(), unit.arch())).collect();
    assert_eq!(places, [(0, "gfx1030"), (0, "gfx1030"), (1, "gfx90a"), (1, "gfx90a")]);
    assert_eq!(all[0].parameters().unwrap()[1].to_string(), "global const float* factors");
    assert_eq!(all[0].resources().wave_size, Some(32));
    let selection = Selection::default().arch("gfx1030").unwrap();
    let units = file.list(&selection).unwrap();
    let sources: Vec<Source> = std::thread::scope(|scope| {
        let decompile = |unit: &unkern::Unit| unit.decompile(&DecompileOptions::default()).unwrap();
        let threads: Vec<_> =
            units.iter().map(|unit| scope.spawn(move || decompile(unit))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    let printed =
        |command| unkern(&[command, "examples/libscale.so", "--arch", "gfx1030"]).success();
    assert_eq!(Source::join(&sources), printed("decompile"));
    let mut assembly = Vec::new();
    file.disassemble(&selection).unwrap().write(&mut assembly).unwrap();
    assert_eq!(assembly, printed("disasm").as_bytes());
}

#[test]
fn a_linked_program_is_one_unit() {
    let file = File::link(&[MAIN, SCALED]).unwrap();
    let [program] = &file.list(&Selection::default()).unwrap()[..] else { panic!() };
    assert_eq!((program.is_kernel(), program.functions()), (false, vec!["scaled", "main"]));
    let launch = Launch::default().argument("a").argument("b");
    let outcome = program.run(&launch).unwrap();
    assert_eq!((outcome.status, &outcome.stdout[..], outcome.steps), (21, &b"!"[..], 6));
    assert_eq!(program.run(&launch.max_steps(2)).unwrap_err().kind(), ErrorKind::StepLimit);
    let trap = program.run(&Launch::default()).unwrap_err();
    assert!(trap.kind() == ErrorKind::Fault && trap.to_string().ends_with("in scaled"), "{trap}");
}

#[test]
fn errors_have_their_kinds() {
    let bytes = example("saxpy.hsaco");
    assert_eq!(File::open(&bytes[..1000]).unwrap_err().kind(), ErrorKind::Invalid);
    assert_eq!(File::link(&[]).unwrap_err().kind(), ErrorKind::Invalid);
    let error = File::link(&[MAIN, b"define i32 @f() {\n  ret i32 %none\n}"]).unwrap_err();
    assert_eq!((error.input(), error.position()), (1, Some((2, 11))), "{error}");
    assert_eq!(Selection::default().kernel("[").unwrap_err().kind(), ErrorKind::Usage);
    assert_eq!(Assembly::raw(&bytes, "sm_80").unwrap_err().kind(), ErrorKind::Usage);
    let file = File::open(&bytes).unwrap();
    assert_eq!(file.list(&Selection::default().object(1)).unwrap_err().kind(), ErrorKind::NotFound);
    let saxpy = &file.list(&Selection::default()).unwrap()[0];
    let launch = Launch::default().global(&[2]).argument("2").argument("1").bytes(vec![0; 8]);
    assert_eq!(saxpy.run(&launch).unwrap_err().kind(), ErrorKind::Launch);
    assert_eq!(saxpy.run(&launch.bytes(vec![0; 4])).unwrap_err().kind(), ErrorKind::Fault);
}
