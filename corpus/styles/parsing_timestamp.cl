// Milliseconds since 1970 as ISO 8601 text.
// launch: global 128; local 64
// arg millis: [128] range -2000000000000 4000000000000
// arg text: [3072]
// arg weekday: [128]
// arg zone_minutes: 0 | 330 | -480
#define MS_PER_DAY 86400000L
#define IS_LEAP(y) ((y) % 4 == 0 && ((y) % 100 != 0 || (y) % 400 == 0))

__constant uchar month_days[12] = { 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31 };

static __global char *put_number(__global char *p, int value, int digits, char after)
{
    for (int i = digits - 1; i >= 0; i--, value /= 10)
        p[i] = '0' + value % 10;
    p[digits] = after;
    return p + digits + 1;
}

__kernel void format_timestamp(__global const long *millis, __global char *text, __global uchar *weekday,
                               short zone_minutes)
{
    const size_t row = get_global_id(0);
    const long t = millis[row] + zone_minutes * 60000L;
    int days = t / MS_PER_DAY, ms = t % MS_PER_DAY;
    if (ms < 0) {
        ms += MS_PER_DAY;
        days--;
    }
    weekday[row] = (days % 7 + 11) % 7;

    int year = 1970, month = 0;
    while (days < 0) {
        year--;
        days += 365 + IS_LEAP(year);
    }
    for (;;) {
        int len = month_days[month] + (month == 1 && IS_LEAP(year));
        if (days < len)
            break;
        days -= len;
        if (++month == 12)
            month = 0, year++;
    }

    __global char *p = text + 24 * row;
    p = put_number(p, year, 4, '-');
    p = put_number(p, month + 1, 2, '-');
    p = put_number(p, days + 1, 2, 'T');
    p = put_number(p, ms / 3600000, 2, ':');
    p = put_number(p, ms / 60000 % 60, 2, ':');
    p = put_number(p, ms / 1000 % 60, 2, '.');
    put_number(p, ms % 1000, 3, 'Z');
}
