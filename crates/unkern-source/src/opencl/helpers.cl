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
