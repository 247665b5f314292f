// Label propagation: each vertex takes the heaviest label among its neighbours, from a small sketch.
// launch: global 128; local 64
// arg xadj: [121] sorted 0 1100
// arg adjncy: [1100] range 0 119
// arg adjwgt: [1100] range 1 9
// arg label: [120] range 0 9 | [120] range 0 2 | [120] range 0 40
// arg new_label: [120]
// arg nmoves: [1] fill 0
// arg nvtxs: 120 | 99
// arg only_down: 0 | 1
#define SLOTS 4
typedef int idx_t;

__kernel void vote_labels(int nvtxs, __global const int *xadj, __global const int *adjncy,
    __global const short *adjwgt, __global const int *label, __global int *new_label,
    __global int *nmoves, int only_down)
{
  idx_t i, j, s, best, keys[SLOTS], votes[SLOTS];

  if ((i = get_global_id(0)) >= nvtxs)
    return;

  for (s=0; s<SLOTS; s++) {
    keys[s]  = label[i];
    votes[s] = 0;
  }

  for (j=xadj[i]; j<xadj[i+1]; j++) {
    idx_t other = label[adjncy[j]];

    for (s=0; s<SLOTS && keys[s] != other; s++);
    if (s == SLOTS)
      for (s=0; s<SLOTS && votes[s] > 0; s++);

    if (s < SLOTS) {
      keys[s]   = other;
      votes[s] += adjwgt[j];
    }
    else {
      for (s=0; s<SLOTS; s++)
        votes[s] = max(votes[s]-adjwgt[j], 0);
    }
  }

  for (best=0, s=1; s<SLOTS; s++) {
    if (votes[s] > votes[best] || (votes[s] == votes[best] && keys[s] < keys[best]))
      best = s;
  }

  new_label[i] = (only_down && keys[best] > label[i] ? label[i] : keys[best]);
  if (new_label[i] != label[i])
    atomic_inc(nmoves);
}
