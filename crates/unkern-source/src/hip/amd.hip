//: grid_offset
extern "C" __device__ size_t __ockl_get_global_offset(unsigned);

// The first id of the grid. It is zero unless OpenCL's runtime launches the kernel.
static __device__ uint64_t grid_offset(int dimension)
{
    return __ockl_get_global_offset(dimension);
}
//: global_at
// Says where the address leads. Otherwise an access that may be unaligned would be split into bytes.
static __device__ void *global_at(uint64_t address)
{
    return (void *)(__attribute__((address_space(1))) void *)address;
}
//: shared_at
static __device__ void *shared_at(uint32_t address)
{
    return (void *)(__attribute__((address_space(3))) void *)(size_t)address;
}
//: private_at
static __device__ void *private_at(uint32_t address)
{
    return (void *)(__attribute__((address_space(5))) void *)(size_t)address;
}
//: with_dynamic_shared
// The launch's shared memory follows the kernel's own, and an index may lead from one into the other.
static __device__ uint8_t *with_dynamic_shared(uint8_t *fixed)
{
    auto *start = (__attribute__((address_space(3))) uint8_t *)fixed;
    __asm__("" : "+s"(start));
    return (uint8_t *)start;
}
//: half_toward_zero
static __device__ float half_toward_zero(float value)
{
    return __builtin_amdgcn_cvt_pkrtz(value, 0)[0];
}
//: fma_half
static __device__ float fma_half(float a, float b, float c)
{
    return __builtin_fmaf16(a, b, c);
}
