// ChaCha20 in counter mode, a block to a work-item.
// launch: global 64; local 32
// arg data: [64]
// arg key: [8]
// arg nonce: 7 0x4a000000 | 0xdeadbeef 1
// arg counter: 1 | 0xfffffff0
// arg rounds: 20 | 8 | 12
// arg blocks: 64 | 50
#define ROTL32(v, n) rotate((uint)(v), (uint)(n))
#define QR(a, b, c, d)                          \
	x[a] += x[b]; x[d] = ROTL32(x[d] ^ x[a], 16); \
	x[c] += x[d]; x[b] = ROTL32(x[b] ^ x[c], 12); \
	x[a] += x[b]; x[d] = ROTL32(x[d] ^ x[a], 8);  \
	x[c] += x[d]; x[b] = ROTL32(x[b] ^ x[c], 7)

__kernel void chacha_xor(__global uint16 *data, __constant uint *key, uint2 nonce, ulong counter, int rounds, uint blocks)
{
	uint gid = get_global_id(0);
	uint in[16] = { 0x61707865, 0x3320646e, 0x79622d32, 0x6b206574 };
	uint x[16];
	int i;

	if (gid >= blocks)
		return;

	counter += gid;
	for (i = 0; i < 8; i++)
		in[4 + i] = key[i];
	in[12] = (uint)counter;
	in[13] = (uint)(counter >> 32);
	in[14] = nonce.x;
	in[15] = nonce.y;

	for (i = 0; i < 16; i++)
		x[i] = in[i];
	for (i = rounds; i > 0; i -= 2) {
		QR(0, 4, 8, 12); QR(1, 5, 9, 13); QR(2, 6, 10, 14); QR(3, 7, 11, 15);
		QR(0, 5, 10, 15); QR(1, 6, 11, 12); QR(2, 7, 8, 13); QR(3, 4, 9, 14);
	}
	data[gid] ^= vload16(0, x) + vload16(0, in);
}
