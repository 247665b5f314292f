// Expands small LZ77 blocks of literal runs and matches, and rejects bad ones.
// launch: global 128; local 64
// arg packed: [2560] range 0 40 | [2560] range 0 255 | [2560] range 14 34
// arg plain: [8192]
// arg result: [128]
// arg packedSize: 20 | 17 | 9
typedef unsigned char BYTE;
typedef unsigned int U32;
#define IN_STRIDE   20
#define OUT_STRIDE  64
#define MINMATCH    3
#define ERR_INPUT   (-1)
#define ERR_OUTPUT  (-2)
#define ERR_OFFSET  (-3)

static int expandBlock(__global const BYTE* ip, int srcSize, __global BYTE* const dst)
{
    __global const BYTE* const iend = ip + srcSize;
    __global BYTE* op = dst;

    while (ip < iend) {
        U32 const token = *ip++;
        U32 length = (token >> 4) & 7;
        if (length > (U32)(iend - ip)) return ERR_INPUT;
        if (length > (U32)(dst + OUT_STRIDE - op)) return ERR_OUTPUT;
        while (length--) *op++ = *ip++;
        if (ip == iend) break;

        {   U32 const offset = (*ip++ & 3) + 1;
            if (offset > (U32)(op - dst)) return ERR_OFFSET;
            length = token & 15;
            if (length == 15 && ip < iend) length += *ip++;
            length += MINMATCH;
            if (length > (U32)(dst + OUT_STRIDE - op)) return ERR_OUTPUT;
            {   __global const BYTE* match = op - offset;
                do { *op++ = *match++; } while (--length);
        }   }
    }
    return (int)(op - dst);
}

__kernel void lz_expand(__global const uchar* packed, __global uchar* plain, __global int* result, int packedSize)
{
    size_t const block = get_global_id(0);
    result[block] = expandBlock(packed + block * IN_STRIDE, packedSize, plain + block * OUT_STRIDE);
}
