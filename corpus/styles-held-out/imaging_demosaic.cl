// Bilinear demosaicing of a Bayer mosaic, with black level and white balance.
// launch: global 16 16; local 16 4
// arg raw: [256] range 0 16383
// arg rgb: [256]
// arg width: 16 | 14
// arg height: 16 | 12
// arg pattern: 0x94 | 0x61 | 0x16
// arg black: 512 | 2048
// arg gains: [3] range 1 2.5
#define RED 0
#define GREEN 1
#define BLUE 2

int colour_at(const int row, const int col, const unsigned int pattern)
{
  return pattern >> (((row & 1) * 2 + (col & 1)) * 2) & 3;
}

__kernel void
demosaic_bilinear(global const ushort *raw, global float4 *rgb, const int width, const int height,
                  const unsigned int pattern, const ushort black, constant float *gains)
{
  const int col = get_global_id(0);
  const int row = get_global_id(1);
  if(col >= width || row >= height) return;

  float sum[3] = { 0.0f };
  int count[3] = { 0 };
  const int own = colour_at(row, col, pattern);

  for(int r = row - 1; r <= row + 1; r++)
  {
    if(r < 0 || r >= height) continue;
    for(int c = max(col - 1, 0); c <= min(col + 1, width - 1); c++)
    {
      const int colour = colour_at(r, c, pattern);
      if(colour == own && (r != row || c != col)) continue;
      sum[colour] += sub_sat(raw[r * width + c], black);
      count[colour]++;
    }
  }

  for(int k = 0; k < 3; k++) sum[k] *= gains[k] / (count[k] * (16383.0f - black));
  rgb[row * width + col] = fmin((float4)(sum[RED], sum[GREEN], sum[BLUE], 0.0f), 1.0f);
}
