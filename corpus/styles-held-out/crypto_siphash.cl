// SipHash-2-4 of messages of any length, reduced to a bucket.
// launch: global 64; local 32
// arg bytes: [900]
// arg bounds: [65] sorted 0 900
// arg hashes, buckets: [64]
// arg key: 0x0706050403020100 0x0f0e0d0c0b0a0908 | 0xfedcba9876543210 99
#define NUM_BUCKETS 1000003UL

typedef struct { ulong v0, v1, v2, v3; } sip_state;

static inline ulong rotl64(ulong x, int b) { return (x << b) | (x >> (64 - b)); }

static void sip_rounds(sip_state *s, int n) {
    while (n-- > 0) {
        s->v0 += s->v1; s->v2 += s->v3;
        s->v1 = rotl64(s->v1, 13) ^ s->v0;
        s->v3 = rotl64(s->v3, 16) ^ s->v2;
        s->v0 = rotl64(s->v0, 32);
        s->v2 += s->v1; s->v0 += s->v3;
        s->v1 = rotl64(s->v1, 17) ^ s->v2;
        s->v3 = rotl64(s->v3, 21) ^ s->v0;
        s->v2 = rotl64(s->v2, 32);
    }
}

static void sip_absorb(sip_state *s, ulong m) {
    s->v3 ^= m;
    sip_rounds(s, 2);
    s->v0 ^= m;
}

__kernel void siphash24(__global const uchar *bytes, __global const uint *bounds, ulong2 key,
                        __global ulong *hashes, __global uint *buckets) {
    const uint id = get_global_id(0);
    const uint len = bounds[id + 1] - bounds[id];
    __global const uchar *in = bytes + bounds[id];
    sip_state s = {key.x ^ 0x736f6d6570736575UL, key.y ^ 0x646f72616e646f6dUL,
                   key.x ^ 0x6c7967656e657261UL, key.y ^ 0x7465646279746573UL};

    for (uint left = len; left >= 8; left -= 8, in += 8)
        sip_absorb(&s, as_ulong(vload8(0, in)));

    ulong last = (ulong)len << 56;
    switch (len & 7) {
    case 7: last |= (ulong)in[6] << 48; /* fall through */
    case 6: last |= (ulong)in[5] << 40; /* fall through */
    case 5: last |= (ulong)in[4] << 32; /* fall through */
    case 4: last |= (ulong)in[3] << 24; /* fall through */
    case 3: last |= (ulong)in[2] << 16; /* fall through */
    case 2: last |= (ulong)in[1] << 8;  /* fall through */
    case 1: last |= in[0];
    }
    sip_absorb(&s, last);
    s.v2 ^= 0xff;
    sip_rounds(&s, 4);

    const ulong h = s.v0 ^ s.v1 ^ s.v2 ^ s.v3;
    hashes[id] = h;
    buckets[id] = h % NUM_BUCKETS;
}
