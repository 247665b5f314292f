// Stands in for HIP's own header, so that clang alone can build a kernel. The maths is clang's.
#pragma once
#define __HIPCC_RTC__
#include <__clang_hip_runtime_wrapper.h>
#undef __HIPCC_RTC__
#include <float.h>
#include <limits.h>
#include <stdint.h>

#define __launch_bounds__(most, ...) __attribute__((amdgpu_flat_work_group_size(1, most)))
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __forceinline__ inline __attribute__((always_inline))
#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#define NULL nullptr
#define UNKERN_INLINE static __device__ __forceinline__

extern "C" __device__ int printf(const char *, ...);
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned uint;
typedef unsigned long ulong;

#define UNKERN_AXIS(axis, value)                                                                   \
    __declspec(property(get = get_##axis)) unsigned axis;                                          \
    UNKERN_INLINE unsigned get_##axis() { return value(axis); }
#define UNKERN_COORDINATES(name, value)                                                            \
    struct name##_t { UNKERN_AXIS(x, value) UNKERN_AXIS(y, value) UNKERN_AXIS(z, value) };         \
    static constexpr name##_t name{};
#define UNKERN_THREAD(axis) __builtin_amdgcn_workitem_id_##axis()
#define UNKERN_BLOCK(axis) __builtin_amdgcn_workgroup_id_##axis()
#define UNKERN_SIZE(axis) __builtin_amdgcn_workgroup_size_##axis()
#define UNKERN_COUNT(axis)                                                                         \
    ((__attribute__((address_space(4))) unsigned *)__builtin_amdgcn_implicitarg_ptr())[#axis[0] - 'x']
UNKERN_COORDINATES(threadIdx, UNKERN_THREAD)
UNKERN_COORDINATES(blockIdx, UNKERN_BLOCK)
UNKERN_COORDINATES(blockDim, UNKERN_SIZE)
UNKERN_COORDINATES(gridDim, UNKERN_COUNT)
static constexpr int warpSize = __AMDGCN_WAVEFRONT_SIZE;
extern "C" __device__ __forceinline__ size_t __ockl_get_global_offset(unsigned axis)
{
    return ((__attribute__((address_space(4))) size_t *)__builtin_amdgcn_implicitarg_ptr())[5 + axis];
}

// As in HIP, these are structs: they have no swizzles, and no number converts to one.
template <class T, int N> struct unkern_elements;
template <class T> struct alignas(2 * sizeof(T)) unkern_elements<T, 2> { T x, y; };
template <class T> struct unkern_elements<T, 3> { T x, y, z; };
template <class T> struct alignas(4 * sizeof(T)) unkern_elements<T, 4> { T x, y, z, w; };
template <class T, unsigned N> struct __attribute__((may_alias)) HIP_vector_type : unkern_elements<T, N> {
    HIP_vector_type() = default;
    __device__ explicit HIP_vector_type(T all) { for (unsigned i = 0; i < N; i++) (*this)[i] = all; }
    template <class... U>
    __device__ HIP_vector_type(T x, T y, U... rest) : unkern_elements<T, N>{x, y, T(rest)...} {}
    __device__ T &operator[](int i) { return ((T *)this)[i]; }
    __device__ HIP_vector_type operator-() const
    {
        HIP_vector_type a = *this;
        for (unsigned i = 0; i < N; i++) a[i] = -a[i];
        return a;
    }
#define UNKERN_OPERATOR(sign)                                                                      \
    friend __device__ HIP_vector_type operator sign(HIP_vector_type a, HIP_vector_type b)          \
    {                                                                                              \
        for (unsigned i = 0; i < N; i++) a[i] = a[i] sign b[i];                                    \
        return a;                                                                                  \
    }                                                                                              \
    friend __device__ HIP_vector_type operator sign(HIP_vector_type a, T b) { return a sign HIP_vector_type(b); } \
    friend __device__ HIP_vector_type operator sign(T a, HIP_vector_type b) { return HIP_vector_type(a) sign b; } \
    template <class U> __device__ HIP_vector_type &operator sign##=(U b) { return *this = *this sign b; }
    UNKERN_OPERATOR(+) UNKERN_OPERATOR(-) UNKERN_OPERATOR(*) UNKERN_OPERATOR(/)
    UNKERN_OPERATOR(&) UNKERN_OPERATOR(|) UNKERN_OPERATOR(^)
};
#define UNKERN_VECTORS(T)                                                                          \
    typedef HIP_vector_type<T, 2> T##2;                                                            \
    typedef HIP_vector_type<T, 3> T##3;                                                            \
    typedef HIP_vector_type<T, 4> T##4;                                                            \
    UNKERN_INLINE T##2 make_##T##2(T x, T y) { return {x, y}; }                                    \
    UNKERN_INLINE T##3 make_##T##3(T x, T y, T z) { return {x, y, z}; }                            \
    UNKERN_INLINE T##4 make_##T##4(T x, T y, T z, T w) { return {x, y, z, w}; }
UNKERN_VECTORS(char) UNKERN_VECTORS(uchar) UNKERN_VECTORS(short) UNKERN_VECTORS(ushort)
UNKERN_VECTORS(int) UNKERN_VECTORS(uint) UNKERN_VECTORS(long) UNKERN_VECTORS(ulong)
UNKERN_VECTORS(float) UNKERN_VECTORS(double)

UNKERN_INLINE void __syncthreads()
{
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
    __builtin_amdgcn_s_barrier();
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}
UNKERN_INLINE void __threadfence_block() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup"); }
UNKERN_INLINE void __threadfence() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent"); }
UNKERN_INLINE void __threadfence_system() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, ""); }

#define UNKERN_BITS(name, To, From) UNKERN_INLINE To name(From x) { return __builtin_bit_cast(To, x); }
UNKERN_BITS(__float_as_uint, unsigned, float) UNKERN_BITS(__uint_as_float, float, unsigned)
UNKERN_BITS(__float_as_int, int, float) UNKERN_BITS(__int_as_float, float, int)
UNKERN_BITS(__double_as_longlong, long long, double) UNKERN_BITS(__longlong_as_double, double, long long)

UNKERN_INLINE unsigned __popc(unsigned x) { return __builtin_popcount(x); }
UNKERN_INLINE unsigned __popcll(unsigned long long x) { return __builtin_popcountll(x); }
UNKERN_INLINE int __clz(int x) { return x ? __builtin_clz(x) : 32; }
UNKERN_INLINE int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
UNKERN_INLINE unsigned __ffs(unsigned x) { return __builtin_ffs(x); }
UNKERN_INLINE unsigned __ffsll(unsigned long long x) { return __builtin_ffsll(x); }
UNKERN_INLINE unsigned __brev(unsigned x) { return __builtin_bitreverse32(x); }
UNKERN_INLINE unsigned long long __brevll(unsigned long long x) { return __builtin_bitreverse64(x); }
#define UNKERN_HIGH(name, T, Wide) UNKERN_INLINE T name(T a, T b) { return (Wide)a * b >> 8 * sizeof(T); }
UNKERN_HIGH(__mulhi, int, long long) UNKERN_HIGH(__umulhi, unsigned, unsigned long long)
UNKERN_HIGH(__mul64hi, long long, __int128) UNKERN_HIGH(__umul64hi, unsigned long long, __uint128_t)

#define UNKERN_ATOMIC(name, builtin, T)                                                            \
    UNKERN_INLINE T name(T *place, T value) { return builtin(place, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT); } \
    UNKERN_INLINE T name##_system(T *place, T value) { return builtin(place, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_SYSTEM); }
#define UNKERN_NUMBER_ATOMICS(T)                                                                   \
    UNKERN_ATOMIC(atomicAdd, __hip_atomic_fetch_add, T) UNKERN_ATOMIC(atomicExch, __hip_atomic_exchange, T) \
    UNKERN_INLINE T atomicSub(T *place, T value) { return atomicAdd(place, -value); }              \
    UNKERN_INLINE T atomicSub_system(T *place, T value) { return atomicAdd_system(place, -value); }
#define UNKERN_CAS(name, scope, T)                                                                 \
    UNKERN_INLINE T name(T *place, T seen, T value)                                                \
    {                                                                                              \
        __hip_atomic_compare_exchange_strong(place, &seen, value, __ATOMIC_RELAXED, __ATOMIC_RELAXED, scope); \
        return seen;                                                                               \
    }
#define UNKERN_INTEGER_ATOMICS(T)                                                                  \
    UNKERN_NUMBER_ATOMICS(T) UNKERN_ATOMIC(atomicXor, __hip_atomic_fetch_xor, T)                   \
    UNKERN_ATOMIC(atomicAnd, __hip_atomic_fetch_and, T) UNKERN_ATOMIC(atomicOr, __hip_atomic_fetch_or, T) \
    UNKERN_ATOMIC(atomicMin, __hip_atomic_fetch_min, T) UNKERN_ATOMIC(atomicMax, __hip_atomic_fetch_max, T) \
    UNKERN_CAS(atomicCAS, __HIP_MEMORY_SCOPE_AGENT, T) UNKERN_CAS(atomicCAS_system, __HIP_MEMORY_SCOPE_SYSTEM, T)
UNKERN_NUMBER_ATOMICS(float) UNKERN_NUMBER_ATOMICS(double)
UNKERN_INTEGER_ATOMICS(int) UNKERN_INTEGER_ATOMICS(unsigned)
UNKERN_INTEGER_ATOMICS(unsigned long) UNKERN_INTEGER_ATOMICS(unsigned long long)
UNKERN_INLINE unsigned atomicInc(unsigned *place, unsigned most) { return __builtin_amdgcn_atomic_inc32(place, most, __ATOMIC_RELAXED, "agent"); }
UNKERN_INLINE unsigned atomicDec(unsigned *place, unsigned most) { return __builtin_amdgcn_atomic_dec32(place, most, __ATOMIC_RELAXED, "agent"); }

UNKERN_INLINE unsigned __lane_id() { return __builtin_amdgcn_mbcnt_hi(~0u, __builtin_amdgcn_mbcnt_lo(~0u, 0)); }
UNKERN_INLINE unsigned long long __ballot(int holds) { return __builtin_amdgcn_uicmp(holds, 0, 33); }
UNKERN_INLINE int __any(int holds) { return __ballot(holds) != 0; }
UNKERN_INLINE int __all(int holds) { return __ballot(!holds) == 0; }
template <class T> UNKERN_INLINE T __shfl(T value, int lane, int width = warpSize)
{
    int words[(sizeof(T) + 3) / 4] = {}, from = (lane & (width - 1)) + (__lane_id() & -width);
    __builtin_memcpy(words, &value, sizeof(T));
    for (int &word : words) word = __builtin_amdgcn_ds_bpermute(4 * from, word);
    __builtin_memcpy(&value, words, sizeof(T));
    return value;
}
template <class T> UNKERN_INLINE T __shfl_up(T value, unsigned distance, int width = warpSize)
{
    unsigned own = __lane_id() & (width - 1);
    return __shfl(value, own < distance ? own : own - distance, width);
}
template <class T> UNKERN_INLINE T __shfl_down(T value, unsigned distance, int width = warpSize)
{
    unsigned own = __lane_id() & (width - 1);
    return __shfl(value, own + distance < width ? own + distance : own, width);
}
template <class T> UNKERN_INLINE T __shfl_xor(T value, int mask, int width = warpSize)
{
    int own = __lane_id(), other = own ^ mask;
    return __shfl(value, other < ((own + width) & -width) ? other : own);
}
