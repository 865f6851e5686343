//! Random numbers whose values are fixed by this crate, on every platform.

use std::convert::Infallible;
use std::f64::consts::TAU;

use rand::{Rng as _, SeedableRng, TryRng, rngs::Xoshiro256PlusPlus};
use serde::{Deserialize, Serialize};

/// A stream of random numbers. It also implements `rand`'s traits.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Rng(Xoshiro256PlusPlus);

impl Rng {
    /// The stream for one purpose, such as `"acting"`, and one index, such as an env's.
    /// Streams that differ in any of the three are unrelated.
    pub fn stream(seed: u64, purpose: &str, index: u64) -> Self {
        let scramble = |word| Xoshiro256PlusPlus::seed_from_u64(word).next_u64();
        let words = purpose.bytes().map(u64::from).chain([index]);
        let key = words.fold(seed, |key, word| scramble(key) ^ word);
        Self(Xoshiro256PlusPlus::seed_from_u64(scramble(key)))
    }

    /// 64 random bits.
    #[inline]
    pub fn bits(&mut self) -> u64 {
        self.0.next_u64()
    }

    /// Uniform on `[low, high)`.
    #[inline]
    pub fn uniform(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * ((self.bits() >> 11) as f64 / (1u64 << 53) as f64)
    }

    /// True with the given probability.
    #[inline]
    pub fn chance(&mut self, probability: f64) -> bool {
        self.uniform(0.0, 1.0) < probability
    }

    /// Uniform on `0..count`, with a bias below `count / 2^64`.
    #[inline]
    pub fn below(&mut self, count: usize) -> usize {
        ((u128::from(self.bits()) * count as u128) >> 64) as usize
    }

    /// Puts the items in a uniformly random order.
    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        for last in (1..items.len()).rev() {
            items.swap(last, self.below(last + 1));
        }
    }

    /// Normal, with mean 0 and standard deviation 1.
    pub fn normal(&mut self) -> f64 {
        let radius = (-2.0 * libm::log(1.0 - self.uniform(0.0, 1.0))).sqrt();
        radius * libm::cos(self.uniform(0.0, TAU))
    }

    /// Independent standard normals, at a third of the cost of [`Self::normal`] for each. They are
    /// drawn in pairs, by Marsaglia's polar method.
    pub fn fill_normal(&mut self, values: &mut [f64]) {
        for pair in values.chunks_mut(2) {
            let (point, square) = loop {
                let [x, y] = [(); 2].map(|()| self.uniform(-1.0, 1.0));
                let square = x * x + y * y;
                if square > 0.0 && square < 1.0 {
                    break ([x, y], square);
                }
            };
            let scale = (-2.0 * libm::log(square) / square).sqrt();
            pair.iter_mut().zip(point).for_each(|(value, side)| *value = side * scale);
        }
    }
}

impl TryRng for Rng {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        self.0.try_next_u32()
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        self.0.try_next_u64()
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        self.0.try_fill_bytes(bytes)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn neighbouring_seeds_purposes_and_indices_share_no_numbers() {
        let mut seen = HashSet::new();
        for (seed, index) in (0..400).map(|i| (i / 20, i % 20)) {
            for purpose in ["", "env", "envs", "acting"] {
                let mut rng = Rng::stream(seed, purpose, index);
                assert!((0..20).all(|_| seen.insert(rng.bits())));
            }
        }
    }

    #[test]
    fn samplers_have_the_right_moments() {
        let mut rng = Rng::stream(0, "test", 0);
        let mut check = |draw: fn(&mut Rng) -> f64, mean: f64, variance: f64| {
            let draws: Vec<_> = (0..100_000).map(|_| draw(&mut rng) - mean).collect();
            let moment = |power| draws.iter().map(|x| x.powi(power)).sum::<f64>() / 1e5;
            assert!(moment(1).abs() < 0.015 && (moment(2) / variance - 1.0).abs() < 0.02);
        };
        check(Rng::normal, 0.0, 1.0);
        fn three(rng: &mut Rng) -> [f64; 3] {
            let mut values = [0.0; 3];
            rng.fill_normal(&mut values);
            values
        }
        check(|rng| three(rng)[2], 0.0, 1.0);
        check(|rng| three(rng).iter().sum::<f64>() / 3f64.sqrt(), 0.0, 1.0);
        check(|rng| (three(rng)[1] > 1.0).into(), 0.1587, 0.1587 * 0.8413);
        check(|rng| rng.uniform(-1.0, 2.0), 0.5, 0.75);
        check(|rng| rng.below(3) as f64, 1.0, 2.0 / 3.0);
        check(|rng| rng.chance(0.3).into(), 0.3, 0.21);
    }
}
