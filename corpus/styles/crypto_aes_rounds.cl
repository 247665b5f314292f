// AES encryption on columns, with the caller's S-box cached in local memory.
// launch: global 64; local 32 | 64
// arg blocks: [64]
// arg roundKeys: [15]
// arg sboxIn: [256] perm
// arg numRounds: 10 | 14 | 12
#define BYTE0(w) ((w) & 0xff)
#define BYTE1(w) (((w) >> 8) & 0xff)
#define BYTE2(w) (((w) >> 16) & 0xff)
#define BYTE3(w) ((w) >> 24)

uint subShift(__local const uchar *sbox, uint a, uint b, uint c, uint d)
{
    return as_uint((uchar4)(sbox[BYTE0(a)], sbox[BYTE1(b)], sbox[BYTE2(c)], sbox[BYTE3(d)]));
}

uint4 xtime(uint4 w)
{
    return ((w & 0x7f7f7f7fu) << 1) ^ (((w >> 7) & 0x01010101u) * 0x1bu);
}

uint4 mixColumns(uint4 s)
{
    uint4 next = rotate(s, (uint4)24);
    uint4 pair = s ^ next;
    return xtime(pair) ^ next ^ rotate(pair, (uint4)16);
}

__kernel void AESEncrypt(__global uint4 *blocks, __constant uint4 *roundKeys, __global const uchar *sboxIn,
                         const uint numRounds)
{
    __local uchar sbox[256];
    for (size_t i = get_local_id(0); i < 256; i += get_local_size(0))
        sbox[i] = sboxIn[i];
    barrier(CLK_LOCAL_MEM_FENCE);

    uint4 s = blocks[get_global_id(0)] ^ roundKeys[0];
    for (uint r = 1; r <= numRounds; ++r)
    {
        s = (uint4)(subShift(sbox, s.x, s.y, s.z, s.w), subShift(sbox, s.y, s.z, s.w, s.x),
                    subShift(sbox, s.z, s.w, s.x, s.y), subShift(sbox, s.w, s.x, s.y, s.z));
        if (r != numRounds)
            s = mixColumns(s);
        s ^= roundKeys[r];
    }
    blocks[get_global_id(0)] = s;
}
