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
//: round_to_half
static float $NAME($T value)
{
    ushort bits;
    vstore_half_$R(value, 0, (half *)&bits);
    return vload_half(0, (const half *)&bits);
}
//: trailing_zeros
static $T $NAME($T value)
{
    return popcount(($T)(~value & (value - 1u)));
}
//: float_class
// One bit for each class, from signalling NaN up to positive infinity.
static uint $NAME($T value, $T least_normal)
{
    if (isnan(value))
        return ($AS_U(value) >> ($MANTISSA - 1)) & 1 ? 2 : 1;
    uint distance = isinf(value) ? 3 : fabs(value) >= least_normal ? 2 : $AS_U(value) << 1 != 0;
    return signbit(value) ? 32 >> distance : 64 << distance;
}
//: fraction
static $T $NAME($T value, $T below_one)
{
    $T rest = value - floor(value);
    return rest > below_one ? below_one : rest;
}
//: mantissa
static $T $NAME($T value)
{
    int exponent;
    return isfinite(value) ? frexp(value, &exponent) : value;
}
//: exponent
static int $NAME($T value)
{
    int exponent;
    frexp(value, &exponent);
    return isfinite(value) && value != 0 ? exponent : 0;
}
//: division_scale
// The power of two by which to scale an operand of a division, with 1 added if the quotient must
// be scaled back.
static int $NAME($T value, $T denominator, $T numerator)
{
    int above = $AS_U(fabs(numerator)) >> $MANTISSA;
    int below = $AS_U(fabs(denominator)) >> $MANTISSA;
    bool is_huge = below >= ($BITS == 32 ? 253 : 2045);
    if (above - below >= ($BITS == 32 ? 96 : 768))
        return value == denominator ? 2 * $BITS + 1 : 1;
    if (below - above >= ($BITS == 32 ? 96 : 768))
        return is_huge != (value == denominator) ? 1 : is_huge ? -2 * $BITS + 1 : 2 * $BITS + 1;
    return is_huge ? -2 * $BITS : below == 0 || above <= $MANTISSA + 1 ? 2 * $BITS : 0;
}
//: division_step
// Rounds once: where scaling meets a tie, what the sum lost decides it.
static $T $NAME($T a, $T b, $T c, bool rescale)
{
    int power = !rescale ? 0 : fabs(c) >= 2 ? 2 * $BITS : -2 * $BITS;
    $T sum = fma(a, b, c), lost = fma(a, b, c - sum), rounded = ldexp(sum, power);
    $T nudged = ldexp(nextafter(sum, lost * INFINITY), power);
    return lost != 0 && sum - ldexp(rounded, -power) == ldexp(nudged, -power) - sum ? nudged : rounded;
}
//: division_fixup
static $T $NAME($T estimate, $T denominator, $T numerator)
{
    int gap = (int)($AS_U(fabs(denominator)) >> $MANTISSA) - (int)($AS_U(fabs(numerator)) >> $MANTISSA);
    $T quotient = numerator / denominator;
    if (!isfinite(numerator) || !isfinite(denominator) || numerator == 0 || denominator == 0)
        return quotient;
    return copysign(gap > ($BITS == 32 ? 150 : 1075) ? 0 : isnan(estimate) ? INFINITY : estimate, quotient);
}
//: flushed
static $T $NAME($T x)
{
    return fabs(x) < $LEAST_NORMAL ? copysign(($T)0, x) : x;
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
//: ieee_fmin
// As fmin, but a signalling NaN wins.
static $T $NAME($T a, $T b)
{
    $T nan = isnan(a) && !($AS_U(a) >> ($MANTISSA - 1) & 1) ? a : b;
    return isnan(nan) && !($AS_U(nan) >> ($MANTISSA - 1) & 1) ? nan + nan : fmin(a, b);
}
//: ieee_fmax
// As fmax, but a signalling NaN wins.
static $T $NAME($T a, $T b)
{
    $T nan = isnan(a) && !($AS_U(a) >> ($MANTISSA - 1) & 1) ? a : b;
    return isnan(nan) && !($AS_U(nan) >> ($MANTISSA - 1) & 1) ? nan + nan : fmax(a, b);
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
//: gamma_sign
static int $NAME($T value)
{
    int sign;
    lgamma_r(value, &sign);
    return sign;
}
//: quotient_bits
static int $NAME($T a, $T b)
{
    int quotient;
    remquo(a, b, &quotient);
    return quotient;
}
