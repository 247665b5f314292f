// Mean and variance of each row, merged pairwise in local memory.
// launch: global 192; local 32 | 64
// arg data: [900] range -3 7
// arg moments: [6]
// arg scratch: [192] as float
// arg cols: 150 | 41 | 19
// arg unbiased: 1 | 0
typedef struct Moments {
    float mean, m2;
    int n;
} Moments;

static inline Moments merge(Moments a, Moments b)
{
    if (b.n == 0)
        return a;
    Moments r;
    r.n = a.n + b.n;
    const float delta = b.mean - a.mean;
    const float share = (float)b.n / (float)r.n;
    r.mean = fma(delta, share, a.mean);
    r.m2 = a.m2 + b.m2 + delta * delta * a.n * share;
    return r;
}

__kernel void row_moments(const __global float* data, __global float2* moments, __local Moments* scratch,
                          uint cols, int unbiased)
{
    const uint lid = get_local_id(0);
    data += get_group_id(0) * cols;

    Moments acc = {0.0f, 0.0f, 0};
    for (uint c = lid; c < cols; c += get_local_size(0)) {
        const Moments one = {data[c], 0.0f, 1};
        acc = merge(acc, one);
    }
    scratch[lid] = acc;

    for (uint offset = get_local_size(0) / 2; offset > 0; offset >>= 1) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (lid < offset)
            scratch[lid] = merge(scratch[lid], scratch[lid + offset]);
    }
    if (lid == 0)
        moments[get_group_id(0)] = (float2)(scratch[0].mean, scratch[0].m2 / (cols - (unbiased ? 1 : 0)));
}
