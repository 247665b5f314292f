// One round of shortest-path relaxation from the active vertices.
// launch: global 128; local 64
// arg nodes: [240] as int range 0 9
// arg edges: [1200] as ushort range 0 119
// arg active: [120] range 0 2
// arg cost: [120] range 0 400 | [120]
// arg updating_cost: [120] fill 4294967295
// arg improved: [4] fill 0
// arg no_of_nodes: 120
// arg delta: 60 | 200
#define SLOTS_PER_NODE 5

typedef struct {
	int skipped;
	int no_of_edges;
} Node;

typedef struct {
	ushort target;
	ushort weight;
} Edge;

__kernel void relax_edges( const __global Node* nodes,
			const __global Edge* edges,
			__global char* active,
			const __global uint* cost,
			__global uint* updating_cost,
			__global uint* improved,
			const int no_of_nodes,
			const uint delta){
	int tid = get_global_id(0);
	if( tid<no_of_nodes && active[tid]){
		bool deferred = false;
		int stop = min(nodes[tid].no_of_edges, SLOTS_PER_NODE);
		for(int i=nodes[tid].skipped/4; i<stop; i++){
			Edge e = edges[tid*SLOTS_PER_NODE + i];
			if(e.weight > delta){
				deferred = true;
				continue;
			}
			uint through = add_sat(cost[tid], (uint)e.weight);
			if(through < cost[e.target]){
				atomic_min(&updating_cost[e.target], through);
				atomic_or(&improved[e.target>>5], 1u<<(e.target&31));
			}
		}
		active[tid] = deferred;
	}
}
