//: half_value
static float half_value(ushort bits)
{
    return vload_half(0, (const half *)&bits);
}
//: half_bits
static ushort half_bits(float value)
{
    ushort bits;
    vstore_half(value, 0, (half *)&bits);
    return bits;
}
//: round_to_half_T_R
static float round_to_half_T_R(T value)
{
    ushort bits;
    vstore_half_R(value, 0, (half *)&bits);
    return vload_half(0, (const half *)&bits);
}
//: funnel_right_T
// The low half of the pair high:low, shifted right.
static T funnel_right_T(T high, T low, uint count)
{
    count %= BITS;
    return count == 0 ? low : (high << (BITS - count)) | (low >> count);
}
//: trailing_zeros_T
static T trailing_zeros_T(T value)
{
    return popcount((T)(~value & (value - 1u)));
}
//: reverse_bits_T
static T reverse_bits_T(T value)
{
    T reversed = 0;
    for (uint bit = 0; bit < BITS; bit++)
        reversed = (reversed << 1) | ((value >> bit) & 1);
    return reversed;
}
//: float_class_T
// One bit for each class, from signalling NaN up to positive infinity.
static uint float_class_T(T value, T least_normal)
{
    if (isnan(value))
        return (as_U(value) >> (MANTISSA - 1)) & 1 ? 2 : 1;
    uint distance = isinf(value) ? 3 : fabs(value) >= least_normal ? 2 : as_U(value) << 1 != 0;
    return signbit(value) ? 32 >> distance : 64 << distance;
}
//: fraction_T
static T fraction_T(T value, T below_one)
{
    T rest = value - floor(value);
    return rest > below_one ? below_one : rest;
}
//: mantissa_T
static T mantissa_T(T value)
{
    int exponent;
    return isfinite(value) ? frexp(value, &exponent) : value;
}
//: exponent_T
static int exponent_T(T value)
{
    int exponent;
    frexp(value, &exponent);
    return isfinite(value) && value != 0 ? exponent : 0;
}
//: division_scale_T
// The power of two by which to scale an operand of a division, with 1 added if the quotient must
// be scaled back.
static int division_scale_T(T value, T denominator, T numerator)
{
    int above = as_U(fabs(numerator)) >> MANTISSA;
    int below = as_U(fabs(denominator)) >> MANTISSA;
    bool is_huge = below >= (BITS == 32 ? 253 : 2045);
    if (above - below >= (BITS == 32 ? 96 : 768))
        return value == denominator ? 2 * BITS + 1 : 1;
    if (below - above >= (BITS == 32 ? 96 : 768))
        return is_huge != (value == denominator) ? 1 : is_huge ? -2 * BITS + 1 : 2 * BITS + 1;
    return is_huge ? -2 * BITS : below == 0 || above <= MANTISSA + 1 ? 2 * BITS : 0;
}
//: division_step_T
// Rounds once: where scaling meets a tie, what the sum lost decides it.
static T division_step_T(T a, T b, T c, bool rescale)
{
    int power = !rescale ? 0 : fabs(c) >= 2 ? 2 * BITS : -2 * BITS;
    T sum = fma(a, b, c), lost = fma(a, b, c - sum), rounded = ldexp(sum, power);
    T nudged = ldexp(nextafter(sum, lost * INFINITY), power);
    return lost != 0 && sum - ldexp(rounded, -power) == ldexp(nudged, -power) - sum ? nudged : rounded;
}
//: division_fixup_T
static T division_fixup_T(T estimate, T denominator, T numerator)
{
    int gap = (int)(as_U(fabs(denominator)) >> MANTISSA) - (int)(as_U(fabs(numerator)) >> MANTISSA);
    T quotient = numerator / denominator;
    if (!isfinite(numerator) || !isfinite(denominator) || numerator == 0 || denominator == 0)
        return quotient;
    return copysign(gap > (BITS == 32 ? 150 : 1075) ? 0 : isnan(estimate) ? INFINITY : estimate, quotient);
}
//: flushed_T
static T flushed_T(T x)
{
    return fabs(x) < LEAST_NORMAL ? copysign((T)0, x) : x;
}
//: flushed_half
static float flushed_half(float x)
{
    return fabs(x) < 0x1p-14f ? copysign(0.0f, x) : x;
}
//: flushed_recip
// As the hardware's reciprocal, which knows no denormals.
static float flushed_recip(float x)
{
    return copysign(fabs(x) < FLT_MIN ? INFINITY : fabs(x) > 0x1p126f ? 0.0f : 1.0f / x, x);
}
//: ieee_fmin_T
// As fmin, but a signalling NaN wins.
static T ieee_fmin_T(T a, T b)
{
    T nan = isnan(a) && !(as_U(a) >> (MANTISSA - 1) & 1) ? a : b;
    return isnan(nan) && !(as_U(nan) >> (MANTISSA - 1) & 1) ? nan + nan : fmin(a, b);
}
//: ieee_fmax_T
// As fmax, but a signalling NaN wins.
static T ieee_fmax_T(T a, T b)
{
    T nan = isnan(a) && !(as_U(a) >> (MANTISSA - 1) & 1) ? a : b;
    return isnan(nan) && !(as_U(nan) >> (MANTISSA - 1) & 1) ? nan + nan : fmax(a, b);
}
//: gradual_fma
// As fma, with denormals even where the compiler flushes them.
static float gradual_fma(float a, float b, float c)
{
    double x[3] = {a, b, c};
    uint bits[3] = {as_uint(a), as_uint(b), as_uint(c)};
    for (int i = 0; i < 3; i++)
        if (!(bits[i] & 0x7f800000))
            x[i] = (bits[i] & 0x7fffff) * (bits[i] >> 31 ? -0x1p-149 : 0x1p-149);
    double product = x[0] * x[1], sum = product + x[2], part = sum - product;
    double lost = (product - (sum - part)) + (x[2] - part);
    if (isfinite(sum) && lost != 0 && !(as_ulong(sum) & 1))
        sum = nextafter(sum, lost * INFINITY);
    if (!(fabs(sum) < 0x1p-126))
        return sum;
    return as_float((uint)(as_ulong(sum) >> 63 << 31) | (uint)rint(fabs(sum) * 0x1p149));
}
//: two_over_pi_segment
// The 53 bits of 2 / pi that matter for reducing an angle.
static double two_over_pi_segment(double angle, uint segment)
{
    int exponent = as_ulong(fabs(angle)) >> 52;
    int skipped = (segment & 31) * 53 + max(exponent - 1077, 0);
    ulong high = skipped / 64 < 19 ? two_over_pi_bits[skipped / 64] : 0;
    ulong low = skipped / 64 < 18 ? two_over_pi_bits[skipped / 64 + 1] : 0;
    ulong window = (high << (skipped % 64)) | (low >> 1 >> (63 - skipped % 64));
    return ldexp((double)(window >> 11), (exponent >= 1968 ? 75 : -53) - skipped);
}
//: lane_index
static uint lane_index(void)
{
    return __builtin_amdgcn_mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, 0));
}
//: kept_apart
// Keeps clang from merging a DPP move into a subtraction or shift whose operands it then swaps.
static int kept_apart(int value)
{
    __asm__("" : "+v"(value));
    return value;
}
//: sync_wave
static void sync_wave(void)
{
    __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "wavefront");
    __builtin_amdgcn_wave_barrier();
}
//: order_lanes
// The binary's lanes run in step. If these accesses pass data between work-items, which its code
// does not show, the device needs sub-groups.
static void order_lanes(void)
{
#if defined(cl_khr_subgroups) && __OPENCL_C_VERSION__ >= 200
    sub_group_barrier(CLK_LOCAL_MEM_FENCE);
#else
    mem_fence(CLK_LOCAL_MEM_FENCE);
#endif
}
//: gamma_sign_T
static int gamma_sign_T(T value)
{
    int sign;
    lgamma_r(value, &sign);
    return sign;
}
//: quotient_bits_T
static int quotient_bits_T(T a, T b)
{
    int quotient;
    remquo(a, b, &quotient);
    return quotient;
}
