//! What hand-written assembly does, and compilers do not.

use crate::unkern;
use crate::workshop::Workshop;

const FRAME: &str = r#"
.amdgcn_target "amdgcn-amd-amdhsa--gfx900"
.text
.globl k
.p2align 8
.type k,@function
k:
  s_mov_b64 s[2:3], s[0:1]
  s_load_dwordx4 s[4:7], s[0:1], 0
  s_load_dword s12, s[0:1], 16
  v_lshlrev_b32 v1, 2, v0
  s_waitcnt lgkmcnt(0)
CODE
  s_waitcnt vmcnt(0) lgkmcnt(0)
  global_store_dword v1, v2, s[4:5]
  s_endpgm
.rodata
.p2align 6
.amdhsa_kernel k
  .amdhsa_user_sgpr_kernarg_segment_ptr 1
  .amdhsa_group_segment_fixed_size 1024
  .amdhsa_next_free_vgpr 16
  .amdhsa_next_free_sgpr 48
.end_amdhsa_kernel
.amdgpu_metadata
---
amdhsa.version: [1, 2]
amdhsa.kernels:
  - .name: k
    .symbol: k.kd
    .kernarg_segment_size: 20
    .kernarg_segment_align: 8
    .group_segment_fixed_size: 1024
    .private_segment_fixed_size: 0
    .wavefront_size: 64
    .sgpr_count: 48
    .vgpr_count: 16
    .max_flat_workgroup_size: 64
    .args:
      - {.name: out, .size: 8, .offset: 0, .value_kind: global_buffer, .address_space: global, .type_name: "uint*"}
      - {.name: in, .size: 8, .offset: 8, .value_kind: global_buffer, .address_space: global, .type_name: "uint*"}
      - {.name: n, .size: 4, .offset: 16, .value_kind: by_value, .type_name: "uint"}
...
.end_amdgpu_metadata
"#;

/// The code finds `in` in `s[6:7]`, `n` in `s12` and its lane's byte offset in `v1`. It leaves its result in `v2`.
fn listing(workshop: &Workshop, code: &str) -> String {
    workshop.write("k.s", FRAME.replace("CODE", &code.replace("; ", "\n")))
}

/// `in` counts from 100 to 227. Checks the first results for each `n`, and gives the source.
#[track_caller]
fn check(code: &str, cases: &[(u32, &str)]) -> String {
    let workshop = Workshop::new();
    let listing = listing(&workshop, code);
    let input = (100..228).fold("[] values".to_owned(), |text, it| format!("{text} {it}"));
    for (n, results) in cases {
        let n = n.to_string();
        let launch = ["--global", "64", "--arg", "[64] fill 9", "--arg", &input, "--arg", &n];
        let with = |command| unkern(&[&[command, &*listing][..], &launch].concat()).success();
        let found = with("run").split_once(": ").unwrap().1.to_owned();
        assert!(found.starts_with(&format!("{results} ")), "n is {n}: {found}");
        assert!(with("verify").starts_with("same "));
    }
    unkern(&["decompile", &listing]).success()
}

#[track_caller]
fn is_partial(code: &str, gap: &str) {
    let workshop = Workshop::new();
    let outcome = unkern(&["decompile", &listing(&workshop, code)]);
    assert!(outcome.status == 3 && outcome.stdout.contains(gap), "{}", outcome.stdout);
}

/// Twelve bytes of `in`, with a stride of 4.
const BUFFER: &str = "s_mov_b32 s8, s6; s_and_b32 s9, s7, 0xffff; s_or_b32 s9, s9, 0x40000; \
    s_mov_b32 s10, 12; s_mov_b32 s11, 0x20000";
const LOAD: &str = "buffer_load_dword v2, v1, s[8:11], 0 offen";

