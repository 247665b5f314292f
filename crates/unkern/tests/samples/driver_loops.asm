/* Written for these tests, in the manner of AMD's OpenCL compiler for gfx8. */
.amdcl2
.gpu Iceland
.64bit
.arch_minor 0
.arch_stepping 4
.driver_version 200406
.kernel two_breaks
    .config
        .dims x
        .cws 64, 1, 1
        .pgmrsrc2 0x0000008c
        .useargs
        .sgprsnum 32
        .vgprsnum 24
        .floatmode 0xc0
        .dx10clamp
        .ieeemode
        .setupargs
        .arg data, "uint*", uint*, global, 
        .arg n, "uint", uint
    .text
        s_load_dwordx2 s[0:1], s[4:5], 0x0
        s_waitcnt lgkmcnt(0)
        s_lshl_b32 s1, s6, 6
        s_add_u32 s0, s1, s0
        v_add_u32 v0, vcc, s0, v0
        s_load_dwordx8 s[8:15], s[4:5], 0x30
        v_mov_b32 v1, 0
        v_lshlrev_b64 v[20:21], 2, v[0:1]
        s_waitcnt lgkmcnt(0)
        v_add_u32 v20, vcc, s8, v20
        v_mov_b32 v22, s9
        v_addc_u32 v21, vcc, v22, v21, vcc
        flat_load_dword v2, v[20:21]
        v_and_b32 v2, 15, v2
        v_mov_b32 v3, 0
        v_mov_b32 v4, 1
        s_mov_b64 s[0:1], exec
        s_mov_b64 s[2:3], exec
.L10_6:
        v_cmp_ge_u32 vcc, v3, v2
        s_and_saveexec_b64 s[4:5], vcc
        s_andn2_b64 s[2:3], s[2:3], exec
        s_cbranch_scc0 .L20_6
        s_and_b64 exec, s[4:5], s[2:3]
        v_cmp_eq_u32 vcc, s10, v3
        s_and_saveexec_b64 s[4:5], vcc
        v_add_u32 v4, vcc, 7, v4
        s_cbranch_execz .L15_6
        s_andn2_b64 s[2:3], s[2:3], exec
        s_cbranch_scc0 .L20_6
.L15_6:
        s_andn2_b64 exec, s[4:5], exec
        s_and_b64 exec, exec, s[2:3]
        v_mul_lo_u32 v4, v4, 3
        s_and_b64 exec, s[4:5], s[2:3]
        v_add_u32 v3, vcc, 1, v3
        s_branch .L10_6
.L20_6:
        s_mov_b64 exec, s[0:1]
        flat_store_dword v[20:21], v4
        s_endpgm
.kernel scalar_counter
    .config
        .dims x
        .cws 64, 1, 1
        .pgmrsrc2 0x0000008c
        .useargs
        .sgprsnum 32
        .vgprsnum 24
        .floatmode 0xc0
        .dx10clamp
        .ieeemode
        .setupargs
        .arg data, "uint*", uint*, global, 
        .arg n, "uint", uint
    .text
        s_load_dwordx2 s[0:1], s[4:5], 0x0
        s_waitcnt lgkmcnt(0)
        s_lshl_b32 s1, s6, 6
        s_add_u32 s0, s1, s0
        v_add_u32 v0, vcc, s0, v0
        s_load_dwordx8 s[8:15], s[4:5], 0x30
        v_mov_b32 v1, 0
        v_lshlrev_b64 v[20:21], 2, v[0:1]
        s_waitcnt lgkmcnt(0)
        v_add_u32 v20, vcc, s8, v20
        v_mov_b32 v22, s9
        v_addc_u32 v21, vcc, v22, v21, vcc
        s_mov_b32 s0, 0
        v_mov_b32 v4, v0
        s_mov_b64 s[2:3], exec
        s_mov_b64 s[16:17], exec
.L10_7:
        s_cmp_ge_u32 s0, s10
        s_cbranch_scc1 .L20_7
        v_cmp_lt_u32 vcc, 900, v4
        s_and_saveexec_b64 s[4:5], vcc
        s_andn2_b64 s[16:17], s[16:17], exec
        s_cbranch_scc0 .L20_7
        s_and_b64 exec, s[4:5], s[16:17]
        v_mad_u32_u24 v4, v4, 3, s0
        s_add_u32 s0, s0, 1
        s_branch .L10_7
.L20_7:
        s_mov_b64 exec, s[2:3]
        flat_store_dword v[20:21], v4
        s_endpgm
.kernel nested
    .config
        .dims x
        .cws 64, 1, 1
        .pgmrsrc2 0x0000008c
        .useargs
        .sgprsnum 32
        .vgprsnum 24
        .floatmode 0xc0
        .dx10clamp
        .ieeemode
        .setupargs
        .arg data, "uint*", uint*, global, 
        .arg n, "uint", uint
    .text
        s_load_dwordx2 s[0:1], s[4:5], 0x0
        s_waitcnt lgkmcnt(0)
        s_lshl_b32 s1, s6, 6
        s_add_u32 s0, s1, s0
        v_add_u32 v0, vcc, s0, v0
        s_load_dwordx8 s[8:15], s[4:5], 0x30
        v_mov_b32 v1, 0
        v_lshlrev_b64 v[20:21], 2, v[0:1]
        s_waitcnt lgkmcnt(0)
        v_add_u32 v20, vcc, s8, v20
        v_mov_b32 v22, s9
        v_addc_u32 v21, vcc, v22, v21, vcc
        flat_load_dword v2, v[20:21]
        v_and_b32 v2, 15, v2
        v_mov_b32 v3, 0
        v_mov_b32 v4, 1
        s_mov_b64 s[0:1], exec
        s_mov_b64 s[2:3], exec
