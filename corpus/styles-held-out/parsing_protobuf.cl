// Walks protocol buffer messages and sums one field, skipping the others.
// launch: global 256; local 64
// arg wire: [6144] range 0 18 | [6144] range 0 160 | [6144]
// arg sums, consumed: [256]
// arg wanted: 1 | 2 | 0
typedef uchar uint8_t;
typedef uint uint32_t;
typedef ulong uint64_t;
#define MESSAGE_BYTES 24

typedef struct {
  __global const uint8_t* data;
  uint32_t pos;
  uint32_t size;
} Reader;

bool ReadVarint(Reader* r, uint64_t* value) {
  *value = 0;
  for (int shift = 0; shift < 64 && r->pos < r->size; shift += 7) {
    const uint8_t byte = r->data[r->pos++];
    *value |= (uint64_t)(byte & 0x7f) << shift;
    if (!(byte & 0x80)) return true;
  }
  return false;
}

bool Skip(Reader* r, uint64_t count) {
  if (count > r->size - r->pos) return false;
  r->pos += count;
  return true;
}

long ZigZagDecode(uint64_t n) { return (long)(n >> 1) ^ -(long)(n & 1); }

__kernel void SumField(__global const uchar* wire, __global ulong* sums, __global uint* consumed, uint wanted) {
  const size_t id = get_global_id(0);
  Reader r = {wire + id * MESSAGE_BYTES, 0, MESSAGE_BYTES};
  uint64_t tag, value, sum = 0;
  bool ok = true;
  while (ok && ReadVarint(&r, &tag)) {
    switch (tag & 7) {
      case 0:
        ok = ReadVarint(&r, &value);
        if (ok && tag >> 3 == wanted) sum += ZigZagDecode(value);
        break;
      case 1: ok = Skip(&r, 8); break;
      case 2: ok = ReadVarint(&r, &value) && Skip(&r, value); break;
      case 5: ok = Skip(&r, 4); break;
      case 3:
      case 4: break;
      default: ok = false;
    }
  }
  sums[id] = sum;
  consumed[id] = r.pos;
}
