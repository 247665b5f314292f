// A generated kernel that tests a scalar counter in a loop that lanes leave at different times.
// launch: global 256; local 64 | 128 | 32; offset 24
// arg in: [256]
// arg out: [280]
// arg trace: [1120]
// arg p: 0x73ba6fee | 0xdc3ab9fa | 0xa0035bed
// arg q: 0x4 | 0xa | 0x7
// arg wide: 0xb1bc26a975318d4a | 0x9dddf7176c2de3a1 | 0x1ff98da19f57f770
__kernel void generated_96(__global const uint *in, __global ulong *out,
    __global uint *trace, uint p, uint q, ulong wide)
{
    __local uint tile[128];
    const uint gid = get_global_id(0);
    const uint lid = get_local_id(0);
    const uint group = get_group_id(0);
    int a = (int)(in[(gid + 0u) & 255u]);
    short b = (short)(in[(gid + 37u) & 255u]);
    long c = (long)(in[(gid + 74u) & 255u] * 0x9e3779b97f4a7c15ul);
    ushort d = (ushort)(in[(gid + 111u) & 255u]);
    uchar e = (uchar)(in[(gid + 148u) & 255u]);
    trace[gid * 4u + 2u] ^= ((uint)a * p);
    {
        const uint i_end = (((uint)b & (uint)d) & 7u);
        uint i = 0;
        for (; i < i_end; i++) {
            a = (int)((uint)a * 5u + (((uint)e ^ 0x40000000u) % (0x98bau | 1u)));
        }
    }
    trace[gid * 4u + 3u] ^= (group & (uint)b);
    {
        const uint i_end = (rotate(p, (uint)wide) & 3u);
        uint i = 0;
        do {
            if ((int)((uint)b << 31) > (int)p) continue;
            c = (long)((ulong)c ^ ((ulong)a + 0x12ul));
        } while (++i < i_end);
        a = (int)((uint)a - i);
    }
    c = (long)((ulong)c - ((ulong)d + 0x59bb2a43ec90f4aful));
    tile[lid] = (((uint)b & 0xce5737e4u) * (uint)in[(uint)b & 255u]);
    barrier(CLK_LOCAL_MEM_FENCE);
    d = (ushort)((uint)d ^ tile[(lid + ((uint)c * (uint)b)) & ((uint)get_local_size(0) - 1u)]);
    {
        const uint i_end = (((uint)wide - 0x565af2c9u) & 7u);
        uint i = 0;
        for (; i < i_end; i++) {
            switch (((uint)b + 0xd705u) & 7u) {
            case 3:
                if (((uint)d + 0x43428986u) < (uint)d) break;
                b = (short)((uint)b + ((i - (uint)wide) ^ (uint)a));
            case 6:
                e = (uchar)((uint)e + (i * (uint)wide));
                break;
            default:
                if ((i + q) > q || (p << (0x9fb6u & 31u)) < q) {
                    out[gid] = ((ulong)d - (ulong)a);
                    return;
                }
                d = (ushort)((uint)d ^ (((uint)a ^ 0x36u) * 0x1du));
                e = (uchar)((uint)e * 5u + (((uint)a & 4u) ? (i - (uint)b) : (uint)b));
            }
            e = (uchar)((uint)e + ((gid & (uint)d) >> (((p & 32u) ? (uint)c : (uint)d) & 31u)));
        }
        c = (long)((ulong)c * 5u + i);
    }
    e = (uchar)((uint)e * 5u + (q ^ (uint)b));
    {
        const uint i_end = (((uint)d ^ 0x39098d62u) & 15u);
        uint i = 0;
        while (i++ < i_end && (((uint)e & 16u) == 0u)) {
            e = (uchar)((uint)e - (uint)in[(uint)e & 255u]);
            if (((uint)a & 6u) != 0u || (((uint)e & (uint)d) & 16u) == 0u) continue;
            e = (uchar)((uint)e ^ ((((uint)a ^ 0x40000000u) % 100u) | (uint)a));
        }
    }
    ulong digest = 0;
    digest = digest * 33u + (ulong)a;
    digest = digest * 33u + (ulong)b;
    digest = digest * 33u + (ulong)c;
    digest = digest * 33u + (ulong)d;
    digest = digest * 33u + (ulong)e;
    out[gid] = digest;
}
