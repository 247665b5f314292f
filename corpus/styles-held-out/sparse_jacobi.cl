// A weighted Jacobi sweep on a shifted matrix, with each group's squared residual.
// launch: global 64; local 32
// arg row_jumper: [101] sorted 0 700
// arg col_buffer: [700] range 0 19 | [700] range 0 99
// arg entries: [700] as double
// arg rhs, old_x, new_x: [100] as double
// arg residuals: [2] as double
// arg shared: [32] as double
// arg weight: double:0.6667 | double:1
// arg sigma: double:8 | double:11.5
// arg size: 100 | 83
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define NumericT double
#define FOR_EACH_ROW(i, n) for (unsigned int i = get_global_id(0); i < (n); i += get_global_size(0))

NumericT group_sum(__local NumericT * buffer, NumericT mine)
{
  buffer[get_local_id(0)] = mine;
  for (unsigned int stride = get_local_size(0)/2; stride > 0; stride /= 2)
  {
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_local_id(0) < stride)
      buffer[get_local_id(0)] += buffer[get_local_id(0) + stride];
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  return buffer[0];
}

__kernel void jacobi_sweep(__global const unsigned int * row_jumper, __global const uint * col_buffer,
                           __global const NumericT * entries, NumericT weight, NumericT sigma,
                           __global const NumericT * old_x, __global NumericT * new_x, __global const NumericT * rhs,
                           __global NumericT * residuals, __local NumericT * shared, unsigned int size)
{
  NumericT norm = 0;
  FOR_EACH_ROW(i, size)
  {
    NumericT off_diagonal = 0, diag = sigma;
    for (unsigned int j = row_jumper[i]; j < row_jumper[i+1]; j++)
    {
      unsigned int col = col_buffer[j];
      if (col == i)
        diag += entries[j];
      else
        off_diagonal += entries[j] * old_x[col];
    }
    NumericT r = rhs[i] - off_diagonal - diag * old_x[i];
    new_x[i] = old_x[i] + weight * r / diag;
    norm += r * r;
  }
  norm = group_sum(shared, norm);
  if (get_local_id(0) == 0)
    residuals[get_group_id(0)] = norm;
}
