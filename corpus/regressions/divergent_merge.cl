// A generated kernel in which only some ways from a divergent branch lead to a merge.
// launch: global 256; local 64 | 128 | 32; offset 24
// arg in: [256]
// arg out: [280]
// arg trace: [1120]
// arg p: 0x64152035 | 0x4f5f5734 | 0xc94f35a2
// arg q: 0xe | 0xe | 0x0
// arg wide: 0x797918741810a59a | 0x9dd32b842b325a71 | 0x71182fac6ca8775b
__kernel void generated_35(__global const uint *in, __global ulong *out,
    __global uint *trace, uint p, uint q, ulong wide)
{
    const uint gid = get_global_id(0);
    const uint lid = get_local_id(0);
    const uint group = get_group_id(0);
    ushort a = (ushort)(in[(gid + 0u) & 255u]);
    uint b = (uint)(in[(gid + 37u) & 255u]);
    uint c = (uint)(in[(gid + 74u) & 255u]);
    short d = (short)(in[(gid + 111u) & 255u]);
    uint e = (uint)(in[(gid + 148u) & 255u]);
    d = (short)((uint)d ^ ((b >> 24) >> 7));
    if ((p & 1u) != 0u) {
        if ((uint)d >= e) {
            e = (uint)((uint)e * 5u + (~group));
        }
        d = (short)((uint)d - ((c & 8u) ? (uint)a : 0xc8b0u));
    }
    trace[gid * 4u + 0u] ^= (b * p);
    switch ((uint)((int)q / 1000) & 7u) {
    case 3:
        c = (uint)((uint)c ^ ((uint)(char)q ^ 0x259fu));
    case 6:
        {
            const uint i_end = (rotate((uint)d, 0x83305743u) & 7u);
            uint i = 0;
            for (; i < i_end; i++) {
                if (((uint)(short)q & 3u) != 0u || ((~(uint)d) & 6u) == 0u) break;
                c = (uint)((uint)c * 5u + ((uint)d * e));
            }
            d = (short)((uint)d * 5u + i);
        }
        if ((e | b) < e) {
            b = (uint)((uint)b * 5u + (c << (e & 31u)));
            b = (uint)((uint)b ^ (mul_hi(lid, 0x6u) << ((uint)wide & 31u)));
        }
        d = (short)((uint)d * 5u + (uint)(short)(uint)a);
        break;
    case 7:
        if ((int)gid < (int)b && ((uint)a & 16u) == 0u) {
            c = (uint)((uint)c + (group + e));
            d = (short)((uint)d ^ ((uint)a + 0x76a5u));
        }
        c = (uint)((uint)c * 5u + ((gid + q) ^ ((uint)a + q)));
        break;
    default:
        a = (ushort)((uint)a - (uint)((int)gid / (int)((0x3894u >> 9) + 1u)));
        if ((uint)(uchar)b > e && (p & 6u) == 0u) {
            d = (short)((uint)d + ((c << (0x73dcu & 31u)) * (uint)max((int)(uint)d, (int)0x20b0dc65u)));
            d = (short)((uint)d - (((((uint)d & 1u) ? (uint)a : (uint)d) ^ 0x40000000u) % 1000u));
            e = (uint)((uint)e + (e * (uint)a));
        } else {
            a = (ushort)((uint)a ^ ((uint)wide - 0x1du));
        }
        d = (short)((uint)d ^ (uint)((int)(uint)a >> (0x715u & 31u)));
    }
    ulong digest = 0;
    digest = digest * 33u + (ulong)a;
    digest = digest * 33u + (ulong)b;
    digest = digest * 33u + (ulong)c;
    digest = digest * 33u + (ulong)d;
    digest = digest * 33u + (ulong)e;
    out[gid] = digest;
}
