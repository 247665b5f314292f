// A complex matrix in ELL form with a CSR remainder, times a vector.
// launch: global 64; local 32
// arg ell_col: [320] range -12 59
// arg ell_val: [320] as double2
// arg csr_ptr: [81] sorted 0 100
// arg csr_col: [100] range 0 59
// arg csr_val: [100] as double2
// arg in, out: [80] as double2
// arg n: 80 | 53
// arg ell_w: 4 | 2
// arg ell_pitch: 80
// arg conjugate: 0 | 1
#pragma OPENCL EXTENSION cl_khr_fp64: enable
typedef double2 value_type;

value_type mul_add(value_type a, value_type b, value_type c, char conjugate)
{
  if (conjugate) a.y = -a.y;
  return c + (value_type)(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}

__kernel void hybrid_ell_spmv
(
  ulong n, ulong ell_w, ulong ell_pitch, char conjugate,
  global const long * ell_col, global const value_type * ell_val,
  global const long * csr_ptr, global const long * csr_col, global const value_type * csr_val,
  global const value_type * in, global value_type * out
)
{
  for(ulong i = get_global_id(0); i < n; i += get_global_size(0))
  {
    value_type sum = 0;
    for(ulong j = 0; j < ell_w; ++j)
    {
      long c = ell_col[i + j * ell_pitch];
      if (c >= 0) sum = mul_add(ell_val[i + j * ell_pitch], in[c], sum, conjugate);
    }
    for(long j = csr_ptr[i], e = csr_ptr[i + 1]; j < e; ++j)
    {
      sum = mul_add(csr_val[j], in[csr_col[j]], sum, conjugate);
    }
    out[i] = sum;
  }
}
