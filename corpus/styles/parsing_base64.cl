// Base64 decoding, four characters to a work-item.
// launch: global 256; local 64 | 128
// arg encoded: [256] range 43 122 | [256] range 43 70 | [256] range 94 122
// arg decoded: [768]
// arg firstError: [1] fill 100000
// arg quads: 256 | 250
// arg urlSafe: 0 | 0 | 1
int sextet(uchar c, bool urlSafe)
{
    if (c >= 'A' && c <= 'Z') return c - 'A';
    if (c >= 'a' && c <= 'z') return c - 'a' + 26;
    if (c >= '0' && c <= '9') return c - '0' + 52;
    if (c == (urlSafe ? '-' : '+')) return 62;
    if (c == (urlSafe ? '_' : '/')) return 63;
    return -1;
}

__kernel void DecodeBase64(__global const uchar4* encoded, __global uchar* decoded, __global int* firstError,
                           const int quads, const int urlSafe)
{
    const int q = get_global_id(0);
    if (q >= quads)
        return;

    const uchar4 c = encoded[q];
    const int padding = c.w != '=' ? 0 : c.z != '=' ? 1 : 2;
    const int4 v = (int4)(sextet(c.x, urlSafe), sextet(c.y, urlSafe),
                          padding > 1 ? 0 : sextet(c.z, urlSafe), padding > 0 ? 0 : sextet(c.w, urlSafe));
    if (any(v < 0))
    {
        atomic_min(firstError, q);
        return;
    }

    const int bits = (v.x << 18) | (v.y << 12) | (v.z << 6) | v.w;
    vstore3((uchar3)((uchar)(bits >> 16), (uchar)(bits >> 8), (uchar)bits), q, decoded);
}
