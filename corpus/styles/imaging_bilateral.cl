// An edge-preserving blur of RGBA floats.
// launch: global 16 16; local 8 8
// arg in, out: [256] range 0 1
// arg width: 16 | 13
// arg height: 16 | 15 | 9
// arg radius: 2 | 1 | 3
// arg sigma_s: 1.5
// arg sigma_r: 0.4 | 0.8
static inline float4
read_clamped(global const float4 *img, const int x, const int y, const int width, const int height)
{
  return img[mad24(clamp(y, 0, height - 1), width, clamp(x, 0, width - 1))];
}

__kernel void
bilateral(global const float4 *in, global float4 *out, const int width, const int height,
          const int radius, const float sigma_s, const float sigma_r)
{
  const int x = get_global_id(0);
  const int y = get_global_id(1);

  if(x >= width || y >= height) return;

  const float4 centre = read_clamped(in, x, y, width, height);
  const float inv_s = -0.5f / (sigma_s * sigma_s);
  const float inv_r = -0.5f / (sigma_r * sigma_r);
  float4 sum = (float4)0.0f;
  float wsum = 0.0f;

  for(int j = -radius; j <= radius; j++)
    for(int i = -radius; i <= radius; i++)
    {
      const float4 px = read_clamped(in, x + i, y + j, width, height);
      const float3 d = px.xyz - centre.xyz;
      const float w = exp((i * i + j * j) * inv_s + dot(d, d) * inv_r);
      sum += w * px;
      wsum += w;
    }

  sum /= wsum;
  sum.w = centre.w;
  out[mad24(y, width, x)] = sum;
}
