// What meter.c leaves to its board.
void checkpoint(void) {}

int read_pulses(void)
{
    static int last = 2;
    return ++last;
}
