// MD4 of short candidates, checked against a bitmap of wanted digests.
// launch: global 128; local 64
// arg pws: [640] as uint
// arg bitmap: [32]
// arg digests: [128]
// arg hits: [1] fill 0
// arg gid_max: 128 | 115
typedef uint u32;
typedef ulong u64;

typedef struct pw
{
  u32 i[4];
  u32 pw_len;

} pw_t;

#define MD4_F(x,y,z) bitselect ((z), (y), (x))
#define MD4_G(x,y,z) bitselect ((x), (y), ((x) ^ (z)))
#define MD4_H(x,y,z) ((x) ^ (y) ^ (z))

#define STEP(f,a,b,c,d,x,K,s) { a += K + x + f (b, c, d); a = rotate (a, s); }

#define FOUR(f,K,i0,i1,i2,i3,s0,s1,s2,s3) \
  STEP (f, a, b, c, d, w[i0], K, s0);     \
  STEP (f, d, a, b, c, w[i1], K, s1);     \
  STEP (f, c, d, a, b, w[i2], K, s2);     \
  STEP (f, b, c, d, a, w[i3], K, s3);

__kernel void md4_search (__global const pw_t *pws, __global const uint *bitmap, __global uint4 *digests, __global uint *hits, const ulong gid_max)
{
  const u64 gid = get_global_id (0);

  if (gid >= gid_max) return;

  const u32 len = pws[gid].pw_len & 15;

  u32 w[16] = { 0 };

  for (u32 idx = 0; idx <= len / 4; idx++) w[idx] = pws[gid].i[idx];

  const u32 shift = (len & 3) * 8;

  w[len / 4] = (w[len / 4] & ((1u << shift) - 1)) | (0x80u << shift);
  w[14] = len * 8;

  u32 a = 0x67452301, b = 0xefcdab89, c = 0x98badcfe, d = 0x10325476;

  #pragma unroll
  for (int i = 0; i < 16; i += 4) { FOUR (MD4_F, 0, i, i + 1, i + 2, i + 3, 3u, 7u, 11u, 19u) }

  #pragma unroll
  for (int i = 0; i < 4; i++) { FOUR (MD4_G, 0x5a827999u, i, i + 4, i + 8, i + 12, 3u, 5u, 9u, 13u) }

  FOUR (MD4_H, 0x6ed9eba1u, 0,  8, 4, 12, 3u, 9u, 11u, 15u)
  FOUR (MD4_H, 0x6ed9eba1u, 2, 10, 6, 14, 3u, 9u, 11u, 15u)
  FOUR (MD4_H, 0x6ed9eba1u, 1,  9, 5, 13, 3u, 9u, 11u, 15u)
  FOUR (MD4_H, 0x6ed9eba1u, 3, 11, 7, 15, 3u, 9u, 11u, 15u)

  if ((bitmap[(a >> 5) & 31] & (1u << (a & 31))) == 0) return;

  digests[gid] = (uint4) (a + 0x67452301, b + 0xefcdab89, c + 0x98badcfe, d + 0x10325476);

  atomic_inc (hits);
}
