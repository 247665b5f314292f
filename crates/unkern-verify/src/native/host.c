// What a decompiled program needs from its host: a start, and the calls of Linux that Hexagon code may make.
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int32_t hexagon_system_call(int32_t number, int32_t a, int32_t b, int32_t c, int32_t d, int32_t e, int32_t f)
{
    static _Alignas(4096) char heap[1 << 28];
    static char *end = heap;
    char *wanted = (char *)(size_t)a;
    int32_t count;
    switch (number) {
    case 63:
        return a == 0 ? 0 : -9;
    case 64:
        count = a == 1 || a == 2 ? write(a, (void *)(size_t)b, (uint32_t)c) : (errno = EBADF, -1);
        return count < 0 ? -errno : count;
    case 93:
    case 94:
        _exit(a);
    case 214:
        if (wanted >= heap && wanted <= heap + sizeof heap) {
            if (wanted < end)
                memset(wanted, 0, end - wanted);
            end = wanted;
        }
        return (int32_t)(size_t)end;
    default:
        __builtin_trap();
    }
}

// Writes a result or a buffer as a line of hex digits, after what the program itself has written.
void drive_show(const void *bytes, unsigned count)
{
    fputc('\n', stdout);
    for (unsigned i = 0; i < count; i++)
        fprintf(stdout, "%02x", ((const unsigned char *)bytes)[i]);
}

int drive_all(void);

int main(void)
{
    setvbuf(stdout, NULL, _IONBF, 0);
    return drive_all();
}
