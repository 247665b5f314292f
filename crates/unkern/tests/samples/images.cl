// Each kind of image, each class of channels, and each way to come by a sampler.

__constant sampler_t edge = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_NEAREST;
__constant sampler_t border = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP | CLK_FILTER_NEAREST;
__constant sampler_t smooth = CLK_NORMALIZED_COORDS_FALSE | CLK_ADDRESS_CLAMP_TO_EDGE | CLK_FILTER_LINEAR;
__constant sampler_t tiled = CLK_NORMALIZED_COORDS_TRUE | CLK_ADDRESS_REPEAT | CLK_FILTER_NEAREST;

__kernel void shift(read_only image2d_t in, write_only image2d_t out, int dy)
{
    int x = get_global_id(0), y = get_global_id(1);
    write_imagef(out, (int2)(x, y), 2 * read_imagef(in, edge, (int2)(x, 3 * y + dy)));
}

__kernel void constants(read_only image2d_t in, __global const float2 *at, __global float4 *out)
{
    int i = get_global_id(0);
    out[4 * i] = read_imagef(in, border, at[i]);
    out[4 * i + 1] = read_imagef(in, smooth, at[i]);
    out[4 * i + 2] = read_imagef(in, tiled, at[i]);
    out[4 * i + 3] = read_imagef(in, edge, (int2)(1, 0));
}

__kernel void passed(read_only image1d_t row, read_only image1d_array_t rows,
                     read_only image2d_array_t layers, read_only image3d_t volume, sampler_t s,
                     __global const float4 *at, __global float4 *out)
{
    int i = get_global_id(0);
    out[4 * i] = read_imagef(row, s, at[i].x);
    out[4 * i + 1] = read_imagef(rows, s, at[i].xy);
    out[4 * i + 2] = read_imagef(layers, s, at[i]);
    out[4 * i + 3] = read_imagef(volume, s, at[i]);
}

__kernel void integers(read_only image1d_buffer_t in, read_only image2d_t other,
                       write_only image1d_buffer_t out, write_only image2d_array_t layers)
{
    int x = get_global_id(0);
    write_imagei(out, x, read_imagei(in, x) >> 3);
    write_imageui(layers, (int4)(x, 1, 0, 0), (uint4)(read_imageui(other, (int2)(x, 1)).z / 3, 7, 0, 0));
}

__kernel void queries(read_only image1d_buffer_t row, read_only image1d_array_t rows,
                      write_only image2d_array_t layers, read_only image3d_t volume, __global int *out)
{
    int4 size = get_image_dim(volume);
    out[0] = get_image_width(row);
    out[1] = get_image_array_size(rows);
    out[2] = get_image_array_size(layers) * 4;
    out[3] = get_image_height(layers) - 1;
    out[4] = size.x + 100 * size.y + 10000 * size.z + size.w;
    out[5] = get_image_channel_order(volume);
    out[6] = get_image_channel_data_type(volume);
    out[7] = get_image_channel_order(rows) == CLK_RGBA;
}

float red(read_only image2d_t from, sampler_t s, int x)
{
    return read_imagef(from, s, (int2)(x, 1)).x;
}

// An optimiser makes one call of these.
__kernel void chosen(read_only image2d_t a, read_only image2d_t b, read_only image2d_t c,
                     write_only image1d_t out)
{
    int x = get_global_id(0);
    float found;
    switch (x % 3) {
    case 0: found = red(a, edge, x); break;
    case 1: found = red(b, edge, x); break;
    default: found = red(c, edge, x);
    }
    write_imagef(out, x, (float4)(found));
}
