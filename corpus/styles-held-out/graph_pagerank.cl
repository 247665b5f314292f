// A pull step of PageRank, which counts the unsettled and the dangling vertices.
// launch: global 128; local 64
// arg in_offsets: [121] sorted 0 800
// arg in_sources: [800] range 0 119
// arg out_degree: [120] range 0 12
// arg rank: [120] range 0.001 0.02
// arg next_rank: [120]
// arg stats: [2] fill 0
// arg g: int:120 float:0.85 float:0.04 float:0.004 | int:101 float:0.5 float:0 float:0.002
typedef struct {
    int num_vertices;
    float damping;
    float dangling_mass;
    float epsilon;
} GraphParams;

enum { STAT_UNSETTLED, STAT_DANGLING, NUM_STATS };

__kernel void pagerank_pull(__global const int *in_offsets, __global const int *in_sources,
                            __global const int *out_degree, __global const float *rank,
                            __global float *next_rank, __global int *stats, const GraphParams g)
{
    __local int tally[NUM_STATS];
    const int v = get_global_id(0), lid = get_local_id(0);

    if (lid < NUM_STATS) tally[lid] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    if (v < g.num_vertices) {
        float incoming = g.dangling_mass / g.num_vertices;
        for (int e = in_offsets[v], end = in_offsets[v + 1]; e != end; ++e) {
            const int u = in_sources[e];
            if (u != v && out_degree[u] > 0)
                incoming += rank[u] / (float)out_degree[u];
        }
        const float updated = mix(1.0f / g.num_vertices, incoming, g.damping);
        next_rank[v] = updated;
        if (fabs(updated - rank[v]) > g.epsilon) atomic_inc(tally + STAT_UNSETTLED);
        if (out_degree[v] == 0) atomic_inc(tally + STAT_DANGLING);
    }

    barrier(CLK_LOCAL_MEM_FENCE);
    if (lid < NUM_STATS) atomic_add(stats + lid, tally[lid]);
}
