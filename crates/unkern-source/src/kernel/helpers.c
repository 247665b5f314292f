//: narrow_code
// The code of the float nearest to |x|, in a format that has no highest exponent.
$STATIC $UINT narrow_code(float x, int mantissa_bits, int bias)
{
    $UINT bits = $AS_UINT(x) & 0x7fffffff, dropped = 23 - mantissa_bits;
    if (bits >> 23 < 128 - bias)
        return rint(ldexp(fabs(x), bias - 1 + mantissa_bits));
    bits += (1 << (dropped - 1)) - 1 + (bits >> dropped & 1);
    return (bits - ((127 - bias) << 23)) >> dropped;
}
//: narrow_value
$STATIC float narrow_value($UINT code, int bits, int mantissa_bits, int bias)
{
    int rest = code % (1 << (bits - 1)), exponent = max(rest >> mantissa_bits, 1);
    float size = ldexp((float)(rest - ((exponent - 1) << mantissa_bits)), exponent - bias - mantissa_bits);
    return code >> (bits - 1) & 1 ? -size : size;
}
//: to_bf16
$STATIC $UINT to_bf16(float x)
{
    $UINT bits = $AS_UINT(x);
    return isnan(x) ? (bits >> 16 & 0x8000) | 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
//: add_bf16
// Keeps denormals, even where floats do not: tiny numbers are added as multiples of the least one.
$STATIC int multiples_in_bf16($UINT code)
{
    int exponent = code >> 7 & 15, size = exponent ? (code % 128 + 128) << (exponent - 1) : code % 128;
    return code & 0x8000 ? -size : size;
}

$STATIC $UINT add_bf16($UINT a, $UINT b)
{
    if ((a | b) & 0x7800)
        return to_bf16(from_bf16(a) + from_bf16(b));
    int sum = multiples_in_bf16(a) + multiples_in_bf16(b);
    $UINT sign = (sum ? ($UINT)sum >> 16 : a & b) & 0x8000, size = abs(sum);
    return sign | (size < 128 ? size : to_bf16(size) - (133 << 7));
}
//: from_bf16
$STATIC float from_bf16($UINT code)
{
    return $AS_FLOAT(code << 16);
}
//: to_e4m3
$STATIC $UINT to_e4m3(float x)
{
    return ($AS_UINT(x) >> 31 << 7) | min(narrow_code(x, 3, 7), 0x7fu);
}
//: from_e4m3
$STATIC float from_e4m3($UINT code)
{
    return (code & 0x7f) == 0x7f ? $AS_FLOAT(0x7fc00000) : narrow_value(code, 8, 3, 7);
}
//: to_e5m2
$STATIC $UINT to_e5m2(float x)
{
    return ($AS_UINT(x) >> 31 << 7) | (isnan(x) ? 0x7f : min(narrow_code(x, 2, 15), 0x7cu));
}
//: from_e5m2
$STATIC float from_e5m2($UINT code)
{
    if ((code & 0x7c) != 0x7c)
        return narrow_value(code, 8, 2, 15);
    return $AS_FLOAT(code & 3 ? 0x7fc00000 : (code >> 7 << 31) | 0x7f800000);
}
//: to_e4m3_fnuz
$STATIC $UINT to_e4m3_fnuz(float x)
{
    $UINT code = narrow_code(x, 3, 8);
    return code > 0x7f ? 0x80 : code == 0 ? 0 : ($AS_UINT(x) >> 31 << 7) | code;
}
//: from_e4m3_fnuz
$STATIC float from_e4m3_fnuz($UINT code)
{
    return (code & 0xff) == 0x80 ? $AS_FLOAT(0x7fc00000) : narrow_value(code, 8, 3, 8);
}
//: to_e5m2_fnuz
$STATIC $UINT to_e5m2_fnuz(float x)
{
    $UINT code = narrow_code(x, 2, 16);
    return code > 0x7f ? 0x80 : code == 0 ? 0 : ($AS_UINT(x) >> 31 << 7) | code;
}
//: from_e5m2_fnuz
$STATIC float from_e5m2_fnuz($UINT code)
{
    return (code & 0xff) == 0x80 ? $AS_FLOAT(0x7fc00000) : narrow_value(code, 8, 2, 16);
}
//: to_ue5m3
$STATIC $UINT to_ue5m3(float x)
{
    return min(narrow_code(x, 3, 15), 0xffu);
}
//: from_ue5m3
$STATIC float from_ue5m3($UINT code)
{
    return (code & 0xff) == 0xff ? $AS_FLOAT(0x7fc00000) : narrow_value(code & 0xff, 9, 3, 15);
}
//: to_e2m3
$STATIC $UINT to_e2m3(float x)
{
    return ($AS_UINT(x) >> 31 << 5) | min(narrow_code(x, 3, 1), 31u);
}
//: from_e2m3
$STATIC float from_e2m3($UINT code)
{
    return narrow_value(code, 6, 3, 1);
}
//: to_e3m2
$STATIC $UINT to_e3m2(float x)
{
    return ($AS_UINT(x) >> 31 << 5) | min(narrow_code(x, 2, 3), 31u);
}
//: from_e3m2
$STATIC float from_e3m2($UINT code)
{
    return narrow_value(code, 6, 2, 3);
}
//: to_e2m1
$STATIC $UINT to_e2m1(float x)
{
    return ($AS_UINT(x) >> 31 << 3) | min(narrow_code(x, 1, 1), 7u);
}
//: from_e2m1
$STATIC float from_e2m1($UINT code)
{
    return narrow_value(code, 4, 1, 1);
}
//: padded
typedef $UINT six_words __attribute__((ext_vector_type(6)));
typedef $UINT eight_words __attribute__((ext_vector_type(8)));

$STATIC eight_words padded(six_words words)
{
    return __builtin_shufflevector(words, words ^ words, 0, 1, 2, 3, 4, 5, 6, 7);
}
//: directed_fma
// $API has no arithmetic that rounds in one direction, so this sets the GPU's mode for a moment.
$STATIC double $NAME(double a, double b, double c)
{
    enum { rte, rtp, rtn, rtz };
    double sum;
    __asm__("s_setreg_imm32_b32 hwreg(1, 2, 2), %4\n s_nop 1\n v_fma_f64 %0, %1, %2, %3\n"
            "s_setreg_imm32_b32 hwreg(1, 2, 2), 0\n s_nop 1"
            : "=v"(sum) : "v"(a), "v"(b), "v"(c), "n"($R));
    return sum;
}
//: float_class
// One bit for each class, from signalling NaN up to positive infinity.
$STATIC $UINT $NAME($T value, $T least_normal)
{
    if (isnan(value))
        return ($AS_U(value) >> ($MANTISSA - 1)) & 1 ? 2 : 1;
    $UINT distance = isinf(value) ? 3 : fabs(value) >= least_normal ? 2 : $AS_U(value) << 1 != 0;
    return signbit(value) ? 32 >> distance : 64 << distance;
}
//: fraction
$STATIC $T $NAME($T value, $T below_one)
{
    $T rest = value - floor(value);
    return rest > below_one ? below_one : rest;
}
//: mantissa
$STATIC $T $NAME($T value)
{
    int exponent;
    return isfinite(value) ? frexp(value, &exponent) : value;
}
//: exponent
$STATIC int $NAME($T value)
{
    int exponent;
    frexp(value, &exponent);
    return isfinite(value) && value != 0 ? exponent : 0;
}
//: division_scale
// The power of two by which to scale an operand of a division, with 1 added if the quotient must
// be scaled back.
$STATIC int $NAME($T value, $T denominator, $T numerator)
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
$STATIC $T $NAME($T a, $T b, $T c, bool rescale)
{
    int power = !rescale ? 0 : fabs(c) >= 2 ? 2 * $BITS : -2 * $BITS;
    $T sum = fma(a, b, c), lost = fma(a, b, c - sum), rounded = ldexp(sum, power);
    $T nudged = ldexp(nextafter(sum, lost * INFINITY), power);
    return lost != 0 && sum - ldexp(rounded, -power) == ldexp(nudged, -power) - sum ? nudged : rounded;
}
//: division_fixup
$STATIC $T $NAME($T estimate, $T denominator, $T numerator)
{
    int gap = (int)($AS_U(fabs(denominator)) >> $MANTISSA) - (int)($AS_U(fabs(numerator)) >> $MANTISSA);
    $T quotient = numerator / denominator;
    if (!isfinite(numerator) || !isfinite(denominator) || numerator == 0 || denominator == 0)
        return quotient;
    return copysign(gap > ($BITS == 32 ? 150 : 1075) ? 0 : isnan(estimate) ? INFINITY : estimate, quotient);
}
//: flushed
$STATIC $T $NAME($T x)
{
    return fabs(x) < $LEAST_NORMAL ? copysign(($T)0, x) : x;
}
//: flushed_half
$STATIC float flushed_half(float x)
{
    return fabs(x) < 0x1p-14f ? copysign(0.0f, x) : x;
}
//: flushed_recip
// As the hardware's reciprocal, which knows no denormals.
$STATIC float flushed_recip(float x)
{
    return copysign(fabs(x) < $LEAST_NORMAL ? INFINITY : fabs(x) > 0x1p126f ? 0.0f : 1.0f / x, x);
}
//: ieee_fmin
// As fmin, but a signalling NaN wins.
$STATIC $T $NAME($T a, $T b)
{
    $T nan = isnan(a) && !($AS_U(a) >> ($MANTISSA - 1) & 1) ? a : b;
    return isnan(nan) && !($AS_U(nan) >> ($MANTISSA - 1) & 1) ? nan + nan : fmin(a, b);
}
//: ieee_fmax
// As fmax, but a signalling NaN wins.
$STATIC $T $NAME($T a, $T b)
{
    $T nan = isnan(a) && !($AS_U(a) >> ($MANTISSA - 1) & 1) ? a : b;
    return isnan(nan) && !($AS_U(nan) >> ($MANTISSA - 1) & 1) ? nan + nan : fmax(a, b);
}
//: gradual_fma
// As fma, with denormals even where the compiler flushes them.
$STATIC float gradual_fma(float a, float b, float c)
{
    double x[3] = {a, b, c};
    $UINT bits[3] = {$AS_UINT(a), $AS_UINT(b), $AS_UINT(c)};
    for (int i = 0; i < 3; i++)
        if (!(bits[i] & 0x7f800000))
            x[i] = (bits[i] & 0x7fffff) * (bits[i] >> 31 ? -0x1p-149 : 0x1p-149);
    double product = x[0] * x[1], sum = product + x[2], part = sum - product;
    double lost = (product - (sum - part)) + (x[2] - part);
    if (isfinite(sum) && lost != 0 && !($AS_ULONG(sum) & 1))
        sum = nextafter(sum, lost * INFINITY);
    if (!(fabs(sum) < 0x1p-126))
        return sum;
    return $AS_FLOAT(($UINT)($AS_ULONG(sum) >> 63 << 31) | ($UINT)rint(fabs(sum) * 0x1p149));
}
//: two_over_pi_segment
// The 53 bits of 2 / pi that matter for reducing an angle.
$STATIC double two_over_pi_segment(double angle, $UINT segment)
{
    int exponent = $AS_ULONG(fabs(angle)) >> 52;
    int skipped = (segment & 31) * 53 + max(exponent - 1077, 0);
    $ULONG high = skipped / 64 < 19 ? two_over_pi_bits[skipped / 64] : 0;
    $ULONG low = skipped / 64 < 18 ? two_over_pi_bits[skipped / 64 + 1] : 0;
    $ULONG window = (high << (skipped % 64)) | (low >> 1 >> (63 - skipped % 64));
    return ldexp((double)(window >> 11), (exponent >= 1968 ? 75 : -53) - skipped);
}
//: lane_index
$STATIC $UINT lane_index(void)
{
    return __builtin_amdgcn_mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, 0));
}
//: kept_apart
// Keeps clang from merging a DPP move into a subtraction or shift whose operands it then swaps.
$STATIC int kept_apart(int value)
{
    __asm__("" : "+v"(value));
    return value;
}
//: in_vector_register
$STATIC $T $NAME($T value)
{
    __asm__("" : "+v"(value));
    return value;
}
//: sync_wave
$STATIC void sync_wave(void)
{
    __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "wavefront");
    __builtin_amdgcn_wave_barrier();
}
