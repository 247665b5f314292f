// Each way to store halves and vectors, with each rounding.
// launch: global 32; local 8 | 32
// arg a: [32] range -300 300
// arg halves: [768] as ushort fill 0
// arg out: [128] fill 0
__kernel void halves(__global const float4 *a, __global half *halves, __global float *out)
{
    size_t i = get_global_id(0);
    float4 p = a[i];
    __global half *to = halves + 24 * i;
    vstore_half(p.x, 0, to); vstore_half_rte(p.x, 1, to); vstore_half_rtz(p.y, 2, to);
    vstore_half_rtp(p.y, 3, to); vstore_half_rtn(p.y, 4, to); vstore_half(p.z / 3.0, 5, to);
    vstore_half3(p.xyz, 2, to); vstorea_half3(p.wzy, 3, to); vstorea_half3_rtn(p.wzy, 4, to);
    vstore3((float3)(vload_half(2, to), vload_half(3, to), vload_half(13, to)), i, out);
}
