//! Assembly that learns about other lanes by testing `exec`.

use crate::unkern;
use crate::workshop::Workshop;

const FRAME: &str = include_str!("../../../../corpus/faults/wrong/exec_vote.s");

/// The code finds its lane's input, from 1 to 4, in `v2`, and leaves its result there.
#[track_caller]
fn check(code: &str, results: &str) -> String {
    let (start, end) =
        (FRAME.find("  s_mov_b32 s12, 0").unwrap(), FRAME.find("  global_store").unwrap());
    let workshop = Workshop::new();
    let listing = workshop.write(
        "k.s",
        format!("{}{}\n{}", &FRAME[..start], code.replace("; ", "\n"), &FRAME[end..]),
    );
    let launch = ["--global", "4", "--arg", "[4] fill 9", "--arg", "[] values 1 2 3 4"];
    let with = |command| unkern(&[&[command, &*listing][..], &launch].concat()).success();
    assert_eq!(with("run").split_once(": ").unwrap().1.trim(), results);
    assert!(with("verify").starts_with("same "));
    unkern(&["decompile", &listing]).success()
}

const NARROW: &str = "s_mov_b32 s12, 0; v_cmp_eq_u32 vcc, 3, v2; s_and_saveexec_b64 s[10:11], vcc";
const WIDEN: &str = ".Lend_if: s_mov_b64 exec, s[10:11]";

#[test]
fn a_scalar_that_idle_lanes_read_is_a_vote() {
    let tests = [
        "s_cbranch_execz .Lend_if",
        "s_cbranch_scc0 .Lend_if",
        "s_cmp_eq_u64 exec, 0; s_cbranch_scc1 .Lend_if",
        "s_cbranch_execnz .Lsome; s_branch .Lend_if; .Lsome:",
        "v_cmp_gt_u32 vcc, 9, v2; s_cbranch_vccz .Lend_if",
    ];
    for test in tests {
        let code = format!(
            "{NARROW}; {test}; s_load_dword s12, s[6:7], 4; s_waitcnt lgkmcnt(0); {WIDEN}; v_add_u32 v2, s12, v2"
        );
        assert!(check(&code, "3 4 5 6").contains("// Requires waves of 64 lanes"));
    }
}

#[test]
fn so_is_a_mask() {
    let flag =
        "s_mov_b64 s[14:15], 0; s_cbranch_execz .Lend_if; v_mov_b32 v2, 7; s_mov_b64 s[14:15], -1";
    check(&format!("{NARROW}; {flag}; {WIDEN}; v_cndmask_b32 v2, 0, v2, s[14:15]"), "1 2 7 4");
}

#[test]
fn and_work_that_all_lanes_do_if_one_needs_it() {
    let code = "s_cbranch_execz .Lend_if; s_mov_b64 exec, s[10:11]";
    check(&format!("{NARROW}; {code}; v_add_u32 v2, 10, v2; {WIDEN}"), "11 12 13 14");
    let store = "global_store_dword v1, v2, s[4:5]; .Lend_if: s_endpgm";
    check(&format!("{NARROW}; {code}; {store}"), "1 2 3 4");
}

#[test]
fn and_the_count_of_a_wave_s_iterations() {
    let step = "s_add_u32 s12, s12, 1; v_cmp_lt_u32 vcc, s12, v2; s_and_b64 exec, exec, vcc";
    let start = "s_mov_b32 s12, 0; s_mov_b64 s[10:11], exec; .Lagain:";
    check(
        &format!("{start}; {step}; s_cbranch_execnz .Lagain; {WIDEN}; v_mov_b32 v2, s12"),
        "4 4 4 4",
    );
    check(
        &format!(
            "{start}; {step}; s_cbranch_execz .Lend_if; s_branch .Lagain; {WIDEN}; v_mov_b32 v2, s12"
        ),
        "4 4 4 4",
    );
}

#[test]
fn and_a_comparison_in_all_lanes() {
    let test =
        "s_mov_b64 s[10:11], exec; s_mov_b32 s12, 0; s_mov_b64 exec, -1; v_cmp_eq_u32 vcc, 3, v2";
    check(
        &format!("{test}; s_cbranch_vccz .Lend_if; s_mov_b32 s12, 5; {WIDEN}; v_mov_b32 v2, s12"),
        "5 5 5 5",
    );
}

