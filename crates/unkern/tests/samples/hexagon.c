// Shapes that a decompiler of Hexagon code can get wrong. Each prints a line.
#include <stdarg.h>
#include <stdint.h>

#define KEEP __attribute__((noinline))

int putchar(int);

static volatile int one = 1;

KEEP static void show(uint32_t value) {
    for (int shift = 28; shift >= 0; shift -= 4)
        putchar("0123456789abcdef"[value >> shift & 15]);
    putchar('\n');
}

// The address in the code lies in a neighbour, or before the section.
static int before[4] = {1, 2, 3, 4}, table[4] = {10, 20, 30, 40};
static char *const end_of_before = (char *)(before + 4);

KEEP static int neighbours(int i) {
    before[i] += table[i];
    return table[i - 1] + before[i - 1] + table[i + 2] + end_of_before[-4 * i];
}

// The address lies in, or before, a variable that is exported.
const int exported[3] = {1, 2, 3};

KEEP static int mirrored(int letter) {
    static const char letters[] = "ZYXWVUTSRQPONMLKJIHGFEDCBA";
    return letters[letter - 'a'];
}

KEEP static int backwards(const int *end, int count) {
    int sum = 0;
    while (count--)
        sum = sum * 3 + *--end;
    return sum;
}

// Only the address of the end escapes.
KEEP static int from_the_end(int x) {
    int cells[3] = {x, x + 1, x + 2};
    return backwards(cells + 3, 2 + one);
}

struct Pair {
    int first, second;
};

KEEP static void bump(struct Pair *pair) {
    pair->second += pair->first;
}

// The second member is written and read as a local of its own would be.
KEEP static int through_a_member(int x) {
    struct Pair pair = {x, 5};
    bump(&pair);
    return pair.second;
}

KEEP static int labels(const unsigned char *code) {
    static const void *const steps[] = {&&add, &&twice, &&stop};
    int value = 1;
    goto *steps[*code++];
add:
    value += 3;
    goto *steps[*code++];
twice:
    value *= 2;
    goto *steps[*code++];
stop:
    return value;
}

// It would exhaust a stack that kept each array.
KEEP static int arrays_in_a_loop(int length) {
    int sum = 0;
    for (int turn = 0; turn < 600; turn++) {
        int cells[length];
        cells[0] = turn, cells[1] = sum;
        sum = backwards(cells + 2, 2);
    }
    return sum;
}

KEEP static long long total(int count, ...) {
    va_list list;
    long long sum = 0;
    va_start(list, count);
    while (count--)
        sum = sum * 7 + va_arg(list, int), sum += va_arg(list, long long);
    va_end(list);
    return sum;
}

KEEP static int eight(int a, int b, int c, int d, int e, int f, int g, int h) {
    return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h;
}

struct Small {
    int cells[6];
};

struct Large {
    int cells[40];
};

KEEP static int pick_small(struct Small a, int i, struct Small b) {
    return a.cells[i] * b.cells[i + 4];
}

KEEP static int pick_large(struct Large a, int i, struct Large b) {
    return a.cells[i] * b.cells[i + 38];
}

// Without optimisation, the arguments are stored through a copy of the stack pointer that is spilled.
KEEP static int small_by_value(int x) {
    struct Small a = {{1, x, 3, 4, 5, 6}}, b = {{7, 8, 9, 10, 11, x + 5}};
    return pick_small(a, x, b);
}

KEEP static int large_by_value(int x) {
    struct Large a, b;
    for (int i = 0; i < 40; i++)
        a.cells[i] = i + x, b.cells[i] = i * x;
    return pick_large(a, x, b);
}

KEEP static int same(int x) {
    return x;
}

static long long (*volatile variadic)(int, ...) = total;
static int (*volatile many)(int, int, int, int, int, int, int, int) = eight;
static int (*volatile identity)(int) = same;

// A quotient plus another that is zero for most remainders is not that quotient.
KEEP static uint32_t quotients(uint32_t n) {
    uint32_t second = (n % 31 + 7) % 31 + 14;
    return n / 31 + second / 31;
}

int main(void) {
    show(neighbours(one));
    show(mirrored('c' + one));
    show(from_the_end(one));
    show(through_a_member(one));
    show(labels((const unsigned char[]){0, one, 0, 1, 2}));
    show(arrays_in_a_loop(4000 * one));
    show(total(2, 1, 1ll << 33, 2, 5ll) >> 8);
    show(variadic(1, 3, -(1ll << 35)) >> 8);
    show(many(1, 2, 3, 4, 5, 6, 7, one) + identity(9));
    show(small_by_value(one) + large_by_value(one));
    for (uint32_t n = 100; n < 131; n += 5)
        show(quotients(n * one));
    return 7;
}
