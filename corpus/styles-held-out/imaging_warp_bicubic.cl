// An affine warp with bicubic sampling and a choice of border.
// launch: global 16 16; local 8 8
// arg src: [400] range 0 1
// arg dst: [256]
// arg M: [6] grid -1.5 1.5 0.0625
// arg srcSize: 20 20 | 17 11
// arg border: 0 | 1 | 2
// arg fill: 0.5
#define BORDER_CONSTANT 0
#define BORDER_REPLICATE 1
#define BORDER_WRAP 2

static inline void cubicWeights(float t, float *w)
{
    const float A = -0.75f;
    w[0] = ((A * (t + 1) - 5 * A) * (t + 1) + 8 * A) * (t + 1) - 4 * A;
    w[1] = ((A + 2) * t - (A + 3)) * t * t + 1;
    w[2] = ((A + 2) * (1 - t) - (A + 3)) * (1 - t) * (1 - t) + 1;
    w[3] = 1.f - w[0] - w[1] - w[2];
}

static inline float fetch(__global const float *src, int2 p, int2 size, int border, float fill)
{
    if (border == BORDER_REPLICATE)
        p = clamp(p, (int2)(0), size - 1);
    else if (border == BORDER_WRAP)
        p = (p % size + size) % size;
    else if (p.x < 0 || p.y < 0 || p.x >= size.x || p.y >= size.y)
        return fill;
    return src[p.y * size.x + p.x];
}

__kernel void warpAffineCubic(__global const float *src, __global float *dst, __constant float *M,
                              int2 srcSize, int border, float fill)
{
    int dx = get_global_id(0), dy = get_global_id(1);
    float2 at = (float2)(M[0] * (dx - 8) + M[1] * (dy - 8) + M[2], M[3] * (dx - 8) + M[4] * (dy - 8) + M[5]);
    float2 whole, frac = fract(at + convert_float2(srcSize) * 0.5f, &whole);
    int2 corner = convert_int2(whole) - 1;

    float wx[4], wy[4], acc = 0.f;
    cubicWeights(frac.x, wx);
    cubicWeights(frac.y, wy);
    for (int j = 0; j < 4; j++)
    {
        float line = 0.f;
        #pragma unroll
        for (int i = 0; i < 4; i++)
            line = fma(fetch(src, corner + (int2)(i, j), srcSize, border, fill), wx[i], line);
        acc = fma(line, wy[j], acc);
    }
    dst[dy * get_global_size(0) + dx] = acc;
}
