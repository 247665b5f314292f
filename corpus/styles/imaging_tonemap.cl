// Maps half-float HDR pixels to sRGB with one of three curves and a vignette.
// launch: global 16 8; local 8 8
// arg hdr: [512] range 0 3
// arg ldr: [384]
// arg s: int:0 float:-1 float:2.5 float:0.4 | int:1 float:0.5 float:4 float:0 | int:2 float:-5 float:1 float:0.8
typedef enum { CURVE_REINHARD, CURVE_RATIONAL, CURVE_LINEAR } curve_t;

typedef struct {
    int curve;
    float stops;
    float white;
    float vignette;
} settings_t;

static float3 encode_srgb(float3 c) {
    return select(1.055f * powr(c, 1.0f / 2.4f) - 0.055f, 12.92f * c, c <= 0.0031308f);
}

static float luminance(float3 c) {
    return dot(c, (float3)(0.2126f, 0.7152f, 0.0722f));
}

__kernel void tonemap(__global const half *hdr, __global float *ldr, const settings_t s) {
    const int2 dim = (int2)(get_global_size(0), get_global_size(1));
    const int2 p = (int2)(get_global_id(0), get_global_id(1));
    const int index = p.x + p.y * dim.x;
    float3 c = vload_half4(index, hdr).xyz * exp2(s.stops);

    if (s.vignette > 0.0f) {
        float r = length(convert_float2(p) / convert_float2(dim) - 0.5f);
        c *= mix(1.0f, 1.0f - s.vignette, smoothstep(0.2f, 0.7f, r));
    }
    if (s.curve == CURVE_REINHARD) {
        float l = luminance(c);
        c *= (1.0f + l / (s.white * s.white)) / (1.0f + l);
    } else if (s.curve == CURVE_RATIONAL) {
        c = c * (2.5f * c + 0.03f) / (c * (2.4f * c + 0.6f) + 0.14f);
    }
    vstore3(encode_srgb(clamp(c, 0.0f, 1.0f)), index, ldr);
}
