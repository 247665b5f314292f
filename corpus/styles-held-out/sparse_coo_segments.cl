// COO matrix times vector: a segmented scan, and an atomic sum for each segment's end.
// launch: global 256; local 64 | 32
// arg rows: [256] sorted 0 39
// arg cols: [256] range 0 49
// arg vals: [256] grid -4 4 0.25
// arg x: [50] grid -2 2 0.5
// arg y: [40] fill 0
// arg s_row, s_val: [64]
// arg nnz: 256 | 231
static inline void atomic_add_float(volatile __global float *addr, float v)
{
    union { unsigned int u; float f; } seen, want;
    unsigned int current = 0;
    do {
        seen.u = current;
        want.f = seen.f + v;
        current = atomic_cmpxchg((volatile __global unsigned int *)addr, seen.u, want.u);
    } while (current != seen.u);
}

__kernel void coo_spmv(const int nnz, __global const int *rows, __global const int *cols,
                       __global const float *vals, __global const float *x, __global float *y,
                       __local int *s_row, __local float *s_val)
{
    const int tid = get_local_id(0), last = get_local_size(0) - 1;
    const int k = get_global_id(0);
    const int row = k < nnz ? rows[k] : -1;

    s_row[tid] = row;
    s_val[tid] = k < nnz ? vals[k] * x[cols[k]] : 0.0f;
    barrier(CLK_LOCAL_MEM_FENCE);

    for (int reach = 1; reach <= last; reach <<= 1) {
        float left = (tid >= reach && s_row[tid - reach] == row) ? s_val[tid - reach] : 0.0f;
        barrier(CLK_LOCAL_MEM_FENCE);
        s_val[tid] += left;
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    if (row >= 0 && (tid == last || s_row[tid + 1] != row))
        atomic_add_float(&y[row], s_val[tid]);
}
