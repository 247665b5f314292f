// Replaces outliers with the median of their three-by-three neighbourhood.
// launch: global 24 16; local 8 8
// arg src, dst: [384] range 0 4095
// arg w: 24 | 21
// arg h: 16 | 13
// arg threshold: 600 | 0 | 1500
#define SORT2(a, b) do { ushort lo_ = min(a, b); b = max(a, b); a = lo_; } while (0)
#define SORT3(a, b, c) do { SORT2(a, b); SORT2(b, c); SORT2(a, b); } while (0)

static int mirror(int i, int n)
{
    if (i < 0) return -i;
    if (i >= n) return 2 * n - i - 2;
    return i;
}

__kernel void despeckle(__global const ushort *src, __global ushort *dst, int w, int h, ushort threshold)
{
    const int2 pos = (int2)(get_global_id(0), get_global_id(1));
    if (any(pos >= (int2)(w, h)))
        return;

    ushort v[3][3];
    for (int r = 0; r < 3; ++r)
        for (int c = 0; c < 3; ++c)
            v[r][c] = src[mirror(pos.y + r - 1, h) * w + mirror(pos.x + c - 1, w)];
    const ushort centre = v[1][1];

    for (int r = 0; r < 3; ++r)
        SORT3(v[r][0], v[r][1], v[r][2]);
    for (int c = 0; c < 3; ++c)
        SORT3(v[0][c], v[1][c], v[2][c]);
    SORT3(v[0][2], v[1][1], v[2][0]);

    dst[pos.y * w + pos.x] = abs_diff(centre, v[1][1]) > threshold ? v[1][1] : centre;
}
