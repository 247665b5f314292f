// Asynchronous copies, atomics, fences, and a dimension that is not constant.
// launch: global 32; local 8
// arg a: [64]
// arg totals: [12] fill 3
// arg out: [64] fill 0
// arg dimension: 0 | 1 | 2
typedef struct { int values[12]; } Row;

__kernel void groups(__global const int2 *a, __global int *totals, __global int2 *out, uint dimension)
{
    __local int2 tile[8];
    __local uint least;
    size_t lid = get_local_id(0), group = get_group_id(0);
    prefetch(a, 64);
    event_t arrived = async_work_group_strided_copy(tile, a + 16 * group, 8, 2, 0);
    if (lid == 0)
        least = UINT_MAX;
    wait_group_events(1, &arrived);
    barrier(CLK_LOCAL_MEM_FENCE);
    int value = tile[7 - lid].x;
    atomic_min(&least, value);
    atomic_add(totals, value); atomic_sub(totals + 1, value); atomic_inc(totals + 2);
    atomic_dec(totals + 3); atomic_min(totals + 4, value); atomic_max(totals + 5, value);
    atomic_and(totals + 6, value); atomic_or(totals + 7, value); atomic_xor(totals + 8, value);
    atomic_xchg((__global float *)totals + 9, 1.5f); atomic_cmpxchg(totals + 10, 3, 4); atom_add(totals + 11, 2);
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    barrier(CLK_LOCAL_MEM_FENCE);
    Row row = ((__global const Row *)a)[lid], zeros = {{0}};
    zeros.values[value & 7] = row.values[value >> 8 & 7];
    ulong sum = 0;
    for (ulong k = 0; k < (value & 255); k++)
        sum += k * k;
    tile[lid] = (int2)(least + zeros.values[lid] + (sum >> 3), get_global_size(dimension) + get_global_id(dimension));
    barrier(CLK_LOCAL_MEM_FENCE);
    arrived = async_work_group_copy(out + 8 * group, tile, 8, 0);
    wait_group_events(1, &arrived);
}