#[test]
fn a_descriptor_is_advanced_round_a_loop() {
    // The interpreter puts 4 GiB's boundary 256 bytes into a buffer, so the second step carries.
    let code = format!(
        "{BUFFER}; v_mov_b32 v3, 0; .Lagain: {LOAD}; s_waitcnt vmcnt(0); v_add_u32 v3, v3, v2; \
         s_add_u32 s8, s8, 160; s_addc_u32 s9, 0, s9; s_sub_u32 s10, s10, 4; \
         s_sub_u32 s12, s12, 1; s_cmp_lg_u32 s12, 0; s_cbranch_scc1 .Lagain; v_mov_b32 v2, v3"
    );
    let source = check(&code, &[(1, "100 101 102 0"), (3, "420 242 102 0")]);
    assert!(source.contains("// Requires pointers that fit in 48 bits"));
    assert!(!source.contains("(ulong)in") && !source.contains("0x40000"), "{source}");
}

#[test]
fn a_descriptor_is_chosen_and_indexed() {
    let code = format!(
        "{BUFFER}; s_and_b32 s15, s5, 0xffff; s_or_b32 s15, s15, 0x80000; s_cmp_eq_u32 s12, 0; \
         s_cselect_b32 s8, s8, s4; s_cselect_b32 s9, s9, s15; s_mov_b32 s10, 2; \
         buffer_load_dword v2, v0, s[8:11], 0 idxen"
    );
    check(&code, &[(0, "100 101 0"), (1, "9 9 0")]);
    let stride = "s_lshl_b32 s12, s12, 16; s_mov_b32 s8, s6; s_or_b32 s9, s7, s12";
    let code = format!(
        "{BUFFER}; s_and_b32 s12, s12, 15; {stride}; buffer_load_dword v2, v0, s[8:11], 0 idxen"
    );
    check(&code, &[(0, "100 100 100"), (8, "100 102 104")]);
}

#[test]
fn a_descriptor_is_switched_off_and_gets_its_stride_by_a_sum() {
    let code = format!(
        "{BUFFER}; s_add_u32 s9, s7, 0x80000; v_mov_b32 v3, 0; .Lagain: \
         buffer_load_dword v2, v0, s[8:11], 0 idxen; s_waitcnt vmcnt(0); v_add_u32 v3, v3, v2; \
         s_cmp_eq_u32 s12, 3; s_cselect_b32 s11, 0, s11; s_sub_u32 s12, s12, 1; s_cmp_lg_u32 s12, 0; \
         s_cbranch_scc1 .Lagain; v_mov_b32 v2, v3"
    );
    check(&code, &[(2, "200 204 208"), (5, "300 306 312")]);
}

#[test]
fn a_load_to_local_memory_writes_zeros_out_of_range() {
    let code = format!(
        "{BUFFER}; ds_write_b32 v1, v1 offset:64; s_mov_b32 m0, 64; s_waitcnt lgkmcnt(0); \
         buffer_load_dword v1, s[8:11], 0 offen lds; s_waitcnt vmcnt(0); ds_read_b32 v2, v1 offset:64"
    );
    check(&code, &[(0, "100 101 102 0 0")]);
}

#[test]
fn a_descriptor_holds_junk_while_it_is_switched_off() {
    let code = format!(
        "s_mov_b32 s8, 0; s_mul_i32 s9, s12, s12; s_mov_b32 s10, 8; s_mov_b32 s11, 0; v_mov_b32 v3, 0; \
         .Lagain: {LOAD}; s_waitcnt vmcnt(0); v_add_u32 v3, v3, v2; s_cmp_eq_u32 s12, 3; s_cbranch_scc0 .Lkept; \
         {BUFFER}; .Lkept: s_sub_u32 s12, s12, 1; s_cmp_lg_u32 s12, 0; s_cbranch_scc1 .Lagain; v_mov_b32 v2, v3"
    );
    let results = [(2, "0 0 0"), (5, "200 202 204 0")];
    check(&code, &results);
    let arguments =
        code.replace("s_mov_b32 s8, 0; s_mul_i32 s9, s12, s12", "s_mov_b64 s[8:9], s[2:3]");
    assert!(check(&arguments, &results).contains("kernarg_segment_ptr"));
    // With an offset, it may be the address of the hidden arguments.
    let moved = arguments.replace("s[2:3];", "s[2:3]; s_add_u32 s8, s8, 24; s_addc_u32 s9, s9, 0;");
    is_partial(&moved, "the arguments table");
}

