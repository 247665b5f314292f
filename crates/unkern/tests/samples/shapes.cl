// Each kernel's comments say what its decompiled source has and lacks.

// has: for (int i = 0; i < n; i++)
// lacks: if (
__kernel void counted(__global const float *x, __global float *y, int n)
{
    float sum = 0;
    for (int k = 0; k < n; k++)
        sum += x[k];
    y[get_global_id(0)] = sum;
}

// The body runs even if n is zero.
// has: do {
__kernel void tested_last(__global uint *x, uint n)
{
    uint value = x[get_global_id(0)], k = 0;
    do
        value = value * value + k;
    while (++k < (n & 15));
    x[get_global_id(0)] = value;
}

// has: switch (
// has: case 7:
// lacks: goto
__kernel void cases(__global const int *op, __global uint *x, __global const uint *y)
{
    size_t i = get_global_id(0);
    switch (op[i]) {
    case 1: x[i] += y[i]; break;
    case 2: x[i] *= y[i + 1]; break;
    case 7: x[i] ^= y[i + 2] >> 3; break;
    default: x[i] = 5;
    }
}

// has: (float4)(
__kernel void whole_vector(__global float4 *out, __global const float *x)
{
    size_t i = get_global_id(0);
    out[i] = (float4)(x[i], x[i] + 1, 2, x[i] * 3);
}

// lacks: (float4)(
__kernel void part_of_vector(__global float4 *out, __global const float *x)
{
    __global float *parts = (__global float *)(out + get_global_id(0));
    parts[0] = parts[1] = parts[3] = x[0];
}

// has: /= d
// has: 1000000007;
// lacks: mul_hi
__kernel void divisions(__global int *x, __global ulong *y, int d)
{
    x[get_global_id(0)] /= d;
    y[get_global_id(0)] %= 1000000007;
}

// has: exp(
// has: log(
// has: sqrt(
// lacks: ldexp
__kernel void functions(__global float *x)
{
    float value = x[get_global_id(0)];
    x[get_global_id(0)] = exp(value) + log(value) * sqrt(value);
}

// has: atomic_inc(
// has: atomic_add(
// lacks: amdgcn
__kernel void combined_atomics(__global uint *totals, __global const uint *x, __global uint *slots)
{
    slots[atomic_inc(totals) & 63] = 1;
    atomic_add(totals + 1, x[get_global_id(0)]);
}

// One lane counts its wave, which no work-item alone would do.
// has: mbcnt
__kernel void counts_waves(__global uint *total)
{
#if WAVE == 64
    ulong lanes = __builtin_amdgcn_ballot_w64(true);
    uint rank = __builtin_amdgcn_mbcnt_hi(lanes >> 32, __builtin_amdgcn_mbcnt_lo(lanes, 0));
#else
    uint rank = __builtin_amdgcn_mbcnt_lo(__builtin_amdgcn_ballot_w32(true), 0);
#endif
    if (rank == 0)
        atomic_add(total, 3);
}

// A true vote, which looks like a branch on a uniform condition.
// has: ballot
__kernel void vote(__global int *x)
{
    size_t i = get_global_id(0);
#if WAVE == 64
    if (__builtin_amdgcn_ballot_w64(x[i] == 3))
#else
    if (__builtin_amdgcn_ballot_w32(x[i] == 3))
#endif
        x[i] = -1;
}

