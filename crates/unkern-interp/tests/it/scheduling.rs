//! Waves and groups that wait for each other, and launches that never end.

use unkern_interp::wave::{Form, Order, Program, Settings};
use unkern_interp::{Cause, Grid};

use crate::{kernel, launch, run, run_with, words};

const REVERSE: &str = "
    %5: i32 = shl %2, 2_i32
    %6: ptr<local> = int_to_ptr %5
    store %6, %2
    barrier
    %7: i32 = sub 396_i32, %5
    %8: ptr<local> = int_to_ptr %7
    %9: i32 = load %8
    store %4, %9
    return";

#[test]
fn a_barrier_orders_the_waves_of_a_group() {
    let (module, expected) = (kernel(32, REVERSE), (0..100).rev().collect::<Vec<u32>>());
    assert_eq!(run(&module, 100, 100).unwrap(), expected);
}

#[test]
fn a_missing_barrier_shows_as_two_results_for_two_orders() {
    let module = kernel(32, &REVERSE.replace("barrier", "fence"));
    let backward = Settings { order: Order::Backward, ..Settings::default() };
    assert_ne!(run(&module, 100, 100), run_with(&module, Grid::line(100, 100), backward));
}

#[test]
fn a_barrier_that_a_wave_misses_is_a_fault_unless_the_code_is_a_gpus() {
    for (other, why) in [("", "wave 1 has ended"), ("barrier @0x20\n", "wave 1 waits at 0x20")] {
        let mut module = kernel(
            64,
            &format!(
                "%5: bool = ult %2, 64_i32\nbranch %5, b1, b2\nb1:\nbarrier @0x10\nreturn\nb2:\n{other}return"
            ),
        );
        assert!(run(&module, 128, 128).is_ok());
        module.functions[0].wave_size = None;
        let fault = run(&module, 128, 128).unwrap_err();
        assert_eq!((fault.cause, &*fault.place), (Cause::Barrier(why.into()), "0x10"));
    }
}

/// Each work-item but the `last` waits for the one a wave above it, and stores one more than that.
fn chain(last: u32) -> String {
    format!(
        "%5: bool = ult %2, {last}_i32
        branch %5, b1, b2(0_i32)
    b1:
        %6: ptr<global> = ptr_add %4, 128_i64
        %7: i32 = load[volatile=true] %6 @0x30
        %8: bool = eq %7, 0_i32
        branch %8, b1, b2(%7)
    b2(%9: i32):
        %10: i32 = add %9, 1_i32
        store %4, %10
        return"
    )
}

#[test]
fn a_wave_may_wait_for_a_later_wave_or_group() {
    let expected: Vec<u32> = (0..256).map(|id| 8 - id / 32).collect();
    for local in [256, 64, 32] {
        let settings = Settings { threads: 2, ..Settings::default() };
        assert_eq!(
            run_with(&kernel(32, &chain(224)), Grid::line(256, local), settings).unwrap(),
            expected
        );
    }
}

#[test]
fn waiting_for_nobody_is_a_deadlock() {
    let module = kernel(32, &chain(224).replace("add %9, 1_i32", "add %9, 0_i32"));
    assert_eq!(run(&module, 256, 64).unwrap_err().cause, Cause::Deadlock);
    assert_eq!(run(&kernel(64, "jump b1\nb1:\njump b1"), 1, 1).unwrap_err().cause, Cause::Deadlock);
}

#[test]
fn a_loop_that_keeps_counting_meets_the_step_limit() {
    let module = kernel(
        64,
        "jump b1(1_i64)\nb1(%5: i64):\n%6: i64 = add %5, 1_i64 @0x8\n%7: bool = ne %6, 0_i64\nbranch %7, b1(%6), b2\nb2:\nreturn",
    );
    let fault = run_with(
        &module,
        Grid::line(4, 2),
        Settings { step_limit: 1_000_000, threads: 2, ..Settings::default() },
    );
    assert_eq!(
        fault.unwrap_err().to_string(),
        "k at 0x8, work-item 0: still running after 1000000 steps"
    );
}

