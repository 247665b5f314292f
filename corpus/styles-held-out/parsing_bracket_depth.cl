// Nesting depth at each character of JSON text, by a scan in each work-group.
// launch: global 128; local 64
// arg json: [128] range 91 93 | [128] range 88 126 | [128] range 122 125
// arg depth: [128]
// arg summary: [2]
#define GROUP 64

static inline int4 nesting(uchar4 text)
{
    int4 c = convert_int4(text) | 0x20;
    return (c == '}') - (c == '{');
}

__kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void bracket_depth(__global const uchar4 *json, __global short4 *depth, __global int2 *summary)
{
    __local int sums[2][GROUP];
    __local int lowest;
    const uint t = get_local_id(0);

    int4 d = nesting(json[get_global_id(0)]);
    d.s1 += d.s0;
    d.s23 += (int2)(d.s1, d.s1 + d.s2);
    if (!t) lowest = 0;

    int side = 0;
    sums[side][t] = d.s3;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint step = 1; step < GROUP; step *= 2) {
        sums[side ^ 1][t] = sums[side][t] + (t >= step ? sums[side][t - step] : 0);
        side ^= 1;
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (t) d += sums[side][t - 1];
    depth[get_global_id(0)] = convert_short4(d);

    int2 m = min(d.lo, d.hi);
    atomic_min(&lowest, min(m.x, m.y));
    barrier(CLK_LOCAL_MEM_FENCE);
    if (t == GROUP - 1) summary[get_group_id(0)] = (int2)(d.s3, lowest);
}
