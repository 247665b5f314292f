//! Lanes that part and meet again, and accesses that go astray.

use unkern_interp::wave::{Form, Program, Settings};
use unkern_interp::{Cause, Grid};
use unkern_ir::eval::in_lane;

use crate::{kernel, launch, run, run_with, words};

#[test]
fn only_the_wave_form_runs_lanes_without_a_work_item() {
    let module = kernel(
        32,
        "%5: bool = live\n%6: i32 = ballot true\n%7: i32 = ballot %5\n%8: i32 = xor %6, %7\nstore %4, %8, %5\nreturn",
    );
    for (form, idle) in [(Form::Wave, !0xff), (Form::Thread, 0)] {
        let (launch, mut memory) = launch(Grid::line(40, 40), &[7; 40]);
        Program::new(&module, 0, form).run(&launch, &mut memory, &Settings::default()).unwrap();
        assert_eq!(words(&memory), [vec![0; 32], vec![idle; 8]].concat());
    }
}

#[test]
fn a_mask_and_its_lane_bits_are_inverses() {
    for (size, mask) in [(64, "0x8000000180000005_i64"), (32, "0x80000005_i32")] {
        let body = format!(
            "%5: bool = lane_bit {mask}\n%6: i{} = ballot %5\n%7: bool = eq %6, {mask}",
            size
        );
        let module = kernel(
            size,
            &(body + "\n%8: bool = and %5, %7\n%9: i32 = zext %8\nstore %4, %9\nreturn"),
        );
        let expected: Vec<u32> =
            (0..size).map(|lane| u32::from([0, 2, 31, 32, 63].contains(&lane))).collect();
        assert_eq!(run(&module, size, size).unwrap(), expected);
    }
}

#[test]
fn lanes_keep_what_they_had_when_they_left_a_loop() {
    // Each lane leaves after as many rounds as its id, with the lanes of its last round.
    let body = "
        jump b1(0_i32)
    b1(%5: i32):
        %6: i32 = ballot true
        %7: i32 = add %5, 1_i32
        %8: bool = ult %5, %2
        branch %8, b1(%7), b2
    b2:
        %9: i32 = ballot true
        %10: i32 = shl %9, 8_i32
        %11: i32 = or %6, %10
        store %4, %11
        return";
    assert_eq!(run(&kernel(32, body), 4, 4).unwrap(), [0xf0f, 0xf0e, 0xf0c, 0xf08]);
}

#[test]
fn lanes_that_continue_wait_for_the_end_of_the_round() {
    // Odd lanes skip b2. Every round must still start with all four lanes.
    let body = "
        %5: i32 = and %2, 1_i32
        %6: bool = ne %5, 0_i32
        jump b1(0_i32, 0_i32)
    b1(%7: i32, %8: i32):
        %9: i32 = ballot true
        %10: i32 = shl %8, 4_i32
        %11: i32 = or %10, %9
        %12: i32 = add %7, 1_i32
        %13: bool = ult %7, 2_i32
        branch %13, b3, b4
    b3:
        branch %6, b1(%12, %11), b2
    b2:
        jump b1(%12, %11)
    b4:
        store %4, %11
        return";
    assert_eq!(run(&kernel(32, body), 4, 4).unwrap(), [0xfff; 4]);
}

#[test]
fn parameters_that_swap_are_passed_at_once() {
    let body = "
        jump b1(1_i32, 2_i32, %2)
    b1(%5: i32, %6: i32, %7: i32):
        %8: i32 = sub %7, 1_i32
        %9: bool = ne %7, 0_i32
        branch %9, b1(%6, %5, %8), b2
    b2:
        store %4, %5
        return";
    assert_eq!(run(&kernel(64, body), 5, 5).unwrap(), [1, 2, 1, 2, 1]);
}

