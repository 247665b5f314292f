//: as_float
static float as_float(uint value)
{
    union { uint from; float to; } both = {value};
    return both.to;
}
//: as_uint
static uint as_uint(float value)
{
    union { float from; uint to; } both = {value};
    return both.to;
}
//: as_double
static double as_double(ulong value)
{
    union { ulong from; double to; } both = {value};
    return both.to;
}
//: as_ulong
static ulong as_ulong(double value)
{
    union { double from; ulong to; } both = {value};
    return both.to;
}
//: INFINITY
#define INFINITY (1.0f / 0.0f)
//: NAN
#define NAN (0.0f / 0.0f)
//: ROOM_FOR
// Reuses the stack from room[0] to room[1], and takes more only if that is too little.
#define ROOM_FOR(room, size) \
    ((size_t)((uchar *)room[1] - (uchar *)room[0]) > (size) \
         ? room[0] \
         : (room[0] = __builtin_alloca(2 * (size_t)(size) + 1), \
            room[1] = (uchar *)room[0] + 2 * (size_t)(size) + 1, room[0]))
//: half_value
static float half_value(ushort bits)
{
    union { ushort bits; _Float16 value; } both = {bits};
    return both.value;
}
//: half_bits
static ushort half_bits(float value)
{
    union { _Float16 value; ushort bits; } both = {value};
    return both.bits;
}
//: round_to_half_T_R
static float round_to_half_T_R(T value)
{
    return (_Float16)value;
}
//: min_T
static T min_T(T a, T b)
{
    return a < b ? a : b;
}
//: max_T
static T max_T(T a, T b)
{
    return a > b ? a : b;
}
//: abs_T
static U abs_T(T value)
{
    return value < 0 ? -(U)value : (U)value;
}
//: add_sat_T
static T add_sat_T(T a, T b)
{
    T sum;
    return !__builtin_add_overflow(a, b, &sum) ? sum : b > 0 ? MOST : ~MOST;
}
//: sub_sat_T
static T sub_sat_T(T a, T b)
{
    T difference;
    return !__builtin_sub_overflow(a, b, &difference) ? difference : b > 0 ? ~MOST : MOST;
}
//: mul_hi_T
// The upper half of the product.
static T mul_hi_T(T a, T b)
{
    const U mask = (U)-1 >> BITS / 2;
    U low = ((U)a & mask) * ((U)b & mask);
    T middle = (a >> BITS / 2) * (T)(b & mask) + (T)(low >> BITS / 2);
    T other = (b >> BITS / 2) * (T)(a & mask) + (T)(middle & mask);
    return (a >> BITS / 2) * (b >> BITS / 2) + (middle >> BITS / 2) + (other >> BITS / 2);
}
//: rotate_T
static T rotate_T(T value, uint count)
{
    return value << count % BITS | value >> -count % BITS;
}
//: popcount_T
static T popcount_T(T value)
{
    T count = 0;
    for (; value != 0; value &= value - 1)
        count++;
    return count;
}
//: clz_T
static T clz_T(T value)
{
    T count = BITS;
    for (; value != 0; value >>= 1)
        count--;
    return count;
}
//: trailing_zeros_T
static T trailing_zeros_T(T value)
{
    T count = BITS;
    for (; value != 0; value <<= 1)
        count--;
    return count;
}
//: truncate_T
// Rounds toward zero, and stops at either end of the range.
static T truncate_T(double value)
{
    return value >= (double)MOST ? MOST : value > (double)(T)~MOST ? (T)value : value == value ? ~MOST : 0;
}
//: float_class_T
// One bit for each class, from signalling NaN up to positive infinity.
static uint float_class_T(T value, T least_normal)
{
    if (isnan(value))
        return (as_U(value) >> (MANTISSA - 1)) & 1 ? 2 : 1;
    uint distance = isinf(value) ? 3 : value >= least_normal || value <= -least_normal ? 2 : value != 0;
    return as_U(value) >> (BITS - 1) ? 32 >> distance : 64 << distance;
}
//: mantissa_T
static T mantissa_T(T value)
{
    int exponent;
    return __builtin_frexp(value, &exponent);
}
//: exponent_T
static int exponent_T(T value)
{
    int exponent;
    __builtin_frexp(value, &exponent);
    return isfinite(value) ? exponent : 0;
}
