// A generated kernel in which a callee's stack slot lies beside the next callee's spill.
// launch: global 256; local 64 | 128 | 32; offset 24
// arg in: [256]
// arg out: [280]
// arg trace: [1120]
// arg p: 0xb1ed1f33 | 0x54ccf49a | 0x8a2d5c4
// arg q: 0x7 | 0x5 | 0xe
// arg wide: 0xbf393c8d884cfe05 | 0x252ebb6ca8457734 | 0x132b1e17b8ab4714
__kernel void generated_41(__global const uint *in, __global ulong *out,
    __global uint *trace, uint p, uint q, ulong wide)
{
    __local uint tile[128];
    const uint gid = get_global_id(0);
    const uint lid = get_local_id(0);
    const uint group = get_group_id(0);
    short a = (short)(in[(gid + 0u) & 255u]);
    char b = (char)(in[(gid + 37u) & 255u]);
    uchar c = (uchar)(in[(gid + 74u) & 255u]);
    char d = (char)(in[(gid + 111u) & 255u]);
    {
        const uint i_end = (((uint)wide + group) & 15u);
        uint i = 0;
        for (; i < i_end; i++) {
            {
                const uint j_end = 5u;
                uint j = 0;
                while (j++ < j_end && ((i & 6u) == 0u || (((uint)a & 0x6e7eu) & 3u) == 0u)) {
                    d = (char)((uint)d + ((uint)(char)q << (0x87f891cu & 31u)));
                }
                d = (char)((uint)d - j);
            }
            a = (short)((uint)a * 5u + (((uint)c - gid) | (uint)((int)group >> 6)));
        }
        c = (uchar)((uint)c + i);
    }
    {
        const uint i_end = ((~group) & 15u);
        uint i = 0;
        for (; i <= i_end; i += 2) {
            if ((int)q < (int)i) continue;
            d = (char)((uint)d + (((uint)wide | gid) & 0x291023d3u));
            c = (uchar)((uint)c - min(gid, (uint)c));
        }
        d = (char)((uint)d + i);
    }
    tile[lid] = ((((uint)c * lid) ^ 0x40000000u) % 12u);
    barrier(CLK_LOCAL_MEM_FENCE);
    c = (uchar)((uint)c ^ tile[(lid + ((uint)a | 0x6u)) & ((uint)get_local_size(0) - 1u)]);
    {
        const uint i_end = (((uint)d | (uint)a) & 7u);
        uint i = 0;
        for (; i < i_end; i++) {
            d = (char)((uint)d * 5u + (uint)(short)(uint)c);
        }
        b = (char)((uint)b * 5u + i);
    }
    {
        const uint i_end = 2u;
        uint i = 0;
        for (; i <= i_end; i += 2) {
            if ((uint)wide <= (uint)a && (int)((uint)a * 0x16525edfu) > (int)(uint)b) break;
            b = (char)((uint)b * 5u + ((gid & 16u) ? ((uint)wide >> (q & 31u)) : 0xa88deb6du));
        }
    }
    if ((uint)wide <= group) {
        a = (short)((uint)a ^ ((uint)d - 0x2au));
        b = (char)((uint)b ^ (clz((uint)c) & gid));
        b = (char)((uint)b ^ ((q >> (0x3cu & 31u)) * ((uint)a ^ (uint)b)));
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    tile[lid] = (((uint)c + 0xe4b62d5au) * 0x20u);
    barrier(CLK_LOCAL_MEM_FENCE);
    b = (char)((uint)b ^ tile[(lid + (uint)(short)(uint)c) & ((uint)get_local_size(0) - 1u)]);
    {
        const uint i_end = 2u;
        uint i = 0;
        for (; i < i_end; i++) {
            {
                const uint j_end = (((uint)a - 0x3cu) & 7u);
                uint j = 0;
                do {
                    if ((long)(ulong)b > (long)(ulong)a) break;
                    b = (char)((uint)b - (((uint)a * 0x3fu) * (uint)a));
                } while (++j < j_end);
            }
            b = (char)((uint)b + ((uint)a & gid));
        }
    }
    {
        const uint i_end = ((p | 0x1bu) & 15u);
        uint i = 0;
        do {
            if ((i & 6u) != 0u) {
                c = (uchar)((uint)c + (((uint)b ^ 0x21u) + (uint)c));
                c = (uchar)((uint)c * 5u + ((uint)c - gid));
            } else if (((uint)d & 16u) == 0u) {
                b = (char)((uint)b ^ (uint)(uchar)(i - 0x17u));
            }
            if (((uint)in[i & 255u] & 3u) != 0u) continue;
            b = (char)((uint)b - (p << 28));
        } while (++i < i_end);
        c = (uchar)((uint)c ^ i);
    }
    ulong digest = 0;
    digest = digest * 33u + (ulong)a;
    digest = digest * 33u + (ulong)b;
    digest = digest * 33u + (ulong)c;
    digest = digest * 33u + (ulong)d;
    out[gid] = digest;
}
