// PoCL 3.1 miscompiles what this decompiles to.
__kernel __attribute__((reqd_work_group_size(128, 1, 1))) void k(__global int *data, int way) {
    __local int sums[128];
    int id = get_local_id(0), sum;
    sums[id] = data[id];
    if (way == 1) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (id < 64) sums[id] += sums[id + 64];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (id < 32) sum = sums[id] + sums[id + 32];
    } else {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (id % 4 < 2) sums[id] += sums[id + 2];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (id % 4 < 1) sums[id] += sums[id + 1];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (id < 32) sum = sums[4 * id];
    }
    if (id < 32) data[id] += sum;
}
