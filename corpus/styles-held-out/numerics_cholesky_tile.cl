// Cholesky factors of small matrices, one to a work-group, after a shift of the diagonal.
// launch: global 32 8; local 8 8
// arg A: [256]
// arg info: [4]
// arg shift: [4] grid -24 48 24
#define NB 8
#define A_(i, j) A[base + (i) + (j) * NB]

__kernel void potf2_tile(__global float *A, __global const float *shift, __global int *info)
{
    __local float sA[NB][NB + 1];
    const int tx = get_local_id(0), ty = get_local_id(1);
    const int batch = get_group_id(0);
    const int base = batch * NB * NB;
    int failed = 0;

    sA[tx][ty] = A_(tx, ty) + (tx == ty ? shift[batch] + 12.0f : 0.0f);
    barrier(CLK_LOCAL_MEM_FENCE);

    for (int j = 0; j < NB; j++) {
        float ajj = sA[j][j];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (ajj <= 0.0f && !failed)
            failed = j + 1;
        if (!failed && ty == j && tx >= j)
            sA[tx][j] *= rsqrt(ajj);
        barrier(CLK_LOCAL_MEM_FENCE);
        if (!failed && ty > j && tx >= ty)
            sA[tx][ty] -= sA[tx][j] * sA[ty][j];
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    if (tx >= ty)
        A_(tx, ty) = sA[tx][ty];
    if (tx == 0 && ty == 0)
        info[batch] = failed;
}
