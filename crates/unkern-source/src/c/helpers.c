//: as_float
static float as_float(uint32_t value)
{
    union { uint32_t from; float to; } both = {value};
    return both.to;
}
//: as_uint
static uint32_t as_uint(float value)
{
    union { float from; uint32_t to; } both = {value};
    return both.to;
}
//: as_double
static double as_double(uint64_t value)
{
    union { uint64_t from; double to; } both = {value};
    return both.to;
}
//: as_ulong
static uint64_t as_ulong(double value)
{
    union { double from; uint64_t to; } both = {value};
    return both.to;
}
//: INFINITY
#define INFINITY (1.0f / 0.0f)
//: NAN
#define NAN (0.0f / 0.0f)
//: ROOM_FOR
// Reuses the stack from room[0] to room[1], and takes more only if that is too little.
#define ROOM_FOR(room, size) \
    ((size_t)((uint8_t *)room[1] - (uint8_t *)room[0]) > (size) \
         ? room[0] \
         : (room[0] = __builtin_alloca(2 * (size_t)(size) + 1), \
            room[1] = (uint8_t *)room[0] + 2 * (size_t)(size) + 1, room[0]))
//: half_value
static float half_value(uint16_t bits)
{
    union { uint16_t bits; _Float16 value; } both = {bits};
    return both.value;
}
//: half_bits
static uint16_t half_bits(float value)
{
    union { _Float16 value; uint16_t bits; } both = {value};
    return both.bits;
}
//: round_to_half
static float $NAME($T value)
{
    return (_Float16)value;
}
//: popcount
static $T $NAME($T value)
{
    $T count = 0;
    for (; value != 0; value &= value - 1)
        count++;
    return count;
}
//: clz
static $T $NAME($T value)
{
    $T count = $BITS;
    for (; value != 0; value >>= 1)
        count--;
    return count;
}
//: trailing_zeros
static $T $NAME($T value)
{
    $T count = $BITS;
    for (; value != 0; value <<= 1)
        count--;
    return count;
}
//: truncate
// Rounds toward zero, and stops at either end of the range.
static $T $NAME(double value)
{
    return value >= (double)$MOST ? $MOST : value > (double)($T)~$MOST ? ($T)value : value == value ? ~$MOST : 0;
}
//: float_class
// One bit for each class, from signalling NaN up to positive infinity.
static uint32_t $NAME($T value, $T least_normal)
{
    if (__builtin_isnan(value))
        return ($AS_U(value) >> ($MANTISSA - 1)) & 1 ? 2 : 1;
    uint32_t distance = __builtin_isinf(value) ? 3 : value >= least_normal || value <= -least_normal ? 2 : value != 0;
    return $AS_U(value) >> ($BITS - 1) ? 32 >> distance : 64 << distance;
}
//: mantissa
static $T $NAME($T value)
{
    int exponent;
    return __builtin_frexp(value, &exponent);
}
//: exponent
static int $NAME($T value)
{
    int exponent;
    __builtin_frexp(value, &exponent);
    return __builtin_isfinite(value) ? exponent : 0;
}
