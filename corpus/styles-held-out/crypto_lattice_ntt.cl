// A number-theoretic transform modulo 3329 in local memory, forward or inverse.
// launch: global 128; local 64
// arg polys: [256] range -1664 1664
// arg zetas: [64] range -1664 1664
// arg inverse: 0 | 1
#define N 128
#define Q 3329
#define QINV 62209u

typedef short int16_t;
typedef int int32_t;

static int16_t fqmul(int16_t a, int16_t b) {
  int32_t product = (int32_t)a * b;
  int16_t m = as_short((ushort)((uint)product * QINV));
  return (product - (int32_t)m * Q) >> 16;
}

static int16_t canonical(int16_t a) {
  a %= Q;
  return a + ((a >> 15) & Q);
}

__kernel void poly_ntt(__global short *polys, __constant short *zetas, int inverse) {
  __local int16_t r[N];
  const unsigned int tid = get_local_id(0);
  __global int16_t *poly = polys + get_group_id(0) * N;

  r[tid] = poly[tid];
  r[tid + N / 2] = poly[tid + N / 2];

  for (unsigned int layer = 0; layer < 6; layer++) {
    const unsigned int len = inverse ? 2u << layer : (N / 2) >> layer;
    const unsigned int block = tid / len;
    const unsigned int j = 2 * len * block + tid % len;
    const int16_t zeta = zetas[N / 2 / len + block];
    barrier(CLK_LOCAL_MEM_FENCE);
    const int16_t lo = r[j], hi = r[j + len];
    if (inverse) {
      r[j] = (lo + hi) % Q;
      r[j + len] = fqmul(zeta, hi - lo);
    } else {
      const int16_t t = fqmul(zeta, hi);
      r[j] = lo + t;
      r[j + len] = lo - t;
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);

  poly[tid] = canonical(r[tid]);
  poly[tid + N / 2] = canonical(r[tid + N / 2]);
}
