// Follows pointers inside a struct, through local memory.
typedef struct {
    int step;
    __global const int *offsets;
} Table;

typedef struct {
    uchar count;
    // OpenCL C 1.2 lets a struct argument hold addresses only as numbers.
    ulong in, table, out;
} Job;

__kernel void shift(Job job, __local float *stage, __global int *ids, int2 pair)
{
    __global const Table *table = (__global const Table *)job.table;
    int i = get_local_id(0);
    stage[i] = ((__global const float *)job.in)[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (i < job.count)
        ((__global float *)job.out)[i] = stage[(i + table->step) & 3] + table->offsets[i];
    ids[i] = get_global_id(0) * pair.x + pair.y;
}
