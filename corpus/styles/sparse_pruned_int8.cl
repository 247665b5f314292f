// A layer of 8-bit weights pruned by bit masks, requantised to 8 bits.
// launch: global 32 4; local 16 2
// arg masks: [64]
// arg weights: [4096] range -127 127
// arg input: [128] range -128 127
// arg bias: [32] range -20000 20000
// arg output: [128]
// arg multiplier: 1518500250 | 1100000000
// arg shift: 9 | 7 | 10
// arg zero_point: -5 | 12
// arg relu: 0 | 1
#define DEPTH 128
#define WORDS (DEPTH / 64)
#define CTZ64(x) popcount(~(x) & ((x) - 1))

static inline int requantize(int acc, int multiplier, int shift) {
  const long nudge = 1L << (30 + shift);
  return (int)(((long)acc * multiplier + nudge) >> (31 + shift));
}

__kernel void pruned_fully_connected(__global const ulong* masks, __global const char* weights,
                                     __global const char4* input, __global const int* bias, __global char* output,
                                     int multiplier, int shift, int zero_point, int relu) {
  const int channel = get_global_id(0);
  const int batch = get_global_id(1);
  __global const char* w = weights + channel * DEPTH;
  __global const char* activations = (__global const char*)(input + batch * (DEPTH / 4));

  int acc = bias[channel];
  for (int word = 0; word < WORDS; ++word) {
    for (ulong live = masks[channel * WORDS + word]; live != 0; live &= live - 1) {
      acc += *w++ * (activations[word * 64 + CTZ64(live)] - zero_point);
    }
  }
  acc = requantize(acc, multiplier, shift) + zero_point;
  if (relu) {
    acc = max(acc, zero_point);
  }
  output[batch * get_global_size(0) + channel] = convert_char_sat(acc);
}