#[test]
fn each_lane_recurses_to_its_own_depth() {
    let body = "
        %5: i64 = function_address[\"triangle\"]
        %6: i32 = call %5, %2
        store %4, %6
        return
    }
    func \"triangle\" -> (i32) {
    b0(%0: i32):
        %1: bool = eq %0, 0_i32
        branch %1, b1, b2
    b1:
        return 0_i32
    b2:
        %2: i64 = function_address[\"triangle\"]
        %3: i32 = sub %0, 1_i32
        %4: i32 = call %2, %3
        %5: i32 = add %4, %0
        return %5";
    assert_eq!(run(&kernel(64, body), 6, 6).unwrap(), [0, 1, 3, 6, 10, 15]);
    let endless = kernel(64, &body.replace("sub %0, 1_i32", "add %0, 1_i32"));
    assert_eq!(run(&endless, 2, 2).unwrap_err().cause, Cause::Trap("calls nest too deeply".into()));
}

#[test]
fn generic_addresses_reach_local_and_private_memory() {
    for (space, expected) in [("private", [0, 1, 2, 3]), ("local", [3; 4])] {
        let body = format!(
            "%5: i32 = aperture[{space}]\n%6: i64 = join 8_i32, %5\n%7: ptr<generic> = int_to_ptr %6\nstore %7, %2
            %8: i32 = load 8_ptr<{space}>\nstore %4, %8\nreturn"
        );
        assert_eq!(run(&kernel(64, &body), 4, 4).unwrap(), expected);
    }
}

#[test]
fn a_stray_access_names_the_place_the_work_item_and_the_object() {
    let message = |body| run(&kernel(64, body), 128, 64).unwrap_err().to_string();
    assert_eq!(
        message("%5: ptr<global> = ptr_add %4, 8_i64\nstore %5, %2 @0x40\nreturn"),
        "k at 0x40, work-item 126: stray 4-byte write at global address 0x1000000100: offset 512 of out, which has 512 bytes"
    );
    let before =
        message("%5: ptr<global> = ptr_add %4, -4_i64\n%6: i32 = load %5\nstore %4, %6\nreturn");
    assert!(
        before.contains("work-item 0: stray 4-byte read") && before.contains("offset -4 of out"),
        "{before}"
    );
    assert!(
        message("store 1024_ptr<local>, %2\nreturn")
            .ends_with("of the kernel's local memory, which has 1024 bytes")
    );
    assert!(
        message("store 14_ptr<private>, %2\nreturn")
            .ends_with("private memory, which has 16 bytes")
    );
}

#[test]
fn fresh_memory_and_undefined_values_have_the_chosen_bits() {
    let body = "%5: i8 = load 3_ptr<local>\n%6: i8 = load 0_ptr<private>\n%7: i16 = join %5, %6\n%8: i32 = join %7, undefined_i16
        store %4, %8\nstore 3_ptr<local>, 1_i8\nstore 0_ptr<private>, 1_i8\nreturn";
    let settings = Settings { fill: 0x5a, ..Settings::default() };
    assert_eq!(run_with(&kernel(64, body), Grid::line(2, 1), settings).unwrap(), [0x5a5a_5a5a; 2]);
}

#[test]
fn coverage_counts_blocks_and_accesses_that_ran() {
    let body = "%5: bool = ult %2, 100_i32\nbranch %5, b1, b2\nb1:\nstore %4, %2\nstore %4, %2, false\nreturn\nb2:\nreturn";
    let (module, (launch, mut memory)) = (kernel(64, body), launch(Grid::line(4, 4), &[0; 4]));
    let statistics = Program::new(&module, 0, Form::Thread)
        .run(&launch, &mut memory, &Settings::default())
        .unwrap();
    assert_eq!(statistics.coverage.blocks, [true, true, false]);
    assert_eq!(statistics.coverage.accesses, [true, false]);
}

#[test]
fn fixed_moves_between_lanes_agree_with_their_meaning() {
    let own = |lane: u32| lane.wrapping_mul(0x9e37_79b9) | 1;
    let head = "%5: i32 = mul %2, 0x9e3779b9_i32\n%6: i32 = or %5, 1_i32\n%7: i32 = not %6\n%8: i32x2 = vector %6, %7";
    for (op, result) in [
        ("i32 = dpp[0x111, rows=11] %6, %7", "or %10, 0_i32"),
        ("i32 = dpp[0x130, banks=7, zero_fill=true] %6, %7", "or %10, 0_i32"),
        ("i32 = dpp8[0x123456] %6", "or %10, 0_i32"),
        ("i32 = swizzle[0x401f] %6", "or %10, 0_i32"),
        ("i32x2 = transpose_lanes[16, 12] %8", "extract[1] %10"),
        ("i32x2 = transpose_lanes[4, 15] %8", "extract[1] %10"),
    ] {
        for idle in [64, 5] {
            let body =
                format!("{head}\n%9: bool = ne %2, {idle}_i32\n%10: {op}, %9\n%11: i32 = {result}");
            let module = kernel(64, &(body + "\nstore %4, %11, %9\nreturn"));
            let function = &module.functions[0];
            let data = function.insts.values().find(|it| it.op.is_convergent()).unwrap();
            let each = |of: &dyn Fn(u32) -> u32| Vec::from_iter((0..64).map(|it| of(it).into()));
            let (values, others) = (each(&own), each(&|it| !own(it)));
            let (both, active) = ([&values[..], &others].concat(), each(&|it| (it != idle).into()));
            let types = function.types(&data.args);
            let inputs: &[&[u128]] = if types.len() == 3 {
                &[&values, &others, &active]
            } else {
                &[&both[..64 * types[0].lanes()], &active]
            };
            let meant = |lane: usize| {
                let place = 64 * (types[0].lanes() - 1) + lane;
                (active[lane] * in_lane(data.op, &types, &types[..1], inputs, place).unwrap())
                    as u32
            };
            assert_eq!(run(&module, 64, 64).unwrap(), Vec::from_iter((0..64).map(meant)), "{op}");
        }
    }
}