.La:
        v_cmp_ge_u32 vcc, v3, v2
        s_and_saveexec_b64 s[4:5], vcc
        s_andn2_b64 s[2:3], s[2:3], exec
        s_cbranch_scc0 .Lb
        s_mov_b64 exec, s[2:3]
        v_add_u32 v3, vcc, 1, v3
        s_mov_b64 s[16:17], exec
        v_and_b32 v5, 3, v4
        v_cmp_eq_u32 vcc, 2, v5
        s_and_saveexec_b64 s[4:5], vcc
        s_andn2_b64 s[16:17], s[16:17], exec
        s_cbranch_scc0 .Lc
        s_and_b64 exec, s[4:5], s[16:17]
        s_mov_b32 s20, 0
        s_mov_b64 s[18:19], exec
.Ld:
        v_cmp_ge_u32 vcc, s20, v3
        s_and_saveexec_b64 s[4:5], vcc
        s_andn2_b64 s[18:19], s[18:19], exec
        s_cbranch_scc0 .Lc
        s_and_b64 exec, s[4:5], s[18:19]
        v_mad_u32_u24 v4, v4, 3, s20
        s_add_u32 s20, s20, 1
        s_branch .Ld
.Lc:
        s_mov_b64 exec, s[2:3]
        v_xor_b32 v4, v3, v4
        s_branch .La
.Lb:
        s_mov_b64 exec, s[0:1]
        flat_store_dword v[20:21], v4
        s_endpgm
.kernel break_by_comparison
    .config
        .dims x
        .cws 64, 1, 1
        .pgmrsrc2 0x0000008c
        .useargs
        .sgprsnum 32
        .vgprsnum 24
        .floatmode 0xc0
        .dx10clamp
        .ieeemode
        .setupargs
        .arg data, "uint*", uint*, global, 
        .arg n, "uint", uint
    .text
        s_load_dwordx2 s[0:1], s[4:5], 0x0
        s_waitcnt lgkmcnt(0)
        s_lshl_b32 s1, s6, 6
        s_add_u32 s0, s1, s0
        v_add_u32 v0, vcc, s0, v0
        s_load_dwordx8 s[8:15], s[4:5], 0x30
        v_mov_b32 v1, 0
        v_lshlrev_b64 v[20:21], 2, v[0:1]
        s_waitcnt lgkmcnt(0)
        v_add_u32 v20, vcc, s8, v20
        v_mov_b32 v22, s9
        v_addc_u32 v21, vcc, v22, v21, vcc
        flat_load_dword v2, v[20:21]
        v_and_b32 v2, 15, v2
        s_mov_b32 s20, 0
        v_mov_b32 v4, 1
        s_mov_b64 s[0:1], exec
        s_mov_b64 s[2:3], exec
.Le:
        v_cmp_ge_u32 vcc, s20, v2
        s_andn2_b64 s[2:3], s[2:3], vcc
        s_cbranch_scc0 .Lf
        s_and_b64 exec, exec, s[2:3]
        v_mad_u32_u24 v4, v4, 3, s20
        s_add_u32 s20, s20, 1
        s_branch .Le
.Lf:
        s_mov_b64 exec, s[0:1]
        flat_store_dword v[20:21], v4
        s_endpgm
.kernel axes
    .config
        .dims xy
        .cws 2, 16, 2
        .pgmrsrc2 0x0000098c
        .useargs
        .sgprsnum 32
        .vgprsnum 24
        .floatmode 0xc0
        .dx10clamp
        .ieeemode
        .setupargs
        .arg data, "uint*", uint*, global, 
    .text
        s_load_dwordx4 s[0:3], s[4:5], 0x0
        s_load_dwordx2 s[12:13], s[4:5], 0x30
        s_lshl_b32 s6, s6, 1
        s_lshl_b32 s7, s7, 4
        s_add_u32 s6, s6, s0
        s_add_u32 s7, s7, s2
        v_add_u32 v4, vcc, s6, v0
        v_add_u32 v6, vcc, s7, v1
        v_mov_b32 v5, 0
        v_mov_b32 v7, 0
        v_mov_b32 v9, s13
        v_lshlrev_b64 v[4:5], 2, v[4:5]
        v_add_u32 v4, vcc, s12, v4
        v_addc_u32 v5, vcc, v9, v5, vcc
        flat_store_dword v[4:5], v0
        v_lshlrev_b64 v[6:7], 2, v[6:7]
        v_add_u32 v6, vcc, s12, v6
        v_addc_u32 v7, vcc, v9, v7, vcc
        flat_store_dword v[6:7], v1
        s_endpgm
