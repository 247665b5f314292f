//: bit_cast
template <class To, class From> static __device__ To bit_cast(From from)
{
    static_assert(sizeof(To) == sizeof(From), "the sizes differ");
    To to;
    __builtin_memcpy(&to, &from, sizeof(To));
    return to;
}
//: buffer_load
// Each dword that does not lie within `size` bytes is zero.
template <class T> static __device__ T buffer_load(const void *base, uint64_t offset, uint64_t size)
{
    T value = {};
    for (int at = 0, part = sizeof(T) < 4 ? sizeof(T) : 4; at < (int)sizeof(T); at += part)
        if (offset + (at + part - 1) < size)
            __builtin_memcpy((char *)&value + at, (const char *)base + (offset + at), part);
    return value;
}
//: buffer_store
// Each dword that does not lie within `size` bytes is dropped.
template <class T> static __device__ void buffer_store(void *base, uint64_t offset, uint64_t size, T value)
{
    for (int at = 0, part = sizeof(T) < 4 ? sizeof(T) : 4; at < (int)sizeof(T); at += part)
        if (offset + (at + part - 1) < size)
            __builtin_memcpy((char *)base + (offset + at), (char *)&value + at, part);
}
//: half_value
static __device__ float half_value(uint16_t bits)
{
    return __builtin_bit_cast(_Float16, bits);
}
//: half_bits
static __device__ uint16_t half_bits(float value)
{
    return __builtin_bit_cast(uint16_t, (_Float16)value);
}
//: round_to_half
static __device__ float $NAME($T value)
{
    return (_Float16)value;
}
//: rounded
// Converts to the nearest float, and then moves its last bit if that lies on the wrong side.
template <class To, class From> static __device__ To $NAME(From x)
{
    enum { rtp, rtn, rtz } mode = $R;
    To nearest = x;
    From rest = (From)0.5 == 0 ? x - x / 4096 * 4096 : 0;
    double error = ((double)nearest - (double)(x - rest)) - (double)rest;
    bool is_negative = x < 0, goes_up = mode == rtp || (mode == rtz && is_negative);
    uint64_t bits = 0;
    __builtin_memcpy(&bits, &nearest, sizeof(To));
    if (goes_up ? error < 0 : error > 0)
        bits += goes_up == is_negative ? -1 : 1;
    __builtin_memcpy(&nearest, &bits, sizeof(To));
    return nearest;
}
//: truncate
// Rounds toward zero, and stops at either end of the range, where a cast is undefined.
template <class Float> static __device__ $T $NAME(Float x)
{
    const $T most = $MOST, least = ($T)~most;
    $T inside = x > (Float)least && x < (Float)most ? x : 0;
    return x >= (Float)most ? most : x <= (Float)least ? least : inside;
}
//: popcount
static __device__ $T $NAME($T value)
{
    return __popc(value);
}
//: clz
static __device__ $T $NAME($T value)
{
    return __clz(value) - (32 - $BITS);
}
//: trailing_zeros
static __device__ $T $NAME($T value)
{
    return value == 0 ? $BITS : sizeof(value) > 4 ? __builtin_ctzll(value) : __builtin_ctz(value);
}
//: group_copy
// All threads of a block share the work. In global memory the elements lie `stride` apart.
static __device__ void group_copy(void *to, const void *from, size_t count, size_t stride,
                                  size_t bytes, bool is_gather)
{
    size_t first = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    for (size_t i = first; i < count; i += blockDim.x * blockDim.y * blockDim.z)
        __builtin_memcpy((char *)to + (is_gather ? i : i * stride) * bytes,
                         (const char *)from + (is_gather ? i * stride : i) * bytes, bytes);
}
//: gamma_sign
static __device__ int $NAME($T x)
{
    bool is_negative = x == 0 ? signbit(x) : x < 0 && x != floor(x) && fmod(floor(x), ($T)2) != 0;
    return is_negative ? -1 : 1;
}
//: quotient_bits
static __device__ int $NAME($T a, $T b)
{
    int quotient;
    remquo(a, b, &quotient);
    return quotient;
}
//: degrees
static __device__ $T $NAME($T radians)
{
    return radians * ($T)57.29577951308232;
}
//: radians
static __device__ $T $NAME($T degrees)
{
    return degrees * ($T)0.017453292519943295;
}
//: sign
static __device__ $T $NAME($T x)
{
    return x > 0 ? 1 : x < 0 ? -1 : x == 0 ? x : 0;
}
//: step
static __device__ $T $NAME($T edge, $T x)
{
    return x < edge ? 0 : 1;
}
//: mix
static __device__ $T $NAME($T a, $T b, $T share)
{
    return fma(b - a, share, a);
}
//: smoothstep
static __device__ $T $NAME($T low, $T high, $T x)
{
    $T share = (x - low) / (high - low), along = share < 0 ? 0 : share > 1 ? 1 : share;
    return along * along * (3 - 2 * along);
}
//: clamp
static __device__ $T $NAME($T x, $T low, $T high)
{
    return min(max(x, low), high);
}
//: abs_diff
static __device__ $U $NAME($T a, $T b)
{
    return a > b ? ($U)a - ($U)b : ($U)b - ($U)a;
}
//: hadd
static __device__ $T $NAME($T a, $T b)
{
    return (a & b) + ((a ^ b) >> 1);
}
//: rhadd
static __device__ $T $NAME($T a, $T b)
{
    return (a | b) - ((a ^ b) >> 1);
}
//: mul24
static __device__ $T $NAME($T a, $T b)
{
    return 1u * ($U)a * ($U)b;
}
//: mad24
static __device__ $T $NAME($T a, $T b, $T c)
{
    return 1u * ($U)a * ($U)b + ($U)c;
}
//: mad_sat
static __device__ $T $NAME($T a, $T b, $T c)
{
    const $T most = $MOST, least = ($T)~most;
    __int128 sum = (__uint128_t)a * b + c;
    if (least == 0)
        return (__uint128_t)sum > most ? most : sum;
    return sum > most ? most : sum < least ? least : sum;
}
//: bitselect
static __device__ $T $NAME($T a, $T b, $T mask)
{
    return (a & ~mask) | (b & mask);
}
