// Shifts hue and scales saturation, by way of HSV.
// launch: global 16 12; local 8 4
// arg in: [192] grid 0 1 0.125
// arg out: [192]
// arg width: 16 | 14
// arg height: 12 | 11
// arg shift: 0.13 | 0.71 | 0.42
// arg saturation: 1.3 | 0.5
float4 rgb_to_hsv(const float4 rgb)
{
  const float top = fmax(rgb.x, fmax(rgb.y, rgb.z));
  const float delta = top - fmin(rgb.x, fmin(rgb.y, rgb.z));
  if(delta < 1e-6f) return (float4)(0.0f, 0.0f, top, rgb.w);

  float h;
  if(rgb.x == top)
    h = (rgb.y - rgb.z) / delta;
  else if(rgb.y == top)
    h = 2.0f + (rgb.z - rgb.x) / delta;
  else
    h = 4.0f + (rgb.x - rgb.y) / delta;
  return (float4)(h / 6.0f, delta / top, top, rgb.w);
}

float4 hsv_to_rgb(const float4 hsv)
{
  const int sector = (int)(hsv.x * 6.0f);
  const float f = hsv.x * 6.0f - sector, v = hsv.z;
  const float p = v * (1.0f - hsv.y);
  const float q = v * (1.0f - hsv.y * f);
  const float t = v * (1.0f - hsv.y * (1.0f - f));
  switch(sector % 6)
  {
    case 0: return (float4)(v, t, p, hsv.w);
    case 1: return (float4)(q, v, p, hsv.w);
    case 2: return (float4)(p, v, t, hsv.w);
    case 3: return (float4)(p, q, v, hsv.w);
    case 4: return (float4)(t, p, v, hsv.w);
    default: return (float4)(v, p, q, hsv.w);
  }
}

__kernel void hue_shift(global const float4 *in, global float4 *out, const int width, const int height,
                        const float shift, const float saturation)
{
  const int x = get_global_id(0), y = get_global_id(1);
  if(x >= width || y >= height) return;

  float4 hsv = rgb_to_hsv(in[y * width + x]);
  hsv.x += shift;
  hsv.x -= floor(hsv.x);
  hsv.y = clamp(hsv.y * saturation, 0.0f, 1.0f);
  out[y * width + x] = hsv_to_rgb(hsv);
}
