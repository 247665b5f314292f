// Sorts each row by column, sums duplicates and drops small entries, in place.
// launch: global 64; local 32
// arg ptr: [61] sorted 0 420
// arg col: [420] range 0 11
// arg val: [420] grid -2 2 0.25
// arg kept: [60]
// arg nrows: 60 | 45
// arg drop_tol: 0 | 0.6
typedef int index_t;
typedef float scalar_t;

static void insertion_sort(__global index_t *key, __global scalar_t *payload, index_t n) {
    for (index_t i = 1; i < n; ++i) {
        const index_t k = key[i];
        const scalar_t v = payload[i];
        index_t j = i - 1;
        while (j >= 0 && key[j] > k) {
            key[j + 1] = key[j];
            payload[j + 1] = payload[j];
            --j;
        }
        key[j + 1] = k;
        payload[j + 1] = v;
    }
}

__kernel void compact_rows(int nrows, __global const int *ptr, __global int *col, __global float *val,
                           __global int *kept, float drop_tol) {
    const index_t row = get_global_id(0);
    if (row >= nrows) return;

    const index_t beg = ptr[row], end = ptr[row + 1];
    insertion_sort(col + beg, val + beg, end - beg);

    index_t head = beg;
    for (index_t j = beg; j < end;) {
        const index_t c = col[j];
        scalar_t sum = 0;
        do {
            sum += val[j++];
        } while (j < end && col[j] == c);

        if (c == row || fabs(sum) > drop_tol) {
            col[head] = c;
            val[head] = sum;
            ++head;
        }
    }
    kept[row] = head - beg;
}
