// Calls most of the C library that `run` has.
#include <assert.h>
#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

volatile double half = 0.5;
const char *volatile sentence = "  the quick, brown fox";

static void report(const char *format, ...) {
    char line[24];
    va_list list;
    va_start(list, format);
    int length = vsnprintf(line, sizeof line, format, list);
    va_end(list);
    printf("%s|%d\n", line, length);
}

static void formats(void) {
    printf("[%5d|%-5d|%05d|%+d|% d|%.3d|%.0d|%hhd|%hu|%ld|%llu|%zu]\n", 42, 42, -42, 42, 42, 7, 0, 200, -1, LONG_MIN, ULLONG_MAX, sizeof(int));
    printf("[%x|%#X|%#o|%#o|%#08x|%*d|%-*d|%.*s|%c|%%|%8s|%-8s|%p]\n", 255, 255, 8, 0, 255, 4, 1, -4, 1, 2, "abc", 'z', "hi", "hi", (void *)0);
    const double reals[] = {0, -0.0, 1, 2.5, 0.1, 100000, 1234567, 1e-5, 9.9999996, 1e300, 5e-324, INFINITY, NAN};
    for (unsigned i = 0; i < sizeof reals / sizeof *reals; i++) {
        double x = reals[i];
        printf("%f %.0f %#.0f %e %.0E %g %#.3g %.17G %+012.3f %a %.1a\n", x, x, x, x, x, x, x, x, x, x, x);
    }
    report("%s %d %.2f %lld", "list", -3, half, 1ll << 40);
    fputs("to ", stdout);
    fprintf(stdout, "a %s", "stream");
    fwrite("!?\n", 1, 3, stdout);
    puts("line");
    putc('x', stdout);
    putchar('\n');
}

static void strings(void) {
    char text[40], *end, *copy = strdup(sentence);
    strncat(strcat(strcpy(text, sentence + 2), " jumps"), " over it", 5);
    printf("%s %zu %zu %zu\n", text, strlen(text), strspn(sentence, " th"), strcspn(sentence, ","));
    printf("%s|%s|%s|%s|%d\n", strchr(text, 'o'), strrchr(text, 'o'), strstr(text, "fox"), strpbrk(text, "xk"), !memchr(text, 'z', 9));
    printf("%d %d %d\n", strcmp(text, sentence) > 0, strncmp(text, sentence + 2, 9), memcmp(text, "the r", 5) < 0);
    memmove(text + 1, text, 8);
    strncpy(text + 12, sentence + 19, 6);
    printf("%s %d\n", text, text[17]);
    for (char *word = strtok(copy, " ,"); word; word = strtok(NULL, " ,"))
        printf("%c%s:%d%d ", toupper(*word), word + 1, !!isalpha(*word), !!(isdigit)(*word));
    free(copy);
    long number = strtol(" -0x1fz", &end, 0);
    printf("%ld %s %d %lu %g", number, end, atoi("12abc"), strtoul("777", NULL, 8), strtod("1.5e2e", NULL));
    number = strtol("99999999999999999999", NULL, 10);
    printf(" %ld %d\n", number, errno == ERANGE);
}

static void mathematics(void) {
    double x = half, whole;
    int exponent;
    printf("%.12g %.12g %.12g %.12g %.12g\n", sin(x), cos(x), tan(x), atan2(x, -2), acos(x));
    printf("%.12g %.12g %.12g %.12g %.12g %.12g\n", exp(x), log(x), log10(x), pow(x, 3.5), sqrt(x), hypot(x, 2));
    printf("%g %g %g %g %g %ld %g\n", floor(-x), ceil(x), round(x), rint(x), fmod(7.25, x), lround(-5 * x), ldexp(x, 5));
    printf("%.6g %.6g %.6g %g %g\n", sinf(x), expf(x), tanhf(x), fmaxf(x, NAN), fabsf(-x));
    double fraction = modf(7 * x, &whole), mantissa = frexp(12 * x, &exponent);
    printf("%g %g %g %d %d %d %d\n", fraction, whole, mantissa, exponent, isnan(x), !!isinf(x / 0), fpclassify(x) == FP_NORMAL);
}

static void errors(void) {
    static double (*volatile unary[])(double) = {sqrt, log, log2, log1p, exp, exp2, expm1, sin, tan, asin, acosh, atanh, cosh, sinh, erfc, lgamma, tgamma};
    static double (*volatile binary[])(double, double) = {fmod, remainder, pow, hypot, atan2, fdim, nextafter};
    static volatile double x[] = {0, 1, -1, -2.5, 1e6, -1e6, 1.7e308, -1.7e308, INFINITY, -INFINITY, NAN};
    for (int f = 0; f < 17; f++, putchar('\n'))
        for (int i = 0; i < 11; i++)
            errno = 0, unary[f](x[i]), printf(" %d", errno);
    for (int f = 0; f < 7; f++, putchar('\n'))
        for (int i = 0; i < 121; i++)
            errno = 0, binary[f](x[i / 11], x[i % 11]), printf(" %d", errno);
    static const char *volatile texts[] = {"1e999", "-1e-999", "0e999", "inf", "1e-310", "2"};
    for (int i = 0; i < 6; i++) {
        errno = 0;
        double number = strtod(texts[i], NULL);
        printf("%g %d\n", number, errno);
    }
}

static int by_last_digit(const void *a, const void *b) { return *(const int *)a % 10 - *(const int *)b % 10; }

int main(int count, char **arguments) {
    formats();
    strings();
    mathematics();
    errors();
    int *numbers = calloc(4, sizeof *numbers), wanted = 7;
    assert(numbers && count == 1 && !arguments[1]);
    numbers = realloc(numbers, 9 * sizeof *numbers);
    srand(count + 6);
    for (int i = 3; i < 9; i++)
        numbers[i] = rand() % 1000;
    qsort(numbers, 9, sizeof *numbers, by_last_digit);
    for (int i = 0; i < 9; i++)
        printf("%d ", numbers[i]);
    int *found = (bsearch)(&wanted, numbers, 9, sizeof *numbers, by_last_digit);
    printf("%d\n", found ? *found % 10 : -1);
    free(numbers);
    exit(300);
}
