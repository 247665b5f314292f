// Montgomery products in the field of 2^127 - 1, on 32-bit limbs.
// launch: global 128; local 64
// arg xs, ys, products: [512] as uint
// arg n: 128 | 100
// arg squarings: 0 | 3 | 1
#define LIMBS 4
#define FIELD_INV 1u
typedef uint limb;
typedef struct { limb val[LIMBS]; } Field;

__constant Field MODULUS = { { 0xffffffff, 0xffffffff, 0xffffffff, 0x7fffffff } };

limb mac_carry(limb a, limb b, limb c, limb *carry) {
  ulong wide = (ulong)a * b + c + *carry;
  *carry = wide >> 32;
  return (limb)wide;
}

bool field_reduced(const limb *t) {
  for(int i = LIMBS - 1; i >= 0; i--) {
    if(t[i] != MODULUS.val[i]) return t[i] < MODULUS.val[i];
  }
  return false;
}

Field field_mul(Field a, Field b) {
  limb t[LIMBS + 1] = {0};
  for(uchar i = 0; i < LIMBS; i++) {
    limb carry = 0;
    for(uchar j = 0; j < LIMBS; j++) t[j] = mac_carry(a.val[j], b.val[i], t[j], &carry);
    ulong top = (ulong)t[LIMBS] + carry;

    limb m = t[0] * FIELD_INV;
    carry = 0;
    mac_carry(m, MODULUS.val[0], t[0], &carry);
    for(uchar j = 1; j < LIMBS; j++) t[j - 1] = mac_carry(m, MODULUS.val[j], t[j], &carry);
    top += carry;
    t[LIMBS - 1] = top;
    t[LIMBS] = top >> 32;
  }

  Field r;
  bool subtract = t[LIMBS] || !field_reduced(t), borrow = false;
  for(uchar i = 0; i < LIMBS; i++) {
    long d = (long)t[i] - (subtract ? MODULUS.val[i] : 0) - borrow;
    r.val[i] = (limb)d;
    borrow = d < 0;
  }
  return r;
}

__kernel void field_products(__global const Field *xs, __global const Field *ys, __global Field *products,
                             uint n, uint squarings) {
  const uint gid = get_global_id(0);
  if(gid >= n) return;
  Field r = field_mul(xs[gid], ys[gid]);
  for(uint i = 0; i < squarings; i++) r = field_mul(r, r);
  products[gid] = r;
}
