// Common neighbours and Jaccard similarity of pairs, from lists of gaps between neighbours.
// launch: global 128; local 64
// arg offsets: [41] sorted 0 500
// arg gaps: [500] range 1 4
// arg pairs: [128] range 0 39
// arg similarity: [128]
// arg triangles: [40] fill 0
// arg num_pairs: 128 | 109
typedef uint vid_t;
#define END_OF_LIST UINT_MAX

typedef struct {
  __global const uchar *next, *end;
  vid_t current;
} cursor;

void advance(cursor *c) {
  c->current = c->next < c->end ? c->current + *c->next++ : END_OF_LIST;
}

cursor neighbours_of(vid_t v, __global const uint *offsets, __global const uchar *gaps) {
  cursor c = {.next = gaps + offsets[v], .end = gaps + offsets[v + 1], .current = 0};
  advance(&c);
  return c;
}

__kernel void intersect(__global const uint *offsets, __global const uchar *gaps, __global const uint2 *pairs,
                        uint num_pairs, __global float *similarity, __global uint *triangles) {
  size_t e = get_global_id(0);
  if (e >= num_pairs) return;
  vid_t u = pairs[e].x, v = pairs[e].y;
  if (u == v) {
    similarity[e] = 1.0f;
    return;
  }

  cursor a = neighbours_of(u, offsets, gaps), b = neighbours_of(v, offsets, gaps);
  uint common = 0;
  while (a.current != END_OF_LIST && b.current != END_OF_LIST) {
    if (a.current < b.current) {
      advance(&a);
    } else if (a.current > b.current) {
      advance(&b);
    } else {
      common++;
      advance(&a);
      advance(&b);
    }
  }

  uint either = offsets[u + 1] - offsets[u] + offsets[v + 1] - offsets[v] - common;
  similarity[e] = either ? (float)common / either : 0.0f;
  if (common) {
    atomic_add(triangles + u, common);
    atomic_add(triangles + v, common);
  }
}
