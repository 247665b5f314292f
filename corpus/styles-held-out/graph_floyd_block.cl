// All shortest paths within diagonal blocks, with predecessors.
// launch: global 24 8; local 8 8
// arg dist: [576] range 1 140
// arg via: [576] fill -1
// arg pitch: 24
// arg unreachable: 100 | 40 | 141
#define BLOCK_DIM 8
#define INF 0x3fffffff

__kernel void floydWarshallDiagonal(__global int * dist, __global int * via, const unsigned int pitch,
                                    const int unreachable)
{
    __local int cache[BLOCK_DIM][BLOCK_DIM];

    const int idx = get_local_id(0);
    const int idy = get_local_id(1);
    const int origin = BLOCK_DIM * get_group_id(0);
    const size_t cell = (size_t)(origin + idy) * pitch + origin + idx;

    int best = idx == idy ? 0 : dist[cell];
    int through = via[cell];
    if (best >= unreachable)
        best = INF;
    cache[idy][idx] = best;

    #pragma unroll
    for (int k = 0; k < BLOCK_DIM; ++k)
    {
        barrier(CLK_LOCAL_MEM_FENCE);
        const int detour = cache[idy][k] + cache[k][idx];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (detour < best)
        {
            cache[idy][idx] = best = detour;
            through = origin + k;
        }
    }

    dist[cell] = best;
    via[cell] = through;
}
