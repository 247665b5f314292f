// The integer functions and the conversions, at several widths and with both signs.
// launch: global 32; local 8 | 32
// arg a: [64]
// arg out: [3616] fill 0
__kernel void integers(__global const long *a, __global long *out)
{
    size_t i = get_global_id(0);
    long l0 = a[i], l1 = a[i + 32];
    int x0 = l0, x1 = l1 >> 7;
    uint u0 = x0, u1 = x1;
    char c0 = l0, c1 = l1;
    __global long *to = out + i * 113;
    *to++ = abs(x0); *to++ = clz(x0);
    *to++ = popcount(x0); *to++ = abs_diff(x0, x1);
    *to++ = add_sat(x0, x1); *to++ = sub_sat(x0, x1);
    *to++ = hadd(x0, x1); *to++ = rhadd(x0, x1);
    *to++ = max(x0, x1); *to++ = min(x0, x1);
    *to++ = mul_hi(x0, x1); *to++ = rotate(x0, x1);
    *to++ = mad_hi(x0, x1, x0); *to++ = mad_sat(x0, x1, x0);
    *to++ = select(x0, x1, x0); *to++ = bitselect(x0, x1, abs(x0) > 9 ? x1 : x0);
    *to++ = clamp(x0, min(x0, x1), x1); *to++ = convert_char_sat(x0);
    *to++ = convert_ushort_sat(x0); *to++ = convert_int_sat(x0);
    *to++ = convert_uint_sat(x0); *to++ = convert_long_sat(x0);
    *to++ = convert_ulong_sat(x0); *to++ = as_uint(convert_float_rtp(x0));
    *to++ = as_uint(convert_float_rtn(x0)); *to++ = as_uint(convert_float_rtz(x0));
    *to++ = abs(u0); *to++ = clz(u0);
    *to++ = popcount(u0); *to++ = abs_diff(u0, u1);
    *to++ = add_sat(u0, u1); *to++ = sub_sat(u0, u1);
    *to++ = hadd(u0, u1); *to++ = rhadd(u0, u1);
    *to++ = max(u0, u1); *to++ = min(u0, u1);
    *to++ = mul_hi(u0, u1); *to++ = rotate(u0, u1);
    *to++ = mad_hi(u0, u1, u0); *to++ = mad_sat(u0, u1, u0);
    *to++ = select(u0, u1, u0); *to++ = bitselect(u0, u1, abs(u0) > 9 ? u1 : u0);
    *to++ = clamp(u0, min(u0, u1), u1); *to++ = convert_char_sat(u0);
    *to++ = convert_ushort_sat(u0); *to++ = convert_int_sat(u0);
    *to++ = convert_uint_sat(u0); *to++ = convert_long_sat(u0);
    *to++ = convert_ulong_sat(u0); *to++ = as_uint(convert_float_rtp(u0));
    *to++ = as_uint(convert_float_rtn(u0)); *to++ = as_uint(convert_float_rtz(u0));
    *to++ = abs(c0); *to++ = clz(c0);
    *to++ = popcount(c0); *to++ = abs_diff(c0, c1);
    *to++ = add_sat(c0, c1); *to++ = sub_sat(c0, c1);
    *to++ = hadd(c0, c1); *to++ = rhadd(c0, c1);
    *to++ = max(c0, c1); *to++ = min(c0, c1);
    *to++ = mul_hi(c0, c1); *to++ = rotate(c0, c1);
    *to++ = mad_hi(c0, c1, c0); *to++ = mad_sat(c0, c1, c0);
    *to++ = select(c0, c1, c0); *to++ = bitselect(c0, c1, (char)15);
    *to++ = clamp(c0, min(c0, c1), c1); *to++ = convert_char_sat(c0);
    *to++ = convert_ushort_sat(c0); *to++ = convert_int_sat(c0);
    *to++ = convert_uint_sat(c0); *to++ = convert_long_sat(c0);
    *to++ = convert_ulong_sat(c0); *to++ = as_uint(convert_float_rtp(c0));
    *to++ = as_uint(convert_float_rtn(c0)); *to++ = as_uint(convert_float_rtz(c0));
    *to++ = abs(l0); *to++ = clz(l0);
    *to++ = popcount(l0); *to++ = abs_diff(l0, l1);
    *to++ = add_sat(l0, l1); *to++ = sub_sat(l0, l1);
    *to++ = hadd(l0, l1); *to++ = rhadd(l0, l1);
    *to++ = max(l0, l1); *to++ = min(l0, l1);
    *to++ = mul_hi(l0, l1); *to++ = rotate(l0, l1);
    *to++ = mad_hi(l0, l1, l0); *to++ = mad_sat(l0, l1, l0);
    *to++ = select(l0, l1, l0); *to++ = bitselect(l0, l1, abs(l0) > 9 ? l1 : l0);
    *to++ = clamp(l0, min(l0, l1), l1); *to++ = convert_char_sat(l0);
    *to++ = convert_ushort_sat(l0); *to++ = convert_int_sat(l0);
    *to++ = convert_uint_sat(l0); *to++ = convert_long_sat(l0);
    *to++ = convert_ulong_sat(l0); *to++ = as_uint(convert_float_rtp(l0));
    *to++ = as_uint(convert_float_rtn(l0)); *to++ = as_uint(convert_float_rtz(l0));
    *to++ = upsample(x0, u1); *to++ = upsample(c0, (uchar)c1);
    *to++ = mul24(x0 >> 12, x1 >> 24); *to++ = mad24(u0 >> 20, u1 >> 20, u0);
    *to++ = convert_int_sat_rte(x0 / 1000.0f); *to++ = convert_int_sat_rtp(x0 / 1000.0f);
    *to++ = convert_int_sat_rtn(x0 / 1000.0f); *to++ = convert_int_sat_rtz(x0 / 1000.0f);
    *to++ = as_uint(convert_float_rtn(l0 / 3.0));
}
