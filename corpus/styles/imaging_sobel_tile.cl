// Sobel gradients from a tile with a halo, as a magnitude and one of four directions.
// launch: global 32 16; local 16 8
// arg image: [512] range 0 255
// arg magnitude, direction: [512]
// arg size: 32 16 | 29 14
// arg useL2: 1 | 0
#define TILE_W 16
#define TILE_H 8
#define TAN_22_5 13573 /* Q15 */
#define P(dx, dy) tile[ly + 1 + (dy)][lx + 1 + (dx)]

__kernel __attribute__((reqd_work_group_size(TILE_W, TILE_H, 1)))
void sobel(__global const uchar *image, __global float *magnitude, __global uchar *direction, int2 size, int useL2)
{
    __local short tile[TILE_H + 2][TILE_W + 2];
    const int lx = get_local_id(0), ly = get_local_id(1);
    const int x0 = get_group_id(0) * TILE_W, y0 = get_group_id(1) * TILE_H;

    for (int i = ly * TILE_W + lx; i < (TILE_H + 2) * (TILE_W + 2); i += TILE_W * TILE_H) {
        int ty = i / (TILE_W + 2), tx = i % (TILE_W + 2);
        int2 p = clamp((int2)(x0 + tx - 1, y0 + ty - 1), (int2)0, size - 1);
        tile[ty][tx] = image[p.y * size.x + p.x];
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    if (x0 + lx >= size.x || y0 + ly >= size.y)
        return;

    int gx = P(1, -1) - P(-1, -1) + 2 * (P(1, 0) - P(-1, 0)) + P(1, 1) - P(-1, 1);
    int gy = P(-1, 1) - P(-1, -1) + 2 * (P(0, 1) - P(0, -1)) + P(1, 1) - P(1, -1);
    int ax = abs(gx), ay = abs(gy);
    int index = (y0 + ly) * size.x + x0 + lx;

    magnitude[index] = useL2 ? hypot((float)gx, (float)gy) : (float)(ax + ay);
    if ((ay << 15) < ax * TAN_22_5)
        direction[index] = 0;
    else if ((ax << 15) < ay * TAN_22_5)
        direction[index] = 2;
    else
        direction[index] = (gx ^ gy) < 0 ? 3 : 1;
}
