// Rounds of the Keccak permutation over a header and a nonce, against a target.
// launch: global 64; local 32; offset 64
// arg header: [4]
// arg digests: [128]
// arg winner: [1] fill 4294967295
// arg start_nonce: 0 | 0x123456789a
// arg target: 0x4000000000000000 | 0xc000000000000000
// arg rounds: 24 | 12
#define ROL64(x, n) rotate((ulong)(x), (ulong)(n))
#define SWAP64(x) as_ulong(as_uchar8(x).s76543210)

static void keccak_round(ulong *st, uchar *lfsr)
{
    ulong bc[5];

    for (int x = 0; x < 5; x++)
        bc[x] = st[x] ^ st[x + 5] ^ st[x + 10] ^ st[x + 15] ^ st[x + 20];
#pragma unroll
    for (int i = 0; i < 25; i++)
        st[i] ^= bc[(i + 4) % 5] ^ ROL64(bc[(i + 1) % 5], 1);

    ulong moving = st[1];
#pragma unroll
    for (int t = 0, x = 1, y = 0; t < 24; t++) {
        const int ny = (2 * x + 3 * y) % 5;
        x = y;
        y = ny;
        const ulong displaced = st[x + 5 * y];
        st[x + 5 * y] = ROL64(moving, (t + 1) * (t + 2) / 2 % 64);
        moving = displaced;
    }

#pragma unroll
    for (int y = 0; y < 25; y += 5) {
        for (int x = 0; x < 5; x++)
            bc[x] = st[y + x];
        for (int x = 0; x < 5; x++)
            st[y + x] ^= ~bc[(x + 1) % 5] & bc[(x + 2) % 5];
    }

    for (int j = 0; j < 7; j++) {
        st[0] ^= (ulong)(*lfsr & 1) << ((1 << j) - 1);
        *lfsr = (*lfsr << 1) ^ (*lfsr & 0x80 ? 0x71 : 0);
    }
}

__kernel void search(__constant ulong *header, __global ulong *digests, volatile __global uint *winner,
                     ulong start_nonce, ulong target, uint rounds)
{
    const uint gid = get_global_id(0);
    ulong st[25] = {header[0], header[1], header[2], header[3], start_nonce + gid, 1};
    uchar lfsr = 1;
    st[16] = 0x8000000000000000UL;

    for (uint r = 0; r < rounds; ++r)
        keccak_round(st, &lfsr);

    digests[gid] = st[1];
    if (SWAP64(st[0]) <= target)
        atomic_min(winner, gid);
}
