//! The Mersenne Twister, drawn from as NumPy's `RandomState` draws from it. A header's launches
//! then have the same data here as in the scoreboard.

use rand_mt::Mt;

pub struct Random(Mt);

impl Random {
    /// The stream for one launch of a kernel.
    pub fn new(kernel: &str, turn: u32, seed: u32) -> Self {
        let key = [crc32fast::hash(kernel.as_bytes()), turn];
        Self(Mt::new_with_key(key.into_iter().chain((seed != 0).then_some(seed))))
    }

    pub fn word(&mut self) -> u32 {
        self.0.next_u32()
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
