// HIP kernels that need no header. tests/it/hip.rs has their results.
#define KERNEL extern "C" __attribute__((global)) void
#define DEVICE extern "C" __attribute__((device, visibility("default")))
typedef unsigned long ulong;
DEVICE int printf(const char *, ...);
DEVICE ulong __ockl_get_local_id(unsigned);
DEVICE float __ocml_fmax_f32(float, float);

#ifdef PRINTS
KERNEL say(const int *x, int n)
{
    int i = __builtin_amdgcn_workitem_id_x();
    if (i < n)
        printf("item %d: %5.2f %s %llx%%\n", i, x[i] * 0.25f, "of many", (ulong)x[i] << 32);
}

KERNEL thrice(const int *x, int n)
{
    int i = __builtin_amdgcn_workitem_id_x();
    printf("%d\n", x[i]);
    printf("plain\n");
    printf("%d\n", x[i]);
}

KERNEL either(const int *x, int n)
{
    int v = x[__builtin_amdgcn_workitem_id_x()];
    if (v & 1)
        printf("odd %d\n", v);
    else
        printf("even %d\n", v * n);
}

KERNEL chosen(int *x, int n)
{
    int *own = x + __builtin_amdgcn_workitem_id_x();
    const char *kind = *own & 1 ? "odd" : "an even one";
    printf("%s, %s\n", *own > n ? "big" : "small", kind);
    *own = kind[*own % 3];
}

#if __AMDGCN_WAVEFRONT_SIZE__ == 64
// Lanes with either string take part in the vote.
KERNEL vote(int *x, int n)
{
    const char *kind = x[__builtin_amdgcn_workitem_id_x()] & 1 ? "odd" : "even";
    printf("%s %d\n", kind, __builtin_amdgcn_ballot_w64(kind[0] == 'o') != 0);
}
#endif

KERNEL same_for_all(int *x, int n) { printf("%s\n", n > 1 ? "many" : "one"); }

KERNEL each(const int *x, int n)
{
    for (int i = 0; i < n; i++)
        printf("%d:%d ", i, x[i]);
    printf("\n");
}

#ifdef LATIN
KERNEL latin(const int *x, int n) { printf("caf\xe9\n"); }
#endif

DEVICE ulong __ockl_fprintf_stderr_begin();
DEVICE ulong __ockl_fprintf_append_string_n(ulong, const char *, ulong, unsigned);

// What HIP's `assert` does.
KERNEL check(int *x, int n)
{
    int i = __builtin_amdgcn_workitem_id_x();
    if (x[i] >= n) {
        __ockl_fprintf_append_string_n(__ockl_fprintf_stderr_begin(), "too large\n", 11, 1);
        __builtin_trap();
    }
    x[i]++;
}

// It keeps its format on the stack, and counts the letters.
__attribute__((device)) void fail(const char *why)
{
    const char format[] = "failed: %s\n";
    ulong message = __ockl_fprintf_append_string_n(__ockl_fprintf_stderr_begin(), format, sizeof format, 0);
    const char *end = why;
    while (*end++) {}
    __ockl_fprintf_append_string_n(message, why, end - why, 1);
    __builtin_trap();
}

KERNEL insist(int *x, int n)
{
    if (x[__builtin_amdgcn_workitem_id_x()] >= n)
        fail("x < n");
}
#elif defined(NUMBERS)
KERNEL count(int *x, int n)
{
    x[0] = __builtin_popcount(x[0] + n);
    x[1] = __builtin_elementwise_sub_sat((unsigned)x[1], (unsigned)n);
    x[2] = __builtin_roundf(x[2] * 0.5f);
    x[3] = __builtin_smul_overflow(x[3] << 28, n, &n);
}
#elif defined(STRUCTS)
struct Small { short v[4]; };
struct Large { int v[6]; };

KERNEL pick(int *x, Large a, Small s, Large b, int n) { *x = s.v[n] + 100 * a.v[n] + 10000 * b.v[n]; }
#else
struct Terms { float least; int offset; };

KERNEL exchange(int *x, Terms terms)
{
    __attribute__((shared)) int tile[64];
    int i = __ockl_get_local_id(0);
    tile[i] = x[i];
    __builtin_amdgcn_s_barrier();
    int partner = __builtin_amdgcn_ds_bpermute(4 * (i ^ 1), tile[63 - i]);
    x[i] = __ocml_fmax_f32(partner, terms.least) + terms.offset + __builtin_amdgcn_readfirstlane(i);
}
#endif
