// Connected components of small graphs, by hooking and pointer jumping in local memory.
// launch: global 192; local 64
// arg edge_list: [240] range 0 63
// arg labels: [192]
// arg num_components: [3] fill 0
// arg edges_per_graph: 40 | 80 | 12
#define NODES 64
#define SYNC() barrier(CLK_LOCAL_MEM_FENCE)

static inline int representative(__local const int* parent, int v)
{
  int up;
  while ((up = parent[v]) != v) v = up;
  return v;
}

__kernel __attribute__((reqd_work_group_size(NODES, 1, 1)))
void components(__global const uchar2* const edge_list, const int edges_per_graph,
                __global int* const labels, __global int* const num_components)
{
  __local int parent[NODES], hooked[NODES];
  __local int changed;
  const int v = get_local_id(0);
  const int graph = get_group_id(0);
  int again;

  parent[v] = hooked[v] = v;
  do {
    if (v == 0) changed = 0;
    SYNC();
    for (int e = v; e < edges_per_graph; e += NODES) {
      const uchar2 ends = edge_list[graph * edges_per_graph + e];
      const int a = parent[ends.s0], b = parent[ends.s1];
      if (a != b) {
        atomic_min(&hooked[max(a, b)], min(a, b));
        atomic_or(&changed, 1);
      }
    }
    SYNC();
    const int root = representative(hooked, v);
    again = changed;
    SYNC();
    parent[v] = hooked[v] = root;
  } while (again);

  labels[get_global_id(0)] = graph * NODES + parent[v];
  if (parent[v] == v) atomic_inc(&num_components[graph]);
}
