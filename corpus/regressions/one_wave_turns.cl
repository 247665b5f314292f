// The halves of one wave take turns. The compiler drops the barriers, and leaves only their order.
// launch: global 128; local 64
// arg x: [128] range 1 99
// arg split: 32 | 9
__kernel __attribute__((reqd_work_group_size(64, 1, 1)))
void turns(__global int *x, int split)
{
    __local int passed[64];
    int lane = get_local_id(0), value = x[get_global_id(0)];
    passed[lane] = 7 * value;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane >= split)
        passed[63 - lane] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane < split)
        value += 3 * passed[lane ^ 1];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane == 0)
        for (int i = 1; i < 64; i++)
            passed[i] += passed[i - 1];
    barrier(CLK_LOCAL_MEM_FENCE);
    x[get_global_id(0)] = lane == 0 ? value : value + passed[lane - 1];
}
