// The symbolic phase of a sparse product: distinct columns of each row, by a hash table.
// launch: global 512; local 32
// arg a_ptr: [17] sorted 0 150
// arg a_col: [150] range 0 29
// arg b_ptr: [31] sorted 0 140
// arg b_col: [140] range 0 99
// arg c_nnz: [16]
#define TABLE_SIZE 128
#define HASH_SCALE 107
#define EMPTY (-1)

bool insert_key(volatile __local int *table, int key)
{
    int slot = (key * HASH_SCALE) & (TABLE_SIZE - 1);
    while (true) {
        int old = atomic_cmpxchg(table + slot, EMPTY, key);
        if (old == EMPTY)
            return true;
        if (old == key)
            return false;
        slot = (slot + 1) & (TABLE_SIZE - 1);
    }
}

__kernel void spgemm_count(__global const int *a_ptr, __global const int *a_col, __global const int *b_ptr,
                           __global const int *b_col, __global int *c_nnz)
{
    __local int table[TABLE_SIZE];
    __local int total;
    int row = get_group_id(0), lid = get_local_id(0), size = get_local_size(0);

    for (int i = lid; i < TABLE_SIZE; i += size)
        table[i] = EMPTY;
    if (lid == 0)
        total = 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    int fresh = 0;
    for (int j = a_ptr[row] + lid / 4; j < a_ptr[row + 1]; j += size / 4) {
        int k = a_col[j];
        for (int l = b_ptr[k] + lid % 4; l < b_ptr[k + 1]; l += 4)
            fresh += insert_key(table, b_col[l]);
    }
    if (fresh > 0)
        atomic_add(&total, fresh);
    barrier(CLK_LOCAL_MEM_FENCE);

    if (lid == 0)
        c_nnz[row] = total;
}
