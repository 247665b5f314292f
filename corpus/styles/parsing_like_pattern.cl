// SQL LIKE over a column of strings, with the matches gathered in a bitmap.
// launch: global 128; local 32
// arg chars: [900] range 95 99 | [900] range 64 67 | [900] range 97 98
// arg offsets: [129] sorted 0 900
// arg bitmap: [4] fill 0
// arg which: 0 | 1 | 2
// arg fold_case: 0 | 1
// arg nrows: 128 | 119
#define TO_LOWER(c) ((c) >= 'A' && (c) <= 'Z' ? (c) + 32 : (c))

__constant char patterns[3][8] = {"%a_b%", "a%c%", "%ab%ba"};

static bool like(__global const char *s, int len, __constant const char *pat, bool fold_case)
{
    int si = 0, pi = 0;
    int star = -1, resume = 0;

    while (si < len)
    {
        char c = fold_case ? TO_LOWER(s[si]) : s[si];

        if (pat[pi] == '%')
        {
            star = ++pi;
            resume = si;
        }
        else if (pat[pi] == '_' || pat[pi] == c)
        {
            si++;
            pi++;
        }
        else if (star >= 0)
        {
            pi = star;
            si = ++resume;
        }
        else
            return false;
    }
    while (pat[pi] == '%')
        pi++;
    return pat[pi] == '\0';
}

__kernel void filter_like(__global const char *chars, __global const int *offsets, __global uint *bitmap,
                          int which, int fold_case, int nrows)
{
    int row = get_global_id(0);

    if (row < nrows && like(chars + offsets[row], offsets[row + 1] - offsets[row], patterns[which], fold_case))
        atomic_or(&bitmap[row / 32], 1u << (row % 32));
}
