// The parts of C that compile to the rarer instructions.
#include <complex.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

volatile int seed = 5;
struct big { long a, b, c; char tag; };
struct pair { float x, y; };
struct mixed { double real; int whole; };
struct __attribute__((packed)) wire { char kind; uint32_t length; uint16_t sum; };
struct entry { const char *name; int (*act)(int); int *slot; short weight; };
union word { float real; uint32_t bits; uint8_t bytes[4]; };
struct fields { unsigned low : 3; int middle : 13; unsigned long high : 40; };
typedef int four __attribute__((vector_size(16)));

static int cells[4] = {1, 2, 3, 4};
int started, uchar, min, local;
static int twice(int x) { return 2 * x; }
int negate(int x) { return -x; }
int opposite(int) __attribute__((alias("negate")));
static const struct entry entries[] = {{"twice", twice, &cells[2], 7}, {"ne\"gate??/", negate, cells, -1}};
struct wire wire = {1, 0x01020304, 9};
__attribute__((section(".nvm"))) double table[3] = {0.5, -1.0 / 0.0, 1e300};

__attribute__((constructor)) static void start(void) { started = seed; }

__attribute__((noinline)) struct big grow(struct big given) {
    given.a += given.c;
    given.tag++;
    return given;
}

__attribute__((noinline)) struct mixed blend(struct pair pair) { return (struct mixed){pair.x / pair.y, (int)pair.x}; }

__attribute__((noinline)) const char *name_of(int number) {
    switch (number) {
    case 0: return "zero";
    case 1: return "one";
    case 2: return "two";
    case 3: return "three";
    default: return "many";
    }
}

static double total(const char *kinds, ...) {
    va_list list, again;
    va_start(list, kinds);
    va_copy(again, list);
    double sum = va_arg(again, int);
    for (; *kinds; kinds++) {
        if (*kinds == 'i') sum += va_arg(list, int);
        if (*kinds == 'l') sum += va_arg(list, long long);
        if (*kinds == 'd') sum += va_arg(list, double);
        if (*kinds == 'b') sum += va_arg(list, struct big).c;
        if (*kinds == 'p') sum += va_arg(list, struct pair).y;
    }
    va_end(again);
    va_end(list);
    return sum;
}

static int interpret(const char *program) {
    static void *const labels[] = {&&stop, &&add, &&twice};
    int value = 0;
    goto *labels[*program++];
add:
    value += seed;
    goto *labels[*program++];
twice:
    value *= 2;
    goto *labels[*program++];
stop:
    return value;
}

static long varying(int length) {
    long sum = 0;
    for (int round = 0; round < 3000; round++) {
        int numbers[length * 200 + round % 7];
        numbers[round % length] = round;
        sum += ((volatile int *)numbers)[round % length];
    }
    char *more = __builtin_alloca(length);
    memset(more, 2, length);
    return sum + more[length - 1];
}

int main(void) {
    struct big big = grow((struct big){1, 2, seed, 'a'});
    struct mixed mixed = blend((struct pair){seed, 2});
    printf("%d %ld %c %g %d\n", started, big.a, big.tag, mixed.real, mixed.whole);
    for (int i = 0; i < seed - 3; i++)
        printf("%s %d %d %d %s\n", entries[i].name, entries[i].act(seed), *entries[i].slot, entries[i].weight, name_of(seed - 3 + i));
    wire.length += seed;
    printf("%x %d %g %g %d\n", wire.length, wire.sum, table[seed - 4], table[seed - 3], opposite(seed));
    printf("%g\n", total("ildbpdddddddddiiiiii", 1, 2ll, 0.5, big, (struct pair){1, 9}, 1., 2., 3., 4., 5., 6., 7., 8., 9., 1, 2, 3, 4, 5, 6));
    printf("%d %ld\n", interpret("\1\2\1\2"), varying(seed));

    union word word = {.real = seed};
    word.bytes[1] ^= 0x80;
    struct fields fields = {seed, -seed, 1ul << 39};
    fields.middle *= 3;
    printf("%x %u %d %lx\n", word.bits, fields.low, fields.middle, (unsigned long)fields.high);

    unsigned __int128 wide = ((unsigned __int128)seed << 100) / 7 - 1;
    unsigned _BitInt(37) odd = 0x1234567890 * seed;
    printf("%lx %lx %lx %g\n", (long)(wide >> 64), (long)wide, (long)(odd * odd), (double)wide);
    int small;
    long large;
    printf("%d %d ", __builtin_add_overflow(seed, INT32_MAX, &small), __builtin_mul_overflow(1l << 62, (long)seed, &large));
    printf("%d %ld %x %d %d\n", small, large, __builtin_bswap32(seed), __builtin_clzl(seed), __builtin_popcount(-seed));

    _Atomic int shared = seed;
    int expected = 8;
    atomic_fetch_add(&shared, 3);
    atomic_thread_fence(memory_order_seq_cst);
    printf("%d ", atomic_compare_exchange_strong(&shared, &expected, 20));
    printf("%d ", atomic_exchange(&shared, 6));
    printf("%d ", __atomic_fetch_nand(&cells[3], 6, __ATOMIC_SEQ_CST));
    printf("%d ", __atomic_fetch_max(&cells[3], -2, __ATOMIC_SEQ_CST));
    printf("%d %d\n", atomic_load(&shared), cells[3]);

    four vector = {seed, 2, 3, 4};
    vector = __builtin_shufflevector(vector * vector, vector << 1, 0, 5, 2, 7) + (vector > 2);
    vector[seed - 4] = 77;
    double complex number = (seed + I) * (2 - seed * I) / (1 + (seed - 4) * I);
    __asm__ volatile("" ::: "memory");
    uchar = min = local = vector[seed - 3];
    printf("%d %d %d %g %g\n", vector[0], vector[1], uchar + min + local, creal(number), cimag(number));
    return seed + 2;
}
