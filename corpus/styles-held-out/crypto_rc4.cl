// RC4 key set-up and keystream, with the state in private memory.
// launch: global 32; local 16 | 32
// arg keys: [512]
// arg key_lengths: [32] range 0 16
// arg text: [768]
// arg text_length: 24 | 13
// arg drop: 0 | 40
#define KEY_STRIDE 16
#define TEXT_STRIDE 24
#define swap_byte(a, b) { uchar tmp = (a); (a) = (b); (b) = tmp; }

typedef struct {
	uchar S[256];
	uchar i, j;
} RC4_CTX;

static inline void rc4_init(RC4_CTX *ctx, __global const uchar *key, uint len)
{
	uint n, k = 0;
	uchar j = 0;

	for (n = 0; n < 256; n++)
		ctx->S[n] = n;
	for (n = 0; n < 256; n++) {
		j += ctx->S[n] + key[k];
		swap_byte(ctx->S[n], ctx->S[j]);
		if (++k == len)
			k = 0;
	}
	ctx->i = ctx->j = 0;
}

static inline uchar rc4_next(RC4_CTX *ctx)
{
	ctx->j += ctx->S[++ctx->i];
	swap_byte(ctx->S[ctx->i], ctx->S[ctx->j]);
	return ctx->S[(uchar)(ctx->S[ctx->i] + ctx->S[ctx->j])];
}

__kernel void rc4_crypt(__global const uchar *keys, __global const uint *key_lengths, __global uchar *text,
                        uint text_length, uint drop)
{
	uint gid = get_global_id(0);
	RC4_CTX ctx;

	if (!key_lengths[gid])
		return;
	rc4_init(&ctx, &keys[gid * KEY_STRIDE], key_lengths[gid]);
	for (uint n = 0; n < drop; n++)
		rc4_next(&ctx);
	for (uint n = 0; n < text_length; n++)
		text[gid * TEXT_STRIDE + n] ^= rc4_next(&ctx);
}