#[test]
fn a_scalar_that_only_active_lanes_read_is_none() {
    let code = format!(
        "{NARROW}; s_cbranch_execz .Lend_if; s_mov_b32 s12, 5; {WIDEN}; v_mov_b32 v3, s12; v_cndmask_b32 v2, v2, v3, vcc"
    );
    assert!(!check(&code, "1 2 5 4").contains("ballot"));
}

#[test]
fn idle_lanes_read_what_the_active_ones_gave() {
    for skip in ["s_nop 0", "s_cbranch_execz .Lend_if"] {
        for (reading, results) in [
            ("v_readfirstlane_b32 s12, v2", "3 3 3 3"),
            ("v_cmp_gt_u32 vcc, 9, v2; s_bcnt1_i32_b64 s12, vcc", "1 1 1 1"),
            ("s_mov_b32 s12, exec_lo", "4 4 4 4"),
        ] {
            check(&format!("{NARROW}; {skip}; {reading}; {WIDEN}; v_mov_b32 v2, s12"), results);
        }
    }
}

#[test]
fn a_set_of_lanes_may_be_voted_on_too() {
    let end = format!("{WIDEN}; v_mov_b32 v2, s12");
    let otherwise = "s_andn2_b64 exec, s[10:11], exec; s_cbranch_scc0 .Lend_if; s_mov_b32 s12, 1";
    check(&format!("{NARROW}; {otherwise}; {end}"), "1 1 1 1");
    let all = "s_andn2_b64 s[12:13], s[10:11], exec; s_cselect_b32 s12, 0, 1";
    check(&format!("{NARROW}; {all}; {end}"), "0 0 0 0");
    let inside = format!("s_cbranch_execz .Lend_if; {all}; v_mov_b32 v2, s12");
    check(&format!("{NARROW}; {inside}; {WIDEN}"), "1 2 0 4");
    let start = "s_mov_b32 s12, 0; s_mov_b64 s[10:11], exec; .Lagain:; s_add_u32 s12, s12, 1";
    let step = "v_cmp_ge_u32 vcc, s12, v2; s_andn2_b64 exec, exec, vcc; s_cbranch_scc1 .Lagain";
    check(&format!("{start}; {step}; {end}"), "4 4 4 4");
}

#[test]
fn a_waterfall_s_rounds_may_be_counted() {
    let start = "s_mov_b32 s12, 0; s_mov_b64 s[10:11], exec; v_lshrrev_b32 v4, 1, v2; .Lagain:";
    let serve =
        "v_readfirstlane_b32 s13, v4; v_cmp_eq_u32 vcc, s13, v4; s_and_saveexec_b64 s[14:15], vcc";
    let again = "s_add_u32 s12, s12, 1; s_xor_b64 exec, exec, s[14:15]; s_cbranch_execnz .Lagain";
    check(&format!("{start}; {serve}; v_mov_b32 v2, s12; {again}; {WIDEN}"), "0 1 1 2");
    check(&format!("{start}; {serve}; {again}; {WIDEN}; v_mov_b32 v2, s12"), "3 3 3 3");
}

#[test]
fn an_atomic_for_the_wave_is_split_only_if_the_shares_are_the_lanes_own() {
    let head = "__kernel void k(__global uint *c, __global uint *o) { uint l = get_local_id(0), b; \
        ulong m = __builtin_amdgcn_read_exec(); uint n = popcount(m), \
        r = __builtin_amdgcn_mbcnt_hi(m >> 32, __builtin_amdgcn_mbcnt_lo(m, 0));";
    let base = "b = __builtin_amdgcn_readfirstlane(b);";
    for body in [
        format!("if (!r) b = atomic_add(c, n); {base} o[l] = b - r;"),
        format!("if (!r) b = atomic_add(c, n); {base} o[l] = r - b;"),
        format!("if (!r) b = atomic_sub(c, n); {base} o[l] = b + r;"),
        "if (o[l] > 2) { o[l] = 0; if (!r) atomic_add(c, n); }".to_owned(),
        "for (uint i = 0; i < o[l]; i++) if (!r) atomic_add(c, n);".to_owned(),
    ] {
        let workshop = Workshop::new();
        let binary = workshop.compile(&format!("{head} {body} }}"));
        let launch = ["--global", "4", "--arg", "[1] fill 100", "--arg", "[] values 1 2 3 4"];
        let verdict = unkern(&[&["verify", &*binary][..], &launch].concat());
        assert!(verdict.stdout.starts_with("same "), "{body}\n{}", verdict.stdout);
    }
}

