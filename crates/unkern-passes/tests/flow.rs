//! Rewrites that no small source makes a compiler call for.

use unkern_ir::cfg::Cfg;
use unkern_ir::text::parse;
use unkern_ir::{Function, Op};
use unkern_passes::{Options, Stage, run};

fn after_passes(body: &str) -> Function {
    let parameters = "param \"\" \"given\" size 8\n".repeat(3);
    let text = format!(
        "unkern-ir 1\nfunc \"k\" {{ wave 64 kernel group 256 local 0 private 0\n{parameters}
        b0(%out: ptr<global>, %a: i32, %b: i32):\n{body} }}"
    );
    let mut module = parse(&text).unwrap_or_else(|error| panic!("{error}"));
    run(&mut module, Stage::LAST, &Options::default()).unwrap();
    module.functions.remove(0)
}

fn count(function: &Function, op: Op) -> usize {
    function.placed().filter(|&(_, inst)| function.insts[inst].op == op).count()
}

#[test]
fn a_loop_with_two_entries_gets_one_header() {
    let function = after_passes(
        "%skips: bool = eq %a, 0_i32
        branch %skips, b2(%b), b1(%b)
        b1(%x: i32):
        store %out, %x
        %y: i32 = mul %x, 3_i32
        jump b2(%y)
        b2(%z: i32):
        store %out, %z
        %next: i32 = lshr %z, 2_i32
        %ends: bool = eq %next, 0_i32
        branch %ends, b3, b1(%next)
        b3:
        return",
    );
    assert!(Cfg::new(&function).is_reducible(), "{function}");
    assert_eq!(count(&function, Op::Store { volatile: false }), 2);
}

#[test]
fn a_mask_goes_only_if_its_flag_never_chooses_it() {
    let ballots = |flag: &str| {
        let body = format!(
            "%id: i64 = query[local_id, 0]
            %vote: bool = eq %id, 5_i64
            %first: bool = eq %a, 0_i32
            branch %first, b1, b2
            b1:
            store %out, %a
            %mask: i32 = ballot %vote
            jump b3({flag}, %mask)
            b2:
            store %out, %b
            %second: bool = eq %b, 0_i32
            jump b3(%second, %b)
            b3(%is_unset: bool, %held: i32):
            store %out, 1_i32
            %chosen: i32 = select %is_unset, 7_i32, %held
            store %out, %chosen
            return"
        );
        count(&after_passes(&body), Op::Ballot)
    };
    assert_eq!([ballots("true"), ballots("false")], [0, 1]);
}

#[test]
fn a_lanes_bit_of_a_number_goes_only_if_logic_always_hides_it() {
    let bits = |(logic, flag): (&str, &str)| {
        let body = format!(
            "%first: bool = eq %a, 0_i32
            %second: bool = eq %b, 0_i32
            %third: bool = eq %b, 7_i32
            branch %first, b1, b2(%second, %third)
            b1:
            store %out, %a
            %wide: i64 = zext %b
            %junk: bool = lane_bit %wide
            jump b2({flag}, %junk)
            b2(%flag: bool, %held: bool):
            store %out, 1_i32
            %goes_on: bool = {logic} %flag, %held
            branch %goes_on, b3, b4
            b3:
            store %out, 2_i32
            return
            b4:
            return"
        );
        count(&after_passes(&body), Op::LaneBit)
    };
    assert_eq!([("and", "false"), ("and", "true"), ("and", "%third")].map(bits), [0, 1, 1]);
    assert_eq!([("or", "true"), ("or", "false"), ("xor", "true")].map(bits), [0, 1, 1]);
}

#[test]
fn a_vote_that_is_tested_after_a_merge_goes_only_if_it_is_uniform() {
    let ballots = |voter: &str| {
        let body = format!(
            "%wide_id: i64 = query[local_id, 0]
            %id: i32 = trunc %wide_id
            %first: bool = ult %id, %a
            %held: i64 = zext %b
            branch %first, b1, b2(%held)
            b1:
            store %out, %a
            %vote: bool = eq {voter}, 5_i32
            %cast: bool = masked %first, %vote, false
            %mask: i64 = ballot %cast
            jump b2(%mask)
            b2(%merged: i64):
            store %out, 1_i32
            %is_empty: bool = eq %merged, 0_i64
            %chosen: i32 = select %is_empty, 7_i32, %a
            store %out, %chosen
            return"
        );
        count(&after_passes(&body), Op::Ballot)
    };
    assert_eq!(["%b", "%id"].map(ballots), [0, 1]);
}

#[test]
fn a_test_of_the_active_lanes_goes_only_if_its_mask_has_all_or_none() {
    let ballots = |lanes: &str| {
        let body = format!(
            "%active: i64 = ballot true
            store %out, 1_i32
            %pointer: ptr<global> = ptr_add %out, 4_i64
            %read: i32 = load %pointer
            %holds: bool = eq %read, %b
            %mask: i64 = select %holds, {lanes}_i64, 0_i64
            %both: i64 = and %active, %mask
            %is_empty: bool = eq %both, 0_i64
            %chosen: i32 = select %is_empty, 7_i32, %a
            store %out, %chosen
            return"
        );
        count(&after_passes(&body), Op::Ballot)
    };
    assert_eq!(["-1", "0xff"].map(ballots), [0, 1]);
}

#[test]
fn a_mask_goes_if_no_bit_of_it_is_shifted_into_use() {
    let ballots = |(operands, kept): (&str, &str)| {
        let body = format!(
            "%vote: bool = eq %b, 5_i32
            %mask: i32 = ballot %vote
            %moved: i32 = funnel_right {operands}, 8_i32
            %kept: i32 = and %moved, {kept}_i32
            store %out, %kept
            return"
        );
        count(&after_passes(&body), Op::Ballot)
    };
    assert_eq!([("%mask, %a", "0xffffff"), ("%mask, %a", "0x1ffffff")].map(ballots), [0, 1]);
    assert_eq!([("%a, %mask", "0xff000000"), ("%a, %mask", "0xff800000")].map(ballots), [0, 1]);
}

#[test]
fn arms_share_their_last_branch_only_if_it_tests_the_same() {
    let branches = |other: &str| {
        let function = after_passes(&format!(
            "%first: bool = eq %a, 0_i32
            %second: bool = eq %b, 0_i32
            %third: bool = eq %b, 7_i32
            branch %first, b1, b2
            b1:
            store %out, 1_i32
            branch %second, b3(%b), b4
            b2:
            store %out, 2_i32
            branch {other}, b3(%a), b4
            b3(%passed: i32):
            store %out, %passed
            jump b4
            b4:
            return"
        ));
        function.blocks.values().filter(|data| data.exit.edges().len() == 2).count()
    };
    assert_eq!(["%second", "%third"].map(branches), [2, 3]);
}
