// A filter for Hexagon, whose sum saturates.
int putchar(int);

static const short taps[4] = {0x1000, 0x3000, 0x3000, 0x1000};

__attribute__((noinline)) int filter(const short *samples, const short *weights, int count)
{
    int sum = 0;
    for (int i = 0; i < count; i++)
        sum = __builtin_HEXAGON_M2_mpy_acc_sat_ll_s1(sum, samples[i], weights[i]);
    return sum >> 16;
}

int main(void)
{
    static short signal[] = {70, 72, 75, 79, 84, 90, 97};
    for (int at = 0; at < 4; at++)
        putchar(filter(signal + at, taps, 4));
    putchar('\n');
    return 0;
}
