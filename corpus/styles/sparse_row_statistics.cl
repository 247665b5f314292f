// A norm of each row, and its strong connections for algebraic multigrid.
// launch: global 96; local 32
// arg Ap: [91] sorted 0 600
// arg Aj: [600] range 0 89
// arg Ax: [600] grid -4 4 0.125
// arg norms: [90]
// arg strong: [600]
// arg bandwidth: [1] fill 0
// arg n: 90 | 77
// arg option: 0 | 1 | 2
// arg theta: 0.25 | 0.5
#define NORM_INF 0
#define NORM_1   1
#define NORM_2   2
#define ROW_LOOP(jj) for (int jj = row_start; jj < row_end; jj++)

__kernel void row_statistics(int n, __global const int *Ap, __global const int *Aj, __global const float *Ax,
                             int option, float theta, __global float *norms, __global char *strong,
                             __global uint *bandwidth)
{
   int i = get_global_id(0);
   if (i >= n) { return; }

   int   row_start = Ap[i], row_end = Ap[i + 1];
   float value = 0.0f, most_negative = 0.0f;
   uint  reach = 0;

   switch (option)
   {
      case NORM_INF:
         ROW_LOOP(jj) { value = fmax(value, fabs(Ax[jj])); }
         break;
      case NORM_1:
         ROW_LOOP(jj) { value += fabs(Ax[jj]); }
         break;
      case NORM_2:
         ROW_LOOP(jj) { value += pown(Ax[jj], 2); }
         value = sqrt(value);
         break;
   }
   norms[i] = value;

   ROW_LOOP(jj)
   {
      if (Aj[jj] != i) { most_negative = fmin(most_negative, Ax[jj]); }
      reach = max(reach, abs_diff(Aj[jj], i));
   }
   ROW_LOOP(jj)
   {
      strong[jj] = Aj[jj] != i && Ax[jj] < theta * most_negative;
   }
   atomic_max(bandwidth, reach);
}
