// A round of greedy colouring: a vertex that outranks its uncoloured neighbours takes the first free colour.
// launch: global 128; local 32
// arg row: [129] sorted 0 600
// arg col: [600] range 0 127
// arg colour_in: [128] range -3 4 | [128] range -60 70 | [128] range -1 1
// arg colour_out: [128]
// arg remaining: [1] fill 0
// arg seed: 1 | 0x9e3779b9 | 77
// arg num_nodes: 128 | 122
#define UNCOLOURED(c) ((c) < 0)

uint scramble(uint h)
{
    h = (h ^ (h >> 16)) * 0x45d9f3bu;
    h = (h ^ (h >> 16)) * 0x45d9f3bu;
    return h ^ (h >> 16);
}

ulong priority(__global const int *row, int v, uint seed)
{
    return upsample((uint)(row[v + 1] - row[v]), scramble(v ^ seed));
}

__kernel void colour_round(__global const int *row, __global const int *col, __global const int *colour_in,
                           __global int *colour_out, __global int *remaining, const uint seed, const int num_nodes)
{
    int tid = get_global_id(0);
    if (tid >= num_nodes) return;

    colour_out[tid] = colour_in[tid];
    if (!UNCOLOURED(colour_in[tid])) return;

    ulong mine = priority(row, tid, seed);
    ulong taken = 0;
    for (int edge = row[tid]; edge < row[tid + 1]; edge++) {
        int nid = col[edge];
        int c = colour_in[nid];
        if (UNCOLOURED(c)) {
            if (priority(row, nid, seed) > mine) {
                atomic_inc(remaining);
                return;
            }
        } else if (c < 64) {
            taken |= 1UL << c;
        }
    }
    colour_out[tid] = 63 - (int)clz(~taken & (taken + 1));
}
