// Trial division, then a strong probable-prime test of 64-bit candidates.
// launch: global 128; local 64
// arg candidates: [128] | [128] range 0 3000 | [128] range 1000000 4000000000000
// arg verdicts: [128]
// arg num_bases: 3 | 1 | 2
#define COMPOSITE 0
#define PROBABLE_PRIME 1
#define SIEVED_OUT 2

__constant uint BASES[] = { 2, 7, 61 };

// a * b / 2^64 mod n, where ninv * n == 1 mod 2^64
ulong mont_mul(const ulong a, const ulong b, const ulong n, const ulong ninv)
{
	const ulong hi = mul_hi(a, b), t = mul_hi(a * b * ninv, n);
	return (hi < t) ? hi - t + n : hi - t;
}

ulong add_mod(const ulong a, const ulong b, const ulong n) { return (a >= n - b) ? a - (n - b) : a + b; }

__kernel void sprp(__global const ulong * restrict candidates, __global uchar * restrict verdicts, const int num_bases)
{
	const size_t id = get_global_id(0);
	const ulong n = candidates[id] | 1;

	if (n < 64 || n % 3 == 0 || n % 5 == 0 || n % 7 == 0) { verdicts[id] = SIEVED_OUT; return; }

	ulong ninv = n;
	for (int i = 0; i < 5; ++i) ninv *= 2 - n * ninv;
	const ulong one = (0 - n) % n, minus_one = n - one;
	const int s = 63 - clz((n - 1) & (1 - n));
	const ulong d = (n - 1) >> s;

	for (int k = 0; k < num_bases; ++k)
	{
		ulong a = 0, x = one;
		for (uint i = 0; i < BASES[k]; ++i) a = add_mod(a, one, n);
		for (ulong e = d; e != 0; e >>= 1)
		{
			if (e & 1) x = mont_mul(x, a, n, ninv);
			a = mont_mul(a, a, n, ninv);
		}
		if (x == one) continue;
		for (int r = 1; r < s && x != minus_one; ++r) x = mont_mul(x, x, n, ninv);
		if (x != minus_one) { verdicts[id] = COMPOSITE; return; }
	}
	verdicts[id] = PROBABLE_PRIME;
}
