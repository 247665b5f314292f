// A HIP source that needs no headers.
#define __global__ __attribute__((global))
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
struct Range { float low, high; long count; };
namespace blas {
template <class T> __global__ void scale(T *values, const T *factors, Range range, bool negate) {
    unsigned i = __builtin_amdgcn_workitem_id_x();
    if (i < range.count) values[i] = (negate ? -factors[i] : factors[i]) * range.high;
}
template __global__ void scale<float>(float *, const float *, Range, bool);
template __global__ void scale<double>(double *, const double *, Range, bool);
}
extern "C" __global__ void plain(float *out, const short *in, float gain) {
    unsigned i = __builtin_amdgcn_workitem_id_x();
    out[i] = in[i] * gain;
}
