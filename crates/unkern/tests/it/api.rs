//! The library, as another program uses it.

use unkern::{
    Assembly, DecompileOptions, ErrorKind, File, Launch, OpenOptions, Selection, Source, Streams,
};

use crate::workshop::Workshop;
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

#[test]
fn a_run_writes_to_the_caller_s_streams_and_keeps_its_outcome_after_a_trap() {
    let file = File::link(&[MAIN, SCALED]).unwrap();
    let (program, launch) = (&file.list(&Selection::default()).unwrap()[0], Launch::default());
    let (input, mut output, errors) = (&mut std::io::empty(), Vec::new(), &mut std::io::sink());
    let outcome =
        program.load(&launch).unwrap().finish(Streams { input, output: &mut output, errors });
    let stopped = outcome.unwrap().stopped.unwrap();
    let calls: Vec<&str> = stopped.backtrace().iter().map(|it| &*it.function).collect();
    assert_eq!((&output[..], calls), (&b"!"[..], vec!["scaled", "main"]));
}

#[test]
fn a_trace_is_the_standard_error_of_a_kernel() {
    let bytes = example("saxpy.hsaco");
    let file = File::open(&bytes).unwrap();
    let launch = Launch::default().global(&[1]).argument("1").argument("2").argument("[1] fill 3");
    let launch = launch.argument("[1] fill 1").trace(&[0]);
    let outcome = file.list(&Selection::default()).unwrap()[0].run(&launch).unwrap();
    assert!(String::from_utf8(outcome.stderr).unwrap().contains(": v_fma_f32"));
    assert_eq!(Vec::from_iter(outcome.buffers[1].values()), ["7.0"]);
}

#[test]
fn a_hexagon_function_is_called_with_bytes() {
    // `r0 = memw(r0+#0)` and a return.
    let code = [0x9180_c000_u32, 0x529f_c000].map(u32::to_le_bytes).concat();
    let file = OpenOptions::default().base(0x1000).open(&code).unwrap();
    let launch = Launch::default().call("0x1000").bytes(vec![1, 2, 0, 0]);
    let outcome = file.list(&Selection::default()).unwrap()[0].run(&launch).unwrap();
    let returned = outcome.returned.unwrap();
    assert_eq!((returned.result as u32, &returned.buffers[0].bytes[..]), (513, &[1, 2, 0, 0][..]));
}

#[test]
fn the_tour_does_every_job_without_the_command() {
    let workshop = Workshop::new();
    let program = workshop.emit(&String::from_utf8(example("meter.c")).unwrap(), "clang-19");
    let tour = std::process::Command::new(env!("CARGO"))
        .args([
            "run",
            "--quiet",
            "--example",
            "tour",
            "examples/saxpy.hsaco",
            "examples/collatz.spv",
        ])
        .args([program, workshop.path("")])
        .current_dir(crate::ROOT)
        .output()
        .unwrap();
    let expected = "\"saxpy\" has 0 gaps\n40 records shrink to 1\n\
        data-access of \"litres\": the exit status is 15, not 12\n";
    assert_eq!(
        String::from_utf8_lossy(&tour.stdout),
        expected,
        "{}",
        String::from_utf8_lossy(&tour.stderr)
    );
    assert!(String::from_utf8(workshop.read("report.html")).unwrap().contains("v_fma_f32"));
    assert!(workshop.read("small.spv").len() > example("collatz.spv").len());
}

#[test]
fn equal_kernels_read_as_if_each_were_decompiled_alone() {
    let kernel =
        |head: &str| format!("kernel void {head} {{ if (get_local_id(0) < n) x[n] = x[0] / n; }}");
    let heads = [
        "first(global int *x, uint n)",
        "other(global uint *y, uint n)",
        "second(global int *x, uint n)",
        "__attribute__((reqd_work_group_size(8, 1, 1))) small(global int *x, uint n)",
    ];
    let source =
        heads.map(kernel).concat().replace("*y, uint n) {", "*y, uint n) { global uint *x = y;");
    let workshop = crate::workshop::Workshop::new();
    let bytes = std::fs::read(workshop.compile(&source)).unwrap();
    let file = unkern::File::open(&bytes).unwrap();
    let units = file.list(&Default::default()).unwrap();
    let options = unkern::DecompileOptions::default().annotate(true);
    let all = unkern::decompile_all(&units, &options, || {}).unwrap();
    assert_eq!(all.len(), heads.len());
    for (unit, source) in units.iter().zip(all) {
        assert_eq!(source.unwrap().text(), unit.decompile(&options).unwrap().text());
    }
}
