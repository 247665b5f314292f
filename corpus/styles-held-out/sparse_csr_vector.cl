// CSR matrix times vector, with eight work-items to a row.
// launch: global 256; local 64
// arg row_indices: [61] sorted 0 900
// arg column_indices: [900] range 0 49
// arg elements: [900]
// arg x, result: [130]
// arg layout_x: 0 1 50 50 | 3 2 50 128
// arg layout_result: 0 1 60 60 | 5 2 47 128
// arg alpha: 1 | -0.5
// arg beta: 0 | 2
#define LANES 8

__kernel void vec_mul_lanes(
          __global const unsigned int * row_indices,
          __global const unsigned int * column_indices,
          __global const float * elements,
          __global const float * x,
          uint4 layout_x,
          float alpha,
          __global float * result,
          uint4 layout_result,
          float beta)
{
  __local float partial[64];
  const unsigned int lid = get_local_id(0);
  const unsigned int lane = lid % LANES;
  const unsigned int rows_per_group = get_local_size(0) / LANES;

  for (unsigned int first = get_group_id(0) * rows_per_group; first < layout_result.z; first += get_global_size(0) / LANES)
  {
    unsigned int row = first + lid / LANES;
    float dot_prod = 0;
    if (row < layout_result.z)
      for (unsigned int i = row_indices[row] + lane; i < row_indices[row+1]; i += LANES)
        dot_prod += elements[i] * x[column_indices[i] * layout_x.y + layout_x.x];
    partial[lid] = dot_prod;

    for (unsigned int k = LANES / 2; k > 0; k /= 2)
    {
      barrier(CLK_LOCAL_MEM_FENCE);
      if (lane < k)
        partial[lid] += partial[lid + k];
    }
    if (lane == 0 && row < layout_result.z)
    {
      __global float * y = result + row * layout_result.y + layout_result.x;
      *y = alpha * partial[lid] + ((beta != 0) ? beta * *y : 0);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
  }
}
