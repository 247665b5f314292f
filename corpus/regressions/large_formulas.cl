// A generated kernel in which the facts about its flags outgrow their limit.
// launch: global 256; local 64 | 128 | 32; offset 24
// arg in: [256]
// arg out: [280]
// arg trace: [1120]
// arg p: 0xabfa966b | 0xa56f54cf | 0xfbbdeb1e
// arg q: 0xb | 0x9 | 0x4
// arg wide: 0x1f7bec7354ca268a | 0x93446abb9820aba1 | 0x33904bbb03c104db
__kernel void generated_79(__global const uint *in, __global ulong *out,
    __global uint *trace, uint p, uint q, ulong wide)
{
    const uint gid = get_global_id(0);
    const uint lid = get_local_id(0);
    const uint group = get_group_id(0);
    short a = (short)(in[(gid + 0u) & 255u]);
    ulong b = (ulong)(in[(gid + 37u) & 255u] * 0x9e3779b97f4a7c15ul);
    char c = (char)(in[(gid + 74u) & 255u]);
    short d = (short)(in[(gid + 111u) & 255u]);
    uint e = (uint)(in[(gid + 148u) & 255u]);
    uint f = (uint)(in[(gid + 185u) & 255u]);
    b = (ulong)((ulong)b ^ (((ulong)e >> ((ulong)group & 63u)) | (ulong)f));
    d = (short)((uint)d * 5u + ((uint)c | (uint)b));
    {
        const uint i_end = (((uint)c + 0x9933deccu) & 15u);
        uint i = 0;
        while (i++ < i_end && ((int)(uint)((int)f % 10) >= (int)e)) {
            if ((((uint)d * (uint)a) & 6u) == 0u) {
                if ((int)e > (int)(uint)a) {
                    if ((((uint)b ^ 0x15fa3ee0u) & 6u) != 0u || (int)p > (int)i) {
                        out[gid] = ((ulong)d + (ulong)c);
                        return;
                    }
                    if ((long)((ulong)group & (ulong)q) > (long)(ulong)q) continue;
                    f = (uint)((uint)f + (f * 0xdu));
                } else {
                    a = (short)((uint)a + popcount(((uint)c * f)));
                    f = (uint)((uint)f + mul_hi((uint)d, f));
                }
                if ((((uint)c - 0xb2eeu) & 6u) != 0u) {
                    b = (ulong)((ulong)b * 5u + ((ulong)d - (ulong)a));
                } else if ((int)(q * 0x416bu) >= (int)q || ((uint)((int)p / 100) & 16u) != 0u) {
                    if (lid > (uint)c && (((uint)b & 0xeb9du) & 3u) != 0u) continue;
                    if (i > (uint)b && (int)((uint)wide + q) <= (int)p) continue;
                    f = (uint)((uint)f - (p ^ (uint)a));
                }
                c = (char)((uint)c ^ clz(f));
            } else {
                if (((ulong)d & 6u) != 0u) break;
                b = (ulong)((ulong)b * 5u + ((ulong)p ^ (ulong)f));
            }
            c = (char)((uint)c - (uint)in[f & 255u]);
            d = (short)((uint)d + (~((uint)c - 0xb049u)));
        }
    }
    {
        const uint i_end = (((uint)wide >> 13) & 15u);
        uint i = 0;
        while (i++ < i_end && ((p & 3u) != 0u)) {
            e = (uint)((uint)e + ((f & 4u) ? popcount(i) : 0x82ddu));
            if ((e << 28) > (uint)a) {
                b = (ulong)((ulong)b * 5u + (b * 0xb6d416068ee91d9ul));
                if (((uint)in[group & 255u] & 6u) == 0u) break;
                f = (uint)((uint)f - (((uint)a ^ 0xa3a5u) | (uint)d));
            } else {
                b = (ulong)((ulong)b ^ ((ulong)in[(ulong)c & 255u] - (ulong)f));
                if ((long)(ulong)p >= (long)(ulong)gid) break;
                b = (ulong)((ulong)b ^ (((ulong)i - b) >> ((ulong)e & 63u)));
            }
            e = (uint)((uint)e - (group * 0x24u));
        }
        f = (uint)((uint)f + i);
    }
    ulong digest = 0;
    digest = digest * 33u + (ulong)a;
    digest = digest * 33u + (ulong)b;
    digest = digest * 33u + (ulong)c;
    digest = digest * 33u + (ulong)d;
    digest = digest * 33u + (ulong)e;
    digest = digest * 33u + (ulong)f;
    out[gid] = digest;
}
