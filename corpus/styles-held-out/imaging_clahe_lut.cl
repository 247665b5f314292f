// The clipped, equalising look-up table of each tile of an image.
// launch: global 256; local 64
// arg pixels: [1200] range 0 255 | [1200] | [1200] range 90 140
// arg lut: [256]
// arg tileArea: 300 | 256 | 211
// arg clipLimit: 6 | 0 | 12
#define BINS 64

__kernel void clahe_lut(__global const uchar* pixels, __global uchar* lut, const int tileArea, const int clipLimit)
{
    __local int hist[BINS];
    __local int excess;
    const int tid = get_local_id(0);
    const int tile = get_group_id(0);

    hist[tid] = 0;
    if (tid == 0)
        excess = 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    for (int i = tid; i < tileArea; i += BINS)
        atomic_inc(&hist[pixels[tile * tileArea + i] >> 2]);
    barrier(CLK_LOCAL_MEM_FENCE);

    int mine = hist[tid];
    if (clipLimit > 0 && mine > clipLimit)
    {
        atomic_add(&excess, mine - clipLimit);
        mine = clipLimit;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    mine += excess / BINS + (tid < excess % BINS);

    #pragma unroll
    for (int d = 1; d < BINS; d <<= 1)
    {
        hist[tid] = mine;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (tid >= d)
            mine += hist[tid - d];
        barrier(CLK_LOCAL_MEM_FENCE);
    }

    lut[tile * BINS + tid] = convert_uchar_sat((mine * 255 + tileArea / 2) / tileArea);
}
