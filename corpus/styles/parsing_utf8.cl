// UTF-8 to UTF-16, a chunk to a work-item, with U+FFFD for what is malformed.
// launch: global 128; local 32
// arg in: [2048] range 112 247 | [2048] range 0 255 | [2048] range 128 244
// arg out: [2048]
// arg written: [128]
// arg errors: [1] fill 0
// arg total: 2048 | 2001
#define CHUNK 16u
#define REPLACEMENT 0xFFFD

__kernel void utf8_to_utf16(__global const uchar *in, uint total, __global ushort *out,
                            __global uint *written, volatile __global uint *errors) {
  const uint chunk = get_global_id(0);
  uint pos = chunk * CHUNK;
  const uint end = min(pos + CHUNK, total);
  __global ushort *w = out + pos;
  uint bad = 0;

  while (pos < end) {
    uint cp = in[pos++], least;
    int trailing;
    if (cp < 0x80) {
      *w++ = cp;
      continue;
    } else if ((cp & 0xE0) == 0xC0) {
      cp &= 0x1F, trailing = 1, least = 0x80;
    } else if ((cp & 0xF0) == 0xE0) {
      cp &= 0x0F, trailing = 2, least = 0x800;
    } else if ((cp & 0xF8) == 0xF0) {
      cp &= 0x07, trailing = 3, least = 0x10000;
    } else {
      goto invalid;
    }
    do {
      if (pos == end || (in[pos] & 0xC0) != 0x80) goto invalid;
      cp = cp << 6 | (in[pos++] & 0x3F);
    } while (--trailing);
    if (cp < least || cp > 0x10FFFF || (cp >= 0xD800 && cp <= 0xDFFF)) goto invalid;
    if (cp >= 0x10000) {
      *w++ = 0xD800 + ((cp - 0x10000) >> 10);
      cp = 0xDC00 + (cp & 0x3FF);
    }
    *w++ = cp;
    continue;
  invalid:
    *w++ = REPLACEMENT;
    bad++;
  }
  written[chunk] = w - (out + chunk * CHUNK);
  if (bad) atomic_add(errors, bad);
}