#[test]
fn an_operand_comes_straight_from_local_memory() {
    let code = |kind: u32| {
        format!(
            "v_sub_u32 v3, s12, v0; ds_write_b32 v1, v3; s_waitcnt lgkmcnt(0); s_barrier; \
             s_mov_b32 m0, 0x{kind}000c; s_nop 1; v_add_u32 v2, src_lds_direct, v0"
        )
    };
    check(&code(2), &[(70003, "70000 70001")]);
    check(&code(0), &[(2, "255 256")]);
    check(&code(5), &[(65538, "4294967295 0")]);
    is_partial(&code(3), "v2, src_lds_direct");
}

#[test]
fn a_layout_that_is_not_known_stays_a_gap() {
    let gap = "whose layout is not known";
    is_partial(&format!("{BUFFER}; s_mov_b32 s11, s12; {LOAD}"), gap);
    is_partial(&format!("{BUFFER}; s_lshl_b32 s12, s12, 16; s_add_u32 s9, s9, s12; {LOAD}"), gap);
    is_partial(&format!("{BUFFER}; s_add_u32 s9, s9, 0x80000000; {LOAD}"), gap);
    is_partial(&format!("s_load_dwordx4 s[8:11], s[6:7], 0; s_waitcnt lgkmcnt(0); {LOAD}"), gap);
}

#[test]
fn the_argument_pointer_is_cut_in_a_loop() {
    let code = "v_mov_b32 v2, 0; .Lagain: s_and_b32 s3, s3, 0xffff; s_load_dword s13, s[2:3], 16; \
        s_waitcnt lgkmcnt(0); v_add_u32 v2, s13, v2; s_sub_u32 s12, s12, 1; s_cmp_lg_u32 s12, 0; \
        s_cbranch_scc1 .Lagain";
    assert!(!check(code, &[(5, "25 25")]).contains("48 bits"));
}

#[test]
fn lanes_are_crossed_after_all_are_switched_on() {
    let narrow = "v_mov_b32 v3, v0; v_cmpx_gt_u32 vcc, s12, v0; v_mov_b32 v3, 7";
    let cross = "s_mov_b64 exec, -1; s_nop 4; v_mov_b32_dpp v2, v3 quad_perm:[3,2,1,0]";
    let source = check(&format!("{narrow}; {cross}"), &[(1, "3 2 1 7")]);
    assert!(source.contains("// Requires work-groups that fill all their waves"));
    let skipped = format!(
        "v_mov_b32 v2, 1; {narrow}; s_cbranch_execz .Lpast; {cross}; .Lpast: s_mov_b64 exec, -1"
    );
    check(&skipped, &[(0, "1 1 1 1"), (2, "3 2 7 7")]);
    // In a smaller group, the binary would fetch from a lane that has no work-item.
    let (workshop, far) = (Workshop::new(), cross.replace("quad_perm:[3,2,1,0]", "wave_ror:1"));
    let file = listing(
        &workshop,
        &format!("s_mov_b64 exec, -1; v_mov_b32 v3, s12; v_mov_b32 v2, 0; {far}"),
    );
    assert!(unkern(&["verify", &file]).success().starts_with("same "));
}

