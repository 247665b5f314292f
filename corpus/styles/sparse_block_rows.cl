// A matrix of 3x3 blocks times a vector, with blocks stored by row or by column.
// launch: global 64; local 64 | 16
// arg rowPtr: [51] sorted 0 160
// arg colInd: [160] range 1 40
// arg blocks: [1440] as float
// arg x: [120]
// arg y: [150]
// arg mb: 50 | 37
// arg dir: 0 | 1
#define BS 3
#define INDEX_BASE 1
#define DIRECTION_ROW 0

typedef struct { float m[BS][BS]; } Block;

__kernel void bsrmv_3x3(const int mb, const int dir, __global const int *rowPtr, __global const int *colInd,
                        __global const Block *blocks, __global const float *x, __global float *y)
{
    const int blockRow = get_global_id(0);
    if(blockRow >= mb)
    {
        return;
    }

    float sum[BS] = {0.0f, 0.0f, 0.0f};
    for(int j = rowPtr[blockRow]; j < rowPtr[blockRow + 1]; ++j)
    {
        __global const Block *blk = &blocks[j];
        const int col = (colInd[j] - INDEX_BASE) * BS;
        for(int r = 0; r < BS; ++r)
        {
            for(int c = 0; c < BS; ++c)
            {
                sum[r] = fma(dir == DIRECTION_ROW ? blk->m[r][c] : blk->m[c][r], x[col + c], sum[r]);
            }
        }
    }

    for(int r = 0; r < BS; ++r)
    {
        y[blockRow * BS + r] = sum[r];
    }
}
