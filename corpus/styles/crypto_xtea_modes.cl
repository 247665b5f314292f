// XTEA on sectors of four blocks, in one of three modes.
// launch: global 64; local 32
// arg sectors: [256]
// arg modes: [64] range 0 3
// arg ctx: uint:0x01234567 uint:0x89abcdef uint:0xfedcba98 uint:0x76543210 uint:32 | uint:1 uint:2 uint:3 uint:4 uint:9
// arg iv: 0x1122334455667788 | 0xffffffff
#define DELTA 0x9E3779B9U
#define BLOCKS_PER_SECTOR 4
#define MIX(v) ((((v) << 4) ^ ((v) >> 5)) + (v))

enum { MODE_ECB, MODE_CBC, MODE_CTR };

typedef struct xtea_ctx {
    uint key[4];
    uint cycles;
} xtea_ctx;

typedef union {
    ulong whole;
    uint2 words;
} block64;

static uint2 xtea_encrypt(const xtea_ctx *ctx, uint2 v)
{
    for (uint sum = 0, i = ctx->cycles; i; i--) {
        v.x += MIX(v.y) ^ (sum + ctx->key[sum & 3]);
        sum += DELTA;
        v.y += MIX(v.x) ^ (sum + ctx->key[(sum >> 11) & 3]);
    }
    return v;
}

__kernel void xtea_sectors(__global uint2 *sectors, __global const uchar *modes, xtea_ctx ctx, ulong iv)
{
    const size_t sector = get_global_id(0);
    __global uint2 *blk = sectors + sector * BLOCKS_PER_SECTOR;
    block64 chain;

    chain.whole = iv + sector * BLOCKS_PER_SECTOR;
    for (int n = 0; n < BLOCKS_PER_SECTOR; n++) {
        switch (modes[sector]) {
        case MODE_ECB:
            blk[n] = xtea_encrypt(&ctx, blk[n]);
            break;
        case MODE_CBC:
            blk[n] = chain.words = xtea_encrypt(&ctx, blk[n] ^ chain.words);
            break;
        case MODE_CTR:
            blk[n] ^= xtea_encrypt(&ctx, chain.words);
            chain.whole++;
            break;
        default:
            return;
        }
    }
}
