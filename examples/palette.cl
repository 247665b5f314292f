// Blends neighbouring entries of a constant table, in a function that stays a call.
// launch: global 128; local 64
// arg index, out: [128]
__constant uint levels[8] = {0, 18, 47, 85, 128, 171, 214, 255};

__attribute__((noinline)) uint blend(uint a, uint b)
{
    return (3 * a + b) / 4;
}

__kernel void palette(__global const uint *index, __global uint *out)
{
    int i = get_global_id(0);
    out[i] = blend(levels[index[i] & 7], levels[(index[i] + 1) & 7]);
}
