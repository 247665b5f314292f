// The geometric and relational functions, shuffles, and vectors and halves in memory.
// launch: global 32; local 8 | 32
// arg a: [64]
// arg b: [32]
// arg halves: [128] as ushort fill 0
// arg out: [1088] fill 0
__kernel void vectors(__global const float4 *a, __global const int4 *b, __global half *halves, __global float4 *out)
{
    size_t i = get_global_id(0);
    float4 p = a[i], q = a[i + 32], whole;
    int4 k = b[i];
    vstore_half4_rtp(p, i, halves);
    vstorea_half2_rtz(q.xy, 2 * i, halves);
    __global float4 *to = out + i * 34;
    *to++ = dot(p, q) + length(p.xyz) + distance(p.xy, q.xy); *to++ = fast_length(p) + fast_distance(p, q) + length(p.x);
    *to++ = normalize(p); *to++ = fast_normalize(q);
    *to++ = cross(p, q); *to++ = cross(p.xyz, q.xyz).xyzx;
    *to++ = clamp(p, -0.5f, 0.5f); *to++ = mix(p, q, 0.25f);
    *to++ = step(0.0f, p) + fmax(p, 0.1f); *to++ = ldexp(p, 2) + pown(q, k & 3);
    *to++ = select(p, q, k); *to++ = bitselect(p, q, (float4)(-0.0f));
    *to++ = shuffle(p, as_uint4(k)); *to++ = shuffle2(p, q, as_uint4(k));
    *to++ = any(k) + 2 * all(k) + 4 * any(k.x); *to++ = fract(p, &whole) + 2 * whole;
    *to++ = convert_float4(isequal(p, q)); *to++ = convert_float4(isnotequal(p, q));
    *to++ = convert_float4(isgreater(p, q)); *to++ = convert_float4(isgreaterequal(p, q));
    *to++ = convert_float4(isless(p, q)); *to++ = convert_float4(islessequal(p, q));
    *to++ = convert_float4(islessgreater(p, q)); *to++ = convert_float4(isordered(p, q));
    *to++ = convert_float4(isunordered(p, q)); *to++ = convert_float4(isfinite(p)) + isfinite(q.x);
    *to++ = convert_float4(isinf(p)) + isinf(q.x); *to++ = convert_float4(isnan(p)) + isnan(q.x);
    *to++ = convert_float4(isnormal(p)) + isnormal(q.x); *to++ = convert_float4(signbit(p)) + signbit(q.x);
    *to++ = convert_float4(convert_uchar4_sat_rte(p * 400)); *to++ = vload3(i, (__global const float *)a).xyzx;
    *to++ = vloada_half3(i, halves).xyzz; *to++ = vload_half4(i, halves);
}
