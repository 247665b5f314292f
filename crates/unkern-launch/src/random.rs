//! The Mersenne Twister, drawn from as NumPy's `RandomState` draws from it. A header's launches
//! then have the same data here as in the scoreboard.

const WORDS: usize = 624;
const TWIST_DISTANCE: usize = 397;

pub struct Random {
    state: [u32; WORDS],
    next: usize,
}

fn crc32(bytes: &[u8]) -> u32 {
    let step = |crc: u32, _| crc >> 1 ^ (0xedb8_8320 * (crc & 1));
    !bytes.iter().fold(!0, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), step))
}

impl Random {
    /// The stream for one launch of a kernel.
    pub fn new(kernel: &str, turn: u32, seed: u32) -> Self {
        let key = [crc32(kernel.as_bytes()), turn, seed];
        let key = &key[..if seed == 0 { 2 } else { 3 }];
        let mixed = |word: u32, factor: u32| (word ^ word >> 30).wrapping_mul(factor);
        let mut state = [19_650_218; WORDS];
        for index in 1..WORDS {
            state[index] = mixed(state[index - 1], 1_812_433_253).wrapping_add(index as u32);
        }
        for step in 0..2 * WORDS - 1 {
            let (index, place) = (step % (WORDS - 1) + 1, step % key.len());
            let (factor, addend) = if step < WORDS {
                (1_664_525, key[place].wrapping_add(place as u32))
            } else {
                (1_566_083_941, (index as u32).wrapping_neg())
            };
            state[index] = (state[index] ^ mixed(state[index - 1], factor)).wrapping_add(addend);
            if index == WORDS - 1 {
                state[0] = state[index];
            }
        }
        state[0] = 1 << 31;
        Self { state, next: WORDS }
    }

    pub fn word(&mut self) -> u32 {
        if self.next == WORDS {
            for index in 0..WORDS {
                let joined =
                    self.state[index] & 1 << 31 | self.state[(index + 1) % WORDS] & !0 >> 1;
                let twisted = joined >> 1 ^ (0x9908_b0df * (joined & 1));
                self.state[index] = self.state[(index + TWIST_DISTANCE) % WORDS] ^ twisted;
            }
            self.next = 0;
        }
        let mut word = self.state[self.next];
        self.next += 1;
        word ^= word >> 11;
        word ^= word << 7 & 0x9d2c_5680;
        word ^= word << 15 & 0xefc6_0000;
        word ^ word >> 18
    }

    /// From zero up to, but without, one.
    pub fn unit(&mut self) -> f64 {
        let (high, low) = (u64::from(self.word() >> 5), u64::from(self.word() >> 6));
        (high << 26 | low) as f64 / (1_u64 << 53) as f64
    }

    /// Numbers from zero to `most`, for a type of this many `bits`.
    pub fn integers(&mut self, most: u64, bits: u32) -> impl Iterator<Item = u64> {
        let mask = u64::MAX.checked_shr(most.leading_zeros()).unwrap_or(0);
        let (bits, mut pool, mut pooled) = (bits.min(32), 0, 0);
        let draw = move || {
            if most == 0 {
                return 0;
            }
            if most >> 32 != 0 {
                return (u64::from(self.word()) << 32 | u64::from(self.word())) & mask;
            }
            if pooled == 0 {
                (pool, pooled) = (u64::from(self.word()), 32);
            }
            let drawn = pool & mask;
            (pool, pooled) = (pool >> bits, pooled - bits);
            drawn
        };
        std::iter::repeat_with(draw).filter(move |&drawn| drawn <= most)
    }

    /// A number below `count`, which is not zero.
    pub fn below(&mut self, count: usize) -> usize {
        self.integers(count as u64 - 1, 64).next().unwrap_or(0) as usize
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}
