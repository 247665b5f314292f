// Weighted random walks with restarts, which count their visits.
// launch: global 64; local 32
// arg indptr: [51] sorted 0 220
// arg indices: [220] range 0 49
// arg weights: [220] range 1 20
// arg rng_states: [128] as ulong
// arg walks: [768]
// arg visits: [50] fill 0
// arg num_nodes: 50
// arg walk_length: 12 | 7
// arg restart_prob: 0.15 | 0.4
typedef struct { ulong state, inc; } rng_t;

uint rng_next(rng_t *rng) {
  ulong s = rng->state;
  rng->state = s * 6364136223846793005UL + (rng->inc | 1);
  uint folded = (uint)((s ^ (s >> 18)) >> 27);
  return rotate(folded, 32u - (uint)(s >> 59));
}

float rng_uniform(rng_t *rng) { return (rng_next(rng) >> 8) * 0x1.0p-24f; }

uint rng_below(rng_t *rng, uint bound) { return mul_hi(rng_next(rng), bound); }

__kernel void random_walk(__global const long *indptr, __global const int *indices, __global const ushort *weights,
                          __global rng_t *rng_states, __global int *walks, __global uint *visits,
                          int num_nodes, int walk_length, float restart_prob) {
  const int walker = get_global_id(0);
  const int home = walker % num_nodes;
  __global int *trace = walks + (long)walker * walk_length;
  rng_t rng = rng_states[walker];
  int node = home, step = 0;

  for (; step < walk_length; ++step) {
    trace[step] = node;
    atomic_inc(&visits[node]);
    if (rng_uniform(&rng) < restart_prob) {
      node = home;
      continue;
    }
    long first = indptr[node], last = indptr[node + 1];
    if (first == last) break;

    uint total = 0;
    for (long e = first; e < last; ++e) total += weights[e];
    uint ticket = rng_below(&rng, total);
    while (ticket >= weights[first]) ticket -= weights[first++];
    node = indices[first];
  }
  while (++step < walk_length) trace[step] = -1;
  rng_states[walker].state = rng.state;
}