#[test]
fn a_vote_inside_a_skipped_region_is_heard_outside_it() {
    let inner = [
        "v_cmp_gt_u32 vcc, 9, v2; s_cbranch_vccz .Lend_if; s_mov_b32 s12, 1",
        "v_cmp_gt_u32 vcc, 9, v2; s_cmp_lg_u64 vcc, 0; s_cselect_b32 s12, 1, 2",
        "v_cmp_gt_u32 vcc, 9, v2; s_and_b64 exec, exec, vcc; s_cbranch_execz .Lend_if; s_mov_b32 s12, 1",
        "s_cbranch_execz .Lend_if; s_mov_b32 s12, 1",
    ];
    for inner in inner {
        let code =
            format!("{NARROW}; s_cbranch_execz .Lend_if; {inner}; {WIDEN}; v_add_u32 v2, s12, v2");
        check(&code, "2 3 4 5");
    }
}

#[test]
fn with_no_lane_active_the_first_is_read() {
    let code = "s_mov_b64 s[10:11], exec; s_mov_b64 exec, 0; v_readfirstlane_b32 s12, v2";
    check(&format!("{code}; {WIDEN}; v_add_u32 v2, s12, v2"), "2 3 4 5");
}

#[test]
fn a_ballot_in_a_lane_s_last_iteration_stays_in_the_loop() {
    let workshop = Workshop::new();
    let binary = workshop.compile(
        "__kernel void k(__global uint *o) { uint l = get_local_id(0), x = o[l], s = 0; bool done = false;
        while (!done) if (__builtin_amdgcn_readfirstlane(x) == x) {
            s = popcount(__builtin_amdgcn_ballot_w64(1)); done = true; }
        o[l] = s; }",
    );
    let launch = [&*binary, "--global", "4", "--arg", "[] values 5 5 5 7"];
    assert!(unkern(&[&["run"], &launch[..]].concat()).success().ends_with("3 3 3 1\n"));
    assert!(unkern(&[&["verify"], &launch[..]].concat()).success().starts_with("same "));
}

#[test]
fn a_vote_may_be_heard_only_after_its_loop() {
    let step =
        ".Lagain:; s_add_u32 s13, s13, 1; v_cmp_lt_u32 vcc, s13, v2; s_and_b64 exec, exec, vcc";
    let vote =
        "v_cmp_lt_u32 vcc, 0, v2; s_cmp_lg_u64 vcc, 0; s_cselect_b32 s12, 1, 2; s_branch .Lagain";
    let code = format!(
        "s_mov_b32 s13, 0; {NARROW}; s_cbranch_execz .Lend_if; {step}; s_cbranch_execz .Lend_if; {vote}"
    );
    check(&format!("{code}; {WIDEN}; v_mov_b32 v2, s12"), "1 1 1 1");
}

#[test]
fn and_ways_that_end_in_different_places() {
    let store = "global_store_dword v1, v2, s[4:5]";
    let skip = format!("s_cbranch_execz .Lend_if; {store}");
    let ways = [
        (format!("{skip}; s_endpgm"), "9 9 3 9"),
        (format!("{skip}; s_cmp_eq_u32 s4, 1; s_cbranch_scc0 .Lover"), "9 9 3 9"),
        ("s_cbranch_execnz .Lfar; s_cmp_eq_u32 s4, 1; s_cbranch_scc1 .Lfar".into(), "11 12 13 14"),
    ];
    let far = ".Lfar: s_mov_b64 exec, s[10:11]; v_add_u32 v2, 10, v2";
    let rest = format!("{WIDEN}; s_branch .Lnear; {far}; .Lnear: {store}; .Lover: s_endpgm");
    for (way, results) in ways {
        // With this edge, the code after the region is not the skip's own.
        let bypass = "s_cmp_eq_u32 s4, 1; s_cbranch_scc1 .Lend_if";
        check(&format!("{NARROW}; {bypass}; {way}; {rest}"), results);
    }
}

#[test]
fn and_a_jump_past_the_end_of_an_outer_region() {
    let outer = "s_mov_b64 s[10:11], exec; s_cmp_eq_u32 s4, 1; s_cbranch_scc1 .Lend_if";
    let inner = "v_cmp_eq_u32 vcc, 3, v2; s_andn2_b64 exec, exec, vcc; s_cbranch_execz .Lout";
    check(&format!("{outer}; {inner}; v_add_u32 v2, 10, v2; {WIDEN}; .Lout:"), "11 12 3 14");
}
