// Fixed-width text fields to scaled 64-bit decimals, with a status for each.
// launch: global 256; local 64
// arg text: [3072] range 45 57
// arg lengths: [256] range 0 12
// arg values, status: [256]
// arg scale: 2 | 0 | 12
#define FIELD_WIDTH 12
typedef enum { PARSE_OK, PARSE_EMPTY, PARSE_BAD_CHAR, PARSE_OVERFLOW } parse_status;

static inline bool is_digit(char c) { return c >= '0' && c <= '9'; }

static parse_status parse_decimal(__global const char *p, __global const char *end, int scale, long *out)
{
    bool negative = false, seen_point = false;
    long v = 0;

    if (p != end && (*p == '-' || *p == '+'))
        negative = *p++ == '-';
    if (p == end)
        return PARSE_EMPTY;
    for (; p < end; ++p) {
        if (*p == '.' && !seen_point) {
            seen_point = true;
        } else if (!is_digit(*p)) {
            return PARSE_BAD_CHAR;
        } else if (!seen_point || scale > 0) {
            v = v * 10 + (*p - '0');
            scale -= seen_point;
        }
    }
    for (; scale > 0; --scale) {
        if (v > LONG_MAX / 10)
            return PARSE_OVERFLOW;
        v *= 10;
    }
    *out = negative ? -v : v;
    return PARSE_OK;
}

__kernel void cast_to_decimal(__global const char *text, __global const uchar *lengths, __global long *values,
                              __global uchar *status, int scale)
{
    size_t row = get_global_id(0);
    __global const char *field = text + row * FIELD_WIDTH;
    long value = 0;
    status[row] = parse_decimal(field, field + lengths[row], scale, &value);
    values[row] = value;
}
