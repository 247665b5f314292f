// A step of force-directed layout: all vertices repel, and edges attract.
// launch: global 96; local 32
// arg pos: [96] range -10 10
// arg new_pos: [96]
// arg adj_start: [97] sorted 0 300
// arg adj: [300] range 0 79
// arg flags: [96] range 0 7
// arg tile: [32]
// arg n: 96 | 83
// arg k: 1.5 | 3
// arg temperature: 40 | 5
#define FLAG_PINNED  (1 << 0)
#define FLAG_HUB     (1 << 1)
#define FLAG_GRAVITY (1 << 2)
#define SOFTENING 0.05f

__kernel void layout_step(__global const float2 *pos, __global float2 *new_pos, __global const uint *adj_start,
                          __global const uint *adj, __global const uchar *flags, __local float2 *tile,
                          const uint n, const float k, const float temperature) {
	const uint v = get_global_id(0), lid = get_local_id(0), width = get_local_size(0);
	const float2 p = v < n ? pos[v] : (float2)(0.0f);
	float2 push = (float2)(0.0f, 0.0f);

	for (uint base = 0; base < n; base += width) {
		if (base + lid < n) tile[lid] = pos[base + lid];
		barrier(CLK_LOCAL_MEM_FENCE);
		const uint count = min(width, n - base);
		for (uint j = 0; j < count; j++) {
			const float2 d = p - tile[j];
			push += d * (k * k / (dot(d, d) + SOFTENING));
		}
		barrier(CLK_LOCAL_MEM_FENCE);
	}
	if (v >= n) return;
	if (flags[v] & FLAG_PINNED) {
		new_pos[v] = p;
		return;
	}

	for (uint e = adj_start[v]; e < adj_start[v + 1]; e++) {
		const float2 other = pos[adj[e]];
		const float len = distance(other, p);
		push += (other - p) * ((flags[v] & FLAG_HUB) ? log1p(len) : len / k);
	}
	if (flags[v] & FLAG_GRAVITY) push -= k * normalize(p);

	const float size = length(push);
	new_pos[v] = p + (size > temperature ? push * (temperature / size) : push);
}
