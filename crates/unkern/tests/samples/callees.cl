// Kernels whose helpers stay calls, for callees.rs.
#define FAR static __attribute__((noinline))
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define ID size_t i = get_global_id(0)
FAR uint scramble(uint v, uint salt) { v = (v ^ salt) * 0x2c1b3c6du; return v ^ (v >> 15); }
kernel void divergent(global const uint *k, global uint *o, uint seed) { ID; uint h = scramble(k[i], seed); if (h & 4) h += scramble(h, i); o[i] = h; }
FAR float poly(float x, float a, int n) { float s = 0; for (int j = 0; j < (n & 7); j++) s = s * x + a; return s; }
kernel void floats(global const float *x, global float *o, int n) { ID; o[i] = x[i] > 0 ? poly(x[i], 2.f, n + i) : poly(-x[i], x[0], 3); }
FAR float sum(global const float *p, int n) { float s = 0; for (int j = 0; j < (n & 3); j++) s += p[j]; return s; }
FAR void put(global float *p, int at, float v) { if (v > 0) p[at] = v; }
kernel void pointers(global const float *x, global float *o) { ID; put(o, i, sum(x + i, i)); }
FAR float4 cross4(float4 a, float4 b) { return a.yzxw * b.zxyw - a.zxyw * b.yzxw; }
kernel void vectors(global float4 *a, global const float4 *b) { ID; a[i] = cross4(a[i], b[i]); }
typedef struct { int a; float b; long c; } S;
FAR S make(int a, float b) { S s = {a + 1, b * 2, (long)a << 33}; return s; }
FAR int eat(S s) { return s.a + (int)(s.c >> 30) + (s.b > 0); }
kernel void structs(global int *o, global float *x) { ID; S s = make(o[i], x[i]); o[i] = eat(s); x[i] = s.b; }
FAR int viaptr(global S *s) { s->b += 1; return s->a; }
kernel void structptr(global S *s, global int *o) { ID; o[i] = viaptr(s + i); }
FAR void fill(int *p, int n, int v) { for (int j = 0; j < n; j++) p[j] = v * j; }
FAR int pick(const int *p, int at) { return p[at & 7]; }
kernel void privates(global int *o) { ID; int a[8]; fill(a, 8, o[i]); o[i] = pick(a, o[i]) + a[2]; }
FAR void divmod(uint a, uint b, uint *q, uint *r) { *q = a / (b | 1); *r = a % (b | 1); }
kernel void outparams(global uint *o, uint b) { ID; uint q, r; divmod(o[i], b, &q, &r); o[i] = q ^ (r << 8); }
FAR int ownarray(int x, int at) { int a[12]; for (int j = 0; j < 12; j++) a[j] = x ^ (j * j); a[x & 7] = 5; return a[at & 7]; }
kernel void frames(global int *o) { ID; o[i] = ownarray(o[i], i); }
FAR int ownbytes(int x, int at) { char a[256]; for (int j = 0; j < (x & 255); j++) a[j] = x + j; return at < (x & 255) ? a[(uchar)at] : 0; }
kernel void byteframes(global int *o) { ID; o[i] = ownbytes(o[i], i); }
FAR int many(int16 a, int16 b, int4 c) { return a.s0 + a.sf * b.s3 - b.sf + c.x * c.w; }
kernel void stackargs(global int *o) { ID; int x = o[i]; o[i] = many((int16)(x), (int16)(x + 1), (int4)(x, 2, 3, x ^ 5)); }
FAR int where(int k) { return get_global_id(0) * k + get_local_id(0) + get_group_id(0) + get_local_size(0); }
FAR int outer(int k) { return where(k + 1) ^ where(k); }
kernel void ids(global int *o) { ID; o[i] = outer(o[i]); }
FAR float neighbour(local const float *t, int at) { return t[at - 1] + t[at]; }
kernel void locals(global float *o) { local float t[257]; ID; int l = get_local_id(0); t[l + 1] = o[i]; if (!l) t[0] = 0; barrier(CLK_LOCAL_MEM_FENCE); o[i] = neighbour(t + 1, l); }
FAR float swap(local float *t, float v) { int l = get_local_id(0); t[l] = v; barrier(CLK_LOCAL_MEM_FENCE); return t[l ^ 1]; }
kernel void barriers(global float *o, local float *t) { ID; o[i] = swap(t, o[i]); }
FAR void stash(local float *t, int l, float v) { t[l] = v; }
FAR float fetch(local float *t, int l) { return t[l]; }
kernel __attribute__((reqd_work_group_size(32,1,1))) void onewave(global float *o) { local float t[32]; ID; int l = get_local_id(0); stash(t, l, o[i]); barrier(CLK_LOCAL_MEM_FENCE); o[i] = fetch(t, l ^ 5); }
constant int TABLE[8] = {3, 1, 4, 1, 5, 9, 2, -6};
FAR int look(int at) { return TABLE[at & 7]; }
FAR int lookin(constant int *t, int at) { return t[at & 3]; }
kernel void tables(global int *o, constant int *c) { ID; o[i] = look(o[i]) + TABLE[i & 7] + lookin(c, i); }
FAR float wavey(float x, float y) { return sin(x) / y + exp(x); }
kernel void library(global float *o) { ID; o[i] = wavey(o[i], 3.f + i) + sqrt(o[i]); }
FAR int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }
kernel void recursive(global int *o) { ID; o[i] = fib(o[i] & 7); }
FAR int odd(uint n, int s);
FAR int even(uint n, int s) { return n == 0 ? s : 3 * odd(n - 1, s + 1) + 1; }
FAR int odd(uint n, int s) { return n == 0 ? -s : even(n - 1, s * 2) ^ n; }
kernel void mutual(global int *o) { ID; o[i] = even(o[i] & 7, i); }
kernel void mutual2(global int *o) { ID; o[i] = even(o[i] & 3, 2); }
FAR int total(const int *p, int n) { return n <= 0 ? 0 : p[0] - total(p + 1, n - 1) * 3; }
kernel void recarray(global int *o) { ID; int a[8]; for (int j = 0; j < 8; j++) a[j] = o[i] >> j; o[i] = total(a, i & 7); }
FAR int count(global int *p, int v) { return atomic_add(p, 1) >= 0 ? v : -v; }
FAR bool small(char c, ushort u) { return c < 0 && u > 9; }
kernel void narrow(global int *o, global int *n) { ID; if (small(o[i], o[i] >> 8)) o[i] = count(n, 3); }
FAR global int *choose(global int *a, global int *b, int c) { return c & 1 ? a : b; }
kernel void retptr(global int *a, global int *b) { ID; choose(a, b, a[i])[i] = 9; }
FAR void bump(global uint *p) { *p += 0x100; }
kernel void punned(global float *f, global uint *u) { ID; f[i] = 1.f; bump((global uint *)((global char *)f + 4 * i)); bump(u + i); u[i] += 1; }
FAR double spread(double a, long b) { return a < 1 ? a * 3 : a - as_double(b); }
kernel void wides(global double *d, global long *a) { ID; d[i] = spread(d[i], a[i]); }
FAR uint chain(uint m, uint n) { while (m) { n = n ? scramble(m, n - 1) & 1 : 1; m--; } return n + scramble(n, 3); }
kernel void looped(global uint *o) { ID; o[i] = chain(o[i] & 3, o[i] >> 30); }
FAR void apply(int op, global uint *p) {
    uint x = *p;
    switch (op) { case 0: x += 7; break; case 2: case 3: x *= 37; break; case 5: x = ~x; case 6: x >>= 3; break; case 9: return; default: x = 1; }
    *p = x;
}
kernel void switched(global uint *o) { ID; apply(o[i] & 15, o + i); }
#ifdef __AMDGCN__
FAR int first(int x) { return __builtin_amdgcn_readfirstlane(x) + x; }
kernel void lanes(global int *o) { ID; o[i] = first(o[i]) + scramble(i, o[i]); }
#endif