#[test]
fn a_state_machine_keeps_its_state_as_an_address() {
    // Three states take turns `n` times: they add 1, double, and add 10.
    let code = "v_mov_b32 v2, v0; s_getpc_b64 s[20:21]; .Lbase: s_mov_b32 s14, .Lone-.Lbase; \
        .Lnext: s_cmp_eq_u32 s12, 0; s_cselect_b32 s14, .Lend-.Lbase, s14; s_sub_u32 s12, s12, 1; \
        s_add_u32 s22, s20, s14; s_addc_u32 s23, s21, 0; s_setpc_b64 s[22:23]; \
        .Lone: v_add_u32 v2, 1, v2; s_mov_b32 s14, .Ltwo-.Lbase; s_branch .Lnext; \
        .Ltwo: v_add_u32 v2, v2, v2; s_mov_b32 s14, .Lten-.Lbase; s_branch .Lnext; \
        .Lten: v_add_u32 v2, 10, v2; s_mov_b32 s14, .Lone-.Lbase; s_branch .Lnext; .Lend:";
    check(code, &[(0, "0 1"), (2, "2 4"), (5, "26 30")]);
}

#[test]
fn a_subroutine_is_chosen_once_and_called_twice() {
    let code = "v_mov_b32 v2, v0; s_getpc_b64 s[20:21]; .Lbase: s_mov_b32 s14, .Lsquare-.Lbase; \
        s_cmp_eq_u32 s12, 0; s_cbranch_scc1 .Lchosen; s_mov_b32 s14, .Ltriple-.Lbase; \
        .Lchosen: s_add_u32 s20, s20, s14; s_addc_u32 s21, s21, 0; \
        s_swappc_b64 s[22:23], s[20:21]; v_add_u32 v2, 1, v2; s_swappc_b64 s[22:23], s[20:21]; s_branch .Lend; \
        .Lsquare: v_mul_lo_u32 v2, v2, v2; s_setpc_b64 s[22:23]; \
        .Ltriple: v_mul_lo_u32 v2, v2, 3; s_setpc_b64 s[22:23]; .Lend:";
    check(code, &[(0, "1 4 25"), (1, "3 12 21")]);
    is_partial(&code.replace(".Ltriple-.Lbase", "s12"), "s_swappc_b64");
}

#[test]
fn a_subroutine_returns_by_a_distance_that_its_caller_chose() {
    // With the other caller's distance, either address would leave the kernel.
    let code = "v_mov_b32 v2, v0; s_branch .Lfirst; \
        .Ldouble: v_add_u32 v2, v2, v2; s_add_u32 s22, s20, s14; s_addc_u32 s23, s21, 0; s_setpc_b64 s[22:23]; \
        .Lfirst: s_getpc_b64 s[20:21]; .La: s_mov_b32 s14, .Lsecond-.La; s_branch .Ldouble; .fill 64, 4, 0xbf800000; \
        .Lsecond: v_add_u32 v2, s12, v2; s_getpc_b64 s[20:21]; .Lb: s_mov_b32 s14, .Lend-.Lb; s_branch .Ldouble; .Lend:";
    check(code, &[(0, "0 4 8"), (3, "6 10 14")]);
}

#[test]
fn a_subroutine_returns_to_the_branch_that_called_it() {
    // The sum that makes the address leaves no carry, so the branch is not taken again.
    let call =
        "s_getpc_b64 s[20:21]; s_sub_u32 s12, s12, 1; s_cbranch_scc1 .Ldouble; v_add_u32 v2, 1, v2";
    let code = format!(
        "v_mov_b32 v2, v0; {call}; {call}; s_branch .Lend; \
        .Ldouble: v_add_u32 v2, v2, v2; s_add_u32 s20, s20, 4; s_addc_u32 s21, s21, 0; s_setpc_b64 s[20:21]; .Lend:"
    );
    check(&code, &[(0, "2 4 6"), (1, "3 5 7"), (2, "2 3 4")]);
}

#[test]
fn one_lane_of_an_indexed_register_is_written_while_it_is_idle() {
    let code = "v_mov_b32 v2, 1; v_mov_b32 v3, 20; s_and_b32 s12, s12, 1; s_mov_b64 exec, 1; \
        s_set_gpr_idx_on s12, gpr_idx(DST); v_writelane_b32 v2, 5, 2; s_set_gpr_idx_off; \
        s_mov_b64 exec, -1; v_add_u32 v2, v2, v3";
    check(code, &[(0, "21 21 25 21"), (1, "21 21 6 21")]);
}

