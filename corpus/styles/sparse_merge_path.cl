// Divides rows and entries evenly among work-items, by a search along the merge path.
// launch: global 64; local 32
// arg row_end: [70] sorted 0 300
// arg columns: [300] range 0 39
// arg values: [300]
// arg x: [40]
// arg y: [70]
// arg carries: [64]
// arg carry_rows: [64]
// arg num_rows: 70
// arg num_nonzeros: 300
// arg items_per_thread: 6 | 9 | 7
typedef struct
{
    int row;
    int nz;
} Coordinate;

Coordinate MergePathSearch(int diagonal, __global const int* row_end, int num_rows, int num_nonzeros)
{
    int lo = max(diagonal - num_nonzeros, 0);
    int hi = min(diagonal, num_rows);
    while (lo < hi)
    {
        int pivot = hadd(lo, hi);
        if (row_end[pivot] < diagonal - pivot)
            lo = pivot + 1;
        else
            hi = pivot;
    }
    return (Coordinate){lo, diagonal - lo};
}

__kernel void MergeSpmv(__global const int* row_end, __global const ushort* columns, __global const float* values,
                        __global const float* x, __global float* y, __global float* carries, __global int* carry_rows,
                        int num_rows, int num_nonzeros, int items_per_thread)
{
    int tid        = get_global_id(0);
    int path_items = num_rows + num_nonzeros;
    int start      = min(tid * items_per_thread, path_items);

    Coordinate at   = MergePathSearch(start, row_end, num_rows, num_nonzeros);
    Coordinate stop = MergePathSearch(min(start + items_per_thread, path_items), row_end, num_rows, num_nonzeros);

    float running = 0.0f;
    for (; at.row < stop.row; ++at.row)
    {
        for (; at.nz < row_end[at.row]; ++at.nz)
            running += values[at.nz] * x[columns[at.nz]];
        y[at.row] = running;
        running   = 0.0f;
    }
    for (; at.nz < stop.nz; ++at.nz)
        running += values[at.nz] * x[columns[at.nz]];

    carry_rows[tid] = stop.row;
    carries[tid]    = running;
}