/// Spends enough steps for threads to be used, then stores one more than the word `back` bytes before its own.
fn slow_successor(back: u32) -> String {
    format!(
        "jump b1(0_i32)
    b1(%5: i32):
        %6: i32 = add %5, 1_i32
        %7: bool = ult %6, 3000_i32
        branch %7, b1(%6), b2
    b2:
        %8: bool = ne %2, 0_i32
        %9: ptr<global> = ptr_add %4, -{back}_i64
        %10: i32 = load %9, %8
        %11: i32 = select %8, %10, 0_i32
        %12: i32 = add %11, 1_i32
        store %4, %12
        return"
    )
}

#[test]
fn threads_change_no_result_even_where_groups_race() {
    for threads in [1, 2, 5] {
        let run = |back| {
            run_with(
                &kernel(32, &slow_successor(back)),
                Grid::line(40, 1),
                Settings { threads, ..Settings::default() },
            )
        };
        assert_eq!(run(0).unwrap(), [1; 40]);
        assert_eq!(run(4).unwrap(), (1..=40).collect::<Vec<u32>>());
    }
}

#[test]
fn threads_report_the_first_fault() {
    let body = slow_successor(0).replace("store %4, %12", "%13: bool = ult 12_i32, %2\ntrap %13");
    let fault = run_with(
        &kernel(32, &body),
        Grid::line(40, 1),
        Settings { threads: 4, ..Settings::default() },
    );
    assert_eq!(fault.unwrap_err().item, [13]);
}

/// Runs 40 groups that take long enough for threads to be used, and end with `tail`. It has the id as a
/// float in `%8`. Gives the words, which must be the same for any number of threads.
fn with_any_threads(tail: &str) -> Vec<u32> {
    let slow = slow_successor(0);
    let head = slow.split_once("%8: bool").unwrap().0;
    let module = kernel(32, &format!("{head}%8: f32 = uitof %2\n{tail}\nreturn"));
    let [one, two, five] = [1, 2, 5].map(|threads| {
        let (launch, mut memory) = launch(Grid::line(160, 4), &[0; 160]);
        let settings = Settings { threads, ..Settings::default() };
        Program::new(&module, 0, Form::Thread).run(&launch, &mut memory, &settings).unwrap();
        words(&memory)
    });
    assert_eq!([&two, &five], [&one; 2]);
    one
}

#[test]
fn threads_add_floats_in_the_order_of_the_groups() {
    let found = with_any_threads(
        "%9: f32 = fdiv 1000.0_f32, %8\n%10: bool = ne %2, 0_i32\n%11: f32 = atomic[fadd] %0, %9, %10",
    );
    let sum =
        |ids: &mut dyn Iterator<Item = u8>| ids.fold(0.0, |sum, id| sum + 1000.0 / f32::from(id));
    assert_eq!(f32::from_bits(found[0]), sum(&mut (1..160)));
    assert_ne!(f32::from_bits(found[0]), sum(&mut (1..160).rev()));
}

#[test]
fn threads_see_earlier_atomics_and_keep_later_stores() {
    let counts = with_any_threads(
        "%9: i32 = atomic[add] %0, 1_i32\n%10: i32 = load %0\n%11: bool = ne %2, 0_i32\nstore %4, %10, %11",
    );
    assert_eq!(counts[1..], Vec::from_iter((1..160).map(|id| id / 4 * 4 + 4)));
    let reset = "%9: bool = eq %2, 101_i32\nstore %0, 7_i32, %9\n%10: i32 = atomic[add] %0, 1_i32";
    assert_eq!(with_any_threads(reset)[0], 7 + 60);
    let tickets = with_any_threads(
        "%9: i32 = atomic[add] %0, 1_i32\n%10: bool = ne %2, 0_i32\nstore %4, %9, %10",
    );
    assert_eq!(tickets[1..], Vec::from_iter(1..160));
}

#[test]
fn threads_may_share_a_word_or_be_the_first_to_write() {
    let bytes = "%9: i64 = lshr %1, 2_i32\n%10: ptr<global> = ptr_add %0, %9\n%11: i8 = trunc %9\nstore %10, %11";
    let found = with_any_threads(bytes);
    assert_eq!(
        Vec::from_iter(found[..10].iter().flat_map(|it| it.to_le_bytes())),
        Vec::from_iter(0..40)
    );
    let late = with_any_threads("%9: bool = ult 99_i32, %2\nstore %4, %2, %9");
    assert_eq!(late, Vec::from_iter((0..160).map(|id| if id > 99 { id } else { 0 })));
}