#[test]
fn macros_and_included_files_go_through_clang() {
    let workshop = Workshop::new();
    workshop.write("steps.inc", ".include \"one.inc\"\r\n.macro step by\r\n.if \\by > ONE\r\nv_add_u32 v2, \\by, v2\r\n.endif\r\n.endm\r\n");
    workshop.write("one.inc", "ONE = 1\n");
    let run = |code: &str| {
        let launch = ["--global", "2", "--arg", "[2] fill 9", "--arg", "null", "--arg", "0"];
        unkern(&[&["run", &listing(&workshop, code)][..], &launch].concat())
    };
    let code = ".include \"steps.inc\"; v_mov_b32 v2, v0; .rept 3; step 10; step 1; .endr";
    assert_eq!(run(code).success(), "out[0]: 30 31\n");
    run(".include \"steps.inc\"; s_nop 0; step").fails(1, "k.s: line 15: ");
    // MIOpen's listings leave out their target, and reserve no mask for XNACK.
    let text =
        FRAME.replace("CODE", ".rept 1\nv_mov_b32 v2, 7\n.endr").replace(".amdgcn_target", ";");
    let text =
        text.replace(".end_amdhsa_kernel", ".amdhsa_reserve_xnack_mask 0\n.end_amdhsa_kernel");
    let source = unkern(&["decompile", "--arch=gfx906", &workshop.write("open.s", text)]);
    assert!(source.success().contains("] = 7;"));
    // Neither a name nor a link leads out of the listing's folder.
    let elsewhere = Workshop::new();
    let outside = elsewhere.write("far.inc", "v_mov_b32 v2, 1\n");
    run(&format!(".include \"{outside}\"")).fails(1, "line 13: ");
    run(&format!(".rept 1; .incbin \"{outside}\"; .endr")).fails(1, "incbin");
    #[cfg(unix)]
    std::os::unix::fs::symlink(&outside, workshop.path("near.inc")).unwrap();
    run(".include \"near.inc\"").fails(1, "near.inc");
}

#[test]
fn arguments_that_the_metadata_leaves_out_are_parameters_or_gaps() {
    let workshop = Workshop::new();
    let text = FRAME.replace("CODE", "v_mov_b32 v2, s12\nv_add_u32 v2, s6, v2");
    let without =
        |name| text.lines().filter(|it| !it.contains(name)).collect::<Vec<_>>().join("\n");
    let run = |text: &str, arguments: &[&str]| {
        let file = workshop.write("k.s", text);
        let with = |command| {
            let all = [&[command, &*file, "--global", "2"][..], arguments].concat();
            unkern(&all)
        };
        (with("run"), with("verify"), unkern(&["decompile", &file]))
    };
    let (ran, verdict, source) =
        run(&without(".name: in,"), &["--arg=[2] fill 9", "--arg=30", "--arg=4"]);
    assert!(ran.success().ends_with(": 34 34\n") && verdict.success().starts_with("same "));
    assert!(source.success().contains("ulong bytes_at_8, uint n)"));

    let short = without(".name: n,").replace("segment_size: 20", "segment_size: 16");
    let (ran, _, source) = run(&short, &["--arg=[2] fill 9", "--arg=null"]);
    assert!(ran.status == 3 && source.status == 3 && source.stdout.contains("past the arguments"));

    let bare = text.split(".amdgpu_metadata").next().unwrap();
    let bare = bare.replace(".end_amdhsa_kernel", ".amdhsa_kernarg_size 20\n.end_amdhsa_kernel");
    let fields = "{ type = 'uint', count = 2, fill = 'fill 9' }, { type = 'ulong', value = 30 }, { type = 'uint', value = 4 }";
    let launch = workshop
        .write("k.toml", format!("version = 1\nglobal = [2]\n[[arg]]\nfields = [{fields}]\n"));
    let (ran, verdict, source) = run(&bare, &["--launch", &launch]);
    assert!(ran.success().ends_with(": 34 34\n") && verdict.success().starts_with("same "));
    source.success();
}
