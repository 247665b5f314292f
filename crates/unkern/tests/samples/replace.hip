// Kernels whose decompiled HIP must be able to take their place. tests/it/hip_source.rs builds them.
#include <hip/hip_runtime.h>

struct Pair { float re, im; };
struct Terms { double unused; int scale, shift; };

template <class T> __global__ __launch_bounds__(128) void turn(T *x, char step, Pair pair, Terms terms)
{
    __shared__ T fixed[128];
    extern __shared__ T more[];
    fixed[threadIdx.x] = x[blockIdx.x * blockDim.x + threadIdx.x] * pair.re;
    more[threadIdx.x] = pair.im + terms.shift;
    __syncthreads();
    unsigned other = (threadIdx.x + step) % 64;
    x[blockIdx.x * blockDim.x + threadIdx.x] = fixed[other] - more[63 - other];
}
template __global__ void turn<float>(float *, char, Pair, Terms);

extern "C" __global__ void scale(float4 *x, float by, int *total)
{
    float4 item = x[threadIdx.x];
    x[threadIdx.x] = make_float4(item.w * by, item.z, item.y, item.x);
    atomicMax(total, __shfl_xor((int)threadIdx.x, 1));
}
