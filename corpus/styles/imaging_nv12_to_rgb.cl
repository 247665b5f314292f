// NV12 to RGBA in fixed point, a block of two by two pixels to a work-item.
// launch: global 16 8; local 8 4
// arg srcptr: [800] range 0 255
// arg dstptr: [2100]
// arg src_step: 32
// arg src_offset: 0 | 16
// arg dst_step: 128
// arg dst_offset: 0 | 8
// arg rows: 16 | 12
// arg cols: 32 | 26
// arg bgr: 0 | 1
#define SHIFT 14
#define CY  19077
#define CVR 26149
#define CVG (-13320)
#define CUG (-6419)
#define CUB 33050
#define DESCALE(x) (((x) + (1 << (SHIFT - 1))) >> SHIFT)

static inline uchar4 toPixel(int luma, int3 chroma, int bgr)
{
    int3 c = DESCALE(mul24(max(luma - 16, 0), CY) + chroma);
    return convert_uchar4_sat((int4)(bgr ? c.zyx : c, 255));
}

__kernel void NV12toRGBA(__global const uchar* srcptr, int src_step, int src_offset,
                         __global uchar* dstptr, int dst_step, int dst_offset, int rows, int cols, int bgr)
{
    int x = get_global_id(0) << 1;
    int y = get_global_id(1) << 1;

    if (x < cols && y < rows)
    {
        __global const uchar* ysrc = srcptr + mad24(y, src_step, x + src_offset);
        __global const uchar* uvsrc = srcptr + mad24(rows + (y >> 1), src_step, x + src_offset);
        __global uchar* dst = dstptr + mad24(y, dst_step, mad24(x, 4, dst_offset));

        int U = uvsrc[0] - 128, V = uvsrc[1] - 128;
        int3 chroma = (int3)(CVR * V, mad24(CVG, V, CUG * U), CUB * U);

        vstore4(toPixel(ysrc[0], chroma, bgr), 0, dst);
        vstore4(toPixel(ysrc[1], chroma, bgr), 1, dst);
        vstore4(toPixel(ysrc[src_step], chroma, bgr), 0, dst + dst_step);
        vstore4(toPixel(ysrc[src_step + 1], chroma, bgr), 1, dst + dst_step);
    }
}
