// The math and common functions.
// launch: global 32; local 8 | 32
// arg a: [32] range 0.1 0.45
// arg b: [32] range 1 4
// arg out: [3520] fill 0
__kernel void math(__global const float *a, __global const float *b, __global float *out)
{
    size_t i = get_global_id(0);
    float x = a[i], y = b[i], whole;
    int n = (int)i % 5 - 2;
    __global float *to = out + i * 110;
    *to++ = acos(x); *to++ = acospi(x); *to++ = asin(x);
    *to++ = asinh(x); *to++ = asinpi(x); *to++ = atan(x);
    *to++ = atanh(x); *to++ = atanpi(x); *to++ = cbrt(x);
    *to++ = ceil(x); *to++ = cos(x); *to++ = cosh(x);
    *to++ = cospi(x); *to++ = degrees(x); *to++ = erf(x);
    *to++ = erfc(x); *to++ = exp(x); *to++ = exp2(x);
    *to++ = exp10(x); *to++ = expm1(x); *to++ = fabs(x);
    *to++ = floor(x); *to++ = lgamma(x); *to++ = log(x);
    *to++ = log2(x); *to++ = log10(x); *to++ = log1p(x);
    *to++ = logb(x); *to++ = radians(x); *to++ = rint(x);
    *to++ = round(x); *to++ = rsqrt(x); *to++ = sign(x);
    *to++ = sin(x); *to++ = sinh(x); *to++ = sinpi(x);
    *to++ = sqrt(x); *to++ = tan(x); *to++ = tanh(x);
    *to++ = tanpi(x); *to++ = tgamma(x); *to++ = trunc(x);
    *to++ = half_cos(x); *to++ = half_exp(x); *to++ = half_exp2(x);
    *to++ = half_exp10(x); *to++ = half_log(x); *to++ = half_log2(x);
    *to++ = half_log10(x); *to++ = half_recip(x); *to++ = half_rsqrt(x);
    *to++ = half_sin(x); *to++ = half_sqrt(x); *to++ = half_tan(x);
    *to++ = native_cos(x); *to++ = native_exp(x); *to++ = native_exp2(x);
    *to++ = native_exp10(x); *to++ = native_log(x); *to++ = native_log2(x);
    *to++ = native_log10(x); *to++ = native_recip(x); *to++ = native_rsqrt(x);
    *to++ = native_sin(x); *to++ = native_sqrt(x); *to++ = native_tan(x);
    *to++ = atan2(x, y); *to++ = atan2pi(x, y); *to++ = copysign(x, y);
    *to++ = fdim(x, y); *to++ = fmax(x, y); *to++ = fmin(x, y);
    *to++ = fmod(x, y); *to++ = hypot(x, y); *to++ = max(x, y);
    *to++ = maxmag(x, y); *to++ = min(x, y); *to++ = minmag(x, y);
    *to++ = nextafter(x, y); *to++ = pow(x, y); *to++ = powr(x, y);
    *to++ = remainder(x, y); *to++ = step(x, y); *to++ = half_divide(x, y);
    *to++ = native_divide(x, y); *to++ = half_powr(x, y); *to++ = native_powr(x, y);
    *to++ = acosh(y); *to++ = fma(x, y, x); *to++ = mad(x, y, x);
    *to++ = mix(y, 3.0f, x); *to++ = clamp(x, 0.2f, 0.3f); *to++ = smoothstep(0.0f, y, x);
    *to++ = pown(x, n); *to++ = rootn(x, 3); *to++ = ldexp(x, n);
    *to++ = ilogb(x); *to++ = isnan(nan((uint)n)); *to++ = fract(x + y, &whole);
    *to++ = whole; *to++ = modf(x - y, &whole); *to++ = whole;
    *to++ = sincos(y, &whole); *to++ = whole; *to++ = frexp(y, &n);
    *to++ = n; *to++ = remquo(y, x, &n); *to++ = n & 7;
    *to++ = lgamma_r(-x, &n); *to++ = n;
}
