// A generated kernel in which a launch table's address is left over in a register.
// launch: global 256; local 64 | 128 | 32; offset 24
// arg in: [256]
// arg out: [280]
// arg trace: [1120]
// arg p: 0x3eefdc1a | 0x86f65c89 | 0x9697df7
// arg q: 0x8 | 0x8 | 0xc
// arg wide: 0xd69b4545cd290091 | 0xb4b1a4db5f49d5ea | 0x5e62042b443a77cf
__kernel void generated_90(__global const uint *in, __global ulong *out,
    __global uint *trace, uint p, uint q, ulong wide)
{
    const uint gid = get_global_id(0);
    const uint lid = get_local_id(0);
    const uint group = get_group_id(0);
    ushort a = (ushort)(in[(gid + 0u) & 255u]);
    uint b = (uint)(in[(gid + 37u) & 255u]);
    int c = (int)(in[(gid + 74u) & 255u]);
    int d = (int)(in[(gid + 111u) & 255u]);
    switch (((uint)a + lid) & 7u) {
    case 4:
        if ((int)(uint)d > (int)b) {
            d = (int)((uint)d * 5u + popcount((uint)d));
            d = (int)((uint)d + (uint)in[((uint)a + 0xb32db5e9u) & 255u]);
            d = (int)((uint)d + ((uint)wide ^ (uint)d));
        }
        b = (uint)((uint)b * 5u + (uint)(uchar)(uint)d);
    case 7:
        a = (ushort)((uint)a + ((group & (uint)d) >> 25));
        break;
    default:
        b = (uint)((uint)b - (uint)min((int)(uint)c, (int)(uint)d));
    }
    b = (uint)((uint)b - (b - 0xe01b9407u));
    switch ((lid << 21) & 7u) {
    case 5:
        d = (int)((uint)d - ((uint)c + b));
        if (((ulong)q + (ulong)p) > (ulong)p && (((uint)d ^ 0x40000000u) / ((uint)wide | 1u)) >= b) {
            b = (uint)((uint)b - (b - 0x8ab2u));
        } else if ((int)(p | 0x58c5u) <= (int)q) {
            b = (uint)((uint)b * 5u + (((group ^ 0x40000000u) % 10u) * (uint)a));
            d = (int)((uint)d * 5u + ((uint)a | 0x287du));
            c = (int)((uint)c * 5u + (((uint)a ^ b) + b));
        }
        a = (ushort)((uint)a ^ (uint)(short)(uint)(uchar)(uint)c);
    case 6:
        if ((int)(uint)c <= (int)b) {
            a = (ushort)((uint)a * 5u + ((b * 0x32u) + (uint)(ushort)(uint)d));
            d = (int)((uint)d * 5u + (~(uint)d));
        } else {
            b = (uint)((uint)b + (((uint)wide - 0xf5ace4e9u) + popcount(p)));
            b = (uint)((uint)b - ((~(uint)d) ^ 0xc765u));
        }
        b = (uint)((uint)b + (uint)((int)gid >> ((uint)c & 31u)));
    default:
        a = (ushort)((uint)a - ((group & 4u) ? ((uint)d - 0x13u) : (uint)in[group & 255u]));
    }
    a = (ushort)((uint)a * 5u + (((uint)a & 16u) ? b : (uint)a));
    if ((int)q > (int)group) {
        c = (int)((uint)c - (uint)((int)b >> 26));
    }
    switch ((group | (uint)wide) & 7u) {
    case 0:
        trace[gid * 4u + 1u] ^= (((uint)d ^ 0x40000000u) % (0x17u | 1u));
        c = (int)((uint)c + ((uint)wide & gid));
        b = (uint)((uint)b - (((uint)in[(uint)a & 255u] ^ 0x40000000u) / 8u));
    case 5:
        trace[gid * 4u + 2u] ^= ((uint)a - (uint)d);
        d = (int)((uint)d ^ (((b & 16u) ? b : 0x57dbu) - (uint)in[b & 255u]));
        d = (int)((uint)d - (lid - (uint)a));
    default:
        trace[gid * 4u + 2u] ^= (((uint)c & 1u) ? b : 0xa3a27896u);
        d = (int)((uint)d * 5u + (((group & 4u) ? (uint)c : (uint)d) * (uint)d));
        b = (uint)((uint)b - (uint)((int)(uint)in[(uint)d & 255u] >> (b & 31u)));
    }
    ulong digest = 0;
    digest = digest * 33u + (ulong)a;
    digest = digest * 33u + (ulong)b;
    digest = digest * 33u + (ulong)c;
    digest = digest * 33u + (ulong)d;
    out[gid] = digest;
}
