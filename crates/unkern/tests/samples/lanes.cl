// Kernels that cross lanes. WAVE is the wave size. Each work-item reads one word and writes one.
#define KERNEL(name, body) \
    __kernel void name(__global const int *in, __global int *out) \
    { \
        int x = in[get_global_id(0)], lane = get_local_id(0) % WAVE, result = 0; \
        body \
        out[get_global_id(0)] = result; \
    }
#define DPP(old, value, control, rows) __builtin_amdgcn_update_dpp(old, value, control, rows, 15, false)
#define SHUFFLE(value, from) __builtin_amdgcn_ds_bpermute((from) * 4, value)
#if WAVE == 64
#define BALLOT(condition) __builtin_amdgcn_ballot_w64(condition)
#else
#define BALLOT(condition) (ulong)__builtin_amdgcn_ballot_w32(condition)
#endif

static int scan_row(int x)
{
    x += DPP(0, x, 0x111, 15);
    x += DPP(0, x, 0x112, 15);
    x += DPP(0, x, 0x114, 15);
    return x + DPP(0, x, 0x118, 15);
}

static int scan_wave(int x, int lane)
{
    x = scan_row(x);
#ifdef __GFX9__
    x += DPP(0, x, 0x142, 10);
    return x + DPP(0, x, 0x143, 12);
#else
    int below = __builtin_amdgcn_permlanex16(x, x, ~0u, ~0u, false, false);
    x += lane & 16 ? below : 0;
    return WAVE == 64 && lane >= 32 ? x + __builtin_amdgcn_readlane(x, 31) : x;
#endif
}

KERNEL(row_scan, result = scan_row(x);)
KERNEL(wave_scan, result = scan_wave(x, lane);)
KERNEL(wave_sum, result = __builtin_amdgcn_readlane(scan_wave(x, lane), WAVE - 1);)
KERNEL(row_max,
    x = max(x, DPP(x, x, 0xb1, 15));
    x = max(x, DPP(x, x, 0x4e, 15));
    x = max(x, DPP(x, x, 0x141, 15));
    result = max(x, DPP(x, x, 0x140, 15));)
KERNEL(row_rotate, result = DPP(0, x, 0x123, 15);)
KERNEL(idle_neighbour, result = -1; if (x & 1) result = DPP(7, x, 0x101, 15);)
KERNEL(butterfly, for (int step = 1; step < 32; step *= 2) x ^= SHUFFLE(x, lane ^ step); result = x;)
KERNEL(gather, result = SHUFFLE(x, (lane & 32) | (x & 31));)
KERNEL(scatter, result = __builtin_amdgcn_ds_permute(4 * ((lane & 32) | ((lane + 5) & 31)), x);)
KERNEL(swizzle, result = __builtin_amdgcn_ds_swizzle(x, 0x181f);)
KERNEL(count_votes, result = popcount(BALLOT(x > 500));)
KERNEL(rank,
    ulong votes = BALLOT(x & 2);
    result = __builtin_amdgcn_mbcnt_hi(votes >> 32, __builtin_amdgcn_mbcnt_lo(votes, 0));)
KERNEL(first_active, if (x % 3 == 0) result = __builtin_amdgcn_readfirstlane(x);)
KERNEL(survivors, for (int round = 0; round < (x & 7); round++) result += popcount(BALLOT(true));)
