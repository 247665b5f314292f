// Matrix times vector, with the vector staged through local memory and a tail loop.
// launch: global 64; local 32
// arg m: 50 | 64 | 33
// arg n: 75 | 64 | 20
// arg alpha: float:1.25 | float:-0.5
// arg beta: float:0 | float:0.75
// arg rotated: 0 | 1 | 1
// arg agm: [6500] as float
// arg a_offset: 4 | 0
// arg a_ld: 80
// arg xgm, ygm: [160] as float
// arg x_inc: 1 | 2
#define WGS 32
#define UNROLL 8
#define MultiplyAdd(c, a, b) c += a * b
typedef float real;

static inline real LoadMatrixA(const __global real* restrict agm, const int x, const int y,
                        const int a_ld, const int a_offset) {
  return agm[a_ld*y + x + a_offset];
}

__kernel __attribute__((reqd_work_group_size(WGS, 1, 1)))
void GemvBlocked(const int m, const int n, const real alpha, const real beta, const int rotated,
                 const __global real* restrict agm, const int a_offset, const int a_ld,
                 const __global real* restrict xgm, const int x_inc, __global real* ygm) {
  __local real xlm[WGS];
  const int lid = get_local_id(0);
  const int gid = get_global_id(0);
  const int n_floor = n - n % WGS;
  real acc = 0;

  for (int kwg = 0; kwg < n_floor; kwg += WGS) {
    xlm[lid] = xgm[(kwg + lid)*x_inc];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (gid < m) {
      for (int kloop = 0; kloop < WGS; kloop += UNROLL) {
        #pragma unroll
        for (int _k = 0; _k < UNROLL; _k += 1) {
          const int k = kwg + kloop + _k;
          real value = rotated ? LoadMatrixA(agm, k, gid, a_ld, a_offset) : LoadMatrixA(agm, gid, k, a_ld, a_offset);
          MultiplyAdd(acc, xlm[kloop + _k], value);
        }
      }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  if (gid >= m) { return; }
  for (int k = n_floor; k < n; ++k) {
    real value = rotated ? LoadMatrixA(agm, k, gid, a_ld, a_offset) : LoadMatrixA(agm, gid, k, a_ld, a_offset);
    MultiplyAdd(acc, xgm[k*x_inc], value);
  }
  ygm[gid] = (beta == 0) ? alpha*acc : alpha*acc + beta*ygm[gid];
}
