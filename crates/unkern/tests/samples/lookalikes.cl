// Code that a rewrite could take for something else. Each comment says what its output has or lacks.

// has: ] % n
// has: 32
__kernel void test_after_remainder(__global uint *p, uint n)
{
    uint x = p[get_global_id(0)], c = x % n;
    p[get_global_id(0)] = c >= 'A' && c <= 'Z' ? c + 32 : c;
}

// has: / 1000
// has: 0x12fd1
__kernel void test_after_constant_division(__global long *p)
{
    long q = p[get_global_id(0)] / 1000;
    p[get_global_id(0)] = q > 123456 && q < 123460 ? 77777 : q;
}

// has: mul_hi(
// has: 0x12fd1
__kernel void test_after_high_product(__global ulong *p, ulong n)
{
    ulong h = mul_hi(p[get_global_id(0)], n);
    p[get_global_id(0)] = h > 1000 && h < 1010 ? 77777 : h;
}

// It is wrong from 2^30 on.
// lacks: / 5
__kernel void short_magic_number(__global uint *p)
{
    p[get_global_id(0)] = mul_hi(p[get_global_id(0)], 0x33333334u);
}

// The compiler's 24-bit division is one too large for some numerators above 2^23.
// has: static uint divide_like(
__kernel void division_in_floats(__global uint *p, uint n)
{
    p[get_global_id(0)] = (p[get_global_id(0)] & 0xffffff) / (n & 0xff);
}

// has: tan(
// has: 10000.0f
__kernel void cap_after_tan(__global float *p)
{
    float t = tan(p[get_global_id(0)]);
    p[get_global_id(0)] = t > 1e4f ? 1e4f : t;
}

// has: pow(
// has: exp(-
// lacks: _like
__kernel void bodies_with_constants(__global float *p, __global double *q)
{
    p[get_global_id(0)] = pow(p[get_global_id(0)], 2.4f);
    q[get_global_id(0)] = exp(-q[get_global_id(0)]);
}

// Its own exponential, which is good to a few units in the last place.
// has: static float exp_like(float x)
// has: = exp_like(
__kernel void own_exponential(__global float *p)
{
    float x = p[get_global_id(0)], high = x * 0x1.715476p+0f, whole = rint(high);
    float low = fma(x, 0x1.4ae0bep-26f, fma(x, 0x1.715476p+0f, -high));
    float y = ldexp(__builtin_amdgcn_exp2f(high - whole + low), convert_int_sat(whole));
    p[get_global_id(0)] = x > 89.0f ? INFINITY : x < -104.0f ? 0.0f : y;
}

// lacks: & 3
__kernel void unrolled_with_remainder(__global const uint *in, __global uint *out, uint n)
{
    uint sum = 0, i = 0;
    if (n >= 4)
#pragma nounroll
        do
            sum = ((sum * 3 + in[i]) * 3 + in[i + 1]) * 3 + in[i + 2], sum = sum * 3 + in[i + 3];
        while ((i += 4) != (n & ~3u));
#pragma nounroll
    for (uint left = n & 3; left != 0; left--, i++)
        sum = sum * 3 + in[i];
    out[get_global_id(0)] = sum;
}

// has: 1000
__kernel void one_copy_differs(__global const uint *in, __global uint *out, uint n)
{
    uint sum = 0, i = 0;
    if (n >= 4)
#pragma nounroll
        do
            sum = ((sum * 3 + in[i]) * 3 + in[i + 1]) * 3 + in[i + 2] + (i - 1000 < 8), sum = sum * 3 + in[i + 3];
        while ((i += 4) != (n & ~3u));
#pragma nounroll
    for (uint left = n & 3; left != 0; left--, i++)
        sum = sum * 3 + in[i];
    out[get_global_id(0)] = sum;
}
