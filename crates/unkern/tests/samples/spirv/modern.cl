// OpenCL C 2.0: generic pointers, work-group functions and atomics with an order.
// launch: global 8; local 4
// arg a: [] values 3 -1 4 1 -5 9 2 -6
// arg total: [1] fill 0
// arg out: [32] fill 0
static void add(int *to, const int *from) { *to += *from; }

__kernel void modern(__global const int *a, __global atomic_int *total, __global int *out)
{
    __local int tile[4];
    size_t i = get_global_linear_id();
    int own = 100, value = a[i];
    tile[get_local_linear_id()] = value;
    work_group_barrier(CLK_LOCAL_MEM_FENCE);
    add(&own, tile + 3);
    add(out + i, &own);
    out[8 + i] = work_group_scan_exclusive_add(value);
    out[16 + i] = work_group_reduce_min(value) * work_group_any(value > 5);
    out[24 + i] = work_group_broadcast(value, 2);
    atomic_fetch_add_explicit(total, value, memory_order_relaxed);
}
