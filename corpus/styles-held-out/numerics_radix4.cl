// A radix-4 Stockham pass over complex numbers.
// launch: global 64; local 16 | 64
// arg src, dst: [256] as float2
// arg p: 1 | 4 | 16
// arg inverse: 0 | 1
typedef float2 cplx;
#define BUTTERFLY(a, b) { cplx t_ = a - b; a += b; b = t_; }

cplx cmul(cplx a, cplx b) { return (cplx)(mad(a.x, b.x, -a.y * b.y), mad(a.x, b.y, a.y * b.x)); }

cplx twiddle(float angle)
{
	float c, s = sincos(angle, &c);
	return (cplx)(c, s);
}

__kernel void fft_radix4(__global const cplx *src, __global cplx *dst, int p, int inverse)
{
	const int quarter = get_global_size(0);
	const int i = get_global_id(0);
	const int k = i & (p - 1);
	const float dir = inverse ? 1.0f : -1.0f;

	src += i;
	dst += ((i - k) << 2) + k;

	cplx w = twiddle(dir * M_PI_2_F * k / p), w2 = cmul(w, w);
	cplx u0 = src[0];
	cplx u1 = cmul(src[quarter], w);
	cplx u2 = cmul(src[2 * quarter], w2);
	cplx u3 = cmul(src[3 * quarter], cmul(w, w2));

	BUTTERFLY(u0, u2);
	BUTTERFLY(u1, u3);
	u3 = dir * (cplx)(-u3.y, u3.x);
	BUTTERFLY(u0, u1);
	BUTTERFLY(u2, u3);

	dst[0] = u0;
	dst[p] = u2;
	dst[2 * p] = u1;
	dst[3 * p] = u3;
}
