//! Randomness by address: any time or place can be asked for in any order, so nothing is stored and nothing runs out.

/// A stream of numbers that depends on its key alone (SplitMix64).
#[derive(Clone, Copy, Debug)]
pub struct Dice(u64);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(mix(seed))
    }

    /// An independent stream for one cell, knot or frame.
    #[inline]
    pub fn at(self, key: i64) -> Self {
        Self(mix(self.0 ^ (key as u64).wrapping_mul(0xd6e8_feb8_6659_fd93)))
    }

    /// An independent stream for one purpose.
    pub fn named(self, name: &str) -> Self {
        name.bytes().fold(self, |dice, byte| dice.at(byte.into()))
    }

    #[inline]
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        mix(self.0)
    }

    #[inline]
    pub fn unit(&mut self) -> f64 {
        (self.bits() >> 40) as f64 / (1 << 24) as f64
    }

    #[inline]
    pub fn range(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * self.unit()
    }

    /// As [`Self::range`], for sizes and colours.
    #[inline]
    pub fn size(&mut self, low: f32, high: f32) -> f32 {
        low + (high - low) * self.unit() as f32
    }

    /// Uniform in the logarithm.
    pub fn scale(&mut self, low: f64, high: f64) -> f64 {
        low * (high / low).powf(self.unit())
    }

    #[inline]
    pub fn chance(&mut self, share: f64) -> bool {
        self.unit() < share
    }

    pub fn sign(&mut self) -> f64 {
        if self.chance(0.5) { 1.0 } else { -1.0 }
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[(self.bits() % choices.len() as u64) as usize]
    }

    /// Nearly Gaussian, with variance 1: the sum of four uniform numbers.
    #[inline]
    pub fn normal(&mut self) -> f64 {
        let bits = self.bits();
        let sum = (bits & 0xffff) + (bits >> 16 & 0xffff) + (bits >> 32 & 0xffff) + (bits >> 48);
        (sum as f64 / 65535.0 - 2.0) * 3f64.sqrt()
    }

    /// White noise at the integers, filtered by a cubic B-spline: smooth, with variance 1.
    pub fn wander(self, x: f64) -> f64 {
        let (knot, t) = split(x);
        let s = 1.0 - t;
        let weights = [s * s * s, 4.0 + t * t * (3.0 * t - 6.0), 4.0 + s * s * (3.0 * s - 6.0), t * t * t];
        (0..4).map(|i| weights[i] * self.at(knot + i as i64).normal()).sum::<f64>() / 4.154
    }

    /// Smooth noise over a plane, from 0 to 1, that repeats after `period` (a power of two; 0 for never).
    pub fn field(self, x: f64, y: f64, period: i64) -> f64 {
        let ((i, s), (j, t)) = (split(x), split(y));
        let (s, t) = (s * s * (3.0 - 2.0 * s), t * t * (3.0 - 2.0 * t));
        let mask = period - 1;
        let value = |a: i64, b: i64| {
            (self.at(((i + a) & mask) ^ (((j + b) & mask) << 32)).0 >> 40) as i32 as f64 / (1 << 24) as f64
        };
        (value(0, 0) * (1.0 - s) + value(1, 0) * s) * (1.0 - t) + (value(0, 1) * (1.0 - s) + value(1, 1) * s) * t
    }
}

/// The floor and the rest. Plain x86-64 has no instruction for `floor`, and the call is slow.
#[inline]
pub fn split(x: f64) -> (i64, f64) {
    let whole = x as i64 - i64::from(x < x as i64 as f64);
    (whole, x - whole as f64)
}

#[inline]
fn mix(mut x: u64) -> u64 {
    x = (x ^ x >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ x >> 31
}