// The group fits one wave, so the binary has no barrier.
// has: barrier(
__kernel __attribute__((reqd_work_group_size(32, 1, 1)))
void one_wave(__global uint *x)
{
    __local uint tile[32];
    tile[get_local_id(0)] = x[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    x[get_global_id(0)] = tile[31 - get_local_id(0)];
}

// lacks: barrier(
__kernel __attribute__((reqd_work_group_size(32, 1, 1)))
void one_wave_alone(__global uint *x, __global const uint *y)
{
    x[get_global_id(0)] += y[get_global_id(0)];
}

// has: = fma(x[
// has: < 8; i++)
__kernel void unrolled_sum(__global const float *x, __global const float *y, __global float *out)
{
    size_t i = get_global_id(0);
    float sum = out[i];
#pragma unroll
    for (int k = 0; k < 8; k++)
        sum = fma(x[i + k], y[i + 3 * k], sum);
    out[i] = sum;
}

// The last step breaks the pattern.
// lacks: for (
__kernel void uneven_sum(__global const float *x, __global float *out)
{
    size_t i = get_global_id(0);
    out[i] = out[i] + x[i] + x[i + 2] + x[i + 4] + x[i + 6] + x[i + 8] + x[i + 11];
}

// has: < 6; i++)
__kernel void unrolled_stores(__global const uint *x, __global uint *out)
{
    size_t i = get_global_id(0);
#pragma unroll
    for (int k = 0; k < 6; k++)
        out[i * 6 + k] = x[i + 2 * k] ^ 77;
}

// has: < n; i++)
// lacks: & 3
__kernel void with_remainder(__global const uint *x, __global uint *out, int n)
{
    uint hash = get_global_id(0);
#pragma unroll 4
    for (int k = 0; k < n; k++)
        hash = hash * 31 + x[k];
    out[get_global_id(0)] = hash;
}

// The two loops share the turns, but do not do the same.
// has: & 3
__kernel void other_remainder(__global const uint *x, __global uint *out, int n)
{
    uint hash = get_global_id(0);
    if (n < 1)
        return;
#pragma nounroll
    for (int k = 0; k != (n & ~3); k += 4)
        hash = (((hash * 31 + x[k]) * 31 + x[k + 1]) * 31 + x[k + 3]) * 31 + x[k + 2];
#pragma nounroll
    for (int k = 0; k < (n & 3); k++)
        hash = hash * 31 + x[(n & ~3) + k];
    out[get_global_id(0)] = hash;
}

// has: __local float shared
// has: __local uchar shared
// lacks: loose_
__kernel __attribute__((reqd_work_group_size(128, 1, 1))) void two_arrays(__global float *x)
{
    __local float reals[128];
    __local uchar bytes[128];
    size_t lid = get_local_id(0);
    reals[lid] = x[get_global_id(0)];
    bytes[lid] = lid * 3;
    barrier(CLK_LOCAL_MEM_FENCE);
    x[get_global_id(0)] = reals[127 - lid] + bytes[lid ^ 5];
}

// A counter's bound keeps each load within its array.
// has: shared2[128]
__kernel __attribute__((reqd_work_group_size(128, 1, 1))) void counted_arrays(__global float *x)
{
    __local float first[128], second[128];
    size_t lid = get_local_id(0);
    float sum = x[get_global_id(0)];
    first[lid] = sum;
    second[lid] = lid;
    barrier(CLK_LOCAL_MEM_FENCE);
#pragma nounroll
    for (uint k = 0; k < 128; k++)
        sum = fma(first[k], (float)k, sum) * second[k];
    x[get_global_id(0)] = sum;
}

// has: sin(
// has: cos(
// has: pow(
// has: exp(-
// lacks: rint(
__kernel void library(__global float4 *out, __global const float2 *in)
{
    float2 x = in[get_global_id(0)];
    out[get_global_id(0)] = (float4)(sin(x.x) + 1, cos(x.x), pow(x.x, x.y), 1 / (1 + exp(-x.y)));
}

// has: mul_hi(
// lacks: >> 32
__kernel void wide(__global long *a, __global long *b)
{
    size_t i = get_global_id(0);
    long x = a[i], y = b[i];
    a[i] = mul_hi(x, y);
    b[i] = x % (y | 1);
}

// One load can reach both halves.
// has: shared[256]
__kernel __attribute__((reqd_work_group_size(128, 1, 1))) void one_array(__global float *x)
{
    __local float reals[256];
    size_t lid = get_local_id(0);
    reals[lid] = x[get_global_id(0)];
    reals[lid + 128] = lid;
    barrier(CLK_LOCAL_MEM_FENCE);
    x[get_global_id(0)] = reals[lid + 64];
}

// has: .wzyx
// has: vload4(
// has: vstore4(
__kernel void lanewise(__global float4 *v, __global const float4 *w, __global float *x, float scale)
{
    size_t i = get_global_id(0);
    v[i] = v[i] * w[i].wzyx;
    vstore4(vload4(i, x) * scale, i, x);
}

// has: .w +
__kernel void odd_lane(__global float4 *v, __global const float4 *w)
{
    size_t i = get_global_id(0);
    v[i] = (float4)(v[i].xyz * w[i].xyz, v[i].w + w[i].w);
}

// has: % 1000
__kernel void fixed_upper_half(__global const uint *x, __global ulong *out)
{
    size_t i = get_global_id(0);
    out[i] = (x[i] ^ 0x4000000000000000ul) % 1000;
}

// has: < 64; i++)
// lacks: + 1
__kernel void without_remainder(__global const float *x, __global const float *w, __global float *out)
{
    size_t i = get_global_id(0);
    float sum = 0;
#pragma unroll 4
    for (int k = 0; k < 64; k++)
        sum = fma(x[i + k], w[k], sum);
    out[i] = sum;
}

// has: < 8; i++)
// lacks: + 1
__kernel void stores_without_remainder(__global const uint *x, __global uint *out)
{
#pragma unroll 2
    for (int k = 0; k < 8; k++)
        out[get_global_id(0) * 8 + k] = x[k] ^ 77;
}

// The next turn does not follow evenly.
// has: < 64; i += 4)
// has: x[i + 1
__kernel void with_gaps(__global const float *x, __global float *out)
{
    float sum = 0;
#pragma nounroll
    for (int k = 0; k < 64; k += 4)
        sum = sum + x[k] + x[k + 1];
    out[get_global_id(0)] = sum;
}

// has: = a[gid] - b[gid];
__kernel void small_vectors(__global const uchar4 *a, __global const uchar4 *b, __global uchar4 *out)
{
    size_t i = get_global_id(0);
    out[i] = a[i] - b[i];
}

// has: short2 a_item = a[gid];
// lacks: >> 16
__kernel void small_elements(__global const short2 *a, __global int *out)
{
    short2 pair = a[get_global_id(0)];
    out[get_global_id(0)] = pair.x * pair.x - pair.y;
}

// has: __constant float table
// has: [4] = {-1, 5, -7, 11};
__constant float weights[4] = {0.1f, 0.2f, 0.3f, 0.4f};
__constant int offsets[4] = {-1, 5, -7, 11};
__kernel void two_tables(__global const uint *x, __global float *out)
{
    uint code = x[get_global_id(0)];
    out[get_global_id(0)] = weights[code & 3] * weights[code >> 2 & 3] + offsets[code >> 4 & 3];
}

// An index without bounds leaves the tables as one, and -1 has the bits of a NaN.
// lacks: NAN
__kernel void one_table(__global const uint *x, __global float *out)
{
    uint code = x[get_global_id(0)], at = code % (code % 3 + 1);
    out[get_global_id(0)] = weights[at] * weights[at + 1] + offsets[at];
}

// has: * flushed_recip(
// has: native_exp(
__kernel void estimates(__global float *x, __global const float *y)
{
    size_t i = get_global_id(0);
    x[i] = native_divide(x[i], y[i]) + __builtin_amdgcn_exp2f(y[i + 1] * M_LOG2E_F);
}

// lacks: native_
__kernel void no_estimates(__global float *x)
{
    x[get_global_id(0)] = exp2(x[get_global_id(0)] * M_LOG2E_F);
}

// has: pow(
// lacks: ldexp
__kernel void power_of_doubles(__global double *x, __global const double *y)
{
    x[get_global_id(0)] = pow(x[get_global_id(0)], y[get_global_id(0)]);
}

// has: x[gid] : 0.0f
// has: == 7
// lacks: else
__kernel void guarded_load(__global const float *x, __global float *y, __global int *z, uint n)
{
    uint i = get_global_id(0);
    y[i] = (i < n ? x[i] : 0) * 3;
    z[i] = i > n && z[i + 1] == 7;
}

// lacks: upsample
// lacks: loose_
__kernel void signs_of_doubles(__global const double *x, __global double *y, int n)
{
    double sum = 0;
    for (int i = get_local_id(0); i < (n & 63); i += 2) {
        double size = x[i] < 0 ? -x[i] : x[i];
        sum += size > 0.5;
    }
    y[get_group_id(0) << 10 | get_local_id(0)] = sum;
}

// has: lane_index()
// lacks: >> 32
__kernel void lanes_before(__global uint *x, ulong mask)
{
    uint lane = __builtin_amdgcn_mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, 0));
    x[get_global_id(0)] = popcount(mask >> lane & mask);
}

// has: part[lid + i]
// lacks: mem_fence
__kernel void halved_stride(__global float *x, __local float *part)
{
    uint lid = get_local_id(0);
    part[lid] = x[get_global_id(0)];
    for (uint stride = get_local_size(0) / 2; stride > 0; stride /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (lid < stride)
            part[lid] += part[lid + stride];
    }
    x[get_global_id(0)] = part[lid];
}
